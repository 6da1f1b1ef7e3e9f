"""Finds the right rows that have the key of each left row, for a join whose keys may repeat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.errors import ComputeError
from turbine.expr import Expr
from turbine.expr.node import column
from turbine.lookups.join_table import JoinTable, index_of
from turbine.lookups.keys import outnumbers_floats
from turbine.native import join, lookup
from turbine.runtime.program import Program

Rows: TypeAlias = NDArray[np.int32]

PAIRS_AT_A_TIME = 1 << 17


class KeyColumns(NamedTuple):
    """Two columns that must be equal. If `nulls_equal`, a null matches a null, and a NaN a NaN."""

    left: str
    right: str
    nulls_equal: bool


class Matches:
    """The pairs of rows for a range of left rows. A right row of -1 stands for nulls."""

    def __init__(self, capacity: int, rows: range) -> None:
        self.rows, self._sides = rows, np.empty((2, capacity + 1), np.int32)
        left, right = self._sides
        self.native = join.Pairs(left.ctypes.data, right.ctypes.data, capacity)

    @property
    def sides(self) -> tuple[Rows, Rows]:
        left, right = self._sides[:, : self.native.count]
        return left, right

    def kept(self, kind: int, passes: pa.Array | None) -> "Matches":
        """Return what a kind of join gives, if only the pairs in a mask count."""
        if kind == join.INNER and passes is None:
            return self
        rows, out = self.rows, Matches(self.native.count + len(self.rows), self.rows)
        bitmap = None if passes is None else arrays.bitmap(arrays.flags(passes))
        address = bitmap.address if bitmap else 0
        row = join.keep_pairs(out.native, self.native, address, rows.start, rows.stop, kind)
        if row != join.NO_ROW:
            raise ComputeError(
                "a subquery that is used as a value gave more than one row; add LIMIT 1, or "
                "aggregate its rows",
                row,
            )
        return out


def compared_as_floats(
    keys: Sequence[KeyColumns], left: pa.Schema, right: pa.Schema
) -> list[KeyColumns]:
    """Return the keys whose right side must become floats, as several of its values equal one."""
    return [
        key
        for key in keys
        if outnumbers_floats(dtypes.logical(right.field(key.right).type))
        and dtypes.is_float(dtypes.logical(left.field(key.left).type))
    ]


class Matcher:
    """An index of the right rows, with those of each key listed in their own order."""

    def __init__(
        self, rows: pa.RecordBatch, keys: Sequence[KeyColumns], as_floats: list[KeyColumns]
    ) -> None:
        self.as_floats, self._find = as_floats, None
        firsts = np.zeros(len(rows), np.int32)
        if keys:
            columns = [
                Program(fn.cast(key.right, "f64"))(rows) if key in as_floats else rows[key.right]
                for key in keys
            ]
            index = index_of(columns, [key.nulls_equal for key in keys], lookup.KEEP_FIRST)
            wanted = [column(key.left) for key in keys]
            self._find, firsts = (
                Program(Expr(JoinTable(index, {}).node("find", wanted))),
                index.firsts,
            )
        self._arrays = np.zeros(len(rows) + 2, np.int32), np.empty(len(rows), np.int32)
        self._lists = join.RowLists(*(each.ctypes.data for each in self._arrays))
        self._most = join.list_rows(self._lists, firsts.ctypes.data, len(rows))

    def matches(self, batch: pa.RecordBatch, *, needs_all: bool) -> Iterator[Matches]:
        """Yield a batch's pairs, a bounded number at a time: all, or else one for each row."""
        count, start = len(batch), 0
        firsts = self._find(batch) if self._find else arrays.from_numbers(np.zeros(count, np.int64))
        found, most = arrays.validity(firsts), self._most if needs_all else 1
        keys = arrays.address(firsts), found.address if found else 0
        while True:
            pairs = Matches(max(most, min(most * count, PAIRS_AT_A_TIME)), range(0))
            stop = join.pair_rows(pairs.native, self._lists, *keys, start, count, most)
            pairs.rows = range(start, stop)
            yield pairs
            if (start := stop) == count:
                return
