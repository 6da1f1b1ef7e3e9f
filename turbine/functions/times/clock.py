"""Calendar arithmetic: the year, month, hour and other fields of a date or timestamp.

Most primitives take days since 1970, of which even 2**63 seconds are fewer than 2**47. `Clock`
builds the ops for a value in its own time zone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DATE, I32, I64, TICKS_PER_SECOND, U32, DType
from turbine.forking import cached_property
from turbine.functions.numbers.division import divide_small, floor_by, modulo_by
from turbine.functions.numbers.integers import checked, outside, overflow, plus, scaled, times
from turbine.functions.times import zones
from turbine.ir import ops
from turbine.ir.ops import Op, Primitive, primitive
from turbine.ir.values import Value, strict
from turbine.native.times.days import DAY, MARCH_OF_YEAR_0

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

Unit: TypeAlias = Literal["s", "ms", "us", "ns"]
SHORT_UNITS = {"second": "s", "millisecond": "ms", "microsecond": "us", "nanosecond": "ns"}

NANOS = 10**9
ERA = 146_097  # days in 400 years
_MONTHS_IN_ERA = 4800


class _MarchYear(NamedTuple):
    """A date in a calendar whose years start in March, which puts the leap day last."""

    era: Lanes  # a period of 400 years
    year_of_era: Lanes
    day: Lanes  # the days since 1 March

    @property
    def month(self) -> Lanes:
        return (5 * self.day + 2) // 153  # March is 0

    @property
    def is_after_new_year(self) -> Lanes:
        """Whether the date is in January or February, and so in the next calendar year."""
        return self.day >= 306

    @property
    def days_into_month(self) -> Lanes:
        return self.day - _days_before(self.month)

    @property
    def month_of_era(self) -> Lanes:
        return 12 * self.year_of_era + self.month


def _days_before(month: Lanes) -> Lanes:
    """Return the days from 1 March to the start of a month, where March is 0."""
    return (153 * month + 2) // 5


def _is_leap(year_of_era: Lanes) -> Lanes:
    return (year_of_era % 4 == 0) & ((year_of_era % 100 != 0) | (year_of_era % 400 == 0))


def _month_in_era(month_of_era: Lanes) -> tuple[Lanes, Lanes]:
    """Return the days from the start of an era to one of its months, and that month's length."""
    year, month = month_of_era // 12, month_of_era % 12
    start = 365 * year + year // 4 - year // 100 + _days_before(month)
    february = 28 + _is_leap(year + 1).to(U32)
    return start, (month == 11).select(february, _days_before(month + 1) - _days_before(month))


def _march_year(days: Lanes) -> _MarchYear:
    """Convert days since 1970 to a date in the calendar whose years start in March."""
    era, day_of_era = divide_small(days - MARCH_OF_YEAR_0, days.like(ERA))
    # Within an era all fits 32 bits, where dividing by constants vectorises.
    quarters = 4 * day_of_era.to(U32) + 3
    century, quarters = quarters // ERA, (quarters % ERA) | 3
    return _MarchYear(era, 100 * century + quarters // 1461, (quarters % 1461) >> 2)


@primitive()
def year_of(days: Lanes) -> Lanes:
    date = _march_year(days)
    return date.era.times_narrow(400) + (date.year_of_era + date.is_after_new_year.to(U32)).to(I64)


@primitive()
def month_of(days: Lanes) -> Lanes:
    date = _march_year(days)
    return date.is_after_new_year.select(date.month - 9, date.month + 3).to(I64)


@primitive()
def quarter_of(days: Lanes) -> Lanes:
    return ((_march_year(days).month + 2) // 3 % 4 + 1).to(I64)


@primitive()
def day_of(days: Lanes) -> Lanes:
    return (_march_year(days).days_into_month + 1).to(I64)


@primitive()
def days_into_year(days: Lanes) -> Lanes:
    """Return the number of days since 1 January."""
    date = _march_year(days)
    is_leap = _is_leap(date.year_of_era)
    return date.is_after_new_year.select(date.day - 306, date.day + 59 + is_leap.to(U32)).to(I64)


@primitive()
def days_into_quarter(days: Lanes) -> Lanes:
    """Return the number of days since the first day of the quarter."""
    date = _march_year(days)
    first_month = (date.month - 1) // 3 * 3 + 1  # April is 1; March goes with January
    since_first = (date.day - _days_before(first_month)).to(I64)
    return (date.month < 1).select(days_into_year.body(days), since_first)


@primitive()
def days_left_in_month(days: Lanes) -> Lanes:
    date = _march_year(days)
    _, length = _month_in_era(date.month_of_era)
    return (length - 1 - date.days_into_month).to(I64)


@primitive()
def days_in_months(days: Lanes, months: Lanes) -> Lanes:
    """Return the days from a date to the same day some months later, or to that month's last."""
    date = _march_year(days)
    eras, month = divide_small(date.month_of_era.to(I64) + months, days.like(_MONTHS_IN_ERA))
    start, length = _month_in_era(month.to(U32))
    day = (date.days_into_month < length).select(date.days_into_month, length - 1)
    own = 365 * date.year_of_era + date.year_of_era // 4 - date.year_of_era // 100 + date.day
    return eras.times_narrow(ERA) + (start + day - own).bits_as(I32).to(I64)


def _split_months(year: Lanes, month: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return a month's era, its first day in that era and its length. January is 1."""
    era, in_era = divide_small(12 * year + month - 3, year.like(_MONTHS_IN_ERA))
    start, length = _month_in_era(in_era.to(U32))
    return era, start.to(I64), length.to(I64)


@primitive()
def first_day_of(year: Lanes, month: Lanes) -> Lanes:
    """Return the days since 1970 of a month's first day."""
    era, start, _ = _split_months(year, month)
    return era.times_narrow(ERA) + start + MARCH_OF_YEAR_0


@primitive()
def length_of(year: Lanes, month: Lanes) -> Lanes:
    """Return the number of days in a month."""
    return _split_months(year, month)[2]


@primitive()
def weekday_of(days: Lanes) -> Lanes:
    """Return the day of the week, where Monday is 0."""
    return divide_small(days + 3, days.like(7))[1]


def _thursday_of(days: Op) -> Op:
    """Return the Thursday of a day's week, which decides the year that an ISO week belongs to."""
    return ops.SUBTRACT(plus(days, 3), weekday_of(days))


def iso_week_of(days: Op) -> Op:
    return plus(floor_by(days_into_year(_thursday_of(days)), 7), 1)


@primitive()
def _hour_of(second_of_day: Lanes) -> Lanes:
    return (second_of_day.to(U32) // 3600).to(I64)


@primitive()
def _minute_of(second_of_day: Lanes) -> Lanes:
    return (second_of_day.to(U32) // 60 % 60).to(I64)


@primitive()
def _second_of(second_of_day: Lanes) -> Lanes:
    return (second_of_day.to(U32) % 60).to(I64)


class Clock:
    """The fields of a date or timestamp in its own time zone, each as an i64 op."""

    def __init__(self, time: Value) -> None:
        self._ticks = ops.to(time.data, I64)
        self._is_date = time.type == DATE
        self._per_second = 1 if self._is_date else TICKS_PER_SECOND[time.type.unit]
        self.zone: str | None = getattr(time.type, "tz", None)

    @cached_property
    def seconds(self) -> Op:
        """The whole seconds since the epoch, in UTC."""
        return times(self._ticks, DAY) if self._is_date else floor_by(self._ticks, self._per_second)

    def fraction(self, unit: str) -> Op:
        """Return the whole units since the last whole second."""
        ticks, wanted = modulo_by(self._ticks, self._per_second), TICKS_PER_SECOND[unit]
        if wanted < self._per_second:
            return floor_by(ticks, self._per_second // wanted)
        return times(ticks, wanted // self._per_second)

    @property
    def nanos(self) -> Op:
        return self.fraction("ns")

    @cached_property
    def offset(self) -> Op:
        """The seconds by which local time is ahead of UTC."""
        return zones.offset_at(self.seconds, self.zone)

    @cached_property
    def days(self) -> Op:
        """The local date, in days since 1970."""
        if zones.fixed_offset(self.zone) == 0:
            return self._ticks if self._is_date else floor_by(self._ticks, DAY * self._per_second)
        # Adding the offset to the seconds since the epoch could overflow.
        return ops.ADD(floor_by(self.seconds, DAY), floor_by(self._since_utc_midnight, DAY))

    @cached_property
    def second_of_day(self) -> Op:
        if zones.fixed_offset(self.zone) != 0:
            return modulo_by(self._since_utc_midnight, DAY)
        per_day = 1 if self._is_date else DAY * self._per_second
        return floor_by(modulo_by(self._ticks, per_day), self._per_second)

    @cached_property
    def _since_utc_midnight(self) -> Op:
        """The local time of day on the date in UTC. It may be negative, or more than a day."""
        return ops.ADD(modulo_by(self.seconds, DAY), self.offset)

    @property
    def year(self) -> Op:
        return year_of(self.days)

    @property
    def month(self) -> Op:
        return month_of(self.days)

    @property
    def day(self) -> Op:
        return day_of(self.days)

    @property
    def day_of_year(self) -> Op:
        return plus(days_into_year(self.days), 1)

    @property
    def iso_year(self) -> Op:
        return year_of(_thursday_of(self.days))

    @property
    def iso_week(self) -> Op:
        return iso_week_of(self.days)

    @property
    def hour(self) -> Op:
        return _hour_of(self.second_of_day)

    @property
    def minute(self) -> Op:
        return _minute_of(self.second_of_day)

    @property
    def second(self) -> Op:
        return _second_of(self.second_of_day)


def as_date(days: Value) -> Value:
    """Convert an i64 count of days since 1970 to a date."""
    too_far = overflow(outside(days.data, *dtypes.bounds(I32)), DATE)
    return strict(DATE, ops.to(days.data, I32), days, fails=too_far)


def rescale(ticks: Value, unit: str, dtype: DType) -> Value:
    """Convert a count of some unit since the epoch to a timestamp type, rounding down."""
    have, want = TICKS_PER_SECOND[unit], TICKS_PER_SECOND[dtype.unit]
    if want > have:
        return scaled(ticks, want // have, dtype)
    return strict(dtype, floor_by(ticks.data, have // want), ticks)


def from_wall_clock(seconds: Value, zone: str | None) -> Value:
    """Convert seconds in a zone's local time to seconds in UTC."""
    if zones.fixed_offset(zone) == 0:
        return seconds
    offset = zones.offset_at(seconds.data, zone, wall_clock=True)
    return checked(ops.SUBTRACT, seconds, Value(I64, offset))


def midnight(days: Value, dtype: DType) -> Value:
    """Return the start of each local day as a timestamp."""
    return rescale(from_wall_clock(scaled(days, DAY, dtype), dtype.tz), "s", dtype)


def _shifted(operation: Primitive, time: Value, seconds: Op, zone: str | None) -> Value:
    """Add an offset to a timestamp or subtract it, and give the result another zone."""
    dtype = pa.timestamp(time.type.unit, zone)
    if seconds is ops.literal(0, I64):
        return strict(dtype, time.data, time)
    ticks = Value(I64, times(seconds, TICKS_PER_SECOND[dtype.unit]))
    return checked(operation, strict(dtype, time.data, time), ticks)


def without_zone(time: Value) -> Value:
    """Return the local time of a timestamp, as a timestamp that has no zone."""
    return _shifted(ops.ADD, time, Clock(time).offset, None)


def in_zone(time: Value, zone: str | None, *, later: bool) -> Value:
    """Read a timestamp that has no zone as local time. `later` chooses between repeated times."""
    offset = zones.offset_at(Clock(time).seconds, zone, wall_clock=True, later=later)
    return _shifted(ops.SUBTRACT, time, offset, zone)
