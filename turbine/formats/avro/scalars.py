"""Converts between Avro's primitive and logical types and Arrow's types and arrays."""

import struct
import sys
import uuid
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, epochs
from turbine.arrow.declared import unchecked_array
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, I32, I64, NULL, STR, DType

if TYPE_CHECKING:
    from turbine.formats.avro.schema import AvroType

INTERVAL = pa.month_day_nano_interval()
PRIMITIVES = {
    "null": NULL,
    "boolean": BOOL,
    "int": I32,
    "long": I64,
    "float": F32,
    "double": F64,
    "bytes": BINARY,
    "string": STR,
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
TIMES = {  # each logical type of time, with the primitive that stores it and its Arrow type
    "date": ("int", DATE),
    "time-millis": ("int", pa.time32("ms")),
    "time-micros": ("long", pa.time64("us")),
    **{f"timestamp-{word}": ("long", pa.timestamp(unit, "UTC")) for word, unit in _UNITS.items()},
    **{f"local-timestamp-{word}": ("long", pa.timestamp(unit)) for word, unit in _UNITS.items()},
}
FIXED_SIZES = {"uuid": 16, "duration": 12}  # in bytes, for the logical types that annotate a fixed
# The errors of converting a value that does not fit. Their notes name the enclosing fields,
# innermost first.
MISMATCHES = (pa.ArrowException, ArithmeticError, TypeError, ValueError)

_MAX_DIGITS = 76  # the greatest precision of Arrow's decimal256
_DURATION = struct.Struct("<III")  # months, days and milliseconds


class NoColumnTypeError(TypeError):
    """An Avro type has no Arrow equivalent. The message describes the Avro type."""


def describe(mismatch: Exception) -> str:
    """Return the message of one of the `MISMATCHES`, with the path of its field."""
    path = ".".join(reversed(getattr(mismatch, "__notes__", ())))
    return f"in the field {path!r}, {mismatch}" if path else str(mismatch)


def logical_type(definition: Any) -> str | None:
    """Return the logical type, or None if it is unknown or invalid, and so is to be ignored."""
    name = definition.get("logicalType") if isinstance(definition, dict) else None
    if not isinstance(name, str):
        return None
    if name == "decimal":
        is_valid = _is_valid_decimal(definition)
    elif definition["type"] == "fixed":
        is_valid = definition["size"] == FIXED_SIZES.get(name)
    else:
        is_valid = name in TIMES and TIMES[name][0] == definition["type"]
    return name if is_valid else None


def _is_valid_decimal(definition: dict[str, Any]) -> bool:
    precision, scale = definition.get("precision"), definition.get("scale", 0)
    if type(precision) is not int or type(scale) is not int:
        return False
    if definition["type"] == "fixed":
        has_room = precision <= np.log10(2) * (8 * definition["size"] - 1)
    else:
        has_room = definition["type"] == "bytes"
    return bool(has_room and precision > 0 and 0 <= scale <= precision)


def has_usable_size(fixed: "AvroType") -> bool:
    """Return whether a fixed has a size that a message could hold."""
    size = fixed.definition.get("size")
    return type(size) is int and 0 <= size < 2**31


def stored_type(avro: "AvroType") -> DType:
    """Return the Arrow type of an Avro type's plain values."""
    return {"enum": STR, "fixed": BINARY}.get(avro.kind) or PRIMITIVES[avro.kind]


def column_type(avro: "AvroType") -> DType:
    """Return the Arrow type that an Avro type is read as, taking its logical type into account."""
    match avro.logical:
        case None:
            return stored_type(avro)
        case "uuid":
            return STR
        case "duration":
            return INTERVAL
        case "decimal":
            precision = avro.definition["precision"]
            if precision > _MAX_DIGITS:
                raise NoColumnTypeError(f"a decimal of {precision} digits")
            decimal = pa.decimal128 if precision <= 38 else pa.decimal256
            return decimal(precision, avro.definition.get("scale", 0))
        case name:
            return TIMES[name][1]


def to_array(values: list[Any], avro: "AvroType", dtype: DType) -> pa.Array:
    """Convert plain values to an array of `dtype`. Raise if that would change a value."""
    if avro.logical is None or dtype == stored_type(avro):
        return cast_exactly(unchecked_array(values, stored_type(avro)), dtype)
    own = column_type(avro)
    if avro.logical == "decimal":
        width = own.byte_width
        words = _map_non_null(values, lambda data: _resized(data, "big", width, sys.byteorder))
        array = pa.array(words, pa.binary(width)).view(own)
    elif avro.logical == "uuid":
        array = pa.array(_map_non_null(values, lambda data: str(uuid.UUID(bytes=data))), own)
    elif avro.logical == "duration":
        array = pa.array(_map_non_null(values, _interval), own)
    else:
        array = pa.array(values, own)
    return validated_as(array, dtype)


def validated_as(array: pa.Array, dtype: DType) -> pa.Array:
    """Check the values of a logical type, and cast them exactly."""
    array.validate(full=True)  # a decimal may have too many digits, or a time be past midnight
    return cast_exactly(array, dtype)


def to_column_type(column: pa.Array, avro: "AvroType") -> pa.Array:
    """Cast a column exactly to the type that `avro` is read as. Text and bytes keep their type.

    It raises `TypeError` if the column's type can never fit, and another of the `MISMATCHES` if
    only some value does not.
    """
    if isinstance(column.type, pa.UuidType):
        is_text = stored_type(avro) == STR
        column = arrays.per_value(str, column, STR) if is_text else column.storage
    given, own = dtypes.logical(column.type), column_type(avro)
    if avro.logical in FIXED_SIZES and given == BINARY:
        own = BINARY
    if not _is_compatible(given, own):
        raise TypeError(f"{dtypes.name(given)} is not {avro}")
    return column if own in (STR, BINARY) else cast_exactly(column, own)


def to_values(column: pa.Array, avro: "AvroType") -> list[Any]:
    """Convert a column that has no nulls to plain values. It raises as `to_column_type` does."""
    column = to_column_type(column, avro)
    own = dtypes.logical(column.type)
    if pat.is_decimal(own):
        size = avro.definition["size"] if avro.kind == "fixed" else None
        words = column.view(pa.binary(own.byte_width)).to_pylist()
        return [_resized(word, sys.byteorder, size, "big") for word in words]
    values: list[Any] = (
        column.view(stored_type(avro)) if avro.logical in TIMES else column
    ).to_pylist()
    if own == INTERVAL:
        return list(map(_duration, values))
    if avro.logical == "uuid" and own == STR:
        return [uuid.UUID(text).bytes for text in values]
    _check_enum_or_fixed(values, avro)
    return values


def _is_compatible(given: DType, own: DType) -> bool:
    """Return whether two types are of the same kind, so that an exact cast keeps the meaning."""
    if dtypes.is_number(own):
        return dtypes.is_number(given)
    if dtypes.is_integer(given):
        return bool(pat.is_decimal(own) or (pat.is_temporal(own) and own != INTERVAL))
    kinds = (pat.is_decimal, pat.is_time, dtypes.is_time)
    return given == own or (given, own) == (STR, DATE) or any(k(given) and k(own) for k in kinds)


def _check_enum_or_fixed(values: list[Any], avro: "AvroType") -> None:
    if avro.kind == "enum" and (unknown := set(values).difference(avro.definition["symbols"])):
        raise ValueError(f"{min(unknown)!r} is not a symbol of {avro}")
    if avro.kind == "fixed" and set(map(len, values)) - {avro.definition["size"]}:
        raise ValueError(f"{avro} takes exactly {avro.definition['size']} bytes")


def cast_exactly(values: pa.Array, dtype: DType) -> pa.Array:
    """Cast, and raise if a value would change.

    An integer that is cast to a date or a time is taken as a number of that type's units.
    """
    if values.type == dtype:
        return values
    if dtypes.is_integer(values.type) and pat.is_decimal(dtype):
        # Arrow requires enough digits for any 64-bit integer.
        values = values.cast(pa.decimal128(20))
    elif dtypes.is_integer(values.type) and pat.is_temporal(dtype):
        return epochs.as_times(values, dtype)
    cast = values.cast(dtype)
    # Arrow rounds a double to a float even in a safe cast. NaN equals itself only as text.
    back = cast.cast(values.type)
    if back != values:
        for old, new in zip(values, back, strict=True):
            if old != new and str(old) != str(new):
                raise ValueError(f"{old} would change as {dtypes.name(dtype)}")
    return cast


def _map_non_null(values: list[Any], convert: Any) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def _resized(data: bytes, order: Any, size: int | None, new_order: Any) -> bytes:
    """Re-encode a signed integer in `size` bytes, or if that is None, in as few as it needs."""
    number = int.from_bytes(data, order, signed=True)
    return number.to_bytes(size or number.bit_length() // 8 + 1, new_order, signed=True)


def _interval(data: bytes) -> tuple[int, int, int]:
    """Convert an Avro duration to an Arrow interval's months, days and nanoseconds."""
    months, days, milliseconds = _DURATION.unpack(data)
    return months, days, milliseconds * 10**6


def _duration(interval: tuple[int, int, int]) -> bytes:
    """Convert an Arrow interval to the bytes of an Avro duration."""
    months, days, nanoseconds = interval
    milliseconds, rest = divmod(nanoseconds, 10**6)
    if rest or min(interval) < 0 or milliseconds >= 2**32:
        raise ValueError(f"a duration holds whole, positive milliseconds, not {interval}")
    return _DURATION.pack(months, days, milliseconds)
