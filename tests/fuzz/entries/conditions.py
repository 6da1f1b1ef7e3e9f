"""The fuzzer's entries for predicates, conditions and casts."""

import math
import operator

from tests.functions import oracle
from tests.functions.oracle import FAILED, FLOATS, INTEGERS, strict
from tests.fuzz import values
from tests.fuzz.entries.registry import ANY, ORDERED, entry, typed
from turbine import functions as fn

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


@entry("try_", *ANY)
def _(g, name, kind):
    a = g.arg(kind)
    return g.apply(name, a.dtype, lambda x: None if x is FAILED else x, [a])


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

    is_alike = (a.dtype in INTEGERS and dtype == "str") or (a.dtype, dtype) == ("str", "f64")
    sql = f"{{0}}::{'TEXT' if dtype == 'str' else 'DOUBLE'}" if is_alike else None
    return apply_cast(g, name, a, dtype, convert, sql)


def apply_cast(g, name, a, dtype, convert, sql):
    """Apply one of the three casts. `convert` gives a row's result, and `sql` is for `cast`."""
    if name == "cast":
        return g.apply(name, dtype, strict(convert), [a], dtype, sql=sql)
    if name == "cast_or_null":
        return g.apply(name, dtype, oracle.forgiving(convert, None), [a], dtype)
    default = values.maker(g.draw, dtype)()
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
