"""Conversions of decimals to and from other decimals, integers, floats and text."""

from __future__ import annotations

import decimal
import re
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BOOL, F64, I8, I64, I128, MAX_DIGITS, STR, DType
from turbine.functions.decimals import operands, types, unscaled
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, array_function, primitive
from turbine.ir.text import STRUCT, Fused, found, integer, numbers, routine_call
from turbine.ir.values import Value, constant, strict, vector
from turbine.native.numbers import decimal_text, decimals

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes
    from turbine.codegen.wide_lanes import WideLanes

_EXACT_POWERS = 22  # the greatest power of ten that an f64 holds exactly


def rounded_constant(number: Decimal, dtype: DType) -> Decimal | None:
    """Round a number to a type, with ties away from zero, or return None if it does not fit."""
    context = decimal.Context(dtype.precision, decimal.ROUND_HALF_UP, traps=[])
    rounded = context.quantize(number, Decimal(f"1e{-dtype.scale}"))
    return rounded if rounded.is_finite() else None


def number_of(value: Value) -> Decimal | None:
    """Return a constant number as a `Decimal`. An f64 gives the digits that it prints with."""
    if not value.is_constant:
        return None
    if (written := operands.written_number(value)) is not None:
        return written
    if dtypes.is_decimal(value.type):
        return operands.as_python(value) if dtypes.is_native(value.type) else value.data.detail
    is_plain = dtypes.is_integer(value.type) or value.type == F64
    return Decimal(repr(value.data.detail)) if is_plain else None


def to_decimal(value: Value, dtype: DType) -> tuple[Value, Op]:
    """Round a number or a bool to a decimal type. Also return the rows that do not fit it."""
    number = number_of(value)
    if number is not None and (rounded := rounded_constant(number, dtype)) is not None:
        return constant(arrays.unscaled(rounded, dtype), dtype), FALSE
    if dtypes.is_float(value.type):
        data = _from_float(value, dtype.scale)
        return unscaled.decimal(dtype, data, value), unscaled.exceeds(data, dtype.precision)
    if value.type == BOOL:
        value = replace(value, type=I8, data=ops.to(value.data, I8))
    return _rescaled(operands.required(value), dtype)


def _rescaled(value: Value, dtype: DType) -> tuple[Value, Op]:
    zeros = dtype.scale - value.type.scale
    digits = unscaled.digits_of(value) + zeros
    if zeros < 0:
        data = unscaled.shifted_right(value, -zeros, "away")
        may_overflow = digits >= dtype.precision  # rounding up may add a digit
        overflows = unscaled.exceeds(data, dtype.precision) if may_overflow else FALSE
    else:
        given, may_overflow = unscaled.of(value), digits > dtype.precision
        data = unscaled.shifted_left(given, zeros, min(digits, dtype.precision))
        overflows = unscaled.exceeds(given, dtype.precision - zeros) if may_overflow else FALSE
    return unscaled.decimal(dtype, data, value), overflows


@primitive(I128)
def _round_digits(a: Lanes, unit: Lanes, limit: Lanes, scale: Lanes) -> Lanes:
    """Round the digits that floats print with. `unit` is `10**scale`.

    Below the `limit`, a tie has so few digits that its nearest float prints as just those. So
    comparing with that float settles which way to round.
    """
    size = abs(a.to(F64))
    below = (size * unit).math("floor")

    def short() -> Lanes:
        tie = ((below + 0.5) / unit).to(a.type).to(F64)
        whole = (size >= tie).select(below + 1, below).math("copysign", a.to(F64))
        return whole.to_fitting(I64).to(I128)

    def long() -> Lanes:
        bits = a.bits_as(dtypes.SIGNED[a.type.bit_width]).to(I64)
        low, high, _ = bits.through(decimals.from_floats, scale.like(a.type.byte_width), scale)
        return low.with_high(high)

    return (below < limit).if_all(short, long)


def _from_float(value: Value, scale: int) -> Op:
    limit = 0 if scale > _EXACT_POWERS else 10**14 if value.type == F64 else 10**5
    constants = ops.literal(10**scale, F64), ops.literal(limit, F64), ops.literal(scale, I64)
    return _round_digits(value.data, *constants)


def _refined_quotient(a: WideLanes, unit: Lanes) -> tuple[Lanes, Lanes]:
    """Divide by an exact float in twice the precision, and return where that is sure too."""
    top, (middle, bottom) = a.excess.to(F64) * 2.0**64, a.low.halves_as_floats()
    head = top + middle
    tail = middle - (head - top) + bottom
    nearest = head + tail
    quotient = nearest / unit
    correction = ((-quotient).fma(unit, nearest) + (tail - (nearest - head))) / unit
    least, most = (quotient + correction * (1 + error) for error in (-(2.0**-40), 2.0**-40))
    return least, (least == most) & (abs(top) < 2.0**104)


@primitive(F64)
def _nearest_float(a: WideLanes, unit: Lanes, scale: Lanes) -> Lanes:
    """Convert to the nearest f64. Where both it and the unit are exact, dividing rounds once."""
    has_exact_unit = scale.union() <= _EXACT_POWERS

    def large() -> Lanes:
        quotient, is_sure = _refined_quotient(a, unit)
        return (is_sure & (scale <= _EXACT_POWERS)).if_all(lambda: quotient, by_rows)

    def by_rows() -> Lanes:
        return a.low.through(decimals.to_nearest_floats, a.high, scale)[0].bits_as(F64)

    return (a.all_fit(54) & has_exact_unit).if_all(lambda: a.low.to(F64) / unit, large)


@array_function(cost=100, keeps_nulls=True)
def _float_by_text(values: pa.Array) -> pa.Array:
    """Convert decimals to the nearest floats. Arrow's cast turns 0.07 into 0.07000000000000001."""
    return values.cast(pa.large_string()).cast(F64)


def to_float(value: Value) -> Value:
    """Convert a decimal to the nearest f64."""
    if (number := number_of(value)) is not None:
        return constant(float(number), F64)
    if types.as_decimal(value.type) is None:
        return vector(_float_by_text, F64, value)
    value = operands.required(value)
    data, scale = unscaled.resized(unscaled.of(value), I128), value.type.scale
    unit = ops.literal(10**scale, F64)
    return strict(F64, _nearest_float(data, unit, ops.literal(scale, I64)), value)


def to_integer(value: Value, dtype: DType) -> tuple[Value, Op]:
    """Truncate a decimal to an integer type. Also return the rows that do not fit it."""
    value = operands.required(value)
    whole = unscaled.shifted_right(value, value.type.scale, "trunc")
    (low, high), most = dtypes.bounds(dtype), 10 ** types.whole_digits(value.type)
    whole = unscaled.resized(whole, unscaled.lanes_for(value.type.precision))
    below = ops.LESS(whole, ops.like(whole, low)) if -most < low else FALSE
    above = ops.GREATER(whole, ops.like(whole, high)) if most > high else FALSE
    return strict(dtype, ops.to(whole, dtype), value), below | above


_NUMBER = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?)0*(\d+))?\s*", re.ASCII)
_PARSE = routine_call(decimal_text.parse_decimals, STRUCT, cost=8)
_FORMAT = routine_call(decimal_text.format_decimals, STR, cost=8)


def _fuse_parse(text: Fused, dtype: DType) -> Fused:
    parsed = _PARSE(text.data, integer(dtype.precision), integer(dtype.scale), rows=text.valid)
    halves = (numbers(I64, half)(parsed) for half in ("low", "high"))
    return Fused(unscaled.joined(*halves), found(parsed) & text.valid)


@array_function(cost=10, reads_encoded=True, fuse=_fuse_parse)
def parse_decimal(text: pa.Array, dtype: DType) -> pa.Array:
    """Parse text as decimals, giving null where it is not a number that fits once it is rounded."""

    def parse(value: str) -> Decimal | None:
        if not (parts := _NUMBER.fullmatch(value)):
            return None
        # Python refuses a huge exponent, which means no more than one that is past all the digits.
        exponent = min(int((parts[3] or "0")[:18]), len(value) + 2 * MAX_DIGITS)
        return rounded_constant(Decimal(f"{parts[1]}e{parts[2] or ''}{exponent}"), dtype)

    return arrays.per_value(parse, text, dtype)


def _format(values: pa.Array, scale: int) -> pa.Array:
    """Format decimals as text, never with an exponent."""
    if 0 <= scale <= 6:  # beyond this Arrow turns to exponents
        return values.cast(pa.large_string())
    return arrays.per_value("{:f}".format, values, STR)


def _fuse_format(number: Fused, scale: int) -> Fused:
    halves = ops.to(number.data, I64), unscaled.high_half(number.data)
    return Fused(_FORMAT(*halves, integer(scale), rows=number.valid), number.valid)


_decimal_text = array_function(cost=10, keeps_nulls=True, fuse=_fuse_format)(_format)
_long_decimal_text = array_function(cost=50, keeps_nulls=True)(_format)


def to_text(value: Value) -> Value:
    value = operands.standardised(value)
    formatter = _decimal_text if types.as_decimal(value.type) else _long_decimal_text
    return vector(formatter, STR, value, options=(value.type.scale,))
