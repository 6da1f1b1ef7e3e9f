"""Casts."""

from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

from tests.functions.case import (
    MAX,
    MIN,
    TOO_FAR,
    UNFIT,
    F,
    N,
    T,
    a,
    case,
    ms,
    of,
    paris,
    utc,
)
from turbine import functions as fn

MONEY = of(pa.decimal128(15, 2), Decimal("0.07"), Decimal("-12.50"), N)
TINY = of(pa.decimal256(50, 10), Decimal("1e-10"), Decimal("0.07"))

CASES = [
    case(
        a.cast("i64"),
        "i64",
        [1, -1, MIN, *[UNFIT] * 3],
        a=[1.9, -1.9, -(2.0**63), 2.0**63, nan, inf],
    ),
    case(a.cast("u8"), "u8", [0, 255, UNFIT, UNFIT], a=[-0.9, 255.9, 256.0, -1.0]),
    case(a.cast("u64"), "u64", [MAX, UNFIT], a=[MAX, -1]),
    case(a.cast("f32"), "f32", [0.5, inf, UNFIT], a=[0.5, inf, 1e300]),
    case(a.cast("bool"), "bool", [F, T], a=[0, -3]),
    case(a.cast("f64"), "f64", [1.0, 0.0], a=[T, F]),
    case(
        a.cast("i64"), "i64", [12, -3, 7, MAX, MIN], a=[" 12\t", "-3", "+007", str(MAX), str(MIN)]
    ),
    case(
        fn.cast_or_null(a, "i64"),
        "i64",
        [N] * 11,
        a=["0x10", "", " ", "-", "1.5", "1 2", "1_0", "+-1", "٣", str(MAX + 1), "9" * 40],
    ),
    case(
        a.cast("u64"),
        "u64",
        [2**64 - 1, 0, UNFIT, UNFIT],
        a=[str(2**64 - 1), "-0", str(2**64), "-1"],
    ),
    case(
        a.cast("f64"),
        "f64",
        [1.5, -1e3, 0.5, inf, nan],
        a=[" +1.5 ", "-1E3", ".5", "Infinity", "nan"],
    ),
    case(fn.cast_or_null(a, "f64"), "f64", [N, N, N, N, 2.0], a=["0x10", "", "1,5", "1e999", "2."]),
    case(a.cast("bool"), "bool", [T, F, T, F, UNFIT], a=["TRUE", "fAlse", "1", "0", "yes"]),
    case(
        a.cast("str"), "str", ["1.0", "-0.0", "1e+20", "0.1", "nan"], a=[1.0, -0.0, 1e20, 0.1, nan]
    ),
    case(a.cast("str"), "str", ["0.1"], a=of("f32", 0.1)),
    case(a.cast("str"), "str", ["true", "false", N], a=[T, F, N]),
    case(a.cast("binary"), "binary", ["é".encode(), N], a=["é", N]),
    case(a.cast(pa.large_string()), pa.large_string(), ["1", N], a=[1, N]),
    case(
        a.cast("date"),
        "date",
        [*[date(2024, 2, 29)] * 3, UNFIT],
        a=["2024-02-29", "20240229", "2024-02-29T23:00", "2023-02-29"],
    ),
    case(
        a.cast("ts_ms"),
        "ts_ms",
        [
            datetime(2024, 1, 2, 3, 4, 5, 678000),
            *[datetime(2024, 1, 2, 3, 4)] * 3,
            datetime(2024, 1, 2),
        ],
        a=[
            "2024-01-02T03:04:05.6789",
            "2024-01-02 03:04",
            "2024-01-02T03:04:00Z",
            "2024-01-02T05:34+02:30",
            " 2024-01-02 ",
        ],
    ),
    case(
        fn.cast_or_null(a, "ts_ns"),
        "ts_ns",
        [N] * 7,
        a=[
            "2024-1-2",
            "2024-01-02T24:00",
            "2024-01-02T03:",
            "01/02/2024",
            "2024-01-02x",
            "",
            "9999-01-01",
        ],
    ),
    case(
        fn.epoch_ms(a.cast(paris().type)),
        "i64",
        [ms(2024, 7, 1, 10)] * 2,
        a=["2024-07-01 12:00", "2024-07-01 10:00Z"],
    ),
    case(a.cast("ts_us"), "ts_us", [datetime(1970, 1, 1, 0, 0, 1), TOO_FAR], a=[1000, MAX]),
    case(a.cast("i64"), "i64", [1, -1], a=of("ts_us", 1999, -1)),
    case(a.cast("date"), "date", [date(1969, 12, 31)], a=of("ts_ms", -1)),
    case(a.cast("date"), "date", [date(2024, 7, 2)], a=paris(utc(2024, 7, 1, 23))),
    case(
        a.cast("str"),
        "str",
        ["1970-01-01 00:00:00", "1970-01-01 00:00:01.05", "1969-12-31 23:59:59.999999999"],
        a=of("ts_ns", 0, 1_050_000_000, -1),
    ),
    case(a.cast("str"), "str", ["2024-07-01 12:00:00+02:00"], a=paris(utc(2024, 7, 1, 10))),
    case(a.cast("str"), "str", ["0001-01-01"], a=[date(1, 1, 1)]),
    case(a.cast("f64"), "f64", [0.07, -12.5, N], a=MONEY),
    case(a.cast("str"), "str", ["0.07", "-12.50", N], a=MONEY),
    case(a.cast("f64"), "f64", [1e-10, 0.07], a=TINY),
    case(a.cast("str"), "str", ["0.0000000001", "0.0700000000"], a=TINY),
]
