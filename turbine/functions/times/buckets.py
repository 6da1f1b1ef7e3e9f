"""`time_bucket`, which rounds times down to periods of any width."""

from dataclasses import replace

import pyarrow as pa

from turbine.dtypes import DATE, I64, NULL, TICKS_PER_SECOND
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.functions.numbers import division, integers
from turbine.functions.times import clock, intervals, zones
from turbine.functions.times.clock import NANOS, Clock
from turbine.functions.times.lengths import length_of_time
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import time, unify
from turbine.ir import ops
from turbine.ir.ops import Kind, Op
from turbine.ir.values import Value, constant, strict
from turbine.native.times.days import DAY

__all__ = ["time_bucket"]

# The default origins, in days since 1970, are DuckDB's.
_MONDAY, _NEW_YEAR = 10_959, 10_957  # 3 and 1 January 2000


def width_of(width: Value) -> tuple[int, int]:
    """Return the months and the nanoseconds of a bucket's width. Just one of them is zero."""
    width = length_of_time(width)
    if not width.is_constant:
        raise ExpressionError(f"the width of a bucket must be a constant, and {width} is not")
    months, days, ticks, unit = intervals.parts_of(width)
    nanos = (days.detail * DAY * TICKS_PER_SECOND[unit] + ticks.detail) * (
        NANOS // TICKS_PER_SECOND[unit]
    )
    if min(months.detail, nanos) != 0 or months.detail == nanos:
        raise ExpressionError(
            "the width of a bucket must be positive, and either whole months or have no months"
        )
    return months.detail, nanos


def default_origin(months: int) -> Value:
    return constant(_NEW_YEAR if months else _MONDAY, DATE)


def _since_multiple(count: Op, origin: Op, width: int) -> Op:
    """Return `(count - origin) % width`, in a way that cannot overflow."""
    step = ops.literal(width, I64)
    if origin.kind is Kind.LITERAL:
        phase = ops.literal(origin.detail % width, I64)
    else:
        phase = division.floor_remainder(origin, step)
    rest = ops.SUBTRACT(division.floor_remainder(count, step), phase)
    return ops.select(ops.LESS(rest, intervals.ZERO), ops.ADD(rest, step), rest)


def _start_of_months(a: Value, origin: Value, months: int) -> Value:
    """Return the first day of each time's bucket, in days since 1970."""
    local = Clock(a)
    count, first = (ops.ADD(integers.times(t.year, 12), t.month) for t in (local, Clock(origin)))
    if origin.is_constant and origin.type == DATE and origin.data.detail == _NEW_YEAR:
        first = ops.literal(12 * 2000 + 1, I64)
    month = ops.SUBTRACT(local.month, _since_multiple(count, first, months))
    return strict(I64, clock.first_day_of(local.year, month), a, origin)


def _start_of_ticks(a: Value, origin: Value, nanos: int) -> Value:
    """Return the start of each timestamp's bucket, by its local clock."""
    zone, per_second = a.type.tz, TICKS_PER_SECOND[a.type.unit]
    if (width := nanos * per_second // NANOS) >= 2**63:
        raise ExpressionError("the width of the bucket is beyond the range of the timestamp")
    local = clock.without_zone(a)
    if origin.type == DATE and origin.is_constant:
        phase = constant(origin.data.detail * DAY * per_second % width, I64)
    else:
        phase = convert(origin if origin.type == DATE else clock.without_zone(origin), local.type)
    elapsed = strict(I64, _since_multiple(local.data, phase.data, width), local, phase)
    counted_back = integers.checked(ops.SUBTRACT, a, elapsed)
    if zones.fixed_offset(zone) is not None:
        return counted_back
    start = clock.in_zone(integers.checked(ops.SUBTRACT, local, elapsed), zone, later=False)
    if nanos % (DAY * NANOS) == 0:
        return start
    # A repeated hour has buckets of its own, and no bucket may start after a time that is in it.
    is_right = ops.EQUAL(Clock(counted_back).offset, Clock(a).offset) | ops.GREATER(
        start.data, a.data
    )
    return replace(start, data=ops.select(is_right, counted_back.data, start.data))


def bucket(a: Value, width: Value, origin: Value) -> Value:
    """Apply the rule of `time_bucket`."""
    a, (months, nanos) = time(a), width_of(width)
    is_date = a.type == DATE
    if origin.type == NULL and origin.weak:
        origin = default_origin(months)
    elif origin.type != DATE:
        a, origin = map(time, unify([a, origin]))
    if months:
        days = _start_of_months(a, origin, months)
        return clock.as_date(days) if is_date else clock.midnight(days, a.type)
    own = "s" if a.type == DATE else a.type.unit
    needed = next(unit for unit, ticks in TICKS_PER_SECOND.items() if nanos * ticks % NANOS == 0)
    a = convert(a, pa.timestamp(intervals.finer(own, needed), Clock(a).zone))
    start = _start_of_ticks(a, origin, nanos)
    return convert(start, DATE) if is_date else start


@function(bucket)
def time_bucket(a: Subject, width: Subject, origin: Operand = None) -> Expr:
    """Round a time down to the start of its bucket, by the local clock.

    `width` is a constant timedelta or `interval`. Buckets are counted from `origin`, or else from
    Monday 3 January 2000. Those of months start on the first, and are counted from January 2000.

    >>> evaluate(fn.time_bucket("t", timedelta(minutes=15)), t=[datetime(2024, 2, 29, 13, 44)])
    [datetime.datetime(2024, 2, 29, 13, 30)]
    """
