"""The operator that aggregates an input which has an end."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from turbine.aggregates import Aggregate, Count, Multi
from turbine.errors import ComputeError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.operators.base import Operator, OperatorState
from turbine.operators.pieces import Piece, spare_names
from turbine.operators.skipping import RunSkipper, leading_test
from turbine.planner.explain import ExplainStage
from turbine.runtime.group_state import Numbers
from turbine.runtime.numbered import NumberedAggregator
from turbine.runtime.ordering import SortKey, check_sortable, sort_order

_FEWEST_DROPPED = 1000  # groups; choosing the first ones does not pay unless it spares this many


class FirstGroups(NamedTuple):
    """Says that only the first `rows` groups are needed, in the order of a stable sort."""

    order: tuple[tuple[str, bool], ...]  # each column to sort by, and whether it is descending
    rows: int


def numbering_by(keys: Sequence[str]) -> NumberedAggregator:
    """Return an aggregator that serves only to number the distinct values of some keys."""
    return NumberedAggregator(Count().alias(next(spare_names(keys))), list(keys))


class AggregateOperator(Operator):
    """An aggregation of all the rows, fused with the projections and filters before it.

    Given the `first` groups that are needed, it may leave out the others.
    """

    title, is_rowwise = "aggregate", False

    def __init__(
        self,
        keys: Mapping[str, Node],
        values: Mapping[str, Aggregate],
        where: Node | None,
        first: FirstGroups | None = None,
    ) -> None:
        self._definition, self._first = (keys, values, where, first), first
        self.totals = NumberedAggregator(
            Multi(*(value.alias(name) for name, value in values.items())),
            [Expr(node, name) for name, node in keys.items()],
            Expr(where) if where else None,
        )
        self.functions = self.totals.functions
        self._leading_test = leading_test(where)
        self.totals.is_atomic = False  # an error ends the run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._definition

    def __copy__(self) -> Self:  # which would otherwise plan again, by way of `__reduce__`
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def schema(self, *given: pa.Schema) -> pa.Schema:
        return self.totals.output_schema(given[0])

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        return self.totals.explain(given[0], stage)

    def _start(self) -> None:
        self.totals, self._skipper = self.totals.blank(), RunSkipper(self._leading_test)

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        earlier = self._earlier_rows
        for start, stop in self._skipper.ranges(piece):
            self._earlier_rows = earlier + start
            with self._numbering_rows(piece):
                self.totals.update(piece.slice(start, stop - start))
        self._earlier_rows = earlier + len(piece)
        return ()

    def finish(self, port: int = 0) -> Iterable[Piece]:
        return [self.totals.result_of(self._needed_groups())]

    def _needed_groups(self) -> Numbers | None:
        """Return the groups to finish, or None for all. This finishes only what they sort by."""
        totals, first = self.totals, self._first
        if first is None or self.functions or totals.state.groups < first.rows + _FEWEST_DROPPED:
            return None
        if not first.order:
            return np.arange(first.rows)
        try:
            columns = totals.columns([name for name, _ in first.order])
        except ComputeError:
            return None  # the whole result words the error, with the group's keys
        for name, _ in first.order:
            check_sortable(columns[name].type)
        return sort_order([SortKey(columns[name], down) for name, down in first.order], first.rows)

    def snapshot(self) -> OperatorState:
        return {"totals": self.totals.to_arrow()}

    def restore(self, state: OperatorState) -> None:
        self.totals.merge(state["totals"])

    def close(self) -> None:
        self.totals.close()
