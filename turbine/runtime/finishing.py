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
from turbine.aggregates.records import Integers, Runs
from turbine.arrow import arrays
from turbine.arrow.lists import plain, plain_type
from turbine.errors import ComputeError, ExpressionError
from turbine.expr import Expr
from turbine.planner.grouping import Grouping, InputId, StateTypes
from turbine.runtime.program import Program

if TYPE_CHECKING:
    from turbine.runtime.aggregator import Aggregator

NewAggregator = Callable[[Aggregate, str | None], "Aggregator"]  # takes a value and a key

_GROUP = "$group"


def with_categories(
    values: pa.Array, input_id: InputId, grouping: Grouping, types: StateTypes
) -> pa.Array:
    """Give keys, results or lists of results the ordered categories or `json` of their input."""
    if (dtype := dict(types.json).get(input_id)) is not None:
        return _as_json(values, dtype)
    if not types.categories or (categories := dict(types.categories).get(input_id)) is None:
        return values
    encode = categories.at if grouping.holds_ranks(input_id) else categories.encode
    if not arrays.is_list(values.type):
        return encode(values)
    runs, items = Runs.of(values)
    return runs.lists(encode(items))


def _as_json(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Mark the `json` in values that have a type but for that, or in lists of such values."""
    if not values.type.num_fields:
        return pa.ExtensionArray.from_storage(pa.json_(values.type), values)
    values = plain(values)
    return values.view(dtype if values.type == plain_type(dtype) else pa.list_(dtype))


class _OverItems:
    """Runs an aggregate of the column `Distinct.VALUE` over the items of each of some lists."""

    def __init__(self, value: Aggregate, new: NewAggregator) -> None:
        self._by_list, self._of_nothing = new(value, _GROUP), new(value, None)

    def __call__(self, lists: pa.Array) -> pa.Array:
        runs, items = Runs.of(lists)
        rows, has_items = runs.rows(), runs.sizes > 0
        batch = pa.RecordBatch.from_arrays(
            [arrays.from_numbers(rows), items], [_GROUP, Distinct.VALUE]
        )
        results = _result(self._by_list, batch, rows, has_items.nonzero()[0])
        if len(results) == len(lists):
            return results
        empty = (~has_items).nonzero()[0]
        results = arrays.join([results, _result(self._of_nothing, batch[:0], rows, empty)])
        places = np.where(has_items, has_items.cumsum() - 1, len(results) - 1)
        return results.take(arrays.from_numbers(places))


def _result(
    prototype: "Aggregator", batch: pa.RecordBatch, of_rows: Integers, of_results: Integers
) -> pa.Array:
    """Aggregate a batch. An error names the list that its row, or its result, belongs to."""
    lists = of_rows
    with prototype.blank() as totals:
        try:
            totals.update(batch)
            lists = of_results
            return totals.result().columns[-1].chunk(0)
        except ComputeError as error:
            reason = error.problem.partition("\n")[0]
            raise GroupResultError(int(lists[error.row]), reason) from error.__cause__


class _Operand:
    """Finishes an aggregate that is not a formula, given the numbers of its partial calls."""

    def __init__(
        self, value: Aggregate, calls: Sequence[int], grouping: Grouping, new: NewAggregator
    ) -> None:
        self._value, self._calls, self._grouping = value, calls, grouping
        position = grouping.partial_calls[calls[0]].partial.result_arg
        is_input = value.gives_values and position is not None
        self._input_id = InputId(calls[0], position or 0) if is_input else None
        self._over_items = _OverItems(value.inner, new) if isinstance(value, Distinct) else None

    def __call__(self, states: Sequence[PartialState], types: StateTypes) -> pa.Array:
        results = self._value.finish(*[states[number] for number in self._calls])
        if self._input_id:
            results = with_categories(results, self._input_id, self._grouping, types)
        return self._over_items(results) if self._over_items else results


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
