"""Writes CSV that the reader can read back without guessing."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.formats.csv.layout import SEPARATORS
from turbine.formats.files import FileError
from turbine.runtime.program import Program

_AS_TEXT = Program(fn.cast("cell", "str"))
_TEXT = pa.large_string()  # the lines of one batch may exceed 2 GB
_ROWS_AT_A_TIME = 1 << 16


def write_csv(
    sink: BinaryIO,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    separator: str = ",",
    header: bool = True,
) -> None:
    """Write batches as CSV, quoting only the cells that need it."""
    if not len(schema):
        raise FileError("rows with no columns cannot be written as CSV")
    # Quote every common separator wherever the reader could mistake it for this file's.
    quoted_in_names = separator + SEPARATORS
    quoted_in_cells = quoted_in_names if len(schema) == 1 or not header else separator
    names = [_quoted(pa.array([name], _TEXT), quoted_in_names) for name in schema.names]
    # The header waits for the first batch, so that a run which fails at once prints nothing.
    pending = _lines(names, separator) if header else b""
    null_row = _null_row(schema, separator)
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_A_TIME):
            columns = batch.slice(start, _ROWS_AT_A_TIME).columns
            cells = [_quoted(as_text(column), quoted_in_cells) for column in columns]
            sink.write(pending)
            sink.write(_lines(cells, separator, null_row))
            pending = b""
    sink.write(pending)


def _null_row(schema: pa.Schema, separator: str) -> str:
    """Return the line for a row of nulls. It has quotes, since bare separators would be skipped."""
    is_lone_text = len(schema) == 1 and dtypes.logical(schema.types[0]) == dtypes.STR
    return "" if is_lone_text else '""' + separator * (len(schema) - 1)


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, _TEXT)


def _quoted(cells: pa.Array, separators: str) -> pa.Array:
    """Quote the cells that are empty, start with white space or hold a special character."""
    special = "".join(rf"\x{ord(character):02x}" for character in f'"\r\n{separators}')
    needs_quotes = pc.match_substring_regex(cells, f"[{special}]|^[ \t\ufeff]|^$")
    if not needs_quotes.true_count:
        return cells
    doubled = pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(_text('"'), doubled, _text('"'), _text(""))
    return pc.if_else(needs_quotes, quoted, cells)


def _lines(columns: Sequence[pa.Array], separator: str, null_row: str = "") -> pa.Buffer:
    """Join columns of text into CSV lines. `null_row` is the line for a row of only nulls."""
    rows = pc.binary_join_element_wise(*columns, _text(separator), null_handling="replace")
    if all(column.null_count for column in columns):
        is_empty = pc.equal(rows, separator * (len(columns) - 1))
        rows = pc.if_else(is_empty, _text(null_row), rows)
    ended = pa.concat_arrays([rows, pa.array([""], _TEXT)])
    whole = pa.LargeListArray.from_arrays([0, len(ended)], ended)
    return pc.binary_join(whole, _text("\n"))[0].as_buffer()


def as_text(values: pa.Array) -> pa.Array:
    """Convert a column to the text that a person or a CSV reader would expect."""
    dtype = dtypes.logical(values.type)
    if dtypes.is_native(dtype) or dtype in (dtypes.STR, dtypes.INTERVAL) or pat.is_decimal(dtype):
        return _AS_TEXT(pa.record_batch({"cell": values})).cast(_TEXT)
    try:
        items = list(map(_json_ready, values.to_pylist()))
    except (OverflowError, ValueError) as error:
        raise FileError(f"cannot write {values.type} as text ({error}); use Parquet") from None
    texts = [v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in items]
    return pa.array(texts, _TEXT)


def _json_ready(value: Any) -> Any:
    """Convert a value to what JSON can hold: bytes become hex, and NaN and infinity null."""
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, int | str) else str(value)
