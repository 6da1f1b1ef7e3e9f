"""The fuzzer's entries for the functions that SQL adds to the catalog."""

import math
import re

from tests.functions import oracle
from tests.functions.oracle import FAILED, FLOATS, INTEGERS, strict
from tests.fuzz import values
from tests.fuzz.entries.registry import entry
from turbine import functions as fn
from turbine.sql import typed


@entry("sql_divide", "number", weight=0.5)
def _(g, name, kind):
    a, b, dtype = g.pair(kind)

    def divide(x, y):
        if dtype in FLOATS:
            return oracle.ieee_divide(x, y)
        return (x - oracle.remainder(x, y)) // y if y else FAILED

    sql = "{0} // {1}" if a.dtype == b.dtype in INTEGERS else None
    return g.apply(name, dtype, oracle.promoted(divide, dtype), [a, b], sql=sql)


@entry("sql_cast", "number", weight=0.5)
def _(g, name, kind):
    dtype, forgives = g.draw.choice(INTEGERS), g.draw.random() < 0.5

    def convert(x):
        return oracle.cast(oracle.to_whole(round)(x), dtype)

    function = oracle.forgiving(convert, None) if forgives else strict(convert)
    sql = "{0}::BIGINT" if dtype == "i64" and not forgives else None
    return g.apply(name, dtype, function, [g.arg(kind)], dtype, forgives, sql=sql)


@entry("sql_drop_last", "str")
def _(g, name, kind):
    count = g.draw.randint(1, 18)
    sql = f"left({{0}}, -{count})"
    return g.apply(name, kind, strict(lambda x: x[:-count]), [g.arg(kind)], count, sql=sql)


@entry("sql_epoch_ms", "time", weight=0.3)
def _(g, name, kind):
    return g.apply(name, "ts_ms", lambda x: x, [g.column("i32")], sql="epoch_ms({0}::BIGINT)")


@entry("sql_finite_time sql_keep_infinite", "time", weight=0.3)
def _(g, name, kind):
    """The fuzzer makes no infinite times; tests/sql has those."""
    a = g.column(g.draw.choice(["date", "ts_ms", "ts_us"]))
    return g.apply(name, a.dtype, lambda x, *_: x, [a] if name == "sql_finite_time" else [a, a])


@entry("sql_zoned_as_text", "str", weight=0.3)
def _(g, name, kind):
    a = g.column(g.draw.choice([dtype for dtype in values.TIMES if "[" in dtype]))

    def write(ticks):
        return re.sub(r"([+-]\d\d):00$", r"\1", oracle.cast(ticks, "str", a.dtype))

    return g.apply(name, kind, strict(write), [a])


@entry("sql_nan_last", "number", weight=0.3)
def _(g, name, kind):
    def least(x, y):
        return min(x, y, key=lambda value: (math.isnan(value), value))

    def build(a, b):
        return typed.sql_nan_last(fn.min2(a, b), a, b)

    return g.apply(name, "f64", strict(least), [g.column("f64"), g.column("f64")], build=build)


@entry("sql_in_microseconds", "time", weight=0.1)
def _(g, name, kind):
    return g.apply(name, "ts_us", strict(lambda ms: 1000 * ms), [g.column("ts_ms")])
