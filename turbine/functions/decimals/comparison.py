"""Exact comparisons of decimals with each other, with integers and with literals."""

import decimal
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import BOOL, I64, I128, MAX_DIGITS, DType
from turbine.expr.node import WrittenNumber
from turbine.functions.decimals import casts, operands, types, unscaled
from turbine.functions.value_list import ValueList
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op, Primitive
from turbine.ir.values import Value, strict

_UNLIMITED = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def compare(test: Primitive, mirrored: Primitive, a: Value, b: Value) -> Value | None:
    """Compare values of which one is a decimal, or else return None, as for a column of floats.

    `mirrored` is the same test with its operands swapped. A float literal counts as the digits that
    it prints with, as those are what its author wrote.
    """
    if not (dtypes.is_decimal(a.type) or dtypes.is_decimal(b.type)):
        return None
    for each_test, subject, other in ((test, a, b), (mirrored, b, a)):
        is_exact = dtypes.is_integer(subject.type) or dtypes.is_decimal(subject.type)
        is_digits = other.weak or not dtypes.is_float(other.type)
        number = casts.number_of(other) if is_exact and is_digits else None
        if number is not None and number.is_finite():
            return strict(BOOL, _with_number(each_test, operands.required(subject), number), a, b)
    if not (both := operands.as_decimals([a, b])):
        return None
    x, y = both
    is_ordered = x.type.scale <= y.type.scale
    data = _across_scales(test, x, y) if is_ordered else _across_scales(mirrored, y, x)
    return strict(BOOL, data, a, b)


def _units_in(number: Decimal, dtype: DType) -> tuple[int, bool]:
    """Return a number's unscaled value, rounded down, and whether it is exact.

    A number past the type's range gives a value that is just past it.
    """
    limit = Decimal(f"1e{types.whole_digits(dtype)}")
    scaled = _UNLIMITED.scaleb(max(limit.copy_negate(), min(number, limit)), dtype.scale)
    units = scaled.to_integral_value(decimal.ROUND_FLOOR)
    return int(units), units == scaled


def _with_number(test: Primitive, a: Value, number: Decimal) -> Op:
    units, is_exact = _units_in(number, a.type)
    if not is_exact and test in (ops.EQUAL, ops.NOT_EQUAL):
        return FALSE if test is ops.EQUAL else TRUE
    if not is_exact:
        test = ops.LESS_EQUAL if test.body(0, 1) else ops.GREATER
    bound = ops.literal(units, I64 if abs(units) < 2**63 else I128)
    return test(*unscaled.alike(unscaled.of(a), bound))


def _across_scales(test: Primitive, a: Value, b: Value) -> Op:
    """Compare decimals, of which the first has no more digits after the point than the second."""
    x, zeros = unscaled.of(a), b.type.scale - a.type.scale
    digits = a.type.precision + zeros
    scaled = unscaled.shifted_left(x, zeros, min(digits, MAX_DIGITS))
    outcome = test(*unscaled.alike(scaled, unscaled.of(b)))
    if digits <= MAX_DIGITS:
        return outcome
    # A value that cannot be scaled is further from zero than any that it is compared with.
    return ops.select(unscaled.exceeds(x, MAX_DIGITS - zeros), test(x, ops.like(x, 0)), outcome)


def is_exact_search(a: Value, values: tuple[Any, ...] | ValueList) -> bool:
    """Return whether `is_in` tests a decimal, or tests an integer against some decimals."""
    if not dtypes.is_integer(a.type):
        return bool(dtypes.is_decimal(a.type))
    if isinstance(values, ValueList) and any(dtypes.is_decimal(c.type) for c in values.columns):
        return True
    listed = values.written if isinstance(values, ValueList) else values
    return any(isinstance(each, WrittenNumber) and each.is_decimal for each in listed)


def unscaled_members(values: Iterable[Any], dtype: DType) -> tuple[list[int], list[Any]]:
    """Return the unscaled values of the numbers that a type holds, and whatever is no number."""
    members, others = [], []
    for value in values:
        if (number := _digits_of(value)) is None:
            others.append(value)
        elif number.is_finite():
            units, is_exact = _units_in(number, dtype)
            members += [units] if is_exact and abs(units) < 10**dtype.precision else []
    return members, others


def _digits_of(member: Any) -> Decimal | None:
    if isinstance(member, pa.Scalar) and (
        dtypes.is_number(member.type) or dtypes.is_decimal(member.type)
    ):
        member = member.as_py()
    if isinstance(member, WrittenNumber):
        return member.digits
    return Decimal(str(member)) if type(member) in (int, float, Decimal) else None
