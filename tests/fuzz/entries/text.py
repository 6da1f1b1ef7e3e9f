"""The fuzzer's entries for text."""

import operator

from tests.functions import oracle
from tests.functions.oracle import FAILED, strict
from tests.fuzz import patterns
from tests.fuzz.entries.registry import ANY, entry, quoted
from turbine import functions as fn


@entry("lower upper", "str", weight=5)
def _(g, name, kind):
    return g.apply(name, kind, strict(getattr(oracle, name)), [g.arg(kind)], sql=name + "({0})")


@entry("length", "number", weight=3)
def _(g, name, kind):
    return g.apply(name, "i32", strict(len), [g.arg("str")], sql="length({0})")


def text_argument(g, a, least=0):
    """Return a constant part of some row of `a`, or a column that often has such parts."""
    if g.draw.random() < 0.6:
        part = patterns.part_of(g.draw, a.values, least)
        return g.constant(part, "str")
    if g.draw.random() < 0.5:
        return g.arg("str")
    start, size = g.draw.choice([0, 0, 1, -2]), g.draw.choice([1, 2, 3, 70])
    return g.apply("substring", "str", strict(lambda x: x[start:][:size]), [a], start, size)


def integer_argument(g, *constants):
    """Return one of some constants, or a column of small integers."""
    if g.draw.random() < 0.6:
        number = g.draw.choice(constants)
        return g.constant(number, "i64")
    return g.column("i8")


@entry("trim ltrim rtrim", "str", weight=2)
def _(g, name, kind):
    a, strip = g.arg(kind), getattr(str, name.replace("trim", "strip"))
    if g.draw.random() < 0.4:
        return g.apply(name, kind, strict(strip), [a])
    return g.apply(name, kind, strict(strip), [a, text_argument(g, a)], sql=name + "({0}, {1})")


@entry("concat", "str", weight=3)
def _(g, name, kind):
    trees = [g.arg("str", "str", *ANY) for _ in range(g.draw.randint(1, 3))]
    sep = g.draw.choice(["", "é, ", None])
    sep = g.column("str") if sep is None else g.constant(sep, "str")

    def join(sep, *parts):
        return sep.join(oracle.cast(x, "str", t.dtype) for x, t in zip(parts, trees, strict=True))

    return g.apply(
        name, kind, strict(join), [sep, *trees], build=lambda sep, *args: fn.concat(*args, sep=sep)
    )


SEARCHES = {"starts_with": str.startswith, "ends_with": str.endswith, "contains": operator.contains}


@entry(SEARCHES, "bool", weight=4)
def _(g, name, kind):
    a = g.arg("str")
    trees = [a, text_argument(g, a)]
    return g.apply(name, kind, strict(SEARCHES[name]), trees, sql=name + "({0}, {1})")


# The fuzzer's texts have no grapheme of several code points; tests/sql has those.
@entry("substring", "str", weight=4)
@entry("substring_grapheme", "str", weight=0.3)
def _(g, name, kind):
    trees = [g.arg(kind), integer_argument(g, *range(-18, 19))]
    if g.draw.random() < 0.85:
        trees.append(integer_argument(g, 0, 1, 3, 12, 16, 40))

    def cut(x, start, size=None):
        return FAILED if size and size < 0 else x[start:][:size]

    return g.apply(name, kind, strict(cut), trees)


@entry("replace", "str", weight=3)
def _(g, name, kind):
    a, new = g.arg(kind), g.draw.choice(["", "é", "\\1", "a longer text", None])
    if new is None:  # a short column, so that nested calls do not make huge texts
        new = g.apply("left", kind, strict(lambda x: x[:5]), [g.column(kind)], 5)
    else:
        new = g.constant(new, kind)
    old = text_argument(g, a)
    sql = None if "" in old.values else "replace({0}, {1}, {2})"
    return g.apply(name, kind, strict(str.replace), [a, old, new], sql=sql)


@entry("split", "list", weight=2)
def _(g, name, kind):
    a, most = g.arg("str"), g.draw.choice([-1, -1, 0, 2])
    split = strict(lambda x, sep: x.split(sep, most) if sep else FAILED)
    return g.apply(name, kind, split, [a, text_argument(g, a, 1)], most)


@entry("sql_split", "list", weight=0.5)
def _(g, name, kind):
    split = strict(lambda x, sep: x.split(sep) if sep else list(x))
    return g.apply(name, kind, split, [g.arg("str"), g.arg("str")])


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
    group = g.draw.choice(["part", g.draw.randint(0, pythons.groups)])
    extract = strict(lambda x: (match := pythons.search(x)) and match[group])
    flags = "i" * ours.startswith("(?i)")
    return g.apply(name, kind, extract, [a], ours.removeprefix("(?i)"), group, flags)


@entry("regex_replace", "str", weight=3)
def _(g, name, kind):
    a = g.arg(kind)
    (ours, pythons), new = patterns.regex(g.draw, a.values), g.draw.choice(["", "é", r"<\0>"])
    replace = strict(lambda x: oracle.regex_replace(x, pythons, new))
    sql = f"regexp_replace({{0}}, {quoted(ours)}, {quoted(new)}, 'g')"
    return g.apply(name, kind, replace, [a], ours, new, sql=sql)
