"""Aggregates. Turbine is fed batches of 64k rows; the peers get the whole table."""

import functools
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks import THREADS, tpch
from benchmarks.harness import Contest, as_table, duckdb_with, duration, report, seconds_per_call
from turbine import aggregates as agg
from turbine import functions as fn

ROWS = 8_000_000
PEERS = ["pyarrow", "Polars", "DuckDB"]
Wanted = Callable[[str], bool]


def contest(
    name: str,
    table: pa.Table,
    aggregator: Callable[[], turbine.Aggregator],
    sql: str,
    polars: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None,
    arrow: Callable[[pa.Table], pa.Table] | None = None,
) -> Contest:
    """Each run starts from a new aggregator and ends with its result."""
    batches = table.to_batches(65_536) if THREADS == 1 else [table]
    keys = list(aggregator().keys)

    def run() -> pa.Table:
        totals = aggregator()
        for batch in batches:
            totals.update(batch)
        return totals.result()

    def in_key_order(result: Any) -> pa.Table:
        found = as_table(result)
        found = found.cast(
            pa.schema((f.name, turbine.dtypes.logical(f.type)) for f in found.schema)
        )
        return found.sort_by([(key, "ascending") for key in keys]) if keys else found

    result = Contest(name, len(table), run, normalise=in_key_order)
    connection = duckdb_with(table)
    result.add("DuckDB", lambda: connection.sql(sql).to_arrow_table())
    if polars:
        query = polars(pl.from_arrow(table).lazy())
        result.add(
            "Polars", *(lambda e=e: query.collect(engine=e) for e in ("in-memory", "streaming"))
        )
    if arrow:
        result.add("pyarrow", lambda: arrow(table))
    return result


def sums(name: str, keys: dict[str, Any], null_share: float = 0) -> Contest:
    random = np.random.default_rng(1)
    numbers = {
        "a": random.random(ROWS),
        "b": random.random(ROWS),
        "n": random.integers(0, 1000, ROWS),
    }
    nulls = {name: random.random(ROWS) < null_share if null_share else None for name in numbers}
    table = pa.table(keys | {name: pa.array(v, mask=nulls[name]) for name, v in numbers.items()})
    a, b, n = map(fn.col, "abn")
    values = agg.Multi(total=agg.Sum(a * b), rows=agg.Count(), mean=agg.Mean(n + 1))
    listed = ", ".join(keys)
    columns = (pl.col.a * pl.col.b).sum(), pl.len(), (pl.col.n + 1).mean()

    def arrow(t: pa.Table) -> pa.Table:
        computed = t.select(list(keys)).append_column("x", pc.multiply(t["a"], t["b"]))
        computed = computed.append_column("y", pc.add(t["n"], 1))
        grouped = computed.group_by(list(keys), use_threads=THREADS > 1)
        return grouped.aggregate([("x", "sum"), ([], "count_all"), ("y", "mean")])

    return contest(
        name,
        table,
        lambda: turbine.Aggregator(values, key=list(keys)),
        f"SELECT {listed}{', ' * bool(keys)}sum(a * b), count(*), avg(n + 1) FROM t GROUP BY ALL",
        lambda frame: frame.group_by(*keys).agg(*columns) if keys else frame.select(*columns),
        arrow,
    )


def grouped(wanted: Wanted) -> Iterator[Contest]:
    random = np.random.default_rng(0)

    def numbers(count: int) -> np.ndarray:
        return random.integers(0, count, ROWS)

    def texts(pattern: str, count: int) -> pa.Array:
        return pa.array([pattern.format(n) for n in range(count)]).take(numbers(count))

    cases = {
        "1,000 integer keys": lambda: {"k": numbers(1000)},
        "1,000 integer keys, 10% nulls": lambda: {"k": numbers(1000)},
        "1,000 scattered integer keys": lambda: {
            "k": random.integers(0, 2**62, 1000)[numbers(1000)]
        },
        "1,000 short text keys": lambda: {"k": texts("h{}", 1000)},
        "1,000 host names": lambda: {"k": texts("web-{}.example.com", 1000)},
        "two keys": lambda: {"k": numbers(50), "l": texts("region-{}", 20)},
        "1M integer keys": lambda: {"k": numbers(1_000_000)},
        "1M scattered integer keys": lambda: {
            "k": random.integers(0, 2**62, 10**6)[numbers(10**6)]
        },
        "1M text keys": lambda: {"k": texts("user-{:09}", 1_000_000)},
        "no key": dict,
    }
    for name, keys in cases.items():
        if wanted(name):
            yield sums(name, keys(), 0.1 * ("nulls" in name))


def decision_support(wanted: Wanted) -> Iterator[Contest]:
    if not (wanted("TPC-H Q1") or wanted("TPC-H Q6")):
        return
    table, c = tpch.lineitem(1), pl.col
    last_day, start, end = date(1998, 9, 2), date(1994, 1, 1), date(1995, 1, 1)
    net = c.l_extendedprice * (1 - c.l_discount)
    q1_columns = [
        *(c.l_quantity.sum(), c.l_extendedprice.sum(), net.sum(), (net * (1 + c.l_tax)).sum()),
        *(c.l_quantity.mean(), c.l_extendedprice.mean(), c.l_discount.mean(), pl.len()),
    ]

    def arrow_q1(t: pa.Table) -> pa.Table:
        t = t.filter(pc.field("l_shipdate") <= last_day)
        t = t.append_column(
            "net", pc.multiply(t["l_extendedprice"], pc.subtract(1.0, t["l_discount"]))
        )
        t = t.append_column("charge", pc.multiply(t["net"], pc.add(1.0, t["l_tax"])))
        totals = [(name, "sum") for name in (*tpch.NUMBERS[:2], "net", "charge")]
        means = [(name, "mean") for name in tpch.NUMBERS[:3]]
        return t.group_by(tpch.FLAGS, use_threads=THREADS > 1).aggregate(
            [*totals, *means, ([], "count_all")]
        )

    def arrow_q6(t: pa.Table) -> pa.Table:
        day, cut = pc.field("l_shipdate"), pc.field("l_discount")
        t = t.select([*tpch.NUMBERS[:3], "l_shipdate"])
        t = t.filter(
            (day >= start)
            & (day < end)
            & (cut >= 0.05)
            & (cut <= 0.07)
            & (pc.field("l_quantity") < 24)
        )
        return pa.table({"revenue": [pc.sum(pc.multiply(t["l_extendedprice"], t["l_discount"]))]})

    yield contest(
        "TPC-H Q1",
        table,
        tpch.q1,
        """SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
            sum(l_extendedprice * (1 - l_discount)),
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
            avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        FROM t WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL""",
        lambda frame: (
            frame.filter(c.l_shipdate <= last_day)
            .group_by(tpch.FLAGS)
            .agg(column.alias(str(n)) for n, column in enumerate(q1_columns))
        ),
        arrow_q1,
    )
    yield contest(
        "TPC-H Q6",
        table,
        tpch.q6,
        """SELECT sum(l_extendedprice * l_discount) FROM t
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
        lambda frame: frame.filter(
            c.l_shipdate.is_between(start, end, "left"),
            c.l_discount.is_between(0.05, 0.07),
            c.l_quantity < 24,
        ).select((c.l_extendedprice * c.l_discount).sum()),
        arrow_q6,
    )


def sketches(wanted: Wanted) -> Iterator[Contest]:
    random = np.random.default_rng(2)
    columns = {"x": random.lognormal(3, 1, ROWS), "id": random.integers(0, 1_000_000, ROWS)}
    # Estimates agree only as closely as the coarser allows, and DuckDB's counts are rough.
    kinds = [
        ("t-digest", agg.TDigestQuantile("x", 0.99), "approx_quantile(x, 0.99)", 0.1),
        (
            "distinct estimate",
            agg.ApproxCountDistinct("id"),
            "approx_count_distinct(id) * 1e0",
            0.9,
        ),
    ]
    for (kind, value, sql, tolerance), keys in itertools.product(kinds, (50, 1000)):
        if wanted(name := f"{kind} by {keys:,} keys"):
            table = pa.table({"k": random.integers(0, keys, ROWS), **columns})
            aggregator = functools.partial(turbine.Aggregator, value, "k")
            result = contest(name, table, aggregator, f"SELECT k, {sql} FROM t GROUP BY k")
            result.tolerance = tolerance
            yield result


# A process of its own, because a peak never comes down.
_PEAK = """
import resource, numpy as np, pyarrow as pa, turbine
from turbine import aggregates as agg
def fill(groups):
    totals = turbine.Aggregator(agg.Multi(total=agg.Sum("x"), rows=agg.Count()), "k")
    for start in range(0, groups, 50_000):
        keys = np.arange(start, start + 50_000)
        totals.update(pa.record_batch({"k": keys * 7919, "x": keys}))
    return totals
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
fill(50_000).result()
before = peak()
totals = fill(10_000_000)
filled = peak()
assert len(totals.result()) == 10_000_000
print(filled - before, peak() - before)
"""


def scaling() -> None:
    print("\n### Large state\n\n| Live groups | An update of 1,000 rows |\n|--:|--:|")
    random = np.random.default_rng(3)
    for groups in (1_000, 1_000_000, 10_000_000):
        totals = turbine.Aggregator(
            agg.Multi(total=agg.Sum(fn.col("k") + 1), rows=agg.Count()), "k"
        )
        totals.update({"k": np.arange(groups)})
        batches = [pa.record_batch({"k": random.integers(0, groups, 1000)}) for _ in range(1000)]
        (seconds,) = seconds_per_call([lambda t=totals, b=batches: list(map(t.update, b))])
        print(f"| {groups:,} | {duration(seconds / len(batches))} |")
    if sys.platform == "linux":
        filled, read = (
            int(n) / 1e6 for n in subprocess.check_output([sys.executable, "-c", _PEAK]).split()
        )
        print(
            f"\n10M groups with a sum and a count add {filled:.0f} MB to the process at the peak,"
        )
        print(f"and {read:.0f} MB once their result has been read too.")


def run(wanted: Wanted) -> None:
    report("Aggregates", PEERS, (c for suite in (grouped, decision_support) for c in suite(wanted)))
    report("Sketches", ["DuckDB"], sketches(wanted))
    if wanted("large state"):
        scaling()
