"""Giving values of any type an order, in the form that the routines for lists read.

NaN comes after all other numbers, and equals itself. Lists and structs are ordered item by item,
and inside them a null comes last and equals a null, as in DuckDB.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arguments, arrays, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import BINARY, BOOL, F64, I64, NULL, STR, U64, DType
from turbine.errors import ExpressionError
from turbine.ir.ops import Primitive, array_function
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.nested import ordering
from turbine.native.nested.columns import ListColumn

_SIGN = np.int64(-(2**63))
_FIELD_BYTES = 9  # a field or an item within a key: whether it is null, and its word


def require_ordered(dtype: DType, source: Value) -> None:
    """Raise unless values of a plain type can be compared. They are a part of `source`."""
    for number in range(dtype.num_fields if lists.is_container(dtype) else 0):
        require_ordered(dtype.field(number).type, source)
    is_flat = dtypes.is_native(dtype) or pat.is_decimal(dtype) or dtype == pa.uuid()
    if not (is_flat or dtype in (STR, BINARY, NULL) or lists.is_container(dtype)):
        raise ExpressionError(f"cannot compare the values of type {dtypes.name(dtype)} in {source}")


def _keys(values: pa.Array) -> pa.Array:
    """Return i64, text or bytes with the order and the nulls of some plain values.

    The keys of nested values can be compared only with others from the same call.
    """
    dtype = values.type
    if dtype == I64 or interop.is_flat_text(dtype):
        return values
    if dtypes.is_float(dtype):
        floats, words = (
            values if dtype == F64 else values.cast(F64),
            interop.allocate(len(values), 64),
        )
        ordering.write_float_words(words.address, arrays.address(floats), len(values))
        return pa.Array.from_buffers(I64, len(values), [arrays.validity(values), words])
    if dtype == U64:
        words = pa.py_buffer(arrays.numbers(values, np.int64) ^ _SIGN)
        return pa.Array.from_buffers(I64, len(values), [arrays.validity(values), words])
    if pat.is_decimal(dtype):  # its bytes, from the most significant, with the sign flipped
        digits = arrays.numbers(values, f"V{dtype.byte_width}").view(np.uint8)
        digits = digits.reshape(-1, dtype.byte_width)[:, ::-1].copy()
        digits[:, 0] ^= 0x80
        return _as_bytes(digits, np.arange(len(values) + 1) * dtype.byte_width, values)
    if pat.is_struct(dtype):
        fields = [_field_bytes(values.field(number)) for number in range(dtype.num_fields)]
        ends = np.arange(len(values) + 1) * _FIELD_BYTES * len(fields)
        return _as_bytes(np.hstack(fields or [np.empty(0, np.uint8)]), ends, values)
    if lists.is_container(dtype):
        inner = Lists.of(values)
        ends = inner.bounds.astype(np.int64) * _FIELD_BYTES
        return _as_bytes(_field_bytes(inner.items), ends, values)
    if isinstance(dtype, pa.BaseExtensionType):
        return values.storage.cast(pa.large_binary())
    return values.view(dtypes.storage(dtype)).cast(I64)


def _as_bytes(data: NDArray[np.uint8], offsets: NDArray[np.int64], like: pa.Array) -> pa.Array:
    buffers = [arrays.validity(like), pa.py_buffer(offsets), pa.py_buffer(data.reshape(-1))]
    return pa.Array.from_buffers(pa.large_binary(), len(like), buffers)


def _field_bytes(values: pa.Array) -> NDArray[np.uint8]:
    """Return a row of bytes for each value, which sort as the values do, with nulls last."""
    keys, is_valid = _keys(values), arrays.is_valid(values)
    if keys.type != I64:
        keys = pc.rank(keys, tiebreaker="dense")
    rows = np.empty(len(values), [("is_null", "u1"), ("word", ">i8")])
    rows["is_null"], rows["word"] = ~is_valid, (arrays.numbers(keys, np.int64) ^ _SIGN) * is_valid
    return rows.view(np.uint8).reshape(-1, _FIELD_BYTES)


def _shared_keys(parts: Sequence[pa.Array]) -> list[pa.Array]:
    """Return keys for arrays of one type, which can be compared with each other."""
    if len(parts) == 1 or not parts[0].type.num_fields:
        return [
            part if interop.is_flat_text(part.type) else _keys(lists.plain(part)) for part in parts
        ]
    first, keys = len(parts[0]), _keys(lists.join(parts))
    return [keys[:first], keys[first:]]


def describe(rows: int, *columns: Lists) -> list[ListColumn]:
    """Describe one or two columns, whose items have one type, to a routine that compares them."""
    described = []
    for column, keys in zip(columns, _shared_keys([each.items for each in columns]), strict=True):
        described.append(result := column.with_items(keys).describe_items(rows))
        if keys.type != I64:
            text, words = interop.describe(keys), interop.allocate(len(keys), 64)
            ordering.write_text_words(words.address, text)
            result.values, result.text = words.address, text.address
            result._owners = result._owners, text, words
    return described


def scratch_for(column: Lists) -> pa.Buffer:
    """Allocate the space in which a routine may sort the items of a column."""
    return pa.allocate_buffer(8 * len(column.items) + 8)


def mark_firsts(column: Lists) -> pa.Array:
    """Return whether each item is a value that its list has not had before."""
    (described,) = describe(column.rows, column)
    return _mark(column, column, described, described)


def mark_members(wanted: Lists, among: Lists) -> pa.Array:
    """Return whether each wanted item is a value that its row has in another column of lists."""
    return _mark(wanted, among, *describe(wanted.rows, wanted, among))


def _mark(wanted: Lists, among: Lists, first: ListColumn, second: ListColumn) -> pa.Array:
    marks, scratch = interop.allocate(len(wanted.items), 1), scratch_for(among)
    ordering.mark_members(marks.address, first, second, scratch.address, first is second)
    return arguments.mask(len(wanted.items), marks)


@array_function(cost=50)
def _compare(a: Any, b: Any, test: Primitive) -> pa.Array:
    keys = _shared_keys([arguments.as_array(a), arguments.as_array(b)])
    sides = zip((a, b), keys, strict=True)
    return pc.call_function(test.name, [k[0] if isinstance(s, pa.Scalar) else k for s, k in sides])


def compare(test: Primitive, a: Value, b: Value) -> Value:
    """Compare two lists, structs or maps of one type."""
    require_ordered(lists.plain_type(a.type), a)
    return vector(_compare, BOOL, a, b, options=(test,))
