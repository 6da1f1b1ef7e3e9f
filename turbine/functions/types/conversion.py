"""The conversion of a value to another type, which casts and implicit promotions share."""

from __future__ import annotations

import datetime as dt
import math
import uuid
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import encodings, lists
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, I32, I64, NULL, STR, TS_MS, U64, DType
from turbine.errors import ExpressionError
from turbine.expr.node import WrittenNumber
from turbine.functions.decimals import casts as decimal_casts
from turbine.functions.decimals import operands
from turbine.functions.decimals.types import as_decimal
from turbine.functions.nested import casting
from turbine.functions.numbers import integers, numerals
from turbine.functions.text.utf8 import decode_utf8
from turbine.functions.times import clock, dateless, formatting, parsing
from turbine.functions.types import uuids
from turbine.ir import ops
from turbine.ir.ops import Op, array_function, primitive
from turbine.ir.values import Failure, Value, constant, strict, vector
from turbine.native.times.days import DAY

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes


def convert(value: Value, target: DType) -> Value:
    """Convert a value to another logical type. Rows that do not fit that type fail."""
    source = value.type
    if source == target:
        return replace(value, weak=False, encoding=None) if value.weak or value.encoding else value
    if source == NULL:
        return replace(constant(None, target), failure=value.failure)
    if value.is_constant and (folded := as_constant(value, target)) is not None:
        return folded
    if lists.is_container(source):
        result = casting.convert(value, target, convert)
    elif dtypes.UUID in (source, target):
        result = uuids.convert(value, target, _with_cast_advice(""))
    elif dtypes.is_dateless(source) or dtypes.is_dateless(target):
        result = dateless.convert(value, target, _with_cast_advice(_not_valid(target)))
    elif target == STR:
        result = _to_text(value)
    elif source == STR:
        result = _from_text(value, target)
    elif dtypes.is_time(source) or dtypes.is_time(target):
        result = _convert_time(value, target)
    elif source in dtypes.MACHINE_TYPES and target in dtypes.MACHINE_TYPES:
        result = _convert_number(value, target)
    elif dtypes.is_decimal(source) or dtypes.is_decimal(target):
        result = _convert_decimal(value, target)
    else:
        result = None
    if result is None:
        raise ExpressionError(f"cannot cast {value} to {dtypes.name(target)}{_hint(value, target)}")
    return result


def as_constant(value: Value, target: DType) -> Value | None:
    """Convert a constant number or time while planning, or return None if it does not fit."""
    source, number = value.type, value.data.detail
    if dtypes.is_integer(source) and dtypes.is_integer(target):
        low, high = dtypes.bounds(target)
        return constant(number, target) if low <= number <= high else None
    if dtypes.is_number(source) and dtypes.is_float(target):
        with np.errstate(all="ignore"):
            nearest = float(np.float32(number) if target == F32 else number)
        if dtypes.is_integer(source) or (number.is_integer() and abs(number) < 2**53):
            return constant(nearest, target) if nearest == number else None
        in_range = math.isinf(nearest) == math.isinf(number) and (nearest == 0) == (number == 0)
        return constant(nearest, target) if in_range else None
    if dtypes.is_dateless(source):
        return dateless.as_constant(value, target)
    if dtypes.is_timestamp(source) and dtypes.is_timestamp(target):
        per_second = dtypes.TICKS_PER_SECOND
        ticks, rest = divmod(number * per_second[target.unit], per_second[source.unit])
        return constant(ticks, target) if not rest and -(2**63) <= ticks < 2**63 else None
    if dtypes.is_timestamp(source) and source.tz is None and target == DATE:
        days, rest = divmod(number, DAY * dtypes.TICKS_PER_SECOND[source.unit])
        return constant(days, DATE) if not rest and abs(days) < 2**31 else None
    return None


def literal_value(value: Any) -> Value:
    """Return a Python value or an Arrow scalar as a constant of its natural type."""
    if isinstance(value, pa.Scalar):
        array = encodings.plain(pa.repeat(value, 1))
        dtype = dtypes.logical(array.type)
        if dtypes.is_native(dtype):
            array = array.view(dtypes.storage(dtype))
        return operands.standardised(constant(array[0].as_py(), dtype))
    return replace(_python_constant(value), weak=True)


def _python_constant(value: Any) -> Value:
    if isinstance(value, WrittenNumber):
        exact = operands.decimal_constant(value.digits) if value.is_decimal else None
        return exact or constant(value, F64)
    if isinstance(value, dt.datetime):
        is_zoned = value.utcoffset() is not None
        epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if is_zoned else None)
        micros = dt.datetime.__sub__(value, epoch) // dt.timedelta(microseconds=1)
        nanos = getattr(value, "nanosecond", 0)  # pandas
        dtype = pa.timestamp("ns" if nanos else "us", "UTC" if is_zoned else None)
        return constant(micros * 1000 + nanos if nanos else micros, dtype)
    if isinstance(value, dt.date):
        return constant((value - dt.date(1970, 1, 1)).days, DATE)
    if isinstance(value, dt.timedelta | dt.time):
        return dateless.python_constant(value)
    if isinstance(value, uuid.UUID):
        return constant(value, dtypes.UUID)
    if type(value) is int and not -(2**63) <= value < 2**63:
        if 0 < value < 2**64:
            return constant(value, U64)
        if value.bit_length() > 1023:
            raise ExpressionError(f"an integer of {value.bit_length()} bits fits no numeric type")
        # Rounding must not bring it back among the 64-bit integers.
        return constant(
            math.nextafter(-(2.0**63), -math.inf) if float(value) == -(2**63) else value, F64
        )
    natural = {bool: BOOL, int: I64, float: F64, str: STR, bytes: BINARY, type(None): NULL}
    return constant(value, natural[type(value)])


def _out_of_range(rows: Op, target: DType) -> Failure:
    return Failure(rows, _with_cast_advice(f"the value does not fit {dtypes.name(target)}"))


def _with_cast_advice(problem: str) -> str:
    return f"{problem}; cast_or_null and cast_or_default convert such rows without failing"


@primitive(BOOL)
def is_infinite(a: Lanes) -> Lanes:
    return abs(a) == math.inf


@primitive()
def _trunc(a: Lanes) -> Lanes:
    return a.math("trunc")


def _convert_number(value: Value, target: DType) -> Value:
    source, data = value.type, value.data
    result, out_of_range = ops.to(data, target), ops.FALSE
    if dtypes.is_integer(target) and dtypes.is_integer(source):
        out_of_range = integers.outside(data, *dtypes.bounds(target))
    elif dtypes.is_integer(target) and dtypes.is_float(source):
        low, high = dtypes.bounds(target)
        whole = _trunc(data)
        out_of_range = ~(
            ops.GREATER_EQUAL(whole, ops.like(data, low))
            & ops.LESS(whole, ops.like(data, high + 1))
        )
    elif (source, target) == (F64, F32):
        out_of_range = is_infinite(result) & ~is_infinite(data)
    return strict(target, result, value, fails=_out_of_range(out_of_range, target))


def _convert_decimal(value: Value, target: DType) -> Value | None:
    """Convert between a decimal and another number or a bool."""
    source = value.type
    if not all(t in dtypes.MACHINE_TYPES or dtypes.is_decimal(t) for t in (source, target)):
        return None
    if dtypes.is_float(target):
        return convert(decimal_casts.to_float(value), target)
    if dtypes.is_decimal(source) and as_decimal(source) is None and dtypes.is_decimal(target):
        return convert(convert(value, STR), target)  # it has too many digits for a kernel
    if target == BOOL:
        return strict(BOOL, ops.to(operands.required(value).data, BOOL), value)
    cast = decimal_casts.to_integer if dtypes.is_integer(target) else decimal_casts.to_decimal
    result, out_of_range = cast(value, target)
    return strict(target, result.data, result, fails=_out_of_range(out_of_range, target))


def _convert_time(value: Value, target: DType) -> Value | None:
    source = value.type
    if dtypes.is_timestamp(target):
        if source == DATE:
            return clock.midnight(value, target)
        if dtypes.is_integer(source):
            return clock.rescale(convert(value, I64), "ms", target)
        return clock.rescale(value, source.unit, target) if dtypes.is_timestamp(source) else None
    if dtypes.is_timestamp(source) and target == DATE:
        return replace(convert(strict(I64, clock.Clock(value).days, value), I32), type=DATE)
    if dtypes.is_timestamp(source) and dtypes.is_integer(target):
        return convert(replace(clock.rescale(value, source.unit, TS_MS), type=I64), target)
    return None


def _to_text(value: Value) -> Value | None:
    source = value.type
    if dtypes.is_time(source):
        return formatting.iso_text(value)
    if source == BINARY:
        return vector(
            decode_utf8, STR, value, null_means=_with_cast_advice("the bytes are not UTF-8")
        )
    if dtypes.is_float(source):
        return vector(numerals.float_text, STR, value)
    if dtypes.is_decimal(source):
        return decimal_casts.to_text(value)
    if dtypes.is_integer(source):
        return vector(numerals.integer_text, STR, convert(value, U64 if source == U64 else I64))
    if source == BOOL:
        return vector(numerals.boolean_text, STR, value)
    return None


def _not_valid(target: DType) -> str:
    return f"the text is not a valid {dtypes.name(target)}"


def _from_text(text: Value, target: DType) -> Value | None:
    reason = _with_cast_advice(_not_valid(target))
    if dtypes.is_integer(target):
        word = U64 if target == U64 else I64
        parsed = vector(numerals.parse_integer, word, text, options=(word,), null_means=reason)
        return convert(parsed, target)
    if dtypes.is_float(target):
        return vector(numerals.parse_float, target, text, options=(target,), null_means=reason)
    if dtypes.is_decimal(target):
        parse = decimal_casts.parse_decimal
        return vector(parse, target, text, options=(target,), null_means=reason)
    if target == BOOL:
        return vector(numerals.parse_boolean, BOOL, text, null_means=reason)
    if dtypes.is_time(target):
        return parsing.parse_time(
            text, parsing.ISO, target, _with_cast_advice("the text is not ISO 8601")
        )
    return vector(_encode_utf8, BINARY, text) if target == BINARY else None


@array_function(cost=0, keeps_nulls=True, reads_encoded=True, fuse=lambda text: text)
def _encode_utf8(text: pa.Array) -> pa.Array:
    return text.cast(BINARY)


def _hint(value: Value, target: DType) -> str:
    """Return the end of the message for an unsupported cast, which suggests another route."""
    if advice := dateless.advice(value.type, target):
        return f"; {advice}"
    if value.type == DATE and dtypes.is_number(target):
        return f"; epoch_ms({value.text}) gives its milliseconds"
    if (dtypes.is_number(value.type) or dtypes.is_decimal(value.type)) and dtypes.is_time(target):
        return f"; if it counts from 1970, start with from_epoch({value.text}, unit)"
    return ""
