"""Routines that work on the code points of UTF-8: counting, slicing, trimming and validating."""

from turbine.native import Address, Bytes, Struct, inline, memory, routine, simd
from turbine.native.bits import count_ones, next_row, nth_one, trailing_zeros
from turbine.native.memory import byte_at, bytes_at
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.chunks import ALL_ROWS, Numbers, Spans, all_if_most, copy_spans, is_ascii
from turbine.native.text.columns import CHUNK

_CONTINUATION, _CONTINUATION_VALUES = 0x80, 64  # UTF-8's continuation bytes are 0x80 to 0xBF
LEFT, RIGHT, BOTH = 1, 2, 3  # flags for the ends of a text


@inline
def count_characters(start: Address, size: int) -> int:
    """Return the number of code points in a span."""
    return size - spans.count_bytes(start, start + size, _CONTINUATION, _CONTINUATION_VALUES)


@routine
def length(out: Numbers, rows: int, text: Spans) -> None:
    """Count the code points in each row."""
    simd.copy_words(memory.address_of(out.values), memory.address_of(text.sizes))
    spans.read_ahead(text.starts)
    if not is_ascii(all_if_most(rows), text):
        while rows:
            row, rows = next_row(rows)
            out.values[row] = count_characters(text.starts[row], text.sizes[row])


@routine
def count_bytes(out: Numbers, rows: int, text: Spans) -> None:
    """Count the bytes in each row."""
    simd.copy_words(memory.address_of(out.values), memory.address_of(text.sizes))


@inline
def last_character(start: Address, end: Address) -> Address:
    """Return the address of the last code point in a span that is not empty."""
    last = end - 1
    while last > start and (byte_at(last) & 0xC0) == _CONTINUATION:
        last -= 1
    return last


@inline
def _leading_bytes(start: Address, size: int) -> int:
    """Mark the bytes that start a code point, in the first line of a span."""
    return ~simd.bytes_from(readable(start, size, LINE), _CONTINUATION, _CONTINUATION_VALUES)


@inline
def skip_characters(start: Address, end: Address, count: int) -> Address:
    """Return the address after `count` code points, or `end` if there are fewer."""
    while count < end - start:
        leads = _leading_bytes(start, end - start)
        if count < count_ones(leads):
            return min(end, start + nth_one(leads, count))
        start, count = start + LINE, count - count_ones(leads)
    return end


@inline
def _slice_first_line(start: Address, size: int, offset: int, count: int) -> tuple[Address, int]:
    """Return a slice that must end within one line. Every row takes the same number of steps."""
    leads = _leading_bytes(start, size)
    for _ in range(offset):
        leads = next_row(leads)[1]
    skipped = min(size, trailing_zeros(leads))
    for _ in range(count):
        leads = next_row(leads)[1]
    return start + skipped, min(size, trailing_zeros(leads)) - skipped


@routine
def substring(out: Spans, rows: int, text: Spans, offset: int, count: int) -> None:
    """Select `row[offset:][:count]`, in code points, of each row."""
    starts, sizes, is_in_first_line = text.starts, text.sizes, 0 <= offset < LINE // 4 - count
    # Testing for ASCII reads all the text, which does not pay for the start of long rows.
    is_short = 0 < starts[CHUNK - 1] - starts[0] < 32 * CHUNK
    if (is_short or not is_in_first_line) and is_ascii(all_if_most(rows), text):
        for row in range(CHUNK):
            size = sizes[row]
            skipped = clipped(offset, size)
            out.starts[row], out.sizes[row] = starts[row] + skipped, min(size - skipped, count)
        out.is_padded = text.is_padded
        return
    copy_spans(out, text, 0)
    while rows:
        row, rows = next_row(rows)
        start, size = starts[row], sizes[row]
        if is_in_first_line:
            out.starts[row], out.sizes[row] = _slice_first_line(start, size, offset, count)
        else:
            skipped = offset if offset >= 0 else max(count_characters(start, size) + offset, 0)
            out.starts[row] = first = skip_characters(start, start + size, skipped)
            out.sizes[row] = skip_characters(first, start + size, count) - first


@routine
def slice_between(out: Spans, rows: int, text: Spans, start: int, stop: int) -> None:
    """Select `row[start:stop]`, in code points, of each row. Either bound may be negative."""
    has_only_ascii = is_ascii(all_if_most(rows), text)
    copy_spans(out, text, 0)
    while rows:
        row, rows = next_row(rows)
        address, size = text.starts[row], text.sizes[row]
        count = size if has_only_ascii else count_characters(address, size)
        first = min(start, count) if start >= 0 else max(count + start, 0)
        last = max(first, min(stop, count) if stop >= 0 else count + stop)
        if count != size:
            end = address + size
            first, last = (
                skip_characters(address, end, first) - address,
                skip_characters(address, end, last) - address,
            )
        out.starts[row], out.sizes[row] = address + first, last - first


@inline
def slice_bytes(out: Spans, text: Spans, offsets: Numbers, counts: Numbers) -> None:
    """Select `row[offset:][:count]`, in bytes, of every row."""
    out.is_padded = text.is_padded
    for row in range(CHUNK):
        skipped = clipped(offsets.values[row], text.sizes[row])
        out.starts[row] = text.starts[row] + skipped
        out.sizes[row] = clipped(counts.values[row], text.sizes[row] - skipped)


@routine
def slice_each(out: Spans, rows: int, text: Spans, offsets: Numbers, counts: Numbers) -> None:
    """Select `row[offset:][:count]`, in code points. Either number may be negative."""
    spans.read_ahead(text.starts)
    slice_bytes(out, text, offsets, counts)
    if is_ascii(all_if_most(rows), text):
        return
    while rows:
        row, rows = next_row(rows)
        start, end = text.starts[row], text.starts[row] + text.sizes[row]
        offset, count = offsets.values[row], counts.values[row]
        total = count_characters(start, end - start) if min(offset, count) < 0 else end - start
        skipped = clipped(offset, total)
        out.starts[row] = first = skip_characters(start, end, skipped)
        out.sizes[row] = skip_characters(first, end, clipped(count, total - skipped)) - first


@inline
def clipped(bound: int, size: int) -> int:
    """Return the position that a bound of one of Python's slices stands for."""
    return min(bound, size) if bound >= 0 else max(size + bound, 0)


class CharacterSet(Struct):
    """A table with a byte for each of the first code points, at least 256, set for the members."""

    table: Address
    size: int
    _owners: object = None


@inline
def _trim_span(
    start: Address, end: Address, table: Bytes, table_size: int, ends: int
) -> tuple[Address, int]:
    """Return the address and the size of a span without the table's code points at its `ends`."""
    while ends & LEFT and start < end:
        point, size = spans.code_point(start, end)
        if point >= table_size or not table[point]:
            break
        start += size
    while ends & RIGHT and start < end:
        last = last_character(start, end)
        point, _ = spans.code_point(last, end)
        if point >= table_size or not table[point]:
            break
        end = last
    return start, end - start


@routine
def trim(out: Spans, rows: int, text: Spans, characters: CharacterSet, ends: int) -> None:
    """Select each row without certain code points at its `ends`."""
    table, table_size = bytes_at(characters.table), characters.size
    spans.read_ahead(text.starts)
    copy_spans(out, text, ALL_ROWS)
    if text.is_padded:  # most rows have a plain letter at each end, which shows with no branch
        untouched = 0
        for row in range(CHUNK):
            first, last = (
                byte_at(text.starts[row]),
                byte_at(text.starts[row] + max(text.sizes[row] - 1, 0)),
            )
            untouched |= ((table[first] == 0) & (table[last] == 0) & ((first | last) < 0x80)) << row
        rows &= ~untouched
    while rows:
        row, rows = next_row(rows)
        start, end = text.starts[row], text.starts[row] + text.sizes[row]
        out.starts[row], out.sizes[row] = _trim_span(start, end, table, table_size, ends)


@inline
def _is_unusual_span(start: Address, end: Address, table: Bytes, table_size: int) -> bool:
    """Return whether a span is invalid UTF-8, or has a non-ASCII code point in the table."""
    while start < end:
        lead = byte_at(start)
        if lead < 0x80:
            start += 1
            continue
        point, size = spans.code_point(start, end)
        shortest = 2 + (point >= 0x800) + (point >= 0x1_0000)
        if size != shortest or not 0xC2 <= lead <= 0xF4:
            return True
        if 0xD800 <= point < 0xE000 or point > 0x10_FFFF:
            return True
        if point < table_size and table[point]:
            return True
        start += size
    return False


@routine
def is_unusual(rows: int, text: Spans, characters: CharacterSet) -> int:
    """Return the rows that are not valid UTF-8, or that have any of some non-ASCII characters."""
    spans.read_ahead(text.starts)
    if is_ascii(all_if_most(rows), text):
        return 0
    table, table_size, unusual = bytes_at(characters.table), characters.size, 0
    while rows:
        row, rows = next_row(rows)
        start, end = text.starts[row], text.starts[row] + text.sizes[row]
        if spans.count_bytes(start, end, 128, 128):
            unusual |= _is_unusual_span(start, end, table, table_size) << row
    return unusual
