"""Quickselect, which finds the word that would be at some place in sorted order."""

from turbine.native import memory, simd
from turbine.native.bits import choose, count_ones, high_product, low_bits
from turbine.native.compaction import compress_64
from turbine.native.groups import mix
from turbine.native.memory import floats_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.simd import LINE
from turbine.native.structs import Address, Words
from turbine.native.text.columns import TextColumn
from turbine.native.text.spans import text_at

SLACK = 2 * LINE  # the words past the end of an array that are read, or written if it is scratch

_LEAST, _GREATEST = -(2**63), 2**63 - 1
_FEW = 16
_MOST_SELECTED = 48  # for more places than this in each group, sorting it is quicker


@inline
def _is_below(line: Address, bound: int) -> int:
    """Mark the words of a line that are less than `bound`."""
    return 0 if bound == _LEAST else ~simd.words_above(line, bound - 1)


@inline
def _among_few(source: Address, count: int, place: int, following: int) -> tuple[int, int]:
    """Do what `nth_least` does with no branch, by counting the words that are below each word."""
    padded, found = words_at(memory.stack(8 * _FEW)), _LEAST
    for index in range(_FEW):
        padded[index] = choose(index < count, words_at(source)[index], following)
    after = _LEAST
    for index in range(_FEW):
        below = 0
        for other in range(_FEW):
            below += padded[other] < padded[index]
        found = max(found, padded[index] if below <= place else _LEAST)
        after = max(after, padded[index] if below <= place + 1 else _LEAST)
    return found, after if place + 1 < count else following


@routine
def nth_least(
    source: Address, count: int, place: int, scratch: Address, seed: int
) -> tuple[int, int]:
    """Return the signed word at a place in sorted order, and the next. `scratch` may be `source`.

    Each round counts the words below a pivot, and then copies only the side that is needed.
    The seed chooses the pivots, so that no input is slow.
    """
    following = _GREATEST  # the least of the greater words that have been left behind
    while count > _FEW:
        words, first_seed = words_at(source), mix(seed, count)
        second_seed = mix(first_seed, 1)
        seed = mix(second_seed, 2)
        a, b = words[high_product(first_seed, count)], words[high_product(second_seed, count)]
        pivot = max(min(a, b), min(max(a, b), words[high_product(seed, count)]))
        below = 0
        for first in range(0, count, LINE):
            below += count_ones(_is_below(source + 8 * first, pivot) & low_bits(count - first))
        kept = 0
        for first in range(0, count, LINE):
            line = source + 8 * first
            rows = _is_below(line, pivot) if place < below else simd.words_above(line, pivot)
            rows &= low_bits(count - first)
            compress_64(scratch + 8 * kept, line, rows)
            kept += count_ones(rows)
        if place < below:
            following = pivot
        elif place < count - kept:
            for index in range(kept):
                following = min(following, words_at(scratch)[index])
            return pivot, pivot if place + 1 < count - kept else following
        else:
            place -= count - kept
        source, count = scratch, kept
    return _among_few(source, count, place, following)


@routine
def _sort(words: Words, count: int, spare: Words) -> None:
    """Sort signed words by merging ever longer runs."""
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for index in range(start, end):
                takes_left = (right == end) | ((left < middle) & (words[left] <= words[right]))
                spare[index] = words[choose(takes_left + 0, left, right)]
                left, right = left + takes_left, right + 1 - takes_left
        memory.copy(memory.address_of(words), memory.address_of(spare), 8 * count)
        width *= 2


@inline
def _flipped(word: int, if_negative: int, always: int) -> int:
    return word ^ ((word >> 63) & if_negative) ^ always


@routine
def count_words(groups: TextColumn, bound: int, totals: Address, counts: Address) -> None:
    """Write the number of words in each row of bytes, and of those that are at most `bound`."""
    for group in range(groups.rows):
        start, size = text_at(groups, group)
        above = 0
        for index in range(size >> 3 if bound < _GREATEST else 0):
            above += words_at(start)[index] > bound
        words_at(totals)[group], words_at(counts)[group] = size >> 3, (size >> 3) - above


@routine
def select_in_groups(
    groups: TextColumn, places: Address, each: int, if_negative: int, always: int, centres: Address,
    seed: int,
) -> bool:  # fmt: skip
    """Replace `each` places for every row of bytes by its words that are there in sorted order.

    Words sort as signed integers once the bits `always` are flipped, and in a negative one the bits
    `if_negative`. An empty row's places are left as they are. Return whether there was memory.

    Unless `centres` is null, the words are floats, and stand for their distances from their row's.
    """
    longest = 0
    for group in range(groups.rows):
        longest = max(longest, text_at(groups, group)[1] >> 3)
    copy = memory.malloc(16 * (longest + SLACK))
    keys, scratch = words_at(copy), copy + 8 * (longest + SLACK)
    for group in range(groups.rows if copy else 0):
        start, size = text_at(groups, group)
        own, count = words_at(start), size >> 3
        if centres:
            centre = floats_at(centres)[group]
            for index in range(count):
                floats_at(copy)[index] = abs(floats_at(start)[index] - centre)
        else:
            for index in range(count):
                keys[index] = _flipped(own[index], if_negative, always)
        if each > _MOST_SELECTED:
            _sort(keys, count, words_at(scratch))
        wanted, place, found, following = words_at(places + 8 * each * group), -2, 0, 0
        for index in range(each if count else 0):
            if each > _MOST_SELECTED:
                place, found = wanted[index], keys[wanted[index]]
            elif not place <= wanted[index] <= place + 1:
                place = wanted[index]
                found, following = nth_least(copy, count, place, scratch, seed)
            wanted[index] = _flipped(
                found if wanted[index] == place else following, if_negative, always
            )
    memory.free(copy)
    return copy != 0
