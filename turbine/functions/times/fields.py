"""Functions that give one field of a time, such as its year or its hour.

An integer is read as epoch milliseconds in UTC, and a timestamp with a zone in its local time.
"""

from collections.abc import Callable
from typing import Any

from turbine import dtypes
from turbine.dtypes import I64, INTERVAL, STR, DType
from turbine.expr import Expr, Subject, function
from turbine.functions.times import clock, intervals
from turbine.functions.times.clock import Clock
from turbine.functions.times.formats import MONTHS, WEEKDAYS
from turbine.functions.types.promotion import time
from turbine.ir import ops
from turbine.ir.ops import Op
from turbine.ir.text import Fused, kernel_function, prepared, text_at_index, text_table
from turbine.ir.values import Value, strict

__all__ = [
    "day",
    "dayname",
    "dayofyear",
    "hour",
    "isoyear",
    "last_day",
    "microsecond",
    "millisecond",
    "minute",
    "month",
    "monthname",
    "nanosecond",
    "quarter",
    "second",
    "week",
    "weekday",
    "year",
]

Rule = Callable[[Value], Value]


def _field(read: Callable[[Any], Op], also: Callable[[DType], bool] = lambda _: False) -> Rule:
    """Return the rule of a function that reads one field of a `Clock`.

    For the types that it `also` accepts, it reads the same field of `intervals.Fields`.
    """

    def rule(a: Value) -> Value:
        if also(a.type):
            return strict(I64, read(intervals.Fields(a)), a)
        a = time(a)
        return strict(I64, read(Clock(a)), a)

    return rule


@function(_field(lambda t: t.year, INTERVAL.equals))
def year(a: Subject) -> Expr:
    """Return the year of a date or timestamp.

    >>> evaluate(fn.year("ms"), ms=[0, -1])
    [1970, 1969]
    """


@function(_field(lambda t: t.iso_year))
def isoyear(a: Subject) -> Expr:
    """Return the year that a time's `week` belongs to.

    >>> evaluate(fn.isoyear("d"), d=[date(2021, 1, 3), date(2021, 1, 4)])
    [2020, 2021]
    """


@function(_field(lambda t: clock.quarter_of(t.days)))
def quarter(a: Subject) -> Expr:
    """Return the quarter of the year, from 1 to 4.

    >>> evaluate(fn.quarter("d"), d=[date(2024, 3, 31), date(2024, 4, 1)])
    [1, 2]
    """


@function(_field(lambda t: t.month, INTERVAL.equals))
def month(a: Subject) -> Expr:
    """Return the month, from 1 to 12.

    >>> evaluate(fn.month("d"), d=[date(2024, 2, 29)])
    [2]
    """


@function(_field(lambda t: t.iso_week), sql_names=("weekofyear",))
def week(a: Subject) -> Expr:
    """Return the ISO 8601 week, from 1 to 53. Weeks start on Monday, and week 1 has 4 January.

    >>> evaluate(fn.week("d"), d=[date(2021, 1, 3), date(2021, 1, 4)])
    [53, 1]
    """


@function(_field(lambda t: t.day, intervals.is_length), sql_names=("dayofmonth",))
def day(a: Subject) -> Expr:
    """Return the day of the month, from 1 to 31, or the whole days of a duration.

    >>> evaluate(fn.day("d"), d=[date(2024, 2, 29)])
    [29]
    """


@function(_field(lambda t: t.day_of_year), sql_names=("doy",))
def dayofyear(a: Subject) -> Expr:
    """Return the day of the year, from 1 to 366.

    >>> evaluate(fn.dayofyear("d"), d=[date(2024, 3, 1)])
    [61]
    """


@function(_field(lambda t: clock.weekday_of(t.days)), sql_names=("dayofweek", "dow"))
def weekday(a: Subject) -> Expr:
    """Return the day of the week, where Monday is 0.

    >>> evaluate(fn.weekday("d"), d=[date(2024, 1, 1), date(2024, 1, 7)])
    [0, 6]
    """


@function(_field(lambda t: t.hour, dtypes.is_dateless))
def hour(a: Subject) -> Expr:
    """Return the hour, from 0 to 23.

    This and the smaller fields also take a time of day, or a duration, whose sign they have.

    >>> evaluate(fn.hour("t"), t=[datetime(2024, 2, 29, 13, 45, 7)])
    [13]
    """


@function(_field(lambda t: t.minute, dtypes.is_dateless))
def minute(a: Subject) -> Expr:
    """Return the minute, from 0 to 59.

    >>> evaluate(fn.minute("t"), t=[datetime(2024, 2, 29, 13, 45, 7)])
    [45]
    """


@function(_field(lambda t: t.second, dtypes.is_dateless))
def second(a: Subject) -> Expr:
    """Return the whole second, from 0 to 59.

    >>> evaluate(fn.second("t"), t=[datetime(2024, 2, 29, 13, 45, 7, 900_000)])
    [7]
    """


@function(_field(lambda t: t.fraction("ms"), dtypes.is_dateless))
def millisecond(a: Subject) -> Expr:
    """Return the milliseconds since the last whole second, from 0 to 999.

    >>> evaluate(fn.millisecond("t"), t=[datetime(2024, 2, 29, 13, 45, 7, 900_500)])
    [900]
    """


@function(_field(lambda t: t.fraction("us"), dtypes.is_dateless))
def microsecond(a: Subject) -> Expr:
    """Return the microseconds since the last whole second, from 0 to 999,999.

    >>> evaluate(fn.microsecond("t"), t=[datetime(2024, 2, 29, 13, 45, 7, 900_500)])
    [900500]
    """


@function(_field(lambda t: t.fraction("ns"), dtypes.is_dateless))
def nanosecond(a: Subject) -> Expr:
    """Return the nanoseconds since the last whole second, from 0 to 999,999,999.

    >>> evaluate(fn.nanosecond("t"), t=[datetime(2024, 2, 29, 13, 45, 7, 900_500)])
    [900500000]
    """


@kernel_function(cost=3)
def _name_at(index: Fused, names: tuple[str, ...]) -> Fused:
    return Fused(text_at_index(index.data, prepared(text_table, *names)), index.valid)


def _name(number: Rule, names: tuple[str, ...]) -> Rule:
    """Return the rule of a function that gives the name of a field's number."""

    def rule(a: Value) -> Value:
        index = number(a)
        text = _name_at(STR, ops.pack(I64, index.data, index.valid), options=(names,))
        return Value(STR, text, index.valid, index.failure)

    return rule


@function(_name(_field(lambda t: clock.weekday_of(t.days)), WEEKDAYS))
def dayname(a: Subject) -> Expr:
    """Return the English name of the day of the week.

    >>> evaluate(fn.dayname("d"), d=[date(2024, 1, 1)])
    ['Monday']
    """


@function(_name(_field(lambda t: t.month), ("", *MONTHS)))
def monthname(a: Subject) -> Expr:
    """Return the English name of the month.

    >>> evaluate(fn.monthname("d"), d=[date(2024, 1, 1)])
    ['January']
    """


def _last_day(a: Value) -> Value:
    days = _field(lambda t: ops.ADD(t.days, clock.days_left_in_month(t.days)))(a)
    return clock.as_date(days)


@function(_last_day)
def last_day(a: Subject) -> Expr:
    """Return the last day of a time's month, as a date.

    >>> evaluate(fn.last_day("t"), t=[datetime(2024, 2, 10, 12)])
    [datetime.date(2024, 2, 29)]
    """
