"""Intervals, and the parts that durations and times of day share with them.

An *interval* has months, days and a *clock part*. They are kept apart, since the length of a month
varies, and so does that of a day in a time zone. A kernel cannot hold all three as one value. So an
interval is an array that is joined from its parts, and `parts_of` takes them back without making
that array.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import I32, I64, INTERVAL, TICKS_PER_SECOND, DType
from turbine.functions.numbers import integers
from turbine.functions.numbers.division import truncated_quotient, truncated_remainder
from turbine.functions.times.clock import NANOS
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Kind, Op, array_function
from turbine.ir.values import Failure, Value, constant, strict
from turbine.native.times.days import DAY

_RECORD = np.dtype([("months", "i4"), ("days", "i4"), ("nanos", "i8")])  # Arrow's layout
ZERO = ops.literal(0, I64)


class Parts(NamedTuple):
    """The three parts of an interval, each as an i64 op, and the unit of the last."""

    months: Op
    days: Op
    ticks: Op
    unit: str


def is_length(dtype: DType) -> bool:
    """Return whether a type is a length of time: a duration or an interval."""
    return bool(dtypes.is_duration(dtype) or dtype == INTERVAL)


def finer(*units: str) -> str:
    """Return the finest of some units, such as "ms"."""
    return max(units, key=TICKS_PER_SECOND.__getitem__)


def parts_of(value: Value) -> Parts:
    """Return the parts of an interval. A duration or a time of day has only a clock part."""
    data = value.data
    if value.type != INTERVAL:
        return Parts(ZERO, ZERO, ops.to(data, I64), value.type.unit)
    if data.detail is _join:
        months, days, ticks = (packed.args[0] for packed in data.args)
        return Parts(months, days, ticks, data.options[0])
    if data.kind is not Kind.LITERAL:
        months, days, ticks = (_split(I64, data, options=(n,)) for n in _RECORD.names or ())
        return Parts(months, days, ticks, "ns")
    *counts, nanos = data.detail or (0, 0, 0)
    numbers, unit = ([*counts, nanos], "ns") if nanos % 1000 else ([*counts, nanos // 1000], "us")
    months, days, ticks = (ops.literal(number, I64) for number in numbers)
    return Parts(months, days, ticks, unit)


def join(parts: Parts, *args: Value) -> Value:
    """Return the interval that has some parts, and the nulls and failures of `args`."""
    months, days, ticks, unit = parts
    step, (low, high) = NANOS // TICKS_PER_SECOND[unit], dtypes.bounds(I32)
    if all(op.kind is Kind.LITERAL for op in parts[:3]) and all(arg.is_constant for arg in args):
        counts, nanos = (months.detail, days.detail), ticks.detail * step
        if all(low <= count <= high for count in counts) and -(2**63) <= nanos < 2**63:
            return constant(pa.MonthDayNano((*counts, nanos)), INTERVAL)
    too_long = integers.outside(months, low, high) | integers.outside(days, low, high)
    too_long |= integers.scaling_overflows(ticks, step)
    reason = (
        "the interval overflows: it holds 32 bits of months and of days, and 292 years of hours"
    )
    known = strict(INTERVAL, ticks, *args, fails=Failure(too_long, reason))
    packed = ops.pack(I64, months, known.valid), *(ops.pack(I64, op, TRUE) for op in (days, ticks))
    return replace(known, data=_join(INTERVAL, *packed, options=(unit,)))


@array_function(cost=2, keeps_nulls=True)
def _join(months: pa.Array, days: pa.Array, ticks: pa.Array, unit: str) -> pa.Array:
    records = np.empty(len(months), _RECORD)
    records["months"], records["days"] = (arrays.numbers(each, np.int64) for each in (months, days))
    records["nanos"] = arrays.numbers(ticks, np.int64) * (NANOS // TICKS_PER_SECOND[unit])
    buffers = [arrays.validity(months), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(INTERVAL, len(records), buffers)


@array_function(cost=1)
def _split(values: pa.Array, name: str) -> pa.Array:
    return arrays.from_numbers(arrays.numbers(values, _RECORD)[name].astype(np.int64))


def split_off(ticks: Op, size: int) -> tuple[Op, Op]:
    """Divide by a positive constant toward zero, and return the quotient and the remainder."""
    if size == 1:
        return ticks, ZERO
    if ticks.kind is Kind.LITERAL:
        count = abs(ticks.detail) // size * (-1 if ticks.detail < 0 else 1)
        return ops.literal(count, I64), ops.literal(ticks.detail - count * size, I64)
    divisor = ops.literal(size, I64)
    return truncated_quotient(ticks, divisor), truncated_remainder(ticks, divisor)


def in_unit(ticks: Value, unit: str, dtype: DType) -> Value:
    """Convert a count of some unit to an i64 count in the unit of a type, toward zero."""
    have, want = TICKS_PER_SECOND[unit], TICKS_PER_SECOND[dtype.unit]
    if want > have:
        return integers.scaled(ticks, want // have, dtype)
    return strict(dtype, split_off(ops.to(ticks.data, I64), have // want)[0], ticks)


def narrowed(ticks: Op, dtype: DType) -> Op:
    """Convert i64 ticks to the machine type of a dtype, which is i32 for some times of day."""
    storage = dtypes.storage(dtype)
    if ticks.kind is Kind.LITERAL:
        return ops.literal(ticks.detail, storage)
    return ops.to(ticks, storage)


def with_whole_days(value: Value) -> Parts:
    """Return the parts of a value, where each 24 hours of a duration have become a day."""
    parts = parts_of(value)
    if not dtypes.is_duration(value.type):
        return parts
    return Parts(ZERO, *split_off(parts.ticks, DAY * TICKS_PER_SECOND[parts.unit]), parts.unit)


def as_duration(value: Value, dtype: DType, *, days_in_month: int | None = None) -> Value:
    """Convert an interval to a duration, in which a day is 24 hours.

    A row that has months fails, unless `days_in_month` says how long one is.
    """
    months, days, ticks, unit = parts_of(value)
    reason = "a month has no fixed length, so an interval of months is not a duration"
    is_vague = FALSE if days_in_month or months is ZERO else ops.NOT_EQUAL(months, ZERO)
    per_day = DAY * TICKS_PER_SECOND[dtype.unit]
    if value.is_constant and is_vague is FALSE:
        count = (months.detail * (days_in_month or 0) + days.detail) * per_day
        part, rest = divmod(ticks.detail * TICKS_PER_SECOND[dtype.unit], TICKS_PER_SECOND[unit])
        if not rest and abs(count + part) < 2**63:
            return constant(count + part, dtype)
    total = in_unit(strict(I64, ticks, value, fails=Failure(is_vague, reason)), unit, dtype)
    if days_in_month and months is not ZERO:
        days = ops.ADD(days, integers.times(months, days_in_month))
    if days is ZERO:
        return total
    return integers.checked(ops.ADD, total, integers.scaled(Value(I64, days), per_day, dtype))


def comparable(value: Value) -> Value:
    """Return an interval as the duration that it compares as, in which a month is 30 days."""
    if value.type != INTERVAL:
        return value
    duration = as_duration(value, pa.duration(finer("us", parts_of(value).unit)), days_in_month=30)
    return replace(duration, node=value.node, weak=duration.is_constant)


class Fields:
    """The fields of an interval, a duration or a time of day, named as those of a `Clock`.

    Each is an i64 op that has the sign of the part that it comes from.
    """

    def __init__(self, value: Value) -> None:
        self.months, self.day, ticks, unit = with_whole_days(value)
        self.year, self.month = split_off(self.months, 12)
        self.seconds, self._ticks = split_off(ticks, TICKS_PER_SECOND[unit])
        self._unit = unit
        self.hour, rest = split_off(self.seconds, 3600)
        self.minute, self.second = split_off(rest, 60)

    def fraction(self, unit: str) -> Op:
        """Return the whole units beyond the whole seconds."""
        return in_unit(Value(I64, self._ticks), self._unit, pa.duration(unit)).data
