"""The operator for a sort of which only a few first rows are needed."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.operators.pieces import Piece, take_piece, take_rows
from turbine.operators.sort import SortOperator
from turbine.planner.explain import ExplainStage
from turbine.runtime.inputs import batches_of
from turbine.runtime.ordering import Rows
from turbine.runtime.program import Program
from turbine.runtime.selection import RowTest, RunningTop

# A batch is taken in growing parts, so that there is soon a bound, and the parts stay in the cache.
_FIRST_ROWS, _MOST_ROWS = 1 << 12, 1 << 17
_ROWS_PER_CANDIDATE = 8  # with this many, it is quicker to copy the candidates than to test all


class TopKOperator(SortOperator):
    """Drops the rows that do not beat the last of the first rows so far, and sorts the rest.

    It reads only the keys of a dropped row. `where` is a filter to apply, and must be harmless.
    """

    def __init__(
        self, keys: Sequence[tuple[str, bool]], limit: int, where: Node | None = None
    ) -> None:
        super().__init__(keys, limit)
        self._names, self._descending = zip(*keys, strict=True)
        self._count, self._where = limit, where
        self._test = RowTest(where) if where else None

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        if self._where is None:
            return ""
        return Program({"where": Expr(self._where)}).explain(given[0], stage)

    def _start(self) -> None:
        super()._start()
        self._top = RunningTop(self._descending, self._count)
        self._has_schema = False

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        if not self._has_schema:
            self.schema(piece.schema)  # raises if a key's type cannot be sorted
        for batch in batches_of(piece) if isinstance(piece, pa.Table) else [piece]:
            keys = [batch[name] for name in self._names]
            rows = np.concatenate([np.empty(0, np.int64), *self._entering(batch, keys)])
            if len(rows) > self._count:
                rows = rows[self._top.best_of([take_rows(key, rows) for key in keys])]
            if len(rows) or not self._has_schema:
                super().push(take_piece(batch, rows))
            self._has_schema = True
        return ()

    def _entering(self, batch: pa.RecordBatch, keys: list[pa.Array]) -> Iterator[Rows]:
        """Yield the positions of the rows that are among the first when their turn comes."""
        start, size = 0, _MOST_ROWS if self._top.bound else max(_FIRST_ROWS, 4 * self._count)
        while start < len(batch):
            part = [key.slice(start, size) for key in keys]
            rows = self._top.candidates(part)
            if self._test and (rows is None or len(rows)):
                tested = [batch[name].slice(start, size) for name in self._test.names]
                rows = _passing(self._test, tested, rows)
            if rows is None or len(rows) == len(part[0]):
                yield start + self._top.add(part)
            elif len(rows):
                yield start + rows[self._top.add([take_rows(key, rows) for key in part])]
            start, size = start + size, min(8 * size, _MOST_ROWS)


def _passing(test: RowTest, columns: list[pa.Array], among: Rows | None) -> Rows:
    if among is None or len(among) * _ROWS_PER_CANDIDATE > len(columns[0]):
        return test.passing(columns)
    return among[test.passing([take_rows(values, among) for values in columns])]
