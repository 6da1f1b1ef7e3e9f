"""Integer arithmetic on the unscaled values of decimals, in lanes of 64 or 128 bits.

Like all of a kernel's arithmetic it wraps around, and `exceeds` finds the rows that do not fit.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal, TypeAlias

from turbine import dtypes
from turbine.dtypes import BOOL, F64, I64, I128, U64, DType
from turbine.functions.decimals.types import WORD_DIGITS, is_wide
from turbine.functions.numbers import division, integers
from turbine.ir import ops
from turbine.ir.ops import FALSE, Kind, Op, Primitive, primitive
from turbine.ir.values import NEVER, Failure, Value, strict
from turbine.native.numbers import decimals

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes
    from turbine.codegen.wide_lanes import WideLanes

Rounding: TypeAlias = Literal["floor", "ceil", "trunc", "away", "even"]  # the last two are for ties


def lanes_for(digits: int) -> DType:
    return I64 if digits <= WORD_DIGITS else I128


def resized(a: Op, lanes: DType) -> Op:
    """Convert an integer to `I64` or `I128`, without widening it only to narrow it again."""
    if a.kind is Kind.LITERAL:
        return ops.literal(int(a.detail), lanes)
    if lanes == I64 and _is_widened(a):
        return a.args[0]
    return ops.to(a if dtypes.storage(a.type) in (I128, U64) else ops.to(a, I64), lanes)


def _is_widened(a: Op) -> bool:
    """Return whether an op only extends an i64 to 128 bits."""
    return a.kind is Kind.NATIVE and a.args[0].type == I64 and a is ops.to(a.args[0], I128)


def of(value: Value) -> Op:
    """Return the unscaled value of a decimal, in 64 bits if it is known to fit them."""
    data = value.data
    fits = abs(data.detail) < 2**63 if data.kind is Kind.LITERAL else _is_widened(data)
    return resized(data, I64 if fits or not is_wide(value.type) else I128)


def digits_of(value: Value) -> int:
    """Return the most digits that a decimal has, which for a constant are just its own."""
    is_literal = value.data.kind is Kind.LITERAL
    return len(str(abs(value.data.detail))) if is_literal else int(value.type.precision)


def decimal(dtype: DType, a: Op, *args: Value, fails: Failure = NEVER) -> Value:
    """Return the decimal that has an unscaled value, as the result of a strict function."""
    return strict(dtype, resized(a, I128), *args, fails=fails)


def alike(a: Op, b: Op) -> tuple[Op, Op]:
    """Give two integers the same lanes."""
    lanes = I64 if a.type == b.type == I64 else I128
    return resized(a, lanes), resized(b, lanes)


def is_negative(a: Op) -> Op:
    return ops.LESS(a, ops.like(a, 0))


@primitive(I128)
def joined(low: Lanes, high: Lanes) -> Lanes:
    return low.with_high(high)


@primitive(I64)
def high_half(a: WideLanes) -> Lanes:
    return a.high


@primitive(I64)
def _excess(a: WideLanes) -> Lanes:
    return a.excess


def split(a: Op) -> tuple[Op, Op]:
    """Return the signed words `low` and `excess` for which `a` is `excess * 2**64 + low`."""
    if a.kind is Kind.LITERAL:
        excess, rest = divmod(a.detail + 2**63, 2**64)
        return ops.literal(rest - 2**63, I64), ops.literal(excess, I64)
    return resized(a, I64), ops.literal(0, I64) if a.type == I64 else _excess(a)


@primitive(BOOL)
def _reaches(a: Lanes, limit: Lanes) -> Lanes:
    return (a >= limit) | (a <= -limit)


def exceeds(a: Op, digits: int) -> Op:
    """Return the rows where an integer has more than so many digits."""
    if a.type == I64 and digits > WORD_DIGITS:
        return FALSE
    return _reaches(a, ops.like(a, 10**digits))


@primitive()
def _wide_product(a: WideLanes, b: WideLanes) -> Lanes:
    return a.all_fit(32, b).if_all(lambda: a.low.times_narrow(b.low).to(I128), lambda: a * b)


@primitive(BOOL)
def _wide_product_overflows(a: WideLanes, b: WideLanes) -> Lanes:
    """Return where a product is well past 38 digits. One that is less has not wrapped around."""
    return a.all_fit(64, b).if_all(lambda: a != a, lambda: abs(a.to(F64) * b.to(F64)) > 1.5e38)


def product(a: Op, b: Op, digits: int) -> Op:
    """Multiply two integers, in lanes that hold a result of so many digits."""
    a, b = resized(a, lanes_for(digits)), resized(b, lanes_for(digits))
    return integers.product(a, b) if a.type == I64 else _wide_product(a, b)


def product_exceeds(a: Op, b: Op, digits: int) -> Op:
    """Return the rows where a product has over so many digits, if neither factor has."""
    a, b = resized(a, lanes_for(digits)), resized(b, lanes_for(digits))
    wraps = integers.multiply_overflows if a.type == I64 else _wide_product_overflows
    return wraps(a, b) | exceeds(product(a, b, digits), digits)


def shifted_left(a: Op, zeros: int, digits: int) -> Op:
    """Append zeros to an integer, giving one that has at most so many digits."""
    if a.kind is Kind.LITERAL and abs(shifted := a.detail * 10**zeros) < 10**digits:
        return ops.literal(shifted, lanes_for(digits))
    return product(a, ops.literal(10**zeros, I128), digits) if zeros else a


def _corrected(estimate: Lanes, a: WideLanes, b: WideLanes, rounding: division.Rounding) -> Lanes:
    """Return a quotient, given an estimate of its magnitude that is off by far less than 1/2."""
    nearest = estimate.math("rint").to_fitting(I64)
    rest, is_negative = abs(a) - abs(b) * nearest.to(I128), (a.high ^ b.high) < 0
    below = (rest < 0).select(nearest - 1, nearest)
    above = (rest > 0).select(nearest + 1, nearest) if rounding == "floor" else below
    return is_negative.select(-above, below).to(I128)


@functools.cache
def _wide_quotient(rounding: division.Rounding) -> Primitive:
    def body(a: WideLanes, b: WideLanes) -> Lanes:
        def small() -> Lanes:
            return division.divide_small(a.low, b.low, rounding)[0].to(I128)

        def large() -> Lanes:
            estimate = abs(a.to(F64) / b.to(F64))
            return (estimate < 2**48).if_all(lambda: _corrected(estimate, a, b, rounding), by_rows)

        def by_rows() -> Lanes:
            columns = a.high, b.low, b.high, a.low.like(rounding == "floor")
            low, high, *_ = a.low.through(decimals.divide_rows, *columns)
            return low.with_high(high)

        return a.all_fit(52, b).if_all(small, large)

    return Primitive(f"wide_{rounding}_quotient", body)


def quotient(a: Op, b: Op, rounding: division.Rounding) -> Op:
    """Divide two integers. A zero divisor gives an arbitrary result."""
    a, b = alike(a, b)
    if a.type != I64:
        return _wide_quotient(rounding)(a, b)
    return (division.floor_quotient if rounding == "floor" else division.truncated_quotient)(a, b)


def remainder(a: Op, b: Op, rounding: division.Rounding) -> Op:
    """Return what `quotient` leaves."""
    a, b = alike(a, b)
    if a.type != I64:
        return ops.SUBTRACT(a, _wide_product(quotient(a, b, rounding), b))
    return (division.floor_remainder if rounding == "floor" else division.truncated_remainder)(a, b)


def shifted_right(value: Value, places: int, rounding: Rounding) -> Op:
    """Return a decimal's unscaled value without its last digits, of which it has at least those."""
    if not places:
        return of(value)
    a = resized(value.data, lanes_for(value.type.precision))
    step = ops.like(a, 10**places)
    if rounding == "ceil":
        return ops.NEGATE(quotient(ops.NEGATE(a), step, "floor"))
    if rounding in ("floor", "trunc"):
        return quotient(a, step, rounding)
    half = step.detail // 2
    moved = ops.ADD(a, ops.select(is_negative(a), ops.like(a, -half), ops.like(a, half)))
    away = quotient(moved, step, "trunc")
    if rounding == "away":
        return away
    is_tie = ops.EQUAL(product(away, step, value.type.precision), moved)
    is_odd = ops.to(ops.AND(resized(away, I64), ops.literal(1, I64)), BOOL)
    back = ops.select(is_negative(a), ops.like(a, 1), ops.like(a, -1))
    return ops.select(is_tie & is_odd, ops.ADD(away, back), away)
