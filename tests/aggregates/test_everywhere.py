"""Lists, tallies, formulas and the like keep their results, and the order of rows, in every use."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.aggregates.everywhere import KEYS, TABLE, VALUES, check
from turbine import Aggregator, TurbineError
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import windowing as win
from turbine.runtime import aggregator
from turbine.testing import Harness


def fed(rows):
    totals = Aggregator(VALUES, KEYS)
    totals.update(rows)
    return totals


def test_in_threads(threads, monkeypatch):
    monkeypatch.setattr(aggregator, "ROWS_PER_THREAD", 10)
    monkeypatch.setattr(aggregator, "_ROWS_PER_PIECE", 7)
    check(fed(TABLE).result())


def test_pickled_and_stored(tmp_path):
    totals = pickle.loads(pickle.dumps(fed(TABLE[:30])))
    pq.write_table(fed(TABLE[30:60]).to_arrow(), tmp_path / "state")
    totals.merge(pq.read_table(tmp_path / "state"))
    totals.update(TABLE[60:])
    check(totals.result())
    assert totals.result().schema == totals.output_schema(TABLE.schema)


def test_a_stored_tally_with_too_few_counts_is_refused():
    state = fed(TABLE).to_arrow()
    name = next(name for name in state.column_names if name.startswith("counts"))
    fewer = pa.array([[]] * len(state), state[name].type)
    with pytest.raises(TurbineError, match="damaged"):
        fed(TABLE).merge(state.set_column(state.column_names.index(name), name, fewer))


@pytest.mark.parametrize(
    ("kind", "lengths"),
    [
        (win.PersistentSliding, {"size_ms": 30, "slide_ms": 10}),
        (win.PersistentSession, {"gap_ms": 8}),
    ],
)
def test_in_windows_across_restarts(kind, lengths):
    class Handler:
        def __init__(self):
            options = {"time_column": "t", "allowed_lateness_ms": 100, **lengths}
            self.window = kind(
                self, name="w", key=KEYS, value=VALUES, on_close_batch=lambda _, b: b, **options
            )

        def process(self, batch, state):
            self.window.update(batch, state)

    harness = Harness(Handler)
    for start in range(0, len(TABLE), 20):
        harness.send(TABLE[start : start + 20])
        harness.restart()
    harness.finish()
    check(harness.output, belongs=lambda r, w: w["window_start_ms"] <= r["t"] < w["window_end_ms"])


def test_in_a_changelog_that_retracts():
    inserts = TABLE.append_column("_op", pa.array(["insert"] * len(TABLE)))
    deletes = TABLE[10:50].append_column("_op", pa.array(["delete"] * 40))
    frame = tdf.from_stream([inserts[:60], deletes, inserts[60:]]).group_by(*KEYS).agg(VALUES)
    changes, current = frame.collect(), {}
    for number, row in enumerate(changes.to_pylist()):
        current[row["user"], row["level"]] = number if row["_op"] != "delete" else None
    kept = [number for number in current.values() if number is not None]
    check(changes.take(kept), TABLE[:10].to_pylist() + TABLE[50:].to_pylist())


def test_frames_sort_by_uuids():
    counts = tdf.from_arrow(TABLE).group_by("user").agg(agg.Count()).sort("user").collect()
    assert [user and user.int for user in counts["user"].to_pylist()] == [1, 2**127, None]
