"""The fast path of type inference, for text that is written as programs write values.

It gives what the general route in `inference` would, or else declines. Each chunk of a column is
converted as it is read, and the shapes that all the chunks share give the column's type.
"""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DType
from turbine.formats.source import WrongGuessError
from turbine.native import interop
from turbine.native.files import shapes as native
from turbine.native.files.shapes import BOOLEAN, DATE, FLOAT, GROUPED, INTEGER, TIMESTAMP, ZONED
from turbine.native.numbers.floats import float_kind

# The type for each shape. Text that has several shapes takes the first.
_TYPES = {
    BOOLEAN: pa.bool_(),
    INTEGER: pa.int64(),
    FLOAT: pa.float64(),
    DATE: pa.date32(),
    TIMESTAMP: pa.timestamp("us"),
    ZONED: pa.timestamp("us", "UTC"),
}
TIMES = DATE | TIMESTAMP | ZONED
ALL_SHAPES = BOOLEAN | INTEGER | FLOAT | GROUPED | TIMES


class PlainChunk(NamedTuple):
    """A chunk of text, with the shapes that all its values have."""

    text: pa.Array
    shapes: int
    values: pa.Array | None = None  # the converted text, unless it has no shape or no value


def type_for(shapes: int) -> DType | None:
    """Return the type that text with these shapes is inferred to have, if it has any."""
    return next((dtype for shape, dtype in _TYPES.items() if shapes & shape), None)


def shape_for(declared: DType) -> int:
    """Return the shape from which Arrow's safe cast gives a declared type, or 0 if none does."""
    if dtypes.is_integer(declared):
        return INTEGER
    if dtypes.is_timestamp(declared):
        return ZONED if declared.tz else TIMESTAMP
    return next((shape for shape, dtype in _TYPES.items() if dtype == declared), 0)


def convert(text: pa.Array, shapes: int, missing: tuple[str, ...]) -> PlainChunk:
    """Convert text that has any of these shapes. The `missing` texts become null."""
    if not shapes:
        return PlainChunk(text, 0)
    validity, markers = interop.allocate(len(text), 1), _markers(missing)
    shapes = native.find_shapes(validity.address, interop.describe(text), shapes, markers.address)
    if (dtype := type_for(shapes)) is None:
        return PlainChunk(text, 0)
    whole = pa.concat_arrays([text]) if text.offset else text
    cells = pa.Array.from_buffers(text.type, len(text), [validity, *whole.buffers()[1:]])
    if cells.null_count == len(cells):
        return PlainChunk(text, shapes)
    with contextlib.suppress(pa.ArrowInvalid):  # such as 31 February
        if (values := _parse(cells, dtype)) is not None:
            return PlainChunk(text, shapes, values)
    return PlainChunk(text, 0)


def values_as(chunk: PlainChunk, dtype: DType) -> pa.Array:
    """Return a chunk in the type that was guessed for its column, or raise if it may not fit."""
    if not chunk.shapes & shape_for(dtype):
        raise WrongGuessError
    return widen(chunk.text if chunk.values is None else chunk.values, dtype)


def widen(values: pa.Array, dtype: DType) -> pa.Array:
    """Give a chunk's values the type of their column. Text stands for a chunk with no value."""
    if values.type == dtypes.STR:
        return pa.nulls(len(values), dtype)
    return values if values.type == dtype else values.cast(dtype)


def _parse(cells: pa.Array, dtype: DType) -> pa.Array | None:
    if not dtypes.is_number(dtype):
        return cells.cast(dtype)
    values, is_float = interop.allocate(len(cells), 64), dtypes.is_float(dtype)
    if not native.parse_numbers(values.address, interop.describe(cells), is_float, float_kind(8)):
        return None
    validity = cells.buffers()[0] if cells.null_count else None
    return pa.Array.from_buffers(dtype, len(cells), [validity, values], cells.null_count)


@functools.cache
def _markers(missing: tuple[str, ...]) -> pa.Buffer:
    """Return the texts for missing values as the table that `find_shapes` takes."""
    words = [int.from_bytes(text.encode(), "little") | (len(text) << 56) for text in missing]
    return pa.py_buffer(np.array([len(words), *words], np.int64))
