"""Routines for the decimals that are too large for a kernel's vector code.

A decimal is an integer, its *unscaled* value, that counts units of `10**-scale`. Each routine here
works in place on the columns that `Lanes.through` lays out, of `count` words each.
"""

from turbine.dtypes import MAX_DIGITS
from turbine.native import Words, routine
from turbine.native.memory import address_of, floats_at
from turbine.native.numbers import floats, wide
from turbine.native.numbers.formatting import shortest_digits


@routine
def divide_rows(words: Words, count: int) -> None:
    """Replace dividends by their quotients. A zero divisor gives an arbitrary result.

    The columns are the halves of the dividend and of the divisor, and whether to round down rather
    than toward zero.
    """
    for row in range(count):
        a, b = (words[row], words[count + row]), (words[2 * count + row], words[3 * count + row])
        if not wide.is_zero(b):
            quotient, rest = wide.divide(wide.magnitude(a), wide.magnitude(b))
            is_negative = (a[1] ^ b[1]) < 0
            if is_negative and words[4 * count + row] and not wide.is_zero(rest):
                quotient = wide.add(quotient, wide.from_word(1))
            words[row], words[count + row] = wide.negated_if(is_negative, quotient)


@routine
def to_nearest_floats(words: Words, count: int) -> None:
    """Convert decimals to f64. The columns are the two halves and the scale."""
    for row in range(count):
        number, scale = (words[row], words[count + row]), words[2 * count + row]
        if wide.is_zero(number):
            continue
        # Dividing by the twos in 10**scale is exact, which leaves the fives.
        size, fives = wide.magnitude(number), wide.power_of_five(scale)
        shift = max(wide.count_leading_zeros(size) - 1, 0)
        quotient, rest = wide.divide(wide.shifted_left(size, shift), fives)
        if wide.count_leading_zeros(quotient) > 64:  # too few bits to round by
            more, rest = wide.divide(wide.shifted_left(rest, 32), fives)
            quotient, shift = wide.add(wide.shifted_left(quotient, 32), more), shift + 32
        nearest = wide.nearest_float(quotient, not wide.is_zero(rest))
        nearest *= wide.float_power_of_two(-shift - scale)
        floats_at(address_of(words))[row] = -nearest if number[1] < 0 else nearest


@routine
def from_floats(words: Words, count: int) -> None:
    """Round the digits that floats print with. One that no decimal holds becomes 10**38.

    The columns are the float's bits, its width in bytes and the scale.
    """
    for row in range(count):
        bits, width, scale = words[row], words[count + row], words[2 * count + row]
        digits, exponent = shortest_digits(bits, width, floats.powers_of_ten())
        exponent, number = exponent + scale, wide.from_word(digits)
        room = MAX_DIGITS - exponent  # for the digits, before their zeros
        if exponent < 0:
            unit = wide.power_of_ten(min(-exponent, MAX_DIGITS))
            number, rest = wide.divide(number, unit)
            rounds_up = not wide.is_less(wide.add(rest, rest), unit)
            number = wide.add(number, wide.from_word(int(rounds_up)))
        elif room >= 0 and wide.is_less(number, wide.power_of_ten(room)):
            number = wide.multiply(number, wide.power_of_ten(exponent))
        else:
            number = wide.power_of_ten(MAX_DIGITS)
        words[row], words[count + row] = wide.negated_if(bits < 0, number)
