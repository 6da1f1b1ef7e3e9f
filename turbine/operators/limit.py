"""The operators that keep the first rows: of the whole input, or of each key."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from turbine.operators.aggregate import numbering_by
from turbine.operators.base import Operator, OperatorState, PartitionKey
from turbine.operators.pieces import Piece, as_one_batch, concat_pieces, take_piece
from turbine.runtime.group_state import Numbers
from turbine.runtime.inputs import batches_of


class LimitOperator(Operator):
    """Skips `offset` rows, keeps the next `count`, and then needs no more input."""

    is_rowwise = False

    def __init__(self, count: int, offset: int = 0) -> None:
        self._offset, self.end, self._seen = offset, offset + count, 0
        self.title = f"limit {count:,}" + f" after {offset:,}" * bool(offset)

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        start, stop = (min(len(piece), max(0, n - self._seen)) for n in (self._offset, self.end))
        self._seen += len(piece)
        self.is_done = self._seen >= self.end
        return [piece.slice(start, stop - start)]

    def snapshot(self) -> OperatorState:
        return {"seen": pa.table({"rows": [self._seen]})}

    def restore(self, state: OperatorState) -> None:
        self._seen = state["seen"]["rows"][0].as_py()


class KeepFirstOperator(Operator):
    """For each key, skips `offset` rows and keeps the next `count`. The rows stay in order."""

    is_rowwise = False

    def __init__(self, keys: Sequence[str], count: int, offset: int) -> None:
        self._keys, self._offset, self._end = keys, offset, offset + count
        skipped = f" after {offset:,}" * bool(offset)
        self.title = f"keep the first {count:,}{skipped} of each key"

    def schema(self, *given: pa.Schema) -> pa.Schema:
        numbering_by(self._keys).output_schema(given[0])  # raises if a type cannot be a key
        return given[0]

    def _start(self) -> None:
        self._numbering = numbering_by(self._keys)

    def push(self, piece: Piece, port: int = 0) -> Iterator[Piece]:
        for batch in batches_of(piece) if isinstance(piece, pa.Table) else [piece]:
            known = self._numbering.state.groups
            groups = self._numbering.number(batch)
            is_first = (self._offset, self._end) == (0, 1)
            yield take_piece(batch, _first_rows(groups, known) if is_first else self._kept(groups))

    @property
    def held_bytes(self) -> int:
        return self._numbering.state.nbytes

    def without_offset(self) -> "KeepFirstOperator":
        """Return the operator that keeps, of a part of the input, all that this one may need."""
        return KeepFirstOperator(self._keys, self._end, 0)

    def _kept(self, groups: Numbers) -> Numbers:
        """Return the rows to keep of a batch that has just been counted."""
        order = np.argsort(groups, kind="stable")
        ordered = groups[order]
        from_end = np.searchsorted(ordered, ordered, side="right") - np.arange(len(ordered))
        (count,) = self._numbering.values
        ranks = self._numbering.peek(count, ordered) - from_end
        return np.sort(order[(ranks >= self._offset) & (ranks < min(self._end, 2**62))])

    def snapshot(self) -> OperatorState:
        return {"counts": self._numbering.to_arrow()}

    def restore(self, state: OperatorState) -> None:
        self._numbering.merge(state["counts"])


class KeepLastOperator(Operator):
    """Keeps the last row of each key. The rows stay in order."""

    title, is_rowwise = "keep the last of each key", False

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys, self.partition_keys = keys, [PartitionKey([key]) for key in keys]

    def schema(self, *given: pa.Schema) -> pa.Schema:
        return KeepFirstOperator(self._keys, 1, 0).schema(*given)

    def _start(self) -> None:
        self._held: list[Piece] = []
        self.held_rows = self._distinct_rows = 0

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        self._held.append(piece)
        self.held_rows += len(piece)
        if self.held_rows > 2 * self._distinct_rows + (1 << 16):
            self._deduplicate()
        return ()

    def _deduplicate(self) -> pa.RecordBatch:
        rows = as_one_batch(concat_pieces(self._held))
        groups = numbering_by(self._keys).number(rows)
        last = np.zeros(groups.max(initial=-1) + 1, np.int64)
        np.maximum.at(last, groups, np.arange(len(groups)))
        self._held = [take_piece(rows, np.sort(last))]
        self.held_rows = self._distinct_rows = len(last)
        return self._held[0]

    def finish(self, port: int = 0) -> Iterable[Piece]:
        return [self._deduplicate()]

    def snapshot(self) -> OperatorState:
        return {"rows": pa.table(self._deduplicate())} if self._held else {}

    def restore(self, state: OperatorState) -> None:
        for rows in state.values():
            self.push(rows)


def _first_rows(groups: Numbers, known: int) -> Numbers:
    """Return the first row of each new group. Groups are numbered in the order of those rows."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(np.append(known - 1, groups))))
