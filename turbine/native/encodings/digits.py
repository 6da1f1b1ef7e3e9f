"""Routines between bytes or integers and their digits, in hexadecimal, binary or another base."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import choose, high_product, leading_zeros, low_bits, shift_right
from turbine.native.encodings.alphabets import (
    DIGITS,
    UPPER_CASE,
    in_each_lane,
    load_bytes,
    marks,
    translated,
)
from turbine.native.encodings.rows import convert_rows, start_run
from turbine.native.masks import bits_as_lanes
from turbine.native.memory import byte_at, bytes_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, readable
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Numbers, Spans
from turbine.native.text.columns import CHUNK

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

NOT_A_DIGIT = 16  # what `hex_value` gives for any other byte

_ZERO, _ONE, _A, _SMALL_A = b"01Aa"
_HEX_DIGITS = dict(enumerate(DIGITS + UPPER_CASE[:6]))
_HEX_VALUES = {
    digit: value for value, upper in _HEX_DIGITS.items() for digit in (upper, upper | 32)
}


@inline
def digit_of(value: int) -> int:
    """Return the digit for a value below 36."""
    return value + choose(value < 10, _ZERO, _A - 10)


@inline
def hex_value(byte: int) -> int:
    digit, letter = (byte - _ZERO) & 255, ((byte | 32) - _SMALL_A) & 255
    return choose(digit < 10, digit, min(letter + 10, NOT_A_DIGIT))


def _hex_digits(code: Emitter, data: Value) -> Value:
    """Return two digits for each byte of a vector."""
    count = data.type.count
    high, low = code.lshr(data, in_each_lane(data, 4)), code.and_(data, in_each_lane(data, 15))
    in_turn = code.vector(code.i32, 2 * count)([n // 2 + count * (n % 2) for n in range(2 * count)])
    return translated(code, code.shuffle_vector(high, low, in_turn), _HEX_DIGITS)


def _binary_digits(code: Emitter, word: Value) -> Value:
    """Return a digit for each bit of a word, starting from the highest."""
    line = code.vector(code.i8, LINE)
    is_set = bits_as_lanes(code, code.bitreverse(word))
    return code.select(is_set, line([_ONE] * LINE), line([_ZERO] * LINE))


@intrinsic
def _write_hex_line(code: Emitter, target: Value, source: Value) -> None:
    code.store_at(target, _hex_digits(code, load_bytes(code, source, LINE // 2)))


@intrinsic
def _write_hex_word(code: Emitter, target: Value, word: Value) -> None:
    data = code.bitcast(code.bswap(word), code.vector(code.i8, 8))
    code.store_at(target, _hex_digits(code, data))


@intrinsic
def _write_binary_line(code: Emitter, target: Value, source: Value) -> None:
    code.store_at(target, _binary_digits(code, code.bswap(code.load_at(source, code.i64))))


@intrinsic
def _write_binary_word(code: Emitter, target: Value, word: Value) -> None:
    code.store_at(target, _binary_digits(code, word))


@intrinsic
def read_hex_line(code: Emitter, target: Value, source: Value) -> Value:
    """Write the 32 bytes that a line of digits spells, and mark the characters that are not digits.

    Those count as zero.
    """
    line = load_bytes(code, source)
    pairs = code.bitcast(translated(code, line, _HEX_VALUES), code.vector(code.i16, LINE // 2))
    high, low = code.shl(pairs, in_each_lane(pairs, 4)), code.lshr(pairs, in_each_lane(pairs, 8))
    code.store_at(target, code.trunc(code.or_(high, low), code.vector(code.i8, LINE // 2)))
    return code.not_(marks(code, line, _HEX_VALUES))


@intrinsic
def _read_binary_line(code: Emitter, target: Value, source: Value) -> Value:
    line = load_bytes(code, source)
    code.store_at(target, code.bswap(code.bitreverse(marks(code, line, b"1"))))
    return code.not_(marks(code, line, b"01"))


@inline
def _write_digits(
    target: Address, start: Address, size: int, write_line: Callable[..., None], per_byte: int
) -> tuple[Address, int]:
    for done in range(0, size, LINE // per_byte):
        write_line(target + per_byte * done, readable(start + done, size - done, LINE // per_byte))
    return target + per_byte * size, 0


@inline
def _read_digits(
    target: Address, start: Address, size: int, read_line: Callable[..., int], per_byte: int
) -> tuple[Address, int]:
    """Read digits as bytes. If they do not fill whole bytes, it is the first that has fewer."""
    bits, spare, faults = 8 // per_byte, size & (per_byte - 1), 0
    if spare:
        first_byte = 0
        for at in range(start, start + spare):
            value = hex_value(byte_at(at))
            first_byte, faults = (first_byte << bits) | value, faults | (value >> bits)
        bytes_at(target)[0] = first_byte
        target, start, size = target + 1, start + spare, size - spare
    for done in range(0, size, LINE):
        line = readable(start + done, size - done, LINE)
        faults |= read_line(target + done // per_byte, line) & low_bits(size - done)
    return target + size // per_byte, faults


_write_hex = inline(lambda to, start, size: _write_digits(to, start, size, _write_hex_line, 2))
_write_binary = inline(lambda to, at, size: _write_digits(to, at, size, _write_binary_line, 8))
_read_hex = inline(lambda to, start, size: _read_digits(to, start, size, read_hex_line, 2))
_read_binary = inline(lambda to, start, size: _read_digits(to, start, size, _read_binary_line, 8))


@routine
def bytes_to_hex(out: Spans, buffer: TextBuffer, rows: int, data: Spans) -> None:
    convert_rows(out, buffer, rows, data, _write_hex, 2)


@routine
def bytes_to_binary(out: Spans, buffer: TextBuffer, rows: int, data: Spans) -> None:
    convert_rows(out, buffer, rows, data, _write_binary, 8)


@routine
def hex_to_bytes(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    convert_rows(out, buffer, rows, text, _read_hex, 1)


@routine
def binary_to_bytes(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    convert_rows(out, buffer, rows, text, _read_binary, 1)


@inline
def _write_words(
    out: Spans, buffer: TextBuffer, rows: int, words: Numbers, write: Callable[..., None], bits: int
) -> None:
    """Write the digits of each word, which have `bits` bits each, with no leading zeros."""
    target = start_run(out, buffer, CHUNK * 64 // bits)
    if target == 0:
        return
    for row in range(CHUNK):
        skipped = leading_zeros(words.values[row] | 1) & -bits
        write(target, words.values[row] << skipped)
        size = ((64 - skipped) // bits) & -((rows >> row) & 1)
        out.starts[row], out.sizes[row], target = target, size, target + size


@routine
def integers_to_hex(out: Spans, buffer: TextBuffer, rows: int, words: Numbers) -> None:
    _write_words(out, buffer, rows, words, _write_hex_word, 4)


@routine
def integers_to_binary(out: Spans, buffer: TextBuffer, rows: int, words: Numbers) -> None:
    _write_words(out, buffer, rows, words, _write_binary_word, 1)


@routine
def integers_to_base(
    out: Spans, buffer: TextBuffer, rows: int, words: Numbers, radix: int, reciprocal: int, pad: int
) -> None:
    """Write each integer with at least `pad` digits, from 1 to 64. None may be negative.

    `reciprocal` is what `reciprocal_of` gives for the radix.
    """
    target, shift = start_run(out, buffer, CHUNK * LINE), 63 - leading_zeros(radix - 1)
    if target == 0:
        return
    # Digits come last first, so each row has a line of zeros in which to lay them out.
    lines = memory.stack((CHUNK + 1) * LINE)
    memory.fill(lines, _ZERO, CHUNK * LINE)
    for row in range(CHUNK):
        is_needed, end = (rows >> row) & 1, lines + (row + 1) * LINE
        number, start = words.values[row] & -is_needed, end
        while number > 0:
            rest, start = shift_right(high_product(number, reciprocal), shift), start - 1
            bytes_at(start)[0], number = digit_of(number - rest * radix), rest
        out.sizes[row] = max(end - start, pad) & -is_needed
    for row in range(CHUNK):
        simd.copy_line(target, lines + (row + 1) * LINE - out.sizes[row])
        out.starts[row], target = target, target + out.sizes[row]


def reciprocal_of(radix: int) -> int:
    """Return the word by which a product and a shift divide any number below 2**63 exactly."""
    return -(-(1 << (63 + (radix - 1).bit_length())) // radix) - 2**64
