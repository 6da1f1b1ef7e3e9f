"""Topics on Kafka.

A consumer is assigned every partition of its topic, and the checkpoint says where to start. Offsets
are also committed to a group, for monitoring and to tell a new app from one that lost its state.
"""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from turbine.errors import TurbineError
from turbine.streaming.checkpoint import Undelivered
from turbine.streaming.kafka_clients import FIXED, Clients
from turbine.streaming.kafka_inbox import Inbox
from turbine.streaming.messages import Messages
from turbine.streaming.transport import Ends

PATIENCE_SECONDS = 5.0  # for an answer from the cluster, and for output once the app is stopping

_log = logging.getLogger("turbine.kafka")
_HAS_STATE = "turbine: has state"
_SECONDS_BETWEEN_LISTINGS = 5.0
_AT_A_TIME = 500  # messages; their objects are gone again before they leave the cache
_LINGER_SECONDS, _FETCH_SECONDS = 0.05, 0.005  # the wait for a batch to fill, and for one fetch
_TURN_SECONDS = 0.05  # after which checkpoints, other subscriptions and a stop have theirs
_START_OVER = "or give the app a new app_id to start from the earliest offset"

_CONSUMER = {
    # Fetching only a little ahead keeps messages in the CPU's cache, which halves their cost.
    "queued.min.messages": 10_000,
    "max.partition.fetch.bytes": 1 << 18,
    "fetch.queue.backoff.ms": 2,
    "enable.auto.offset.store": False,
    "session.timeout.ms": 6000,  # with no group to join, this only bounds the wait for a commit
}
_PRODUCER = {
    "partitioner": "murmur2_random",  # as the Java client's
    "message.timeout.ms": 0,  # wait out an outage
    "linger.ms": 20,
}


class KafkaTransport:
    name = "kafka"

    def __init__(self, brokers: str, config: Mapping[str, Any], stopping: threading.Event) -> None:
        self.clients, self._stopping = Clients(brokers, config), stopping
        self._admin = self.clients.make(AdminClient, {}, {"allow.auto.create.topics": False})
        self.asker = ThreadPoolExecutor(1, "turbine-kafka")
        self._output: _Output | None = None

    def source(self, topic: str, group: str, position: Any) -> "KafkaSource":
        return KafkaSource(self, topic, group, position)

    def sink(self, topic: str) -> "KafkaSink":
        self._output = self._output or _Output(self.clients, self._stopping)
        self.find_partitions(topic, self._output.producer)  # which creates it, if brokers allow
        return KafkaSink(self._output, topic)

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

    def find_offsets(self, topic: str, partitions: Sequence[int], which: OffsetSpec) -> Ends:
        with self._asking(self._admin):
            answers = self._admin.list_offsets(
                {TopicPartition(topic, partition): which for partition in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=PATIENCE_SECONDS,
            )
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    @contextlib.contextmanager
    def _asking(self, client: Any) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            client.poll(0)  # serves the callback that knows why
            problem = f"cannot reach Kafka at {self.clients.brokers}"
            raise self.clients.error(problem, self.clients.last_problem or error) from None
        client.poll(0)
        self.clients.last_problem = ""

    def close(self) -> None:
        self.asker.shutdown(wait=False, cancel_futures=True)
        if self._output:
            self._output.producer.purge()


class KafkaSource:
    def __init__(self, transport: KafkaTransport, topic: str, group: str, position: Any) -> None:
        self._transport, self._clients, self._topic = transport, transport.clients, topic
        self._known, self._listed_at = transport.find_partitions(topic), time.monotonic()
        self._limits: Ends | None = None
        self._inboxes: dict[int, Inbox] = {}
        fixed = {name: FIXED[name] for name in FIXED.keys() - {"acks", "enable.idempotence"}}
        fixed |= {"group.id": group, "auto.offset.reset": "error", "on_commit": self._committed}
        self._consumer = self._clients.make(Consumer, _CONSUMER, fixed)
        try:
            stored = self._from_group(group) if position is None else position
            self._next = self._start({int(p): offset for p, offset in stored.items()})
            self._consumer.assign([TopicPartition(topic, p, at) for p, at in self._next.items()])
        except BaseException:
            self._consumer.close()
            raise

    def _from_group(self, group: str) -> Ends:
        """With no checkpoint, the group's offsets will do for a handler that has no state."""
        asked = [TopicPartition(self._topic, partition) for partition in self._known]
        try:
            found = self._consumer.committed(asked, timeout=4 * PATIENCE_SECONDS)
        except KafkaException as error:
            raise self._clients.error(
                f"cannot read the offsets of the group {group!r}", error
            ) from None
        if any(each.metadata == _HAS_STATE for each in found):
            raise TurbineError(
                f"the group {group!r} has read {self._topic!r} before, but its checkpoint is "
                f"missing. Point state_dir at the state of that run, {_START_OVER}"
            )
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def _start(self, stored: Ends) -> Ends:
        first, ends = (
            self._transport.find_offsets(self._topic, self._known, which)
            for which in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        for partition, offset in stored.items():
            if partition not in ends or not first[partition] <= offset <= ends[partition]:
                raise self._gone(partition, offset)
        skips_past = self._clients.config.get("auto.offset.reset") in ("latest", "largest", "end")
        return (ends if skips_past and not stored else first) | stored

    def _gone(self, partition: int, offset: int) -> TurbineError:
        return TurbineError(
            f"the app is to go on from offset {offset} of topic {self._topic!r}, partition "
            f"{partition}, which the broker does not hold: messages have expired, or the topic was "
            f"made anew. Restore the topic, {_START_OVER}"
        )

    @property
    def partitions(self) -> list[int]:
        return list(self._next)

    @property
    def position(self) -> Any:
        return {str(partition): offset for partition, offset in self._next.items()}

    def poll(self, most: int) -> Iterator[Messages]:
        self._adopt_new_partitions()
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
            self._inboxes[partition] = Inbox(partition, limit)
        return self._inboxes[partition]

    def _adopt_new_partitions(self) -> None:
        if len(self._known) > len(self._next) and self._limits is None:
            new = [p for p in self._known if p not in self._next]
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, p, OFFSET_BEGINNING) for p in new]
            )
            self._next |= dict.fromkeys(new, 0)

    def _heed(self, event: Any) -> None:
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:  # which lies past the marks of transactions
            self._inbox(event.partition()).pass_to(event.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise self._gone(event.partition(), self._next[event.partition()])
        elif error.retriable() or error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
            _log.warning(
                "%s", self._clients.error(f"reading {self._topic!r} will be retried", error)
            )
        else:
            raise self._clients.error(f"cannot read the topic {self._topic!r}", error)

    def find_ends(self) -> Future[Ends]:
        return self._transport.asker.submit(self._find_ends)

    def _find_ends(self) -> Ends:
        if time.monotonic() > self._listed_at + _SECONDS_BETWEEN_LISTINGS:
            self._known = self._transport.find_partitions(self._topic)
            self._listed_at = time.monotonic()
        return self._transport.find_offsets(self._topic, self._known, OffsetSpec.latest())

    def lag(self, ends: Ends) -> dict[int, int]:
        return {p: max(0, end - self._next.get(p, 0)) for p, end in ends.items()}

    def stop_at(self, ends: Ends) -> None:
        self._adopt_new_partitions()
        self._limits = self._next | ends

    def acknowledge(self, *, has_state: bool) -> None:
        note = _HAS_STATE if has_state else ""
        offsets = [TopicPartition(self._topic, p, at, note) for p, at in self._next.items()]
        self._consumer.commit(offsets=offsets, asynchronous=True)

    def _committed(self, error: KafkaError | None, partitions: Any) -> None:
        if error is not None:
            _log.warning(
                "%s", self._clients.error("offsets are checkpointed but not committed", error)
            )

    def close(self) -> None:
        self._consumer.close()


class _Output:
    """The producer that an app's sinks share."""

    def __init__(self, clients: Clients, stopping: threading.Event) -> None:
        self._clients, self._stopping = clients, stopping
        self._failure: TurbineError | None = None
        fixed = {"enable.idempotence": True, "delivery.report.only.error": True}
        self.producer = clients.make(Producer, _PRODUCER, fixed | {"on_delivery": self._failed})

    def _failed(self, error: KafkaError, message: Message) -> None:
        self._failure = self._failure or self._cannot_write(message.topic(), error)

    def _cannot_write(self, topic: str | None, cause: KafkaError | KafkaException) -> TurbineError:
        return self._clients.error(f"cannot write to the topic {topic!r}", cause)

    def write(
        self, topic: str, values: Sequence[bytes], keys: Sequence[bytes | None] | None
    ) -> None:
        produce = self.producer.produce
        try:
            for value, key in zip(values, keys or itertools.repeat(None), strict=False):
                try:
                    produce(topic, value, key)
                except BufferError:
                    self.drain()
                    produce(topic, value, key)
        except KafkaException as error:
            raise self._cannot_write(topic, error) from None

    def drain(self) -> None:
        """Wait until all is acknowledged. Only an app that is stopping gives up."""
        for attempt in itertools.count(1):
            waiting = 0 if self._failure else self.producer.flush(PATIENCE_SECONDS)
            if waiting and self._stopping.is_set():
                self._failure = TurbineError(
                    f"stopped with {waiting:,} messages unsent; the next run sends them"
                )
            if self._failure:
                raise self._failure
            if not waiting:
                return
            if attempt.bit_count() == 1:
                _log.warning("waiting for Kafka to acknowledge %d messages", waiting)


class KafkaSink:
    most_bytes: int | None = 900_000  # brokers take a million by default
    waiting_bytes = 0

    def __init__(self, output: _Output, topic: str) -> None:
        self._output, self._topic = output, topic

    def write(self, values: Sequence[bytes], keys: Sequence[bytes | None] | None = None) -> None:
        self._output.write(self._topic, values, keys)

    @contextlib.contextmanager
    def around_checkpoint(self) -> Iterator[None]:
        self._output.drain()
        yield

    def recover(self, undelivered: Undelivered) -> None:
        raise AssertionError("Kafka has all its messages before a checkpoint is written")
