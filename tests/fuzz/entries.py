"""For each function of the catalog: how to call it, and what it gives in Python and in DuckDB."""

import hashlib
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from tests import oracle
from tests.fuzz import patterns, values
from tests.oracle import FAILED, FLOATS, INTEGERS, strict
from turbine import functions as fn

ORDERED = ("number", "str", "time")
ANY = (*ORDERED, "bool")


class Entry(NamedTuple):
    name: str
    make: Callable  # of the grower, the name, and the kind that is wanted
    kinds: tuple
    weight: float
    is_exact: bool  # or else nothing may be computed from it


ENTRIES = {}


def entry(names, *kinds, weight=1, is_exact=True):
    def register(make):
        for name in names.split() if isinstance(names, str) else names:
            ENTRIES[name] = Entry(name, make, kinds, weight, is_exact)

    return register


def quoted(text):
    return f"decode(unhex('{text.encode().hex()}'))"


def typed(function, dtype):
    """With each argument converted first, where numbers meet in a common type."""
    convert = strict(lambda x: oracle.fit(x, dtype) if dtype in INTEGERS + FLOATS else x)
    return lambda *args: function(*map(convert, args))


# Numbers

ARITHMETIC = {
    "add": (operator.add, "{0} + {1}"),
    "subtract": (operator.sub, "{0} - {1}"),
    "multiply": (operator.mul, "{0} * {1}"),
    "modulo": (oracle.modulo, None),
    "remainder": (oracle.remainder, "{0} % {1}"),
    "floor_divide": (oracle.floor_divide, None),
}


@entry(ARITHMETIC, "number", weight=1.5)
def _(g, name, kind):
    (function, sql), (a, b, dtype) = ARITHMETIC[name], g.pair(kind)
    sql = sql if a.dtype == b.dtype else None
    return g.apply(name, dtype, oracle.promoted(function, dtype), [a, b], sql=sql)


@entry("min2 max2", *ORDERED)
def _(g, name, kind):
    a, b, dtype = g.pair(kind)
    pick = strict(oracle.propagating_nan(min if name == "min2" else max))
    sql = {"min2": "least({0}, {1})", "max2": "greatest({0}, {1})"}[name]
    return g.apply(name, dtype, typed(pick, dtype), [a, b], sql=sql if a.dtype == b.dtype else None)


@entry("clip", "number")
def _(g, name, kind):
    a = g.arg(kind)
    least, most = map(oracle.propagating_nan, (min, max))
    clip = strict(lambda x, low, high: least(most(x, low), high))
    trees = [a, g.column(a.dtype), g.column(a.dtype)]
    return g.apply(name, a.dtype, clip, trees, sql="least(greatest({0}, {1}), {2})")


@entry("divide divide_or_null divide_or_zero", "number")
def _(g, name, kind):
    a, b, dtype = g.pair(kind)
    at_zero = {"divide": FAILED, "divide_or_null": None, "divide_or_zero": 0.0}[name]
    catches, dtype = dtype in INTEGERS or name != "divide", dtype if dtype in FLOATS else "f64"
    quotient = oracle.promoted(oracle.ieee_divide, dtype)
    divide = strict(lambda x, y: at_zero if catches and y == 0 else quotient(x, y))
    sql = "{0}::DOUBLE / {1}::DOUBLE" if name == "divide" and dtype == "f64" else None
    return g.apply(name, dtype, divide, [a, b], sql=sql)


UNARY = {
    "negate": (operator.neg, "0 - {0}"),
    "abs": (abs, "abs({0})"),
    "sign": (oracle.sign, "sign({0})"),
    "floor": (oracle.to_whole(math.floor), None),
    "ceil": (oracle.to_whole(math.ceil), None),
}


@entry(UNARY, "number")
def _(g, name, kind):
    (function, sql), a = UNARY[name], g.arg(kind)
    return g.apply(name, a.dtype, oracle.promoted(function, a.dtype), [a], sql=sql)


@entry("round", "number")
def _(g, name, kind):
    a, digits, ties = g.arg(kind), g.draw.choice([0, 0, -1, 2]), g.draw.choice(["even", "away"])
    rounded = oracle.promoted(lambda x: oracle.rounded(x, digits, ties), a.dtype)
    sql = "round({0})" if (digits, ties) == (0, "away") else None
    return g.apply(name, a.dtype, rounded, [a], digits, ties=ties, sql=sql)


@entry("sqrt exp log log10 log2", "number", is_exact=False, weight=0.5)
def _(g, name, kind):
    a = g.arg(kind)
    dtype = "f32" if a.dtype == "f32" else "f64"
    function = oracle.promoted(oracle.ieee(name), dtype)
    sql = f"try({'ln' if name == 'log' else name}({{0}}))" if dtype == "f64" else None
    return g.apply(name, dtype, function, [a], sql=sql)


@entry("pow", "number", is_exact=False)
def _(g, name, kind):
    a, b, dtype = g.pair(kind)
    return g.apply(name, dtype, oracle.promoted(oracle.power, dtype), [a, b])


# Predicates and conditions

COMPARISONS = dict(
    zip(
        ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"],
        zip(oracle.COMPARISONS, ["=", "<>", "<", "<=", ">", ">="], strict=True),
        strict=True,
    )
)


@entry(COMPARISONS, "bool")
def _(g, name, kind):
    (test, symbol), (a, b, _) = COMPARISONS[name], g.pair("number", *ORDERED)
    sql = f"{{0}} {symbol} {{1}}" if a.dtype == b.dtype else None
    return g.apply(name, kind, strict(test), [a, b], sql=sql)


@entry("between", "bool")
def _(g, name, kind):
    a = g.arg(*ORDERED)
    trees = [a, g.column(a.dtype), g.column(a.dtype)]
    test = strict(lambda x, low, high: low <= x <= high)
    return g.apply(name, kind, test, trees, sql="{0} BETWEEN {1} AND {2}")


@entry("is_in", "bool", weight=2)
def _(g, name, kind):
    a = g.arg("number", "str", "str")
    known = [value for value in a.values if value not in (None, FAILED) and value == value]
    members = g.draw.sample(known, min(len(known), g.draw.choice([1, 3, 40])))
    members += [""] if a.dtype == "str" else g.draw.choice([[0, 2.5, -3], list(range(40))])
    members += [None] * (g.draw.random() < 0.2)
    test = strict(lambda x: x in members or (None if None in members else False))
    return g.apply(name, kind, test, [a], members)


@entry("is_finite is_nan", "bool", weight=0.5)
def _(g, name, kind):
    name_there = name.replace("_", "")
    test, sql = strict(getattr(math, name_there)), f"{name_there}({{0}}::DOUBLE)"
    return g.apply(name, kind, test, [g.arg("number")], sql=sql)


@entry("is_null is_not_null", "bool")
def _(g, name, kind):
    def test(x):
        return strict(lambda is_null: is_null == (name == "is_null"))(oracle.is_null(x))

    return g.apply(name, kind, test, [g.arg(*ANY, "list")], sql="{0} " + name.replace("_", " "))


@entry("and_ or_", "bool", weight=2)
def _(g, name, kind):
    join, sql = oracle.connective(name == "or_"), f"{{0}} {name[:-1]} {{1}}"
    return g.apply(name, kind, join, [g.arg(kind), g.arg(kind)], sql=sql)


@entry("not_", "bool")
def _(g, name, kind):
    return g.apply(name, kind, strict(operator.not_), [g.arg(kind)], sql="NOT {0}")


@entry("when", *ANY, weight=3)
def _(g, name, kind):
    a, b, dtype = g.pair(kind)

    def choose(condition, *branches):
        return typed(lambda *values: oracle.when(condition, *values), dtype)(*branches)

    def build(condition, x, y):
        return fn.when(condition).then(x).otherwise(y)

    sql = "if({0}, {1}, {2})" if a.dtype == b.dtype else None
    return g.apply(name, dtype, choose, [g.arg("bool"), a, b], build=build, sql=sql)


@entry("coalesce if_null", *ANY)
def _(g, name, kind):
    a, b, dtype = g.pair(kind)
    sql = "coalesce({0}, {1})" if a.dtype == b.dtype else None
    return g.apply(name, dtype, typed(oracle.coalesce, dtype), [a, b], sql=sql)


@entry("null_if", *ANY)
def _(g, name, kind):
    a = g.arg(kind)
    return g.apply(name, a.dtype, oracle.null_if, [a, g.column(a.dtype)], sql="nullif({0}, {1})")


@entry("cast cast_or_null cast_or_default", *ANY, weight=5)
def _(g, name, kind):
    draw = g.draw
    dtype = draw.choice({"number": INTEGERS + FLOATS * 3, "time": values.TIMES}.get(kind, [kind]))
    if kind == "time":
        a = g.arg("time") if draw.random() < 0.5 else _iso_texts(g)
    elif kind != "str" and draw.random() < 0.5:
        a = g.given(f"numerals_{draw.randrange(2)}", "str", lambda: values.numeral(draw))
    else:
        a = g.arg("number", "number", "bool", "time" if kind == "str" else "str")

    def convert(value):
        return oracle.cast(value, dtype, a.dtype)

    if name == "cast":
        is_alike = (a.dtype in INTEGERS and dtype == "str") or (a.dtype, dtype) == ("str", "f64")
        sql = f"{{0}}::{'TEXT' if dtype == 'str' else 'DOUBLE'}" if is_alike else None
        return g.apply(name, dtype, strict(convert), [a], dtype, sql=sql)
    if name == "cast_or_null":
        return g.apply(name, dtype, oracle.forgiving(convert, None), [a], dtype)
    default = values.maker(draw, dtype)()
    scalar = values.array([default], dtype)[0]
    return g.apply(name, dtype, oracle.forgiving(convert, default), [a], dtype, scalar)


def _iso_texts(g):
    def make():
        dtype = g.draw.choice(values.TIMES)
        text = oracle.cast(values.moment(g.draw, dtype), "str", dtype)
        text = text.replace(" ", g.draw.choice(" T"))
        place = g.draw.choice([n for n, char in enumerate(text[:19]) if char.isdigit() and n > 3])
        other = text[:place] + g.draw.choice("01369x") + text[place + 1 :]
        return other if g.draw.random() < 0.2 else text

    return g.given("iso", "str", make)


# Text


@entry("lower upper", "str", weight=5)
def _(g, name, kind):
    return g.apply(name, kind, strict(getattr(oracle, name)), [g.arg(kind)], sql=name + "({0})")


@entry("length", "number", weight=3)
def _(g, name, kind):
    return g.apply(name, "i32", strict(len), [g.arg("str")], sql="length({0})")


@entry("trim", "str", weight=3)
def _(g, name, kind):
    a = g.arg(kind)
    characters = g.draw.choice([None, patterns.part_of(g.draw, a.values)])
    sql = None if characters is None else f"trim({{0}}, {quoted(characters)})"
    return g.apply(name, kind, strict(lambda x: x.strip(characters)), [a], characters, sql=sql)


@entry("concat", "str", weight=3)
def _(g, name, kind):
    trees = [g.arg("str", "str", *ANY) for _ in range(g.draw.randint(1, 3))]
    sep = g.draw.choice(["", "é, "])

    def join(*parts):
        return sep.join(oracle.cast(x, "str", t.dtype) for x, t in zip(parts, trees, strict=True))

    return g.apply(name, kind, strict(join), trees, sep=sep)


SEARCHES = {"starts_with": str.startswith, "ends_with": str.endswith, "contains": operator.contains}


@entry(SEARCHES, "bool", weight=4)
def _(g, name, kind):
    a = g.arg("str")
    part = patterns.part_of(g.draw, a.values)
    test = strict(lambda x: SEARCHES[name](x, part))
    return g.apply(name, kind, test, [a], part, sql=f"{name}({{0}}, {quoted(part)})")


@entry("substring", "str", weight=4)
def _(g, name, kind):
    start, size = g.draw.randint(-18, 18), g.draw.choice([None, 0, 1, 3, 12, 16, 40])
    sql = f"substring({{0}}, {start + 1}, {9999 if size is None else size})" if start >= 0 else None
    return g.apply(
        name, kind, strict(lambda x: x[start:][:size]), [g.arg(kind)], start, size, sql=sql
    )


@entry("replace", "str", weight=3)
def _(g, name, kind):
    a = g.arg(kind)
    old, new = patterns.part_of(g.draw, a.values), g.draw.choice(["", "é", "\\1", "a longer text"])
    sql = f"replace({{0}}, {quoted(old)}, {quoted(new)})" if old else None
    return g.apply(name, kind, strict(lambda x: x.replace(old, new)), [a], old, new, sql=sql)


@entry("split", "list", weight=2)
def _(g, name, kind):
    a = g.arg("str")
    sep, most = patterns.part_of(g.draw, a.values, 1), g.draw.choice([-1, -1, 0, 2])
    sql = f"string_split({{0}}, {quoted(sep)})" if most < 0 else None
    return g.apply(name, kind, strict(lambda x: x.split(sep, most)), [a], sep, most, sql=sql)


@entry("regex_match", "bool", weight=12)
def _(g, name, kind):
    a = g.arg("str")
    ours, pythons = patterns.regex(g.draw, a.values)
    test, sql = strict(lambda x: bool(pythons.search(x))), f"regexp_matches({{0}}, {quoted(ours)})"
    return g.apply(name, kind, test, [a], ours, sql=sql)


@entry("regex_extract", "str", weight=3)
def _(g, name, kind):
    a = g.arg(kind)
    ours, pythons = patterns.regex(g.draw, a.values, "part")
    extract = strict(lambda x: (match := pythons.search(x)) and match["part"])
    return g.apply(name, kind, extract, [a], ours, "part")


@entry("regex_replace", "str", weight=3)
def _(g, name, kind):
    a = g.arg(kind)
    (ours, pythons), new = patterns.regex(g.draw, a.values), g.draw.choice(["", "é", r"<\0>"])
    replace = strict(lambda x: oracle.regex_replace(x, pythons, new))
    sql = f"regexp_replace({{0}}, {quoted(ours)}, {quoted(new)}, 'g')"
    return g.apply(name, kind, replace, [a], ours, new, sql=sql)


def _hashed(g, name, dtype, digest):
    a = g.arg("str", "str", "str", "binary", *ANY)

    def compute(x):
        return digest(x if a.dtype == "binary" else oracle.cast(x, "str", a.dtype).encode())

    sql = name + "({0})" if a.dtype == dtype == "str" else None
    return g.apply(name, dtype, strict(compute), [a], sql=sql)


@entry("md5 sha256", "str", weight=2)
def _(g, name, kind):
    return _hashed(g, name, kind, lambda data: hashlib.new(name, data).hexdigest())


@entry("hash64", "number", weight=2)
def _(g, name, kind):
    def digest(data):
        return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)

    return _hashed(g, name, "i64", digest)


# Nested values


@entry("field", "number", "str")
def _(g, name, kind):
    field, dtype = ("s", "str") if kind == "str" else ("n", "i64")
    read = strict(operator.itemgetter(field))
    return g.apply(name, dtype, read, [g.column("struct")], field, sql="{0}." + field)


@entry("list_get", "str", weight=2)
def _(g, name, kind):
    index = g.draw.randint(-3, 3)
    get = strict(lambda items: items[index] if -len(items) <= index < len(items) else None)
    return g.apply(name, kind, get, [g.arg("list")], index, sql=f"{{0}}[{index + (index >= 0)}]")


@entry("list_length", "number")
def _(g, name, kind):
    return g.apply(name, "i32", strict(len), [g.arg("list")], sql="len({0})")


# Time


def _unzoned(tree, sql):
    return sql if tree.dtype in ("ts_ms", "ts_us") else None


@entry("year month day hour minute second weekday", "number", weight=0.4)
def _(g, name, kind):
    a = g.arg("time")

    def read(ticks):
        time = oracle.local(ticks, a.dtype)
        return time.weekday() if name == "weekday" else getattr(time, name)

    sql = "isodow({0}) - 1" if name == "weekday" else name + "({0})"
    return g.apply(name, "i64", strict(read), [a], sql=_unzoned(a, sql))


@entry("epoch_ms", "number")
def _(g, name, kind):
    a = g.arg("time")
    return g.apply(name, "i64", strict(lambda x: x * oracle.tick(a.dtype) // 10**6), [a])


@entry("date_trunc", "time")
def _(g, name, kind):
    a, unit = g.arg(kind), g.draw.choice(oracle.PERIODS)
    start = strict(lambda x: oracle.truncated(x, a.dtype, unit))
    return g.apply(name, a.dtype, start, [a], unit, sql=_unzoned(a, f"date_trunc('{unit}', {{0}})"))


@entry("date_add", "time")
def _(g, name, kind):
    a, ms = g.arg(kind), g.column(g.draw.choice(["i8", "i32"]))
    dtype = "ts_ms" if a.dtype == "date" else a.dtype.replace("ts_s", "ts_ms")
    add = strict(lambda x, y: (x * oracle.tick(a.dtype) + y * 10**6) // oracle.tick(dtype))
    return g.apply(name, dtype, add, [a, ms], sql=_unzoned(a, "{0} + to_milliseconds({1})"))


@entry("date_diff", "number")
def _(g, name, kind):
    a, b, dtype = g.pair("time")
    unit = g.draw.choice(["s", "ms", "us"])

    def difference(x, y):
        return abs(x - y) * oracle.tick(dtype) // oracle.tick(f"ts_{unit}") * (1 if x > y else -1)

    return g.apply(name, "i64", strict(difference), [a, b], unit)


@entry("format_ts", "str", weight=4)
def _(g, name, kind):
    a, fmt = g.arg("time"), patterns.format_to_write(g.draw)
    return g.apply(name, kind, strict(lambda x: oracle.local(x, a.dtype).strftime(fmt)), [a], fmt)


@entry("parse_ts parse_ts_or_null", "time", weight=2)
def _(g, name, kind):
    fmt, unit = patterns.format_to_read(g.draw), g.draw.choice(["s", "ms", "us"])

    def make():
        dtype = g.draw.choice(values.TIMES)
        text = oracle.local(values.moment(g.draw, dtype), dtype).strftime(fmt)
        # The year keeps its first digits, and Python's versions differ over what an offset is.
        start, end = 3 if fmt[0] == "[" else 2, len(text) - 5 * ("%z" in fmt)
        if g.draw.random() < 0.2 and "%f" not in fmt:
            return text[:start] + values.damaged(g.draw, text[start:end], "0139 -:é") + text[end:]
        return text

    def parse(text):
        return oracle.parse_time(text, fmt, f"ts_{unit}")

    a, dtype = g.given(f"times_{fmt}", "str", make), f"ts_{unit}" + "[UTC]" * ("%z" in fmt)
    function = strict(parse) if name == "parse_ts" else oracle.forgiving(parse, None)
    return g.apply(name, dtype, function, [a], fmt, unit)


# What SQL needs besides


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
