"""Joins, subqueries and set operations give DuckDB's answers, whichever rewrites run."""

import random
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import turbine
from tests.dataframe.test_queries import MACROS, assert_same
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine.dataframe import col
from turbine.relational import rewrites

QUERIES = Path(__file__).with_name("relational.sql").read_text("utf-8").splitlines()


def random_table(seed, rows, **choices):
    draw = random.Random(seed)
    columns = {name: draw.choices([None, *values], k=rows) for name, values in choices.items()}
    return pa.table({"id": range(rows), **columns})


A = random_table(1, 30, k=range(6), x=range(5), s=["p", "q", "pq"])
B = random_table(2, 20, k=range(1, 8), y=range(5), t=["p", "q", "r"])
C = pa.table({"k": pa.array([1, 2, 4, 9], pa.int8()), "f": [1.0, 2.5, None, 3.0]})
TABLES = {"a": A, "b": B, "c": C}


@pytest.fixture(scope="module")
def duck():
    connection = duckdb.connect()
    for name, table in TABLES.items():
        connection.from_arrow(table).create(name)
    return connection.execute(MACROS)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_duckdbs_answer(query, duck, monkeypatch):
    theirs = duck.sql(query).to_arrow_table()
    last_clause = query.rpartition(")")[2]
    for passes in (rewrites.PASSES, []):
        monkeypatch.setattr(rewrites, "PASSES", passes)
        frame = tdf.sql(query, **TABLES)
        ours = frame.collect()
        assert_same(ours, theirs, is_ordered="ORDER BY" in last_clause or "LIMIT" in last_clause)
        assert ours.schema == frame.schema


def test_tables_in_any_order_make_no_cross_product():
    query = "SELECT {} FROM a, c, b WHERE a.k = b.k AND b.y = c.k"
    for outputs in ("*", "sum(x)"):
        plan = tdf.sql(query.format(outputs), **TABLES).explain()
        assert plan.count("join on") == 2 and "every pair" not in plan


def test_a_filter_does_not_fail_on_rows_that_a_join_drops():
    texts = {"k": [1, 2, 3], "text": ["7", "seven", "3"]}
    query = "SELECT k FROM t JOIN keys USING (k) WHERE text::INT > 5"
    assert tdf.sql(query, t=texts, keys={"k": [1, 3]}).collect().to_pydict() == {"k": [1]}
    with pytest.raises(turbine.ComputeError, match="seven"):
        tdf.sql(query, t=texts, keys={"k": [1, 2]}).collect()


def test_a_scalar_subquery_gives_at_most_one_row():
    with pytest.raises(turbine.ComputeError, match="more than one row"):
        tdf.sql("SELECT (SELECT y FROM b WHERE b.k = a.k) FROM a", **TABLES).collect()


def test_a_frame_that_is_read_twice_calls_a_function_once_for_each_row():
    calls = []
    noting = turbine.udf(lambda n: calls.append(n) or n, return_dtype="i64")
    rows = tdf.from_arrow({"n": [1, 2]}).select(m=noting("n"))
    assert rows.join(rows, on="m").collect().to_pydict() == {"m": [1, 2]}
    assert calls == [1, 2]


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
def test_a_join_gives_polars_rows(how):
    options = {"coalesce": True} if how == "full" else {}
    ours = tdf.from_arrow(A).join(B, on="k", how=how).collect()
    theirs = pl.from_arrow(A).join(
        pl.from_arrow(B), "k", how, maintain_order="left_right", **options
    )
    assert set(ours.column_names) == set(theirs.columns)
    assert_same(ours, theirs[ours.column_names].to_arrow(), is_ordered=how not in ("right", "full"))


def test_the_keys_and_names_of_a_join():
    left, right = tdf.from_arrow({"a": [1, 2], "v": ["x", "y"]}), {"b": [2.0, 2.5], "v": [7, 8]}
    assert left.join(right, left_on="a", right_on="b", suffix="2").collect().to_pylist() == [
        {"a": 2, "v": "y", "v2": 7}
    ]
    doubled = left.join(right, left_on=col("a") * 5, right_on=col("b") * 2)
    assert doubled.collect().to_pylist() == [{"a": 1, "v": "x", "b": 2.5, "v_right": 8}]
    assert left.join(right, left_on="a", right_on="b", how="full").columns == [*"avb", "v_right"]
    assert left.join(right, how="cross").agg(n=agg.Count()).collect()["n"].to_pylist() == [4]


def test_a_stream_is_joined_a_batch_at_a_time():
    stream = tdf.from_stream([{"k": [1, 3]}, {"k": [2]}]).join(C, on="k")
    assert [batch["f"].to_pylist() for batch in stream.to_batches()] == [[1.0], [2.5]]


def test_everyday_methods():
    frame, theirs = tdf.from_arrow(pa.Table.from_batches(A.to_batches(7))), pl.from_arrow(A)
    for keep in ("first", "last"):
        expected = theirs.unique(["k", "s"], keep=keep, maintain_order=True)
        assert frame.unique(["k", "s"], keep).to_polars().equals(expected)
    changed = frame.drop("id", "x").rename({"k": "key"}).unique().limit(4, offset=2)
    expected = theirs.drop("id", "x").rename({"k": "key"}).unique(maintain_order=True).slice(2, 4)
    assert changed.to_polars().equals(expected)
    assert frame.head().to_pandas().equals(A.slice(0, 5).to_pandas())
    assert_same(
        frame.describe().collect(), theirs.describe(interpolation="linear").to_arrow(), True
    )
    both = tdf.concat([{"a": [1], "b": [None]}, tdf.from_arrow({"b": ["x"], "a": [2.5]})])
    assert both.collect().to_pydict() == {"a": [1.0, 2.5], "b": [None, "x"]}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: f.join(B), "needs keys"),
        (lambda f: f.join(B, on="x"), "no column named 'x'"),
        (lambda f: f.join(B, on="k", left_on="k", right_on="k"), "either on"),
        (lambda f: f.join(B, on="k", how="outer"), "'full'"),
        (lambda f: f.join(B, on="k", suffix=""), "another suffix"),
        (lambda f: f.join(B, left_on="s", right_on="k").collect(), "cannot compare"),
        (lambda f: f.join(tdf.from_stream([B]), on="k"), "put the stream on the left"),
        (lambda f: tdf.concat([f, B]), "has a column 's'"),
        (lambda f: f.drop("idd"), "did you mean 'id'"),
        (lambda f: f.rename(k="x"), "two outputs"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        mistake(tdf.from_arrow(A))
