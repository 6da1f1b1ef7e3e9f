"""Arithmetic on 128-bit integers, each held as a pair of words: the low half, and the high one.

Sums and products wrap around, so they serve signed and unsigned numbers alike.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from turbine.dtypes import MAX_DIGITS
from turbine.native.bits import (
    high_product,
    is_below,
    leading_zeros,
    shift_right,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.memory import constant_words
from turbine.native.routines import inline, intrinsic, routine

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

Wide: TypeAlias = tuple[int, int]


def halves(number: int) -> Wide:
    """Split a Python integer into two signed words."""
    return (number + 2**63) % 2**64 - 2**63, number >> 64


_tens, _fives = (
    constant_words([half for power in range(MAX_DIGITS + 1) for half in halves(base**power)])
    for base in (10, 5)
)


@inline
def power_of_ten(exponent: int) -> Wide:
    return _tens()[2 * exponent], _tens()[2 * exponent + 1]


@inline
def power_of_five(exponent: int) -> Wide:
    return _fives()[2 * exponent], _fives()[2 * exponent + 1]


def _emit_power_of_two(code: Emitter, exponent: Value) -> Value:
    return code.bitcast(code.shl(code.add(exponent, code.i64(1023)), code.i64(52)), code.f64)


float_power_of_two = intrinsic(_emit_power_of_two, float)


@inline
def from_word(word: int) -> Wide:
    return word, word >> 63


@inline
def is_zero(a: Wide) -> bool:
    return (a[0] | a[1]) == 0


@inline
def is_small(a: Wide) -> bool:
    """Return whether a number is from 0 up to 2**63, and so equals its signed low half."""
    return (a[1] == 0) & (a[0] >= 0)


@inline
def is_less(a: Wide, b: Wide) -> bool:
    """Compare two unsigned numbers."""
    return (is_below(a[0], b[0]) if a[1] == b[1] else is_below(a[1], b[1])) != 0


@inline
def add(a: Wide, b: Wide) -> Wide:
    low = wrapping_add(a[0], b[0])
    return low, wrapping_add(wrapping_add(a[1], b[1]), is_below(low, a[0]))


@inline
def negated_if(condition: bool, a: Wide) -> Wide:
    mask = -int(condition)
    return add((a[0] ^ mask, a[1] ^ mask), from_word(mask & 1))


@inline
def magnitude(a: Wide) -> Wide:
    return negated_if(a[1] < 0, a)


@inline
def multiply(a: Wide, b: Wide) -> Wide:
    crossed = wrapping_add(wrapping_multiply(a[0], b[1]), wrapping_multiply(a[1], b[0]))
    return wrapping_multiply(a[0], b[0]), wrapping_add(high_product(a[0], b[0]), crossed)


@inline
def shifted_left(a: Wide, bits: int) -> Wide:
    bit = 1 << (bits & 63)
    return multiply(a, (bit * (bits < 64), bit * (bits >= 64)))


@inline
def count_leading_zeros(a: Wide) -> int:
    return leading_zeros(a[1]) if a[1] else 64 + leading_zeros(a[0])


@inline
def nearest_float(a: Wide, has_fraction: bool) -> float:
    """Round an unsigned number that is not zero. `has_fraction` says that it is slightly more."""
    zeros = count_leading_zeros(a)
    rest, top = shifted_left(a, zeros)
    is_inexact = ((rest | (top & 1)) != 0) | has_fraction
    return float(shift_right(top, 1) | is_inexact) * float_power_of_two(65 - zeros)


@inline
def _estimate(a: Wide) -> float:
    return float(np.uint64(a[1])) * 2.0**64 + float(np.uint64(a[0]))


@routine
def _divide_large(
    low: int, high: int, divisor_low: int, divisor_high: int
) -> tuple[int, int, int, int]:
    """Divide by subtracting multiples that floats estimate, from below, 50 bits at a time."""
    rest, divisor, quotient = (low, high), (divisor_low, divisor_high), from_word(0)
    reciprocal, minus_divisor = (1 - 2.0**-50) / _estimate(divisor), negated_if(True, divisor)
    while not is_less(rest, divisor):
        estimate = max(_estimate(rest) * reciprocal, 1.0)
        upper = int(estimate * 2.0**-64)
        step = int(np.uint64(estimate - upper * 2.0**64)), upper
        rest, quotient = add(rest, multiply(step, minus_divisor)), add(quotient, step)
    return quotient[0], quotient[1], rest[0], rest[1]


@inline
def divide(a: Wide, b: Wide) -> tuple[Wide, Wide]:
    """Return the quotient and remainder of numbers from 0 to 2**127. `b` must not be zero."""
    if is_small(a) & is_small(b):
        quotient = int(np.uint64(a[0]) // np.uint64(b[0]))
        return from_word(quotient), from_word(a[0] - quotient * b[0])
    low, high, rest_low, rest_high = _divide_large(a[0], a[1], b[0], b[1])
    return (low, high), (rest_low, rest_high)
