"""Ordered categories, such as Polars' Enum: dictionary columns whose entries define an order.

That order is in the data, not in the type. So a plan compares such values by their *ranks*, which
are their positions in the dictionary of each batch.
"""

import base64
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arguments, arrays, encodings
from turbine.dtypes import BOOL, I32, STR, DType
from turbine.errors import ExpressionError
from turbine.functions.types import decoding
from turbine.functions.types.promotion import unify
from turbine.ir import ops
from turbine.ir.ops import FALSE, Op, Primitive, array_function
from turbine.ir.values import Failure, Value, from_array, strict, to_array
from turbine.lazy import pc

ADVICE = 'for plain values, use cast(..., "str")'
_NOT_A_CATEGORY = f"the value is not one of the categories, so it has no rank; {ADVICE}"
_NO_COMMON_ORDER = f"the columns have different categories, so they have no common order; {ADVICE}"


def ordered_type(dtype: DType) -> DType:
    """Return the Arrow type of a computed column that keeps its categories."""
    return pa.dictionary(I32, dtype, ordered=True)


@dataclass(frozen=True, eq=False)
class Categories:
    """The distinct values of an ordered column, from the least to the greatest.

    A column with no rows may have no categories.
    """

    values: pa.Array

    @classmethod
    def of(cls, column: pa.Array) -> "Categories":
        """Return the categories of an ordered dictionary column."""
        entries = column.dictionary
        return cls(entries if entries.type == STR else arrays.narrow(encodings.plain(entries)))

    def as_text(self) -> str:
        """Serialise the categories for metadata, as an Arrow IPC stream in Base64."""
        batch, sink = pa.record_batch({"category": self.values}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return base64.b64encode(sink.getvalue()).decode()

    @classmethod
    def from_text(cls, text: str) -> "Categories":
        """Read categories that `as_text` wrote."""
        (values,) = pa.ipc.open_stream(base64.b64decode(text)).read_all().columns
        values.validate(full=True)
        return cls(values.combine_chunks())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and self.values.equals(other.values)

    def __hash__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        shown = " < ".join(map(repr, self.values[:10].to_pylist()))
        return shown + (" < ..." if len(self.values) > 10 else "")

    def merged(self, other: "Categories", *, may_grow: bool = True) -> "Categories":
        """Return the union of two sets of categories, and raise if its order is unclear.

        The order is clear if one set is a subsequence of the other, or if both are sorted by value.
        Without `may_grow`, the sets must be equal or one must be empty.
        """
        shorter, longer = sorted([self, other], key=lambda each: len(each.values))
        if shorter == longer or not len(shorter.values):
            return longer
        if may_grow and self.values.type == other.values.type:
            fewer, more = shorter.values.to_pylist(), longer.values.to_pylist()
            rest = iter(more)
            if all(value in rest for value in fewer):
                return longer
            if _is_ascending(fewer) and _is_ascending(more):
                return Categories(pa.array(sorted({*fewer, *more}), self.values.type))
        raise ExpressionError(
            f"the categories were {self}, and are now {other}; give every batch the same; "
            f"or {ADVICE}"
        )

    def encode(self, values: pa.Array) -> pa.Array:
        """Return values that are among these categories as an ordered dictionary column."""
        return self.at(_positions(values, self.values))

    def at(self, ranks: pa.Array) -> pa.Array:
        """Return the ordered dictionary column whose rows have the given ranks."""
        return pa.DictionaryArray.from_arrays(ranks.cast(I32), self.values, ordered=True)


def _is_ascending(values: list[Any]) -> bool:
    try:
        return all(a < b for a, b in itertools.pairwise(values))
    except TypeError:
        return False


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    """Concatenate ordered columns. Arrow would reorder the categories by first appearance."""
    own = list(map(Categories.of, parts))
    common = functools.reduce(Categories.merged, own)
    if all(each == common for each in own):
        indices, dictionary = [part.indices for part in parts], parts[0].dictionary
        return pa.DictionaryArray.from_arrays(pa.concat_arrays(indices), dictionary, ordered=True)
    return common.at(pa.concat_arrays([_positions(part, common.values) for part in parts]))


def own_ranks(column: pa.Array) -> pa.Array:
    """Return integers that sort in the same order as the values of an ordered column."""
    if pa.types.is_nested(column.type.value_type) or isinstance(
        column.type.value_type, pa.BaseExtensionType
    ):
        return column.indices  # such as pandas' intervals, which Arrow cannot look up
    return _positions(column, Categories.of(column).values)


def _positions(values: pa.Array, categories: pa.Array) -> pa.Array:
    """Return the position of each value among the categories, or null if it is not one."""
    if pa.types.is_dictionary(values.type):
        return encodings.take(_positions(values.dictionary, categories), values.indices)
    if values.null_count == len(values):
        return pa.nulls(len(values), I32)
    if values.type != categories.type:
        values = arrays.wide(encodings.plain(values))
        categories = categories.cast(values.type, safe=False)
    return pc.index_in(values, categories, skip_nulls=True)


@array_function(cost=3, reads_dictionary=True)
def _rank(values: pa.Array | pa.Scalar, *columns: pa.Array) -> pa.Array:
    """Return the rank of each value, or all nulls if the columns have different categories."""
    first, *others = map(Categories.of, columns)
    rows = len(columns[0])
    if any(other != first for other in others):
        return pa.nulls(rows, I32)
    if isinstance(values, pa.Scalar):
        return arrays.repeat(_positions(pa.repeat(values, 1), first.values)[0], rows)
    return _positions(values, first.values)


@array_function(cost=1, reads_dictionary=True)
def _compare_with_constant(column: pa.Array, bound: pa.Scalar, test: Primitive) -> pa.Array:
    """Return 1 where the test holds and 0 elsewhere, or -1 if `bound` is not a category."""
    categories = Categories.of(column).values
    own = _positions(categories, categories)
    rank = _positions(pa.repeat(bound, 1), categories)[0].as_py()
    outcomes = np.full(len(own), -1, np.int32)
    if rank is not None:
        outcomes[:] = test.body(arrays.numbers(own, np.int32), rank)
    return encodings.take(arrays.from_numbers(outcomes, arrays.is_valid(own)), column.indices)


@array_function(cost=3, reads_dictionary=True)
def _category(ranks: pa.Array | pa.Scalar, column: pa.Array, dtype: DType) -> pa.Array:
    """Return the category of a column at each rank."""
    ranks = arguments.as_column(ranks, len(column))
    return encodings.take(Categories.of(column).values.cast(dtype, safe=False), ranks)


@array_function(cost=3, reads_dictionary=True)
def _encode(values: pa.Array, column: pa.Array) -> pa.Array:
    return Categories.of(column).encode(values)


def compare(test: Primitive, a: Value, b: Value) -> Value:
    """Compare two values by rank. A column and a constant need one comparison per category."""
    column, bound = unify([a, b], "compare")
    if a.categories and bound.is_constant and _is_whole_column(column, a.categories):
        outcome = from_array(
            _compare_with_constant(I32, a.categories, to_array(bound), options=(test,))
        )
        holds, fails = (ops.EQUAL(outcome.data, ops.literal(n, I32)) for n in (1, -1))
        return strict(BOOL, holds, outcome, fails=Failure(fails, _NOT_A_CATEGORY))
    left, right = ranks([a, b])
    return strict(BOOL, test(left.data, right.data), left, right)


def _is_whole_column(value: Value, column: Op) -> bool:
    """Return whether a value is the column unchanged, so that it need not be decoded at all."""
    return decoding.before_decoding(to_array(value)) is column and value.failure.rows is FALSE


def ranks(values: Sequence[Value]) -> list[Value]:
    """Return the ranks of some values, at least one of which has categories.

    A row fails if its value is not one of the categories.
    """
    return [_rank_of(value, _ordered_columns(values)) for value in unify(values, "compare")]


def _ordered_columns(values: Sequence[Value]) -> list[Op]:
    """Return the distinct columns that the values take their categories from."""
    return list(dict.fromkeys(value.categories for value in values if value.categories))


def _rank_of(value: Value, columns: list[Op]) -> Value:
    reason = _NOT_A_CATEGORY if len(columns) == 1 else _NO_COMMON_ORDER
    rank = from_array(_rank(I32, decoding.before_decoding(to_array(value)), *columns))
    if len(columns) == 1 and _is_whole_column(value, columns[0]):
        return rank
    return strict(I32, rank.data, value, fails=Failure(~rank.valid, reason))


def at_rank(rank: Value, values: Sequence[Value]) -> Value:
    """Return the category at a rank that was computed from `ranks(values)`."""
    column = _ordered_columns(values)[0]
    dtype = dtypes.logical(column.type)
    result = from_array(_category(dtype, to_array(rank), column, options=(dtype,)))
    return replace(result, failure=rank.failure, categories=column)


def chosen_from(result: Value, choices: Sequence[Value]) -> Value:
    """Give the result of a conditional the categories of its choices, if they all have some.

    Choices that are always null do not count.
    """
    columns = _ordered_columns(choices)
    if not columns or any(dtypes.logical(column.type) != result.type for column in columns):
        return result
    if any(choice.valid is not FALSE and not choice.categories for choice in choices):
        return result
    failure = _rank_of(result, columns).failure if len(columns) > 1 else result.failure
    return replace(result, failure=failure, categories=columns[0])


def as_column(value: Value) -> Op:
    """Return a value that has categories as an ordered dictionary array."""
    assert value.categories
    return _encode(ordered_type(value.type), decoding.materialise(value), value.categories)
