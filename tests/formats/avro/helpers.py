"""Helpers for the tests of Avro. Confluent's deserializer plays the program that reads."""

import datetime as dt
import io

import fastavro
import numpy as np
import pyarrow as pa
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

import turbine
from turbine.formats import avro
from turbine.streaming.avro import AvroDecoder, AvroEncoder
from turbine.streaming.messages import METADATA, Messages

NOON = dt.datetime(2024, 3, 1, 12, 0, 0, 250_000, dt.UTC)
UUID = "12345678-1234-5678-1234-567812345678"


def record(name="R", /, **fields):
    """Build a record's schema. Each field is given as its type, or as the result of `field`."""
    members = [
        {"name": n, **(dict(f) if isinstance(f, tuple) else {"type": f})} for n, f in fields.items()
    ]
    return {"type": "record", "name": name, "fields": members}


def field(kind, **more):
    return tuple({"type": kind, **more}.items())


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def body(definition, **values):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, definition, values)
    return stream.getvalue()


def prefix(number):
    return b"\0" + number.to_bytes(4)


def message(registry, definition, **values):
    return prefix(registry.add("in-value", definition)) + body(definition, **values)


def decoder(registry, schema=None, types=None, topic="in"):
    """Return a function that decodes messages into rows, and reasons for those it rejects."""
    schema = schema and turbine.dtypes.resolve_schema(schema)
    inner = AvroDecoder(avro.Registry({"url": registry.url}), topic, schema, types)

    def decode(values, headers=None):
        times, keys = pa.nulls(len(values), pa.int64()), pa.nulls(len(values), pa.binary())
        headers = headers and pa.array(headers, pa.map_(pa.large_binary(), pa.large_binary()))
        messages = Messages(0, np.arange(len(values)), values, times, keys, headers=headers)
        batch, rejected, _ = inner.decode(messages)
        batch.validate(full=True)
        return batch.drop_columns(list(METADATA)), rejected

    return decode


def decode(registry, values, schema=None):
    return decoder(registry, schema)(values)


def read_back(registry, values):
    read = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    return [read(value, SerializationContext("out", MessageField.VALUE)) for value in values]


def encoder(registry):
    encode = AvroEncoder(avro.Registry({"url": registry.url}), "out-value")
    return lambda batch: encode(batch).to_pylist()
