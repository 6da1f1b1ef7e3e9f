"""The base class of consumers, which run one subscription and take its checkpoints."""

import contextlib
import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from turbine.errors import TurbineError
from turbine.streaming.checkpoints.checkpoint import Undelivered
from turbine.streaming.checkpoints.store import StateFolder
from turbine.streaming.outages import Backoff
from turbine.streaming.output import Output
from turbine.streaming.processor import Processor
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import EndOffsets, Offsets, TopicSource
from turbine.windowing.watermark import Origin, Probe

_log = logging.getLogger("turbine")

# A *probe* asks for the partitions' end offsets, to learn which are caught up or idle.
SECONDS_BETWEEN_PROBES = 0.25
_MAX_PROBE_GAP_SECONDS = 2.0  # a partition is not known to have been idle throughout a longer gap
# A checkpoint is taken early once this much output is waiting for one.
_MAX_HELD_BYTES = 1 << 25
_WORK_TO_CHECKPOINT_RATIO = 10  # checkpoints of large state take at most a tenth of the time


class ConsumerContext(NamedTuple):
    """The settings and shared objects that an app gives to each of its consumers."""

    folder: StateFolder
    has_own_id: bool  # false if the app's id is the default, which another app may have too
    origin: Origin | None  # the origin that published messages are labelled with, if any
    counts: Counter[str]  # the subscription's metrics
    interval_seconds: float  # the time between checkpoints
    backoff: Backoff
    cleanup: contextlib.ExitStack  # closes what is registered with it when the run ends


class Consumer:
    """Runs one subscription: it reads a source, feeds processors and takes checkpoints.

    `FileConsumer` and `KafkaConsumer` supply the parts that depend on the transport.
    """

    def __init__(self, subscription: Subscription, output: Output, counts: Counter[str]) -> None:
        self.subscription, self._output, self._counts = subscription, output, counts
        self.is_finished = False
        self._stop_at: Offsets | None = None  # the offsets at which a run with `until_end` finishes
        self._ends = EndOffsets({}, {}, 0)  # the latest known end offsets
        self._probe: Future[EndOffsets] | None = None
        self._probed_at, self._is_reachable = 0.0, True
        self._saved_at = self._reported_at = time.monotonic()
        # The durations of the last two checkpoints. The shorter one counts, so that a single stall
        # does not delay the next checkpoint for long.
        self._saving_seconds = deque([0.0], maxlen=2)
        self._is_checkpointing = False  # stays true if a checkpoint raises, which bars any more

    @property
    def _reading(self) -> tuple[TopicSource | None, Mapping[int, Processor]]:
        """The source, if there is one at the moment, and the processor of each partition."""
        raise NotImplementedError

    def step(self, *, may_read: bool) -> bool:
        """Do one round of work without waiting for input, and return whether anything was read.

        If `may_read` is false, only the periodic work is done, such as probes and checkpoints.
        """
        raise NotImplementedError

    def stop_at_end(self, *, is_fed: bool) -> None:
        """Finish once everything that is in the topic now has been read.

        `is_fed` says that another subscription of this app writes the topic.
        """
        raise NotImplementedError

    def keep_alive(self) -> None:
        """Show any consumer group that this worker is not stuck. This may be called mid-batch."""

    def _on_gap(self, problem: str) -> None:
        """Raise or log, as `on_gap` says, because some unread messages are gone."""
        if self.subscription.on_gap == "raise":
            raise TurbineError(
                f"{problem}. To go on with the app's state and without what is gone, subscribe "
                'with on_gap="continue"; to start over, give the app a new app_id'
            )
        _log.warning("%s goes on past a gap: %s", self.subscription, problem)

    def _backlog(self, source: TopicSource) -> dict[int, int]:
        """Return about how many messages of each partition can be read now."""
        return source.lag(self._ends.readable if self._stop_at is None else self._stop_at)

    def backlog_time(self) -> int | None:
        """Return the earliest time reached by a partition with a backlog, or None if none has."""
        source, processors = self._reading
        behind = [p for p, count in self._backlog(source).items() if count] if source else []
        return min((processors[p].time_reached(p) for p in behind), default=None)

    def _watch_ends(self, source: TopicSource, processors: Collection[Processor]) -> None:
        """Poll the partitions' end offsets, and tell the windows which partitions are caught up."""
        elapsed = time.monotonic() - self._probed_at
        if elapsed < SECONDS_BETWEEN_PROBES or (self._probe and not self._probe.done()):
            return
        self._probed_at += elapsed
        caught_up: set[int] = set()
        silent: set[int] = set()
        if self._probe and (problem := self._probe.exception()):
            self._report_outage(problem)
        elif self._probe:
            self._note_ends(self._probe.result())
            caught_up, silent = (_partitions_read_to(source, ends) for ends in self._ends[:2])
        elapsed_ms = round(1000 * min(elapsed, _MAX_PROBE_GAP_SECONDS))
        for processor in processors:
            processor.probe(Probe(caught_up, silent, elapsed_ms))
        self._probe = source.find_ends()

    def _note_ends(self, ends: EndOffsets) -> None:
        self._ends, self._is_reachable = ends, True

    def _finish(self, source: TopicSource, processor: Processor) -> None:
        """Emit a processor's open windows, once its partitions are read to the end of the run."""
        processor.settle(source.partitions, silent=_partitions_read_to(source, self._ends.written))
        processor.finish()

    def _report_outage(self, problem: BaseException) -> None:
        if self._is_reachable:
            _log.warning("%s is waiting: %s", self.subscription, problem)
        self._is_reachable = False

    def _report(self, source: TopicSource | None) -> None:
        """Update the gauges, and log any rejections that are due."""
        self._output.rejection_log.flush()
        self._counts["lag"] = sum(source.lag(self._ends.written).values()) if source else 0
        self._counts["partitions"] = len(source.partitions) if source else 0
        self._reported_at = time.monotonic()

    def report_if_stuck(self, seconds: float) -> None:
        """Update the lag from another thread, if the main loop has been blocked for `seconds`."""
        source, since = self._reading[0], self._reported_at
        if source and not self.is_finished and time.monotonic() > since + seconds:
            with contextlib.suppress(Exception):  # the app's own thread will get the same error
                lag = sum(source.lag(source.find_ends().result().written).values())
                if self._reported_at == since:
                    self._counts["lag"] = lag

    # Checkpoints

    def _is_checkpoint_due(self, interval_seconds: float) -> bool:
        wait = max(interval_seconds, _WORK_TO_CHECKPOINT_RATIO * min(self._saving_seconds))
        is_time = time.monotonic() >= self._saved_at + wait
        return is_time or self._output.waiting_bytes > _MAX_HELD_BYTES

    def _checkpoint(self, *, is_last: bool = False) -> bool:
        """Make the work so far durable, and return whether it is known to be committed.

        After a crash, the app resumes from the last checkpoint that was committed. For files, a
        checkpoint is committed by step 2. On Kafka, it is committed by step 4.
        """
        self._is_checkpointing = True
        with contextlib.ExitStack() as appends:
            # 1. Secure the output, so that the position never gets ahead of it. Files hand over
            #    the lines that they hold. Kafka waits for its messages to be acknowledged, unless
            #    they are held for the transaction of step 4.
            undelivered = self._secure_output(appends)

            # 2. Write the position, the handler's state and those lines to the checkpoint store.
            started = time.monotonic()
            is_written = self._write_checkpoint(undelivered, is_last=is_last)

            # 3. Append the lines to their files. After a crash here, the next run finds them in
            #    the checkpoint and appends whatever is missing.
            appends.close()
        self._saving_seconds.append(time.monotonic() - started)

        # 4. On Kafka, commit the offsets, whose metadata names the new checkpoint. The broker
        #    refuses them if this worker has lost its partitions.
        is_committed = is_written and self._commit()

        # 5. Let go of the previous checkpoint or, if the commit failed, of any work that was lost.
        self._end_checkpoint(is_committed)
        self._saved_at = time.monotonic()
        self._counts["checkpoints"] += is_committed
        self._is_checkpointing = False
        return is_committed

    def _secure_output(self, appends: contextlib.ExitStack) -> dict[str, Undelivered]:
        """Deliver the output, or return it by topic and have `appends` deliver it on closing."""
        raise NotImplementedError

    def _write_checkpoint(self, undelivered: dict[str, Undelivered], *, is_last: bool) -> bool:
        """Write the state to the checkpoint store, and return whether that succeeded.

        `is_last` says that the consumer is about to stop or to give up its partitions.
        """
        raise NotImplementedError

    def _commit(self) -> bool:
        """Make the written checkpoint the one to resume from, and return whether that worked."""
        raise NotImplementedError

    def _end_checkpoint(self, is_committed: bool) -> None:
        """Record a commit, or recover from one that failed."""
        raise NotImplementedError

    def _checkpoint_on_close(self) -> None:
        """Take the checkpoints that are needed before the app stops."""
        raise NotImplementedError

    def close(self, raised: type[BaseException] | None, *_: object) -> None:
        """Take a last checkpoint, unless an error or an interrupt left the state inconsistent."""
        self._output.rejection_log.flush(at_once=True)
        _source, processors = self._reading
        is_consistent = all(processor.is_consistent for processor in processors.values())
        is_interrupt = raised is not None and not issubclass(raised, Exception)
        if is_consistent and not (is_interrupt or self._is_checkpointing):
            self._checkpoint_on_close()


def _partitions_read_to(source: TopicSource, ends: Offsets) -> set[int]:
    return {partition for partition, behind in source.lag(ends).items() if not behind}
