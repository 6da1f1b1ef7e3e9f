"""The rewrites of a grouping keep DuckDB's answers, the order of ties, and the errors."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.dataframe.test_queries import assert_same
from turbine import dataframe as tdf
from turbine.relational import rewrites

ROWS = 6000
_random = np.random.default_rng(0)
_numbers = _random.integers(0, 2500, ROWS)
T = pa.table(
    {
        "k": pa.array(_numbers, mask=_numbers == 7),
        "x": pa.array(_random.integers(-99, 99, ROWS), pa.int16(), mask=_numbers % 5 == 0),
        "s": [None if n == 9 else f"{'long text, ' * (n % 20)}{n}" for n in _numbers],
        "f": _random.choice([0.0, -0.0, 1.5], ROWS),
    }
)
SUMS = "sum(x + 1), sum(x - 2), sum(x + 40000), sum(x - -3)"


def plan_of(query):
    return tdf.sql(query, t=T).explain()


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {SUMS} FROM t",
        f"SELECT {SUMS} FROM t WHERE k < 0",
        f"SELECT k, {SUMS} FROM t GROUP BY k",
        "SELECT 1 AS one, k, k - 1 AS j, count(*) FROM t GROUP BY 1, 2, 3",
        "SELECT count(DISTINCT s) FROM t",
        "SELECT count(DISTINCT k) FROM t WHERE k < 0",
        "SELECT s, count(*) AS n, sum(x) FROM t GROUP BY s ORDER BY n DESC, s LIMIT 5 OFFSET 3",
        "SELECT k, min(x) AS least FROM t GROUP BY k ORDER BY least, k DESC LIMIT 5",
    ],
)
def test_a_query_gives_duckdbs_answer(query):
    connection = duckdb.connect()
    connection.from_arrow(T).create("t")
    theirs = connection.sql(query).to_arrow_table()
    ours = tdf.sql(query, t=T).collect().rename_columns(theirs.column_names)
    assert_same(ours, theirs, is_ordered="ORDER BY" in query)


@pytest.mark.parametrize("ending", ["ORDER BY 2 DESC LIMIT 40", "LIMIT 3 OFFSET 2", "LIMIT 0"])
def test_ties_fall_as_they_do_with_no_rewrite(ending, monkeypatch):
    query = f"SELECT s, count(*), sum(x) FROM t GROUP BY s {ending}"
    rewritten = tdf.sql(query, t=T).collect()
    monkeypatch.setattr(rewrites, "PASSES", [])
    assert rewritten.equals(tdf.sql(query, t=T).collect())


def test_the_work_for_each_row_is_less():
    assert plan_of(f"SELECT {SUMS} FROM t").count("= Sum(") == 1
    grouping, _, _ = plan_of("SELECT k + 1, count(*) FROM t GROUP BY k, k + 1").partition("output")
    assert "+ 1" not in grouping


def test_a_function_of_a_float_stays_a_key():
    query = "SELECT f, f::TEXT, count(*) FROM t GROUP BY ALL"
    assert len(tdf.sql(query, t=T).collect()) == 3


@pytest.mark.parametrize("extreme", [32766, -32767])
def test_a_term_that_overflows_is_still_an_error(extreme):
    rows = pa.table({"x": pa.array([0, extreme, 5], pa.int16())})
    with pytest.raises(turbine.ComputeError, match="overflow"):
        tdf.sql(f"SELECT {SUMS} FROM t", t=rows).collect()


@pytest.mark.parametrize("site", [0, 3, 9, 10])
def test_skipping_sorted_rows_keeps_the_result_and_the_row_of_an_error(site):
    ids = np.arange(200_001)
    rows = pa.table({"site": ids // 20_001, "id": ids, "x": np.where(ids == 70_000, "?", "2")})
    frame = tdf.sql(f"SELECT count(*), sum(id * x::INT) FROM t WHERE site = {site}", t=rows[1:])
    if site == 3:
        with pytest.raises(turbine.ComputeError) as raised:
            frame.collect()
        assert raised.value.row == 69_999
    else:
        kept = [n for n in range(1, len(ids)) if n // 20_001 == site]
        assert [*frame.collect().to_pylist()[0].values()] == [len(kept), 2 * sum(kept) or None]
