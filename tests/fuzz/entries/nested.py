"""The fuzzer's entries for lists, structs, maps and lambdas."""

import functools
import math
import operator

import pyarrow as pa

from tests.functions import oracle
from tests.functions.oracle import FAILED, strict
from tests.fuzz import values
from tests.fuzz.entries.registry import entry
from tests.fuzz.trees import Tree
from turbine import functions as fn
from turbine.expr.node import COLUMN, LAMBDA, replace_nodes, walk
from turbine.sql import typed_nested

ITEMS = {"list": "str", **{f"list[{t}]": t for t in ("i64", "f64", "i16", "u64", "bool")}}
LISTS, MAP = tuple(ITEMS), "map[str,i64]"
entry = functools.partial(entry, weight=0.15)  # for each kind that an entry gives, as they are many


def lenient(function):
    """Wrap a function that sees nulls, and that fails where an argument does."""
    return lambda *args: FAILED if any(arg is FAILED for arg in args) else function(*args)


def order(x):
    return (math.isnan(x), 0 if math.isnan(x) else x) if isinstance(x, float) else (False, x)


def present(items):
    return [x for x in items if x is not None]


def firsts(items):
    earliest = {order(x): x for x in reversed(present(items))}
    return [earliest[key] for key in keys_of(items)]


def keys_of(items):
    return dict.fromkeys(map(order, present(items)))


def if_exact(sql, *trees):
    """DuckDB does not keep the sign of a zero that it has sorted."""
    return None if any("f64" in tree.dtype for tree in trees) else sql


def item_for(g, a):
    """Return a value to look for in a list: a column, or a constant that some row has."""
    dtype = ITEMS[a.dtype]
    known = [x for items in a.values if isinstance(items, list) for x in present(items)]
    if not known or g.draw.random() < 0.3:
        return g.column(dtype)
    if g.draw.random() < 0.5:
        return g.given(f"among_{len(g.columns)}", dtype, lambda: g.draw.choice(known))
    value = g.draw.choice(known)
    return Tree(fn.lit(value, dtype), dtype, [value] * g.rows)


def list_like(g, a):
    """Return another list of the same type: any, or a constant that is one of the first's rows."""
    if g.draw.random() < 0.6 or not (known := [x for x in a.values if isinstance(x, list)]):
        return g.arg(a.dtype)
    value = g.draw.choice(known)
    return Tree(fn.lit(values.array([value], a.dtype)[0]), a.dtype, [value] * g.rows)


def small(g, low=-4, high=6):
    if g.draw.random() < 0.5:
        return g.given(f"from_{low}_to_{high}", "i64", lambda: g.draw.randint(low, high))
    value = g.draw.randint(low, high)
    return Tree(fn.lit(value), "i64", [value] * g.rows)


def struct_type(fields):
    """Return the fuzzer's name for a struct of some dtypes."""
    return registered(pa.struct({name: values.array([], t).type for name, t in fields.items()}))


def registered(dtype):
    values.NESTED[str(dtype)] = dtype
    return str(dtype)


def list_type(item):
    return registered(pa.list_(values.array([], item).type))


# Constructors


@entry("list_value", *LISTS)
def _(g, name, kind):
    trees = [g.column(ITEMS[kind]) for _ in range(g.draw.randint(1, 3))]
    sql = "[" + ", ".join(f"{{{n}}}" for n in range(len(trees))) + "]"
    return g.apply(name, kind, lenient(lambda *items: list(items)), trees, sql=sql)


@entry("list_range", "list[i64]")
def _(g, name, kind):
    make = strict(lambda *bounds: list(range(*bounds)) if bounds[2] else [])
    return g.apply(
        name, kind, make, [small(g), small(g, 0, 30), small(g)], sql="range({0},{1},{2})"
    )


@entry("struct_pack", "struct")
def _(g, name, kind):
    pack, build = lenient(lambda n, s: {"n": n, "s": s}), lambda n, s: fn.struct_pack(n=n, s=s)
    return g.apply(name, kind, pack, [g.column("i64"), g.arg("str")], build=build)


@entry("struct_insert sql_struct_merge", "wider struct")
def _(g, name, kind):
    a, b = g.arg("struct"), g.arg("bool")

    def build(a, b):
        if name == "struct_insert":
            return fn.struct_insert(a, b=b)
        return typed_nested.sql_struct_merge(a, {"b": b})

    insert = lenient(lambda x, y: (x or {"n": None, "s": None}) | {"b": y})
    dtype = struct_type({"n": "i64", "s": "str", "b": "bool"})
    return g.apply(name, dtype, insert, [a, b], build=build, sql="struct_insert({0}, b := {1})")


@entry("sql_struct_parts", "list")
def _(g, name, kind):
    build = typed_nested.sql_struct_parts
    return g.apply(name, kind, strict(list), [g.arg("struct")], "names", build=build)


@entry("map_from_lists", MAP)
def _(g, name, kind):
    def pair(keys, items):
        is_sound = len(keys_of(keys)) == len(keys) == len(items)
        return list(zip(keys, items, strict=True)) if is_sound else FAILED

    return g.apply(name, kind, strict(pair), [g.arg("list"), g.arg("list[i64]")])


@entry("map_from_entries map_entries", MAP)
def _(g, name, kind):
    def build(a):
        return a.map_entries().list_reverse().map_from_entries()

    return g.apply(name, kind, strict(lambda x: x[::-1]), [g.arg(MAP)], build=build)


# Elements


@entry("field", "number", "str", weight=1)
def _(g, name, kind):
    field, dtype = ("s", "str") if kind == "str" else ("n", "i64")
    read = strict(operator.itemgetter(field))
    return g.apply(name, dtype, read, [g.arg("struct")], field, sql="{0}." + field)


def at(items, index):
    return items[index] if -len(items) <= index < len(items) else None


@entry("list_get", "str", weight=2)
def _(g, name, kind):
    index = g.draw.randint(-3, 3)
    get = strict(lambda items: at(items, index))
    return g.apply(name, kind, get, [g.arg("list")], index, sql=f"{{0}}[{index + (index >= 0)}]")


@entry("get_item", "str")
def _(g, name, kind):
    get = strict(lambda x, index: at(x, index) or "" if isinstance(x, str) else at(x, index))
    return g.apply(name, kind, get, [g.arg("list", "str"), small(g)])


@entry("sql_subscript", "str")
def _(g, name, kind):
    def get(x, place):
        found = at(x, place - (place > 0)) if place else None
        return found or "" if isinstance(x, str) else found

    trees, build = [g.arg("list", "str"), small(g)], typed_nested.sql_subscript
    return g.apply(name, kind, strict(get), trees, build=build, sql="{0}[{1}]")


@entry("list_length", "number", weight=1)
def _(g, name, kind):
    a = g.arg("list", "list", MAP, *LISTS)
    return g.apply(name, "i32", strict(len), [a], sql=None if a.dtype == MAP else "len({0})")


@entry("map_keys", "list")
def _(g, name, kind):
    return g.apply(name, kind, strict(lambda x: [*dict(x)]), [g.arg(MAP)], sql="map_keys({0})")


@entry("map_values", "list[i64]")
def _(g, name, kind):
    return g.apply(
        name, kind, strict(lambda x: [*dict(x).values()]), [g.arg(MAP)], sql="map_values({0})"
    )


def map_and_key(g):
    a = g.arg(MAP)
    keys = [[*dict(x)] if isinstance(x, list) else x for x in a.values]
    return [a, item_for(g, Tree(None, "list", keys))]


@entry("map_get", "number")
def _(g, name, kind):
    return g.apply(name, "i64", strict(lambda x, k: dict(x).get(k)), map_and_key(g), sql="{0}[{1}]")


@entry("map_contains", "bool")
def _(g, name, kind):
    has = strict(lambda x, key: key in dict(x))
    return g.apply(name, kind, has, map_and_key(g), sql="if({1} NOTNULL, {1} IN {0}, NULL)")


# Reshaping


@entry("list_slice", *LISTS, "str")
def _(g, name, kind):
    step = 1 if kind == "str" else g.draw.choice([1, 1, 1, -1, 2, -3])
    cut = strict(lambda x, start, stop: x[start:stop:step])
    return g.apply(name, kind, cut, [g.arg(kind), small(g), small(g)], step)


@entry("list_reverse", *LISTS)
def _(g, name, kind):
    return g.apply(name, kind, strict(lambda x: x[::-1]), [g.arg(kind)], sql="list_reverse({0})")


@entry("list_concat", *LISTS)
def _(g, name, kind):
    trees = [a := g.arg(kind), *(list_like(g, a) for _ in range(g.draw.randint(1, 3)))]
    join = lenient(lambda *parts: [x for part in parts for x in part or ()])
    return g.apply(name, kind, join, trees, sql="list_concat({0}, {1})" * (len(trees) == 2) or None)


@entry("list_append list_prepend", *LISTS)
def _(g, name, kind):
    add = lenient(lambda x, y: [*(x or ()), y] if name == "list_append" else [y, *(x or ())])
    return g.apply(name, kind, add, [a := g.arg(kind), item_for(g, a)])


@entry("flatten", *LISTS)
def _(g, name, kind):
    make = values.maker(g.draw, kind)

    def nested():
        return [g.draw.choice([None, make(), make()]) for _ in range(g.draw.randrange(4))]

    a = g.given(f"nested_{kind}", list_type(kind), nested)
    join = strict(lambda x: [item for part in present(x) for item in part])
    return g.apply(name, kind, join, [a], sql="flatten({0})")


@entry("array_to_string", "str", weight=0.5)
def _(g, name, kind):
    join = strict(lambda x, gap: gap.join(map(str, present(x))) if present(x) or not x else None)
    gap = g.draw.choice([g.column("str"), Tree(fn.lit("é "), "str", ["é "] * g.rows)])
    return g.apply(name, kind, join, [g.arg("list", "list[i64]"), gap])


@entry("sql_list_select", *LISTS)
def _(g, name, kind):
    def select(x, places):
        return [at(x, place - 1) if place and place > 0 else None for place in places]

    trees = [g.arg(kind), g.arg("list[i64]")]
    return g.apply(name, kind, strict(select), trees, build=typed_nested.sql_list_select)


@entry("sql_list_zip", "zipped")
def _(g, name, kind):
    a, b, truncates = g.arg(*LISTS), g.arg(*LISTS), g.draw.random() < 0.5

    def pair(x, y):
        x, y = x or [], y or []
        size = (min if truncates else max)(len(x), len(y))
        return [{"element1": at(x, n), "element2": at(y, n)} for n in range(size)]

    dtype = list_type(struct_type({"element1": ITEMS[a.dtype], "element2": ITEMS[b.dtype]}))
    build, sql = typed_nested.sql_list_zip, f"list_zip({{0}}, {{1}}, {truncates})"
    return g.apply(name, dtype, lenient(pair), [a, b], build=build, sql=sql, truncates=truncates)


# Searches


@entry("list_contains", "bool", weight=1)
def _(g, name, kind):
    trees, has = [a := g.arg(*LISTS), item_for(g, a)], strict(lambda x, y: order(y) in keys_of(x))
    return g.apply(name, kind, has, trees, sql="if({1} NOTNULL, {1} IN {0}, NULL)")


@entry("sql_in_brackets", "bool")
def _(g, name, kind):
    def build(x, y):
        return typed_nested.sql_in_brackets(x == y, x)

    trees, has = [g.column("i8"), g.column("i8")], lambda x, y: None if x is None else x == y
    return g.apply(name, kind, has, trees, build=build, sql="if({0} NOTNULL, {0} IN [{1}], NULL)")


@entry("list_position", "number", weight=0.5)
def _(g, name, kind):
    find = lenient(
        lambda x, y: next((n for n, z in enumerate(x or ()) if order(z) == order(y)), None)
    )
    trees = [a := g.arg(*LISTS), item_for(g, a)]
    return g.apply(name, "i32", find, trees, sql="list_position({0}, {1}) - 1")


def graded(items, descending, nulls_first):
    places = [n for n, x in enumerate(items) if x is not None]
    places.sort(key=lambda n: order(items[n]), reverse=descending)
    nulls = [n for n, x in enumerate(items) if x is None]
    return nulls + places if nulls_first else places + nulls


@entry("list_sort", *LISTS, weight=0.3)
def _(g, name, kind):
    a, options = g.arg(kind), [g.draw.random() < 0.5 for _ in range(2)]
    words = ("DESC" if options[0] else "ASC"), ("NULLS FIRST" if options[1] else "NULLS LAST")
    sort = strict(lambda x: [x[n] for n in graded(x, *options)])
    sql = if_exact("list_sort({{0}}, '{}', '{}')".format(*words), a)
    return g.apply(name, kind, sort, [a], *options, sql=sql)


@entry("sql_grade_up", "list[i64]")
def _(g, name, kind):
    grade = strict(lambda x: [n + 1 for n in graded(x, False, False)])
    return g.apply(name, kind, grade, [g.arg(*LISTS)], build=typed_nested.sql_grade_up)


@entry("list_distinct", *LISTS)
def _(g, name, kind):
    return g.apply(name, kind, strict(firsts), [g.arg(kind)])


@entry("list_intersect", *LISTS)
def _(g, name, kind):
    common = lenient(lambda x, y: x and [z for z in firsts(x) if order(z) in keys_of(y or ())])
    return g.apply(name, kind, common, g.draw.sample([a := g.arg(kind), list_like(g, a)], 2))


@entry("list_has_any list_has_all", "bool", weight=0.5)
def _(g, name, kind):
    combine = any if name == "list_has_any" else all
    has = strict(lambda x, y: combine(key in keys_of(x) for key in keys_of(y)))
    trees = g.draw.sample([a := g.arg(*LISTS), list_like(g, a)], 2)
    return g.apply(name, kind, has, trees, sql=name + "({0}, {1})")


# Summaries


def total(items, dtype):
    return functools.reduce(operator.add, items, 0.0 if dtype == "f64" else 0)


@entry("list_sum list_avg", "number", weight=0.5)
def _(g, name, kind):
    a = g.arg(*LISTS[1:])
    item = ITEMS[a.dtype]
    dtype = "f64" if name == "list_avg" else item if item in ("f64", "u64") else "i64"

    def summarise(x):
        if not (x := present(x)):
            return None
        return (
            float(total(x, item)) / len(x)
            if name == "list_avg"
            else oracle.fit(total(x, item), dtype)
        )

    return g.apply(name, dtype, strict(summarise), [a])


@entry("list_count", "number")
def _(g, name, kind):
    count = strict(lambda x: len(present(x)))
    return g.apply(name, "i32", count, [g.arg(*LISTS)], sql="list_count({0})")


@entry("list_min list_max", "number", "str", "bool", weight=0.3)
def _(g, name, kind):
    a = g.arg(*{"str": ["list"], "bool": ["list[bool]"], "number": LISTS[1:-1]}[kind])

    def signed(x):  # -0.0 is less than 0.0 here
        return order(x), isinstance(x, float) and math.copysign(1, x)

    pick = strict(
        lambda x: (min if name == "list_min" else max)(present(x), key=signed, default=None)
    )
    return g.apply(name, ITEMS[a.dtype], pick, [a], sql=name + "({0})")


@entry("list_dot_product list_distance list_cosine_similarity", "number", is_exact=False)
def _(g, name, kind):
    size = g.draw.choice([0, 1, 3, 8, 9, 20])

    def vector():  # of whole numbers, which add up alike in any order
        items = [float(g.draw.randint(-9, 9)) for _ in range(size)]
        return g.draw.choice([items] * 30 + [[*items, 1.0], [*items[1:], None]])

    def dot(x, y):
        return 0.0 + sum(map(operator.mul, x, y))

    def measure(x, y):
        if len(x) != len(y) or None in x + y:
            return FAILED
        if name == "list_cosine_similarity":
            return oracle.ieee_divide(dot(x, y), math.sqrt(dot(x, x) * dot(y, y))) if x else None
        return dot(x, y) if name == "list_dot_product" else math.dist(x, y)

    trees = [g.given(f"vector_{size}_{n}", "list[f64]", vector) for n in range(2)]
    return g.apply(name, "f64", strict(measure), trees)


# Lambdas


def over_items(g, tree):
    """Return lists whose items are whole rows, the numbers of those, and a tree as a lambda."""
    if any(node.function == LAMBDA for node in walk([tree.expr.node])):
        tree = g.column(tree.dtype)
    names = {node.options["name"] for node in walk([tree.expr.node]) if node.function == COLUMN}
    columns = {name: g.columns[name] for name in sorted(names)} or {"unused": g.column("i8")}
    dtype = list_type(struct_type({name: each.dtype for name, each in columns.items()}))
    chosen = values.column(
        g.draw, lambda: g.draw.choices(range(g.rows), k=g.draw.randrange(4)), g.rows
    )
    rows = [
        x and [{name: each.values[n] for name, each in columns.items()} for n in x] for x in chosen
    ]
    name = f"rows_{len(g.columns)}"
    g.columns[name] = Tree(fn.col(name), dtype, rows)

    def body(item):
        def as_field(node):
            return item[node.options["name"]].node if node.function == COLUMN else None

        return fn.Expr(replace_nodes([tree.expr.node], as_field)[tree.expr.node])

    return g.columns[name], [x and [tree.values[n] for n in x] for x in chosen], body


@entry("list_transform", "transformed", weight=2)
def _(g, name, kind):
    tree, captured = g.arg("number", "str", "bool"), g.arg("bool")
    a, items, body = over_items(g, tree)

    def transform(items, is_wanted):
        if items and (is_wanted is FAILED or (is_wanted and FAILED in items)):
            return FAILED
        return items and [x if is_wanted else None for x in items]

    expr = a.expr.list_transform(lambda x: fn.when(captured.expr).then(body(x)))
    found = list(map(transform, items, captured.values))
    return Tree(expr, list_type(tree.dtype), found, (a, captured))


@entry("list_filter", "list[i64]", weight=1)
def _(g, name, kind):
    a, items, body = over_items(g, g.arg("bool"))
    indices = a.expr.list_transform(lambda x, i: {"row": x, "index": i})
    expr = indices.list_filter(lambda x: body(x["row"])).list_transform(lambda x: x["index"])
    keep = strict(lambda x: FAILED if FAILED in x else [n for n, kept in enumerate(x) if kept])
    return Tree(expr, kind, list(map(keep, items)), (a,))


@entry("list_reduce", "number")
def _(g, name, kind):
    a, step = g.arg("list[i64]"), strict(lambda x, y: oracle.fit(x - y, "i64"))
    fold = strict(lambda x: functools.reduce(step, x) if x else FAILED)
    has_no_nulls = fn.list_filter(a.expr, fn.is_not_null)
    found = list(map(strict(lambda x: fold(present(x))), a.values))
    return Tree(has_no_nulls.list_reduce(lambda total, x: total - x), "i64", found, (a,))
