"""Holding a value that does not fit a word as bytes, so that state can have any type.

Text and bytes are held as they are, and so is a UUID. A list is a record for each item, and a
struct a record for each field. Equal values have equal bytes, and unless they are nested, the bytes
sort as the values do. State is exported in its own type, so a nested value's bytes are not stored.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.aggregates import records, texts, words
from turbine.aggregates.records import Runs
from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, BOOL, NULL, U8, DType
from turbine.errors import ExpressionError
from turbine.functions.types import decoding
from turbine.ir.folds import TextInput
from turbine.ir.ops import FALSE, array_function
from turbine.ir.text import is_text
from turbine.ir.values import Value, constant


def canonical(dtype: DType) -> DType:
    """Return the type in which state holds a value, whatever its encoding is at any depth."""
    dtype = dtypes.logical(dtype)
    if isinstance(dtype, pa.ExtensionType):  # one that is defined in Python cannot be stored
        return canonical(dtype.storage_type)
    if pat.is_union(dtype):
        raise ExpressionError(f"cannot aggregate a {dtype}; convert it to a struct first")
    if pat.is_map(dtype):
        return pa.map_(canonical(dtype.key_type), canonical(dtype.item_type))
    if pat.is_struct(dtype):
        return pa.struct([(field.name, canonical(field.type)) for field in dtype])
    return pa.list_(canonical(dtype.value_type)) if pat.is_nested(dtype) else dtype


def of_any_type(value: Value) -> Value:
    """Return a value of any type, in the type in which state holds it."""
    return value if dtypes.is_native(value.type) else replace(value, type=canonical(value.type))


def as_key(value: Value) -> Value:
    """Return the value, or raise unless rows can be grouped or sorted by it."""
    return value if isinstance(value.type, pa.UuidType) else words.storable(value)


def as_input(value: Value) -> TextInput:
    """Return a value that does not fit a word as the input of a fold."""
    if is_text(value.type):
        return texts.as_input(value)
    if value.valid is FALSE:
        return texts.as_input(constant(None, BINARY))
    return TextInput(_serialise(BINARY, decoding.materialise(value)))


def to_bytes(values: pa.Array) -> pa.Array:
    """Return the bytes of each value, as an array of text or bytes."""
    values = encodings.plain(values)
    dtype = values.type
    if is_text(dtypes.logical(dtype)):
        return values
    if dtype == NULL:
        return pa.nulls(len(values), BINARY)
    if isinstance(dtype, pa.BaseExtensionType):
        return to_bytes(values.storage)
    if pat.is_struct(dtype):
        return _struct_to_bytes(values)
    if pat.is_nested(dtype):
        runs, items = Runs.of(
            values.cast(pa.list_(dtype.field(0))) if pat.is_map(dtype) else values
        )
        return records.write(runs, to_bytes(items))
    values = values.cast(U8) if dtype == BOOL else values
    fixed = values.view(pa.binary(values.type.byte_width))
    return encodings.plain(_reversed(fixed, sign=0) if pat.is_decimal(dtype) else fixed)


_serialise = array_function(cost=20)(to_bytes)


def _struct_to_bytes(values: pa.Array) -> pa.Array:
    is_valid, count = arrays.is_valid(values), values.type.num_fields
    fields = [arrays.wide(to_bytes(field)).view(pa.large_binary()) for field in values.flatten()]
    by_row = is_valid.nonzero()[0][:, None] + len(values) * np.arange(count)
    items = pa.concat_arrays(fields or [pa.nulls(0, BINARY)]).take(
        arrays.from_numbers(by_row.ravel())
    )
    return records.write(Runs.with_sizes(count * is_valid, arrays.validity(values)), items)


def _reversed(fixed: pa.Array, sign: int) -> pa.Array:
    """Reverse each decimal's bytes, and flip the top bit of its `sign` byte, so that they sort."""
    width = fixed.type.byte_width
    data = arrays.numbers(fixed, f"V{width}").view(np.uint8).reshape(-1, width)[:, ::-1].copy()
    data[:, sign] ^= 0x80
    buffers = [arrays.validity(fixed), pa.py_buffer(data)]
    return pa.Array.from_buffers(fixed.type, len(fixed), buffers)


def from_bytes(values: pa.Array, dtype: DType) -> pa.Array:
    """Return the values of a `canonical` type that have these bytes."""
    if is_text(dtype):
        return texts.from_bytes(values, dtype)
    if dtype == NULL:
        return pa.nulls(len(values))
    if isinstance(dtype, pa.BaseExtensionType):
        storage = from_bytes(values, canonical(dtype.storage_type)).cast(dtype.storage_type)
        return pa.ExtensionArray.from_storage(dtype, storage)
    if dtype == BOOL:
        return from_bytes(values, U8).cast(BOOL)
    if not pat.is_nested(dtype):
        fixed = values.cast(pa.binary(dtype.byte_width))
        return (_reversed(fixed, sign=-1) if pat.is_decimal(dtype) else fixed).view(dtype)
    runs, items, _ = records.read_bytes(*records.words_of(values))
    if not pat.is_struct(dtype):
        return runs.lists(
            from_bytes(items, dtype.field(0).type), dtype if pat.is_map(dtype) else None
        )
    is_valid = arrays.is_valid(values)
    fields = [
        from_bytes(
            items.take(arrays.from_numbers(runs.offsets[:-1] + number, is_valid)), field.type
        )
        for number, field in enumerate(dtype)
    ]
    return pa.Array.from_buffers(dtype, len(values), [runs.validity], children=fields)
