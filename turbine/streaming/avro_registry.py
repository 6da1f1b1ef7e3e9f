"""A schema registry, and the Arrow types of the Avro schemas in it."""

import contextlib
import functools
import json
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, I64, NULL, STR, DType
from turbine.errors import ExpressionError, TurbineError

HEADER = struct.Struct(">bI")  # of a message: a zero, and its schema's id

PRIMITIVES = {
    "null": NULL,
    "boolean": BOOL,
    "int": pa.int32(),
    "long": I64,
    "float": F32,
    "double": F64,
    "bytes": BINARY,
    "string": STR,
}
LOGICAL = {
    ("int", "date"): DATE,
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
}
_NO_SUBJECT, _NO_SCHEMA = 40401, 40403


class Registered(NamedTuple):
    id: int
    schema: Schema
    parsed: Any  # by fastavro
    named: dict[str, Any]  # the records, enums and fixed types that it mentions

    def field_type(self, field: Mapping[str, Any]) -> DType:
        try:
            return self._type(field["type"], ())
        except TypeError as error:
            raise ExpressionError(
                f"the field {field['name']!r} of Avro schema {self.id} has {error}, which no "
                "column can hold; give subscribe() a schema= of the other fields"
            ) from None

    def _type(self, schema: Any, within: tuple[str, ...]) -> DType:
        if isinstance(schema, str):
            is_named = schema in self.named
            return self._type(self.named[schema], within) if is_named else PRIMITIVES[schema]
        if isinstance(schema, list):
            types = {self._type(each, within) for each in schema} - {NULL}
            if len(types) > 1:
                raise TypeError("a union of several types")
            return types.pop() if types else NULL
        kind, logical = schema["type"], schema.get("logicalType")
        if logical == "decimal":
            decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
            return decimal(schema["precision"], schema.get("scale", 0))
        if kind == "record":
            if schema["name"] in within:
                raise TypeError("a record that contains itself")
            within = (*within, schema["name"])
            return pa.struct((f["name"], self._type(f["type"], within)) for f in schema["fields"])
        if kind == "array":
            return pa.list_(self._type(schema["items"], within))
        if kind == "map":
            return pa.map_(STR, self._type(schema["values"], within))
        plain = {"enum": "string", "fixed": "bytes"}.get(kind, kind)
        return LOGICAL.get((kind, logical)) or self._type(plain, within)


class Registry:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        try:
            self._client = SchemaRegistryClient(dict(settings))
        except (TypeError, ValueError) as error:
            raise ExpressionError(f"schema_registry is not valid: {error}") from None
        self.by_id = functools.lru_cache(maxsize=1000)(self._by_id)

    @contextlib.contextmanager
    def _asking(self, problem: str, absent: int | None = None) -> Iterator[None]:
        """The client has retried by now. It raises whatever its HTTP library does."""
        try:
            yield
        except TurbineError:
            raise
        except Exception as error:
            if not (isinstance(error, SchemaRegistryError) and error.error_code == absent):
                raise TurbineError(f"the schema registry cannot {problem}: {error}") from None

    def _by_id(self, number: int) -> Registered | None:
        with self._asking(f"give schema {number}", _NO_SCHEMA):
            schema = self._client.get_schema(number)
            return self._parsed(number, schema) if schema.schema_type in (None, "AVRO") else None
        return None

    def latest(self, subject: str) -> Registered | None:
        with self._asking(f"give the schema of {subject!r}", _NO_SUBJECT):
            self._client.clear_latest_caches()
            found = self._client.get_latest_version(subject)
            return self._parsed(found.schema_id, found.schema)
        return None

    def register(self, subject: str, definition: Any, after: Registered | None) -> Registered:
        schema = Schema(json.dumps(definition), "AVRO", after.schema.references if after else [])
        with self._asking(f"register a schema of {subject!r} for these rows"):
            return self._parsed(self._client.register_schema(subject, schema), schema)

    def _parsed(self, number: int, schema: Schema) -> Registered:
        named: dict[str, Any] = {}
        parsed = self._parse(schema, named)
        for each in named.values():
            _drop_uuids(each)
        return Registered(number, schema, _drop_uuids(parsed), named)

    def _parse(self, schema: Schema, named: dict[str, Any]) -> Any:
        for reference in schema.references or ():
            if reference.name not in named:
                found = self._client.get_version(reference.subject, reference.version)
                self._parse(found.schema, named)
        return fastavro.parse_schema(json.loads(schema.schema_str), named)


def _drop_uuids(schema: Any) -> Any:
    """They stay text, which fastavro would turn into objects."""
    if isinstance(schema, list):
        for each in schema:
            _drop_uuids(each)
    elif isinstance(schema, dict):
        if schema.get("logicalType") == "uuid":
            del schema["logicalType"]
        _drop_uuids([schema.get(part) for part in ("type", "fields", "items", "values")])
    return schema
