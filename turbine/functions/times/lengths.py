"""What rules need to take lengths of time, and to convert them to and from numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import (
    DUR_US,
    F64,
    I64,
    INTERVAL,
    NULL,
    TICKS_PER_SECOND,
    DType,
)
from turbine.errors import ExpressionError
from turbine.functions.numbers import integers
from turbine.functions.times.intervals import finer, is_length
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import number
from turbine.ir import ops
from turbine.ir.ops import primitive
from turbine.ir.values import Value, strict

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes


def as_duration(length: Value, unit: str = "s") -> Value:
    """Convert a duration or an interval to a duration in this unit or a finer one."""
    own = "us" if length.type == INTERVAL else length.type.unit
    return convert(length, pa.duration(finer(own, unit)))


def length_of_time(value: Value) -> Value:
    """Require a duration or an interval."""
    if value.type == NULL:
        return convert(value, DUR_US)
    if not is_length(value.type):
        advice = 'write a timedelta or an interval, or make one with duration(count, "s")'
        raise ExpressionError(f"expected a duration, but got {value}; {advice}")
    return value


@primitive()
def _nearest(a: Lanes) -> Lanes:
    return a.math("rint")


def nearest_ticks(ticks: Value, dtype: DType) -> Value:
    """Round f64 ticks to a 64-bit type of time. NaN, and a number out of range, fail."""
    whole = _nearest(ticks.data)
    low, high = (ops.like(whole, bound) for bound in (-(2**63), 2**63))
    fits = ops.GREATER_EQUAL(whole, low) & ops.LESS(whole, high)
    return strict(dtype, ops.to(whole, I64), ticks, fails=integers.overflow(~fits, dtype))


def as_factor(value: Value) -> Value | None:
    """Return a number as an i64 or an f64, or None for a value of another type."""
    if dtypes.is_integer(value.type) or value.type == NULL:
        return convert(value, I64)
    is_fraction = dtypes.is_float(value.type) or dtypes.is_decimal(value.type)
    return convert(value, F64) if is_fraction else None


def count(value: Value) -> Value:
    """Require a number, and convert it to i64 if it is an integer, and otherwise to f64."""
    return as_factor(value) or number(value)


def ticks_of(value: Value, factor: int, unit: str, kind: Callable[[str], DType]) -> Value:
    """Return `value * factor` units as a `kind` of time. A fraction gives microseconds or finer."""
    value = count(value)
    if value.type == I64:
        return integers.scaled(value, factor, kind(unit))
    dtype = kind(finer(unit, "us"))
    scale = factor * TICKS_PER_SECOND[dtype.unit] // TICKS_PER_SECOND[unit]
    return nearest_ticks(strict(F64, integers.times(value.data, scale), value), dtype)


def in_seconds(ticks: Value, seconds: int) -> Value:
    """Return the ticks of a value as an f64 count of periods of so many seconds."""
    size = ops.literal(seconds * TICKS_PER_SECOND[ticks.type.unit], F64)
    return strict(F64, ops.DIVIDE(ops.to(ticks.data, F64), size), ticks)
