"""Functions for the sign of a number, for minimum and maximum, and for rounding."""

from __future__ import annotations

import builtins
import decimal
import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import F64, U64, is_float, is_signed
from turbine.expr import Expr, Subject, function
from turbine.functions.decimals import arithmetic as exact
from turbine.functions.decimals.operands import as_decimals
from turbine.functions.numbers import division, integers
from turbine.functions.times.operators import with_times
from turbine.functions.types import categories
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import number, numbers, unify
from turbine.ir import ops
from turbine.ir.ops import Primitive, array_function, primitive
from turbine.ir.values import NEVER, Value, strict, vector
from turbine.lazy import pc

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["abs", "ceil", "clip", "floor", "max2", "min2", "round", "sign", "trunc"]

_ABS = Primitive("magnitude", operator.abs)


def _abs(a: Value) -> Value:
    if decimals := as_decimals([a]):
        return exact.in_own_type(_ABS, *decimals)
    a = number(a)
    fails = NEVER
    if is_signed(a.type):
        least = ops.like(a.data, dtypes.bounds(a.type)[0])
        fails = integers.overflow(ops.EQUAL(a.data, least), a.type)
    return strict(a.type, _ABS(a.data), a, fails=fails)


@function(with_times("abs", _abs))
def abs(a: Subject) -> Expr:
    """Return the absolute value of a number or a duration.

    >>> evaluate(fn.abs("a"), a=[-2, 3])
    [2, 3]
    """


@primitive()
def _signum(a: Lanes) -> Lanes:
    return (a > 0).select(1, (a < 0).select(-1, a))


def _sign(a: Value) -> Value:
    if decimals := as_decimals([a]):
        return exact.sign(*decimals)
    a = number(a)
    return strict(a.type, _signum(a.data), a)


@function(_sign)
def sign(a: Subject) -> Expr:
    """Return the sign of a number as -1, 0 or 1, in its type, or i8 for a decimal. NaN stays NaN.

    >>> evaluate(fn.sign("a"), a=[-2.5, 0.0, 9.0])
    [-1.0, 0.0, 1.0]
    """


@primitive()
def _least(a: Lanes, b: Lanes) -> Lanes:
    return ((b < a) | (b != b)).select(b, a)


@primitive()
def _greatest(a: Lanes, b: Lanes) -> Lanes:
    return ((b > a) | (b != b)).select(b, a)


@array_function(cost=20)
def _extreme_text(a: pa.Array, b: pa.Array, name: str) -> pa.Array:
    keep_nulls = pc.ElementWiseAggregateOptions(skip_nulls=False)
    return pc.call_function(name, [arrays.wide(a), arrays.wide(b)], keep_nulls)


def _extreme_rule(pick: Primitive, arrow_name: str) -> Callable[[Value, Value], Value]:
    """Return the rule of `min2` or `max2`, given its primitive and Arrow's function for text."""

    def rule(a: Value, b: Value) -> Value:
        if a.categories or b.categories:
            return categories.at_rank(rule(*categories.ranks([a, b])), [a, b])
        a, b = unify([a, b], "compare")
        if a.type == dtypes.UUID:
            return convert(rule(convert(a, dtypes.STR), convert(b, dtypes.STR)), a.type)
        if a.type == dtypes.STR:
            return vector(_extreme_text, a.type, a, b, options=(arrow_name,))
        if dtypes.is_decimal(a.type):
            return exact.in_own_type(pick, a, b)
        if not dtypes.is_native(a.type):
            a, b = numbers(a, b)
        return strict(a.type, pick(a.data, b.data), a, b)

    return rule


smaller = _extreme_rule(_least, "min_element_wise")
larger = _extreme_rule(_greatest, "max_element_wise")


@function(smaller, sees_categories=True)
def min2(a: Subject, b: Subject) -> Expr:
    """Return the smaller of two numbers, times or texts. Null and NaN propagate.

    >>> evaluate(fn.min2("a", 5), a=[3, 8, None])
    [3, 5, None]
    """


@function(larger, sees_categories=True)
def max2(a: Subject, b: Subject) -> Expr:
    """Return the larger of two numbers, times or texts. Null and NaN propagate.

    >>> evaluate(fn.max2("a", 5), a=[3, 8, None])
    [5, 8, None]
    """


def _clip(a: Value, lo: Value, hi: Value) -> Value:
    if a.categories or lo.categories or hi.categories:
        return categories.at_rank(_clip(*categories.ranks([a, lo, hi])), [a, lo, hi])
    a, lo, hi = unify([a, lo, hi], "compare")
    return smaller(larger(a, lo), hi)


@function(_clip, sees_categories=True)
def clip(a: Subject, lo: Subject, hi: Subject) -> Expr:
    """Limit `a` to a range, by raising it to `lo` and then lowering it to `hi`.

    Null and NaN propagate.

    >>> evaluate(fn.clip("a", 0, 10), a=[-5, 5, 50])
    [0, 5, 10]
    """


@functools.cache
def _integral_rule(name: Literal["floor", "ceil", "trunc"]) -> Callable[[Value], Value]:
    """Return the rule that applies LLVM's `floor`, `ceil` or `trunc`, and keeps integers."""
    whole = Primitive(name, operator.methodcaller("math", name))

    def rule(a: Value) -> Value:
        if decimals := as_decimals([a]):
            return exact.rounded(decimals[0], 0, name)
        a = number(a)
        return strict(a.type, whole(a.data) if is_float(a.type) else a.data, a)

    return rule


@function(_integral_rule("floor"))
def floor(a: Subject) -> Expr:
    """Round a number down, keeping its type. A decimal gets a scale of 0.

    >>> evaluate(fn.floor("a"), a=[1.5, -1.5])
    [1.0, -2.0]
    """


@function(_integral_rule("ceil"), sql_names=("ceiling",))
def ceil(a: Subject) -> Expr:
    """Round a number up, keeping its type. A decimal gets a scale of 0.

    >>> evaluate(fn.ceil("a"), a=[1.5, -1.5])
    [2.0, -1.0]
    """


_TIE_RULES = {"even": "rint", "away": "round"}  # LLVM's names
_ROUND_TO_INTEGER = {
    ties: Primitive(f"round_{ties}", operator.methodcaller("math", rule))
    for ties, rule in _TIE_RULES.items()
}


@functools.cache
def _scaled_rounding(ties: str, to_decimals: bool) -> Primitive:
    """Return a primitive that rounds to decimals, or to tens, by scaling with a power of ten.

    It rounds the float's exact value. Scaling can turn a value near a tie into a tie, and then the
    rounding error of the scaling says which way to go.
    """

    def body(a: Lanes, scale: Lanes) -> Lanes:
        size = builtins.abs(a)
        scaled = size * scale if to_decimals else size / scale
        lost = size.fma(scale, -scaled) if to_decimals else (-scaled).fma(scale, size) / scale
        whole = scaled.math(_TIE_RULES[ties])
        is_false_tie = (builtins.abs(scaled - whole) == 0.5) & (lost != 0)
        whole = is_false_tie.select(scaled + lost.like(0.5).math("copysign", lost), whole)
        if ties == "away":  # from 2**52 up, the scaling itself rounds a tie to even
            whole = (lost == 0.5).select(whole + 1, whole)
        result = whole / scale if to_decimals else whole * scale
        return (scaled < 2.0**53).select(result.math("copysign", a), a)

    return Primitive(f"round_{ties}_{'decimals' if to_decimals else 'tens'}", body)


@array_function(cost=2000)
def _round_in_decimal(values: pa.Array, ndigits: int, ties: str) -> pa.Array:
    """Round with Python's decimals, because a power of ten past 10**22 is not an exact float."""
    context = decimal.Context(
        2300, decimal.ROUND_HALF_UP if ties == "away" else decimal.ROUND_HALF_EVEN
    )
    step = context.scaleb(1, -max(-400, min(ndigits, 1100)))

    def rounded(value: float) -> float | None:
        if not math.isfinite(value):
            return value
        result = float(context.quantize(decimal.Decimal(value), step))
        return result if math.isfinite(result) else None

    return arrays.per_value(rounded, values, F64)


def _round_float(a: Value, ndigits: int, ties: str) -> Value:
    if ndigits == 0:
        return strict(a.type, _ROUND_TO_INTEGER[ties](a.data), a)
    wide = convert(a, F64)
    if builtins.abs(ndigits) > 22:
        rounded = vector(
            _round_in_decimal, F64, wide, options=(ndigits, ties), null_means="it overflows f64"
        )
    else:
        scale = ops.literal(10 ** builtins.abs(ndigits), F64)
        rounded = strict(F64, _scaled_rounding(ties, ndigits > 0)(wide.data, scale), wide)
    return convert(rounded, a.type)


def _round_integer(a: Value, ndigits: int, ties: str) -> Value:
    """Round an integer to a multiple of `10**-ndigits`, where `ndigits` is negative."""
    # Round the magnitude as a u64, in which every step up to 10**19 fits.
    step = ops.literal(10 ** min(-ndigits, 19), U64)
    is_negative = ops.LESS(a.data, ops.like(a.data, 0))
    size = ops.to(_ABS(ops.to(a.data, dtypes.I64)) if is_signed(a.type) else a.data, U64)
    count = _NEAREST_STEPS[ties](size, step) if ndigits >= -19 else ops.like(step, 0)
    low, high = dtypes.bounds(a.type)
    max_count = ops.select(
        is_negative, ops.like(step, -low // step.detail), ops.like(step, high // step.detail)
    )
    rounded = ops.to(integers.product(count, step), a.type)
    data = ops.select(is_negative, ops.NEGATE(rounded), rounded)
    return strict(a.type, data, a, fails=integers.overflow(ops.GREATER(count, max_count), a.type))


@primitive()
def _nearest_steps_away(size: Lanes, step: Lanes) -> Lanes:
    """Return `size / step` rounded to the nearest integer, with ties away from zero."""
    count: Lanes = division.floor_quotient.body(size, step)
    rest: Lanes = size - integers.product.body(count, step)
    return count + (rest >= (step >> 1)).to(U64)


@primitive()
def _nearest_steps_even(size: Lanes, step: Lanes) -> Lanes:
    """Return `size / step` rounded to the nearest integer, with ties to even."""
    count: Lanes = division.floor_quotient.body(size, step)
    rest: Lanes = size - integers.product.body(count, step)
    return count + (rest + (count & 1) > (step >> 1)).to(U64)


_NEAREST_STEPS = {"even": _nearest_steps_even, "away": _nearest_steps_away}


def round_value(a: Value, ndigits: int, ties: Literal["even", "away"]) -> Value:
    """Apply the rule of `round` to a number of any type."""
    if decimals := as_decimals([a]):
        return exact.rounded(decimals[0], ndigits, ties)
    a = number(a)
    if is_float(a.type):
        return _round_float(a, ndigits, ties)
    return _round_integer(a, ndigits, ties) if ndigits < 0 else strict(a.type, a.data, a)


@function(round_value)
def round(a: Subject, ndigits: int = 0, *, ties: Literal["even", "away"] = "even") -> Expr:
    """Round a number to `ndigits` decimals, keeping its type. A decimal gets at most that scale.

    Ties go to even as in Python, or with `ties="away"`, away from zero as in SQL.

    >>> evaluate(fn.round("a"), a=[0.5, 1.5, 2.5])
    [0.0, 2.0, 2.0]
    >>> evaluate(fn.round("a", -2, ties="away"), a=[149, 250, -250])
    [100, 300, -300]
    """


@primitive()
def _truncated_to_decimals(a: Lanes, scale: Lanes) -> Lanes:
    result = (a * scale).math("trunc") / scale
    return (builtins.abs(result) < math.inf).select(result, a)


@primitive()
def _truncated_to_tens(a: Lanes, scale: Lanes) -> Lanes:
    result = (a / scale).math("trunc") * scale
    return (builtins.abs(result) < math.inf).select(result, a)


def _trunc_float(a: Value, ndigits: int) -> Value:
    if ndigits == 0:
        return _integral_rule("trunc")(a)
    wide, scale = convert(a, F64), ops.literal(float(f"1e{builtins.abs(ndigits)}"), F64)
    truncate = _truncated_to_decimals if ndigits > 0 else _truncated_to_tens
    return convert(strict(F64, truncate(wide.data, scale), wide), a.type)


def _trunc(a: Value, ndigits: int) -> Value:
    if decimals := as_decimals([a]):
        return exact.rounded(decimals[0], ndigits, "trunc")
    a = number(a)
    if is_float(a.type):
        return _trunc_float(a, ndigits)
    if ndigits >= 0:
        return strict(a.type, a.data, a)
    if (step := 10 ** min(-ndigits, 20)) > dtypes.bounds(a.type)[1]:
        return strict(a.type, ops.like(a.data, 0), a)
    rest = division.truncated_remainder(a.data, ops.like(a.data, step))
    return strict(a.type, ops.SUBTRACT(a.data, rest), a)


@function(_trunc)
def trunc(a: Subject, ndigits: int = 0) -> Expr:
    """Round a number toward zero, to `ndigits` decimals, keeping its type.

    A float is scaled by a power of ten first. So 0.29, which as a float is a little less than that,
    becomes 0.28 at two decimals. A decimal is exact, and gets at most the scale `ndigits`.

    >>> evaluate(fn.trunc("a"), a=[1.9, -1.9])
    [1.0, -1.0]
    >>> evaluate(fn.trunc("a", -2), a=[199, -199])
    [100, -100]
    """
