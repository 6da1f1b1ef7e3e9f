"""Durations, times of day, intervals and calendar steps, at the edges of their ranges."""

from datetime import date, datetime, time, timedelta

from tests.functions.case import MAX, MIN, TOO_FAR, ZERO, F, Fails, N, T, a, b, case, of, paris, utc
from turbine import functions as fn

NOT_VALID = Fails("not a valid")

CASES = [
    case(
        abs(a - b),
        "dur_ms",
        [timedelta(seconds=1.5), TOO_FAR, N],
        a=of("ts_s", 1, 0, N),
        b=of("ts_ms", 2500, MIN, 0),
    ),
    case(
        a / b,
        "dur_us",
        [*(timedelta(0, 0, n) for n in (2, 4, -2)), ZERO, TOO_FAR],
        a=of("dur_us", 5, 7, 5, 1, MIN),
        b=[2, 2, -2, 0, -1],
    ),
    case(
        fn.cast(fn.cast(a, "dur_ms"), "str"),
        "str",
        ["-1 day -02:30:00", "01:00:00.5", "-01:00:00", "00:00:00", *[NOT_VALID] * 3, N],
        a=[" 1 Day 2.5h ago", "PT1H0.5S", "-1 day, 23:00:00", "-9 us", "1 month", "1:60", "", N],
    ),
    case(
        fn.cast(a, "time_s") + timedelta(hours=1) > b,
        "bool",
        [T, F, NOT_VALID, N],
        a=["1:02:03.9", "23:30", "24:00", N],
        b=[time(2, 2, 2, 5), time(1), time(0), time(0)],
    ),
    case(
        fn.replace_time_zone(a + fn.interval(days=b), None),
        "ts_us",
        [datetime(2024, 3, 31, 12), datetime(2024, 3, 31, 3, 30), Fails("overflows"), N],
        a=paris(utc(2024, 3, 30, 11), utc(2024, 3, 30, 1, 30), utc(2024, 1, 1), utc(2024, 1, 1)),
        b=[1, 1, MAX, N],
    ),
    case(
        fn.add_months(fn.make_date(a, 2, 29), b),
        "date",
        [date(2025, 2, 28), date(1600, 2, 29), Fails("no such date"), TOO_FAR, TOO_FAR],
        a=[2024, 2000, 1900, 2024, 2**40],
        b=[12, -4800, 0, 2**31 - 1, 0],
    ),
    case(
        fn.from_epoch(a, "s"),
        "ts_us",
        [datetime(1969, 12, 31, 23, 59, 59, 750_000), TOO_FAR, TOO_FAR],
        a=[-0.25, 1e13, float("nan")],
    ),
]
