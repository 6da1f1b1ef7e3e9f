"""The fuzzer's entries for text, hashes and nested values."""

import operator

from tests.functions import oracle
from tests.functions.oracle import strict
from tests.fuzz import patterns
from tests.fuzz.entries.registry import ANY, entry, quoted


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
