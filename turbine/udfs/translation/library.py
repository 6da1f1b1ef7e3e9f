"""The rules that translate Python's operators, built-in functions and `math`.

A rule either gives exactly Python's result, or fails the row, which then bails out to Python.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from turbine.dtypes import BOOL, F64, I64
from turbine.expr.node import CATALOG
from turbine.functions.comparison import compare
from turbine.functions.numbers import integers
from turbine.functions.types.conversion import convert, is_infinite
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive, primitive
from turbine.ir.values import Failure, Value
from turbine.udfs.translation.dynamic import NotCompilableError

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

Rule = Callable[..., Value]


def _result(data: Op, bails_out: Op = FALSE) -> Value:
    """Return a rule's result, in which the rows that bail out are marked as failed."""
    return Value(data.type, data, failure=Failure(bails_out))


def _number(a: Value) -> Value:
    return convert(a, I64) if a.type == BOOL else a


def as_float(a: Value) -> Value:
    return convert(_number(a), F64)


def _promote(a: Value, b: Value) -> list[Value]:
    """Convert two numbers to floats if either is a float, and otherwise to integers."""
    return list(map(as_float if F64 in (a.type, b.type) else _number, (a, b)))


def _catalog(name: str) -> Rule:
    """Return the rule of a catalog function, applied after Python's promotion of numbers."""
    return lambda *args: CATALOG[name].rule(*(_promote(*args) if args[1:] else map(_number, args)))


def _is_zero(a: Value) -> Op:
    return FALSE if a.is_constant and a.data.detail else ops.EQUAL(a.data, ops.like(a.data, 0))


def rounds_as_float(a: Value) -> Op:
    """Return the mask of rows whose integer may not convert to a float exactly."""
    is_small = a.type != I64 or (a.is_constant and abs(a.data.detail) <= 2**53)
    return FALSE if is_small else integers.outside(a.data, -(2**53), 2**53)


def _divide(a: Value, b: Value) -> Value:
    # Python divides two integers exactly and then rounds, so converting them first must be exact.
    rounds = FALSE if F64 in (a.type, b.type) else rounds_as_float(a) | rounds_as_float(b)
    a, b = as_float(a), as_float(b)
    return _result(ops.DIVIDE(a.data, b.data), _is_zero(b) | rounds)


def _integer_division(name: str) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        a, b = _promote(a, b)
        result: Value = CATALOG[name].rule(a, b)
        return _result(result.data, result.failure.rows | _is_zero(b))

    return rule


def _power(a: Value, b: Value) -> Value:
    a, b = _promote(a, b)
    if a.type == F64 or (b.is_constant and b.data.detail < 0):
        return _from_libm("pow")(a, b)
    return _catalog("pow")(a, b)


def _bitwise(name: str, *, keeps_bools: bool = False) -> Rule:
    def rule(*args: Value) -> Value:
        if any(arg.type == F64 for arg in args):
            return _result(ops.literal(0, I64), ops.TRUE)
        is_logic = keeps_bools and all(arg.type == BOOL for arg in args)
        result: Value = CATALOG[name].rule(*(args if is_logic else map(_number, args)))
        return result

    return rule


def _comparison(test: Primitive) -> Rule:
    """Return a comparison's rule. Constants are weakly typed, so `0` compares as `0.0` does."""
    return lambda *args: compare(
        test, *(replace(a, weak=a.is_constant) for a in map(_number, args))
    )


@functools.cache
def _intrinsic(name: str) -> Primitive:
    return Primitive(f"math_{name}", lambda a, *others: a.math(name, *others))


@functools.cache
def _libm(name: str) -> Primitive:
    """Return a primitive that calls the C library's function, as Python itself does.

    The catalog's own `sin` and the like are faster, but their last digit may not be Python's.
    """
    return Primitive(f"libm_{name}", lambda a, *others: a.libm(name, *others))


def _is_nan(a: Op) -> Op:
    return ops.NOT_EQUAL(a, a)


def _is_finite(a: Op) -> Op:
    return ~is_infinite(a) & ~_is_nan(a)


def _from_libm(name: str) -> Rule:
    """Return the rule for a C math function. Rows where Python might raise bail out."""

    def rule(*args: Value) -> Value:
        floats = [as_float(arg).data for arg in args]
        result = _libm(name)(*floats)
        stays_nan = FALSE if floats[1:] else _is_nan(floats[0])
        return _result(result, ~_is_finite(result) & ~stays_nan)

    return rule


def _log(x: Value, *base: Value) -> Value:
    logs = [_from_libm("log")(arg) for arg in (x, *base)]
    if not base:
        return logs[0]
    quotient = _divide(*logs)
    return replace(quotient, failure=quotient.failure | logs[0].failure | logs[1].failure)


def _sqrt(x: Value) -> Value:
    data = as_float(x).data
    return _result(_intrinsic("sqrt")(data), ops.LESS(data, ops.like(data, 0)))


def _to_integer(rounding: str) -> Rule:
    def rule(x: Value) -> Value:
        return convert(_result(_intrinsic(rounding)(x.data)), I64) if x.type == F64 else _number(x)

    return rule


@primitive()
def _round_scaled(x: Lanes, scale: Lanes) -> Lanes:
    """Round to a multiple of `1 / scale`. An apparent tie is decided by the scaling's error."""
    scaled = x * scale
    nearest, lost = scaled.math("roundeven"), x.fma(scale, -scaled)
    is_false_tie = (abs(scaled - nearest) == 0.5) & (lost != 0)
    settled = (lost > 0).select(scaled.math("ceil"), scaled.math("floor"))
    return is_false_tie.select(settled, nearest) / scale


def _round(x: Value, *digits: Value) -> Value:
    if not digits:
        return _to_integer("roundeven")(x)
    (count,) = digits
    if not (count.is_constant and count.type == I64 and 0 <= count.data.detail <= 15):
        raise NotCompilableError("rounds to a number of digits other than a constant from 0 to 15")
    if x.type != F64:
        return _number(x)
    scale = 10.0**count.data.detail
    is_small = ops.LESS(_intrinsic("fabs")(x.data), ops.literal(2**51 / scale, F64))
    return _result(_round_scaled(x.data, ops.literal(scale, F64)), ~is_small)


def _of_floats(compute: Callable[..., Op]) -> Rule:
    return lambda *args: _result(compute(*(as_float(arg).data for arg in args)))


def _scaled_by(factor: float) -> Rule:
    return _of_floats(lambda x: ops.MULTIPLY(x, ops.literal(factor, F64)))


_UNARY_LIBM = (
    *("exp", "exp2", "expm1", "log2", "log10", "log1p", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
COMPARISONS = (ops.EQUAL, ops.NOT_EQUAL, ops.LESS, ops.LESS_EQUAL, ops.GREATER, ops.GREATER_EQUAL)

# The rules, by function and number of arguments.
RULES: dict[tuple[Any, int], Rule] = {
    (operator.add, 2): _catalog("add"),
    (operator.sub, 2): _catalog("subtract"),
    (operator.mul, 2): _catalog("multiply"),
    (operator.truediv, 2): _divide,
    (operator.floordiv, 2): _integer_division("floor_divide"),
    (operator.mod, 2): _integer_division("modulo"),
    (operator.pow, 2): _power,
    (operator.neg, 1): _catalog("negate"),
    (operator.pos, 1): _number,
    (operator.and_, 2): _bitwise("and_", keeps_bools=True),
    (operator.or_, 2): _bitwise("or_", keeps_bools=True),
    (operator.xor, 2): _bitwise("xor", keeps_bools=True),
    (operator.invert, 1): _bitwise("not_"),
    (operator.lshift, 2): _bitwise("shift_left"),
    (operator.rshift, 2): _bitwise("shift_right"),
    **{(test.body, 2): _comparison(test) for test in COMPARISONS},
    (abs, 1): _catalog("abs"),
    (pow, 2): _power,
    (float, 1): as_float,
    (int, 1): _to_integer("trunc"),
    (round, 1): _round,
    (round, 2): _round,
    **{(getattr(math, name), 1): _to_integer(name) for name in ("floor", "ceil", "trunc")},
    **{(getattr(math, name), 1): _from_libm(name) for name in _UNARY_LIBM},
    **{(getattr(math, name), 2): _from_libm(name) for name in ("pow", "atan2", "fmod")},
    (math.log, 1): _log,
    (math.log, 2): _log,
    (math.sqrt, 1): _sqrt,
    (math.fabs, 1): _of_floats(_intrinsic("fabs")),
    (math.copysign, 2): _of_floats(_intrinsic("copysign")),
    (math.isnan, 1): _of_floats(_is_nan),
    (math.isinf, 1): _of_floats(is_infinite),
    (math.isfinite, 1): _of_floats(_is_finite),
    (math.radians, 1): _scaled_by(math.pi / 180),
    (math.degrees, 1): _scaled_by(180 / math.pi),
}


def _min(a: Any, b: Any) -> Any:
    return b if b < a else a


def _max(a: Any, b: Any) -> Any:
    return b if b > a else a


def _gcd(a: Any, b: Any) -> Any:
    a, b = a | 0, b | 0  # this refuses floats, and turns bools into integers
    while b:
        a, b = b, a % b
    return abs(a)


# These are translated like a user's function. Each takes two arguments, and folds over more.
IN_PYTHON: dict[Any, Callable[[Any, Any], Any]] = {min: _min, max: _max, math.gcd: _gcd}
