"""What parsing and formatting floats share: the layout of a float, and exact powers of ten."""

import functools
import math

import numpy as np
import pyarrow as pa

from turbine.native import Address, Struct, Words, inline
from turbine.native.bits import high_product, is_below, wrapping_add, wrapping_multiply
from turbine.native.routines import intrinsic

MIN_POWER, MAX_POWER = -342, 324  # the exponents in the table of powers of ten


class FloatKind(Struct):
    """What a routine needs in order to convert between decimals and f32 or f64."""

    width: int  # in bytes
    powers: Address  # the table of powers of ten


def float_kind(width: int) -> FloatKind:
    return FloatKind(width, _powers_of_ten().address)


@functools.cache
def _powers_of_ten() -> pa.Buffer:
    """Return a table with two words for each power of ten: its leading 128 bits, rounded up."""
    words: list[int] = []
    for exponent in range(MIN_POWER, MAX_POWER + 1):
        numerator, denominator = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        shift = 127 - math.floor(exponent * math.log2(10))
        leading = -(-(numerator << max(shift, 0)) // (denominator << max(-shift, 0)))
        words += divmod(leading, 2**64)
    return pa.py_buffer(np.array(words, np.uint64))


# The same table, for a routine that is given no `FloatKind`.
powers_of_ten = intrinsic(
    lambda code: code.constant_table(code.i64, np.frombuffer(_powers_of_ten(), np.int64).tolist()),
    Words,
)


@inline
def times_power_of_ten(powers: Words, exponent: int, number: int) -> tuple[int, int]:
    """Return the top two words of an unsigned number times the leading bits of a power of ten."""
    index = 2 * (exponent - MIN_POWER)
    carried = high_product(powers[index + 1], number)
    low = wrapping_add(wrapping_multiply(powers[index], number), carried)
    return wrapping_add(high_product(powers[index], number), is_below(low, carried)), low


@inline
def log2_of_power_of_ten(exponent: int) -> int:
    """Return `floor(log2(10**exponent))`."""
    return (exponent * 1_741_647) >> 19


@inline
def float_format(width: int) -> tuple[int, int]:
    """Return the bits in the fraction of a float of 4 or 8 bytes, and the bias of its exponent."""
    return (52, 1023) if width == 8 else (23, 127)
