"""The routine that measures how alike two texts are, by their code points.

Each measure works on *units* of one `width`: the bytes themselves if both texts are ASCII, and
otherwise their code points, decoded into four bytes each. It may read 64 units past a text.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import (
    count_ones,
    leading_zeros,
    low_bits,
    next_row,
    shift_right,
    wrapping_add,
)
from turbine.native.masks import lanes_as_bits
from turbine.native.memory import address_of, byte_at, bytes_at, floats_at, int32s_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import Numbers, Spans, all_if_most, is_ascii

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

# The measures, of which those before `JACCARD` are integers.
HAMMING, LEVENSHTEIN, DAMERAU, JACCARD, JARO, JARO_WINKLER = range(6)
MAX_PRODUCT = 10**9  # of the two lengths, for the measures whose time is in proportion to it

_SCRATCH_PER_UNIT = 16  # the bytes that any measure may use for each unit of the two texts
_RISES, _FALLS = 1, 2  # how the edit distance changes from one cell of its matrix to the next
_WINKLER_THRESHOLD, _WINKLER_PREFIX, _WINKLER_WEIGHT = 0.7, 4, 0.1


@intrinsic
def _points_like(code: Emitter, at: Value, point: Value) -> Value:
    points = code.load_at(at, code.vector(code.i32, LINE))
    wanted = code.splat(code.trunc(point, code.i32), LINE)
    return lanes_as_bits(code, code.icmp_unsigned("==", points, wanted))


@inline
def _unit(text: Address, index: int, width: int) -> int:
    return byte_at(text + index) if width == 1 else int32s_at(text)[index] + 0


@inline
def _units_like(block: Address, unit: int, width: int) -> int:
    return simd.bytes_like(block, unit, 0) if width == 1 else _points_like(block, unit)


@inline
def _hamming(a: Address, b: Address, count: int, width: int) -> int:
    differences = 0
    for first in range(0, count, LINE):
        left, right = a + width * first, b + width * first
        if width == 1:
            differences += count_ones(simd.lines_differ(left, right) & low_bits(count - first))
        else:
            for index in range(min(LINE, count - first)):
                differences += _unit(left, index, width) != _unit(right, index, width)
    return differences


@inline
def _levenshtein(a: Address, n: int, b: Address, m: int, edges: Address, width: int) -> int:
    """Compute the distance by Myers' method, in bands of 64 rows of its matrix.

    A word marks the cells of a column that are one more than the cell above, and another those
    that are one less. `edges` passes the changes along the bottom of one band on to the next.
    """
    distance = m  # at the end of the last row so far
    for first in range(0, n, LINE):
        block, rises, falls = a + width * first, -1, 0
        for j in range(m):
            edge = byte_at(edges + j) if first else _RISES
            equal = _units_like(block, _unit(b, j, width), width) | (edge >> 1)
            level = (wrapping_add(equal & rises, rises) ^ rises) | equal | falls
            gains, losses = falls | ~(level | rises), rises & level
            if first + LINE < n:
                bytes_at(edges)[j] = shift_right(gains, 63) | (shift_right(losses, 63) * _FALLS)
            gains, losses = (gains << 1) | (edge & _RISES), (losses << 1) | (edge >> 1)
            rises, falls = losses | ~(level | gains), gains & level
        distance += count_ones(rises & low_bits(n - first)) - count_ones(
            falls & low_bits(n - first)
        )
    return distance


@inline
def _damerau(a: Address, n: int, b: Address, m: int, scratch: Address, width: int) -> int:
    """Compute the distance by Zhao and Sahni's method, which keeps two rows of its matrix."""
    far, stride = n + m + 1, 4 * (m + 2)
    # Each array starts at the column -1. `current` has the row before `above` until it is written.
    above, current = int32s_at(scratch + 4), int32s_at(scratch + stride + 4)
    # For each column, the last row that matched it, and the cell from which a swap there starts.
    last_row, before_swap = int32s_at(scratch + 2 * stride), int32s_at(scratch + 3 * stride)
    above[-1] = current[-1] = far
    for j in range(m + 1):
        above[j], current[j], last_row[j], before_swap[j] = j, far, -1, far
    for i in range(1, n + 1):
        unit, last_column, two_above, at_match = _unit(a, i - 1, width), -1, current[0] + 0, far
        current[0] = cell = i
        for j in range(1, m + 1):
            is_match = unit == _unit(b, j - 1, width)
            cell = min(min(above[j - 1] - is_match, above[j] + 0), cell) + 1
            if is_match:
                last_row[j], before_swap[j], last_column, at_match = i, above[j - 2], j, two_above
            elif j - last_column == 1:
                cell = min(cell, before_swap[j] + i - last_row[j])
            elif i - last_row[j] == 1:
                cell = min(cell, at_match + j - last_column)
            two_above, current[j] = current[j] + 0, cell
        above, current = current, above
    return above[m] + 0


@inline
def _jaccard_of_ascii(a: Address, n: int, b: Address, m: int) -> float:
    a_low, a_high = _set_of_ascii(a, n)
    b_low, b_high = _set_of_ascii(b, m)
    both = count_ones(a_low & b_low) + count_ones(a_high & b_high)
    return both / (count_ones(a_low | b_low) + count_ones(a_high | b_high))


@inline
def _set_of_ascii(text: Address, count: int) -> tuple[int, int]:
    """Return two words with a bit for each byte that a text has."""
    low = high = 0
    for index in range(count):
        bit, is_high = 1 << (byte_at(text + index) & 63), -(byte_at(text + index) >> 6)
        low, high = low | (bit & ~is_high), high | (bit & is_high)
    return low, high


@inline
def _jaccard_of_points(a: Address, n: int, b: Address, m: int, scratch: Address) -> float:
    """Put both texts in a hash table, whose entries have a code point and a bit for each text."""
    bits, table, both, either = 65 - leading_zeros(n + m), int32s_at(scratch), 0, 0
    memory.fill(scratch, 0, 4 << bits)
    for index in range(n + m):
        point, side = (_unit(a, index, 4), 1) if index < n else (_unit(b, index - n, 4), 2)
        slot = ((point * 0x9E37_79B1) & 0xFFFF_FFFF) >> max(32 - bits, 0)
        while table[slot] and table[slot] >> 2 != point:
            slot = (slot + 1) & low_bits(bits)
        either, both = either + (table[slot] == 0), both + (side == 2 and table[slot] & 3 == 1)
        table[slot] |= (point << 2) | side
    return both / either


@inline
def _jaro(a: Address, n: int, b: Address, m: int, scratch: Address, width: int) -> float:
    """Pair each unit of `b` with the first equal unit of `a` that is near it and still free.

    This takes 64 units of `a` at a time, which gives the same pairs as taking them all at once.
    """
    reach, is_paired, paired = max(max(n, m) // 2 - 1, 0), scratch + 4 * n + 4, int32s_at(scratch)
    memory.fill(is_paired, 0, m)
    count = 0  # the paired units of `a` so far, which are copied to `paired`
    for first in range(0, n, LINE):
        block, free = a + width * first, low_bits(n - first)
        for j in range(max(first - reach, 0), min(first + LINE + reach, m)):
            near = low_bits(j + reach + 1 - first) & (-1 << max(j - reach - first, 0))
            equal = _units_like(block, _unit(b, j, width), width) & near & free
            equal &= byte_at(is_paired + j) - 1
            free ^= equal ^ next_row(equal)[1]
            bytes_at(is_paired)[j] = byte_at(is_paired + j) | (equal != 0)
        taken = low_bits(n - first) & ~free
        while taken:
            i, taken = next_row(taken)
            paired[count], count = _unit(block, i, width), count + 1
    if count == 0:
        return 0.0
    misplaced = seen = 0
    for j in range(m):
        misplaced += byte_at(is_paired + j) & (paired[seen] != _unit(b, j, width))
        seen += byte_at(is_paired + j)
    return (count / n + count / m + (count - misplaced // 2) / count) / 3


@inline
def _measure(
    measure: int, a: Address, n: int, b: Address, m: int, scratch: Address, width: int
) -> float:
    """Measure two texts of `n` and `m` units, or return -1 if that cannot be done."""
    if measure == HAMMING:
        return float(_hamming(a, b, n, width)) if n == m else -1.0
    if measure == JACCARD:
        if n == 0 or m == 0:
            return -1.0
        return (
            _jaccard_of_ascii(a, n, b, m) if width == 1 else _jaccard_of_points(a, n, b, m, scratch)
        )
    if float(n) * float(m) > MAX_PRODUCT:
        return -1.0
    if measure < JACCARD:
        if n < m:
            a, n, b, m = b, m, a, n
        if m == 0:
            return float(n)
        if measure == LEVENSHTEIN:
            return float(_levenshtein(a, n, b, m, scratch, width))
        return float(_damerau(a, n, b, m, scratch, width))
    similarity = _jaro(a, n, b, m, scratch, width)
    if measure == JARO_WINKLER and similarity > _WINKLER_THRESHOLD:
        shared, most = 0, min(n, m, _WINKLER_PREFIX)
        while shared < most and _unit(a, shared, width) == _unit(b, shared, width):
            shared += 1
        similarity += shared * _WINKLER_WEIGHT * (1 - similarity)
    return similarity


@inline
def _decode(target: Address, start: Address, end: Address) -> int:
    """Write the code points of a span, and return their number."""
    count = 0
    while start < end:
        int32s_at(target)[count], size = spans.code_point(start, end)
        start, count = start + size, count + 1
    return count


@routine
def _measure_decoded(measure: int, a: Spans, b: Spans, row: int, scratch: Address) -> float:
    n = _decode(scratch, a.starts[row], a.starts[row] + a.sizes[row])
    m = _decode(scratch + 4 * n, b.starts[row], b.starts[row] + b.sizes[row])
    return _measure(measure, scratch, n, scratch + 4 * n, m, scratch + 4 * (n + m), 4)


@routine
def compare(out: Numbers, buffer: TextBuffer, rows: int, a: Spans, b: Spans, measure: int) -> None:
    """Measure each pair of texts. `found` leaves out those that cannot be measured."""
    most = simd.bits_of_words(address_of(a.sizes), rows)
    most += simd.bits_of_words(address_of(b.sizes), rows)
    scratch = reserve(buffer, (4 + _SCRATCH_PER_UNIT) * (most + LINE))
    has_only_ascii = is_ascii(all_if_most(rows), a) and is_ascii(all_if_most(rows), b)
    out.found, is_padded = 0, a.is_padded and b.is_padded
    while rows and scratch:
        row, rows = next_row(rows)
        left, n, right, m = a.starts[row], a.sizes[row], b.starts[row], b.sizes[row]
        if has_only_ascii or (
            spans.is_ascii_range(left, left + n) and spans.is_ascii_range(right, right + m)
        ):
            if not is_padded:
                spans.append(spans.append(scratch, left, n), right, m)
                left, right = scratch, scratch + n
            result = _measure(measure, left, n, right, m, scratch + most, 1)
        else:
            result = _measure_decoded(measure, a, b, row, scratch)
        if measure < JACCARD:
            out.values[row] = int(result)
        else:
            floats_at(address_of(out.values))[row] = result
        out.found |= (result >= 0) << row
