"""Merges sorted runs of spilled rows. Rows that are tied stay in the order of their runs."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from turbine.operators.pieces import Piece, as_one_batch, concat_pieces, take_piece
from turbine.operators.spilling.files import SpilledRows, SpillFile
from turbine.runtime.ordering import Rows, SortKey, sort_order

FAN_IN = 32  # the most runs that are merged at once, each of which has a block or two in memory

Order = Sequence[tuple[str, bool]]  # each column to sort by, and whether it is descending


def merge_runs(runs: Sequence[SpilledRows], order: Order, file: SpillFile) -> Iterator[Piece]:
    """Yield the rows of some runs in order. If they are many, `file` takes longer runs of them."""
    if not any(run.rows for run in runs):
        return iter(runs[0])
    runs = [run for run in runs if run.rows]
    while len(runs) > FAN_IN:
        starts = range(0, len(runs), FAN_IN)
        runs = [SpilledRows(file, _merge(runs[n : n + FAN_IN], order)) for n in starts]
    return _merge(runs, order)


def order_of(rows: pa.RecordBatch, order: Order) -> Rows:
    return sort_order([SortKey(rows[name], descending) for name, descending in order])


class _Cursor:
    """The next `rows` of a run."""

    def __init__(self, run: SpilledRows) -> None:
        self._blocks = iter(run)
        self.rows = next(self._blocks)
        self.unread, self._enough = run.rows - len(self.rows), len(self.rows) // 2

    def skip(self, count: int) -> None:
        self.rows = self.rows[count:]
        if self.unread and len(self.rows) <= self._enough:
            block = next(self._blocks)
            self.rows = concat_pieces([self.rows, block]) if len(self.rows) else block
            self.unread, self._enough = self.unread - len(block), len(block) // 2


def _merge(runs: Sequence[SpilledRows], order: Order) -> Iterator[Piece]:
    """Sort the rows in hand, and yield those up to the first that has unread rows after it."""
    cursors = list(map(_Cursor, runs))
    while cursors := [each for each in cursors if len(each.rows)]:
        active, bound = _next_runs(cursors, order)
        rows = as_one_batch(concat_pieces([each.rows for each in active]))
        ends, taken = np.cumsum([len(each.rows) for each in active]), order_of(rows, order)
        if bound:
            taken = taken[: np.argmax(taken == ends[active.index(bound)] - 1) + 1]
        yield take_piece(rows, taken)
        counts = np.bincount(np.searchsorted(ends, taken, "right"), minlength=len(active))
        for cursor, count in zip(active, counts.tolist(), strict=True):
            cursor.skip(count)


def _next_runs(cursors: list[_Cursor], order: Order) -> tuple[list[_Cursor], _Cursor | None]:
    """Return the runs that have rows to yield now, and the one whose last row in hand bounds them.

    Leaving out the others spares sorting them again and again when the runs hardly overlap.
    """
    ends = [row for each in cursors for row in (each.rows[:1], each.rows[-1:])]
    keys = as_one_batch(concat_pieces(ends).select(list(dict(order))))
    begun = set()
    for place in order_of(keys, order).tolist():
        number, is_last = divmod(place, 2)
        begun.add(number)
        if is_last and cursors[number].unread:
            return [cursors[each] for each in sorted(begun)], cursors[number]
    return cursors, None
