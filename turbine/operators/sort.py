"""The operator that sorts, or that keeps only the first rows in order when a limit follows."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from turbine.operators.base import Operator, OperatorState
from turbine.operators.pieces import Piece, as_one_array, concat_pieces, slices, take_rows
from turbine.runtime.ordering import SortKey, check_sortable, sort_order

_ROWS_AT_A_TIME = 1 << 20
_SPARE_ROWS = 1 << 16  # rows held beyond twice the limit, so that small pieces are sorted together


class SortOperator(Operator):
    """A stable sort with nulls last. It keeps only the first rows if a limit follows."""

    is_rowwise = False

    def __init__(self, keys: Sequence[tuple[str, bool]], limit: int | None) -> None:
        self.keys, self.limit = keys, limit
        self.title = "sort" if limit is None else f"sort, keeping the first {limit:,}"

    def _start(self) -> None:
        self._held: list[Piece] = []
        self._rows = 0

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        for part in [piece] if self.limit is None else slices(piece, _ROWS_AT_A_TIME):
            self._held.append(part)
            self._rows += len(part)
            if self.limit is not None and self._rows > 2 * self.limit + _SPARE_ROWS:
                self._held, self._rows = [self._sort(self._held)], self.limit
        return ()

    def finish(self, port: int = 0) -> Iterable[Piece]:
        held, self._held = self._held, []
        return [self._sort(held)]

    def snapshot(self) -> OperatorState:
        return {"rows": concat_pieces(self._held)} if self._held else {}

    def restore(self, state: OperatorState) -> None:
        for rows in state.values():
            self.push(rows)

    def _sort(self, pieces: list[Piece]) -> pa.Table:
        table = concat_pieces(pieces)
        self.schema(table.schema)  # raises if a key's type cannot be sorted
        columns = {name: as_one_array(table[name]) for name in table.column_names}
        order = sort_order([SortKey(columns[name], down) for name, down in self.keys], self.limit)
        return pa.table({name: take_rows(values, order) for name, values in columns.items()})

    def schema(self, *given: pa.Schema) -> pa.Schema:
        for name, _ in self.keys:
            check_sortable(given[0].field(name).type)
        return given[0]
