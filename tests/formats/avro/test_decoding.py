"""Avro messages as rows."""

import datetime as dt
import decimal
import math
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.formats.avro.helpers import (
    NOON,
    UUID,
    body,
    decode,
    decoder,
    encoder,
    field,
    logical,
    message,
    prefix,
    read_back,
    record,
)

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


def stored_as(registry, kind, stored, value):
    """A message whose one field has a type, and was written as another with the same bytes."""
    return prefix(registry.add("in-value", record(x=kind))) + body(record(x=stored), x=value)


FIXED_16 = {"type": "fixed", "name": "Id", "size": 16}


@pytest.mark.parametrize(
    ("name", "dtype", "count"),
    [
        ("timestamp-millis", pa.timestamp("ms", "UTC"), 2**63 - 1),
        ("timestamp-micros", pa.timestamp("us", "UTC"), -(2**63)),
        ("timestamp-nanos", pa.timestamp("ns", "UTC"), 1_700_000_000_000_000_001),
        ("local-timestamp-nanos", pa.timestamp("ns"), 1),
        ("date", pa.date32(), -800_000),
    ],
)
def test_a_time_is_read_though_python_has_none_like_it(registry, name, dtype, count):
    kind = "int" if name == "date" else "long"
    values = [stored_as(registry, logical(kind, name), kind, count)]
    batch, rejected = decode(registry, values)
    assert (batch["x"].type, batch["x"][0].value, rejected) == (dtype, count, {})
    assert decode(registry, values, "other:i64")[0].to_pylist() == [{"other": None}]


def test_a_uuid_or_a_duration_in_fixed_bytes(registry):
    raw = uuid.UUID(UUID).bytes
    values = [stored_as(registry, FIXED_16 | {"logicalType": "uuid"}, FIXED_16, raw)]
    assert decode(registry, values)[0].to_pylist() == [{"x": UUID}]
    assert decode(registry, values, "x:binary")[0].to_pylist() == [{"x": raw}]
    twelve = {"type": "fixed", "name": "D", "size": 12}
    raw = b"".join(part.to_bytes(4, "little") for part in (1, 2, 3))
    values = [stored_as(registry, twelve | {"logicalType": "duration"}, twelve, raw)]
    assert decode(registry, values, {"x": pa.month_day_nano_interval()})[0].to_pylist() == [
        {"x": (1, 2, 3_000_000)}
    ]


@pytest.mark.parametrize(
    ("stored", "name", "dtype", "value"),
    [("long", "timestamp-nanos", pa.int64(), 5), (FIXED_16, "uuid", pa.binary(), bytes(16))],
)
def test_types_from_a_checkpoint_hold_where_they_have_the_plain_value(
    registry, stored, name, dtype, value
):
    kind = logical(stored, name) if stored == "long" else stored | {"logicalType": name}
    decode = decoder(registry, types=pa.struct({"x": dtype}))
    assert decode([stored_as(registry, kind, stored, value)])[0].to_pylist() == [{"x": value}]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (logical("bytes", "decimal", precision=2, scale=3), b"\1"),
        (logical("bytes", "decimal"), b"\1"),
        (logical("bytes", "decimal", precision="4"), b"\1"),
        (logical("long", "decimal", precision=4), 1),
        (logical("fixed", "decimal", name="F", size=1, precision=3), b"\1"),
        (logical("fixed", "uuid", name="F", size=1), b"\1"),
        (logical("string", "timestamp-millis"), "noon"),
        (logical("long", "date"), 1),
        (logical("long", "unheard-of"), 1),
        (logical("long", ["date"]), 1),
    ],
    ids=str,
)
def test_an_invalid_logical_type_is_ignored(registry, kind, value):
    stored = {key: kind[key] for key in ("type", "name", "size") if key in kind}
    batch, _ = decode(registry, [stored_as(registry, kind, stored, value)])
    assert batch.to_pylist() == [{"x": value}]


@pytest.mark.parametrize("schema", [None, "x:f64"])
def test_a_decimal_too_wide_for_a_column_is_named(registry, schema):
    values = [stored_as(registry, logical("bytes", "decimal", precision=100), "bytes", b"\1")]
    with pytest.raises(turbine.ExpressionError, match=r"'x'.*decimal of 100 digits.*schema="):
        decode(registry, values, schema)
    assert len(decode(registry, values, "other:i64")[0]) == 1


@pytest.mark.parametrize(
    ("kind", "stored", "value"),
    [
        (logical("bytes", "decimal", precision=2), "bytes", b"\x7b"),
        (logical("int", "time-millis"), "int", 86_400_000),
    ],
)
def test_a_value_beyond_its_logical_type_is_rejected(registry, kind, stored, value):
    assert "field 'x'" in decode(registry, [stored_as(registry, kind, stored, value)])[1][0]


def test_a_union_is_read_as_the_type_that_is_declared_for_it(registry):
    union = ["null", "long", "double", "string"]
    definition = record(x=union, xs={"type": "array", "items": union})
    given = [1, 2.5, None, 2**53 + 1, "many", 3]
    values = [message(registry, definition, x=x, xs=[x, 4]) for x in given]
    batch, rejected = decode(registry, values, {"x": "f64", "xs": pa.list_(pa.float64())})
    assert batch.to_pylist() == [{"x": x, "xs": [x, 4]} for x in (1, 2.5, None, 3)]
    assert list(rejected) == [3, 4]


def test_the_branches_of_a_union_keep_their_units(registry):
    definition = record(x=[logical("int", "date"), logical("long", "timestamp-millis")])
    values = [message(registry, definition, x=x) for x in (("int", 1), ("long", 1))]
    assert decode(registry, values, "x:ts_ms")[0]["x"].view("int64").to_pylist() == [86_400_000, 1]


def test_a_recursive_record_is_read_as_deep_as_is_declared(registry):
    values = [message(registry, record(n="int", next=["null", "R"]), n=1, next={"n": 2})]
    with pytest.raises(turbine.ExpressionError, match="contains itself"):
        decode(registry, values)
    batch, _ = decode(registry, values, {"next": pa.struct({"n": pa.int64()})})
    assert batch.to_pylist() == [{"next": {"n": 2}}]


def test_an_integer_in_another_unit_than_its_declared_time_is_rejected(registry):
    values = [message(registry, record(x="long"), x=1_700_000_000 * n) for n in (10**3, 10**6)]
    batch, rejected = decode(registry, values, "x:ts_us")
    assert batch.to_pylist() == [{"x": dt.datetime(2023, 11, 14, 22, 13, 20)}]
    assert "looks like milliseconds" in rejected[0]


OLD = record(name="string", at=["null", record("Point", x="int")])
NEW = record(
    full_name=field("string", aliases=["name"]),
    at=["null", record("Point", east=field("int", aliases=["x"]), z=field("double", default=1))],
    tier=field("string", default="free"),
    raw=field("bytes", default="\u00ff\u0000"),
    tags=field({"type": "map", "values": {"type": "array", "items": "long"}}, default={"a": [1]}),
    size=field(["long", "null"], default=3),
    box=field(record("Box", w="int", h=field("int", default=2)), default={"w": 1}),
)
OLD_ROWS = [{"name": "Al", "at": {"x": 5}}, {"name": "Bo", "at": None}]
NEW_ROW = {"full_name": "Cy", "at": None, "tier": "gold", "raw": b"", "tags": {}, "size": None}
NEW_ROW |= {"box": {"w": 0, "h": 0}}
RESOLVED = [
    {"full_name": name, "at": at, "tier": "free", "raw": b"\xff\0", "tags": {"a": [1]}, "size": 3}
    | {"box": {"w": 1, "h": 2}}
    for name, at in [("Al", {"east": 5, "z": 1.0}), ("Bo", None)]
]


def rows_of(decode, batches):
    return [row for b in batches for row in decode(b)[0].to_pylist(maps_as_pydicts="strict")]


@pytest.mark.parametrize("size", [1, 3])
def test_old_messages_are_resolved_against_the_latest_version(registry, size):
    values = [message(registry, OLD, **row) for row in OLD_ROWS]
    values.append(message(registry, NEW, **NEW_ROW))
    batches = [values[start : start + size] for start in range(0, 3, size)]
    assert rows_of(decoder(registry), batches) == [*RESOLVED, NEW_ROW]
    assert rows_of(decoder(registry, "tier:str"), batches)[0] == {"tier": "free"}


@pytest.mark.parametrize("is_forbidden", [False, True])
def test_without_a_subject_the_newest_writer_resolves_them(registry, is_forbidden):
    old, new = message(registry, OLD, **OLD_ROWS[0]), message(registry, NEW, **NEW_ROW)
    registry.refusals = {"subjects": (403, 40301)} if is_forbidden else {}
    decode = decoder(registry, topic="in" if is_forbidden else "other")
    assert rows_of(decode, [[new, old], [old]]) == [NEW_ROW, RESOLVED[0], RESOLVED[0]]


def test_a_column_that_is_in_use_keeps_its_values_after_a_rename(registry):
    old, decode = message(registry, OLD, **OLD_ROWS[0]), decoder(registry)
    decode([old])
    batch, _ = decode([message(registry, NEW, **NEW_ROW), old])
    assert batch["name"].to_pylist() == [None, "Al"]
    assert batch["full_name"].to_pylist() == ["Cy", "Al"]


def test_another_record_in_the_subject_lends_no_default(registry):
    click = message(registry, record("Click", x="int"), x=1)
    sale = message(registry, record("Sale", count=field("int", default=1)), count=2)
    assert decode(registry, [click, sale])[0].to_pydict() == {"x": [1, None], "count": [None, 2]}


def test_a_default_has_its_logical_type_and_an_invalid_one_is_none(registry):
    old = message(registry, record(x="int"), x=1)
    newer = record(
        x="int",
        day=field(logical("int", "date"), default=1),
        price=field(logical("bytes", "decimal", precision=4, scale=2), default="\u00ff"),
        odd=field("string", default=5),
    )
    registry.add("in-value", newer)
    assert decode(registry, [old])[0].to_pylist() == [
        {"x": 1, "day": dt.date(1970, 1, 2), "price": decimal.Decimal("-0.01")}
    ]


def test_the_id_may_be_in_a_header(registry):
    number, seven = registry.add("in-value", record(x="long")), body(record(x="long"), x=7)
    ids = [b"\1" + registry.guid(number).bytes, prefix(number), b"\1short", None]
    headers = [[("other", b""), ("__value_schema_id", each)] for each in ids]
    values = [seven, seven, seven, prefix(number) + seven, prefix(number) + seven, None]
    batch, rejected = decoder(registry)(values, [*headers, None, headers[0]])
    assert batch["x"].to_pylist() == [7] * 4
    assert list(rejected) == [2]


@pytest.mark.parametrize("dtype", ["json", "list[json]"])
def test_a_declared_type_that_avro_cannot_give(registry, dtype):
    with pytest.raises(turbine.ExpressionError, match=r"Avro cannot be decoded as .*json.* 'a'"):
        decoder(registry, f"a:{dtype}")


SUIT = {"type": "enum", "name": "Suit", "symbols": ["A", "B"]}


@pytest.mark.parametrize("index", [-1, -2, 2])
@pytest.mark.parametrize(
    ("fields", "before", "after"),
    [
        ({"x": SUIT}, b"", b""),
        ({"x": ["long", "null"]}, b"", b""),
        ({"x": ["null", SUIT]}, b"\2", b""),
        ({"x": {"type": "array", "items": SUIT}}, b"\2", b"\0"),
        ({"x": {"type": "map", "values": ["long", "null"]}}, b"\2\2k", b"\0"),
        ({"x": SUIT, "y": "Suit"}, b"\0", b""),
        ({"x": record("Inner", n=["long", "null"]), "y": "Inner"}, b"\2", b""),
    ],
)
def test_an_index_outside_an_enum_or_union_is_rejected(registry, fields, before, after, index):
    start = prefix(registry.add("in-value", record(**fields))) + before
    good, bad = (start + body(record(n="long"), n=n) + after for n in (1, index))
    batch, rejected = decode(registry, [good, bad])
    assert len(batch) == 1
    assert rejected == {1: f"not an Avro record: an enum or union has no index {index}"}


def test_a_negative_index_in_a_record_that_contains_itself_is_rejected(registry):
    start = prefix(registry.add("in-value", record(n="long", next=["R", "null"])))
    # Each message is n=1 and then a nested record with n=2, whose `next` has the index 1 or -1.
    batch, rejected = decode(registry, [start + b"\2\0\4\2", start + b"\2\0\4\1"], "n:i64")
    assert (batch.to_pylist(), list(rejected)) == ([{"n": 1}], [1])


@pytest.mark.parametrize(
    ("item", "value"),
    [
        ("null", None),
        (record("Empty"), {}),
        (record("Holder", nothing="null"), {"nothing": None}),
    ],
)
def test_a_huge_count_of_items_without_bytes_is_rejected(registry, item, value):
    again = item if item == "null" else item["name"]
    definition = record(first=item, items={"type": "array", "items": again})
    good = message(registry, definition, first=value, items=[value] * 60)
    huge = good[:5] + body(record(count="long"), count=2**60) + b"\0"
    batch, rejected = decode(registry, [good, huge, good])
    assert batch["items"].to_pylist() == [[value] * 60] * 2
    assert "items that take no bytes" in rejected[1]
