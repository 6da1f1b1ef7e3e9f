"""The SQL operations on times whose meaning depends on the types of their operands.

Each is a catalog function, as in `typed`.
"""

import datetime as dt
import math
from collections.abc import Callable

import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.dtypes import F64, I64, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.expr.node import CATALOG, Node
from turbine.functions.times import (
    buckets,
    clock,
    infinity,
    intervals,
    operators,
    parsing,
)
from turbine.functions.times.construction import count_since_1970
from turbine.functions.times.local_time import moved_to, seen_from
from turbine.functions.types.casts import cast_value
from turbine.functions.types.conversion import convert, literal_value
from turbine.functions.types.promotion import time
from turbine.ir import ops
from turbine.ir.values import Value, strict
from turbine.native.times.days import DAY


def _finite_time(a: Value) -> Value:
    if dtypes.is_integer(a.type):
        raise ExpressionError(
            f"expected a date or timestamp, but got {a}; for epoch milliseconds write "
            f"epoch_ms({a.text}), and for digits such as 20240105 use strptime on their text"
        )
    return infinity.finite(time(a))


@function(_finite_time, is_adjustment=True)
def sql_finite_time(a: Subject) -> Expr:
    """Check the argument of a time function. Infinity becomes null, and an integer is an error."""


def _finite(a: Value, as_timestamp: bool = False) -> Value:
    if as_timestamp and dtypes.is_time_of_day(a.type):
        return strict(pa.timestamp(a.type.unit), ops.to(a.data, I64), a)
    return a if dtypes.is_dateless(a.type) and not as_timestamp else _finite_time(a)


@function(_finite, is_adjustment=True)
def sql_finite(a: Subject, as_timestamp: bool = False) -> Expr:
    """Do as `sql_finite_time` does, but let a time of day, a duration or an interval pass.

    With `as_timestamp` only a time of day passes, and it is put on the first day of 1970.
    """


@function(lambda result, a: infinity.restored(result, time(a)), is_adjustment=True)
def sql_keep_infinite(result: Subject, a: Subject) -> Expr:
    """Return `result`, computed from `sql_finite_time(a)`, but infinite wherever `a` is."""


def move_time(a: Expr, move: Callable[[Expr], Expr]) -> Expr:
    """Apply a function from times to times, leaving infinite times as they are."""
    return sql_keep_infinite(move(sql_finite_time(a)), a)


def _infinity_as_float(a: Value) -> Value:
    if not dtypes.is_time(a.type):
        return a
    return strict(
        F64, ops.select(infinity.is_infinite(a), *(ops.literal(n, F64) for n in (math.inf, 0))), a
    )


@function(_infinity_as_float, is_adjustment=True)
def sql_infinity_as_float(a: Subject) -> Expr:
    """Turn a date or timestamp into a float that is infinite if it is. A number stays as it is."""


def cast_time(a: Value, dtype: DType) -> Value:
    """Cast to a date, a timestamp or a time of day, treating infinity and zones as DuckDB does."""
    if not dtypes.is_time(a.type) or a.type == dtype:
        return _cast_finite(a, dtype)
    result = _cast_finite(infinity.finite(a), dtype)
    return infinity.restored(result, a) if dtypes.is_time(dtype) else result


def _cast_finite(a: Value, dtype: DType) -> Value:
    if dtypes.is_timestamp(dtype) and dtypes.is_timestamp(a.type) and a.type.tz:
        if dtype.tz:  # a column's own zone stands for DuckDB's session zone
            return cast_value(a, pa.timestamp(dtype.unit, a.type.tz))
        a = clock.without_zone(a)
    elif dtypes.is_timestamp(dtype) and not dtype.tz and a.type == dtypes.STR:
        reason = "the text is not ISO 8601; TRY_CAST gives null for such rows"
        return parsing.parse_time(a, parsing.ISO, dtype, reason, as_written=True)
    return cast_value(a, dtype)


def _epoch_ms(a: Value) -> Value:
    if dtypes.is_integer(a.type):
        return convert(a, dtypes.TS_MS)
    return count_since_1970(_finite(a), "ms")


@function(_epoch_ms)
def sql_epoch_ms(a: Subject) -> Expr:
    """Convert a time to milliseconds since 1970, or such milliseconds to a timestamp."""


def _milliseconds_in(months: int, days: int, clock_part: dt.timedelta) -> int | None:
    """Return the length of an interval, if it has no months and is whole milliseconds."""
    count, rest = divmod(clock_part, dt.timedelta(milliseconds=1))
    return None if months or rest else days * DAY * 1000 + count


def _add_interval(a: Value, months: int, days: int, clock_part: dt.timedelta) -> Value:
    by = CATALOG["interval"].rule(*map(literal_value, (months, days, clock_part)))
    if dtypes.is_dateless(a.type):
        total: Value = CATALOG["add"].rule(a, by)
        return total
    unit = "us" if _milliseconds_in(months, days, clock_part) is None else "ms"
    moved = operators.move_by_interval(_finite_time(a), by, unit)
    return infinity.restored(moved, time(a))


def _as_date_add(node: Node) -> Node | None:
    milliseconds = _milliseconds_in(**node.options)
    return None if milliseconds is None else fn.date_add(Expr(node.args[0]), milliseconds).node


@function(_add_interval, stored_as=_as_date_add)
def sql_add_interval(a: Subject, months: int, days: int, clock_part: dt.timedelta) -> Expr:
    """Add a constant interval. Whole milliseconds give a timestamp in milliseconds or finer."""


def _at_time_zone(a: Value, zone: str) -> Value:
    finite = _finite_time(a)
    if getattr(a.type, "tz", None):
        return infinity.restored(clock.without_zone(seen_from(finite, zone)), a)
    return infinity.restored(seen_from(moved_to(finite, zone), "UTC"), time(a))


@function(_at_time_zone)
def sql_at_time_zone(a: Subject, zone: str) -> Expr:
    """Give the local time in a zone of an instant, or the instant in UTC of a local time there."""


def _finite_bucket(a: Value, width: Value, origin: Value, zone: str | None) -> Value:
    own, (months, _) = getattr(a.type, "tz", None), buckets.width_of(width)
    if not (own or zone):
        return buckets.bucket(a, width, origin)
    if getattr(origin.type, "tz", None):
        origin = seen_from(origin, "UTC")
    if zone and intervals.parts_of(width).ticks is not intervals.ZERO:
        # Such buckets start at the zone's origin, but then ignore its changes of offset.
        origin, zone = seen_from(moved_to(buckets.default_origin(months), zone), "UTC"), None
    return seen_from(buckets.bucket(seen_from(a, zone or "UTC"), width, origin), own or "UTC")


def _time_bucket(a: Value, width: Value, origin: Value, zone: str | None) -> Value:
    start = _finite_bucket(_finite_time(a), width, origin, zone)
    return infinity.restored(start, time(a), *([] if origin.weak else [origin]))


@function(_time_bucket)
def sql_time_bucket(a: Subject, width: Subject, origin: Operand, zone: str | None) -> Expr:
    """Bucket as DuckDB does, which is in UTC unless a zone is named."""
