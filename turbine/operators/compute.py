"""The operator for projections and filters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.operators.base import Operator
from turbine.operators.pieces import Piece, slices
from turbine.planner.explain import ExplainStage
from turbine.progress import count_rows
from turbine.runtime.program import Program

# The most rows that a program computes at once. Fewer are taken if a limit follows, so that little
# work is wasted.
_ROWS_AT_A_TIME, _ROWS_BEFORE_A_LIMIT = 1 << 20, 1 << 13


class ComputeOperator(Operator):
    """Consecutive projections and filters, run as one program."""

    title = "compute"

    def __init__(
        self, columns: Mapping[str, Node], where: Node | None, *, is_limited: bool = False
    ) -> None:
        self._program = Program(
            {name: Expr(node) for name, node in columns.items()}, Expr(where) if where else None
        )
        self._max_rows = _ROWS_BEFORE_A_LIMIT if is_limited else _ROWS_AT_A_TIME
        self.functions = self._program.references.functions

    def schema(self, *given: pa.Schema) -> pa.Schema:
        return self._program.output_schema(given[0])

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        return self._program.explain(given[0], stage)

    def push(self, piece: Piece, port: int = 0) -> Iterator[Piece]:
        parts: Iterable[Piece] = [piece]
        if len(piece) > self._max_rows:
            parts = count_rows(self.title, slices(piece, self._max_rows), len(piece))
        for part in parts:
            with self._numbering_rows(part):
                result = self._program(part)
            yield result

    def close(self) -> None:
        self._program.close()
