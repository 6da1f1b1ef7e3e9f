"""Splits rows into partitions, sorts each, and finds the edges of every row's frame."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.expr.node import Node
from turbine.expr.windows import MAX_OFFSET, Bound, Unit, WindowFrame, WindowOrder
from turbine.native import windows
from turbine.operators.aggregate import numbering_by
from turbine.operators.pieces import take_rows
from turbine.runtime import ordering
from turbine.runtime.group_state import Numbers
from turbine.runtime.ordering import SortKey
from turbine.runtime.program import Program

_IN_ONE_TYPE = Program({a: fn.coalesce(a, fn.col(b)) for a, b in (("a", "b"), ("b", "a"))})
_numbering = functools.lru_cache(maxsize=16)(numbering_by)


class Frames(NamedTuple):
    """Frames, each of the positions from its start up to, but not including, its end."""

    starts: Numbers
    ends: Numbers

    def at(self, chosen: slice | Numbers) -> "Frames":
        return Frames(self.starts[chosen], self.ends[chosen])

    def among(self, is_kept: NDArray[np.bool_]) -> "Frames":
        """Return the same frames once only some rows are kept, and those are numbered again."""
        if is_kept.all():
            return self
        before = np.append(0, is_kept.cumsum())
        return Frames(before[self.starts], before[self.ends])

    @property
    def arguments(self) -> tuple[int, int, int]:
        """What a routine takes for them."""
        return self.starts.ctypes.data, self.ends.ctypes.data, len(self.starts)


def new_numbers(count: int) -> Numbers:
    """Allocate from Arrow's pool, which keeps its pages. NumPy's would fault on each one again."""
    return np.frombuffer(pa.allocate_buffer(8 * count), np.int64)


def name_of(column: Node) -> str:
    return str(column.options["name"])


def number_values(columns: Sequence[pa.Array]) -> Numbers:
    """Number the distinct rows of some columns, in the order in which they first appear."""
    names = tuple(map(str, range(len(columns))))
    return _numbering(names).blank().number(pa.record_batch(list(columns), list(names)))


class Partitions:
    """Some rows, of which there is at least one. Whatever is found about them is kept for reuse.

    A *position* counts rows in sorted order. *Peers* are rows that tie in all their keys.
    """

    def __init__(self, rows: pa.RecordBatch, by: WindowOrder) -> None:
        """Take a batch, and an ordering whose nodes are its columns."""
        self.rows, self._by, self.is_sorted = rows, by, bool(by.order_by)
        self._sorted: dict[str, pa.Array] = {}
        self._edges: dict[tuple[Unit, int | str | None, bool], Numbers] = {}

    @functools.cached_property
    def numbers(self) -> Numbers:
        """The partition of each row."""
        keys = [self.rows[name_of(key)] for key in self._by.partition_by]
        return number_values(keys) if keys else np.zeros(len(self.rows), np.int64)

    @functools.cached_property
    def sizes(self) -> Numbers:
        return np.bincount(self.numbers) if self._by.partition_by else np.array([len(self.rows)])

    @functools.cached_property
    def bounds(self) -> Numbers:
        """The position at which each partition starts, and then the number of rows."""
        return np.append(0, self.sizes.cumsum())

    @property
    def arguments(self) -> tuple[int, int]:
        """What a routine takes for the partitions."""
        return self.bounds.ctypes.data, len(self.sizes)

    @functools.cached_property
    def _keys(self) -> list[SortKey]:
        return [SortKey(self.rows[name_of(key.node)], *key[1:]) for key in self._by.order_by]

    @functools.cached_property
    def _sorting(self) -> ordering.Ordering | None:
        """The sorted rows, or None if the input has them in the order of their keys already."""
        if not self._keys or (len(self._keys) == 1 and self._is_in_order):
            return None
        partitions = [SortKey(arrays.from_numbers(self.numbers))] if self._by.partition_by else []
        return ordering.sort_rows([*partitions, *self._keys])

    @functools.cached_property
    def _leading_words(self) -> Numbers | None:
        """Integers in the order of the first key, if there are such. A null may tie with others."""
        values, descending, nulls_first = self._keys[0]
        if (words := ordering.order_words(values)) is None:
            return None
        words, limits = ~words if descending else words, np.iinfo(np.int64)
        if not values.null_count:
            return words
        return np.where(arrays.is_valid(values), words, limits.min if nulls_first else limits.max)

    @property
    def _is_in_order(self) -> bool:
        values = self._keys[0].values
        words = None if values.null_count else self._leading_words
        return words is not None and not (words[1:] < words[:-1]).any()

    @property
    def _keeps_order(self) -> bool:
        return not self._sorting and len(self.sizes) == 1

    @functools.cached_property
    def order(self) -> Numbers:
        """The row at each position."""
        if self._sorting:
            return self._sorting.order
        if self._keeps_order:
            return np.arange(len(self.rows))
        order, cursors = self.new_numbers(), self.bounds.copy()
        given = self.numbers.ctypes.data, len(order)
        windows.group_rows(order.ctypes.data, cursors.ctypes.data, *given)
        return order

    @functools.cached_property
    def positions(self) -> Numbers:
        """The position of each row."""
        positions = self.new_numbers()
        windows.invert(positions.ctypes.data, self.order.ctypes.data, len(positions))
        return positions

    def unsorted(self, values: pa.Array) -> pa.Array:
        """Take a value for each position, and return them in the order of the input's rows."""
        if self._keeps_order:
            return values
        return self._moved(values, windows.scatter) or take_rows(values, self.positions)

    def _moved(self, values: pa.Array, move: Callable[..., None]) -> pa.Array | None:
        """Gather or scatter values by `order`, or return None unless they are plain words."""
        if values.null_count or values.type not in (dtypes.I64, dtypes.F64):
            return None
        out = self.new_numbers()
        move(out.ctypes.data, arrays.address(values), self.order.ctypes.data, len(out))
        return arrays.from_numbers(out).view(values.type)

    def new_numbers(self) -> Numbers:
        return new_numbers(len(self.rows))

    def sorted(self, name: str) -> pa.Array:
        """Return a column in sorted order."""
        if name not in self._sorted:
            values = self.rows[name]
            if not self._keeps_order:
                values = self._moved(values, windows.gather) or take_rows(values, self.order)
            self._sorted[name] = values
        return self._sorted[name]

    @functools.cached_property
    def starts_peers(self) -> NDArray[np.bool_]:
        """Whether each position is the first of its peers."""
        if self._sorting:
            return self._sorting.is_first
        flags = np.zeros(len(self.rows), np.bool_)
        if self._keys and (words := self._leading_words) is not None:
            ordered = words.take(self.order)
            flags[1:] = ordered[1:] != ordered[:-1]
        flags[self.bounds[:-1]] = True
        return flags

    def leading_rows(self, count: int) -> Numbers | None:
        """Return rows that include all whose rank is at most `count`, or None if it may not pay."""
        partitions = int(self.numbers.max()) + 1
        if not self._keys or 2 * count * partitions > len(self.rows):
            return None
        if (words := self._leading_words) is None:
            return None
        heaps = np.full((partitions, count), np.iinfo(np.int64).max)
        given = self.numbers.ctypes.data, words.ctypes.data, len(words)
        windows.keep_least(heaps.ctypes.data, count, *given)
        return np.flatnonzero(words <= heaps[:, 0].take(self.numbers))

    def is_whole(self, frame: WindowFrame) -> bool:
        """Return whether a frame is the whole partition for every row."""
        has_ties_only = frame.unit != "rows" and not self.is_sorted
        return all(b is None or (b == 0 and has_ties_only) for b in (frame.first, frame.last))

    def frames(self, frame: WindowFrame) -> Frames:
        """Return the frame of each position."""
        starts, ends = (
            self._edge(frame.unit, name_of(bound) if isinstance(bound, Node) else bound, is_end)
            for bound, is_end in ((frame.first, False), (frame.last, True))
        )
        return Frames(starts, np.maximum(starts, ends) if _may_cross(*frame[1:]) else ends)

    def _edge(self, unit: Unit, bound: int | str | None, is_end: bool) -> Numbers:
        if (key := (unit, bound, is_end)) in self._edges:
            return self._edges[key]
        if bound is None:
            unit, bound = "rows", MAX_OFFSET if is_end else -MAX_OFFSET
        if isinstance(bound, str):
            edges = self._range_edges(bound, is_end)
        elif unit == "rows" or self.starts_peers.all():
            edges = self.new_numbers()
            windows.write_row_edges(edges.ctypes.data, *self.arguments, bound + is_end)
        else:
            edges = self._group_edges(bound + is_end)
        return self._edges.setdefault(key, edges)

    def _group_edges(self, offset: int) -> Numbers:
        """Return, for each position, the start of the peers that are `offset` groups later."""
        starts = np.flatnonzero(np.append(self.starts_peers, True))
        bounds, groups = starts.searchsorted(self.bounds), np.empty(len(starts) - 1, np.int64)
        windows.write_row_edges(groups.ctypes.data, bounds.ctypes.data, len(self.sizes), offset)
        edges = starts.take(groups)
        return edges if len(edges) == len(self.rows) else edges.repeat(np.diff(starts))

    def _range_edges(self, bound: str, is_end: bool) -> Numbers:
        """Search for a column's values among the sort keys. A null finds just the other nulls."""
        (key,), count = self._by.order_by, len(self.rows)
        given = pa.record_batch({"a": self.sorted(name_of(key.node)), "b": self.sorted(bound)})
        both = arrays.join(_IN_ONE_TYPE(given).columns)
        if (words := ordering.order_words(both)) is None:
            words = ordering.dense_ranks([SortKey(both)])
        words, bounds, edges = ~words if key.descending else words, self.bounds, self.new_numbers()
        if both.null_count:
            bounds = np.union1d(bounds, np.flatnonzero(np.diff(arrays.is_valid(both[:count]))) + 1)
        searched = bounds.ctypes.data, len(bounds) - 1, words.ctypes.data, words[count:].ctypes.data
        windows.write_range_edges(edges.ctypes.data, *searched, is_end)
        return edges


def _may_cross(first: Bound, last: Bound) -> bool:
    """Return whether a frame may end before it starts."""
    if isinstance(first, int) and isinstance(last, int):
        return first > last
    return first is not None and last is not None


def check_types(schema: pa.Schema, by: WindowOrder) -> None:
    """Raise if a key's type cannot be grouped or sorted."""
    if keys := tuple(dict.fromkeys(map(name_of, by.partition_by))):
        _numbering(keys).output_schema(schema)
    for key in by.order_by:
        ordering.check_sortable(schema.field(name_of(key.node)).type)
