"""Reads and writes a column of JSON values, for the JSON functions. A bad row gives null."""

import functools

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, STR, DType
from turbine.errors import TurbineError
from turbine.formats import row_encoder
from turbine.formats.json import encoder, writing
from turbine.formats.json.reader import JsonReader
from turbine.ir.values import keep_where
from turbine.runtime.program import Program

_WIDE_TEXT, _WIDE_BYTES = dtypes.WIDE[STR], dtypes.WIDE[BINARY]
_IN_OBJECT = Program(fn.concat(fn.lit('{"value":'), fn.col("json"), "}"))
_IS_NULL = Program(fn.trim("json", " \t\r\n") == "null")


@functools.lru_cache(maxsize=64)
def _idle_readers(dtype: DType) -> list[JsonReader]:
    """Return a pool, which grows to the number of threads that read this type at once."""
    return [_new_reader(dtype)]


def _new_reader(dtype: DType) -> JsonReader:
    return JsonReader(dtype if pat.is_struct(dtype) else pa.struct({"value": dtype}), others="skip")


def check_type(dtype: DType) -> None:
    """Raise an error if JSON cannot be read as a type."""
    _idle_readers(dtype)


def _as_batch(documents: pa.Array) -> pa.RecordBatch:
    """Return text or bytes as a batch of text. The programs here need no valid UTF-8."""
    text = documents.view(STR if documents.type in (STR, BINARY) else _WIDE_TEXT)
    return pa.RecordBatch.from_arrays([text], ["json"])


def are_null(documents: pa.Array) -> pa.Array:
    """Return whether each document is JSON's null."""
    return _IS_NULL(_as_batch(documents))


def read_values(documents: pa.Array, dtype: DType) -> pa.Array:
    """Convert documents to a type. Unless that is a struct, they must be known to be valid."""
    idle = _idle_readers(dtype)
    try:
        reader = idle.pop()
    except IndexError:
        reader = _new_reader(dtype)
    columns, kept, _ = reader.read(
        documents if pat.is_struct(dtype) else _IN_OBJECT(_as_batch(documents))
    )
    idle.append(reader)
    if pat.is_struct(dtype):
        values = pa.Array.from_buffers(dtype, len(kept), [None], children=list(columns.values()))
    else:
        values = encodings.plain(columns["value"])
    if len(kept) == len(documents):
        return values
    places = np.full(len(documents), -1)
    places[kept] = np.arange(len(kept))
    if not len(kept):
        return pa.nulls(len(documents), values.type)
    return encodings.take(values, arrays.from_numbers(np.maximum(places, 0), places >= 0))


def write_values(values: pa.Array) -> pa.Array:
    """Write each value as JSON text."""
    is_worthwhile = row_encoder.is_worthwhile(batch := pa.RecordBatch.from_arrays([values], [""]))
    encode = encoder.value_encoder_for(values.type) if is_worthwhile else None
    written = encode(batch) if encode else None
    texts = (_write_generally(values) if written is None else written).view(_WIDE_TEXT)
    return keep_where.call(values.is_valid(), texts) if values.null_count else texts


def _write_generally(values: pa.Array) -> pa.Array:
    """Write values by the general route, and find by halving any that it cannot write."""
    try:
        return writing.json_values(values, is_nested=False)
    except (TurbineError, ArithmeticError, KeyError, RecursionError, TypeError, ValueError):
        if len(values) <= 1:
            return pa.nulls(len(values), _WIDE_BYTES)
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return pa.concat_arrays(list(map(_write_generally, halves)))
