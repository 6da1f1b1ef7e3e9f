"""Table functions against Polars', DuckDB's and a bare loop, and SQL against its frame form."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks import tpch
from benchmarks.harness import Contest, duckdb_with, report
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

SIZES = (1000, 1_000_000)


def data(rows: int) -> pa.RecordBatch:
    draw = np.random.default_rng(0)
    counts = draw.integers(1, 8, rows)
    ends = pa.array(np.cumsum([0, *counts]), pa.int32())
    items = pa.ListArray.from_arrays(ends, draw.integers(0, 100_000, counts.sum()))
    text = pc.binary_join(items.cast(pa.list_(pa.string())), " ")
    return pa.record_batch({"id": np.arange(rows), "n": counts, "items": items, "text": text})


BUILT_IN = {
    "explode": (("items",), pl.col("items"), "items"),
    "split_to_table": (("text", fn.lit(" ")), pl.col("text").str.split(" "), "split(text, ' ')"),
    "sequence": ((1, "n"), pl.int_ranges(1, pl.col("n") + 1), "generate_series(1, n)"),
}


def built_in(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    for rows in SIZES:
        batch = data(rows)
        theirs, connection = pl.from_arrow(batch), duckdb_with(batch)
        for name in filter(wanted, BUILT_IN):
            args, lists, sql = BUILT_IN[name]
            call = tdf.call_table_function(name, *args).alias("value")
            frame = tdf.from_arrow(batch).join_table_function(call).select("id", "value")
            contest, query = Contest(name, rows, frame.collect), f"select id, unnest({sql}) from t"
            contest.add(
                "Polars", lambda t=theirs, e=lists: t.select("id", value=e).explode("value")
            )
            contest.add("DuckDB", lambda c=connection, q=query: c.sql(q).to_arrow_table())
            yield contest


def words(text: str) -> Iterator[tuple[str, int]]:
    for word in text.split():
        yield word, len(word)


def countdown(n: int) -> Iterator[int]:
    while n:
        yield n
        n -= 1


def words_by_hand(batch: pa.RecordBatch) -> pa.Table:
    ids, found, lengths = [], [], []
    for row_id, text in zip(batch["id"].to_pylist(), batch["text"].to_pylist(), strict=True):
        for word, length in words(text):
            ids.append(row_id)
            found.append(word)
            lengths.append(length)
    schema = pa.schema({"id": pa.int64(), "word": pa.string(), "length": pa.int64()})
    return pa.table([ids, found, lengths], schema=schema)


def countdown_by_hand(batch: pa.RecordBatch) -> pa.Table:
    ids, numbers = [], []
    for row_id, n in zip(batch["id"].to_pylist(), batch["n"].to_pylist(), strict=True):
        for number in countdown(n):
            ids.append(row_id)
            numbers.append(number)
    return pa.table([ids, numbers], schema=pa.schema({"id": pa.int64(), "number": pa.int64()}))


def generators(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    for rows in (1000, 200_000):
        batch = data(rows)
        for body, column, by_hand in (
            (words, "text", words_by_hand),
            (countdown, "n", countdown_by_hand),
        ):
            call = turbine.udtf(body)(column)
            frame = tdf.from_arrow(batch).join_table_function(call).select("id", *call.columns)
            if wanted(name := f"a generator of {body.__name__}"):
                yield Contest(name, rows, frame.collect, {"By hand": [lambda: by_hand(batch)]})  # noqa: B023


def queries(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    if not wanted("SQL"):
        return
    whole = tpch.lineitem(1)
    for table in (whole.slice(0, 10_000), whole):
        rows = tdf.from_arrow(table)
        q1 = rows.filter(tpch.Q1_WHERE).group_by(*tpch.FLAGS).agg(tpch.Q1_VALUES).sort(*tpch.FLAGS)
        q6 = rows.filter(tpch.Q6_WHERE).agg(revenue=agg.Sum(tpch.price * tpch.discount))
        top = rows.select(net=tpch.price * (1 - tpch.discount)).sort("net").limit(10)
        top_text = (
            "select l_extendedprice * (1 - l_discount) as net from lineitem order by 1 limit 10"
        )
        for name, text, frame in (
            ("TPC-H Q1", tpch.Q1_TEXT, q1),
            ("TPC-H Q6", tpch.Q6_TEXT, q6),
            ("the least ten", top_text, top),
        ):
            query = tdf.sql(text, lineitem=table)
            yield Contest(f"SQL, {name}", len(table), query.collect, {"By hand": [frame.collect]})


def run(wanted: Callable[[str], bool]) -> None:
    report("Built-in table functions", ["Polars", "DuckDB"], built_in(wanted))
    contests = (contest for kind in (generators, queries) for contest in kind(wanted))
    report("Against a bare loop, or a frame", [], contests, aside=["By hand"])
