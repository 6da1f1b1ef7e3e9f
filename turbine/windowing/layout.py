"""What tumbling, sliding and session windows have in common."""

from collections.abc import Iterator

import pyarrow as pa

from turbine.runtime.group_state import Numbers
from turbine.windowing.cells import Cells
from turbine.windowing.times import BEFORE_ALL, Rows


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

    def close(self, watermark: int) -> Iterator[pa.RecordBatch]:
        """The results of the windows that end by the watermark, in the order of their ends."""
        if watermark > self.closed_until:
            self.closed_until = watermark
            yield from self._close(watermark)

    def _close(self, watermark: int) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def live(self) -> Numbers:
        """The cells of open windows."""
        raise NotImplementedError

    def last_end(self) -> int | None:
        """When the last open window ends, if any is open."""
        raise NotImplementedError
