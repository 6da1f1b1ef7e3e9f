"""Reads some partitions of a Kafka topic from given positions."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec

from turbine.streaming.kafka.clients import is_retriable
from turbine.streaming.kafka.librdkafka.consumer import FetchEvent
from turbine.streaming.kafka.order import TimeOrder
from turbine.streaming.kafka.topics import KafkaTransport
from turbine.streaming.messages import Messages
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import EndOffsets, Offsets

_log = logging.getLogger("turbine.kafka")
_LINGER_SECONDS = 0.05  # the longest that a batch waits to fill
# Within that limit, batches that are not full are spaced so that they take a tenth of the time. So
# a few messages are processed at once, while a steady stream makes batches of a useful size.
_REST_TO_WORK_RATIO = 9
_TURN_SECONDS = 0.05  # the longest that `poll` keeps checkpoints and other subscriptions waiting
# How long a check of the topic's id stays valid. A client takes longer than this to switch from a
# deleted topic to a new one of the same name.
_TRUSTED_ID_SECONDS = 0.5


class PartitionPosition(NamedTuple):
    """The next offset of a partition, and what is needed to detect that its log was replaced."""

    offset: int
    epoch: int | None = None  # the epoch of the leader that wrote the previous message
    topic_id: str | None = None


class TopicReplacedError(Exception):
    """The topic was deleted and created again while a source read it, so a new source is needed."""


class KafkaSource:
    """Keeps the positions of some partitions, and yields their messages in time order.

    A partition whose `stored` position is None is new. `on_gap` is called when messages are gone.
    """

    def __init__(
        self,
        transport: KafkaTransport,
        subscription: Subscription,
        group: str,
        stored: Mapping[int, PartitionPosition | None],
        initial_partitions: int,
        on_gap: Callable[[str], None],
        event_time: Callable[[int], int | None],
    ) -> None:
        self._transport, self._clients = transport, transport.clients
        self._topic, self._on_gap = subscription.topic, on_gap
        # The offsets at which to stop reading, once `stop_at` has been called.
        self._limits: Offsets | None = None
        self._rested_at = 0.0  # from when a batch that is not full may be yielded
        # The partitions whose offset the broker has refused.
        self._resets: dict[int, KafkaError] = {}
        self._order = TimeOrder(stored, event_time)
        self._checked_at, self._topic_id = time.monotonic(), transport.find_id(self._topic)
        self.ends = transport.find_ends(self._topic)  # the latest known end offsets
        self.positions = self._start(stored, initial_partitions)
        self._feed = transport.fetchers.open(subscription, self._topic_id, group)
        self._buffers = self._feed.buffers
        self._feed.assign(list(map(self._assignment, self.positions)))

    def _assignment(self, partition: int) -> TopicPartition:
        """Return where to fetch from. With the epoch, the client detects a truncated log."""
        offset, epoch, _ = self.positions[partition]
        known = {} if epoch is None else {"leader_epoch": epoch}
        return TopicPartition(self._topic, partition, offset, **known)

    def _start(
        self, stored: Mapping[int, PartitionPosition | None], initial_partitions: int
    ) -> dict[int, PartitionPosition]:
        """Return each partition's starting position, and report any gap before it.

        A partition that was added after the group began is always read from its start.
        """
        first = self._transport.find_offsets(self._topic, stored, OffsetSpec.earliest())
        starts_at_latest = self._clients.config.get("auto.offset.reset") in (
            "latest",
            "largest",
            "end",
        )
        positions = {}
        for partition, position in stored.items():
            offset, epoch, end = first[partition], None, self.ends.written[partition]
            if position is None:
                if starts_at_latest and partition < initial_partitions:
                    offset = self.ends.readable[partition]
            elif self._topic_id and position.topic_id not in (None, self._topic_id):
                self._gap(partition, position.offset, "the topic was deleted and made anew")
            elif position.offset < offset:
                self._gap(partition, position.offset, f"messages before {offset} have expired")
            else:
                if position.offset > end:
                    self._gap(partition, position.offset, f"its log now ends at {end}")
                offset, epoch = min(position.offset, end), position.epoch
            positions[partition] = PartitionPosition(offset, epoch, self._topic_id)
        return positions

    def _gap(self, partition: int, offset: int, why: str) -> None:
        """Report that the broker no longer has the offset from which a partition should resume."""
        self._on_gap(
            f"the app is to go on from offset {offset} of topic {self._topic!r}, partition "
            f"{partition}, which the broker does not hold: {why}"
        )

    @property
    def partitions(self) -> list[int]:
        return list(self.positions)

    def poll(self, batch_size: int) -> Iterator[Messages]:
        self._feed.fill(batch_size, _TURN_SECONDS)
        while self._feed.errors:
            self._handle(self._feed.errors.pop(0))
        yield from self._take_batches(batch_size)
        for partition in self._resets.keys() - self._buffers.keys():
            self._go_past_gap(partition)

    def skip_turn(self) -> None:
        """Note that the source is held back, so that no output waits for its next batch."""
        self._feed.has_backlog = False

    def _take_batches(self, batch_size: int) -> Iterator[Messages]:
        """Yield the batches that are ready, for one turn."""
        started, messages = time.monotonic(), None
        until = started + _TURN_SECONDS
        while time.monotonic() < until and (partition := self._choose(batch_size)) is not None:
            self._check_id()
            messages = self._buffers[partition].take(batch_size)
            yield messages
            last = int(messages.offsets[-1])
            epoch = self._buffers[partition].epoch_of(last)
            self.positions[partition] = PartitionPosition(last + 1, epoch, self._topic_id)
            self._order.note_read(partition)
            self._drop_empty_buffers()
        self._drop_empty_buffers()
        if messages:
            worked = time.monotonic() - started
            self._rested_at = started + worked + _REST_TO_WORK_RATIO * worked

    def _choose(self, batch_size: int) -> int | None:
        """Return the partition to yield a batch from, and pause those that are too far ahead."""
        now, ends = time.monotonic(), self._limits or self.ends.readable
        ready, full, self._feed.has_backlog = [], set(), False
        for partition, buffer in self._buffers.items():
            has_backlog = buffer.end < ends.get(partition, 0)
            self._feed.has_backlog |= has_backlog
            is_due = now >= buffer.opened_at + _LINGER_SECONDS
            if buffer.has_batch(batch_size):
                full.add(partition)
            if partition in full or (
                buffer and (is_due or (now >= self._rested_at and not has_backlog))
            ):
                ready.append(partition)
        chosen = self._order.choose(self._buffers, ready, self.lag(ends)) if ready else None
        self._feed.hold(full & self._order.held)
        return chosen

    def _drop_empty_buffers(self) -> None:
        """Remove the empty buffers, and move their positions past any transaction markers."""
        for partition in [p for p, buffer in self._buffers.items() if not len(buffer)]:
            position = self.positions[partition]
            if (end := self._buffers[partition].end) > position.offset:
                self._check_id()
                self.positions[partition] = position._replace(offset=end)
            del self._buffers[partition]

    def _handle(self, event: FetchEvent) -> None:
        """Handle an error from the client."""
        error = event.error
        self._checked_at = 0.0
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._resets[event.partition] = error
        elif is_retriable(error):
            problem = self._clients.error(f"reading {self._topic!r} will be retried", error)
            _log.warning("%s", problem)
        else:
            raise self._clients.error(f"cannot read the topic {self._topic!r}", error)

    def _go_past_gap(self, partition: int) -> None:
        """Report why the broker refused an offset, and resume at the nearest valid one."""
        self._check_id()
        offset, epoch, _ = self.positions[partition]
        first = self._transport.find_offsets(self._topic, [partition], OffsetSpec.earliest())
        end = self._transport.find_ends(self._topic).written[partition]
        # The client gives the offset at which the logs diverge only in its error message.
        if cut := re.search(r"broker end offset is (\d+)", self._resets.pop(partition).str()):
            start, epoch = max(first[partition], int(cut[1])), None
            if start < offset:
                self._gap(partition, offset, f"its log was cut back to {start} by a new leader")
            start = min(start, offset)
        elif offset < first[partition]:
            start, epoch = first[partition], None
            self._gap(partition, offset, f"messages before {start} have expired")
        elif (start := min(offset, end)) < offset:
            self._gap(partition, offset, f"its log now ends at {end}")
        self.positions[partition] = PartitionPosition(start, epoch, self._topic_id)
        self._feed.assign([self._assignment(partition)])

    def _check_id(self) -> None:
        """Raise if the topic was replaced, as the client would silently keep the old offsets."""
        if time.monotonic() > self._checked_at + _TRUSTED_ID_SECONDS:
            self._ask_for_id()

    def _ask_for_id(self) -> None:
        asked_at = time.monotonic()
        if self._topic_id and self._transport.find_id(self._topic) != self._topic_id:
            self._checked_at = 0.0
            raise TopicReplacedError
        self._checked_at = asked_at

    def find_ends(self) -> Future[EndOffsets]:
        return self._transport.executor.submit(self._find_ends)

    def _find_ends(self) -> EndOffsets:
        ends = self._transport.find_ends(self._topic)
        self._ask_for_id()
        self.ends = ends
        return ends

    def lag(self, ends: Offsets) -> dict[int, int]:
        return {p: max(0, ends[p] - at.offset) for p, at in self.positions.items() if p in ends}

    def stop_at(self, ends: Offsets) -> None:
        self._limits = {partition: at.offset for partition, at in self.positions.items()} | ends
        self._feed.stop_at(self._limits)

    def close(self) -> None:
        self._feed.close()
