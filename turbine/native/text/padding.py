"""Routines that make each row longer, by repeating it or by padding it."""

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import next_row
from turbine.native.memory import address_of, byte_at, words_at
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.characters import LEFT, RIGHT, count_characters, skip_characters
from turbine.native.text.chunks import (
    Numbers,
    Spans,
    all_if_most,
    is_ascii,
    is_short,
    total_size,
)
from turbine.native.text.columns import CHUNK
from turbine.native.text.writing import reserve_rows

MAX_ADDED_BYTES = 1 << 24  # to one row; a row that needs more is left out of `found`
_HALF_LINE = LINE // 2
_EVEN_BYTES = 16 * LINE  # the most that `_repeat_evenly` may copy for a row


@inline
def _cycle(target: Address, start: Address, size: int, total: int) -> Address:
    """Write `total` bytes of a span that is repeated without end, and return where they end."""
    done, first = 0, min(total, 32 * size)
    if size <= LINE:
        line = readable(start, size, LINE)
        while done < first:
            simd.copy_line(target + done, line)
            done += size
    while done < first:
        spans.append(target + done, start, min(size, total - done))
        done += size
    while done < total:  # double what is there
        memory.copy(target + done, target, min(done, total - done))
        done *= 2
    return target + total


@inline
def _repeat_evenly(
    out: Spans, written: Address, rows: int, text: Spans, times: int, reach: int
) -> None:
    """Copy `reach` bytes of every row equally often, so that no branch depends on the row.

    `out` has the sizes already. Each row overwrites what the one before it wrote in excess.
    """
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        for time in range(times):
            for done in range(0, reach, LINE):
                simd.copy_line(written + time * size + min(done, size), start + min(done, size))
        out.starts[row], written = written, written + out.sizes[row]


@routine
def repeat(out: Spans, buffer: TextBuffer, rows: int, text: Spans, counts: Numbers) -> None:
    """Write each row a number of times."""
    spans.read_ahead(text.starts)
    totals, most_times, longest = words_at(memory.stack(8 * CHUNK)), 0, 0
    for row in range(CHUNK):
        count, size = max(0, min(counts.values[row], MAX_ADDED_BYTES + 2)), text.sizes[row]
        totals[row], most_times, longest = count * size, max(most_times, count), max(longest, size)
    too_long = simd.words_above(address_of(totals), MAX_ADDED_BYTES)
    pending = too_long
    while pending:
        row, pending = next_row(pending)
        too_long ^= (totals[row] - text.sizes[row] <= MAX_ADDED_BYTES) << row
    out.found = rows = rows & ~too_long
    written = reserve_rows(out, buffer, simd.sum_of_words(address_of(totals), rows) + _EVEN_BYTES)
    if written == 0:
        return
    simd.copy_words_or_zero(address_of(out.sizes), address_of(totals), rows)
    if text.is_padded and most_times * (longest + LINE) <= _EVEN_BYTES:
        _repeat_evenly(out, written, rows, text, most_times, longest)
        return
    while rows:
        row, rows = next_row(rows)
        out.starts[row] = written
        written = _cycle(written, text.starts[row], text.sizes[row], totals[row])


@routine
def _filling_size(start: Address, size: int, count: int) -> int:
    """Return the bytes in `count` code points of a repeated span, or -1 if it has none."""
    length = count_characters(start, size) if count else 1
    if length == 0:
        return -1
    return count // length * size + skip_characters(start, start + size, count % length) - start


@inline
def _fill(target: Address, start: Address, size: int, total: int) -> Address:
    if size == 1 and total <= LINE:
        memory.fill(target, byte_at(start), LINE)
        return target + total
    return _cycle(target, start, size, total)


@inline
def _pad_short_ascii(
    out: Spans, written: Address, rows: int, text: Spans, widths: Numbers, fills: Spans, ends: int
) -> None:
    """Pad or cut rows of under half a line to under a line, with one byte, and with no branches."""
    while rows:
        row, rows = next_row(rows)
        width, fill = widths.values[row], byte_at(fills.starts[row])
        size = min(text.sizes[row], width)
        if ends == LEFT:
            memory.fill(written, fill, LINE)
            simd.copy_half_line(written + width - size, text.starts[row])
        else:
            simd.copy_half_line(written, text.starts[row])
            memory.fill(written + size, fill, LINE)
        out.starts[row], out.sizes[row], written = written, width, written + width


@routine
def pad(
    out: Spans,
    buffer: TextBuffer,
    rows: int,
    text: Spans,
    widths: Numbers,
    fills: Spans,
    ends: int,
    truncates: bool,
) -> None:
    """Bring each row to a width in code points, by repeating its fill at one or both `ends`.

    `found` leaves out the rows that need a fill and have none.
    """
    spans.read_ahead(text.starts)
    has_only_ascii, out.found = is_ascii(all_if_most(rows), text), rows
    is_plain = simd.words_between(address_of(fills.sizes), 1, 1)
    is_plain &= simd.words_between(address_of(widths.values), 0, LINE - 1)
    if truncates and has_only_ascii and not rows & ~is_plain and is_short(text, rows, _HALF_LINE):
        written = reserve_rows(out, buffer, CHUNK * LINE)
        if written:
            _pad_short_ascii(out, written, rows, text, widths, fills, ends)
        return
    kept, before, after = (
        words_at(memory.stack(8 * CHUNK)),
        words_at(memory.stack(8 * CHUNK)),
        words_at(memory.stack(8 * CHUNK)),
    )
    pending, added = rows, 0
    while pending:
        row, pending = next_row(pending)
        start, size, width = text.starts[row], text.sizes[row], max(widths.values[row], 0)
        length = size if has_only_ascii else count_characters(start, size)
        kept[row] = size
        if truncates and width < length:
            kept[row] = (
                width if length == size else skip_characters(start, start + size, width) - start
            )
        missing = max(0, min(width - length, MAX_ADDED_BYTES + 1))
        left = missing if ends == LEFT else 0 if ends == RIGHT else missing >> 1
        right = missing - left
        if fills.sizes[row] != 1:
            left = _filling_size(fills.starts[row], fills.sizes[row], left)
            right = _filling_size(fills.starts[row], fills.sizes[row], right)
        if min(left, right) < 0 or left + right > MAX_ADDED_BYTES:
            out.found &= ~(1 << row)
        else:
            before[row], after[row], added = left, right, added + left + right
    rows = out.found
    written = reserve_rows(out, buffer, total_size(text, rows) + added)
    if written == 0:
        return
    while rows:
        row, rows = next_row(rows)
        out.starts[row], fill, fill_size = written, fills.starts[row], fills.sizes[row]
        written = _fill(written, fill, fill_size, before[row])
        written = spans.append(written, text.starts[row], kept[row])
        written = _fill(written, fill, fill_size, after[row])
        out.sizes[row] = written - out.starts[row]
