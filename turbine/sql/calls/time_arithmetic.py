"""DuckDB's intervals, and its functions that add them to times or count what lies between two."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any, cast

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.native.times.units import UNITS
from turbine.sql import intervals, typed_times
from turbine.sql.calls.registry import SYNONYMS, TRANSLATIONS, translation
from turbine.sql.calls.time_parts import truncated
from turbine.sql.constants import Term, expression
from turbine.sql.intervals import Interval, interval_unit, unit_name

SYNONYMS["datesub"] = "date_sub"


def interval(count: Term, unit: str, *, keeps_fraction: bool = False) -> Term:
    """Translate INTERVAL. `keeps_fraction` is for a count and a unit in one string."""
    if isinstance(count, str) and not unit:
        return Interval.parse(f"{count} seconds" if re.fullmatch(r"[-\d. ]+", count) else count)
    name = interval_unit(unit or "second")
    if isinstance(count, str):
        if not (number := re.fullmatch(r" *([+-]?\d{1,18})(\.\d+)? *", count)):
            raise ExpressionError("an interval is a number and a unit, as in INTERVAL 3 DAY")
        if number[2] and (keeps_fraction or name in ("second", "millisecond")):
            return Interval.parse(f"{count} {name}")
        count = int(number[1])
    if type(count) is int:
        return Interval.of(count, name)
    return intervals.counted(expression(count), name)


def _counting(unit: str) -> Callable[[Term], Term]:
    return lambda count: interval(count, unit)


for _name, _unit in UNITS.items():
    if _name != "nanosecond":
        TRANSLATIONS[f"to_{_unit.other_names.split()[0]}"] = _counting(_name)


def add_interval(time: Term, by: Interval) -> Term:
    if isinstance(time, dt.date):
        return by.after(time)
    if isinstance(time, Interval):
        return time + by
    return typed_times.sql_add_interval(expression(time), by.months, by.days, by.clock_part)


@translation
def date_add(a: Term, by: Term) -> Term:
    return add_interval(a, by) if isinstance(by, Interval) else expression(a) + expression(by)


def _unit_first(function: str, unit: Term) -> str:
    if not isinstance(unit, str):
        raise ExpressionError(
            f"in SQL the unit comes first, as in {function}('second', start, end)"
        )
    if (name := unit_name(unit)) == "nanosecond" or name not in (*UNITS, "isoyear"):
        raise ExpressionError(f"{function} does not count in {unit!r}")
    return name


def _as_timestamps(*terms: Term) -> list[Expr]:
    return [typed_times.sql_finite(expression(term), True) for term in terms]


def _months(time: Expr) -> Expr:
    return fn.year(time) * 12 + fn.month(time) - 1


def _date(time: Expr) -> Expr:
    return fn.cast(time, "date")


def _number_of_period(time: Expr, unit: str) -> Expr:
    """Return a number that goes up by one at each boundary of a unit."""
    if unit in ("isoyear", "microsecond"):
        return fn.isoyear(time) if unit == "isoyear" else fn.epoch_us(time)
    one = Interval.of(1, unit)
    if one.months:
        return (
            _months(time) // one.months
            if one.months <= 12
            else truncated(fn.year(time), one.months // 12)
        )
    instant, period = fn.date_add(time, 0), cast(Any, unit)  # adding zero makes a date a timestamp
    if one.days:
        return fn.epoch_ms(_date(instant)) // 86_400_000
    return fn.epoch_ms(fn.date_trunc(instant, period)) // (one.microseconds // 1000)


@translation
def date_diff(unit: Term, start: Term, end: Term) -> Term:
    """Count the boundaries of a unit that lie between two times. A week is seven of a day."""
    name = _unit_first("date_diff", unit)
    first, last = (_number_of_period(time, name) for time in _as_timestamps(start, end))
    return truncated(last - first, 7 if name == "week" else 1)


def _forward(measure: Callable[[Expr, Expr], Expr], start: Expr, end: Expr) -> Expr:
    """Measure from the earlier time to the later, and give the result the sign of the step."""
    sign = fn.when(end < start).then(-1).otherwise(1)
    return measure(fn.min2(start, end), fn.max2(start, end)) * sign


def _whole_months(start: Expr, end: Expr) -> Expr:
    months = _months(end) - _months(start)
    return months - fn.cast(fn.add_months(start, months) > end, "i64")


def _whole_days(start: Expr, end: Expr) -> Expr:
    days = _date(end) - _date(start)
    return days - fn.cast(fn.add_days(start, days) > end, "i64")


@translation
def date_sub(unit: Term, start: Term, end: Term) -> Term:
    """Count the whole units between two times."""
    name, (first, last) = _unit_first("date_sub", unit), _as_timestamps(start, end)
    one = Interval.of(1, "year" if name == "isoyear" else name)
    if one.microseconds:
        return truncated(fn.date_diff(last, first, "us"), one.microseconds)
    count = _forward(_whole_months if one.months else _whole_days, first, last)
    return truncated(count, one.months or one.days)


def _age(start: Expr, end: Expr) -> Expr:
    """Subtract field by field, borrowing days from the month of the start."""
    clock_part = fn.cast(end, "time_us") - fn.cast(start, "time_us")
    days = fn.day(end) - fn.day(start) - fn.cast(clock_part < dt.timedelta(0), "i64")
    borrowed = fn.cast(days < 0, "i64")
    return fn.interval(
        _months(end) - _months(start) - borrowed,
        days + borrowed * fn.day(fn.last_day(start)),
        clock_part % dt.timedelta(days=1),
    )


@translation
def age(first: Term, *rest: Term) -> Term:
    if len(rest) > 1:
        raise ExpressionError("age() takes an end and a start, or just a start")
    terms = (first, *rest) if rest else (_date(fn.now()), first)
    end, start = (fn.date_add(typed_times.sql_finite_time(expression(t)), 0) for t in terms)
    return _forward(_age, start, end)


@translation
def time_bucket(width: Term, a: Term, *more: Term) -> Term:
    """Bucket a time. A third argument is an origin, an interval to shift by, or a time zone."""
    if len(more) > 1:
        raise ExpressionError("time_bucket() takes a width, a time, and an origin, offset or zone")
    third = more[0] if more else None
    if isinstance(third, Interval):
        return add_interval(time_bucket(width, add_interval(a, -third)), third)
    zone = third if isinstance(third, str) else None
    origin = fn.lit(None, "date") if more and third is None else None if zone else expression(third)
    return typed_times.sql_time_bucket(expression(a), expression(width), origin, zone)
