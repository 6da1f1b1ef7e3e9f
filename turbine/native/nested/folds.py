"""Routines that make one number of each list, or of each pair of lists."""

import math

from turbine.native import Address, inline, routine
from turbine.native.bits import count_ones, is_below, shift_right, wrapping_add
from turbine.native.memory import floats_at, words_at
from turbine.native.nested import lanes
from turbine.native.nested.columns import LANES, ListColumn, append_bit, bounds, is_present, present
from turbine.native.nested.lanes import GREATEST
from turbine.native.simd import readable

PRODUCT, DISTANCE, COSINE = range(3)  # what `compare_vectors` computes
_SIGN = -(2**63)


@routine
def add_integers(
    out: Address, validity: Address, lists: ListColumn, is_signed: bool, is_mean: bool
) -> int:
    """Write the sum of each list of 64-bit integers, or their mean as a float.

    A list with no values gives null, and so does a sum that overflows. Return how many do that.
    """
    sign, word, overflows = _SIGN if is_signed else 0, 0, 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        total = high = count = 0
        while True:
            size = min(end - start, LANES)
            at = readable(lists.values + 8 * start, 8 * size, 8 * LANES)
            mask = present(lists, start, size)
            total = wrapping_add(total, lanes.sum_words(at, mask))
            high += lanes.sum_high_halves(at, mask, sign)
            count, start = count + count_ones(mask), start + LANES
            if start >= end:
                break
        # The true sum is `top * 2**32` and the low half of `total`.
        high += count * (sign >> 32)
        top = high + shift_right(wrapping_add(total, -high << 32), 32)
        fits = is_mean or top == (total >> 32 if is_signed else shift_right(total, 32))
        if is_mean:
            floats_at(out)[row] = (top * 2.0**32 + (total & 0xFFFF_FFFF)) / max(count, 1)
        else:
            words_at(out)[row] = total
        overflows += not fits
        word = append_bit(validity, word, row, (count > 0) & fits)
    return overflows


@routine
def add_decimals(out: Address, validity: Address, lists: ListColumn, limit: Address) -> int:
    """Write the sum of each list of 128-bit integers, with the results of `add_integers`.

    A sum overflows if its magnitude reaches the 128-bit integer at `limit`.
    """
    items, word, overflows = words_at(lists.values), 0, 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        low = middle = top = count = 0
        for item in range(start, end):
            if is_present(lists, item):
                low, high = wrapping_add(low, items[2 * item]), items[2 * item + 1]
                high += is_below(low, items[2 * item])
                middle = wrapping_add(middle, high)
                top, count = top + (high >> 63) + is_below(middle, high), count + 1
        words_at(out)[2 * row], words_at(out)[2 * row + 1] = low, middle
        if top < 0:
            low, middle, top = wrapping_add(~low, 1), wrapping_add(~middle, low == 0), ~top
        least, most = words_at(limit)[0], words_at(limit)[1]
        fits = top == 0 and (is_below(middle, most) | ((middle == most) & is_below(low, least))) > 0
        overflows += not fits
        word = append_bit(validity, word, row, (count > 0) & fits)
    return overflows


@routine
def add_floats(out: Address, validity: Address, lists: ListColumn, is_mean: bool) -> None:
    """Write the sum or the mean of each list of floats, or null if it has no values."""
    word = 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        floats_at(out)[row], count = 0.0, 0
        while True:
            size = min(end - start, LANES)
            at = readable(lists.values + 8 * start, 8 * size, 8 * LANES)
            mask = present(lists, start, size)
            lanes.add_floats(out + 8 * row, at, mask)
            count, start = count + count_ones(mask), start + LANES
            if start >= end:
                break
        if is_mean:
            floats_at(out)[row] /= max(count, 1)
        word = append_bit(validity, word, row, count > 0)


@inline
def _extremes(out: Address, validity: Address, lists: ListColumn, flip: int, floats: int) -> None:
    word = 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        least, seen = GREATEST, 0
        while True:
            size = min(end - start, LANES)
            at = readable(lists.values + 8 * start, 8 * size, 8 * LANES)
            mask = present(lists, start, size)
            least = min(least, lanes.least_word(at, mask, flip, floats))
            seen, start = seen | mask, start + LANES
            if start >= end:
                break
        least ^= flip
        words_at(out)[row] = least ^ shift_right(least >> 63, 1) if floats else least
        word = append_bit(validity, word, row, seen != 0)


@routine
def write_extremes(
    out: Address, validity: Address, lists: ListColumn, is_greatest: bool, are_floats: bool
) -> None:
    """Write the least or the greatest of each list of i64 or f64, or null if it has no values."""
    if are_floats:
        _extremes(out, validity, lists, -1 if is_greatest else 0, 1)
    else:
        _extremes(out, validity, lists, -1 if is_greatest else 0, 0)


@inline
def _to_single_precision(number: float) -> float:
    """Round to the 24 bits that DuckDB divides f32 by, without the limits on the range of f32."""
    spread = number * (2.0**29 + 1)
    return spread - (spread - number)


@inline
def _compare_vectors(
    out: Address, validity: Address, a: ListColumn, b: ListColumn, measure: int, width: int
) -> None:
    word = 0
    for row in range(a.rows):
        (start, end), (other, other_end) = bounds(a, row), bounds(b, row)
        is_sound = end - start == other_end - other
        total = a_norm = b_norm = 0.0
        while is_sound:
            size = min(end - start, LANES)
            x = readable(a.values + width * start, width * size, 8 * LANES)
            y = readable(b.values + width * other, width * size, 8 * LANES)
            mask = present(a, start, size) & present(b, other, size)
            is_sound = count_ones(mask) == size
            if measure == DISTANCE:
                total += lanes.sum_squared_gaps(x, y, mask, width)
            else:
                total += lanes.sum_products(x, y, mask, width)
            if measure == COSINE:
                a_norm += lanes.sum_products(x, x, mask, width)
                b_norm += lanes.sum_products(y, y, mask, width)
            start, other = start + LANES, other + LANES
            if start >= end:
                break
        if measure == COSINE:
            scale = math.sqrt(a_norm * b_norm)
            total /= _to_single_precision(scale) if width == 4 else scale
            total = 1.0 if total > 1.0 else -1.0 if total < -1.0 else total
        floats_at(out)[row] = math.sqrt(total) if measure == DISTANCE else total
        word = append_bit(validity, word, row, is_sound)


@routine
def compare_vectors(
    out: Address, validity: Address, a: ListColumn, b: ListColumn, measure: int, width: int
) -> None:
    """Write a measure, as f64, of each pair of lists of floats that have `width` bytes.

    It is null if the two differ in length, or if either has a null.
    """
    if width == 4:
        _compare_vectors(out, validity, a, b, measure, 4)
    else:
        _compare_vectors(out, validity, a, b, measure, 8)
