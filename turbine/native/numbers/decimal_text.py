"""Routines that parse decimals from text and format them as text, with no float between."""

from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import next_row, shift_right, trailing_zeros, wrapping_multiply
from turbine.native.memory import byte_at, bytes_at, store_word
from turbine.native.numbers import wide
from turbine.native.numbers.float_parsing import read_short_decimal, ten_to_the
from turbine.native.numbers.formatting import ZEROS, eight_digits, write_unsigned
from turbine.native.numbers.parsing import append_digits, skip_sign, strip_spaces
from turbine.native.numbers.wide import Wide
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import Numbers, Spans, make_empty
from turbine.native.text.columns import CHUNK

INVALID, ROUNDED, EXACT = range(3)  # how a text fits a decimal type
MAX_BYTES = 42  # the longest text of a decimal: 39 digits, a point, a sign and a leading zero

_MINUS, _POINT, _ZERO, _E = b"-.0e"
_WORD_DIGITS = 18  # so many fit a word, and a large number is written in three such parts
_LARGEST_EXPONENT = 10**17  # beyond the length of any text, so that a larger one means the same


class WideNumbers(Struct):
    """A chunk of 128-bit integers, and the rows that have one."""

    low: Annotated[Words, CHUNK]
    high: Annotated[Words, CHUNK]
    found: int = 0


@inline
def _skip_digits(at: Address, end: Address) -> Address:
    while at < end and 0 <= byte_at(at) - _ZERO <= 9:
        at += 1
    return at


@inline
def _read_exponent(at: Address, end: Address) -> tuple[int, bool]:
    """Read the rest of a number, which is nothing or an exponent. Also return if it is valid."""
    if at == end or (byte_at(at) | 32) != _E:
        return 0, at == end
    start, negative = skip_sign(at + 1, end)
    stop, exponent = _skip_digits(start, end), 0
    for place in range(start, stop):
        exponent = min(10 * exponent + byte_at(place) - _ZERO, _LARGEST_EXPONENT)
    return -exponent if negative else exponent, start < stop == end


@routine
def _parse_any(start: Address, end: Address, precision: int, scale: int) -> tuple[int, int, int]:
    """Do what `parse_decimal` does, a digit at a time, for any spelling and any size."""
    start, end = strip_spaces(start, end)
    start, negative = skip_sign(start, end)
    point = stop = _skip_digits(start, end)
    if point < end and byte_at(point) == _POINT:
        stop = _skip_digits(point + 1, end)
    exponent, is_valid = _read_exponent(stop, end)
    if not is_valid or stop - start == (stop > point):
        return 0, 0, INVALID
    # `place` is the power of ten that the next digit has in the unscaled value.
    number, place, fit = wide.from_word(0), point - start - 1 + exponent + scale, EXACT
    for at in range(start, stop):
        if at == point:
            continue
        digit = byte_at(at) - _ZERO
        if digit and place >= precision:
            return 0, 0, INVALID
        if digit and place >= 0:
            worth = wide.multiply(wide.from_word(digit), wide.power_of_ten(place))
            number = wide.add(number, worth)
        elif digit:
            number, fit = wide.add(number, wide.from_word(int(place == -1 and digit >= 5))), ROUNDED
        place -= 1
    low, high = wide.negated_if(negative, number)
    return low, high, fit if wide.is_less(number, wide.power_of_ten(precision)) else INVALID


@inline
def parse_decimal(start: Address, end: Address, precision: int, scale: int) -> tuple[int, int, int]:
    """Return the halves of a text's unscaled value, and how it fits. Ties round away from zero."""
    first, negative = skip_sign(start, end)
    stop, digits = append_digits(first, end, 0)
    zeros, has_digits = scale, stop > first
    if stop < end and byte_at(stop) == _POINT:
        fraction = stop + 1
        stop, digits = append_digits(fraction, end, digits)
        zeros -= stop - fraction
    if (stop == end) & has_digits & (zeros >= 0):
        number = wide.from_word(digits)
        if wide.is_less(number, wide.power_of_ten(precision - zeros)):
            low, high = wide.negated_if(negative, wide.multiply(number, wide.power_of_ten(zeros)))
            return low, high, EXACT
    return _parse_any(start, end, precision, scale)


@routine
def parse_decimals(out: WideNumbers, rows: int, text: Spans, precision: int, scale: int) -> None:
    """Read each row as a decimal. It is `found` if it is a number that fits once it is rounded."""
    heads, tails = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    spans.read_words(heads, text.starts, text.sizes, 0, 8)
    spans.read_words(tails, text.starts, text.sizes, 8, 8)
    lows, highs, sizes, most_digits = out.low, out.high, text.sizes, min(precision, _WORD_DIGITS)
    for row in range(CHUNK):  # this takes the short rows, in vectors
        size = sizes[row]
        digits, decimals, negative, is_valid = read_short_decimal(heads[row], tails[row], size)
        zeros, written = scale - decimals, size - negative - (decimals > 0)
        fits = (zeros >= 0) & (zeros < 16) & (written + zeros <= most_digits)
        number = wrapping_multiply(digits, ten_to_the(zeros) * (1 - 2 * negative))
        lows[row], highs[row], heads[row] = number, number >> 63, is_valid & fits
    found = rows & ~simd.words_between(memory.address_of(heads), 0, 0)
    rows &= ~found
    while rows:
        row, rows = next_row(rows)
        start = text.starts[row]
        low, high, fit = parse_decimal(start, start + text.sizes[row], precision, scale)
        out.low[row], out.high[row] = low, high
        found |= (fit != INVALID) << row
    out.found = found


@inline
def _write_few(target: Address, number: int, count: int) -> Address:
    store_word(target, shift_right(eight_digits(number) | ZEROS, 64 - 8 * count))
    return target + count


@inline
def _write_padded(target: Address, number: int, count: int) -> Address:
    """Write a number as 1 to 18 digits, with leading zeros, and return the address after it."""
    if count > 16:
        target = _write_few(target, number // 10**16, count - 16)
        number, count = number % 10**16, 16
    if count > 8:
        target = _write_few(target, number // 10**8, count - 8)
        number, count = number % 10**8, 8
    return _write_few(target, number, count)


@routine
def _write_large(target: Address, low: int, high: int, scale: int) -> Address:
    """Write a decimal's magnitude, by laying out all its digits and copying those that count."""
    first, number = memory.stack(64), (low, high)
    for part in range(2, -1, -1):
        number, rest = wide.divide(number, wide.power_of_ten(_WORD_DIGITS))
        _write_padded(first + part * _WORD_DIGITS, rest[0], _WORD_DIGITS)
    point = first + 3 * _WORD_DIGITS - scale
    while first < point - 1 and byte_at(first) == _ZERO:
        first += 1
    memory.copy(target, first, point - first)
    target += point - first
    bytes_at(target)[0] = _POINT
    memory.copy(target + 1, point, scale)
    return target + scale + (scale > 0)


@inline
def _write_usual(target: Address, size: int, scale: int) -> Address:
    """Write a magnitude whose point is among its last eight digits, which takes no division."""
    most_zeros = 7 - scale  # the leading zeros to leave out
    if size >= 10**8:
        target, size, most_zeros = write_unsigned(target, size // 10**8), size % 10**8, 0
    digits = eight_digits(size)
    zeros, text = min(trailing_zeros(digits) >> 3, most_zeros), digits | ZEROS
    store_word(target, shift_right(text, 8 * zeros))
    point = target + 8 - scale - zeros
    store_word(point, (shift_right(text, 56 - 8 * scale) & -256) | _POINT)
    return point + scale + (scale > 0)


@inline
def write_decimal(target: Address, number: Wide, scale: int) -> Address:
    """Write a decimal with no exponent, and return its end. Eight more bytes may be overwritten."""
    bytes_at(target)[0] = _MINUS  # the digits of any other number overwrite it
    target, size = target + (number[1] < 0), wide.magnitude(number)
    if scale > _WORD_DIGITS or not wide.is_small(size):
        return _write_large(target, size[0], size[1], scale)
    if scale < 8:
        return _write_usual(target, size[0], scale)
    whole, fraction = wide.divide(size, wide.power_of_ten(scale))
    target = write_unsigned(target, whole[0])
    bytes_at(target)[0] = _POINT
    return _write_padded(target + 1, fraction[0], scale)


@routine
def format_decimals(
    out: Spans, buffer: TextBuffer, rows: int, low: Numbers, high: Numbers, scale: int
) -> None:
    """Write decimals as text, with `scale` digits after the point."""
    end = reserve(buffer, CHUNK * MAX_BYTES)
    if end == 0:
        make_empty(out)
        return
    out.is_padded = True
    for row in range(CHUNK):
        out.starts[row] = end
        if (rows >> row) & 1:
            end = write_decimal(end, (low.values[row], high.values[row]), scale)
        out.sizes[row] = end - out.starts[row]
