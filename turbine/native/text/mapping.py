"""Routines that replace single code points, and that convert them to and from their numbers."""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import low_bits, next_row, trailing_zeros
from turbine.native.memory import byte_at, bytes_at, words_at
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.characters import count_characters, skip_characters
from turbine.native.text.chunks import (
    Numbers,
    Spans,
    all_if_most,
    copy_spans,
    is_ascii,
    make_empty,
    runs_of,
    total_size,
)
from turbine.native.text.columns import CHUNK
from turbine.native.text.searching import find
from turbine.native.text.writing import reserve_rows

MAX_FORM_BYTES = 4  # the most bytes that may replace one code point
UNCHANGED, DECLINED = 0, -1  # the entries of a `CharacterMap` that have no new form


class CharacterMap(Struct):
    """A table with a word for each of the first code points, which says what replaces it.

    A word has the bytes of the new form in its low half, and one more than their number in its high
    half. Only a code point outside ASCII may be `UNCHANGED` or `DECLINED` instead.
    """

    table: Address
    size: int
    keeps_ascii: bool  # whether it leaves all of ASCII as it is
    keeps_sizes: bool  # whether it replaces each byte of ASCII with one byte
    _owners: object = None


@inline
def _copy_character(target: Address, start: Address, size: int) -> Address:
    memory.copy(target, readable(start, size, 4), 4)
    return target + size


@inline
def _map_ascii_runs(out: Spans, written: Address, rows: int, text: Spans, table: Address) -> None:
    """Replace each byte with one byte, in as few loops as the rows' places in memory allow."""
    firsts, lasts = runs_of(text, rows)
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        start = text.starts[first]
        size = text.starts[last] + text.sizes[last] - start
        for done in range(size):
            bytes_at(written)[done] = words_at(table)[byte_at(start + done)]
        for row in range(first, last + 1):
            out.starts[row], out.sizes[row] = written + text.starts[row] - start, text.sizes[row]
        written += size


@routine
def map_characters(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, forms: CharacterMap
) -> None:
    """Replace each code point with its form in a table."""
    spans.read_ahead(text.starts)
    out.declined, table, keeps_ascii = 0, words_at(forms.table), forms.keeps_ascii
    has_only_ascii = is_ascii(all_if_most(rows), text)
    if has_only_ascii and keeps_ascii:
        copy_spans(out, text, rows)
        return
    written = reserve_rows(out, buffer, MAX_FORM_BYTES * total_size(text, rows))
    if written == 0:
        return
    if has_only_ascii and forms.keeps_sizes:
        _map_ascii_runs(out, written, rows, text, forms.table)
        return
    while rows:
        row, rows = next_row(rows)
        out.starts[row], start, end = written, text.starts[row], text.starts[row] + text.sizes[row]
        while start < end:
            point, size = byte_at(start), 1
            if point < 0x80 and keeps_ascii:
                line = readable(start, end - start, LINE)
                size = min(trailing_zeros(simd.bytes_not_ascii(line)), end - start)
                simd.copy_line(written, line)
                start, written = start + size, written + size
                continue
            form = table[point]
            if point >= 0x80:
                point, size = spans.code_point(start, end)
                form = table[point] if size > 1 and point < forms.size else UNCHANGED
            if form > 0:
                memory.store_word(written, form)
                written += (form >> 32) - 1
            else:
                out.declined |= (form == DECLINED) << row
                written = _copy_character(written, start, size)
            start += size
        out.sizes[row] = written - out.starts[row]


@routine
def translate_each(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, old: Spans, new: Spans
) -> None:
    """Replace each code point that is in a row's `old` with the one at that position in `new`."""
    written = reserve_rows(out, buffer, MAX_FORM_BYTES * total_size(text, rows))
    if written == 0:
        return
    while rows:
        row, rows = next_row(rows)
        out.starts[row], start, end = written, text.starts[row], text.starts[row] + text.sizes[row]
        olds, new_end = old.starts[row], new.starts[row] + new.sizes[row]
        while start < end:
            form = start
            size = form_size = spans.code_point(start, end)[1]
            hit = find(olds, olds + old.sizes[row], start, size)
            if hit >= 0:
                form = skip_characters(new.starts[row], new_end, count_characters(olds, hit - olds))
                form_size = spans.code_point(form, new_end)[1] if form < new_end else 0
            start, written = start + size, _copy_character(written, form, form_size)
        out.sizes[row] = written - out.starts[row]


@routine
def first_code_point(out: Numbers, rows: int, text: Spans, if_empty: int) -> None:
    """Decode the first code point of each row."""
    spans.read_ahead(text.starts)
    while rows:
        row, rows = next_row(rows)
        start, size = text.starts[row], text.sizes[row]
        point = byte_at(start) if size else if_empty
        out.values[row] = point if point < 0x80 else spans.code_point(start, start + size)[0]


@routine
def encode_code_point(out: Spans, buffer: TextBuffer, rows: int, points: Numbers) -> None:
    """Write each number as a character. `found` leaves out those that are not characters."""
    encoded, out.found = words_at(memory.stack(8 * CHUNK)), 0
    written = reserve(buffer, MAX_FORM_BYTES * CHUNK)
    if written == 0:
        make_empty(out)
        return
    points_at = memory.address_of(points.values)
    out.found = simd.words_between(points_at, 0, 0x10_FFFF)
    out.found &= ~simd.words_between(points_at, 0xD800, 0xDFFF)
    for row in range(CHUNK):
        point = points.values[row] & low_bits(21)
        size = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x1_0000)
        # Lay the bits out as for four bytes, and then drop those that a shorter form lacks.
        word = (point >> 18) | ((point >> 4) & 0x3F00) | ((point << 10) & 0x3F_0000)
        word = (word | ((point & 0x3F) << 24) | 0x8080_8080) >> (32 - 8 * size)
        encoded[row] = point if size == 1 else word | ((0xF00 >> size) & 0xFF)
        out.sizes[row] = size
    simd.copy_words_or_zero(memory.address_of(out.sizes), memory.address_of(out.sizes), out.found)
    out.is_padded = True
    for row in range(CHUNK):
        memory.store_word(written, encoded[row])
        out.starts[row], written = written, written + out.sizes[row]
