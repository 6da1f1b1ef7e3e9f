"""The fuzzer's entries for JSON."""

import json

from tests.functions import json_oracle as oracle
from tests.functions.json_oracle import MISSING
from tests.functions.oracle import FAILED, strict
from tests.fuzz import json_paths
from tests.fuzz.entries.registry import entry
from turbine import functions as fn


def _documents(g):
    """Return a column of documents of which a few may be damaged, or the result of a function."""
    if g.draw.random() < 0.15:
        return g.arg("str")
    if "json" not in g.columns:
        drawn = (
            each.decode(errors="ignore") for each in json_paths.draw_documents(g.draw, 24) if each
        )
        share = g.draw.choice([0, 0.1])
        pool = [e for e in drawn if oracle.parse(e) is not MISSING or g.draw.random() < share]
        g.given("json", "str", lambda: g.draw.choice(pool))
    return g.columns["json"] if g.draw.random() < 0.8 else _at_path(g, "json_extract", "str")


def _at_path(g, name, dtype, wildcards=()):
    a = _documents(g)
    parsed = {x: oracle.parse(x) for x in a.values if isinstance(x, str)}
    steps = [*json_paths.draw_steps(g.draw, list(parsed.values())), *wildcards]

    def answer(x):
        return FAILED if parsed[x] is MISSING else oracle.answer(name, parsed[x], steps)

    return g.apply(name, dtype, strict(answer), [a], oracle.spelled(steps))


@entry("json_extract json_value json_type", "str", weight=0.5)
def _(g, name, kind):
    # A `json` value would be unquoted by a cast, so the other entries get it as text.
    tree = _at_path(g, name, kind)
    return g.apply("cast", kind, lambda x: x, [tree], kind)


@entry("json_extract_string", "str", "list")
def _(g, name, kind):
    wildcard = g.draw.choice([oracle.MEMBERS, oracle.ITEMS, oracle.DESCENDANTS])
    return _at_path(g, name, kind, [wildcard] * (kind == "list"))


@entry("json_keys", "list", weight=0.3)
def _(g, name, kind):
    return _at_path(g, name, kind)


@entry("json_exists", "bool", weight=0.5)
def _(g, name, kind):
    return _at_path(g, name, kind)


@entry("json_array_length", "number", weight=0.5)
def _(g, name, kind):
    return _at_path(g, name, "u64")


@entry("json_valid", "bool", weight=0.5)
def _(g, name, kind):
    return g.apply(name, kind, strict(lambda x: oracle.parse(x) is not MISSING), [_documents(g)])


def _written(x):
    return json.dumps(x, ensure_ascii=False, separators=(",", ":"))


@entry("to_json", "str", weight=0.5)
def _(g, name, kind):
    a = g.draw.choice([g.arg("str", "bool", "list"), g.column("i64"), g.column("struct")])
    return g.apply(name, kind, strict(_written), [a], build=lambda a: fn.to_json(a).cast("str"))


@entry("sql_to_json", "str", weight=0.3)
def _(g, name, kind):
    a = g.column(g.draw.choice(["str", "f64", "f32", "list", "struct"]))
    write = strict(lambda x: oracle.minified(oracle.parse(_written(x))))
    tree = g.apply(name, kind, write, [a], sql="to_json({0})::VARCHAR")
    return g.apply("cast", kind, lambda x: x, [tree], kind)


@entry("json_parse", "str", "list", "bool", weight=0.5)
def _(g, name, kind):
    a = g.arg(kind)
    text = g.apply("to_json", "str", strict(_written), [a])
    dtype = "list[str]" if kind == "list" else kind
    return g.apply(name, kind, strict(json.loads), [text], dtype)
