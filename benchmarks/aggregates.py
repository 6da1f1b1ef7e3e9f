"""The suite of aggregates: sums by many kinds of key, TPC-H, sketches, and large state."""

import functools
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks import THREADS, tpch
from benchmarks.harness import CaseFilter, Contest, Peers, as_table, cycling, seconds_per_call
from benchmarks.peers import USUAL_PEERS, duckdb_runs, duckdb_with, polars_runs
from benchmarks.report import (
    Headline,
    duration,
    print_columns,
    print_heading,
    print_row,
    race,
    ratios_to_fastest,
)
from turbine import aggregates as agg
from turbine import functions as fn

ROWS = 8_000_000
NOTE = """
A case is a sum of a product, a count and a mean of a sum, unless it is named otherwise. Turbine
starts a new aggregator, is fed batches of 65,536 rows and reads the result; the peers get the whole
table. TPC-H is at scale 1, on its decimals and on the same numbers as f64.
"""


def contest(
    name: str,
    table: pa.Table,
    aggregator: Callable[[], turbine.Aggregator],
    keys: Sequence[str],
    sql: str,
    polars: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None,
    arrow: Callable[[pa.Table], pa.Table] | None = None,
    tolerance: float = 1e-9,
) -> Contest:
    """Return a contest in which each run starts a new aggregator and ends with its result."""
    batches = table.to_batches(65_536) if THREADS == 1 else [table]

    def run() -> pa.Table:
        totals = aggregator()
        for batch in batches:
            totals.update(batch)
        return totals.result()

    def peers() -> Peers:
        return {
            "DuckDB": duckdb_runs(duckdb_with(table), sql),
            "Polars": polars_runs(polars(pl.from_arrow(table).lazy())) if polars else [],
            "pyarrow": [lambda: arrow(table)] if arrow else [],
        }

    def in_key_order(result: Any) -> pa.Table:
        found = as_table(result)
        # Polars gives string views, which Arrow cannot sort.
        types = (pa.string() if t == pa.string_view() else t for t in found.schema.types)
        types = (pa.float64() if pa.types.is_decimal(t) else t for t in types)
        found = found.cast(pa.schema(zip(found.schema.names, types, strict=True)))
        return found.sort_by([(key, "ascending") for key in keys]) if keys else found

    return Contest(name, len(table), run, peers, in_key_order, tolerance)


def sums(name: str, keys: dict[str, Any], null_share: float) -> Contest:
    """Return a contest of a sum, a count and a mean, grouped by the given columns."""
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
    selected = ", ".join([*keys, "sum(a * b)", "count(*)", "avg(n + 1)"])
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
        list(keys),
        f"SELECT {selected} FROM t GROUP BY ALL",
        lambda frame: frame.group_by(*keys).agg(*columns) if keys else frame.select(*columns),
        arrow,
    )


def by_keys(wanted: CaseFilter) -> Iterator[Contest]:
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
        "5,000 text keys": lambda: {"k": texts("/products/item-{}/reviews", 5000)},
        "two keys": lambda: {"k": numbers(50), "l": texts("region-{}", 20)},
        "500,000 scattered integer keys": lambda: {
            "k": random.integers(0, 2**62, 500_000)[numbers(500_000)]
        },
        "1M integer keys": lambda: {"k": numbers(1_000_000)},
        "1M scattered integer keys": lambda: {
            "k": random.integers(0, 2**62, 10**6)[numbers(10**6)]
        },
        "1M text keys": lambda: {"k": texts("user-{:09}", 1_000_000)},
        "no key": dict,
    }
    for name, keys in cases.items():
        if wanted(name, ROWS):
            yield sums(name, keys(), 0.1 if "nulls" in name else 0)


def tpch_queries(wanted: CaseFilter) -> Iterator[Contest]:
    for dtype, number, suffix in ((tpch.DECIMAL, Decimal, ""), ("f64", float, " on floats")):
        names = [f"TPC-H Q1{suffix}", f"TPC-H Q6{suffix}"]
        if any(wanted(name, tpch.ROWS_AT_SCALE_1) for name in names):
            queries = _tpch_contests(names, tpch.lineitem(1, dtype), number)
            yield from (query for query in queries if wanted(query.name, query.rows))


def _tpch_contests(
    names: Sequence[str], table: pa.Table, number: Callable[[str], Any]
) -> list[Contest]:
    """Return Q1 and Q6. `number` makes a constant of the type that the table's numbers have."""
    c, (one, least, most) = pl.col, map(number, ("1", "0.05", "0.07"))
    last_day, start, end = date(1998, 9, 2), date(1994, 1, 1), date(1995, 1, 1)
    net = c.l_extendedprice * (1 - c.l_discount)
    q1_columns = [
        *(c.l_quantity.sum(), c.l_extendedprice.sum(), net.sum(), (net * (1 + c.l_tax)).sum()),
        *(c.l_quantity.mean(), c.l_extendedprice.mean(), c.l_discount.mean(), pl.len()),
    ]

    def arrow_q1(t: pa.Table) -> pa.Table:
        t = t.filter(pc.field("l_shipdate") <= last_day)
        net = pc.multiply(t["l_extendedprice"], pc.subtract(one, t["l_discount"]))
        if number is Decimal:  # Arrow refuses a product whose type has over 38 digits
            net = net.cast(pa.decimal128(18, 4), safe=False)
        t = t.append_column("net", net)
        t = t.append_column("charge", pc.multiply(net, pc.add(one, t["l_tax"])))
        summed = [*tpch.NUMBERS[:2], "net", "charge", "l_discount"]
        *totals, rows = t.group_by(tpch.FLAGS, use_threads=THREADS > 1).aggregate(
            [*((name, "sum") for name in summed), ([], "count_all")]
        )
        # Arrow's own mean of decimals is rounded to their scale.
        means = [pc.divide(totals[place].cast("f8"), rows) for place in (2, 3, 6)]
        columns = [*totals[:-1], *means, rows]
        return pa.table(columns, [*tpch.FLAGS, *tpch.Q1_VALUES.members])

    def arrow_q6(t: pa.Table) -> pa.Table:
        day, discount = pc.field("l_shipdate"), pc.field("l_discount")
        t = t.select([*tpch.NUMBERS[:3], "l_shipdate"])
        t = t.filter(
            (day >= start)
            & (day < end)
            & (discount >= least)
            & (discount <= most)
            & (pc.field("l_quantity") < number("24"))
        )
        return pa.table({"revenue": [pc.sum(pc.multiply(t["l_extendedprice"], t["l_discount"]))]})

    tolerance = 1e-6 if number is Decimal else 1e-9  # Polars rounds each product to cents
    q1 = contest(
        names[0],
        table,
        tpch.q1,
        tpch.FLAGS,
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
        tolerance,
    )
    q6 = contest(
        names[1],
        table,
        tpch.q6,
        [],
        """SELECT sum(l_extendedprice * l_discount) FROM t
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
        lambda frame: frame.filter(
            c.l_shipdate.is_between(start, end, "left"),
            c.l_discount.is_between(least, most),
            c.l_quantity < 24,
        ).select((c.l_extendedprice * c.l_discount).sum()),
        arrow_q6,
        tolerance,
    )
    return [q1, q6]


def sketches(wanted: CaseFilter) -> Iterator[Contest]:
    # Two estimates differ by the error of the less accurate one, and DuckDB's counts are rough.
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
        if wanted(name := f"{kind} by {keys:,} keys", ROWS):
            aggregator = functools.partial(turbine.Aggregator, value, "k")
            query = f"SELECT k, {sql} FROM t GROUP BY k"
            yield contest(name, _sample(keys), aggregator, ["k"], query, tolerance=tolerance)


def exact_summaries(wanted: CaseFilter) -> Iterator[Contest]:
    """Yield the aggregates that keep every value, or every distinct one."""
    kinds = [
        ("distinct count", agg.CountDistinct("id"), "count(DISTINCT id)", pl.col.id.n_unique()),
        ("median", agg.Median("x"), "median(x)", pl.col.x.median()),
    ]
    for (kind, value, sql, column), keys in itertools.product(kinds, (50, 1000)):
        if wanted(name := f"{kind} by {keys:,} keys", ROWS):
            yield contest(
                name,
                _sample(keys),
                functools.partial(turbine.Aggregator, value, "k"),
                ["k"],
                f"SELECT k, {sql} FROM t GROUP BY k",
                lambda frame, column=column: frame.group_by("k").agg(column),
            )


def _sample(keys: int) -> pa.Table:
    random = np.random.default_rng(2)
    columns = {"x": random.lognormal(3, 1, ROWS), "id": random.integers(0, 1_000_000, ROWS)}
    return pa.table({"k": random.integers(0, keys, ROWS), **columns})


# This runs in a process of its own, because a process's peak memory never comes down.
_PEAK_MEMORY_SCRIPT = """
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


def updates_of_large_state(wanted: CaseFilter) -> Iterator[Contest]:
    """Yield updates of 1,000 rows to an aggregator that already holds many groups."""
    for groups in (1_000, 1_000_000, 10_000_000):
        if wanted(name := f"large state, {groups:,} groups", 1000):
            values = agg.Multi(total=agg.Sum(fn.col("k") + 1), rows=agg.Count())
            totals = turbine.Aggregator(values, "k")
            totals.update({"k": np.arange(groups)})
            keys = np.random.default_rng(3).integers(0, groups, (1000, 1000))
            batches = [pa.record_batch({"k": row}) for row in keys]
            yield Contest(name, 1000, cycling(totals.update, batches))


def print_peak_memory() -> None:
    printed = subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT])
    filled, read = (int(size) / 1e6 for size in printed.split())
    print(f"\n10M groups with a sum and a count add {filled:.0f} MB to the process at the peak,")
    print(f"and {read:.0f} MB once their result has been read too.")


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for group in (by_keys, tpch_queries, sketches, exact_summaries, updates_of_large_state):
        yield from group(wanted)


def run(wanted: CaseFilter) -> list[Headline]:
    exact = itertools.chain(by_keys(wanted), tpch_queries(wanted))
    measured = race("Sums, counts and means", USUAL_PEERS, exact, NOTE)
    race("Sketches", ["DuckDB"], sketches(wanted))
    race("Exact counts and medians", ["Polars", "DuckDB"], exact_summaries(wanted))
    if wanted("large state"):
        print_heading("Large state")
        print_columns("Case", "An update of 1,000 rows")
        for update in updates_of_large_state(CaseFilter()):
            print_row(update.name, duration(*seconds_per_call([update.turbine], 0.1)))
        if sys.platform == "linux":
            print_peak_memory()
    return [Headline("Aggregates and TPC-H Q1 and Q6", ratios_to_fastest(measured, USUAL_PEERS))]
