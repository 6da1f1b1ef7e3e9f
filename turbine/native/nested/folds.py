"""Routines that make one number of each list, or of each pair of lists."""

import math

from turbine.native import Address, inline, routine
from turbine.native.bits import (
    count_ones,
    is_below,
    leading_zeros,
    shift_right,
    unlikely,
    wrapping_add,
)
from turbine.native.memory import floats_at, int32s_at, words_at
from turbine.native.nested import lanes
from turbine.native.nested.columns import LANES, ListColumn, append_bit, bounds, is_present, present
from turbine.native.nested.lanes import GREATEST
from turbine.native.simd import readable
from turbine.native.text.columns import CHUNK

PRODUCT, DISTANCE, COSINE = range(3)  # what `compare_vectors` computes
_INTEGER_SUM, _FLOAT_SUM, _LEAST_INTEGER, _LEAST_FLOAT = range(4)  # what `_fold` computes


@inline
def _fold_rows(out: Address, lists: ListColumn, kind: int, flip: int, has_nulls: bool) -> None:
    """Fold each list. `kind` and `has_nulls` are constants, so that the loop tests neither."""
    offsets, values = int32s_at(lists.offsets), lists.values
    last_whole = offsets[lists.rows] - LANES
    for row in range(lists.rows):
        start, end = offsets[row] + 0, offsets[row + 1] + 0
        word = GREATEST if kind >= _LEAST_INTEGER else 0
        while True:
            size, at = min(end - start, LANES), values + 8 * start
            mask = present(lists, start, size) if has_nulls else (1 << size) - 1
            if unlikely(start > last_whole):
                at = readable(at, 8 * size, 8 * LANES)
            if kind == _INTEGER_SUM:
                word += lanes.sum_words(at, mask)
            elif kind == _FLOAT_SUM:
                word = lanes.add_floats(word, at, mask)
            else:
                word = min(word, lanes.least_word(at, mask, flip, kind == _LEAST_FLOAT))
            start += LANES
            if start >= end:
                break
        word ^= flip
        words_at(out)[row] = word ^ shift_right(word >> 63, 1) if kind == _LEAST_FLOAT else word


@inline
def _fold(out: Address, validity: Address, lists: ListColumn, kind: int, flip: int) -> None:
    """Fold each list, and make those that have no values null."""
    if lists.validity:
        _fold_rows(out, lists, kind, flip, True)
    else:
        _fold_rows(out, lists, kind, flip, False)
    for first in range(0, lists.rows, CHUNK):
        counted, word = int32s_at(lists.counted + 4 * first), 0
        for row in range(min(CHUNK, lists.rows - first)):
            word |= (counted[row + 1] > counted[row]) << row
        words_at(validity)[first >> 6] = word


@inline
def _count(lists: ListColumn, row: int) -> int:
    return int32s_at(lists.counted)[row + 1] - int32s_at(lists.counted)[row]


@inline
def _cannot_overflow(lists: ListColumn, is_signed: bool) -> bool:
    """Return whether the items are so small that even all of them would add up within 63 bits."""
    items, count, magnitudes = words_at(lists.values), int32s_at(lists.offsets)[lists.rows] + 0, 0
    sign = -1 if is_signed else 0
    for item in range(count):
        magnitudes |= items[item] ^ ((items[item] >> 63) & sign)
    return leading_zeros(magnitudes) + leading_zeros(count) > 65


@routine
def add_integers(
    out: Address, validity: Address, lists: ListColumn, is_signed: bool, is_mean: bool
) -> int:
    """Write the sum of each list of 64-bit integers, or their mean as a float.

    A list with no values gives null, and so does a sum that overflows. Return how many do that.
    """
    if _cannot_overflow(lists, is_signed):
        _fold(out, validity, lists, _INTEGER_SUM, 0)
        if is_mean:
            counted = int32s_at(lists.counted)
            for row in range(lists.rows):
                floats_at(out)[row] = words_at(out)[row] / (counted[row + 1] - counted[row])
        return 0
    word = overflows = 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        top = low = 0  # the sum is `top * 2**32 + low`
        for item in range(start, end):
            value = words_at(lists.values)[item] * is_present(lists, item)
            top += value >> 32 if is_signed else shift_right(value, 32)
            low += value & 0xFFFF_FFFF
        top, low = top + (low >> 32), low & 0xFFFF_FFFF
        fits = is_mean or shift_right(top + (1 << 31 if is_signed else 0), 32) == 0
        if is_mean:
            floats_at(out)[row] = (top * 2.0**32 + low) / _count(lists, row)
        else:
            words_at(out)[row] = (top << 32) | low
        overflows += not fits
        word = append_bit(validity, word, row, (_count(lists, row) > 0) & fits)
    return overflows


@routine
def add_decimals(out: Address, validity: Address, lists: ListColumn, limit: Address) -> int:
    """Write the sum of each list of 128-bit integers, with the results of `add_integers`.

    A sum overflows if its magnitude reaches the 128-bit integer at `limit`.
    """
    items, word, overflows = words_at(lists.values), 0, 0
    for row in range(lists.rows):
        start, end = bounds(lists, row)
        low = middle = top = 0
        for item in range(start, end):
            if is_present(lists, item):
                low, high = wrapping_add(low, items[2 * item]), items[2 * item + 1]
                high += is_below(low, items[2 * item])
                middle = wrapping_add(middle, high)
                top += (high >> 63) + is_below(middle, high)
        words_at(out)[2 * row], words_at(out)[2 * row + 1] = low, middle
        if top < 0:
            low, middle, top = wrapping_add(~low, 1), wrapping_add(~middle, low == 0), ~top
        least, most = words_at(limit)[0], words_at(limit)[1]
        fits = top == 0 and (is_below(middle, most) | ((middle == most) & is_below(low, least))) > 0
        overflows += not fits
        word = append_bit(validity, word, row, (_count(lists, row) > 0) & fits)
    return overflows


@routine
def add_floats(out: Address, validity: Address, lists: ListColumn, is_mean: bool) -> None:
    """Write the sum or the mean of each list of floats, or null if it has no values."""
    _fold(out, validity, lists, _FLOAT_SUM, 0)
    if is_mean:
        counted = int32s_at(lists.counted)
        for row in range(lists.rows):
            floats_at(out)[row] /= counted[row + 1] - counted[row]


@routine
def write_extremes(
    out: Address, validity: Address, lists: ListColumn, is_greatest: bool, are_floats: bool
) -> None:
    """Write the least or the greatest of each list of i64 or f64, or null if it has no values."""
    if are_floats:
        _fold(out, validity, lists, _LEAST_FLOAT, -1 if is_greatest else 0)
    else:
        _fold(out, validity, lists, _LEAST_INTEGER, -1 if is_greatest else 0)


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
