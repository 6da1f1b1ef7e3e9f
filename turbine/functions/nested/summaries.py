"""Functions that make one value of a list's items, or of two vectors.

Those of one list skip null items, and give null if there are no others.
"""

import functools
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arguments, arrays, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import BOOL, F32, F64, I32, I64, NULL, U64, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.nested import containers, elements, ordering
from turbine.functions.nested.containers import item_type, require_list
from turbine.functions.nested.operands import ordered, with_items
from turbine.functions.types.conversion import convert
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.values import Value, strict, vector
from turbine.native import interop
from turbine.native.nested import folds
from turbine.native.nested.columns import ListColumn
from turbine.native.nested.ordering import locate_extremes

__all__ = [
    "list_avg",
    "list_cosine_similarity",
    "list_count",
    "list_distance",
    "list_dot_product",
    "list_max",
    "list_min",
    "list_sum",
]

_DECIMAL_LIMIT = pa.py_buffer((10**dtypes.MAX_DIGITS).to_bytes(16, "little"))


def _widened(values: pa.Array | pa.Scalar, dtype: DType) -> Lists:
    """Return lists with their items in a type that holds them all."""
    column = Lists.of(values)
    if (items := column.items).type == dtype:
        return column
    items = lists.plain(items)
    is_time = dtypes.is_temporal(items.type)
    return column.with_items(
        (items.view(dtypes.storage(items.type)) if is_time else items).cast(dtype)
    )


def _for_fold(values: pa.Array, dtype: DType) -> ListColumn:
    column = _widened(values, dtype)
    described, counted = column.describe_items(), column.offsets_of_values()
    described.counted, described._owners = counted.address, (column, counted)
    return described


@array_function(cost=3)
def _add_floats(values: pa.Array, is_mean: bool) -> pa.Array:
    return interop.compute(folds.add_floats, F64, _for_fold(values, F64), is_mean)[0]


@array_function(cost=3)
def _mean_of_integers(values: pa.Array, word: DType) -> pa.Array:
    column = _for_fold(values, word)
    return interop.compute(folds.add_integers, F64, column, word == I64, True)[0]


@array_function(cost=3)
def _checked_sum(values: pa.Array, dtype: DType, wrapper: DType) -> pa.Array:
    """Return each list's sum inside a struct, which is null only if the sum overflows."""
    if pat.is_decimal(dtype):
        column = _for_fold(values, dtype)
        sums, overflows = interop.compute(folds.add_decimals, dtype, column, _DECIMAL_LIMIT.address)
    else:
        column = _for_fold(values, U64 if dtype == U64 else I64)
        sums, overflows = interop.compute(folds.add_integers, dtype, column, dtype != U64, False)
    fits = None
    if overflows:
        fits = arrays.bitmap((Lists.of(values).count_values() == 0) | arrays.is_valid(sums))
    return pa.Array.from_buffers(wrapper, len(sums), [fits], children=[sums])


def _summable(a: Value, *others: Any) -> Value:
    """Require a list of numbers or booleans, or of items that pass one of some other tests."""
    dtype = item_type(a := require_list(a))
    if not (dtype in (BOOL, NULL) or any(test(dtype) for test in (dtypes.is_number, *others))):
        raise ExpressionError(
            f'expected a list of numbers, but got {a}; cast it, as to "list[f64]"'
        )
    return a


def _sum(a: Value) -> Value:
    dtype = item_type(a := _summable(a, pat.is_decimal, dtypes.is_duration))
    if dtypes.is_float(dtype):
        return vector(_add_floats, F64, a, options=(False,))
    if pat.is_decimal(dtype):
        is_wider, dtype = (
            dtype.precision > dtypes.MAX_DIGITS,
            pa.decimal128(dtypes.MAX_DIGITS, dtype.scale),
        )
        a = with_items(a, dtype) if is_wider else a
    elif not dtypes.is_duration(dtype):
        dtype = U64 if dtype == U64 else I64
    wrapper, reason = pa.struct([("sum", dtype)]), f"the sum overflows {dtypes.name(dtype)}"
    checked = vector(_checked_sum, wrapper, a, options=(dtype, wrapper), null_means=reason)
    return replace(containers.field_at(checked, 0), failure=checked.failure)


@function(_sum)
def list_sum(a: Subject) -> Expr:
    """Add up a list. Integers give i64 or u64, and fail the row if the sum does not fit.

    Floats give f64, and decimals have 38 digits.

    >>> evaluate(fn.list_sum("a"), a=[[1, 2, None], []])
    [3, None]
    """


def _mean(a: Value) -> Value:
    dtype = item_type(a := _summable(a, pat.is_decimal))
    if pat.is_decimal(dtype):
        total, count = convert(_sum(a), F64), convert(_count_rule(a), F64)
        return strict(F64, ops.DIVIDE(total.data, count.data), total)
    if dtypes.is_float(dtype):
        return vector(_add_floats, F64, a, options=(True,))
    return vector(_mean_of_integers, F64, a, options=(U64 if dtype == U64 else I64,))


@function(_mean)
def list_avg(a: Subject) -> Expr:
    """Return the mean of a list, as f64.

    >>> evaluate(fn.list_avg("a"), a=[[1, 2, None], []])
    [1.5, None]
    """


@array_function(cost=1, keeps_nulls=True)
def _count(values: pa.Array) -> pa.Array:
    column = Lists.of(values)
    return column.as_i32(column.count_values())


def _count_rule(a: Value) -> Value:
    return vector(_count, I32, require_list(a))


@function(_count_rule)
def list_count(a: Subject) -> Expr:
    """Return how many of a list's items are not null, as i32.

    >>> evaluate(fn.list_count("a"), a=[[1, 2, None], []])
    [2, 0]
    """


@array_function(cost=3)
def _extreme_word(values: pa.Array, dtype: DType, is_greatest: bool) -> pa.Array:
    word = F64 if dtypes.is_float(dtype) else I64
    column = _for_fold(values, word)
    found = interop.compute(folds.write_extremes, word, column, is_greatest, word == F64)[0]
    return found if dtype == word else found.cast(dtypes.storage(dtype), safe=False).view(dtype)


@array_function(cost=15)
def _extreme_item(values: pa.Array, dtype: DType, is_greatest: bool) -> pa.Array:
    column = Lists.of(values)
    (described,) = ordering.describe(column.rows, column)
    positions = interop.compute(locate_extremes, I32, described, -1 if is_greatest else 1)[0]
    return lists.plain(lists.take(column.items, positions))


def _extreme(a: Value, *, is_greatest: bool) -> Value:
    dtype = item_type(a := ordered(a))
    is_word = dtypes.is_native(dtype) and dtype != U64 and not pat.is_decimal(dtype)
    call = _extreme_word if is_word else _extreme_item
    found = vector(call, dtype, a, options=(dtype, is_greatest))
    return containers.keeping_json(found, a.type.value_type)


@function(functools.partial(_extreme, is_greatest=False))
def list_min(a: Subject) -> Expr:
    """Return the least item of a list, in the order of `list_sort`.

    >>> evaluate(fn.list_min("a"), a=[["pear", "fig", None], []])
    ['fig', None]
    """


@function(functools.partial(_extreme, is_greatest=True))
def list_max(a: Subject) -> Expr:
    """Return the greatest item of a list, in the order of `list_sort`.

    >>> evaluate(fn.list_max("a"), a=[[1, 3, None], []])
    [3, None]
    """


@array_function(cost=20)
def _compare_vectors(a: Any, b: Any, measure: int, dtype: DType) -> pa.Array:
    rows = arguments.row_count(a, b)
    x, y = (_widened(each, dtype).describe_items(rows) for each in (a, b))
    found = interop.compute(folds.compare_vectors, F64, x, y, measure, dtype.byte_width)[0]
    validity, data = found.buffers()
    validity = arguments.intersection(rows, validity, arguments.all_valid(a, b))
    found = pa.Array.from_buffers(F64, rows, [validity, data])
    return found if dtype == F64 else found.cast(F32, safe=False)


def _of_vectors(a: Value, b: Value, *, measure: int) -> Value:
    vectors = [_summable(each, pat.is_decimal) for each in (a, b)]
    typed = [item_type(each) for each in vectors if not each.weak]
    dtype = F32 if typed and all(each == F32 for each in typed) else F64
    a, b = (with_items(each, dtype) for each in vectors)
    reason = "the two lists differ in length, or one has a null item"
    result = vector(_compare_vectors, dtype, a, b, options=(measure, dtype), null_means=reason)
    if measure != folds.COSINE:
        return result
    size = elements.size(a).data
    return replace(result, valid=result.valid & ops.GREATER(size, ops.like(size, 0)))


@function(
    functools.partial(_of_vectors, measure=folds.PRODUCT),
    sql_names=("list_inner_product", "array_dot_product", "array_inner_product"),
)
def list_dot_product(a: Subject, b: Subject) -> Expr:
    """Return the dot product of two lists of numbers. It is f32 if they are, and otherwise f64.

    A row fails if the lists differ in length, or have a null item.

    >>> evaluate(fn.list_dot_product("a", [2, 0.5]), a=[[1.0, 4.0]])
    [4.0]
    """


@function(functools.partial(_of_vectors, measure=folds.DISTANCE), sql_names=("array_distance",))
def list_distance(a: Subject, b: Subject) -> Expr:
    """Return the Euclidean distance between two lists, with the rules of `list_dot_product`.

    >>> evaluate(fn.list_distance("a", [0, 0]), a=[[3.0, 4.0]])
    [5.0]
    """


@function(
    functools.partial(_of_vectors, measure=folds.COSINE), sql_names=("array_cosine_similarity",)
)
def list_cosine_similarity(a: Subject, b: Subject) -> Expr:
    """Return the cosine of the angle between two lists, with the rules of `list_dot_product`.

    It is NaN if one is all zeros, and null if they are empty.

    >>> evaluate(fn.list_cosine_similarity("a", [1, 0]), a=[[3.0, 4.0]])
    [0.6]
    """
