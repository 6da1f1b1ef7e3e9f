"""Every function and aggregate, on each kind of input, against the fastest peer. Worst first."""

import itertools
import statistics
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pyarrow as pa

import turbine
from benchmarks import aggregates
from benchmarks.catalog import samples
from benchmarks.catalog.cases import AGGREGATES, FUNCTIONS, Case
from benchmarks.catalog.samples import Variant
from benchmarks.harness import Contest, duckdb_with, measure
from turbine import aggregates as agg
from turbine.expr.node import CATALOG, walk
from turbine.runtime.memo import LOOKUP_COST

_SECONDS_PER_ROUND = 0.004

Results = dict[str, dict[Variant, tuple[float, str, float]]]  # a ratio, to whom, and our seconds


def _refuse_gaps() -> None:
    covered = {case.expr.node.function for case in FUNCTIONS}
    covered |= {case.expr.kind for case in AGGREGATES}
    public = {*(CATALOG.keys() & set(turbine.functions.__all__)), *agg.__all__}
    if missing := public - covered - {"Aggregate", "Multi"}:
        raise SystemExit(f"these have no benchmark: {', '.join(sorted(missing))}")


def _columns(case: Case) -> list[str]:
    nodes = walk(case.expr.nodes if isinstance(case.expr, agg.Aggregate) else [case.expr.node])
    return sorted({node.options["name"] for node in nodes if node.function == "col"})


def _function(case: Case, variant: Variant) -> Contest:
    theirs, *_ = pieces = samples.batches(_columns(case), variant)
    ours = [samples.encoded(piece, variant) for piece in pieces]
    program = turbine.compile(case.expr, schema=ours[0].schema)
    may_remember = sum(getattr(s, "cost", 0) for s in program.binding().plan.stages) > LOOKUP_COST
    turns = itertools.cycle(ours if may_remember else ours[:1])
    contest = Contest(
        case.name, variant.rows, lambda: program(ours[0]), timed=lambda: program(next(turns))
    )
    if case.arrow:
        columns = SimpleNamespace(**dict(zip(theirs.schema.names, theirs.columns, strict=True)))
        contest.add("pyarrow", lambda: case.arrow(columns))
    if case.python:
        contest.add(
            "Python", lambda: pa.array([case.python(each) for each in theirs[0].to_pylist()])
        )
    if case.polars:
        frame, expression = pl.from_arrow(theirs), case.polars(pl.col)
        contest.add("Polars", lambda: frame.select(expression))
        series = SimpleNamespace(**frame.to_dict())
        if isinstance(case.polars(series), pl.Series):
            contest.add("Polars", lambda: case.polars(series))
    if case.sql:
        own = (
            (f.name, pa.timestamp("us", f.type.tz) if pa.types.is_timestamp(f.type) else f.type)
            for f in theirs.schema
        )
        connection = duckdb_with(theirs.cast(pa.schema(own)))
        connection.execute("SET TimeZone = 'Europe/Paris'")
        contest.add("DuckDB", lambda: connection.sql(f"SELECT {case.sql} FROM t").to_arrow_table())
    return contest


def _aggregate(case: Case, variant: Variant) -> Contest:
    table = pa.table(samples.batches(["key", *_columns(case)], variant)[0])
    model = turbine.Aggregator(case.expr, "key")
    contest = aggregates.contest(
        case.name,
        table,
        model.blank,
        f"SELECT key, {case.sql} FROM t GROUP BY key",
        case.polars and (lambda frame: frame.group_by("key").agg(case.polars(pl.col))),
        case.arrow and (lambda t: t.group_by("key", use_threads=False).aggregate([case.arrow])),
    )
    contest.tolerance = case.tolerance
    return contest


def _table(
    title: str,
    cases: list[Case],
    variants: list[Variant],
    contest: Callable[[Case, Variant], Contest],
    wanted: Callable[[str], bool],
) -> Results:
    results: Results = {}
    for variant in variants:
        for case in (case for case in cases if wanted(f"{case.name}, {variant}")):
            seconds, ratios = measure(
                replace(contest(case, variant), seconds_per_round=_SECONDS_PER_ROUND)
            )
            peer = min(ratios, key=ratios.__getitem__)
            results.setdefault(case.name, {})[variant] = ratios[peer], peer, seconds
        samples.forget()
    if results:
        _print(title, results)
    return results


def _print(title: str, results: Results) -> None:
    variants = list(dict.fromkeys(variant for row in results.values() for variant in row))
    print(f"\n### {title}\n\n| Case | ns a row | Rival | {' | '.join(map(str, variants))} |")
    print("|---|--:|---" + "|--:" * len(variants) + "|")
    for name, row in sorted(results.items(), key=lambda pair: min(pair[1].values())):
        first, (_, peer, seconds) = next(iter(row.items()))
        nanoseconds = seconds * 1e9 / first.rows
        ratios = (f"{row[variant][0]:.1f}" if variant in row else "" for variant in variants)
        print(
            f"| {name} | {nanoseconds:.{int(nanoseconds < 10)}f} | {peer} | {' | '.join(ratios)} |"
        )


def _summarise(kind: str, results: Results) -> None:
    for rows in samples.SIZES if results else ():
        by_case = [[r for v, (r, *_) in row.items() if v.rows == rows] for row in results.values()]
        if by_case := list(filter(None, by_case)):
            mean = statistics.geometric_mean(map(statistics.geometric_mean, by_case))
            slow = sum(min(ratios) < 0.85 for ratios in by_case)
            print(f"\n{kind} at {rows:,} rows: a geometric mean of {mean:.1f}x; ", end="")
            print(f"{slow} of {len(by_case)} cases fall below 0.9x on some input.", flush=True)


def run(wanted: Callable[[str], bool]) -> None:
    _refuse_gaps()
    on_text = [case for case in FUNCTIONS if set(_columns(case)) & {"s", "t"}]
    others = [case for case in FUNCTIONS if not set(_columns(case)) & {"s", "t"}]
    results = _table("Functions of text", on_text, samples.OF_TEXT, _function, wanted)
    results |= _table("Other functions", others, samples.OF_NUMBERS, _function, wanted)
    _summarise("Functions", results)
    results = _table(
        "Each aggregate, by 100 keys", AGGREGATES, samples.OF_NUMBERS, _aggregate, wanted
    )
    _summarise("Aggregates", results)
