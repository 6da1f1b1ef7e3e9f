"""SQL's times and intervals, against DuckDB. Each test packs its expressions into one query."""

import random
from datetime import datetime, time, timedelta

import pyarrow as pa
import pytest

import turbine
from tests.sql import test_edge_cases
from tests.sql.test_edge_cases import duckdbs, ours
from turbine import aggregates as agg
from turbine import functions as fn

ROWS, DRAW = 300, random.Random(1)
# The nights on which clocks change in Paris and on Lord Howe Island, and the ends of some months.
EDGES = [(2024, 3, 31), (2024, 10, 27), (2024, 4, 6), (2024, 10, 5), (2024, 1, 31), (2020, 12, 31)]


def moment():
    near = datetime(*DRAW.choice(EDGES)) + timedelta(DRAW.choice([0, 0, 1, -1, 30, -30, 31, -31]))
    if DRAW.random() < 0.7:
        return near + timedelta(minutes=30 * DRAW.choice([*range(-2, 6), *range(29, 34)]))
    return near + timedelta(DRAW.uniform(-9000, 9000))


def column(make, dtype=None):
    return pa.array([None if DRAW.random() < 0.05 else make() for _ in range(ROWS)], dtype)


def step():
    return DRAW.choice([0, 1, -1, 1, -1, DRAW.randint(-40, 40)])


DATA = pa.table(
    {
        "t": column(moment),
        "u": column(moment),
        "d": column(lambda: moment().date()),
        "old": column(lambda: DRAW.randint(-1_000_000, 50_000), pa.date32()),
        "h": column(lambda: moment().time()),
        "n": column(step, pa.int32()),
        "x": column(lambda: DRAW.uniform(0, 59)),
        "i": column(lambda: (step(), step(), step() * 10**12), pa.month_day_nano_interval()),
    }
)


def comparable(found, like):
    """Return a column's values. DuckDB's intervals become timedeltas where ours are durations."""
    if pa.types.is_duration(like.type) and found.type != like.type:
        return [
            v and timedelta(30 * v.months + v.days, microseconds=v.nanoseconds // 1000)
            for v in found.to_pylist()
        ]
    if pa.types.is_timestamp(found.type):
        return [bool(found.type.tz), *found.cast(pa.timestamp("us")).cast("int64").to_pylist()]
    return (found.cast("int32") if found.type == pa.date32() else found).to_pylist()


def check(expressions, data=DATA, zone="UTC"):
    listed = [each.strip() for each in expressions.replace("\n", ";").split(";") if each.strip()]
    query = f"SELECT {', '.join(f'{e} AS c{n}' for n, e in enumerate(listed))} FROM data"
    results = zip(
        listed, ours(query, data).columns, duckdbs(query, data, zone).columns, strict=True
    )
    wrong = {}
    for text, own, theirs in results:
        pairs = zip(comparable(own, own), comparable(theirs, own), strict=True)
        if differences := [(row, a, b) for row, (a, b) in enumerate(pairs) if a != b]:
            wrong[text] = differences[:2]
    assert not wrong


def test_arithmetic():
    check(
        """
        t - u; t - d; d - old; d + n; d - n; d + h; h + i; h - INTERVAL 90 MINUTE; t + (t - u)
        t + i; d - i; t + INTERVAL (n) MONTH; t - INTERVAL (x) SECOND; t + INTERVAL (x) HOUR
        old + INTERVAL '1 year 1 month -1 day 01:02:03.5'; date_add(d, n); t + n * INTERVAL 1 WEEK
        INTERVAL (x) SECOND / 7; (t - d) + INTERVAL 1 DAY > t - u; -i + i * 3; INTERVAL 1 HOUR * x
        t - u > INTERVAL 1 MONTH; i <= INTERVAL 30 DAY; t - u IN (INTERVAL 1 DAY, INTERVAL 1 HOUR)
        to_years(n); to_minutes(n); to_milliseconds(n); INTERVAL '1.5' DAY
        INTERVAL '1.333333333333 weeks'
        INTERVAL '90'; INTERVAL '5 mins' + INTERVAL '2 weeks ago'; h > '02:00'; t - u < '36 hours'
        """
    )


def test_casts():
    check(
        """
        (t - u)::TEXT; i::TEXT; h::TEXT; t::TIME; i::TEXT::INTERVAL; h::TEXT::TIME; TIME '1:02'
        (t - u)::INTERVAL; TRY_CAST(n::TEXT || ' fortnights' AS INTERVAL); date(t)
        """
    )


def test_parts():
    check(
        """
        week(t); extract(doy FROM old); isoyear(old); yearweek(old); century(old); decade(old)
        date_part('millennia', old); era(old); julian(t); epoch(t); epoch_us(d); epoch_ns(t)
        millisecond(t); extract(us FROM h); nanosecond(t); dayname(old); monthname(t); last_day(old)
        days_in_month(t); year(i); month(i); day(t - u); hour(t - u); minute(i); epoch(t - u)
        epoch_ms(t - u); epoch(h); isfinite(d); isinf(t); date_trunc('century', old)
        date_trunc('isoyear', t); make_date(year(old), 2, 28); make_date(n); make_time(7, 8, x)
        make_timestamp(2024, month(t), 1, 2, 3, x); make_timestamp(n); to_timestamp(x)
        """
    )


def test_counting_and_buckets():
    check(
        """
        date_diff('week', t, u); date_diff('us', t, u); date_diff('decade', old, d)
        date_diff('minute', h, TIME '12:00'); date_sub('month', t, u); date_sub('week', t, d)
        date_sub('hour', t, u); age(t, u); time_bucket(INTERVAL 5 HOUR, d)
        time_bucket(INTERVAL 7 MINUTE, t, u); time_bucket(INTERVAL 5 MONTH, old)
        time_bucket(INTERVAL 1 YEAR, t, u); time_bucket(INTERVAL 1 DAY, t, INTERVAL 2 HOUR)
        """
    )


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe"])
def test_in_a_time_zone(zone):
    zoned = pa.timestamp("us", zone)
    data = DATA.append_column("z", DATA["t"].cast(zoned)).append_column("y", DATA["u"].cast(zoned))
    check(
        f"""
        z + i; z - INTERVAL 1 DAY; z AT TIME ZONE 'Asia/Tokyo'; timezone('{zone}', t); timezone(z)
        date_sub('day', z, y); age(z, y); time_bucket(INTERVAL 1 DAY, z); julian(z)
        time_bucket(INTERVAL 1 WEEK, z, '{zone}'); time_bucket(INTERVAL 6 HOUR, z, '{zone}')
        """,
        data,
        zone,
    )


def test_infinite_times_stay_so():
    check(
        """
        d + k::INT; e - INTERVAL (k) MONTH; e AT TIME ZONE 'Asia/Tokyo'; isfinite(d); isinf(e)
        time_bucket(INTERVAL 1 HOUR, e); week(d); epoch(e); date_sub('day', e, t)
        """,
        test_edge_cases.DATA,
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("t + INTERVAL 3 FORTNIGHT", "not a unit of an interval"),
        ("t + INTERVAL 'soon'", "is not an interval"),
        ("t + INTERVAL '1-2' YEAR TO MONTH", "not supported"),
        ("t + 1", "move a time by"),
        ("t AT TIME ZONE 'Mars/Olympus'", "unknown time zone"),
        ("t AT TIME ZONE h", "constant text"),
        ("quarter(i)", "expected a timestamp"),
        ("time_bucket(i, t)", "must be a constant"),
        ("time_bucket(INTERVAL '1 month 1 day', t)", "whole months"),
        ("time_bucket(INTERVAL 0 DAY, t)", "positive"),
        ("h > 'noon'", "not a time of day"),
        ("t - u > 5", "total_seconds"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.compile(turbine.parse(text)).output_schema(DATA.schema)


@turbine.udf
def waited(n: int) -> timedelta:
    return timedelta(n)


@pytest.mark.parametrize(
    ("key", "fingerprint"),
    [
        (
            turbine.parse("t - INTERVAL 2 WEEK + INTERVAL '5 minutes'"),
            b"6419828174c53a837e81af39162f373c",
        ),
        (
            turbine.parse("date_diff('day', t, u) + date_diff('year', t, u) + quarter(t)"),
            b"44fa4a8782d634ebbba5eedb2617e2c4",
        ),
        (
            turbine.parse("isfinite(x) OR isinf(x) OR date_diff('hour', t, u) > dayofweek(t)"),
            b"493f84b395e0fae84da3de9d873bec04",
        ),
        (
            fn.is_null(waited("n")) | (fn.col("h") > pa.scalar(time(1))),
            b"ae5d9466c783170ac02577b7e56662ba",
        ),
    ],
)
def test_state_keeps_the_fingerprint_that_was_released(key, fingerprint):
    state = turbine.Aggregator(agg.Count(), key.alias("key")).to_arrow()
    assert state.schema.metadata[b"turbine.grouping"] == fingerprint
