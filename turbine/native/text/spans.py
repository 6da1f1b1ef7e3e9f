"""Reading a column of text as spans, and the operations on spans that all text routines share.

A *span* is the address and the size of one value. A routine reads the spans of a *chunk* of 64 rows
into two arrays, `starts` and `sizes`, and keeps sets of those rows as bit masks.
"""

from turbine.native import Address, Words, inline, memory, routine, simd
from turbine.native.bits import choose, count_ones, low_bits, shift_right, trailing_zeros
from turbine.native.memory import address_of, byte_at, int32s_at, load_word, words_at
from turbine.native.simd import LINE, PAGE, readable
from turbine.native.text.columns import (
    BLOBS,
    CHUNK,
    FIXED,
    NARROW,
    SPANS,
    VIEWS,
    WIDE,
    TextColumn,
)

CHUNK_BYTES = 16 * CHUNK + 64  # the scratch space for the starts and sizes of a chunk
_PREFETCH_DISTANCE = 4096


@inline
def _span(form: int, values: Address, data: Address, extra: int, index: int) -> tuple[Address, int]:
    """Return the span of an entry, given the fields of a `TextColumn`."""
    if form == NARROW:
        start = int32s_at(values)[index]
        return data + start, int32s_at(values)[index + 1] - start
    if form == WIDE:
        return data + words_at(values)[index], words_at(values)[index + 1] - words_at(values)[index]
    if form == SPANS:
        return words_at(values)[index], words_at(data)[index]
    if form == FIXED:
        return values + index * extra, data
    if form == BLOBS:
        blob = words_at(values)[index]
        return blob + data, load_word(blob + extra) if blob else 0
    # A view is a size, a prefix, a buffer's index and an offset. A short or null view may hold
    # anything in place of the index.
    view = int32s_at(values + 16 * index)
    in_buffer = words_at(data)[min(view[2] & 0xFFFF_FFFF, extra)] + view[3]
    size = view[0] + 0  # adding widens it to 64 bits
    return choose(size <= 12, values + 16 * index + 4, in_buffer), size


@inline
def text_at(text: TextColumn, row: int) -> tuple[Address, int]:
    """Return the span of one row, which must not be null."""
    index = int32s_at(text.indices)[row] if text.indices else row
    return _span(text.form, text.values, text.data, text.extra, index)


@inline
def bits_at(bitmap: Address, first: int, count: int) -> int:
    """Return up to 64 bits of a bitmap. If its address is 0, they are all set."""
    if bitmap == 0:
        return low_bits(count)
    shift = first & 7
    start = readable(bitmap + (first >> 3), (shift + count + 7) >> 3, 9)
    word = shift_right(load_word(start), shift) | ((byte_at(start + 8) << 1) << (63 - shift))
    return word & low_bits(count)


@inline
def valid_rows(text: TextColumn, first: int) -> int:
    """Return the mask of the rows that are not null, in the chunk that starts at row `first`."""
    return bits_at(text.validity, text.first_bit + first, min(CHUNK, text.rows - first))


@inline
def chunk_in(scratch: Address) -> tuple[Words, Words]:
    """Return the arrays for the starts and sizes of a chunk, in `CHUNK_BYTES` of scratch space."""
    return words_at(scratch), words_at(scratch + 8 * CHUNK + 64)


@inline
def output_chunk(out: TextColumn, first: int) -> tuple[Words, Words]:
    """Return the starts and sizes from row `first` on, of a column of spans being written."""
    return words_at(out.values + 8 * first), words_at(out.data + 8 * first)


@inline
def _read_full_chunk(
    form: int, text: TextColumn, first: int, valid: int, starts: Words, sizes: Words
) -> None:
    """Read 64 spans. `form` is a constant at each call, so that the loops have no branches."""
    values, data, extra = text.values, text.data, text.extra
    if text.indices == 0:
        for row in range(CHUNK):
            starts[row], sizes[row] = _span(form, values, data, extra, first + row)
        return
    indices = int32s_at(text.indices + 4 * first)
    for row in range(CHUNK):  # a null row may have any index, so it reads entry 0
        sizes[row] = indices[row] & -((valid >> row) & 1)
    for row in range(CHUNK):
        starts[row], sizes[row] = _span(form, values, data, extra, sizes[row])


@routine
def read_spans(text: TextColumn, first: int, starts: Words, sizes: Words) -> int:
    """Read the chunk that starts at row `first`, and return the mask of its valid rows.

    Null rows, and rows past the end of the column, get the size 0.
    """
    valid, form = valid_rows(text, first), text.form
    if first + CHUNK > text.rows and form <= WIDE and not text.indices:
        end = 0  # the last chunk is one run too, which its empty rows continue
        for row in range(CHUNK):
            starts[row], sizes[row] = (
                text_at(text, first + row) if first + row < text.rows else (end, 0)
            )
            end = starts[row] + sizes[row]
    elif valid == 0 or first + CHUNK > text.rows or form == BLOBS:
        for row in range(CHUNK):
            starts[row], sizes[row] = text_at(text, first + row) if (valid >> row) & 1 else (0, 0)
    elif form == NARROW:
        _read_full_chunk(NARROW, text, first, valid, starts, sizes)
    elif form == WIDE:
        _read_full_chunk(WIDE, text, first, valid, starts, sizes)
    elif form == SPANS:
        _read_full_chunk(SPANS, text, first, valid, starts, sizes)
    elif form == FIXED:
        _read_full_chunk(FIXED, text, first, valid, starts, sizes)
    else:
        _read_full_chunk(VIEWS, text, first, valid, starts, sizes)
    if ~valid:
        simd.copy_words_or_zero(address_of(sizes), address_of(sizes), valid)
    return valid


@inline
def read_ahead(starts: Words) -> None:
    """Prefetch the bytes after a chunk. The CPU's own prefetcher stops at the end of each page."""
    last = starts[CHUNK - 1]
    for line in range(0, min(last - starts[0] + LINE, _PREFETCH_DISTANCE), LINE):
        memory.prefetch(last + _PREFETCH_DISTANCE - line)


@inline
def read_line_ahead(line: Address) -> None:
    """Prefetch for a loop that reads line after line, which spreads the loads more evenly."""
    memory.prefetch(line + _PREFETCH_DISTANCE)


@routine
def read_words(words: Words, starts: Words, sizes: Words, offset: int, max_bytes: int) -> None:
    """Read up to eight bytes of each span of a chunk as a word, padded with zeros.

    A negative offset counts from the end of the span. The three loops are separate so that the
    first and the last can be vectorised.
    """
    shifts, half_bits = chunk_in(memory.stack(CHUNK_BYTES))
    for row in range(CHUNK):
        skipped = offset if offset >= 0 else max(sizes[row] + offset, 0)
        start, count = starts[row] + skipped, max(0, min(sizes[row] - skipped, max_bytes))
        back = 8 - count if (start & (PAGE - 1)) > PAGE - 8 else 0  # so as to stay in the page
        words[row] = start - back if count else address_of(words)
        shifts[row], half_bits[row] = (8 * back) & 63, 4 * count
    for row in range(CHUNK):
        memory.prefetch(words[row] + _PREFETCH_DISTANCE)
        words[row] = load_word(words[row])
    for row in range(CHUNK):  # one shift by 64 bits would be undefined, so the mask takes two
        mask = ~((-1 << half_bits[row]) << half_bits[row])
        words[row] = shift_right(words[row], shifts[row]) & mask


@inline
def count_bytes(start: Address, end: Address, low: int, count: int) -> int:
    """Return how many bytes in a range are among the `count` values from `low` upwards."""
    total = 0
    while start + LINE < end:
        total += count_ones(simd.bytes_from(start, low, count))
        start += LINE
    last = simd.bytes_from(readable(start, end - start, LINE), low, count)
    return total + count_ones(last & low_bits(end - start))


@inline
def is_ascii_range(start: Address, end: Address) -> bool:
    while start + 2 * LINE < end:
        if simd.bytes_not_ascii(start, start + LINE):
            return False
        start += 2 * LINE
    return count_bytes(start, end, 128, 128) == 0


@inline
def code_point(start: Address, end: Address) -> tuple[int, int]:
    """Decode one code point, and return it and its size. An invalid byte stands for itself."""
    lead = byte_at(start)
    size = 1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead if size == 1 else lead & (0x7F >> size)
    for address in range(start + 1, start + size):
        if address >= end or (byte_at(address) & 0xC0) != 0x80:
            return lead, 1
        point = (point << 6) | (byte_at(address) & 0x3F)
    return point, size


@inline
def compare(a: Address, a_size: int, b: Address, b_size: int) -> int:
    """Return a negative number, zero or a positive one as `a` sorts before, with or after `b`."""
    size = min(a_size, b_size)
    while size > LINE and simd.lines_differ(a, b) == 0:
        a, b, size = a + LINE, b + LINE, size - LINE
    left, right = readable(a, size, LINE), readable(b, size, LINE)
    differences = simd.lines_differ(left, right) & low_bits(size)
    first = trailing_zeros(differences) & (LINE - 1)
    return choose(differences, byte_at(left + first) - byte_at(right + first), a_size - b_size)


@inline
def append(target: Address, start: Address, size: int) -> Address:
    """Copy a span to a buffer that has `SLACK`, and return the address just after the copy."""
    simd.copy_line(target, readable(start, size, LINE))
    if size > LINE:
        for done in range(LINE, size - LINE, LINE):
            simd.copy_line(target + done, start + done)
        simd.copy_line(target + size - LINE, start + size - LINE)
    return target + size


@inline
def set_offset(offsets: Address, is_wide: bool, index: int, offset: int) -> None:
    """Write one offset of a `TextOutput`. Callers read its fields once, outside their loops."""
    if is_wide:
        words_at(offsets)[index] = offset
    else:
        int32s_at(offsets)[index] = offset
