"""The primitives for the quotient and the remainder of integers.

No CPU divides vectors of integers, so they are divided as floats, in a way that is still exact.
The work on the divisor, which includes taking its reciprocal, does not depend on the dividend. So
if the divisor is a constant, LLVM moves that work out of the kernel's loop.

A zero divisor gives an arbitrary result, and `MIN // -1` wraps around. Neither traps.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal, TypeAlias

from turbine import dtypes
from turbine.dtypes import BOOL, F64, I64, DType, is_signed
from turbine.functions.numbers import integers
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive, primitive
from turbine.ir.values import Failure, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

Rounding: TypeAlias = Literal["floor", "trunc"]
_QUOTIENT, _REMAINDER = 0, 1  # their positions in the result of a division

_SMALL_BITS = 51  # an integer is *small* if its magnitude is at most 2**51
ROUNDER = 1.5 * 2**52  # adding it to a small float leaves the nearest integer in the low bits
_ROUNDER_BITS = ((1023 + 52) << 52) | (1 << 51)


def _as_float(small: Lanes) -> Lanes:
    """Convert small integers to floats."""
    if small.type.bit_width < 64:
        return small.to(F64)
    return (small + _ROUNDER_BITS).bits_as(F64) - ROUNDER


def _low_bits(rounded: Lanes, dtype: DType) -> Lanes:
    """Return the integers that are in the low bits of some sums with `ROUNDER`."""
    return (rounded.bits_as(I64) - _ROUNDER_BITS).to(dtype)


def _divide_floats(a: Lanes, b: Lanes, sign: Lanes, dtype: DType) -> tuple[Lanes, Lanes]:
    """Return the quotient and remainder of small whole floats. The remainder has the given sign.

    The dividends that share a quotient are moved so that they centre on a multiple of `b`. Rounding
    to the nearest integer then gives that quotient, with `0.5 / b` to spare for rounding errors.
    """
    centred = a - (0.5 * abs(b) - 0.5).math("copysign", sign)
    rounded = centred.fma(b.like(1) / b, ROUNDER) if a.has_fma else centred / b + ROUNDER
    rest = (ROUNDER - rounded).math("fmuladd", b, a)
    return _low_bits(rounded, dtype), _low_bits(rest + ROUNDER, dtype)


def divide_small(a: Lanes, b: Lanes, rounding: Rounding = "floor") -> tuple[Lanes, Lanes]:
    """Return the quotient and remainder of integers whose magnitudes are at most 2**51."""
    dividend, divisor = _as_float(a), _as_float(b)
    return _divide_floats(dividend, divisor, divisor if rounding == "floor" else dividend, a.type)


def _divide_large(a: Lanes, b: Lanes, rounding: Rounding) -> tuple[Lanes, Lanes]:
    """Divide any 64-bit integers by small ones, in two steps as in long division.

    The first step estimates the quotient. What it leaves is small, so an FMA computes it exactly.
    """
    (high, low), divisor = a.halves_as_floats(), _as_float(b)
    estimate = (high * (divisor.like(1) / divisor)).math("rint")
    left = (-estimate).fma(divisor, high) + low
    more, rest = _divide_floats(left, divisor, divisor if rounding == "floor" else high, a.type)
    return estimate.to_wrapped(a.type) + more, rest


def _divide_scalars(a: Lanes, b: Lanes, rounding: Rounding) -> tuple[Lanes, Lanes]:
    """Return the quotient and remainder from the CPU's own instruction."""
    traps = (b == 0) | quotient_overflows.body(a, b) if is_signed(a.type) else b == 0
    b = traps.select(1, b)
    quotient, rest = a // b, a % b
    if rounding == "trunc" or not is_signed(a.type):
        return quotient, rest
    is_too_high = (rest != 0) & ((rest ^ b) < 0)
    return quotient - is_too_high.to(a.type), rest + is_too_high.select(b, 0)


def _divide(a: Lanes, b: Lanes, rounding: Rounding, part: int) -> Lanes:
    """Return the quotient or the remainder, in the quickest way that suits the whole block."""

    def small() -> Lanes:
        return divide_small(a, b, rounding)[part]

    def lane_by_lane() -> Lanes:
        return a.each(lambda x, y: _divide_scalars(x, y, rounding)[part], b)

    def large() -> Lanes:
        return b.all_fit(bits).if_all(lambda: _divide_large(a, b, rounding)[part], lane_by_lane)

    if not a.is_vector:
        return lane_by_lane()
    if a.type.bit_width < 64:
        return small()
    bits = _SMALL_BITS + is_signed(a.type)
    return a.all_fit(bits, b).if_all(small, large if a.has_fma else lane_by_lane)


@primitive(BOOL)
def quotient_overflows(a: Lanes, b: Lanes) -> Lanes:
    return (a == dtypes.bounds(a.type)[0]) & (b == -1)


@primitive()
def floor_quotient(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b, "floor", _QUOTIENT)


@primitive()
def floor_remainder(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b, "floor", _REMAINDER)


@primitive()
def truncated_quotient(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b, "trunc", _QUOTIENT)


@primitive()
def truncated_remainder(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b, "trunc", _REMAINDER)


def is_zero(a: Value) -> Op:
    return ops.EQUAL(a.data, ops.like(a.data, 0))


def zero_divisor(b: Value, advice: str = "") -> Failure:
    """Return the failure of the rows whose divisor is zero."""
    rows = FALSE if b.is_constant and b.data.detail != 0 else is_zero(b)
    if not advice:
        zero = "timedelta(0)" if dtypes.is_duration(b.type) else "0"
        advice = f"guard it with when(divisor != {zero}), or use null_if(divisor, {zero})"
    return Failure(rows, f"division by zero; {advice}")


def integer_quotient(quotient: Primitive, a: Value, b: Value) -> Value:
    """Divide values of one machine type, failing on a zero divisor and on overflow."""
    fails = zero_divisor(b)
    if is_signed(dtypes.storage(a.type)) and not (b.is_constant and b.data.detail != -1):
        fails |= integers.overflow(quotient_overflows(a.data, b.data), a.type)
    return strict(a.type, quotient(a.data, b.data), a, b, fails=fails)


@functools.cache
def _by_constant(divisor: int, part: int) -> Primitive:
    """Return a primitive that divides i64s by a constant. Its code is the shorter for that."""
    twos = (divisor & -divisor).bit_length() - 1

    def body(a: Lanes) -> Lanes:
        if 63 - twos > _SMALL_BITS:
            return _divide(a, a.like(divisor), "floor", part)
        # Dividing by the power of two first makes any dividend small.
        quotient, rest = divide_small(a >> twos, a.like(divisor >> twos))
        return quotient if part == _QUOTIENT else (rest << twos) | (a & ((1 << twos) - 1))

    return Primitive(f"{'floor_divide' if part == _QUOTIENT else 'modulo'}_by_{divisor}", body)


def floor_by(a: Op, divisor: int) -> Op:
    """Return the op `a // divisor`, for one of the few positive constants that calendars need."""
    return a if divisor == 1 else _by_constant(divisor, _QUOTIENT)(a)


def modulo_by(a: Op, divisor: int) -> Op:
    """Return the op `a % divisor`, for one of the few positive constants that calendars need."""
    return ops.like(a, 0) if divisor == 1 else _by_constant(divisor, _REMAINDER)(a)


def divmod_by(a: Op, divisor: int) -> tuple[Op, Op]:
    return floor_by(a, divisor), modulo_by(a, divisor)
