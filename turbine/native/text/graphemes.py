"""Routines that count, slice and reverse *graphemes*: what a reader sees as one character.

As in DuckDB, each byte of a row that is all ASCII is a grapheme, even CR before LF.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.bits import next_row
from turbine.native.masks import lanes_at
from turbine.native.memory import byte_at, bytes_at
from turbine.native.routines import intrinsic
from turbine.native.simd import PAGE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.characters import clipped, count_bytes, slice_bytes
from turbine.native.text.chunks import (
    Numbers,
    Spans,
    all_if_most,
    is_ascii,
    total_size,
)
from turbine.native.text.writing import reserve_rows

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

CODE_POINTS = 1 << 21  # as many as four bytes of UTF-8 can hold, valid or not
MAX_CLASSES = 32
BOUNDARY = 0xFF  # in place of a state, where a code point starts the next grapheme
_CARRIAGE_RETURN = 13
_BLOCK = 32  # the bytes that are reversed at once


class GraphemeRules(Struct):
    """An automaton that reads the code points of one grapheme. It starts in state 0."""

    classes: Address  # a byte for each code point
    transitions: Address  # the next state, as a byte for each state and class
    _owners: object = None


@inline
def _after_grapheme(start: Address, end: Address, rules: GraphemeRules) -> Address:
    """Return the address after the first grapheme of a span that is not empty."""
    first = byte_at(start)
    if start + 1 == end or ((first | byte_at(start + 1)) < 0x80 and first != _CARRIAGE_RETURN):
        return start + 1
    return _after_any_grapheme(start, end, rules)


@routine
def _after_any_grapheme(start: Address, end: Address, rules: GraphemeRules) -> Address:
    state = 0
    while start < end:
        point, size = spans.code_point(start, end)
        state = byte_at(rules.transitions + MAX_CLASSES * state + byte_at(rules.classes + point))
        if state == BOUNDARY:
            break
        start += size
    return start


@routine
def _skip(start: Address, end: Address, count: int, rules: GraphemeRules) -> tuple[Address, int]:
    """Pass over up to `count` graphemes, and return the address after them and their number."""
    skipped = 0
    while skipped < count and start < end:
        start, skipped = _after_grapheme(start, end, rules), skipped + 1
    return start, skipped


@inline
def _not_ascii(rows: int, text: Spans) -> int:
    """Return those of some rows that are not all ASCII."""
    spans.read_ahead(text.starts)
    pending, found = 0 if is_ascii(all_if_most(rows), text) else rows, 0
    while pending:
        row, pending = next_row(pending)
        start = text.starts[row]
        found |= (not spans.is_ascii_range(start, start + text.sizes[row])) << row
    return found


@routine
def count_graphemes(out: Numbers, rows: int, text: Spans, rules: GraphemeRules) -> None:
    """Count the graphemes in each row."""
    count_bytes(out, rows, text)
    rows = _not_ascii(rows, text)
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        out.values[row] = _skip(start, start + size, size, rules)[1]


@routine
def slice_graphemes(
    out: Spans, rows: int, text: Spans, offsets: Numbers, counts: Numbers, rules: GraphemeRules
) -> None:
    """Select `row[offset:][:count]`, in graphemes. Either number may be negative."""
    slice_bytes(out, text, offsets, counts)
    rows = _not_ascii(rows, text)
    while rows:
        row, rows = next_row(rows)
        start, total = text.starts[row], text.sizes[row]
        end, offset, count = start + total, offsets.values[row], counts.values[row]
        if min(offset, count) < 0:
            total = _skip(start, end, total, rules)[1]
        first, skipped = _skip(start, end, clipped(offset, total), rules)
        last = _skip(first, end, clipped(count, total - skipped), rules)[0]
        out.starts[row], out.sizes[row] = first, last - first


@intrinsic
def _copy_reversed(code: Emitter, target: Value, source: Value) -> None:
    block = code.load_at(source, code.vector(code.i8, _BLOCK))
    code.store_at(target, lanes_at(code, block, list(range(_BLOCK))[::-1]))


@inline
def _reverse_bytes(target: Address, start: Address, size: int) -> None:
    if size and start & (PAGE - 1) >= _BLOCK:  # the last block starts before the span
        for done in range(0, size, _BLOCK):
            _copy_reversed(target + done, start + size - done - _BLOCK)
    else:
        for done in range(size):
            bytes_at(target)[done] = byte_at(start + size - 1 - done)


@routine
def reverse(out: Spans, buffer: TextBuffer, rows: int, text: Spans, rules: GraphemeRules) -> None:
    """Reverse the graphemes of each row."""
    written = reserve_rows(out, buffer, total_size(text, rows))
    if written == 0:
        return
    not_ascii = _not_ascii(rows, text)
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        out.starts[row], out.sizes[row], end = written, size, start + size
        _reverse_bytes(written, start, size)
        if (not_ascii >> row) & 1:
            while start < end:  # put the bytes of each long grapheme back in their order
                after = _after_grapheme(start, end, rules)
                if after - start > 1:
                    memory.copy(written + end - after, start, after - start)
                start = after
        written += size
