"""Functions that make lists, structs and maps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyarrow import types as pat

from turbine.arrow import arguments, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import I64, NULL, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.nested import containers, itemwise
from turbine.functions.nested.containers import item_type, require_list
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer, unify
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.native import interop
from turbine.native.nested import layout
from turbine.native.nested.columns import LANES

__all__ = [
    "list_range",
    "list_value",
    "map_from_entries",
    "map_from_lists",
    "struct_insert",
    "struct_pack",
]

MAX_RANGE = 10_000_000  # the items in one result of `list_range`


def _list_value(*items: Value) -> Value:
    result = containers.make_list(unify(items, "make a list of") if items else [])
    result = containers.keeping_json(result, *map(containers.list_type_of, items))
    return replace(result, weak=result.is_constant and all(item.weak for item in items))


@function(_list_value, sql_names=("list_pack", "array_value", "unpivot_list"))
def list_value(*items: Subject) -> Expr:
    """Make a list of the arguments, in their common type.

    A Python list does the same wherever an expression is expected, except that its strings are
    text.

    >>> evaluate(fn.list_value("a", "b", 0), a=[1, 2], b=[3, None])
    [[1, 3, 0], [2, None, 0]]
    >>> evaluate(fn.coalesce("tags", ["none"]), tags=[["a"], None])
    [['a'], ['none']]
    """


@array_function(cost=20)
def _range(*args: Any) -> pa.Array:
    rows = arguments.row_count(*args)
    starts, stops, steps = (arguments.describe_integers(arg, rows) for arg in args)
    offsets, validity = lists.allocate_positions(rows), interop.allocate(rows, 1)
    count = layout.measure_ranges(
        offsets.address, validity.address, starts, stops, steps, MAX_RANGE
    )
    numbers = interop.allocate(lists.within_limit(count) + LANES, 64)
    result = Lists(rows, offsets, pa.Array.from_buffers(I64, count, [None, numbers], 0), validity)
    layout.fill_ranges(numbers.address, result.describe(), starts, steps)
    return result.to_array()


def _list_range(*bounds: Value) -> Value:
    reason = f"the range has more than {MAX_RANGE:,} numbers"
    return vector(_range, pa.list_(I64), *map(integer, bounds), null_means=reason)


@function(_list_range)
def list_range(start: Subject, stop: Subject, step: Subject = 1) -> Expr:
    """Make the list of the integers in Python's `range(start, stop, step)`.

    A step of 0 gives an empty list. A row fails if it would have over 10 million.

    >>> evaluate(fn.list_range(0, "n", 2), n=[5, 0])
    [[0, 2, 4], []]
    """


@function(lambda names, *fields: containers.make_struct(names, fields))
def struct_pack(**fields: Subject) -> Expr:
    """Make a struct, with a field for each keyword.

    A Python dict whose keys are all text does the same wherever an expression is expected, except
    that its strings are text.

    >>> evaluate(fn.struct_pack(id="a", double=fn.col("a") * 2), a=[1, None])
    [{'id': 1, 'double': 2}, {'id': None, 'double': None}]
    """


def _struct_insert(a: Value, names: Sequence[str], *fields: Value) -> Value:
    known = containers.require_struct(a).type.names
    for name in (name for name in names if name in known):
        raise ExpressionError(f"{a.text} already has a field named {name!r}")
    return containers.make_struct([*known, *names], [*containers.fields_of(a), *fields])


@function(_struct_insert)
def struct_insert(a: Subject, /, **fields: Subject) -> Expr:
    """Add fields to a struct. As in DuckDB, a null struct counts as one whose fields are null.

    >>> evaluate(fn.struct_insert("a", y=2), a=[{"x": 1}, None])
    [{'x': 1, 'y': 2}, {'x': None, 'y': 2}]
    """


def _map_from_lists(keys: Value, values: Value) -> Value:
    keys, values = require_list(keys), require_list(values)
    if item_type(keys) == NULL:  # Arrow has no map with such keys
        keys = convert(keys, pa.list_(STR))
    return containers.make_map(keys, values)


@function(_map_from_lists)
def map_from_lists(keys: Subject, values: Subject) -> Expr:
    """Make a map of a list of keys and a list of values.

    A row fails if their lengths differ, or if a key is null or repeated.

    >>> evaluate(fn.map_from_lists(["x", "y"], "a"), a=[[1, 2], None])
    [[('x', 1), ('y', 2)], None]
    """


def _map_from_entries(a: Value) -> Value:
    entry = item_type(a := require_list(a))
    if entry == NULL:
        return _map_from_lists(a, a)
    if not pat.is_struct(entry) or entry.num_fields != 2:
        raise ExpressionError(f"expected a list of structs that have two fields, but got {a}")
    keys = itemwise.each_item(a, lambda each: containers.field_at(each, containers.KEYS))
    values = itemwise.each_item(a, lambda each: containers.field_at(each, containers.VALUES))
    values = containers.keeping_json(
        values, pa.list_(containers.type_with_json(a).value_type[containers.VALUES].type)
    )
    return _map_from_lists(keys, values)


@function(_map_from_entries)
def map_from_entries(a: Subject) -> Expr:
    """Make a map of a list of structs, which each have a key and then a value.

    >>> evaluate(fn.map_from_entries("a"), a=[[{"k": "x", "v": 1}]])
    [[('x', 1)]]
    """
