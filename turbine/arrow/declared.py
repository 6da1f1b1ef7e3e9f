"""Converts Python's values to an array of a given type, without truncating or coercing any."""

import dataclasses
import datetime as dt
import decimal
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, STR, DType

# A check prepares a value for Arrow. It raises one of `REFUSALS` if Arrow would change the value.
_Check = Callable[[Any], Any]

# The exceptions that mean that a type cannot hold a value.
REFUSALS = (pa.ArrowException, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_NULLS = ("NAType", "NaTType", "MaskedConstant")  # the classes of pandas' and NumPy's nulls


def to_array(values: list[Any], dtype: DType) -> tuple[pa.Array, list[int]]:
    """Return the array, and the positions of the values that the type cannot hold.

    The array is null at those positions.
    """
    if _exact_classes(dtype).issuperset(map(type, values)):
        try:
            return unchecked_array(values, dtype), []
        except REFUSALS:
            pass
    check, ready, refused = _nullable_check(dtype), [], []
    for position, value in enumerate(values):
        try:
            ready.append(check(value))
        except REFUSALS:
            ready.append(None)
            refused.append(position)
    try:
        return unchecked_array(ready, dtype), refused
    except REFUSALS:  # such as a number out of range, which only Arrow checks
        for position, value in enumerate(ready):
            if is_refused(value, dtype):
                ready[position] = None
                refused.append(position)
    return unchecked_array(ready, dtype), sorted(refused)


def is_refused(value: Any, dtype: DType) -> bool:
    """Return whether Arrow itself refuses to convert a value to a type."""
    try:
        unchecked_array([value], dtype)
    except REFUSALS:
        return True
    return False


def unchecked_array(values: Any, dtype: DType | None = None) -> pa.Array:
    """Convert with Arrow's own rules, to one array even if there is over 2 GiB of text."""
    if dtype is not None and dtype.num_fields and arrays.has_extension(dtype):
        return arrays.nested_extensions(values, dtype)
    array = pa.array(values, dtype)
    return arrays.join(array.chunks) if isinstance(array, pa.ChunkedArray) else array


@functools.lru_cache(maxsize=256)
def is_foreign(cls: type) -> bool:
    """Return whether a class is a NumPy or Arrow scalar, or a null of pandas or `numpy.ma`."""
    return issubclass(cls, np.generic | pa.Scalar) or cls.__name__ in _NULLS


def builtin(value: Any) -> Any:
    """Convert a value of a class that `is_foreign` to the equivalent built-in Python value."""
    cls: type = type(value)
    if not is_foreign(cls):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        is_coarse = np.datetime_data(value.dtype)[0] in ("h", "m")  # units that Arrow lacks
        value = pa.array(np.array([value], f"{value.dtype.kind}8[s]" if is_coarse else None))[0]
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.item() if isinstance(value, np.generic) else None


def nanoseconds(value: Any) -> int:
    """Return the nanoseconds that a pandas `Timestamp` or `Timedelta` has beyond microseconds."""
    return getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))


@functools.lru_cache(maxsize=64)
def _exact_classes(dtype: DType) -> set[type]:
    """Return the classes whose values Arrow either converts exactly to a type, or refuses."""
    exact: dict[DType, list[type]] = {
        BOOL: [bool],
        F64: [float, int],
        STR: [str],
        BINARY: [bytes],
        DATE: [dt.date],
    }
    if dtypes.is_integer(dtype):
        return {type(None), int}
    if dtypes.is_timestamp(dtype) and dtype.unit in ("us", "ns"):
        return {type(None), dt.datetime}
    return {type(None), *exact.get(dtypes.logical(dtype), [])}


def _require(condition: Any) -> None:
    if not condition:
        raise TypeError


def _nullable_check(dtype: DType) -> _Check:
    """Return the check for a type, extended to accept nulls and foreign scalars."""
    check = _check_for(dtypes.logical(dtype))

    def check_or_null(value: Any) -> Any:
        value = builtin(value)
        return None if value is None else check(value)

    return check_or_null


def _check_for(dtype: DType) -> _Check:
    if pat.is_struct(dtype):
        return _struct_check(dtype)
    if pat.is_map(dtype):
        key, item = _check_for(dtypes.logical(dtype.key_type)), _nullable_check(dtype.item_type)
        return lambda pairs: [
            (key(k), item(v))
            for k, v in (pairs.items() if isinstance(pairs, Mapping) else _as_list(pairs))
        ]
    if arrays.is_list(dtype):
        item = _nullable_check(dtype.value_type)
        return lambda values: list(map(item, _as_list(values)))
    if dtypes.is_number(dtype):
        return _integer if dtypes.is_integer(dtype) else lambda value: _float(value, dtype)
    classes = next((classes for test, classes in _CLASSES if test(dtype)), object)
    nanoseconds_per_tick = 10**9 // dtypes.TICKS_PER_SECOND[getattr(dtype, "unit", "ns")]
    is_date, is_decimal = dtype == DATE, pat.is_decimal(dtype)

    def check(value: Any) -> Any:
        _require(isinstance(value, classes) and not (is_date and isinstance(value, dt.datetime)))
        micros = getattr(value, "microsecond", getattr(value, "microseconds", 0))
        _require((1000 * micros + nanoseconds(value)) % nanoseconds_per_tick == 0)
        _require(not isinstance(value, dt.time) or value.tzinfo is None)
        return arrays.rescale_decimal(value, dtype) if is_decimal else value

    return check


# For each test of an Arrow type, the Python classes whose values such a type accepts.
_CLASSES: list[tuple[Callable[[DType], bool], Any]] = [
    (pat.is_boolean, bool),
    (pat.is_string, str),
    (pat.is_binary, bytes | bytearray | memoryview),
    (pat.is_timestamp, dt.datetime),
    (pat.is_date, dt.date),
    (pat.is_time, dt.time),
    (pat.is_duration, dt.timedelta),
    (pat.is_decimal, decimal.Decimal | int),
]


def _integer(value: Any) -> int:
    _require(isinstance(value, int) or (isinstance(value, float) and value.is_integer()))
    return int(value)


def _float(value: Any, dtype: DType) -> float:
    """Convert a number to a float type.

    An integer must stay exact. A float may be rounded to an f32, but not to infinity.
    """
    _require(isinstance(value, int | float))
    nearest = float(value)
    if dtype == F32:
        with np.errstate(over="ignore"):
            nearest = float(np.float32(value))
    _require(
        nearest == value if isinstance(value, int) else math.isinf(nearest) == math.isinf(value)
    )
    return nearest


def _as_list(values: Any) -> Iterable[Any]:
    _require(not isinstance(values, str | bytes | Mapping) and hasattr(values, "__len__"))
    return list(values)


def _struct_check(dtype: DType) -> _Check:
    """Return the check for a struct, given as a dataclass, named tuple, mapping or sequence."""
    checks = {field.name: _nullable_check(field.type) for field in dtype}

    def check(value: Any) -> dict[str, Any]:
        if dataclasses.is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif hasattr(value, "_asdict"):
            value = value._asdict()
        elif not isinstance(value, Mapping):
            value = dict(zip(checks, _as_list(value), strict=True))
        return {name: checks[name](item) for name, item in value.items()}

    return check
