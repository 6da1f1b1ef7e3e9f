"""Times every function and aggregate alone, on each kind of input, against the fastest peer.

`small.py` and `large.py` are the two suites, which differ only in the inputs that they choose.
"""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import polars as pl
import pyarrow as pa

import turbine
from benchmarks import aggregates
from benchmarks.catalog import samples
from benchmarks.catalog.case import Case
from benchmarks.catalog.cases import AGGREGATES, FUNCTIONS
from benchmarks.catalog.samples import Variant
from benchmarks.harness import CaseFilter, Contest, Measurement, Peers, cycling, measure
from benchmarks.peers import USUAL_PEERS, duckdb_runs, duckdb_with, eager_polars_runs
from benchmarks.report import Headline, print_columns, print_heading, print_paragraph, print_row

_SECONDS_PER_ROUND = 0.004
# Millions of rows show how a function fares when memory is the limit, so a few of each kind do.
_ON_MILLIONS = """add multiply divide less between is_in when coalesce cast round sqrt exp sin year
    date_trunc parse_ts lower length contains concat regex_match md5 url_host list_sum Sum Max"""
_NOTE = """
Each figure is against the fastest peer, and the worst case comes first. Turbine's time and the
fastest peer are those of the first column. Text is distinct and about 13 bytes long, or 100 if
`long`. Repeated text has 600 values, and `nulls` means 10%. `large`, `views` and `dictionary` are
Turbine's encoding; a peer keeps the one that it is fastest on. A function that no peer has is timed
against plain Python, and is left out of the means.
"""

Results = dict[str, dict[Variant, Measurement]]  # by the name of the case


class Inputs(NamedTuple):
    """The variants that a suite runs functions of text on, and those for everything else."""

    text: list[Variant]
    other: list[Variant]


class _Table(NamedTuple):
    title: str
    cases: list[Case]
    variants: list[Variant]
    build_contest: Callable[[Case, Variant], Contest]

    def contests(self, wanted: CaseFilter) -> Iterator[tuple[Case, Variant, Contest]]:
        for variant in self.variants:
            for case in self.cases:
                name = f"{case.name}, {variant}"
                is_left_out = variant.rows > 1e6 and case.function not in _ON_MILLIONS.split()
                if is_left_out or not samples.has_variant(case.columns, variant):
                    continue
                if wanted(name, variant.rows):
                    contest = self.build_contest(case, variant)
                    changes = {"name": name, "seconds_per_round": _SECONDS_PER_ROUND}
                    yield case, variant, dataclasses.replace(contest, **changes)
            samples.clear_cache()


def _check_coverage() -> None:
    """Exit if a public function or aggregate has no case."""
    public = {*turbine.functions.__all__, *turbine.aggregates.__all__}
    covered = {case.function for case in (*FUNCTIONS, *AGGREGATES)}
    if missing := public - covered - {"col", "lit", "Expr", "Aggregate", "Multi"}:
        raise SystemExit(f"these have no benchmark: {', '.join(sorted(missing))}")


def _function_contest(case: Case, variant: Variant) -> Contest:
    batches = samples.batches(case.columns, variant)
    ours = (samples.encoded(batch, variant) for batch in batches)
    run = cycling(turbine.compile(case.expr), ours)
    return Contest(case.name, variant.rows, run, lambda: _function_peers(case, batches))


def _function_peers(case: Case, batches: list[pa.RecordBatch]) -> Peers:
    peers: Peers = {}
    if case.arrow:
        inputs = (SimpleNamespace(**{n: batch[n] for n in case.columns}) for batch in batches)
        peers["pyarrow"] = [cycling(case.arrow, inputs)]
    if case.polars:
        peers["Polars"] = eager_polars_runs(case.polars, list(map(pl.from_arrow, batches)))
    if case.sql:
        in_microseconds = pa.schema(
            (f.name, pa.timestamp("us", f.type.tz) if pa.types.is_timestamp(f.type) else f.type)
            for f in batches[0].schema
        )
        connection = duckdb_with(batches[0].cast(in_microseconds))
        connection.execute("SET TimeZone = 'Europe/Paris'")
        peers["DuckDB"] = duckdb_runs(connection, f"SELECT {case.sql} FROM t")
    if case.python:
        peers["Python"] = [lambda: pa.array(list(map(case.python, batches[0][0].to_pylist())))]
    return peers


def _aggregate_contest(case: Case, variant: Variant) -> Contest:
    return aggregates.contest(
        case.name,
        pa.table(samples.batches(["key", *case.columns], variant)[0]),
        turbine.Aggregator(case.expr, "key").blank,
        ["key"],
        f"SELECT key, {case.sql} FROM t GROUP BY key",
        case.polars and (lambda frame: frame.group_by("key").agg(case.polars(pl.col))),
        case.arrow and (lambda t: t.group_by("key", use_threads=False).aggregate([case.arrow])),
        case.tolerance,
    )


def _tables(inputs: Inputs) -> list[_Table]:
    on_text = [case for case in FUNCTIONS if any(map(samples.is_text, case.columns))]
    others = [case for case in FUNCTIONS if not any(map(samples.is_text, case.columns))]
    return [
        _Table("Functions of text", on_text, inputs.text, _function_contest),
        _Table("Other functions", others, inputs.other, _function_contest),
        _Table("Each aggregate, by 100 keys", AGGREGATES, inputs.other, _aggregate_contest),
    ]


def _least_ratio(measurements: Sequence[Measurement]) -> float:
    return min(ratio for measured in measurements for ratio in measured.ratios.values())


def _race(table: _Table, wanted: CaseFilter) -> Results:
    """Measure a table's contests, and print a row for each case and a column for each variant."""
    results: Results = {}
    for case, variant, contest in table.contests(wanted):
        results.setdefault(case.name, {})[variant] = measure(contest)
    if not results:
        return results
    variants = [v for v in table.variants if any(v in row for row in results.values())]
    print_heading(table.title, peers=USUAL_PEERS)
    print_columns("Case", "ns a row", "Fastest peer", *map(str, variants))
    for name, row in sorted(results.items(), key=lambda item: _least_ratio([*item[1].values()])):
        first = next(iter(row.values()))
        nanoseconds = first.seconds * 1e9 / first.rows
        print_row(
            name,
            f"{nanoseconds:.1f}" if nanoseconds < 10 else f"{nanoseconds:.0f}",
            min(first.ratios, key=first.ratios.__getitem__),
            *(f"{_least_ratio([row[v]]):.1f}" if v in row else "" for v in variants),
        )
    return results


def _summarise(kind: str, results: Results) -> dict[int, list[float]]:
    """Print the mean for each size, and return each case's mean ratio by size.

    A case that only plain Python runs is left out, because its ratio would flatter the mean.
    """
    means: dict[int, list[float]] = {}
    for rows in sorted({variant.rows for row in results.values() for variant in row}):
        by_case = [
            [_least_ratio([m]) for m in row.values() if m.rows == rows and "Python" not in m.ratios]
            for row in results.values()
        ]
        if by_case := list(filter(None, by_case)):
            means[rows] = list(map(statistics.geometric_mean, by_case))
            slow = sum(round(min(ratios), 1) < 0.9 for ratios in by_case)
            print(
                f"\n{kind} at {rows:,} rows: a geometric mean of "
                f"{statistics.geometric_mean(means[rows]):.1f}x; "
                f"{slow} of {len(by_case)} cases fall below 0.9x on some input."
            )
    return means


def contests_on(inputs: Inputs, wanted: CaseFilter) -> Iterator[Contest]:
    found = itertools.chain.from_iterable(table.contests(wanted) for table in _tables(inputs))
    return (contest for _, _, contest in found)


def run_on(inputs: Inputs, wanted: CaseFilter) -> list[Headline]:
    _check_coverage()
    print_paragraph(_NOTE)
    on_text, others, by_key = _tables(inputs)
    functions = _summarise("Functions", _race(on_text, wanted) | _race(others, wanted))
    aggregated = _summarise("Aggregates", _race(by_key, wanted))
    headlines = [Headline(f"One function alone, on {n:,} rows", r) for n, r in functions.items()]
    return [*headlines, Headline("A new aggregator, on 1,000 rows", aggregated.get(1000, []))]
