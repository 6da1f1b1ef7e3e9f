"""Routines that rearrange lists. They write new offsets, and the positions of the items to take."""

from turbine.native import Address, inline, routine
from turbine.native.bits import count_ones, next_row, wrapping_add, wrapping_multiply
from turbine.native.memory import int32s_at, words_at
from turbine.native.nested.columns import LANES, ListColumn, append_bit, bounds, is_present
from turbine.native.text import spans
from turbine.native.text.columns import CHUNK, TextColumn, TextOutput


@routine
def nulls_have_items(offsets: Address, rows: int, validity: Address) -> bool:
    """Return whether any null list spans some items, as Arrow allows."""
    for first in range(0, rows, CHUNK):
        count = min(CHUNK, rows - first)
        nulls = spans.bits_at(validity, first, count) ^ spans.bits_at(0, 0, count)
        while nulls:
            row, nulls = next_row(nulls)
            if int32s_at(offsets)[first + row] != int32s_at(offsets)[first + row + 1]:
                return True
    return False


@inline
def _write_run(positions: Address, done: int, first: int, count: int, step: int) -> int:
    """Append evenly spaced positions, and return how many there now are in all.

    It writes up to `LANES` too many, which the next run overwrites.
    """
    written = 0
    while True:
        for lane in range(LANES):
            position = wrapping_add(first, wrapping_multiply(written + lane, step))
            int32s_at(positions)[done + written + lane] = position
        written += LANES
        if written >= count:
            return done + count


@routine
def slice_lists(
    offsets: Address,
    positions: Address,
    lists: ListColumn,
    starts: ListColumn,
    stops: ListColumn,
    step: int,
) -> None:
    """Slice each list as Python does. `starts` and `stops` have one i64 for each row."""
    done = int32s_at(offsets)[0] = 0
    least = 0 if step > 0 else -1
    for row in range(lists.rows):
        first, end = bounds(lists, row)
        start = words_at(starts.values)[row * starts.stride]
        stop, size = words_at(stops.values)[row * stops.stride], end - first
        start = max(least, min(start + size if start < 0 else start, size + least))
        stop = max(least, min(stop + size if stop < 0 else stop, size + least))
        count = max(0, stop - start if step > 0 else start - stop)
        if abs(step) > 1:
            count = (count + abs(step) - 1) // abs(step)
        done = _write_run(positions, done, first + start, count, step)
        int32s_at(offsets)[row + 1] = done


@routine
def concat_lists(
    offsets: Address, positions: Address, a: ListColumn, b: ListColumn, b_first: int
) -> None:
    """Join each row's two lists. The items of `b` are taken to start at position `b_first`."""
    done = int32s_at(offsets)[0] = 0
    for row in range(a.rows):
        start, end = bounds(a, row)
        done = _write_run(positions, done, start, end - start, 1)
        start, end = bounds(b, row)
        done = _write_run(positions, done, b_first + start, end - start, 1)
        int32s_at(offsets)[row + 1] = done


@routine
def repeat_rows(positions: Address, lists: ListColumn) -> None:
    """Write the number of its row for each item."""
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        _write_run(positions, start, row, end - start, 0)


@routine
def count_marks(
    offsets: Address, lists: ListColumn, marks: Address, first_bit: int, scratch: Address
) -> None:
    """Write the offsets that the lists would have with only the items whose bit is set.

    `scratch` has two words for each 64 items, and two more.
    """
    table, items, before = words_at(scratch), int32s_at(lists.offsets)[lists.rows] + 0, 0
    for first in range(0, items + 1, CHUNK):
        word = spans.bits_at(marks, first_bit + first, min(CHUNK, items - first))
        table[first >> 5], table[(first >> 5) + 1] = word, before
        before += count_ones(word)
    given, counted = int32s_at(lists.offsets), int32s_at(offsets)
    for row in range(lists.rows + 1):
        entry, bit = 2 * (given[row] >> 6), given[row] & 63
        counted[row] = table[entry + 1] + count_ones(table[entry] & ~(-1 << bit))


@routine
def locate_marks(positions: Address, marks: Address, first_bit: int, items: int) -> None:
    """Write the position of each bit that is set, and up to `LANES` more positions."""
    done = 0
    for first in range(0, items, CHUNK):
        word = spans.bits_at(marks, first_bit + first, min(CHUNK, items - first))
        place, done = done, done + count_ones(word)
        while word:
            for lane in range(LANES):
                item, word = next_row(word)
                int32s_at(positions)[place + lane] = first + item
            place += LANES


@routine
def join_items(
    out: TextOutput,
    lists: ListColumn,
    items: TextColumn,
    separators: TextColumn,
) -> int:
    """Join the values of each list of text, and return the size of the result.

    A list that has items, of which all are null, gives null.
    """
    offsets, is_wide, target, word = out.offsets, out.is_wide, out.data, 0
    spans.set_offset(offsets, is_wide, 0, 0)
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        separator, gap = spans.text_at(separators, row if separators.rows > 1 else 0)
        size_before = count = 0
        for item in range(start, end):
            if is_present(lists, item):
                text, size = spans.text_at(items, item)
                spans.append(target, separator, gap)
                target = spans.append(target + size_before, text, size)
                size_before, count = gap, count + 1
        spans.set_offset(offsets, is_wide, row + 1, target - out.data)
        word = append_bit(out.validity, word, row, (count > 0) | (start == end))
    return target - out.data
