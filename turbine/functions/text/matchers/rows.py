"""The native code that all matchers share: checking and padding a chunk's rows, and finishing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.functions.text.matchers.scans import OVERREAD
from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import low_bits, next_row, shift_right
from turbine.native.memory import address_of, byte_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, PAGE, bytes_from
from turbine.native.text.chunks import Spans, all_if_most, is_ascii
from turbine.native.text.columns import CHUNK

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

# What a matcher requires of a row that is not all ASCII: nothing, valid UTF-8, or valid UTF-8
# without the long s and the Kelvin sign, which RE2 folds to ASCII letters.
ANY_BYTES, VALID_UTF8, NO_FOLDED_CHARACTERS = range(3)


@routine
def pad_rows(padded: Spans, rows: int, text: Spans, needs: int) -> int:
    """Fill `padded` with spans that can be read past their ends, and return the rows to match.

    A row that ends too near the end of a page is copied to the heap, and is marked as `found`.
    A row that is not as the matcher `needs` is marked as `declined`.
    """
    last_in_page = memory.stack(8 * CHUNK)
    for row in range(CHUNK):
        start, size = text.starts[row], text.sizes[row]
        padded.starts[row], padded.sizes[row] = start if size else padded.address, size
        memory.words_at(last_in_page)[row] = (start + size - 1) & (PAGE - 1) if size else 0
    padded.found, padded.declined, padded.is_one_run = 0, 0, False
    near_page_end = rows & simd.words_above(last_in_page, PAGE - OVERREAD - 1)
    while near_page_end:
        row, near_page_end = next_row(near_page_end)
        copy = memory.malloc(text.sizes[row] + OVERREAD)
        if copy:
            memory.copy(copy, padded.starts[row], text.sizes[row])
            padded.starts[row] = copy
            padded.found |= 1 << row
        else:
            padded.declined |= 1 << row
    if needs != ANY_BYTES and not is_ascii(all_if_most(rows), text):
        unchecked = rows & ~padded.declined
        while unchecked:
            row, unchecked = next_row(unchecked)
            start = padded.starts[row]
            if not _is_regular(start, start + padded.sizes[row], needs):
                padded.declined |= 1 << row
    return rows & ~padded.declined


@inline
def _is_regular(at: Address, end: Address, needs: int) -> bool:
    """Return whether a padded row is valid UTF-8, and has no character that `needs` rules out."""
    carried = 0  # marks the continuation bytes that the line before called for
    while at < end:
        inside = low_bits(end - at)
        if carried or bytes_from(at, 0x80, 0x80) & inside:
            # These mark the first bytes of characters of at least two, three and four bytes.
            two, three = bytes_from(at, 0xC0, 64) & inside, bytes_from(at, 0xE0, 32) & inside
            four, wrong = 0, bytes_from(at, 0xC0, 2)
            if three:
                four = bytes_from(at, 0xF0, 16) & inside
                wrong |= _pair(at, 0xE0, 0x80, 32) | _pair(at, 0xF0, 0x80, 16)  # overlong
                wrong |= _pair(at, 0xF4, 0x90, 48) | bytes_from(at, 0xF5, 11)  # past U+10FFFF
            if needs == NO_FOLDED_CHARACTERS:  # the long s and the Kelvin sign
                wrong |= _pair(at, 0xC5, 0xBF, 1)
                wrong |= _pair(at, 0xE2, 0x84, 1) & bytes_from(at + 2, 0xAA, 1)
            expected = carried | (two << 1) | (three << 2) | (four << 3)
            if (wrong & inside) or expected != (bytes_from(at, 0x80, 64) & inside):
                return False
            carried = shift_right(two, 63) | shift_right(three, 62) | shift_right(four, 61)
        at += LINE
    return carried == 0


@inline
def _pair(at: Address, first: int, low: int, count: int) -> int:
    """Mark the bytes equal to `first` that are followed by one of `count` values from `low`."""
    return bytes_from(at, first, 1) & bytes_from(at + 1, low, count)


@routine
def finish_rows(out: Spans, groups: int, matched: int, padded: Spans, text: Spans) -> None:
    """Complete the groups that a matcher wrote, and free the copies that `pad_rows` made.

    In a row that matched, a group that took no part has a negative size.
    """
    out.found, out.declined = matched, padded.declined
    for number in range(groups):
        group = Spans.at(out.address, number)
        group.found = matched & simd.words_between(address_of(group.sizes), 0, 1 << 62)
        missing = ~group.found
        if missing:
            for row in range(CHUNK):
                keep = ((missing >> row) & 1) - 1
                group.starts[row] = (group.starts[row] & keep) | (text.starts[row] & ~keep)
                group.sizes[row] &= keep
        copied = padded.found & group.found
        while copied:
            row, copied = next_row(copied)
            group.starts[row] += text.starts[row] - padded.starts[row]
    while padded.found:
        row, padded.found = next_row(padded.found)
        memory.free(padded.starts[row])


@routine
def skip_characters(at: Address, end: Address, count: int) -> Address:
    """Return the position after `count` valid characters, or `end + 1` if too few remain."""
    for _ in range(count):
        if at >= end:
            return end + 1
        at += character_size(at)
    return at


@inline
def character_size(at: Address) -> int:
    """Return the number of bytes in a character of valid UTF-8."""
    first = byte_at(at)
    return 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


@intrinsic
def push(code: Emitter, stack: Value, top: Value, *words: Value) -> Value:
    """Write some words at an index of a stack, and return the index after them."""
    for word in words:
        code.store(word, code.gep(stack, [top]))
        top = code.add(top, code.i64(1))
    return top
