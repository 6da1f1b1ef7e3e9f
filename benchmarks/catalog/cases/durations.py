"""Durations, times of day and calendar steps."""

from datetime import timedelta

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog.case import Case
from turbine import functions as fn

ts, since, took = map(fn.col, ("ts", "since", "took"))
HOUR = timedelta(hours=1)
ARROW_HOUR = pa.scalar(HOUR, pa.duration("ms"))


def _total(unit: str, seconds: int) -> Case:
    size = pa.scalar(1000.0 * seconds)
    return Case(
        f"total_{unit}",
        getattr(fn, f"total_{unit}")(took),
        f"epoch(took) / {seconds}",
        lambda c: getattr(c.took.dt, f"total_{unit}")(fractional=True),
        lambda c: pc.divide(c.took.view(pa.int64()), size),
    )


CASES = [
    Case(
        "subtract",
        ts - since,
        None,  # DuckDB's result is an interval
        lambda c: c.ts - c.since,
        lambda c: pc.subtract(c.ts, c.since),
        "timestamps",
    ),
    Case(
        "add",
        ts + took,
        "ts + took",
        lambda c: c.ts + c.took,
        lambda c: pc.add(c.ts, c.took),
        "a duration",
    ),
    Case(
        "greater",
        ts - since > HOUR,
        "ts - since > INTERVAL 1 HOUR",
        lambda c: c.ts - c.since > HOUR,
        lambda c: pc.greater(pc.subtract(c.ts, c.since), ARROW_HOUR),
        "a difference of timestamps",
    ),
    Case(
        "duration",
        ts + fn.duration("i", "minute"),
        "ts + to_minutes(i)",
        lambda c: c.ts + (c.i * 60_000).cast(pl.Duration("ms")),
        lambda c: pc.add(c.ts, pc.multiply(c.i, 60_000).view(pa.duration("ms"))),
    ),
    Case(
        "interval",
        ts + fn.interval(months=1, days=2),
        "ts + INTERVAL '1 month 2 days'",
        lambda c: c.ts.dt.offset_by("1mo2d"),
    ),
    Case(
        "add_months",
        fn.add_months(ts, 3),
        "ts + INTERVAL 3 MONTH",
        lambda c: c.ts.dt.offset_by("3mo"),
    ),
    Case(
        "add_days",
        fn.add_days(ts, "i"),
        "ts + to_days(i::INT)",
        lambda c: c.ts + (c.i * 86_400_000).cast(pl.Duration("ms")),
        lambda c: pc.add(c.ts, pc.multiply(c.i, 86_400_000).view(pa.duration("ms"))),
    ),
    *map(_total, ("seconds", "minutes", "hours", "days"), (1, 60, 3600, 86_400)),
    Case(
        "cast",
        fn.cast(ts, "time_us"),
        "ts::TIME",
        lambda c: c.ts.dt.time(),
        lambda c: c.ts.cast(pa.time64("us")),
        "timestamp to time",
    ),
    Case("cast", fn.cast("clock", "time_us"), "clock::TIME", None, detail="text to time"),
    Case("cast", fn.cast(ts - since, "str"), "(ts - since)::TEXT", None, detail="duration to text"),
]
