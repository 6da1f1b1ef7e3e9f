"""What tumbling, sliding and session windows have in common."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from turbine.errors import ComputeError
from turbine.runtime.group_state import GroupState, Numbers
from turbine.windowing.cells import END, START, Cells, SortedKeys
from turbine.windowing.times import BEFORE_ALL, Rows


class Closed(NamedTuple):
    """The results of some windows. Or, with the `failure` of its values, one's key and bounds."""

    rows: pa.RecordBatch
    failure: ComputeError | None = None


class Layout:
    """How rows map to cells, and cells to windows."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.closed_until = BEFORE_ALL  # every window that ends by then has closed
        self._late: list[Rows] = []

    def resume(self, watermark: int) -> None:
        """Start from where an earlier run had got to."""
        self.closed_until = watermark

    def add(self, rows: Rows, *, staged: bool) -> None:
        raise NotImplementedError

    def commit(self) -> list[Rows]:
        """Accept all that was added, and return the rows that were late."""
        self.cells.commit()
        late, self._late = self._late, []
        return late

    def discard(self) -> None:
        self.cells.discard()
        self._late = []

    def close(self, watermark: int) -> Iterator[Closed]:
        """The results of the windows that end by the watermark, in the order of their ends."""
        if watermark > self.closed_until:
            self.closed_until = watermark
            yield from self._close(watermark)

    def _close(self, watermark: int) -> Iterator[Closed]:
        raise NotImplementedError

    def _results(
        self,
        state: GroupState,
        groups: Numbers,
        keys: SortedKeys,
        places: Numbers,
        bounds: tuple[Numbers, Numbers],
    ) -> list[Closed]:
        """By halves if need be, so that a sum that overflows takes no other window with it."""
        starts, ends = bounds
        try:
            return [Closed(self.cells.results(state, groups, keys, places, bounds))]
        except ComputeError as error:
            if len(groups) == 1:
                key = {name: values.take(places) for name, values in keys.columns.items()}
                return [Closed(pa.record_batch({**key, START: starts, END: ends}), error)]
        return [
            closed
            for half in (slice(len(groups) // 2), slice(len(groups) // 2, None))
            for closed in self._results(
                state, groups[half], keys, places[half], (starts[half], ends[half])
            )
        ]

    def live(self) -> Numbers:
        """The cells of open windows."""
        raise NotImplementedError

    def last_end(self) -> int | None:
        """When the last open window ends, if any is open."""
        raise NotImplementedError
