"""The suite of joins: many rows joined and aggregated, and a `Lookup` on small batches."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks import THREADS
from benchmarks.harness import (
    SECONDS_ON_TWO_CORES,
    CaseFilter,
    Contest,
    Peers,
    as_table,
    cycling,
    in_batches,
    seconds_per_call,
)
from benchmarks.peers import duckdb_runs, duckdb_with, polars_runs
from benchmarks.report import (
    Headline,
    duration,
    print_columns,
    print_heading,
    print_row,
    race,
    ratios_to_fastest,
)
from benchmarks.threads import on_threads
from turbine import dataframe as tdf

ROWS, BATCH_ROWS = 10_000_000, 1000
SIZES = (1000, 100_000, 1_000_000)
KINDS = ("dense integers", "scattered integers", "text")
PEERS = ["Polars", "DuckDB"]
QUERY = "SELECT region, sum(amount) AS amount FROM t JOIN u USING (id) GROUP BY region"
JOIN_NOTE = """
Each row has one of the table's keys, at random, and the result is a sum for each of 50 values of
another column. The time includes planning the query and building the table. Text keys have 6 to 12
bytes. With repeated keys, a quarter as many rows match four each.
"""
LOOKUP_NOTE = """
A batch's keys are replaced by an integer from the table. The dict is timed both from Arrow to
Arrow, and on keys that are already a Python list.
"""


def keys_of(kind: str, count: int) -> pa.Array:
    draw = np.random.default_rng(0)
    if kind == "scattered integers":
        return pa.array(draw.choice(2**62, count, replace=False))
    numbers = pa.array(draw.permutation(count))
    return (
        pc.binary_join_element_wise("user-", numbers.cast("str"), "") if kind == "text" else numbers
    )


def tables(kind: str, count: int, rows: int, repeats: int = 1) -> tuple[pa.Table, pa.Table]:
    """Return some rows, and the table that has their keys."""
    draw, keys = np.random.default_rng(1), keys_of(kind, count // repeats)
    left = {"id": keys.take(draw.integers(0, len(keys), rows)), "amount": draw.random(rows)}
    right = {"id": pa.concat_arrays([keys] * repeats), "region": draw.integers(0, 50, count)}
    return pa.table(left), pa.table(right)


def with_turbine(left: pa.Table, right: pa.Table) -> pa.Table:
    return tdf.sql(QUERY, t=left, u=right).collect()


def join_peers(left: pa.Table, right: pa.Table) -> Peers:
    connection = duckdb_with(left)
    connection.from_arrow(right).create("u")
    joined = pl.DataFrame(left).lazy().join(pl.DataFrame(right).lazy(), on="id")
    return {
        "Polars": polars_runs(joined.group_by("region").agg(pl.sum("amount"))),
        "DuckDB": duckdb_runs(connection, QUERY),
    }


def join_contests(wanted: CaseFilter) -> Iterator[Contest]:
    cases = [(kind, count, 1) for kind in KINDS for count in SIZES]
    for kind, count, repeats in [*cases, ("scattered integers", 100_000, 4)]:
        name, rows = f"{count:,} {kind}" + ", repeated" * (repeats > 1), ROWS // repeats
        if wanted(name, rows):
            sides = tables(kind, count, rows, repeats)
            ours, peers = (functools.partial(run, *sides) for run in (with_turbine, join_peers))
            yield Contest(name, rows, ours, peers, lambda found: as_table(found).sort_by("region"))


def lookup_contest(name: str, left: pa.Table, right: pa.Table) -> Contest:
    batches = in_batches(left.to_batches()[0], BATCH_ROWS)
    program = turbine.compile(turbine.Lookup(right, key="id").get("id", "region"))

    def peers() -> Peers:
        get = dict(zip(*right.to_pydict().values(), strict=True)).get
        lists = [batch["id"].to_pylist() for batch in batches]
        return {
            "A dict": [
                cycling(lambda b: pa.array(list(map(get, b[0].to_pylist())), "int64"), batches)
            ],
            "A dict, on a list": [cycling(lambda keys: list(map(get, keys)), lists)],
        }

    def normalise(found: pa.Array | list[int]) -> pa.Table:
        return pa.table({"value": found})

    return Contest(name, BATCH_ROWS, cycling(program, batches), peers, normalise)


def lookup_contests(wanted: CaseFilter) -> Iterator[Contest]:
    for kind, count in itertools.product(KINDS, SIZES):
        if wanted(name := f"Lookup of {count:,} {kind}", BATCH_ROWS):
            yield lookup_contest(name, *tables(kind, count, 1000 * BATCH_ROWS))


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    return itertools.chain(join_contests(wanted), lookup_contests(wanted))


def print_gain_from_threads(wanted: CaseFilter) -> None:
    print_heading("A join on two threads")
    print_columns("Keys", "One thread", "Speed on two")
    for kind in KINDS:
        if wanted(f"Two threads, {kind}", ROWS):
            job = functools.partial(with_turbine, *tables(kind, SIZES[1], ROWS))
            job()  # so that compiling is not timed
            runs = [functools.partial(on_threads, count, job) for count in (1, 2)]
            one, two = seconds_per_call(runs, SECONDS_ON_TWO_CORES / 2)
            print_row(f"{SIZES[1]:,} {kind}", duration(one), f"{one / two:.2f}x")
    pa.set_cpu_count(THREADS)


def run(wanted: CaseFilter) -> list[Headline]:
    joins = race("A join and an aggregation", PEERS, join_contests(wanted), JOIN_NOTE)
    race("A Lookup", [], lookup_contests(wanted), LOOKUP_NOTE, ["A dict", "A dict, on a list"])
    print_gain_from_threads(wanted)
    return [Headline("A join and an aggregation", ratios_to_fastest(joins, PEERS))]
