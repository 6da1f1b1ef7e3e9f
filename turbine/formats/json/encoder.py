"""Generates a JSON encoder for a schema, and encodes batches with it or by the general route."""

import functools
from dataclasses import replace

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, BOOL, DATE, STR, DType
from turbine.formats import row_encoder
from turbine.formats.json import writing
from turbine.formats.row_encoder import ColumnPlan, RowEncoder, converted, scalar
from turbine.native.codecs import steps
from turbine.runtime.program import Program

_OPERATIONS = {STR: steps.JSON_TEXT, BINARY: steps.JSON_BASE64, BOOL: steps.JSON_BOOLEAN}
_WIDE_TEXT, _MESSAGES = dtypes.WIDE[STR], dtypes.WIDE[BINARY]
_MAX_DECIMAL_SCALE = 6  # past this, the general route writes small values with an exponent
_MIN_ROWS_TO_CHECK = 200  # for fewer, the general route is quick and waits for no kernel
_MAY_CHANGE = Program(
    fn.if_null(fn.try_(fn.json_extract("json", "$")) != fn.col("json"), fn.is_not_null("json"))
    | fn.contains("json", "NaN")
    | fn.contains("json", "Infinity")
)


def json_messages(batch: pa.RecordBatch, ending: bytes = b"") -> pa.LargeBinaryArray:
    """Encode each row of a batch as a JSON object, with `ending` after it."""
    encoder = encoder_for(batch.schema, ending) if row_encoder.is_worthwhile(batch) else None
    messages = encoder and encoder(batch)
    if messages is None:
        rows = writing.json_rows(batch)
        messages = pa.array([row + ending for row in rows] if ending else rows, _MESSAGES)
    return messages


def json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    """Encode a batch as JSON Lines."""
    lines = json_messages(batch, b"\n")
    return lines.buffers()[2][: arrays.byte_count(lines)]


@functools.lru_cache(maxsize=64)
def encoder_for(schema: pa.Schema, ending: bytes = b"") -> RowEncoder | None:
    """Return the encoder for a schema, or None if only the general route can deal with it."""
    if not schema.names or _repeats_a_name(schema):
        return None
    try:
        row = _object(schema, is_nested=False)
        return RowEncoder(replace(row, suffix=row.suffix + ending))
    except RecursionError:
        return None


@functools.lru_cache(maxsize=64)
def value_encoder_for(dtype: DType) -> RowEncoder | None:
    """Return the encoder that writes a batch's only column as bare values, and not as objects."""
    try:
        value = _member(b"", dtype, is_nested=False).reading(0, dtype)
        return RowEncoder(ColumnPlan(steps.CONSTANT, children=[value]))
    except RecursionError:
        return None


def _repeats_a_name(fields: pa.Schema | pa.StructType) -> bool:
    return len(set(fields.names)) < len(fields.names)


def _member(label: bytes, dtype: DType, is_nested: bool = True) -> ColumnPlan:
    """Plan a value that comes after a label, such as its name, and that may be null."""
    return _value(dtype, is_nested).labelled(label, label + b"null")


def _object(fields: pa.Schema | pa.StructType, is_nested: bool) -> ColumnPlan:
    members = []
    for number, field in enumerate(fields):
        label = (b"," if number else b"") + writing.json_text(field.name) + b":"
        members.append(_member(label, field.type, is_nested).reading(number, field.type))
    return ColumnPlan(steps.CONSTANT, prefix=b"{", children=members, suffix=b"}")


def _value(dtype: DType, is_nested: bool) -> ColumnPlan:
    if pat.is_struct(dtype) and not _repeats_a_name(dtype):
        return _object(dtype, is_nested=True)
    if arrays.is_list(dtype):
        items = row_encoder.list_of(dtype, _member(b"", dtype.value_type))
        return replace(items, prefix=b"[", separator=b",", suffix=b"]")
    if pat.is_map(dtype) and _is_plain_text(dtype.key_type):
        key, item = scalar(steps.JSON_TEXT, dtype.key_type), _member(b":", dtype.item_type)
        entry = ColumnPlan(steps.CONSTANT, children=[key, item.reading(1, dtype.item_type)])
        return replace(row_encoder.list_of(dtype, entry), prefix=b"{", separator=b",", suffix=b"}")
    if dtype == dtypes.JSON:
        return converted(scalar(steps.COPY_BYTES, _MESSAGES, -1), _on_one_line)
    # The general route encodes the values of any other type, and the step copies them.
    general = functools.partial(writing.json_values, is_nested=is_nested)
    return _scalar(dtype, is_nested) or converted(scalar(steps.COPY_BYTES, _MESSAGES, -1), general)


def _on_one_line(column: pa.Array) -> pa.Array:
    """Return `json` values as they are written. Those that the functions make need no change."""
    if len(column) >= _MIN_ROWS_TO_CHECK:
        changed = _MAY_CHANGE(pa.RecordBatch.from_arrays([column.storage], ["json"]))
        if not changed.true_count:
            return arrays.wide(column.storage).view(_MESSAGES)
    return writing.json_values(column, is_nested=False)


def _is_plain_text(dtype: DType) -> bool:
    """Return whether a type is text in some encoding, and not `json`."""
    return dtypes.logical(dtype) == STR and str(dtypes.JSON) not in str(dtype)


def _scalar(dtype: DType, is_nested: bool) -> ColumnPlan | None:
    """Plan a value that native code can write, or else return None."""
    logical = dtypes.logical(dtype)
    if logical == STR and not _is_plain_text(dtype):
        return None
    if logical in tuple(_OPERATIONS):
        return scalar(_OPERATIONS[logical], dtype)
    if dtypes.is_number(logical):
        return scalar(steps.JSON_FLOAT if dtypes.is_float(logical) else steps.JSON_INTEGER, dtype)
    if logical == DATE:
        return scalar(steps.JSON_DATE, dtype)
    if dtypes.is_timestamp(logical):
        return _timestamp(dtype, is_nested)
    if not pat.is_decimal(logical):
        return None
    if logical.precision <= dtypes.MAX_DIGITS and 0 <= logical.scale <= _MAX_DECIMAL_SCALE:
        return scalar(steps.JSON_DECIMAL, dtype, logical.scale)
    return converted(scalar(steps.JSON_TEXT, _WIDE_TEXT), _decimals_as_text)


def _decimals_as_text(column: pa.Array) -> pa.Array:
    return encodings.plain(column).cast(_WIDE_TEXT)


def _timestamp(dtype: DType, is_nested: bool) -> ColumnPlan | None:
    """Plan a timestamp. A column of them is written as `cast` does, and others as msgspec does."""
    logical = dtypes.logical(dtype)
    ticks, is_utc = dtypes.TICKS_PER_SECOND[logical.unit], logical.tz == "UTC"
    is_simple = is_utc or logical.tz is None
    if is_nested:
        flags = steps.MICROSECONDS | (steps.ENDS_IN_Z if is_utc else 0)
        is_native = is_simple and logical.unit != "ns"
        return scalar(steps.JSON_TIMESTAMP, dtype, ticks, flags) if is_native else None
    if is_simple:
        return scalar(steps.JSON_TIMESTAMP, dtype, ticks, steps.ENDS_IN_OFFSET if is_utc else 0)
    return converted(scalar(steps.JSON_TEXT, _WIDE_TEXT), _times_as_text)


def _times_as_text(column: pa.Array) -> pa.Array:
    return arrays.wide(writing.in_iso_8601(column))
