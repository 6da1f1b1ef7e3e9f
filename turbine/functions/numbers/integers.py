"""Checked integer arithmetic for rules to use.

A kernel's operations wrap around, so each is paired with a test that finds the rows that did.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine import dtypes
from turbine.dtypes import BOOL, F64, I64, DType, is_signed
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive, primitive
from turbine.ir.values import Failure, Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes


@primitive(BOOL)
def add_overflows(a: Lanes, b: Lanes) -> Lanes:
    total = a + b
    return ((a ^ total) & (b ^ total)) < 0 if is_signed(a.type) else total < a


@primitive(BOOL)
def subtract_overflows(a: Lanes, b: Lanes) -> Lanes:
    return ((a ^ b) & (a ^ (a - b))) < 0 if is_signed(a.type) else a < b


@primitive()
def product(a: Lanes, b: Lanes) -> Lanes:
    """Multiply 64-bit integers. AVX2 and NEON have an instruction only for 32-bit factors."""
    return a.all_fit(32, b).if_all(lambda: a.times_narrow(b), lambda: a * b)


def _widest(a: Lanes) -> Lanes:
    """Return one number: the bits that the widest of some integers needs, with any sign."""
    return (a ^ (a << 1) if is_signed(a.type) else a).union().bit_length()


@primitive(BOOL)
def multiply_overflows(a: Lanes, b: Lanes) -> Lanes:
    def never() -> Lanes:
        return a != a

    def by_estimate() -> Lanes:
        return has_wrapped(a * b, estimate=a.to(F64) * b.to(F64))

    def by_widths() -> Lanes:
        return (_widest(a) + _widest(b) <= 64).if_all(never, by_estimate)

    if a.type.bit_width == 64:  # each test is slower than the last, and rules out more blocks
        return a.all_fit(32, b).if_all(never, by_widths)
    double = (dtypes.SIGNED if is_signed(a.type) else dtypes.UNSIGNED)[2 * a.type.bit_width]
    return a.to(double) * b.to(double) != (a * b).to(double)


def has_wrapped(result: Lanes, estimate: Lanes) -> Lanes:
    """Return where an integer result has wrapped around, given the same result in floats.

    Wrapping moves a result by a multiple of 2**bits, far more than a float's rounding can.
    """
    return abs(estimate - result.to(F64)) > float(1 << (result.type.bit_width - 1))


def times(a: Op, factor: int) -> Op:
    """Multiply an op by a constant, with no check for overflow."""
    return a if factor == 1 else ops.MULTIPLY(a, ops.like(a, factor))


def plus(a: Op, term: int) -> Op:
    """Add a constant to an op, with no check for overflow."""
    return ops.ADD(a, ops.like(a, term))


def outside(a: Op, low: int, high: int) -> Op:
    """Return the rows where an integer is outside inclusive bounds, which need not fit its type."""
    least, greatest = dtypes.bounds(dtypes.storage(a.type))
    below = ops.LESS(a, ops.like(a, low)) if low > least else FALSE
    above = ops.GREATER(a, ops.like(a, high)) if high < greatest else FALSE
    return below | above


def scaling_overflows(a: Op, factor: int) -> Op:
    """Return the rows where `a * factor` does not fit an i64."""
    low, high = dtypes.bounds(I64)
    return outside(a, -(-low // factor), high // factor)


def overflow(rows: Op, dtype: DType) -> Failure:
    """Return the failure of some rows whose result overflows a type."""
    if dtypes.is_temporal(dtype):
        return Failure(rows, f"the time is outside the range of {dtypes.name(dtype)}")
    wider = "f64" if dtype.bit_width == 64 else "i64"
    advice = f'widen an operand first, as in cast(..., "{wider}")'
    return Failure(rows, f"the result overflows {dtypes.name(dtype)}; {advice}")


_OVERFLOW_TESTS = {
    ops.ADD: add_overflows,
    ops.SUBTRACT: subtract_overflows,
    ops.MULTIPLY: multiply_overflows,
}


def checked(operation: Primitive, a: Value, b: Value) -> Value:
    """Add, subtract or multiply values of one machine type. The result has the type of `a`."""
    if dtypes.is_float(a.type):
        return strict(a.type, operation(a.data, b.data), a, b)
    is_wide_product = operation is ops.MULTIPLY and a.type.bit_width == 64
    result = (product if is_wide_product else operation)(a.data, b.data)
    wrapped = _OVERFLOW_TESTS[operation](a.data, b.data)
    return strict(a.type, result, a, b, fails=overflow(wrapped, a.type))


def scaled(a: Value, factor: int, dtype: DType) -> Value:
    """Multiply an integer, date or timestamp by a positive constant, giving a 64-bit type."""
    data = ops.to(a.data, I64)
    return strict(
        dtype, times(data, factor), a, fails=overflow(scaling_overflows(data, factor), dtype)
    )


def compose(whole: Value, factor: int, part: Op, dtype: DType) -> Value:
    """Return `whole * factor + part`, where `part` is from 0 to `factor`.

    A row fails only if the final result overflows.
    """
    borrows = ops.LESS(whole.data, ops.like(part, 0))  # so that the product alone cannot overflow
    nearer = strict(I64, ops.select(borrows, plus(whole.data, 1), whole.data), whole)
    rest = Value(I64, ops.select(borrows, plus(part, -factor), part))
    return checked(ops.ADD, scaled(nearer, factor, dtype), rest)
