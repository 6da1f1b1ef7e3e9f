"""The constants and conversions of the types that have no date.

Those are durations, intervals and times of day. `types.conversion` and `types.promotion` call here.
"""

import datetime as dt

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DUR_US, INTERVAL, STR, TICKS_PER_SECOND, TIME_US, DType
from turbine.errors import ExpressionError
from turbine.functions.numbers import integers
from turbine.functions.times import interval_text, intervals
from turbine.functions.times.clock import Clock
from turbine.ir import ops
from turbine.ir.values import Value, constant, strict


def python_constant(value: dt.timedelta | dt.time) -> Value:
    """Return a timedelta or a time as a constant, in microseconds unless it has finer digits."""
    if isinstance(value, dt.time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second
        return constant(seconds * 10**6 + value.microsecond, TIME_US)
    micros = (86_400 * value.days + value.seconds) * 10**6 + value.microseconds
    if nanos := getattr(value, "nanoseconds", 0):  # pandas
        return constant(1000 * micros + nanos, pa.duration("ns"))
    if not -(2**63) <= micros < 2**63:
        raise ExpressionError(f"{value} is outside the range of dur_us, which is 292,000 years")
    return constant(micros, DUR_US)


def _are_alike(a: DType, b: DType) -> bool:
    """Return whether two types are both durations, or both times of day."""
    return any(test(a) and test(b) for test in (dtypes.is_duration, dtypes.is_time_of_day))


def common_type(a: DType, b: DType) -> DType | None:
    """Return the common type of two different types. An interval becomes a duration."""
    a, b = (DUR_US if each == INTERVAL else each for each in (a, b))
    return max(a, b, key=lambda each: TICKS_PER_SECOND[each.unit]) if _are_alike(a, b) else None


def as_constant(value: Value, target: DType) -> Value | None:
    """Convert a constant to another unit while planning, or return None if that would change it."""
    if not _are_alike(value.type, target):
        return None
    scaled = value.data.detail * TICKS_PER_SECOND[target.unit]
    ticks, rest = divmod(scaled, TICKS_PER_SECOND[value.type.unit])
    return constant(ticks, target) if not rest and -(2**63) <= ticks < 2**63 else None


def text_literal(literal: Value, dtype: DType) -> Value:
    """Parse a literal that meets one of these types, in a unit fine enough for all its digits."""
    written, is_time = literal.data.detail, dtypes.is_time_of_day(dtype)
    if dtype == INTERVAL:
        kinds = [INTERVAL]
    else:
        kinds = [dtypes.TIMES_OF_DAY[u] if is_time else pa.duration(u) for u in ("ns", "us")]
    for kind in kinds:
        if interval_text.read_constant(written, kind):
            parsed = interval_text.from_text(literal, kind, "")
            coarser = (as_constant(parsed, each) for each in (dtype, kinds[-1]))
            return next(filter(None, coarser), parsed)
    example = "a time of day, such as 13:45:00" if is_time else "a duration, such as 2 hours"
    raise ExpressionError(f"{literal.text} is not {example}")


def convert(value: Value, target: DType, text_advice: str) -> Value | None:
    """Convert to or from one of these types, or return None if there is no such conversion."""
    source = value.type
    if target == STR:
        return interval_text.to_text(value)
    if source == STR:
        return interval_text.from_text(value, target, text_advice)
    if source == INTERVAL and dtypes.is_duration(target):
        return intervals.as_duration(value, target)
    if dtypes.is_duration(source) and target == INTERVAL:
        return intervals.join(intervals.with_whole_days(value), value)
    if dtypes.is_timestamp(source) and dtypes.is_time_of_day(target):
        local, per_second = Clock(value), TICKS_PER_SECOND[target.unit]
        ticks = ops.ADD(
            integers.times(local.second_of_day, per_second), local.fraction(target.unit)
        )
        return strict(target, intervals.narrowed(ticks, target), value)
    if not _are_alike(source, target):
        return None
    scaled = intervals.in_unit(value, source.unit, target)
    return strict(target, intervals.narrowed(scaled.data, target), scaled)


def advice(a: DType, b: DType) -> str | None:
    """Say what to write instead of mixing a number with one of these types."""
    own, other = (a, b) if dtypes.is_dateless(a) else (b, a)
    if not (dtypes.is_dateless(own) and (dtypes.is_number(other) or pa.types.is_decimal(other))):
        return None
    if dtypes.is_time_of_day(own):
        return "hour() and the like give its fields, and make_time() makes one from them"
    return 'total_seconds() and the like measure a duration, and duration(count, "s") makes one'
