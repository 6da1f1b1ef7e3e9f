"""What the elementary functions are made of: polynomials, and floats of twice the precision.

The C library takes one number at a time. These run on whole vectors, and use only operations that
IEEE 754 defines exactly, so their results are the same on every CPU.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from typing import TYPE_CHECKING, NamedTuple

from turbine.dtypes import F64, I64
from turbine.functions.numbers.division import ROUNDER
from turbine.functions.types.promotion import floating
from turbine.ir.ops import Primitive
from turbine.ir.values import Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

LN2_HIGH = round(math.log(2) * 2**32) / 2**32  # it has only 32 bits, so its multiples are exact
LN2_LOW = -4.2009150726810846e-11  # ln 2 minus LN2_HIGH
NEGLIGIBLE = 2.0**-28  # the square of a smaller number is lost when it is added to 1


def float_rule(body: Callable[[Lanes], Lanes], name: str) -> Callable[[Value], Value]:
    """Return the rule of a function that computes in f64, and gives f32 for an f32 argument."""
    operation = Primitive(name, lambda a: body(a.to(F64)).to(a.type))

    def rule(a: Value) -> Value:
        a = floating(a)
        return strict(a.type, operation(a.data), a)

    return rule


def odd(body: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    """Extend a function of numbers that are not negative so that f(-x) is -f(x), even at zero."""
    return lambda x: (body(abs(x)).bits_as(I64) ^ (x.bits_as(I64) & -(2**63))).bits_as(F64)


def at_most(x: Lanes, limit: float) -> Lanes:
    """Lower numbers to a limit. NaN stays NaN."""
    return (x > limit).select(limit, x)


def power_of_two(whole: Lanes) -> Lanes:
    """Return 2.0 to the power of a whole float, by writing the exponent's bits."""
    return ((whole + (ROUNDER + 1023)).bits_as(I64) << 52).bits_as(F64)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Evaluate a polynomial by Horner's rule. The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


@functools.cache
def economized(term: Callable[[int], Decimal], limit: float, degree: int) -> list[float]:
    """Return the coefficients of a short polynomial that follows a power series from 0 to `limit`.

    `term(n)` is the series' nth coefficient. This is Chebyshev economization: the highest power is
    cancelled, again and again, by the polynomial that does so with the least error.
    """
    with localcontext(Context(50)):
        scale = Decimal(limit)
        series = [term(n) * scale**n for n in range(40)]
        for top in range(len(series) - 1, degree, -1):
            chebyshev = _shifted_chebyshev(top)
            share = series.pop() / chebyshev.pop()
            series = [mine - share * other for mine, other in zip(series, chebyshev, strict=True)]
        return [float(coefficient / scale**n) for n, coefficient in enumerate(series)]


def _shifted_chebyshev(n: int) -> list[int]:
    """Return the coefficients of the nth Chebyshev polynomial for the interval from 0 to 1."""
    return [(-1) ** (n - k) * n * math.comb(n + k, 2 * k) * 4**k // (n + k) for k in range(n + 1)]


class Pair(NamedTuple):
    """A number as the unrounded sum of two floats, of which the second is the smaller."""

    high: Lanes
    low: Lanes

    def rounded(self) -> Lanes:
        total: Lanes = self.high + self.low
        return total

    def normalized(self) -> Pair:
        """Return the same number, with no more in `low` than rounding takes from `high`."""
        return ordered_sum(self.high, self.low)

    def plus(self, small: Lanes) -> Pair:
        return Pair(self.high, self.low + small)


def select(mask: Lanes, yes: Pair, no: Pair) -> Pair:
    return Pair(*map(mask.select, yes, no))


def ordered_sum(larger: Lanes, smaller: Lanes) -> Pair:
    """Add two floats exactly, given which has the larger exponent."""
    total = larger + smaller
    return Pair(total, (larger - total) + smaller)


def exact_sum(a: Lanes, b: Lanes) -> Pair:
    """Add any two floats exactly."""
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def exact_product(a: Lanes, b: Lanes) -> Pair:
    product = a * b
    return Pair(product, a.fma(b, -product))


def quotient(a: Pair, b: Pair) -> Pair:
    """Divide normalized pairs."""
    high = a.high / b.high
    rest = (-high).fma(b.low, (-high).fma(b.high, a.high) + a.low)
    return Pair(high, rest / b.high)


def square_root(a: Pair) -> Pair:
    """Return the square root of a normalized pair."""
    high = a.high.math("sqrt")
    # The tiny term changes the divisor only where that is zero.
    return Pair(high, ((-high).fma(high, a.high) + a.low) / high.fma(2, 2.0**-1000))
