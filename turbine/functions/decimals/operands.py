"""Which operands are decimals: columns of any of Arrow's decimal types, integers and literals."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import F64, I32, I128, MAX_DIGITS, NULL, DType
from turbine.errors import ExpressionError
from turbine.expr.node import LITERAL, WrittenNumber
from turbine.functions.decimals import types, unscaled
from turbine.ir.ops import array_function
from turbine.ir.values import Value, constant, vector


def decimal_constant(number: Decimal) -> Value | None:
    """Return a number as a decimal with just its own digits, or None if it has over 38."""
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int):  # NaN or infinity
        return None
    scale, whole = max(-exponent, 0), max(number.adjusted() + 1, 0) if number else 0
    if whole + scale > MAX_DIGITS:
        return None
    dtype = pa.decimal128(min(max(whole, 1) + scale, MAX_DIGITS), scale)  # DuckDB counts 0.5's zero
    return constant(arrays.unscaled(number, dtype) if number else 0, dtype)


def as_python(value: Value) -> Decimal:
    """Return the value of a constant decimal."""
    return Decimal(f"{value.data.detail}e{-value.type.scale}")


def written_number(value: Value) -> Decimal | None:
    """Return the digits of an untyped literal that is an integer, a `Decimal`, or SQL's `0.1`."""
    node = value.node
    written = node.options["value"] if value.weak and node and node.function == LITERAL else None
    if isinstance(written, WrittenNumber):
        return written.digits
    return Decimal(written) if type(written) is int else None


def as_decimal_literal(value: Value) -> Value | None:
    """Return a literal as a decimal with the digits that it was written with, if it has such."""
    written = written_number(value)
    exact = None if written is None else decimal_constant(written)
    return exact and replace(exact, node=value.node)


def as_float_literal(value: Value) -> Value:
    """Turn a `Decimal` literal into the float that it is beside floats. Other values are kept."""
    if not (value.weak and dtypes.is_decimal(value.type)):
        return value
    return replace(constant(float(as_python(value)), F64), weak=True, node=value.node)


@array_function(cost=5, keeps_nulls=True)
def _narrowed(values: pa.Array) -> pa.Array:
    return values.cast(types.as_decimal(values.type))


def standardised(value: Value) -> Value:
    """Give a decimal the type `decimal(p,s)` if one holds it. Other values are kept."""
    dtype = types.as_decimal(value.type) if dtypes.is_decimal(value.type) else None
    if dtype is None or dtype == value.type:
        return value
    if not dtypes.is_native(value.type):
        return replace(vector(_narrowed, dtype, value), node=value.node)
    zeros = dtype.scale - value.type.scale
    data = unscaled.shifted_left(value.data, zeros, dtype.precision)
    return replace(value, type=dtype, data=unscaled.resized(data, I128))


def required(value: Value) -> Value:
    """Convert an integer or a decimal to a `decimal(p,s)`, or raise if it has too many digits."""
    dtype = types.as_decimal(value.type)
    if dtype is None:
        scale = min(max(value.type.scale, 0), MAX_DIGITS)
        raise ExpressionError(
            f"{value} may have more than {MAX_DIGITS} digits, which is the most that a decimal can "
            f'compute with; convert it, as in cast({value.text}, "decimal({MAX_DIGITS},{scale})")'
        )
    if dtypes.is_decimal(value.type):
        return standardised(value)
    return replace(value, type=dtype, data=unscaled.resized(value.data, I128), weak=False)


def _as_operand(value: Value, null_type: DType) -> Value | None:
    if value.type == NULL:
        return replace(constant(None, null_type), failure=value.failure, node=value.node)
    if value.weak and value.is_constant and dtypes.is_integer(value.type):
        fits = abs(value.data.detail) < 2**31  # DuckDB reads such a literal as an INTEGER
        return required(replace(value, type=I32) if fits else value)
    if dtypes.is_integer(value.type) or dtypes.is_decimal(value.type):
        return required(value)
    return as_decimal_literal(value)


def as_decimals(values: Sequence[Value]) -> list[Value] | None:
    """Convert values to decimals if one is a decimal and all are exact, and else return None."""
    first = next((value for value in values if dtypes.is_decimal(value.type)), None)
    if first is None or any(dtypes.is_float(v.type) and not v.weak for v in values):
        return None
    null_type = required(first).type
    converted = [each for value in values if (each := _as_operand(value, null_type))]
    return converted if len(converted) == len(values) else None
