"""Topics on Kafka: what they hold, and reading some of their partitions from given offsets."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from turbine.errors import TurbineError
from turbine.streaming.kafka_clients import (
    CONSUMING,
    PATIENCE_SECONDS,
    Clients,
    UnreachableError,
    is_passing,
)
from turbine.streaming.kafka_inbox import Inbox
from turbine.streaming.kafka_output import KafkaSink, Writer
from turbine.streaming.messages import Messages
from turbine.streaming.transport import Ends

START_OVER = "or give the app a new app_id to start from the earliest offset"

_log = logging.getLogger("turbine.kafka")
_SECONDS_BETWEEN_LISTINGS = 5.0
_AT_A_TIME = 500  # messages; their objects are gone again before they leave the cache
_LINGER_SECONDS, _FETCH_SECONDS = 0.05, 0.005  # the wait for a batch to fill, and for one fetch
_TURN_SECONDS = 0.05  # after which checkpoints, other subscriptions and a stop have theirs

_READER = {
    # Fetching only a little ahead keeps messages in the CPU's cache, which halves their cost.
    "queued.min.messages": 10_000,
    "max.partition.fetch.bytes": 1 << 18,
    "fetch.queue.backoff.ms": 2,
    "enable.auto.offset.store": False,
    "session.timeout.ms": 6000,  # unused, but it may not exceed a user's max.poll.interval.ms
}


class KafkaTransport:
    name = "kafka"

    def __init__(self, brokers: str, config: Mapping[str, Any], stopping: threading.Event) -> None:
        self.clients, self.stopping = Clients(brokers, config), stopping
        self._admin = self.clients.make(AdminClient, {}, {"allow.auto.create.topics": False})
        self.asker = ThreadPoolExecutor(1, "turbine-kafka")
        self._writer: Writer | None = None  # which the app's sinks share

    def sink(self, topic: str) -> KafkaSink:
        self._writer = self._writer or Writer(self.clients, self.stopping)
        self.find_partitions(topic, self._writer.producer)  # which creates it, if brokers allow
        return KafkaSink(self.clients, self._writer, topic)

    def find_partitions(self, topic: str, client: Any = None) -> list[int]:
        client, deadline = client or self._admin, time.monotonic() + PATIENCE_SECONDS
        while True:
            with self._asking(client):
                found = client.list_topics(topic, timeout=PATIENCE_SECONDS).topics[topic]
            if found.error is None and found.partitions:
                return sorted(found.partitions)
            if time.monotonic() > deadline - PATIENCE_SECONDS / 2:  # a new one takes a moment
                problem = f"cannot use the topic {topic!r} at {self.clients.brokers}"
                is_missing = (
                    not found.error or found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
                )
                raise self.clients.error(
                    problem, "it does not exist" if is_missing else found.error
                )
            time.sleep(0.1)

    def find_offsets(
        self, topic: str, partitions: Collection[int], which: OffsetSpec, *, is_stable: bool = True
    ) -> Ends:
        """The stable end is where the first open transaction starts."""
        level = IsolationLevel.READ_COMMITTED if is_stable else IsolationLevel.READ_UNCOMMITTED
        with self._asking(self._admin):
            answers = self._admin.list_offsets(
                {TopicPartition(topic, partition): which for partition in partitions},
                isolation_level=level,
                request_timeout=PATIENCE_SECONDS,
            )
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def find_ends(self, topic: str, *, is_stable: bool) -> Ends:
        partitions = self.find_partitions(topic)
        return self.find_offsets(topic, partitions, OffsetSpec.latest(), is_stable=is_stable)

    @contextlib.contextmanager
    def _asking(self, client: Any) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            client.poll(0)  # serves the callback that knows why
            problem = f"cannot reach Kafka at {self.clients.brokers}"
            failure = self.clients.error(problem, self.clients.last_problem or error)
            raise UnreachableError(failure) if is_passing(error.args[0]) else failure from None
        client.poll(0)
        self.clients.last_problem = ""

    def close(self) -> None:
        self.asker.shutdown(wait=False, cancel_futures=True)
        if self._writer:
            self._writer.close()


class KafkaSource:
    """One that `is_whole` is meant to read every partition, so it reports the ends of new ones."""

    def __init__(
        self,
        transport: KafkaTransport,
        topic: str,
        group: str,
        stored: Mapping[int, int | None],
        first_partitions: int,
        *,
        is_whole: bool,
        keeps_headers: bool,
    ) -> None:
        self._keeps_headers = keeps_headers
        self._transport, self._clients, self._topic = transport, transport.clients, topic
        self._known, self._listed_at, self._is_whole = list(stored), time.monotonic(), is_whole
        self._limits: Ends | None = None
        self._inboxes: dict[int, Inbox] = {}
        self._next = self._start(stored, first_partitions)
        # It joins no group, but librdkafka wants the name of one.
        fixed = CONSUMING | {"group.id": group, "auto.offset.reset": "error"}
        self._consumer = self._clients.make(Consumer, _READER, fixed)
        self._consumer.assign([TopicPartition(topic, p, at) for p, at in self._next.items()])

    def _start(self, stored: Mapping[int, int | None], first_partitions: int) -> Ends:
        """A partition that was added after the group began is always read from its start."""
        first, ends = (
            self._transport.find_offsets(self._topic, self._known, which)
            for which in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        skips_past = self._clients.config.get("auto.offset.reset") in ("latest", "largest", "end")
        starts = {}
        for partition, offset in stored.items():
            if offset is None:
                offset = (ends if skips_past and partition < first_partitions else first)[partition]
            if not first[partition] <= offset <= ends[partition]:
                raise self._gone(partition, offset)
            starts[partition] = offset
        return starts

    def _gone(self, partition: int, offset: int) -> TurbineError:
        return TurbineError(
            f"the app is to go on from offset {offset} of topic {self._topic!r}, partition "
            f"{partition}, which the broker does not hold: messages have expired, or the topic was "
            f"made anew. Restore the topic, {START_OVER}"
        )

    @property
    def partitions(self) -> list[int]:
        return list(self._next)

    @property
    def position(self) -> Ends:
        return self._next

    def poll(self, most: int) -> Iterator[Messages]:
        self._fill(most)
        until = time.monotonic() + _TURN_SECONDS
        for partition, inbox in list(self._inboxes.items()):
            is_due = time.monotonic() >= inbox.opened_at + _LINGER_SECONDS
            while len(inbox) >= (1 if is_due else most):
                if time.monotonic() > until:
                    return
                self._inboxes[partition] = self._inboxes.pop(partition)  # to the back of the queue
                messages = inbox.take(most)
                yield messages
                self._next[partition] = int(messages.offsets[-1]) + 1
            if not len(inbox):
                self._next[partition] = max(self._next[partition], inbox.end)
                del self._inboxes[partition]

    def _fill(self, most: int) -> None:
        """Take messages until some partition has a batch of them, or no more are coming."""
        until, timeout = time.monotonic() + _LINGER_SECONDS, 0.0
        while all(len(inbox) < most for inbox in self._inboxes.values()):
            if not self._take(timeout) or time.monotonic() >= until:
                return
            timeout = _FETCH_SECONDS

    def _take(self, timeout: float) -> bool:
        """Move a few messages to their inboxes. Returns whether more may be waiting."""
        polled = self._consumer.consume(_AT_A_TIME, timeout)
        has_events = any(map(Message.error, polled))
        messages = [each for each in polled if not each.error()] if has_events else polled
        for partition, run in itertools.groupby(messages, Message.partition):
            self._inbox(partition).add(list(run))
        for event in filter(Message.error, polled if has_events else ()):
            self._heed(event)
        return len(polled) == _AT_A_TIME

    def _inbox(self, partition: int) -> Inbox:
        if partition not in self._inboxes:
            limit = None if self._limits is None else self._limits[partition]
            self._inboxes[partition] = Inbox(partition, limit, keeps_headers=self._keeps_headers)
        return self._inboxes[partition]

    def _heed(self, event: Any) -> None:
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:  # which lies past the marks of transactions
            self._inbox(event.partition()).pass_to(event.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise self._gone(event.partition(), self._next[event.partition()])
        elif is_passing(error):
            _log.warning(
                "%s", self._clients.error(f"reading {self._topic!r} will be retried", error)
            )
        else:
            raise self._clients.error(f"cannot read the topic {self._topic!r}", error)

    def find_ends(self) -> Future[Ends]:
        return self._transport.asker.submit(self._find_ends)

    def _find_ends(self) -> Ends:
        if self._is_whole and time.monotonic() > self._listed_at + _SECONDS_BETWEEN_LISTINGS:
            self._known = self._transport.find_partitions(self._topic)
            self._listed_at = time.monotonic()
        return self._transport.find_offsets(self._topic, self._known, OffsetSpec.latest())

    def lag(self, ends: Ends) -> dict[int, int]:
        return {p: max(0, ends[p] - at) for p, at in self._next.items() if p in ends}

    def stop_at(self, ends: Ends) -> None:
        self._limits = self._next | ends

    def close(self) -> None:
        self._consumer.close()
