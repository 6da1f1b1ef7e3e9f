"""Looks up the partitions and offsets of Kafka topics, and makes sinks for them."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from turbine.streaming.kafka.clients import (
    TIMEOUT_SECONDS,
    Clients,
    UnreachableError,
    is_retriable,
)
from turbine.streaming.kafka.fetcher import FetcherPool
from turbine.streaming.kafka.librdkafka import library
from turbine.streaming.kafka.output import CheckedProducer, KafkaSink
from turbine.streaming.transport import EndOffsets, Offsets
from turbine.windowing.times import wall_clock

_FILES_AT_A_TIME = 32  # how many tasks' checkpoints are written in parallel


class KafkaTransport:
    """An app's connection to a cluster: the clients and threads that its subscriptions share."""

    name = "kafka"

    def __init__(self, brokers: str, config: Mapping[str, Any], stopping: threading.Event) -> None:
        library.check_version()
        self.clients, self.stopping = Clients(brokers, config), stopping
        self._admin = self.clients.make(AdminClient, {}, {"allow.auto.create.topics": False})
        self.fetchers = FetcherPool(self.clients)
        self.executor = ThreadPoolExecutor(1, "turbine-kafka")
        self.checkpoint_writers = ThreadPoolExecutor(_FILES_AT_A_TIME, "turbine-state")
        self._writer: CheckedProducer | None = None  # all the app's sinks share one producer
        self._sends_when_idle = not config.keys() & {"linger.ms", "queue.buffering.max.ms"}
        self._has_ids = False  # whether a controller has been seen, which `find_id` needs

    def sink(self, topic: str) -> KafkaSink:
        self._writer = self._writer or CheckedProducer(self.clients, self.stopping)
        self.find_partitions(topic, self._writer.producer.request_topic)
        return KafkaSink(self.clients, self._writer, topic)

    def wait(self) -> None:
        """Send any output unless more is on its way, and sleep until there may be work to do."""
        may_send = self._sends_when_idle and not self.fetchers.has_backlog
        is_sending = bool(may_send and self._writer and not self._writer.producer.send_now())
        self.fetchers.wait(briefly=is_sending)

    def run_callbacks(self) -> None:
        """Serve the shared producer's logs and statistics, which would otherwise pile up."""
        if self._writer:
            self._writer.producer.poll()

    def find_partitions(
        self, topic: str, create: Callable[[str, float], None] | None = None
    ) -> list[int]:
        """Return a topic's partitions. If it does not exist, call `create` and wait briefly."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            with self._requesting():
                cluster = self._admin.list_topics(topic, timeout=TIMEOUT_SECONDS)
            found = cluster.topics[topic]
            self._has_ids = self._has_ids or cluster.controller_id in cluster.brokers
            if found.error is None and found.partitions:
                return sorted(found.partitions)
            if create:
                create(topic, TIMEOUT_SECONDS)
                create, deadline = None, time.monotonic() + TIMEOUT_SECONDS
            # A new topic takes a moment to appear.
            if time.monotonic() > deadline - TIMEOUT_SECONDS / 2:
                problem = f"cannot use the topic {topic!r} at {self.clients.brokers}"
                if not found.error or found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise UnreachableError(self.clients.error(problem, "it does not exist"))
                raise self.clients.failure(problem, found.error)
            time.sleep(0.1)

    def find_id(self, topic: str) -> str | None:
        """Return the topic's id, which changes if the topic is deleted and created again.

        Return None if the cluster has no controller to ask.
        """
        if not self._has_ids:
            return None
        with self._requesting():
            asked = TopicCollection([topic])
            answers = self._admin.describe_topics(asked, request_timeout=TIMEOUT_SECONDS)
            return str(answers[topic].result().topic_id)

    def find_offsets(
        self, topic: str, partitions: Collection[int], which: OffsetSpec, *, is_stable: bool = True
    ) -> Offsets:
        """Return the earliest or latest offsets, as `which` says.

        With `is_stable`, the latest is the last stable offset, where any open transaction starts.
        """
        level = IsolationLevel.READ_COMMITTED if is_stable else IsolationLevel.READ_UNCOMMITTED
        with self._requesting():
            answers = self._admin.list_offsets(
                {TopicPartition(topic, partition): which for partition in partitions},
                isolation_level=level,
                request_timeout=TIMEOUT_SECONDS,
            )
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def find_ends(self, topic: str) -> EndOffsets:
        asked_at, partitions = wall_clock(), self.find_partitions(topic)
        readable, written = (
            self.find_offsets(topic, partitions, OffsetSpec.latest(), is_stable=is_stable)
            for is_stable in (True, False)
        )
        return EndOffsets(readable, written, asked_at)

    @contextlib.contextmanager
    def _requesting(self) -> Iterator[None]:
        """Turn a `KafkaException` in the block into one of Turbine's errors."""
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)  # this runs the error callback, which learns the cause
            problem = f"cannot reach Kafka at {self.clients.brokers}"
            failure = self.clients.error(problem, self.clients.last_problem or error)
            raise UnreachableError(failure) if is_retriable(error.args[0]) else failure from None
        self._admin.poll(0)
        self.clients.last_problem = ""

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)
        self.checkpoint_writers.shutdown()
        self.fetchers.close()
        if self._writer:
            self._writer.close()
