"""Functions of dates and times."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog.case import (
    ISO,
    MINUTE,
    Case,
)
from turbine import functions as fn


def _time_part(name: str, column: str = "ts", detail: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(column),
        f"{name}({column})",
        lambda c: getattr(getattr(c, column).dt, name)(),
        lambda c: getattr(pc, name)(getattr(c, column)),
        detail,
    )


CASES = [
    *map(_time_part, ("year", "month", "day", "hour", "minute", "second")),
    _time_part("hour", "zoned", "in a time zone"),
    Case(
        "weekday",
        fn.weekday("ts"),
        "isodow(ts) - 1",
        lambda c: c.ts.dt.weekday() - 1,
        lambda c: pc.day_of_week(c.ts),
    ),
    Case(
        "epoch_ms",
        fn.epoch_ms("ts"),
        "epoch_ms(ts)",
        lambda c: c.ts.dt.epoch("ms"),
        lambda c: c.ts.view(pa.int64()),
    ),
    *(
        Case(
            "date_trunc",
            fn.date_trunc("ts", unit),
            f"date_trunc('{unit}', ts)",
            lambda c, every=every: c.ts.dt.truncate(every),
            lambda c, unit=unit: pc.floor_temporal(c.ts, unit=unit),
            unit,
        )
        for unit, every in (("hour", "1h"), ("month", "1mo"))
    ),
    Case(
        "date_add",
        fn.date_add("ts", 60_000),
        "ts + INTERVAL 1 MINUTE",
        lambda c: c.ts + timedelta(minutes=1),
        lambda c: pc.add(c.ts, MINUTE),
    ),
    Case(
        "date_diff",
        fn.date_diff("ts", "since"),
        "date_diff('ms', since, ts)",
        lambda c: (c.ts - c.since).dt.total_milliseconds(),
        lambda c: pc.subtract(c.ts, c.since).view(pa.int64()),
    ),
    Case(
        "format_ts",
        fn.format_ts("ts", ISO),
        f"strftime(ts, '{ISO}')",
        lambda c: c.ts.dt.strftime(ISO),
    ),
    Case(
        "parse_ts",
        fn.parse_ts("stamp", ISO),
        f"strptime(stamp, '{ISO}')",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", cache=False),
        lambda c: c.stamp.cast(pa.timestamp("ms")),
    ),
    Case(
        "parse_ts_or_null",
        fn.parse_ts_or_null("stamp", ISO),
        "try_cast(stamp AS TIMESTAMP)",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", strict=False, cache=False),
        lambda c: pc.strptime(c.stamp, ISO, "ms", error_is_null=True),
    ),
]
