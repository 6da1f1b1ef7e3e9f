"""Routines that split regular CSV into cells, 64 bytes at a time.

CSV is *regular* if its quotes enclose whole cells and each CR is part of a CRLF. A byte is then
inside quotes if an odd number of quotes come before it. These routines decline anything else, which
leaves it to Arrow's parser.
"""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import (
    count_ones,
    leading_zeros,
    low_bits,
    next_row,
    shift_right,
    unlikely,
)
from turbine.native.memory import byte_at, bytes_at, int32s_at, words_at
from turbine.native.simd import LINE
from turbine.native.text.columns import CHUNK, TextOutput

_QUOTE, _LF, _CR = b'"\n\r'


class CsvRows(Struct):
    """The whole rows at the start of a block of CSV."""

    data: Address
    separator: int
    width: int  # the number of cells that each row should have
    marks: Address  # a bitmap of the bytes that end a cell
    # `find_rows` fills that, and sets the next three fields.
    size: int = 0
    rows: int = 0
    lines: int = 0
    # An array of 32-bit offsets that `find_cells` fills: -1, and then the end of every cell.
    ends: Address = 0
    _owners: object = None


@inline
def _inside_quotes(quotes: int, before: int) -> int:
    """Mark the bytes from each opening quote up to its closing one, given the previous marks."""
    for distance in (1, 2, 4, 8, 16, 32):
        quotes ^= quotes << distance
    return quotes ^ (before >> 63)


@inline
def _followers(marks: int, before: int) -> int:
    """Mark the byte after each marked one. `before` has the marks of the previous 64 bytes."""
    return (marks << 1) | shift_right(before, 63)


@routine
def find_rows(csv: CsvRows, size: int) -> bool:
    """Find the whole rows in the first `size` bytes, and return whether the text is regular."""
    data, separator, marks = csv.data, csv.separator, words_at(csv.marks)
    inside = closing = returns = end = rows = lines = whole_lines = 0
    edges = -1  # the bytes that may stand next to a quote, as the start of the block may
    for start in range(0, size, LINE):
        at = data + start
        quotes, feeds = simd.bytes_like(at, _QUOTE, 0), simd.bytes_like(at, _LF, 0)
        edges_before, closing_before, returns_before = edges, closing, returns
        returns = simd.bytes_like(at, _CR, 0)
        cell_ends = feeds | simd.bytes_like(at, separator, 0)
        edges, inside = quotes | returns | cell_ends, _inside_quotes(quotes, inside)
        marks[start >> 6] = cell_ends & ~inside
        closing = quotes & ~inside
        irregular = quotes & inside & ~_followers(edges, edges_before)
        irregular |= _followers(closing, closing_before) & ~edges
        irregular |= _followers(returns, returns_before) & ~feeds
        if unlikely(irregular) and irregular & low_bits(size - start):
            return False
        row_ends = feeds & ~inside
        rows += count_ones(row_ends)
        if row_ends:
            after = leading_zeros(row_ends)
            end, whole_lines = start + LINE - after, lines + count_ones(feeds << after)
        lines += count_ones(feeds)
    csv.size, csv.rows, csv.lines = end, rows, whole_lines
    return True


@inline
def _is_blank(start: Address, separator: int) -> bool:
    """Return whether a line has nothing but separators and quotes."""
    while byte_at(start) == separator or byte_at(start) == _QUOTE:
        start += 1
    return byte_at(start) == _LF or byte_at(start) == _CR


@routine
def find_cells(csv: CsvRows) -> bool:
    """Fill `csv.ends`, which needs 73 spare items. Decline if any row is ragged or blank."""
    data, size, separator, width = csv.data, csv.size, csv.separator, csv.width
    ends, expected = int32s_at(csv.ends), csv.rows * width
    ends[0], count, bitmap = -1, 0, words_at(csv.marks)
    for start in range(0, size, LINE):
        marks = bitmap[start >> 6] & low_bits(size - start)
        group, count = csv.ends + 4 * (count + 1), count + count_ones(marks)
        if unlikely(count > expected):
            return False
        while True:  # writing in groups spares a branch that the CPU could not predict
            for index in range(8):
                position, marks = next_row(marks)
                int32s_at(group)[index] = start + position
            if not marks:
                break
            group += 32
    if count != expected:
        return False
    for first in range(0, expected if width > 1 else 0, width):
        is_ragged = byte_at(data + ends[first + width]) != _LF
        if is_ragged or _is_blank(data + ends[first] + 1, separator):
            return False
    return True


@routine
def column_bytes(csv: CsvRows, position: int) -> int:
    """Return the size of a column's cells, including any quotes."""
    ends, total, cell = int32s_at(csv.ends), 0, position
    for _ in range(csv.rows):
        total, cell = total + ends[cell + 1] - ends[cell] - 1, cell + csv.width
    return total


@inline
def _append(target: Address, start: Address, end: Address) -> Address:
    """Copy bytes to a buffer that has 32 to spare, and return the address after the copy."""
    simd.copy_half_line(target, start)
    if end - start > LINE // 2:
        memory.copy(target, start, end - start)
    return target + end - start


@inline
def _append_unquoted(target: Address, start: Address, end: Address) -> Address:
    """Copy the bytes between a cell's quotes, with one quote for each pair of them."""
    line = start
    while not simd.bytes_like(line, _QUOTE, 0):
        line += LINE
    if line + next_row(simd.bytes_like(line, _QUOTE, 0))[0] == end:
        return _append(target, start, end)
    while start < end:
        bytes_at(target)[0] = byte_at(start)
        target, start = target + 1, start + 1 + (byte_at(start) == _QUOTE)
    return target


@routine
def copy_column(out: TextOutput, csv: CsvRows, position: int) -> int:
    """Write a column as Arrow text, and return how many cells are null: empty and unquoted."""
    data, rows, width, ends = csv.data, csv.rows, csv.width, int32s_at(csv.ends)
    offsets, first_byte, is_last = int32s_at(out.offsets), out.data, position == width - 1
    offsets[0], written, cell, present = 0, first_byte, position, 0
    for first in range(0, rows, CHUNK):
        valid = 0
        for row in range(min(CHUNK, rows - first)):
            start, end = data + ends[cell] + 1, data + ends[cell + 1]
            if is_last and end > start and byte_at(end - 1) == _CR:
                end -= 1
            if byte_at(start) == _QUOTE:
                written = _append_unquoted(written, start + 1, end - 1)
            else:
                written = _append(written, start, end)
            offsets[first + row + 1], cell = written - first_byte, cell + width
            valid |= int(end > start) << row
        words_at(out.validity)[first // CHUNK] = valid
        present += count_ones(valid)
    return rows - present
