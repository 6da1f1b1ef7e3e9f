"""The fuzzer's entries for durations, times of day and calendar steps.

The operators on times have no entries of their own, so `lengths` mixes them into the arguments.
"""

import calendar
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from tests.functions import oracle
from tests.functions.oracle import FAILED, strict
from tests.fuzz.entries.registry import entry
from turbine import functions as fn
from turbine.sql import typed_times

NANOS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
DAY, EPOCH = 86_400 * 10**9, datetime(1970, 1, 1, tzinfo=UTC)


def unit_of(dtype):
    return dtype.partition("[")[0].partition("_")[2] or "s"


def tick(dtype):
    return DAY if dtype == "date" else NANOS[unit_of(dtype)]


def finer(*units):
    return min(units, key=NANOS.get)


def in_unit(dtype, unit):
    """Return a type of time in another unit. A date becomes a timestamp."""
    return f"ts_{unit}" if dtype == "date" else dtype.replace(f"_{unit_of(dtype)}", f"_{unit}", 1)


def fit(nanos, dtype):
    """Return nanoseconds as the nearest ticks of a type."""
    return oracle.fit(round(Fraction(nanos) / tick(dtype)), "i64")


def exactly(function, dtype, *trees):
    """Wrap a function of nanoseconds. Each operand must fit the result's unit too."""

    def apply(*ticks):
        nanos = [x * tick(tree.dtype) for x, tree in zip(ticks, trees, strict=True)]
        fits = all(fit(x, dtype) is not FAILED for x in nanos)
        return fit(function(*nanos), dtype) if fits else FAILED

    return strict(apply)


def steps(g):
    return g.given("steps", "i32", lambda: g.draw.choice([0, 1, -1, g.draw.randint(-99, 99)]))


def length_column(g):
    draw, dtype = g.draw, f"dur_{g.draw.choice(list(NANOS))}"

    def make():
        size = draw.choice([1, 10**9, 3600 * 10**9, DAY]) * draw.randint(-99, 99)
        return (size + draw.choice([0, 0, draw.randrange(10**9)])) // tick(dtype)

    return g.given(f"{dtype}_{draw.randrange(2)}", dtype, make)


def times_of_day(g):
    dtype = f"time_{g.draw.choice(list(NANOS))}"
    a = g.given(
        dtype, dtype, lambda: g.draw.choice([0, DAY - 1, g.draw.randrange(DAY)]) // tick(dtype)
    )
    if g.draw.random() < 0.5:
        return a
    b = length_column(g)
    dtype = in_unit(a.dtype, finer(unit_of(a.dtype), unit_of(b.dtype)))
    wrap = strict(lambda x, y: (x * tick(a.dtype) - y * tick(b.dtype)) % DAY // tick(dtype))
    return g.apply("subtract", dtype, wrap, [a, b])


def lengths(g):
    """Return a tree of durations: a column, or the result of some operator."""
    a, b, n, choice = length_column(g), length_column(g), steps(g), g.draw.randrange(9)
    both, fine = (in_unit(a.dtype, finer(unit_of(a.dtype), u)) for u in (unit_of(b.dtype), "us"))
    if choice == 0:
        start = g.column(g.draw.choice(["ts_s", "ts_us", "ts_ms[Europe/Paris]"]))
        dtype, ends = f"dur_{unit_of(start.dtype)}", [g.column(start.dtype), start]
        return g.apply("subtract", dtype, strict(lambda x, y: x - y), ends)
    if choice == 1:
        return g.apply("add", both, exactly(lambda x, y: x + y, both, a, b), [a, b])
    if choice == 2:
        rest = strict(
            lambda x, y: fit(x * tick(a.dtype) % (y * tick(b.dtype)), both) if y else FAILED
        )
        return g.apply("modulo", both, rest, [a, b])
    if choice == 3:
        return g.apply("multiply", a.dtype, strict(lambda x, y: x * y), [n, a])
    if choice == 4:
        share = strict(lambda x, y: fit(Fraction(x * tick(a.dtype), y), fine) if y else FAILED)
        return g.apply("divide", fine, share, [a, n])
    if choice == 5:
        name, function = g.draw.choice([("abs", abs), ("negate", lambda x: -x)])
        return g.apply(name, a.dtype, strict(function), [a])
    if choice == 6:
        text = g.apply("cast", "str", strict(lambda x: written(x * tick(a.dtype))), [a], "str")
        cut = strict(lambda _, x: int(Fraction(x * tick(a.dtype), tick(b.dtype))))
        return g.apply("cast", b.dtype, cut, [text, a], build=lambda s, _: fn.cast(s, b.dtype))
    return a


def written(nanos):
    sign, (days, rest) = "-" * (nanos < 0), divmod(abs(nanos), DAY)
    seconds, fraction = divmod(rest, 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    clock += f".{fraction:09}".rstrip("0").rstrip(".")
    terms = [f"{sign}{days} day{'s' * (days > 1)}"] * bool(days) + [sign + clock] * bool(rest)
    return " ".join(terms) or clock


@entry("total_seconds total_minutes total_hours total_days", "number")
def _(g, name, kind):
    a, seconds = lengths(g), {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}[name[6:]]
    return g.apply(
        name, "f64", strict(lambda x: float(x) / (seconds * 10**9 // tick(a.dtype))), [a]
    )


@entry("duration", "time", "bool")
def _(g, name, kind):
    unit, own, size = g.draw.choice([("hour", "s", 3600), ("week", "s", 604_800), ("us", "us", 1)])
    b = g.apply(name, f"dur_{own}", strict(lambda x: x * size), [steps(g)], unit)
    if kind == "bool":
        a = lengths(g)
        return g.apply(
            "less", kind, strict(lambda x, y: x * tick(a.dtype) < y * tick(b.dtype)), [a, b]
        )
    a, b = g.arg(kind), g.draw.choice([b, length_column(g)])
    dtype = in_unit(a.dtype, finer(unit_of(a.dtype), unit_of(b.dtype)))
    return g.apply("subtract", dtype, exactly(lambda x, y: x - y, dtype, a, b), [a, b])


def moved(ticks, dtype, months=0, days=0):
    """Return a time after some steps of its own calendar."""
    start = time = oracle.local(ticks, dtype)
    if months:
        year, month = divmod(12 * time.year + time.month - 1 + months, 12)
        day = min(time.day, calendar.monthrange(year, month + 1)[1])
        wall = time.replace(year, month + 1, day)
        time = max(wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1)).astimezone(
            time.tzinfo
        )
    if days:
        walls = [(time + timedelta(days)).replace(fold=fold) for fold in (0, 1)]
        is_repeated = walls[0].utcoffset() > walls[1].utcoffset()
        time = walls[is_repeated and walls[1].utcoffset() >= time.utcoffset()]
    seconds = (time.astimezone(UTC) - start.astimezone(UTC)) // timedelta(seconds=1)
    return oracle.fit(ticks + seconds * 10**9 // tick(dtype), "i64")


@entry("add_months add_days", "time")
def _(g, name, kind):
    a, unit = g.arg(kind), name[4:]
    sql = f"{{0}} + to_{unit}({{1}})" if a.dtype in ("date", "ts_us") else None
    move = strict(lambda x, n: moved(x, a.dtype, **{unit: n}))
    return g.apply(name, a.dtype, move, [a, steps(g)], sql=sql)


@entry("interval sql_add_interval", "time")
def _(g, name, kind):
    a = g.column(g.draw.choice(["ts_us", "ts_us[Asia/Kathmandu]", "ts_ms[Europe/Paris]"]))
    dtype, days, clock = in_unit(a.dtype, "us"), g.draw.randrange(40), timedelta(0, 5400, 1)

    def move(x, months):
        micros, x = 5_400_000_001, x * tick(a.dtype) // 1000
        if months < 0 and "[" in dtype:
            return moved(x + micros, dtype, months, days)
        return moved(x, dtype, months, days) + micros

    def build(time, *months):
        if months:
            return time + fn.interval(*months, days, clock)
        return typed_times.sql_add_interval(time, -3, days, clock)

    if name == "interval":
        return g.apply(name, dtype, strict(move), [a, steps(g)], build=build)
    return g.apply(name, dtype, strict(lambda x: move(x, -3)), [a], build=build)
