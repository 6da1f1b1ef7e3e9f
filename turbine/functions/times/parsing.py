"""Parsing text as dates and timestamps.

A strptime format, or ISO 8601, is compiled to steps that a native scanner interprets for each row.
`fixed_times` provides a faster path for rows whose fields are at fixed positions.
"""

import ctypes
import datetime as dt
import functools
import re
from collections.abc import Sequence

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import DATE, I32, I64, TICKS_PER_SECOND, DType
from turbine.errors import ExpressionError
from turbine.functions.numbers import division, integers
from turbine.functions.times import clock, zones
from turbine.functions.times.fixed_times import fixed_formats
from turbine.functions.times.formats import MONTHS, WEEKDAYS, abbreviated, tokens
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.text import STRUCT, Fused, found, numbers, prepared, routine_call
from turbine.ir.values import Failure, Value, strict, vector
from turbine.native.text import chunks
from turbine.native.times.days import DAY
from turbine.native.times.parsing import ParsedTimes, TimeParser, parse_times
from turbine.native.times.scanner import REJECT, UNSET, ScanAction, ScanProgram, ScanStep, TimeField

ISO = None  # passed in place of a format, to mean ISO 8601


def _step(action: ScanAction, field: TimeField = TimeField.IGNORED, **operands: int) -> ScanStep:
    """Return a step that goes on to the next after a match, and otherwise rejects the text."""
    return ScanStep(action, field, 1, REJECT, **operands)


def _changed(step: ScanStep, **fields: int) -> ScanStep:
    """Return a copy of a step with some of its fields changed."""
    return ScanStep(**{name: getattr(step, name) for name in ScanStep.FIELDS} | fields)


class _Scanner:
    """A time format, compiled to steps for the native scanner."""

    def __init__(self, fmt: str | None) -> None:
        self._words = bytearray()
        steps = self._iso() if fmt is ISO else [s for t in tokens(fmt) for s in self._token(t)]
        for alternatives in _ALTERNATIVE_FIELDS:
            last = [step.field for step in steps if step.field in alternatives][-1:]
            overridden = alternatives.difference(last)
            steps = [
                _changed(s, field=TimeField.IGNORED) if s.field in overridden else s for s in steps
            ]
        adjacent, words = ScanStep.array(steps), pa.py_buffer(bytes(self._words))
        self.program = ScanProgram(
            steps=ctypes.addressof(adjacent),
            step_count=len(steps),
            words=words.address,
            strips_spaces=fmt is ISO,
            _owners=(adjacent, words),
        )
        self.fields = {step.field for step in steps}
        iso_week = {TimeField.ISO_YEAR, TimeField.ISO_WEEK}
        if self.fields & iso_week and not self.fields >= {*iso_week, TimeField.WEEKDAY}:
            raise ExpressionError("%G and %V go together, with a weekday such as %u")

    def _word(self, word: str, field: TimeField = TimeField.IGNORED, value: int = 0) -> ScanStep:
        """Return a step that matches a word in any letter case and stores `value` in `field`."""
        start, encoded = len(self._words), word.encode().lower()
        self._words += encoded
        return _step(ScanAction.WORD, field, word=start, max_size=len(encoded), value=value)

    def _one_of(self, words: Sequence[str], field: TimeField, first: int = 1) -> list[ScanStep]:
        """Return steps that match one of the words and store its number, counted from `first`."""
        return [
            _changed(
                self._word(word, field, first + index),
                then=len(words) - index,
                otherwise=1 if index + 1 < len(words) else REJECT,
            )
            for index, word in enumerate(words)
        ]

    def _token(self, token: str) -> list[ScanStep]:
        """Return the steps for one token of a format."""
        if not token.startswith("%"):
            return [
                _step(ScanAction.SPACES, min_size=1)
                if part[0] in " \t\n\r\f\v"
                else self._word(part)
                for part in re.findall(r"\s+|\S+", token, re.ASCII)
            ]
        directive = token.replace("%-", "%")
        if directive in ("%d", "%e"):  # may be padded with a space
            day = _NUMBERS["%d"]
            return [_changed(self._word(" "), otherwise=2), _changed(day, max_size=1, then=2), day]
        if directive in _NUMBERS:
            return [_NUMBERS[directive]]
        if directive in _NAMES:
            return self._one_of(*_NAMES[directive])
        if token == "%f":
            return [_step(ScanAction.FRACTION, TimeField.NANOS, max_size=9)]
        if token in ("%z", "%:z"):
            return [_step(ScanAction.OFFSET, TimeField.OFFSET)]
        if token == "%%":
            return [self._word("%")]
        raise ExpressionError(f"{token!r} is not a directive that times can be parsed with")

    def _iso(self) -> list[ScanStep]:
        """Return the steps for ISO 8601, with or without separators.

        Each line has an optional label, and the labels to jump to after a match and after a
        mismatch. An empty label means the next line.
        """
        month, day, hour, minute, second = (
            _changed(_NUMBERS[f"%{d}"], min_size=2) for d in "mdHMS"
        )
        word = self._word
        lines: list[tuple[str, ScanStep, str, str]] = [  # label, step, then, otherwise
            ("", _NUMBERS["%Y"], "", "reject"),
            ("", word("-"), "", "basic date"),
            ("", month, "", "reject"),
            ("", word("-"), "day", "reject"),
            ("basic date", month, "", "reject"),
            ("day", day, "", "reject"),
            ("", word("T"), "hour", ""),
            ("", word(" "), "", "end"),
            ("hour", hour, "", "reject"),
            ("", word(":"), "", "basic time"),
            ("", minute, "", "reject"),
            ("", word(":"), "", "zone"),
            ("", second, "fraction", "reject"),
            ("basic time", minute, "", "zone"),
            ("", second, "", "zone"),
            ("fraction", word("."), "digits", ""),
            ("", word(","), "", "zone"),
            ("digits", _step(ScanAction.FRACTION, TimeField.NANOS, max_size=64), "", "reject"),
            ("zone", word(" "), "", ""),
            ("", _step(ScanAction.OFFSET, TimeField.OFFSET), "", "end"),
        ]
        positions = {line[0]: index for index, line in enumerate(lines)}
        positions |= {"end": len(lines), "reject": REJECT}
        return [
            _changed(
                step,
                then=positions[then] - index if then else 1,
                otherwise=positions[otherwise] - index if otherwise else 1,
            )
            for index, (_, step, then, otherwise) in enumerate(lines)
        ]


_ALTERNATIVE_FIELDS = (  # if a format has both of a pair, the later one counts
    {TimeField.YEAR, TimeField.SHORT_YEAR},
    {TimeField.HOUR, TimeField.HOUR_OF_12},
)
_NUMBERS = {
    directive: _step(ScanAction.NUMBER, field, min_size=fewest, max_size=most, low=low, high=high)
    for directive, (field, fewest, most, low, high) in {
        "%Y": (TimeField.YEAR, 4, 4, 1, 9999),
        "%G": (TimeField.ISO_YEAR, 4, 4, 1, 9999),
        "%y": (TimeField.SHORT_YEAR, 2, 2, 0, 99),
        "%m": (TimeField.MONTH, 1, 2, 1, 12),
        "%d": (TimeField.DAY, 1, 2, 1, 31),
        "%j": (TimeField.DAY_OF_YEAR, 1, 3, 1, 366),
        "%H": (TimeField.HOUR, 1, 2, 0, 23),
        "%I": (TimeField.HOUR_OF_12, 1, 2, 1, 12),
        "%M": (TimeField.MINUTE, 1, 2, 0, 59),
        "%S": (TimeField.SECOND, 1, 2, 0, 59),
        "%w": (TimeField.WEEKDAY, 1, 1, 0, 6),
        "%u": (TimeField.WEEKDAY, 1, 1, 1, 7),
        "%U": (TimeField.WEEK_FROM_SUNDAY, 1, 2, 0, 53),
        "%W": (TimeField.WEEK_FROM_MONDAY, 1, 2, 0, 53),
        "%V": (TimeField.ISO_WEEK, 1, 2, 1, 53),
    }.items()
}
_NAMES = {
    "%B": (MONTHS, TimeField.MONTH, 1),
    "%b": (abbreviated(MONTHS), TimeField.MONTH, 1),
    "%A": (WEEKDAYS, TimeField.WEEKDAY, 1),
    "%a": (abbreviated(WEEKDAYS), TimeField.WEEKDAY, 1),
    "%p": (("AM", "PM"), TimeField.IS_PM, 0),
    "%Z": (("UTC", "GMT"), TimeField.IGNORED, 0),
}
_scanner = functools.lru_cache(maxsize=256)(_Scanner)
_PARSE_TIMES = routine_call(parse_times, STRUCT, cost=10)


@functools.lru_cache(maxsize=256)
def _time_parser(fmt: str | None) -> TimeParser:
    scanner, layouts = _scanner(fmt), fixed_formats(fmt)
    nanos, offsets = (field in scanner.fields for field in (TimeField.NANOS, TimeField.OFFSET))
    return TimeParser(scanner.program, layouts, nanos, offsets, _owners=(scanner, layouts))


def _parse_constant(text: str, fmt: str | None) -> ParsedTimes | None:
    """Parse one text into the first row of a chunk, or return None if it is not a time."""
    parsed = ParsedTimes.from_buffer_copy(bytes(ParsedTimes.BYTES))
    parse_times(parsed, 1, chunks.repeated(text), _time_parser(fmt))
    return parsed if parsed.found else None


def _fuse_parsed_field(text: Fused, fmt: str | None, field: str) -> Fused:
    """Read one field of the parsed times. The ops for all the fields share one call."""
    parsed = _PARSE_TIMES(text.data, prepared(_time_parser, fmt), rows=text.valid)
    return Fused(numbers(I64, field)(parsed), found(parsed) & text.valid)


@array_function(cost=5, reads_encoded=True, fuse=_fuse_parsed_field)
def _parsed_field(text: pa.Array, fmt: str | None, field: str) -> pa.Array:
    """Return a field of `ParsedTimes` for each text, or null where the text does not parse."""

    def parse(value: str) -> int | None:
        parsed = _parse_constant(value, fmt)
        return getattr(parsed, field)[0] if parsed else None

    return arrays.per_value(parse, text, I64)


def has_offset(fmt: str) -> bool:
    """Return whether a format reads an offset from UTC."""
    return TimeField.OFFSET in _scanner(fmt).fields


def read_iso(text: str) -> dt.datetime | None:
    """Parse one ISO 8601 constant as columns are parsed, ignoring any offset, or return None."""
    parsed = _parse_constant(text, ISO)
    if parsed is None:
        return None
    return dt.datetime(1970, 1, 1) + dt.timedelta(0, parsed.seconds[0], parsed.nanos[0] // 1000)


def parse_time(
    text: Value, fmt: str | None, dtype: DType, reason: str, *, as_written: bool = False
) -> Value:
    """Parse text as a date or timestamp. Rows that do not parse fail with `reason`.

    A time with no offset is read in the type's own zone. `as_written` ignores any offset.
    """
    seconds, nanos, offset = (
        vector(_parsed_field, I64, text, options=(fmt, field))
        for field in ("seconds", "nanos", "offsets")
    )
    fields = _scanner(fmt).fields
    written = strict(I64, seconds.data, text, fails=Failure(~seconds.valid, reason))
    if dtype == DATE:
        return strict(DATE, ops.to(division.floor_by(written.data, DAY), I32), written)
    local = zones.offset_at(written.data, dtype.tz, wall_clock=True)
    if TimeField.OFFSET in fields and not as_written:
        local = ops.select(ops.EQUAL(offset.data, ops.literal(UNSET, I64)), local, offset.data)
    utc = ops.SUBTRACT(written.data, local)
    per_second = TICKS_PER_SECOND[dtype.unit]
    part = ops.literal(0, I64)
    if TimeField.NANOS in fields:
        part = division.floor_by(nanos.data, clock.NANOS // per_second)
    if dtype.unit != "ns":  # four-digit years fit every other unit
        return strict(dtype, ops.ADD(integers.times(utc, per_second), part), written)
    return integers.compose(strict(I64, utc, written), per_second, part, dtype)
