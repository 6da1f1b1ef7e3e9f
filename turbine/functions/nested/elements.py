"""Functions that read the fields of structs, the elements of lists and the entries of maps."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arguments, arrays, encodings, lists
from turbine.arrow.lists import Lists, plain_type
from turbine.dtypes import I32, I64, NULL, STR
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Comparand, Expr, Operand, Subject, function
from turbine.functions.nested import containers, searches
from turbine.functions.nested.containers import KEYS, VALUES, require_list, require_map
from turbine.functions.nested.operands import list_and_item, ordered
from turbine.functions.nested.reshaping import character_at
from turbine.functions.text import splitting
from turbine.functions.types.conversion import convert, literal_value
from turbine.functions.types.decoding import from_stored
from turbine.functions.types.promotion import integer
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.lists import gather_items, locate_items
from turbine.native.text.columns import FIXED, SPANS, TextColumn

__all__ = [
    "field",
    "get_item",
    "list_get",
    "list_length",
    "map_contains",
    "map_entries",
    "map_get",
    "map_keys",
    "map_values",
]

_NO_INDEX = 2**63 - 1  # replaces a null index, as it is outside every list and so gives null


def field_named(a: Value, name: str) -> Value:
    if a.type == NULL:
        return convert(a, NULL)
    if pat.is_map(a.type):
        return look_up(a, literal_value(name))
    positions = containers.require_struct(a).type.get_all_field_indices(name)
    if len(positions) != 1:
        hint = suggest(name, (field.name for field in a.type), "fields")
        raise (ExpressionError if positions else MissingColumnError)(
            f"{a.text} has {len(positions) or 'no'} fields named {name!r}; {hint}"
        )
    return containers.field_at(a, positions[0])


@function(field_named)
def field(a: Subject, name: str) -> Expr:
    """Return a field of a struct, or the value that a map has for a name.

    >>> evaluate(fn.field("geo", "city"), geo=[{"city": "Oslo"}, None])
    ['Oslo', None]
    """


@array_function(cost=5)
def _element(values: pa.Array | pa.Scalar, index: pa.Array | pa.Scalar) -> pa.Array:
    """Return the element of each list at an index, or null if the index is out of range."""
    if isinstance(index, pa.Scalar):
        constant = ctypes.c_int64(index.as_py() if index.is_valid else _NO_INDEX)
        indices, stride = ctypes.addressof(constant), 0
    else:
        index = index.fill_null(_NO_INDEX) if index.null_count else index
        indices, stride = arrays.address(index), 1
    if isinstance(values, pa.Scalar):
        items = Lists.of(values).items
        column = TextColumn(FIXED, 0, len(items), 0, len(index))
    else:
        column, items = _describe(values), values.values
    if interop.can_gather(dtype := items.type):
        fixed = interop.describe_fixed(items)
        return interop.compute(
            gather_items, dtype, column, indices, stride, fixed, dtype.bit_width
        )[0]
    return encodings.take(items, interop.compute(locate_items, I64, column, indices, stride)[0])


def _describe(values: pa.Array) -> TextColumn:
    """Describe any kind of list by the position of its first item and its length."""
    if pat.is_list(values.type) or pat.is_large_list(values.type):
        return interop.describe(values)
    sizes = pc.list_value_length(values).fill_null(0).cast(I64)
    if pat.is_fixed_size_list(values.type):
        rows = np.arange(values.offset, values.offset + len(values))
        starts = arrays.from_numbers(rows * values.type.list_size)
    else:
        starts = values.offsets.cast(I64)
    addresses = arrays.address(starts), arrays.address(sizes)
    return TextColumn(SPANS, *addresses, 0, len(values), _owners=(starts, sizes))


def element(a: Value, index: Value) -> Value:
    a, index = require_list(a), integer(index)
    stored = a.type.value_type
    return splitting.part_of(a, index) or from_stored(
        vector(_element, dtypes.logical(stored), a, index), stored
    )


@function(element)
def list_get(a: Subject, index: Subject) -> Expr:
    """Return the element at an index, or null if the index is out of range.

    Indices start at 0, and a negative index counts from the end.

    >>> evaluate(fn.list_get("a", -1), a=[[1, 2], [], None])
    [2, None, None]
    """


@array_function(cost=1, keeps_nulls=True)
def _size(values: pa.Array) -> pa.Array:
    sizes = containers.arrow_function("list_value_length").call([values])
    return sizes if sizes.type == I32 else sizes.cast(I32)


@array_function(cost=1, keeps_nulls=True)
def _size_of_maps(maps: pa.Array) -> pa.Array:
    entries = Lists.of(maps)
    return entries.as_i32(entries.sizes)


def size(a: Value) -> Value:
    return (
        vector(_size_of_maps, I32, a) if pat.is_map(a.type) else vector(_size, I32, require_list(a))
    )


@function(size, sql_names=("array_length",))
def list_length(a: Subject) -> Expr:
    """Return the number of elements in a list, or of entries in a map, as i32.

    >>> evaluate(fn.list_length("a"), a=[[1, 2], [], None])
    [2, 0, None]
    """


@array_function(cost=8)
def _value_for(maps: Any, key: Any) -> pa.Array:
    """Return the value for each row's key, which has the type of the map's keys."""
    entries, rows = Lists.of(maps), arguments.row_count(maps, key)
    indices, found = searches.find(entries.with_items(entries.items.field(KEYS)), key, rows)
    positions = pa.py_buffer(np.frombuffer(indices, np.int32, rows) + entries.bounds[:-1])
    places = pa.Array.from_buffers(I32, rows, [found, positions])
    return lists.plain(lists.take(entries.items.field(VALUES), places))


def look_up(a: Value, key: Value) -> Value:
    given = containers.map_part(a := require_map(a), KEYS)
    keys, key = list_and_item(ordered(given), key, "compare a key of")
    if keys is given:
        found = vector(_value_for, plain_type(a.type.item_type), a, key)
        return containers.keeping_json(found, a.type.item_type)
    return element(containers.map_part(a, VALUES), searches.position(keys, key))


@function(look_up, sql_names=("map_extract_value",))
def map_get(a: Subject, key: Comparand) -> Expr:
    """Return the value that a map has for a key, or null if it has none.

    >>> evaluate(fn.map_get({200: "OK", 404: "Not Found"}, fn.col("status")), status=[404, 500])
    ['Not Found', None]
    """


def _get_item(a: Value, key: Value) -> Value:
    if pat.is_map(a.type):
        return look_up(a, key)
    if pat.is_struct(a.type) or (a.type == NULL and key.type == STR):
        if not (key.is_constant and key.type == STR):
            raise ExpressionError(f"a field of {a} is chosen by a constant name, not by {key}")
        return field_named(a, key.data.detail)
    return character_at(a, key) if a.type == STR else element(a, key)


@function(_get_item)
def get_item(a: Subject, key: Operand) -> Expr:
    """Return `a[key]`: an element of a list, a character of text, a map's value or a field.

    On an expression, `a[key]` calls this, and `a[start:stop]` calls `list_slice`.

    >>> evaluate(fn.col("users")[-1]["name"][:2], users=[[{"name": "Ada"}, {"name": "Alan"}], []])
    ['Al', None]
    """


def has_key(a: Value, key: Value) -> Value:
    return searches.contains(containers.map_part(require_map(a), KEYS), key)


@function(has_key)
def map_contains(a: Subject, key: Comparand) -> Expr:
    """Return whether a map has a key.

    >>> evaluate(fn.map_from_lists("k", "v").map_contains("x"), k=[["x"], []], v=[[1], []])
    [True, False]
    """


@function(lambda a: containers.map_part(require_map(a), KEYS))
def map_keys(a: Subject) -> Expr:
    """Return the list of a map's keys.

    >>> evaluate(fn.map_keys({1: "a", 2: "b"}))
    [[1, 2]]
    """


@function(lambda a: containers.map_part(require_map(a), VALUES))
def map_values(a: Subject) -> Expr:
    """Return the list of a map's values.

    >>> evaluate(fn.map_values({1: "a", 2: "b"}))
    [['a', 'b']]
    """


@array_function(cost=0, keeps_nulls=True)
def _entries(maps: pa.Array) -> pa.Array:
    entries = Lists.of(maps)
    fields = [entries.items.field(position) for position in (KEYS, VALUES)]
    return entries.with_items(lists.structs(fields, ["key", "value"])).to_array()


def _map_entries(a: Value) -> Value:
    dtype = (a := require_map(a)).type
    stored = pa.list_(pa.struct([("key", dtype.key_type), ("value", dtype.item_type)]))
    return containers.keeping_json(vector(_entries, plain_type(stored), a), stored)


@function(_map_entries)
def map_entries(a: Subject) -> Expr:
    """Return a map as a list of structs, which each have a `key` and a `value`.

    >>> evaluate(fn.map_entries({1: "a"}))
    [[{'key': 1, 'value': 'a'}]]
    """
