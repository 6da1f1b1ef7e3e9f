"""Functions that round, move, subtract, format and parse dates and timestamps.

An integer is read as epoch milliseconds in UTC, and a timestamp with a zone in its local time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

import pyarrow as pa

from turbine.dtypes import DATE, I32, I64, TICKS_PER_SECOND
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import division, integers
from turbine.functions.times import clock, formatting, parsing, zones
from turbine.functions.times.clock import SHORT_UNITS, Clock, Unit
from turbine.functions.times.intervals import split_off
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer, text, time
from turbine.ir import ops
from turbine.ir.ops import Op
from turbine.ir.values import Value, or_null, strict

__all__ = [
    "date_add",
    "date_diff",
    "date_trunc",
    "format_ts",
    "parse_ts",
    "parse_ts_or_null",
]

Period: TypeAlias = Literal[
    "millennium", "century", "decade", "year", "isoyear", "quarter", "month", "week", "day",
    "hour", "minute", "second", "millisecond", "microsecond", "s", "ms", "us",
]  # fmt: skip


def _days_into_years(count: int) -> Callable[[Op], Op]:
    """Return the function that gives the days since a year that is a multiple of `count`."""

    def days_into(days: Op) -> Op:
        year = integers.times(split_off(clock.year_of(days), count)[0], count)
        return ops.SUBTRACT(days, clock.first_day_of(year, ops.like(days, 1)))

    return days_into


def _days_into_iso_year(days: Op) -> Op:
    weeks = integers.plus(clock.iso_week_of(days), -1)
    return ops.ADD(integers.times(weeks, 7), clock.weekday_of(days))


# For each unit, the function that gives a date's days since the start of that unit.
_DAYS_INTO: dict[str, Callable[[Op], Op]] = {
    "millennium": _days_into_years(1000),
    "century": _days_into_years(100),
    "decade": _days_into_years(10),
    "year": clock.days_into_year,
    "isoyear": _days_into_iso_year,
    "quarter": clock.days_into_quarter,
    "month": lambda days: integers.plus(clock.day_of(days), -1),
    "week": clock.weekday_of,
    "day": lambda days: ops.like(days, 0),
}
_SECONDS_IN = {"hour": 3600, "minute": 60}


def _date_trunc(a: Value, unit: str) -> Value:
    a = time(a)
    local = Clock(a)
    if unit in _DAYS_INTO:
        start = strict(I64, ops.SUBTRACT(local.days, _DAYS_INTO[unit](local.days)), a)
        if a.type == DATE:
            return replace(convert(start, I32), type=DATE)
        return clock.midnight(start, a.type)
    if a.type == DATE:
        return convert(a, DATE)
    if unit in _SECONDS_IN:
        return clock.rescale(_start_of_period(a, _SECONDS_IN[unit]), "s", a.type)
    step = max(1, TICKS_PER_SECOND[a.type.unit] // TICKS_PER_SECOND[SHORT_UNITS.get(unit, unit)])
    return integers.scaled(strict(I64, division.floor_by(a.data, step), a), step, a.type)


def _start_of_period(a: Value, seconds: int) -> Value:
    """Return the start of the local hour or minute, in seconds since the epoch."""
    local = Clock(a)
    elapsed = Value(I64, division.modulo_by(local.second_of_day, seconds))
    start = integers.checked(ops.SUBTRACT, strict(a.type, local.seconds, a), elapsed)
    if zones.fixed_offset(local.zone) is not None:
        return start
    # Where clocks change by part of an hour, counting back may cross the change.
    crossed = ops.NOT_EQUAL(zones.offset_at(start.data, local.zone), local.offset)
    local_start = clock.from_wall_clock(Value(I64, ops.ADD(start.data, local.offset)), local.zone)
    return replace(start, data=ops.select(crossed, local_start.data, start.data))


@function(_date_trunc, sql_names=("datetrunc",))
def date_trunc(a: Subject, unit: Period) -> Expr:
    """Round a time down to the start of a unit of the calendar or clock.

    The unit is a millennium, century, decade, year, isoyear, quarter, month, week (from Monday),
    day, hour, minute, second, millisecond or microsecond.

    >>> evaluate(fn.date_trunc("t", "month"), t=[datetime(2024, 2, 29, 13, 45)])
    [datetime.datetime(2024, 2, 1, 0, 0)]
    """


def _date_add(a: Value, ms: Value) -> Value:
    a = time(a)
    if a.type == DATE or a.type.unit == "s":
        a = convert(a, pa.timestamp("ms", Clock(a).zone))
    return integers.checked(ops.ADD, a, clock.rescale(integer(ms), "ms", a.type))


@function(_date_add)
def date_add(a: Subject, ms: Subject) -> Expr:
    """Return the time `ms` milliseconds later, as a timestamp in milliseconds or finer.

    >>> evaluate(fn.date_add("d", 90_000), d=[date(2024, 1, 1)])
    [datetime.datetime(2024, 1, 1, 0, 1, 30)]
    """


def _date_diff(a: Value, b: Value, unit: str) -> Value:
    a, b = time(a), time(b)
    zone = Clock(a).zone or Clock(b).zone
    a, b = (convert(t, pa.timestamp("s", zone)) if t.type == DATE else t for t in (a, b))
    per_second = TICKS_PER_SECOND[unit]
    if a.type.unit == b.type.unit and per_second >= TICKS_PER_SECOND[a.type.unit]:
        ticks = integers.checked(ops.SUBTRACT, replace(a, type=I64), b)
        return integers.scaled(ticks, per_second // TICKS_PER_SECOND[a.type.unit], I64)
    # Subtract seconds and fractions separately, so that no intermediate result overflows.
    left, right = Clock(a), Clock(b)
    carry, nanos = division.divmod_by(ops.SUBTRACT(left.nanos, right.nanos), clock.NANOS)
    seconds = integers.checked(
        ops.SUBTRACT, strict(I64, left.seconds, a), strict(I64, right.seconds, b)
    )
    seconds = integers.checked(ops.ADD, seconds, Value(I64, carry))
    step = clock.NANOS // per_second
    is_negative = ops.LESS(seconds.data, ops.like(nanos, 0))
    part = division.floor_by(ops.select(is_negative, integers.plus(nanos, step - 1), nanos), step)
    return integers.compose(seconds, per_second, part, I64)


@function(_date_diff, sql_names=("datediff",))
def date_diff(a: Subject, b: Subject, unit: Unit = "ms") -> Expr:
    """Return `a - b` in whole units, truncated toward zero.

    >>> evaluate(fn.date_diff("end", "start", "s"), end=[2500, 0], start=[0, 2500])
    [2, -2]
    """


@function(lambda a, fmt: formatting.format_time(time(a), fmt))
def format_ts(a: Subject, fmt: str) -> Expr:
    """Format a time as text, by Python's `strftime` directives in the C locale.

    >>> evaluate(fn.format_ts("ms", "%d %b %Y, %H:%M:%S.%f"), ms=[1431857103250])
    ['17 May 2015, 10:05:03.250000']
    """


def _parse_ts(a: Value, fmt: str, unit: str) -> Value:
    if "%" not in fmt:
        raise ExpressionError(
            f'the format {fmt!r} has no directive; write one like "%Y-%m-%d %H:%M:%S"'
        )
    dtype = pa.timestamp(unit, "UTC" if parsing.has_offset(fmt) else None)
    reason = "the text is not a time in that format; parse_ts_or_null gives null for such rows"
    return parsing.parse_time(text(a), fmt, dtype, reason)


@function(_parse_ts)
def parse_ts(a: Subject, fmt: str, unit: Unit = "ms") -> Expr:
    """Parse text as a timestamp, by Python's `strptime` directives.

    With `%z` the result is in UTC.

    >>> evaluate(fn.epoch_ms(fn.parse_ts("t", "%d/%b/%Y:%H:%M %z")), t=["01/Jan/1970:01:01 +0100"])
    [60000]
    """


@function(lambda a, fmt, unit: or_null(lambda value: _parse_ts(value, fmt, unit), a))
def parse_ts_or_null(a: Subject, fmt: str, unit: Unit = "ms") -> Expr:
    """Parse as `parse_ts` does, but give null for the rows that do not parse.

    >>> evaluate(fn.parse_ts_or_null("t", "%Y-%m-%d"), t=["2024-02-29", "2023-02-29"])
    [datetime.datetime(2024, 2, 29, 0, 0), None]
    """
