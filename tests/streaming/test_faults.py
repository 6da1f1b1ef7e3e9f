"""Limits, ordinary files, hostile names, full disks and damaged checkpoints, with no broker."""

import json
import os
import time
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.conftest import ROOT
from tests.streaming.helpers import append, lines, running, wait_until, windowed
from turbine import functions as fn
from turbine import windowing as win
from turbine.formats.json import inference
from turbine.streaming import consumer, key_owners
from turbine.streaming.checkpoints.store import CheckpointStore, GroupCheckpointStore, StateFolder
from turbine.streaming.files.topics import MAX_LINE_BYTES
from turbine.testing import Harness


def copy(folder, topic="in", app_id="app", name="job", **options):
    """Runs an app, and returns all the `x` that it has published and all that it has rejected."""
    app = turbine.Turbine(directory=folder, app_id=app_id)
    app.subscribe(topic, "out", name=name, dead_letter="dead", **options)(
        lambda batch: batch.select(["x"])
    )
    app.run(until_end=True)
    return [row["x"] for row in lines(folder / "out.jsonl")], lines(folder / "dead.jsonl")


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"x": 1, "é": "é"}\r\n{"x": 2.5}\r\n',
        '\n\n{"x": 1}\n \t\n\r\n{"x": 2.5}\n\n',
        '{"x": 1, "s": "\u2028\x85"}\n{"x": 2.5}',
        '\ufeff{"x": 1}\n\ufeff{"x": 2.5}\n',
        '\t{"x":\t1} \n  { "x" : 25e-1 }\r',
    ],
    ids=["Windows", "blank lines", "no last line feed", "two files joined", "spaces"],
)
def test_files_as_people_save_them(tmp_path, text, batch_size):
    (tmp_path / "in.jsonl").write_bytes(text.encode())
    assert copy(tmp_path, batch_size=batch_size) == ([1, 2.5], [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_file_in_utf_16_is_named_as_such(tmp_path, encoding):
    (tmp_path / "in.jsonl").write_bytes('\ufeff{"x": 1}\r\n'.encode(encoding))
    with pytest.raises(turbine.TurbineError, match="UTF-16; save it as UTF-8"):
        copy(tmp_path)
    (tmp_path / "in.jsonl").write_text('{"x": 1}\n')
    assert copy(tmp_path) == ([1], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"x": 1}, {"x": 2}]', "one JSON array"),
        ('[\n  {"x": 1},\n  {"x": 2}\n]\n', "one JSON array"),
        ('{"x": 1}\r{"x": 2}\r', "CR alone"),
    ],
)
def test_a_file_that_is_not_lines_of_json_is_named_as_such(tmp_path, text, message):
    (tmp_path / "in.jsonl").write_bytes(text.encode())
    with pytest.raises(turbine.TurbineError, match=message):
        copy(tmp_path)


@pytest.mark.parametrize("schema", [None, {"x": "f64"}])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"x": nan}', "expecting value at character 7"),
        (b'{"x": "caf\xe9"}', '"caf\\xe9"'),
        (b"\0\0\0\0\1\4ab", "as Avro does"),
        (b'{"x": 1}\r{"x": 2}', "extra data"),
        (b"Sales for March", "not a JSON object"),
        (b'[{"x": 1}]', "it is an array"),
        (b'{"y":' * 100_000, "nested too deeply"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_rejected_line_has_its_cause_named(tmp_path, line, reason, schema):
    (tmp_path / "in.jsonl").write_bytes(b'{"x": 1}\n' + line + b'\n{"x": 2}\n')
    xs, (rejected,) = copy(tmp_path, schema=schema)
    assert (xs, rejected["offset"]) == ([1, 2], 1)
    assert reason in rejected["reason"]


@pytest.mark.parametrize("batch_size", [1, 10])
def test_the_limit_on_a_line(tmp_path, batch_size):
    def line(x, size):
        return f'{{"x": {x}}}'.ljust(size - 1) + "\n"

    most, path = MAX_LINE_BYTES, tmp_path / "in.jsonl"
    sizes = [10, most, most + 1, 3 * most, 10, 2 * most]
    path.write_text("".join(line(x, size) for x, size in enumerate(sizes))[:-1])
    assert copy(tmp_path, batch_size=batch_size)[0] == [0, 1, 4]
    append(path, "", {"x": 6})
    xs, rejected = copy(tmp_path, batch_size=batch_size)
    assert xs == [0, 1, 4, 6]
    assert [(r["offset"], r["payload"].strip(), r["is_truncated"]) for r in rejected] == [
        (x, f'{{"x": {x}}}', True) for x in (2, 3, 5)
    ]
    assert "more than 16,777,216 bytes" in rejected[0]["reason"]


def test_the_limits_on_inferred_fields():
    def nested(depth):
        return '{"a":' * depth + "1" + "}" * depth

    def wide(count):
        return {str(number): number for number in range(count)}

    for make, most in ((nested, inference.MAX_DEPTH), (wide, inference.MAX_FIELDS)):
        # This handler takes the whole batch. Fields that nothing reads would just be skipped.
        harness = Harness(lambda batch: pa.table(batch).select(["_kafka_offset"]))
        harness.send([make(most + 1)])
        harness.send([make(most)])
        harness.restart()
        harness.send([make(most)])
        assert harness.output["_kafka_offset"].to_pylist() == [1, 2]
        (reason,) = harness.rejected["reason"].to_pylist()
        assert "1,000 fields, nested 32 deep" in reason


def test_the_limit_on_windows_per_row():
    with pytest.raises(turbine.ExpressionError, match=r"1,000,001 windows.*limit is 1,000,000"):
        Harness(windowed(win.PersistentSliding, size_ms=2_000_001, slide_ms=2))
    harness = Harness(windowed(win.PersistentSliding, size_ms=2_000_000, slide_ms=2))
    harness.send({"t": [0]})
    harness.finish()
    starts = harness.output["window_start_ms"].to_numpy()
    assert np.array_equal(starts, np.arange(-1_999_998, 1, 2))


def test_names_of_any_kind_keep_their_state_apart_and_inside_the_folder(tmp_path):
    append(tmp_path / "in.jsonl", {"x": 1})
    names = [".", "..", "/", "a/../../b", "a\\b", "%2F", "a@b", "\n\"'<b>", "é" * 500, "é" * 501]
    for _ in range(2):
        for name in names:
            xs, _ = copy(tmp_path, app_id=name, name=name)
    assert len(xs) == len(names) == len(list(tmp_path.glob(".turbine/*/*.arrow")))
    for name in ("a\0b", "\ud800", "x" * 1001, 7):
        for options in ({"app_id": name}, {"name": name}):
            with pytest.raises(turbine.ExpressionError, match="is a name"):
                copy(tmp_path, **options)
    for topic in ("in\n", "a/b", "<b>", "t" * 244):
        with pytest.raises(turbine.TurbineError, match=r"not a topic name|too long"):
            copy(tmp_path, topic)
    append(tmp_path / f"{'t' * 243}.jsonl", {"x": 2})
    assert copy(tmp_path, "t" * 243)[0][-1] == 2


FILLS_UP = """
import resource, sys, turbine
folder, room = sys.argv[1:]
app = turbine.Turbine(directory=folder, app_id="app", checkpoint_interval_ms=0)
@app.subscribe("in", "out", batch_size=100)
def rank(batch, state):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), -1))
    state.put("rows", state.get("rows", 0) + len(batch))
    return [{"x": x, "rows": state.get("rows")} for x in batch["x"].to_pylist()]
try:
    app.run(until_end=True)
except turbine.TurbineError as error:
    print(error)
"""


def test_a_disk_that_fills_up(tmp_path, python):
    """A limit on the size of files cuts a write short, as a full disk does."""
    append(tmp_path / "in.jsonl", *({"x": x} for x in range(3000)))
    append(tmp_path / "out.jsonl", {"x": "x" * 200_000})
    for room, file in ((1000, "in@rank.arrow"), (210_000, "out.jsonl")):
        printed = python(FILLS_UP, tmp_path, str(room))
        assert printed.startswith("cannot write") and f"{file}:" in printed
    assert python(FILLS_UP, tmp_path, "-1") == ""
    expected = [{"x": x, "rows": x // 100 * 100 + 100} for x in range(3000)]
    assert lines(tmp_path / "out.jsonl")[1:] == expected


def test_a_damaged_checkpoint_is_refused_or_unchanged(python):
    """In a process of its own, since a fault in reading Arrow's buffers may be a crash."""
    rounds = os.environ.get("TURBINE_CHECKPOINT_ROUNDS", "3000")
    counts = json.loads(python(ROOT / "tests/streaming/checkpoints/fuzz.py", rounds))
    assert counts.keys() == {"refused", "unchanged"}


def test_a_window_whose_cells_cannot_be_read_is_named():
    harness = Harness(handler := windowed(size_ms=10))
    harness.send({"t": [1]})
    state = harness._processor.store()
    cells = (stored := state.windows["w"]).cells
    broken = dict.fromkeys(cells.schema.metadata, b"\xff")
    state.windows["w"] = stored._replace(cells=cells.replace_schema_metadata(broken))
    with pytest.raises(turbine.TurbineError, match="the window 'w' cannot be restored"):
        Harness(handler)._start(0, state)


def test_one_stalled_checkpoint_does_not_put_off_the_next(tmp_path, monkeypatch):
    def save(*args):
        stalls[0] = 3600  # seconds, the first time only
        real_save(*args)

    stalls, real_save, clock = [0], CheckpointStore.save, time.monotonic
    monkeypatch.setattr(CheckpointStore, "save", save)
    monkeypatch.setattr(consumer, "time", SimpleNamespace(monotonic=lambda: clock() + stalls[0]))
    app = turbine.Turbine(directory=tmp_path, app_id="app")
    app.subscribe("in", "out")(lambda batch: batch.select(["x"]))
    with running(app):
        for count in (1, 2):
            append(tmp_path / "in.jsonl", {"x": count})
            wait_until(lambda count=count: len(lines(tmp_path / "out.jsonl")) == count)


def test_a_stale_worker_removes_none_of_its_successor_s_checkpoints(tmp_path):
    stale = GroupCheckpointStore(folder := StateFolder(tmp_path, "app"))
    first, second = stale.add(b"1"), stale.add(b"2")
    third = (successor := GroupCheckpointStore(folder)).add(b"3")
    stale.confirm(second)
    stray = stale.add(b"stale")
    assert [successor.read(name) for name in (first, second, third)] == [None, b"2", b"3"]
    successor.confirm(third)
    assert (successor.names(), successor.read(stray)) == ([third], None)


def test_the_harness_keeps_partitions_apart_by_their_key():
    harness = Harness(windowed(size_ms=10, key=["k"]), partition_key="k")
    harness.send({"t": [1], "k": ["a"]})
    harness.send({"t": [1, 20], "k": ["b", None]}, partition=1)
    harness.restart()
    assert harness.output["k"].to_pylist() == ["b"]
    for key in ("b", None):
        with pytest.raises(turbine.TurbineError, match=f"key {key!r} is on partitions 0 and 1"):
            harness.send({"t": [2], "k": [key]})
    harness.finish()
    assert harness.output.select(["k", "value"]).to_pydict() == {
        "k": ["b", "a", None],
        "value": [1] * 3,
    }
    for key in (None, "other", fn.lower("k").alias("k")):
        with pytest.raises(turbine.ExpressionError, match="must include that column"):
            Harness(windowed(size_ms=10, key=key), partition_key="k")


def test_of_very_many_keys_a_sample_is_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(key_owners, "MAX_KEYS", 100)
    workers = [key_owners.SharedKeyOwners("k", StateFolder(tmp_path, "app")) for _ in range(2)]
    for partition, worker in enumerate(workers):
        worker.claim(pa.record_batch({"k": range(partition, 20_000, 2)}), partition)
        worker.exchange([partition])
    assert [path.stat().st_size <= 800 for path in (tmp_path / "app").iterdir()] == [True, True]
    workers[0].claim(pa.record_batch({"k": range(1, 4000, 2)}), 0)
    with pytest.raises(turbine.TurbineError, match="one key is on partitions 0 and 1"):
        workers[0].exchange([0])
