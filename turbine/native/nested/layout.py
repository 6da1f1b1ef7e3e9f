"""Routines that rearrange lists.

They write new offsets, and the positions of the items to take. Given the `width` of items that have
a fixed size and no nulls, some copy the items themselves instead.
"""

from turbine.native import Address, inline, routine
from turbine.native.bits import count_ones, is_below, next_row, wrapping_add, wrapping_multiply
from turbine.native.memory import int32s_at, load_word, store_word, words_at
from turbine.native.nested.columns import LANES, ListColumn, append_bit, bounds, is_present, is_set
from turbine.native.nested.lanes import divide_unsigned
from turbine.native.simd import LINE, copy_half_line, readable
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


@inline
def _append(out: Address, done: int, lists: ListColumn, first: int, count: int, width: int) -> int:
    """Append some adjacent items, or their positions, and return how many there now are."""
    if width == 0:
        return _write_run(out, done, lists.first_item + first, count, 1)
    spans.append(out + width * done, lists.values + width * first, width * count)
    return done + count


@routine
def slice_lists(
    offsets: Address,
    out: Address,
    width: int,
    lists: ListColumn,
    starts: ListColumn,
    stops: ListColumn,
    step: int,
) -> None:
    """Slice each list as Python does. `starts` and `stops` have one i64 for each row.

    `width` must be 0 unless the step is 1.
    """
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
        if step == 1:
            done = _append(out, done, lists, first + start, count, width)
        else:
            done = _write_run(out, done, first + start, count, step)
        int32s_at(offsets)[row + 1] = done


@routine
def concat_lists(
    offsets: Address, out: Address, width: int, parts: Address, count: int, rows: int
) -> None:
    """Join the lists that each row has in an array of `count` columns."""
    done = int32s_at(offsets)[0] = 0
    for row in range(rows):
        for number in range(count):
            start, end = bounds(ListColumn.at(parts, number), row)
            done = _append(out, done, ListColumn.at(parts, number), start, end - start, width)
        int32s_at(offsets)[row + 1] = done


@routine
def choose_lists(
    offsets: Address,
    out: Address,
    width: int,
    parts: Address,
    choices: Address,
    rows: int,
    validity: Address,
) -> None:
    """Take each row's list from the one of an array of columns that a 32-bit number names."""
    done = word = int32s_at(offsets)[0] = 0
    for row in range(rows):
        chosen = ListColumn.at(parts, int32s_at(choices)[row] + 0)
        start, end = bounds(chosen, row)
        done = int32s_at(offsets)[row + 1] = _append(out, done, chosen, start, end - start, width)
        word = append_bit(validity, word, row, is_set(chosen.valid_rows, row * chosen.stride))


@inline
def _single(column: ListColumn, row: int) -> tuple[int, bool]:
    """Return a row's one i64, and whether it is not null."""
    return words_at(column.values)[row * column.stride], is_present(column, row * column.stride)


@routine
def measure_ranges(
    offsets: Address,
    validity: Address,
    starts: ListColumn,
    stops: ListColumn,
    steps: ListColumn,
    limit: int,
) -> int:
    """Write the offsets of Python's ranges, and return their total size. A longer one is null."""
    total = word = int32s_at(offsets)[0] = 0
    for row in range(starts.rows):
        (start, has_start), (stop, has_stop) = _single(starts, row), _single(stops, row)
        step, has_step = _single(steps, row)
        # As unsigned numbers, the distance and the stride cannot overflow.
        low, high = (start, stop) if step > 0 else (stop, start)
        size, stride = wrapping_add(high, ~low), wrapping_multiply(step, (step >> 63) | 1)
        if is_below(1, stride):
            size = divide_unsigned(size, stride)
        size = wrapping_add(size, 1) * ((low < high) & (step != 0))
        is_valid = has_start & has_stop & has_step & (is_below(limit, size) == 0)
        total += size * is_valid
        int32s_at(offsets)[row + 1], word = total, append_bit(validity, word, row, is_valid)
    return total


@routine
def fill_ranges(out: Address, lists: ListColumn, starts: ListColumn, steps: ListColumn) -> None:
    """Write the i64 of the ranges that `measure_ranges` measured, and up to `LANES` more."""
    for row in range(lists.rows):
        (done, end), number, step = (
            bounds(lists, row),
            _single(starts, row)[0],
            _single(steps, row)[0],
        )
        while True:
            for lane in range(LANES):
                words_at(out)[done + lane] = wrapping_add(number, wrapping_multiply(lane, step))
            done, number = done + LANES, wrapping_add(number, wrapping_multiply(LANES, step))
            if done >= end:
                break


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

    The items have 32-bit offsets. A list that has items, of which all are null, gives null.
    """
    offsets, is_wide, target, word = out.offsets, out.is_wide, out.data, 0
    ends, data, last_whole = int32s_at(items.values), items.data, items.extra - LINE // 2
    spans.set_offset(offsets, is_wide, 0, 0)
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        separator, gap = spans.text_at(separators, row if separators.rows > 1 else 0)
        head, size_before, count = load_word(readable(separator, gap, 8)), 0, 0
        for item in range(start, end):
            if is_present(lists, item):
                text, size = data + ends[item], ends[item + 1] - ends[item]
                if gap <= 8 and size <= LINE // 2 and text <= last_whole:
                    store_word(target, head)
                    copy_half_line(target + size_before, text)
                else:
                    spans.append(target, separator, size_before)
                    spans.append(target + size_before, text, size)
                target, size_before, count = target + size_before + size, gap, count + 1
        spans.set_offset(offsets, is_wide, row + 1, target - out.data)
        word = append_bit(out.validity, word, row, (count > 0) | (start == end))
    return target - out.data
