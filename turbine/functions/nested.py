"""Functions that read the fields of structs and the elements of lists."""

import ctypes
import functools

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, I32, I64, NULL, STR
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr, Subject, function
from turbine.functions.text import splitting
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.lists import gather_items, locate_items
from turbine.native.text.columns import SPANS, TextColumn

__all__ = ["field", "list_get", "list_length"]

_NO_INDEX = 2**63 - 1  # replaces a null index, as it is outside every list and so gives null

# Looking these up once saves microseconds on each batch.
_arrow_function = functools.cache(lambda name: pc.get_function(name))
_field_options = functools.cache(lambda position: pc.StructFieldOptions(position))


@array_function(cost=0)
def _plain_field(structs: pa.Array, position: int) -> pa.Array:
    """Return a field of numbers, times or text that needs no decoding."""
    if not structs.null_count:
        return structs.field(position)
    return _arrow_function("struct_field").call([structs], _field_options(position))


@array_function(cost=0)
def _any_field(structs: pa.Array, position: int) -> pa.Array:
    """Return a field of any type, decoded."""
    values = encodings.plain(structs.field(position))
    if not structs.null_count:
        return values
    if pat.is_union(values.type) or values.type == NULL:  # these have no bitmap to combine
        return values.take(arrays.from_numbers(np.arange(len(values)), arrays.is_valid(structs)))
    return pa.StructArray.from_arrays([values], ["only"], mask=structs.is_null()).flatten()[0]


def _field(a: Value, name: str) -> Value:
    if a.type == NULL:
        return convert(a, NULL)
    if not pat.is_struct(a.type):
        raise ExpressionError(f"expected a struct, but got {a}")
    positions = a.type.get_all_field_indices(name)
    if len(positions) != 1:
        hint = suggest(name, (field.name for field in a.type), "fields")
        raise (ExpressionError if positions else MissingColumnError)(
            f"{a.text} has {len(positions) or 'no'} fields named {name!r}; {hint}"
        )
    stored = a.type[positions[0]].type
    call = _plain_field if dtypes.is_native(stored) or stored in (STR, BINARY) else _any_field
    return vector(call, dtypes.logical(stored), a, options=(positions[0],))


@function(_field, sql_names=("struct_extract",))
def field(a: Subject, name: str) -> Expr:
    """Return a field of a struct.

    >>> evaluate(fn.field("geo", "city"), geo=[{"city": "Oslo"}, None])
    ['Oslo', None]
    """


def _require_list(a: Value) -> Value:
    """Return the value if it is any kind of list, and raise otherwise."""
    kinds = (
        pat.is_list,
        pat.is_large_list,
        pat.is_fixed_size_list,
        pat.is_list_view,
        pat.is_large_list_view,
    )
    if a.type == NULL:
        return convert(a, pa.list_(NULL))
    if not any(is_kind(a.type) for is_kind in kinds):
        raise ExpressionError(f"expected a list, but got {a}")
    return a


@array_function(cost=5)
def _element(lists: pa.Array | pa.Scalar, index: pa.Array | pa.Scalar) -> pa.Array:
    """Return the element of each list at an index, or null if the index is out of range."""
    if isinstance(lists, pa.Scalar):
        lists = arrays.repeat(lists, len(index))
    if isinstance(index, pa.Scalar):
        constant = ctypes.c_int64(index.as_py() if index.is_valid else _NO_INDEX)
        indices, stride = ctypes.addressof(constant), 0
    else:
        index = index.fill_null(_NO_INDEX) if index.null_count else index
        indices, stride = arrays.address(index), 1
    column, items = _describe(lists), lists.values
    if interop.can_gather(dtype := items.type):
        fixed = interop.describe_fixed(items)
        return interop.compute(
            gather_items, dtype, column, indices, stride, fixed, dtype.bit_width
        )[0]
    return encodings.take(items, interop.compute(locate_items, I64, column, indices, stride)[0])


def _describe(lists: pa.Array) -> TextColumn:
    """Describe any kind of list by the position of its first item and its length."""
    if pat.is_list(lists.type) or pat.is_large_list(lists.type):
        return interop.describe(lists)
    sizes = pc.list_value_length(lists).fill_null(0).cast(I64)
    if pat.is_fixed_size_list(lists.type):
        starts = arrays.from_numbers((lists.offset + np.arange(len(lists))) * lists.type.list_size)
    else:
        starts = lists.offsets.cast(I64)
    addresses = arrays.address(starts), arrays.address(sizes)
    return TextColumn(SPANS, *addresses, 0, len(lists), _owners=(starts, sizes))


def _list_get(a: Value, index: Value) -> Value:
    a, index = _require_list(a), integer(index)
    return splitting.part_of(a, index) or vector(
        _element, dtypes.logical(a.type.value_type), a, index
    )


@function(_list_get)
def list_get(a: Subject, index: Subject) -> Expr:
    """Return the element at an index, or null if the index is out of range.

    Indices start at 0, and a negative index counts from the end.

    >>> evaluate(fn.list_get("a", -1), a=[[1, 2], [], None])
    [2, None, None]
    """


@array_function(cost=1, keeps_nulls=True)
def _size(lists: pa.Array) -> pa.Array:
    sizes = _arrow_function("list_value_length").call([lists])
    return sizes if sizes.type == I32 else sizes.cast(I32)


@function(lambda a: vector(_size, I32, _require_list(a)), sql_names=("array_length",))
def list_length(a: Subject) -> Expr:
    """Return the number of elements in a list, as i32.

    >>> evaluate(fn.list_length("a"), a=[[1, 2], [], None])
    [2, 0, None]
    """
