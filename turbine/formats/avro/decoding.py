"""Decodes Avro messages to columns, with one row for each message."""

import io
import struct
import time
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

import fastavro
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.dtypes import DType
from turbine.errors import ExpressionError
from turbine.formats.avro import framing, reading, scalars
from turbine.formats.avro.generated_decoder import Bodies, GeneratedAvroDecoder, generate_decoder
from turbine.formats.avro.registry import (
    MAX_SCHEMAS,
    RegisteredSchema,
    Registry,
    SchemaId,
    refuse_rules,
)
from turbine.formats.avro.scalars import NoColumnTypeError
from turbine.formats.avro.schema import AvroType
from turbine.native.codecs.avro_decoder import decode_messages
from turbine.native.switchover import Switchover

_SECONDS_FOR_A_NEW_ID = 0.5  # the time that a new schema may take to reach every node of a registry
_UNDECODABLE = (ArithmeticError, LookupError, MemoryError, RecursionError, ValueError)
_SWITCHOVER = Switchover(decode_messages, threshold=1_000_000)  # values

_Part: TypeAlias = tuple[NDArray[np.int64], pa.Array]  # some rows, after their messages' positions


class AvroRows(NamedTuple):
    """The decoded columns, and what became of each message."""

    columns: dict[str, pa.Array]
    kept: NDArray[np.int64]  # the position of each row's message
    rejected: dict[int, str]  # the reason for each rejection, by the message's position


class Decoder:
    """Decodes messages to columns, one for each field of the struct type `types`.

    If it `infers`, `types` grows to hold the fields of every writer's schema, except the `ignored`
    ones. As in Avro's specification, a *writer* is the schema that a message was written with, and
    a *reader* is the schema that it is resolved against.
    """

    def __init__(
        self,
        registry: Registry,
        subject: str,
        types: DType,
        *,
        infers: bool,
        ignored: Collection[str] = (),
    ) -> None:
        _refuse_unreadable(types)
        self._registry, self._subject = registry, subject
        self.types, self._infers, self._ignored = types, infers, ignored
        # The writers' schemas that have been seen.
        self._writers: dict[SchemaId, RegisteredSchema] = {}
        self._latest: RegisteredSchema | None = None  # the latest schema of the subject
        # The writers that `types` covers, since their readers last changed.
        self._widened_for: set[RegisteredSchema] = set()
        self._waited_for: set[SchemaId] = set()  # the unknown ids that were already retried
        # The native decoders, for the current readers and types.
        self._generated: dict[RegisteredSchema, GeneratedAvroDecoder | None] = {}

    def decode(self, messages: pa.Array, id_headers: pa.Array | None = None) -> AvroRows:
        """Decode a binary array of messages. A tombstone is neither kept nor rejected.

        `id_headers` has each message's header `framing.ID_HEADER`, or null.
        """
        rejected: dict[int, str] = {}
        is_native = _SWITCHOVER.should_run(0)
        by_id = framing.bodies_by_id(messages, id_headers, rejected, is_native=is_native)
        groups = self._by_writer(by_id, rejected)
        self._note_writers(groups)
        readers = {writer: self._reader_for(writer) for writer in groups}
        for writer, reader in readers.items():
            if self._infers and writer not in self._widened_for:
                self._widen(writer, reader)
                self._widened_for.add(writer)
        parts = [
            part
            for writer, bodies in groups.items()
            for part in self._decode_group(bodies, writer, readers[writer], rejected)
        ]
        kept, rows = parts[0] if len(parts) == 1 else _in_order(parts, self.types)
        columns = dict(zip(self.types.names, rows.flatten(), strict=True))
        return AvroRows(columns, kept, dict(sorted(rejected.items())))

    def _by_writer(
        self, by_id: dict[SchemaId, Bodies], rejected: dict[int, str]
    ) -> dict[RegisteredSchema, Bodies]:
        """Return the records by their writer's schema, for each writer that has a readable one.

        A stray message that only seems to have an id must not add its schema's columns.
        """
        writers, groups = self._writers_of(by_id), {}
        for schema_id, bodies in by_id.items():
            writer = writers.get(schema_id)
            if writer is None:
                why = f"not an Avro record: the registry has none with the id {schema_id}"
                rejected |= dict.fromkeys(bodies.positions.tolist(), why)
            elif writer in self._generated:
                groups[writer] = bodies
            else:
                for number, (position, _, problem) in enumerate(_read(bodies, writer)):
                    if problem is None:
                        groups[writer] = bodies.select(slice(number, None))
                        break
                    rejected[position] = problem
        return groups

    def _decode_group(
        self, bodies: Bodies, writer: RegisteredSchema, reader: AvroType, rejected: dict[int, str]
    ) -> Iterator[_Part]:
        """Decode one writer's records natively, and any that are declined with fastavro."""
        if generated := self._generated_for(writer, reader, len(bodies.positions)):
            rows, is_accepted = generated.decode(bodies)
            if len(rows) == len(is_accepted):
                yield bodies.positions, rows
                return
            yield bodies.positions[is_accepted], rows
            bodies = bodies.select(~is_accepted)
        records = []
        for position, record, problem in _read(bodies, writer):
            if problem is None:
                records.append((position, record))
            else:
                rejected[position] = problem
        yield from self._convert(records, writer, reader, rejected)

    def _generated_for(
        self, writer: RegisteredSchema, reader: AvroType, count: int
    ) -> GeneratedAvroDecoder | None:
        """Return the native decoder for `count` records, unless they would wait for a compiler."""
        if not _SWITCHOVER.should_run(count * len(writer.type.fields)):
            return None
        if writer not in self._generated:
            if len(self._generated) >= MAX_SCHEMAS:
                self._generated.clear()
            self._generated[writer] = generate_decoder(writer.type, reader, self.types)
        return self._generated[writer]

    def _writers_of(self, ids: Collection[SchemaId]) -> dict[SchemaId, RegisteredSchema]:
        """Look up the ids, and return the schemas that are records.

        An unknown id is retried once.
        """
        found = {schema_id: self._registry.by_id(schema_id) for schema_id in ids}
        unknown = {schema_id for schema_id in ids if found[schema_id] is None} - self._waited_for
        if unknown:
            time.sleep(_SECONDS_FOR_A_NEW_ID)
            found |= {schema_id: self._registry.by_id(schema_id) for schema_id in unknown}
            if len(self._waited_for) > MAX_SCHEMAS:
                self._waited_for.clear()
            self._waited_for |= unknown
        writers = {key: each for key, each in found.items() if each and each.type.kind == "record"}
        for writer in writers.values():
            refuse_rules(writer, is_writing=False)
        return writers

    def _note_writers(self, writers: Collection[RegisteredSchema]) -> None:
        """Remember new writers, and refresh the subject's latest schema, which may be new too."""
        new = {writer.id: writer for writer in writers if writer.id not in self._writers}
        if new:
            self._latest = self._registry.latest(self._subject, is_optional=True)
            self._writers = dict([*self._writers.items(), *new.items()][-MAX_SCHEMAS:])
            self._widened_for.clear()
            self._generated.clear()

    def _reader_for(self, writer: RegisteredSchema) -> AvroType:
        """Return the reader's schema: the subject's latest version, or else the newest one seen."""
        if self._latest and self._latest.type.is_version_of(writer.type):
            return self._latest.type
        versions = [each for each in self._writers.values() if each.type.is_version_of(writer.type)]
        return max([writer, *versions], key=_age_order).type

    def _widen(self, writer: RegisteredSchema, reader: AvroType) -> None:
        """Add a writer's fields to `types`."""
        fields = []
        for name in reading.field_names(writer.type, reader, self.types.names):
            try:
                if name not in self._ignored:
                    fields.append((name, reading.field_type(name, writer.type, reader, self.types)))
            except NoColumnTypeError as error:
                raise _no_column_type_error(name, writer, error) from None
        written = pa.schema((name, dtype) for name, dtype in fields if dtype is not None)
        try:
            both = [pa.schema(self.types), written]
            self.types = pa.struct(pa.unify_schemas(both, promote_options="permissive"))
            self._generated.clear()
        except pa.ArrowException as error:
            raise ExpressionError(
                f"Avro schema {writer.id} does not fit those before it ({error}); give "
                "subscribe() the fields that the handler needs, as schema="
            ) from None

    def _convert(
        self,
        records: list[tuple[int, Any]],
        writer: RegisteredSchema,
        reader: AvroType,
        rejected: dict[int, str],
    ) -> Iterator[_Part]:
        """Convert records to arrays.

        After a mismatch, retry in halves to reject only the bad record.
        """
        values = [record for _, record in records]
        try:
            rows = reading.to_array(values, writer.type, reader, self.types)
        except NoColumnTypeError as error:
            raise _no_column_type_error(error.__notes__[-1], writer, error) from None
        except scalars.MISMATCHES as error:
            if len(records) == 1:
                rejected[records[0][0]] = f"it does not fit the types: {scalars.describe(error)}"
                return
            for half in (records[: len(records) // 2], records[len(records) // 2 :]):
                yield from self._convert(half, writer, reader, rejected)
        else:
            yield np.array([position for position, _ in records], np.int64), rows


def _in_order(parts: list[_Part], dtype: DType) -> _Part:
    """Merge parts, and put their rows in the order of their messages."""
    positions = np.concatenate([np.empty(0, np.int64), *(each for each, _ in parts)])
    rows = pa.concat_arrays([pa.array([], dtype), *(each for _, each in parts)])
    order = np.argsort(positions, kind="stable")
    return positions[order], rows.take(order) if len(rows) else rows


def _refuse_unreadable(types: DType) -> None:
    for field in types:
        try:
            pa.array([], pa.struct([field]))
        except pa.ArrowNotImplementedError:
            raise ExpressionError(
                f"Avro cannot be decoded as {dtypes.name(field.type)}; "
                f"declare {field.name!r} as the type that it is written in"
            ) from None


def _age_order(writer: RegisteredSchema) -> tuple[int, int]:
    """Return a sort key by age.

    Numeric ids rise with time; among GUIDs, more fields means newer.
    """
    return writer.id if isinstance(writer.id, int) else 0, len(writer.type.fields)


def _no_column_type_error(name: str, writer: RegisteredSchema, error: Exception) -> ExpressionError:
    return ExpressionError(
        f"the field {name!r} of Avro schema {writer.id} has {error}, which no column can hold; "
        "give subscribe() a schema= of the other fields"
    )


def _read(bodies: Bodies, writer: RegisteredSchema) -> Iterator[tuple[int, Any, str | None]]:
    """Read records with fastavro. Yield the position, plain value and any problem of each."""
    data, parsed = memoryview(bodies.data), writer.for_fastavro_reader
    for start, end, position in zip(*(each.tolist() for each in bodies[1:]), strict=True):
        stream, record, problem = io.BytesIO(data[start:end]), None, None
        try:
            record = fastavro.schemaless_reader(stream, parsed)
            if stream.tell() != end - start:
                raise ValueError("there are bytes after its end")
        except KeyError as error:
            problem = f"not an Avro record: an enum or union has no index {error}"
        except EOFError:
            problem = "not an Avro record: it ends too soon"
        except (*_UNDECODABLE, struct.error) as error:
            problem = f"not an Avro record: {str(error) or 'it ends too soon'}"
        yield position, record, problem
