"""Converts Python's values to an array of a type that holds them all unchanged.

Arrow takes a type from the first values and coerces the others to it: True beside 1.5 becomes 1.0,
and a datetime after a date loses its time. So the type is chosen here, from all the values, and
lists and dicts are taken apart so that the same holds for what is in them.
"""

import datetime as dt
import decimal
import itertools
import reprlib
import uuid
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, declared, nested
from turbine.dtypes import BINARY, BOOL, DATE, F64, I64, STR, U64, DType
from turbine.errors import TurbineError
from turbine.lazy import LazyModule

if TYPE_CHECKING:
    import msgspec
else:
    msgspec = LazyModule("msgspec")

# The name that messages give to each kind of value. A subclass comes before its base class.
_KINDS: dict[str, Any] = {
    "a bool": bool,
    "an integer": int,
    "a float": float,
    "a decimal": decimal.Decimal,
    "text": str,
    "bytes": bytes | bytearray | memoryview,
    "a datetime": dt.datetime,
    "a date": dt.date,
    "a time": dt.time,
    "a timedelta": dt.timedelta,
    "an interval": pa.MonthDayNano,
    "a UUID": uuid.UUID,
    "a dict": Mapping,
    "a list": list | tuple | Set | ValuesView | range | np.ndarray,
}
_FIXED_TYPES = {
    "a bool": BOOL,
    "a float": F64,
    "text": STR,
    "bytes": BINARY,
    "a date": DATE,
    "an interval": pa.month_day_nano_interval(),
    "a UUID": pa.uuid(),
}
# For some classes, the annotation with which msgspec checks a column, and the Arrow type. Unlike
# Arrow, msgspec refuses a bool as an int, or a datetime as a date.
_STRICT_LISTS = {
    int: (list[int | None], I64),
    bytes: (list[bytes | None], BINARY),
    dt.date: (list[dt.date | None], DATE),
}
_SHORT_COLUMN = 200  # up to this many values, a Python loop is quicker than NumPy


class ConversionError(TurbineError, ValueError):
    """No Arrow type holds all of the given values unchanged."""


def to_array(values: list[Any]) -> pa.Array:
    array = _convert_plain_class(values)
    if array is not None:
        return array
    classes, has_nulls = _classes_of(values)
    if len(classes) == 1 and (array := _convert_typed_values(values, *classes)) is not None:
        return array
    if any(map(declared.is_foreign, classes)):
        values = list(map(declared.builtin, values))
        classes, has_nulls = _classes_of(values)
    if not classes:
        return pa.nulls(len(values))
    kind = _common_kind(values, classes)
    if kind == "a list":
        lists, nulls = nested.without_nulls(values, ()) if has_nulls else (values, None)
        return nested.lists(lists, to_array, nulls)
    if kind == "a dict":
        records, nulls = nested.without_nulls(values, {}) if has_nulls else (values, None)
        return _structs(records, nulls)
    dtype = _FIXED_TYPES.get(kind) or _type_for(kind, values, classes)
    try:
        return declared.unchecked_array(values, dtype)
    except declared.REFUSALS:  # such as a number out of range
        culprit = next((value for value in values if declared.is_refused(value, dtype)), values)
        raise ConversionError(f"{_describe(culprit)} does not fit {dtypes.name(dtype)}") from None


def _convert_plain_class(values: list[Any]) -> pa.Array | None:
    """Convert a column of one common built-in class without a Python loop, or return None."""
    first = type(next((value for value in values if value is not None), None))
    try:
        if first in _STRICT_LISTS:
            annotation, dtype = _STRICT_LISTS[first]
            msgspec.convert(values, annotation, builtin_types=(bytes, dt.date))
            return declared.unchecked_array(values, dtype)
        if first is float:
            array = pa.array(values, F64)
            return None if _hides_bool(array, values) else array
        if first is str:
            array = pa.array(values)  # given the type, Arrow would take bytes for text
            return array if type(array) is pa.StringArray else None
        return pa.array(values, BOOL) if first is bool else None
    except declared.REFUSALS:
        return None


def _hides_bool(floats: pa.Array, values: list[Any]) -> bool:
    """Return whether Arrow converted a bool to a float. Only a 0.0 or a 1.0 can have been one."""
    if len(values) > _SHORT_COLUMN:
        numbers = arrays.numbers(floats, np.float64)
        suspects = np.flatnonzero(((numbers == 0) | (numbers == 1)) & arrays.is_valid(floats))
        if 4 * len(suspects) < len(values):
            values = [values[position] for position in suspects.tolist()]
    return bool in map(type, values)


def _classes_of(values: list[Any]) -> tuple[set[type], bool]:
    """Return the classes of the values that are not None, and whether any value is None."""
    classes = set(map(type, values))
    return classes - {NoneType}, NoneType in classes


def _convert_typed_values(values: list[Any], kind: type) -> pa.Array | None:
    """Convert Arrow or NumPy values that share a type to that type, or else return None."""
    if kind is np.ndarray or issubclass(kind, np.generic):
        own, *others = {value.dtype for value in values if value is not None}
        if others or own.hasobject:
            return None
    elif not issubclass(kind, pa.Scalar):
        return None
    try:
        return declared.unchecked_array(values)
    except declared.REFUSALS:
        return None


def _kind_of(cls: type) -> str:
    for kind, classes in _KINDS.items():
        if issubclass(cls, classes):
            return kind
    raise ConversionError(f"Arrow has no type for a value of the class {cls.__name__}")


def _common_kind(values: list[Any], classes: set[type]) -> str:
    """Return the one key of `_KINDS` that covers all the values, or raise `ConversionError`."""
    kinds = set(map(_kind_of, classes))
    if kinds in ({"an integer", "a float"}, {"an integer", "a decimal"}):
        kinds.remove("an integer")  # each integer converts exactly, or is refused later
    if len(kinds) > 1:
        raise _mixed_types_error(
            {_kind_of(type(value)): value for value in values if value is not None}
        )
    return kinds.pop()


def _type_for(kind: str, values: list[Any], classes: set[type]) -> DType:
    """Choose the type for a kind of value whose type depends on the values themselves."""
    present = [value for value in values if value is not None]
    if kind == "an integer":
        return U64 if max(present) > dtypes.bounds(I64)[1] else I64
    if kind == "a decimal":
        try:
            return pa.infer_type(list(map(decimal.Decimal, present)))
        except pa.ArrowException:
            raise ConversionError("no type holds a NaN decimal, or over 76 digits") from None
    if kind == "a time":
        if any(time.tzinfo for time in present):
            raise ConversionError("no type holds a time of day with a zone; use a datetime")
        return pa.time64("us")
    is_builtin = classes <= {dt.datetime, dt.timedelta}
    unit = "us" if is_builtin or not any(map(declared.nanoseconds, present)) else "ns"
    return pa.timestamp(unit, _zone_of(present)) if kind == "a datetime" else pa.duration(unit)


def _zone_of(times: list[dt.datetime]) -> str | None:
    """Return the zone of the first time. Times in other zones keep their instants."""
    naive = [time.tzinfo for time in times].count(None)
    if naive == len(times):
        return None
    if naive:
        raise _mixed_types_error(
            {"a zoned time" if t.tzinfo else "a time with no zone": t for t in times}
        )
    try:
        return str(pa.infer_type(times[:1]).tz)
    except pa.ArrowException:  # such as an offset with seconds
        return "UTC"


def _structs(records: list[Any], nulls: pa.Array | None) -> pa.Array:
    columns = {name: to_array(values) for name, values in by_field(records).items()}
    fields = [pa.field(name, column.type) for name, column in columns.items()]
    return nested.structs(list(columns.values()), fields, len(records), nulls)


def by_field(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Transpose records into a list of values for each field, with None where one is missing."""
    names: Iterable[str] = records[0]
    if len(set().union(*records)) > len(records[0]):
        names = dict.fromkeys(itertools.chain.from_iterable(records))
    for name in names:
        if not isinstance(name, str):
            raise ConversionError(f"the name of a field is text, not {_describe(name)}")
    return {name: [record.get(name) for record in records] for name in names}


def _describe(value: Any) -> str:
    is_time = isinstance(value, dt.date | dt.time | dt.timedelta)
    return str(value) if is_time else reprlib.repr(value)


def _mixed_types_error(examples: dict[str, Any]) -> ConversionError:
    listed = " and ".join(f"{kind} ({_describe(value)})" for kind, value in examples.items())
    return ConversionError(f"no one type holds {listed}; convert them to one")
