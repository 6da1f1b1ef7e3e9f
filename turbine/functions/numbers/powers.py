"""Roots, powers and logarithms."""

from __future__ import annotations

import functools
import math
import operator
from decimal import Context, Decimal, localcontext
from typing import TYPE_CHECKING

from turbine import dtypes
from turbine.dtypes import BOOL, F64, I64, U32, U64, is_float
from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import integers, series
from turbine.functions.numbers.division import ROUNDER
from turbine.functions.numbers.series import (
    LN2_HIGH,
    LN2_LOW,
    float_rule,
    polynomial,
    power_of_two,
)
from turbine.functions.types.promotion import numbers
from turbine.ir import ops
from turbine.ir.ops import Primitive, primitive
from turbine.ir.values import Failure, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["cbrt", "exp", "log", "log2", "log10", "pow", "sqrt"]


@function(float_rule(operator.methodcaller("math", "sqrt"), "sqrt"))
def sqrt(a: Subject) -> Expr:
    """Return the square root, or NaN for a negative number.

    >>> evaluate(fn.sqrt("a"), a=[9, 2.25])
    [3.0, 1.5]
    """


def _cube_root(x: Lanes) -> Lanes:
    """Estimate the root by dividing the exponent by three, and then refine the estimate."""
    # Scaling keeps the cubes of the estimates clear of overflow and of the subnormals.
    is_small = abs(x) < 1
    size = abs(x) * is_small.select(x.like(2.0**300), 2.0**-300)
    third = (size.bits_as(U64) >> 32).to(U32) // 3 + round((1023 * 2 / 3 - 1 / 30) * 2**20)
    root = (third.to(U64) << 32).bits_as(F64)  # with the 1 / 30, it is off by 3.3% at most
    for _ in range(2):  # each step of Halley's method triples the digits
        cube = root * root * root
        root *= size.fma(2, cube) / cube.fma(2, size)
    # A last step of Newton's, from the exact error, makes the roots of cubes exact.
    square = series.exact_product(root, root)
    root -= square.low.fma(root, square.high.fma(root, -size)) / (3 * square.high)
    root = (root * is_small.select(x.like(2.0**-100), 2.0**100)).math("copysign", x)
    return ((size > 0) & (size < math.inf)).select(root, x)


@function(float_rule(_cube_root, "cbrt"))
def cbrt(a: Subject) -> Expr:
    """Return the cube root.

    >>> evaluate(fn.cbrt("a"), a=[27, -0.125])
    [3.0, -0.5]
    """


def _exp(x: Lanes) -> Lanes:
    """Compute exp(x) as 2**k * exp(r), where r is at most half of ln 2."""
    x = (x > 710).select(710, (x < -746).select(-746, x))
    k = (x * (1 / math.log(2))).math("rint")
    high = k.fma(-LN2_HIGH, x)
    low = k * -LN2_LOW
    r = high + low
    tail = (r * r).fma(polynomial(r, [1 / math.factorial(n) for n in range(2, 14)]), low)
    head = 1 + high
    half = (k * 0.5).math("floor")  # in two steps, to reach infinity and the subnormals
    return (head + ((1 - head) + high + tail)) * power_of_two(half) * power_of_two(k - half)


@function(float_rule(_exp, "exp"))
def exp(a: Subject) -> Expr:
    """Return e to the power of `a`.

    >>> evaluate(fn.exp("a"), a=[0, 1])
    [1.0, 2.718281828459045]
    """


def _split_high_low(exact: Decimal, bits: int) -> tuple[float, float]:
    """Split a number into a float with `bits` binary places and a float for the remainder."""
    high = round(exact * 2**bits) / 2**bits
    return high, float(exact - Decimal(high))


def logarithm(x: Lanes, base: int | None = None, *, plus: Lanes | None = None) -> Lanes:
    """Compute log(x) as k * log(2) + log(1 + f), where 1 + f is within a factor sqrt(2) of 1.

    `plus` is a small term to add to a natural logarithm before it is rounded.
    """
    is_subnormal = x < 2.0**-1022
    bits = is_subnormal.select(x * 2.0**54, x).bits_as(I64)
    exponent = (bits - x.like(math.sqrt(0.5)).bits_as(I64)) >> 52
    f = (bits - (exponent << 52)).bits_as(F64) - 1
    rounder = x.like(ROUNDER)
    k = (rounder.bits_as(I64) + exponent).bits_as(F64) - is_subnormal.select(rounder + 54, rounder)
    # log(1 + f) is 2 atanh(s), arranged so that the large terms are exact.
    s, half_square = f / (2 + f), 0.5 * f * f
    series = s * s * polynomial(s * s, [2 / n for n in range(3, 25, 2)])
    if base is None:
        small = s.fma(half_square + series, k * LN2_LOW) - half_square
        small = small if plus is None else small + plus
        head = k.fma(LN2_HIGH, f)
        result = head + (k.fma(LN2_HIGH, -head) + f + small)
    else:
        with localcontext(Context(40)):
            two_high, two_low = _split_high_low(Decimal(2).ln() / Decimal(base).ln(), 32)
            e_high, e_low = _split_high_low(1 / Decimal(base).ln(), 52)
        large = f - half_square
        small = s.fma(
            half_square + series, f - large - half_square - (0.5 * f).fma(f, -half_square)
        )
        scaled = large * e_high
        small = small.fma(e_high, large.fma(e_low, large.fma(e_high, -scaled)))
        head = k.fma(two_high, scaled)
        result = head + (k.fma(two_high, -head) + scaled + k.fma(two_low, small))
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


@function(float_rule(logarithm, "log"))
def log(a: Subject) -> Expr:
    """Return the natural logarithm, which is -inf at zero and NaN below zero.

    >>> evaluate(fn.log("a"), a=[1, 2.718281828459045, 0])
    [0.0, 1.0, -inf]
    """


@function(float_rule(functools.partial(logarithm, base=10), "log10"))
def log10(a: Subject) -> Expr:
    """Return the logarithm to base 10.

    >>> evaluate(fn.log10("a"), a=[1000, 0.01])
    [3.0, -2.0]
    """


@function(float_rule(functools.partial(logarithm, base=2), "log2"))
def log2(a: Subject) -> Expr:
    """Return the logarithm to base 2.

    >>> evaluate(fn.log2("a"), a=[1024, 0.5])
    [10.0, -1.0]
    """


@primitive()
def _float_power(a: Lanes, b: Lanes) -> Lanes:
    return a.to(F64).each(lambda x, y: x.math("pow", y), b.to(F64)).to(a.type)


@primitive()
def _square(a: Lanes) -> Lanes:
    return a * a


@primitive()
def _cube(a: Lanes) -> Lanes:
    square = a * a
    exact = square.fma(a, a.fma(a, -square) * a)  # adds back what rounding the square lost
    return (abs(square * a) < math.inf).select(exact, square * a)


@primitive()
def _half_power(a: Lanes) -> Lanes:
    """Compute `pow(a, 0.5)`, which differs from the square root at -0.0 and -inf."""
    return (a == -math.inf).select(math.inf, abs(a.math("sqrt")))


_COMMON_POWERS = {2.0: _square, 3.0: _cube, 0.5: _half_power}


def _power_by_squaring(base: Lanes, exponent: Lanes) -> Lanes:
    """Raise a base to an integer exponent that is not negative. An integer result may wrap."""
    # From 64 up, any base but 0, 1 and -1 overflows, and those need only the parity.
    exponent = (exponent > 63).select(64 + (exponent & 1), exponent)
    result = base.like(1)
    for bit in range(7):
        result = (((exponent >> bit) & 1) != 0).select(result * base, result)
        base = base * base
    return result


_integer_power = Primitive("integer_power", _power_by_squaring)


@primitive(BOOL)
def _power_overflows(a: Lanes, b: Lanes) -> Lanes:
    return integers.has_wrapped(_power_by_squaring(a, b), estimate=_power_by_squaring(a.to(F64), b))


def _pow(a: Value, b: Value) -> Value:
    a, b = numbers(a, b)
    exponent = b.data.detail if b.is_constant else None
    if is_float(a.type):
        common = _COMMON_POWERS.get(exponent or 0)
        return strict(a.type, common(a.data) if common else _float_power(a.data, b.data), a, b)
    if exponent in (2, 3):
        square = integers.checked(ops.MULTIPLY, a, a)
        return square if exponent == 2 else integers.checked(ops.MULTIPLY, square, a)
    negative = Failure(
        integers.outside(b.data, 0, dtypes.bounds(b.type)[1]),
        'a negative power of an integer is no integer; cast the base, as in cast(..., "f64")',
    )
    fails = negative | integers.overflow(_power_overflows(a.data, b.data), a.type)
    return strict(a.type, _integer_power(a.data, b.data), a, b, fails=fails)


@function(_pow, symbol="**", sql_names=("power",))
def pow(a: Subject, b: Subject) -> Expr:
    """Raise `a` to the power of `b`. Between integers it is exact, and a negative exponent fails.

    >>> evaluate(fn.col("a") ** 39, a=[3, -1])
    [4052555153018976267, -1]
    """
