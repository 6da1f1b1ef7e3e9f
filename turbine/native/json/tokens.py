"""Scans the tokens of JSON, and skips whole values, checking their syntax and their UTF-8.

Each function takes the address to start `at` and the `end` of the document, and returns the address
after what it read, or `DECLINED`. It may run a little past `end`, by less than `PADDING` bytes. No
document can then finish at its end, so those bytes never affect a result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, inline, routine
from turbine.native.bits import choose, is_below, low_bits, shift_right, trailing_zeros, unlikely
from turbine.native.memory import byte_at, load_word, store_word
from turbine.native.numbers.parsing import ZEROS, first_bytes, non_digits
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, bytes_from, copy_line
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

# This is past the end of every document, so the usual check of bounds also stops after a failure.
DECLINED = 2**62
PADDING = 3 * LINE
MAX_SKIPPED_DEPTH = 62  # the levels of nesting that a word can track, at one bit each
BLOCK = 32  # the bytes of a string that its fast path takes at a time

QUOTE, BACKSLASH, COMMA, COLON, SPACE, MINUS, PLUS, POINT, ZERO = b'"\\,: -+.0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
NULL, TRUE, FALSE, NAN, INFINITY = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)
_SLASH, _A, _B, _E, _F, _N, _R, _T, _U = b"/abefnrtu"
_SPACES = sum(1 << byte for byte in b" \t\r\n")
_HIGH_SURROGATES, _LOW_SURROGATES = 0xD800 >> 10, 0xDC00 >> 10  # the top six bits of each


def _mark_specials(code: Emitter, at: Value, width: int, control_test: str) -> Value:
    """Mark quotes, backslashes and control bytes. Signed, the test also marks bytes over 127."""
    block = code.load_at(at, code.vector(code.i8, width))
    quote, backslash, space = (block.type([byte] * width) for byte in (QUOTE, BACKSLASH, SPACE))
    marks = code.or_(code.icmp_signed("==", block, quote), code.icmp_signed("==", block, backslash))
    marks = code.or_(marks, getattr(code, control_test)("<", block, space))
    return code.zext(code.bitcast(marks, code.integer(width)), code.i64)


@intrinsic
def unusual_bytes(code: Emitter, at: Value) -> Value:
    """Mark the bytes of a block that are not plain ASCII inside a string."""
    return _mark_specials(code, at, BLOCK, "icmp_signed")


@intrinsic
def _special_bytes(code: Emitter, at: Value) -> Value:
    """Mark the bytes of a line that end a string, start an escape or are not allowed in one."""
    return _mark_specials(code, at, LINE, "icmp_unsigned")


@inline
def starts_with(at: Address, word: int, size: int) -> bool:
    return first_bytes(load_word(at), size) == word


@inline
def skip_spaces(at: Address, end: Address) -> Address:
    while at < end and byte_at(at) <= SPACE and (_SPACES >> byte_at(at)) & 1:
        at += 1
    return at


@inline
def _utf8_errors(at: Address, continuations: int) -> int:
    """Mark where a line that starts with a whole character breaks the rules of RFC 3629."""
    leads = bytes_from(at, 0xC2, 0xF5 - 0xC2)
    expected = (leads << 1) | (bytes_from(at, 0xE0, 0x20) << 2) | (bytes_from(at, 0xF0, 0x10) << 3)
    errors = (expected ^ continuations) | (bytes_from(at, 0xC0, 0x40) ^ leads)
    # After these four leads, some second bytes make an overlong form, a surrogate or too much.
    below_a0, below_90 = bytes_from(at + 1, 0x80, 0x20), bytes_from(at + 1, 0x80, 0x10)
    errors |= (bytes_from(at, 0xE0, 1) & below_a0) | (bytes_from(at, 0xED, 1) & ~below_a0)
    return errors | (bytes_from(at, 0xF0, 1) & below_90) | (bytes_from(at, 0xF4, 1) & ~below_90)


@inline
def whole_characters(at: Address, size: int) -> int:
    """Return the size of the whole characters in about `size` bytes of a line, or -1 if invalid."""
    continuations, size = bytes_from(at, 0x80, 0x40), min(size, LINE - 4)
    size += trailing_zeros(~continuations >> size)
    return -1 if _utf8_errors(at, continuations) & low_bits(size + 1) else size


@inline
def _literal_size(at: Address) -> int:
    """Return how many bytes of a line are whole characters that stand for themselves, or -1."""
    size = trailing_zeros(_special_bytes(at))
    if bytes_from(at, 0x80, 0x80) & low_bits(size):
        return whole_characters(at, size)
    return size


@inline
def _code_unit(at: Address) -> int:
    r"""Return the number in an escape such as `\u00e9`, or -1 if there is no such escape."""
    unit = choose(starts_with(at, BACKSLASH | (_U << 8), 2), 0, -1)
    for place in range(2, 6):
        digit, letter = byte_at(at + place) - ZERO, (byte_at(at + place) | 32) - _A
        nibble = choose(is_below(letter, 6), letter + 10, -1)
        unit = (unit << 4) | choose(is_below(digit, 10), digit, nibble)
    return max(unit, -1)


@inline
def read_escape(at: Address) -> tuple[Address, int]:
    """Return the end of an escape and its code point, which may be a lone surrogate, or is -1."""
    letter = byte_at(at + 1)
    if letter == _U:
        unit, low = _code_unit(at), -1
        if unit >> 10 == _HIGH_SURROGATES:
            low = _code_unit(at + 6)
        if low >> 10 == _LOW_SURROGATES:
            return at + 12, 0x10000 + ((unit & 0x3FF) << 10) + (low & 0x3FF)
        return at + 6, unit
    point = letter if (letter == QUOTE) | (letter == BACKSLASH) | (letter == _SLASH) else -1
    for name, control in ((_B, 8), (_T, 9), (_N, 10), (_F, 12), (_R, 13)):
        point = choose(letter == name, control, point)
    return at + 2, point


@inline
def is_character(point: int) -> bool:
    """Return whether `read_escape` gave neither an error nor half of a surrogate pair."""
    return point >= 0 and point >> 11 != _HIGH_SURROGATES >> 1


@inline
def as_utf8(point: int) -> tuple[int, int]:
    """Return the UTF-8 of a code point, as the bytes of a word, and their number."""
    if point < 0x80:
        return point, 1
    size, word = 2 + (point >= 0x800) + (point >= 0x10000), 0
    for shift in (0, 6, 12, 18):  # four continuation bytes, of which the last `size` are kept
        word = (word << 8) | 0x80 | ((point >> shift) & 0x3F)
    return (word >> (32 - 8 * size)) | ((0xFF00 >> size) & 0xFF), size


@routine
def append_string(text: TextBuffer, at: Address, end: Address) -> Address:
    """Append the characters of a string to a buffer. `at` is the address after its first quote."""
    while at < end:
        target, size = buffers.reserve(text, 0), _literal_size(at)
        if target == 0 or size < 0:
            break
        copy_line(target, at)
        at, text.size = at + size, text.size + size
        if byte_at(at) == BACKSLASH:
            at, point = read_escape(at)
            if not is_character(point):
                break
            word, width = as_utf8(point)
            store_word(target + size, word)
            text.size += width
        elif byte_at(at) == QUOTE:
            return at + 1
        elif size == 0:
            break
    return DECLINED


@routine
def _skip_any_string(at: Address, end: Address) -> Address:
    """Skip the rest of a string. It may hold a lone surrogate, as JSON's grammar allows."""
    while at < end:
        size = _literal_size(at)
        if size < 0:
            break
        at += size
        if byte_at(at) == QUOTE:
            return at + 1
        if byte_at(at) == BACKSLASH:
            at, point = read_escape(at)
            if point < 0:
                break
        elif size == 0:
            break
    return DECLINED


@inline
def skip_string(at: Address, end: Address) -> Address:
    """Skip a string. `at` is the address after its first quote."""
    while at < end:
        marks = unusual_bytes(at)
        if marks:
            at += trailing_zeros(marks)
            if unlikely(byte_at(at) != QUOTE):
                break
            return at + 1
        at += BLOCK
    return _skip_any_string(at, end)


@inline
def count_digits(digits: int) -> int:
    """Return how many digits a word starts with. It must already be xored with `ZEROS`."""
    return shift_right(trailing_zeros(non_digits(digits)), 3)


@inline
def skip_digits(at: Address, end: Address) -> Address:
    """Skip one digit or more."""
    count = count_digits(load_word(at) ^ ZEROS)
    if count == 0:
        return DECLINED
    at += count
    while count == 8 and at < end:
        count = count_digits(load_word(at) ^ ZEROS)
        at += count
    return at


@inline
def skip_number(at: Address, end: Address) -> Address:
    at += byte_at(at) == MINUS
    stop = skip_digits(at, end)
    if unlikely((byte_at(at) == ZERO) & (stop > at + 1)):
        return DECLINED
    if stop < end and byte_at(stop) == POINT:
        stop = skip_digits(stop + 1, end)
    if stop < end and (byte_at(stop) | 32) == _E:
        sign = byte_at(stop + 1)
        stop = skip_digits(stop + 1 + ((sign == MINUS) | (sign == PLUS)), end)
    return stop


@inline
def skip_non_finite(at: Address) -> Address:
    """Skip `NaN`, `Infinity` or `-Infinity`, which Python writes although JSON lacks them."""
    if starts_with(at, NAN, 3):
        return at + 3
    at += byte_at(at) == MINUS
    return at + 8 if load_word(at) == INFINITY else DECLINED


@inline
def skip_scalar(at: Address, end: Address) -> Address:
    byte = byte_at(at)
    if byte == QUOTE:
        return skip_string(at + 1, end)
    if byte > ZERO + 9:
        if starts_with(at, NULL, 4) | starts_with(at, TRUE, 4) | starts_with(at, FALSE, 5):
            return at + 4 + (byte == _F)
    elif byte != MINUS or byte_at(at + 1) <= ZERO + 9:
        return skip_number(at, end)
    return skip_non_finite(at)


@inline
def skip_colon(at: Address, end: Address) -> Address:
    """Skip the colon after a key, and the white space around it."""
    at = skip_spaces(at, end)
    return skip_spaces(at + 1, end) if at < end and byte_at(at) == COLON else DECLINED


@routine
def skip_any_value(at: Address, end: Address) -> Address:
    """Skip a value and any white space before it."""
    levels = 1  # below a leading one, a bit for each open container, which is set for an object
    at = skip_spaces(at, end)
    while at < end:
        byte = byte_at(at)
        if (byte | 32) == OPEN_OBJECT:  # a bracket differs from a brace in one bit
            if levels >> MAX_SKIPPED_DEPTH:
                break
            levels, at = (levels << 1) | (byte == OPEN_OBJECT), skip_spaces(at + 1, end)
            has_item = byte_at(at) != byte + 2
        else:
            at, has_item = skip_scalar(at, end), False
        while not has_item:
            if levels == 1:
                return at
            at = skip_spaces(at, end)
            if at >= end:
                return DECLINED
            if byte_at(at) == COMMA:
                at, has_item = skip_spaces(at + 1, end), True
            elif byte_at(at) == CLOSE_ARRAY + 32 * (levels & 1):
                at, levels = at + 1, levels >> 1
            else:
                return DECLINED
        if levels & 1:
            if byte_at(at) != QUOTE:
                break
            at = skip_colon(skip_string(at + 1, end), end)
    return DECLINED


@inline
def skip_value(at: Address, end: Address) -> Address:
    """Skip a value, with no call if it is a string or a number."""
    byte = byte_at(at)
    if byte == QUOTE:
        return skip_string(at + 1, end)
    return skip_number(at, end) if is_below(byte - ZERO, 10) else skip_any_value(at, end)
