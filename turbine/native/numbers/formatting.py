"""Routines that format integers and floats as decimal text.

A float gets the fewest digits that read back as the same float, by Giulietti's Schubfach method.
"""

from turbine.native import Address, Words, inline, memory, routine, simd
from turbine.native.bits import (
    choose,
    leading_zeros,
    shift_right,
    trailing_zeros,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.memory import address_of, byte_at, bytes_at, int32s_at, store_word, words_at
from turbine.native.numbers import floats
from turbine.native.numbers.floats import FloatKind
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import Numbers, Spans, make_empty
from turbine.native.text.columns import CHUNK

_MAX_INTEGER_BYTES, _MAX_FLOAT_BYTES = 20, 24  # the longest text of one number

# The styles of a float. Each writes one more place after the point before it turns to an exponent,
# which only Python's has a plus sign or a leading zero in. JavaScript's has 21 places before it.
PYTHON, JSON, JAVASCRIPT = 0, 1, 2

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_INF, _NAN, ZEROS = (int.from_bytes(word, "little") for word in (b"inf", b"nan", b"00000000"))
_I64_MAX = 2**63 - 1  # masking with this tells LLVM that a dividend is not negative


@inline
def eight_digits(number: int) -> int:
    """Split a number below 10**8 into one digit for each byte, with the first in the lowest."""
    high = (number * 109_951_163) >> 40
    fours = high | ((number - high * 10_000) << 32)
    high = ((fours * 10_486) >> 20) & 0x7F_0000_007F
    twos = high | ((fours - high * 100) << 16)
    high = ((twos * 103) >> 10) & 0x000F_000F_000F_000F
    return high | ((twos - high * 10) << 8)


@inline
def _write_small(target: Address, number: int) -> Address:
    """Write a number below 10**8 with no leading zeros, and return the address after it."""
    digits = eight_digits(number)
    zero_bits = trailing_zeros(digits | (1 << 56)) & 56
    store_word(target, shift_right(digits | ZEROS, zero_bits))
    return target + 8 - (zero_bits >> 3)


@inline
def write_unsigned(target: Address, number: int) -> Address:
    """Write a word as an unsigned number, and return the address after it."""
    if 0 <= number < 10**8:
        return _write_small(target, number)
    head = (shift_right(number, 1) & _I64_MAX) // (10**8 // 2)
    if head < 10**8:
        target = _write_small(target, head)
    else:
        target = _write_small(target, head // 10**8) + 8
        store_word(target - 8, eight_digits(head % 10**8) | ZEROS)
    tail = wrapping_add(number, wrapping_multiply(head, -(10**8)))
    store_word(target, eight_digits(tail) | ZEROS)
    return target + 8


@routine
def format_integers(
    out: Spans, buffer: TextBuffer, rows: int, numbers: Numbers, is_signed: bool
) -> None:
    """Write i64 or u64 values as text."""
    end = reserve(buffer, CHUNK * _MAX_INTEGER_BYTES)
    if end == 0:
        make_empty(out)
        return
    out.is_padded = True
    for row in range(CHUNK):
        out.starts[row], number = end, numbers.values[row]
        if (rows >> row) & 1:
            negative = is_signed & (number < 0)
            bytes_at(end)[0] = _MINUS  # the digits of any other number overwrite it
            end = write_unsigned(end + negative, wrapping_add(number ^ -negative, negative))
        out.sizes[row] = end - out.starts[row]


@inline
def _scale_to_odd(powers: Words, exponent: int, number: int) -> int:
    """Multiply by a power of ten, keeping the top word and making it odd if it is inexact."""
    high, low = floats.times_power_of_ten(powers, exponent, number)
    return high | (shift_right(low, 1) != 0)


@inline
def _shortest_decimal(mantissa: int, twos: int, is_uneven: bool, powers: Words) -> tuple[int, int]:
    """Return the fewest digits, and their power of ten, that read back as `mantissa * 2**twos`.

    `is_uneven` says that the float is a power of two, whose lower neighbour is nearer to it.
    """
    tens = (twos * 1_262_611 - 524_031 * is_uneven) >> 22
    shift = twos + floats.log2_of_power_of_ten(-tens) + 1
    # These are the float and the bounds of what rounds to it, in quarters of the last digit. A
    # bound itself rounds to the float only if the mantissa is even.
    low = _scale_to_odd(powers, -tens, (4 * mantissa - 2 + is_uneven) << shift) + (mantissa & 1)
    middle = _scale_to_odd(powers, -tens, (4 * mantissa) << shift)
    high = _scale_to_odd(powers, -tens, (4 * mantissa + 2) << shift) - (mantissa & 1)
    digits = middle >> 2
    fewer = (digits & _I64_MAX) // 10 * 10
    fewer_down, fewer_up = low <= 4 * fewer, 4 * fewer + 40 <= high
    down, up = low <= 4 * digits, 4 * digits + 4 <= high
    is_nearer_up = middle + (digits & 1) > 4 * digits + 2
    nearest = digits + choose(down != up, up, is_nearer_up)
    can_drop_digit = (digits >= 10) & (fewer_down != fewer_up)
    return choose(can_drop_digit, fewer + 10 * fewer_up, nearest), tens


@inline
def _write_decimal(target: Address, number: int, tens: int, zeros: Address, style: int) -> Address:
    """Write `number * 10**tens` in a style of float, and return the address after it.

    `zeros` is two lines of the digit 0, in the middle of which the digits are first laid out.
    """
    head, units = (number & _I64_MAX) // 10**8, zeros + 32
    words_at(units)[-3] = ((head // 10**8) << 56) | ZEROS
    words_at(units)[-2] = eight_digits(head % 10**8) | ZEROS
    words_at(units)[-1] = eight_digits(number - head * 10**8) | ZEROS
    significant = ~simd.bytes_like(zeros, _ZERO, 0) | ((number == 0) << 31)
    first, end = zeros + trailing_zeros(significant), zeros + 64 - leading_zeros(significant)
    point = units + tens
    exponent = point - first - 1
    if -5 - style < exponent < (21 if style == JAVASCRIPT else 16):
        start = min(first, point - 1)
        memory.copy(target, start, 32 if style == JAVASCRIPT else 16)
        target += point - start + 1
        bytes_at(target)[-1] = _POINT
        memory.copy(target, point, 32)
        return target + max(end - point, 1)
    bytes_at(target)[0], bytes_at(target)[1] = byte_at(first), _POINT
    memory.copy(target + 2, first + 1, 16)
    target += end - first + (end - first > 1)
    store_word(target, _E | ((_MINUS if exponent < 0 else _PLUS) << 8) | (_ZERO << 16))
    if style != PYTHON:
        return _write_small(target + 1 + (exponent < 0), abs(exponent))
    return _write_small(target + 2 + (abs(exponent) < 10), abs(exponent))


@inline
def shortest_digits(bits: int, width: int, powers: Words) -> tuple[int, int]:
    """Return the digits that a float's magnitude prints with, and their power of ten.

    Infinity and NaN give a number that is larger than any finite float.
    """
    fraction_bits, bias = floats.float_format(width)
    fraction = bits & ((1 << fraction_bits) - 1)
    biased = (bits >> fraction_bits) & (2 * bias + 1)
    mantissa = fraction | ((biased > 0) << fraction_bits)
    if mantissa == 0 or biased > 2 * bias:
        return mantissa, choose(mantissa, floats.MAX_POWER, 0)
    twos, is_uneven = max(biased, 1) - bias - fraction_bits, (fraction == 0) & (biased > 1)
    return _shortest_decimal(mantissa, twos, is_uneven, powers)


@inline
def write_float(
    target: Address, bits: int, width: int, powers: Words, zeros: Address, style: int
) -> Address:
    """Write the float that has these bits, and return the address after it."""
    fraction_bits, bias = floats.float_format(width)
    fraction = bits & ((1 << fraction_bits) - 1)
    biased = (bits >> fraction_bits) & (2 * bias + 1)
    bytes_at(target)[0] = _MINUS
    if biased > 2 * bias:
        target += bits < 0 and fraction == 0
        store_word(target, _NAN if fraction else _INF)
        return target + 3
    number, tens = shortest_digits(bits, width, powers)
    return _write_decimal(target + (bits < 0), number, tens, zeros, style)


@routine
def format_floats(
    out: Spans, buffer: TextBuffer, rows: int, numbers: Numbers, kind: FloatKind
) -> None:
    """Write f32 or f64 values as text."""
    end = reserve(buffer, CHUNK * _MAX_FLOAT_BYTES)
    if end == 0:
        make_empty(out)
        return
    out.is_padded = True
    width, powers, zeros = kind.width, words_at(kind.powers), memory.stack(128)
    memory.fill(zeros, _ZERO, 128)
    for row in range(CHUNK):
        out.starts[row] = end
        if (rows >> row) & 1:
            bits = numbers.values[row] if width == 8 else int32s_at(address_of(numbers.values))[row]
            end = write_float(end, bits, width, powers, zeros, PYTHON)
        out.sizes[row] = end - out.starts[row]
