"""Finds the row that each update or delete retracts, in a stream whose source is a changelog."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.errors import ComputeError
from turbine.operators.base import Operator, OperatorState
from turbine.operators.changelog import ADDING, OPS
from turbine.operators.pieces import OP, ROW, Piece, as_one_array, concat_pieces

_SPARE_ROWS = 1 << 16


class RowNumberingOperator(Operator):
    """The operator that gives each added row a number, and each retraction that of an equal row.

    An aggregation identifies rows by these numbers, whether their changes come from the source or
    from an earlier aggregation.
    """

    title = "match changes to their rows"

    def schema(self, *given: pa.Schema) -> pa.Schema:
        types = (t if dtypes.is_ordered(t) else dtypes.logical(t) for t in given[0].types)
        return pa.schema([*zip(given[0].names, types, strict=True), (ROW, pa.int64())])

    def _start(self) -> None:
        # For each distinct row, the numbers of its copies that have not been retracted.
        self._present: dict[Hashable, deque[int]] = defaultdict(deque)
        self._count = 0  # of the stream's rows
        self._recent: list[Piece] = []  # numbered rows that include all of those copies
        self._compact_at = _SPARE_ROWS

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        table = pa.table(piece)
        table = pa.table({n: _filterable(as_one_array(table[n])) for n in table.column_names})
        numbers = list(map(self._number, table[OP].to_pylist(), _comparable_rows(table)))
        numbered = table.append_column(ROW, arrays.from_numbers(np.array(numbers, np.int64)))
        self._recent.append(numbered)
        if self._count > self._compact_at:
            self._compact_at = self._count + len(self._compact()) + _SPARE_ROWS
        return [numbered]

    def _number(self, op: str, row: Hashable) -> int:
        number, self._count = self._count, self._count + 1
        if op in ADDING:
            self._present[row].append(number)
            return number
        if op not in OPS:
            raise ComputeError(
                f"{OP!r} says how a row changes, so it is one of {', '.join(OPS)}, not "
                f"{op!r}; if that column is ordinary data, rename it",
                number,
            )
        if row not in self._present:
            raise ComputeError(
                f"this {op} retracts a row that the stream does not hold; it must have "
                "the values of an earlier row in every column",
                number,
            )
        number = self._present[row].popleft()
        if not self._present[row]:
            del self._present[row]
        return number

    def _compact(self) -> pa.Table:
        """Drop the rows that have been retracted from `_recent`, and return the others."""
        rows = concat_pieces(self._recent)
        present = [number for copies in self._present.values() for number in copies]
        self._recent = [rows.filter(np.isin(rows[ROW].to_numpy(), present))]
        return self._recent[0]

    def snapshot(self) -> OperatorState:
        if not self._recent:
            return {}
        return {"rows": self._compact(), "count": pa.table({"rows": [self._count]})}

    def restore(self, state: OperatorState) -> None:
        if state:
            rows, self._count = state["rows"], state["count"]["rows"][0].as_py()
            self._recent = [rows]
            for number, row in zip(rows[ROW].to_pylist(), _comparable_rows(rows), strict=True):
                self._present[row].append(number)


def _comparable_rows(table: pa.Table) -> Iterator[Hashable]:
    """Return each row's own values, in a form that is equal for equal rows."""
    names = (name for name in table.column_names if name not in (OP, ROW))
    columns = [_comparable(as_one_array(table[name])) for name in names]
    return zip(*columns, strict=True) if columns else iter([()] * len(table))


def _filterable(column: pa.Array) -> pa.Array:
    """Decode a column so that the aggregation can filter it, which Arrow cannot do with views."""
    return column if dtypes.is_ordered(column.type) else encodings.plain(column)


def _comparable(column: pa.Array) -> list[Any]:
    """Return a column as hashable Python values, in which NaN equals NaN."""
    column = encodings.plain(column)
    if dtypes.is_time(column.type):  # compared as integers, as `datetime` cannot hold them all
        column = column.view(dtypes.storage(column.type))
    values: list[Any] = column.to_pylist()
    needs_conversion = pa.types.is_nested(column.type) or dtypes.is_float(column.type)
    return list(map(_hashable, values)) if needs_conversion else values


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset(
            (name, _hashable(item)) for name, item in value.items() if item is not None
        )
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if value == value else "NaN"
