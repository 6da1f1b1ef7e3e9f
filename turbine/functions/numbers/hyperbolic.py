"""Hyperbolic functions."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import TYPE_CHECKING

from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import series
from turbine.functions.numbers.powers import logarithm
from turbine.functions.numbers.series import (
    LN2_HIGH,
    LN2_LOW,
    NEGLIGIBLE,
    Pair,
    economized,
    float_rule,
    odd,
    polynomial,
    power_of_two,
)

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["acosh", "asinh", "atanh", "cosh", "sinh", "tanh"]

_LARGEST_SQUARE = 0.35**2  # of a number that has been reduced to half of ln 2


def _sinh_term(n: int) -> Decimal:
    """Return a coefficient of (sinh(r) - r) / r**3, as a series in r**2."""
    return Decimal(1) / math.factorial(2 * n + 3)


def _cosh_term(n: int) -> Decimal:
    """Return a coefficient of (cosh(r) - 1) / r**2, as a series in r**2."""
    return Decimal(1) / math.factorial(2 * n + 2)


def _sinh_and_cosh(x: Lanes) -> tuple[Pair, Pair, Lanes]:
    """Compute both for a number that is not negative, as two pairs and a factor to scale them by.

    The number is split into a multiple of ln 2, whose sinh and cosh are sums of powers of two, and
    a small rest. The formulas for the sum of two arguments put those together.
    """
    x = series.at_most(x, 711)
    count = (x * (1 / math.log(2))).math("rint")
    r, low = series.ordered_sum(count.fma(-LN2_HIGH, x), count * -LN2_LOW)
    square = r * r
    sinh_tail = (square * r).fma(
        polynomial(square, economized(_sinh_term, _LARGEST_SQUARE, 4)), low
    )
    cosh_tail = square * polynomial(square, economized(_cosh_term, _LARGEST_SQUARE, 5))
    doublings = series.at_most(count, 100)  # the others are left for the factor, lest they overflow
    up, down = power_of_two(doublings - 1), power_of_two(-1 - doublings)

    def add_rest(same: Pair, other: Pair) -> Pair:
        """Return `same * cosh(r) + other * sinh(r)`."""
        head = other.high.fma(r, same.high)
        lost = other.high.fma(r, same.high - head) + other.low.fma(r, same.low)
        return Pair(head, same.high.fma(cosh_tail, other.high.fma(sinh_tail, lost)))

    sinh, cosh = series.ordered_sum(up, -down), series.ordered_sum(up, down)
    return add_rest(sinh, cosh), add_rest(cosh, sinh), power_of_two(count - doublings)


def _sinh(x: Lanes) -> Lanes:
    sinh, _, factor = _sinh_and_cosh(x)
    return sinh.rounded() * factor


@function(float_rule(odd(_sinh), "sinh"))
def sinh(a: Subject) -> Expr:
    """Return the hyperbolic sine.

    >>> evaluate(fn.sinh("a"), a=[0, 1])
    [0.0, 1.1752011936438014]
    """


def _cosh(x: Lanes) -> Lanes:
    _, cosh, factor = _sinh_and_cosh(abs(x))
    return cosh.rounded() * factor


@function(float_rule(_cosh, "cosh"))
def cosh(a: Subject) -> Expr:
    """Return the hyperbolic cosine.

    >>> evaluate(fn.cosh("a"), a=[0, 1])
    [1.0, 1.5430806348152437]
    """


def _tanh(x: Lanes) -> Lanes:
    sinh, cosh, _ = _sinh_and_cosh(x)
    return series.quotient(sinh.normalized(), cosh.normalized()).rounded()


@function(float_rule(odd(_tanh), "tanh"))
def tanh(a: Subject) -> Expr:
    """Return the hyperbolic tangent.

    >>> evaluate(fn.tanh("a"), a=[0, 1, 100])
    [0.0, 0.7615941559557649, 1.0]
    """


def _log_of_sum_with_root(x: Lanes, term: float) -> Lanes:
    """Compute log(x + sqrt(x**2 + term)), where `term` is 1 or -1."""
    square = series.exact_product(x, x)
    inside = series.exact_sum(square.high, x.like(term)).plus(square.low).normalized()
    root = series.square_root(inside)
    total = series.ordered_sum(*((root.high, x) if term > 0 else (x, root.high))).plus(root.low)
    is_large = x > 1 / NEGLIGIBLE  # then the sum is 2 x, and the square may overflow
    return logarithm(
        is_large.select(x, total.high), plus=is_large.select(math.log(2), total.low / total.high)
    )


def _asinh(x: Lanes) -> Lanes:
    return (x < NEGLIGIBLE).select(x, _log_of_sum_with_root(x, 1))


@function(float_rule(odd(_asinh), "asinh"))
def asinh(a: Subject) -> Expr:
    """Return the number whose hyperbolic sine is `a`.

    >>> evaluate(fn.asinh("a"), a=[0, 1])
    [0.0, 0.881373587019543]
    """


def _acosh(x: Lanes) -> Lanes:
    return (x < 1).select(math.nan, _log_of_sum_with_root(x, -1))


@function(float_rule(_acosh, "acosh"))
def acosh(a: Subject) -> Expr:
    """Return the number from 0 up whose hyperbolic cosine is `a`, or NaN if `a` is below 1.

    >>> evaluate(fn.acosh("a"), a=[1, 0])
    [0.0, nan]
    """


def _atanh(x: Lanes) -> Lanes:
    """Compute log((1 + x) / (1 - x)) / 2."""
    ratio = series.quotient(series.ordered_sum(x.like(1), x), series.ordered_sum(x.like(1), -x))
    return (x < NEGLIGIBLE).select(x, 0.5 * logarithm(ratio.high, plus=ratio.low / ratio.high))


@function(float_rule(odd(_atanh), "atanh"))
def atanh(a: Subject) -> Expr:
    """Return the number whose hyperbolic tangent is `a`, or NaN if there is none.

    >>> evaluate(fn.atanh("a"), a=[0, 1, 2])
    [0.0, inf, nan]
    """
