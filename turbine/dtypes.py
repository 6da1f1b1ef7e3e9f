"""Arrow's data types: their short names, such as "f64", and how Turbine classifies them."""

import datetime as dt
import re
from collections.abc import Mapping
from typing import Any, TypeAlias, get_args, get_origin

import pyarrow as pa
from pyarrow import types as pat

from turbine.errors import ExpressionError, suggest

DType: TypeAlias = pa.DataType
DTypeName: TypeAlias = str | DType | type[Any]  # as in "f64", `pa.float64()` or `float`
SchemaLike: TypeAlias = pa.Schema | Mapping[str, DTypeName] | str

NULL, BOOL, STR, BINARY, DATE = pa.null(), pa.bool_(), pa.string(), pa.binary(), pa.date32()
I8, I16, I32, I64 = pa.int8(), pa.int16(), pa.int32(), pa.int64()
U8, U16, U32, U64 = pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()
F32, F64 = pa.float32(), pa.float64()
MAX_DIGITS = 38  # of a decimal that functions compute with
I128 = pa.decimal128(MAX_DIGITS, 0)  # the integer in which a kernel holds a decimal
TS_MS = pa.timestamp("ms")
DUR_US, TIME_US = pa.duration("us"), pa.time64("us")
INTERVAL = pa.month_day_nano_interval()
JSON = pa.json_()  # any JSON value, kept as its text
UUID = pa.uuid()

SIGNED = {8: I8, 16: I16, 32: I32, 64: I64}
UNSIGNED = {8: U8, 16: U16, 32: U32, 64: U64}
FLOATS = {32: F32, 64: F64}
MACHINE_TYPES = (BOOL, *SIGNED.values(), *UNSIGNED.values(), *FLOATS.values())
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TIMES_OF_DAY = {"s": pa.time32("s"), "ms": pa.time32("ms"), "us": TIME_US, "ns": pa.time64("ns")}
# The integer that a kernel holds each kind of time or decimal in, by the id of its type.
_STORAGE = {t.id: SIGNED[t.bit_width] for t in (DATE, TS_MS, DUR_US, *TIMES_OF_DAY.values())}
_STORAGE |= {pa.decimal32(1).id: I32, pa.decimal64(1).id: I64, I128.id: I128}
_NATIVE_IDS = frozenset([*(dtype.id for dtype in MACHINE_TYPES), *_STORAGE])

NARROW_LIMIT = 2**31 - 2  # the bytes of text that 32-bit offsets can span
WIDE = {STR: pa.large_string(), BINARY: pa.large_binary()}  # the same, with 64-bit offsets

_SHORT_NAMES: dict[str, DType] = {
    **{f"i{bits}": dtype for bits, dtype in SIGNED.items()},
    **{f"u{bits}": dtype for bits, dtype in UNSIGNED.items()},
    **{f"f{bits}": dtype for bits, dtype in FLOATS.items()},
    "bool": BOOL,
    "str": STR,
    "binary": BINARY,
    "json": JSON,
    "uuid": UUID,
    "date": DATE,
    **{f"ts_{unit}": pa.timestamp(unit) for unit in TICKS_PER_SECOND},
    **{f"dur_{unit}": pa.duration(unit) for unit in TICKS_PER_SECOND},
    **{f"time_{unit}": dtype for unit, dtype in TIMES_OF_DAY.items()},
    "interval": INTERVAL,
}
_LONG_NAMES: dict[str, DType] = {
    **{f"int{bits}": dtype for bits, dtype in SIGNED.items()},
    **{f"uint{bits}": dtype for bits, dtype in UNSIGNED.items()},
    **{f"float{bits}": dtype for bits, dtype in FLOATS.items()},
    "boolean": BOOL,
    "string": STR,
    "utf8": STR,
    "date32": DATE,
    "double": F64,
    "int": I64,
    "float": F64,
    "bytes": BINARY,
    **{str(t): t for t in (pa.large_string(), pa.string_view(), pa.large_binary(), NULL)},
}
OF_PYTHON_TYPE: dict[Any, DType] = {
    bool: BOOL,
    int: I64,
    float: F64,
    str: STR,
    bytes: BINARY,
    dt.datetime: pa.timestamp("us"),
    dt.date: DATE,
    dt.time: pa.time64("us"),
    dt.timedelta: pa.duration("us"),
}
_NAME_OF = {str(dtype): alias for alias, dtype in _SHORT_NAMES.items()}

is_integer = pat.is_integer
is_signed = pat.is_signed_integer
is_float = pat.is_floating
is_decimal = pat.is_decimal
is_timestamp = pat.is_timestamp
is_duration = pat.is_duration
is_time_of_day = pat.is_time
is_temporal = pat.is_temporal  # a date, a timestamp, or a type that `is_dateless`


def resolve(dtype: DTypeName) -> DType:
    """Return the Arrow type that an alias such as "f64", or a type such as `float`, stands for."""
    if isinstance(dtype, pa.DataType):
        return dtype
    if not isinstance(dtype, str):
        return _resolve_python_type(dtype)
    if zoned := re.fullmatch(r"ts_(s|ms|us|ns)\[(.+)\]", dtype.strip()):
        return pa.timestamp(*zoned.groups())
    if nested := re.fullmatch(r"(list|map)\s*\[(.*)\]", dtype.strip(), re.IGNORECASE | re.DOTALL):
        return _resolve_nested(nested[1].lower(), _split_at_commas(nested[2]))
    alias = dtype.strip().lower()
    if alias.startswith("decimal"):
        return _resolve_decimal(alias)
    found = _SHORT_NAMES.get(alias, _LONG_NAMES.get(alias))
    if found is None:
        hint = suggest(alias, [*_SHORT_NAMES, "decimal(p,s)", "list[T]", "map[K,V]"], "dtypes")
        raise ExpressionError(f"unknown dtype {dtype!r}; {hint}")
    return found


def _resolve_python_type(dtype: Any) -> DType:
    if isinstance(dtype, type) and dtype in OF_PYTHON_TYPE:
        return OF_PYTHON_TYPE[dtype]
    if get_origin(dtype) in (list, dict):
        parts = [resolve(each) for each in get_args(dtype)]
        if get_origin(dtype) is list and len(parts) == 1:
            return pa.list_(*parts)
        if get_origin(dtype) is dict and len(parts) == 2 and parts[0] != NULL:
            return pa.map_(*parts)
    raise ExpressionError(
        'a dtype is a name such as "f64", a pyarrow type, or a type such as int, list[int] or '
        f"dict[str, int], not {dtype!r}"
    )


def _resolve_decimal(alias: str) -> DType:
    parts = re.fullmatch(r"decimal\s*\(\s*(\d{1,3})\s*(?:,\s*(\d{1,3})\s*)?\)", alias)
    precision, scale = (int(parts[1]), int(parts[2] or 0)) if parts else (0, 0)
    if not (0 < precision <= MAX_DIGITS and scale <= precision):
        raise ExpressionError(
            f"unknown dtype {alias!r}; write it as in decimal(10,2), which has 10 digits, 2 of "
            f"them after the point. A decimal has at most {MAX_DIGITS}"
        )
    return pa.decimal128(precision, scale)


def _resolve_nested(kind: str, arguments: list[str]) -> DType:
    if kind == "list" and len(arguments) == 1:
        return pa.list_(resolve(arguments[0]))
    if kind == "map" and len(arguments) == 2 and (key := resolve(arguments[0])) != NULL:
        return pa.map_(key, resolve(arguments[1]))
    raise ExpressionError(
        f"unknown dtype '{kind}[{','.join(arguments)}]'; write it as in list[i64] or map[str,i64]"
    )


def _split_at_commas(text: str) -> list[str]:
    """Split text at its commas, except for the comma inside a `map[K,V]` or a `decimal(p,s)`."""
    parts: list[str] = []
    for part in text.split(","):
        opened = re.search(r"(?is)\bmap\s*\[.*", parts[-1]) if parts else None
        is_scale = parts and re.search(r"(?i)\bdecimal\s*\(\s*\d+\s*$", parts[-1])
        if is_scale or (opened and opened[0].count("[") > opened[0].count("]")):
            parts[-1] += f",{part}"
        else:
            parts.append(part)
    return parts


def resolve_schema(schema: SchemaLike) -> pa.Schema:
    """Build a schema from a mapping of names to dtypes, or from text such as "price:f64,ua:str"."""
    if isinstance(schema, pa.Schema):
        return schema
    if isinstance(schema, Mapping):
        return pa.schema([(column, resolve(dtype)) for column, dtype in schema.items()])
    if not isinstance(schema, str):
        raise ExpressionError(
            'a schema is a pyarrow.Schema, a {name: dtype} mapping or text such as "price:f64", '
            f"not {type(schema).__name__}"
        )
    fields = []
    for entry in filter(str.strip, _split_at_commas(schema)):
        parts = re.fullmatch(r"(.*):([^:[\]]*(?:\[.*\]\s*)?)", entry, re.DOTALL)
        column, dtype = parts.groups() if parts else ("", "")  # a time zone may contain a colon
        if not column.strip():
            raise ExpressionError(f"schema entry {entry!r} is not name:dtype, as in price:f64")
        fields.append((column.strip(), resolve(dtype)))
    return pa.schema(fields)


def name(dtype: DType) -> str:
    """Return the short alias of a type, or Arrow's name for it if it has no alias."""
    if is_timestamp(dtype) and dtype.tz:
        return f"ts_{dtype.unit}[{dtype.tz}]"
    if dtype.id == I128.id and 0 <= dtype.scale <= dtype.precision:
        return f"decimal({dtype.precision},{dtype.scale})"
    if pat.is_list(dtype) and dtype.value_field.nullable:
        return f"list[{name(dtype.value_type)}]"
    if pat.is_map(dtype) and dtype.item_field.nullable:
        return f"map[{name(dtype.key_type)},{name(dtype.item_type)}]"
    return _NAME_OF.get(str(dtype), str(dtype))


def machine_name(dtype: DType) -> str:
    """Return the name that a kernel's source has for a machine type."""
    return "i128" if dtype == I128 else name(dtype)


def is_number(dtype: DType) -> bool:
    """Return whether a type is an integer or a float. Decimals have rules of their own."""
    return bool(is_integer(dtype) or is_float(dtype))


def is_time(dtype: DType) -> bool:
    return bool(is_timestamp(dtype) or dtype == DATE)


def is_dateless(dtype: DType) -> bool:
    return bool(is_duration(dtype) or is_time_of_day(dtype) or dtype == INTERVAL)


def is_native(dtype: DType) -> bool:
    """Return whether kernels can hold values of this type. All others stay in Arrow arrays."""
    return dtype.id in _NATIVE_IDS


def is_ordered(dtype: DType) -> bool:
    """Return whether a type is an ordered dictionary, whose entries are categories in order."""
    return bool(pat.is_dictionary(dtype) and dtype.ordered)


def is_json(dtype: DType) -> bool:
    """Return whether a type is `json`, in any encoding."""
    if pat.is_dictionary(dtype) or pat.is_run_end_encoded(dtype):
        return is_json(dtype.value_type)
    return isinstance(dtype, pa.JsonType)


def storage(dtype: DType) -> DType:
    """Return the machine type that a kernel holds a type in: an integer for a time or a decimal."""
    return _STORAGE.get(dtype.id, dtype)


def logical(dtype: DType) -> DType:
    """Return the type that functions see, whatever the column's encoding."""
    if is_native(dtype):
        return dtype
    if pat.is_dictionary(dtype) or pat.is_run_end_encoded(dtype):
        return logical(dtype.value_type)
    if pat.is_large_string(dtype) or pat.is_string_view(dtype) or isinstance(dtype, pa.JsonType):
        return STR
    if pat.is_large_binary(dtype) or pat.is_binary_view(dtype) or pat.is_fixed_size_binary(dtype):
        return BINARY
    if pat.is_date64(dtype):
        return DATE
    return F32 if pat.is_float16(dtype) else dtype


def bounds(dtype: DType) -> tuple[int, int]:
    """Return the least and the greatest value of an integer type."""
    bits = dtype.bit_width
    if is_signed(dtype):
        return -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    return 0, (1 << bits) - 1
