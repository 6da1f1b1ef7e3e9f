"""Routines that parse integers and booleans from text, and the parts that other parsers share.

Eight digits are converted at once, as the bytes of one word.
"""

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import (
    choose,
    next_row,
    shift_right,
    trailing_zeros,
    unlikely,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.memory import address_of, byte_at, constant_words, load_word, words_at
from turbine.native.numbers.digit_vectors import parse_short_integers
from turbine.native.simd import readable
from turbine.native.text.chunks import Numbers, Spans, read_words
from turbine.native.text.columns import CHUNK

_PLUS, _MINUS, _ZERO, _SPACE = b"+-0 "
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))
_EACH_BYTE = 0x0101_0101_0101_0101
ZEROS = _ZERO * _EACH_BYTE  # an xor with this turns ASCII digits into their values
_I64_MAX = 2**63 - 1
_tens = constant_words([10**power for power in range(19)])


@inline
def is_space(byte: int) -> bool:
    return byte == _SPACE or 9 <= byte <= 13


@inline
def strip_spaces(start: Address, end: Address) -> tuple[Address, Address]:
    """Return the start and end of some text without the ASCII white space around it."""
    while start < end and is_space(byte_at(start)):
        start += 1
    while start < end and is_space(byte_at(end - 1)):
        end -= 1
    return start, end


@inline
def first_bytes(word: int, count: int) -> int:
    """Keep the first 0 to 8 bytes of a word. One shift by 64 bits would be undefined."""
    return word & ~((-1 << (4 * count)) << (4 * count))


@inline
def lower_case_word(word: int, size: int) -> int:
    """Return a text's first word in lower case, or 0 if its `size` is over eight bytes."""
    return first_bytes(word | (32 * _EACH_BYTE), choose(size <= 8, size, 0))


@inline
def value_of_digits(digits: int, count: int) -> int:
    """Return the number whose digits, from 0 to 9, are the first `count` bytes of a word."""
    word = (digits << (32 - 4 * count)) << (32 - 4 * count)
    word = shift_right(wrapping_multiply(word, (10 << 8) | 1), 8) & 0x00FF_00FF_00FF_00FF
    word = shift_right(wrapping_multiply(word, (100 << 16) | 1), 16) & 0x0000_FFFF_0000_FFFF
    return shift_right(wrapping_multiply(word, (10_000 << 32) | 1), 32)


@inline
def non_digits(digits: int) -> int:
    """Set the low bit of the first byte that is above 9, and perhaps of some bytes after it."""
    return shift_right(wrapping_add(digits, 0x76 * _EACH_BYTE) | digits, 7) & _EACH_BYTE


@inline
def append_digits(start: Address, end: Address, number: int) -> tuple[Address, int]:
    """Append digits to a number while it stays below 10**18. Return their end and the number."""
    while True:
        word = load_word(readable(start, end - start, 8)) ^ ZEROS
        count = min(trailing_zeros(non_digits(word)) >> 3, end - start) & 15
        if number >= _tens()[18 - count]:
            return start, number
        start, number = start + count, number * _tens()[count] + value_of_digits(word, count)
        if count < 8:
            return start, number


@inline
def skip_sign(start: Address, end: Address) -> tuple[Address, bool]:
    """Return the address after an optional sign, and whether it is a minus."""
    sign = byte_at(start) if start < end else 0
    return start + ((sign == _MINUS) | (sign == _PLUS)), sign == _MINUS


@inline
def parse_any_integer(start: Address, end: Address, is_signed: bool) -> tuple[int, bool]:
    """Parse an integer with spaces or near a limit. Return it, and whether the text is valid."""
    start, end = strip_spaces(start, end)
    start, negative = skip_sign(start, end)
    head = 0  # all but the last digit, which fit a signed word for any value of either type
    while start < end - 1 and head < _I64_MAX // 10 and 0 <= byte_at(start) - _ZERO <= 9:
        start, head = start + 1, head * 10 + byte_at(start) - _ZERO
    last = byte_at(start) - _ZERO if start == end - 1 else -1
    if is_signed:
        max_head, max_last = _I64_MAX // 10, 7 + negative
    else:
        max_head, max_last = (0, 0) if negative else (_I64_MAX // 5, 5)
    fits = head < max_head or (head == max_head and last <= max_last)
    number = wrapping_add(wrapping_multiply(head, 10), last)
    return wrapping_multiply(number, 1 - 2 * negative), 0 <= last <= 9 and fits


@routine
def parse_integers(out: Numbers, rows: int, text: Spans, is_signed: bool) -> None:
    """Read each row as an i64 or u64. It is `found` if it is digits, with any sign and spaces."""
    starts, sizes, numbers = text.starts, text.sizes, out.values
    heads = tails = words_at(memory.stack(16 * CHUNK))
    read_words(heads, text, 0)
    if simd.words_between(address_of(sizes), 9, 16) & rows:
        tails = words_at(address_of(heads) + 8 * CHUNK)
        read_words(tails, text, 8)
    done = parse_short_integers(
        address_of(numbers), address_of(heads), address_of(tails), address_of(sizes), is_signed
    )
    found, pending = rows, rows & ~done
    while pending:
        row, pending = next_row(pending)
        end = starts[row] + sizes[row]
        start, negative = skip_sign(starts[row], end)
        stop, number = append_digits(start, end, 0)
        number = choose(negative, -number, number)
        if unlikely((stop != end) | (stop == start) | (negative > is_signed)):
            number, fits = parse_any_integer(starts[row], end, is_signed)
            found ^= (not fits) << row
        numbers[row] = number
    out.found = found


@routine
def parse_booleans(out: Numbers, rows: int, text: Spans) -> None:
    """Read each row as 1 or 0. It is `found` if it is true, false, 1 or 0, in any letter case."""
    memory.fill(address_of(out.values), 0, 8 * CHUNK)
    found = 0
    while rows:
        row, rows = next_row(rows)
        start, end = strip_spaces(text.starts[row], text.starts[row] + text.sizes[row])
        word, size = load_word(readable(start, end - start, 8)), end - start
        letters, digit = lower_case_word(word, size), choose(size == 1, word & 255, 0)
        is_true = (letters == _TRUE) | (digit == _ZERO + 1)
        out.values[row] = is_true
        found |= (is_true | (letters == _FALSE) | (digit == _ZERO)) << row
    out.found = found
