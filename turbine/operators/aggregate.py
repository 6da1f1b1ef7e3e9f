"""The operator that aggregates an input which has an end."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa

from turbine.aggregates import Aggregate, Count, Multi
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.operators.base import Operator, OperatorState
from turbine.operators.pieces import Piece, spare_names
from turbine.planner.explain import ExplainStage
from turbine.runtime.numbered import NumberedAggregator


def numbering_by(keys: Sequence[str]) -> NumberedAggregator:
    """Return an aggregator that serves only to number the distinct values of some keys."""
    return NumberedAggregator(Count().alias(next(spare_names(keys))), list(keys))


class AggregateOperator(Operator):
    """An aggregation of all the rows, fused with the projections and filters before it."""

    title, is_rowwise = "aggregate", False

    def __init__(
        self, keys: Mapping[str, Node], values: Mapping[str, Aggregate], where: Node | None
    ) -> None:
        self._definition = keys, values, where
        self.totals = NumberedAggregator(
            Multi(*(value.alias(name) for name, value in values.items())),
            [Expr(node, name) for name, node in keys.items()],
            Expr(where) if where else None,
        )
        self.functions = self.totals.functions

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
        self.totals = self.totals.blank()

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        with self._numbering_rows(piece):
            self.totals.update(piece)
        return ()

    def finish(self, port: int = 0) -> Iterable[Piece]:
        return [self.totals.result()]

    def snapshot(self) -> OperatorState:
        return {"totals": self.totals.to_arrow()}

    def restore(self, state: OperatorState) -> None:
        self.totals.merge(state["totals"])

    def close(self) -> None:
        self.totals.close()
