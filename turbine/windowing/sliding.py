"""The layout of tumbling and sliding windows. Window number `w` starts at `w * slide`.

A row updates one pane. When windows close, running merges over the panes give each window its
result for a few merges, however many panes it has. Nothing is ever subtracted, so an expired value
leaves no rounding error behind.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turbine.runtime.group_state import GroupState, Numbers
from turbine.windowing.cells import ROWS, Cells
from turbine.windowing.layout import ClosedWindows, WindowLayout
from turbine.windowing.scan import ScanPlan
from turbine.windowing.sealed import SealedCells
from turbine.windowing.times import TimedRows

# A pane's number is four times the number of its last window, plus these flags.
_LONGER = 2  # the pane is in one more window, as happens when the slide does not divide the size
_LATE = 1  # the pane holds late rows, whose usual pane may have been merged already

# The number of results to compute at a time, unless the state is larger than that. The second is
# for aggregates that keep blobs, such as sets and sketches, which take far more memory.
_MAX_RESULTS, _MAX_BLOB_RESULTS = 1 << 16, 1 << 10
_LONG_WINDOW = 32  # from this many slides, cells that several windows share are merged once


@dataclass
class _ClosingPlan:
    """The cells that the next few windows need, so that closing one need not read every cell."""

    stop_window: int  # the plan covers the windows that are numbered below this
    step: int  # how many windows may close at a time
    state: GroupState
    cells: int  # how many cells there were when the plan was last used
    loose_cells: Numbers  # those of them that the windows need, and that are not in `sealed`
    sealed: SealedCells | None


class SlidingLayout(WindowLayout):
    """Windows of one `size` that start every `slide`. They tumble if the two are equal."""

    has_fixed_bounds = True

    def __init__(self, cells: Cells, size: int, slide: int) -> None:
        super().__init__(cells)
        self._size, self._slide = size, slide
        self._slides, self._rest = divmod(size, slide)
        # The number of the first window that is still open.
        self._next = self._first_open(self.closed_until)
        self._plan: _ClosingPlan | None = None

    def _first_open(self, watermark: int) -> int:
        """Return the number of the first window that ends after the watermark."""
        return (watermark - self._size) // self._slide + 1

    def resume(self, watermark: int) -> None:
        super().resume(watermark)
        self._next, self._plan = self._first_open(watermark), None

    def copy_cells_from(self, other: WindowLayout, cells: Numbers, after: int) -> None:
        super().copy_cells_from(other, cells, after)
        self.resume(after)

    def _pane_of(self, times: Any) -> Any:
        """Return the pane number of a time, or of each time in an array."""
        pane = times // self._slide
        if self._rest:
            return 4 * pane + _LONGER * (times - pane * self._slide < self._rest)
        pane <<= 2
        return pane

    def _windows_of(self, panes: Any) -> tuple[Any, Any]:
        """Return the numbers of the first and last window of each pane."""
        last = panes >> 2
        first = last - (self._slides - 1)
        return first - ((panes >> 1) & 1) if self._rest else first, last

    def add(self, rows: TimedRows, *, staged: bool) -> None:
        pane = self._pane_of(rows.earliest)
        if self._slides and self._windows_of(pane)[0] >= self._next:
            is_one = pane == self._pane_of(rows.latest)
            self.cells.add(rows.batch, pane if is_one else self._pane_of(rows.times), staged=staged)
            return
        panes = self._pane_of(rows.times)
        first, last = self._windows_of(panes)
        is_late = self.is_late(rows.times)
        is_kept = last >= np.maximum(first, self._next)  # whether a row is in any open window
        if is_kept.any():
            kept = rows.where(is_kept).batch
            self.cells.add(kept, (panes + _LATE * is_late)[is_kept], staged=staged)
        if is_late.any():
            self._late.append(rows.where(is_late))

    def live(self) -> Numbers:
        return np.flatnonzero(self.cells.panes() >= 4 * self._next)

    def last_end(self) -> int | None:
        self.cells.flush()
        panes = self.cells.panes()[self.live()]
        return (int(panes.max()) >> 2) * self._slide + self._size if len(panes) else None

    def first_start(self) -> int:
        return self._next * self._slide

    def last_start(self) -> int | None:
        return None if (end := self.last_end()) is None else end - self._size

    def times_ending(self, after: int, until: int) -> range:
        start, stop = self._first_open(after), self._first_open(until)
        if start >= stop:
            return range(0)
        return range(start * self._slide, (stop - 1) * self._slide + self._size)

    def cells_ending(self, after: int, until: int) -> Numbers:
        start, stop = self._first_open(after), self._first_open(until)
        if start >= stop:
            return np.empty(0, np.int64)
        self.cells.flush()
        first, last = self._windows_of(self.cells.panes())
        return np.flatnonzero((last >= start) & (first < stop))

    def is_late(self, times: Numbers) -> NDArray[np.bool_]:
        first, last = self._windows_of(self._pane_of(times))
        is_late: NDArray[np.bool_] = (first < self._next) & (first <= last)
        return is_late

    def _close(self, watermark: int) -> Iterator[ClosedWindows]:
        end = self._first_open(watermark)
        while self._next < end:
            self.cells.flush()
            plan = self._plan
            if (
                plan is None
                or plan.state is not self.cells.table.state
                or plan.stop_window < min(end, self._next + plan.step)
                or (plan.sealed and not plan.sealed.has_room)
            ):
                plan = self._plan = self._plan_closing(end)
                if plan is None:
                    break
            start, self._next = self._next, min(end, self._next + plan.step)
            yield from self._assemble(plan, start, self._next)
            if self._next >= plan.stop_window:
                self._plan = None
                self.cells.compact(self.live())
        self._next = max(self._next, end)

    def _plan_closing(self, end: int) -> _ClosingPlan | None:
        """Skip to the first window that has rows, and plan its closing if it is before `end`."""
        if self.cells.compact(live := self.live()):
            live = self.live()
        panes = self.cells.panes()[live]
        first, last = self._windows_of(panes)
        start = self._next = min(end, max(self._next, int(first.min()))) if len(live) else end
        if start == end:
            return None
        state, step = self.cells.table.state, self._step(first, start)
        stop, sealed = min(end, start + step), None
        is_loose = first < stop
        if self._slides >= _LONG_WINDOW and stop - start <= self._slides // 4:
            # A run of this length balances the cost of merging the shared cells again against that
            # of the loose ones. It can be longer if there is room for each window's oldest part.
            stop += math.isqrt(self._slides * (stop - start))
            room = max(_MAX_RESULTS, 2 * len(live)) // self.cells.key_count
            keeps_oldest = start + room >= stop and not self.cells.table.has_blobs
            stop = start + min(room, self._slides) if keeps_oldest else stop
            is_sealed = (first <= start) & ((panes & _LATE) == 0)
            is_shared, is_loose = is_sealed & (last >= stop - 1), first < stop
            sealed = SealedCells(self.cells, start)
            sealed.add_shared(live[is_shared])
            if keeps_oldest:
                sealed.add_oldest(live[is_old := is_sealed & ~is_shared], last[is_old])
            is_loose &= ~(is_sealed if keeps_oldest else is_shared)
        return _ClosingPlan(stop, step, state, state.groups, live[is_loose], sealed)

    def _step(self, first: Numbers, start: int) -> int:
        """Return how many windows can close at once without their results dwarfing the state."""
        per_cell = self._slides + 1
        if self.cells.table.has_blobs:
            most = max(_MAX_BLOB_RESULTS, len(first) // per_cell)
        else:
            most = max(_MAX_RESULTS, len(first) // 2)
        cells = most // per_cell
        # This many windows can close before more than `cells` cells are involved.
        if_sparse = np.partition(first, cells)[cells] - start if cells < len(first) else 2**31
        return int(min(2**31, max(1, most // self.cells.key_count, if_sparse)))

    def _loose_cells(
        self, plan: _ClosingPlan, start: int, stop: int
    ) -> tuple[Numbers, Numbers, Numbers]:
        """Seal what can be, and return the other cells of the windows from `start` up to `stop`.

        The first and the last window of each cell come with it, counted from `start`.
        """
        cells = np.concatenate([plan.loose_cells, np.arange(plan.cells, plan.state.groups)])
        panes = self.cells.panes()[cells] - 4 * start
        first, last = self._windows_of(panes)
        is_loose = last >= 0
        if plan.sealed:
            is_shared = (first <= 0) & (last >= plan.stop_window - start - 1)
            is_shared &= (panes & _LATE) == 0
            plan.sealed.add_shared(cells[is_shared])
            is_loose &= ~is_shared
        plan.cells, plan.loose_cells = plan.state.groups, cells[is_loose]
        used = (is_loose & (first < stop - start)).nonzero()[0]
        return cells[used], first[used], last[used]

    def _assemble(self, plan: _ClosingPlan, start: int, stop: int) -> list[ClosedWindows]:
        """Return the results of windows `start` up to `stop`, by window and then by key."""
        state, sealed = plan.state, plan.sealed
        cells, first, last = self._loose_cells(plan, start, stop)
        sealed_keys = sealed.keys_from(start) if sealed else cells[:0]
        if not len(cells) and not len(sealed_keys):
            return []
        numbers = np.concatenate([self.cells.key_numbers()[cells], sealed_keys])
        keys, places = self.cells.sort_keys(numbers)
        if self._size <= self._slide:  # each cell is a window
            order = np.argsort(first * keys.size + places)
            groups, places, windows = cells[order], places[order], first[order]
        else:
            places, sealed_places = places[: len(cells)], places[len(cells) :]
            scan = ScanPlan(stop - start, self._slides, keys.size, first, last, places)
            state, table = self.cells.scratch(scan.groups), self.cells.table
            table.merge_groups(state, scan.targets, plan.state, cells[scan.sources])
            if sealed:
                sealed.merge_shared(state, sealed_places, sealed_keys)
            table.merge_groups(state, scan.scan_targets, state, scan.scan_sources)
            if sealed:
                sealed.merge_oldest(state, scan.groups_of(sealed_places), sealed_keys, start)
            groups, places, windows = scan.results(table.peek(ROWS, state=state))
        starts = (windows + start) * self._slide
        return self._results(state, groups, keys, places, (starts, starts + self._size))
