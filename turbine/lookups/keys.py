"""The words of a key: of the rows that are stored, and of the values that a kernel looks for."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates import serialising, texts, words
from turbine.arrow import arrays, encodings
from turbine.dtypes import BOOL, I64, NULL, U64, DType
from turbine.errors import ExpressionError
from turbine.expr.node import column
from turbine.functions.comparison import compare
from turbine.functions.times.intervals import comparable
from turbine.functions.types import decoding
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import coerce_literals
from turbine.ir import ops, text
from turbine.ir.ops import FALSE, TRUE, ArrayFunction, Op
from turbine.ir.text import STRUCT, Fused, Prepared, is_text
from turbine.ir.values import Value, constant, or_null, to_array
from turbine.native import lookup
from turbine.native.text.columns import CHUNK
from turbine.runtime.group_state import Numbers

_DIGITS_OF_A_FLOAT = 15  # no two decimals of this many digits have the same nearest float


class KeyType(NamedTuple):
    """One column of a key. If `nulls_equal`, a null matches a null, and a NaN a NaN."""

    name: str
    dtype: DType
    nulls_equal: bool = False

    @classmethod
    def of(cls, name: str, stored: DType, nulls_equal: bool = False) -> "KeyType":
        """Return the key for a column, or raise if rows cannot be grouped by its type."""
        value = decoding.load(ops.column(name, stored)).written_as(column(name))
        return cls(name, serialising.as_key(value).type, nulls_equal)


def outnumbers_floats(dtype: DType) -> bool:
    """Return whether several values of a type may be equal to one float."""
    return bool(dtypes.is_decimal(dtype) and dtype.precision > _DIGITS_OF_A_FLOAT)


def stored_words(
    values: pa.Array, key: KeyType, table: lookup.KeyTable
) -> tuple[list[Numbers], NDArray[np.bool_] | None]:
    """Return the words of a column of keys, and the rows that can match if not all can."""
    if is_text(key.dtype):
        heads, tails = np.empty((2, len(values) + CHUNK), np.int64)
        lookup.intern_keys(table, texts.describe(values), heads.ctypes.data, tails.ctypes.data)
        if table.texts.heap.out_of_memory:
            raise MemoryError
        parts = [heads[: len(values)], tails[: len(values)]]
        is_valid = parts[0] != 0
    else:
        values = encodings.plain(values)
        parts = _fixed_words(values.cast(key.dtype) if dtypes.is_decimal(key.dtype) else values)
        is_valid = arrays.is_valid(values)
    if key.nulls_equal:
        return [*(part * is_valid for part in parts), is_valid.astype(np.int64)], None
    if dtypes.is_float(key.dtype):
        is_valid = is_valid & ~np.isnan(parts[0].view(np.float64))
    return parts, None if np.count_nonzero(is_valid) == len(values) else is_valid


def _fixed_words(values: pa.Array) -> list[Numbers]:
    """Return for an array what `words.split_key` or `words.canonical_word` gives in a kernel."""
    if words.is_split_key(values.type):
        low, high = words.halves(getattr(values, "storage", values))
        return [low, high - (low >> 63) if dtypes.is_decimal(values.type) else high]
    plain = words.to_words(values)
    if not dtypes.is_float(values.type):
        return [plain]
    with np.errstate(invalid="ignore"):
        floats = plain.view(np.float64) + 0.0
    return [np.where(np.isnan(floats), math.nan, floats).view(np.int64)]


def reading_a_table(fuse: Callable[..., Fused]) -> ArrayFunction:
    """Make an array function that only a kernel computes, and whose results no memo may keep."""
    function = text.kernel_function(cost=3)(fuse)
    return replace(function, keeps_nulls=False, reads_encoded=True, reads_dictionary=True)


_TEXT_KEY = text.routine_call(lookup.text_key, STRUCT, cost=2, results=2)


@reading_a_table
def _text_word(_: Fused, key: Fused, handle: Prepared, number: int) -> Fused:
    call = _TEXT_KEY(key.data, ops.literal(handle, STRUCT))
    return Fused(text.nth_numbers(number)(call), key.valid)


def probe_words(value: Value, key: KeyType, handle: Prepared) -> tuple[list[Op], Op]:
    """Return the words to look for, and the mask of the rows that may have a match."""
    exact = _as_key_type(value, key)
    valid = exact.valid
    if is_text(key.dtype):
        # The first argument keeps a constant from being looked up while planning.
        args = ops.pack(BOOL, TRUE, TRUE), to_array(exact)
        parts = [_text_word(I64, *args, options=(handle, number)) for number in (0, 1)]
        valid = ops.validity(parts[0])
    elif words.is_split_key(key.dtype):
        low, tail = words.split_key(exact)
        parts = [low.data, tail]
    else:
        parts = [words.canonical_word(exact)]
    if not key.nulls_equal:
        return parts, valid
    parts = [ops.select(valid, part, ops.literal(0, I64)) for part in parts]
    return [*parts, ops.to(valid, I64)], valid | ~value.valid


def _as_key_type(value: Value, key: KeyType) -> Value:
    """Return a value with the words of the key that it equals, or null if no key could."""
    if value.type == key.dtype:
        return value
    if NULL in (value.type, key.dtype) or value.valid is FALSE:
        return constant(None, key.dtype)
    stored = Value(key.dtype, ops.column(key.name, key.dtype), node=column(key.name))
    compare(ops.EQUAL, value, stored)  # raises if the types clash
    value, _ = coerce_literals([comparable(value), stored], "compare")
    both = value.type, key.dtype
    if all(map(dtypes.is_float, both)) or (all(map(dtypes.is_integer, both)) and U64 not in both):
        return value
    if dtypes.is_float(value.type) and outnumbers_floats(key.dtype) and not value.weak:
        raise ExpressionError(
            f"{value} may equal several values of the key {stored}; cast one of them"
        )
    nearest = or_null(lambda each: convert(each, key.dtype), value)
    return replace(nearest, valid=nearest.valid & compare(ops.EQUAL, value, nearest).data)
