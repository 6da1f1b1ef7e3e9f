"""Validates whole documents, and makes an `Outline` of each.

The decoder reads token after token, because it converts most of them. A path needs few of a
document's values, so here each line of 64 bytes becomes masks, which `grammar` checks. Only
brackets are visited one by one. `tokens` checks escapes, UTF-8 and all scalars but plain numbers.

Unlike `tokens.skip_any_value`, this has no limit on depth, and refuses half of a surrogate pair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import choose, low_bits, next_row, trailing_zeros, unlikely
from turbine.native.json import grammar, tokens
from turbine.native.json.grammar import LINES, Block, Findings, lines_with
from turbine.native.json.outline import Outline, end_of, start_of_scalar
from turbine.native.json.tokens import (
    BACKSLASH,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    DECLINED,
    MINUS,
    OPEN_OBJECT,
    POINT,
    QUOTE,
    SPACE,
    ZERO,
)
from turbine.native.memory import address_of, byte_at, words_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, PAGE, bytes_from, bytes_like
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK
from turbine.native.text.spans import read_line_ahead

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

_TAB, _LINE_FEED, _RETURN = b"\t\n\r"
_GROUP_LINES = 3 * LINES  # few enough that their masks stay in the CPU's first cache


class Group(Struct):
    """The tables for some rows that are outlined together. Each has a part for every line."""

    capacity: int  # in lines
    blocks: Address
    entries: Address
    irregular: Address
    closers: Address
    copies: Address
    outlines: Address  # by row
    memory: TextBuffer


@inline
def make_room(group: Group, size: int) -> bool:
    """Allocate the tables for documents of up to `size` bytes. Return whether there was memory."""
    lines = group.capacity = max(_GROUP_LINES, (size // LINE + LINES) & -LINES)
    for_lines = lines // LINES * Block.BYTES + lines * (16 + 9 * LINE)
    start = buffers.reserve(group.memory, LINE + for_lines + CHUNK * Outline.BYTES)
    group.blocks = (start + LINE - 1) & -LINE
    group.entries = group.blocks + lines // LINES * Block.BYTES
    group.irregular, group.closers = group.entries + 8 * lines, group.entries + 16 * lines
    group.outlines = group.closers + 8 * LINE * lines
    group.copies = group.outlines + CHUNK * Outline.BYTES
    return start != 0


@inline
def _open_document(group: Group, text: Spans, row: int, first_line: int) -> Outline:
    """Start the outline of a row, in a copy if reading a line past its end is not safe.

    A bare number must be copied too, as it could run on into the next row.
    """
    outline, start = Outline.at(group.outlines, row), text.starts[row]
    end = start + text.sizes[row]
    start = tokens.skip_spaces(start, end)
    while end > start and tokens.skip_spaces(end - 1, end) == end:
        end -= 1
    last, moved_by = byte_at(end - 1) if end > start else 0, 0
    is_closed = ((last | 32) == CLOSE_OBJECT) | (last == QUOTE)
    is_readable = text.is_padded | (((end - 1) & (PAGE - 1)) < PAGE - LINE - 1)
    if unlikely(not (is_closed & is_readable)):
        moved_by = start - (group.copies + LINE * first_line)
        memory.copy(start - moved_by, start, end - start)
        memory.fill(end - moved_by, 0, LINE)
    outline.start, outline.end, outline.moved_by = start - moved_by, end - moved_by, moved_by
    outline.entries = group.entries + 8 * first_line
    outline.irregular = group.irregular + 8 * first_line
    outline.closers = group.closers + 8 * LINE * first_line
    return outline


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


@routine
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
def _mark_lines(blocks: Address, outline: Outline, row: int, number: int) -> bool:
    """Write the masks of a document's lines, from the one with some number in the group.

    Return whether its strings are valid, its brackets match, and nothing follows its value.
    """
    start, end = outline.start, outline.end
    closers = outline.closers - 8 * start  # so that an address is an index
    inner = in_string = non_ascii = 0
    line, escape_end = start, start
    while line <= end:
        # This struct is shifted, so that the first word of each of its masks is this line's.
        masks = Block.at(blocks + (number >> 6) * Block.BYTES + 8 * (number & (LINES - 1)))
        present = low_bits(end - line)
        read_line_ahead(line)
        quotes, backslashes = bytes_like(line, QUOTE, 0), bytes_like(line, BACKSLASH, 0)
        openers, closing = bytes_like(line, OPEN_OBJECT, 32), bytes_like(line, CLOSE_OBJECT, 32)
        unprintable = ~bytes_from(line, SPACE, 128 - SPACE) & present
        _mark_bytes(masks, line)
        masks.rows[0], masks.roots[0], masks.backslashes[0] = row, line == start, backslashes
        if backslashes & present or escape_end > line:
            escaped, escape_end = _check_escapes(line, backslashes & present, escape_end)
            if escape_end == DECLINED:
                return False
            quotes &= ~escaped
        quotes &= present
        strings = _running_parity(quotes) ^ in_string
        outside, in_string = ~(strings | quotes) & present, strings >> 63
        if unprintable:
            controls = bytes_from(line, 0, SPACE) & present
            if controls & strings:
                return False
            masks.spaces[0] |= bytes_from(line, _TAB, _LINE_FEED + 1 - _TAB) | bytes_like(
                line, _RETURN, 0
            )
            non_ascii |= unprintable ^ controls
        masks.quotes[0], masks.strings[0], masks.outside[0] = quotes, strings, outside
        masks.openers[0], masks.closers[0] = openers & outside, closing & outside
        in_object, inner = _match_brackets(closers, line, (openers | closing) & outside, inner)
        if unlikely(inner < 0):
            return False
        masks.in_object[0], line, number = in_object, line + LINE, number + 1
    if inner | in_string or end_of(outline, start) != end:
        return False
    return non_ascii == 0 or _is_utf8(start, end) != 0


@inline
def _mark_bytes(masks: Block, line: Address) -> None:
    """Write the masks that only `grammar` reads."""
    commas, colons = bytes_like(line, COMMA, 0), bytes_like(line, COLON, 0)
    digits, zeros = bytes_from(line, ZERO, 10), bytes_like(line, ZERO, 0)
    points, signs = bytes_like(line, POINT, 0), bytes_like(line, MINUS, 0)
    masks.spaces[0], masks.commas[0], masks.colons[0] = bytes_like(line, SPACE, 0), commas, colons
    masks.digits[0], masks.zeros[0], masks.points[0], masks.signs[0] = digits, zeros, points, signs


@inline
def _check_scalars(line: Address, odd: int, checked: Address, end: Address) -> tuple[int, Address]:
    """Check the scalars that have an `odd` byte, except for those that end by `checked`.

    Return a mask with a byte of each that is a number, and the end of the last, or `DECLINED`.
    """
    numbers = 0
    odd &= ~low_bits(max(checked - line, 0))
    while odd:
        place = trailing_zeros(odd)
        checked = tokens.skip_scalar(start_of_scalar(line + place, checked), end)
        if checked <= line + place or checked > end:
            return 0, DECLINED
        byte = byte_at(checked)
        if not ((byte <= SPACE) | (byte == COMMA) | ((byte | 32) == CLOSE_OBJECT)):
            return 0, DECLINED
        numbers |= (byte_at(checked - 1) <= ZERO + 9) << place
        odd &= ~low_bits(checked - line)
    return numbers, checked


@routine
def _check_lines(group: Group, count: int) -> int:
    """Finish the outlines from the masks of `count` lines. Return the rows that have an error."""
    found = Findings.at(memory.stack(Findings.BYTES))
    memory.fill(address_of(found.carries), 0, LINE)
    invalid, checked, checked_row = 0, 0, -1
    for first in range(0, count, LINES):
        block, used = Block.at(group.blocks, first >> 6), low_bits(count - first)
        grammar.check_block(block, found)
        lines = lines_with(found.errors) & used
        while lines:
            line, lines = next_row(lines)
            invalid |= 1 << block.rows[line]
        lines = lines_with(found.odd) & used
        while lines:
            line, lines = next_row(lines)
            row = block.rows[line]
            if (invalid >> row) & 1:
                continue
            outline = Outline.at(group.outlines, row)
            at = outline.start + 8 * (group.entries + 8 * (first + line) - outline.entries)
            earliest, checked_row = choose(row == checked_row, checked, outline.start), row
            numbers, checked = _check_scalars(at, found.odd[line], earliest, outline.end)
            found.irregular[line] |= numbers
            invalid |= (checked == DECLINED) << row
        simd.copy_words(group.entries + 8 * first, address_of(found.entries))
        simd.copy_words(group.irregular + 8 * first, address_of(found.irregular))
    return invalid


@routine
def outline_rows(group: Group, text: Spans, rows: int) -> tuple[int, int]:
    """Outline as many of some rows as fit. Return those that are valid, and those that are left."""
    count = valid = 0
    while rows:
        row, rest = next_row(rows)
        if count + (text.sizes[row] >> 6) >= group.capacity:
            break
        outline, rows = _open_document(group, text, row, count), rest
        if _mark_lines(group.blocks, outline, row, count):
            count, valid = count + ((outline.end - outline.start) >> 6) + 1, valid | (1 << row)
    return valid & ~_check_lines(group, count), rows
