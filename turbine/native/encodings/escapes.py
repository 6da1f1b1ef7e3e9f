"""Routines for text in which some bytes are escapes: `%FF` in a URL, and `\\xFF` in SQL's blobs."""

from collections.abc import Callable
from typing import TypeAlias

from turbine.native import Address, inline, routine, simd
from turbine.native.bits import low_bits, next_row
from turbine.native.encodings.alphabets import DIGITS, LETTERS, all_but, marker
from turbine.native.encodings.digits import NOT_A_DIGIT, digit_of, hex_value
from turbine.native.encodings.rows import Writer, convert_rows
from turbine.native.memory import byte_at, bytes_at, store_word
from turbine.native.simd import LINE, readable
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Spans

# `replace(target, start, end)` converts what begins at a marked byte. It returns the address after
# what it wrote, the address after what it read, and a word that is not zero if that is malformed.
Replacer: TypeAlias = Callable[[Address, Address, Address], tuple[Address, Address, int]]

_PLAIN_IN_URLS = LETTERS + DIGITS + b"-._~"
_PLAIN_IN_BLOBS = bytes(range(32, 127)).translate(None, b"\\'\"")

_PERCENT, _PLUS, _SPACE, _BACKSLASH, _X = b"%+ \\x"
_REPLACEMENT = int.from_bytes("\N{REPLACEMENT CHARACTER}".encode(), "little")


def _replacing(mark: Callable[[Address], int], replace: Replacer) -> Writer:
    """Return a writer that copies a value, except that it calls `replace` at each marked byte."""

    def write(target: Address, start: Address, size: int) -> tuple[Address, int]:
        end, faults = start + size, 0
        while start < end:
            first, line = start, readable(start, end - start, 2 * LINE)
            hits = mark(line) & low_bits(end - first)
            while hits:
                hit, hits = next_row(hits)
                if first + hit >= start:
                    simd.copy_line(target, line + start - first)
                    target, start, fault = replace(target + first + hit - start, first + hit, end)
                    faults |= fault
            rest = max(min(end, first + LINE) - start, 0)
            simd.copy_line(target, line + min(start - first, LINE))
            target, start = target + rest, start + rest
        return target, faults

    return inline(write)


@inline
def _two_digits(byte: int) -> int:
    return digit_of(byte >> 4) | (digit_of(byte & 15) << 8)


@inline
def _byte_spelled_at(start: Address) -> int:
    """Return the byte that two hexadecimal digits spell, or -1."""
    high, low = hex_value(byte_at(start)), hex_value(byte_at(start + 1))
    return -1 if (high | low) & NOT_A_DIGIT else (high << 4) | low


@inline
def _escape_for_url(target: Address, start: Address, end: Address) -> tuple[Address, Address, int]:
    store_word(target, _PERCENT | (_two_digits(byte_at(start)) << 8))
    return target + 3, start + 1, 0


@inline
def _escape_for_blob(target: Address, start: Address, end: Address) -> tuple[Address, Address, int]:
    store_word(target, _BACKSLASH | (_X << 8) | (_two_digits(byte_at(start)) << 16))
    return target + 4, start + 1, 0


@inline
def _read_blob_escape(
    target: Address, start: Address, end: Address
) -> tuple[Address, Address, int]:
    byte = _byte_spelled_at(start + 2) if start + 4 <= end and byte_at(start + 1) == _X else -1
    bytes_at(target)[0] = byte
    return target + 1, start + 4, int(byte < 0)


@inline
def _percent_escape_at(start: Address, end: Address) -> int:
    """Return the byte that is escaped at an address, or -1 if there is no escape."""
    return _byte_spelled_at(start + 1) if start + 3 <= end and byte_at(start) == _PERCENT else -1


@inline
def _read_character(target: Address, start: Address, end: Address) -> tuple[Address, Address, int]:
    """Decode the escapes of one character. A percent sign that starts no escape stands for itself.

    Escapes that are not UTF-8 are malformed, and the longest start of a character becomes U+FFFD.
    """
    lead = _percent_escape_at(start, end)
    if lead < 0x80:
        bytes_at(target)[0] = _PERCENT if lead < 0 else lead
        return target + 1, start + (1 if lead < 0 else 3), 0
    size, count, character = 2 + (lead >= 0xE0) + (lead >= 0xF0), 1, lead
    # These limits on the second byte rule out long forms, surrogates and numbers past U+10FFFF.
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    while count < size and 0xC2 <= lead <= 0xF4:
        byte = _percent_escape_at(start + 3 * count, end)
        if not low <= byte <= high:
            break
        character, count, low, high = character | (byte << (8 * count)), count + 1, 0x80, 0xBF
    store_word(target, character if count == size else _REPLACEMENT)
    return target + (size if count == size else 3), start + 3 * count, size - count


@inline
def _read_in_form(target: Address, start: Address, end: Address) -> tuple[Address, Address, int]:
    if byte_at(start) == _PLUS:
        bytes_at(target)[0] = _SPACE
        return target + 1, start + 1, 0
    target, start, _ = _read_character(target, start, end)
    return target, start, 0


mark_form_escapes = marker(b"%+")
read_form_text = _replacing(mark_form_escapes, _read_in_form)
_write_url_text = _replacing(marker(all_but(_PLAIN_IN_URLS)), _escape_for_url)
_read_url_text = _replacing(marker(b"%"), _read_character)
_write_blob_text = _replacing(marker(all_but(_PLAIN_IN_BLOBS)), _escape_for_blob)
_read_blob_text = _replacing(marker(b"\\"), _read_blob_escape)


@routine
def url_encode(out: Spans, buffer: TextBuffer, rows: int, data: Spans) -> None:
    convert_rows(out, buffer, rows, data, _write_url_text, 3)


@routine
def url_decode(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    convert_rows(out, buffer, rows, text, _read_url_text, 1)


@routine
def form_decode(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    """Decode the values of a query, in which a plus is a space and nothing is malformed."""
    convert_rows(out, buffer, rows, text, read_form_text, 1)


@routine
def blob_to_text(out: Spans, buffer: TextBuffer, rows: int, data: Spans) -> None:
    convert_rows(out, buffer, rows, data, _write_blob_text, 4)


@routine
def text_to_blob(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    convert_rows(out, buffer, rows, text, _read_blob_text, 1)
