"""One subscription at work: from its source, through processors, to sinks and checkpoints."""

import logging
import time
from collections import Counter, deque
from collections.abc import Collection
from concurrent.futures import Future

from turbine.streaming.output import Output
from turbine.streaming.processor import Processor
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import Ends, Source

_log = logging.getLogger("turbine")

SECONDS_BETWEEN_PROBES = 0.25
_LONGEST_CONFIRMED_SECONDS = 2.0  # a longer gap between two probes is not known to have been idle
_MOST_HELD_BYTES = 1 << 25
_WORK_PER_CHECKPOINT = 10  # so that large state spends at most a tenth of the time on them


class Consumer:
    """What consumers of files and of Kafka share."""

    def __init__(self, subscription: Subscription, output: Output, counts: Counter[str]) -> None:
        self.subscription, self._output, self._counts = subscription, output, counts
        self.is_finished = False
        self._last: Ends | None = None  # where to finish
        self._ends: Ends = {}
        self._probe: Future[Ends] | None = None
        self._probed_at, self._is_reachable = 0.0, True
        self._saved_at = time.monotonic()
        # Of the last two checkpoints, so that one stall does not put off the next for long.
        self._saving_seconds = deque([0.0], maxlen=2)

    def step(self) -> bool:
        """Do what there is to do, without waiting for input. Returns whether there was any."""
        raise NotImplementedError

    def stop_at_end(self, *, is_fed: bool) -> None:
        """Finish once all that the topic holds now has been read. The app may have fed it."""
        raise NotImplementedError

    def close(self, raised: type[BaseException] | None, *_: object) -> None:
        """Keep all the work that is whole. An interrupt may have struck anywhere."""
        raise NotImplementedError

    def _watch_ends(self, source: Source, processors: Collection[Processor]) -> None:
        """Keep asking where the partitions end, and tell the windows which are read that far."""
        elapsed = time.monotonic() - self._probed_at
        if elapsed < SECONDS_BETWEEN_PROBES or (self._probe and not self._probe.done()):
            return
        self._probed_at += elapsed
        at_end: list[int] = []
        if self._probe and (problem := self._probe.exception()):
            self._wait_out(problem)
        elif self._probe:
            self._ends, self._is_reachable = self._probe.result(), True
            at_end = [p for p, behind in source.lag(self._ends).items() if not behind]
        for processor in processors:
            processor.confirm(
                [partition for partition in at_end if partition in processor.partitions],
                round(1000 * min(elapsed, _LONGEST_CONFIRMED_SECONDS)),
            )
        self._probe = source.find_ends()

    def _wait_out(self, problem: BaseException) -> None:
        if self._is_reachable:
            _log.warning("%s is waiting: %s", self.subscription, problem)
        self._is_reachable = False

    def _report(self, source: Source | None) -> None:
        self._output.rejection_log.say()
        self._counts["lag"] = sum(source.lag(self._ends).values()) if source and self._ends else 0
        self._counts["partitions"] = len(source.partitions) if source else 0

    def _is_checkpoint_due(self, interval_seconds: float) -> bool:
        wait = max(interval_seconds, _WORK_PER_CHECKPOINT * min(self._saving_seconds))
        is_time = time.monotonic() >= self._saved_at + wait
        return is_time or self._output.waiting_bytes > _MOST_HELD_BYTES
