"""A value's *identity* in a set: words that equal values of any types share, as 1 and 1.0 do."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from turbine import dtypes
from turbine.aggregates import words
from turbine.dtypes import I64, I128, MAX_DIGITS, U64, is_float
from turbine.functions.decimals import unscaled
from turbine.functions.decimals.types import WORD_DIGITS, is_wide
from turbine.functions.numbers import integers
from turbine.functions.times.clock import Clock
from turbine.ir import ops
from turbine.ir.ops import Op, primitive
from turbine.ir.values import Value

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes


class Identity(NamedTuple):
    """A word and an odd tag. A wide decimal has three more words, which are usually zero."""

    word: Op
    tag: Op
    rest: tuple[Op, ...] = ()


def _is_whole(a: Lanes) -> Lanes:
    """Return whether a float is a whole number that fits i64 or u64."""
    return (a == a.math("trunc")) & (a >= -(2.0**63)) & (a < 2.0**64)


@primitive(I64)
def _identity_word(a: Lanes) -> Lanes:
    """Return a whole number's bits as an integer, and any other float's canonical bits."""
    if not is_float(a.type):
        return a.bits_as(I64)
    whole = (a < 0).select(a.to(I64), a.to(U64).bits_as(I64))
    return _is_whole(a).select(whole, words.canonical_bits.body(a))


@primitive(I64)
def _identity_tag(a: Lanes) -> Lanes:
    """Return 1 for a whole number from zero up, 3 for a negative one, and 5 for another float."""
    by_sign = (a < 0).to(I64) * 2 + 1
    return _is_whole(a).select(by_sign, 5) if is_float(a.type) else by_sign


def identity(value: Value) -> Identity:
    if dtypes.is_decimal(value.type):
        return _of_decimal(value)
    if dtypes.is_temporal(value.type):
        clock = Clock(value)
        return Identity(clock.seconds, integers.plus(ops.ADD(clock.nanos, clock.nanos), 1))
    number = words.in_64_bits(value)
    return Identity(_identity_word(number), _identity_tag(number))


def _of_decimal(value: Value) -> Identity:
    """Return the identity of a decimal's floor, with the first 18 digits of the rest in its tag."""
    scale = value.type.scale
    whole, fraction = _divided(unscaled.of(value), scale)
    leading, trailing = _divided(fraction, max(scale - WORD_DIGITS, 0))
    digits = integers.times(unscaled.resized(leading, I64), 10 ** max(WORD_DIGITS - scale, 0))
    sign = ops.to(unscaled.is_negative(whole), I64)
    tag = ops.ADD(integers.times(digits, 8), integers.plus(integers.times(sign, 2), 1))
    if not is_wide(value.type):
        return Identity(unscaled.resized(whole, I64), tag)
    beyond = ops.ADD(unscaled.high_half(unscaled.resized(whole, I128)), sign)
    trailing = unscaled.shifted_left(trailing, MAX_DIGITS - scale, MAX_DIGITS)
    return Identity(unscaled.resized(whole, I64), tag, (beyond, *unscaled.split(trailing)))


def _divided(a: Op, zeros: int) -> tuple[Op, Op]:
    """Return the floor and the remainder of dividing by a power of ten."""
    if not zeros:
        return a, ops.literal(0, I64)
    divisor = ops.literal(10**zeros, unscaled.lanes_for(zeros))
    return unscaled.quotient(a, divisor, "floor"), unscaled.remainder(a, divisor, "floor")
