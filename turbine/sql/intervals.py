"""SQL's intervals. A constant one is kept apart from expressions, so that it can be folded."""

import calendar
import datetime as dt
import operator
from dataclasses import astuple, dataclass

from turbine import functions as fn
from turbine.dtypes import INTERVAL
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.functions.times import interval_text
from turbine.native.times.units import UNIT_NAMES, UNITS


@dataclass(frozen=True)
class Interval:
    """The value of an INTERVAL constant."""

    months: int = 0
    days: int = 0
    microseconds: int = 0

    @classmethod
    def of(cls, count: int, unit: str) -> "Interval":
        """Return a whole number of a unit, given the unit's main name."""
        _, months, days, seconds, per_second = UNITS[unit]
        return cls(count * months, count * days, count * seconds * 10**6 // per_second)

    @classmethod
    def parse(cls, text: str) -> "Interval":
        if (parts := interval_text.read_constant(text, INTERVAL)) is None:
            raise ExpressionError(
                f"{text[:50]!r} is not an interval; write one like INTERVAL 3 DAY or "
                "INTERVAL '1 hour 30 minutes'"
            )
        return cls(*parts)

    def __neg__(self) -> "Interval":
        return Interval(-self.months, -self.days, -self.microseconds)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(*map(operator.add, astuple(self), astuple(other)))

    @property
    def clock_part(self) -> dt.timedelta:
        if abs(self.microseconds) >= 2**63:
            raise ExpressionError("the interval overflows; write so long a one in days or years")
        return dt.timedelta(microseconds=self.microseconds)

    def as_expression(self) -> Expr:
        return fn.interval(self.months, self.days, self.clock_part)

    def after(self, time: dt.date) -> dt.datetime:
        """Add this interval to a constant."""
        moment = time if isinstance(time, dt.datetime) else dt.datetime.combine(time, dt.time())
        year, month = divmod(moment.year * 12 + moment.month - 1 + self.months, 12)
        try:
            day = min(moment.day, calendar.monthrange(year, month + 1)[1])
            return moment.replace(year, month + 1, day) + dt.timedelta(self.days) + self.clock_part
        except (ValueError, OverflowError):
            raise ExpressionError(
                f"the interval takes {time} outside the years 1 to 9999"
            ) from None


def unit_name(unit: object) -> str:
    """Return the main name of a unit or a part of a time, such as `day` for `DAYS`."""
    if not isinstance(unit, str):
        raise ExpressionError("a unit of time is a constant such as 'day'")
    return UNIT_NAMES.get(unit.lower(), unit.lower())


def interval_unit(unit: object) -> str:
    """Return the main name of a unit that an interval can count. They end at microseconds."""
    if (name := unit_name(unit)) not in UNITS or name == "nanosecond":
        raise ExpressionError(
            f"{unit!r} is not a unit of an interval; those go from microsecond to millennium"
        )
    return name


def counted(count: Expr, unit: str) -> Expr:
    """Return the interval of so many units. Only seconds and milliseconds keep a fraction."""
    if unit in ("second", "millisecond"):
        return fn.interval(duration=fn.duration(count, "s" if unit == "second" else "ms"))
    whole, one = fn.cast(count, "i64"), Interval.of(1, unit)
    if one.microseconds:
        return fn.interval(duration=fn.duration(whole, unit))  # type: ignore[arg-type]
    if one.months:
        return fn.interval(months=whole if one.months == 1 else whole * one.months)
    return fn.interval(days=whole if one.days == 1 else whole * one.days)
