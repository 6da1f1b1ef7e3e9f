"""The state of one window definition: its cells and its watermark."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from turbine.errors import TurbineError
from turbine.windowing.definitions import Windowing
from turbine.windowing.layout import Closed
from turbine.windowing.times import BEFORE_ALL, EventTime, Rejected
from turbine.windowing.watermark import Watermark


class StoredWindows(NamedTuple):
    definition: dict[str, Any]
    watermark: int
    newest: dict[int, int]
    arrivals: int
    depth: int | None
    cells: pa.Table | None


class ChangedError(TurbineError):
    """Stored state was made by another definition, or is not as it was written."""


class OpenWindows:
    """Updates take effect at `commit`. Only staged ones can be discarded instead."""

    def __init__(self, window: Windowing, stored: StoredWindows | None) -> None:
        self.window = window
        self.watermark = Watermark(window.lateness_ms, window.idle_timeout_ms)
        self.depth: int | None = None  # how many windows its rows came through, once it has any
        self._time = EventTime(window.time, window.max_future_ms)
        self._layout = window.lay_out()
        self._seen: list[tuple[int | None, int]] = []
        self._rejected: list[Rejected] = []
        if stored is not None:
            self._restore(stored)

    def update(self, batch: pa.RecordBatch, partition: int | None, *, staged: bool) -> None:
        """Rows from no partition, as a callback's are, speak for them all."""
        if not len(batch):
            return
        rows, unusable = self._time.read(batch)
        if rows is not None:
            self._layout.add(rows, staged=staged)
            self._seen.append((partition, rows.latest))
        if unusable is not None:
            self._rejected.append(unusable)

    @property
    def is_updated(self) -> bool:
        return bool(self._seen or self._rejected)

    def commit(self, partitions: Collection[int]) -> list[Rejected]:
        """Returns the rows that were late, or had no usable time."""
        for partition, time in self._seen:
            for each in partitions if partition is None else [partition]:
                self.watermark.saw(each, time)
        rejected, self._seen, self._rejected = self._rejected, [], []
        for late in self._layout.commit():
            behind = f"ms, and windows had closed up to {self._layout.closed_until} ms"
            reasons = [f"late: its time is {time} {behind}" for time in late.times.tolist()]
            rejected.append(Rejected(late.batch, reasons))
        return rejected

    def discard(self) -> None:
        self._layout.discard()
        self._seen, self._rejected = [], []

    def close(self) -> Iterator[Closed]:
        """The results of the windows that the watermark has passed."""
        return self._layout.close(self.watermark.value)

    def pass_all(self) -> bool:
        """Move the watermark to the end of the last open window. Returns whether there is one."""
        if (end := self._layout.last_end()) is not None:
            self.watermark.value = max(self.watermark.value, end)
        return end is not None

    def release(self) -> None:
        self._layout.cells.close()

    def _definition(self) -> dict[str, Any]:
        """The parts of the definition that stored state must agree on. Expressions go by digest."""
        window = self.window
        return {
            **window.lengths,
            "time_column": window.time.name,
            "key": list(window.keys),
            "value": {name: value.kind for name, value in window.values.items()},
            "expressions": window.fingerprint,
        }

    def store(self) -> StoredWindows:
        cells, table = self._layout.cells, None
        if self.window.is_persistent:
            cells.flush()
            table = cells.table.store(self._layout.live())
        mark = self.watermark
        return StoredWindows(
            self._definition(),
            mark.value,
            dict(mark.newest),
            int(cells.arrivals),
            self.depth,
            table,
        )

    def _restore(self, stored: StoredWindows) -> None:
        if not stored.newest and not stored.cells and stored.watermark == BEFORE_ALL:
            return  # it has had no row, as when a mistake in it stopped the first run
        now, then = self._definition(), stored.definition
        changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
        if changed and stored.cells is None:
            return  # it kept no rows, so it can start afresh
        for name in changed:
            change = f"its {name} was {then.get(name)!r} and is now {now.get(name)!r}"
            raise ChangedError(
                f"the window {self.window.name!r} has changed: "
                + ("its expressions differ" if name == "expressions" else change)
            )
        self.watermark.value, self.watermark.newest = stored.watermark, dict(stored.newest)
        self._layout.cells.arrivals, self.depth = stored.arrivals, stored.depth
        self._layout.resume(stored.watermark)
        if stored.cells is not None:
            try:
                self._layout.cells.table.merge(stored.cells)
            except (TurbineError, ValueError) as error:
                why = f"the window {self.window.name!r} cannot be restored ({error})"
                raise ChangedError(why) from error
