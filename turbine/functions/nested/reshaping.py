"""Functions that slice lists, and that join them."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arguments, arrays, lists, splicing
from turbine.arrow.lists import Lists
from turbine.dtypes import I64, NULL, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.expr.node import CATALOG
from turbine.functions.nested.containers import (
    apply_to_nulls,
    item_type,
    keeping_json,
    list_type_of,
    require_list,
    taking_nulls,
)
from turbine.functions.nested.operands import alike, list_and_item, requiring_items
from turbine.functions.text.slicing import cut_code_points
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer, text
from turbine.ir import ops
from turbine.ir.ops import Op, array_function
from turbine.ir.values import Value, constant, strict, vector
from turbine.native import interop
from turbine.native.nested import layout

__all__ = [
    "array_to_string",
    "flatten",
    "list_append",
    "list_concat",
    "list_prepend",
    "list_reverse",
    "list_slice",
]

FAR = 2**62  # beyond either end of any list or text, yet safe to add a size to


_slice = array_function(cost=10)(splicing.slices)


def slice_of(a: Value, start: Value, stop: Value, step: int) -> Value:
    if step == 0 or (a.type == STR and step != 1):
        raise ExpressionError(f"the step of a slice of {a} cannot be {step}")
    open_ends = (0, FAR) if step > 0 else (FAR, -FAR)
    start, stop = (
        constant(default, I64) if end.weak and end.type == NULL else integer(end)
        for end, default in zip((start, stop), open_ends, strict=True)
    )
    if a.type == STR:
        return _slice_text(a, start, stop)
    a, step = require_list(a), max(-lists.MOST_ITEMS, min(step, lists.MOST_ITEMS))
    sliced = vector(_slice, pa.list_(item_type(a)), a, start, stop, options=(step,))
    return keeping_json(sliced, a.type)


def _slice_text(a: Value, start: Value, stop: Value) -> Value:
    if start.is_constant and stop.is_constant:
        first, last = start.data.detail, stop.data.detail
        if last < 0 or first >= 0 or last >= FAR:
            return cut_code_points(a, first, last if last < 0 else max(last - max(first, 0), 0))
    size = ops.to(CATALOG["length"].rule(a).data, I64)

    def clipped(end: Op) -> Op:
        zero = ops.like(end, 0)
        place = ops.select(ops.LESS(end, zero), ops.ADD(end, size), end)
        return ops.select(ops.LESS(place, zero), zero, place)

    begin, end = clipped(start.data), clipped(stop.data)
    count = ops.select(ops.LESS(begin, end), ops.SUBTRACT(end, begin), ops.like(end, 0))
    return cut_code_points(a, strict(I64, begin, start, stop), Value(I64, count))


def character_at(a: Value, index: Value) -> Value:
    """Return one character of some text, which is empty if the index is out of range."""
    index = integer(index)
    if index.is_constant:
        place = min(index.data.detail, FAR)
        return _slice_text(a, index, constant(place + 1 or FAR, I64))
    after = ops.ADD(index.data, ops.like(index.data, 1))
    is_last = ops.EQUAL(after, ops.like(after, 0))
    return _slice_text(a, index, Value(I64, ops.select(is_last, ops.like(after, FAR), after)))


@function(slice_of)
def list_slice(a: Subject, start: Subject, stop: Subject = None, step: int = 1) -> Expr:
    """Return `a[start:stop:step]` of a list or of text, as Python would. Text takes no step.

    None stands for either end, but a bound that is null in some row gives null.

    >>> evaluate(fn.list_slice("a", 1, -1), a=[[1, 2, 3, 4], [1]])
    [[2, 3], []]
    """


def _reverse(a: Value) -> Value:
    return slice_of(require_list(a), constant(FAR, I64), constant(-FAR, I64), -1)


@function(_reverse, sql_names=("array_reverse",))
def list_reverse(a: Subject) -> Expr:
    """Reverse the order of a list's items.

    >>> evaluate(fn.list_reverse("a"), a=[[1, 2, 3]])
    [[3, 2, 1]]
    """


@taking_nulls(cost=15)
def _concat(*args: Any) -> pa.Array:
    return splicing.concatenated(list(map(Lists.of, args)), arguments.row_count(*args))


def concat(*args: Value) -> Value:
    """Join lists, of which any that is null counts as empty."""
    parts = alike(*args)
    joined = apply_to_nulls(_concat, pa.list_(item_type(parts[0])), *parts)
    return keeping_json(joined, *(each.type for each in args))


@array_function(cost=15)
def _concat_or_null(*args: Any) -> pa.Array:
    parts = list(map(Lists.of, args))
    return splicing.concatenated(parts, arguments.row_count(*args), arguments.all_valid(*args))


def concat_or_null(*args: Value) -> Value:
    parts = alike(*args)
    joined = vector(_concat_or_null, pa.list_(item_type(parts[0])), *parts)
    return keeping_json(joined, *(each.type for each in args))


@function(concat, sql_names=("list_cat", "array_concat", "array_cat"))
def list_concat(*args: Subject) -> Expr:
    """Join lists end to end. A null list counts as empty, whereas `concat` would give null.

    >>> evaluate(fn.list_concat("a", "b"), a=[[1], None], b=[[2, 3], [4]])
    [[1, 2, 3], [4]]
    """


@taking_nulls(cost=15)
def _extend(values: Any, item: Any, at_end: bool) -> pa.Array:
    parts = [Lists.of(values), Lists.of_each(arguments.as_array(item))]
    return splicing.concatenated(
        parts if at_end else parts[::-1], arguments.row_count(values, item)
    )


def _with_item(a: Value, item: Value, *, at_end: bool) -> Value:
    sources = a.type, list_type_of(item)
    a, item = list_and_item(a, item, "combine an item of")
    extended = apply_to_nulls(_extend, pa.list_(item_type(a)), a, item, options=(at_end,))
    return keeping_json(extended, *sources)


@function(functools.partial(_with_item, at_end=True), sql_names=("array_append", "array_push_back"))
def list_append(a: Subject, item: Operand) -> Expr:
    """Add an item at the end of a list. A null list counts as empty.

    >>> evaluate(fn.list_append("a", 9), a=[[1], None])
    [[1, 9], [9]]
    """


@function(functools.partial(_with_item, at_end=False))
def list_prepend(a: Subject, item: Operand) -> Expr:
    """Add an item at the start of a list. A null list counts as empty. SQL takes the item first.

    >>> evaluate(fn.list_prepend("a", 9), a=[[1], None])
    [[9, 1], [9]]
    """


@array_function(cost=2, keeps_nulls=True)
def _flatten(values: pa.Array) -> pa.Array:
    outer = Lists.of(values)
    items = outer.items
    inner = Lists.of(items if lists.is_list(items.type) else lists.plain(items))
    offsets = pa.py_buffer(inner.bounds.take(outer.bounds))
    return Lists(outer.rows, offsets, inner.items, outer.validity).to_array()


def _flatten_rule(a: Value) -> Value:
    a = requiring_items(a, require_list)
    return keeping_json(vector(_flatten, item_type(a), a), a.type.value_type)


@function(_flatten_rule)
def flatten(a: Subject) -> Expr:
    """Join the lists in a list of lists. Those that are null are skipped.

    >>> evaluate(fn.flatten("a"), a=[[[1, 2], None, [3]]])
    [[1, 2, 3]]
    """


@array_function(cost=15)
def _join(values: Any, separator: Any) -> pa.Array:
    column = Lists.of(values).repeated(rows := arguments.row_count(values, separator))
    column = column.with_items(lists.plain(column.items))
    items, gaps = interop.describe(column.items), arguments.as_array(separator)
    gaps = gaps.fill_null("") if gaps.null_count else gaps
    if len(gaps) == 1:
        gap_bytes = len(gaps[0].as_buffer()) * len(column.items)
    else:
        gap_bytes = (
            int(np.diff(arrays.offsets(gaps)).astype(np.int64) @ column.sizes) if rows else 0
        )
    builder = interop.TextBuilder(STR, rows, arrays.byte_count(column.items) + gap_bytes)
    size = layout.join_items(builder.output, column.describe_items(), items, interop.describe(gaps))
    validity = arguments.intersection(
        rows, builder.validity, arguments.all_valid(values, separator)
    )
    return builder.finish(rows, size, validity)


def _array_to_string(a: Value, separator: Value) -> Value:
    return vector(_join, STR, requiring_items(a, lambda item: convert(item, STR)), text(separator))


@function(_array_to_string)
def array_to_string(a: Subject, separator: Operand) -> Expr:
    """Join a list's items as text. Nulls are skipped, and a list of only nulls gives null.

    >>> evaluate(fn.array_to_string("a", "-"), a=[[1, None, 2], []])
    ['1-2', '']
    """
