"""Parsing numbers and booleans from text and formatting them as text, for casts."""

import re

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BOOL, I64, STR, U64, DType
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.text import (
    STRUCT,
    Fused,
    choose_text,
    constant_text,
    found,
    integer,
    numbers,
    prepared,
    routine_call,
)
from turbine.lazy import pc
from turbine.native.numbers import float_parsing, formatting, parsing
from turbine.native.numbers.floats import float_kind

_PARSE_INTEGERS = routine_call(parsing.parse_integers, STRUCT, cost=4)
_PARSE_FLOATS = routine_call(float_parsing.parse_floats, STRUCT, cost=10)
_PARSE_BOOLEANS = routine_call(parsing.parse_booleans, STRUCT, cost=4)
_FORMAT_INTEGERS = routine_call(formatting.format_integers, STR, cost=4)
_FORMAT_FLOATS = routine_call(formatting.format_floats, STR, cost=20)


def _fuse_parse_integer(text: Fused, dtype: DType) -> Fused:
    parsed = _PARSE_INTEGERS(text.data, integer(dtype == I64), rows=text.valid)
    return Fused(numbers(dtype)(parsed), found(parsed) & text.valid)


@array_function(cost=5, reads_encoded=True, fuse=_fuse_parse_integer)
def parse_integer(text: pa.Array, dtype: DType) -> pa.Array:
    """Parse text as i64 or u64, giving null where it is not an integer of that type."""
    low, high = dtypes.bounds(dtype)

    def parse(value: str) -> int | None:
        parts = re.fullmatch(r"\s*([+-]?)0*(\d{1,20})\s*", value, re.ASCII)
        number = parts and int(parts[1] + parts[2])
        return number if number is not None and low <= number <= high else None

    return arrays.per_value(parse, text, dtype)


_FLOAT = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan(\(\w*\))?)$"


def _fuse_parse_float(text: Fused, dtype: DType) -> Fused:
    parsed = _PARSE_FLOATS(text.data, prepared(float_kind, dtype.byte_width), rows=text.valid)
    return Fused(numbers(dtype)(parsed), found(parsed) & text.valid)


@array_function(cost=12, reads_encoded=True, fuse=_fuse_parse_float)
def parse_float(text: pa.Array, dtype: DType) -> pa.Array:
    """Parse text as f32 or f64, giving null where it is not a number that fits."""
    text = pc.ascii_trim_whitespace(text)
    values = pc.if_else(pc.match_substring_regex(text, _FLOAT), text, None).cast(dtype)
    overflowed = pc.and_(pc.is_inf(values), pc.match_substring_regex(text, r"\d"))
    return pc.if_else(overflowed, None, values)


def _fuse_parse_boolean(text: Fused) -> Fused:
    parsed = _PARSE_BOOLEANS(text.data, rows=text.valid)
    return Fused(ops.to(numbers(I64)(parsed), BOOL), found(parsed) & text.valid)


@array_function(cost=4, reads_encoded=True, fuse=_fuse_parse_boolean)
def parse_boolean(text: pa.Array) -> pa.Array:
    """Parse true, false, 1 or 0 in any letter case, giving null for any other text."""
    spellings = pa.array(["false", "0", "true", "1"], text.type)
    return pc.greater(pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(text)), spellings), 1)


def _fuse_integer_text(number: Fused) -> Fused:
    is_signed = integer(number.data.type != U64)
    return Fused(_FORMAT_INTEGERS(number.data, is_signed, rows=number.valid), number.valid)


@array_function(cost=5, keeps_nulls=True, fuse=_fuse_integer_text)
def integer_text(values: pa.Array) -> pa.Array:
    """Format an array of i64 or u64 as text."""
    return values.cast(STR)


def _fuse_float_text(number: Fused) -> Fused:
    kind = prepared(float_kind, number.data.type.byte_width)
    return Fused(_FORMAT_FLOATS(number.data, kind, rows=number.valid), number.valid)


@array_function(cost=20, keeps_nulls=True, fuse=_fuse_float_text)
def float_text(values: pa.Array) -> pa.Array:
    """Format floats as Python prints them, with the fewest digits that their own type needs."""
    return arrays.per_value(lambda shortest: repr(float(shortest)), values.cast(STR), STR)


def _fuse_boolean_text(condition: Fused) -> Fused:
    words = constant_text("true"), constant_text("false")
    return Fused(choose_text(condition.data, *words), condition.valid)


@array_function(cost=2, keeps_nulls=True, fuse=_fuse_boolean_text)
def boolean_text(values: pa.Array) -> pa.Array:
    """Format booleans as true or false."""
    return values.cast(STR)
