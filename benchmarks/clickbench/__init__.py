"""The suite of whole SQL queries on a table of page views, from memory and from Parquet.

The variable BENCH_CLICKBENCH may name a file of ClickBench's queries for DuckDB, one on a line.
"""

import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import polars as pl

import turbine.dataframe as tdf
from benchmarks import THREADS
from benchmarks.clickbench import hits
from benchmarks.clickbench.answers import Answer
from benchmarks.harness import CaseFilter, Contest, Peers, Run
from benchmarks.peers import duckdb_runs
from benchmarks.report import Headline, print_paragraph, race, ratios_to_fastest

PEERS = ["Polars", "DuckDB"]
PLACES = ["memory", "Parquet"]
_GIVEN = os.environ.get("BENCH_CLICKBENCH")
_SECONDS_PER_ROUND = 0.005
_REPLACEMENT = re.compile(r"regexp_replace\((\w+), '([^']*)', '([^']*)'\)", re.IGNORECASE)
NOTE = """
The table has a million generated rows and 105 columns. Each engine is given the text of the query
at every run, and in memory has the table in its own format. Turbine remembers what it has planned
for a text, so these are the times of a query that has run before.
"""


def queries() -> list[str]:
    path = Path(_GIVEN) if _GIVEN else Path(__file__).with_name("queries.sql")
    return [line.rstrip("; ") for line in path.read_text().splitlines() if line.strip()]


@functools.cache
def _duckdb(place: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": THREADS})
    rows = connection.read_parquet(str(hits.parquet_file()))
    (rows.create if place == "memory" else rows.create_view)("hits")
    return connection


@functools.cache
def _polars(place: str) -> pl.LazyFrame:
    rows = pl.scan_parquet(hits.parquet_file())
    return rows.collect().rechunk().lazy() if place == "memory" else rows


@functools.cache
def _turbine(place: str) -> tdf.DataFrame:
    in_memory = place == "memory"
    return tdf.from_arrow(hits.table()) if in_memory else tdf.read_parquet(hits.parquet_file())


def _polars_runs(rows: pl.LazyFrame, query: str) -> list[Run]:
    """Return a run for each of Polars' engines. What its SQL lacks is done with its lazy API."""
    query = re.sub(r"\bstrlen\(", "octet_length(", query, flags=re.IGNORECASE)
    if call := _REPLACEMENT.search(query):
        name, pattern, replacement = call.groups()
        replaced = pl.col(name).str.replace(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
        rows, query = rows.with_columns(replaced=replaced), query.replace(call[0], "replaced")

    def run(engine: str) -> pl.DataFrame:
        return pl.SQLContext(hits=rows).execute(query).collect(engine=engine)

    return [functools.partial(run, engine) for engine in ("in-memory", "streaming")]


def _contest(name: str, query: str, place: str) -> Contest:
    def peers() -> Peers:
        return {
            "Polars": _polars_runs(_polars(place), query),
            "DuckDB": duckdb_runs(_duckdb(place), query),
        }

    answer: Callable[[], Answer] = functools.cache(lambda: Answer(_duckdb(place), query))
    return Contest(
        name,
        hits.ROWS,
        lambda: tdf.sql(query, hits=_turbine(place)).collect(),
        peers,
        lambda result: answer().check(result),
        seconds_per_round=_SECONDS_PER_ROUND,
    )


def _from(place: str, wanted: CaseFilter) -> Iterator[Contest]:
    for number, query in enumerate(queries()):
        if wanted(name := f"Q{number} from {place}", hits.ROWS):
            yield _contest(name, query, place)


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for place in PLACES:
        yield from _from(place, wanted)


def run(wanted: CaseFilter) -> list[Headline]:
    count = len(queries())
    which = f"{count} queries of ClickBench" if _GIVEN else f"{count} queries like ClickBench's"
    origin = "the file that `BENCH_CLICKBENCH` names" if _GIVEN else "the suite's `queries.sql`"
    print_paragraph(f"It ran {which}, from {origin}, numbered from 0.{NOTE}")
    measured = {place: race(f"From {place}", PEERS, _from(place, wanted)) for place in PLACES}
    return [
        Headline(f"{which}, repeated, from {place}", ratios_to_fastest(each, PEERS))
        for place, each in measured.items()
    ]
