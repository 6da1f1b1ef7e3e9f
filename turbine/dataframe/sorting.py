"""The stage that sorts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine.dataframe.sources import Piece
from turbine.dataframe.stages import Stage, joined, taken, whole
from turbine.errors import ExpressionError
from turbine.functions.support import arrays

_ROWS_AT_A_TIME = 1 << 20
_SPARE_ROWS = 1 << 16  # held beyond twice the limit, so that small pieces share the work


class Order(Stage):
    """A stable sort with nulls last. It keeps only the first rows if a limit follows."""

    is_rowwise = False

    def __init__(self, keys: Sequence[tuple[str, bool]], limit: int | None) -> None:
        self._keys, self.limit = keys, limit
        self.title = "sort" if limit is None else f"sort, keeping the first {limit:,}"

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        held: list[Piece] = []
        rows = 0
        for piece in pieces:
            if self.limit is None:
                held.append(piece)
                continue
            for start in range(0, len(piece) or 1, _ROWS_AT_A_TIME):
                held.append(piece.slice(start, _ROWS_AT_A_TIME))
                rows += len(held[-1])
                if rows > 2 * self.limit + _SPARE_ROWS:
                    held, rows = [self._sorted(held)], self.limit
        yield self._sorted(held)

    def _sorted(self, pieces: list[Piece]) -> pa.Table:
        table = joined(pieces)
        self.schema(table.schema)
        columns = {name: whole(table[name]) for name in table.column_names}
        keys = pa.record_batch({name: arrays.plain(columns[name]) for name, _ in self._keys})
        if self.limit and len(keys) > 64 * self.limit:
            rows = self._contenders(keys, self.limit)
            order = rows.take(self._order(keys.take(rows))[: self.limit])
        else:
            order = self._order(keys)[: self.limit]
        return pa.table({name: taken(values, order) for name, values in columns.items()})

    def _order(self, keys: pa.RecordBatch) -> pa.Array:
        ways = [(name, "descending" if down else "ascending") for name, down in self._keys]
        return pc.sort_indices(keys, ways)

    def _contenders(self, keys: pa.RecordBatch, count: int) -> pa.Array:
        """The rows up to the last of a sample's first `count`. The true first are among them."""
        stride = math.isqrt(len(keys) // count)
        sample = keys.take(np.arange(0, len(keys), stride))
        last = self._order(sample)[count - 1].as_py() * stride
        wins = pa.concat_arrays([pa.repeat(True, last + 1), pa.repeat(False, len(keys) - last - 1)])
        for name, down in reversed(self._keys):
            before, level = _compared(keys[name], keys[name][last], down)
            wins = pc.or_(before, pc.and_(level, wins))
        return pc.indices_nonzero(wins)

    def schema(self, given: pa.Schema) -> pa.Schema:
        for dtype in (dtypes.logical(given.field(name).type) for name, _ in self._keys):
            if pa.types.is_nested(dtype):
                raise ExpressionError(f"cannot sort by a {dtype}")
        return given


def _compared(values: pa.Array, bound: pa.Scalar, down: bool) -> tuple[pa.Array, pa.Array]:
    """Which sort before a value, and which with it. Either way, NaN and then null come last."""
    if not bound.is_valid:
        return values.is_valid(), values.is_null()
    if dtypes.is_float(values.type) and math.isnan(bound.as_py()):
        level = pc.is_nan(values)
        before = pc.invert(level)
    else:
        before, level = (pc.greater if down else pc.less)(values, bound), pc.equal(values, bound)
    return before.fill_null(False), level.fill_null(False)
