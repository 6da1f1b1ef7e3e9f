"""DuckDB's functions that give one part of a time, and `date_part`, which names one."""

import datetime as dt
from collections.abc import Callable

from turbine import functions as fn
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.sql import typed, typed_times
from turbine.sql.calls.registry import SYNONYMS, TRANSLATIONS, call, synonyms, translation
from turbine.sql.constants import Term, expression
from turbine.sql.intervals import unit_name

SYNONYMS["datepart"] = "date_part"
_JULIAN_DAY_OF_1970 = 2_440_588


def truncated(a: Expr, divisor: int) -> Expr:
    return a if divisor == 1 else typed.sql_divide(a, divisor)


def _ordinal(years: int) -> Callable[[Expr], Expr]:
    """Return the function that numbers periods of years. Year 1 starts period 1, and none is 0."""

    def number(time: Expr) -> Expr:
        year = fn.year(time)
        return fn.when(year > 0).then((year - 1) // years + 1).otherwise(truncated(year, years) - 1)

    return number


def _yearweek(time: Expr) -> Expr:
    year, week = fn.isoyear(time), fn.week(time)
    return year * 100 + fn.when(year > 0).then(week).otherwise(-week)


def _julian(time: Expr) -> Expr:
    local = fn.replace_time_zone(time, None)
    day = fn.cast(local, "date") - dt.date(1970, 1, 1) + _JULIAN_DAY_OF_1970
    return fn.epoch_us(fn.cast(local, "time_us")) / (86_400 * 10**6) + day


def _utc_offset(time: Expr) -> Expr:
    return fn.date_diff(fn.replace_time_zone(time, "UTC"), fn.convert_time_zone(time, "UTC"), "s")


_OF_DATES: dict[str, Callable[[Expr], Expr]] = {
    "era": lambda time: fn.cast(fn.year(time) > 0, "i64"),
    "millennium": _ordinal(1000),
    "century": _ordinal(100),
    "decade": lambda time: truncated(fn.year(time), 10),
    "isoyear": fn.isoyear,
    "quarter": lambda time: (fn.month(time) + 2) // 3,
    "yearweek": _yearweek,
    "week": fn.week,
    "dayofyear": fn.dayofyear,
    "weekday": lambda time: (fn.weekday(time) + 1) % 7,
    "isodow": lambda time: fn.weekday(time) + 1,
    "julian": _julian,
    "timezone_hour": lambda time: truncated(_utc_offset(time), 3600),
    "timezone_minute": lambda time: fn.remainder(truncated(_utc_offset(time), 60), 60),
    "dayname": fn.dayname,
    "monthname": fn.monthname,
    "last_day": fn.last_day,
    "days_in_month": lambda time: fn.day(fn.last_day(time)),
}
# These also take times of day or intervals.
_OF_ANY_TIME: dict[str, Callable[[Expr], Expr]] = {
    **{f.__name__: f for f in (fn.year, fn.month, fn.day, fn.hour, fn.minute, fn.second)},
    "millisecond": lambda time: fn.second(time) * 10**3 + fn.millisecond(time),
    "microsecond": lambda time: fn.second(time) * 10**6 + fn.microsecond(time),
    "nanosecond": lambda time: fn.second(time) * 10**9 + fn.nanosecond(time),
    **{f.__name__: f for f in (fn.epoch, fn.epoch_us, fn.epoch_ns)},
}
_PARTS = [*_OF_DATES, *_OF_ANY_TIME, "timezone"]


def _checking(
    check: Callable[[Expr], Expr], part: Callable[[Expr], Expr]
) -> Callable[[Term], Term]:
    return lambda a: part(check(expression(a)))


for _check, _parts in (
    (typed_times.sql_finite_time, _OF_DATES),
    (typed_times.sql_finite, _OF_ANY_TIME),
):
    TRANSLATIONS.update({name: _checking(_check, part) for name, part in _parts.items()})


@translation
def timezone(first: Term, *rest: Term) -> Term:
    """Give a time's offset from UTC, or with a zone before the time, do as AT TIME ZONE does."""
    if not rest:
        return _utc_offset(typed_times.sql_finite_time(expression(first)))
    if len(rest) > 1 or not isinstance(first, str):
        raise ExpressionError("a time zone is constant text, as in timezone('Asia/Tokyo', t)")
    return typed_times.sql_at_time_zone(expression(rest[0]), first)


@translation
def date_part(part: Term, a: Term) -> Term:
    name = synonyms().get(unit_name(part), unit_name(part))
    if name not in _PARTS:
        raise ExpressionError(f"cannot extract {part!r}; {suggest(name, _PARTS, 'parts')}")
    return call(name, [a], {})
