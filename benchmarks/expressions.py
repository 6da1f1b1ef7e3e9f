"""Numeric and conditional expressions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numexpr
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks.harness import Contest, datafusion_with, duckdb_with, report

SIZES = (1_000, 65_536, 4_000_000)
PEERS = ["pyarrow", "Polars", "DuckDB", "DataFusion", "numexpr"]

ZERO, HALF, ONE, TWO, TEN, NINETY = map(pa.scalar, (0.0, 0.5, 1.0, 2.0, 10.0, 90.0))
NOTHING, THREE, SEVEN, FIVE_HUNDRED = map(pa.scalar, (0, 3, 7, 500))


@dataclass
class Case:
    name: str
    sql: str  # for Turbine, DuckDB and DataFusion
    arrow: Callable[[Any], pa.Array]
    polars: Callable[[Any], Any]  # takes `pl.col`, or where it can, a namespace of Series
    numexpr: str | None = None
    where: str | None = None


CASES = [
    Case(
        "price with tax",
        "p * (1 - d) * (1 + t)",
        lambda b: pc.multiply(pc.multiply(b["p"], pc.subtract(ONE, b["d"])), pc.add(ONE, b["t"])),
        lambda c: c.p * (1 - c.d) * (1 + c.t),
        "p * (1 - d) * (1 + t)",
    ),
    Case(
        "distance",
        "sqrt(p * p + d * d)",
        lambda b: pc.sqrt(pc.add(pc.multiply(p := b["p"], p), pc.multiply(d := b["d"], d))),
        lambda c: (c.p * c.p + c.d * c.d).sqrt(),
        "sqrt(p * p + d * d)",
    ),
    Case(
        "logistic",
        "1 / (1 + exp(-d))",
        lambda b: pc.divide(ONE, pc.add(ONE, pc.exp(pc.negate(b["d"])))),
        lambda c: 1 / (1 + (-c.d).exp()),
        "1 / (1 + exp(-d))",
    ),
    Case(
        "integer arithmetic",
        "i * j + i - 3",
        lambda b: pc.subtract(pc.add(pc.multiply(i := b["i"], b["j"]), i), THREE),
        lambda c: c.i * c.j + c.i - 3,
        "i * j + i - 3",
    ),
    Case(
        "integer division",
        "(i + j) // 7 * 3",
        lambda b: pc.multiply(pc.divide(pc.add(b["i"], b["j"]), SEVEN), THREE),
        lambda c: (c.i + c.j) // 7 * 3,
    ),
    Case(
        "predicate",
        "p > 10 AND p < 90 AND d < 0.5",
        lambda b: pc.and_kleene(
            pc.and_kleene(pc.greater(p := b["p"], TEN), pc.less(p, NINETY)), pc.less(b["d"], HALF)
        ),
        lambda c: (c.p > 10) & (c.p < 90) & (c.d < 0.5),
        "(p > 10) & (p < 90) & (d < 0.5)",
    ),
    Case(
        "two branches",
        "CASE WHEN d > 0.5 THEN p * 2 ELSE p + t END",
        lambda b: pc.if_else(
            pc.greater(b["d"], HALF).fill_null(False),
            pc.multiply(p := b["p"], TWO),
            pc.add(p, b["t"]),
        ),
        lambda c: pl.when(c.d > 0.5).then(c.p * 2).otherwise(c.p + c.t),
        "where(d > 0.5, p * 2, p + t)",
    ),
    Case(
        "three branches",
        "CASE WHEN i > 500 THEN j WHEN j > 500 THEN i ELSE 0 END",
        lambda b: pc.case_when(
            pc.make_struct(
                pc.greater(i := b["i"], FIVE_HUNDRED), pc.greater(j := b["j"], FIVE_HUNDRED)
            ),
            *(j, i, NOTHING),
        ),
        lambda c: pl.when(c.i > 500).then(c.j).when(c.j > 500).then(c.i).otherwise(0),
        "where(i > 500, j, where(j > 500, i, 0))",
    ),
    Case(
        "defaults for nulls",
        "coalesce(p, 0) * coalesce(d, 1)",
        lambda b: pc.multiply(pc.coalesce(b["p"], ZERO), pc.coalesce(b["d"], ONE)),
        lambda c: c.p.fill_null(0) * c.d.fill_null(1),
    ),
    Case(
        "filter, then compute",
        "p * (1 - t)",
        lambda b: pc.multiply(b["p"], pc.subtract(ONE, b["t"])).filter(pc.less(b["d"], HALF)),
        lambda c: (c.p * (1 - c.t)).filter(c.d < 0.5),
        where="d < 0.5",
    ),
]


def sample(rows: int, null_share: float) -> pa.RecordBatch:
    random = np.random.default_rng(rows)
    columns = {
        "p": random.random(rows) * 100,
        "d": random.random(rows),
        "t": random.random(rows) / 10,
        "i": random.integers(0, 1000, rows),
        "j": random.integers(0, 1000, rows),
    }
    return pa.record_batch(
        {
            name: pa.array(values, mask=random.random(rows) < null_share if null_share else None)
            for name, values in columns.items()
        }
    )


def contest(case: Case, batch: pa.RecordBatch, has_nulls: bool) -> Contest:
    names = sorted(set(re.findall(r"\b[pdtij]\b", f"{case.sql} {case.where}")))
    batch = batch.select(names)
    program = turbine.compile(turbine.parse(case.sql), case.where and turbine.parse(case.where))
    result = Contest(case.name + ", 10% nulls" * has_nulls, len(batch), lambda: program(batch))
    result.add("pyarrow", lambda: case.arrow(batch))

    frame, expression = pl.from_arrow(batch), case.polars(pl.col)
    lazy = frame.lazy().select(expression)
    result.add("Polars", lambda: frame.select(expression), lambda: lazy.collect(engine="streaming"))
    series = SimpleNamespace(**frame.to_dict())
    if isinstance(case.polars(series), pl.Series):
        result.add("Polars", lambda: case.polars(series))

    query = f"SELECT {case.sql} FROM t" + (f" WHERE {case.where}" if case.where else "")
    connection = duckdb_with(batch)
    result.add("DuckDB", lambda: connection.sql(query).to_arrow_table())
    result.add("DataFusion", datafusion_with(batch).sql(query.replace("//", "/")).collect)

    if case.numexpr and not has_nulls:  # it has no nulls
        arrays = [batch[name].to_numpy() for name in names]
        signature = [(name, values.dtype.type) for name, values in zip(names, arrays, strict=True)]
        compiled = numexpr.NumExpr(case.numexpr, signature)
        result.add("numexpr", lambda: compiled(*arrays))
    return result


def contests(wanted: Callable[[str], bool]) -> Iterator[Contest]:
    for rows in SIZES:
        for has_nulls in (False, True):
            batch = sample(rows, 0.1 * has_nulls)
            yield from (contest(case, batch, has_nulls) for case in CASES if wanted(case.name))


def run(wanted: Callable[[str], bool]) -> None:
    report("Expressions", PEERS, contests(wanted))
