"""Converters for dates, times and durations.

Text is ISO 8601. An integer is a *count*: the number of the type's units since 1970.
"""

import datetime as dt
import functools
import json
import re
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, epochs
from turbine.arrow.epochs import DAYS_OF_YEARS_1_TO_9999
from turbine.dtypes import DATE, I64, STR, TICKS_PER_SECOND, DType
from turbine.expr import Expr
from turbine.formats.json.plans import FieldPlan
from turbine.formats.json.scalars import Converter, IntegerConverter, MismatchError
from turbine.functions.times import zones
from turbine.native.json import fields
from turbine.runtime.program import Program

_COUNT = IntegerConverter(I64, is_declared=False)
_TEXT = fn.col("text")
_TEXT_OR_COUNT = pa.struct({"text": STR, "count": I64})


class WrongUnitError(MismatchError):
    """An integer is a plausible time only in a unit other than that of its type."""


def _parse_timestamp(text: Expr, dtype: DType) -> Expr:
    """Return an expression that parses a timestamp, or is null if it is finer than the unit."""
    digits = len(str(TICKS_PER_SECOND[dtype.unit])) - 1
    is_finer = fn.regex_match(text, rf"[.,]\d{{{digits},}}[1-9]")
    return fn.cast_or_null(fn.when(~is_finer).then(text), dtype)


class _TemporalConverter(Converter):
    """The base of the converters for times.

    Text is parsed a column at a time, as casts parse it.
    """

    def __init__(self, dtype: DType, annotation: Any, from_text: Expr) -> None:
        super().__init__(dtype, annotation)
        self._from_text = Program(from_text)

    def _parse_texts(self, values: list[Any]) -> pa.Array:
        """Parse the values that are text, and give null for the others."""
        texts = pa.array([value if type(value) is str else None for value in values], STR)
        times = self._from_text(pa.record_batch({"text": texts}))
        if times.null_count > texts.null_count:
            unparsed = texts.filter(times.is_null()).drop_null()
            advice = "text must be ISO 8601, no finer than the type; or declare str and parse it"
            raise self.mismatch(msgspec.json.encode(unparsed[0].as_py()), advice)
        return times

    def _plan_for_text_or_count(self) -> FieldPlan:
        """Return a plan that collects the strings and the integers, and converts each column."""
        parts = [FieldPlan(fields.TEXT, STR), _COUNT.plan()]
        return FieldPlan(fields.TIME, _TEXT_OR_COUNT, self._from_texts_and_counts, parts)

    def _from_texts_and_counts(self, parts: pa.StructArray) -> pa.Array:
        """Convert the values that the native decoder found, with null for any that does not fit."""
        texts, counts = parts.field("text"), parts.field("count")
        times = []
        if texts.null_count < len(texts):
            times.append(self._from_text(pa.record_batch({"text": texts})))
        if counts.null_count < len(counts):
            numbers = arrays.numbers(counts, np.int64)
            fits = arrays.is_valid(counts)
            if dtypes.is_time(self.dtype):
                fits &= ~epochs.in_another_unit(numbers, self.dtype)
            numbers = numbers.astype(np.int32) if self.dtype == DATE else numbers
            times.append(arrays.from_numbers(numbers, fits).view(self.dtype))
        return functools.reduce(pc.coalesce, times) if times else pa.nulls(len(parts), self.dtype)

    def _count(self, text: bytes) -> int:
        """Parse JSON text as an integer, or raise a mismatch that names this converter's type."""
        try:
            return int(_COUNT.convert(text))
        except MismatchError:
            raise self.mismatch(text) from None

    def _wrong_unit(self, count: int) -> WrongUnitError:
        name, advice = dtypes.name(self.dtype), epochs.why_not_a_count(count, self.dtype)
        if unit := epochs.likely_unit(count):
            advice += f"; declare the field as ts_{unit}"
        return WrongUnitError(str(count).encode(), name, advice)


class TimestampConverter(_TemporalConverter):
    """Converts ISO 8601 text, and integers that count the type's unit since 1970."""

    def __init__(self, dtype: DType) -> None:
        zones.fixed_offset(dtype.tz)  # this raises for an unknown zone
        super().__init__(dtype, str | _COUNT.annotation, _parse_timestamp(_TEXT, dtype))

    def _convert_fallback(self, text: bytes) -> Any:
        return self._count(text)

    def plan(self) -> FieldPlan:
        return self._plan_for_text_or_count()

    def to_array(self, values: list[Any]) -> pa.Array:
        try:
            return self._to_array(values)
        except MismatchError:
            if (unquoted := list(map(_unquoted_count, values))) == values:
                raise
            return self._to_array(unquoted)

    def _to_array(self, values: list[Any]) -> pa.Array:
        counts = pa.array([value if type(value) is int else None for value in values], I64)
        if counts.null_count == len(counts):
            return self._parse_texts(values)
        present = arrays.numbers(counts.drop_null(), np.int64)
        if (wrong := epochs.first_in_another_unit(present, self.dtype)) is not None:
            raise self._wrong_unit(wrong)
        times = counts.view(self.dtype)
        return pc.coalesce(self._parse_texts(values), times) if counts.null_count else times


def _unquoted_count(value: Any) -> Any:
    """Convert quoted digits to an integer if, as a count, they give a time in this century.

    Other digits stay text, since 20240105, for example, is a date.
    """
    is_digits = type(value) is str and re.fullmatch(r"[0-9]{9,19}", value)
    return int(value) if is_digits and epochs.likely_unit(int(value)) else value


class DateConverter(_TemporalConverter):
    """Converts dates.

    It also accepts a timestamp at midnight, which is how pandas writes a date.
    """

    def __init__(self) -> None:
        days = msgspec.Meta(ge=DAYS_OF_YEARS_1_TO_9999[0], le=DAYS_OF_YEARS_1_TO_9999[-1])
        has_time_of_day = fn.regex_match(_TEXT, r"\d[Tt ][0:.,]*[1-9]")
        from_text = fn.cast_or_null(fn.when(~has_time_of_day).then(_TEXT), DATE)
        super().__init__(DATE, dt.date | Annotated[int, days], from_text)

    def _convert_fallback(self, text: bytes) -> Any:
        if text.startswith(b'"'):
            return json.loads(text.decode(errors="replace")).encode(errors="replace").decode()
        days = self._count(text)
        if days not in DAYS_OF_YEARS_1_TO_9999:
            raise self._wrong_unit(days)
        return days

    def plan(self) -> FieldPlan:
        return self._plan_for_text_or_count()

    def to_array(self, values: list[Any]) -> pa.Array:
        try:
            return pa.array(values, DATE)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            others = pa.array([None if type(value) is str else value for value in values], DATE)
            return pc.coalesce(self._parse_texts(values), others)


class TimeOfDayConverter(_TemporalConverter):
    """Converts times of day. They are parsed as timestamps, as Python's times lack nanoseconds."""

    def __init__(self, dtype: DType) -> None:
        clock = msgspec.Meta(pattern=r"\A([01][0-9]|2[0-3]):[0-9:.]+\Z")
        from_text = _parse_timestamp(
            fn.concat(fn.lit("1970-01-01T"), _TEXT), pa.timestamp(dtype.unit)
        )
        super().__init__(dtype, Annotated[str, clock], from_text)

    def to_array(self, values: list[Any]) -> pa.Array:
        return self._parse_texts(values).cast(self.dtype)


class DurationConverter(_TemporalConverter):
    """Converts text such as "PT1H30M" or "1 day 02:00:00", and integers that count the unit."""

    def __init__(self, dtype: DType) -> None:
        duration = fn.cast_or_null(_TEXT, dtype)
        is_exact = fn.if_null(duration == fn.cast_or_null(_TEXT, "dur_ns"), True)
        super().__init__(dtype, str | _COUNT.annotation, fn.when(is_exact).then(duration))

    def _convert_fallback(self, text: bytes) -> Any:
        return self._count(text)

    def plan(self) -> FieldPlan:
        return self._plan_for_text_or_count()

    def to_array(self, values: list[Any]) -> pa.Array:
        values = [
            int(v) if type(v) is str and re.fullmatch("-?[0-9]{1,18}", v) else v for v in values
        ]
        counts = pa.array([value if type(value) is int else None for value in values], I64)
        return pc.coalesce(self._parse_texts(values), counts.view(self.dtype))
