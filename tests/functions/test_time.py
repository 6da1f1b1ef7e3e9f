"""Calendars, zones and formats on many times, against `datetime`."""

import random
import zoneinfo
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn
from turbine.functions.times import zone_history

t = fn.col("t")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ZONES = ["UTC", "Europe/Paris", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]


def moments(zone, years=(1001, 9998)):
    """Times across the centuries, and dense ones round the changes of two years."""
    draw = random.Random(zone)
    span = (datetime(years[1], 1, 1) - datetime(years[0], 1, 1)).total_seconds()
    start = datetime(years[0], 1, 1, tzinfo=UTC)
    times = [start + timedelta(seconds=draw.uniform(0, span)) for _ in range(2000)]
    for year in (2021, 2101):
        times += [
            datetime(year, 1, 1, tzinfo=UTC) + timedelta(minutes=47 * n) for n in range(11_200)
        ]
    return [time.astimezone(ZoneInfo(zone)) for time in times]


def micros(time):
    return (time - EPOCH) // timedelta(microseconds=1)


def column(times, zone):
    return pa.array(map(micros, times), pa.timestamp("us", zone))


def test_every_day_of_eight_centuries():
    days = [date(1599, 1, 1) + timedelta(n) for n in range(2 * 146_097 + 800)]
    parts = {name: getattr(fn, name)(t) for name in ("year", "month", "day", "weekday")}
    starts = {unit: fn.date_trunc(t, unit) for unit in ("year", "quarter")}
    result = turbine.compile(parts | {f"{unit} start": e for unit, e in starts.items()})(
        {"t": days}
    )
    assert result.to_pydict() == {
        "year": [day.year for day in days],
        "month": [day.month for day in days],
        "day": [day.day for day in days],
        "weekday": [day.weekday() for day in days],
        "year start": [date(day.year, 1, 1) for day in days],
        "quarter start": [date(day.year, (day.month - 1) // 3 * 3 + 1, 1) for day in days],
    }


@pytest.mark.parametrize("zone", ZONES)
def test_parts_are_local(zone):
    times, names = moments(zone), ("year", "month", "day", "hour", "minute", "second")
    result = turbine.compile({name: getattr(fn, name)(t) for name in names})(
        {"t": column(times, zone)}
    )
    assert result.to_pydict() == {name: [getattr(time, name) for time in times] for name in names}


@pytest.mark.parametrize("zone", ZONES)
def test_truncation_is_local(zone):
    times = moments(zone, years=(1990, 9998))
    hours = [time.replace(minute=0, second=0, microsecond=0) for time in times]
    days = [time.replace(hour=0, fold=0) for time in hours]
    expected = {"hour": hours, "day": days, "month": [time.replace(day=1) for time in days]}
    for unit, starts in expected.items():
        result = turbine.compile(fn.date_trunc(t, unit))({"t": column(times, zone)})
        assert result.cast(pa.int64()).to_pylist() == list(map(micros, starts)), unit


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
def test_formatting_is_pythons(zone):
    fmt = " ".join(f"%{directive}" for directive in [*"aAbBcdefHIjmMpSUwWxXyYzZGuV%FT", "-d"])
    times = moments(zone)
    assert turbine.evaluate(fn.format_ts(t, fmt), t=column(times, zone)) == [
        x.strftime(fmt) for x in times
    ]


FORMATS = [
    "%Y-%m-%dT%H:%M:%S.%f",
    "%d/%b/%Y:%H:%M:%S %z",
    "%A, %B %d %Y %I:%M %p",
    "%y%m%d %H%M%S",
    "%c",
    "%Y %j",
    "%G-W%V-%u",
    "%Y %U %w",
    "%Y %W %a",
]


def strptime(text, fmt):
    try:
        time = datetime.strptime(text, fmt)
    except ValueError:
        return None
    return micros(time if time.tzinfo else time.replace(tzinfo=UTC))


def parse(texts, fmt):
    return (
        turbine.compile(fn.parse_ts_or_null(t, fmt, "us"))({"t": texts})
        .cast(pa.int64())
        .to_pylist()
    )


@pytest.mark.parametrize("fmt", FORMATS)
def test_parsing_is_pythons(fmt):
    texts = [time.strftime(fmt) for time in moments("Europe/Paris")[:3000]]
    texts += [text.upper().replace(" ", "  ") for text in texts[:100]]
    assert parse(texts, fmt) == [strptime(text, fmt) for text in texts]


@pytest.mark.parametrize("fmt", ["%Y-%m-%d %H:%M:%S", "%d %b %Y, %I:%M %p"])
def test_damaged_text_parses_only_if_python_can(fmt):
    draw, texts = random.Random(fmt), []
    for time in moments("UTC")[:2000]:
        text, place = time.strftime(fmt), draw.randrange(20)
        texts.append(
            text[:place] + draw.choice(["", *"0123456789 -:é"]) + text[place + draw.randrange(2) :]
        )
    assert parse(texts, fmt) == [strptime(text, fmt) for text in texts]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_timestamps_survive_a_trip_through_text(unit):
    draw = random.Random(unit)
    reach = {"s": 6 * 10**10, "ms": 6 * 10**13, "us": 6 * 10**16, "ns": 2**63 - 1}[unit]
    times = pa.array(
        [-reach, reach, *(draw.randint(-reach, reach) for _ in range(2000))], pa.timestamp(unit)
    )
    assert turbine.compile(t.cast("str").cast(times.type))({"t": times}).chunk(0) == times


@pytest.mark.parametrize(("directive", "first_day"), [("%W", 0), ("%U", 6)])
def test_a_week_with_no_weekday_is_its_first_day(directive, first_day):
    fmt, starts = f"%Y-{directive}", {}
    for day in (datetime(1995, 1, 1) + timedelta(n) for n in range(365 * 30 + 8)):
        starts[day.strftime(fmt)] = day - timedelta((day.weekday() - first_day) % 7)
    texts = [f"{year}-{week:02}" for year in range(1995, 2025) for week in range(54)]
    assert turbine.evaluate(fn.parse_ts_or_null(t, fmt), t=texts) == list(map(starts.get, texts))


def test_am_and_pm_count_beside_an_hour_of_the_day():
    texts = ["03 PM", "15 PM", "12 PM", "12 AM", "00 AM", "15 AM"]
    hours = turbine.evaluate(fn.hour(fn.parse_ts_or_null(t, "%H %p")), t=texts)
    assert hours == [15, 15, 12, 0, 0, None]


def test_only_a_leap_year_has_a_day_366():
    days = turbine.evaluate(fn.parse_ts_or_null("t", "%Y %j"), t=["2024 366", "2023 366"])
    assert days == [datetime(2024, 12, 31), None]


@pytest.mark.parametrize("name", ["Europe/Dublin", "America/Nuuk", "Asia/Gaza", "Pacific/Apia"])
@pytest.mark.parametrize("folders", [None, []], ids=["system", "tzdata"])
def test_a_zones_history_has_each_transition(name, folders, request):
    zoneinfo.reset_tzpath(folders)
    request.addfinalizer(zoneinfo.reset_tzpath)
    request.addfinalizer(zoneinfo.ZoneInfo.clear_cache)
    zoneinfo.ZoneInfo.clear_cache()
    transitions, offsets, names = zone_history.history_of.__wrapped__(name)
    times = np.concatenate([transitions - 1, transitions, np.arange(-5 * 10**9, 16 * 10**9, 10**7)])
    local = [datetime.fromtimestamp(time, zoneinfo.ZoneInfo(name)) for time in times.tolist()]
    found = np.searchsorted(transitions, times, side="right")
    assert [(offsets[at], names[at]) for at in found] == [
        (time.utcoffset().total_seconds(), time.tzname()) for time in local
    ]
