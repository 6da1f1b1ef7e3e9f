"""Each rewrite of the optimiser fires where it should, and changes no result and no error."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.dataframe.test_queries import assert_same
from tests.dataframe.test_relational import TABLES
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine.dataframe import col
from turbine.relational import plan, rewrites
from turbine.relational.rewrites import (
    compaction,
    eager_aggregation,
    estimates,
    sampling,
    semi_joins,
)
from turbine.relational.sources import MemorySource

ALL = {**TABLES, "few": TABLES["a"].slice(3, 2)}
BOTH = "SELECT k, x FROM a UNION ALL SELECT k, y FROM b"

# A rewrite, whether it must change the plan of a query, and that query.
CASES = [
    ("simplify_outer_joins", True, "SELECT * FROM a LEFT JOIN b USING (k) WHERE y + x > 3"),
    ("simplify_outer_joins", True, "SELECT * FROM a FULL JOIN b ON a.k = b.k WHERE t LIKE 'p%'"),
    ("simplify_outer_joins", False, "SELECT * FROM a LEFT JOIN b USING (k) WHERE y > 3 OR x > 3"),
    ("simplify_outer_joins", False, "SELECT * FROM a LEFT JOIN b USING (k) WHERE y IS NULL"),
    ("copy_filters_across_keys", True, "SELECT * FROM a LEFT JOIN b USING (k) WHERE a.k < 3"),
    ("copy_filters_across_keys", False, "SELECT * FROM a LEFT JOIN b ON a.k = b.k AND b.k < 3"),
    ("copy_filters_across_keys", False, "SELECT * FROM a JOIN c ON x = f WHERE x::TEXT = '1'"),
    (
        "push_down_filters",
        True,
        f"SELECT * FROM (SELECT k, sum(x) AS n FROM ({BOTH}) GROUP BY k) WHERE k > 1 AND n > 9",
    ),
    (
        "order_joins",
        True,
        "SELECT count(*) FROM few, a, b WHERE a.k = b.k AND b.k = few.k AND a.x = b.k",
    ),
    ("order_joins", True, "SELECT count(*) FROM a, c, b WHERE a.x + b.y = c.k AND a.k = b.k"),
    (
        "push_down_semi_joins",
        True,
        "SELECT * FROM a JOIN b USING (k) WHERE x IN (SELECT x FROM few)",
    ),
    ("delay_text_filters", True, "SELECT * FROM a JOIN (SELECT 2 AS id) USING (id) WHERE s <> 'q'"),
    ("compact_sparse_rows", True, "SELECT * FROM a LEFT JOIN few USING (k) WHERE a.id = 4"),
    ("reduce_built_inputs", True, "SELECT * FROM few LEFT JOIN b USING (k)"),
    (
        "reduce_built_inputs",
        True,
        "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND y + 1 > 4)",
    ),
    (
        "aggregate_before_joins",
        True,
        "SELECT s, count(*), count(y), max(y) FROM a LEFT JOIN b USING (k) GROUP BY s",
    ),
    (
        "aggregate_before_joins",
        False,
        "SELECT s, count(coalesce(y, 0)) FROM a LEFT JOIN b USING (k) GROUP BY s",
    ),
]


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(estimates, "ROWS_WORTH_SAMPLING", 0)
    monkeypatch.setattr(compaction, "ROWS_WORTH_COMPACTING", 0)
    monkeypatch.setattr(semi_joins, "ROWS_WORTH_REDUCING", 0)
    monkeypatch.setattr(eager_aggregation, "LEAST_ROWS_PER_GROUP", 1)


@pytest.mark.parametrize(("name", "fires", "query"), CASES)
def test_a_rewrite_keeps_duckdbs_answer(name, fires, query, as_if_large, monkeypatch):
    connection = duckdb.connect()
    for table, rows in ALL.items():
        connection.register(table, rows)
    frame = tdf.sql(query, **ALL)
    assert_same(frame.collect(), connection.sql(query).to_arrow_table(), is_ordered=False)
    described = frame.explain()
    assert "every pair" not in described
    monkeypatch.setattr(rewrites, "PASSES", [p for p in rewrites.PASSES if p.__name__ != name])
    assert (tdf.sql(query, **ALL).explain() != described) == fires


def test_a_key_does_not_fail_on_rows_that_an_earlier_join_drops():
    tables = {"t": {"k": [1, 2], "text": ["7", "seven"]}, "u": {"n": [7]}}
    query = "SELECT count(*) AS n FROM t JOIN keys USING (k) JOIN u ON text::INT = u.n"
    keys = {"k": [1] * 100}
    assert tdf.sql(query, keys=keys, **tables).collect().to_pydict() == {"n": [100]}
    with pytest.raises(turbine.ComputeError, match="seven"):
        tdf.sql(query, keys={"k": [2]}, **tables).collect()


def test_a_subquery_does_not_fail_on_rows_that_no_outer_row_asks_for():
    tables = {"t": {"k": [1, 2], "text": ["7", "seven"]}, "u": {"k": [1, 3]}}
    for test in (
        "EXISTS (SELECT 1 FROM t WHERE t.k = u.k AND text::INT > 5)",
        "(SELECT sum(text::INT) FROM t WHERE t.k = u.k) > 5",
    ):
        assert tdf.sql(f"SELECT k FROM u WHERE {test}", **tables).collect().to_pydict() == {
            "k": [1]
        }


def test_thirty_tables_in_a_shuffled_chain_make_no_cross_product():
    order = np.random.default_rng(0).permutation(30)
    tables = ", ".join(f"t t{n}" for n in order)
    links = " AND ".join(f"t{n}.next = t{n + 1}.id" for n in range(29))
    ring = {"id": [0, 1, 2], "next": [1, 2, 0]}
    frame = tdf.sql(f"SELECT count(*) AS n FROM {tables} WHERE {links}", t=ring)
    assert "every pair" not in frame.explain()
    assert frame.collect().to_pydict() == {"n": [3]}


@pytest.mark.parametrize("distinct", [7, 5_000, 100_000])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_sample_gives_about_the_number_of_distinct_values(distinct, is_sorted):
    keys = np.random.default_rng(0).permutation(400_000) % distinct * 3
    scan = plan.Scan((), MemorySource(pa.table({"k": np.sort(keys) if is_sorted else keys})))
    assert distinct / 3 <= sampling.distinct_values(scan, "k") <= distinct * 3


@pytest.mark.parametrize("kind", ["join", "semi", "sort", "concat", "key"])
def test_a_stored_column_of_constants_keeps_its_type(kind):
    rows = tdf.from_arrow({"k": [1], "f": pa.array([0.1], "float32"), "b": pa.array([100], "int8")})
    given = rows.with_columns(tenth=0.1, hundred=100)
    stored = {
        "join": given.join({"k": [1]}, "k"),
        "semi": given.join({"k": [1]}, "k", how="semi"),
        "sort": given.sort("k"),
        "concat": tdf.concat([given, given]),
        "key": rows.group_by("k", "f", "b", tenth=0.1, hundred=100).agg(n=agg.Count()),
    }[kind]
    assert not len(stored.filter(col("tenth") == col("f")).collect())
    assert stored.select(total=col("hundred") + col("b")).collect()["total"][0].as_py() == 200


def test_an_equality_after_a_join_does_not_fail_on_rows_that_it_drops():
    tables = {"a": {"k": [1, 9], "s": ["5", "x"]}, "b": {"k": [1, 2], "v": [5, 6]}}
    query = "SELECT a.k FROM a JOIN b ON a.k = b.k WHERE CAST(s AS INT) = v"
    assert tdf.sql(query, **tables).collect().to_pydict() == {"k": [1]}


def test_a_float_key_that_follows_from_another_has_no_negative_zero():
    groups = tdf.from_arrow({"k": [0]}).group_by("k", z=col("k") * -1.0).agg(n=agg.Count())
    assert str(groups.collect()["z"][0]) == "0.0"
