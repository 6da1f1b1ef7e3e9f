"""Finds the rows that a filter or a top-k keeps, before their other columns are fetched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.functions.times import now
from turbine.ir.ops import FALSE
from turbine.planner.bind import Binding
from turbine.planner.columns import References
from turbine.runtime.ordering import Rows, SortKey, can_compare, rows_before, sort_order
from turbine.runtime.program import Program

MOST_TOP_ROWS = 1 << 14  # with a greater limit, keeping a bound costs more than it saves


class Top(NamedTuple):
    """The first rows in the order of some columns, each given with whether it is descending."""

    keys: Sequence[tuple[str, bool]]
    limit: int


class Selection(NamedTuple):
    """What a query will do with a source's rows. The source may leave out rows that it would drop.

    Each condition is `is_harmless`. The query still applies it, so a source may ignore any of this.
    """

    of_files: Sequence[Node] = ()  # the conditions to try on the keys of folders
    of_row_groups: Sequence[Node] = ()  # those to try on statistics
    of_rows: Sequence[Node] = ()  # those to try on rows, before their other columns are decoded
    top: Top | None = None  # of the rows that pass `of_rows`, the only ones that are needed


def is_harmless(condition: Node, schema: pa.Schema) -> bool:
    """Return whether a condition on some columns may run at any time, and on any of the rows."""
    references = References([condition])
    # A plan keeps what it has chosen to skip, which time or a lookup's update would outdate.
    may_change = references.locks or now.is_read_by(references.nodes)
    if references.functions or may_change or not references.columns:
        return False
    fields = {each: schema.field(each.name) for each in references.columns}
    try:
        return Binding((), condition, fields, {}, uses_fallback=False).keep.failure.rows is FALSE
    except ExpressionError:  # which the operator that has the condition will report
        return False


class RowTest:
    """A harmless condition that reads one or more columns, which have these `names`."""

    def __init__(self, condition: Node) -> None:
        self._program = Program(Expr(condition))
        self.names = [each.name for each in self._program.references.columns]

    def passing(self, columns: Sequence[pa.Array]) -> Rows:
        """Return the positions of the rows for which it is true."""
        result = self._program(pa.RecordBatch.from_arrays(columns, self.names))
        if result.null_count == len(result):
            return np.empty(0, np.int64)
        flags = arrays.flags(result)
        return np.flatnonzero(flags & arrays.is_valid(result) if result.null_count else flags)


class RunningTop:
    """The keys of the first `limit` rows so far. Of rows that tie, the earlier comes first."""

    def __init__(self, descending: Sequence[bool], limit: int) -> None:
        self._descending, self._limit = descending, limit
        self.keys: list[pa.Array] = []  # in sorted order
        self.bound: list[pa.Array] = []  # the last row's keys, once there are enough rows

    def candidates(self, keys: Sequence[pa.Array]) -> Rows | None:
        """Return the positions of the rows that may beat the bound, or None if there is none."""
        bound = self.bound
        return rows_before(self._sort_keys(keys), bound) if bound else None

    def best_of(self, keys: Sequence[pa.Array]) -> Rows:
        """Return the positions of the first `limit` of some rows, in their own order."""
        return np.sort(sort_order(self._sort_keys(keys), self._limit))

    def add(self, keys: Sequence[pa.Array]) -> Rows:
        """Take in some rows, and return the positions of those that are now among the first."""
        known = self.keys or keys
        if not all(can_compare(a.type, b.type) for a, b in zip(known, keys, strict=True)):
            self.keys, self.bound = [], []
            return self.best_of(keys)
        earlier = len(self.keys[0]) if self.keys else 0
        keys = list(map(encodings.plain, keys))
        if earlier:
            keys = list(map(arrays.join, zip(self.keys, keys, strict=True)))
        order = sort_order(self._sort_keys(keys), self._limit)
        self.keys = [encodings.take(each, arrays.from_numbers(order)) for each in keys]
        if len(order) == self._limit:
            self.bound = [each[-1:] for each in self.keys]
        return np.sort(order[order >= earlier]) - earlier

    def _sort_keys(self, keys: Sequence[pa.Array]) -> list[SortKey]:
        return list(map(SortKey, keys, self._descending))
