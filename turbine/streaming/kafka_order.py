"""Which partition to read next, so that a backlog is read in the order of time."""

import time
from collections.abc import Callable, Collection, Mapping

from turbine.streaming.kafka_inbox import Inbox
from turbine.windowing.times import BEFORE_ALL, wall_clock

_MARKS = 8  # so few offsets may hold nothing but the marks of transactions
_LONGEST_WAIT_SECONDS = 1.0  # for a partition whose messages do not come
# Steps downstream take a partition that has been held back for long to be idle.
_LONGEST_HOLD_SECONDS = 10.0


class TimeOrder:
    """The partition that is furthest behind goes first, and the others wait for its messages.

    `event_time` tells how far a partition has got, where windows know. Otherwise it goes by the
    messages' timestamps.
    """

    def __init__(
        self, partitions: Collection[int], event_time: Callable[[int], int | None]
    ) -> None:
        self._event_time = event_time
        self._event_times = {partition: event_time(partition) for partition in partitions}
        self._message_times = dict.fromkeys(partitions, BEFORE_ALL)
        self._read_at = dict.fromkeys(partitions, wall_clock())
        self._waiting_since: float | None = None
        self._stalled: set[int] = set()

    def _in_order(self, inboxes: Mapping[int, Inbox]) -> list[int]:
        times = self._message_times
        if any(each is not None for each in self._event_times.values()):
            times = {p: BEFORE_ALL if t is None else t for p, t in self._event_times.items()}
        else:
            times |= {p: inbox.first_time() for p, inbox in inboxes.items() if len(inbox)}
        # A time in the future would keep a partition last for as long as others have messages.
        return sorted(times, key=lambda p: min(times[p], self._read_at[p]))

    def choose(
        self, inboxes: Mapping[int, Inbox], ready: Collection[int], lag: Mapping[int, int]
    ) -> int | None:
        """One of the partitions that have a batch `ready`, or None to wait."""
        now = time.monotonic()
        for partition in ready:
            if now > inboxes[partition].opened_at + _LONGEST_HOLD_SECONDS:
                return partition
        for partition in self._in_order(inboxes) if ready else ():
            if partition in ready:
                return partition
            if lag.get(partition, 0) > _MARKS and partition not in self._stalled:
                self._waiting_since = self._waiting_since or now
                if now < self._waiting_since + _LONGEST_WAIT_SECONDS:
                    return None
                self._stalled.add(partition)
        return None

    def note_read(self, partition: int) -> None:
        self._event_times[partition] = self._event_time(partition)
        self._read_at[partition], self._waiting_since = wall_clock(), None
        self._stalled.discard(partition)
