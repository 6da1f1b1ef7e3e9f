"""Validates a whole document, and makes an *outline* of it for finding values by their paths.

The decoder reads token after token, because it converts most of them. A path needs few of a
document's values, so here the grammar is checked on 64 bytes at once, with a mask for each kind of
byte. Only brackets are visited one by one. Escapes, UTF-8 and every scalar but a plain number are
left to `tokens`.

Unlike `tokens.skip_any_value`, this has no limit on depth, and refuses half of a surrogate pair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.bits import low_bits, next_row, shift_right, unlikely, wrapping_add
from turbine.native.json import tokens
from turbine.native.json.tokens import (
    BACKSLASH,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    DECLINED,
    MINUS,
    OPEN_ARRAY,
    OPEN_OBJECT,
    POINT,
    QUOTE,
    SPACE,
    ZERO,
)
from turbine.native.memory import byte_at, words_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, PAGE, bytes_from, bytes_like
from turbine.native.structs import embedded
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.spans import read_line_ahead

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

_TAB, _LINE_FEED, _RETURN = b"\t\n\r"
_LAST_BIT = -(2**63)


class Outline(Struct):
    """Where the parts of one valid document are. Each bitmap has a bit for each of its bytes."""

    start: Address  # of the document, or of a copy of it
    end: Address
    entries: Address  # a bitmap of the first byte of each key, array item and container
    irregular: Address  # a bitmap with a bit in all that minifying may change
    closers: Address  # for each byte that opens a container, a word with the address of its closer
    tables: TextBuffer = embedded()  # the memory of those three, and of the copy


@inline
def make_room(outline: Outline, size: int) -> bool:
    """Allocate the tables for documents of up to `size` bytes. Return whether there was memory."""
    bitmap_bytes = 8 * ((size >> 6) + 1)
    outline.entries = buffers.reserve(outline.tables, 2 * bitmap_bytes + 9 * size + LINE)
    outline.irregular = outline.entries + bitmap_bytes
    outline.closers = outline.irregular + bitmap_bytes
    return outline.entries != 0


@inline
def open_document(outline: Outline, start: Address, size: int, is_padded: bool) -> None:
    """Point the outline at a document, or at a copy if reading a line past its end is not safe.

    A bare number must be copied too, as it could run on into the next document.
    """
    last = byte_at(start + size - 1) if size else 0
    is_closed = ((last | 32) == CLOSE_OBJECT) | (last == QUOTE)
    is_readable = is_padded | (((start + size - 1) & (PAGE - 1)) < PAGE - LINE - 1)
    if unlikely(not (is_closed & is_readable)):
        copy = outline.closers + 8 * size
        memory.copy(copy, start, size)
        memory.fill(copy + size, 0, LINE)
        start = copy
    outline.start, outline.end = start, start + size


@intrinsic
def _running_parity(code: Emitter, bits: Value) -> Value:
    """Set each bit to the xor of itself and all the bits below it."""
    if code.target_has("pclmul"):  # a product without carries does just that
        pair = code.vector(code.i64, 2)
        factors = code.insert_element(pair(None), bits, code.i32(0)), pair([-1, -1])
        product = code.call_named("llvm.x86.pclmulqdq", pair, *factors, code.i8(0))
        return code.extract_element(product, code.i32(0))
    for distance in (1, 2, 4, 8, 16, 32):
        bits = code.xor(bits, code.shl(bits, code.i64(distance)))
    return bits


@inline
def _next_after(marks: int, skipped: int, carry: int) -> tuple[int, int]:
    """Mark the first byte after each mark that is not `skipped`. No byte may be in both masks.

    An addition carries each bit through a run. `carry` is 1 if a mark's byte is yet to come, both
    as it is passed from the line before and as it is returned for the next.
    """
    total = wrapping_add(wrapping_add(marks, marks | skipped), carry)
    return total & ~skipped, shift_right(marks | (skipped & ~total), 63)


@inline
def _check_escapes(line: Address, backslashes: int, resume: Address) -> tuple[int, Address]:
    """Mark the bytes that are in escapes, and return the end of the last one, or `DECLINED`.

    `resume` is the end of the last escape that started in an earlier line.
    """
    escaped = low_bits(max(resume - line, 0))
    while backslashes & ~escaped:
        place, _ = next_row(backslashes & ~escaped)
        resume, point = tokens.read_escape(line + place)
        if not tokens.is_character(point):
            return 0, DECLINED
        escaped |= low_bits(resume - line) & (-1 << place)
    return escaped, resume


@routine
def _is_utf8(at: Address, end: Address) -> bool:
    """Check the UTF-8 of a document whose last byte is ASCII."""
    while at < end - 1:
        size = tokens.whole_characters(at, end - 1 - at)
        if size < 0:
            return False
        at += size
    return True


@inline
def _mark_numbers(line: Address, scalars: int, firsts: int, continues: int) -> tuple[int, int]:
    """Mark some byte of each scalar that is not plainly a number, and of each fraction or `-0`.

    `firsts` are the scalars' first bytes. `continues` is 1 if the line before ended in a scalar.
    """
    digits, points = bytes_from(line, ZERO, 10) & scalars, bytes_like(line, POINT, 0) & scalars
    signs, before_digit = bytes_like(line, MINUS, 0) & firsts, shift_right(digits, 1)
    leading_zeros = bytes_like(line, ZERO, 0) & (firsts | (signs << 1)) & scalars
    odd = scalars & ~(digits | ((signs | (points & ~firsts)) & before_digit))
    odd |= leading_zeros & (before_digit | _LAST_BIT)
    odd |= wrapping_add((points << 1) | continues, digits) & points  # it may be the second point
    return odd, points | (leading_zeros & ~firsts)


@inline
def start_of_scalar(at: Address, earliest: Address) -> Address:
    """Return the first byte of the number or word that an address is in."""
    while at > earliest:
        byte = byte_at(at - 1)
        if (byte <= SPACE) | (byte == COMMA) | (byte == COLON) | (byte == OPEN_ARRAY):
            break
        at -= 1
    return at


@inline
def _check_scalars(line: Address, odd: int, checked: Address, end: Address) -> tuple[int, Address]:
    """Check the scalars that have an `odd` byte, except for those that end by `checked`.

    Return a mask with a byte of each that is a number, and the end of the last, or `DECLINED`.
    """
    numbers = 0
    odd &= ~low_bits(max(checked - line, 0))
    while odd:
        place, _ = next_row(odd)
        checked = tokens.skip_scalar(start_of_scalar(line + place, checked), end)
        if checked <= line + place or checked > end:
            return 0, DECLINED
        byte = byte_at(checked)
        if not ((byte <= SPACE) | (byte == COMMA) | ((byte | 32) == CLOSE_OBJECT)):
            return 0, DECLINED
        numbers |= (byte_at(checked - 1) <= ZERO + 9) << place
        odd &= ~low_bits(checked - line)
    return numbers, checked


@inline
def _match_brackets(closers: Address, line: Address, brackets: int, inner: int) -> tuple[int, int]:
    """Pair up a line's brackets. Mark the bytes that are directly in an object, and update `inner`.

    That is twice the address of the innermost open bracket, plus 1 for an object. It is 0 outside
    any, and -1 after a mismatch. Until a bracket is closed, its word holds the previous `inner`.
    """
    in_object = -(inner & 1)
    while brackets:
        place, brackets = next_row(brackets)
        byte = byte_at(line + place)
        is_object = (byte >> 5) & 1
        if byte & 2:  # it opens
            words_at(closers)[line + place], inner = inner, 2 * (line + place) + is_object
        elif unlikely((inner == 0) | ((inner & 1) != is_object)):
            return 0, -1
        else:
            opener = inner >> 1
            inner, words_at(closers)[opener] = words_at(closers)[opener], line + place
        in_object ^= (in_object ^ -(inner & 1)) & (-2 << place)
    return in_object, inner


@inline
def _scan(outline: Outline) -> bool:
    """Fill the tables, and return whether the text is valid up to its first value's end."""
    start, end = outline.start, outline.end
    closers = outline.closers - 8 * start  # so that an address is an index
    errors = inner = in_string = in_scalar = non_ascii = 0
    wants_entry = wants_first = wants_key_end = wants_colon = 0
    wants_value, escape_end, checked = 1, start, start
    for offset in range(0, end - start, LINE):
        line, present = start + offset, low_bits(end - start - offset)
        read_line_ahead(line)
        quotes, spaces = bytes_like(line, QUOTE, 0) & present, bytes_like(line, SPACE, 0)
        backslashes, controls = bytes_like(line, BACKSLASH, 0) & present, 0
        if backslashes or escape_end > line:
            escaped, escape_end = _check_escapes(line, backslashes, escape_end)
            if escape_end == DECLINED:
                return False
            quotes &= ~escaped
        unprintable = ~bytes_from(line, SPACE, 128 - SPACE) & present
        if unprintable:
            controls = bytes_from(line, 0, SPACE) & present
            spaces |= bytes_from(line, _TAB, _LINE_FEED + 1 - _TAB) | bytes_like(line, _RETURN, 0)
            non_ascii |= unprintable ^ controls
        strings = _running_parity(quotes) ^ in_string  # each with its first quote, but not its last
        outside, in_string = ~(strings | quotes) & present, strings >> 63
        errors |= controls & strings

        openers = bytes_like(line, OPEN_OBJECT, 32) & outside
        closing = bytes_like(line, CLOSE_OBJECT, 32) & outside
        commas, colons = bytes_like(line, COMMA, 0) & outside, bytes_like(line, COLON, 0) & outside
        spaces &= outside
        scalars = outside & ~(openers | closing | commas | colons | spaces)
        firsts = scalars & ~((scalars << 1) | in_scalar)
        odd, irregular = _mark_numbers(line, scalars, firsts, in_scalar)
        in_scalar = shift_right(scalars, 63)
        if odd:
            numbers, checked = _check_scalars(line, odd, checked, end)
            if checked == DECLINED:
                return False
            irregular |= numbers
        in_object, inner = _match_brackets(closers, line, openers | closing, inner)
        if unlikely(inner < 0):
            return False

        # Keys and values start exactly where one is wanted, so any other token follows a value.
        entries, wants_entry = _next_after(commas, spaces, wants_entry)
        first_entries, wants_first = _next_after(openers, spaces, wants_first)
        values, wants_value = _next_after(colons, spaces, wants_value)
        entries |= first_entries & ~closing
        errors |= (entries | values) ^ ((quotes & strings) | firsts | openers)
        # A key is a string, and the colons are exactly the tokens that follow keys.
        keys = entries & in_object
        key_ends, wants_key_end = _next_after(keys, strings & ~quotes, wants_key_end)
        after_keys, wants_colon = _next_after(key_ends, spaces, wants_colon)
        errors |= (keys & ~quotes) | (after_keys ^ colons)

        words_at(outline.entries)[offset >> 6] = entries | openers
        words_at(outline.irregular)[offset >> 6] = irregular | spaces | backslashes
    if errors | inner | in_string | wants_value:
        return False
    return non_ascii == 0 or _is_utf8(start, end) != 0


@routine
def read_document(outline: Outline) -> Address:
    """Outline the open document. Return the address of its value, or 0 if it is not valid JSON."""
    if not _scan(outline):
        return 0
    value = tokens.skip_spaces(outline.start, outline.end)
    return value if tokens.skip_spaces(end_of(outline, value), outline.end) == outline.end else 0


@inline
def is_container(value: Address) -> bool:
    return (byte_at(value) | 32) == OPEN_OBJECT


@inline
def closer_of(outline: Outline, container: Address) -> Address:
    return words_at(outline.closers)[container - outline.start]


@inline
def end_of(outline: Outline, value: Address) -> Address:
    if is_container(value):
        return closer_of(outline, value) + 1
    return tokens.skip_value(value, outline.end)


@inline
def marks_from(outline: Outline, bitmap: Address, at: Address) -> tuple[Address, int]:
    """Return a *cursor*: the line that an address is in, and that line's marks from there on."""
    offset = at - outline.start
    return at - (offset & 63), words_at(bitmap)[offset >> 6] & (-1 << (offset & 63))


@inline
def next_mark(
    outline: Outline, bitmap: Address, cursor: tuple[Address, int], stop: Address
) -> tuple[Address, tuple[Address, int]]:
    """Return the next marked address, which is at least `stop` if there is none, and the cursor."""
    line, marks = cursor
    while marks == 0 and line + LINE < stop:
        line += LINE
        marks = words_at(bitmap)[(line - outline.start) >> 6]
    place, marks = next_row(marks)
    return line + place, (line, marks)


@inline
def first_entry(outline: Outline, container: Address) -> tuple[Address, tuple[Address, int]]:
    """Return an object's first key or an array's first item, as `next_entry` returns the others."""
    cursor = marks_from(outline, outline.entries, container + 1)
    return next_mark(outline, outline.entries, cursor, closer_of(outline, container))


@inline
def next_entry(
    outline: Outline, container: Address, entry: Address, cursor: tuple[Address, int]
) -> tuple[Address, tuple[Address, int]]:
    """Return the key or item after `entry`, or else at least the closer, and the cursor."""
    stop = closer_of(outline, container)
    if is_container(entry):
        cursor = marks_from(outline, outline.entries, closer_of(outline, entry))
    entry, cursor = next_mark(outline, outline.entries, cursor, stop)
    if byte_at(container) == OPEN_OBJECT and entry < stop and byte_at(entry) != QUOTE:
        cursor = marks_from(outline, outline.entries, closer_of(outline, entry))  # it is a value
        entry, cursor = next_mark(outline, outline.entries, cursor, stop)
    return entry, cursor


@inline
def value_of_key(outline: Outline, key: Address) -> Address:
    return tokens.skip_colon(tokens.skip_string(key + 1, outline.end), outline.end)


@routine
def count_entries(outline: Outline, container: Address) -> int:
    (entry, cursor), count = first_entry(outline, container), 0
    while entry < closer_of(outline, container):
        (entry, cursor), count = next_entry(outline, container, entry, cursor), count + 1
    return count
