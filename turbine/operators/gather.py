"""The operator for a filter that keeps few rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from turbine import functions as fn
from turbine.arrow import arrays
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.operators.compute import ComputeOperator
from turbine.operators.pieces import Piece, take_piece


class GatherOperator(ComputeOperator):
    """Computes just a condition, and then reads some columns only at the rows where it holds."""

    title = "gather the rows that pass"

    def __init__(self, where: Node, names: Sequence[str]) -> None:
        super().__init__({"passes": fn.if_null(Expr(where), False).node}, None)
        self._names = names

    def schema(self, *given: pa.Schema) -> pa.Schema:
        super().schema(*given)
        return pa.schema((name, given[0].field(name).type) for name in self._names)

    def push(self, piece: Piece, port: int = 0) -> Iterator[Piece]:
        batches = piece.to_batches() if isinstance(piece, pa.Table) else [piece]
        found = []
        for batch in batches or [arrays.empty_batch(piece.schema)]:
            passes = np.concatenate([arrays.flags(part[0]) for part in super().push(batch)])
            found.append(take_piece(batch.select(self._names), np.flatnonzero(passes)))
        yield pa.Table.from_batches(found)
