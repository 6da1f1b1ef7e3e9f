"""Avro in and out. Confluent's own serializers stand for the programs on the other side."""

import datetime as dt
import decimal
import io
import math
import random

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import turbine
from tests.kafka.registry import Registry
from turbine.streaming import avro_registry
from turbine.streaming.avro_input import AvroDecoder
from turbine.streaming.avro_output import AvroEncoder
from turbine.streaming.messages import METADATA, Messages

NOON = dt.datetime(2024, 3, 1, 12, 0, 0, 250_000, dt.UTC)
UUID = "12345678-1234-5678-1234-567812345678"


@pytest.fixture
def registry():
    with Registry() as started:
        yield started


def record(name="R", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def message(registry, definition, **values):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, definition, values)
    return b"\0" + registry.add("in-value", definition).to_bytes(4) + stream.getvalue()


def decode(registry, values, schema=None):
    schema = schema and turbine.dtypes.resolve_schema(schema)
    decoder = AvroDecoder(avro_registry.Registry({"url": registry.url}), schema, None)
    times, keys = pa.nulls(len(values), pa.int64()), pa.nulls(len(values), pa.binary())
    batch, rejected, _ = decoder.decode(Messages(0, np.arange(len(values)), values, times, keys))
    batch.validate(full=True)
    return batch.drop_columns(list(METADATA)), rejected


def read_back(registry, values):
    read = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    return [read(value, SerializationContext("out", MessageField.VALUE)) for value in values]


def encoder(registry):
    return AvroEncoder(avro_registry.Registry({"url": registry.url}), "out-value")


def test_from_kafka_to_kafka(job, registry):
    job.create()
    job.broker.create_topic(dead := f"{job.name}-dead")
    definition = '{"type": "record", "name": "R", "fields": [{"name": "x", "type": "int"}]}'
    write = AvroSerializer(SchemaRegistryClient({"url": registry.url}), definition)
    one, two = (write({"x": x}, SerializationContext("in", MessageField.VALUE)) for x in (1, 2))
    job.send(
        one,
        None,
        b'{"x": 9}',
        two + b"\n",
        message(registry, record(x="long", y="string"), x=2**40, y="é"),
    )
    job.settings = {"schema_registry": registry.url}
    options = {"input_format": "avro", "output_format": "avro", "dead_letter": dead}
    job.run(lambda batch: batch.select(["x", "y"]), **options)
    job.send(two)
    job.run(lambda batch: batch.select(["x", "y"]), **options)
    rows = read_back(registry, [each.value() for each in job.broker.read(job.target)])
    assert rows == [{"x": 1, "y": None}, {"x": 2**40, "y": "é"}, {"x": 2, "y": None}]
    assert [row["payload"].encode() for row in job.output(dead)] == [b'{"x": 9}', two + b"\n"]


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


EVERY_TYPE = {
    "flag": ("boolean", True, "bool"),
    "small": (["null", "int"], None, "int32"),
    "single": ("float", 0.5, "float"),
    "double": ("double", math.inf, "double"),
    "raw": ({"type": "fixed", "name": "Two", "size": 2}, b"\xff\0", "binary"),
    "again": ("Two", b"ab", "binary"),
    "suit": ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, "B", "string"),
    "id": (logical("string", "uuid"), UUID, "string"),
    "day": (logical("int", "date"), dt.date(1969, 2, 28), "date32[day]"),
    "time": (logical("long", "time-micros"), dt.time(1, 2, 3, 4), "time64[us]"),
    "at": (logical("long", "timestamp-millis"), NOON, "timestamp[ms, tz=UTC]"),
    "local": (
        logical("long", "local-timestamp-micros"),
        NOON.replace(tzinfo=None),
        "timestamp[us]",
    ),
    "money": (
        logical("bytes", "decimal", precision=5, scale=2),
        decimal.Decimal("-1.10"),
        "decimal128(5, 2)",
    ),
    "list": (
        {"type": "array", "items": record("Item", n="long")},
        [{"n": 1}],
        "list<item: struct<n: int64>>",
    ),
    "map": ({"type": "map", "values": "long"}, {"a": 1}, "map<string, int64>"),
}


def test_every_type_goes_in_and_out(registry):
    kinds, values, types = ({n: each[i] for n, each in EVERY_TYPE.items()} for i in range(3))
    batch, _ = decode(registry, [message(registry, record(**kinds), **values)])
    assert batch.to_pylist(maps_as_pydicts="strict") == [values]
    assert {field.name: str(field.type) for field in batch.schema} == types
    assert read_back(registry, encoder(registry)(batch)) == [values]


def test_writers_mix_in_a_batch_and_refer_to_other_schemas(registry):
    registry.add("point", record("Point", n="long"))
    reference = {"name": "Point", "subject": "point", "version": 1}
    number = registry.add("in-value", record(x="double", at="Point"), [reference])
    newer = b"\0" + number.to_bytes(4) + np.float64("nan").tobytes() + b"\x06"
    first, last = (message(registry, record(x="int"), x=x) for x in (1, 2))
    batch, _ = decode(registry, [first, newer, last])
    assert repr(batch.to_pydict()) == "{'x': [1.0, nan, 2.0], 'at': [None, {'n': 3}, None]}"


@pytest.mark.parametrize(
    ("kind", "dtype", "fits", "misfit"),
    [
        ("double", "i64", 2.0, 2.5),
        ("double", "f32", 0.5, 0.1),
        ("long", "f64", 1, 2**53 + 1),
        ("long", "i8", 1, 128),
    ],
)
def test_a_declared_type_holds_a_value_exactly_or_not_at_all(registry, kind, dtype, fits, misfit):
    definition = record(x=kind, odd=["string", "long"])
    values = [message(registry, definition, x=x, odd=1) for x in (fits, misfit, fits)]
    batch, rejected = decode(registry, values, {"x": dtype, "absent": "str"})
    assert (batch.to_pydict(), list(rejected)) == ({"x": [fits] * 2, "absent": [None] * 2}, [1])
    with pytest.raises(turbine.ExpressionError, match=r"'odd'.*union.*schema="):
        decode(registry, values)


def test_writers_that_disagree_stop_the_app(registry):
    values = [message(registry, record(x="int"), x=1), message(registry, record(x="string"), x="")]
    with pytest.raises(turbine.ExpressionError, match=r"schema 2 does not fit.*schema="):
        decode(registry, values)


def test_damaged_messages_are_rejected(registry):
    kinds, values = ({n: each[i] for n, each in EVERY_TYPE.items()} for i in range(2))
    whole, draw = message(registry, record(**kinds), **values), random.Random(0)
    cut = [whole[:end] for end in range(1, len(whole))] + [b"\0\0\0\0\x09" + whole[5:]]
    assert list(decode(registry, [*cut, whole])[1]) == list(range(len(cut)))
    places = [draw.randrange(5, len(whole)) for _ in range(2000)]
    changed = [whole[:n] + draw.randbytes(draw.randrange(9)) + whole[n + 1 :] for n in places]
    batch, rejected = decode(registry, changed)
    assert len(batch) + len(rejected) == len(changed) > len(rejected) > 0


def test_a_registry_that_refuses_rejects_no_message(registry):
    value, registry.refusal = message(registry, record(x="int"), x=1), (401, 40101)
    with pytest.raises(turbine.TurbineError, match=r"registry cannot give schema 1.*401"):
        decode(registry, [value])


def test_the_output_schema_grows_with_the_rows(registry):
    rows = [{"x": 1, "y": None}, {"x": None, "y": "a"}, {"x": 2.5}, {"x": 3}]
    values = [encoder(registry)(pa.RecordBatch.from_pylist([row]))[0] for row in rows]
    assert repr(read_back(registry, values)) == repr(
        [{"x": 1}, {"x": None, "y": "a"}, {"x": 2.5, "y": None}, {"x": 3.0, "y": None}]
    )
    assert len(registry.subjects["out-value"]) == 3


@pytest.mark.parametrize(
    ("kind", "fits", "misfit"),
    [
        ("long", 1, 2.5),
        ("int", 1, 2**31),
        ("string", "a", None),
        ("double", 1, 2**53 + 1),
        (["null", "float"], 0.5, 0.1),
        (logical("long", "timestamp-millis"), NOON, NOON.replace(microsecond=1)),
        (record("In", a="long"), {"a": 1}, {"a": 1, "b": 2}),
    ],
)
def test_a_registered_schema_holds_a_row_exactly_or_not_at_all(registry, kind, fits, misfit):
    registry.add("out-value", record(x=kind))
    encode = encoder(registry)
    assert read_back(registry, encode(pa.record_batch({"x": [fits]}))) == [{"x": fits}]
    with pytest.raises(turbine.TurbineError, match="cannot write these rows in schema 1"):
        encode(pa.record_batch({"x": [misfit]}))


def test_avro_needs_a_registry_and_kafka():
    with pytest.raises(turbine.ExpressionError, match="schema_registry"):
        turbine.Turbine().subscribe("in", input_format="avro")
    with pytest.raises(turbine.ExpressionError, match="needs brokers"):
        turbine.Turbine(schema_registry="http://127.0.0.1:1")
