"""Plans the merges that turn cells into many overlapping windows at once.

The windows are cut into blocks that are no longer than the run of windows that one cell is in. So a
cell is in all the windows from its first to the end of that block, or from the start of a block to
its last, or both. The cell is placed at those points in two tables, and running merges spread it
forward in one and backward in the other. This is van Herk's algorithm for a sliding maximum.
"""

import numpy as np

from turbine.runtime.group_state import Numbers
from turbine.windowing.cells import renumber


class ScanPlan:
    """The pairs of groups to merge, as arrays of indexes into a scratch state of `groups` groups.

    Both tables have a row for each window of a block, and a *lane* for each key in each block.
    First the cells at `sources` are merged into the groups at `targets`. Then the groups at
    `scan_sources` are merged, in order, into those at `scan_targets`. With a single block, key n's
    first group is group n, and anything that is merged into it reaches all of that key's windows.
    """

    def __init__(
        self, windows: int, span: int, keys: int, first: Numbers, last: Numbers, key: Numbers
    ) -> None:
        """Plan the merges for this many `windows` and `keys`.

        `span` is how many whole slides fit in a window, which is the longest that a block may be.
        The arrays give each cell's first window, last window and key.
        """
        self._windows, self._keys = windows, keys
        rows = self._rows = min(span, windows)
        if windows == rows:
            self._lanes, self.sources = np.arange(keys), np.arange(len(key))
            is_forward = last >= windows - 1
            row, lane = np.where(is_forward, np.maximum(first, 0), rows + last), key
        else:
            first_block, first = np.divmod(np.maximum(first, 0), rows)
            last_block, last = np.divmod(np.minimum(last, windows - 1), rows)
            crosses = last_block > first_block
            forward, backward = (
                (crosses | is_in_table).nonzero()[0] for is_in_table in (first > 0, first == 0)
            )
            self.sources = np.concatenate([forward, backward])
            blocks = np.concatenate([first_block[forward], last_block[backward]])
            row = np.concatenate([first[forward], rows + last[backward]])
            self._lanes, lane = renumber(
                blocks * keys + key[self.sources], windows * keys // rows + keys
            )
        width = len(self._lanes)
        size = self._size = rows * width
        self.groups, self.targets = 2 * size, row * width + lane
        everywhere = np.arange(size if windows > 1 else 0)
        onward, back = everywhere[width:], 2 * size - 1 - everywhere[width:]
        self.scan_targets = np.concatenate([onward, back, everywhere])
        self.scan_sources = np.concatenate([onward - width, back + width, everywhere + size])

    def groups_of(self, keys: Numbers) -> Numbers:
        """With a single block, return the groups for some keys' results, a row per window."""
        return np.arange(0, self._size, self._keys)[:, None] + keys

    def results(self, counts: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Return the non-empty groups, by window and then key, with their keys and windows.

        `counts` has the number of rows in each group after the merges.
        """
        groups = counts[: self._size].nonzero()[0]
        row, lane = np.divmod(groups, len(self._lanes))
        if self._windows == self._rows:
            return groups, lane, row
        block, key = np.divmod(self._lanes[lane], self._keys)
        windows = block * self._rows + row
        order = np.argsort(windows, kind="stable")[: np.count_nonzero(windows < self._windows)]
        return groups[order], key[order], windows[order]
