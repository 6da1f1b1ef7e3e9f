"""Encoding numbers, bools and times as the 64-bit words that state holds, and decoding them.

A value has a plain *word*, a *key word* for grouping, and a *rank* for ordering.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BOOL, F64, I64, NULL, U64, DType, is_float
from turbine.errors import ExpressionError
from turbine.functions.decimals import operands, unscaled
from turbine.functions.decimals.types import is_wide
from turbine.functions.types.conversion import convert
from turbine.ir import ops
from turbine.ir.ops import Op, array_function, primitive
from turbine.ir.text import is_text
from turbine.ir.values import Value, vector
from turbine.native.groups import NULL_KEY

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

_SIGN = -(2**63)


def storable(value: Value) -> Value:
    """Return the value, or raise unless it is a number, a bool, a time, text or bytes."""
    if dtypes.is_decimal(value.type):
        return operands.required(value)
    if not (dtypes.is_native(value.type) or is_text(value.type) or value.type == NULL):
        raise ExpressionError(f"expected a number, bool, time, text or bytes, but got {value}")
    return value


def fits_word(dtype: DType) -> bool:
    """Return whether state holds values of a type as words. It holds all others as bytes."""
    return (dtypes.is_native(dtype) and not is_wide(dtype)) or dtype == NULL


def in_64_bits(value: Value) -> Op:
    """Widen the value to i64, u64 or f64."""
    if is_wide(value.type):
        raise ExpressionError(f"expected a decimal of at most 18 digits, but got {value}")
    if dtypes.is_decimal(value.type):
        return unscaled.resized(value.data, I64)
    data = convert(value, I64).data if value.type == NULL else value.data
    return ops.to(data, F64 if is_float(value.type) else U64 if value.type == U64 else I64)


@primitive(I64)
def _bits(a: Lanes) -> Lanes:
    return a.bits_as(I64)


def word(value: Value) -> Op:
    """Widen the value to i64, u64 or f64, and return its bits as an i64."""
    data = in_64_bits(value)
    return data if dtypes.storage(data.type) == I64 else _bits(data)


def from_words(
    words: NDArray[np.int64], present: NDArray[np.bool_] | None, dtype: DType
) -> pa.Array:
    """Return the values that have these words, with nulls where `present` is false."""
    if dtype == NULL:
        return pa.nulls(len(words))
    validity = None if present is None else arrays.bitmap(present)
    if dtype == BOOL:
        buffers = [validity, pa.py_buffer(np.packbits(words != 0, bitorder="little"))]
        return pa.Array.from_buffers(BOOL, len(words), buffers)
    if dtypes.is_decimal(dtype):
        present = np.ones(len(words), np.bool_) if present is None else present
        return arrays.from_halves(words, words >> 63, present, dtype)
    if dtype.byte_width < 8:
        kind = "f" if is_float(dtype) else "i"
        with np.errstate(invalid="ignore", over="ignore"):  # the words of nulls may be anything
            words = words.view(f"{kind}8").astype(f"{kind}{dtype.byte_width}")
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(words))]
    return pa.Array.from_buffers(dtype, len(words), buffers)


def to_words(values: pa.Array) -> NDArray[np.int64]:
    """Return the words of an array's values, perhaps as a view. A null's word may be anything."""
    if values.type == NULL:
        return np.zeros(len(values), np.int64)
    if values.type == BOOL:
        return arrays.flags(values).astype(np.int64)
    if dtypes.is_decimal(values.type):
        low: NDArray[np.int64] = halves(values)[0]
        return low
    is_unsigned = pa.types.is_unsigned_integer(values.type)
    kind = "f" if is_float(values.type) else "u" if is_unsigned else "i"
    numbers = arrays.numbers(values, f"{kind}{values.type.byte_width}")
    with np.errstate(invalid="ignore"):
        return numbers.astype(f"{kind}8", copy=False).view(np.int64)


def halves(values: pa.Array) -> NDArray[np.int64]:
    """Return a view of the first and of the second word of some values of 16 bytes."""
    return arrays.numbers(values, "V16").view(np.int64).reshape(-1, 2).T


@primitive(I64)
def canonical_bits(a: Lanes) -> Lanes:
    """Return a float's bits, which are the same for every NaN, and for -0.0 and 0.0."""
    return (a != a).select(math.nan, a + 0).bits_as(I64)


def canonical_word(value: Value) -> Op:
    """Return the value's word, but the same one for every NaN, and for -0.0 and 0.0."""
    return canonical_bits(in_64_bits(value)) if is_float(value.type) else word(value)


def key_word(value: Value) -> Op:
    """Return a word that is equal for the values of one group, and is `NULL_KEY` for null."""
    return ops.select(value.valid, canonical_word(value), ops.literal(NULL_KEY, I64))


def is_split_key(dtype: DType) -> bool:
    """Return whether a key takes two words, as a wide decimal or a UUID does."""
    return is_wide(dtype) or isinstance(dtype, pa.UuidType)


@array_function(cost=1, keeps_nulls=True)
def _half_of(uuids: pa.Array, half: int) -> pa.Array:
    return from_words(halves(uuids)[half], arrays.is_valid(uuids), I64)


def split_key(value: Value) -> tuple[Value, Op]:
    """Return a key as an i64 key and a *tail* word, which is 0 for a small decimal."""
    if is_wide(value.type):
        low, excess = unscaled.split(unscaled.of(value))
    else:
        low, excess = (vector(_half_of, I64, value, options=(half,)).data for half in (0, 1))
    return Value(I64, low, value.valid), ops.select(value.valid, excess, ops.literal(0, I64))


def from_split_keys(
    low: NDArray[np.int64], tails: NDArray[np.int64], present: NDArray[np.bool_], dtype: DType
) -> pa.Array:
    """Return the keys that `split_key` gave these words for."""
    return arrays.from_halves(low, tails + (low >> 63) if is_wide(dtype) else tails, present, dtype)


def may_equal_null_key(dtype: DType) -> bool:
    """Return whether a value of this type can have `NULL_KEY` as its key word."""
    return dtypes.storage(dtype) in (I64, U64) or is_split_key(dtype)


@primitive(I64)
def _rank(a: Lanes) -> Lanes:
    if not is_float(a.type):
        return a.bits_as(I64) ^ (_SIGN if a.type == I64 else 0)
    bits = (a != a).select(math.nan, a).bits_as(I64)
    return bits ^ ((bits >> 63) | _SIGN)


def rank(value: Value, *, reverse: bool) -> Op:
    """Return a word whose unsigned order is that of the values, where NaN is the greatest."""
    order = _rank(in_64_bits(value))
    return ops.NOT(order) if reverse else order


def unrank(ranks: NDArray[np.int64], dtype: DType, *, reverse: bool) -> NDArray[np.int64]:
    """Return the words of the values that have these ranks."""
    order = ~ranks if reverse else ranks
    if is_float(dtype):
        return order ^ ((~order >> 63) | _SIGN)
    return order if dtype == U64 else order ^ _SIGN


def from_ranks(
    ranks: NDArray[np.int64], present: NDArray[np.bool_], dtype: DType, *, reverse: bool
) -> pa.Array:
    """Return the values that have these ranks, with nulls where `present` is false."""
    return from_words(unrank(ranks, dtype, reverse=reverse), present, dtype)


def wide_rank(value: Value, *, reverse: bool) -> tuple[Op, Op]:
    """Return the rank of a wide decimal as two words, the more significant first."""
    high = rank(Value(I64, unscaled.high_half(value.data)), reverse=reverse)
    low = unscaled.resized(value.data, I64)
    return high, ops.NOT(low) if reverse else low


def from_wide_ranks(
    high: NDArray[np.int64],
    low: NDArray[np.int64],
    present: NDArray[np.bool_],
    dtype: DType,
    *,
    reverse: bool,
) -> pa.Array:
    """Return the decimals that have these ranks, with nulls where `present` is false."""
    halves = ~low if reverse else low, unrank(high, I64, reverse=reverse)
    return arrays.from_halves(*halves, present, dtype)
