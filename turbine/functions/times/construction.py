"""Functions that make a time from numbers, and that turn one into a count since 1970."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DATE, F64, I32, I64, INTERVAL, TICKS_PER_SECOND, TIME_US
from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import integers
from turbine.functions.numbers.integers import outside
from turbine.functions.times import clock, intervals, lengths
from turbine.functions.times.clock import Unit
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer, time
from turbine.ir import ops
from turbine.ir.ops import Primitive
from turbine.ir.values import Failure, Value, strict
from turbine.native.times.days import DAY

__all__ = [
    "epoch",
    "epoch_ms",
    "epoch_ns",
    "epoch_us",
    "from_epoch",
    "make_date",
    "make_time",
    "make_timestamp",
    "to_timestamp",
]

_MICROS = TICKS_PER_SECOND["us"]
_ROUND = Primitive("round_half_away", lambda a: a.math("round"))


def count_since_1970(a: Value, unit: str) -> Value:
    """Return a time as an i64 count of a unit. A value that has no date gives its length."""
    if not dtypes.is_dateless(a.type):
        return replace(convert(time(a), pa.timestamp(unit)), type=I64)
    a = lengths.as_duration(a) if a.type == INTERVAL else a
    return replace(intervals.in_unit(a, a.type.unit, pa.duration(unit)), type=I64)


def _epoch(a: Value) -> Value:
    a = a if dtypes.is_dateless(a.type) else time(a)
    if a.type in (DATE, INTERVAL):
        a = convert(a, pa.timestamp("s")) if a.type == DATE else lengths.as_duration(a)
    return lengths.in_seconds(a, 1)


@function(_epoch)
def epoch(a: Subject) -> Expr:
    """Return the seconds since 1970 in UTC, with their fraction, as f64.

    >>> evaluate(fn.epoch("t"), t=[datetime(1970, 1, 1, 0, 1, 0, 250_000)])
    [60.25]
    """


def _count_rule(unit: str) -> Callable[[Value], Value]:
    return lambda a: count_since_1970(a, unit)


@function(_count_rule("ms"))
def epoch_ms(a: Subject) -> Expr:
    """Return the milliseconds since 1970 in UTC, rounded down, as i64.

    >>> evaluate(fn.epoch_ms("t"), t=[datetime(1970, 1, 1, 0, 0, 1)])
    [1000]
    """


@function(_count_rule("us"))
def epoch_us(a: Subject) -> Expr:
    """Return the microseconds since 1970 in UTC, rounded down, as i64.

    >>> evaluate(fn.epoch_us("t"), t=[datetime(1970, 1, 1, 0, 0, 1)])
    [1000000]
    """


@function(_count_rule("ns"))
def epoch_ns(a: Subject) -> Expr:
    """Return the nanoseconds since 1970 in UTC, as i64, which holds the years 1678 to 2261.

    >>> evaluate(fn.epoch_ns("t"), t=[datetime(1970, 1, 1, 0, 0, 1)])
    [1000000000]
    """


def _from_epoch(a: Value, unit: str) -> Value:
    return lengths.ticks_of(a, 1, unit, pa.timestamp)


@function(_from_epoch)
def from_epoch(a: Subject, unit: Unit) -> Expr:
    """Return the timestamp that is `a` units after the start of 1970, with no time zone.

    An integer gives a timestamp in that unit. A fraction is rounded to microseconds or finer.

    >>> evaluate(fn.from_epoch("a", "s"), a=[1_700_000_000])
    [datetime.datetime(2023, 11, 14, 22, 13, 20)]
    """


def _to_timestamp(a: Value) -> Value:
    return convert(_from_epoch(a, "s"), pa.timestamp("us", "UTC"))


@function(_to_timestamp)
def to_timestamp(a: Subject) -> Expr:
    """Convert seconds since 1970, which may have a fraction, to a timestamp in UTC.

    >>> evaluate(fn.cast(fn.to_timestamp("a"), "str"), a=[86400.5])
    ['1970-01-02 00:00:00.5+00:00']
    """


def _days_since_1970(year: Value, month: Value, day: Value) -> Value:
    year, month, day = map(integer, (year, month, day))
    is_wrong = outside(month.data, 1, 12) | ops.LESS(day.data, ops.like(day.data, 1))
    is_wrong |= ops.GREATER(day.data, clock.length_of(year.data, month.data))
    fails = integers.overflow(outside(year.data, *dtypes.bounds(I32)), DATE)
    fails |= Failure(is_wrong, "there is no such date; try_() gives null for such rows")
    days = ops.ADD(clock.first_day_of(year.data, month.data), integers.plus(day.data, -1))
    return strict(I64, days, year, month, day, fails=fails)


@function(lambda *fields: clock.as_date(_days_since_1970(*fields)))
def make_date(year: Subject, month: Subject, day: Subject) -> Expr:
    """Return the date that has these fields. A row fails if there is no such date.

    >>> evaluate(fn.make_date("y", "m", 29), y=[2024], m=[2])
    [datetime.date(2024, 2, 29)]
    """


def _make_time(hour: Value, minute: Value, second: Value) -> Value:
    hour, minute, second = integer(hour), integer(minute), lengths.count(second)
    is_wrong = outside(hour.data, 0, 23) | outside(minute.data, 0, 59)
    low, high = (ops.like(second.data, bound) for bound in (0, 60))
    is_wrong |= ~(ops.GREATER_EQUAL(second.data, low) & ops.LESS(second.data, high))
    if second.type == F64:  # the fraction is rounded by itself, which is more accurate
        whole = ops.to(second.data, I32)
        fraction = integers.times(ops.SUBTRACT(second.data, ops.to(whole, F64)), _MICROS)
        micros = ops.to(ops.ADD(integers.times(whole, _MICROS), ops.to(_ROUND(fraction), I32)), I64)
    else:
        micros = integers.times(second.data, _MICROS)
    minutes = ops.ADD(integers.times(hour.data, 60), minute.data)
    ticks = ops.ADD(integers.times(minutes, 60 * _MICROS), micros)
    is_wrong |= outside(ticks, 0, DAY * _MICROS - 1)
    fails = Failure(is_wrong, "there is no such time of day; try_() gives null for such rows")
    return strict(TIME_US, ticks, hour, minute, second, fails=fails)


@function(_make_time)
def make_time(hour: Subject, minute: Subject, second: Subject = 0) -> Expr:
    """Return the time of day that has these fields. The second may have a fraction.

    >>> evaluate(fn.make_time("h", 30, 7.25), h=[13])
    [datetime.time(13, 30, 7, 250000)]
    """


def _make_timestamp(*fields: Value) -> Value:
    days, time_of_day = _days_since_1970(*fields[:3]), _make_time(*fields[3:])
    days = strict(I64, days.data, days, time_of_day)
    return integers.compose(days, DAY * _MICROS, time_of_day.data, pa.timestamp("us"))


@function(_make_timestamp)
def make_timestamp(
    year: Subject,
    month: Subject,
    day: Subject,
    hour: Subject = 0,
    minute: Subject = 0,
    second: Subject = 0,
) -> Expr:
    """Return the timestamp that has these fields, in microseconds and with no time zone.

    >>> evaluate(fn.make_timestamp("y", 2, 29, 13, 45, 7.5), y=[2024])
    [datetime.datetime(2024, 2, 29, 13, 45, 7, 500000)]
    """
