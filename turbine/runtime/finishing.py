"""Computing the results of aggregates from the exported state of their partials."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from turbine import functions as fn
from turbine.aggregates.definitions import Aggregate, Formula
from turbine.aggregates.frequencies import Distinct
from turbine.aggregates.partials import GroupResultError, PartialState
from turbine.aggregates.records import Runs
from turbine.arrow import arrays
from turbine.errors import ComputeError, ExpressionError
from turbine.expr import Expr
from turbine.planner.grouping import Grouping, InputId, StateTypes
from turbine.runtime.program import Program

if TYPE_CHECKING:
    from turbine.runtime.aggregator import Aggregator

NewAggregator = Callable[[Aggregate, str], "Aggregator"]  # takes a value and a key

_GROUP, _IS_VALUE = "$group", "$is_value"


def with_categories(
    values: pa.Array, input_id: InputId, grouping: Grouping, types: StateTypes
) -> pa.Array:
    """Encode keys, results or lists of results as ordered categories, if their input had those."""
    if not types.categories or (categories := dict(types.categories).get(input_id)) is None:
        return values
    encode = categories.at if grouping.holds_ranks(input_id) else categories.encode
    if not arrays.is_list(values.type):
        return encode(values)
    runs, items = Runs.of(values)
    return runs.lists(encode(items))


class _Operand:
    """Finishes an aggregate that is not a formula, given the numbers of its partial calls."""

    def __init__(
        self, value: Aggregate, calls: Sequence[int], grouping: Grouping, new: NewAggregator
    ) -> None:
        self._value, self._calls, self._grouping = value, calls, grouping
        position = grouping.partial_calls[calls[0]].partial.result_arg
        is_input = value.gives_values and position is not None
        self._input_id = InputId(calls[0], position or 0) if is_input else None
        self.inner: Aggregator | None = None
        if isinstance(value, Distinct):
            self.inner = new(value.inner.filtered(fn.col(_IS_VALUE).node), _GROUP)

    def __call__(self, states: Sequence[PartialState], types: StateTypes) -> pa.Array:
        results = self._value.finish(*[states[number] for number in self._calls])
        if self._input_id:
            results = with_categories(results, self._input_id, self._grouping, types)
        return results if self.inner is None else _over_items(self.inner, results)


def _over_items(prototype: "Aggregator", lists: pa.Array) -> pa.Array:
    """Run an aggregator over the items of each list."""
    runs, items = Runs.of(lists)

    def batch(groups: np.ndarray, values: pa.Array, *, is_value: bool) -> pa.RecordBatch:
        flags = pa.repeat(_BOOLS[is_value], len(groups))
        columns = [arrays.from_numbers(groups), values, flags]
        return pa.RecordBatch.from_arrays(columns, [_GROUP, Distinct.VALUE, _IS_VALUE])

    with prototype.blank() as totals:
        # A row that the aggregate skips gives each list its group, even if it has no items.
        nothing = items.take(pa.nulls(len(lists), pa.int32()))
        totals.update(batch(np.arange(len(lists)), nothing, is_value=False))
        try:
            totals.update(batch(rows := runs.rows(), items, is_value=True))
        except ComputeError as error:
            raise GroupResultError(int(rows[error.row]), error.problem) from error.__cause__
        try:
            return totals.result().column(1).chunk(0)
        except ComputeError as error:
            raise GroupResultError(error.row, error.problem.split("\n")[0]) from error.__cause__


_BOOLS = pa.Array.from_buffers(pa.bool_(), 2, [None, pa.py_buffer(b"\2")])  # false and true


class Finisher:
    """Finishes one of a grouping's aggregates. A group that fails raises `GroupResultError`."""

    def __init__(self, grouping: Grouping, name: str, new_aggregator: NewAggregator) -> None:
        self._value, calls = grouping.values[name], iter(grouping.uses[name])
        self._operands = [
            _Operand(
                each,
                list(itertools.islice(calls, len(each.partial_calls()))),
                grouping,
                new_aggregator,
            )
            for each in self._value.operands
        ]
        self._columns = [f"${number}" for number in range(len(self._operands))]
        self._program: Program | None = None
        if isinstance(self._value, Formula):
            root = self._value.in_terms_of([fn.col(each).node for each in self._columns])
            self._program = Program(Expr(root))

    def __call__(self, states: Sequence[PartialState], types: StateTypes) -> pa.Array:
        if self._program is None:
            return self._operands[0](states, types)
        results = [operand(states, types) for operand in self._operands]
        try:
            return self._program(pa.RecordBatch.from_arrays(results, self._columns))
        except ComputeError as error:
            raise GroupResultError(error.row, self._reworded(error.problem)) from error.__cause__
        except ExpressionError as error:
            raise ExpressionError(self._reworded(str(error))) from None

    def _reworded(self, message: str) -> str:
        """Write the aggregates in place of the columns that stand for them."""
        for name, operand in zip(self._columns, self._value.operands, strict=True):
            message = message.replace(repr(fn.col(name)), operand.describe())
        return message

    def close(self) -> None:
        """Close the user's functions that a formula has opened."""
        if self._program is not None:
            self._program.close()
