"""The rules that put lists, structs and maps together and take them apart, with no conversions."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arguments, arrays, encodings, lists
from turbine.arrow.lists import Lists, plain_type
from turbine.dtypes import BINARY, BOOL, JSON, NULL, STR, DType
from turbine.errors import ExpressionError
from turbine.functions.nested import ordering
from turbine.functions.types.decoding import from_stored
from turbine.ir.ops import FALSE, ArrayFunction, array_function
from turbine.ir.values import NEVER, Value, constant, from_array, to_array, vector
from turbine.lazy import pc

KEYS, VALUES = 0, 1  # the fields of a map's entries
_MAX_DEPTH, _MAX_FIELDS = 60, 10_000  # Arrow's C interface refuses a type of 64 levels

# Looking these up once saves microseconds on each batch.
arrow_function = functools.cache(lambda name: pc.get_function(name))
_field_options = functools.cache(lambda position: pc.StructFieldOptions(position))


def _require(a: Value, is_accepted: bool, description: str, default_type: DType) -> Value:
    if a.type == NULL:
        return replace(constant(None, default_type), failure=a.failure)
    if not is_accepted:
        hint = "; map_keys() and map_values() give its lists" if pat.is_map(a.type) else ""
        raise ExpressionError(f"expected {description}, but got {a}{hint}")
    return a


def require_list(a: Value) -> Value:
    """Return the value if it is any kind of list, and raise otherwise."""
    return _require(a, lists.is_list(a.type), "a list", pa.list_(NULL))


def require_map(a: Value) -> Value:
    return _require(a, pat.is_map(a.type), "a map", pa.map_(STR, NULL))


def require_struct(a: Value) -> Value:
    if not pat.is_struct(a.type):
        raise ExpressionError(f"expected a struct, but got {a}")
    return a


def item_type(a: Value) -> DType:
    """Return the type in which functions see the items of a list."""
    return plain_type(a.type.value_type)


def unnamed(count: int) -> list[str]:
    """Return the names that DuckDB gives to the fields of a struct that was written with none."""
    return [f"element{number}" for number in range(1, count + 1)]


def _within_limits(dtype: DType) -> DType:
    """Return a type that a constructor makes, or raise if it is too deep or too large."""
    parts, count = [dtype], 0
    for _ in range(_MAX_DEPTH + 1):
        parts = [part.field(number).type for part in parts for number in range(part.num_fields)]
        if not parts:
            return dtype
        if (count := count + len(parts)) > _MAX_FIELDS:
            break
    raise ExpressionError(
        f"a nested value may have at most {_MAX_DEPTH} levels and {_MAX_FIELDS:,} fields"
    )


def taking_nulls(cost: int) -> Callable[[Callable[..., pa.Array]], ArrayFunction]:
    """Declare an array function for which a null argument does not give null.

    It must see whole columns, since a dictionary's entries and a memo leave out the nulls.
    """
    return array_function(cost, reads_dictionary=True)


def apply_to_nulls(
    function: ArrayFunction, dtype: DType, *args: Value, options: tuple[Any, ...] = ()
) -> Value:
    """Apply a function that is `taking_nulls`. A row fails wherever an argument does."""
    result = from_array(function(dtype, *map(to_array, args), options=options))
    failure = functools.reduce(operator.or_, (arg.failure for arg in args), NEVER)
    return replace(result, failure=failure)


def _interleave(columns: Sequence[NDArray[Any]], rows: int, dtype: Any) -> pa.Array:
    table = np.empty((rows, len(columns)), dtype)
    for place, column in enumerate(columns):
        table[:, place] = column
    return arrays.from_numbers(table.reshape(-1))


@taking_nulls(cost=10)
def _list_of(*items: pa.Array | pa.Scalar) -> pa.Array:
    rows, parts = arguments.row_count(*items), list(map(arguments.as_array, items))
    dtype = parts[0].type
    has_words = dtypes.is_native(dtype) and 8 <= dtype.bit_width <= 64
    if has_words and not any(part.null_count for part in parts):
        word = f"i{dtype.byte_width}"
        flat = _interleave([arrays.numbers(part, word) for part in parts], rows, word).view(dtype)
    else:
        ends = itertools.pairwise(itertools.accumulate(map(len, parts), initial=0))
        places = [np.arange(start, end, dtype=np.int32) for start, end in ends]
        flat = lists.take(lists.join(parts), _interleave(places, rows, np.int32))
    return Lists.of_each(flat, len(items)).to_array()


def make_list(items: Sequence[Value]) -> Value:
    """Return the list of some values of one type."""
    if not items:
        return constant([], pa.list_(NULL))
    return apply_to_nulls(_list_of, _within_limits(pa.list_(plain_type(items[0].type))), *items)


@taking_nulls(cost=0)
def _struct_of(*args: Any) -> pa.Array:
    """Take a value with the structs' nulls, then the fields, and then the structs' type."""
    like, *fields, dtype = args
    rows = arguments.row_count(like, *fields)
    validity = arrays.validity(like) if isinstance(like, pa.Array) else None
    children = [lists.plain(arguments.as_column(field, rows)) for field in fields]
    return pa.Array.from_buffers(dtype, rows, [validity], children=children)


def make_struct(names: Sequence[str], fields: Sequence[Value], like: Value | None = None) -> Value:
    """Return the struct of some fields, which is null where `like` is."""
    if not fields:
        raise ExpressionError("a struct needs at least one field")
    for name in (name for name in names if "\0" in name):  # Arrow's C interface would cut it
        raise ExpressionError(f"the field {name!r} has a NUL in its name; give it another")
    dtype = pa.struct([(n, plain_type(field.type)) for n, field in zip(names, fields, strict=True)])
    like = like or constant(True, BOOL)
    if like.valid is FALSE:
        return replace(constant(None, dtype), failure=like.failure)
    made = apply_to_nulls(_struct_of, _within_limits(dtype), like, *fields, options=(dtype,))
    return keeping_json(made, pa.struct(zip(names, map(type_with_json, fields), strict=True)))


def type_with_json(value: Value) -> DType:
    """Return the plain type of a value, except that `json` at any depth is not just text."""
    return JSON if value.encoding == JSON else plain_type(value.type, keeps_json=True)


def list_type_of(item: Value) -> DType:
    """Return the type of a list of such values, with any `json` in them."""
    return pa.list_(type_with_json(item))


_view = array_function(cost=0, keeps_nulls=True)(lambda values, dtype: values.view(dtype))


def keeping_json(made: Value, *sources: DType) -> Value:
    """Make the text in a plain value `json` wherever it is in all the types that it came from."""
    dtype = lists.with_json(made.type, sources)
    if dtype in (made.type, JSON):
        return replace(made, encoding=JSON) if dtype == JSON else made
    return replace(vector(_view, dtype, made, options=(dtype,)), node=made.node)


_plain = array_function(cost=1, keeps_nulls=True)(lists.plain)


def made_plain(a: Value) -> Value:
    """Decode a container at every depth. Any `json` in it becomes text."""
    return vector(_plain, plain_type(a.type), a)


def without_encoded_parts(a: Value) -> Value:
    """Decode a container that has dictionaries or runs in it, which Arrow cannot always join."""
    is_encoded = lists.is_container(a.type) and _is_encoded(a.type)
    return keeping_json(made_plain(a), a.type) if is_encoded else a


def _is_encoded(dtype: DType) -> bool:
    parts = (dtype.field(number).type for number in range(dtype.num_fields))
    return pat.is_dictionary(dtype) or pat.is_run_end_encoded(dtype) or any(map(_is_encoded, parts))


@array_function(cost=0)
def _plain_field(structs: pa.Array, position: int) -> pa.Array:
    """Return a field of numbers, times or text that needs no decoding."""
    if not structs.null_count:
        return structs.field(position)
    return arrow_function("struct_field").call([structs], _field_options(position))


@array_function(cost=0)
def _any_field(structs: pa.Array, position: int) -> pa.Array:
    """Return a field of any type, decoded."""
    values = encodings.plain(structs.field(position))
    if not structs.null_count:
        return values
    if pat.is_union(values.type) or values.type == NULL:  # these have no bitmap to combine
        return values.take(arrays.from_numbers(np.arange(len(values)), arrays.is_valid(structs)))
    return pa.StructArray.from_arrays([values], ["only"], mask=structs.is_null()).flatten()[0]


def field_at(a: Value, position: int) -> Value:
    """Return a field of a struct."""
    stored = a.type[position].type
    call = _plain_field if dtypes.is_native(stored) or stored in (STR, BINARY) else _any_field
    return from_stored(vector(call, dtypes.logical(stored), a, options=(position,)), stored)


def fields_of(a: Value) -> list[Value]:
    return [field_at(a, position) for position in range(a.type.num_fields)]


@array_function(cost=0, keeps_nulls=True)
def _part_of_entries(maps: pa.Array, position: int) -> pa.Array:
    entries = Lists.of(maps)
    return entries.with_items(entries.items.field(position)).to_array()


def map_part(a: Value, position: int) -> Value:
    """Return the list of a map's `KEYS` or of its `VALUES`."""
    stored = pa.list_((a.type.key_type, a.type.item_type)[position])
    part = vector(_part_of_entries, plain_type(stored), a, options=(position,))
    return replace(keeping_json(part, stored), node=a.node)


@array_function(cost=20)
def _map_of(*args: pa.Array | pa.Scalar) -> pa.Array:
    """Pair keys with values. Give null if their numbers differ, or a key is null or repeats."""
    keys, values = (Lists.of(arg).repeated(arguments.row_count(*args)) for arg in args)
    sizes, validity = keys.sizes, arguments.all_valid(*args)
    is_sound = (keys.count_true(ordering.mark_firsts(keys)) == sizes) & (values.sizes == sizes)
    if not is_sound.all():
        validity = arguments.intersection(keys.rows, validity, arrays.bitmap(is_sound))
        keys, values = (
            Lists.of_ranges(each.items, each.bounds[:-1], sizes * is_sound, None)
            for each in (keys, values)
        )
    entries = lists.structs([keys.items, values.items], ["key", "value"])
    return Lists(keys.rows, keys.offsets, entries, validity).to_maps()


def make_map(keys: Value, values: Value) -> Value:
    """Return the map of a list of keys, which cannot have the null type, and a list of values."""
    ordering.require_ordered(item_type(keys), keys)
    reason = "a map needs one value for each key, and no key may be null or repeated"
    dtype = pa.map_(item_type(keys), item_type(values))
    made = vector(_map_of, dtype, keys, values, null_means=reason)
    return keeping_json(made, pa.map_(dtype.key_type, values.type.value_type))
