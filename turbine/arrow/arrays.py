"""Helpers for Arrow arrays: reading their buffers and offsets, and selecting and joining rows.

An array of text or bytes is *narrow* if it has 32-bit offsets (`string`), and *wide* if it has
64-bit ones (`large_string`). Text moves between stages as whichever it already is. A call that can
make text longer works on wide arrays, and its results are made narrow again on the way out.

`pa.array`, `pa.scalar` and `to_numpy` import pandas if it is installed, which takes longer than
all the rest of a short script. The conversions here use buffers instead.
"""

import contextlib
import decimal
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import NARROW_LIMIT as NARROW_LIMIT
from turbine.dtypes import WIDE as WIDE
from turbine.dtypes import DType

_NARROW = {wide_type: narrow_type for narrow_type, wide_type in WIDE.items()}
_arrow_type = functools.cache(pa.from_numpy_dtype)


def wide_type(dtype: DType) -> DType:
    """Return the type with 64-bit offsets that holds the same values."""
    if pat.is_list(dtype):
        return pa.large_list(dtype.value_field.with_type(wide_type(dtype.value_type)))
    return WIDE[dtype] if dtype in tuple(WIDE) else dtype


def wide(values: Any) -> Any:
    """Cast an array or scalar of text or bytes to 64-bit offsets. Other types are unchanged."""
    return values.cast(WIDE[values.type]) if values.type in tuple(WIDE) else values


def narrow(values: pa.Array) -> pa.Array:
    """Cast text or bytes to 32-bit offsets if they fit, and otherwise leave them unchanged."""
    if values.type not in _NARROW or byte_count(values) > NARROW_LIMIT:
        return values
    if len(values) and offsets(values)[-1] > NARROW_LIMIT:
        values = pa.concat_arrays([values])  # copy a slice that lies far into a huge buffer
    return values.cast(_NARROW[values.type])


def offsets(values: pa.Array) -> NDArray[Any]:
    """Return the `len(values) + 1` offsets of a text array, which must not be empty."""
    width = np.int32 if values.type in WIDE else np.int64
    return numbers(values, width, len(values) + 1)


def byte_count(values: pa.Array) -> int:
    """Return the total size in bytes of the values of a text array."""
    if not len(values):
        return 0
    bounds = offsets(values)
    return int(bounds[-1] - bounds[0])


def numbers(values: pa.Array, dtype: Any, count: int | None = None) -> NDArray[Any]:
    """Return a NumPy view of an array's data buffer. Null rows hold arbitrary numbers."""
    if not len(values):
        return np.empty(0, dtype)
    start = values.offset * np.dtype(dtype).itemsize
    return np.frombuffer(values.buffers()[1], dtype, count or len(values), start)


def address(values: pa.Array) -> int:
    """Return the address of the first value of a fixed-width array, or 0 if it is empty."""
    return (
        int(values.buffers()[1].address + values.offset * values.type.byte_width)
        if len(values)
        else 0
    )


def validity(values: pa.Array) -> pa.Buffer | None:
    """Return a validity bitmap whose first bit is the first row's, or None if no row is null."""
    if not values.null_count:
        return None
    return values.is_valid().buffers()[1] if values.offset else values.buffers()[0]


def bitmap(valid: NDArray[np.bool_]) -> pa.Buffer | None:
    """Pack NumPy flags into a validity bitmap, or return None if every row is valid."""
    if np.count_nonzero(valid) == len(valid):  # several times quicker than `all` on few rows
        return None
    return pa.py_buffer(np.packbits(valid, bitorder="little"))


def from_numbers(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """Wrap NumPy numbers as an Arrow array, which is null where `valid` is false."""
    buffers = [None if valid is None else bitmap(valid), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), buffers)


def from_bytes(values: Sequence[bytes]) -> pa.Array:
    """Join some byte strings into an array of `large_binary`."""
    bounds = np.zeros(len(values) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=bounds[1:])
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)


def flags(mask: pa.Array) -> NDArray[np.bool_]:
    """Unpack an array of booleans into NumPy flags. Null rows hold arbitrary flags."""
    if not len(mask):
        return np.empty(0, np.bool_)
    first_byte, first_bit = divmod(mask.offset, 8)
    packed = np.frombuffer(mask.buffers()[1], np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=first_bit + len(mask), bitorder="little")[first_bit:].view(
        bool
    )


def scalar(value: Any, dtype: DType) -> pa.Scalar:
    """Return `pa.scalar(value, dtype)`, but make nulls and text without importing pandas."""
    if value is None:
        return pa.nulls(1, dtype)[0]
    if type(value) is str and pat.is_string(dtype):
        data = value.encode()
        buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
        return pa.Array.from_buffers(dtype, 1, buffers)[0]
    return nested_extensions([value], dtype)[0] if has_extension(dtype) else pa.scalar(value, dtype)


def nested_extensions(values: Any, dtype: DType) -> pa.Array:
    """Convert Python's values to a type that has extensions in it, which Arrow cannot build."""
    storage = with_leaves(dtype, lambda leaf: getattr(leaf, "storage_type", leaf))
    return pa.array(values, storage).cast(dtype)


def has_extension(dtype: DType, kind: Any = pa.JsonType | pa.UuidType) -> bool:
    """Return whether a type is of a kind, by default `json` or `uuid`, or has one at any depth."""
    children = (dtype.field(number).type for number in range(dtype.num_fields))
    return isinstance(dtype, kind) or any(has_extension(child, kind) for child in children)


def has_json(dtype: DType) -> bool:
    return has_extension(dtype, pa.JsonType)


def is_valid(values: pa.Array) -> NDArray[np.bool_]:
    if not values.null_count:
        return np.ones(len(values), np.bool_)
    return flags(values.is_valid())


def rescale_decimal(value: decimal.Decimal | int, dtype: DType) -> decimal.Decimal:
    """Return a decimal at a type's scale, or raise `ArithmeticError` if that would change it.

    Arrow's own conversion would turn a tiny decimal into zero, or crash on it.
    """
    exactly = decimal.Context(dtype.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
    return exactly.quantize(value, decimal.Decimal(f"1e{-dtype.scale}"))


def unscaled(value: decimal.Decimal, dtype: DType) -> int:
    """Return the integer that Arrow stores for a decimal, which the type must hold exactly."""
    numerator, denominator = value.as_integer_ratio()
    return int(numerator * 10 ** max(dtype.scale, 0) // (denominator * 10 ** max(-dtype.scale, 0)))


def from_halves(
    low: NDArray[np.int64], high: NDArray[np.int64], valid: NDArray[np.bool_], dtype: DType
) -> pa.Array:
    """Return the decimals whose stored integers have these two halves."""
    buffers = [bitmap(valid), pa.py_buffer(np.stack([low, high], axis=1))]
    return pa.Array.from_buffers(dtype, len(low), buffers)


def per_value(convert: Callable[[Any], Any], values: pa.Array, dtype: DType) -> pa.Array:
    """Apply a Python function to each value that is not null, and return the results."""
    results = [None if value is None else convert(value) for value in values.to_pylist()]
    return pa.array(results, wide_type(dtype))


def with_leaves(dtype: DType, change: Callable[[DType], DType]) -> DType:
    """Return a type to cast to, with `change` applied inside any lists, maps and structs."""
    fields = [dtype.field(number) for number in range(dtype.num_fields)]
    changed = [field.with_type(with_leaves(field.type, change)) for field in fields]
    if changed == fields or pat.is_union(dtype) or pat.is_run_end_encoded(dtype):
        return change(dtype)
    if pat.is_map(dtype):
        return pa.map_(*changed[0].type)
    return pa.struct(changed) if pat.is_struct(dtype) else pa.large_list(changed[0])


def is_list(dtype: DType) -> bool:
    """Return whether a type is a list, with offsets of either width or of a fixed size."""
    return bool(pat.is_list(dtype) or pat.is_large_list(dtype) or pat.is_fixed_size_list(dtype))


def is_view(dtype: DType) -> bool:
    return bool(pat.is_string_view(dtype) or pat.is_binary_view(dtype))


def repeat(value: pa.Scalar, count: int) -> pa.Array:
    return pa.repeat(value, max(count, 1))[:count]  # Arrow cannot repeat a list zero times


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """Return an empty batch. Arrow's own `empty_table` fails on a union."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def keep_rows(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Return the rows where a mask is true, in the same encoding."""
    if is_view(values.type):
        validity, views, *data = values.buffers()
        fixed = pa.Array.from_buffers(
            pa.binary(16), len(values), [validity, views], offset=values.offset
        )
        kept = fixed.filter(mask)
        return pa.Array.from_buffers(values.type, len(kept), [*kept.buffers(), *data])
    try:
        return values.filter(mask)
    except pa.ArrowNotImplementedError:  # views inside a list or struct, as Polars makes them
        with contextlib.suppress(pa.ArrowNotImplementedError):
            return values.cast(without_views(values.type)).filter(mask).cast(values.type)
    # Every type can be sliced. This comes last, as joining can corrupt a dictionary of half floats.
    is_kept = mask.to_numpy(zero_copy_only=False)
    runs = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2)
    return pa.concat_arrays([values[:0], *(values[start:stop] for start, stop in runs)])


def without_views(dtype: DType) -> DType:
    """Return a type to cast to, in which any views of text have become wide arrays."""
    return with_leaves(dtype, lambda t: wide_type(dtypes.logical(t)) if is_view(t) else t)


def same_type(parts: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """Give the pieces of one column the same type, by making all of them wide if any is."""
    if all(part.type == parts[0].type for part in parts):
        return parts
    return [part.cast(wide_type(part.type)) for part in parts]


def join(parts: Sequence[pa.Array]) -> pa.Array:
    """Concatenate the pieces of one column, as a wide array if a narrow one cannot hold them."""
    try:
        return pa.concat_arrays(same_type(parts))
    except (pa.ArrowInvalid, pa.ArrowCapacityError):  # offsets overflowed, or entries are null
        if all(pat.is_dictionary(part.type) for part in parts):
            return _join_dictionaries(parts)
        return pa.concat_arrays([part.cast(wide_type(part.type)) for part in parts])


def _join_dictionaries(parts: Sequence[pa.Array]) -> pa.Array:
    """Put dictionaries end to end, with wider indices if those need them."""
    entries, indices, first = join([part.dictionary for part in parts]), [], 0
    for part in parts:
        own = numbers(part.indices.cast(pa.int64()), np.int64)
        indices.append(from_numbers(own + first, is_valid(part.indices)))
        first += len(part.dictionary)
    joined = pa.concat_arrays(indices)
    with contextlib.suppress(pa.ArrowInvalid):
        joined = joined.cast(parts[0].type.index_type)
    return pa.DictionaryArray.from_arrays(joined, entries)
