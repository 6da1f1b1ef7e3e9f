"""Cases for lists, structs and maps. A list has two to five items, and a vector has 64."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog.case import Case
from benchmarks.catalog.samples import GENERATORS
from turbine import functions as fn

items, others, tags, few, i, j = map(fn.col, ("items", "others", "tags", "few", "i", "j"))
_TAGS = pa.array([f"{word}-{n}" for word in ("news", "sport", "technology") for n in range(30)])
_KEYS = pa.array(["id", "level", "host", "region", "duration"])
_COMMA, _HOST = pa.scalar(","), pa.scalar("host")


def _lists_of(make_items):
    """Return a generator of lists whose items are made from those of a list of integers."""

    def generate(draw, rows):
        lists = GENERATORS["items"](draw, rows)
        return pa.ListArray.from_arrays(lists.offsets, make_items(draw, lists.values.to_numpy()))

    return generate


def _maps(draw, rows):
    lists = GENERATORS["items"](draw, rows)
    rows = pc.list_parent_indices(lists).to_numpy()
    keys = _KEYS.take((np.arange(len(rows)) - lists.offsets.to_numpy()[rows] + rows) % len(_KEYS))
    return pa.MapArray.from_arrays(lists.offsets, keys, lists.values)


def _vectors(draw, rows):
    offsets = np.arange(rows + 1, dtype=np.int32) * 64
    return pa.ListArray.from_arrays(offsets, draw.random(rows * 64))


def _pairs(draw, rows):
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 2, draw.random(rows * 2))


def _entries(draw, rows):
    maps = _maps(draw, rows)
    return pa.ListArray.from_arrays(maps.offsets, maps.values)


GENERATORS |= {
    "few": lambda draw, rows: pa.array(draw.integers(0, 8, rows)),
    "others": GENERATORS["items"],
    "prices": _lists_of(lambda draw, numbers: numbers / 8),
    "tags": _lists_of(lambda draw, numbers: _TAGS.take(numbers % len(_TAGS))),
    "nested": _lists_of(lambda draw, numbers: GENERATORS["items"](draw, len(numbers))),
    "labels": _maps,
    "entries": _entries,
    "pair": _pairs,
    **dict.fromkeys(("vector", "query"), _vectors),
}


def _of_one_list(name, polars, column="items", detail=""):
    return Case(
        name,
        getattr(fn, name)(column),
        f"{name}({column})",
        lambda c: getattr(getattr(c, column).list, polars)(),
        detail=detail,
    )


def _of_two_lists(name, polars=None, columns=("items", "others")):
    return Case(name, getattr(fn, name)(*columns), f"{name}({', '.join(columns)})", polars)


def _in_any_order(name, expr, sql, polars):
    """Return a case that counts the items, as the peers give them in other orders."""
    return Case(
        name, expr.list_length(), f"len({sql})", lambda c: polars(c).list.len(), detail="counted"
    )


CASES = [
    Case(
        "field",
        fn.field("point", "x"),
        "point.x",
        lambda c: c.point.struct.field("x"),
        lambda c: pc.struct_field(c.point, 0),
    ),
    Case(
        "list_get",
        fn.list_get("items", 1),
        "items[2]",
        lambda c: c.items.list.get(1),
        lambda c: pc.list_element(c.items, 1),
    ),
    Case(
        "list_length",
        fn.list_length("items"),
        "len(items)",
        lambda c: c.items.list.len(),
        lambda c: pc.list_value_length(c.items),
    ),
    Case(
        "get_item",
        items[few],
        "items[few + 1]",
        lambda c: c.items.list.get(c.few, null_on_oob=True),
    ),
    Case("list_value", fn.list_value(i, j), "[i, j]", lambda c: pl.concat_list(c.i, c.j)),
    Case("list_range", fn.list_range(0, few), "range(few)", lambda c: pl.int_ranges(0, c.few)),
    Case(
        "struct_pack",
        fn.struct_pack(a=i, b=j + 1),
        "{'a': i, 'b': j + 1}",
        lambda c: pl.struct(a=c.i, b=c.j + 1),
        lambda c: pc.make_struct(c.i, pc.add_checked(c.j, 1), field_names=["a", "b"]),
    ),
    Case(
        "struct_insert",
        fn.struct_insert("point", z=i),
        "struct_insert(point, z := i)",
        lambda c: pl.struct(x=c.point.struct.field("x"), y=c.point.struct.field("y"), z=c.i),
    ),
    Case("map_from_lists", fn.map_from_lists(["x", "y"], "pair"), "map(['x', 'y'], pair)", None),
    Case("map_from_entries", fn.map_from_entries("entries"), "map_from_entries(entries)", None),
    Case(
        "map_get",
        fn.map_get("labels", "host"),
        "labels['host']",
        None,
        lambda c: pc.map_lookup(c.labels, _HOST, "first"),
    ),
    Case("map_contains", fn.map_contains("labels", "host"), "map_contains(labels, 'host')", None),
    *(
        Case(name, getattr(fn, name)("labels"), f"{name}(labels)", None)
        for name in ("map_keys", "map_values", "map_entries")
    ),
    Case(
        "list_slice",
        items[1:3],
        "items[2:3]",
        lambda c: c.items.list.slice(1, 2),
        lambda c: pc.list_slice(c.items, 1, 3),
    ),
    _of_one_list("list_reverse", "reverse"),
    _of_two_lists(
        "list_concat", lambda c: pl.concat_list(c.items.fill_null([]), c.others.fill_null([]))
    ),
    Case(
        "list_append",
        items.list_append(i),
        "list_append(items, i)",
        lambda c: pl.concat_list(c.items.fill_null([]), c.i),
    ),
    Case(
        "list_prepend",
        items.list_prepend(i),
        "list_prepend(i, items)",
        lambda c: pl.concat_list(c.i, c.items.fill_null([])),
    ),
    Case(
        "flatten",
        fn.flatten("nested"),
        "flatten(nested)",
        lambda c: c.nested.list.eval(pl.element().explode()),
    ),
    Case(
        "array_to_string",
        tags.array_to_string(","),
        "array_to_string(tags, ',')",
        lambda c: c.tags.list.join(","),
        lambda c: pc.binary_join(c.tags, _COMMA),
    ),
    Case(
        "list_contains",
        items.list_contains(7),
        "list_contains(items, 7)",
        lambda c: c.items.list.contains(7),
    ),
    Case(
        "list_contains",
        tags.list_contains("sport-7"),
        "list_contains(tags, 'sport-7')",
        lambda c: c.tags.list.contains("sport-7"),
        detail="texts",
    ),
    Case("list_position", items.list_position(i), "list_position(items, i) - 1", None),
    _of_one_list("list_sort", "sort"),
    _of_one_list("list_sort", "sort", "tags", "texts"),
    _in_any_order(
        "list_distinct",
        items.list_distinct(),
        "list_distinct(items)",
        lambda c: c.items.list.unique(),
    ),
    _in_any_order(
        "list_intersect",
        items.list_intersect(others),
        "list_intersect(items, others)",
        lambda c: c.items.list.set_intersection(c.others.fill_null([])),
    ),
    _of_two_lists("list_has_any", lambda c: c.items.list.set_intersection(c.others).list.len() > 0),
    _of_two_lists("list_has_all", lambda c: c.others.list.set_difference(c.items).list.len() == 0),
    _of_one_list("list_sum", "sum"),
    _of_one_list("list_sum", "sum", "prices", "floats"),
    _of_one_list("list_avg", "mean"),
    _of_one_list("list_min", "min"),
    _of_one_list("list_max", "max", "prices", "floats"),
    _of_one_list("list_max", "max", "tags", "texts"),
    Case(
        "list_count",
        items.list_count(),
        "list_count(items)",
        lambda c: c.items.list.drop_nulls().list.len(),
    ),
    _of_two_lists(
        "list_dot_product", lambda c: (c.vector * c.query).list.sum(), ("vector", "query")
    ),
    _of_two_lists("list_distance", None, ("vector", "query")),
    _of_two_lists("list_cosine_similarity", None, ("vector", "query")),
    Case(
        "list_transform",
        items.list_transform(lambda x: x * 2 + 1),
        "list_transform(items, lambda x: x * 2 + 1)",
        lambda c: c.items.list.eval(pl.element() * 2 + 1),
    ),
    Case(
        "list_transform",
        items.list_transform(lambda x: x * i),
        "list_transform(items, lambda x: x * i)",
        None,
        detail="with a column",
    ),
    Case(
        "list_filter",
        items.list_filter(lambda x: x > 500),
        "list_filter(items, lambda x: x > 500)",
        lambda c: c.items.list.filter(pl.element() > 500),
    ),
    Case(
        "list_reduce",
        items.list_reduce(lambda total, x: total * 2 + x),
        "list_reduce(items, lambda t, x: t * 2 + x)",
        None,
    ),
    Case(
        "cast",
        items.cast("list[f64]"),
        "items::DOUBLE[]",
        lambda c: c.items.cast(pl.List(pl.Float64)),
        lambda c: c.items.cast(pa.list_(pa.float64())),
        "lists",
    ),
    Case(
        "when",
        fn.when("p").then(items).otherwise(others),
        "if(p, items, others)",
        lambda c: pl.when(c.p).then(c.items).otherwise(c.others),
        lambda c: pc.if_else(c.p.fill_null(False), c.items, c.others),
        "lists",
    ),
]
