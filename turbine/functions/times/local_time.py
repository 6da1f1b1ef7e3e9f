"""Functions that change the time zone of a timestamp."""

import pyarrow as pa

from turbine.dtypes import DATE
from turbine.expr import Expr, Subject, function
from turbine.functions.times import clock, zones
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import time
from turbine.ir.values import Value, strict

__all__ = ["convert_time_zone", "replace_time_zone"]


def _timestamp(a: Value) -> Value:
    a = time(a)
    return convert(a, pa.timestamp("us")) if a.type == DATE else a


def seen_from(a: Value, zone: str | None) -> Value:
    """Apply the rule of `convert_time_zone`."""
    zones.fixed_offset(zone)  # raises for an unknown zone
    a = _timestamp(a)
    return strict(pa.timestamp(a.type.unit, zone), a.data, a)


@function(seen_from)
def convert_time_zone(a: Subject, zone: str) -> Expr:
    """Return the same instant in another time zone. A timestamp that has no zone is in UTC.

    >>> evaluate(fn.hour(fn.convert_time_zone("t", "Asia/Tokyo")), t=[datetime(2024, 1, 1, 12)])
    [21]
    """


def moved_to(a: Value, zone: str | None) -> Value:
    """Apply the rule of `replace_time_zone`."""
    a = _timestamp(a)
    return (
        seen_from(a, zone)
        if a.type.tz == zone
        else clock.in_zone(clock.without_zone(a), zone, later=True)
    )


@function(moved_to)
def replace_time_zone(a: Subject, zone: str | None) -> Expr:
    """Return the same local time in another time zone, or with None, in no zone.

    A time that the zone skips moves later by the length of the gap, and of two that it repeats,
    this is the later.

    >>> evaluate(fn.cast(fn.replace_time_zone("t", "Asia/Tokyo"), "str"), t=[datetime(2024, 1, 1)])
    ['2024-01-01 00:00:00+09:00']
    """
