"""Rows as Avro messages."""

import datetime as dt
import decimal
import math
import random
import time
import uuid

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.formats.avro.helpers import (
    NOON,
    UUID,
    body,
    encoder,
    field,
    logical,
    read_back,
    record,
)
from turbine.formats import avro
from turbine.streaming.failures import UnwritableError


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
        (record("In", a="long"), {"a": 1}, {"a": 1.5}),
        (["null", "float", "string"], 0.5, 0.1),
        (["null", "int", "string"], 1, 2**31),
        (["null", "double", "string"], 1, 2**53 + 1),
        (["long", "string"], 1, True),
        ({"type": "array", "items": ["float", "string"]}, [0.5, 1], [0.5, 0.1]),
        ({"type": "map", "values": "float"}, {"a": 0.5}, {"a": 0.1}),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, "A", "B"),
        ({"type": "fixed", "name": "F", "size": 1}, b"a", b"ab"),
        (logical("int", "date"), dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5)),
        (logical("int", "time-millis"), dt.time(1), dt.time(1, microsecond=1)),
        (logical("bytes", "decimal", precision=3, scale=1), -1, decimal.Decimal("0.01")),
        (logical("bytes", "decimal", precision=3, scale=1), decimal.Decimal("-12.8"), 100),
    ],
)
def test_a_registered_schema_holds_a_row_exactly_or_not_at_all(registry, kind, fits, misfit):
    registry.add("out-value", record(x=kind))
    encode = encoder(registry)
    assert read_back(registry, encode(pa.record_batch({"x": [fits]}))) == [{"x": fits}]
    with pytest.raises(turbine.TurbineError, match="cannot write these rows in schema 1"):
        encode(pa.record_batch({"x": [misfit]}))


def written(registry, kind, values):
    registry.add("out-value", record(x=kind))
    return encoder(registry)(pa.record_batch({"x": values}))


@pytest.fixture
def in_new_york(monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("name", ["timestamp", "local-timestamp"])
@pytest.mark.parametrize(
    ("unit", "ticks"), [("millis", 10**3), ("micros", 10**6), ("nanos", 10**9)]
)
def test_a_time_with_no_zone_is_utc_on_any_machine(registry, in_new_york, name, unit, ticks):
    (value,) = written(registry, logical("long", f"{name}-{unit}"), [dt.datetime(1970, 1, 1, 12)])
    assert value[5:] == body(record(x="long"), x=12 * 3600 * ticks)


@pytest.mark.parametrize(
    ("kind", "fits", "misfit"),
    [
        (logical("long", "timestamp-micros"), 1_700_000_000 * 10**6, 1_700_000_000 * 10**3),
        (["null", logical("long", "timestamp-millis")], 1_700_000_000 * 10**3, 1_700_000_000),
        (logical("int", "date"), 19_000, 1_700_000_000),
    ],
)
def test_an_integer_in_another_unit_is_refused(registry, kind, fits, misfit):
    assert written(registry, kind, [fits])[0].endswith(body(record(x="long"), x=fits))
    with pytest.raises(UnwritableError, match=r"field 'x'.*looks like (milli)?seconds"):
        written(registry, kind, [misfit])


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (["null", "float", "double"], [0.1, None, 0.5]),
        (["float", "string", "long"], [2**53 + 1, 1]),
        (["int", "double"], [1, 2**31, 2]),
        ([{"type": "enum", "name": "E", "symbols": ["A"]}, "string"], ["A", "B"]),
        ([logical("int", "date"), logical("long", "timestamp-millis")], [NOON]),
        ([record("A", a="long"), record("B", b="string")], [{"a": 1}, {"b": "x"}]),
        ({"type": "map", "values": ["null", "long"]}, [{"a": 1}, {"b": 2}]),
    ],
    ids=str,
)
def test_a_value_goes_where_it_fits_exactly(registry, kind, values):
    assert [row["x"] for row in read_back(registry, written(registry, kind, values))] == values


def test_a_uuid_is_written_as_its_schema_has_it(registry):
    fixed = {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}
    for value in (UUID, uuid.UUID(UUID), uuid.UUID(UUID).bytes):
        assert written(registry, fixed, [value])[0][5:] == uuid.UUID(UUID).bytes
    assert written(registry, logical("string", "uuid"), [uuid.UUID(UUID)])[0][6:] == UUID.encode()


def test_a_field_that_the_rows_lack_has_its_default(registry):
    definition = record(
        x="long",
        raw=field("bytes", default="\u00ff"),
        either=field(["string", "long"], default="a"),
        inner=record("In", a="long", b=field("double", default=2)),
    )
    registry.add("out-value", definition)
    encode = encoder(registry)
    assert read_back(registry, encode(pa.record_batch({"x": [1], "inner": [{"a": 1}]}))) == [
        {"x": 1, "raw": b"\xff", "either": "a", "inner": {"a": 1, "b": 2.0}}
    ]
    with pytest.raises(UnwritableError, match=r"'inner\.a'.*no default"):
        encode(pa.record_batch({"x": [1], "inner": [{"b": 1.0}]}))


@pytest.mark.parametrize("nest", [lambda x: x, lambda x: [x], lambda x: {"deeper": [x]}])
def test_the_output_schema_grows_at_any_depth(registry, nest):
    inner = [{"a": 1, "b": None}, {"a": 2, "b": "x", "c": {"d": []}}, {"a": 0.5, "b": None}]
    inner.append({"a": 1.0, "b": "y", "c": {"d": [1]}})
    encode = encoder(registry)
    values = [encode(pa.record_batch({"x": [nest(each)]}))[0] for each in inner]
    inner[2] |= {"c": None}
    assert read_back(registry, values) == [{"x": nest(each)} for each in inner]
    assert len(registry.subjects["out-value"]) == 4


def test_a_record_of_another_subject_gains_no_field(registry):
    registry.add("point", record("Point", n="long"))
    reference = {"name": "Point", "subject": "point", "version": 1}
    registry.add("out-value", record(at="Point"), [reference])
    with pytest.raises(UnwritableError, match="Point has no field 'more'"):
        encoder(registry)(pa.record_batch({"at": [{"n": 1, "more": 2}]}))


def integers(bits):
    return lambda draw: draw.choice(
        [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, draw.randrange(-100, 100)]
    )


LEAVES = {  # types that come back as they are, with a way to draw a value
    pa.bool_(): lambda draw: draw.random() < 0.5,
    pa.int32(): integers(32),
    pa.int64(): integers(64),
    pa.float32(): lambda draw: draw.choice([-0.0, math.inf, draw.random()]),
    pa.float64(): lambda draw: draw.choice([-0.0, 5e-324, draw.random()]),
    pa.string(): lambda draw: "".join(draw.choices("a\0é😀", k=draw.randrange(4))),
    pa.binary(): lambda draw: draw.randbytes(draw.randrange(4)),
    pa.date32(): integers(32),
    pa.time32("ms"): lambda draw: draw.randrange(86_400_000),
    pa.time64("us"): lambda draw: draw.randrange(86_400_000_000),
    **{pa.timestamp(u, zone): integers(64) for u in ("ms", "us", "ns") for zone in (None, "UTC")},
    pa.decimal128(5, 2): lambda draw: decimal.Decimal(f"{draw.randint(-99_999, 99_999)}e-2"),
    pa.decimal256(76, 0): lambda draw: draw.choice([10**76 - 1, -128, 128, 0]),
    pa.month_day_nano_interval(): lambda draw: (draw.randrange(99), 2**31 - 1, 10**6),
}


def random_type(draw, depth):
    kind = draw.choice(["leaf", "list", "map", "struct"]) if depth else "leaf"
    if kind == "struct":
        names = draw.sample("abc", draw.randrange(4))
        return pa.struct({name: random_type(draw, depth - 1) for name in names})
    if kind == "leaf":
        return draw.choice(list(LEAVES))
    inner = random_type(draw, depth - 1)
    return pa.list_(inner) if kind == "list" else pa.map_(pa.string(), inner)


def random_value(draw, dtype):
    if draw.random() < 0.2:
        return None
    if pa.types.is_struct(dtype):
        return {each.name: random_value(draw, each.type) for each in dtype}
    if pa.types.is_map(dtype):
        return [
            (k, random_value(draw, dtype.item_type)) for k in draw.sample("xyz", draw.randrange(3))
        ]
    if pa.types.is_list(dtype):
        return [random_value(draw, dtype.value_type) for _ in range(draw.randrange(3))]
    return LEAVES[dtype](draw)


def test_any_table_reads_back_equal(registry):
    draw, client = random.Random(0), avro.Registry({"url": registry.url})
    for number in range(150):
        types = {name: random_type(draw, 3) for name in "abc"}
        rows = draw.randint(2, 8)
        columns = {
            n: pa.array([random_value(draw, t) for _ in range(rows)], t) for n, t in types.items()
        }
        batch = pa.record_batch(columns).slice(1)
        values = avro.Encoder(client, f"s{number}")(batch)
        read = avro.Decoder(client, f"s{number}", pa.struct([]), infers=True).decode(values)
        assert read.rejected == {}
        assert pa.record_batch(read.columns).equals(batch), batch.schema


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1, None], pa.uint8()),
        pa.array([2**63 - 1], pa.uint64()),
        pa.array([1], pa.timestamp("s", "Europe/Paris")),
        pa.array([1], pa.time32("s")),
        pa.array([86_400_000], pa.date64()),
        pa.array([decimal.Decimal("1e3")], pa.decimal128(2, -3)),
        pa.array([decimal.Decimal("1.5")], pa.decimal32(3, 1)),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.array([["a", None], None], pa.large_list(pa.string_view())),
        pa.array([{"a": b"x"}, None], pa.struct({"a": pa.binary_view()})),
        pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)).slice(1),
        pa.array([np.float16(0.5)]),
        pa.array([uuid.UUID(UUID)]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_type_that_avro_lacks_is_written_as_the_nearest(registry, column):
    batch = pa.record_batch({"x": column})
    assert read_back(registry, encoder(registry)(batch)) == batch.to_pylist()
