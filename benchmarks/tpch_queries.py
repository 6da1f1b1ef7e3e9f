"""The suite of whole queries with joins and subqueries, on the tables of TPC-H in memory."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import THREADS
from benchmarks.harness import CaseFilter, Contest, Peers, as_table
from benchmarks.peers import columns_in, duckdb_runs, polars_runs
from benchmarks.report import Headline, race, ratios_to_fastest
from turbine import dataframe as tdf

PEERS, AGAIN = ["Polars", "DuckDB"], "Turbine again"
SCALE = float(os.environ.get("BENCH_TPCH_SCALE", "1"))
GIVEN = os.environ.get("BENCH_TPCH")  # a file of queries, one on a line
QUERIES = Path(GIVEN) if GIVEN else Path(__file__).with_suffix(".sql")
WHICH = "the queries in the file that `BENCH_TPCH` names" if GIVEN else "the suite's own queries"
NOTE = """
These are {which}, {count} in all, at scale {scale:g} and with decimals. Each engine has the tables
in memory in its own format, and its time includes parsing and planning. Polars is left out where
its SQL cannot run a query. The last column is the share of its time that Turbine takes to run the
same text on the same tables again, when it remembers the plan. This is not an audited TPC-H result.
"""


@functools.cache
def tables() -> dict[str, pa.Table]:
    """Return the eight tables, which are generated once and kept in the temporary folder."""
    folder = Path(tempfile.gettempdir(), f"turbine-tpch-{SCALE:g}")
    if not folder.exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        unfinished = tempfile.mkdtemp()
        options = [f"--scale-factor={SCALE}", f"--output-dir={unfinished}"]
        subprocess.run([generator, "parquet", *options], check=True, capture_output=True)
        Path(unfinished).rename(folder)
    text, found = QUERIES.read_text("utf-8"), {}
    for path in folder.glob("*.parquet"):
        used = columns_in(text, pq.read_schema(path))
        found[path.stem] = pq.read_table(path, columns=used or None).combine_chunks()
    return found


@functools.cache
def in_duckdb() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": THREADS})
    for name, table in tables().items():
        connection.from_arrow(table).create(name)
    return connection


@functools.cache
def in_polars() -> pl.SQLContext:
    return pl.SQLContext({name: pl.DataFrame(table) for name, table in tables().items()})


def peers_for(query: str) -> Peers:
    peers = {"DuckDB": duckdb_runs(in_duckdb(), query), AGAIN: [functools.partial(again, query)]}
    try:
        in_polars().execute(query).collect_schema()
    except pl.exceptions.PolarsError:
        return peers
    engines = range(len(polars_runs()))
    runs = [lambda n=n: polars_runs(in_polars().execute(query))[n]() for n in engines]
    return {"Polars": runs, **peers}


def with_turbine(query: str) -> pa.Table:
    """Run a query on new objects for the same tables, for which no plan is remembered."""
    return tdf.sql(query, **{name: table.slice(0) for name, table in tables().items()}).collect()


def again(query: str) -> pa.Table:
    return tdf.sql(query, **tables()).collect()


def comparable(result: object) -> pa.Table:
    """Return a result with its rows in one order, since ORDER BY may leave ties."""
    columns = [
        each.cast(pa.string()) if pa.types.is_string_view(each.type) else each
        for each in as_table(result).columns
    ]
    names = [str(number) for number in range(len(columns))]
    return pa.table(columns, names).sort_by([(name, "ascending") for name in names])


def queries() -> list[str]:
    return [line for line in QUERIES.read_text("utf-8").splitlines() if line.strip()]


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for number, query in enumerate(queries(), 1):
        if wanted(name := f"query {number}"):
            ours, peers = (functools.partial(f, query) for f in (with_turbine, peers_for))
            yield Contest(name, len(tables()["lineitem"]), ours, peers, comparable)


def run(wanted: CaseFilter) -> list[Headline]:
    note = NOTE.format(which=WHICH, count=len(queries()), scale=SCALE)
    measured = race("Queries on the tables of TPC-H", PEERS, contests(wanted), note, [AGAIN])
    return [Headline("Queries with joins and subqueries", ratios_to_fastest(measured, PEERS))]
