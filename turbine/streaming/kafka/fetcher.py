"""Fetches the topics of all of an app's subscriptions through clients that they share.

A client has one queue for all its topics. With a queue for each, a topic whose queue was full would
be left out of a fetch request, and would then wait for as long as the broker holds that request for
the idle topics. So whichever subscription fetches sorts the messages into the buffers of all.
"""

import io
import os
import select
import time
from collections.abc import Collection, Iterable

from confluent_kafka import KafkaError, TopicPartition

from turbine.streaming.kafka.buffer import MAX_BATCH_BYTES, PartitionBuffer
from turbine.streaming.kafka.clients import CONSUMER_SETTINGS, Clients
from turbine.streaming.kafka.librdkafka.consumer import (
    MAX_FETCHED,
    FetchedRun,
    FetchEvent,
    LibraryConsumer,
)
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import Offsets

# The longest that the main loop sleeps when no messages are buffered, and when some are.
_IDLE_SECONDS, _BUSY_SECONDS = 0.05, 0.004
_MAX_FEED_BYTES = 1 << 28  # the budget for the buffers of all of one subscription's partitions

_FETCH_SETTINGS = {
    # Fetching only a little ahead keeps messages in the CPU's cache, which halves their cost.
    "queued.min.messages": 10_000,
    "max.partition.fetch.bytes": 1 << 18,
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 100,  # a partition that is assigned or resumed may wait this long
    "enable.auto.offset.store": False,
    "session.timeout.ms": 6000,  # unused, but it may not exceed a user's max.poll.interval.ms
}


class TopicFeed:
    """One subscription's share of a `Fetcher`: its partitions' buffers, and the client's errors."""

    def __init__(self, fetcher: "Fetcher", subscription: Subscription) -> None:
        self._fetcher, self._subscription, self.topic = fetcher, subscription, subscription.topic
        self._all_buffers: dict[int, PartitionBuffer] = {}
        # The buffers that have changed. The source removes each from here once it has emptied it.
        self.buffers: dict[int, PartitionBuffer] = {}
        self.errors: list[FetchEvent] = []  # the source handles and removes these
        self.has_backlog = False  # whether the source knows that the brokers have more messages
        self._limits: Offsets = {}
        # The partitions that are paused because the source asked for that, because their own
        # buffers are too full, and because the feed is over its budget; and all of these together.
        self._held: set[int] = set()
        self._overfull: set[int] = set()
        self._over_budget: set[int] = set()
        self._paused: set[int] = set()

    def assign(self, starts: Collection[TopicPartition]) -> None:
        """Fetch some partitions from these offsets, and discard what was fetched from them."""
        self._unassign(self._all_buffers.keys() & {each.partition for each in starts})
        # The client's queue may still have errors from when it last fetched these partitions. They
        # are dropped now, while the partitions have no buffers, or they would be taken for new.
        while self._fetcher.fetch():
            pass
        batch_size, is_avro = (
            self._subscription.batch_size,
            self._subscription.input_format == "avro",
        )
        for each in starts:
            buffer = PartitionBuffer(each.partition, batch_size, keeps_headers=is_avro)
            self._all_buffers[each.partition] = buffer
        self.stop_at(self._limits)
        self._fetcher.client.assign(starts)

    def _unassign(self, partitions: set[int]) -> None:
        if partitions:
            for partition in partitions:
                del self._all_buffers[partition]
                self.buffers.pop(partition, None)
            self.hold(self._held - partitions)  # the client would remember a pause
            self._fetcher.client.unassign(self._named(partitions))

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, partition) for partition in partitions]

    def stop_at(self, limits: Offsets) -> None:
        """Leave out the messages that arrive with these offsets or later ones."""
        self._limits = limits
        for partition in self._all_buffers.keys() & limits:
            self._all_buffers[partition].stop_at(limits[partition])

    def fill(self, batch_size: int, seconds: float) -> None:
        """Fetch until there is a full batch to read, no more has arrived, or this time is up."""
        until = time.monotonic() + seconds
        while not self._has_batch(batch_size, but=self._held):
            if not self._fetcher.fetch() or time.monotonic() >= until:
                return
            # Let another subscription take its batch before its buffers are so full as to pause it.
            others = (feed for feed in self._fetcher.feeds.values() if feed is not self)
            if any(f._has_batch(f._subscription.batch_size, but=f._paused) for f in others):
                return

    def _has_batch(self, batch_size: int, but: set[int]) -> bool:
        return any(b.has_batch(batch_size) for p, b in self.buffers.items() if p not in but)

    def add(self, item: FetchedRun | FetchEvent) -> None:
        """Take something that the client has fetched for this topic."""
        if isinstance(item, FetchEvent) and item.error.code() != KafkaError._PARTITION_EOF:
            # An offset that was refused for a partition which is not assigned is out of date.
            if (
                item.partition in self._all_buffers
                or item.error.code() != KafkaError._AUTO_OFFSET_RESET
            ):
                self.errors.append(item)
            return
        buffer = self.buffers[item.partition] = self._all_buffers[item.partition]
        if isinstance(item, FetchEvent):
            buffer.mark_fetched_to(item.offset)  # this offset is past any transaction markers
            return
        buffer.add(item)
        if self._fullness(buffer) >= 2:  # another subscription reads faster than this one
            self._overfull.add(item.partition)

    def _fullness(self, buffer: PartitionBuffer) -> float:
        """Return a buffer's size as a multiple of the most that `fill` would put in it."""
        most_rows, most_bytes = self._subscription.batch_size + MAX_FETCHED, 2 * MAX_BATCH_BYTES
        return max(len(buffer) / most_rows, buffer.value_bytes / most_bytes)

    def hold(self, partitions: set[int]) -> None:
        """Stop fetching these partitions, and fetch all the others whose buffers have room."""
        self._held = partitions
        self._overfull = {
            p for p in self._overfull if p in self.buffers and self._fullness(self.buffers[p]) >= 1
        }
        self.apply_pauses()

    def apply_pauses(self) -> None:
        """Pause and resume the client's partitions, to match what has been decided."""
        self._check_budget()
        paused, client = self._held | self._overfull | self._over_budget, self._fetcher.client
        if to_pause := paused - self._paused:
            client.set_paused(self._named(to_pause), is_paused=True)
        if to_resume := self._paused - paused:
            client.set_paused(self._named(to_resume), is_paused=False)
        self._paused = paused

    def _check_budget(self) -> None:
        """Choose the partitions to pause so that the buffers stay near `_MAX_FEED_BYTES` in all.

        An empty partition always runs, as `TimeOrder` may be waiting for it. Any other resumes once
        half of the budget is free, since each pause discards what was prefetched.
        """
        total = sum(buffer.total_bytes for buffer in self.buffers.values())
        if total < _MAX_FEED_BYTES // 2:
            self._over_budget.clear()
            return
        with_rows = {partition for partition, buffer in self.buffers.items() if len(buffer)}
        self._over_budget = with_rows if total >= _MAX_FEED_BYTES else with_rows & self._over_budget

    def close(self) -> None:
        """Stop fetching the topic. A second call does nothing."""
        if self._fetcher.feeds.get(self.topic) is not self:
            return
        del self._fetcher.feeds[self.topic]
        self._unassign(set(self._all_buffers))


class Fetcher:
    """A client that fetches several topics, each for one subscription."""

    def __init__(self, client: LibraryConsumer) -> None:
        self.client = client
        self.feeds: dict[str, TopicFeed] = {}
        self._topic_ids: dict[str, str | None] = {}  # of every topic that the client has read

    def can_read(self, topic: str, topic_id: str | None) -> bool:
        """Return whether the client is free to read a topic, and knows no older one of its name."""
        return topic not in self.feeds and self._topic_ids.get(topic, topic_id) == topic_id

    def open(self, subscription: Subscription, topic_id: str | None) -> TopicFeed:
        self._topic_ids[subscription.topic] = topic_id
        self.feeds[subscription.topic] = feed = TopicFeed(self, subscription)
        return feed

    def fetch(self) -> bool:
        """Move some messages to their buffers, and return whether more may be waiting."""
        for item in self.client.fetch():
            if isinstance(item, FetchedRun) or item.topic in self.feeds:
                self.feeds[item.topic].add(item)
            elif not item.topic:  # an error of the whole client
                for feed in self.feeds.values():
                    feed.add(item)
        for feed in self.feeds.values():
            feed.apply_pauses()
        return self.client.may_have_more


class FetcherPool:
    """An app's fetchers. It has more than one only if subscriptions read the same topic.

    A fetcher outlasts its feeds, which end at each rebalance. A new client's threads would take new
    arenas from glibc's allocator, so the process would grow with each.
    """

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._fetchers: list[Fetcher] = []
        # Each client writes to this pipe when something arrives.
        self._read_end, self._write_end = map(io.FileIO, os.pipe(), "rw")
        for end in (self._read_end, self._write_end):
            os.set_blocking(end.fileno(), False)
        self._poller = select.poll()
        self._poller.register(self._read_end, select.POLLIN)

    def open(self, subscription: Subscription, topic_id: str | None, group: str) -> TopicFeed:
        """Return a feed for a subscription, with no partitions yet."""
        for fetcher in self._fetchers:
            if fetcher.can_read(subscription.topic, topic_id):
                return fetcher.open(subscription, topic_id)
        for outdated in self._unused:  # it knows an older topic of this name
            self._fetchers.remove(outdated)
            outdated.client.close()
        # The client joins no group, but librdkafka requires a group's name.
        fixed = CONSUMER_SETTINGS | {"group.id": group, "auto.offset.reset": "error"}
        client = self._clients.make(LibraryConsumer, _FETCH_SETTINGS, fixed)
        client.notify_through(self._write_end.fileno())
        self._fetchers.append(Fetcher(client))
        return self._fetchers[-1].open(subscription, topic_id)

    @property
    def _unused(self) -> list[Fetcher]:
        return [fetcher for fetcher in self._fetchers if not fetcher.feeds]

    @property
    def _feeds(self) -> list[TopicFeed]:
        return [feed for fetcher in self._fetchers for feed in fetcher.feeds.values()]

    @property
    def has_backlog(self) -> bool:
        """Whether a batch is being filled from messages that the brokers are known to have."""
        return any(feed.has_backlog and feed.buffers for feed in self._feeds)

    def wait(self, *, briefly: bool) -> None:
        """Sleep until there may be a batch to read, or the consumers have other work to do."""
        for fetcher in self._unused:
            fetcher.fetch()  # this runs its callbacks, and drops its errors
        is_busy = any(feed.buffers for feed in self._feeds)
        if is_busy and not self.has_backlog:
            time.sleep(_BUSY_SECONDS)  # to wake for each message of a steady stream would be costly
        elif self._poller.poll(1000 * (_BUSY_SECONDS if is_busy or briefly else _IDLE_SECONDS)):
            self._read_end.read(4096)

    def close(self) -> None:
        for fetcher in self._fetchers:
            fetcher.client.close()
        self._read_end.close()
        self._write_end.close()
