"""Finds where a time falls among the sorted times of its group, as an as-of join needs.

Each group's range of times is cut into equal *buckets*, about one for each time. A table has the
position at which each bucket starts, so a search of evenly spread times takes one step, whatever
the order of the searches. A crowded bucket is bisected.
"""

from turbine.native.memory import address_of, prefetch
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct, Words

_SCANNED = 6  # the times from a bucket's start that are searched without a branch
_BLOCK = 128
_LEAST = -(2**63)


class TimeRange(Struct):
    """One group's times, which are at the positions from `start` up to `end`."""

    start: int = 0
    end: int = 0
    least: int = 0
    greatest: int = 0
    shift: int = 0  # a bucket has the times that are equal but for this many low bits


@inline
def _bucket(span: TimeRange, group: int, time: int) -> int:
    """Return a time's place in the table, where a group has one entry more than it has times."""
    nearest = min(max(time, span.least), span.greatest)
    return span.start + group + ((nearest >> span.shift) - (span.least >> span.shift))


@inline
def _place_after(span: TimeRange, time: int, low: int, times: Words) -> int:
    """Return the position of a group's first time that is greater than one, from its bucket's."""
    if low + _SCANNED <= span.end and times[low + _SCANNED - 1] > time:
        place = low
        for step in range(_SCANNED - 1):
            place += times[low + step] <= time
        return place
    reach = _SCANNED  # this doubles, so the search stays near the bucket
    while low + reach < span.end and times[low + reach - 1] <= time:
        low, reach = low + reach, 2 * reach
    high = min(low + reach, span.end)
    while low < high:
        middle = (low + high) >> 1
        is_before = times[middle] <= time
        low, high = middle + 1 if is_before else low, high if is_before else middle
    return low


@routine
def index_times(ranges: Address, table: Words, times: Words, starts: Words, groups: int) -> None:
    """Fill in the groups' ranges, and the table, which starts as zeros. No group is empty."""
    for group in range(groups):
        span, start, end = TimeRange.at(ranges, group), starts[group], starts[group + 1]
        least, greatest, shift = times[start], times[end - 1], 63 if end - start > 1 else 0
        while shift and (greatest >> (shift - 1)) - (least >> (shift - 1)) < end - start:
            shift -= 1
        span.start, span.end, span.shift = start, end, shift
        span.least, span.greatest = least, greatest
        first = start + group
        for position in range(start, end):
            table[first + 1 + ((times[position] >> shift) - (least >> shift))] = position + 1
        reached = start
        for entry in range(first, end + group + 1):
            reached = max(reached, table[entry])
            table[entry] = reached


@routine
def find_times(
    found: Words,
    wanted: Words,
    groups: Words,
    rows: int,
    ranges: Address,
    table: Words,
    times: Words,
    passes_equal: bool,
    is_forward: bool,
) -> None:
    """Write the position just before or after each wanted time, or -1 if its group has none.

    A time is placed after those that equal it if it `passes_equal`. The group -1 has no times.
    """
    back = 0 if passes_equal else 1
    for first in range(0, rows, _BLOCK):  # in three passes, so that the cache misses overlap
        stop = min(first + _BLOCK, rows)
        for row in range(first, stop):
            group = max(groups[row], 0)
            time = max(wanted[row], _LEAST + back) - back
            found[row] = entry = _bucket(TimeRange.at(ranges, group), group, time)
            prefetch(address_of(table) + 8 * entry)
        for row in range(first, stop):
            found[row] = low = table[found[row]]
            prefetch(address_of(times) + 8 * low)
            prefetch(address_of(times) + 8 * (low + _SCANNED - 1))
        for row in range(first, stop):
            span, time = TimeRange.at(ranges, max(groups[row], 0)), wanted[row]
            place = span.start
            if time >= _LEAST + back:
                place = _place_after(span, time - back, found[row], times)
            place -= 0 if is_forward else 1
            is_found = (groups[row] >= 0) & (place >= span.start) & (place < span.end)
            found[row] = place if is_found else -1
