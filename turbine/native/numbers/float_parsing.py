"""The routine that parses floats from decimal text.

A row takes the first of three paths that can settle it. Short decimals need only one division.
Those of up to 18 digits are rounded by the method of Eisel and Lemire. The C library does the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from turbine.native import Address, Words, inline, memory, routine, simd
from turbine.native.bits import (
    leading_zeros,
    next_row,
    shift_right,
    unlikely,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.memory import (
    address_of,
    byte_at,
    bytes_at,
    floats_at,
    int32s_at,
    load_word,
    words_at,
)
from turbine.native.numbers import floats
from turbine.native.numbers.floats import FloatKind
from turbine.native.numbers.parsing import (
    ZEROS,
    append_digits,
    first_bytes,
    lower_case_word,
    non_digits,
    skip_sign,
    strip_spaces,
    value_of_digits,
)
from turbine.native.routines import intrinsic
from turbine.native.simd import readable
from turbine.native.text import spans
from turbine.native.text.chunks import Numbers, Spans
from turbine.native.text.columns import CHUNK

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

_PLUS, _MINUS, _POINT, _ZERO, _E, _A, _OPEN, _CLOSE, _UNDERSCORE = b"+-.0ea()_"
_INF, _INFINITY, _NAN = (int.from_bytes(word, "little") for word in (b"inf", b"infinity", b"nan"))
_MAX_DIGITS = 800  # no tie between two floats has more significant digits than this
_MAX_EXPONENT = 9999  # beyond it, any such digits overflow or round to zero


@inline
def nearest_float(number: int, exponent: int, powers: Words, width: int) -> int:
    """Return the bits of the float nearest to `number * 10**exponent`.

    Return -1 if the result is too close to a tie to tell, or is not a normal float.
    """
    if number == 0 or not floats.MIN_POWER <= exponent <= floats.MAX_POWER:
        return -1 if number else 0
    fraction_bits, bias = floats.float_format(width)
    zeros = leading_zeros(number)
    high, _ = floats.times_power_of_ten(powers, exponent, number << zeros)
    top = 63 - leading_zeros(high)
    dropped = top - fraction_bits
    beyond_half = (high & ((1 << dropped) - 1)) - (1 << (dropped - 1))
    biased = floats.log2_of_power_of_ten(exponent) - zeros + top + 1 + bias
    if (-1 <= beyond_half <= 0) | (biased < 1) | (biased >= 2 * bias):
        return -1
    return ((biased - 1) << fraction_bits) + shift_right(high, dropped) + (beyond_half > 0)


@inline
def parse_decimal(start: Address, end: Address, powers: Words, width: int) -> tuple[int, bool]:
    """Return the bits of a decimal's magnitude, or -1 if unsure, and whether it is negative."""
    start, negative = skip_sign(start, end)
    (stop, number), exponent = append_digits(start, end, 0), 0
    is_plain = stop > start
    if stop < end and byte_at(stop) == _POINT:
        start = stop + 1
        stop, number = append_digits(start, end, number)
        exponent = start - stop
    if stop < end and (byte_at(stop) | 32) == _E:
        start, is_negative_power = skip_sign(stop + 1, end)
        stop, power = append_digits(start, end, 0)
        exponent += -power if is_negative_power else power
        is_plain &= stop > start
    bits = nearest_float(number, exponent, powers, width) if is_plain and stop == end else -1
    return bits, negative


@inline
def ten_to_the(power: int) -> int:
    """Return a power of ten up to the 15th. Looking it up in a table would not vectorise."""
    small = (10 if power & 1 else 1) * (100 if power & 2 else 1) * (10**4 if power & 4 else 1)
    return small * (10**8 if power & 8 else 1)


@inline
def read_short_decimal(head: int, tail: int, size: int) -> tuple[int, int, bool, bool]:
    """Read up to 16 bytes, with any point in the first eight, in a way that vectorises.

    `head` and `tail` are the first and the second eight bytes. Return the digits, how many follow
    the point, whether the number is negative, and whether the text has that form.
    """
    negative = (head & 255) == _MINUS
    head ^= ZEROS ^ (negative * (_MINUS ^ _ZERO))  # the sign becomes a leading zero
    head = first_bytes(head, min(size, 8))
    marks = non_digits(head)
    mark = marks & wrapping_multiply(marks, -1)
    before, has_point = wrapping_add(mark, -1), mark != 0
    is_point = (head & wrapping_multiply(mark, 255)) == wrapping_multiply(mark, _POINT ^ _ZERO)
    head = ((head & before) << 8) | (head & (~before << 8)) if has_point else head
    tail_size = max(0, min(size - 8, 8))
    tail = first_bytes(tail ^ ZEROS, tail_size)
    number = value_of_digits(head, min(size, 8)) * ten_to_the(tail_size)
    number += value_of_digits(tail, tail_size)
    decimals = size - 1 - ((63 - leading_zeros(mark)) >> 3) if has_point else 0
    is_short = (size > negative + has_point) & (size <= 16) & is_point
    return number, decimals, negative, is_short & ((non_digits(head) | non_digits(tail)) == 0)


@inline
def _parse_short_decimal(head: int, tail: int, size: int) -> tuple[float, int]:
    """Parse a short text, and also return whether that succeeded.

    The digits and the power of ten are exact as floats, so their quotient rounds just once.
    """
    number, decimals, negative, is_valid = read_short_decimal(head, tail, size)
    value = number / ten_to_the(decimals)
    return -value if negative else value, is_valid & (number < 2**53)


def _c_parser(name: str, bits: int) -> Callable[[Address], int]:
    """Make an intrinsic that calls a function like `strtod`, and returns the bits of its result."""

    def parse(code: Emitter, text: Value) -> Value:
        result, no_end = code.f64 if bits == 64 else code.f32, code.pointer(None)
        value = code.call_named(name, result, code.pointer_to(code.i8, text), no_end)
        return code.zext(code.bitcast(value, code.integer(bits)), code.i64)

    return intrinsic(parse)


_strtod, _strtof = _c_parser("strtod", 64), _c_parser("strtof", 32)


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inline
def _is_nan(start: Address, end: Address) -> bool:
    """Return whether text is "nan", alone or followed by a word in brackets, as C allows."""
    size = end - start
    if size < 3 or lower_case_word(load_word(readable(start, size, 8)), 3) != _NAN:
        return False
    for address in range(start + 4, end - 1):
        byte = byte_at(address)
        if not (_is_digit(byte) or _A <= (byte | 32) < _A + 26 or byte == _UNDERSCORE):
            return False
    return size == 3 or (byte_at(start + 3) == _OPEN and byte_at(end - 1) == _CLOSE)


@inline
def _read_exponent(start: Address, end: Address) -> tuple[int, bool]:
    """Return the value of an optional exponent such as "e-5", and whether it is valid."""
    if start == end or (byte_at(start) | 32) != _E:
        return 0, start == end
    first, negative = skip_sign(start + 1, end)
    stop, power = first, 0
    while stop < end and _is_digit(byte_at(stop)):
        stop, power = stop + 1, min(10 * power + byte_at(stop) - _ZERO, 2**56)
    return -power if negative else power, first < stop and stop == end


@inline
def _round_with_c(start: Address, end: Address, width: int) -> int:
    """Return the bits of the float nearest to an unsigned decimal, or -1 if the text is not one.

    C is given just the significant digits and an exponent, since its point depends on the locale.
    """
    text = memory.stack(_MAX_DIGITS + 16)
    digits, count, exponent, stop = bytes_at(text), 0, 0, start
    has_point = is_cut = False
    while stop < end and (_is_digit(byte_at(stop)) or (byte_at(stop) == _POINT and not has_point)):
        byte, stop = byte_at(stop), stop + 1
        if byte == _POINT:
            has_point = True
        elif count < _MAX_DIGITS:
            digits[count] = byte
            count, exponent = count + (count > 0 or byte != _ZERO), exponent - has_point
        else:
            is_cut, exponent = is_cut or byte != _ZERO, exponent + (not has_point)
    power, is_valid = _read_exponent(stop, end)
    if stop - start == has_point or not is_valid:
        return -1
    power = max(-_MAX_EXPONENT, min(power + exponent - 1, _MAX_EXPONENT))
    digits[count] = _ZERO + is_cut  # one more digit stands for all that were left out
    digits[count + 1], digits[count + 2] = _E, _MINUS if power < 0 else _PLUS
    for place, unit in enumerate((1000, 100, 10, 1)):
        digits[count + 3 + place] = _ZERO + abs(power) // unit % 10
    digits[count + 7] = 0
    return _strtod(text) if width == 8 else _strtof(text)


@routine
def parse_any_float(start: Address, end: Address, width: int) -> int:
    """Return the bits of a float's magnitude, or -1 if the text is not a number that fits."""
    start, _ = skip_sign(start, end)
    fraction_bits, bias = floats.float_format(width)
    infinity = (2 * bias + 1) << fraction_bits
    word = lower_case_word(load_word(readable(start, end - start, 8)), end - start)
    if word == _INF or word == _INFINITY:  # noqa: SIM109
        return infinity
    if _is_nan(start, end):
        return infinity | (1 << (fraction_bits - 1))
    bits = _round_with_c(start, end, width)
    return -1 if bits == infinity else bits


@routine
def parse_floats(out: Numbers, rows: int, text: Spans, kind: FloatKind) -> None:
    """Read each row as an f32 or f64. It is `found` if it is a number that fits, or NaN."""
    starts, sizes, values = text.starts, text.sizes, address_of(out.values)
    width, powers, found = kind.width, words_at(kind.powers), rows
    if width == 8 and rows & simd.words_between(address_of(sizes), 1, 16):
        heads, tails = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
        spans.read_words(heads, starts, sizes, 0, 8)
        spans.read_words(tails, starts, sizes, 8, 8)
        for row in range(CHUNK):
            value, is_done = _parse_short_decimal(heads[row], tails[row], sizes[row])
            floats_at(values)[row], heads[row] = value, is_done
        rows &= simd.words_between(address_of(heads), 0, 0)
    else:
        memory.fill(values, 0, 8 * CHUNK)
    while rows:
        row, rows = next_row(rows)
        start, end = strip_spaces(starts[row], starts[row] + sizes[row])
        bits, negative = parse_decimal(start, end, powers, width)
        if unlikely(bits < 0):
            bits = parse_any_float(start, end, width)
            found ^= (bits < 0) << row
        if width == 8:
            words_at(values)[row] = bits | (negative << 63)
        else:
            int32s_at(values)[row] = bits | (negative << 31)
    out.found = found
