"""`now` is one value for each call, however the call is divided, and moves between calls."""

import itertools
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.functions.times import now

CHUNKS = pa.table({"a": pa.chunked_array([[1, 2], [3], [4, 5]])})
MOMENT = fn.epoch_us(fn.now())


@pytest.fixture
def ticking(monkeypatch):
    """Make the clock give 1, 2, 3 and so on, so that every reading shows."""
    monkeypatch.setattr(now, "read_clock", itertools.count(1).__next__)


def test_it_is_the_time():
    before = datetime.now(UTC)
    assert before <= turbine.evaluate(fn.now())[0] <= datetime.now(UTC)


def test_a_program_sees_the_time_move_without_compiling(ticking):
    @turbine.udf(return_dtype="i64")
    def in_python(x):
        return int(repr(x))

    program = turbine.compile({"m": MOMENT, "u": in_python(MOMENT)}, where=fn.col("a") > MOMENT)
    assert program(CHUNKS).to_pydict() == {"m": [1] * 4, "u": [1] * 4}
    kernels = turbine.cache_info()
    assert program(CHUNKS).to_pydict() == {"m": [2] * 3, "u": [2] * 3}
    assert turbine.cache_info() == kernels


def test_each_update_of_an_aggregator_has_one(ticking):
    totals = turbine.Aggregator(agg.Count(), key=MOMENT.alias("m"))
    totals.update(CHUNKS)
    totals.update(CHUNKS)
    assert totals.result().sort_by("m").to_pydict() == {"m": [1, 2], "value": [5, 5]}


def test_each_run_of_a_query_has_one_in_all_its_stages(ticking):
    query = """
        SELECT epoch_us(now()) AS last, first, count(*) AS n FROM
        (SELECT epoch_us(current_timestamp) AS first FROM t ORDER BY a) GROUP BY first"""
    frame = tdf.sql(query, t=CHUNKS)
    for run in (1, 2):
        assert frame.collect().to_pylist() == [{"last": run, "first": run, "n": 5}]


def test_a_run_does_not_stop_the_clock_for_its_reader_or_its_source(ticking):
    program = turbine.compile({"a": MOMENT})
    source = (program(batch) for batch in CHUNKS.to_batches())
    runs, others = set(), []
    for batch in tdf.from_stream(source).with_columns(m=MOMENT).to_batches():
        runs.update(batch["m"].to_pylist())
        others += batch["a"][0].as_py(), program(batch)["a"][0].as_py()
    assert len(runs) == len(CHUNKS.to_batches()) and others == sorted(set(others))


def test_each_batch_of_a_stream_has_one_in_all_its_stages(ticking):
    rows = tdf.from_stream([{"n": [1]}, {"n": [2]}]).with_columns(a=MOMENT).filter(fn.col("n") > 0)
    a, b = rows.limit(9).select("a", b=MOMENT).collect().to_pydict().values()
    assert a == b and a[0] < a[1]
