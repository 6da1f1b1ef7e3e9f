"""Routines that look in each row for a text that may differ from row to row.

`matching` and `separators` do the same for a constant, which they can prepare for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, inline, routine, simd
from turbine.native.bits import low_bits, next_row
from turbine.native.memory import byte_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.characters import LEFT, RIGHT, count_characters, last_character
from turbine.native.text.chunks import Numbers, Spans, copy_spans
from turbine.native.text.columns import CHUNK
from turbine.native.text.writing import reserve_rows

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter


@intrinsic
def _memmem(code: Emitter, start: Value, size: Value, part: Value, part_size: Value) -> Value:
    text, wanted = (code.pointer_to(code.i8, address) for address in (start, part))
    found = code.call_named("memmem", code.pointer, text, size, wanted, part_size)
    return code.ptrtoint(found, code.i64)


@routine
def find(start: Address, end: Address, part: Address, size: int) -> Address:
    """Return the address at which a part first occurs in a span, or -1."""
    if size == 0:
        return start
    if size > LINE:  # the C library does not compare a long part again at each near miss
        found = _memmem(start, end - start, part, size)
        return found if found else -1
    probes = byte_at(part) | (byte_at(part + size - 1) << 8)
    while start + size <= end:
        line = readable(start, end - start, LINE + size - 1)
        hits = simd.bytes_as_packed(probes, 0, line, line + size - 1)
        hits &= low_bits(end - start - size + 1)
        while hits:
            hit, hits = next_row(hits)
            if size <= 2 or spans.compare(start + hit, size, part, size) == 0:
                return start + hit
        start += LINE
    return -1


_find_inlined = inline(find.function)


@routine
def position(out: Numbers, rows: int, text: Spans, parts: Spans) -> None:
    """Count the code points before the first occurrence of each row's part, or give -1."""
    spans.read_ahead(text.starts)
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        hit = _find_inlined(start, start + size, parts.starts[row], parts.sizes[row])
        out.values[row] = count_characters(start, hit - start) if hit >= 0 else -1


@routine
def contains(rows: int, text: Spans, parts: Spans) -> int:
    """Return the rows that contain their part."""
    spans.read_ahead(text.starts)
    found = 0
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        hit = _find_inlined(start, start + size, parts.starts[row], parts.sizes[row])
        found |= (hit >= 0) << row
    return found


@routine
def has_at_end(rows: int, text: Spans, parts: Spans, end: int) -> int:
    """Return the rows that have their part at one end, which is `LEFT` or `RIGHT`."""
    spans.read_ahead(text.starts)
    fitting = found = 0
    for row in range(CHUNK):
        fitting |= (parts.sizes[row] <= text.sizes[row]) << row
    rows &= fitting
    while rows:
        row, rows = next_row(rows)
        size = parts.sizes[row]
        start = text.starts[row] + (text.sizes[row] - size) * (end == RIGHT)
        found |= (spans.compare(start, size, parts.starts[row], size) == 0) << row
    return found


@routine
def trim_each(out: Spans, rows: int, text: Spans, characters: Spans, ends: int) -> None:
    """Select each row without any of its own `characters` at its `ends`."""
    copy_spans(out, text, 0)
    while rows:
        row, rows = next_row(rows)
        start, end = text.starts[row], text.starts[row] + text.sizes[row]
        members, members_end = (
            characters.starts[row],
            characters.starts[row] + characters.sizes[row],
        )
        while ends & LEFT and start < end:
            size = spans.code_point(start, end)[1]
            if find(members, members_end, start, size) < 0:
                break
            start += size
        while ends & RIGHT and start < end:
            last = last_character(start, end)
            if find(members, members_end, last, end - last) < 0:
                break
            end = last
        out.starts[row], out.sizes[row] = start, end - start


@inline
def next_separator(start: Address, end: Address, separator: Address, size: int) -> Address:
    """Return where a separator next occurs, or -1. An empty one occurs between two code points."""
    if size:
        return _find_inlined(start, end, separator, size)
    after = start + spans.code_point(start, end)[1] if start < end else end
    return after if after < end else -1


@routine
def _count_separators(start: Address, end: Address, separator: Address, size: int) -> int:
    count = 0
    while True:
        hit = next_separator(start, end, separator, size)
        if hit < 0:
            return count
        start, count = hit + size, count + 1


@routine
def replace_each(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, old: Spans, new: Spans
) -> None:
    """Replace every occurrence of each row's `old` with its `new`, as Python does."""
    pending, most = rows, 0
    while pending:
        row, pending = next_row(pending)
        start, size, growth = text.starts[row], text.sizes[row], new.sizes[row] - old.sizes[row]
        count = size + 1  # the exact count is worth a search only if this bound wastes much memory
        if growth * count > LINE * LINE:
            count = 2 + _count_separators(start, start + size, old.starts[row], old.sizes[row])
        most += size + count * max(growth, 0)
    written = reserve_rows(out, buffer, most)
    if written == 0:
        return
    while rows:
        row, rows = next_row(rows)
        out.starts[row], start, end = written, text.starts[row], text.starts[row] + text.sizes[row]
        old_size, new_start, new_size = old.sizes[row], new.starts[row], new.sizes[row]
        if old_size == 0 and start < end:
            written = spans.append(written, new_start, new_size)
        while True:
            hit = next_separator(start, end, old.starts[row], old_size)
            if hit < 0:
                break
            written = spans.append(spans.append(written, start, hit - start), new_start, new_size)
            start = hit + old_size
        written = spans.append(written, start, end - start)
        if old_size == 0:
            written = spans.append(written, new_start, new_size)
        out.sizes[row] = written - out.starts[row]


@routine
def split_part_each(
    out: Spans, rows: int, text: Spans, separators: Spans, indices: Numbers, max_splits: int
) -> None:
    """Select one part of each split row. `found` leaves out the rows that have too few.

    A negative index counts from the end, and a `max_splits` of -1 sets no limit.
    """
    copy_spans(out, text, 0)
    out.found = 0
    while rows:
        row, rows = next_row(rows)
        start, end, index = (
            text.starts[row],
            text.starts[row] + text.sizes[row],
            indices.values[row],
        )
        separator, size = separators.starts[row], separators.sizes[row]
        if index < 0:
            splits = _count_separators(start, end, separator, size)
            index += 1 + (splits if max_splits < 0 else min(splits, max_splits))
        current, has_parts = 0, size > 0 or start < end  # empty text has no code points
        while has_parts and current <= index:
            hit = -1 if current == max_splits else next_separator(start, end, separator, size)
            if current == index:
                out.starts[row], out.sizes[row] = start, (hit if hit >= 0 else end) - start
                out.found |= 1 << row
            if hit < 0:
                break
            start, current = hit + size, current + 1
