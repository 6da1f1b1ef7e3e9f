"""The arithmetic operators on dates, timestamps, times of day, durations and intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import (
    DATE,
    DUR_US,
    F64,
    I64,
    INTERVAL,
    NULL,
    STR,
    TICKS_PER_SECOND,
    U64,
)
from turbine.errors import ExpressionError
from turbine.functions.numbers import division, integers
from turbine.functions.times import calendar_steps, dateless, infinity, intervals
from turbine.functions.times.intervals import ZERO, Parts, finer, is_length, parts_of
from turbine.functions.times.lengths import as_duration, as_factor, nearest_ticks
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import unify
from turbine.ir import ops
from turbine.ir.ops import Kind, Op, Primitive, primitive
from turbine.ir.values import Value, strict
from turbine.native.times.days import DAY

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

Rule: TypeAlias = Callable[..., Value]


def with_times(name: str, of_numbers: Rule) -> Rule:
    """Extend the rule of an arithmetic function, given by its name, to times."""

    def rule(*args: Value) -> Value:
        if not any(dtypes.is_temporal(arg.type) for arg in args):
            return of_numbers(*args)
        result = _RULES[name](*args)
        if result is None:
            raise _refusal(name, args)
        return result

    return rule


def _refusal(name: str, args: tuple[Value, ...]) -> ExpressionError:
    if any(arg.type == STR for arg in args):
        advice = 'convert the text first, as in cast(..., "ts_us") or cast(..., "dur_us")'
    elif name in ("add", "subtract"):
        advice = "move a time by a timedelta, by duration(count, unit), add_days() or add_months()"
    else:
        advice = "epoch() and total_seconds() give numbers to compute with"
    return ExpressionError(f"cannot apply {name} to {' and '.join(map(str, args))}; {advice}")


def _beside(length: Value, unit: str) -> Value:
    """Give a literal duration the unit of the other operand, if that holds it exactly."""
    is_literal = length.weak and length.is_constant
    return (is_literal and dateless.as_constant(length, pa.duration(unit))) or length


def _in_finer_unit(time: Value, unit: str) -> Value:
    """Convert a date or timestamp to a timestamp in this unit or a finer one."""
    if time.type == DATE:
        return convert(time, pa.timestamp(unit))
    return convert(time, pa.timestamp(finer(time.type.unit, unit), time.type.tz))


def _negated(parts: Parts) -> Parts:
    def minus(op: Op) -> Op:
        return ops.literal(-op.detail, I64) if op.kind is Kind.LITERAL else ops.NEGATE(op)

    return Parts(minus(parts.months), minus(parts.days), minus(parts.ticks), parts.unit)


def _negated_interval(a: Value) -> Value:
    parts = parts_of(a)
    if parts.unit == "ns":  # in any other unit, the ticks are far from the least i64
        wraps = integers.subtract_overflows(ZERO, parts.ticks)
        a = replace(
            a, failure=strict(a.type, a.data, a, fails=integers.overflow(wraps, a.type)).failure
        )
    return intervals.join(_negated(parts), a)


def move_by_interval(time: Value, by: Value, unit: str = "us") -> Value:
    """Add an interval to a date or timestamp, giving a timestamp in this unit or a finer one."""
    time = _in_finer_unit(time, unit)
    return calendar_steps.add_interval(strict(time.type, time.data, time, by), parts_of(by))


def _move_date(operation: Primitive, date: Value, days: Value) -> Value:
    """Add or subtract days. An infinite date stays as it is."""
    days = convert(days, I64)
    if operation is ops.SUBTRACT:
        days = integers.checked(ops.SUBTRACT, Value(I64, ZERO), days)
    is_infinite = infinity.is_infinite(date)
    return calendar_steps.add_days(
        date, replace(days, data=ops.select(is_infinite, ZERO, days.data))
    )


def _move_time_of_day(operation: Primitive, time: Value, by: Value) -> Value:
    """Add or subtract the clock part of a duration or an interval, wrapping round midnight."""
    by = _beside(by, time.type.unit)
    unit = finer(time.type.unit, "us" if by.type == INTERVAL else by.type.unit)
    parts, dtype = parts_of(by), dtypes.TIMES_OF_DAY[unit]
    within_day = division.modulo_by(parts.ticks, DAY * TICKS_PER_SECOND[parts.unit])
    step = intervals.in_unit(Value(I64, within_day), parts.unit, dtype)
    total = operation(intervals.in_unit(time, time.type.unit, dtype).data, step.data)
    wrapped = division.modulo_by(total, DAY * TICKS_PER_SECOND[unit])
    return strict(dtype, intervals.narrowed(wrapped, dtype), time, by)


def _combine_intervals(operation: Primitive, a: Value, b: Value) -> Value:
    left, right = parts_of(a), parts_of(b)
    dtype = pa.duration(finer(left.unit, right.unit))
    ticks = (intervals.in_unit(Value(I64, p.ticks), p.unit, dtype) for p in (left, right))
    clock = integers.checked(operation, *ticks)
    months, days = (
        x if y is ZERO else operation(x, y) for x, y in zip(left[:2], right[:2], strict=True)
    )
    return intervals.join(Parts(months, days, clock.data, dtype.unit), a, b, clock)


def _move(operation: Primitive, a: Value, b: Value) -> Value | None:
    """Add a length of time to a value, or subtract it."""
    if a.type == DATE and dtypes.is_integer(b.type):
        return _move_date(operation, a, b)
    if not is_length(b.type):
        return None
    if dtypes.is_time_of_day(a.type):
        return _move_time_of_day(operation, a, b)
    if a.type == b.type == INTERVAL:
        return _combine_intervals(operation, a, b)
    if is_length(a.type):
        return integers.checked(operation, *unify([a, b]))
    if not dtypes.is_time(a.type):
        return None
    if b.type == INTERVAL:
        by = b if operation is ops.ADD else _negated_interval(b)
        if a.type != DATE and a.type.unit == "ns":  # its extremes are real times, as in pandas
            return move_by_interval(a, by)
        return infinity.restored(move_by_interval(infinity.finite(a), by), a, by)
    b = b if a.type == DATE else _beside(b, a.type.unit)
    a = _in_finer_unit(a, b.type.unit)
    return integers.checked(operation, a, as_duration(b, a.type.unit))


def _add(a: Value, b: Value) -> Value | None:
    # The operand that is most like a point in time goes first.
    kinds = (dtypes.is_time, dtypes.is_time_of_day, is_length)
    a, b = sorted((a, b), key=lambda value: [not is_kind(value.type) for is_kind in kinds])
    if b.type == NULL:
        return strict(a.type, a.data, a, b)
    if a.type == DATE and dtypes.is_time_of_day(b.type):
        b = strict(pa.duration(b.type.unit), ops.to(b.data, I64), b)
    return _move(ops.ADD, a, b)


def _subtract(a: Value, b: Value) -> Value | None:
    others = [v.type for v in (a, b) if v.type != NULL and not (v.type == STR and v.weak)]
    if not any(all(map(test, others)) for test in (dtypes.is_time, dtypes.is_time_of_day)):
        return _move(ops.SUBTRACT, *(unify([a, b]) if len(others) == 1 else (a, b)))
    a, b = unify([a, b], "subtract")
    if dtypes.is_timestamp(a.type):
        return integers.checked(ops.SUBTRACT, replace(a, type=pa.duration(a.type.unit)), b)
    dtype = I64 if a.type == DATE else pa.duration(a.type.unit)
    return strict(dtype, ops.SUBTRACT(ops.to(a.data, I64), ops.to(b.data, I64)), a, b)


def _scale_by_float(operation: Primitive, length: Value, factor: Value) -> Value:
    length = as_duration(length, "us")
    ticks = operation(ops.to(length.data, F64), factor.data)
    return nearest_ticks(strict(F64, ticks, length, factor), length.type)


def _multiply(a: Value, b: Value) -> Value | None:
    a, b = (a, b) if is_length(a.type) else (b, a)
    if not is_length(a.type) or (factor := as_factor(b)) is None:
        return None
    if factor.type == F64:
        return _scale_by_float(ops.MULTIPLY, a, factor)
    if a.type != INTERVAL:
        return integers.checked(ops.MULTIPLY, a, factor)
    parts = parts_of(a)
    products = [
        Value(I64, op) if op is ZERO else integers.checked(ops.MULTIPLY, Value(DUR_US, op), factor)
        for op in parts[:3]
    ]
    months, days, ticks = (product.data for product in products)
    return intervals.join(Parts(months, days, ticks, parts.unit), a, factor, *products)


@primitive()
def _nearest_quotient(a: Lanes, b: Lanes) -> Lanes:
    """Divide integers, and round to the nearest, with ties to even."""
    below: Lanes = division.floor_quotient.body(a, b)
    rest, size = abs(a - integers.product.body(below, b)).bits_as(U64), abs(b).bits_as(U64)
    is_nearer_above: Lanes = rest + (below & 1).bits_as(U64) > size - rest
    return below + is_nearer_above.to(I64)


def _two_durations(a: Value, b: Value) -> tuple[Value, Value] | None:
    """Convert two lengths of time to one type of duration, or return None for other values."""
    if not all(is_length(value.type) or value.type == NULL for value in (a, b)):
        return None
    a, b = unify([a, b], "divide")
    return as_duration(a), as_duration(b)


def _divide(a: Value, b: Value) -> Value | None:
    if is_length(a.type) and (divisor := as_factor(b)):
        if divisor.type == F64:
            divisor = strict(F64, divisor.data, divisor, fails=division.zero_divisor(divisor))
            return _scale_by_float(ops.DIVIDE, a, divisor)
        a = as_duration(a, "us")
        return division.integer_quotient(_nearest_quotient, a, divisor)
    if not (both := _two_durations(a, b)):
        return None
    ratio = ops.DIVIDE(*(ops.to(each.data, F64) for each in both))
    return strict(F64, ratio, *both, fails=division.zero_divisor(both[1]))


def _floor_divide(a: Value, b: Value) -> Value | None:
    if is_length(a.type) and (dtypes.is_integer(b.type) or b.type == NULL):
        a = as_duration(a, "us")
        return division.integer_quotient(division.floor_quotient, a, convert(b, I64))
    both = _two_durations(a, b)
    return both and replace(division.integer_quotient(division.floor_quotient, *both), type=I64)


def _modulo(a: Value, b: Value) -> Value | None:
    if not (both := _two_durations(a, b)):
        return None
    a, b = both
    return strict(
        a.type, division.floor_remainder(a.data, b.data), a, b, fails=division.zero_divisor(b)
    )


def _negate(a: Value) -> Value | None:
    if a.type == INTERVAL:
        return _negated_interval(a)
    if not dtypes.is_duration(a.type):
        return None
    return integers.checked(ops.SUBTRACT, Value(a.type, ZERO), a)


def _abs(a: Value) -> Value | None:
    if not dtypes.is_duration(a.type):
        return None
    negated = integers.checked(ops.SUBTRACT, Value(a.type, ZERO), a)
    return replace(negated, data=ops.select(ops.LESS(a.data, ZERO), negated.data, a.data))


_RULES: dict[str, Callable[..., Value | None]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "floor_divide": _floor_divide,
    "modulo": _modulo,
    "negate": _negate,
    "abs": _abs,
}
