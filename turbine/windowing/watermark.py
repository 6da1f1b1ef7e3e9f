"""The watermark: the time up to which a window's input counts as complete."""

from collections.abc import Collection

from turbine.windowing.times import BEFORE_ALL, wall_clock


class Watermark:
    def __init__(self, lateness_ms: int, idle_timeout_ms: int | None) -> None:
        self._lateness, self._idle_timeout = lateness_ms, idle_timeout_ms
        self.value = BEFORE_ALL
        self.newest: dict[int, int] = {}  # by partition
        self._newest_when_asked: dict[int, int] = {}
        self._heard_from: set[int] = set()
        self._quiet_ms: dict[int, int] = {}

    def saw(self, partition: int, time: int) -> None:
        self.newest[partition] = max(time, self.newest.get(partition, time))
        self._heard_from.add(partition)

    def advance(self, partitions: Collection[int]) -> None:
        """Move as far as all the partitions allow."""
        self._raise_to(self._least(self.newest, partitions))

    def confirm(
        self, partitions: Collection[int], at_end: Collection[int], elapsed_ms: int
    ) -> None:
        """Move past idle partitions.

        Those `at_end` have been read to where they ended just after the last call. That says
        nothing of what has come since, so only the times seen before that call count.
        """
        quiet = (p for p in at_end if p not in self._heard_from)
        self._quiet_ms = {p: self._quiet_ms.get(p, 0) + elapsed_ms for p in quiet}
        newest, self._newest_when_asked = self._newest_when_asked, dict(self.newest)
        self._heard_from.clear()
        if self._idle_timeout is None or not newest:
            return
        active = [p for p in partitions if self._quiet_ms.get(p, -1) < self._idle_timeout]
        if active:
            self._raise_to(self._least(newest, active))
        else:
            self._raise_to(max(newest.values()) - self._lateness)
            idle_ms = min(self._quiet_ms.values()) - self._idle_timeout
            self._raise_to(self.value + min(elapsed_ms, idle_ms))

    def _least(self, newest: dict[int, int], partitions: Collection[int]) -> int:
        times = (newest.get(partition, BEFORE_ALL) for partition in partitions)
        return min(times, default=BEFORE_ALL) - self._lateness

    def _raise_to(self, value: int) -> None:
        if value > self.value:
            self.value = max(self.value, min(value, wall_clock() - self._lateness))
