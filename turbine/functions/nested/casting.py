"""The common type of nested types, and conversions between them, given those of their parts."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import NULL, DType
from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG, LITERAL, Node
from turbine.functions.nested import containers, itemwise
from turbine.functions.nested.containers import KEYS, VALUES
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.values import Value, constant, vector


def common_type(
    a: DType, b: DType, promote: Callable[[DType, DType], DType | None]
) -> DType | None:
    """Return the common type of two lists, maps or structs, or None if they have none."""
    a, b = lists.plain_type(a), lists.plain_type(b)
    if a.id != b.id:
        return None
    if pat.is_list(a):
        return None if (item := promote(a.value_type, b.value_type)) is None else pa.list_(item)
    if pat.is_map(a):
        key, value = promote(a.key_type, b.key_type), promote(a.item_type, b.item_type)
        return None if key is None or value is None else pa.map_(key, value)
    a, b = (b, a) if _is_unnamed(a) else (a, b)
    if (names := _names_in(b, a)) is None:
        return None
    fields: dict[str, DType | None] = {field.name: field.type for field in a}
    for name, field in zip(names, b, strict=True):
        fields[name] = promote(fields[name], field.type) if name in fields else field.type
    return None if any(each is None for each in fields.values()) else pa.struct(fields)


def _is_unnamed(struct: DType) -> bool:
    return bool(struct.names == containers.unnamed(struct.num_fields))


def _names_in(source: DType, target: DType) -> list[str] | None:
    """Return what a struct's fields are called in another, or None if the two do not match."""
    if any(len(set(each.names)) < each.num_fields for each in (source, target)):
        return None
    if _is_unnamed(source) or _is_unnamed(target):
        return target.names if source.num_fields == target.num_fields else None
    return list(source.names)


def convert(
    value: Value, target: DType, convert_part: Callable[[Value, DType], Value]
) -> Value | None:
    """Convert a nested value to a plain type of its own kind, or else return None.

    A struct's fields are matched by name. Those that it lacks are null, and others are dropped.
    """
    source = lists.plain_type(value.type)
    if source.id != target.id:
        return None
    if source == target:
        return containers.made_plain(value)
    if pat.is_list(source):
        if value.is_constant and (folded := _constant_list(value, target, convert_part)):
            return folded
        return itemwise.each_item(value, lambda item: convert_part(item, target.value_type))
    if pat.is_map(source):
        parts = zip((KEYS, VALUES), (target.key_type, target.item_type), strict=True)
        keys, values = (convert_part(containers.map_part(value, n), pa.list_(t)) for n, t in parts)
        return containers.make_map(keys, values)
    if (names := _names_in(source, target)) is None:
        return None
    given = dict(zip(names, containers.fields_of(value), strict=True))
    fields = [
        convert_part(replace(given[f.name], node=value.node), f.type)
        if f.name in given
        else constant(None, lists.plain_type(f.type))
        for f in target
    ]
    return containers.make_struct(target.names, fields, like=value)


def cast(a: Value, dtype: DType, cast_part: Callable[[Value, DType], Value]) -> Value:
    """Apply a rule for casts to a nested type. A list may also be large, or of a fixed size."""
    if a.type == dtype:
        return replace(a, weak=False)
    is_list = lists.is_list(dtype)
    usual = target = lists.plain_type(dtype, keeps_json=pat.is_list(dtype) or not is_list)
    if pat.is_large_list(dtype):
        usual = pa.large_list(target.value_type)
    elif pat.is_fixed_size_list(dtype):
        usual = pa.list_(target.value_type, dtype.list_size)
    if dtype != usual:
        raise ExpressionError(f"cannot cast to {dtype}; use {dtypes.name(usual)}")
    if (
        pat.is_struct(a.type)
        and pat.is_struct(target)
        and set(target.names).isdisjoint(_names_in(a.type, target) or ())
    ):
        raise ExpressionError(f"cannot cast {a} to {target}, as their fields do not match")
    if a.type == NULL:
        result: Value | None = replace(constant(None, target), failure=a.failure)
    else:
        result = convert(a, target, cast_part)
    if result is None:
        raise ExpressionError(f"cannot cast {a} to {dtypes.name(dtype)}")
    result = containers.keeping_json(result, target)
    if pat.is_fixed_size_list(dtype):
        reason = f"the list does not have {dtype.list_size} items"
        result = vector(_of_size, target, result, options=(dtype.list_size,), null_means=reason)
    return replace(result, encoding=None if usual == target else usual)


@array_function(cost=2)
def _of_size(values: pa.Array, size: int) -> pa.Array:
    column = Lists.of(values)
    return column.only(arrays.bitmap(column.sizes == size)).to_array()


def written_items(literal: Value) -> list[Node]:
    """Return the literals that a constant list was written with, or none if it has other items."""
    node = literal.node
    while node and node.function in CATALOG and CATALOG[node.function].is_adjustment:
        node = node.args[0]
    items = node.args if node and node.function == "list_value" else ()
    return list(items) if all(item.function == LITERAL for item in items) else []


def _constant_list(
    value: Value, target: DType, convert_item: Callable[[Value, DType], Value]
) -> Value | None:
    """Convert a constant list while planning, or return None if some item needs a kernel."""
    source, items = lists.plain(ops.scalar(value.data).values), []
    dtype = source.type
    stored = source.view(dtypes.storage(dtype)) if dtypes.is_native(dtype) else source
    for each in stored.to_pylist() or [None]:
        item = convert_item(replace(constant(each, dtype), node=value.node), target.value_type)
        if item.type != target.value_type or not (item.is_constant or each is None):
            return None
        items.append(item if item.is_constant else constant(None, item.type))
    return containers.make_list(items) if len(source) else constant([], target)
