"""The fuzzer's entries for the fields of times, times from numbers, buckets and time zones."""

import calendar
import math
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.functions import oracle
from tests.functions.oracle import FAILED, strict
from tests.fuzz.entries import durations
from tests.fuzz.entries.durations import EPOCH, NANOS, tick, unit_of
from tests.fuzz.entries.registry import entry
from turbine import functions as fn
from turbine.sql import typed_times

_FIELDS = {
    "quarter": lambda time: (time.month + 2) // 3,
    "week": lambda time: time.isocalendar().week,
    "isoyear": lambda time: time.isocalendar().year,
    "dayofyear": lambda time: time.timetuple().tm_yday,
}


def _in_duckdb(a, sql):
    return sql if a.dtype in ("date", "ts_ms", "ts_us") else None


def _of_local_time(g, name, dtype, read):
    a = g.arg("time")
    function = strict(lambda x: read(oracle.local(x, a.dtype)))
    return g.apply(name, dtype, function, [a], sql=_in_duckdb(a, name + "({0})"))


def _days(day):
    return (day - EPOCH.date()).days


@entry(_FIELDS, "number", weight=0.4)
def _(g, name, kind):
    return _of_local_time(g, name, "i64", _FIELDS[name])


@entry("dayname monthname", "str", weight=0.4)
def _(g, name, kind):
    return _of_local_time(g, name, kind, lambda t: t.strftime("%A" if name == "dayname" else "%B"))


@entry("last_day", "time", weight=0.4)
def _(g, name, kind):
    def last(time):
        return _days(time.date().replace(day=calendar.monthrange(time.year, time.month)[1]))

    return _of_local_time(g, name, "date", last)


def _any_time(g):
    return g.draw.choice([lambda g: g.arg("time"), durations.lengths, durations.times_of_day])(g)


@entry("millisecond microsecond nanosecond", "number", weight=0.6)
def _(g, name, kind):
    a, size = _any_time(g), {"mil": 10**6, "mic": 1000, "nan": 1}[name[:3]]

    def read(ticks):
        sign = -1 if ticks < 0 and a.dtype.startswith("dur") else 1
        return sign * (sign * ticks * tick(a.dtype) % 10**9 // size)

    return g.apply(name, "i64", strict(read), [a])


@entry("epoch", "number", weight=0.5)
def _(g, name, kind):
    a = _any_time(g)
    size, per_second = max(1, tick(a.dtype) // 10**9), max(1, 10**9 // tick(a.dtype))
    return g.apply(name, "f64", strict(lambda x: float(x * size) / per_second), [a])


@entry("epoch_us epoch_ns", "number", weight=0.4)
def _(g, name, kind):
    a = g.arg("time")
    count = strict(lambda x: oracle.fit(x * tick(a.dtype) // NANOS[name[-2:]], "i64"))
    return g.apply(name, "i64", count, [a], sql=_in_duckdb(a, name + "({0})"))


def _within(g, name, low, high):
    """Return a column of integers in a range, with a few just outside it."""
    return g.given(
        name, "i64", lambda: g.draw.choice([*range(low, high + 1)] * 2 + [low - 1, high + 1])
    )


def _seconds(g):
    return g.given("seconds", "f64", lambda: g.draw.choice([g.draw.uniform(-1, 61), 0.0, 59.0]))


@entry("from_epoch to_timestamp", "time", weight=0.5)
def _(g, name, kind):
    a, unit = g.draw.choice([_seconds(g), g.column("i32")]), g.draw.choice(list(NANOS))
    if name == "to_timestamp":
        micros = strict(lambda x: round(x * 10**6))
        return g.apply(name, "ts_us[UTC]", micros, [a], sql="to_timestamp({0})")
    own = durations.finer(unit, "us") if a.dtype == "f64" else unit
    return g.apply(
        name, f"ts_{own}", strict(lambda x: round(x * (NANOS[unit] // NANOS[own]))), [a], unit
    )


def _make_date(year, month, day):
    try:
        return _days(date(year, month, day))
    except ValueError:
        return FAILED


def _make_time(hour, minute, second):
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
        return FAILED
    return (3600 * hour + 60 * minute + int(second)) * 10**6 + math.floor(second % 1 * 1e6 + 0.5)


def _make_timestamp(*fields):
    days, micros = _make_date(*fields[:3]), _make_time(*fields[3:])
    return FAILED if FAILED in (days, micros) else days * 86_400 * 10**6 + micros


@entry("make_date make_timestamp", "time", weight=0.5)
def _(g, name, kind):
    args = [_within(g, *each) for each in (("year", 1999, 2101), ("month", 1, 12), ("day", 1, 31))]
    if name == "make_date":
        return g.apply(name, "date", strict(_make_date), args, sql="make_date({0}, {1}, {2})")
    args += _within(g, "hour", 0, 23), _within(g, "minute", 0, 59), _seconds(g)
    sql = "make_timestamp({0}, {1}, {2}, {3}, {4}, {5})"
    return g.apply(name, "ts_us", strict(_make_timestamp), args, sql=sql)


@entry("make_time", "str", weight=0.5)
def _(g, name, kind):
    args = [_within(g, "hour", 0, 23), _within(g, "minute", 0, 59), _seconds(g)]
    a = g.apply(name, "time_us", strict(_make_time), args, sql="make_time({0}, {1}, {2})")
    text = strict(lambda x: durations.written(1000 * x))
    return g.apply("cast", kind, text, [a], kind, sql="{0}::TEXT")


@entry("time_bucket sql_time_bucket", "time")
def _(g, name, kind):
    a = g.column(g.draw.choice(["date", "ts_s", "ts_us", "ts_ns", "ts_ms[Europe/Paris]"]))
    months, minutes = g.draw.choice([(0, 15), (0, 1440), (0, 10_080), (1, 0), (5, 0), (24, 0)])
    is_local = name == "time_bucket" or "[" not in a.dtype

    def start(ticks):
        time = oracle.local(ticks, a.dtype if is_local else "ts_ms")
        if months:
            year, month = divmod((12 * (time.year - 2000) + time.month - 1) // months * months, 12)
            first = datetime(2000 + year, month + 1, 1, tzinfo=time.tzinfo)
        else:
            elapsed = (time.replace(tzinfo=None) - datetime(2000, 1, 3)) % timedelta(
                minutes=minutes
            )
            first = (time - elapsed).replace(fold=time.fold if minutes < 60 else 0)
        return (first - EPOCH) // timedelta(seconds=1) * 10**9 // tick(a.dtype)

    def build(time):
        width = fn.interval(months) if months else timedelta(minutes=minutes)
        if name == "time_bucket":
            return fn.time_bucket(time, width)
        return typed_times.sql_time_bucket(time, width, None, None)

    sql = _in_duckdb(a, f"time_bucket(INTERVAL '{months} months {minutes} minutes', {{0}})")
    return g.apply(name, a.dtype, strict(start), [a], build=build, sql=sql)


def _relocated(ticks, dtype, zone):
    """Return the ticks of the same local time in another zone, where it is the later of two."""
    time = oracle.local(ticks, dtype)
    walls = (time.replace(tzinfo=ZoneInfo(zone or "UTC"), fold=fold) for fold in (0, 1))
    shift = time.utcoffset() - min(wall.utcoffset() for wall in walls)
    return oracle.fit(ticks + shift // timedelta(seconds=1) * 10**9 // tick(dtype), "i64")


@entry("convert_time_zone replace_time_zone sql_at_time_zone", "time", weight=0.6)
def _(g, name, kind):
    a = g.column(g.draw.choice(["ts_s", "ts_ns", "ts_ms[Europe/Paris]", "ts_us[Asia/Kathmandu]"]))
    zone, plain = g.draw.choice(["Europe/Paris", "Asia/Kathmandu"]), f"ts_{unit_of(a.dtype)}"
    dtype, source, target = f"{plain}[{zone}]", a.dtype, zone
    if name == "convert_time_zone" or (name == "replace_time_zone" and dtype == a.dtype):
        return g.apply(name, dtype, lambda x: x, [a], zone)
    if name == "sql_at_time_zone":
        dtype, source, target = (
            (plain, dtype, None) if "[" in source else (f"{plain}[UTC]", source, zone)
        )
    return g.apply(name, dtype, strict(lambda x: _relocated(x, source, target)), [a], zone)


@entry("now", "bool", weight=0.2)
def _(g, name, kind):
    """The time is not known in advance, but it is the same wherever it appears."""
    a = durations.length_column(g)
    is_later = strict(lambda x: x > 0)
    return g.apply(name, kind, is_later, [a], build=lambda length: fn.now() + length > fn.now())


@entry("sql_finite", "time", weight=0.2)
def _(g, name, kind):
    a = durations.times_of_day(g)
    return g.apply(name, f"ts_{unit_of(a.dtype)}", lambda x: x, [a], True)


@entry("sql_infinity_as_float", "number", weight=0.2)
def _(g, name, kind):
    return g.apply(name, "f64", strict(lambda _: 0.0), [g.column("time")])
