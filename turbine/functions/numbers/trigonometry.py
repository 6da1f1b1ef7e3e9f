"""Trigonometric functions. Angles are in radians."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING

from turbine.dtypes import F64, I64
from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import series
from turbine.functions.numbers.division import ROUNDER
from turbine.functions.numbers.series import Pair, economized, float_rule, odd, polynomial
from turbine.functions.types.promotion import floating, numbers
from turbine.ir.ops import primitive
from turbine.ir.values import Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["acos", "asin", "atan", "atan2", "cos", "cot", "degrees", "radians", "sin", "tan"]

_HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)  # they add up to it
_LARGEST_ANGLE = 2.0**44  # taking whole turns from a larger one would need more digits of pi
_LARGEST_SQUARE = 0.79**2  # of an angle that has been reduced to about pi / 4


def _reduce(x: Lanes) -> tuple[Lanes, Pair]:
    """Take the nearest multiple of pi / 2 from an angle.

    Return integers whose low bits are those of the multiple, and what is left of the angle.
    """
    rounded = x.fma(2 / math.pi, ROUNDER)
    minus_count = ROUNDER - rounded
    first = minus_count.fma(_HALF_PI[0], x)  # this is exact
    second = series.exact_product(minus_count, x.like(_HALF_PI[1]))
    rest = series.ordered_sum(first, second.high).plus(minus_count.fma(_HALF_PI[2], second.low))
    return rounded.bits_as(I64), rest


def _sine_term(n: int) -> Decimal:
    """Return a coefficient of (sin(r) - r) / r**3, as a series in r**2."""
    return Decimal((-1) ** (n + 1)) / math.factorial(2 * n + 3)


def _cosine_term(n: int) -> Decimal:
    """Return a coefficient of (cos(r) - 1 + r**2 / 2) / r**4, as a series in r**2."""
    return Decimal((-1) ** n) / math.factorial(2 * n + 4)


def _sine_and_cosine(angle: Pair) -> tuple[Pair, Pair]:
    """Compute both for a reduced angle."""
    r, low = angle
    square, minus_half = r * r, r * -0.5
    head = minus_half.fma(r, 1)
    sine = polynomial(square, economized(_sine_term, _LARGEST_SQUARE, 6))
    cosine = polynomial(square, economized(_cosine_term, _LARGEST_SQUARE, 5))
    lost = (-r).fma(low, minus_half.fma(r, 1 - head))
    return (
        Pair(r, (square * r).fma(sine, low * head)),
        Pair(head, (square * square).fma(cosine, lost)),
    )


def _or_else(is_extreme: Lanes, usual: Lanes, from_library: Callable[[], Lanes]) -> Lanes:
    """Replace the results of extreme rows by those of the C library, if the block has any.

    The other rows keep theirs, so that no result depends on the rows beside it.
    """
    return (~is_extreme).if_all(lambda: usual, lambda: is_extreme.select(from_library(), usual))


def _sine(x: Lanes, name: str) -> Lanes:
    """Compute "sin", or "cos", which is the sine of an angle a quarter turn further on."""
    quarters, rest = _reduce(x)
    quarters += name == "cos"
    sine, cosine = _sine_and_cosine(rest)
    value = ((quarters & 1) == 0).select(sine.rounded(), cosine.rounded())
    signed = (value.bits_as(I64) ^ ((quarters & 2) << 62)).bits_as(F64)
    return _or_else(abs(x) > _LARGEST_ANGLE, signed, lambda: x.libm(name))


@function(float_rule(odd(functools.partial(_sine, name="sin")), "sin"))
def sin(a: Subject) -> Expr:
    """Return the sine of an angle.

    >>> evaluate(fn.sin("a"), a=[0, 1.5707963267948966])
    [0.0, 1.0]
    """


@function(float_rule(functools.partial(_sine, name="cos"), "cos"))
def cos(a: Subject) -> Expr:
    """Return the cosine of an angle.

    >>> evaluate(fn.cos("a"), a=[0, 3.141592653589793])
    [1.0, -1.0]
    """


def _tangent(x: Lanes, *, is_inverted: bool) -> Lanes:
    """Compute the tangent of an angle that is not negative, or its reciprocal."""
    quarters, rest = _reduce(x)
    sine, cosine = (each.normalized() for each in _sine_and_cosine(rest))
    is_sine_above = (quarters & 1) == is_inverted
    above = series.select(is_sine_above, sine, cosine)
    ratio = series.quotient(above, series.select(is_sine_above, cosine, sine))
    # Next to zero the cotangent overflows, and its correction is NaN.
    value = (x < 2.0**-500).select(ratio.high, ratio.rounded()) if is_inverted else ratio.rounded()
    signed = (value.bits_as(I64) ^ (quarters << 63)).bits_as(F64)
    return _or_else(
        x > _LARGEST_ANGLE,
        signed,
        lambda: x.like(1) / x.libm("tan") if is_inverted else x.libm("tan"),
    )


@function(float_rule(odd(functools.partial(_tangent, is_inverted=False)), "tan"))
def tan(a: Subject) -> Expr:
    """Return the tangent of an angle.

    >>> evaluate(fn.tan("a"), a=[0, 1])
    [0.0, 1.5574077246549023]
    """


@function(float_rule(odd(functools.partial(_tangent, is_inverted=True)), "cot"))
def cot(a: Subject) -> Expr:
    """Return the cotangent of an angle, which is `1 / tan(a)`.

    >>> evaluate(fn.cot("a"), a=[0, 0.7853981633974483])
    [inf, 1.0]
    """


def _turned(quarters: Lanes, factor: Lanes, angle: Pair) -> Lanes:
    """Return `quarters * pi / 2 + factor * angle`. Both multiplications must be exact."""
    head = series.ordered_sum(quarters * _HALF_PI[0], factor * angle.high)
    return head.plus(factor.fma(angle.low, quarters * _HALF_PI[1])).rounded()


def _arcsine_term(n: int) -> Decimal:
    """Return a coefficient of (asin(s) - s) / s**3, as a series in s**2."""
    return Decimal(math.comb(2 * n + 2, n + 1)) / Decimal(4 ** (n + 1) * (2 * n + 3))


def _small_arcsine(size: Lanes) -> tuple[Lanes, Pair]:
    """Return where a number is over 1/2, and an angle: there half its arccosine, else its arcsine.

    Either way that is the arcsine of a number up to 1/2, for which the series is short.
    """
    is_large = size > 0.5
    square = is_large.select(size.fma(-0.5, 0.5), size * size)
    zero = size.like(0)
    sine = series.select(is_large, series.square_root(Pair(square, zero)), Pair(size, zero))
    terms = polynomial(square, economized(_arcsine_term, 0.25, 12))
    return is_large, Pair(sine.high, (square * sine.high).fma(terms, sine.low))


def _arcsine(x: Lanes) -> Lanes:
    is_large, angle = _small_arcsine(x)
    return _turned(is_large.select(x.like(1), 0), is_large.select(x.like(-2), 1), angle)


@function(float_rule(odd(_arcsine), "asin"))
def asin(a: Subject) -> Expr:
    """Return the angle from -pi / 2 to pi / 2 whose sine is `a`, or NaN if there is none.

    >>> evaluate(fn.asin("a"), a=[1, 2])
    [1.5707963267948966, nan]
    """


def _arccosine(x: Lanes) -> Lanes:
    is_large, angle = _small_arcsine(abs(x))
    sign = x.like(1).math("copysign", x)
    return _turned(is_large.select(1 - sign, 1), is_large.select(2 * sign, -sign), angle)


@function(float_rule(_arccosine, "acos"))
def acos(a: Subject) -> Expr:
    """Return the angle from 0 to pi whose cosine is `a`, or NaN if there is none.

    >>> evaluate(fn.acos("a"), a=[1, -1])
    [0.0, 3.141592653589793]
    """


def _arctangent_term(n: int) -> Decimal:
    """Return a coefficient of (atan(t) - t) / t**3, as a series in t**2."""
    return Decimal((-1) ** (n + 1)) / (2 * n + 3)


def _direction(y: Lanes, x: Lanes) -> tuple[Lanes, Pair]:
    """Return the angle of a point in the first quadrant, as 0, 1/2 or 1 quarter turns and a rest.

    The point is turned back by that much, which leaves a slope of at most 1/2.
    """
    is_flat, is_steep, zero = 2 * y <= x, y > 2 * x, x.like(0)
    rise = is_flat.select(y, is_steep.select(-x, y - x))
    run = series.exact_sum(is_steep.select(zero, x), is_flat.select(zero, y))
    slope, low = series.quotient(Pair(rise, zero), run)
    square = slope * slope
    terms = polynomial(square, economized(_arctangent_term, 0.25, 12))
    angle = Pair(slope, square.fma(slope.fma(terms, -low), low))
    return is_flat.select(zero, is_steep.select(x.like(1), 0.5)), angle


def _arctangent(x: Lanes) -> Lanes:
    quarters, angle = _direction(series.at_most(x, 2.0**100), x.like(1))
    return _turned(quarters, x.like(1), angle)


@function(float_rule(odd(_arctangent), "atan"))
def atan(a: Subject) -> Expr:
    """Return the angle from -pi / 2 to pi / 2 whose tangent is `a`.

    >>> evaluate(fn.atan("a"), a=[0, 1])
    [0.0, 0.7853981633974483]
    """


@primitive()
def _angle_of_point(a: Lanes, b: Lanes) -> Lanes:
    y, x = a.to(F64), b.to(F64)
    size = abs(y) + abs(x)
    quarters, angle = _direction(abs(y), (size == 0).select(1, abs(x)))
    sign = x.like(1).math("copysign", x)
    usual = _turned(sign.fma(quarters, 1 - sign), sign, angle).math("copysign", y)
    # The division's correction would overflow, or lose its digits among the subnormals.
    is_extreme = (size > 2.0**500) | ((abs(y) < 2.0**-500) & (y != 0))
    return _or_else(is_extreme, usual, lambda: y.libm("atan2", x)).to(a.type)


def _atan2(y: Value, x: Value) -> Value:
    y, x = map(floating, numbers(y, x))
    return strict(y.type, _angle_of_point(y.data, x.data), y, x)


@function(_atan2)
def atan2(y: Subject, x: Subject) -> Expr:
    """Return the angle from the x axis to the point (x, y), which is from -pi to pi.

    >>> evaluate(fn.atan2("y", "x"), y=[1, 0], x=[1, -1])
    [0.7853981633974483, 3.141592653589793]
    """


@function(float_rule(lambda a: a * (180 / math.pi), "degrees"))
def degrees(a: Subject) -> Expr:
    """Convert an angle from radians to degrees.

    >>> evaluate(fn.degrees("a"), a=[3.141592653589793])
    [180.0]
    """


@function(float_rule(lambda a: a * (math.pi / 180), "radians"))
def radians(a: Subject) -> Expr:
    """Convert an angle from degrees to radians.

    >>> evaluate(fn.radians("a"), a=[180])
    [3.141592653589793]
    """
