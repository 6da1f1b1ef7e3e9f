"""Exact arithmetic and rounding. Each operand is a `decimal(p,s)`, as `operands` makes them."""

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import I8, MAX_DIGITS, DType
from turbine.functions.decimals import casts, types, unscaled
from turbine.functions.decimals.unscaled import Rounding
from turbine.functions.numbers import division
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive
from turbine.ir.values import Failure, Value, constant, strict


def _overflow(rows: Op, dtype: DType) -> Failure:
    advice = "round an operand to fewer digits first"
    if dtype.precision < MAX_DIGITS:
        advice = 'widen an operand first, as in cast(..., "decimal(38,s)"), where s is its scale'
    return Failure(rows, f"the result overflows {dtypes.name(dtype)}; {advice}")


def _aligned(a: Value, b: Value, dtype: DType) -> tuple[Op, Op, Op]:
    """Return the unscaled values of two decimals in a type, and the rows where one does not fit."""
    (a, a_overflows), (b, b_overflows) = casts.to_decimal(a, dtype), casts.to_decimal(b, dtype)
    return unscaled.of(a), unscaled.of(b), a_overflows | b_overflows


def added(operation: Primitive, a: Value, b: Value) -> Value:
    """Add or subtract."""
    dtype = types.sum_type(a.type, b.type)
    x, y, overflows = _aligned(a, b, dtype)
    total = operation(*(unscaled.resized(n, unscaled.lanes_for(dtype.precision)) for n in (x, y)))
    if max(unscaled.digits_of(v) - v.type.scale for v in (a, b)) >= types.whole_digits(dtype):
        overflows |= unscaled.exceeds(total, dtype.precision)
    return unscaled.decimal(dtype, total, a, b, fails=_overflow(overflows, dtype))


def multiplied(a: Value, b: Value) -> Value:
    dtype, x, y = types.product_type(a.type, b.type), unscaled.of(a), unscaled.of(b)
    digits, overflows = unscaled.digits_of(a) + unscaled.digits_of(b), FALSE
    if digits > dtype.precision:
        digits, overflows = dtype.precision, unscaled.product_exceeds(x, y, dtype.precision)
    result = unscaled.product(x, y, digits)
    return unscaled.decimal(dtype, result, a, b, fails=_overflow(overflows, dtype))


def floor_quotient(a: Value, b: Value, zero_divisor: Failure) -> Value:
    """Divide and round down, to a decimal with no digits after the point."""
    common = types.common_type(a.type, b.type)
    x, y, overflows = _aligned(a, b, common)
    dtype, result = pa.decimal128(common.precision, 0), unscaled.quotient(x, y, "floor")
    return unscaled.decimal(dtype, result, a, b, fails=zero_divisor | _overflow(overflows, common))


def remainder(a: Value, b: Value, rounding: division.Rounding, zero_divisor: Failure) -> Value:
    """Return what a whole quotient leaves."""
    dtype = types.common_type(a.type, b.type)
    x, y, overflows = _aligned(a, b, dtype)
    result = unscaled.remainder(x, y, rounding)
    return unscaled.decimal(dtype, result, a, b, fails=zero_divisor | _overflow(overflows, dtype))


def in_own_type(operation: Primitive, *args: Value) -> Value:
    """Apply an operation that cannot overflow, such as `abs`, to decimals of one type."""
    dtype = args[0].type
    given = (unscaled.resized(a.data, unscaled.lanes_for(dtype.precision)) for a in args)
    return unscaled.decimal(dtype, operation(*given), *args)


def sign(a: Value) -> Value:
    """Return -1, 0 or 1 as an i8, since a type such as `decimal(2,2)` cannot hold them."""
    x = unscaled.of(a)
    is_nonzero = ops.to(ops.to(x, dtypes.BOOL), I8)
    return strict(I8, ops.select(unscaled.is_negative(x), ops.literal(-1, I8), is_nonzero), a)


def rounded(a: Value, ndigits: int, rounding: Rounding) -> Value:
    """Round to at most `ndigits` digits after the point, which become the result's scale."""
    precision, places = a.type.precision, a.type.scale - ndigits
    if places <= 0:
        return strict(a.type, a.data, a)
    dtype = pa.decimal128(precision, max(ndigits, 0))
    if places > precision:
        return strict(dtype, constant(0, dtype).data, a)
    result, overflows = unscaled.shifted_right(a, places, rounding), FALSE
    if ndigits < 0:
        result = unscaled.shifted_left(result, -ndigits, precision)
        overflows = FALSE if a.type.scale else unscaled.exceeds(result, precision)
    return unscaled.decimal(dtype, result, a, fails=_overflow(overflows, dtype))
