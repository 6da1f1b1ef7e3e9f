"""Generates a native encoder for a batch's schema and a writer's schema.

It writes the same bytes as `writing` and fastavro do. Where the general route might refuse a value,
or choose another branch of a union for it, the encoder declines the batch.
"""

import functools
import io
from dataclasses import replace
from typing import Any

import fastavro
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, I32, STR, DType
from turbine.formats import row_encoder
from turbine.formats.avro import scalars, schema, writing
from turbine.formats.avro.schema import AvroField, AvroType
from turbine.formats.row_encoder import ColumnPlan, Convert, RowEncoder, constant, converted, scalar
from turbine.lazy import pc
from turbine.native.codecs import steps

_WIDE_TEXT, _WIDE_BYTES = dtypes.WIDE[STR], dtypes.WIDE[BINARY]
_ONLY_NULLS = ColumnPlan(steps.DECLINE)
_OPERATIONS = {
    **dict.fromkeys(("int", "long"), steps.AVRO_INTEGER),
    **dict.fromkeys(("float", "double"), steps.COPY_NUMBER),
    "boolean": steps.AVRO_BOOLEAN,
    "string": steps.AVRO_TEXT,
    "bytes": steps.AVRO_BYTES,
    "fixed": steps.COPY_BYTES,
}


def generate_encoder(columns: pa.Schema, record: AvroType, prefix: bytes) -> RowEncoder | None:
    """Return an encoder whose messages start with `prefix`, or None if the types are too deep."""
    try:
        return RowEncoder(_record(columns, record).labelled(prefix, None))
    except RecursionError:
        return None


def plain_bytes(value: Any, parsed: Any) -> bytes:
    """Encode a plain value with fastavro."""
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, parsed, value)
    return stream.getvalue()


def _value(dtype: DType, avro: AvroType) -> ColumnPlan:
    """Plan a column, in the first branch that the general route would try and that can hold it."""
    marks = {avro: b""}
    if avro.kind == "union":
        marks = {}
        for number, child in enumerate(avro.children):
            marks.setdefault(child, plain_bytes(number, "long"))
    null_text = next((mark for child, mark in marks.items() if child.kind == "null"), None)
    for branch in sorted(avro.branches, key=lambda each: writing.rank(each, dtypes.logical(dtype))):
        if plan := _branch(dtype, branch):
            return plan.labelled(marks[branch], null_text)
    return _ONLY_NULLS.labelled(b"", null_text)


def _branch(dtype: DType, avro: AvroType) -> ColumnPlan | None:
    """Plan the values that are not null, or return None if their type can never fit."""
    if avro.kind == "record":
        return _record(dtype, avro) if pat.is_struct(dtype) else None
    if avro.kind == "array" and arrays.is_list(dtype):
        return _blocks(dtype, _value(dtype.value_type, avro.children[0]))
    if avro.kind == "map" and pat.is_map(dtype):
        return _blocks(dtype, _entry(dtype, avro.children[0]))
    if avro.kind == "union" or (avro.kind == "map" and pat.is_struct(dtype)):
        return _ONLY_NULLS
    if avro.children:
        return None
    try:
        return _scalar(dtype, avro)
    except scalars.MISMATCHES as error:
        return None if isinstance(error, TypeError) else _ONLY_NULLS


def _record(columns: pa.Schema | pa.StructType, record: AvroType) -> ColumnPlan:
    numbers = {name: number for number, name in enumerate(columns.names)}
    if len(numbers) < len(columns):
        return _ONLY_NULLS
    members = []
    for name, field in record.fields.items():
        if name in numbers:
            dtype = columns.field(numbers[name]).type
            members.append(_value(dtype, field.type).reading(numbers[name], dtype))
        else:
            members.append(constant(_default_bytes(field)))
    for name, number in numbers.items():
        if name not in record.fields:
            members.append(_ONLY_NULLS.labelled(b"", b"").reading(number, columns[number].type))
    return ColumnPlan(steps.CONSTANT, children=members)


def _default_bytes(field: AvroField) -> bytes | None:
    """Encode the value of a field that has no column, or return None if it has no such value."""
    try:
        return plain_bytes(writing.absent_value(field), schema.for_fastavro(field.type))
    except scalars.MISMATCHES:
        return None


def _blocks(dtype: DType, item: ColumnPlan) -> ColumnPlan:
    """Plan an array or a map, which is one block of items and then an empty one."""
    return replace(row_encoder.list_of(dtype, item, steps.WRITES_COUNT), suffix=b"\0")


def _entry(dtype: DType, values: AvroType) -> ColumnPlan:
    key = scalar(steps.AVRO_TEXT, STR)
    if dtype.key_type != STR:
        key = converted(key, lambda keys: keys.cast(STR))
    item = _value(dtype.item_type, values).reading(1, dtype.item_type)
    return ColumnPlan(steps.CONSTANT, children=[key, item])


def _scalar(dtype: DType, avro: AvroType) -> ColumnPlan:
    """Plan a scalar. It raises `TypeError` if the column's type can never fit."""
    cast: Convert = functools.partial(_cast, avro)
    given, own = dtypes.logical(dtype), dtypes.logical(cast(pa.nulls(0, dtype)).type)
    if avro.kind == "enum":
        return converted(scalar(steps.AVRO_INTEGER, I32, 32), functools.partial(_indices, avro))
    if avro.kind == "fixed" and not scalars.has_usable_size(avro):
        return _ONLY_NULLS
    operation, size = _OPERATIONS[avro.kind], 0
    if avro.kind == "fixed":
        size = avro.definition["size"]
    detail = {"int": 32, "long": 64}.get(avro.kind, size)
    if pat.is_decimal128(own):
        operation = steps.AVRO_DECIMAL
    elif avro.kind in ("bytes", "fixed") and own != BINARY:
        stored = functools.partial(_stored_bytes, avro)
        return converted(scalar(operation, _WIDE_BYTES, detail), stored)
    if given == own or _has_same_counts(given, own):
        return scalar(operation, dtype, detail)
    return converted(scalar(operation, arrays.wide_type(own), detail), cast)


def _has_same_counts(given: DType, own: DType) -> bool:
    """Return whether a cast keeps the integers that are stored, if they are in range."""
    if dtypes.is_timestamp(given) and dtypes.is_timestamp(own):
        return bool(given.unit == own.unit)
    return bool(dtypes.is_integer(given) and dtypes.is_integer(own))


def _cast(avro: AvroType, column: pa.Array) -> pa.Array:
    return arrays.wide(encodings.plain(scalars.to_column_type(encodings.plain(column), avro)))


def _indices(enum: AvroType, column: pa.Array) -> pa.Array:
    symbols = _cast(enum, column)
    indices = pc.index_in(symbols, pa.array(enum.definition["symbols"], _WIDE_TEXT))
    if indices.null_count > symbols.null_count:
        raise ValueError("a value is not a symbol")
    return indices


def _stored_bytes(avro: AvroType, column: pa.Array) -> pa.Array:
    """Convert values to the bytes that Avro stores, one at a time, by the general route."""
    column = encodings.plain(column)
    stored = iter(scalars.to_values(column.drop_null(), avro))
    return pa.array([next(stored) if v else None for v in arrays.is_valid(column)], _WIDE_BYTES)
