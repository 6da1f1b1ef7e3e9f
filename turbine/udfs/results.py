"""What a function returned, as an array of its declared type. Nothing is cut or coerced to fit."""

import dataclasses
import datetime as dt
import decimal
import functools
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, STR, DType
from turbine.functions.support import encodings

Fit = Callable[[Any], Any]

_REFUSALS = (pa.ArrowException, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Problem(NamedTuple):
    """Why a row has no result. The text follows the function's name."""

    text: str
    cause: BaseException | None = None

    @classmethod
    def raised(cls, error: BaseException) -> "Problem":
        return cls(f"raised {type(error).__name__}: {error}".removesuffix(": "), error)


class Results(NamedTuple):
    values: pa.Array
    problems: dict[int, Problem]  # by row; those rows are null


def from_python(values: list[Any], dtype: DType) -> Results:
    if _plain_kinds(dtype).issuperset(map(type, values)):
        try:
            return Results(_array(values, dtype), {})
        except _REFUSALS:
            pass
    fit, fitted, misfits = _nullable(dtype), [], []
    for row, value in enumerate(values):
        try:
            fitted.append(fit(value))
        except _REFUSALS:
            fitted.append(None)
            misfits.append(row)
    try:
        array = _array(fitted, dtype)
    except _REFUSALS:  # such as a number out of range, which only Arrow checks
        refused = {row for row, value in enumerate(fitted) if not _is_taken(value, dtype)}
        array = _array([None if row in refused else v for row, v in enumerate(fitted)], dtype)
        misfits += refused
    text = "returned {}, which does not fit " + dtypes.name(dtype).replace("{", "{{").replace(
        "}", "}}"
    )
    return Results(array, {row: Problem(text.format(reprlib.repr(values[row]))) for row in misfits})


def from_column(column: Any, rows: int, dtype: DType) -> Results:
    """The result of a function of whole columns. Raises `ValueError` if it is no such column."""
    if isinstance(column, pa.RecordBatch | pa.Table):
        column = column.to_struct_array()
    elif hasattr(column, "iloc") and hasattr(column, "columns"):
        column = pa.RecordBatch.from_pandas(column, preserve_index=False).to_struct_array()
    if isinstance(column, str | bytes | Mapping | Set | pa.Scalar) or not hasattr(
        column, "__len__"
    ):
        raise ValueError(f"returned a {type(column).__name__}, not a column")
    if len(column) != rows:
        raise ValueError(f"returned {len(column):,} values for {rows:,} rows")
    if isinstance(column, list | tuple):
        return from_python(list(column), dtype)
    if hasattr(column, "iloc") and column.dtype == object:
        return from_python(list(column.where(column.notna(), None)), dtype)
    values = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    values = arrays.join(values.chunks) if isinstance(values, pa.ChunkedArray) else values
    if values.type == dtype:
        return Results(values, {})
    kinds = [dtypes.logical(each) for each in (values.type, dtype)]
    if (
        kinds[0] == kinds[1]
        or (all(map(dtypes.is_number, kinds)) and kinds != [F64, F32])
        or all(map(dtypes.is_timestamp, kinds))
    ):
        try:
            return Results(
                encodings.plain(values).cast(dtype), {}
            )  # which refuses to lose anything
        except pa.ArrowException:
            pass
    return from_python(values.to_pylist(), dtype)


def _array(values: list[Any], dtype: DType) -> pa.Array:
    array = pa.array(values, dtype)
    return arrays.join(array.chunks) if isinstance(array, pa.ChunkedArray) else array


def _is_taken(value: Any, dtype: DType) -> bool:
    try:
        pa.array([value], dtype)
    except _REFUSALS:
        return False
    return True


@functools.lru_cache(maxsize=64)
def _plain_kinds(dtype: DType) -> set[type]:
    """The Python types that Arrow itself either converts exactly or refuses."""
    exact: dict[DType, list[type]] = {
        BOOL: [bool],
        F64: [float, int],
        STR: [str],
        BINARY: [bytes],
        DATE: [dt.date],
    }
    kinds: list[type] = [int] if dtypes.is_integer(dtype) else exact.get(dtypes.logical(dtype), [])
    is_datetime = dtypes.is_timestamp(dtype) and dtype.unit in ("us", "ns")
    return {type(None), *kinds, *[dt.datetime] * is_datetime}


def _require(condition: Any) -> None:
    if not condition:
        raise TypeError


def _nullable(dtype: DType) -> Fit:
    fit = _fitter(dtypes.logical(dtype))

    def fit_or_null(value: Any) -> Any:
        if isinstance(value, np.generic | pa.Scalar):
            value = _unwrapped(value)
        return (
            None if value is None or type(value).__name__ in ("NAType", "NaTType") else fit(value)
        )

    return fit_or_null


def _unwrapped(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pa.array(np.array([value]))[0]
    return value.as_py() if isinstance(value, pa.Scalar) else value.item()


def _fitter(dtype: DType) -> Fit:
    """A function that readies a value for Arrow, and raises if it is of another kind."""
    if pat.is_struct(dtype):
        return _struct_fitter(dtype)
    if pat.is_map(dtype):
        key, item = _fitter(dtypes.logical(dtype.key_type)), _nullable(dtype.item_type)
        return lambda pairs: [
            (key(k), item(v))
            for k, v in (pairs.items() if isinstance(pairs, Mapping) else _listed(pairs))
        ]
    if pat.is_list(dtype) or pat.is_large_list(dtype) or pat.is_fixed_size_list(dtype):
        item = _nullable(dtype.value_type)
        return lambda values: list(map(item, _listed(values)))
    if dtypes.is_number(dtype):
        return _integer if dtypes.is_integer(dtype) else lambda value: _float(value, dtype)
    kinds = next((kinds for test, kinds in _KINDS if test(dtype)), object)
    finest = 10**9 // dtypes.TICKS_PER_SECOND[getattr(dtype, "unit", "ns")]

    def fit(value: Any) -> Any:
        _require(
            isinstance(value, kinds) and not (dtype == DATE and isinstance(value, dt.datetime))
        )
        micros = getattr(value, "microsecond", getattr(value, "microseconds", 0))
        _require((1000 * micros + getattr(value, "nanosecond", 0)) % finest == 0)
        _require(not isinstance(value, dt.time) or value.tzinfo is None)
        return arrays.rescaled(value, dtype) if pat.is_decimal(dtype) else value

    return fit


_KINDS: list[tuple[Callable[[DType], bool], Any]] = [
    (pat.is_boolean, bool),
    (pat.is_string, str),
    (pat.is_binary, bytes | bytearray),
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
    _require(isinstance(value, int | float))
    with np.errstate(over="ignore"):
        nearest = float(np.float32(value)) if dtype == F32 else float(value)
    _require(
        nearest == value if isinstance(value, int) else math.isinf(nearest) == math.isinf(value)
    )
    return nearest


def _listed(values: Any) -> Iterable[Any]:
    _require(not isinstance(values, str | bytes | Mapping) and hasattr(values, "__len__"))
    return list(values)


def _struct_fitter(dtype: DType) -> Fit:
    fits = {field.name: _nullable(field.type) for field in dtype}

    def fit(value: Any) -> dict[str, Any]:
        if dataclasses.is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif hasattr(value, "_asdict"):
            value = value._asdict()
        elif not isinstance(value, Mapping):
            value = dict(zip(fits, _listed(value), strict=True))
        return {name: fits[name](item) for name, item in value.items()}

    return fit
