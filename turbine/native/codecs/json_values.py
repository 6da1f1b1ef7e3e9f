"""Writes single values as JSON, with the same bytes as `formats.json.writing` gives them.

Each function writes at `at`, and returns the address after what it wrote, or else `DECLINED`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, Words, inline, routine, simd
from turbine.native.bits import leading_zeros, trailing_zeros, wrapping_add
from turbine.native.codecs.steps import DECLINED, ENDS_IN_OFFSET, ENDS_IN_Z, MICROSECONDS
from turbine.native.codecs.strings import BLOCK, character_size, copy_marking_special
from turbine.native.encodings import base64
from turbine.native.memory import byte_at, bytes_at, load_word, store_word
from turbine.native.numbers import decimal_text
from turbine.native.numbers.formatting import JSON, ZEROS, eight_digits, write_float, write_unsigned
from turbine.native.routines import intrinsic
from turbine.native.times.days import DAY, MARCH_OF_YEAR_0

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

MAX_BYTES_PER_BYTE = 6  # a control character becomes `\u00XX`

_QUOTE, _BACKSLASH, _MINUS, _POINT, _ZERO, _T, _SMALL_A = b'"\\-.0Ta'
_NULL, _TRUE, _FALSE, _UNICODE_ESCAPE, _Z_AND_QUOTE, _OFFSET_AND_QUOTE, _DATE, _TIME = (
    int.from_bytes(word, "little")
    for word in (b"null", b"true", b"false", b"\\u00", b'Z"', b'+00:00"', b"0000-00-", b"00:00:00")
)
_SHORT_ESCAPES = int.from_bytes(b"btn\0fr", "little")  # for the characters from 8 to 13
_EXPONENT_BITS = 0x7FF << 52
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999


@inline
def _hex_digit(number: int) -> int:
    return number + (_ZERO if number < 10 else _SMALL_A - 10)


@inline
def write_escape(at: Address, byte: int) -> Address:
    letter = byte if byte >= 0x20 else 0
    if 8 <= byte <= 13:
        letter = (_SHORT_ESCAPES >> (8 * (byte - 8))) & 0xFF
    if letter:
        store_word(at, _BACKSLASH | (letter << 8))
        return at + 2
    store_word(at, _UNICODE_ESCAPE | (_hex_digit(byte >> 4) << 32) | (_hex_digit(byte & 15) << 40))
    return at + 6


@routine
def _write_special_text(at: Address, start: Address, end: Address) -> Address:
    """Write the rest of a string, which may need escapes or have characters outside ASCII."""
    while start < end:
        byte = byte_at(start)
        if byte >= 0x80:
            size = character_size(start, end)
            if size == 0:
                return DECLINED
            store_word(at, load_word(simd.readable(start, size, 8)))
        elif byte < 0x20 or byte == _QUOTE or byte == _BACKSLASH:  # noqa: SIM109
            at, start = write_escape(at, byte), start + 1
            continue
        else:
            marked = copy_marking_special(at, simd.readable(start, end - start, BLOCK))
            size = min(trailing_zeros(marked | (1 << BLOCK)), end - start)
        at, start = at + size, start + size
    bytes_at(at)[0] = _QUOTE
    return at + 1


@inline
def write_text(at: Address, start: Address, end: Address, readable_end: Address) -> Address:
    bytes_at(at)[0] = _QUOTE
    at += 1
    while start + BLOCK <= readable_end:
        plain_size = trailing_zeros(copy_marking_special(at, start) | (1 << BLOCK))
        if plain_size >= end - start:
            at += end - start
            bytes_at(at)[0] = _QUOTE
            return at + 1
        if plain_size < BLOCK:
            break
        at, start = at + BLOCK, start + BLOCK
    return _write_special_text(at, start, end)


@inline
def write_integer(at: Address, number: int, is_signed: bool) -> Address:
    is_negative = is_signed & (number < 0)
    bytes_at(at)[0] = _MINUS  # the digits of any other number overwrite it
    return write_unsigned(at + is_negative, wrapping_add(number ^ -is_negative, is_negative))


@intrinsic
def as_double(code: Emitter, bits: Value) -> Value:
    """Return the bits of the f64 that equals the f32 with these bits."""
    single = code.bitcast(code.trunc(bits, code.i32), code.f32)
    return code.bitcast(code.fpext(single, code.f64), code.i64)


@intrinsic
def _in_eight_places(code: Emitter, bits: Value) -> Value:
    """Return a float's magnitude times 10**8, if that reads back as it and has 4 to 15 digits.

    Otherwise return 0. No two decimals of 15 digits read as the same float, so this one is also the
    shortest, once its last zeros are dropped.
    """
    magnitude, unit = code.bitcast(code.and_(bits, code.i64(2**63 - 1)), code.f64), code.f64(1e8)
    scaled = code.call_named("llvm.rint.f64", code.f64, code.fmul(magnitude, unit))
    is_short = code.and_(
        code.fcmp_ordered(">=", scaled, code.f64(1e3)),
        code.fcmp_ordered("<", scaled, code.f64(1e15)),
    )
    reads_back = code.and_(is_short, code.fcmp_ordered("==", code.fdiv(scaled, unit), magnitude))
    return code.fptosi(code.select(reads_back, scaled, code.f64(0)), code.i64)


@routine
def _write_any_double(at: Address, bits: int, powers: Words, zeros: Address) -> Address:
    if (bits & _EXPONENT_BITS) == _EXPONENT_BITS:
        store_word(at, _NULL)
        return at + 4
    return write_float(at, bits, 8, powers, zeros, JSON)


@inline
def write_double(at: Address, bits: int, powers: Words, zeros: Address) -> Address:
    """Write an f64, or null if it is not finite. The last two arguments are for `write_float`."""
    scaled = _in_eight_places(bits) & (2**50 - 1)
    if scaled == 0 and (bits << 1) != 0:
        return _write_any_double(at, bits, powers, zeros)
    bytes_at(at)[0] = _MINUS
    at = write_unsigned(at + (bits < 0), scaled // 10**8)
    fraction = eight_digits(scaled % 10**8)
    bytes_at(at)[0] = _POINT
    store_word(at + 1, fraction | ZEROS)
    return at + 9 - (leading_zeros(fraction | 1) >> 3)


@inline
def write_boolean(at: Address, bit: int) -> Address:
    store_word(at, _TRUE if bit else _FALSE)
    return at + 5 - bit


@inline
def _write_day(at: Address, days: int) -> None:
    """Write a quote and the ten characters of a date in the years 1 to 9999."""
    # Years are counted from March, so that a leap day is the last. The mask only tells LLVM that
    # the number is small and not negative.
    quarters = (4 * (days - MARCH_OF_YEAR_0) + 3) & 0xFF_FFFF
    century, in_century = quarters // 146_097, (quarters % 146_097) | 3
    year, day_of_year = 100 * century + in_century // 1461, (in_century % 1461) >> 2
    month = (5 * day_of_year + 2) // 153
    day = day_of_year - (153 * month + 2) // 5 + 1
    year, month = year + (month >= 10), month + (-9 if month >= 10 else 3)
    digits = eight_digits(year * 10_000 + month * 100 + day)
    bytes_at(at)[0] = _QUOTE
    store_word(at + 1, _DATE | (digits & 0xFFFF_FFFF) | ((digits & (0xFFFF << 32)) << 8))
    store_word(at + 9, ZEROS | (digits >> 48))


@routine
def write_date(at: Address, days: int) -> Address:
    if not _FIRST_DAY <= days <= _LAST_DAY:
        return DECLINED
    _write_day(at, days)
    bytes_at(at)[11] = _QUOTE
    return at + 12


@inline
def _write_fraction(at: Address, nanoseconds: int, flags: int) -> Address:
    """Write a point and the digits of a fraction of a second, which is not zero."""
    nanoseconds &= 0x3FFF_FFFF
    last_eight = eight_digits(nanoseconds % 10**8)
    store_word(at, _POINT | ((_ZERO + nanoseconds // 10**8) << 8))
    store_word(at + 2, last_eight | ZEROS)
    return at + (7 if flags & MICROSECONDS else 10 - (leading_zeros(last_eight) >> 3))


@routine
def write_timestamp(at: Address, ticks: int, ticks_per_second: int, flags: int) -> Address:
    seconds, fraction = ticks // ticks_per_second, ticks % ticks_per_second
    if not _FIRST_DAY * DAY <= seconds < (_LAST_DAY + 1) * DAY:
        return DECLINED
    _write_day(at, seconds // DAY)
    second = (seconds % DAY) & 0x1_FFFF
    digits = eight_digits(second // 3600 * 10_000 + second // 60 % 60 * 100 + second % 60) >> 16
    spaced = (digits & 0xFFFF) | ((digits & (0xFFFF << 16)) << 8) | ((digits >> 32) << 48)
    bytes_at(at)[11] = _T
    store_word(at + 12, _TIME | spaced)
    at += 20
    if fraction:
        at = _write_fraction(at, fraction * (10**9 // ticks_per_second), flags)
    if flags & ENDS_IN_OFFSET:
        store_word(at, _OFFSET_AND_QUOTE)
        return at + 7
    store_word(at, _Z_AND_QUOTE if flags & ENDS_IN_Z else _QUOTE)
    return at + (2 if flags & ENDS_IN_Z else 1)


@routine
def write_decimal(at: Address, low: int, high: int, scale: int) -> Address:
    """Write a decimal whose scale is from 0 to 6, and which therefore never has an exponent."""
    bytes_at(at)[0] = _QUOTE
    at = decimal_text.write_decimal(at + 1, (low, high), scale)
    bytes_at(at)[0] = _QUOTE
    return at + 1


@routine
def write_base64(at: Address, start: Address, end: Address) -> Address:
    bytes_at(at)[0] = _QUOTE
    at, _ = base64.write_base64(at + 1, start, end - start)
    bytes_at(at)[0] = _QUOTE
    return at + 1
