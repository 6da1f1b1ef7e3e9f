"""Moving a date or timestamp by months and days of its own calendar.

In a time zone the steps keep the time of day. Where that time is skipped or repeated, they choose
as ICU does, which is what DuckDB uses.
"""

import functools
import operator
from dataclasses import replace

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import BOOL, DATE, I32, I64, TICKS_PER_SECOND
from turbine.functions.numbers import integers
from turbine.functions.times import clock, intervals, zones
from turbine.functions.times.clock import Clock
from turbine.functions.times.intervals import ZERO, Parts
from turbine.ir import ops
from turbine.ir.ops import Kind, Op
from turbine.ir.values import Value, strict
from turbine.native.times.days import DAY


def _changes_offset(time: Value) -> bool:
    return time.type != DATE and zones.fixed_offset(time.type.tz) is None


def _bounded(count: Value, time: Value) -> Value:
    """Fail the rows whose count of steps is beyond 32 bits, which keeps the arithmetic exact."""
    low, high = dtypes.bounds(I32)
    if count.is_constant and low <= count.data.detail <= high:
        return count
    too_far = integers.outside(count.data, low, high)
    return strict(I64, count.data, count, fails=integers.overflow(too_far, time.type))


def _after_days(time: Value, days: Value) -> Value:
    """Move a date by some days, or a timestamp by as many times 24 hours."""
    if time.type != DATE:
        per_day = DAY * TICKS_PER_SECOND[time.type.unit]
        return integers.checked(ops.ADD, time, integers.scaled(days, per_day, time.type))
    return clock.as_date(strict(I64, ops.ADD(ops.to(time.data, I64), days.data), time, days))


def _after_seconds(time: Value, seconds: Op, count: Value) -> Value:
    per_second = TICKS_PER_SECOND[time.type.unit]
    ticks = integers.scaled(strict(I64, seconds, count), per_second, time.type)
    return integers.checked(ops.ADD, time, ticks)


def add_months(time: Value, months: Value) -> Value:
    """Move by an i64 count of months, to the same day or else to the month's last.

    A skipped time of day moves later by the length of the gap, and a repeated one is the later.
    """
    months, local = _bounded(months, time), Clock(time)
    days = clock.days_in_months(local.days, months.data)
    if not _changes_offset(time):
        return _after_days(time, strict(I64, days, months))
    shift = ops.ADD(integers.times(days, DAY), local.offset)
    offset = zones.offset_at(ops.ADD(local.seconds, shift), local.zone, wall_clock=True, later=True)
    stays = ops.EQUAL(months.data, ZERO)
    return _after_seconds(time, ops.select(stays, ZERO, ops.SUBTRACT(shift, offset)), months)


def add_days(time: Value, days: Value) -> Value:
    """Move by an i64 count of days.

    A skipped time of day moves later by the length of the gap, and a repeated one keeps its offset.
    """
    days = _bounded(days, time)
    if not _changes_offset(time):
        return _after_days(time, days)
    local = Clock(time)

    def offset_after(seconds: Op) -> Op:
        return zones.offset_at(ops.ADD(local.seconds, seconds), local.zone)

    elapsed = integers.times(days.data, DAY)
    offset = offset_after(elapsed)
    _, change = intervals.split_off(ops.SUBTRACT(local.offset, offset), DAY)
    corrected = ops.ADD(elapsed, change)
    is_skipped = ops.LESS(change, ZERO) & ops.NOT_EQUAL(offset_after(corrected), offset)
    return _after_seconds(time, ops.select(is_skipped, elapsed, corrected), days)


def add_interval(time: Value, parts: Parts) -> Value:
    """Move a timestamp by the months of an interval, then by its days, then by its clock part.

    In a time zone, the clock part goes first if any part is negative, as it does in DuckDB.
    """
    months, days, after = (Value(I64, op) for op in parts[:3])
    before = Value(I64, ZERO)
    if after.data is not ZERO:
        after = intervals.in_unit(after, parts.unit, pa.duration(time.type.unit))
        if time.type.tz and not (months.data is days.data is ZERO):
            is_backward = functools.reduce(operator.or_, map(_is_negative, parts[:3]))
            before = replace(after, data=ops.select(is_backward, after.data, ZERO))
            after = replace(after, data=ops.select(is_backward, ZERO, after.data))
    steps = (_add_ticks, before), (add_months, months), (add_days, days), (_add_ticks, after)
    for step, count in steps:
        time = time if count.data is ZERO else step(time, count)
    return time


def _add_ticks(time: Value, ticks: Value) -> Value:
    return integers.checked(ops.ADD, time, ticks)


def _is_negative(count: Op) -> Op:
    return (
        ops.literal(count.detail < 0, BOOL) if count.kind is Kind.LITERAL else ops.LESS(count, ZERO)
    )
