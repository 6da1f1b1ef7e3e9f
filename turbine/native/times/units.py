"""The units that an interval is written in, with their lengths and their spellings."""

from typing import NamedTuple


class TimeUnit(NamedTuple):
    """A unit of so many months, of so many days, or of `seconds / per_second` seconds."""

    other_names: str
    months: int = 0
    days: int = 0
    seconds: int = 0
    per_second: int = 1


# The parser searches them in this order, so the usual ones come first.
UNITS = {
    "day": TimeUnit("days d", days=1),
    "hour": TimeUnit("hours h hr hrs", seconds=3600),
    "minute": TimeUnit("minutes m min mins", seconds=60),
    "second": TimeUnit("seconds s sec secs", seconds=1),
    "week": TimeUnit("weeks w", days=7),
    "month": TimeUnit("months mon mons", months=1),
    "year": TimeUnit("years y yr yrs", months=12),
    "millisecond": TimeUnit("milliseconds ms msec msecs msecond mseconds", 0, 0, 1, 10**3),
    "microsecond": TimeUnit("microseconds us usec usecs usecond useconds", 0, 0, 1, 10**6),
    "nanosecond": TimeUnit("nanoseconds ns", 0, 0, 1, 10**9),
    "quarter": TimeUnit("quarters", months=3),
    "decade": TimeUnit("decades dec decs", months=120),
    "century": TimeUnit("centuries c cent", months=1200),
    "millennium": TimeUnit("millennia millenniums mil mils millenium", months=12_000),
}
UNIT_NAMES = {  # the main name of each unit, by any of its names
    spelling: name for name, unit in UNITS.items() for spelling in (name, *unit.other_names.split())
}
