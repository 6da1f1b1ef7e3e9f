"""Avro messages to a batch, one message to one row."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import NULL, DType
from turbine.errors import ExpressionError
from turbine.streaming.avro_registry import HEADER, Registered, Registry
from turbine.streaming.decoding import Decoded, with_metadata
from turbine.streaming.messages import METADATA, Messages

_UNDECODABLE = (ArithmeticError, EOFError, LookupError, MemoryError, RecursionError, ValueError)


class AvroDecoder:
    """With no schema, `types` hold the fields of every writer's schema so far."""

    def __init__(self, registry: Registry, schema: pa.Schema | None, types: DType | None) -> None:
        self._registry, self.infers = registry, schema is None
        declared = pa.struct(field for field in schema or () if field.name not in METADATA)
        self.types = types if self.infers and types is not None else declared

    def decode(self, messages: Messages) -> Decoded:
        by_writer: dict[int, dict[int, Any]] = {}
        rejected: dict[int, str] = {}
        for position, value in enumerate(messages.values):
            try:
                if value:
                    number, record = self._read(value)
                    by_writer.setdefault(number, {})[position] = record
            except _UNDECODABLE as error:
                rejected[position] = f"not an Avro record: {str(error) or 'it ends too soon'}"
        written = {number: self._adopt(self._writer(number)) for number in by_writer}
        kept, parts = [], [pa.array([], self.types)]
        for number, records in by_writer.items():
            for positions, part in self._convert(list(records.items()), written[number], rejected):
                kept += positions
                parts.append(part)
        rows = pa.concat_arrays(parts)
        if len(by_writer) > 1:
            rows, kept = rows.take(np.argsort(kept)), sorted(kept)
        columns = dict(zip(self.types.names, rows.flatten(), strict=True))
        skipped = len(messages.values) - len(kept) - len(rejected)
        batch = with_metadata(columns, messages, kept)
        return Decoded(batch, dict(sorted(rejected.items())), skipped)

    def _writer(self, number: int) -> Registered:
        writer = self._registry.by_id(number)
        if writer is None or not isinstance(writer.parsed, dict) or "fields" not in writer.parsed:
            raise ValueError(f"the registry has no Avro record with the id {number}")
        return writer

    def _read(self, value: bytes) -> tuple[int, Any]:
        stream = io.BytesIO(value)
        try:
            mark, number = HEADER.unpack(stream.read(HEADER.size))
        except struct.error:
            raise EOFError from None
        if mark:
            raise ValueError("it does not start with a zero and a schema's id")
        record = fastavro.schemaless_reader(stream, self._writer(number).parsed)
        if stream.tell() != len(value):
            raise ValueError("there are bytes after its end")
        return number, record

    def _adopt(self, writer: Registered) -> DType:
        """Widen the types if need be, and return those of the writer's fields that are wanted."""
        written = pa.struct(
            (field["name"], writer.field_type(field))
            for field in writer.parsed["fields"]
            if field["name"] not in METADATA and (self.infers or field["name"] in self.types.names)
        )
        if self.infers:
            try:
                both = [pa.schema(self.types), pa.schema(written)]
                self.types = pa.struct(pa.unify_schemas(both, promote_options="permissive"))
            except pa.ArrowException as error:
                raise ExpressionError(
                    f"Avro schema {writer.id} does not fit those before it ({error}); give "
                    "subscribe() the fields that the handler needs, as schema="
                ) from None
        return written

    def _convert(
        self, records: list[tuple[int, Any]], written: DType, rejected: dict[int, str]
    ) -> Iterator[tuple[list[int], pa.Array]]:
        """By halves if need be, so that a value that does not fit takes no other with it."""
        try:
            rows = exactly(pa.array([record for _, record in records], written), self.types)
        except (pa.ArrowException, OverflowError, ValueError) as error:
            if len(records) == 1:
                rejected[records[0][0]] = f"it does not fit the types: {error}"
                return
            yield from self._convert(records[: len(records) // 2], written, rejected)
            yield from self._convert(records[len(records) // 2 :], written, rejected)
        else:
            yield [position for position, _ in records], rows


def exactly(values: pa.Array, dtype: DType) -> pa.Array:
    """A cast that changes no value. Fields that a record lacks are null."""
    if values.type == dtype:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), dtype)
    if pat.is_struct(values.type) and pat.is_struct(dtype):
        given = dict(zip(values.type.names, values.flatten(), strict=True))
        nothing = pa.nulls(len(values), NULL)
        children = [exactly(given.get(field.name, nothing), field.type) for field in dtype]
        return pa.StructArray.from_arrays(children, fields=list(dtype), mask=values.is_null())
    if pat.is_list(values.type) and pat.is_list(dtype):
        items = exactly(values.values, dtype.value_type)
        return pa.ListArray.from_arrays(values.offsets, items, dtype, mask=values.is_null())
    cast = values.cast(dtype)
    # Arrow rounds a double to a float even in a safe cast. NaN equals itself only as text.
    back = cast if pat.is_nested(dtype) else cast.cast(values.type)
    if back is not cast and back != values and repr(back.to_pylist()) != repr(values.to_pylist()):
        raise ValueError(f"{values[0].as_py()!r} would change as {dtypes.name(dtype)}")
    return cast
