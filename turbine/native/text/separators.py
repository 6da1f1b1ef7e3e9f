"""Routines that cut text at each occurrence of a literal, to replace it or to split there."""

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import count_ones, next_row, trailing_zeros
from turbine.native.memory import byte_at, int32s_at
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import (
    ALL_ROWS,
    Spans,
    copy_spans,
    is_short,
    make_empty,
    read_text,
    runs_of,
    total_size,
)
from turbine.native.text.columns import CHUNK, TextColumn, TextOutput
from turbine.native.text.prefilter import (
    PROBES,
    Needle,
    Prefilter,
    candidates,
    is_at,
    prefilter_for,
)


@routine
def _count_in_chunk(rows: int, text: Spans, needle: Needle) -> int:
    """Return an upper bound on how often a needle occurs in some rows."""
    prefilter, total = prefilter_for(needle, 0), 0
    firsts, lasts = runs_of(text, rows)
    spans.read_ahead(text.starts)
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        end = text.starts[last] + text.sizes[last]
        for line in range(text.starts[first], end - prefilter.min_size + 1, LINE):
            total += count_ones(candidates(prefilter, True, line, end))
    return total


@routine
def count_candidates(column: TextColumn, needle: Needle) -> int:
    """Return an upper bound on how often a needle occurs, by which to size an output."""
    text, total = Spans.at(memory.stack(Spans.BYTES)), 0
    for first in range(0, column.rows, CHUNK):
        read_text(text, column, first)
        total += _count_in_chunk(ALL_ROWS, text, needle)
    return total


@inline
def _next_match(
    needle: Needle, prefilter: Prefilter, start: Address, end: Address, line: Address, hits: int
) -> tuple[Address, Address, int]:
    """Return the first match from `start`, or else `end`, and the `line` and `hits` to resume with.

    `line` is the address of the 64 bytes that were last probed, and `hits` marks their untried
    candidates. A search begins one line before the text, with no hits.
    """
    while True:
        while hits:
            hit, hits = next_row(hits)
            if line + hit >= start and (prefilter.min_size <= PROBES or is_at(needle, line + hit)):
                return line + hit, line, hits
        line += LINE
        if line + prefilter.min_size > end:
            return end, line, 0
        hits = candidates(prefilter, True, line, end)


@routine
def replace(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, old: Needle, new: Spans
) -> None:
    """Replace every occurrence of `old` with a constant."""
    most = _count_in_chunk(rows, text, old)
    if most == 0:
        copy_spans(out, text, rows)
        return
    prefilter, new_start, new_size = prefilter_for(old, 0), new.starts[0], new.sizes[0]
    written = reserve(buffer, total_size(text, rows) + most * max(new_size - old.size, 0))
    if written == 0:
        make_empty(out)
        return
    out.is_padded = True
    for row in range(CHUNK):
        out.starts[row], start, end = written, text.starts[row], text.starts[row] + text.sizes[row]
        line, hits = start - LINE, 0
        while (rows >> row) & 1:
            hit, line, hits = _next_match(old, prefilter, start, end, line, hits)
            written = spans.append(written, start, hit - start)
            if hit == end:
                break
            written, start = spans.append(written, new_start, new_size), hit + prefilter.min_size
        out.sizes[row] = written - out.starts[row]


@routine
def split(
    out: TextOutput, list_offsets: Address, text: TextColumn, separator: Needle, max_splits: int
) -> int:
    """Write the parts of all rows and the 32-bit offsets of their lists. Return the bytes written.

    A `max_splits` of -1 sets no limit.
    """
    offsets, data, is_wide = out.offsets, out.data, out.is_wide
    starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    prefilter, written, parts = prefilter_for(separator, 0), data, 0
    spans.set_offset(offsets, is_wide, 0, 0)
    for first in range(0, text.rows, CHUNK):
        valid = spans.read_spans(text, first, starts, sizes)
        for row in range(min(CHUNK, text.rows - first)):
            start, end, splits_left = starts[row], starts[row] + sizes[row], max_splits
            line, hits = start - LINE, 0
            int32s_at(list_offsets)[first + row] = parts
            while splits_left:
                hit, line, hits = _next_match(separator, prefilter, start, end, line, hits)
                if hit == end:
                    break
                written = spans.append(written, start, hit - start)
                start, splits_left, parts = hit + prefilter.min_size, splits_left - 1, parts + 1
                spans.set_offset(offsets, is_wide, parts, written - data)
            written = spans.append(written, start, end - start)
            parts += (valid >> row) & 1
            spans.set_offset(offsets, is_wide, parts, written - data)
    int32s_at(list_offsets)[text.rows] = parts
    return written - data


@inline
def _find_part(
    separator: Needle, prefilter: Prefilter, start: Address, end: Address, index: int, limit: int
) -> tuple[int, Address, Address]:
    """Return the index, start and end of the part at `index`, or else those of the last part."""
    line, hits, current = start - LINE, 0, 0
    while current != limit:
        hit, line, hits = _next_match(separator, prefilter, start, end, line, hits)
        if hit == end or current == index:
            return current, start, hit
        start, current = hit + prefilter.min_size, current + 1
    return current, start, end


@inline
def _part_of_short_rows(out: Spans, rows: int, text: Spans, separator: int, index: int) -> int:
    """Cut rows that are shorter than a line at a single byte, with no branch on what they hold."""
    has_part = 0
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        # Mark where each part ends, and so one byte before where the next one starts.
        ends = (simd.bytes_like(start, separator, 0) & ~(-1 << size)) | (1 << size)
        before = -1
        for _ in range(index):
            before, ends = next_row(ends)
        is_there = int(ends != 0)
        out.starts[row] = start + ((before + 1) & -is_there)
        out.sizes[row] = (trailing_zeros(ends) - before - 1) & -is_there
        has_part |= is_there << row
    return has_part


@routine
def split_part(
    out: Spans, rows: int, text: Spans, separator: Needle, index: int, max_splits: int
) -> None:
    """Select one part of each split row. `found` leaves out the rows that have too few.

    A negative index counts from the end.
    """
    prefilter, has_part = prefilter_for(separator, 0), 0
    copy_spans(out, text, 0)
    if rows == ALL_ROWS:
        spans.read_ahead(text.starts)
    is_plain = separator.size == 1 and 0 <= index < 16 and not 0 <= max_splits <= index
    if is_plain and is_short(text, rows, LINE):
        out.found = _part_of_short_rows(out, rows, text, byte_at(separator.data), index)
        return
    while rows:
        row, rows = next_row(rows)
        start, end, wanted = text.starts[row], text.starts[row] + text.sizes[row], index
        found, left, right = _find_part(separator, prefilter, start, end, wanted, max_splits)
        if index < 0:  # the first pass has counted the parts
            wanted += found + 1
            if 0 <= wanted < found:
                found, left, right = _find_part(
                    separator, prefilter, start, end, wanted, max_splits
                )
        out.starts[row], out.sizes[row] = left, (right - left) * (found == wanted)
        has_part |= (found == wanted) << row
    out.found = has_part
