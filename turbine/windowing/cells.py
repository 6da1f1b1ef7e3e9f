"""The aggregate state of a window: one *cell* for each key and pane.

A *pane* is an interval of time whose rows all belong to the same windows. A row therefore updates
one cell, and a window's result is the merge of its cells.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.arrow.arrays import from_numbers
from turbine.expr import Expr
from turbine.native.key_cache import KeyCache, find_same_keys
from turbine.runtime.group_state import GroupState, Numbers
from turbine.runtime.numbered import NumberedAggregator

# These names are stored in checkpoints, so they cannot change.
PANE, ARRIVAL, ROWS = "_window_stretch", "_window_arrival", "_window_rows"
START, END, REVISION = "window_start_ms", "window_end_ms", "window_revision"

# Grouping by pane as well as key costs about 2 ns a row. Leaving the pane out costs a merge later,
# which pays off after this many rows, plus this many for each key.
_ROWS_PER_MERGE, _ROWS_PER_MERGED_KEY = 40_000, 32
_SPARE_CELLS = 2048  # this many cells of closed windows are not worth a compaction
_MIN_KEY_SLOTS = 2048


class SortedKeys(NamedTuple):
    """Distinct keys in ascending order, as columns."""

    columns: dict[str, pa.Array]
    size: int


def renumber(values: Numbers, bound: int) -> tuple[Numbers, Numbers]:
    """Return the sorted distinct values, and each value's index among them.

    Every value must be at least zero and below `bound`.
    """
    if bound > 8 * len(values) + 1024:
        return np.unique(values, return_inverse=True)
    places = np.zeros(bound, np.int64)
    places[values] = 1
    distinct = places.nonzero()[0]
    places[distinct] = np.arange(len(distinct))
    return distinct, places[values]


class Cells:
    """An aggregation table that is grouped by the window's keys and by pane.

    While rows stay in one pane, the *hot* pane, they go to a faster table that is grouped by key
    alone. `private` holds aggregates that the layout needs and that are not part of a result.
    """

    def __init__(
        self,
        keys: Mapping[str, Expr],
        values: Mapping[str, agg.Aggregate],
        private: Mapping[str, agg.Aggregate],
    ) -> None:
        # Cells merge in time order, so an aggregate that depends on arrival order has to record it.
        arrival = fn.col(ARRIVAL).node
        members = {name: value.arriving_by(arrival) for name, value in values.items()}
        everything = agg.Multi(
            *(
                value.alias(name)
                for name, value in {**members, **private, ROWS: agg.Count()}.items()
            )
        )
        by_key = [expr.alias(name) for name, expr in keys.items()]
        self.table, self._staged = (
            NumberedAggregator(everything, [*by_key, PANE]) for _ in range(2)
        )
        self._hot, self._hot_pane = NumberedAggregator(everything, by_key), 0
        # The number of consecutive rows in the hot pane and in the one before it, and the number of
        # keys that the hot table had when it was last merged.
        self._streak = self._last_streak = self._hot_keys = 0
        # This table is used only to give each distinct key a number.
        self._keys = NumberedAggregator(agg.Multi(agg.Count().alias(ROWS)), list(keys))
        self._key_names, self._value_names = list(keys), list(values)
        self._counts_arrivals = any(members[name] is not value for name, value in values.items())
        # `arrivals` counts the rows so far, to number them for aggregates such as `First`.
        self._can_merge, self.arrivals = self.table.can_merge, 0
        self._scratch: GroupState | None = None
        self._forget_keys()

    def _forget_keys(self) -> None:
        self._keys.reset()
        self._key_numbers, self._numbered = np.empty(0, np.int64), 0
        self._key_slots = np.zeros(0, np.int32)  # the slots of a `KeyCache`
        # The last result of `sort_keys`: the key numbers, their sorted keys, and their ranks.
        self._sorted: tuple[Numbers, SortedKeys, Numbers] | None = None

    def add(self, batch: pa.RecordBatch, panes: Numbers | int, *, staged: bool) -> None:
        """Aggregate rows into their panes.

        `staged` rows are kept apart until `commit` or `discard`.
        """
        rows = len(batch)
        if self._counts_arrivals:
            order = np.arange(self.arrivals, self.arrivals + rows)
            batch, self.arrivals = batch.append_column(ARRIVAL, from_numbers(order)), order[-1] + 1
        if isinstance(panes, int):
            if not staged and self._can_merge and self._is_hot(panes, rows):
                self._hot.update(batch)
                return
            panes = np.full(rows, panes)
        self.flush()
        if staged and not self._staged.state.is_used:
            self.table.require("merge", 'on_error="dead_letter"')
            # Start from the table's types, so that a mismatch shows now and not at the commit.
            self._staged.reset(self.table.state.types)
        target = self._staged if staged else self.table
        target.update(batch.append_column(PANE, from_numbers(panes)))

    def _is_hot(self, pane: int, rows: int) -> bool:
        """Return whether enough consecutive rows share a pane that grouping by key alone pays."""
        if pane != self._hot_pane:
            self.flush()
            self._hot_pane, self._last_streak, self._streak = pane, self._streak, 0
        self._streak += rows
        if self._hot.state.is_used:
            return True
        enough = _ROWS_PER_MERGE + _ROWS_PER_MERGED_KEY * self._hot_keys
        if max(self._streak, self._last_streak) < enough:
            return False
        types = self.table.state.types
        self._hot.reset(types._replace(keys=types.keys[:-1]))
        return True

    def flush(self) -> None:
        """Merge the hot pane's cells into `table`."""
        if self._hot.state.is_used:
            self._hot_keys = self._hot.state.groups
            panes = from_numbers(np.full(self._hot_keys, self._hot_pane))
            self.table.absorb(self._hot, {PANE: panes})

    def commit(self) -> None:
        """Merge the staged rows into `table`."""
        if self._staged.state.is_used:
            self.table.absorb(self._staged, {})

    def discard(self) -> None:
        self._staged.reset()

    def close(self) -> None:
        for records in (self.table, self._staged, self._hot):
            records.close()

    def copy_cells_from(self, other: "Cells", cells: Numbers) -> None:
        """Replace all the cells with a copy of some of `other`'s, which has the same definition."""
        self.table.copy_from(other.table, cells)
        self.arrivals = other.arrivals
        self._forget_keys()

    def panes(self) -> Numbers:
        """Return the pane of each cell."""
        return self.table.state.key_word(len(self._key_names))

    @property
    def key_count(self) -> int:
        """An upper bound on the key numbers, including those of all the cells."""
        self.key_numbers()
        return self._keys.state.groups

    def key_numbers(self) -> Numbers:
        """Return the number of each cell's key."""
        known, count = self._numbered, self.table.state.groups
        if count > known:
            if count > len(self._key_numbers):
                self._key_numbers = np.resize(self._key_numbers, 2 * count)
            cells = np.arange(known, count)
            earlier = self._cells_with_same_keys(cells)
            if len(firsts := cells[earlier == cells]):
                keys = self.table.state.export_keys(firsts, len(self._key_names))
                batch = pa.RecordBatch.from_arrays(list(keys.values()), self._key_names)
                self._key_numbers[firsts] = self.number_keys(batch) if keys else 0
            self._key_numbers[known:count] = self._key_numbers[earlier]
            self._numbered = count
        return self._key_numbers[:count]

    def _cells_with_same_keys(self, cells: Numbers) -> Numbers:
        """For each of the newest cells, return an earlier one with its key, or else itself.

        This compares the keys as they are stored, which costs far less than numbering them.
        """
        if (words := self.table.state.key_words()) is None:
            return cells
        bits = (4 * self._keys.state.groups + _MIN_KEY_SLOTS).bit_length()
        if len(self._key_slots) < 1 << bits:
            self._key_slots = np.zeros(1 << bits, np.int32)
        cache = KeyCache(self._key_slots.ctypes.data, bits, words.ctypes.data)
        cache.stride, cache.key_words = self.table.state.stride, words.shape[1]
        cache.pane_word, found = len(self._key_names), np.empty_like(cells)
        find_same_keys(found.ctypes.data, cache, int(cells[0]), len(words))
        return found

    def number_keys(self, keys: pa.RecordBatch) -> Numbers:
        """Return the number of each row's key, giving new keys new numbers."""
        return self._keys.number(keys) if self._key_names else np.zeros(len(keys), np.int64)

    def sort_keys(self, numbers: Numbers) -> tuple[SortedKeys, Numbers]:
        """Return the distinct keys among some key numbers, and each number's index among them.

        The keys are sorted, so that the order of results depends on neither batches nor restarts.
        """
        used, places = renumber(numbers, self.key_count)
        if self._sorted is None or not np.array_equal(used, self._sorted[0]):
            columns, ranks = self._keys.state.export_keys(used), np.zeros(len(used), np.int64)
            if len(used) > 1:
                sortable = pa.table({n: getattr(v, "storage", v) for n, v in columns.items()})
                order = pc.sort_indices(sortable, [(n, "ascending") for n in columns])
                ranks[order.to_numpy()] = np.arange(len(used))
                columns = {name: values.take(order) for name, values in columns.items()}
            self._sorted = used, SortedKeys(columns, len(used)), ranks
        return self._sorted[1], self._sorted[2][places]

    def scratch(self, groups: int) -> GroupState:
        """Return empty groups to merge cells into, which are valid until the next call."""
        model, state = self.table.state, self._scratch
        if state is None or state.types != model.types:
            state = GroupState(model.grouping, model.types)
        state.make_blank(groups)
        self._scratch = state if groups <= _SPARE_CELLS and not self.table.has_blobs else None
        return state

    def results(
        self,
        state: GroupState,
        groups: Numbers,
        keys: SortedKeys,
        places: Numbers,
        bounds: tuple[Numbers, Numbers],
    ) -> pa.RecordBatch:
        """Return a row for each of `groups`, with its key, its window's bounds and its values.

        `places` has the index in `keys` of each group's key, and `bounds` the starts and ends.
        """
        labels = self.table.with_categories(keys.columns)
        if not np.array_equal(places, np.arange(keys.size)):
            labels = {name: values.take(from_numbers(places)) for name, values in labels.items()}
        labels[START], labels[END] = map(from_numbers, bounds)
        columns = self.table.finish(labels, state, groups, self._value_names)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def values_of_no_rows(self, count: int) -> dict[str, pa.Array]:
        """Return the aggregates' values for `count` empty windows."""
        return self.table.finish({}, self.scratch(count), np.arange(count), self._value_names)

    def compact(self, live: Numbers) -> bool:
        """Free all but the `live` cells if enough are dead, and return whether that was done.

        A cell is dead once all its windows have closed. Keys with no live cell are freed too.
        """
        spare = _SPARE_CELLS if len(live) and not self.table.has_blobs else 0
        if self.table.state.groups <= 2 * len(live) + spare:
            return False
        self.copy_cells_from(self, live)
        return True
