"""Writes Arrow rows as JSON objects. NaN is null, times are ISO 8601, and bytes are Base64.

This is the general route, through msgspec. It defines the bytes that `encoder` must also give.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import STR, DType
from turbine.errors import ComputeError, ExpressionError, TurbineError
from turbine.formats.json import parsing
from turbine.runtime.program import Program

_ISO_8601 = Program(fn.replace(fn.cast("time", "str"), " ", "T"))
_NANOS = pa.time64("ns")


class NoJsonError(TurbineError):
    """Some row has a value that JSON cannot hold."""


def _encode_other(value: Any) -> Any:
    """Encode what msgspec cannot: the nanosecond times that Arrow returns as pandas' types."""
    if not hasattr(value, "isoformat"):
        raise TypeError(f"JSON has no form for a {type(value).__name__}")
    return value.isoformat()


_ENCODER = msgspec.json.Encoder(enc_hook=_encode_other)


def is_valid_struct_field(name: str) -> bool:
    """Return whether a msgspec struct can have a field of this name."""
    return not re.search(r'["\\\x00-\x1f]', name)


@functools.lru_cache(maxsize=64)
def _row_type(names: tuple[str, ...]) -> Any:
    """Return a function from a row's values to a record that msgspec encodes as an object."""
    if not names:
        raise ExpressionError("rows with no columns cannot be written as JSON")
    if len(set(names)) < len(names):
        raise ExpressionError(f"two of the columns {list(names)} have one name")
    if not all(map(is_valid_struct_field, names)):
        return lambda *row: dict(zip(names, row, strict=True))
    fields = {f"f{number}": name for number, name in enumerate(names)}
    return msgspec.defstruct("Row", list(fields), rename=fields, gc=False)


def in_iso_8601(times: pa.Array) -> pa.Array:
    """Convert dates or timestamps to text."""
    return _ISO_8601(pa.record_batch({"time": times}))


def _values(column: pa.Array) -> Sequence[Any]:
    """Convert a column to Python values that msgspec can encode."""
    if dtypes.is_time(dtypes.logical(column.type)):
        column = in_iso_8601(column)
    if "time64[ns]" in str(column.type):  # Python's times end at microseconds
        column = encodings.plain(column)
        column = column.cast(arrays.with_leaves(column.type, lambda t: STR if t == _NANOS else t))
    values = encodings.to_objects(column)
    return list(map(embed, values)) if (embed := _embedder(column.type)) else values


def _embedder(dtype: DType) -> Callable[[Any], Any] | None:
    """Return a function that marks a value's `json` parts as raw, or None if there are none."""
    if dtypes.is_json(dtype):
        return _embedded
    if pat.is_dictionary(dtype) or pat.is_run_end_encoded(dtype):
        return _embedder(dtype.value_type)
    if pat.is_map(dtype):
        if item := _embedder(dtype.item_type):
            return lambda value: value and {key: item(v) for key, v in value.items()}
    elif pat.is_struct(dtype):
        if fields := {f.name: embed for f in dtype if (embed := _embedder(f.type))}:
            return lambda value: value and value | {n: fields[n](value[n]) for n in fields}
    elif hasattr(dtype, "value_field") and (element := _embedder(dtype.value_type)):
        # Any kind of list.
        return lambda value: value and list(map(element, value))
    return None


def _embedded(text: str | None) -> msgspec.Raw | None:
    return None if text is None else msgspec.Raw(parsing.on_one_line(text))


def json_rows(batch: pa.RecordBatch) -> list[bytes]:
    """Encode each row of a batch as a JSON object."""
    row_type = _row_type(tuple(batch.schema.names))
    try:
        rows: Iterable[Any] = map(row_type, *map(_values, batch.columns))
        return list(map(_ENCODER.encode, rows))
    except (ComputeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise NoJsonError(f"cannot write these rows as JSON: {error}") from None


def json_text(text: str) -> bytes:
    """Encode text as a JSON string."""
    return _ENCODER.encode(text)


def json_values(column: pa.Array, is_nested: bool) -> pa.LargeBinaryArray:
    """Encode each value that is not null, as it is written in a row or else in a nested value."""
    if is_nested:
        values = [each["v"] for each in _values(pa.StructArray.from_arrays([column], ["v"]))]
    else:
        values = list(_values(column))
    encode = _ENCODER.encode
    return pa.array([None if v is None else encode(v) for v in values], pa.large_binary())


def as_lines(messages: pa.LargeBinaryArray, ending: bytes = b"\n") -> pa.Buffer:
    """Return the bytes of some messages, with `ending` after each."""
    suffix, separator = (pa.scalar(each, messages.type) for each in (ending, b""))
    lines = pc.binary_join_element_wise(messages, suffix, separator)
    return lines.buffers()[2][: arrays.byte_count(lines)]
