"""Explicit conversions between types."""

from dataclasses import replace

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import lists
from turbine.dtypes import BOOL, MAX_DIGITS, DType
from turbine.errors import ExpressionError
from turbine.expr import DTypeLike, Expr, Operand, Subject, function
from turbine.functions.conditional import conditional
from turbine.functions.decimals import casts as decimal_casts
from turbine.functions.decimals.types import as_decimal
from turbine.functions.json.casts import cast_json
from turbine.functions.nested import casting
from turbine.functions.times import zones
from turbine.functions.types.conversion import convert
from turbine.ir.values import Value, attempt, constant, or_null

__all__ = ["cast", "cast_or_default", "cast_or_null"]

_ENCODINGS = (pa.large_string(), pa.string_view(), pa.large_binary(), pa.binary_view(), pa.date64())


def cast_value(a: Value, dtype: DType) -> Value:
    """Apply the rule of `cast`. The target may also be an encoding, such as large_string."""
    if converted := cast_json(a, dtype, cast_value):
        return converted
    if dtypes.is_timestamp(dtype):
        zones.fixed_offset(dtype.tz)  # raises for an unknown zone
    if lists.is_container(dtype):
        return casting.cast(a, dtype, cast_value)
    if dtype in _ENCODINGS:
        return replace(convert(a, dtypes.logical(dtype)), encoding=dtype)
    usual = dtypes.logical(dtype)
    if dtypes.is_decimal(usual):
        usual = as_decimal(usual) or pa.decimal128(MAX_DIGITS, min(max(usual.scale, 0), MAX_DIGITS))
    if dtype != usual:
        raise ExpressionError(f"cannot cast to {dtype}; use {dtypes.name(usual)}")
    return convert(a, dtype)


def cast_literal(literal: Value, dtype: DType) -> Value:
    """Cast a literal that the user wrote, raising an error rather than changing its value."""
    is_float = literal.is_constant and dtypes.is_float(literal.type)
    number = decimal_casts.number_of(literal)
    if dtypes.is_decimal(dtype) and number is not None:
        if decimal_casts.rounded_constant(number, dtype) != number:
            raise ExpressionError(f"{number} does not fit {dtypes.name(dtype)}")
    elif dtypes.is_integer(dtype) and (is_float or number is not None):
        given = literal.data.detail if is_float or number is None else number
        low, high = dtypes.bounds(dtype)
        if not (low <= given <= high and given == int(given)):
            raise ExpressionError(f"{given} does not fit {dtypes.name(dtype)}")
        return constant(int(given), dtype)
    return cast_value(literal, dtype)


@function(cast_value)
def cast(a: Subject, dtype: DTypeLike) -> Expr:
    """Convert a value to another type. A row that overflows or does not parse fails.

    Floats and decimals truncate to integers, and any number rounds to a decimal, with ties away
    from zero. Text reads as a number, as true/false/1/0, or as ISO 8601. Integers and timestamps
    convert as epoch milliseconds.

    >>> evaluate(fn.cast("a", "i32"), a=[" 42 ", "-7", None])
    [42, -7, None]
    """


@function(lambda a, dtype: or_null(lambda value: cast_value(value, dtype), a))
def cast_or_null(a: Subject, dtype: DTypeLike) -> Expr:
    """Convert as `cast` does, but give null for the rows that do not convert.

    >>> evaluate(fn.cast_or_null("a", "u8"), a=["7", "300", "x"])
    [7, None, None]
    """


def _cast_or_default(a: Value, dtype: DType, default: Value) -> Value:
    result, failed = attempt(lambda value: cast_value(value, dtype), a)
    chosen = conditional(
        Value(BOOL, failed, failure=a.failure), cast_literal(default, dtype), result
    )
    return replace(chosen, encoding=result.encoding)


@function(_cast_or_default)
def cast_or_default(a: Subject, dtype: DTypeLike, default: Operand) -> Expr:
    """Convert as `cast` does, but give `default` for the rows that do not convert.

    A null stays null.

    >>> evaluate(fn.cast_or_default("a", "i64", 0), a=["7", "-", None])
    [7, 0, None]
    """
