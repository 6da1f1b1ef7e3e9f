"""Time zones: the offset from UTC at each instant, from the zoneinfo database."""

import datetime as dt
import re
import zoneinfo

import numpy as np
from numpy.typing import NDArray

from turbine.dtypes import I64, STR
from turbine.errors import ExpressionError
from turbine.functions.times.zone_history import history_of
from turbine.ir import ops
from turbine.ir.ops import TRUE, Op
from turbine.ir.text import (
    STRUCT,
    Fused,
    kernel_function,
    numbers,
    prepared,
    routine_call,
    text_at_index,
    text_table,
)
from turbine.native.text.columns import TextColumn
from turbine.native.times.zones import (
    BUCKET_BITS,
    CYCLE,
    YEAR_1800,
    YEAR_2100,
    ZoneIntervals,
    look_up_in_zone,
)

_LOOK_UP = routine_call(look_up_in_zone, STRUCT, cost=1)


def fixed_offset(zone: str | None) -> int | None:
    """Return the seconds by which a zone is ahead of UTC, or None if its offset can change."""
    if zone in (None, "UTC", "utc", "Etc/UTC", "Z"):
        return 0
    if match := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", str(zone)):
        return int(match[1] + "1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60)
    try:
        zoneinfo.ZoneInfo(str(zone))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ExpressionError(f"unknown time zone {zone!r}") from None
    return None


def offset_at(
    seconds: Op, zone: str | None, *, wall_clock: bool = False, later: bool = False
) -> Op:
    """Return a zone's offset at each time, which is in UTC or, with `wall_clock`, local.

    A local time that is skipped or repeated takes the offset from before the transition. With
    `later`, a repeated one takes the offset from after it.
    """
    fixed = fixed_offset(zone)
    if fixed is not None:
        return ops.literal(fixed, I64)
    read_as = "later" if later else "earlier" if wall_clock else "utc"
    return _zone_offset(I64, ops.pack(I64, seconds, TRUE), options=(zone, read_as))


def name_at(seconds: Op, zone: str | None) -> Op:
    """Return a zone's abbreviation at each time, such as CEST."""
    fixed = fixed_offset(zone)
    if fixed is not None:
        return ops.literal(dt.timezone(dt.timedelta(seconds=fixed)).tzname(None), STR)
    return _zone_name(STR, ops.pack(I64, seconds, TRUE), options=(zone,))


def offsets_of_local_times(seconds: NDArray[np.int64], zone: str | None) -> NDArray[np.int64] | int:
    """Return what `offset_at` gives with `wall_clock`, for times that are known while planning."""
    if (fixed := fixed_offset(zone)) is not None:
        return fixed
    history = history_of(str(zone))
    in_table = np.where(seconds < YEAR_2100, seconds, (seconds - YEAR_2100) % CYCLE + YEAR_2100)
    return history.offsets[np.searchsorted(history.local_transitions, in_table, side="right")]


@kernel_function(cost=2)
def _zone_offset(seconds: Fused, zone: str, read_as: str) -> Fused:
    table = {"utc": _utc_offsets, "earlier": _wall_clock_offsets, "later": _later_offsets}[read_as]
    return Fused(numbers(I64)(_LOOK_UP(seconds.data, prepared(table, zone))), seconds.valid)


@kernel_function(cost=3)
def _zone_name(seconds: Fused, zone: str) -> Fused:
    interval = numbers(I64)(_LOOK_UP(seconds.data, prepared(_interval_numbers, zone)))
    return Fused(text_at_index(interval, prepared(_interval_names, zone)), seconds.valid)


def _utc_offsets(zone: str) -> ZoneIntervals:
    return _intervals(history_of(zone).transitions, history_of(zone).offsets)


def _wall_clock_offsets(zone: str) -> ZoneIntervals:
    """Return the table of a zone's offsets by local time rather than by UTC."""
    return _intervals(history_of(zone).local_transitions, history_of(zone).offsets)


def _later_offsets(zone: str) -> ZoneIntervals:
    """Return that table, but with each repeated local time in the interval that comes later."""
    transitions, offsets, _ = history_of(zone)
    return _intervals(transitions + offsets[1:], offsets)


def _interval_numbers(zone: str) -> ZoneIntervals:
    """Return the table that gives each time the index of its interval in `_interval_names`."""
    transitions, _, names = history_of(zone)
    return _intervals(transitions, np.arange(len(names), dtype=np.int64))


def _interval_names(zone: str) -> TextColumn:
    return text_table(*history_of(zone).names)


def _intervals(transitions: NDArray[np.int64], values: NDArray[np.int64]) -> ZoneIntervals:
    """Build the native table that maps each interval between transitions to its value."""
    ends = np.append(transitions, np.iinfo(np.int64).max)
    buckets = np.arange(YEAR_1800, YEAR_2100 + CYCLE, 1 << BUCKET_BITS)
    firsts = np.searchsorted(transitions, buckets)
    tables = ends, values, firsts
    return ZoneIntervals(ends.ctypes.data, values.ctypes.data, firsts.ctypes.data, _owners=tables)
