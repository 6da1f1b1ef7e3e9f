"""Merges the cells that many long windows share once, instead of once for each window.

A cell is *sealed* when its first window closes, since any later row for its pane is late and goes
to another cell. As in the Two-Stacks algorithm, the cells that are sealed at the start of a run of
windows are merged backward in time, which gives each window its oldest part. Those that are sealed
during the run are in all its remaining windows, and go into one running merge for each key.
"""

import numpy as np
from numpy.typing import NDArray

from turbine.runtime.group_state import GroupState, Numbers
from turbine.windowing.cells import ROWS, Cells


class SealedCells:
    """The merged sealed cells for a run of windows that begins with the one numbered `start`."""

    def __init__(self, cells: Cells, start: int) -> None:
        self._cells, self._start = cells, start
        self._keys = cells.key_count  # the keys that each window has a group for in `_oldest`
        self._oldest: GroupState | None = None
        self._shared = self._blank(2 * self._keys)  # by key number, with room for new keys

    def _blank(self, groups: int) -> GroupState:
        model = self._cells.table.state
        state = GroupState(model.grouping, model.types)
        state.make_blank(groups)
        return state

    @property
    def has_room(self) -> bool:
        """Whether the key of every cell so far can be added."""
        return self._cells.key_count <= self._shared.groups

    def add_shared(self, cells: Numbers) -> None:
        """Add cells that are in all the windows of the run that are still to close."""
        table = self._cells.table
        table.merge_groups(self._shared, self._cells.key_numbers()[cells], table.state, cells)

    def add_oldest(self, cells: Numbers, last: Numbers) -> None:
        """Add, before any window of the run has closed, cells whose `last` window is in it."""
        if not len(cells):
            return
        table, rows = self._cells.table, last - self._start
        oldest = self._oldest = self._blank((int(rows.max()) + 1) * self._keys)
        targets = rows * self._keys + self._cells.key_numbers()[cells]
        table.merge_groups(oldest, targets, table.state, cells)
        later = np.arange(oldest.groups - 1, self._keys - 1, -1)
        table.merge_groups(oldest, later - self._keys, oldest, later)

    def keys_from(self, window: int) -> Numbers:
        """Return the numbers of the keys that have rows in this window, or in any later one."""
        has_rows: NDArray[np.bool_] = self._cells.table.peek(ROWS, state=self._shared) != 0
        if self._oldest:
            first = (window - self._start) * self._keys
            counts = self._cells.table.peek(ROWS, slice(first, first + self._keys), self._oldest)
            has_rows[: len(counts)] |= counts != 0
        return has_rows.nonzero()[0]

    def merge_shared(self, state: GroupState, groups: Numbers, keys: Numbers) -> None:
        """Merge the part that all the windows share, for each of some keys, into its group."""
        self._cells.table.merge_groups(state, groups, self._shared, keys)

    def merge_oldest(self, state: GroupState, groups: Numbers, keys: Numbers, window: int) -> None:
        """Merge the oldest part of consecutive windows into `groups`, which has a row for each.

        The first row is for `window`, and there is a column for each of the keys.
        """
        if self._oldest:
            first = window - self._start
            sources = np.arange(first, first + len(groups))[:, None] * self._keys + keys
            exists = (sources < self._oldest.groups) & (keys < self._keys)
            self._cells.table.merge_groups(state, groups[exists], self._oldest, sources[exists])
