"""Formatting dates and timestamps as text.

A format becomes a sequence of segments, each with a table of the strings that it can show. A kernel
computes every field of the time, and a routine joins the strings that the fields index.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from turbine.dtypes import DATE, I64, STR
from turbine.errors import ExpressionError
from turbine.functions.numbers.division import divmod_by, floor_by, modulo_by
from turbine.functions.numbers.integers import outside, plus
from turbine.functions.text.joining import join_text
from turbine.functions.times import zones
from turbine.functions.times.clock import (
    Clock,
    days_into_year,
    weekday_of,
)
from turbine.functions.times.formats import MONTHS, WEEKDAYS, abbreviated, tokens
from turbine.ir import ops
from turbine.ir.ops import Op
from turbine.ir.text import Fused, kernel_function, prepared, routine_call
from turbine.ir.values import Failure, Value, all_of, from_array, strict, vector
from turbine.native.times.formatting import SegmentStrings, join_segments


class _StringTable:
    """Strings in slots of equal size, so that a routine can copy one without knowing its length."""

    def __init__(self, strings: tuple[str, ...]) -> None:
        self.strings, encoded = strings, [string.encode() for string in strings]
        lengths = np.array([len(string) for string in encoded], np.int32)
        self.longest = int(lengths.max())
        slot_size = -(-max(self.longest, 1) // 16) * 16
        slots = np.array(encoded, f"S{slot_size}")
        self.native = SegmentStrings(
            slots.ctypes.data, slot_size, lengths.ctypes.data, self.longest
        )
        self.native._owners = slots, lengths

    def __repr__(self) -> str:
        first, last = self.strings[0], self.strings[-1]
        return repr(first) if len(self.strings) == 1 else f"[{first!r}, ..., {last!r}]"


_table = functools.lru_cache(maxsize=256)(_StringTable)


class _Segment(NamedTuple):
    """One part of a formatted time, such as the month's name or a separator."""

    table: _StringTable
    choice: Op | None = None  # the index of each row's string, or None for plain text


def _plain_segment(text: str) -> _Segment:
    return _Segment(_table((text,)))


def _lookup_segment(choice: Op, strings: tuple[str, ...]) -> _Segment:
    return _Segment(_table(strings), choice)


@functools.cache
def _number_table(width: int, pad: str) -> _StringTable:
    """Return the table of all numbers of up to `width` digits, padded with `pad` if it is given."""
    return _StringTable(
        tuple(str(n).rjust(width, pad) if pad else str(n) for n in range(10**width))
    )


@functools.cache
def _fraction_groups(point: str) -> _StringTable:
    """Return the table of three digits of a fraction, then the same without trailing zeros."""
    groups = [f"{point}{n:03}" for n in range(1000)]
    return _StringTable((*groups, *(group.rstrip("0").rstrip(".") for group in groups)))


def _week(time: Clock, days_into_week: Op) -> Op:
    """Return the week of the year, where the days before the first full week are in week 0."""
    return floor_by(ops.SUBTRACT(plus(days_into_year(time.days), 7), days_into_week), 7)


def _since_sunday(time: Clock) -> Op:
    return weekday_of(plus(time.days, 1))


_NUMBERS: dict[str, tuple[int, Callable[[Clock], Op]]] = {  # the width and the value
    "Y": (4, lambda time: time.year),
    "y": (2, lambda time: modulo_by(time.year, 100)),
    "C": (2, lambda time: floor_by(time.year, 100)),
    "m": (2, lambda time: time.month),
    "d": (2, lambda time: time.day),
    "e": (2, lambda time: time.day),
    "j": (3, lambda time: time.day_of_year),
    "H": (2, lambda time: time.hour),
    "I": (2, lambda time: plus(modulo_by(plus(time.hour, 11), 12), 1)),
    "M": (2, lambda time: time.minute),
    "S": (2, lambda time: time.second),
    "w": (1, _since_sunday),
    "u": (1, lambda time: plus(weekday_of(time.days), 1)),
    "U": (2, lambda time: _week(time, _since_sunday(time))),
    "W": (2, lambda time: _week(time, weekday_of(time.days))),
    "G": (4, lambda time: time.iso_year),
    "V": (2, lambda time: time.iso_week),
}
_NAMES: dict[str, Callable[[Clock], _Segment]] = {
    "%B": lambda time: _lookup_segment(time.month, ("", *MONTHS)),
    "%b": lambda time: _lookup_segment(time.month, ("", *abbreviated(MONTHS))),
    "%A": lambda time: _lookup_segment(weekday_of(time.days), WEEKDAYS),
    "%a": lambda time: _lookup_segment(weekday_of(time.days), abbreviated(WEEKDAYS)),
    "%p": lambda time: _lookup_segment(floor_by(time.hour, 12), ("AM", "PM")),
    "%%": lambda time: _plain_segment("%"),
}
# Internal directives, for a fraction without trailing zeros and an offset without zero minutes.
# `tokens` never yields these, so they are not part of the format language.
_SHORTEST_FRACTION, _SHORTEST_OFFSET = "%.f", "%.z"


def _segments(token: str, time: Clock) -> list[_Segment]:
    """Return the segments that show one token of a format."""
    if not token.startswith("%"):
        return [_plain_segment(token)]
    if token[1:].removeprefix("-") in _NUMBERS:
        width, value = _NUMBERS[token[-1]]
        pad = "" if "-" in token else " " if token == "%e" else "0"
        return [_Segment(_number_table(width, pad), value(time))]
    if token in _NAMES:
        return [_NAMES[token](time)]
    if token == "%f":
        return [
            _Segment(_number_table(3, "0"), n) for n in divmod_by(floor_by(time.nanos, 1000), 1000)
        ]
    if token == _SHORTEST_FRACTION:
        return _shortest_fraction(time.nanos)
    if token in ("%z", "%:z"):
        return _offset(time.offset, separator=token[1:-1])
    if token == _SHORTEST_OFFSET:
        return _offset(time.offset, separator=":", omits_zero_minutes=True)
    raise ExpressionError(f"{token!r} is not a directive that times can be formatted with")


def _shortest_fraction(nanos: Op) -> list[_Segment]:
    """Return the segments that show a fraction of a second without trailing zeros."""
    segments = []
    for point, place in ((".", 10**6), ("", 10**3), ("", 1)):
        group, nanos = divmod_by(nanos, place)
        is_last = ops.EQUAL(nanos, ops.like(nanos, 0))
        segments.append(
            _Segment(_fraction_groups(point), ops.select(is_last, plus(group, 1000), group))
        )
    return segments


def _offset(offset: Op, separator: str, *, omits_zero_minutes: bool = False) -> list[_Segment]:
    """Return the segments that show an offset from UTC, with seconds only if it has any."""
    is_negative = ops.LESS(offset, ops.like(offset, 0))
    minutes, seconds = divmod_by(ops.select(is_negative, ops.NEGATE(offset), offset), 60)
    hours, minutes = divmod_by(minutes, 60)
    sixty = tuple(f"{separator}{n:02}" for n in range(60))
    if omits_zero_minutes:
        is_whole_hour = ops.EQUAL(ops.ADD(minutes, seconds), ops.like(minutes, 0))
        minutes = ops.select(is_whole_hour, ops.like(minutes, 60), minutes)
    return [
        _lookup_segment(ops.to(is_negative, I64), ("+", "-")),
        _Segment(_number_table(2, "0"), hours),
        _lookup_segment(minutes, (*sixty, "")),
        _lookup_segment(seconds, ("", *sixty[1:])),
    ]


_JOIN_SEGMENTS = routine_call(join_segments, STR, cost=10, is_variadic=True)
_native_table = operator.attrgetter("native")


@kernel_function(cost=10)
def _join_segments(*args: Any) -> Fused:
    """Join the strings of all segments, given the indices for each and then all their tables."""
    *indices, tables = args
    valid = all_of(index.valid for index in indices)
    pairs = zip(tables, indices, strict=True)
    parts = (op for table, index in pairs for op in (prepared(_native_table, table), index.data))
    return Fused(_JOIN_SEGMENTS(*parts, rows=valid), valid)


def _merge_plain_text(segments: list[_Segment]) -> list[_Segment]:
    """Append short plain text to the strings of the segment before it, which saves a copy."""
    merged = segments[:1]
    for table, choice in segments[1:]:
        if choice is None and merged[-1].table.longest + table.longest <= 16:
            merged[-1] = merged[-1]._replace(table=_with_suffix(merged[-1].table, table.strings[0]))
        else:
            merged.append(_Segment(table, choice))
    return merged


@functools.lru_cache(maxsize=64)
def _with_suffix(table: _StringTable, text: str) -> _StringTable:
    return _StringTable(tuple(string + text for string in table.strings))


def _format(time: Value, parts: list[str]) -> Value:
    """Format a time by a list of tokens. A row outside the years 1 to 9999 fails."""
    clock = Clock(time)
    out_of_range = outside(clock.days, -719_162, 2_932_896)
    usable = time.valid & ~out_of_range
    segments = [segment for token in parts for segment in _segments(token, clock)]
    tables, choices = zip(*_merge_plain_text(segments or [_plain_segment("")]), strict=True)
    indices = (ops.pack(I64, ops.to(each or ops.literal(0, I64), I64), usable) for each in choices)
    text = _join_segments(STR, *indices, options=(tables,))
    fails = Failure(out_of_range, "only the years 1 to 9999 can be written as text")
    return Value(STR, text, ops.validity(text), strict(STR, text, time, fails=fails).failure)


def format_time(time: Value, fmt: str) -> Value:
    """Format a date or timestamp as text, by a strftime format."""
    if "%Z" not in tokens(fmt):
        return _format(time, tokens(fmt))
    clock = Clock(time)
    zone_name = from_array(zones.name_at(clock.seconds, clock.zone))
    parts = [_format(time, [])]
    for is_zone, group in itertools.groupby(tokens(fmt), "%Z".__eq__):
        run = list(group)
        parts += [zone_name] * len(run) if is_zone else [_format(time, run)]
    return vector(join_text, STR, *parts)


def iso_text(time: Value, *, short_offset: bool = False) -> Value:
    """Format a time as ISO 8601 with a space, no trailing zeros, and an offset if it has a zone."""
    if time.type == DATE:
        return _format(time, tokens("%F"))
    offset = [_SHORTEST_OFFSET if short_offset else "%:z"] if time.type.tz else []
    return _format(time, [*tokens("%F %T"), _SHORTEST_FRACTION, *offset])
