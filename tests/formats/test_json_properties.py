"""Seeded properties of JSON's reader and writer, on random types and values."""

import datetime as dt
import decimal
import json
import random

import pyarrow as pa
import pytest

from tests.formats.json_inputs import RefusedError, Topic, json_file
from turbine import TurbineError, dtypes
from turbine import dataframe as tdf
from turbine.formats import FileError
from turbine.formats.json import documents
from turbine.formats.json.writing import json_rows

NAMES = ["a", "b", "é", "two words", 'q"\\', ""]


def random_text(draw):
    return "".join(draw.choices('a1 ,"\\\n\t/é😀\u2028{', k=draw.randrange(5)))


def random_time(draw, step_us):
    microseconds = draw.randrange(-(10**15), 4 * 10**15) // step_us * step_us
    return dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=microseconds)


# The types that inference finds, and how to draw a value of each.
INFERRED = [
    (pa.bool_(), lambda draw: draw.random() < 0.5),
    (pa.int64(), lambda draw: draw.choice([0, -1, 7, 2**53 + 1, -(2**63), 2**63 - 1])),
    (pa.uint64(), lambda draw: draw.choice([0, 5, 2**63, 2**64 - 1])),
    (pa.float64(), lambda draw: draw.choice([draw.random(), 3, -0.0, 1e300, 5e-324])),
    (pa.string(), random_text),
]
DECLARED = [
    *INFERRED,
    (pa.int8(), lambda draw: draw.randrange(-128, 128)),
    (pa.float32(), lambda draw: draw.random()),
    (pa.binary(), lambda draw: draw.randbytes(draw.randrange(4))),
    (pa.date32(), lambda draw: dt.date.fromordinal(draw.randrange(1, 3_652_060))),
    (pa.timestamp("s"), lambda draw: random_time(draw, 10**6)),
    (pa.timestamp("us", "Asia/Kolkata"), lambda draw: random_time(draw, 1)),
    (pa.timestamp("ns"), lambda draw: draw.randrange(-(2**62), 2**62)),
    (pa.time64("ns"), lambda draw: draw.randrange(86_400 * 10**9)),
    (pa.decimal128(38, 9), lambda draw: decimal.Decimal(f"{draw.randrange(10**38)}e-9")),
]


def random_type(draw, leaves, depth=0):
    """A type, and a function that draws one of its values or null."""
    kind = draw.choice(["leaf", "leaf", "list", "struct", "map"]) if depth < 3 else "leaf"
    if kind == "leaf":
        dtype, value = draw.choice(leaves)
    elif kind == "struct":
        fields = {name: random_type(draw, leaves, depth + 1) for name in draw.sample(NAMES, 2)}
        dtype = pa.struct({name: dtype for name, (dtype, _) in fields.items()})

        def value(draw):
            return {name: each(draw) for name, (_, each) in fields.items()}
    else:
        item, each = random_type(draw, leaves, depth + 1)
        dtype = pa.list_(item) if kind == "list" else pa.map_(pa.string(), item)

        def value(draw):
            items = [each(draw) for _ in range(draw.randrange(3))]
            return (
                items if kind == "list" else dict(zip(draw.sample(NAMES, 2), items, strict=False))
            )

    return dtype, lambda draw: None if draw.random() < 0.2 else value(draw)


def random_rows(draw, leaves):
    columns = {f"c{number}": random_type(draw, leaves) for number in range(4)}
    rows = [{name: value(draw) for name, (_, value) in columns.items()} for _ in range(30)]
    return pa.schema({name: dtype for name, (dtype, _) in columns.items()}), rows


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(40))
def test_a_table_written_as_json_lines_reads_back_equal(tmp_path, seed):
    schema, rows = random_rows(random.Random(seed), DECLARED)
    batch = pa.RecordBatch.from_pylist(rows, schema)
    tdf.from_arrow(batch).write_json(path := tmp_path / "table.jsonl")
    assert tdf.read_json(path, types=schema).collect() == pa.table(batch)
    assert Topic(schema).send(path.read_bytes().splitlines()) == pa.table(batch)


@pytest.mark.parametrize("seed", range(40))
def test_a_file_and_a_topic_infer_the_same_rows(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    _, rows = random_rows(draw, INFERRED)
    monkeypatch.setattr(documents, "_PIECE_BYTES", draw.choice([1, 500, 1 << 20]))
    from_file = json_file(tmp_path, rows).collect()
    assert without_nulls(from_file.to_pylist()) == without_nulls(rows)
    assert Topic().send(rows) == from_file

    topic, step = Topic(), draw.randrange(1, 8)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        assert without_nulls(topic.send(some).to_pylist()) == without_nulls(some)
        topic.harness.restart()
    assert topic.batches[-1].schema == from_file.schema


ANY_VALUE = [
    *("null", "true", "0", "-7", "300", "2.0", "2.50", "1e2", "NaN", "9007199254740993"),
    *("1700000000", '"17"', '"x"', '"2024-01-05"', '"\\ud800"', "[]", '[1, "2"]', '{"a": 1}'),
]
ANY_TYPE = ["bool", "i8", "u64", "f64", "str", "json", "date", "ts_s", "list[i64]", "map[str,f32]"]


@pytest.mark.parametrize("dtype", ANY_TYPE)
def test_a_file_and_a_topic_take_and_refuse_the_same_values(tmp_path, dtype):
    def outcome(read):
        try:
            return repr(read().to_pylist())
        except (FileError, RefusedError) as error:
            return str(error)[str(error).index("the field") :]

    for text in ANY_VALUE:
        rows, types = [f'{{"x": {text}}}'], {"x": dtype}
        from_file = outcome(json_file(tmp_path, rows, types=types).collect)
        assert from_file == outcome(lambda rows=rows, types=types: Topic(types).send(rows))


def test_json_is_written_as_json_at_any_depth():
    texts = ['{\n "a": [1.50, "b c"]\n}', None, '[NaN, "NaN \\ud800", -Infinity]']
    written = [b'{"a":[1.50,"b c"]}', b"null", b'[null,"NaN \\ud800",null]']
    values, offsets = pa.array(texts, dtypes.JSON), [0, 1, 2, 3]
    columns = {
        "j": values,
        "l": pa.LargeListArray.from_arrays(offsets, values),
        "s": pa.StructArray.from_arrays([pa.MapArray.from_arrays(offsets, ["k"] * 3, values)], "m"),
    }
    rows = json_rows(pa.record_batch(columns))
    assert rows == [b'{"j":%s,"l":[%s],"s":{"m":{"k":%s}}}' % (w, w, w) for w in written]
    assert all(json.loads(row) for row in rows)
    with pytest.raises(TurbineError, match="cannot write these rows as JSON"):
        json_rows(pa.record_batch({"j": pa.array(['1,"more":2'], dtypes.JSON)}))
