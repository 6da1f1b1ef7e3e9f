"""The suite of files: a group-by over CSV, JSON Lines and one partition of Parquet among many."""

import functools
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks import THREADS, traffic
from benchmarks.harness import CaseFilter, Contest, Peers, as_table
from benchmarks.peers import USUAL_PEERS, duckdb_runs, polars_runs
from benchmarks.report import Headline, race, ratios_to_fastest
from turbine import dataframe as tdf

QUERY = "SELECT host, sum(bytes) AS bytes, avg(latency_ms) AS latency FROM {} GROUP BY host"
USED = ["host", "bytes", "latency_ms"]
NOTE = """
The query groups by a text column, sums an integer and averages a float. Each engine finds the types
itself, and the file is in the page cache. A narrow file has just those three columns. A log has
eight, with a user agent that CSV quotes. A wide file has 100, of numbers and short text.
"""
PARTITION_NOTE = """
A filter picks one folder. Turbine is given a new frame at each run, but remembers the footers of
files that have not changed. Its first run reads them all.
"""
PARTITIONS, PARTITION_ROWS = 365, 20_000
ROWS = {"narrow": (2_000, 2_000_000), "log": (2_000, 500_000), "wide": (200, 100_000)}


def table_of(shape: str, rows: int) -> pa.Table:
    table = traffic.requests(rows, 1000)
    if shape == "narrow":
        return table.select(USED)
    draw = np.random.default_rng(0)
    for n in range(table.num_columns, 100 if shape == "wide" else 0):
        numbers = pa.array(draw.integers(0, 10 ** (1 + n % 6), rows))
        words = pa.array(["new", "paid", "on its way", "returned"]).take(draw.integers(0, 4, rows))
        table = table.append_column(
            f"field_{n}", [numbers, pa.array(draw.random(rows).round(3)), words][n % 3]
        )
    return table


def by_host(result: object) -> pa.Table:
    table = as_table(result)
    return table.set_column(0, "host", table[0].cast(pa.string())).sort_by("host")


def with_pyarrow(path: Path) -> pa.Table:
    if path.suffix == ".csv":
        options = pyarrow.csv.ConvertOptions(include_columns=USED)
        return pyarrow.csv.read_csv(path, convert_options=options)
    # Only a schema keeps this reader from converting every field, so it is given the types.
    schema = pa.schema(zip(USED, ["string", "int64", "float64"], strict=True))
    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
    return pyarrow.json.read_json(path, parse_options=options)


def peers_for(path: Path) -> Peers:
    def in_pyarrow() -> pa.Table:
        groups = with_pyarrow(path).group_by("host")
        totals = groups.aggregate([("bytes", "sum"), ("latency_ms", "mean")])
        return totals.select(["host", "bytes_sum", "latency_ms_mean"])

    scan = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_ndjson(path)
    connection = duckdb.connect(config={"threads": THREADS})
    return {
        "pyarrow": [in_pyarrow],
        "Polars": polars_runs(scan.group_by("host").agg(pl.sum("bytes"), pl.mean("latency_ms"))),
        "DuckDB": duckdb_runs(connection, QUERY.format(f"'{path}'")),
    }


def with_turbine(path: Path) -> pa.Table:
    read = tdf.read_csv if path.suffix == ".csv" else tdf.read_json
    return tdf.sql(QUERY.format("t"), t=read(path)).collect()


def format_contests(format: str, wanted: CaseFilter) -> Iterator[Contest]:
    """Yield the contests for "CSV" or "JSON". Each file lasts until the next one is asked for."""
    for shape, sizes in ROWS.items():
        for rows in sizes:
            if not wanted(name := f"{format}, {shape}", rows):
                continue
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "t.csv" if format == "CSV" else "t.jsonl")
                frame = pl.DataFrame(table_of(shape, rows))
                (frame.write_csv if format == "CSV" else frame.write_ndjson)(path)
                ours, peers = (functools.partial(f, path) for f in (with_turbine, peers_for))
                yield Contest(name, rows, ours, peers, by_host)


def partition_contests(wanted: CaseFilter) -> Iterator[Contest]:
    if not wanted(name := f"one partition of {PARTITIONS}", PARTITION_ROWS):
        return
    with tempfile.TemporaryDirectory() as folder:
        table = table_of("narrow", PARTITION_ROWS)
        for day in range(PARTITIONS):
            (partition := Path(folder, f"day={day}")).mkdir()
            pq.write_table(table, partition / "t.parquet")

        def peers() -> Peers:
            rows = pl.scan_parquet(folder, hive_partitioning=True).filter(pl.col("day") == 7)
            connection = duckdb.connect(config={"threads": THREADS})
            return {
                "Polars": polars_runs(
                    rows.group_by("host").agg(pl.sum("bytes"), pl.mean("latency_ms"))
                ),
                "DuckDB": duckdb_runs(
                    connection, QUERY.format(f"'{folder}/*/*.parquet' WHERE day = 7")
                ),
            }

        def ours() -> pa.Table:
            return tdf.sql(QUERY.format("t WHERE day = 7"), t=tdf.read_parquet(folder)).collect()

        yield Contest(name, PARTITION_ROWS, ours, peers, by_host)


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    texts = (format_contests(format, wanted) for format in ("CSV", "JSON"))
    return itertools.chain(*texts, partition_contests(wanted))


def run(wanted: CaseFilter) -> list[Headline]:
    headlines = []
    for format in ("CSV", "JSON"):
        title = f"A group-by over a {format} file"
        measured = race(title, USUAL_PEERS, format_contests(format, wanted), NOTE)
        for size, is_large in (("small", False), ("large", True)):
            chosen = (m for m in measured if (m.rows >= 100_000) == is_large)
            work = f"A group-by over a {size} {format} file"
            headlines.append(Headline(work, ratios_to_fastest(chosen, USUAL_PEERS)))
    title, peers = "A group-by over one Parquet partition", ["Polars", "DuckDB"]
    measured = race(title, peers, partition_contests(wanted), PARTITION_NOTE)
    return [*headlines, Headline(title, ratios_to_fastest(measured, peers))]
