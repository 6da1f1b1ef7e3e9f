"""Functions of the bits of numbers. On integers, [`&`, `|` and `~`](#logic) are bitwise too."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from turbine import dtypes
from turbine.dtypes import BOOL, I8, NULL, U64, is_integer, is_signed
from turbine.expr import Expr, Subject, function
from turbine.functions.numbers import integers
from turbine.functions.types.promotion import any_integer, boolean, floating, numbers
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive, primitive
from turbine.ir.values import Failure, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["bit_count", "nextafter", "shift_left", "shift_right", "signbit", "xor"]

# The planner takes `ops.AND` and `ops.OR` for logic on masks, so integers have their own.
AND = Primitive("bit_and", lambda a, b: a & b)
OR = Primitive("bit_or", lambda a, b: a | b)
NOT = Primitive("bit_not", lambda a: ~a)
XOR = Primitive("xor", operator.xor, symbol="^", is_bitwise=True)


def are_integers(*values: Value) -> bool:
    """Return whether some of the values are integers, and any others are untyped nulls."""
    typed = [value.type for value in values if value.type != NULL]
    return bool(typed) and all(map(is_integer, typed))


def bitwise(operation: Primitive, a: Value, b: Value) -> Value:
    """Combine the bits of two integers, in their common type."""
    for value in (a, b):
        any_integer(value)
    if operation is AND and U64 in (a.type, b.type) and NULL not in (a.type, b.type):
        # The result has no more bits than the u64, so the other operand may be a negative mask.
        return strict(U64, AND(ops.to(a.data, U64), ops.to(b.data, U64)), a, b)
    a, b = numbers(a, b)
    return strict(a.type, operation(a.data, b.data), a, b)


def _xor(a: Value, b: Value) -> Value:
    if BOOL not in (a.type, b.type):
        return bitwise(XOR, a, b)
    a, b = boolean(a), boolean(b)
    return strict(BOOL, XOR(a.data, b.data), a, b)


@function(_xor, symbol="^")
def xor(a: Subject, b: Subject) -> Expr:
    """Return the bits that are set in just one of two integers, or whether two conditions differ.

    >>> evaluate(fn.col("a") ^ 0b0110, a=[0b1100, -1])
    [10, -7]
    """


def is_too_far(count: Op, a: Value) -> Op:
    """Return the rows in which a shift's count is negative, or would move every bit out."""
    return integers.outside(count, 0, a.type.bit_width - 1)


def _wrapped(count: Lanes, a: Lanes) -> Lanes:
    """Keep the low bits of a shift's count, because LLVM has no result for one that is too far."""
    return count.to(a.type) & a.like(a.type.bit_width - 1)


@primitive()
def shifted_left(count: Lanes, a: Lanes) -> Lanes:
    return a << _wrapped(count, a)


@primitive()
def shifted_right(count: Lanes, a: Lanes) -> Lanes:
    return a >> _wrapped(count, a)


def is_negative(a: Value) -> Op:
    if not is_signed(a.type) or (a.is_constant and a.data.detail >= 0):
        return FALSE
    return ops.LESS(a.data, ops.like(a.data, 0))


def _negative_count(count: Value) -> Failure:
    return Failure(is_negative(count), "the count of a shift is negative; shift the other way")


def _shift_left(a: Value, count: Value) -> Value:
    a, count = any_integer(a), any_integer(count)
    result = shifted_left(count.data, a.data)
    back = ops.select(
        is_too_far(count.data, a), ops.like(a.data, 0), shifted_right(count.data, result)
    )
    fails = _negative_count(count) | integers.overflow(ops.NOT_EQUAL(back, a.data), a.type)
    return strict(a.type, result, a, count, fails=fails)


@function(_shift_left, symbol="<<")
def shift_left(a: Subject, count: Subject) -> Expr:
    """Multiply an integer by `2 ** count`, keeping its type. Overflow or a negative count fails.

    >>> evaluate(fn.col("a") << 4, a=[1, -3])
    [16, -48]
    """


def _shift_right(a: Value, count: Value) -> Value:
    a, count = any_integer(a), any_integer(count)
    only_sign = ops.like(a.data, 0)
    if is_signed(a.type):
        only_sign = shifted_right(ops.like(a.data, a.type.bit_width - 1), a.data)
    result = ops.select(is_too_far(count.data, a), only_sign, shifted_right(count.data, a.data))
    return strict(a.type, result, a, count, fails=_negative_count(count))


@function(_shift_right, symbol=">>")
def shift_right(a: Subject, count: Subject) -> Expr:
    """Divide an integer by `2 ** count` and round down, keeping its type. A negative count fails.

    >>> evaluate(fn.col("a") >> 4, a=[255, -3])
    [15, -1]
    """


@primitive(I8)
def _count_of_ones(a: Lanes) -> Lanes:
    return a.math("ctpop").to(I8)


def _bit_count(a: Value) -> Value:
    a = any_integer(a)
    return strict(I8, _count_of_ones(a.data), a)


@function(_bit_count)
def bit_count(a: Subject) -> Expr:
    """Count the bits that are set in an integer, as an i8. A negative one has its type's width.

    >>> evaluate(fn.bit_count("a"), a=[0b1011, -1])
    [3, 64]
    """


@primitive(BOOL)
def _has_sign_bit(a: Lanes) -> Lanes:
    return a.bits_as(dtypes.SIGNED[a.type.bit_width]) < 0


def _signbit(a: Value) -> Value:
    a = floating(a)
    return strict(BOOL, _has_sign_bit(a.data), a)


@function(_signbit)
def signbit(a: Subject) -> Expr:
    """Return whether a number has a minus sign. Unlike `a < 0`, this is true of -0.0.

    >>> evaluate(fn.signbit("a"), a=[-0.0, 0.0])
    [True, False]
    """


@primitive()
def _next_float(a: Lanes, toward: Lanes) -> Lanes:
    """Floats of one sign are in the order of their bits, so the next is found by counting."""
    start = (a == 0).select(a.math("copysign", toward), a)
    word = start.bits_as(dtypes.SIGNED[a.type.bit_width])
    moved = ((a < toward) ^ (word < 0)).select(word + 1, word - 1).bits_as(a.type)
    return ((a < toward) | (a > toward)).select(moved, (a == a).select(toward, a))


def _nextafter(a: Value, toward: Value) -> Value:
    a, toward = map(floating, numbers(a, toward))
    return strict(a.type, _next_float(a.data, toward.data), a, toward)


@function(_nextafter)
def nextafter(a: Subject, toward: Subject) -> Expr:
    """Return the float that comes next after `a` on the way to `toward`.

    >>> evaluate(fn.nextafter("a", 2), a=[1.0, 2.0])
    [1.0000000000000002, 2.0]
    """
