"""Functions that make and measure lengths of time, and that move a time along the calendar."""

import datetime as dt
from collections.abc import Callable
from typing import Literal, TypeAlias

import pyarrow as pa

from turbine.expr import Expr, Subject, function
from turbine.functions.times import calendar_steps, intervals, lengths
from turbine.functions.times.clock import SHORT_UNITS
from turbine.functions.times.lengths import length_of_time
from turbine.functions.types.promotion import integer, time
from turbine.ir.values import Value
from turbine.native.times.days import DAY

__all__ = [
    "add_days",
    "add_months",
    "duration",
    "interval",
    "total_days",
    "total_hours",
    "total_minutes",
    "total_seconds",
]

DurationUnit: TypeAlias = Literal[
    "week", "day", "hour", "minute", "second", "millisecond", "microsecond", "nanosecond",
    "s", "ms", "us", "ns",
]  # fmt: skip

_SECONDS_IN = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60}


def _duration(count: Value, unit: str) -> Value:
    if unit in _SECONDS_IN:
        return lengths.ticks_of(count, _SECONDS_IN[unit], "s", pa.duration)
    return lengths.ticks_of(count, 1, SHORT_UNITS.get(unit, unit), pa.duration)


@function(_duration)
def duration(count: Subject, unit: DurationUnit) -> Expr:
    """Return the duration of `count` units, from a week down to a nanosecond. A day is 24 hours.

    An integer gives seconds, or the unit itself if that is finer. A fraction is rounded to
    microseconds or finer.

    >>> evaluate(fn.duration("n", "minute"), n=[1.5])
    [datetime.timedelta(seconds=90)]
    """


def _interval(months: Value, days: Value, clock: Value) -> Value:
    months, days, clock = (
        integer(months),
        integer(days),
        lengths.as_duration(length_of_time(clock)),
    )
    parts = intervals.Parts(months.data, days.data, clock.data, clock.type.unit)
    return intervals.join(parts, months, days, clock)


@function(_interval)
def interval(months: Subject = 0, days: Subject = 0, duration: Subject = dt.timedelta(0)) -> Expr:
    """Return a calendar interval, to add to a time or to bucket times by.

    >>> evaluate(fn.col("t") + fn.interval(months=1, days=1), t=[datetime(2024, 1, 31, 9)])
    [datetime.datetime(2024, 3, 1, 9, 0)]
    """


@function(lambda a, months: calendar_steps.add_months(time(a), integer(months)))
def add_months(a: Subject, months: Subject) -> Expr:
    """Move a date or timestamp by some months, to the same day or else to the month's last.

    >>> evaluate(fn.add_months("d", "n"), d=[date(2024, 1, 31)] * 2, n=[1, -12])
    [datetime.date(2024, 2, 29), datetime.date(2023, 1, 31)]
    """


@function(lambda a, days: calendar_steps.add_days(time(a), integer(days)))
def add_days(a: Subject, days: Subject) -> Expr:
    """Move a date or timestamp by some days. In a time zone, it keeps its local time of day.

    >>> evaluate(fn.add_days("d", 30), d=[date(2024, 1, 31)])
    [datetime.date(2024, 3, 1)]
    """


def _total(seconds: int) -> Callable[[Value], Value]:
    return lambda a: lengths.in_seconds(lengths.as_duration(length_of_time(a)), seconds)


@function(_total(1))
def total_seconds(a: Subject) -> Expr:
    """Return the length of a duration in seconds, as f64.

    For whole units, divide with `//`, as in `a // timedelta(milliseconds=1)`.

    >>> evaluate(fn.total_seconds("a"), a=[timedelta(minutes=1, milliseconds=500)])
    [60.5]
    """


@function(_total(60))
def total_minutes(a: Subject) -> Expr:
    """Return the length of a duration in minutes, as f64.

    >>> evaluate(fn.total_minutes("a"), a=[timedelta(seconds=90)])
    [1.5]
    """


@function(_total(3600))
def total_hours(a: Subject) -> Expr:
    """Return the length of a duration in hours, as f64.

    >>> evaluate(fn.total_hours("a"), a=[timedelta(days=1, minutes=30)])
    [24.5]
    """


@function(_total(DAY))
def total_days(a: Subject) -> Expr:
    """Return the length of a duration in days of 24 hours, as f64.

    >>> evaluate(fn.total_days("a"), a=[timedelta(hours=36)])
    [1.5]
    """
