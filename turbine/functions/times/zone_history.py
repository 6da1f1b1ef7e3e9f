"""Lists a time zone's transitions, which `zoneinfo` knows of but does not reveal.

A zone's file lists its transitions up to some year, and gives a yearly rule for the time after. The
file supplies only those listed times. Offsets, names and the rule's effects come from `zoneinfo`.
"""

import bisect
import calendar
import datetime as dt
import functools
import itertools
import os
import struct
import zoneinfo
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turbine.native.times.days import DAY
from turbine.native.times.zones import YEAR_1800

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_LAST_YEAR = 2500  # the native table covers one cycle of the calendar after 2100
_PROBE_STEP = 32 * DAY  # the transitions of a yearly rule are further apart than this
# The header of a TZif file (RFC 8536): its version, and the counts of the items that follow.
_HEADER = struct.Struct(">4xc15x6l")

_State: TypeAlias = tuple[int, str | None]  # an offset in seconds, and an abbreviation


class ZoneHistory(NamedTuple):
    """A zone's transitions, and its offset and name before the first and after each."""

    transitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    names: list[str | None]

    @property
    def local_transitions(self) -> NDArray[np.int64]:
        """The local time of each transition, which is after any skipped or repeated times."""
        return self.transitions + np.maximum(self.offsets[:-1], self.offsets[1:])


@functools.cache
def history_of(name: str) -> ZoneHistory:
    """Return the history of a zone from 1800 to 2500."""
    zone = zoneinfo.ZoneInfo(name)
    listed = [YEAR_1800, *(time for time in _listed_transitions(name) if time > YEAR_1800)]
    periods = [(time, _state_at(zone, time)) for time in listed] + [*_by_rule(zone, listed[-1])]
    # A file may list a time at which neither the offset nor the name changes.
    changes = [next(run) for _, run in itertools.groupby(periods, lambda period: period[1])]
    times, states = zip(*changes, strict=True)
    offsets, names = zip(*states, strict=True)
    return ZoneHistory(np.array(times[1:], np.int64), np.array(offsets, np.int64), list(names))


def _listed_transitions(name: str) -> tuple[int, ...]:
    """Return the times that a zone's file lists. It is found as `zoneinfo` documents."""
    paths = (os.path.join(folder, name) for folder in zoneinfo.TZPATH)
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        import tzdata

        path = os.path.join(tzdata.__path__[0], "zoneinfo", name)
    with open(path, "rb") as file:
        data = file.read()
    version, utc_flags, standard_flags, leaps, count, types, letters = _HEADER.unpack_from(data)
    if version == b"\0":
        return struct.unpack_from(f">{count}l", data, _HEADER.size)
    # Later versions repeat the header and the data, with 64-bit times.
    start = _HEADER.size + 5 * count + 6 * types + letters + 8 * leaps + standard_flags + utc_flags
    count = _HEADER.unpack_from(data, start)[4]
    return struct.unpack_from(f">{count}q", data, start + _HEADER.size)


def _by_rule(zone: zoneinfo.ZoneInfo, since: int) -> Iterator[tuple[int, _State]]:
    """Yield the transitions after the last listed one, each with the state that it begins."""
    first_year = (_EPOCH + dt.timedelta(seconds=since)).year + 1
    yield from _search(zone, since, _start_of(first_year))
    # Years that start on the same weekday and are equally long have the same transitions.
    by_calendar: dict[tuple[int, bool], list[tuple[int, _State]]] = {}
    for year in range(first_year, _LAST_YEAR + 1):
        start = _start_of(year)
        kind = start // DAY % 7, calendar.isleap(year)
        if kind not in by_calendar:
            found = _search(zone, start, _start_of(year + 1))
            by_calendar[kind] = [(time - start, state) for time, state in found]
        yield from ((start + elapsed, state) for elapsed, state in by_calendar[kind])


def _start_of(year: int) -> int:
    return (dt.date(year, 1, 1).toordinal() - _EPOCH.toordinal()) * DAY


def _search(zone: zoneinfo.ZoneInfo, start: int, end: int) -> Iterator[tuple[int, _State]]:
    """Yield a rule's transitions after `start` and up to `end`, by probing and then bisecting."""
    state = _state_at(zone, start)
    for time in range(start, end, _PROBE_STEP):
        probe = min(time + _PROBE_STEP, end)
        while state != _state_at(zone, probe):
            time = _next_change(zone, range(time, probe + 1))
            state = _state_at(zone, time)
            yield time, state


def _next_change(zone: zoneinfo.ZoneInfo, times: range) -> int:
    """Return the first of the times at which the state differs from that at the start."""
    state = _state_at(zone, times.start)
    return times[bisect.bisect(times, False, key=lambda time: _state_at(zone, time) != state)]


def _state_at(zone: zoneinfo.ZoneInfo, time: int) -> _State:
    local = (_EPOCH + dt.timedelta(0, time)).astimezone(zone)
    return int((zone.utcoffset(local) or dt.timedelta()).total_seconds()), zone.tzname(local)
