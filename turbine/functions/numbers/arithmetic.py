"""The arithmetic operators, and the kinds of division."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from turbine.dtypes import F64, STR, is_float
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.decimals import arithmetic as exact
from turbine.functions.decimals.operands import as_decimals
from turbine.functions.numbers import division, integers
from turbine.functions.times.operators import with_times
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import number, numbers
from turbine.ir import ops
from turbine.ir.ops import Primitive, primitive
from turbine.ir.values import NEVER, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = [
    "add",
    "divide",
    "divide_or_null",
    "divide_or_zero",
    "floor_divide",
    "modulo",
    "multiply",
    "negate",
    "remainder",
    "subtract",
]

Rule = Callable[[Value, Value], Value]


def _checked(operation: Primitive) -> Rule:
    """Return the rule of an operator that fails on the overflow of an integer or a decimal."""

    def rule(a: Value, b: Value) -> Value:
        if both := as_decimals([a, b]):
            is_product = operation is ops.MULTIPLY
            return exact.multiplied(*both) if is_product else exact.added(operation, *both)
        return integers.checked(operation, *numbers(a, b))

    return rule


def _add(a: Value, b: Value) -> Value:
    if a.type == b.type == STR:
        raise ExpressionError(f"+ adds numbers; join text with concat({a.text}, {b.text})")
    return _checked(ops.ADD)(a, b)


@function(with_times("add", _add), symbol="+")
def add(a: Subject, b: Subject) -> Expr:
    """Add two numbers. Integer overflow fails the row, here and in all arithmetic.

    >>> evaluate(fn.col("a") + fn.col("b"), a=[1, None], b=[2, 2])
    [3, None]
    """


@function(with_times("subtract", _checked(ops.SUBTRACT)), symbol="-")
def subtract(a: Subject, b: Subject) -> Expr:
    """Subtract `b` from `a`.

    >>> evaluate(1 - fn.col("a"), a=[0.25, 3.0])
    [0.75, -2.0]
    """


@function(with_times("multiply", _checked(ops.MULTIPLY)), symbol="*")
def multiply(a: Subject, b: Subject) -> Expr:
    """Multiply two numbers.

    >>> evaluate(fn.col("a") * 2.0, a=[1, 2])
    [2.0, 4.0]
    """


def _negate(a: Value) -> Value:
    if decimals := as_decimals([a]):
        return exact.in_own_type(ops.NEGATE, *decimals)
    a = number(a)
    zero = ops.like(a.data, 0)
    fails = NEVER
    if not is_float(a.type):
        fails = integers.overflow(integers.subtract_overflows(zero, a.data), a.type)
    return strict(a.type, ops.NEGATE(a.data), a, fails=fails)


@function(with_times("negate", _negate), symbol="-")
def negate(a: Subject) -> Expr:
    """Change the sign of a number.

    >>> evaluate(-fn.col("a"), a=[1, -2])
    [-1, 2]
    """


def _float_operands(a: Value, b: Value) -> list[Value]:
    """Convert both operands to the float type in which they are divided."""
    if is_float(number(a).type) or is_float(number(b).type):
        # A literal is made a float first, so that one beyond 64 bits is no obstacle.
        return numbers(*(replace(v, node=None) if v.weak else v for v in (a, b)))
    return [convert(a, F64), convert(b, F64)]


def _divide(a: Value, b: Value) -> Value:
    fails = NEVER
    if as_decimals([a, b]) or not (is_float(number(a).type) or is_float(number(b).type)):
        fails = division.zero_divisor(number(b), "divide_or_null and divide_or_zero allow it")
    a, b = _float_operands(a, b)
    return strict(a.type, ops.DIVIDE(a.data, b.data), a, b, fails=fails)


@function(with_times("divide", _divide), symbol="/")
def divide(a: Subject, b: Subject) -> Expr:
    """Divide `a` by `b`, giving a float.

    Between integers or decimals a zero divisor fails the row. Floats follow IEEE 754.

    >>> evaluate(fn.col("a") / 2, a=[7, -1])
    [3.5, -0.5]
    """


def _divide_or_null(a: Value, b: Value) -> Value:
    a, b = _float_operands(a, b)
    quotient = _divide(a, b)
    return replace(quotient, valid=quotient.valid & ~division.is_zero(b))


@function(_divide_or_null)
def divide_or_null(a: Subject, b: Subject) -> Expr:
    """Return `a / b`, or null where `b` is zero.

    >>> evaluate(fn.divide_or_null("a", "b"), a=[1, 1], b=[4, 0])
    [0.25, None]
    """


def _divide_or_zero(a: Value, b: Value) -> Value:
    a, b = _float_operands(a, b)
    quotient = _divide(a, b)
    return replace(
        quotient, data=ops.select(division.is_zero(b), ops.like(b.data, 0), quotient.data)
    )


@function(_divide_or_zero)
def divide_or_zero(a: Subject, b: Subject) -> Expr:
    """Return `a / b`, or zero where `b` is zero.

    >>> evaluate(fn.divide_or_zero("a", "b"), a=[1, 1, None], b=[4, 0, 0])
    [0.25, 0.0, None]
    """


@primitive()
def _float_remainder(a: Lanes, b: Lanes) -> Lanes:
    """Compute C's fmod, which is exact. Only extreme quotients need the slow library call."""
    size, step = abs(a).to(F64), abs(b).to(F64)
    count = (size / step).math("trunc")

    def from_count() -> Lanes:
        rest = (-count).fma(step, size)
        return (rest < 0).select((1 - count).fma(step, size), rest)  # the count was rounded up

    is_moderate = ((count < 2.0**52) & (step < float("inf"))) | (step == 0)
    rest = is_moderate.if_all(from_count, lambda: size.each(lambda x, y: x % y, step))
    return rest.to(a.type).math("copysign", a)


def _wrong_sign(rest: Lanes, b: Lanes) -> Lanes:
    """Return where a remainder is not zero and its sign differs from the divisor's."""
    return rest * b.like(1).math("copysign", b) < 0


@primitive()
def _float_modulo(a: Lanes, b: Lanes) -> Lanes:
    rest = _float_remainder.body(a, b)
    return _wrong_sign(rest, b).select(rest + b, rest).math("copysign", b)


@primitive()
def _float_floor_quotient(a: Lanes, b: Lanes) -> Lanes:
    """Divide and round down by way of the exact remainder, so 1 // 0.1 is 9.0 as in Python."""
    rest, plain = _float_remainder.body(a, b), a / b
    nearly = (a - rest) / b - _wrong_sign(rest, b).to(a.type)
    below = nearly.math("floor")
    whole = (nearly - below > 0.5).select(below + 1, below)
    return (b == 0).select(plain, whole.math("copysign", plain))


def _floor_divide(a: Value, b: Value) -> Value:
    if both := as_decimals([a, b]):
        a, b = both
        return exact.floor_quotient(a, b, division.zero_divisor(b))
    a, b = numbers(a, b)
    if is_float(a.type):
        return strict(a.type, _float_floor_quotient(a.data, b.data), a, b)
    return division.integer_quotient(division.floor_quotient, a, b)


@function(with_times("floor_divide", _floor_divide), symbol="//")
def floor_divide(a: Subject, b: Subject) -> Expr:
    """Divide `a` by `b` and round the quotient down, as Python does.

    >>> evaluate(fn.col("a") // 2, a=[7, -7])
    [3, -4]
    """


def _remainder_rule(of_floats: Primitive, rounding: division.Rounding) -> Rule:
    """Return the rule for the remainder that goes with one way of rounding a quotient."""
    of_integers = division.floor_remainder if rounding == "floor" else division.truncated_remainder

    def rule(a: Value, b: Value) -> Value:
        if both := as_decimals([a, b]):
            a, b = both
            return exact.remainder(a, b, rounding, division.zero_divisor(b))
        a, b = numbers(a, b)
        if is_float(a.type):
            return strict(a.type, of_floats(a.data, b.data), a, b)
        rest = of_integers(a.data, b.data)
        return strict(a.type, rest, a, b, fails=division.zero_divisor(b))

    return rule


@function(with_times("modulo", _remainder_rule(_float_modulo, "floor")), symbol="%")
def modulo(a: Subject, b: Subject) -> Expr:
    """Return the remainder of `a // b`, which has the divisor's sign, as in Python.

    >>> evaluate(fn.col("a") % 3, a=[7, -7])
    [1, 2]
    """


@function(_remainder_rule(_float_remainder, "trunc"), sql_names=("mod",))
def remainder(a: Subject, b: Subject) -> Expr:
    """Return the remainder of `a / b` with the dividend's sign, as in SQL.

    >>> evaluate(fn.remainder("a", 3), a=[7, -7])
    [1, -1]
    """
