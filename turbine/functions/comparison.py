"""Comparisons, membership tests and other predicates."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, lists
from turbine.dtypes import BINARY, BOOL, F64, I64, NULL, STR, U64, DType
from turbine.expr import Comparand, Expr, Subject, function
from turbine.expr.node import literal
from turbine.functions import membership
from turbine.functions.decimals import comparison as decimal_comparison
from turbine.functions.decimals import operands, unscaled
from turbine.functions.nested import ordering
from turbine.functions.text import literals, vocabulary
from turbine.functions.text.literals import Literal
from turbine.functions.times.intervals import comparable
from turbine.functions.types import categories, uuids
from turbine.functions.types.conversion import convert, literal_value
from turbine.functions.types.promotion import coerce_literals, common_type, number
from turbine.functions.value_list import MAX_SHORT_LIST, Constants, ValueList
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op, Primitive, array_function, primitive
from turbine.ir.text import Fused, integer, is_text, routine_call
from turbine.ir.values import Value, attempt, constant, strict, vector
from turbine.lazy import pc
from turbine.native.text import comparing
from turbine.native.text.comparing import IF_LESS, IF_MORE, IF_SAME

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = [
    "between",
    "equal",
    "greater",
    "greater_equal",
    "is_finite",
    "is_in",
    "is_nan",
    "less",
    "less_equal",
    "not_equal",
]

_MIRRORED = {  # the test that gives the same answer with the operands swapped
    ops.LESS: ops.GREATER,
    ops.GREATER: ops.LESS,
    ops.LESS_EQUAL: ops.GREATER_EQUAL,
    ops.GREATER_EQUAL: ops.LESS_EQUAL,
}
_OUTCOMES = {-1: IF_LESS, 0: IF_SAME, 1: IF_MORE}  # by the sign of `a - b`


def compare(test: Primitive, a: Value, b: Value) -> Value:
    """Compare two values exactly, even when no single type can hold both."""
    if (a.categories or b.categories) and test in _MIRRORED:
        return categories.compare(test, a, b)
    if exact := decimal_comparison.compare(test, _MIRRORED.get(test, test), a, b):
        return exact
    a, b = coerce_literals([comparable(a), comparable(b)], "compare")
    dtype = common_type([a, b], "compare")
    if dtypes.is_native(dtype):
        data = _compare_without_converting(test, a, b, dtype)
        if data is None:
            data = _compare_without_converting(_MIRRORED.get(test, test), b, a, dtype)
        if data is None:
            data = test(convert(a, dtype).data, convert(b, dtype).data)
        return strict(BOOL, data, a, b)
    if dtype == NULL:
        return strict(BOOL, FALSE, a, b)
    if lists.is_container(dtype):
        return ordering.compare(test, convert(a, dtype), convert(b, dtype))
    if dtype == dtypes.UUID:
        return compare(test, *(uuids.to_bytes(convert(each, dtype)) for each in (a, b)))
    if dtype not in (STR, BINARY):
        number(b if a.type == NULL else a)  # raises an error that suggests a cast
    a, b = convert(a, dtype), convert(b, dtype)
    if test in (ops.EQUAL, ops.NOT_EQUAL) and (a.is_constant or b.is_constant):
        a, b = (b, a) if a.is_constant else (a, b)
        same = literals.match(a, [Literal.whole(b.data.detail)])
        return same if test is ops.EQUAL else replace(same, data=~same.data)
    return vector(_compare_texts, BOOL, a, b, options=(test,))


def _compare_without_converting(test: Primitive, a: Value, b: Value, common: DType) -> Op | None:
    """Compare in a way that is exact where `a` may not fit the common type.

    Return None if converting `a` to the common type loses nothing.
    """
    if a.type in (I64, U64) and dtypes.is_float(b.type):
        return test(_exact_difference(a.data, ops.to(b.data, F64)), ops.literal(0, F64))
    if a.type == U64 and dtypes.is_signed(b.type):
        is_negative = ops.LESS(b.data, ops.like(b.data, 0))
        outcome = TRUE if test.body(0, -1) else FALSE
        return ops.select(is_negative, outcome, test(a.data, ops.to(b.data, U64)))
    if dtypes.is_temporal(a.type):
        converted, overflowed = attempt(lambda value: convert(value, common), a)
        if overflowed is not FALSE:  # then it lies further from 1970 than any other value
            by_sign = test(a.data, ops.like(a.data, 0))
            return ops.select(overflowed, by_sign, test(converted.data, convert(b, common).data))
    return None


@primitive(F64)
def _exact_difference(integer: Lanes, floating: Lanes) -> Lanes:
    """Return a float with the sign of `integer - floating`, exactly for all 64-bit integers."""
    rounded = integer.to(F64)
    rounding_error = (integer - floating.to(integer.type)).bits_as(I64).to(F64)
    exceeds_type = floating >= dtypes.bounds(integer.type)[1] + 1
    return (rounded != floating).select(rounded - floating, exceeds_type.select(-1, rounding_error))


_COMPARE_TEXT = routine_call(comparing.compare_text, BOOL, cost=2)


def _fuse_comparison(a: Fused, b: Fused, test: Primitive) -> Fused:
    outcomes = sum(flag for sign, flag in _OUTCOMES.items() if test.body(sign, 0))
    return Fused(_COMPARE_TEXT(a.data, b.data, integer(outcomes)), a.valid & b.valid)


@array_function(cost=2, reads_encoded=True, fuse=_fuse_comparison)
def _compare_texts(a: Any, b: Any, test: Primitive) -> pa.Array:
    return pc.call_function(test.name, [a, b])


@function(functools.partial(compare, ops.EQUAL), symbol="==")
def equal(a: Subject, b: Comparand) -> Expr:
    """Return whether two values are equal. NaN equals nothing.

    >>> evaluate(fn.col("method") == "GET", method=["GET", "PUT", None])
    [True, False, None]
    """


@function(functools.partial(compare, ops.NOT_EQUAL), symbol="!=")
def not_equal(a: Subject, b: Comparand) -> Expr:
    """Return whether two values differ.

    >>> evaluate(fn.col("a") != 1, a=[1.0, float("nan")])
    [False, True]
    """


@function(functools.partial(compare, ops.LESS), symbol="<", sees_categories=True)
def less(a: Subject, b: Comparand) -> Expr:
    """Return whether `a` is less than `b`. Text is ordered by code point.

    >>> evaluate(fn.col("a") < "b", a=["a", "B", "c"])
    [True, True, False]
    """


@function(functools.partial(compare, ops.LESS_EQUAL), symbol="<=", sees_categories=True)
def less_equal(a: Subject, b: Comparand) -> Expr:
    """Return whether `a` is less than or equal to `b`.

    >>> evaluate(fn.col("a") <= 2.5, a=[2, 3])
    [True, False]
    """


@function(functools.partial(compare, ops.GREATER), symbol=">", sees_categories=True)
def greater(a: Subject, b: Comparand) -> Expr:
    """Return whether `a` is greater than `b`.

    ISO 8601 text that is compared with a date or timestamp is read as one.

    >>> evaluate(fn.col("day") > "2024-01-31", day=[date(2024, 1, 31), date(2024, 2, 1)])
    [False, True]
    """


@function(functools.partial(compare, ops.GREATER_EQUAL), symbol=">=", sees_categories=True)
def greater_equal(a: Subject, b: Comparand) -> Expr:
    """Return whether `a` is greater than or equal to `b`.

    >>> evaluate(fn.col("status") >= 500, status=[200, 500])
    [False, True]
    """


def _between(a: Value, lo: Value, hi: Value) -> Value:
    above, below = compare(ops.GREATER_EQUAL, a, lo), compare(ops.LESS_EQUAL, a, hi)
    return strict(BOOL, above.data & below.data, above, below)


@function(_between, sees_categories=True)
def between(a: Subject, lo: Comparand, hi: Comparand) -> Expr:
    """Return whether `lo <= a <= hi`, or null if any of the three is null.

    >>> evaluate(fn.between("status", 200, 299), status=[200, 299, 300])
    [True, True, False]
    """


# `is_in` compares with each member of a short list, and uses a hash table for a longer one.
_MAX_COMPARED_NUMBERS = MAX_SHORT_LIST
_MAX_COMPARED_TEXTS = 6


def _is_in(a: Value, values: tuple[Any, ...] | ValueList) -> Value:
    if a.type == dtypes.UUID:
        return _is_in(uuids.to_bytes(a), ValueList(tuple(map(uuids.bytes_of, values))))
    if decimal_comparison.is_exact_search(a, values):
        found, has_null = _search_decimals(operands.required(a), values)
    elif isinstance(values, ValueList) and len(values) > MAX_SHORT_LIST:
        found, has_null = _search_in_bulk(a, values)
    else:
        found, has_null = _search_each(a, values)
    result = strict(BOOL, found, a)
    return replace(result, valid=result.valid & found) if has_null else result


def _search_decimals(a: Value, values: Iterable[Any]) -> tuple[Op, bool]:
    """Return what `_search_each` would, by looking for a decimal's unscaled value."""
    members, others = decimal_comparison.unscaled_members(values, a.type)
    found, has_null = _search_each(a, others)
    low, excess = unscaled.split(unscaled.of(a))
    if words := [member for member in members if abs(member) < 2**63]:
        is_word = ops.EQUAL(excess, ops.like(excess, 0))
        found |= is_word & _is_in(Value(I64, low), ValueList(tuple(words))).data
    if texts := [str(member) for member in members if abs(member) >= 2**63]:
        digits = convert(Value(dtypes.I128, a.data, a.valid), STR)
        found |= _is_in(digits, ValueList(tuple(texts))).data
    return found, has_null


def _search_in_bulk(a: Value, values: ValueList) -> tuple[Op, bool]:
    """Return what `_search_each` would, but convert whole arrays of members where that is known."""
    found, others = FALSE, list(values.others)
    for column in values.columns:
        compare(ops.EQUAL, a, _as_member(*_listed(column[:1])))  # raises if the types clash
        if a.type == NULL:
            continue
        if (stored := membership.as_stored(column, a.type)) is None:
            others += _listed(column)
        elif len(stored):
            found |= _is_member(a, stored).data
    found_other, has_null = _search_each(a, others)
    return found | found_other, has_null or values.has_null


def _listed(column: pa.Array) -> list[Any]:
    """Return a column's members, as Python's own values where those are exact and read better."""
    is_plain = is_text(column.type) or column.type in dtypes.MACHINE_TYPES
    return list(column.to_pylist() if is_plain else column)


def _as_member(value: Any) -> Value:
    return replace(literal_value(value), node=literal(value), weak=True)


def _search_each(a: Value, values: Iterable[Any]) -> tuple[Op, bool]:
    """Return the mask of the rows that equal some member, and whether any member is null."""
    members = list(map(_as_member, values))
    non_null = [member for member in members if member.valid is TRUE]
    exact: list[Any] = []
    others = non_null
    is_fixed_width = dtypes.is_native(a.type) and a.type != BOOL
    if a.type in (STR, BINARY) or (is_fixed_width and len(non_null) > _MAX_COMPARED_NUMBERS):
        exact, others = _partition_members(a, non_null)
    tests = [compare(ops.EQUAL, a, member).data for member in others]
    if exact and is_fixed_width:
        tests.append(_is_member(a, np.array(exact, membership.numpy_type(a.type))).data)
    elif len(exact) > _MAX_COMPARED_TEXTS:
        encoded = [text.encode() for text in exact] if a.type == STR else exact
        tests.append(_is_member(a, arrays.from_bytes(encoded)).data)
    elif exact:
        tests.append(literals.match(a, list(map(Literal.whole, exact))).data)
    return functools.reduce(operator.or_, tests, FALSE), len(non_null) < len(members)


def _partition_members(a: Value, members: list[Value]) -> tuple[list[Any], list[Value]]:
    """Return the stored values of the members that have the type of `a`, and the other members.

    Members that no value of that type can equal are left out.
    """
    exact, others = [], []
    for member in members:
        if dtypes.is_integer(a.type) and dtypes.is_float(member.type):
            if not member.data.detail.is_integer():
                continue
            member = literal_value(int(member.data.detail))
        _, member = coerce_literals([a, member], "compare")
        if member.type == a.type and member.is_constant:
            exact.append(member.data.detail)
        elif not (dtypes.is_integer(a.type) and dtypes.is_number(member.type)):
            others.append(member)
    return exact, others


def _is_member(a: Value, members: pa.Array | np.ndarray) -> Value:
    """Test whether `a` is in an array of texts, or of the numbers in which its type is stored."""
    if isinstance(members, pa.Array):
        return vector(vocabulary.has_text, BOOL, a, options=(vocabulary.TextMembers.of(members),))
    storage = dtypes.storage(a.type)
    wide = F64 if dtypes.is_float(storage) else U64 if storage == U64 else I64
    if wide == F64:
        # The lookup compares bits, by which NaN would equal NaN and -0.0 would differ from 0.0.
        members = np.concatenate([members[~np.isnan(members)], -members[members == 0]])
    if not len(members):
        return constant(False, BOOL)
    words = vocabulary.WordMembers.of(members.astype(str(wide), copy=False).view(np.int64))
    return vector(
        vocabulary.has_word, BOOL, convert(replace(a, type=storage), wide), options=(words,)
    )


@function(_is_in)
def is_in(a: Subject, values: Constants) -> Expr:
    """Return whether a value is in a list of constants.

    `values` may be any iterable, such as a set, or an array from NumPy or Arrow. A long list is
    built into a hash table in bulk, so it may have millions of members.

    As in SQL, if the list contains None, a value that is not found gives null instead of false.

    >>> evaluate(fn.is_in("status", [301, 302]), status=[200, 301, None])
    [False, True, None]
    >>> evaluate(fn.is_in("host", {"a.com", None}), host=["a.com", "b.com"])
    [True, None]
    """


@primitive(BOOL)
def _is_finite(a: Lanes) -> Lanes:
    return abs(a) < math.inf


def _finite(a: Value) -> Value:
    a = number(a)
    return strict(BOOL, _is_finite(a.data) if dtypes.is_float(a.type) else TRUE, a)


@function(_finite, sql_names=("isfinite",))
def is_finite(a: Subject) -> Expr:
    """Return whether a number is neither NaN nor infinite. Every integer is finite.

    >>> evaluate(fn.is_finite("a"), a=[1.5, float("inf"), float("nan")])
    [True, False, False]
    """


def _nan(a: Value) -> Value:
    a = number(a)
    return strict(BOOL, ops.NOT_EQUAL(a.data, a.data) if dtypes.is_float(a.type) else FALSE, a)


@function(_nan, sql_names=("isnan",))
def is_nan(a: Subject) -> Expr:
    """Return whether a number is NaN.

    >>> evaluate(fn.is_nan("a"), a=[float("nan"), float("inf"), None])
    [True, False, None]
    """
