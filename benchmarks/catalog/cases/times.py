"""Functions of dates and times."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog.case import (
    ISO,
    MINUTE,
    Case,
)
from turbine import functions as fn

ts = fn.col("ts")


def _field(name: str, sql: str, polars: Callable[[Any], Any], arrow: Any = None) -> Case:
    """Return the case of a function of one timestamp, given what it is in Polars' `dt`."""
    return Case(
        name,
        getattr(fn, name)(ts),
        sql,
        lambda c: polars(c.ts.dt),
        arrow and (lambda c: arrow(c.ts)),
    )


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
    _field("quarter", "quarter(ts)", lambda dt: dt.quarter(), pc.quarter),
    _field("week", "week(ts)", lambda dt: dt.week(), pc.iso_week),
    _field("isoyear", "isoyear(ts)", lambda dt: dt.iso_year(), pc.iso_year),
    _field("dayofyear", "dayofyear(ts)", lambda dt: dt.ordinal_day(), pc.day_of_year),
    _field("millisecond", "millisecond(ts) % 1000", lambda dt: dt.millisecond(), pc.millisecond),
    _field("microsecond", "microsecond(ts) % 1000000", lambda dt: dt.microsecond()),
    _field("nanosecond", "microsecond(ts) % 1000000 * 1000", lambda dt: dt.nanosecond()),
    _field("dayname", "dayname(ts)", lambda dt: dt.strftime("%A")),
    _field("monthname", "monthname(ts)", lambda dt: dt.strftime("%B")),
    _field("last_day", "last_day(ts)", lambda dt: dt.date().dt.month_end()),
    _field("epoch", "epoch(ts)", lambda dt: dt.epoch("ms") / 1000),
    *(
        _field(
            f"epoch_{unit}",
            f"epoch_{unit}(ts)",
            lambda dt, unit=unit: dt.epoch(unit),
            lambda times, unit=unit: times.cast(pa.timestamp(unit)).view(pa.int64()),
        )
        for unit in ("us", "ns")
    ),
    Case(
        "from_epoch",
        fn.from_epoch("n", "ms"),
        "epoch_ms(n)",
        lambda c: c.n.cast(pl.Datetime("ms")),
        lambda c: c.n.view(pa.timestamp("ms")),
    ),
    Case(
        "to_timestamp",
        fn.to_timestamp("x"),
        "to_timestamp(x)",
        lambda c: (c.x * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
    ),
    Case("make_date", fn.make_date("i", 2, 7), "make_date(i, 2, 7)", None),
    Case("make_time", fn.make_time(7, 8, fn.col("x") / 2), "make_time(7, 8, x / 2)", None),
    Case(
        "make_timestamp",
        fn.make_timestamp("i", 2, 7, 8, 9, fn.col("x") / 2),
        "make_timestamp(i, 2, 7, 8, 9, x / 2)",
        None,
    ),
    Case(
        "time_bucket",
        fn.time_bucket(ts, timedelta(minutes=15)),
        "time_bucket(INTERVAL 15 MINUTE, ts)",
        lambda c: c.ts.dt.truncate("15m"),
        lambda c: pc.floor_temporal(c.ts, 15, "minute"),
    ),
    Case(
        "convert_time_zone",
        fn.hour(fn.convert_time_zone(ts, "Asia/Tehran")),
        "hour(ts AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tehran')",
        lambda c: c.ts.dt.convert_time_zone("Asia/Tehran").dt.hour(),
        lambda c: pc.hour(c.ts.view(pa.timestamp("ms", "Asia/Tehran"))),
        "then its hour",
    ),
    Case(
        "replace_time_zone",
        fn.replace_time_zone("zoned", None),
        "zoned AT TIME ZONE 'Europe/Paris'",
        lambda c: c.zoned.dt.replace_time_zone(None),
        lambda c: pc.local_timestamp(c.zoned),
    ),
    Case("now", ts < fn.now() + timedelta(days=9999), "ts < now() + INTERVAL 9999 DAY", None),
]
