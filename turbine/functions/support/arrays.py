"""Arrow arrays in any encoding: decoding, selecting and joining them.

Text moves between stages as `string` or `large_string`, whichever it already is. A call that can
make text longer works on `wide` arrays, and results are made `narrow` again on the way out.
"""

import decimal
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import DATE, DType
from turbine.functions.native import calls
from turbine.functions.native.calls import NARROW_LIMIT, WIDE
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Kind, Op, array_function
from turbine.ir.values import Value, from_array, to_array

_NARROW = {wide_type: narrow_type for narrow_type, wide_type in WIDE.items()}
_arrow_type = functools.cache(pa.from_numpy_dtype)


def wide_type(dtype: DType) -> DType:
    """The type with 64-bit offsets that holds the same values."""
    if pat.is_list(dtype):
        return pa.large_list(dtype.value_field.with_type(wide_type(dtype.value_type)))
    return WIDE[dtype] if dtype in tuple(WIDE) else dtype


def wide(values: Any) -> Any:
    """An array or scalar of text or bytes, with 64-bit offsets."""
    return values.cast(WIDE[values.type]) if values.type in tuple(WIDE) else values


def narrow(values: pa.Array) -> pa.Array:
    """Text or bytes with 32-bit offsets, if they fit."""
    if values.type not in _NARROW or byte_count(values) > NARROW_LIMIT:
        return values
    if len(values) and offsets(values)[-1] > NARROW_LIMIT:
        values = pa.concat_arrays([values])  # a late slice of a huge buffer
    return values.cast(_NARROW[values.type])


def offsets(values: pa.Array) -> NDArray[Any]:
    """Where each value of a non-empty text array starts, and then where the last one ends."""
    width = np.int32 if values.type in WIDE else np.int64
    return numbers(values, width, len(values) + 1)


def byte_count(values: pa.Array) -> int:
    if not len(values):
        return 0
    bounds = offsets(values)
    return int(bounds[-1] - bounds[0])


def numbers(values: pa.Array, dtype: Any, count: int | None = None) -> NDArray[Any]:
    """An array's buffer of numbers, with whatever lies under its nulls."""
    if not len(values):
        return np.empty(0, dtype)
    start = values.offset * np.dtype(dtype).itemsize
    return np.frombuffer(values.buffers()[1], dtype, count or len(values), start)


def address(values: pa.Array) -> int:
    """Of the first of some numbers."""
    return (
        int(values.buffers()[1].address + values.offset * values.type.byte_width)
        if len(values)
        else 0
    )


def validity(values: pa.Array) -> pa.Buffer | None:
    """A bitmap that starts with the first row."""
    if not values.null_count:
        return None
    return values.is_valid().buffers()[1] if values.offset else values.buffers()[0]


def bitmap(valid: NDArray[np.bool_]) -> pa.Buffer | None:
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def from_numbers(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    buffers = [None if valid is None else bitmap(valid), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), buffers)


def is_valid(values: pa.Array) -> NDArray[np.bool_]:
    if not values.null_count:
        return np.ones(len(values), np.bool_)
    return np.asarray(values.is_valid().to_numpy(zero_copy_only=False))


def to_objects(values: pa.Array) -> list[Any]:
    """As Python's values, with maps as dicts. Asking Arrow for those makes any type far slower."""
    options = {"maps_as_pydicts": "strict"} if "map<" in str(values.type) else {}
    objects: list[Any] = plain(values).to_pylist(**options)
    return objects


def rescaled(value: decimal.Decimal | int, dtype: DType) -> decimal.Decimal:
    """Exactly, or it raises `ArithmeticError`. Arrow would make a tiny one zero, or crash on it."""
    exactly = decimal.Context(dtype.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
    return exactly.quantize(value, decimal.Decimal(f"1e{-dtype.scale}"))


def per_value(convert: Callable[[Any], Any], values: pa.Array, dtype: DType) -> pa.Array:
    """A Python function of each value that is not null."""
    results = [None if value is None else convert(value) for value in values.to_pylist()]
    return pa.array(results, wide_type(dtype))


def plain(values: pa.Array) -> pa.Array:
    """The same values in their logical type, where text may be wide."""
    encoding, dtype = values.type, dtypes.logical(values.type)
    if pat.is_dictionary(encoding):
        return take(values.dictionary, values.indices)
    if pat.is_run_end_encoded(encoding):
        runs = from_numbers(np.arange(len(values.values)))
        numbered = pa.RunEndEncodedArray.from_arrays(values.run_ends, runs)
        return take(values.values, pc.run_end_decode(numbered.slice(values.offset, len(values))))
    if encoding in (dtype, wide_type(dtype)):
        return values
    if _is_view(encoding):
        return calls.join([calls.describe(values)])
    if isinstance(encoding, pa.JsonType):
        return plain(values.storage)
    if dtype == DATE:  # Arrow would truncate toward 1970
        days = numbers(values, np.int64) // 86_400_000
        return from_numbers(days.astype(np.int32), is_valid(values)).view(DATE)
    return values.cast(wide_type(dtype))


def take(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Values by position, as plain ones. Repeats may make text far longer than it was."""
    if calls.is_text(values.type) and len(values) < 2**31:
        return calls.join([calls.describe(values, indices)])
    values = wide(plain(values))
    if (
        dtypes.is_native(values.type)
        and values.type.bit_width in (1, 32, 64)
        and len(values) < 2**31
    ):
        return calls.gather(values, indices)
    try:
        return values.take(indices)
    except pa.ArrowNotImplementedError:  # views inside a list or struct, as Polars makes them
        return values.cast(_without_views(values.type)).take(indices).cast(values.type)


def with_leaves(dtype: DType, change: Callable[[DType], DType]) -> DType:
    """A type to cast to, in which those inside any lists, maps and structs are changed."""
    fields = [dtype.field(number) for number in range(dtype.num_fields)]
    changed = [field.with_type(with_leaves(field.type, change)) for field in fields]
    if changed == fields or pat.is_union(dtype) or pat.is_run_end_encoded(dtype):
        return change(dtype)
    if pat.is_map(dtype):
        return pa.map_(*changed[0].type)
    return pa.struct(changed) if pat.is_struct(dtype) else pa.large_list(changed[0])


def _without_views(dtype: DType) -> DType:
    return with_leaves(dtype, lambda t: wide_type(dtypes.logical(t)) if _is_view(t) else t)


def _is_view(dtype: DType) -> bool:
    return bool(pat.is_string_view(dtype) or pat.is_binary_view(dtype))


def repeat(value: pa.Scalar, count: int) -> pa.Array:
    return pa.repeat(value, max(count, 1))[:count]  # Arrow cannot repeat a list no times


def keep_rows(values: pa.Array, mask: pa.Array) -> pa.Array:
    """The rows where a mask is true, in the same encoding."""
    if _is_view(values.type):
        validity, views, *data = values.buffers()
        fixed = pa.Array.from_buffers(
            pa.binary(16), len(values), [validity, views], offset=values.offset
        )
        kept = fixed.filter(mask)
        return pa.Array.from_buffers(values.type, len(kept), [*kept.buffers(), *data])
    try:
        return values.filter(mask)
    except pa.ArrowNotImplementedError:  # such as views inside a list; every type can be sliced
        flags = mask.to_numpy(zero_copy_only=False)
        runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
        return pa.concat_arrays([values[:0], *(values[start:stop] for start, stop in runs)])


def same_type(parts: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """Pieces of one column, all made wide if any is."""
    if all(part.type == parts[0].type for part in parts):
        return parts
    return [part.cast(wide_type(part.type)) for part in parts]


def join(parts: Sequence[pa.Array]) -> pa.Array:
    """Pieces of one column end to end, wide if they must be."""
    try:
        return pa.concat_arrays(same_type(parts))
    except (pa.ArrowInvalid, pa.ArrowCapacityError):  # offsets overflowed
        return pa.concat_arrays([part.cast(wide_type(part.type)) for part in parts])


_decode = array_function(cost=0)(plain)
_decode_text = array_function(cost=3, makes_plain=True)(plain)
_recode = array_function(cost=0, keeps_nulls=True)(plain)
_copy_views = array_function(cost=3, keeps_nulls=True, makes_plain=True)(plain)


def load(array: Op) -> Value:
    """The value of an array in any encoding."""
    dtype = dtypes.logical(array.type)
    if array.type in (dtype, wide_type(dtype)):
        return replace(from_array(array), type=dtype)
    if pat.is_dictionary(array.type) or pat.is_run_end_encoded(array.type):
        of_text = pat.is_dictionary(array.type) and calls.is_text(array.type.value_type)
        # A null may hide among the distinct values.
        return from_array((_decode_text if of_text else _decode)(dtype, array))
    return from_array((_copy_views if _is_view(array.type) else _recode)(dtype, array))


def before_decoding(array: Op) -> Op:
    """The array in the encoding that it came in, for code that reads any."""
    return array.args[0] if array.detail in (_decode, _decode_text, _recode, _copy_views) else array


def materialise(value: Value) -> Op:
    """The value as an array with an entry for every row, even if it is constant."""
    array = to_array(value)
    if array.kind is not Kind.LITERAL:
        return array
    if dtypes.is_native(value.type):
        return ops.pack(value.type, value.data, value.valid)
    return _repeat(value.type, ops.pack(dtypes.BOOL, FALSE, TRUE), array)


@array_function(cost=0)
def _repeat(rows: pa.Array, value: pa.Scalar) -> pa.Array:
    return repeat(wide(value), len(rows))
