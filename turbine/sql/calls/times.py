"""DuckDB's functions that make, round, format and parse dates and times."""

import datetime as dt
import re
from typing import Any

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.functions.times.formats import tokens
from turbine.sql import typed, typed_times
from turbine.sql.calls.registry import SYNONYMS, constant_text, translation
from turbine.sql.constants import Term, expression
from turbine.sql.intervals import unit_name

SYNONYMS.update(
    dict.fromkeys(("current_timestamp", "get_current_timestamp", "transaction_timestamp"), "now"),
    current_date="today",
    current_localtimestamp="localtimestamp",
)


@translation
def today() -> Term:
    return fn.cast(fn.now(), "date")


@translation
def localtimestamp() -> Term:
    return fn.replace_time_zone(fn.now(), None)


@translation
def date(a: Term) -> Term:
    return typed.sql_cast(expression(a), "date")


@translation
def epoch_ms(a: Term) -> Term:
    return typed_times.sql_epoch_ms(expression(a))


@translation
def make_date(*args: Term) -> Term:
    if len(args) == 1:
        return fn.add_days(dt.date(1970, 1, 1), expression(args[0]))
    return fn.make_date(*map(expression, args))


@translation
def make_timestamp(*args: Term) -> Term:
    if len(args) == 1:
        return fn.from_epoch(expression(args[0]), "us")
    return fn.make_timestamp(*map(expression, args))


@translation
def make_timestamp_ms(count: Term) -> Term:
    return fn.cast(fn.from_epoch(expression(count), "ms"), "ts_us")


@translation
def make_timestamp_ns(count: Term) -> Term:
    return fn.from_epoch(expression(count), "ns")


@translation
def is_finite(a: Term) -> Term:
    return fn.is_finite(typed_times.sql_infinity_as_float(expression(a)))


@translation
def date_trunc(unit: Term, a: Term) -> Term:
    if not isinstance(unit, str):
        raise ExpressionError("in SQL the unit comes first, as in date_trunc('day', t)")
    # The abbreviations that `fn.date_trunc` has are kept, as stored state may be keyed by them.
    period: Any = unit.lower() if unit.lower() in ("s", "ms", "us") else unit_name(unit)
    return typed_times.move_time(expression(a), lambda t: fn.date_trunc(fn.date_add(t, 0), period))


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
    return fn.format_ts(
        typed_times.sql_keep_infinite(typed_times.sql_finite_time(expression(a)), expression(a)),
        text,
    )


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
