"""Windows against a brute-force model, under random batching, partitioning and restarts."""

import json
import random
import statistics

import numpy as np
import pyarrow as pa
import pytest

from tests.window_model import Model
from turbine import aggregates as agg
from turbine import windowing as win
from turbine.testing import Harness
from turbine.windowing import cells, slices

SCHEMA = pa.schema({"id": "int64", "t": "int64", "k": "string", "x": "int64", "word": "string"})


def of(rows, name):
    return [row[name] for row in rows if row[name] is not None]


def or_null(summarise, values):
    return summarise(values) if values else None


def pick(choose, rows, name, by):
    """Python's min and max both keep the first of equals."""
    rows = [row for row in rows if row[name] is not None and row[by] is not None]
    in_turn = rows if choose is min else rows[::-1]
    return choose(in_turn, key=lambda row: row[by])[name] if rows else None


SETS = {
    "words": {
        "n": (agg.Count(), len),
        "sum": (agg.Sum("x"), lambda rows: or_null(sum, of(rows, "x"))),
        "least": (agg.Min("x"), lambda rows: or_null(min, of(rows, "x"))),
        "spread": (agg.Variance("x"), lambda rows: or_null(statistics.pvariance, of(rows, "x"))),
        "first": (agg.First("x"), lambda rows: or_null(lambda v: v[0], of(rows, "x"))),
        "last_of_most": (agg.Last("id", by="x"), lambda rows: pick(max, rows, "id", "x")),
        "first_of_least": (agg.First("id", by="x"), lambda rows: pick(min, rows, "id", "x")),
    },
    "blobs": {
        "most": (agg.Max("word"), lambda rows: or_null(max, of(rows, "word"))),
        "last": (agg.Last("word"), lambda rows: or_null(lambda v: v[-1], of(rows, "word"))),
        "by_text": (agg.First("id", by="word"), lambda rows: pick(min, rows, "id", "word")),
        "last_by_text": (agg.Last("id", by="word"), lambda rows: pick(max, rows, "id", "word")),
        "distinct": (agg.CountDistinct("word"), lambda rows: len(set(of(rows, "word")))),
        "about": (agg.ApproxCountDistinct("x"), lambda rows: len(set(of(rows, "x")))),
        "median": (agg.TDigestQuantile("x", 0.5), lambda rows: or_null(np.median, of(rows, "x"))),
    },
}
SHAPES = [
    (win.PersistentTumbling, {"size_ms": 10}),
    (win.PersistentSliding, {"size_ms": 60, "slide_ms": 10}),
    (win.PersistentSliding, {"size_ms": 25, "slide_ms": 7}),
    (win.PersistentSliding, {"size_ms": 11, "slide_ms": 10}),
    (win.PersistentSliding, {"size_ms": 4, "slide_ms": 9}),
    (win.PersistentSliding, {"size_ms": 100, "slide_ms": 1}),
    (win.PersistentSliding, {"size_ms": 131, "slide_ms": 3}),
    (win.PersistentSession, {"gap_ms": 1}),
    (win.PersistentSession, {"gap_ms": 15}),
]


def random_batches(draw):
    time, number = draw.choice([-300, 0, 1_700_000_000_000]), 0
    pace, jitter = draw.choice([0.2, 1, 6]), draw.choice([0, 8, 70])
    for _ in range(draw.randrange(10, 30)):
        time += draw.choice([0] * 12 + [150, 10**6])
        rows = []
        for _ in range(draw.choice([1, 2, 5, 40])):
            time, number = time + draw.random() * pace, number + 1
            rows.append(
                {
                    "id": number,
                    "t": int(time - draw.random() ** 3 * jitter),
                    "k": draw.choice([None, "a", "b", f"a key of some length {number // 25}"]),
                    "x": draw.choice([None, -1, 0, 3, 40]),
                    "word": draw.choice([None, "", "a", "ab", "something rather longer"]),
                }
            )
        yield rows


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("kind", "lengths"), SHAPES, ids=lambda x: getattr(x, "__name__", str(x)))
def test_windows_equal_the_model(kind, lengths, seed, monkeypatch):
    draw = random.Random(f"{lengths} {seed}")
    members = SETS["blobs" if seed % 3 == 0 else "words"]
    lateness, partitions = draw.choice([0, 5, 100]), draw.choice([1, 1, 3])
    if seed % 2:  # so that small inputs take the paths of large ones
        for name in ("_ROWS_PER_MERGE", "_ROWS_PER_MERGED_KEY", "_SPARE_CELLS"):
            monkeypatch.setattr(cells, name, 0)
        monkeypatch.setattr(slices, "_MOST_RESULTS", 40)
        monkeypatch.setattr(slices, "_MOST_BLOB_RESULTS", 4)

    class Handler:
        def __init__(self):
            self.window = kind(
                self,
                name="w",
                key=["k"],
                value=agg.Multi(**{name: value for name, (value, _) in members.items()}),
                time_column="t",
                allowed_lateness_ms=lateness,
                on_close_batch=lambda state, batch: batch,
                **lengths,
            )

        def process(self, batch, state):
            self.window.update(batch, state)

    on_error = "dead_letter" if seed % 4 == 2 else "raise"
    harness = Harness(Handler, partitions=partitions, on_error=on_error)
    model = Model(lateness, partitions, **lengths)
    for rows in random_batches(draw):
        partition = draw.randrange(partitions)
        harness.send(pa.RecordBatch.from_pylist(rows, SCHEMA), partition)
        model.send(rows, partition)
        assert harness.output.num_rows == len(model.closed)
        if draw.random() < 0.1:
            harness.restart()
        if draw.random() < 0.03:
            harness.finish()
            model.finish()
    harness.finish()
    model.finish()

    found = harness.output.to_pylist()
    in_order = sorted(model.closed, key=lambda w: (w[2], w[0] is None, w[0]))
    assert len(found) == len(in_order)
    for row, (key, start, end, rows) in zip(found, in_order, strict=True):
        expected = {name: compute(rows) for name, (_, compute) in members.items()}
        expected |= {"k": key, "window_start_ms": start, "window_end_ms": end}
        assert row == pytest.approx(expected, abs=1e-9)
    late = [json.loads(payload)["id"] for payload in harness.rejected["payload"].to_pylist()]
    assert sorted(late) == sorted(row["id"] for row in model.late)
