"""The suite of as-of joins: each trade is given the latest quote before it."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import CaseFilter, Contest, Peers
from benchmarks.peers import duckdb_runs, duckdb_with, polars_runs
from benchmarks.report import Headline, race, ratios_to_fastest
from turbine import aggregates as agg
from turbine import dataframe as tdf

TRADES, QUOTES, SYMBOLS = 1_000_000, 250_000, 1000
PEERS = ["Polars", "DuckDB"]
NOTE = """
There are four trades for each quote, and the matched prices are summed. Polars is told that the
times are sorted where they are, and otherwise sorts them first.
"""


def events(seed: int, rows: int, *, is_sorted: bool) -> pa.Table:
    draw = np.random.default_rng(seed)
    times = draw.choice(10**11, rows, replace=False)
    columns = {
        "time": pa.array(np.sort(times) if is_sorted else times, pa.timestamp("us")),
        "symbol": draw.integers(0, SYMBOLS, rows),
        "price": draw.random(rows),
    }
    return pa.table(columns)


def frame_of(trades: pa.Table, quotes: pa.Table, by: str | None) -> tdf.DataFrame:
    return tdf.from_arrow(trades).join_asof(quotes, "time", by).agg(s=agg.Sum("price"))


def peers(trades: pa.Table, quotes: pa.Table, by: str | None, *, is_sorted: bool) -> Peers:
    left, right = (
        each.set_sorted("time") if is_sorted else each.sort("time")
        for each in (pl.from_arrow(trades).lazy(), pl.from_arrow(quotes).lazy())
    )
    joined = left.join_asof(right, on="time", by=by, check_sortedness=False)
    connection = duckdb_with(trades)
    connection.from_arrow(quotes).create("q")
    on = "t.time >= q.time" + " AND t.symbol = q.symbol" * bool(by)
    return {
        "Polars": polars_runs(joined.select(s=pl.col("price").sum())),
        "DuckDB": duckdb_runs(connection, f"SELECT sum(price) s FROM t ASOF LEFT JOIN q ON {on}"),
    }


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for is_sorted, by in itertools.product((True, False), (None, "symbol")):
        name = f"{'sorted' if is_sorted else 'shuffled'}, {'by symbol' if by else 'no key'}"
        if wanted(name, TRADES):
            trades = events(0, TRADES, is_sorted=is_sorted).drop_columns("price")
            given = trades, events(1, QUOTES, is_sorted=is_sorted), by
            theirs = functools.partial(peers, *given, is_sorted=is_sorted)
            yield Contest(name, TRADES, frame_of(*given).collect, theirs)


def run(wanted: CaseFilter) -> list[Headline]:
    results = race("An as-of join", PEERS, contests(wanted), NOTE)
    return [Headline("An as-of join", ratios_to_fastest(results, PEERS))]
