"""Quickselect, which finds the word that would be at some place in sorted order."""

from turbine.native import simd
from turbine.native.bits import count_ones, high_product, low_bits
from turbine.native.compaction import compress_64
from turbine.native.groups import mix
from turbine.native.memory import words_at
from turbine.native.routines import inline, routine
from turbine.native.simd import LINE
from turbine.native.structs import Address

SLACK = 2 * LINE  # the words past the end of an array that are read, or written if it is scratch

_LEAST = -(2**63)


@inline
def _is_below(line: Address, bound: int) -> int:
    """Mark the words of a line that are less than `bound`."""
    return 0 if bound == _LEAST else ~simd.words_above(line, bound - 1)


@routine
def nth_least(source: Address, count: int, place: int, scratch: Address, seed: int) -> int:
    """Return the signed word that has `place` others before it. `scratch` may be `source` itself.

    Each round counts the words on both sides of a pivot, and copies only the side that is needed.
    The seed chooses the pivots, so that no input is slow.
    """
    while count > 1:
        words, first_seed = words_at(source), mix(seed, count)
        second_seed = mix(first_seed, 1)
        seed = mix(second_seed, 2)
        a, b = words[high_product(first_seed, count)], words[high_product(second_seed, count)]
        pivot = max(min(a, b), min(max(a, b), words[high_product(seed, count)]))
        below = above = 0
        for first in range(0, count, LINE):
            line, rows = source + 8 * first, low_bits(count - first)
            below += count_ones(_is_below(line, pivot) & rows)
            above += count_ones(simd.words_above(line, pivot) & rows)
        if below <= place < count - above:
            return pivot
        target, goes_down = scratch, place < below
        for first in range(0, count, LINE):
            line = source + 8 * first
            kept = _is_below(line, pivot) if goes_down else simd.words_above(line, pivot)
            kept &= low_bits(count - first)
            compress_64(target, line, kept)
            target += 8 * count_ones(kept)
        place -= 0 if goes_down else count - above
        source, count = scratch, below if goes_down else above
    return words_at(source)[0]


@routine
def select_in_groups(
    words: Address, offsets: Address, groups: int, places: Address, each: int, scratch: Address,
    seed: int,
) -> None:  # fmt: skip
    """Replace `each` of the places for every group by the word that is there in sorted order.

    An empty group's places are left as they are.
    """
    for group in range(groups):
        start, wanted = words_at(offsets)[group], words_at(places + 8 * each * group)
        count, latest, found = words_at(offsets)[group + 1] - start, -1, 0
        for index in range(each if count else 0):
            if wanted[index] != latest:
                latest = wanted[index]
                found = nth_least(words + 8 * start, count, latest, scratch, seed)
            wanted[index] = found
