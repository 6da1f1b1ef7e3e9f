"""What windows mean. `tests/fuzz/windows.py` checks them on random input."""

import datetime as dt
import gzip
import itertools
import json
import re
import time
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import turbine
from tests.streaming.helpers import last_values, values_by_start, windowed
from turbine import aggregates as agg
from turbine import functions as fn
from turbine import windowing as win
from turbine.native.groups import NULL_KEY
from turbine.testing import Harness
from turbine.windowing.watermark import Probe, Watermark


def closed(harness):
    return values_by_start(harness.output.to_pylist())


def send_each(harness, *times):
    for each in times:
        harness.send({"t": [each]})


def test_a_late_row_counts_in_the_windows_still_open():
    harness = Harness(windowed(win.PersistentSliding, size_ms=20, slide_ms=10))
    send_each(harness, 5, 25, 15)
    assert closed(harness) == {-10: 1, 0: 1}
    harness.finish()
    assert closed(harness) == {-10: 1, 0: 1, 10: 2, 20: 1}
    (rejected,) = harness.rejected.to_pylist()
    assert rejected.pop("reason").startswith("late")
    assert rejected == {"topic": "test", "partition": 0, "offset": 2, "payload": '{"t":15}'}


def test_windows_are_half_open_and_floored():
    harness = Harness(windowed(size_ms=10))
    harness.send({"t": [-11, -10, -1, 0, 9]})
    assert closed(harness) == {-20: 1, -10: 2}
    harness.send({"t": [10]})
    assert closed(harness) == {-20: 1, -10: 2, 0: 2}


def test_the_default_lateness_is_five_seconds():
    def handler(batch, state):
        window.update(batch, state)

    count = {"value": agg.Count(), "on_close_batch": lambda state, batch: batch}
    window = win.InMemoryTumbling(handler, name="w", size_ms=1000, **count)
    harness = Harness(handler)
    harness.send({"_kafka_ts_ms": [0, 5999]})
    assert closed(harness) == {}
    harness.send({"_kafka_ts_ms": [6000]})
    assert closed(harness) == {0: 1}


def test_the_slowest_partition_holds_the_watermark():
    harness = Harness(windowed(size_ms=10), partitions=2)
    harness.send({"t": [1, 100]}, partition=0)
    harness.send({"t": [2]}, partition=1)
    assert closed(harness) == {}
    harness.send({"t": [10]}, partition=1)
    assert (closed(harness), len(harness.rejected)) == ({0: 2}, 0)


def test_a_fast_clock_makes_no_honest_row_late():
    now = int(time.time() * 1000)
    harness = Harness(windowed(size_ms=1000, allowed_lateness_ms=600_000))
    send_each(harness, now + 3_000_000, now)
    assert (closed(harness), len(harness.rejected)) == ({}, 0)


def test_unusable_times_are_rejected_and_move_nothing():
    harness = Harness(windowed(size_ms=10))
    soon = int(time.time() * 1000) + 2 * 3_600_000
    harness.send({"t": [1, None, soon, 2**63 - 1, -(2**63)]})
    harness.send({"t": [None]})
    send_each(harness, 2)
    harness.finish()
    assert closed(harness) == {0: 2}
    reasons = [
        re.search("null|future|year 1", r).group() for r in harness.rejected["reason"].to_pylist()
    ]
    assert reasons == ["null", "future", "future", "year 1", "null"]
    patient = Harness(windowed(size_ms=10, max_future_ms=3 * 3_600_000))
    send_each(patient, soon)
    assert len(patient.rejected) == 0


@pytest.mark.parametrize(
    "times",
    [
        pa.array([86_400_000], pa.uint32()),
        pa.array([86_400_000.9]),
        pa.array([86_400], pa.timestamp("s")),
        pa.array([86_400_000_999_999], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([dt.date(1970, 1, 2)]),
        pa.array(["1970-01-02T01:00:00+01:00"]).dictionary_encode(),
    ],
    ids=lambda times: str(times.type),
)
def test_any_type_of_time(times):
    harness = Harness(windowed(size_ms=1))
    harness.send({"t": times})
    harness.finish()
    assert closed(harness) == {86_400_000: 1}


def test_the_time_may_be_an_expression():
    harness = Harness(windowed(size_ms=10_000, time_column=fn.col("seconds") * 1000))
    harness.send({"seconds": [9, 10]})
    assert closed(harness) == {0: 1}


def test_values_leave_no_residue():
    harness = Harness(windowed(win.PersistentSliding, size_ms=40, slide_ms=1, value=agg.Sum("x")))
    for t, x in enumerate([1e17, 1.0, 1.0]):
        harness.send({"t": [t], "x": [x]})
    for ms in range(45):
        harness.advance_to(ms)
    assert (closed(harness)[1], closed(harness)[2]) == (2.0, 1.0)


@pytest.mark.parametrize("odd_keys", [[], [None, NULL_KEY]], ids=["plain", "null and its word"])
def test_long_windows_that_close_one_by_one_while_keys_come_and_go(odd_keys):
    lengths = {"size_ms": 40, "slide_ms": 1}
    harness = Harness(windowed(win.PersistentSliding, key="k", value=agg.Sum("x"), **lengths))
    expected = Counter()
    for t in range(130):
        keys = [t // 7, t % 3, *range(100, 100 + 30 * (t == 60)), *odd_keys[t % 2 :]]
        harness.send({"t": [t] * len(keys), "k": keys, "x": [t + 1] * len(keys)})
        for key, start in itertools.product(keys, range(t - 39, t + 1)):
            expected[key, start] += t + 1
    harness.finish()
    found = harness.output.select(["k", "window_start_ms", "value"]).to_pylist()
    assert Counter(tuple(row.values()) for row in found) == {
        (*k, v): 1 for k, v in expected.items()
    }


def test_state_widens_while_windows_are_open():
    handler = windowed(win.PersistentSliding, size_ms=40, slide_ms=1, key="k", value=agg.Sum("x"))
    harness = Harness(handler)
    for t, x in enumerate([None, 1, 2, 0.5]):
        harness.send({"t": [t], "k": [7 if t < 3 else 7.0], "x": [x]})
    harness.finish()
    assert [closed(harness)[start] for start in (-39, -38, -37, -36, 3)] == [None, 1, 3, 3.5, 0.5]


def test_sessions_merge_and_a_row_that_joins_one_is_not_late():
    harness = Harness(windowed(win.PersistentSession, gap_ms=10, allowed_lateness_ms=15))
    send_each(harness, 100, 118, 109, 127, 91, 81)
    harness.finish()
    assert harness.output.to_pylist() == [{"window_start_ms": 91, "window_end_ms": 137, "value": 5}]
    assert harness.rejected["offset"].to_pylist() == [5]


def test_on_close_is_given_the_window_and_its_values():
    def report(state, window, v):
        state.put(window.group["upper"], {**v}["count"])
        return {**window.group, "from": window.start_ms, "to": window.end_ms, "mean": v.x / v.count}

    key, value = ["k", fn.upper("k").alias("upper")], agg.Multi(x=agg.Sum("x"), count=agg.Count())
    harness = Harness(windowed(size_ms=10, key=key, value=value, on_close=report))
    harness.send({"t": [1, 2, 3], "k": ["b", "a", "b"], "x": [1, 2, 4]})
    harness.advance_to(10)
    assert harness.output.to_pylist() == [
        {"k": "a", "upper": "A", "from": 0, "to": 10, "mean": 2.0},
        {"k": "b", "upper": "B", "from": 0, "to": 10, "mean": 2.5},
    ]
    assert harness.state.items() == [("A", 1), ("B", 2)]


def test_a_lone_aggregate_gives_a_plain_value():
    harness = Harness(windowed(size_ms=10, on_close=lambda state, window, n: {"n": n}))
    harness.send(pa.concat_tables([pa.table({"t": [1]}), pa.table({"t": [2, 10]})]))
    assert harness.output.to_pylist() == [{"n": 2}]


def test_a_callback_may_feed_another_window():
    class Peak:
        def __init__(self):
            self.outer = win.PersistentTumbling(
                self, name="peak", size_ms=100, value=agg.Max("value"),
                time_column="window_start_ms", on_close_batch=lambda state, batch: batch,
            )  # fmt: skip
            self.inner = win.PersistentTumbling(
                self, name="count", size_ms=10, value=agg.Count(), time_column="t",
                on_close_batch=lambda state, batch: self.outer.update(batch, state),
            )  # fmt: skip

        def process(self, batch, state):
            self.inner.update(batch, state)

    harness = Harness(Peak)
    harness.send({"t": [1, 11, 12, 13, 21, 101]}, partition=3)
    harness.finish()
    assert closed(harness) == {0: 3, 100: 1}


@pytest.mark.parametrize(
    ("kind", "lengths", "after"),
    [
        (win.PersistentTumbling, {"size_ms": 10}, 2),
        (win.PersistentSession, {"gap_ms": 5}, 2),
        (win.InMemoryTumbling, {"size_ms": 10}, 1),
        (win.InMemorySliding, {"size_ms": 10, "slide_ms": 10}, 1),
        (win.InMemorySession, {"gap_ms": 5}, 1),
    ],
)
def test_only_persistent_rows_survive_but_no_window_repeats(kind, lengths, after):
    harness = Harness(windowed(kind, **lengths))
    send_each(harness, 0, 10)
    harness.restart()
    send_each(harness, 0, 10)
    harness.finish()
    assert (closed(harness), len(harness.rejected)) == ({0: 1, 10: after}, 1)


def test_a_window_with_no_owner_is_restored_at_its_first_update():
    count = {"value": agg.Count(), "on_close_batch": lambda state, batch: batch}
    window = win.PersistentTumbling(None, name="w", size_ms=10, time_column="t", **count)
    harness = Harness(lambda batch, state: window.update(batch, state))
    send_each(harness, 1)
    harness.restart()
    harness.restart()
    send_each(harness, 2)
    harness.finish()
    assert closed(harness) == {0: 2}


@pytest.mark.parametrize(
    ("kind", "lengths"),
    [
        (win.PersistentTumbling, {"size_ms": 1000}),
        (win.PersistentSliding, {"size_ms": 1000, "slide_ms": 250}),
        (win.PersistentSliding, {"size_ms": 1000, "slide_ms": 25}),
        (win.PersistentSession, {"gap_ms": 1000}),
    ],
)
def test_closed_windows_give_back_their_cells_and_keys(kind, lengths):
    counted = []
    note = {"on_close_batch": lambda state, batch: counted.append(sum(batch["value"].to_pylist()))}
    harness = Harness(windowed(kind, key="k", **note, **lengths))
    (windows,), most = harness._processor._windows, 0
    for start in range(0, 50_000, 500):
        times = np.arange(start, start + 500)
        harness.send({"t": times, "k": [f"a key that is used once {t}" for t in times]})
        cells = windows._layout.cells
        most = max(most, cells.table.state.groups, cells.key_count)
    harness.advance_to(10**6)
    assert sum(counted) == 50_000 * lengths.get("size_ms", 1) // lengths.get(
        "slide_ms", lengths.get("size_ms", 1)
    )
    assert most < 6000
    assert (cells.table.state.groups, cells.key_count) == (0, 0)


def test_many_windows_close_in_bounded_batches():
    sizes = []
    note = {"on_close_batch": lambda state, batch: sizes.append(len(batch))}
    harness = Harness(windowed(win.PersistentSliding, size_ms=1000, slide_ms=1, key="k", **note))
    harness.send({"t": np.zeros(1000, np.int64), "k": np.arange(1000)})
    harness.finish()
    assert sum(sizes) == 1_000_000
    assert max(sizes) <= 65_536


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_ms": 0}, "size_ms is a whole number"),
        ({"size_ms": 1.5}, "size_ms is a whole number"),
        ({"allowed_lateness_ms": -1}, "allowed_lateness_ms is a whole"),
        ({"allowed_lateness": 1}, "did you mean 'allowed_lateness_ms'"),
        ({"name": None}, "needs a name"),
        ({"value": fn.col("x")}, "expected an aggregate"),
        ({"on_close": None}, "needs one callback"),
        ({"on_close": print, "on_close_batch": print}, "needs one callback"),
        ({"key": "window_end_ms"}, "rename yours"),
        ({"time_column": "flag"}, "needs epoch milliseconds"),
    ],
)
def test_a_bad_definition(options, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        Harness(windowed(**{"size_ms": 10} | options)).send({"t": [1], "flag": [True]})


class TestIdleness:
    """Partitions 0 and 1, no lateness, and a timeout of a second."""

    @pytest.fixture(autouse=True)
    def start(self):
        self.watermark = Watermark(0, 1000)

    def see(self, partition, time):
        self.watermark.add(partition, (), np.full(200, time), backlog=0)

    def wait(self, ms, at_end, busy=None):
        """The watermark that may be reached, and the horizon."""
        for _ in range(ms // 250):
            if busy:
                self.see(*busy)
            marks = self.watermark.probe([0, 1], Probe(at_end, at_end, 250), is_binding=False)
        return tuple(max(-1, mark) for mark in marks)

    def test_an_empty_partition_is_passed_once_others_have_moved_on_for_the_timeout(self):
        assert self.wait(750, [1], busy=(0, 5000)) == (-1, -1)
        assert self.wait(250, [1], busy=(0, 5000)) == (5000, 5000)

    def test_a_silence_that_all_share_closes_nothing_for_good(self):
        self.see(0, 5000)
        assert self.wait(750, [0, 1]) == (-1, -1)
        assert self.wait(250, [0, 1]) == (-1, 5000)
        assert self.wait(60_000, [0, 1])[0] == -1

    def test_a_partition_with_a_backlog_is_never_idle(self):
        self.see(1, 100)
        assert self.wait(60_000, [0], busy=(0, 5000)) == (100, 100)

    def test_time_passes_once_all_are_idle_but_not_while_out_of_reach(self):
        self.see(0, 5000)
        self.see(1, 5000)
        assert self.wait(1250, [0, 1]) == (5000, 5000)
        assert self.wait(2000, [0, 1]) == (5000, 7000)
        assert self.wait(60_000, []) == (5000, 5000)
        assert self.wait(1500, [0, 1]) == (5000, 7500)

    def test_a_burst_on_one_partition_waits_for_news_of_an_idle_one(self):
        self.wait(1250, [0, 1], busy=(0, 5000))
        for _ in range(10):
            self.see(0, 900_000)
        assert self.watermark.reachable([0, 1]) < 0
        assert self.wait(250, [1]) == (5000, 5000)  # that end was asked for before the burst
        assert self.wait(250, [0]) == (-1, -1)


@pytest.mark.parametrize("lateness", [60_000, 0])
def test_the_real_log(real_log, lateness):
    whole = (
        line
        for line in gzip.decompress(real_log.read_bytes()).decode().splitlines()
        if line.count('"') >= 6
    )
    stamps = (re.search(r"\[(.*?)\]", line)[1] for line in whole)
    times = [
        int(dt.datetime.strptime(s, "%d/%b/%Y:%H:%M:%S %z").timestamp()) * 1000 for s in stamps
    ]
    lengths = {"size_ms": 60_000, "slide_ms": 10_000}
    harness = Harness(windowed(win.PersistentSliding, allowed_lateness_ms=lateness, **lengths))
    for start in range(0, len(times), 100):
        harness.send({"t": times[start : start + 100]})
    harness.finish()

    def starts(ms):
        return range(ms // 10_000 * 10_000, ms - 60_000, -10_000)

    counts, rejected = (
        Counter(last_values(harness.output.to_pylist())),
        harness.rejected.to_pylist(),
    )
    if lateness:
        assert counts == closed(harness)  # with no revision
        assert (len(counts), counts.total(), rejected) == (924, 59_994, [])
    else:
        assert rejected
    # After each batch, the time that most of its last 64 rows have reached closes windows.
    medians = [sorted(times[end - 64 : end])[31] for end in range(100, len(times), 100)]
    for row in rejected:  # it missed the windows that the batches before its own had closed
        ms, passed = json.loads(row["payload"])["t"], max(medians[: row["offset"] // 100])
        missed = [start for start in starts(ms) if start + 60_000 <= passed]
        assert missed
        counts.update(missed)
    assert counts == Counter(start for ms in times for start in starts(ms))


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("end", [Harness.finish, lambda harness: harness.advance_to(10**6)])
@pytest.mark.parametrize("times", [[1], [1, 11, 12, 31], [1, 150, 995, 1001]])
@pytest.mark.parametrize("sizes", [(1000, 100, 10), (10, 100, 1000)])
def test_a_window_closes_after_those_that_feed_it(sizes, times, end, restarts):
    class Rollup:
        def __init__(self):
            self.windows = {size: self.level(size) for size in sizes}

        def level(self, size):
            def pass_on(state, window, total):
                row = {"t": [window.start_ms], "n": [total]}
                return self.windows[10 * size].update(row, state) if size < 1000 else row

            options = {"value": agg.Sum("n"), "time_column": "t", "allowed_lateness_ms": 0}
            return win.PersistentTumbling(
                self, name=str(size), size_ms=size, on_close=pass_on, **options
            )

        def process(self, batch, state):
            self.windows[10].update(batch, state)

    harness = Harness(Rollup)
    harness.send({"t": times, "n": [1] * len(times)})
    if restarts:
        harness.restart()
    end(harness)
    totals = [(row["t"], row["n"]) for row in harness.output.to_pylist()]
    assert totals == list(Counter(t // 1000 * 1000 for t in times).items())
    assert len(harness.rejected) == 0


@pytest.mark.parametrize(
    "reshape", [pa.table, pl.from_arrow, pa.RecordBatch.to_pandas, pa.RecordBatch.to_pydict]
)
def test_a_late_row_of_any_table_keeps_its_offset_and_message(reshape):
    class Reshapes(windowed(size_ms=10)):
        def process(self, batch, state):
            super().process(reshape(batch), state)

    harness = Harness(Reshapes)
    harness.send([{"t": 50}])
    harness.send(['{"t": 1, "unused": true}'])
    assert harness.rejected.select(["offset", "payload"]).to_pylist() == [
        {"offset": 1, "payload": '{"t": 1, "unused": true}'}
    ]


def test_a_method_as_the_handler_has_the_windows_of_its_object():
    harness = Harness(windowed(size_ms=10)().process)
    send_each(harness, 1)
    harness.restart()
    harness.finish()
    assert closed(harness) == {0: 1}
