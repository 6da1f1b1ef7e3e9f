"""The operator that sorts, or that keeps only the first rows in order when a limit follows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import encodings
from turbine.errors import ExpressionError
from turbine.functions.types import categories
from turbine.lazy import pc
from turbine.operators.base import Operator, OperatorState
from turbine.operators.pieces import Piece, as_one_array, concat_pieces, slices, take_rows

_ROWS_AT_A_TIME = 1 << 20
_SPARE_ROWS = 1 << 16  # rows held beyond twice the limit, so that small pieces are sorted together

_Key = tuple[pa.Array, bool]  # a key's values, and whether it is descending


class SortOperator(Operator):
    """A stable sort with nulls last. It keeps only the first rows if a limit follows."""

    is_rowwise = False

    def __init__(self, keys: Sequence[tuple[str, bool]], limit: int | None) -> None:
        self._keys, self.limit = keys, limit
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
        keys = [
            key for name, descending in self._keys for key in _keys_of(columns[name], descending)
        ]
        if self.limit and len(table) > 64 * self.limit:
            rows = _top_candidates(keys, self.limit)
            order = rows.take(_order(keys, rows)[: self.limit])
        else:
            order = _order(keys)[: self.limit]
        return pa.table({name: take_rows(values, order) for name, values in columns.items()})

    def schema(self, *given: pa.Schema) -> pa.Schema:
        for dtype in (dtypes.logical(given[0].field(name).type) for name, _ in self._keys):
            if pa.types.is_nested(dtype):
                raise ExpressionError(f"cannot sort by a {dtype}")
        return given[0]


def _keys_of(values: pa.Array, descending: bool) -> list[_Key]:
    """Return the keys to sort a column by.

    NaN is the greatest number, but Arrow puts it last in either direction, so it needs its own key.
    """
    if dtypes.is_ordered(values.type):
        return [(categories.own_ranks(values), descending)]
    values = encodings.plain(values.storage if isinstance(values, pa.UuidArray) else values)
    if dtypes.is_decimal(values.type) and values.type.bit_width < 128:  # Arrow cannot sort these
        values = values.cast(pa.decimal128(values.type.precision, values.type.scale))
    if descending and dtypes.is_float(values.type) and (is_nan := pc.is_nan(values)).true_count:
        return [(is_nan, descending), (values, descending)]
    return [(values, descending)]


def _order(keys: list[_Key], rows: Any = None) -> pa.Array:
    """Return the indices that sort all the rows, or only those in `rows`."""
    columns = {str(n): v if rows is None else v.take(rows) for n, (v, _) in enumerate(keys)}
    directions = [
        (str(n), "descending" if descending else "ascending")
        for n, (_, descending) in enumerate(keys)
    ]
    return pc.sort_indices(pa.table(columns), directions)


def _top_candidates(keys: list[_Key], count: int) -> pa.Array:
    """Return the indices of a few rows that are sure to include the first `count` in sort order.

    They are the rows that do not sort after the `count`th row of an evenly spaced sample.
    """
    rows = len(keys[0][0])
    stride = math.isqrt(rows // count)
    last = _order(keys, np.arange(0, rows, stride))[count - 1].as_py() * stride
    is_candidate = pa.concat_arrays([pa.repeat(True, last + 1), pa.repeat(False, rows - last - 1)])
    for values, descending in reversed(keys):
        before, tied = _compare(values, values[last], descending)
        is_candidate = pc.or_(before, pc.and_(tied, is_candidate))
    return pc.indices_nonzero(is_candidate)


def _compare(values: pa.Array, bound: pa.Scalar, descending: bool) -> tuple[pa.Array, pa.Array]:
    """Return masks of the values that Arrow sorts before a bound, and of those tied with it."""
    if not bound.is_valid:
        return values.is_valid(), values.is_null()
    if dtypes.is_float(values.type) and math.isnan(bound.as_py()):
        tied = pc.is_nan(values)
        before = pc.invert(tied)
    else:
        before, tied = (
            (pc.greater if descending else pc.less)(values, bound),
            pc.equal(values, bound),
        )
    return before.fill_null(False), tied.fill_null(False)
