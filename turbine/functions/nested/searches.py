"""Functions that search and sort lists, and that treat them as sets.

They take items of any type. NaN equals NaN, and comes after all other numbers.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arguments, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import BOOL, I32
from turbine.expr import Comparand, Expr, Operand, Subject, function
from turbine.functions.nested import ordering
from turbine.functions.nested.containers import (
    apply_to_nulls,
    item_type,
    keeping_json,
    taking_nulls,
)
from turbine.functions.nested.operands import alike, list_and_item, ordered
from turbine.ir.ops import ArrayFunction, array_function
from turbine.ir.values import Value, vector
from turbine.native import interop
from turbine.native.nested import ordering as routines

__all__ = [
    "list_contains",
    "list_distinct",
    "list_has_all",
    "list_has_any",
    "list_intersect",
    "list_position",
    "list_sort",
]


def find(column: Lists, wanted: pa.Array | pa.Scalar, rows: int) -> tuple[pa.Buffer, pa.Buffer]:
    """Return the index of each row's wanted value in its list, and the bitmap of those found."""
    indices, found = interop.allocate(rows, 32), interop.allocate(rows, 1)
    if rows:
        scratch = ordering.scratch_for(column) if column.rows == 1 else found
        wanted = arguments.as_array(wanted)
        singles = Lists(
            len(wanted), column.offsets, wanted
        )  # the routine reads no offsets of these
        among, values = ordering.describe(rows, column, singles)
        routines.find_values(indices.address, found.address, among, values, scratch.address)
    return indices, found


@array_function(cost=5)
def _contains(values: Any, wanted: Any) -> pa.Array:
    _, found = find(Lists.of(values), wanted, rows := arguments.row_count(values, wanted))
    return arguments.mask(rows, found, arguments.all_valid(values, wanted))


def contains(a: Value, value: Value) -> Value:
    a, value = list_and_item(a, value, "compare an item of")
    return vector(_contains, BOOL, ordered(a), value)


@function(contains, sql_names=("list_has", "array_contains", "array_has"))
def list_contains(a: Subject, value: Comparand) -> Expr:
    """Return whether a list has an item that equals a value.

    >>> evaluate(fn.list_contains("tags", "x"), tags=[["x", "y"], [None], None])
    [True, False, None]
    """


@taking_nulls(cost=5)
def _position(values: Any, wanted: Any) -> pa.Array:
    indices, found = find(Lists.of(values), wanted, rows := arguments.row_count(values, wanted))
    return pa.Array.from_buffers(I32, rows, [found, indices])


def position(a: Value, value: Value) -> Value:
    a, value = list_and_item(a, value, "compare an item of")
    return apply_to_nulls(_position, I32, ordered(a), value)


@function(position)
def list_position(a: Subject, value: Operand) -> Expr:
    """Return the index, from 0, of the first item that equals a value, or null if none does.

    A null value finds the first null item.

    >>> evaluate(fn.list_position("a", 7), a=[[5, 7, 7], [5]])
    [1, None]
    """


def sorted_positions(column: Lists, descending: bool, nulls_first: bool) -> pa.Array:
    """Return the positions of all items, in a stable order within each list."""
    count, (described,) = len(column.items), ordering.describe(column.rows, column)
    positions, spare = lists.allocate_positions(count), lists.allocate_positions(count)
    sign = -1 if descending else 1
    routines.sort_lists(positions.address, spare.address, described, sign, nulls_first)
    return pa.Array.from_buffers(I32, count, [None, positions], 0)


@array_function(cost=20, keeps_nulls=True)
def _sort(values: pa.Array, descending: bool, nulls_first: bool) -> pa.Array:
    positions = sorted_positions(column := Lists.of(values), descending, nulls_first)
    return column.with_items(lists.take(column.items, positions)).to_array()


def _same_items(call: ArrayFunction, a: Value, *options: object) -> Value:
    a = ordered(a)
    return keeping_json(vector(call, pa.list_(item_type(a)), a, options=options), a.type)


@function(lambda a, *options: _same_items(_sort, a, *options))
def list_sort(a: Subject, descending: bool = False, nulls_first: bool = False) -> Expr:
    """Sort the items of a list. Text is ordered by code point.

    >>> evaluate(fn.list_sort("a", descending=True), a=[[1, None, 3, 2]])
    [[3, 2, 1, None]]
    """


@array_function(cost=20, keeps_nulls=True)
def _distinct(values: pa.Array) -> pa.Array:
    column = Lists.of(values)
    return column.filter(ordering.mark_firsts(column)).to_array()


@function(lambda a: _same_items(_distinct, a), sql_names=("array_distinct",))
def list_distinct(a: Subject) -> Expr:
    """Remove nulls and repeated items from a list. The others keep their order.

    >>> evaluate(fn.list_distinct("a"), a=[[3, 1, None, 3]])
    [[3, 1]]
    """


def _as_mask(flags: Any, *args: Any) -> pa.Array:
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return arguments.mask(len(flags), bits, arguments.all_valid(*args))


@array_function(cost=20)
def _has_any(a: Any, b: Any) -> pa.Array:
    wanted, among = map(Lists.of, (b, a) if isinstance(a, pa.Scalar) else (a, b))
    return _as_mask(wanted.count_true(ordering.mark_members(wanted, among)) > 0, a, b)


def _of_two_sets(call: ArrayFunction, a: Value, b: Value) -> Value:
    return vector(call, BOOL, *map(ordered, alike(a, b, verb="compare")))


@function(lambda a, b: _of_two_sets(_has_any, a, b), sql_names=("array_has_any",))
def list_has_any(a: Subject, b: Subject) -> Expr:
    """Return whether two lists have an item in common. Null items do not count.

    >>> evaluate(fn.list_has_any("tags", ["x", "z"]), tags=[["x", "y"], ["y"]])
    [True, False]
    """


@array_function(cost=20)
def _has_all(a: Any, b: Any) -> pa.Array:
    wanted = Lists.of(b).repeated(arguments.row_count(a, b))
    found = wanted.count_true(ordering.mark_members(wanted, Lists.of(a)))
    return _as_mask(found == wanted.count_values(), a, b)


@function(lambda a, b: _of_two_sets(_has_all, a, b), sql_names=("array_has_all",))
def list_has_all(a: Subject, b: Subject) -> Expr:
    """Return whether `a` has every item of `b`. Null items do not count.

    >>> evaluate(fn.list_has_all("tags", ["x", "y"]), tags=[["y", "z", "x"], ["y"]])
    [True, False]
    """


@taking_nulls(cost=30)
def _intersect(a: Any, b: Any) -> pa.Array:
    column = Lists.of(a).repeated(arguments.row_count(a, b))
    common = column.filter(ordering.mark_members(column, Lists.of(b)))
    return common.filter(ordering.mark_firsts(common)).to_array()


def _list_intersect(a: Value, b: Value) -> Value:
    a, b = map(ordered, alike(a, b, verb="compare"))
    return keeping_json(apply_to_nulls(_intersect, pa.list_(item_type(a)), a, b), a.type)


@function(_list_intersect, sql_names=("array_intersect",))
def list_intersect(a: Subject, b: Subject) -> Expr:
    """Return the distinct items of `a` that are also in `b`. As in DuckDB, a null `b` is empty.

    >>> evaluate(fn.list_intersect("a", "b"), a=[[3, 1, 3, 2]], b=[[2, 3]])
    [[3, 2]]
    """
