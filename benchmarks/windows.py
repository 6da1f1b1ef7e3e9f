"""Windows that are fed Arrow batches, against a plain aggregator, and their memory."""

import itertools
import resource
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import turbine
from benchmarks import traffic
from benchmarks.bot_share import BOTS
from turbine import aggregates as agg
from turbine import functions as fn
from turbine import windowing as win
from turbine.testing import Harness

ROWS = 6_000_000
FLAG = fn.when(fn.regex_match(fn.lower("user_agent"), BOTS)).then(1).otherwise(0)
JOBS = {
    "bot share by host": (agg.Multi(total=agg.Sum(FLAG), n=agg.Count()), "host"),
    "sum by host": (agg.Multi(total=agg.Sum("bytes"), n=agg.Count()), "host"),
    "sum by integer": (agg.Multi(total=agg.Sum("bytes"), n=agg.Count()), "host_id"),
}


def through_window(kind: type, batches, value: agg.Multi, key: str, **lengths: int) -> int:
    """Feeds and closes a window, and returns the sum of its totals."""
    totals = []

    def handler(batch, state):
        window.update(batch, state)

    def note(state, closed):
        totals.append(closed["total"])

    window = kind(handler, name="w", key=key, value=value, on_close_batch=note, **lengths)
    harness = Harness(handler)
    for batch in batches:
        harness.send(batch, backlog=ROWS)  # as in a catch-up, where speed counts
        totals[:] = (
            [pa.array([pc.sum(pa.chunked_array(totals)).as_py()])] if len(totals) > 50 else totals
        )
    harness.finish()
    return pc.sum(pa.chunked_array(totals)).as_py()


def through_aggregator(batches, value: agg.Multi, key: str) -> int:
    totals = turbine.Aggregator(value, key)
    for batch in batches:
        totals.update(batch)
    return pc.sum(totals.result()["total"]).as_py()


def with_metadata(table: pa.Table) -> pa.Table:
    """As a consumer's batches have it, so that the harness has nothing to add."""
    rows = table.num_rows
    table = table.append_column("_kafka_partition", pa.array(np.zeros(rows, np.int32)))
    table = table.append_column("_kafka_offset", pa.array(np.arange(rows)))
    return table.append_column("_kafka_key", pa.nulls(rows, pa.binary()))


def speed(wanted: Callable[[str], bool]) -> None:
    from benchmarks.harness import seconds_per_call

    print(f"\n### Windows, as a share of a plain aggregator's speed, on {ROWS:,} rows\n")
    print("| Case | Rows a second | Batch | Aggregator | 60 s by 10 s | 600 s by 1 s |")
    print("|---|--:|--:|--:|--:|--:|")
    for rate in (100_000, 5_000):
        table = with_metadata(traffic.requests(ROWS, rate))
        for name, batch_rows in itertools.product(filter(wanted, JOBS), (10_000, 65_536)):
            job = table.to_batches(batch_rows), *JOBS[name]
            runs = [lambda job=job: through_aggregator(*job)]
            for size, slide in ((60_000, 10_000), (600_000, 1_000)):
                lengths = {"size_ms": size, "slide_ms": slide}
                runs.append(lambda j=job, n=lengths: through_window(win.PersistentSliding, *j, **n))
                if runs[-1]() != runs[0]() * size // slide:
                    raise SystemExit(f"{name}: the windows' totals are wrong")
            plain, *windowed = seconds_per_call(runs)
            shares = " | ".join(f"**{plain / seconds:.0%}**" for seconds in windowed)
            cost = f"{plain / ROWS * 1e9:.1f} ns a row"
            print(f"| {name} | {rate:,} | {batch_rows:,} | {cost} | {shares} |", flush=True)


def churn(kind: str) -> None:
    """Prints the process's peak memory after 10, 50 and 100 million rows. A key lasts 10 rows."""

    def batches():
        for start in range(0, 100_000_000, 100_000):
            numbers = np.arange(start, start + 100_000)
            keys = pc.binary_join_element_wise(
                "a-visitor-called", pa.array(numbers // 10).cast("str"), "-"
            )
            yield pa.record_batch(
                {"_kafka_ts_ms": numbers // 10, "key": keys, "bytes": numbers % 2}
            )
            if start + 100_000 in (10_000_000, 50_000_000, 100_000_000):
                print(
                    f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB", end=" | "
                )

    lengths = {"Tumbling": {"size_ms": 60_000}, "Session": {"gap_ms": 60_000}}.get(
        kind, {"size_ms": 60_000, "slide_ms": 10_000}
    )
    value = JOBS["sum by host"][0]
    total = through_window(getattr(win, f"Persistent{kind}"), batches(), value, "key", **lengths)
    if total != 50_000_000 * (6 if kind == "Sliding" else 1):
        raise SystemExit(f"{kind}: the windows' totals are wrong")


def run(wanted: Callable[[str], bool]) -> None:
    speed(wanted)
    if wanted("memory"):
        print("\n| Peak memory, with keys that keep changing | 10M rows | 50M | 100M |")
        print("|---|--:|--:|--:|")
        for kind in ("Tumbling", "Sliding", "Session"):
            # A fresh process, through a shell so that it inherits no peak.
            command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", __name__, kind]
            print(f"| {kind} | {subprocess.check_output(command, text=True).strip()}", flush=True)


if __name__ == "__main__":
    churn(sys.argv[1])
