"""Functions of dates and times."""

from datetime import date, datetime

import pyarrow as pa

from tests.functions.case import (
    MAX,
    MIN,
    OVERFLOW,
    TOO_FAR,
    F,
    Fails,
    N,
    T,
    a,
    b,
    case,
    ms,
    of,
    paris,
    utc,
)
from turbine import functions as fn

LOG_TIME = "%d/%b/%Y:%H:%M:%S %z"

CASES = [
    case(
        fn.year(a) * 10_000 + fn.month(a) * 100 + fn.day(a),
        "i64",
        [19691231, 19700101, N],
        a=[-1, 0, N],
    ),
    case(
        fn.hour(a),
        "i64",
        [12, 11, 12],
        a=paris(utc(2024, 7, 1, 10), utc(2050, 1, 1, 10), utc(2050, 7, 1, 10)),
    ),
    case(fn.minute(a), "i64", [30], a=of(pa.timestamp("s", "-03:30"), 0)),
    case(fn.year(a), "i64", [292_277_026_596], a=of("ts_s", MAX)),
    case(fn.weekday(a) + fn.hour(a), "i64", [3], a=[date(1970, 1, 1)]),
    case(fn.day(a), "i64", [29], a=of(pa.date64(), date(2024, 2, 29))),
    case(fn.epoch_ms(a), "i64", [-1, 0], a=of("ts_us", -1, 999)),
    case(fn.epoch_ms(a), "i64", [MAX], a=[MAX]),
    case(fn.epoch_ms(a), "i64", [86_400_000], a=[date(1970, 1, 2)]),
    case(fn.epoch_ms(a), "i64", [1000, TOO_FAR], a=of("ts_s", 1, MAX)),
    case(fn.date_add(a, 1), "ts_ms", [datetime(1970, 1, 1, 0, 0, 1, 1000)], a=of("ts_s", 1)),
    case(
        fn.date_add(a, b),
        "ts_us",
        [datetime(1970, 1, 1, 0, 0, 0, 1001), N],
        a=of("ts_us", 1, 1),
        b=[1, N],
    ),
    case(fn.date_add(a, 1), "ts_ms", [datetime(1970, 1, 1), TOO_FAR], a=[-1, MAX]),
    case(fn.date_diff(a, b, "s"), "i64", [1, -1, 0], a=[1999, 0, 1001], b=[0, 1999, 999]),
    case(fn.date_diff(a, b, "us"), "i64", [999, -999], a=of("ts_ms", 1, -1), b=of("ts_ns", 1, -1)),
    case(fn.date_diff(a, b), "i64", [1, OVERFLOW], a=[1, MAX], b=[0, -1]),
    case(
        fn.date_diff(a, b, "s"),
        "i64",
        [(2**64 - 1) // 10**9],
        a=of("ts_ns", MAX),
        b=of("ts_ns", MIN),
    ),
    case(fn.date_diff(a, date(2024, 1, 1), "s"), "i64", [86_400], a=[date(2024, 1, 2)]),
    case(fn.date_trunc(a, "week"), "date", [date(2024, 12, 30)], a=[date(2025, 1, 5)]),
    case(fn.date_trunc(a, "second"), "ts_ms", [datetime(1969, 12, 31, 23, 59, 59)], a=[-1]),
    case(
        fn.epoch_ms(fn.date_trunc(a, "day")),
        "i64",
        [ms(2024, 3, 30, 23)],
        a=paris(utc(2024, 3, 31, 12)),
    ),
    case(fn.format_ts(a, "%S|%f|%%|%z|é"), "str", ["01|250000|%|+0000|é", N], a=[1250, N]),
    case(fn.format_ts(a, "%Z %H %Z"), "str", ["CEST 12 CEST", N], a=paris(utc(2024, 7, 1, 10), N)),
    case(fn.format_ts(a, ""), "str", ["", N, Fails("9999")], a=[0, N, MAX]),
    case(
        fn.epoch_ms(fn.parse_ts(a, LOG_TIME)),
        "i64",
        [1431857100000],
        a=["17/May/2015:12:05:00 +0200"],
    ),
    case(fn.parse_ts(a, LOG_TIME, "s"), pa.timestamp("s", "UTC"), [N], a=of("str", N)),
    case(
        fn.parse_ts(a, "%S.%f", "us"), "ts_us", [datetime(1900, 1, 1, 0, 0, 1, 500000)], a=["01.5"]
    ),
    case(
        fn.parse_ts(a, "%Y-%m-%d"),
        "ts_ms",
        [datetime(2024, 2, 29), *[Fails("parse_ts_or_null")] * 4],
        a=["2024-02-29", "2023-02-29", "2024-04-31", "2024-01-01 ", ""],
    ),
    case(fn.hour(fn.parse_ts(a, "%I %H")), "i64", [14], a=["01 14"]),
    case(
        fn.hour(fn.if_null(a, utc(2024, 1, 1, 4, 0, 0, 5))),
        "i64",
        [1, 5],
        a=of("ts_s[Europe/Paris]", 0, N),
    ),
    case(a < date(9999, 1, 1), "bool", [T], a=of("ts_ns", MAX)),
    case(a > b, "bool", [T, F, F], a=of("ts_s", MAX, MIN, 1), b=of("ts_ns", MAX, MIN, 10**9)),
    case(
        a >= datetime(2024, 1, 1, 0, 0, 0, 1),
        "bool",
        [F, T],
        a=[date(2024, 1, 1), date(2024, 1, 2)],
    ),
    case(a < "1970-01-01 00:00:00.5", "bool", [T, F], a=of("ts_s", 0, 1)),
    case(a >= date(2024, 7, 2), "bool", [T, F], a=paris(utc(2024, 7, 1, 22), utc(2024, 7, 1, 21))),
    case(a == utc(2024, 7, 1), "bool", [T], a=paris(utc(2024, 7, 1))),
]
