"""Routines that sort and search within lists.

They see each item as a word that has its order. The word of a text is its first eight bytes, and
the text itself settles a tie. What they write is positions of items, so any type can be gathered.
"""

from turbine.native import Address, inline, memory, routine
from turbine.native.bits import choose, count_ones, trailing_zeros
from turbine.native.memory import int32s_at, words_at
from turbine.native.nested import lanes
from turbine.native.nested.columns import LANES, ListColumn, append_bit, bounds, is_present, present
from turbine.native.simd import readable
from turbine.native.text import spans
from turbine.native.text.columns import CHUNK, TextColumn

_RUN = 8  # the items that are sorted by insertion, before runs of them are merged
_MAX_SCANNED = 64  # a longer list that is searched this many times is sorted first


@routine
def write_float_words(out: Address, floats: Address, count: int) -> None:
    """Write the word of each f64."""
    for first in range(0, count, LANES):
        at = readable(floats + 8 * first, 8 * (count - first), 8 * LANES)
        lanes.order_floats(out + 8 * first, at)


@routine
def write_text_words(out: Address, text: TextColumn) -> None:
    """Write the word of each text."""
    starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    for first in range(0, text.rows, CHUNK):
        words = words_at(out + 8 * first)
        spans.read_spans(text, first, starts, sizes)
        spans.read_words(words, starts, sizes, 0, 8)
        for row in range(CHUNK):
            words[row] = lanes.swap_bytes(words[row]) ^ (-1 << 63)


@routine
def compare_texts(a: ListColumn, item: int, b: ListColumn, other: int) -> int:
    """Order two texts whose words are equal."""
    start, size = spans.text_at(TextColumn.at(a.text), item)
    other_start, other_size = spans.text_at(TextColumn.at(b.text), other)
    if min(size, other_size) <= 8:
        return size - other_size
    return spans.compare(start, size, other_start, other_size)


@inline
def _compare(a: ListColumn, item: int, b: ListColumn, other: int) -> int:
    """Return a number whose sign says if an item is before, with or after another."""
    x, y = words_at(a.values)[item], words_at(b.values)[other]
    if a.text and x == y:
        return compare_texts(a, item, b, other)
    return int(x > y) - int(x < y)


@inline
def _sort_by_counting(out: Address, lists: ListColumn, start: int, size: int, sign: int) -> bool:
    """Sort a short list with no nulls, without branches. Return False if texts have to be read."""
    at, mask, ties = readable(lists.values + 8 * start, 8 * size, 8 * LANES), (1 << size) - 1, 0
    for item in range(size):
        word = words_at(at)[item]
        less, same = lanes.words_less_than(at, word), lanes.words_equal_to(at, word)
        before, tied = less if sign > 0 else ~(less | same), same & ((1 << item) - 1)
        int32s_at(out)[count_ones((before & mask) | tied)] = start + item
        ties |= tied
    return lists.text == 0 or ties == 0


@inline
def _merge_runs(
    target: Address, source: Address, count: int, width: int, lists: ListColumn, sign: int
) -> None:
    """Merge each two sorted runs of `width` positions."""
    given, merged = int32s_at(source), int32s_at(target)
    for low in range(0, count, 2 * width):
        middle, high = min(low + width, count), min(low + 2 * width, count)
        left, right, place = low, middle, low
        while left < middle and right < high:
            is_right = int(sign * _compare(lists, given[left], lists, given[right]) > 0)
            merged[place] = given[choose(is_right, right, left)]
            left, right, place = left + 1 - is_right, right + is_right, place + 1
        rest = left if left < middle else right
        memory.copy(target + 4 * place, source + 4 * rest, 4 * (high - place))


@routine
def sort_values(
    out: Address, spare: Address, lists: ListColumn, start: int, end: int, sign: int
) -> int:
    """Write the positions of one list's values, in a stable order, and return their number.

    A `sign` of -1 makes the order descending. `spare` has as much room as `out`.
    """
    order, count = int32s_at(out), 0
    for item in range(start, end):
        if is_present(lists, item):
            place = count
            while place & (_RUN - 1) and sign * _compare(lists, order[place - 1], lists, item) > 0:
                order[place] = order[place - 1]
                place -= 1
            order[place], count = item, count + 1
    source, target, width = out, spare, _RUN
    while width < count:
        _merge_runs(target, source, count, width, lists, sign)
        source, target, width = target, source, 2 * width
    if source != out:
        memory.copy(out, source, 4 * count)
    return count


@routine
def sort_lists(
    out: Address, spare: Address, lists: ListColumn, sign: int, nulls_first: bool
) -> None:
    """Write the positions of all items, sorted within each list."""
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        size, target = end - start, out + 4 * start
        is_short = size <= LANES and count_ones(present(lists, start, size)) == size
        if is_short and _sort_by_counting(target, lists, start, size, sign):
            continue
        count = sort_values(target, spare, lists, start, end, sign)
        if count < size:
            place = 0 if nulls_first else count
            if nulls_first:
                memory.move(target + 4 * (size - count), target, 4 * count)
            for item in range(start, end):
                if not is_present(lists, item):
                    int32s_at(target)[place], place = item, place + 1


@routine
def locate_extremes(out: Address, validity: Address, lists: ListColumn, sign: int) -> None:
    """Write the position of each list's least value, or with a `sign` of -1, of its greatest."""
    word = 0
    for row in range(lists.rows):
        (start, end), best = bounds(lists, row), -1
        for item in range(start, end):
            if is_present(lists, item):
                is_better = best < 0 or sign * _compare(lists, item, lists, best) < 0
                best = choose(int(is_better), item, best)
        int32s_at(out)[row] = max(best, 0)
        word = append_bit(validity, word, row, best >= 0)


@inline
def _scan(lists: ListColumn, start: int, end: int, wanted: ListColumn, item: int) -> int:
    """Return the first position in a range whose value equals a wanted item, or -1."""
    word = words_at(wanted.values)[item]
    while True:
        size = min(end - start, LANES)
        at = readable(lists.values + 8 * start, 8 * size, 8 * LANES)
        same = lanes.words_equal_to(at, word) & present(lists, start, size)
        if lists.text:
            while same and compare_texts(lists, start + trailing_zeros(same), wanted, item):
                same &= same - 1
        if (start + LANES >= end) | (same != 0):
            return choose(same, start + trailing_zeros(same), -1)
        start += LANES


@routine
def bisect(lists: ListColumn, order: Address, count: int, wanted: ListColumn, item: int) -> int:
    """Return what `_scan` would, given the positions that `sort_values` wrote."""
    positions, low, size = int32s_at(order), 0, count
    while size > 0:
        half = size >> 1
        is_before = int(_compare(lists, positions[low + half], wanted, item) < 0)
        low, size = choose(is_before, low + half + 1, low), choose(is_before, size - half - 1, half)
    is_found = low < count and _compare(lists, positions[low], wanted, item) == 0
    return positions[low] + 0 if is_found else -1


@inline
def _sorted_if_searched_often(
    scratch: Address, lists: ListColumn, start: int, end: int, searches: int
) -> int:
    """Sort a long list's values for `bisect` and return their number, or return -1 to scan it."""
    if min(end - start, searches) <= _MAX_SCANNED:
        return -1
    return sort_values(scratch, scratch + 4 * (end - start), lists, start, end, 1)


@routine
def find_values(
    out: Address, found: Address, lists: ListColumn, wanted: ListColumn, scratch: Address
) -> None:
    """Write the index in each list of the first item that equals the row's one wanted item.

    A null equals a null. `scratch` has two positions for each item of a constant list.
    """
    start, end = bounds(lists, 0)
    count = _sorted_if_searched_often(scratch, lists, start, end, lists.rows * (1 - lists.stride))
    word = 0
    for row in range(lists.rows):
        (start, end), item = bounds(lists, row), row * wanted.stride
        if not is_present(wanted, item):
            position = start if lists.validity else end
            while position < end and is_present(lists, position):
                position += 1
            position = position if position < end else -1
        elif count < 0:
            position = _scan(lists, start, end, wanted, item)
        else:
            position = bisect(lists, scratch, count, wanted, item)
        int32s_at(out)[row] = position - start
        word = append_bit(found, word, row, position >= 0)


@routine
def mark_members(
    marks: Address, wanted: ListColumn, lists: ListColumn, scratch: Address, only_first: bool
) -> None:
    """Set a bit for each wanted value that is in its row's list.

    With `only_first` the two are the same lists, and a value that repeats is marked only once.
    `scratch` has two positions for each item of `lists`.
    """
    word, count = 0, -1
    for row in range(wanted.rows):
        (first, last), (start, end) = bounds(wanted, row), bounds(lists, row)
        if lists.stride or row == 0:
            searches = last - first if lists.stride else int32s_at(wanted.offsets)[wanted.rows] + 0
            count = _sorted_if_searched_often(scratch, lists, start, end, searches)
        for item in range(first, last):
            if not is_present(wanted, item):
                position = -1
            elif count < 0:
                position = _scan(lists, start, end, wanted, item)
            else:
                position = bisect(lists, scratch, count, wanted, item)
            word = append_bit(marks, word, item, position == item if only_first else position >= 0)
