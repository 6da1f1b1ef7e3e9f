"""Common divisors and multiples, factorials, and the gamma function."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from turbine.dtypes import I64, U64
from turbine.expr import Expr, Subject, function
from turbine.expr.node import CATALOG
from turbine.functions.numbers import division, integers
from turbine.functions.numbers.series import float_rule
from turbine.functions.types.promotion import integer
from turbine.ir import ops
from turbine.ir.ops import primitive
from turbine.ir.values import Failure, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["factorial", "gamma", "gcd", "lcm", "lgamma"]

_LARGEST_FACTORIAL = 20  # the last number whose factorial fits an i64


def _without_twos(a: Lanes) -> Lanes:
    return a >> (a.trailing_zeros() & 63)


@primitive()
def _common_divisor(a: Lanes, b: Lanes) -> Lanes:
    """Use Stein's algorithm, which needs no division. A result of 2**63 wraps around."""

    def step(odd: Lanes, other: Lanes) -> tuple[Lanes, Lanes]:
        other = (other == 0).select(odd, _without_twos(other))  # a lane that is done stays so
        smaller, larger = (other < odd).select(other, odd), (other < odd).select(odd, other)
        return smaller, larger - smaller

    x, y = abs(a).bits_as(U64), abs(b).bits_as(U64)
    odd = _without_twos((x == 0).select(y, x)).until_zero(step, y)
    return (odd << ((x | y).trailing_zeros() & 63)).bits_as(I64)


def _gcd(a: Value, b: Value) -> Value:
    a, b = integer(a), integer(b)
    divisor = _common_divisor(a.data, b.data)
    wrapped = ops.LESS(divisor, ops.like(divisor, 0))
    return strict(I64, divisor, a, b, fails=Failure(wrapped, "the result overflows i64"))


@function(_gcd, sql_names=("greatest_common_divisor",))
def gcd(a: Subject, b: Subject) -> Expr:
    """Return the greatest common divisor of two integers, as an i64 that is not negative.

    >>> evaluate(fn.gcd("a", 12), a=[18, -8, 0])
    [6, 4, 12]
    """


def _lcm(a: Value, b: Value) -> Value:
    a, b = integer(a), integer(b)
    # The divisor is zero only if `b` is too, and then any quotient will do.
    factor = division.truncated_quotient(a.data, _common_divisor(a.data, b.data))
    product = integers.checked(ops.MULTIPLY, Value(I64, factor), Value(I64, b.data))
    multiple = CATALOG["abs"].rule(product)
    fails = Failure(multiple.failure.rows, "the result overflows i64")
    return strict(I64, multiple.data, a, b, fails=fails)


@function(_lcm, sql_names=("least_common_multiple",))
def lcm(a: Subject, b: Subject) -> Expr:
    """Return the least common multiple of two integers, as an i64 that is not negative.

    >>> evaluate(fn.lcm("a", 12), a=[18, -8, 0])
    [36, 24, 0]
    """


@primitive()
def _small_factorial(n: Lanes) -> Lanes:
    result = n.like(1)
    for each in range(2, _LARGEST_FACTORIAL + 1):
        result = (n >= each).select(math.factorial(each), result)
    return result


def _factorial(a: Value) -> Value:
    a = integer(a)
    fails = Failure(
        integers.outside(a.data, 0, _LARGEST_FACTORIAL),
        f"a factorial fits i64 only from 0 to {_LARGEST_FACTORIAL}; gamma(n + 1) gives larger ones",
    )
    return strict(I64, _small_factorial(a.data), a, fails=fails)


@function(_factorial)
def factorial(a: Subject) -> Expr:
    """Return the product of the integers from 1 to `a`, as an i64. It fails outside 0 to 20.

    >>> evaluate(fn.factorial("a"), a=[0, 5])
    [1, 120]
    """


@function(float_rule(lambda a: a.libm("tgamma"), "gamma"))
def gamma(a: Subject) -> Expr:
    """Return the gamma function, which at a whole number is the factorial of `a - 1`.

    >>> evaluate(fn.gamma("a"), a=[5, 0, -1])
    [24.0, inf, nan]
    """


@function(float_rule(lambda a: a.libm("lgamma"), "lgamma"))
def lgamma(a: Subject) -> Expr:
    """Return the logarithm of the gamma function's absolute value, which overflows far later.

    >>> evaluate(fn.lgamma("a"), a=[1, 0])
    [0.0, inf]
    """
