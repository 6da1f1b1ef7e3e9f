"""Users' functions against Polars' and DuckDB's, and frames against the engine beneath them."""

import asyncio
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks.harness import Contest, as_table, duckdb_with, report, seconds_per_call
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

ROWS = 1_000_000
N, X, K = fn.col("n"), fn.col("x"), fn.col("k")


def data(rows: int) -> pa.RecordBatch:
    draw = np.random.default_rng(0)
    return pa.record_batch(
        {
            "n": draw.integers(1, 100_000, rows),
            "x": draw.uniform(0, 200, rows),
            "k": draw.integers(0, 1000, rows),
            "text": pc.binary_join_element_wise(
                "user", pa.array(range(rows)).cast("str"), "example.com", "@"
            ),
        }
    )


def scramble(n: int) -> int:
    return (n * n + 3 * n) % 1009


def tariff(x: float) -> float:
    if x < 50:
        return x * 0.1
    return 5 + (x - 50) * 0.2 if x < 100 else 15 + math.sqrt(x)


def decay(x: float) -> float:
    return math.exp(-x / 50)


def digit_sum(n: int) -> int:
    total = 0
    while n:
        total += n % 10
        n //= 10
    return total


def mailbox(text: str) -> str:
    return text.partition("@")[2].title()


TARIFF = (
    fn.when(X < 50).then(X * 0.1).when(X < 100).then(5 + (X - 50) * 0.2).otherwise(15 + fn.sqrt(X))
)
DIGITS = N % 10 + N // 10 % 10 + N // 100 % 10 + N // 1000 % 10 + N // 10_000
SCALARS = {
    "integer arithmetic": (scramble, "n", (N * N + 3 * N) % 1009),
    "branches": (tariff, "x", TARIFF),
    "math.exp": (decay, "x", fn.exp(-X / 50)),
    "a loop over digits": (digit_sum, "n", DIGITS),
    "distinct text, in Python": (mailbox, "text", None),
}


def scalars(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    for rows in (1000, ROWS):
        batch = data(rows)
        frame, connection = pl.from_arrow(batch), duckdb_with(batch)
        for name in filter(wanted, SCALARS):
            body, column, expr = SCALARS[name]
            program = turbine.compile(turbine.udf(body)(column))
            contest = Contest(name, rows, partial(program, batch))
            series, query = frame[column], f"select {body.__name__}({column}) from t"
            contest.add("Polars", partial(series.map_elements, body, series.dtype))
            connection.create_function(body.__name__, body)
            contest.add("DuckDB", lambda c=connection, q=query: c.sql(q).to_arrow_table())
            if expr is not None:
                contest.add("Expression", partial(turbine.compile(expr), batch))
            yield contest


class Mean(tdf.AggregateFunction):
    def create_accumulator(self):
        return [0.0, 0]

    def accumulate(self, acc, x: float):
        acc[0] += x
        acc[1] += 1

    def get_value(self, acc) -> float:
        return acc[0] / acc[1]


def by_key(result) -> pa.Table:
    return as_table(result).sort_by("k")


def aggregated(batch: pa.RecordBatch, *definition) -> pa.Table:
    totals = turbine.Aggregator(*definition)
    totals.update(batch)
    return totals.result()


def python_loop(batch: pa.RecordBatch) -> dict:
    mean, groups = Mean(), {}
    for key, x in zip(batch["k"].to_pylist(), batch["x"].to_pylist(), strict=True):
        if key not in groups:
            groups[key] = mean.create_accumulator()
        mean.accumulate(groups[key], x)
    return {"k": list(groups), "value": list(map(mean.get_value, groups.values()))}


def overheads(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    batch, mean = data(ROWS), turbine.udaf(Mean)("x")
    contests = [
        Contest("compiled aggregate", ROWS, lambda: aggregated(batch, mean, "k"), normalise=by_key)
    ]
    contests[-1].add("By hand", lambda: python_loop(batch))
    for name, body, column in (
        ("a product", lambda x: pc.multiply(x, x), "x"),
        ("upper case", pc.utf8_upper, "text"),
    ):
        function = turbine.udf(body, return_dtype=batch[column].type, func_type="arrow")
        contests.append(
            Contest(
                f"Arrow function, {name}",
                ROWS,
                partial(turbine.compile(function(column)), batch),
            )
        )
        contests[-1].add("By hand", partial(body, batch[column]))

    frame = tdf.from_arrow(batch).with_column("cost", TARIFF).filter(N % 3 != 0)
    selected, grouped = frame.select("k", "cost"), frame.group_by("k").agg(value=agg.Sum("cost"))
    program = turbine.compile({"k": K, "cost": TARIFF}, where=N % 3 != 0)
    contests.append(
        Contest(
            "frame, filter and project",
            ROWS,
            selected.collect,
            {"By hand": [lambda: program(batch)]},
        )
    )
    by_hand = [lambda: aggregated(batch, agg.Sum(TARIFF), "k", N % 3 != 0)]
    contests.append(
        Contest("frame, filter and aggregate", ROWS, grouped.collect, {"By hand": by_hand}, by_key)
    )
    return (contest for contest in contests if wanted(contest.name))


async def fetch(n: int) -> int:
    await asyncio.sleep(0.01)
    return n


def run(wanted: Callable[[str], bool]) -> None:
    warnings.simplefilter("ignore", pl.exceptions.PolarsInefficientMapWarning)
    report("Scalar functions", ["Polars", "DuckDB"], scalars(wanted), aside=["Expression"])
    report("Against the same work done by hand", [], overheads(wanted), aside=["By hand"])
    if wanted("async"):
        program, batch = turbine.compile(turbine.udf(fetch)("n")), data(1000)
        if program(batch) != batch["n"]:
            raise SystemExit("async: the results are out of order")
        (seconds,) = seconds_per_call([lambda: program(batch)])
        print(f"\n1,000 async calls of 10 ms, 100 in flight, take {seconds * 1000:.0f} ms.")
