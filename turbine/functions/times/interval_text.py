"""Intervals, durations and times of day as text, and back."""

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import I64, INTERVAL, STR, TICKS_PER_SECOND, DType
from turbine.functions.times import intervals
from turbine.ir import ops
from turbine.ir.ops import TRUE, array_function
from turbine.ir.text import STRUCT, Fused, found, integer, kernel_function, numbers, routine_call
from turbine.ir.values import Failure, Value, strict, vector
from turbine.native.text import chunks
from turbine.native.times.interval_formatting import format_intervals
from turbine.native.times.interval_parsing import (
    ParsedIntervals,
    parse_intervals,
    parse_times_of_day,
)

_FORMAT_INTERVALS = routine_call(format_intervals, STR, cost=8)
_PARSE_INTERVALS = routine_call(parse_intervals, STRUCT, cost=20)
_PARSE_TIMES_OF_DAY = routine_call(parse_times_of_day, STRUCT, cost=8)
_FIELDS = ("months", "days", "ticks")


@kernel_function(cost=8)
def _interval_text(*fields: Fused) -> Fused:
    valid = fields[0].valid
    return Fused(_FORMAT_INTERVALS(*(field.data for field in fields), rows=valid), valid)


def to_text(value: Value) -> Value:
    """Format a value like "3 days 04:05:06.7", without the parts that are zero."""
    fields = intervals.Fields(value)
    others = (ops.pack(I64, op, TRUE) for op in (fields.day, fields.seconds, fields.fraction("ns")))
    text = _interval_text(STR, ops.pack(I64, fields.months, value.valid), *others)
    return Value(STR, text, ops.validity(text), value.failure)


def _settings(dtype: DType) -> tuple[int, ...]:
    """Return the last arguments of the routine that parses a type."""
    per_second = TICKS_PER_SECOND["us" if dtype == INTERVAL else dtype.unit]
    return (per_second,) if dtypes.is_time_of_day(dtype) else (per_second, dtype != INTERVAL)


def read_constant(text: str, dtype: DType) -> tuple[int, int, int] | None:
    """Parse one text as columns are parsed, and return its months, days and ticks, or None."""
    parsed = ParsedIntervals.from_buffer_copy(bytes(ParsedIntervals.BYTES))
    call = _PARSE_TIMES_OF_DAY if dtypes.is_time_of_day(dtype) else _PARSE_INTERVALS
    call.routine(parsed, 1, chunks.repeated(text), *_settings(dtype))
    return (parsed.months[0], parsed.days[0], parsed.ticks[0]) if parsed.found else None


def _fuse_parsed_part(text: Fused, dtype: DType, field: str) -> Fused:
    """Read one part of the parsed values. The ops for all the parts share one call."""
    call = _PARSE_TIMES_OF_DAY if dtypes.is_time_of_day(dtype) else _PARSE_INTERVALS
    parsed = call(text.data, *map(integer, _settings(dtype)), rows=text.valid)
    return Fused(numbers(I64, field)(parsed), found(parsed) & text.valid)


@array_function(cost=10, reads_encoded=True, fuse=_fuse_parsed_part)
def _parsed_part(text: pa.Array, dtype: DType, field: str) -> pa.Array:
    """Return a field of `ParsedIntervals` for each text, or null where the text does not parse."""

    def parse(value: str) -> int | None:
        parts = read_constant(value, dtype)
        return parts[_FIELDS.index(field)] if parts else None

    return arrays.per_value(parse, text, I64)


def from_text(text: Value, dtype: DType, reason: str) -> Value:
    """Parse text as a type that has no date. Rows that do not parse fail with `reason`."""

    def part(field: str) -> Value:
        return vector(_parsed_part, I64, text, options=(dtype, field))

    ticks = part("ticks")
    known = (
        text
        if ticks.valid is TRUE
        else strict(I64, ticks.data, text, fails=Failure(~ticks.valid, reason))
    )
    if dtype == INTERVAL:
        parts = intervals.Parts(part("months").data, part("days").data, ticks.data, "us")
        return intervals.join(parts, known)
    return strict(dtype, intervals.narrowed(ticks.data, dtype), known)
