"""Rows as Avro messages, in the latest schema of the topic's subject."""

import contextlib
import io
import json
import re
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
from fastavro.validation import ValidationError, validate
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import F64, NULL, STR, DType
from turbine.errors import ExpressionError
from turbine.functions.support import encodings
from turbine.streaming.avro_input import exactly
from turbine.streaming.avro_registry import HEADER, LOGICAL, PRIMITIVES, Registered, Registry
from turbine.streaming.failures import UnwritableError

_AVRO: dict[DType, Any] = {dtype: name for name, dtype in PRIMITIVES.items()} | {
    dtype: {"type": kind, "logicalType": logical} for (kind, logical), dtype in LOGICAL.items()
}
_MISFITS = (ArithmeticError, KeyError, TypeError, ValueError, ValidationError, pa.ArrowException)


class AvroEncoder:
    """It registers a new version for a column that the schema lacks, or that has turned float."""

    def __init__(self, registry: Registry, subject: str) -> None:
        self._registry, self._subject = registry, subject
        self._writer: Registered | None = None
        self._fitted: pa.Schema | None = None

    def __call__(self, batch: pa.RecordBatch) -> list[bytes]:
        if len(set(batch.schema.names)) < max(1, batch.num_columns):
            raise ExpressionError(f"a record needs distinct columns, not {batch.schema.names}")
        schema = pa.schema((field.name, _writable(field.type)) for field in batch.schema)
        if self._writer is None or schema != self._fitted:
            self._writer, self._fitted = self._fit(schema), schema
        writer = self._writer
        fields = {field["name"]: field for field in writer.parsed["fields"]}
        try:
            columns = {
                field.name: _values(column, field.type, writer, fields[field.name])
                for field, column in zip(schema, batch.columns, strict=True)
                if field.name in fields  # the others are all null
            }
            rows = zip(*columns.values(), strict=True) if columns else [()] * len(batch)
            return [_message(writer, dict(zip(columns, row, strict=True))) for row in rows]
        except _MISFITS as error:
            raise UnwritableError(
                f"cannot write these rows in schema {writer.id} of {self._subject!r}: {error}"
            ) from None

    def _fit(self, schema: pa.Schema) -> Registered:
        if self._writer and _evolved(self._writer, schema) is None:
            return self._writer
        latest = self._registry.latest(self._subject)  # another worker may have got there first
        definition = _evolved(latest, schema)
        if latest and definition is None:
            return latest
        return self._registry.register(self._subject, definition, latest)


def _values(column: pa.Array, dtype: DType, writer: Registered, field: Any) -> list[Any]:
    column = encodings.plain(column)
    if not pat.is_large_string(column.type):
        column = column.cast(dtype)
    with contextlib.suppress(ExpressionError):  # a union of several has no one type to check
        _check_digits(column, writer.field_type(field))
    return encodings.to_objects(column)


def _check_digits(column: pa.Array, held: DType) -> None:
    """fastavro would round a number or a time to what the schema holds."""
    if pat.is_struct(column.type) and pat.is_struct(held):
        for name in set(column.type.names) & set(held.names):
            _check_digits(pc.struct_field(column, [name]), held.field(name).type)
    elif pat.is_map(column.type) and pat.is_map(held):
        _check_digits(column.items, held.item_type)
    elif pat.is_list(column.type) and pat.is_list(held):
        _check_digits(column.flatten(), held.value_type)
    elif pat.is_floating(held) or pat.is_temporal(held):
        exactly(column, held)


def _message(writer: Registered, record: dict[str, Any]) -> bytes:
    validate(record, writer.parsed)  # or 2.5 might be written as 2
    stream = io.BytesIO()
    stream.write(HEADER.pack(0, writer.id))
    fastavro.schemaless_writer(stream, writer.parsed, record, strict_allow_default=True)
    return stream.getvalue()


def _evolved(current: Registered | None, schema: pa.Schema) -> dict[str, Any] | None:
    """A definition with room for some columns, or None if the present one has that."""
    before = json.loads(current.schema.schema_str) if current else None
    if before is not None and not (isinstance(before, dict) and "fields" in before):
        raise ExpressionError(f"rows need the schema of an Avro record, not {before!r}")
    definition = before or {"type": "record", "name": "Row", "fields": []}
    fields = {field["name"]: field for field in definition["fields"]}
    for column in schema:
        if column.name not in fields and column.type != NULL:
            fields[column.name] = _field(column, definition["name"].rpartition(".")[2])
        elif pat.is_floating(column.type) and fields[column.name]["type"] == ["null", "long"]:
            fields[column.name] = fields[column.name] | {"type": ["null", _AVRO[F64]]}
    after = definition | {"fields": list(fields.values())}
    return None if after == before else after


def _writable(dtype: DType) -> DType:
    """The nearest type that Avro has."""
    if pat.is_struct(dtype):
        return pa.struct((field.name, _writable(field.type)) for field in dtype)
    if pat.is_map(dtype):
        return pa.map_(STR, _writable(dtype.item_type))
    if pat.is_list(dtype) or pat.is_large_list(dtype) or pat.is_fixed_size_list(dtype):
        return pa.list_(_writable(dtype.value_type))
    dtype = dtypes.logical(dtype)
    if pat.is_integer(dtype) and dtype not in _AVRO:
        return pa.int32() if dtype.bit_width < 32 else pa.int64()
    if pat.is_timestamp(dtype):
        return pa.timestamp("ms" if dtype.unit in ("s", "ms") else "us", dtype.tz and "UTC")
    if pat.is_time(dtype):
        return pa.time32("ms") if pat.is_time32(dtype) else pa.time64("us")
    return dtype


def _field(field: pa.Field, record: str) -> dict[str, Any]:
    if not re.fullmatch(r"[A-Za-z_]\w*", field.name, re.ASCII):
        raise ExpressionError(
            f"Avro has no field named {field.name!r}; use letters, digits and underscores"
        )
    name = f"{record}_{len(field.name)}{field.name}"  # each nested record needs its own
    return {"name": field.name, "type": _optional(field.type, name), "default": None}


def _optional(dtype: DType, name: str) -> Any:
    if dtype == NULL:
        return "null"
    if pat.is_struct(dtype):
        kind = {"type": "record", "name": name, "fields": [_field(f, name) for f in dtype]}
    elif pat.is_map(dtype):
        kind = {"type": "map", "values": _optional(dtype.item_type, name)}
    elif pat.is_list(dtype):
        kind = {"type": "array", "items": _optional(dtype.value_type, name)}
    elif pat.is_decimal(dtype):
        kind = {"type": "bytes", "logicalType": "decimal"}
        kind |= {"precision": dtype.precision, "scale": dtype.scale}
    elif dtype in _AVRO:
        kind = _AVRO[dtype]
    else:
        raise ExpressionError(f"Avro has no type for {dtypes.name(dtype)}; cast it")
    return ["null", kind]
