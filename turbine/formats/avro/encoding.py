"""Encodes rows as Avro messages, in the latest schema of a subject."""

import functools
import json
from typing import Any

import pyarrow as pa

from turbine.errors import ExpressionError, TurbineError
from turbine.formats.avro import evolution, scalars, writing
from turbine.formats.avro.generated_encoder import generate_encoder, plain_bytes
from turbine.formats.avro.registry import PREFIX, RegisteredSchema, Registry, refuse_rules
from turbine.formats.row_encoder import RowEncoder, is_worthwhile

_MAX_ENCODERS = 64  # a handler that returns dicts may alternate among many sets of columns


class UnwritableRowError(TurbineError):
    """The schema cannot hold some row of a batch exactly."""


class Encoder:
    """Encodes batches. It registers a new version when a column is new or has become a float."""

    def __init__(self, registry: Registry, subject: str) -> None:
        self._registry, self._subject = registry, subject
        self._writer: RegisteredSchema | None = None
        # The columns that the writer's schema was last chosen for.
        self._columns: pa.Schema | None = None
        self._generated = functools.lru_cache(maxsize=_MAX_ENCODERS)(_generate)
        self._current: RowEncoder | None = None  # the encoder for those columns, once it is needed

    def __call__(self, batch: pa.RecordBatch) -> pa.LargeBinaryArray:
        columns = batch.schema
        if self._writer is None or columns != self._columns:
            if len(set(columns.names)) < max(1, len(columns)):
                raise ExpressionError(f"a record needs distinct columns, not {columns.names}")
            self._writer, self._columns, self._current = self._writer_for(columns), columns, None
        if self._current is None and is_worthwhile(batch):
            self._current = self._generated(columns, self._writer)
        messages = self._current and self._current(batch)
        return self._encode_generally(batch, self._writer) if messages is None else messages

    def _encode_generally(
        self, batch: pa.RecordBatch, writer: RegisteredSchema
    ) -> pa.LargeBinaryArray:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        try:
            records = writing.to_records(columns, len(batch), writer.type)
        except scalars.MISMATCHES as error:
            raise UnwritableRowError(
                f"cannot write these rows in schema {writer.id} of {self._subject!r}: "
                + scalars.describe(error)
            ) from None
        prefix = PREFIX.pack(0, writer.id)
        messages = [prefix + plain_bytes(record, writer.for_fastavro) for record in records]
        return pa.array(messages, pa.large_binary())

    def _writer_for(self, columns: pa.Schema) -> RegisteredSchema:
        """Return a schema that holds the columns, registering a new version if none does."""
        if self._writer and _next_version(self._writer, columns) is None:
            return self._writer
        # Another worker may have registered a version already.
        writer = self._registry.latest(self._subject)
        if writer:
            refuse_rules(writer, is_writing=True)
        definition = _next_version(writer, columns)
        if writer is None or definition is not None:
            writer = self._registry.register(self._subject, definition, writer)
            refuse_rules(writer, is_writing=True)
        return writer


def _next_version(current: RegisteredSchema | None, columns: pa.Schema) -> Any:
    """Return a definition that holds the columns, or None if the current one already does."""
    if current is None:
        return evolution.extended_for(columns, evolution.FIRST, {})
    before = json.loads(current.entry.schema_str)
    after = evolution.extended_for(columns, before, current.referenced)
    return None if after == before else after


def _generate(columns: pa.Schema, writer: RegisteredSchema) -> RowEncoder | None:
    return generate_encoder(columns, writer.type, PREFIX.pack(0, writer.id))
