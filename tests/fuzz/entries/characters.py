"""The fuzzer's entries for padding, mapping, comparing and printing text, and listing matches."""

import dataclasses
import math
import unicodedata

from tests.functions.oracle import FAILED, FLOATS, strict
from tests.fuzz import duck, patterns
from tests.fuzz.entries.registry import entry, quoted
from tests.fuzz.entries.text import integer_argument, text_argument
from turbine import functions as fn


def as_duckdb(g, name, dtype, sql, trees, *options, fails=lambda *args: False):
    """Return a call whose expected values are DuckDB's, in the rows that are not null or failed."""
    tree = g.apply(
        name, dtype, strict(lambda *args: FAILED if fails(*args) else ...), trees, *options
    )
    rows = [row for row, value in enumerate(tree.values) if value is ...]
    answers = dict(zip(rows, duck.ask(sql, trees, rows, dtype), strict=True))
    return dataclasses.replace(tree, values=[answers.get(n, v) for n, v in enumerate(tree.values)])


def without_marks(text):
    parts = unicodedata.normalize("NFD", text)
    return unicodedata.normalize(
        "NFC", "".join(c for c in parts if unicodedata.category(c)[0] != "M")
    )


NUMBERS = {
    "strlen": ("i64", lambda x: len(x.encode())),
    "length_grapheme": ("i64", len),
    "ascii": ("i32", lambda x: ord(x[0]) if x else 0),
    "unicode": ("i32", lambda x: ord(x[0]) if x else -1),
}
TEXTS = {
    "reverse": lambda x: x[::-1],
    "strip_accents": without_marks,
    "nfc_normalize": lambda x: unicodedata.normalize("NFC", x),
}


@entry(NUMBERS, "number", weight=0.5)
def _(g, name, kind):
    dtype, compute = NUMBERS[name]
    return g.apply(name, dtype, strict(compute), [g.arg("str")])


@entry(TEXTS, "str", weight=0.5)
def _(g, name, kind):
    return g.apply(name, kind, strict(TEXTS[name]), [g.arg(kind)])


@entry("regexp_escape", "str", weight=0.3)
def _(g, name, kind):
    return as_duckdb(g, name, kind, "regexp_escape({0})", [g.arg(kind)])


# It is no other function's argument, as their oracles know only the fuzzer's own characters.
@entry("chr", "str", weight=0.5, is_exact=False)
def _(g, name, kind):
    def character(n):
        return chr(n) if 0 <= n < 0xD800 or 0xE000 <= n < 0x11_0000 else FAILED

    return g.apply(name, kind, strict(character), [g.column("integer")])


@entry("strpos", "number")
def _(g, name, kind):
    a = g.arg("str")
    trees = [a, text_argument(g, a)]
    return g.apply(name, "i64", strict(str.find), trees, sql="strpos({0}, {1}) - 1")


@entry("left right left_grapheme right_grapheme", "str", weight=0.5)
def _(g, name, kind):
    def cut(x, n):
        return x[:n] if name.startswith("left") or n == 0 else x[-n:]

    trees = [g.arg(kind), integer_argument(g, *range(-18, 19), 70)]
    return g.apply(name, kind, strict(cut), trees, sql=name + "({0}, {1})")


@entry("lpad rpad", "str")
def _(g, name, kind):
    def pad(x, width, fill):
        if (missing := width - len(x)) <= 0:
            return x[: max(width, 0)]
        filling = (fill * missing)[:missing]
        return FAILED if not fill else filling + x if name == "lpad" else x + filling

    a = g.arg(kind)
    trees = [a, integer_argument(g, -1, 0, 3, 12, 31, 63, 64, 400), text_argument(g, a)]
    return g.apply(name, kind, strict(pad), trees, sql=name + "({0}, {1}::INT, {2})")


# It is no other function's argument, as long texts would make their oracles slow.
@entry("repeat", "str", weight=0.5, is_exact=False)
def _(g, name, kind):
    trees = [g.column(kind), integer_argument(g, -1, 0, 1, 2, 3, 9)]
    return g.apply(name, kind, strict(lambda x, n: x * n), trees, sql="repeat({0}, {1})")


@entry("translate", "str")
def _(g, name, kind):
    def translate(x, old, new):
        return "".join(new[old.find(c) :][:1] if c in old else c for c in x)

    a = g.arg(kind)
    trees = [a, text_argument(g, a), text_argument(g, a)]
    return g.apply(name, kind, strict(translate), trees, sql="translate({0}, {1}, {2})")


def _pair(g):
    a = g.column("str")
    return [a, g.draw.choice([g.column("str"), text_argument(g, a)])]


@entry("levenshtein damerau_levenshtein", "number", weight=0.3)
def _(g, name, kind):
    return as_duckdb(g, name, "i64", name + "({0}, {1})", _pair(g))


@entry("jaro_similarity jaro_winkler_similarity", "number", weight=0.3, is_exact=False)
def _(g, name, kind):
    return as_duckdb(g, name, "f64", name + "({0}, {1})", _pair(g))


@entry("hamming", "number", weight=0.3)
def _(g, name, kind):
    def count(x, y):
        return sum(map(str.__ne__, x, y)) if len(x) == len(y) else FAILED

    a = g.arg("str")
    b = g.draw.choice([g.column("str"), g.apply("reverse", "str", strict(TEXTS["reverse"]), [a])])
    return g.apply(name, "i64", strict(count), [a, b])


@entry("jaccard", "number", weight=0.3)
def _(g, name, kind):
    share = strict(lambda x, y: len({*x} & {*y}) / len({*x, *y}) if x and y else FAILED)
    return g.apply(name, "f64", share, _pair(g), sql="jaccard({0}, {1})")


@entry("printf format", "str", weight=0.7)
def _(g, name, kind):
    a, draw = g.column(g.draw.choice(["number", "number", "str"])), g.draw
    width, digits = draw.choice(["", "1", "9", "80"]), draw.choice([0, 1, 2, 6, 12, 17, 30])
    if a.dtype == "str":
        spec = f">{width}.{digits}s"
    else:
        layout = draw.choice([width, f"0{width}", f"{width},"])
        letter = f".{digits}{draw.choice('ffegEG')}" if a.dtype in FLOATS else "d"
        spec = draw.choice(["", "+", " "]) + layout + letter
    in_c = f"%{',' * (',' in spec)}{spec.replace(',', '').replace('>', '')}"

    def write(x):  # only a finite number is padded with zeros
        is_plain = isinstance(x, str) or math.isfinite(x)
        return "é" + format(x, spec if is_plain else spec.replace(layout, width, 1))

    template = "é" + (in_c if name == "printf" else f"{{:{spec}}}")
    return g.apply(name, kind, strict(write), [a], build=lambda a: getattr(fn, name)(template, a))


@entry("regexp_extract_all regexp_split_to_array", "list", weight=0.5)
def _(g, name, kind):
    a = g.arg("str")
    ours, pythons = patterns.regex(g.draw, a.values, g.draw.choice([None, "part"]))
    group = [g.draw.randint(0, pythons.groups)] * (name == "regexp_extract_all")
    sql = f"{name}({', '.join(['{0}', quoted(ours), *map(str, group)])})"
    return as_duckdb(g, name, kind, sql, [a], ours, *group)
