"""Bringing the arguments of a function of lists to one type of item."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from turbine.arrow import lists
from turbine.dtypes import DType
from turbine.functions.nested import ordering
from turbine.functions.nested.containers import item_type, require_list
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import coerce_literals, common_type
from turbine.ir import ops
from turbine.ir.values import Value


def with_items(a: Value, dtype: DType) -> Value:
    """Convert a list's items. If they have the type already, the list keeps its encoding."""
    return a if item_type(a) == dtype else convert(a, pa.list_(dtype))


def requiring_items(a: Value, require: Callable[[Value], Value]) -> Value:
    """Return a list with the items that a function such as `number` would make of them."""
    return with_items(a := require_list(a), lists.plain_type(require(_any_item(a)).type))


def _any_item(a: Value) -> Value:
    """Return a stand-in for an item, which serves only to find a type and to word an error."""
    return Value(item_type(a), ops.variable(item_type(a)), node=a.node)


def alike(*args: Value, verb: str = "combine") -> list[Value]:
    """Require lists, and convert their items to one type."""
    values = coerce_literals(list(map(require_list, args)), verb)
    dtype = lists.plain_type(common_type(values, verb).value_type)
    return [with_items(each, dtype) for each in values]


def list_and_item(a: Value, item: Value, verb: str) -> tuple[Value, Value]:
    """Require a list, and convert its items and another value to one type."""
    if (a := require_list(a)).weak and not item.weak:
        as_list = replace(item, type=pa.list_(item.type), data=ops.variable(item.type))
        a = replace(coerce_literals([a, as_list], verb)[0], node=a.node)
    values = coerce_literals([_any_item(a), item], verb)
    dtype = lists.plain_type(common_type(values, verb))
    return with_items(a, dtype), convert(values[1], dtype)


def ordered(a: Value) -> Value:
    """Require a list whose items can be compared."""
    ordering.require_ordered(item_type(a := require_list(a)), a)
    return a
