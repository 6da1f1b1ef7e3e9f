"""A query that is run again reuses its plan, but never another table's, and keeps none alive."""

import gc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turbine import dataframe as tdf
from turbine.dataframe import query_cache

QUERY = "SELECT sum(x) AS total FROM t"


@pytest.mark.parametrize("bind", [lambda table: table, tdf.from_arrow], ids=["table", "frame"])
def test_a_plan_lasts_as_long_as_its_table(bind):
    for number in range(20):  # a new table often takes the address of the last
        before = pa.total_allocated_bytes()
        rows = bind(pa.table({"x": [number] * 100_000}))
        assert tdf.sql(QUERY, t=rows) is tdf.sql(QUERY, t=rows)
        assert tdf.sql(QUERY, t=rows).collect()["total"].to_pylist() == [number * 100_000]
        del rows
        if number % 10 == 0:
            gc.collect()
            assert pa.total_allocated_bytes() < before + 100_000


def test_the_names_of_tables_count():
    a, b = pa.table({"x": [1]}), pa.table({"x": [2]})
    assert tdf.sql(QUERY, t=a, u=b).collect()["total"].to_pylist() == [1]
    assert tdf.sql(QUERY, u=a, t=b).collect()["total"].to_pylist() == [2]


def test_what_may_change_is_read_again(tmp_path):
    columns = {"x": np.array([1])}
    assert tdf.sql(QUERY, t=columns).collect()["total"].to_pylist() == [1]
    columns["x"] = np.array([2])
    assert tdf.sql(QUERY, t=columns).collect()["total"].to_pylist() == [2]
    pq.write_table(pa.table({"x": [3]}), path := tmp_path / "t.parquet")
    rows = tdf.read_parquet(path)
    assert tdf.sql(QUERY, t=rows) is not tdf.sql(QUERY, t=rows)


def test_only_recent_queries_are_kept(monkeypatch):
    monkeypatch.setattr(query_cache, "_frames", {})
    monkeypatch.setattr(query_cache, "_MOST_QUERIES", 2)
    rows = pa.table({"x": [1]})
    first, second, third = (f"SELECT x + {number} FROM t" for number in range(3))
    kept, dropped = tdf.sql(first, t=rows), tdf.sql(second, t=rows)
    tdf.sql(first, t=rows), tdf.sql(third, t=rows)
    assert tdf.sql(first, t=rows) is kept
    assert tdf.sql(second, t=rows) is not dropped
