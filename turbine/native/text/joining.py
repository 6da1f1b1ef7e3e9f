"""Routines that copy spans into new text, and that select the spans to copy."""

from turbine.native import Address, Words, inline, memory, routine, simd
from turbine.native.bits import next_row
from turbine.native.memory import int32s_at, words_at
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Spans, is_short, total_size
from turbine.native.text.columns import CHUNK, TextColumn, TextOutput
from turbine.native.text.spans import CHUNK_BYTES
from turbine.native.text.writing import reserve_rows


@routine
def count_bytes(text: TextColumn) -> int:
    """Return the total size of the rows of a column."""
    starts, sizes = spans.chunk_in(memory.stack(CHUNK_BYTES))
    total = 0
    for first in range(0, text.rows, CHUNK):
        spans.read_spans(text, first, starts, sizes)
        for row in range(CHUNK):
            total += sizes[row]
    return total


@routine
def copy_column(out: TextOutput, text: TextColumn) -> int:
    """Write a column's rows and their validity as a plain array, and return the bytes written."""
    offsets, data, is_wide, end = out.offsets, out.data, out.is_wide, out.data
    starts, sizes = spans.chunk_in(memory.stack(CHUNK_BYTES))
    for first in range(0, text.rows, CHUNK):
        words_at(out.validity)[first >> 6] = spans.read_spans(text, first, starts, sizes)
        for row in range(CHUNK):
            spans.set_offset(offsets, is_wide, first + row, end - data)
            end = spans.append(end, starts[row], sizes[row])
    spans.set_offset(offsets, is_wide, text.rows, end - data)
    return end - data


@inline
def _append_short(end: Address, text: Spans, row: int) -> Address:
    simd.copy_half_line(end, text.starts[row])
    return end + text.sizes[row]


@inline
def _join_short(out: Spans, end: Address, rows: int, parts: Words, count: int) -> None:
    """Join two to four short parts. `count` is a constant at each call, so nothing loops on it."""
    first, second = Spans.at(parts[0]), Spans.at(parts[1])
    third, last = Spans.at(parts[min(2, count - 1)]), Spans.at(parts[count - 1])
    while rows:
        (row, rows), start = next_row(rows), end
        end = _append_short(_append_short(end, first, row), second, row)
        end = _append_short(end, third, row) if count > 2 else end
        end = _append_short(end, last, row) if count > 3 else end
        out.starts[row], out.sizes[row] = start, end - start


@inline
def _join_any(out: Spans, end: Address, rows: int, parts: Words, count: int) -> None:
    while rows:
        (row, rows), start = next_row(rows), end
        for part in range(count):
            text = Spans.at(parts[part])
            end = spans.append(end, text.starts[row], text.sizes[row])
        out.starts[row], out.sizes[row] = start, end - start


@routine
def concat(out: Spans, buffer: TextBuffer, rows: int, parts: Words, count: int) -> None:
    """Join the parts of each row. `parts` has the address of the `Spans` of each."""
    are_short = True
    for part in range(count):
        are_short &= is_short(Spans.at(parts[part]), rows, LINE // 2)
    if are_short:  # an upper bound costs less than adding the sizes up
        size = CHUNK * count * LINE // 2
    else:
        size = 0
        for part in range(count):
            size += total_size(Spans.at(parts[part]), rows)
    end = reserve_rows(out, buffer, size)
    if end == 0:
        return
    if are_short and count == 2:
        _join_short(out, end, rows, parts, 2)
    elif are_short and count == 3:
        _join_short(out, end, rows, parts, 3)
    elif are_short and count == 4:
        _join_short(out, end, rows, parts, 4)
    else:
        _join_any(out, end, rows, parts, count)


@routine
def excerpt(out: TextColumn, text: TextColumn, pairs: Address, width: int, found: Address) -> int:
    """Select a range of bytes from each row, and return the total size.

    `pairs` has an offset and a size for each row, as integers of `width` bytes. `found` is their
    validity bitmap, or 0.
    """
    total = 0
    for first in range(0, text.rows, CHUNK):
        starts, sizes = spans.output_chunk(out, first)
        pending = spans.read_spans(text, first, starts, sizes)
        pending &= spans.bits_at(found, first, min(CHUNK, text.rows - first))
        words_at(out.validity)[first >> 6] = pending
        while pending:
            row, pending = next_row(pending)
            pair = pairs + 2 * width * (first + row)
            starts[row] += words_at(pair)[0] if width == 8 else int32s_at(pair)[0]
            sizes[row] = words_at(pair)[1] if width == 8 else int32s_at(pair)[1]
            total += sizes[row]
    return total
