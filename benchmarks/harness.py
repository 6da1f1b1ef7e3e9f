"""Comparing results, then times. Every suite is a list of contests."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import datafusion
import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import THREADS

ROUNDS = 7
SECONDS_PER_ROUND = 0.02
SECONDS_ON_TWO_CORES = 1.0  # a round; the system is slow to give a short burst a second core
_SLOW = 0.25  # seconds for a call of each; past this there are three rounds

Run = Callable[[], Any]


def as_table(result: Any) -> pa.Table:
    """Whatever an engine returned, as a table."""
    if isinstance(result, list):
        return pa.Table.from_batches(result)
    if isinstance(result, np.ndarray | pa.Array | pa.ChunkedArray):
        return pa.table({"value": result})
    if hasattr(result, "to_frame"):
        return pa.table(result.to_frame())
    return pa.table(result)


@dataclass
class Contest:
    """One job, as Turbine does it and in each good idiom of each peer."""

    name: str
    rows: int
    turbine: Run
    peers: dict[str, list[Run]] = field(default_factory=dict)
    normalise: Callable[[Any], pa.Table] = as_table
    tolerance: float = 1e-9
    timed: Run | None = None  # in place of `turbine`, to give it new data at each call
    seconds_per_round: float = SECONDS_PER_ROUND

    def add(self, peer: str, *idioms: Run) -> None:
        self.peers.setdefault(peer, []).extend(idioms)


def duckdb_with(data: pa.Table | pa.RecordBatch) -> duckdb.DuckDBPyConnection:
    """A connection that holds the data in its own format, as the table `t`."""
    connection = duckdb.connect(config={"threads": THREADS})
    connection.from_arrow(pa.table(data)).create("t")
    return connection


def datafusion_with(data: pa.RecordBatch) -> datafusion.SessionContext:
    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(THREADS))
    context.register_record_batches("t", [pa.table(data).to_batches(8192)])
    return context


def check(contest: Contest) -> None:
    ours = contest.normalise(contest.turbine())
    for peer, idioms in contest.peers.items():
        for idiom in idioms:
            theirs = contest.normalise(idiom())
            same = ours.shape == theirs.shape and all(
                _same(a, b, contest.tolerance) for a, b in zip(ours, theirs, strict=True)
            )
            if not same:
                raise SystemExit(f"{contest.name}: {peer} disagrees\n{ours}\n{theirs}")


def _same(ours: pa.ChunkedArray, theirs: pa.ChunkedArray, tolerance: float) -> bool:
    if pa.types.is_floating(theirs.type):
        ours = ours.cast(theirs.type)
    theirs = theirs.cast(ours.type, safe=not pa.types.is_floating(ours.type))
    if not pa.types.is_floating(ours.type):
        return ours.equals(theirs)
    return ours.is_null().equals(theirs.is_null()) and np.allclose(
        ours.drop_null(), theirs.drop_null(), rtol=tolerance, atol=1e-12, equal_nan=True
    )


def seconds_per_call(runs: list[Run], seconds_per_round: float = SECONDS_PER_ROUND) -> list[float]:
    """The median over rounds, in which the runs take turns so that noise falls on all alike."""

    def timed(run: Run, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) / calls

    once = [timed(run, 1) for run in runs]
    is_slow = sum(once) > _SLOW
    once = (
        once
        if is_slow
        else [min(first, timed(run, 1)) for first, run in zip(once, runs, strict=True)]
    )
    counts = [max(1, int(seconds_per_round / seconds)) for seconds in once]
    gc.disable()
    try:
        rounds = [list(map(timed, runs, counts)) for _ in range(3 if is_slow else ROUNDS)]
    finally:
        gc.enable()
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure(contest: Contest) -> tuple[float, dict[str, float]]:
    """Turbine's seconds, and each peer's best over those."""
    check(contest)
    entries = [(peer, run) for peer, idioms in contest.peers.items() for run in idioms]
    runs = [contest.timed or contest.turbine, *(run for _, run in entries)]
    ours, *theirs = seconds_per_call(runs, contest.seconds_per_round)
    ratios: dict[str, float] = {}
    for (peer, _), seconds in zip(entries, theirs, strict=True):
        ratios[peer] = min(ratios.get(peer, np.inf), seconds / ours)
    return ours, ratios


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} us" if seconds < 0.0009995 else f"{seconds * 1e3:.4g} ms"


def report(
    title: str, peers: list[str], contests: Iterable[Contest], aside: Sequence[str] = ()
) -> None:
    """Print a Markdown table of each peer's time over Turbine's. Those `aside` are no rivals."""
    headings = ["Case", "Rows", "Turbine", *peers, *["Fastest peer"] * bool(peers), *aside]
    print(f"\n### {title}\n\n| {' | '.join(headings)} |")
    print("|---" + "|--:" * (len(headings) - 1) + "|")
    by_size: dict[int, list[float]] = {}
    for contest in contests:
        ours, ratios = measure(contest)
        cells = [contest.name, f"{contest.rows:,}", duration(ours)]
        cells += (f"{ratios[peer]:.1f}x" if peer in ratios else "" for peer in peers)
        if peers:
            fastest = min(ratios.get(peer, np.inf) for peer in peers)
            by_size.setdefault(contest.rows, []).append(fastest)
            cells.append(f"**{fastest:.1f}x**")
        cells += (f"{ratios[other]:.2f}x" if other in ratios else "" for other in aside)
        print(f"| {' | '.join(cells)} |", flush=True)
    if by_size:
        means = [f"{statistics.geometric_mean(r):.1f}x at {n:,} rows" for n, r in by_size.items()]
        overall = statistics.geometric_mean(ratio for each in by_size.values() for ratio in each)
        by_rows = f" ({', '.join(means)})" * (len(means) > 2)
        print(f"\nGeometric mean against the fastest peer: {overall:.1f}x{by_rows}.")
