"""DuckDB's functions of dates and times."""

import re
from collections.abc import Callable
from typing import Any

from turbine import functions as fn
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.functions.times.formats import tokens
from turbine.sql import constants, typed
from turbine.sql.calls.registry import (
    SYNONYMS,
    TRANSLATIONS,
    call,
    constant_text,
    synonyms,
    translation,
)
from turbine.sql.constants import MILLISECONDS, MONTHS, Interval, Term, expression, unit_name

SYNONYMS["datepart"] = "date_part"


@translation
def epoch_ms(a: Term) -> Term:
    return typed.sql_epoch_ms(expression(a))


def _time(term: Term) -> Expr:
    return typed.sql_finite_time(expression(term))


def _of_time(part: Callable[[Expr], Expr]) -> Callable[[Term], Term]:
    return lambda a: part(_time(a))


for _part in (fn.year, fn.month, fn.day, fn.hour, fn.minute, fn.second):
    TRANSLATIONS[_part.__name__] = _of_time(_part)


@translation
def weekday(a: Term) -> Term:
    return (fn.weekday(_time(a)) + 1) % 7


@translation
def isodow(a: Term) -> Term:
    return fn.weekday(_time(a)) + 1


@translation
def quarter(a: Term) -> Term:
    return (fn.month(_time(a)) + 2) // 3


_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "second", "weekday", "isodow")


@translation
def date_part(part: Term, a: Term) -> Term:
    name = synonyms().get(unit_name(part), unit_name(part))
    if name not in _PARTS:
        raise ExpressionError(f"cannot extract {part!r}; {suggest(name, _PARTS, 'parts')}")
    return call(name, [a], {})


@translation
def date_trunc(unit: Term, a: Term) -> Term:
    if not isinstance(unit, str):
        raise ExpressionError("in SQL the unit comes first, as in date_trunc('day', t)")
    period: Any = unit_name(unit)
    return typed.move_time(expression(a), lambda time: fn.date_trunc(fn.date_add(time, 0), period))


@translation
def date_add(a: Term, by: Term) -> Term:
    if isinstance(by, Interval):
        return constants.add_interval(a, by)
    raise ExpressionError("in SQL, add an interval, as in date_add(t, INTERVAL 5 MINUTE)")


@translation
def date_diff(unit: Term, start: Term, end: Term) -> Term:
    """Count the boundaries of a unit that lie between two times."""
    if not isinstance(unit, str):
        raise ExpressionError("in SQL the unit comes first, as in date_diff('second', start, end)")
    name = unit_name(unit)

    def count(time: Expr) -> Expr:
        if name in MONTHS:
            return (fn.year(time) * 12 + fn.month(time) - 1) // MONTHS[name]
        instant = fn.date_add(time, 0)  # adding zero turns a date into a timestamp
        floor = fn.cast(instant, "date") if name == "day" else fn.date_trunc(instant, name)  # type: ignore[arg-type]
        return fn.epoch_ms(floor) // MILLISECONDS[name]

    if name not in MONTHS | MILLISECONDS or name == "week":
        raise ExpressionError(f"date_diff does not count in {unit!r}")
    return count(_time(end)) - count(_time(start))


def _shared_format(fmt: Term) -> str:
    """Return a time format, after checking that DuckDB and Python read its directives alike."""
    text = constant_text(fmt, "the format")
    if clash := re.search(r"%[cxXn]", text.replace("%%", "")):
        raise ExpressionError(f"{clash[0]} is not supported in SQL; spell it out")
    return text


@translation
def strftime(a: Term, fmt: Term) -> Term:
    text = _shared_format(fmt)
    if zone := next((token for token in tokens(text) if token in ("%z", "%Z")), None):
        raise ExpressionError(
            f"{zone} is not supported in strftime; format_ts writes %z as +0100 and %Z as CET"
        )
    return fn.format_ts(typed.sql_keep_infinite(_time(a), expression(a)), text)


@translation
def strptime(a: Term, fmt: Term) -> Term:
    return fn.parse_ts(expression(a), _shared_format(fmt), "us")


@translation
def try_strptime(a: Term, fmt: Term) -> Term:
    text = _shared_format(fmt)
    if "%Z" in tokens(text):
        raise ExpressionError(
            "%Z is not supported in try_strptime; parse_ts_or_null reads UTC and GMT, and gives "
            "null for other zones"
        )
    return fn.parse_ts_or_null(expression(a), text, "us")
