"""The few SQL operations whose meaning depends on the types of their operands.

Types are not known during translation, so each operation is a catalog function, `sql_...`. Its
rule, which is the private function passed to `@function`, runs when the expression is bound.
"""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import I64, STR, DType
from turbine.errors import ExpressionError
from turbine.expr import DTypeLike, Expr, Subject, function
from turbine.expr.node import CATALOG
from turbine.functions.numbers import bits, division, integers
from turbine.functions.numbers.arithmetic import integer_quotient
from turbine.functions.numbers.numeric import round_value
from turbine.functions.times import clock, formatting, parsing
from turbine.functions.types.casts import cast_value
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import any_integer, boolean, numbers, on_text, time
from turbine.ir import ops
from turbine.ir.ops import Op
from turbine.ir.values import Failure, Value, or_null, strict
from turbine.lazy import pc


def _divide(a: Value, b: Value) -> Value:
    a, b = numbers(a, b)
    if dtypes.is_float(a.type):
        quotient: Value = CATALOG["divide"].rule(a, b)
        return quotient
    return integer_quotient(division.truncated_quotient, a, b)


@function(_divide)
def sql_divide(a: Subject, b: Subject) -> Expr:
    """Divide as SQL's `//` does, which truncates between integers and is `/` otherwise."""


@function(boolean, is_adjustment=True)
def sql_condition(a: Subject) -> Expr:
    """Check an operand of AND, OR or NOT, whose functions would also take integers."""


@function(any_integer)
def sql_integer(a: Subject) -> Expr:
    """Check an operand of a bitwise operator, whose function would also take conditions."""


def _shift_left(a: Value, count: Value) -> Value:
    a, count = numbers(any_integer(a), any_integer(count))
    reason = "a negative number cannot be shifted left; multiply it by a power of two"
    checked = strict(a.type, a.data, a, fails=Failure(bits.is_negative(a), reason))
    result: Value = CATALOG["shift_left"].rule(checked, count)
    return result


@function(_shift_left)
def sql_shift_left(a: Subject, count: Subject) -> Expr:
    """Shift as SQL's `<<` does, in the operands' common type. A negative number fails."""


def _shift_right(a: Value, count: Value) -> Value:
    a, count = numbers(any_integer(a), any_integer(count))
    shifted, zero = bits.shifted_right(count.data, a.data), ops.like(a.data, 0)
    return strict(a.type, ops.select(bits.is_too_far(count.data, a), zero, shifted), a, count)


@function(_shift_right)
def sql_shift_right(a: Subject, count: Subject) -> Expr:
    """Shift as SQL's `>>` does, in the operands' common type. A count out of range gives zero."""


def _cast(a: Value, dtype: DType, forgiving: bool) -> Value:
    if forgiving:
        return or_null(lambda value: _cast(value, dtype, False), a)
    if dtypes.is_float(a.type) and dtypes.is_integer(dtype):
        a = round_value(a, 0, "even")
    if dtypes.is_decimal(a.type) and dtypes.is_integer(dtype):
        a = round_value(a, 0, "away")
    for one, other in ((a.type, dtype), (dtype, a.type)):
        if dtypes.is_integer(one) and dtypes.is_timestamp(other) and other.unit != "ms":
            raise ExpressionError(
                f"cannot cast {a} to {dtypes.name(dtype)}; epoch_ms({a.text}) converts between "
                "times and epoch milliseconds"
            )
    if dtype == STR:
        return convert(_zoned_as_text(a), STR)
    if dtypes.is_time(a.type) and dtypes.is_time(dtype) and a.type != dtype:
        return _keep_infinite(_cast_finite(_finite_time(a), dtype), a)
    return _cast_finite(a, dtype)


def _cast_finite(a: Value, dtype: DType) -> Value:
    """Cast a value that is not an infinite time, treating time zones as DuckDB does."""
    if dtypes.is_timestamp(dtype) and dtypes.is_timestamp(a.type) and a.type.tz:
        if dtype.tz:  # a column's own zone stands for DuckDB's session zone
            return cast_value(a, pa.timestamp(dtype.unit, a.type.tz))
        offset = clock.rescale(Value(I64, clock.Clock(a).offset), "s", a.type)
        a = integers.checked(ops.ADD, a, offset)
    elif dtypes.is_timestamp(dtype) and not dtype.tz and a.type == dtypes.STR:
        reason = "the text is not ISO 8601; TRY_CAST gives null for such rows"
        return parsing.parse_time(a, parsing.ISO, dtype, reason, as_written=True)
    return cast_value(a, dtype)


# Option names are part of the fingerprint of stored state, so `forgiving` cannot be renamed.
@function(_cast)
def sql_cast(a: Subject, dtype: DTypeLike, forgiving: bool = False) -> Expr:
    """Convert as CAST does, or as TRY_CAST does if `forgiving`.

    They round floats, and keep the wall-clock time of a timestamp that loses its zone.
    """


@function(on_text(STR, cost=20)(lambda values, count: pc.utf8_slice_codeunits(values, 0, -count)))
def sql_drop_last(a: Subject, count: int) -> Expr:
    """Remove the last `count` code points of a text."""


def _zoned_as_text(a: Value) -> Value:
    is_zoned = dtypes.is_timestamp(a.type) and a.type.tz
    return formatting.iso_text(a, short_offset=True) if is_zoned else a


@function(_zoned_as_text, is_adjustment=True)
def sql_zoned_as_text(a: Subject) -> Expr:
    """Prepare a value to become text. DuckDB writes an offset of whole hours as +01."""


def _nan_last(least: Value, a: Value, b: Value) -> Value:
    if least.categories or not dtypes.is_float(least.type):
        return least
    x, y = (value.data for value in numbers(a, b))
    of_numbers = ops.select(ops.EQUAL(y, y), least.data, x)
    return replace(least, data=ops.select(ops.EQUAL(x, x), of_numbers, y))


@function(_nan_last, is_adjustment=True, sees_categories=True)
def sql_nan_last(least: Subject, a: Subject, b: Subject) -> Expr:
    """Adjust `least`, which is `min2(a, b)`, so that NaN is greater than any number."""


# Arrow has no infinite times. DuckDB exports its own as the greatest integer and its negative.
def _infinity(dtype: DType) -> int:
    return dtypes.bounds(dtypes.storage(dtype))[1]


def _is_infinite(a: Value) -> Op:
    latest = _infinity(a.type) - 1
    if a.is_constant and abs(a.data.detail) <= latest:
        return ops.FALSE
    return integers.outside(a.data, -latest, latest)


def _finite_time(a: Value) -> Value:
    if dtypes.is_integer(a.type):
        raise ExpressionError(
            f"expected a date or timestamp, but got {a}; for epoch milliseconds write "
            f"epoch_ms({a.text}), and for digits such as 20240105 use strptime on their text"
        )
    a = time(a)
    return replace(a, valid=a.valid & ~_is_infinite(a))


@function(_finite_time, is_adjustment=True)
def sql_finite_time(a: Subject) -> Expr:
    """Check the argument of a time function. Infinity becomes null, and an integer is an error."""


def _keep_infinite(result: Value, a: Value) -> Value:
    a, greatest = time(a), _infinity(result.type)
    is_infinite, is_past = a.valid & _is_infinite(a), ops.LESS(a.data, ops.like(a.data, 0))
    infinity = ops.select(is_past, *(ops.like(result.data, n) for n in (-greatest, greatest)))
    return replace(result, data=ops.select(is_infinite, infinity, result.data), valid=a.valid)


@function(_keep_infinite, is_adjustment=True)
def sql_keep_infinite(result: Subject, a: Subject) -> Expr:
    """Return `result`, computed from `sql_finite_time(a)`, but infinite wherever `a` is."""


def move_time(a: Expr, move: Callable[[Expr], Expr]) -> Expr:
    """Apply a function from times to times, leaving infinite times as they are."""
    return sql_keep_infinite(move(sql_finite_time(a)), a)


def _epoch_ms(a: Value) -> Value:
    if dtypes.is_integer(a.type):
        return convert(a, dtypes.TS_MS)
    return convert(convert(_finite_time(a), dtypes.TS_MS), I64)


@function(_epoch_ms)
def sql_epoch_ms(a: Subject) -> Expr:
    """Convert a time to milliseconds since 1970, or such milliseconds to a timestamp."""
