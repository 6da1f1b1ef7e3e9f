"""Window functions, against the same query in DuckDB and the nearest expression in Polars."""

import functools
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import CaseFilter, Contest, Peers, as_table
from benchmarks.peers import duckdb_runs, duckdb_with, polars_runs
from benchmarks.report import Headline, race, ratios_to_fastest
from turbine import dataframe as tdf

ROWS, KEYS = 1_000_000, 1_000
BY_KEY = "PARTITION BY k ORDER BY at_"
price, count = pl.col("price"), pl.col("n")


def by_key(expr: pl.Expr) -> pl.Expr:
    return expr.over("k", order_by="at_")


# The column `id` is in order, as the times of a log are. `at_` is shuffled.
CASES = {
    "the mean of a partition": ("avg(price) OVER (PARTITION BY k)", price.mean().over("k")),
    "row_number": (f"row_number() OVER ({BY_KEY})", pl.col("at_").rank("ordinal").over("k")),
    "rank of floats": (
        "rank() OVER (PARTITION BY k ORDER BY price)",
        price.rank("min").over("k"),
    ),
    "dense_rank, by text": (
        "dense_rank() OVER (PARTITION BY name ORDER BY n)",
        count.rank("dense").over("name"),
    ),
    "lag": (f"lag(price) OVER ({BY_KEY})", by_key(price.shift())),
    "lag, already in order": (
        "lag(price) OVER (PARTITION BY k ORDER BY id)",
        price.shift().over("k"),
    ),
    "a running sum": (
        f"sum(n) OVER ({BY_KEY} ROWS UNBOUNDED PRECEDING)",
        by_key(count.cum_sum()),
    ),
    "a running sum of all rows, already in order": (
        "sum(n) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING)",
        count.cum_sum(),
    ),
    "a mean of 10 rows": (
        f"avg(price) OVER ({BY_KEY} ROWS 9 PRECEDING)",
        by_key(price.rolling_mean(10, min_samples=1)),
    ),
    "a maximum of 100 rows": (
        f"max(price) OVER ({BY_KEY} ROWS 99 PRECEDING)",
        by_key(price.rolling_max(100, min_samples=1)),
    ),
    "a median of 100 rows": (
        f"median(price) OVER ({BY_KEY} ROWS 99 PRECEDING)",
        by_key(price.rolling_median(100, min_samples=1)),
    ),
    "a sum of a range": (
        f"sum(n) OVER ({BY_KEY} RANGE 49999 PRECEDING)",
        count.rolling_sum_by("at_", "50000i").over("k"),
    ),
}
TOP = "the top 3 of each key"


@functools.cache
def sample() -> pa.Table:
    random = np.random.default_rng(0)
    keys = random.integers(0, KEYS, ROWS)
    return pa.table(
        {
            "id": np.arange(ROWS),
            "k": keys,
            "name": pa.array([f"customer {key}" for key in range(KEYS)]).take(keys),
            "at_": random.permutation(ROWS),
            "price": random.random(ROWS) * 100,
            "n": random.integers(0, 1000, ROWS),
        }
    )


@functools.cache
def loaded() -> tuple:
    return duckdb_with(sample()), pl.from_arrow(sample()).lazy()


def _contest(name: str, query: str, build) -> Contest:
    def peers() -> Peers:
        connection, frame = loaded()
        return {"Polars": polars_runs(build(frame)), "DuckDB": duckdb_runs(connection, query)}

    def by_id(result) -> pa.Table:
        table = as_table(result).sort_by("id")
        return table.set_column(1, "v", table[1].cast(pa.float64()))

    return Contest(name, ROWS, tdf.sql(query, t=sample()).collect, peers, by_id)


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for name, (call, expr) in CASES.items():
        if wanted(name, ROWS):
            query = f"SELECT id, {call} AS v FROM t"
            yield _contest(name, query, lambda frame, expr=expr: frame.select("id", v=expr))
    if wanted(TOP, ROWS):
        best = pl.col("id", "price").top_k_by("price", 3)
        yield _contest(
            TOP,
            "SELECT id, price FROM t "
            "QUALIFY row_number() OVER (PARTITION BY k ORDER BY price DESC) <= 3",
            lambda frame: frame.group_by("k").agg(best).explode("id", "price").drop("k"),
        )


def run(wanted: CaseFilter) -> list[Headline]:
    peers = ["Polars", "DuckDB"]
    note = f"The rows have {KEYS:,} keys. Only DuckDB does not return them in their first order."
    measured = race("Window functions", peers, contests(wanted), note)
    return [Headline("Window functions", ratios_to_fastest(measured, peers))]
