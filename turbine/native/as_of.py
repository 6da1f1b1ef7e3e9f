"""Finds where a time falls among the sorted times of its group, as an as-of join needs.

Each group's range of times is cut into equal *buckets*, about one for each time. A table has the
position at which each bucket starts, so a search of evenly spread times takes one step, whatever
the order of the searches. A crowded bucket is bisected.
"""

from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct, Words

_SCANNED = 8  # a bucket with no more times than this is searched without a branch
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
def _place_after(span: TimeRange, group: int, time: int, table: Words, times: Words) -> int:
    """Return the position of a group's first time that is greater than one."""
    entry = _bucket(span, group, time)
    low, high = table[entry], table[entry + 1]
    if (high - low <= _SCANNED) & (low + _SCANNED <= span.end):
        place = low
        for step in range(_SCANNED):  # the times of later buckets are greater
            place += times[low + step] <= time
        return place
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
    for row in range(rows):
        group, time = groups[row], wanted[row]
        if group < 0:
            found[row] = -1
            continue
        span = TimeRange.at(ranges, group)
        if passes_equal or time != _LEAST:
            place = _place_after(span, group, time if passes_equal else time - 1, table, times)
        else:
            place = span.start
        if is_forward:
            found[row] = place if place < span.end else -1
        else:
            found[row] = place - 1 if place > span.start else -1
