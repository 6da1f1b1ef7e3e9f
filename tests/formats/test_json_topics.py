"""What is particular to JSON on a topic: types that widen between batches, and survive restarts."""

import json

import pyarrow as pa
import pytest

import turbine
from tests.formats.json_inputs import RefusedError, Topic
from turbine import dtypes

HEADER = b"\0\0\0\1{"  # a zero and a schema's id, which may be any four bytes


@pytest.mark.parametrize("schema", [None, "x:i64"])
def test_json_behind_the_header_of_a_schema_registry(schema):
    framed, plain = HEADER + b'{"x": 1}', b'{"x": 2}'
    assert Topic(schema).send([framed, plain, framed])["x"].to_pylist() == [1, 2, 1]
    assert Topic(schema).send([plain, framed])["x"].to_pylist() == [2, 1]
    with pytest.raises(RefusedError, match="zero byte"):
        Topic(schema).send([HEADER])


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: {"in": [n]}], ids=["top", "nested"])
def test_an_integer_widens_to_u64_unless_it_has_been_negative(wrap):
    def after(first, second):
        topic = Topic()
        topic.send([{"x": wrap(first)}])
        topic.harness.restart()
        return topic.send([{"x": wrap(second)}, {"x": wrap(first)}])["x"].to_pylist()

    assert after(5, 2**63) == [wrap(2**63), wrap(5)]
    assert after(5, -5) == [wrap(-5), wrap(5)]
    with pytest.raises(RefusedError, match="9223372036854775808, which does not fit i64"):
        after(-5, 2**63)
    with pytest.raises(RefusedError, match=r"0\.5, which does not fit i64"):
        after(2**53 + 1, 0.5)


def test_what_inference_notes_stays_out_of_the_batch():
    schema = Topic().send([{"n": 1, "o": {"l": [2**60]}}]).schema
    expected = pa.schema({"n": pa.int64(), "o": pa.struct({"l": pa.list_(pa.int64())})})
    assert schema.equals(expected, check_metadata=True)


def test_a_topic_of_times_in_another_unit_stops_the_app():
    harness = Topic("at:ts_us").harness
    harness.send([{"at": 1_700_000_000_000}, {"at": "soon"}] * 5)
    assert len(harness.rejected) == 10
    with pytest.raises(turbine.TurbineError, match=r"most messages.*declare the field as ts_ms"):
        harness.send([{"at": 1_700_000_000_000}] * 50)


@pytest.mark.parametrize("batch_size", [7, 400, 5000])
@pytest.mark.parametrize(
    ("value", "item"),
    [
        (lambda n: n, pa.int64()),
        (lambda n: n if n > 5 else 0.5, pa.float64()),
        (lambda n: {"a": n, "b": ["x"]}, pa.struct({"a": pa.int64(), "b": pa.list_(pa.string())})),
        (lambda n: n if n > 5 else "early", dtypes.JSON),
    ],
    ids=["integers", "numbers", "objects", "mixed"],
)
def test_an_object_with_ever_new_keys_becomes_a_map(value, item, batch_size):
    topic = Topic()
    rows = [{"id": n, "in": {"k": 1, "m": {f"u{n}": value(n)}}} for n in range(1100)]
    topic.send(rows[:990] if batch_size == 7 else rows[:1])
    for start in range(990 if batch_size == 7 else 1, len(rows), batch_size):
        topic.send(rows[start : start + batch_size])
    topic.harness.restart()
    last = topic.send(rows[-1:])
    assert last["in"].type == pa.struct({"k": pa.int64(), "m": pa.map_(pa.string(), item)})
    expected = "1099" if item == dtypes.JSON else value(1099)
    assert last["in"].to_pylist() == [{"k": 1, "m": [("u1099", expected)]}]


def test_ever_new_top_level_keys_stop_the_app():
    with pytest.raises(turbine.TurbineError, match=r"1,000 fields.*schema="):
        Topic().send([{f"u{n}": n} for n in range(3000)])


def test_one_message_with_many_keys_does_not_turn_a_struct_into_a_map():
    topic = Topic()
    topic.send([{"o": {"a": 1}}])
    topic.harness.send([{"o": {str(n): n for n in range(2000)}}, {"o": {"a": 2}}])
    assert topic.batches[-1].to_pylist() == [{"o": {"a": 2}}]
    assert "1,000 fields" in topic.harness.rejected["reason"][0].as_py()


@pytest.mark.parametrize("schema", [None, "m:map[str,json],l:list[i64]"])
def test_maps_and_json_pass_through_an_app_and_its_restart(tmp_path, schema):
    values = [1, "a", {"b": [None, 2.5]}, None]
    rows = [{"m": {f"u{n}": values[n % 4]}, "l": [n]} for n in range(1200)]
    for some in (rows[:1100], rows[1100:]):
        with (tmp_path / "in.jsonl").open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in some)
        app = turbine.Turbine(directory=tmp_path, app_id="app")
        app.subscribe("in", "out", name="copy", schema=schema)(lambda b: b.select(["m", "l"]))
        app.run(until_end=True)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows


@pytest.mark.parametrize("odd", [5, "\ud800"])
def test_a_misfit_in_a_field_that_a_schema_could_leave_out(odd):
    rows = [{"n": 1, "x": "a"}, {"n": 2, "x": "b"}, {"n": 3, "x": odd}]
    with pytest.raises(RefusedError, match=r"the field 'x' .* a schema= can .* leave it out"):
        Topic().send(rows)
    assert Topic("n:i64").send(rows)["n"].to_pylist() == [1, 2, 3]
