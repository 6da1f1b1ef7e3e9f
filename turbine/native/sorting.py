"""A stable radix sort of row numbers, which takes one key at a time, from the most significant.

A *run* is a range of rows that all the keys so far have left tied. Each key sorts only within runs,
so later keys, and the later bytes of a text, cost nothing once the earlier have settled the order.
"""

from turbine.native import Address, Struct, Words, inline, memory, routine
from turbine.native.bits import leading_zeros, low_bits, shift_right, trailing_zeros, wrapping_add
from turbine.native.memory import byte_at, bytes_at, load_word, words_at
from turbine.native.nested.lanes import swap_bytes
from turbine.native.simd import readable
from turbine.native.text import spans
from turbine.native.text.columns import TextColumn

_FEW = 24  # so few rows are sorted by insertion
_DIGIT_BITS = 11
_TEXT_BYTES = 7  # in a text's word, whose last byte says how many are left, up to 8
_SIGN = -(2**63)


class Sorting(Struct):
    """A sort in progress. Unless noted, an address has room for a word for each row."""

    order: Address  # the row numbers
    is_first: Address  # a byte for each place in the order, which is 1 where a run begins
    count: int  # the places still in use, which leaves out those that are sure to be past `limit`
    limit: int
    words: Address
    spare_words: Address
    spare_order: Address
    ranges: Address  # the stack of ranges that wait for their next digit
    runs: Address  # the stack of runs that wait for their next bytes; it has twice the room


@inline
def _sort_by_insertion(words: Words, order: Words, start: int, stop: int) -> None:
    for index in range(start + 1, stop):
        word = words[index]
        if word < words[index - 1]:
            row, place = order[index], index
            while place > start and word < words[place - 1]:
                words[place], order[place] = words[place - 1], order[place - 1]
                place -= 1
            words[place], order[place] = word, row


@routine
def _sort_by_digits(state: Sorting, first: int, last: int) -> None:
    """Sort a range until only groups of a few are out of order among themselves.

    A digit is the top bits of a word's distance from the least in its range, so bits that all the
    words share take no pass.
    """
    words, order, ranges = words_at(state.words), words_at(state.order), words_at(state.ranges)
    spare_words, spare_order = words_at(state.spare_words), words_at(state.spare_order)
    places = words_at(memory.stack(8 << _DIGIT_BITS))
    ranges[0], ranges[1], top = first, last, 2
    while top:
        top -= 2
        start, stop = ranges[top], ranges[top + 1]
        least = greatest = words[start]
        falls = 0
        for index in range(start + 1, stop):
            least, greatest = min(least, words[index]), max(greatest, words[index])
            falls += words[index] < words[index - 1]
        if not falls:
            continue
        less_least = wrapping_add(~least, 1)
        width = 64 - leading_zeros(wrapping_add(greatest, less_least))
        bits = min(width, _DIGIT_BITS, 64 - leading_zeros(stop - start))
        shift = width - bits
        memory.fill(memory.address_of(places), 0, 8 << bits)
        for index in range(start, stop):
            places[shift_right(wrapping_add(words[index], less_least), shift)] += 1
        end, digits = 0, 0
        while digits < (1 << bits) and start + end < state.limit:
            size = places[digits]
            if size > _FEW and shift:
                ranges[top], ranges[top + 1] = start + end, start + end + size
                top += 2
            places[digits] = end
            end, digits = end + size, digits + 1
        for index in range(start, stop):
            word = words[index]
            digit = shift_right(wrapping_add(word, less_least), shift)
            if digit < digits:
                place = places[digit]
                spare_words[place], spare_order[place] = word, order[index]
                places[digit] = place + 1
        memory.copy(state.words + 8 * start, state.spare_words, 8 * end)
        memory.copy(state.order + 8 * start, state.spare_order, 8 * end)
        if start + end < stop:
            state.count = start + end


@routine
def _sort_run(state: Sorting, start: int, stop: int) -> int:
    """Sort a run by its `words`, mark the runs that it falls into, and return where it ends."""
    words, is_first = words_at(state.words), bytes_at(state.is_first)
    if stop - start > _FEW:
        _sort_by_digits(state, start, stop)
        stop = min(stop, state.count)
    _sort_by_insertion(words, words_at(state.order), start, stop)
    for index in range(start + 1, stop):
        is_first[index] = words[index] != words[index - 1]
    return stop


@inline
def _end_of_run(state: Sorting, start: int) -> int:
    stop = start + 1
    while stop < state.count and not byte_at(state.is_first + stop):
        stop += 1
    return stop


@routine
def sort_by_words(state: Sorting, keys: Address, flip: int) -> None:
    """Sort each run by a signed word for each row, after flipping some of its bits."""
    words, order = words_at(state.words), words_at(state.order)
    start = 0
    while start < state.limit:
        stop = _end_of_run(state, start)
        if stop - start > 1:
            for index in range(start, stop):
                words[index] = words_at(keys)[order[index]] ^ flip
            _sort_run(state, start, stop)
        start = stop


@inline
def _bytes_from(text: TextColumn, row: int, depth: int) -> tuple[Address, int]:
    """Return the span of a row's text after its first bytes. A null is taken to be empty."""
    bit = text.first_bit + row
    if text.validity and not (byte_at(text.validity + (bit >> 3)) >> (bit & 7)) & 1:
        return text.values, 0
    start, size = spans.text_at(text, row)
    return start + depth, size - depth


@inline
def _word_of(start: Address, size: int) -> int:
    """Return a signed word that has the order of a text, as far as its first bytes tell."""
    if size >= 8:
        return ((swap_bytes(load_word(start)) & ~0xFF) | 8) ^ _SIGN
    word = load_word(readable(start, size, 8))
    return (swap_bytes(word & low_bits(8 * size)) | size) ^ _SIGN


@inline
def _shared_bytes(state: Sorting, text: TextColumn, start: int, stop: int, depth: int) -> int:
    """Return a number of bytes after `depth` that all the texts of a run have in common."""
    order = words_at(state.order)
    first, shared = _bytes_from(text, order[start], depth)
    for index in range(start + 1, stop):
        other, size = _bytes_from(text, order[index], depth)
        most, shared = min(shared, size), 0
        while shared < most and most >= 8:
            shared = min(shared, most - 8)
            different = load_word(first + shared) ^ load_word(other + shared)
            if different:
                shared += trailing_zeros(different) >> 3
                break
            shared += 8
        if not shared:
            break
    return shared


@routine
def sort_by_text(state: Sorting, text: TextColumn, flip: int) -> None:
    """Sort each run by the bytes of a text. `flip` is -1 for a descending order, and else 0."""
    words, order, runs = words_at(state.words), words_at(state.order), words_at(state.runs)
    first = 0
    while first < state.limit:
        last = _end_of_run(state, first)
        runs[0], runs[1], runs[2] = first, last, 0
        top = 3 if last - first > 1 else 0
        while top:
            top -= 3
            start, stop, depth = runs[top], runs[top + 1], runs[top + 2]
            depth += _shared_bytes(state, text, start, stop, depth)
            for index in range(start, stop):
                at, size = _bytes_from(text, order[index], depth)
                words[index] = _word_of(at, size) ^ flip
            stop = _sort_run(state, start, stop)
            while start < min(stop, state.limit):
                end = _end_of_run(state, start)
                if end - start > 1 and (words[start] ^ flip) & 0xFF > _TEXT_BYTES:
                    runs[top], runs[top + 1], runs[top + 2] = start, end, depth + _TEXT_BYTES
                    top += 3
                start = end
        first = last


@routine
def compare_with_text(out: Address, text: TextColumn, bound: TextColumn) -> None:
    """Write a byte for each row: -1, 0 or 1 as it is less than, equal to or above one text."""
    bound_start, bound_size = _bytes_from(bound, 0, 0)
    bound_word = _word_of(bound_start, bound_size)
    for row in range(text.rows):
        start, size = _bytes_from(text, row, 0)
        word = _word_of(start, size)
        sign = int(word > bound_word) - int(word < bound_word)
        if word == bound_word and size > _TEXT_BYTES:
            difference = spans.compare(start, size, bound_start, bound_size)
            sign = int(difference > 0) - int(difference < 0)
        bytes_at(out)[row] = sign
