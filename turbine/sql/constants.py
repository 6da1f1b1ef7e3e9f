"""SQL's exact constants and intervals. Arithmetic on them is folded before they become floats."""

import calendar
import datetime as dt
import decimal
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias, TypeVar

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import WrittenNumber
from turbine.sql import typed

T = TypeVar("T")

EXACT = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_UP)  # for folding decimal constants

# The length of each unit of time, in milliseconds or, if that varies, in months.
MILLISECONDS = {
    "millisecond": 1,
    "second": 1000,
    "minute": 60_000,
    "hour": 3_600_000,
    "day": 86_400_000,
    "week": 604_800_000,
}
MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass(frozen=True)
class Interval:
    """The value of an INTERVAL constant. Months are kept apart, as their length varies."""

    months: int = 0
    milliseconds: int = 0

    def __neg__(self) -> "Interval":
        return Interval(-self.months, -self.milliseconds)


# What a piece of SQL translates to: an expression, or a constant that may still be folded.
Term: TypeAlias = Expr | int | Decimal | float | str | dt.date | Interval | list["Term"] | None


def expression(term: Term) -> Expr:
    """Convert a term to an expression."""
    if isinstance(term, Interval | list):
        what = "an interval" if isinstance(term, Interval) else "a list"
        raise ExpressionError(f"{what} is not supported here")
    return term if isinstance(term, Expr) else fn.lit(literal_of(term))


def literal_of(constant: T) -> T | WrittenNumber:
    """Return a constant as a literal. A number such as 0.1 is a float, except beside a decimal."""
    return WrittenNumber(constant, is_decimal=False) if isinstance(constant, Decimal) else constant


def is_exact(term: Term) -> bool:
    return type(term) in (int, Decimal)


def number(text: str) -> int | Decimal | float:
    """Parse a numeric literal: a float if it has an exponent, and otherwise an exact number."""
    try:
        return float(text) if "e" in text.lower() else Decimal(text) if "." in text else int(text)
    except (ValueError, decimal.InvalidOperation):
        raise ExpressionError(f"{text[:50]!r} is not a number") from None


def unit_name(unit: Term) -> str:
    """Return a unit of time in lower case and in the singular, such as `day` for `DAYS`."""
    if not isinstance(unit, str):
        raise ExpressionError("a unit of time is a constant such as 'day'")
    return unit.lower() if len(unit) < 3 else unit.lower().removesuffix("s")


def interval(count: Term, unit: Term) -> Interval:
    name = unit_name(unit)
    if not isinstance(count, str | int) or not re.fullmatch(r" *[+-]?\d{1,18} *", str(count)):
        raise ExpressionError("an interval is a whole constant and a unit, as in INTERVAL 3 DAY")
    if name not in MONTHS | MILLISECONDS:
        raise ExpressionError(f"an interval's unit is one of {', '.join(MILLISECONDS | MONTHS)}")
    return Interval(int(count) * MONTHS.get(name, 0), int(count) * MILLISECONDS.get(name, 0))


def add_interval(time: Term, by: Interval) -> Term:
    """Add an interval to a time. Months can be added only to a constant."""
    if not isinstance(time, dt.date):
        if by.months:
            raise ExpressionError("months and years can be added only to a constant date")
        return typed.move_time(expression(time), lambda t: fn.date_add(t, by.milliseconds))
    moment = time if isinstance(time, dt.datetime) else dt.datetime.combine(time, dt.time())
    year, month = divmod(moment.year * 12 + moment.month - 1 + by.months, 12)
    try:
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        return moment.replace(year, month + 1, day) + dt.timedelta(milliseconds=by.milliseconds)
    except (ValueError, OverflowError):
        raise ExpressionError(f"the interval takes {time} outside the years 1 to 9999") from None
