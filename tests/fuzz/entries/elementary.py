"""The fuzzer's entries for elementary functions, and for those of bits and factors."""

import math
import operator

import numpy as np

from tests.functions import oracle
from tests.functions.oracle import FAILED, FLOATS, strict
from tests.fuzz.entries.registry import entry


def extended(function):
    """Wrap a function of NumPy so that it works in extended precision, and never warns."""

    def apply(*args):
        with np.errstate(all="ignore"):
            return float(function(*map(np.longdouble, args)))

    return apply


def float_type(dtype):
    return dtype if dtype in FLOATS else "f64"


ELEMENTARY = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "cot": lambda x: 1 / np.tan(x),
}


@entry(ELEMENTARY, "number", is_exact=False, weight=0.2)
def _(g, name, kind):
    a = g.arg(kind)
    dtype = float_type(a.dtype)
    # The C library's cube root, which DuckDB calls, may be off by several units.
    sql = f"{name}({{0}})" if dtype == "f64" and name != "cbrt" else None
    return g.apply(name, dtype, oracle.promoted(extended(ELEMENTARY[name]), dtype), [a], sql=sql)


@entry("degrees radians", "number", weight=0.2)
def _(g, name, kind):
    a = g.arg(kind)
    dtype = float_type(a.dtype)
    sql = f"{name}({{0}})" if dtype == "f64" else None
    return g.apply(name, dtype, oracle.promoted(getattr(math, name), dtype), [a], sql=sql)


def _of_two_floats(g, name, function):
    a, b, common = g.pair("number")
    dtype = float_type(common)
    in_floats = oracle.promoted(function, dtype)
    convert = strict(lambda x: oracle.fit(x, common))
    sql = f"{name}({{0}}, {{1}})" if a.dtype == b.dtype == "f64" else None
    return g.apply(name, dtype, lambda x, y: in_floats(convert(x), convert(y)), [a, b], sql=sql)


@entry("atan2", "number", is_exact=False, weight=0.3)
def _(g, name, kind):
    return _of_two_floats(g, name, math.atan2)


@entry("nextafter", "number", weight=0.2)
def _(g, name, kind):
    a = g.column(g.draw.choice(FLOATS))
    scalar = np.float32 if a.dtype == "f32" else np.float64
    following = strict(lambda x, y: float(np.nextafter(scalar(x), scalar(y))))
    return g.apply(name, a.dtype, following, [a, g.column(a.dtype)], sql="nextafter({0}, {1})")


@entry("signbit", "bool", weight=0.2)
def _(g, name, kind):
    """The argument is a column, because the sign of a computed NaN is up to the CPU."""
    test = strict(lambda x: math.copysign(1, x) < 0)
    return g.apply(name, kind, test, [g.column("number")], sql="signbit({0}::DOUBLE)")


@entry("trunc", "number", weight=0.5)
def _(g, name, kind):
    a, digits = g.arg(kind), g.draw.choice([0, 0, -1, -3, 2])
    whole, scale = oracle.to_whole(math.trunc), 10 ** abs(digits)

    def truncated(x):
        if isinstance(x, int):
            return x - oracle.remainder(x, scale) if digits < 0 else x
        result = whole(x / scale) * scale if digits < 0 else whole(x * scale) / scale
        return result if math.isfinite(result) else x

    sql = f"trunc({{0}}, {digits})"
    return g.apply(name, a.dtype, oracle.promoted(truncated, a.dtype), [a], digits, sql=sql)


@entry("gamma lgamma", "number", is_exact=False, weight=0.1)
def _(g, name, kind):
    """Python's own are less accurate than the tolerance, so these are checked at whole numbers."""
    a = g.given("counts", "i64", lambda: g.draw.randint(1, 22))
    finish = float if name == "gamma" else math.log
    function = strict(lambda n: finish(math.factorial(n - 1)))
    return g.apply(name, "f64", function, [a], sql=f"{name}({{0}})")


@entry("factorial", "number", "integer", weight=0.2)
def _(g, name, kind):
    function = strict(lambda n: math.factorial(n) if 0 <= n <= 20 else FAILED)
    return g.apply(name, "i64", function, [integer(g)], sql="factorial({0}::INT)::BIGINT")


def integer(g):
    a = g.arg("number", "integer")
    return g.column("integer") if a.dtype in FLOATS else a


@entry("gcd lcm", "number", "integer", weight=0.3)
def _(g, name, kind):
    function = oracle.promoted(getattr(math, name), "i64")
    sql = f"{name}({{0}}::HUGEINT, {{1}}::HUGEINT)::BIGINT"
    return g.apply(name, "i64", function, [integer(g), integer(g)], sql=sql)


@entry("bit_count", "number", "integer", weight=0.3)
def _(g, name, kind):
    a = integer(g)
    count = strict(lambda x: (x % 2 ** oracle.bits(a.dtype)).bit_count())
    return g.apply(name, "i8", count, [a], sql="bit_count({0})")


@entry("xor", "number", "integer", "bool", weight=0.8)
def _(g, name, kind):
    """This is also the entry for `&`, `|` and `~` on integers."""
    if kind == "bool":
        return g.apply(name, kind, strict(operator.xor), [g.arg(kind), g.arg(kind)])
    a, b, name = integer(g), integer(g), g.draw.choice(["and_", "or_", "xor", "not_"])
    if name == "not_":
        all_ones = -1 if a.dtype[0] == "i" else oracle.limits(a.dtype)[1]
        return g.apply(name, a.dtype, strict(lambda x: x ^ all_ones), [a], sql="~{0}")
    if name == "and_" and "u64" in (a.dtype, b.dtype):
        return g.apply(name, "u64", strict(operator.and_), [a, b])
    dtype = oracle.common(a.dtype, b.dtype)
    sql = {"and_": "{0} & {1}", "or_": "{0} | {1}", "xor": "xor({0}, {1})"}[name]
    function = oracle.promoted(getattr(operator, name), dtype)
    return g.apply(name, dtype, function, [a, b], sql=sql if a.dtype == b.dtype else None)


@entry("shift_left shift_right", "number", "integer", weight=0.4)
def _(g, name, kind):
    a, shift = integer(g), operator.lshift if name == "shift_left" else operator.rshift

    def shifted(x, count):
        return FAILED if count < 0 else oracle.fit(shift(x, min(count, 64)), a.dtype)

    return g.apply(name, a.dtype, strict(shifted), [a, integer(g)])


@entry("sql_shift_left sql_shift_right", "number", "integer", weight=0.3)
def _(g, name, kind):
    a = integer(g)

    def left(x, count):
        return FAILED if min(x, count) < 0 else oracle.fit(x << min(count, 64), a.dtype)

    def right(x, count):
        return x >> count if 0 <= count < oracle.bits(a.dtype) else 0

    function, sql = (left, "{0} << {1}") if name == "sql_shift_left" else (right, "{0} >> {1}")
    trees = [a, g.column(a.dtype)]
    return g.apply(name, a.dtype, strict(function), trees, sql=sql)


@entry("sql_condition", "bool", weight=0.1)
def _(g, name, kind):
    return g.apply(name, kind, lambda x: x, [g.arg(kind)])


@entry("sql_integer", "number", weight=0.1)
def _(g, name, kind):
    a = integer(g)
    return g.apply(name, a.dtype, lambda x: x, [a])
