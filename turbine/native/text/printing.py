"""Routines that write numbers as a field of `printf` asks."""

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.bits import (
    high_product,
    leading_zeros,
    low_bits,
    next_row,
    shift_right,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.memory import byte_at, bytes_at, constant_words, store_word
from turbine.native.numbers.formatting import write_unsigned
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Numbers, Spans
from turbine.native.text.columns import CHUNK
from turbine.native.text.writing import reserve_rows

FIXED, SCIENTIFIC, SHORTER = range(3)  # the notations of floats, which are f, e and g
MAX_DIGITS = 17  # the greatest precision that `print_floats` takes

_PLUS, _MINUS, _POINT, _ZERO, _COMMA, _A, _E = b"+-.0,ae"
_INF, _NAN = (int.from_bytes(word, "little") for word in (b"inf", b"nan"))
_CASE_BIT = 0x20
_MOST_BYTES = 72  # for one number, apart from the zeros that pad it
_powers_of_ten = constant_words([10**exponent for exponent in range(19)])


class NumberStyle(Struct):
    """How to write the numbers of one field."""

    plus: int  # the byte that comes before a number that is not negative, or 0
    is_upper: bool
    has_commas: bool
    zero_width: int  # the width to reach with zeros after the sign
    precision: int  # for integers, the fewest digits
    notation: int = 0
    digit_bits: int = 0  # the bits of an integer in each of its digits, or 0 for decimal digits
    is_signed: bool = False
    prefix: int = 0  # two bytes such as "0x", or 0
    prefixes_zero: bool = False  # whether the number 0 has that prefix too


@inline
def _write_sign(target: Address, is_negative: bool, style: NumberStyle) -> Address:
    bytes_at(target)[0] = _MINUS if is_negative else style.plus
    return target + (is_negative | (style.plus != 0))


@inline
def _write_whole(
    target: Address, digits: Address, count: int, zeros: int, style: NumberStyle
) -> Address:
    """Write some zeros and then some digits, or else the digits with commas."""
    if style.has_commas:
        group = (count - 1) % 3 + 1
        for done in range(group, count + 1, 3):
            memory.copy(target, digits + done - group, 4)
            bytes_at(target)[group] = _COMMA
            target, group = target + group + 1, 3
        return target - 1
    memory.fill(target, _ZERO, LINE)
    if zeros > LINE:
        memory.fill(target, _ZERO, zeros)
    return spans.append(target + max(zeros, 0), digits, count)


@routine
def print_integers(
    out: Spans, buffer: TextBuffer, rows: int, numbers: Numbers, style: NumberStyle
) -> None:
    """Write 64-bit integers."""
    written = reserve_rows(out, buffer, CHUNK * (_MOST_BYTES + style.zero_width + style.precision))
    if written == 0:
        return
    digits, bits = memory.stack(2 * LINE), style.digit_bits
    letters = (_A ^ (_CASE_BIT * style.is_upper)) - 10
    while rows:
        row, rows = next_row(rows)
        out.starts[row], is_negative = written, style.is_signed != 0 and numbers.values[row] < 0
        number = wrapping_add(~numbers.values[row], 1) if is_negative else numbers.values[row]
        written = _write_sign(written, is_negative, style)
        if bits:
            count = (63 - leading_zeros(number | 1)) // bits + 1
            for place in range(count):
                digit = shift_right(number, bits * place) & low_bits(bits)
                bytes_at(digits)[count - 1 - place] = digit + (_ZERO if digit < 10 else letters)
            store_word(written, style.prefix)
            written += 2 * (style.prefix != 0 and (number | style.prefixes_zero) != 0)
        else:
            count = write_unsigned(digits, number) - digits
        zeros = max(style.precision, style.zero_width - (written - out.starts[row])) - count
        written = _write_whole(written, digits, count, zeros, style)
        out.sizes[row] = written - out.starts[row]


@routine
def _rounded(mantissa: int, twos: int, tens: int) -> int:
    """Round `mantissa * 2**twos * 10**tens` exactly, with ties to even, or else return -1."""
    shift = -twos - 1  # this keeps one more bit, for the half
    if shift < 0 or abs(tens) > 18:
        return -1
    factor = _powers_of_ten()[max(tens, 0)]
    high, low = high_product(mantissa, factor), wrapping_multiply(mantissa, factor)
    if shift >= 64:
        halves, rest = high >> min(shift - 64, 63), low | (high & low_bits(shift - 64))
    else:
        halves = shift_right(low, shift) | ((high << 1) << (63 - shift))
        rest = low & low_bits(shift)
        if high >> shift or halves < 0:
            return -1
    if tens < 0:
        halves, rest = halves // _powers_of_ten()[-tens], rest | (halves % _powers_of_ten()[-tens])
    whole = halves >> 1
    return whole + (halves & 1 & ((rest != 0) | whole))


@inline
def _significant(mantissa: int, twos: int, count: int) -> tuple[int, int]:
    """Round a float to `count` digits. Return those, or -1, and the first one's power of ten."""
    if mantissa == 0:
        return 0, 0
    exponent = ((twos + 52) * 1_262_611) >> 22  # log10(2), so this is right or too low
    while True:
        number = _rounded(mantissa, twos, count - 1 - exponent)
        if number < _powers_of_ten()[count]:
            return number, exponent
        exponent += 1


@inline
def _write_float(
    target: Address, width: int, mantissa: int, twos: int, units: Address, style: NumberStyle
) -> Address:
    """Write a finite float with no sign, padded to a width. Return its end, or 0 to decline.

    `units` is scratch space, and has zeros before it.
    """
    decimals, exponent, has_exponent = style.precision, 0, style.notation == SCIENTIFIC
    if style.notation == FIXED:
        number = _rounded(mantissa, twos, decimals)
    else:
        decimals = decimals if has_exponent else max(decimals - 1, 0)
        number, exponent = _significant(mantissa, twos, decimals + 1)
        has_exponent = has_exponent or not -4 <= exponent <= decimals
        decimals -= 0 if has_exponent else exponent
    if number < 0:
        return 0
    end = write_unsigned(units, number)
    point = end - decimals
    first = min(units, point - 1)
    while style.notation == SHORTER and end > point and byte_at(end - 1) == _ZERO:
        end -= 1
    zeros = width - (end - first) - (end > point) - 4 * has_exponent
    target = _write_whole(target, first, point - first, zeros, style)
    bytes_at(target)[0] = _POINT
    target = spans.append(target + (end > point), point, end - point)
    if has_exponent:
        letter, sign = _E ^ (_CASE_BIT * style.is_upper), _MINUS if exponent < 0 else _PLUS
        tens, ones = _ZERO + abs(exponent) // 10, _ZERO + abs(exponent) % 10
        store_word(target, letter | (sign << 8) | (tens << 16) | (ones << 24))
    return target + 4 * has_exponent


@routine
def print_floats(
    out: Spans, buffer: TextBuffer, rows: int, numbers: Numbers, style: NumberStyle
) -> None:
    """Write f64 values. It declines those whose digits take more than 64 bits to work out."""
    out.declined, written = 0, reserve_rows(out, buffer, CHUNK * (_MOST_BYTES + style.zero_width))
    if written == 0:
        return
    units = memory.stack(3 * LINE) + LINE
    memory.fill(units - LINE, _ZERO, LINE)
    while rows:
        row, rows = next_row(rows)
        out.starts[row], bits = written, numbers.values[row]
        biased, fraction = (bits >> 52) & 0x7FF, bits & low_bits(52)
        is_nan = biased == 0x7FF and fraction != 0
        end = _write_sign(written, bits < 0 and not is_nan, style)
        if biased == 0x7FF:
            store_word(end, (_NAN if is_nan else _INF) ^ (0x01_0101 * _CASE_BIT * style.is_upper))
            end += 3
        else:
            mantissa, twos = fraction | ((biased > 0) << 52), max(biased, 1) - 1075
            width = style.zero_width - (end - written)
            end = _write_float(end, width, mantissa, twos, units, style)
        out.declined |= (end == 0) << row
        out.sizes[row], written = max(end - written, 0), max(end, written)
