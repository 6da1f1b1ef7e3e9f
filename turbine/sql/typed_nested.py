"""The SQL operations on nested values that the catalog lacks, or that depend on types."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import functions as fn
from turbine.arrow import arguments, arrays, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import I64, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.expr.node import CATALOG, LITERAL, Node
from turbine.functions.nested import containers, elements, reshaping, searches
from turbine.functions.nested.containers import item_type, require_list, require_struct
from turbine.functions.nested.operands import ordered, requiring_items
from turbine.functions.types.promotion import integer, unify
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.values import Value, constant, vector
from turbine.native import interop


def nth_item(a: Expr, position: Expr) -> Expr:
    """Return the item of a list at a position that counts from 1, or from -1 at the end."""
    node = position.node
    if node.function == LITERAL and type(place := node.options["value"]) is int:
        return fn.list_get(a, place - 1 if place > 0 else place or None)
    index = fn.when(position > 0).then(position - 1).when(position < 0).then(position)
    return fn.list_get(a, index)


def _subscript(a: Value, key: Value) -> Value:
    if pat.is_map(a.type):
        return elements.look_up(a, key)
    if pat.is_struct(a.type):
        if not (key.is_constant and key.data.detail in range(1, a.type.num_fields + 1)):
            raise ExpressionError(f"{a} has no field {key.text}")
        return containers.field_at(a, int(key.data.detail) - 1)
    key = integer(key)
    if key.is_constant:
        place = key.data.detail
        index = constant(place - 1 if place > 0 else place or reshaping.FAR, I64)
    else:
        zero, far = (ops.like(key.data, number) for number in (0, reshaping.FAR))
        others = ops.select(ops.EQUAL(key.data, zero), far, key.data)
        before = ops.SUBTRACT(key.data, ops.like(zero, 1))
        index = Value(
            I64, ops.select(ops.GREATER(key.data, zero), before, others), key.valid, key.failure
        )
    return reshaping.character_at(a, index) if a.type == STR else elements.element(a, index)


def _as_list_get(node: Node) -> Node:
    return nth_item(*map(Expr, node.args)).node


@function(_subscript, stored_as=_as_list_get)
def sql_subscript(a: Subject, key: Subject) -> Expr:
    """Return `a[key]`, where the positions in a list, a text or a struct count from 1."""


def _in_brackets(found: Value, wanted: Value) -> Value:
    return replace(found, data=found.valid & found.data, valid=wanted.valid)


@function(_in_brackets, is_adjustment=True)
def sql_in_brackets(found: Subject, wanted: Subject) -> Expr:
    """Adjust `wanted IN (...)` to `wanted IN [...]`, where a null member does not give null."""


def _items_at(column: Lists, wanted: Lists, indices: Any) -> pa.Array:
    """Return an item for each wanted one, from its row at an index, or null if there is none."""
    rows = arrays.numbers(wanted.row_numbers(), np.int32)
    is_inside = (indices >= 0) & (indices < column.sizes[rows])
    positions = ((column.bounds[rows] + indices) * is_inside).astype(np.int32)
    return lists.take(column.items, arrays.from_numbers(positions, is_inside))


@array_function(cost=30)
def _select(*args: Any) -> pa.Array:
    column, wanted = (Lists.of(arg).repeated(arguments.row_count(*args)) for arg in args)
    places = lists.plain(wanted.items)
    indices = np.maximum(arrays.numbers(places, np.int64), 0) * arrays.is_valid(places) - 1
    return wanted.with_items(_items_at(column, wanted, indices)).only(column.validity).to_array()


def _list_select(a: Value, positions: Value) -> Value:
    a = require_list(a)
    chosen = vector(_select, pa.list_(item_type(a)), a, requiring_items(positions, integer))
    return containers.keeping_json(chosen, a.type)


@function(_list_select)
def sql_list_select(a: Subject, positions: Subject) -> Expr:
    """Return the items at some positions from 1. One that is out of range gives null."""


@containers.taking_nulls(cost=40)
def _zip(*args: Any) -> pa.Array:
    *given, truncates = args
    columns = [Lists.of(arg).repeated(arguments.row_count(*given)) for arg in given]
    sizes = (np.min if truncates else np.max)([each.sizes for each in columns], axis=0)
    offsets, indices = lists.offsets_for(sizes), interop.ranges(sizes, np.zeros_like(sizes), 1)
    zipped = Lists(len(sizes), offsets, arrays.from_numbers(indices))
    fields = [_items_at(column, zipped, indices) for column in columns]
    return zipped.with_items(lists.structs(fields, containers.unnamed(len(fields)))).to_array()


def _list_zip(*args: Any) -> Value:
    *given, truncates = args
    columns = list(map(require_list, given))
    fields = zip(containers.unnamed(len(columns)), map(item_type, columns), strict=True)
    dtype = pa.list_(pa.struct(list(fields)))
    return containers.apply_to_nulls(_zip, dtype, *columns, options=(truncates,))


@function(_list_zip)
def sql_list_zip(*args: Subject, truncates: bool = False) -> Expr:
    """Make structs of the items at each position of some lists. A null list counts as empty."""


@array_function(cost=25, keeps_nulls=True)
def _grades(values: pa.Array, descending: bool, nulls_first: bool) -> pa.Array:
    column = Lists.of(values)
    positions = searches.sorted_positions(column, descending, nulls_first)
    before = interop.ranges(column.sizes, column.bounds[:-1].astype(np.int64) - 1)
    grades = arrays.from_numbers(arrays.numbers(positions, np.int32) - before)
    return column.with_items(grades).to_array()


@function(lambda a, *options: vector(_grades, pa.list_(I64), ordered(a), options=options))
def sql_grade_up(a: Subject, descending: bool = False, nulls_first: bool = False) -> Expr:
    """Return the positions, from 1, of a list's items in the order that sorts them."""


def _struct_merge(*args: Any) -> Value:
    *structs, replaces = args
    fields: dict[str, tuple[str, Value]] = {}
    for struct in map(require_struct, structs):
        for name, value in zip(struct.type.names, containers.fields_of(struct), strict=True):
            if name.casefold() in fields and not replaces:
                raise ExpressionError(f"more than one of the structs has a field named {name!r}")
            fields[name.casefold()] = name, value
    names, values = zip(*fields.values(), strict=True) if fields else ((), ())
    return containers.make_struct(names, values)


@function(_struct_merge)
def sql_struct_merge(*structs: Subject, replaces: bool = False) -> Expr:
    """Make a struct with the fields of several. A later field may `replace` one of its name."""


def _struct_parts(a: Value, form: str) -> Value:
    fields: Sequence[Value] = containers.fields_of(require_struct(a))
    if form == "row":
        return containers.make_struct(containers.unnamed(len(fields)), fields, like=a)
    if form == "names":
        fields = [constant(name, STR) for name in a.type.names]
    is_struct = CATALOG["is_not_null"].rule(a)
    result: Value = CATALOG["when"].rule(is_struct, containers.make_list(unify(fields)))
    return result


@function(_struct_parts)
def sql_struct_parts(a: Subject, form: Literal["names", "list", "row"]) -> Expr:
    """Return the list of a struct's names or of its values, or its values with no names."""
