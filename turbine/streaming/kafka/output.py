"""Writes to Kafka, either at least once or in transactions."""

import contextlib
import functools
import itertools
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from turbine.arrow.arrays import byte_count
from turbine.errors import TurbineError
from turbine.streaming.checkpoints.checkpoint import Undelivered
from turbine.streaming.kafka.clients import TIMEOUT_SECONDS, Clients, is_retriable
from turbine.streaming.kafka.librdkafka.producer import LINGER_MS, LibraryProducer
from turbine.streaming.transport import OutgoingMessages

_log = logging.getLogger("turbine.kafka")
# librdkafka's default size limit, and the overhead that it adds to a message.
_MAX_BYTES, _FRAMING_BYTES = 1_000_000, 200


def _with_advice(problem: TurbineError, cause: KafkaError) -> TurbineError:
    advice = "Once that is put right, the next run sends it again"
    if cause.code() == KafkaError.MSG_SIZE_TOO_LARGE:
        advice = "Set message.max.bytes in kafka_config to what the topic takes"
    return TurbineError(f"{problem}. {advice}")


def _is_permanent(error: KafkaError) -> bool:
    """Return whether a new producer would fail in the same way.

    A fatal error ends only one producer. If its cause persists, the next producer fails to start.
    """
    return not (is_retriable(error) or error.fatal() or error.code() == KafkaError._FATAL)


class CheckedProducer:
    """A Kafka producer that raises if any of its messages could not be delivered."""

    def __init__(
        self, clients: Clients, stopping: threading.Event, transactional_id: str | None = None
    ) -> None:
        self._clients, self._stopping = clients, stopping
        self._failure: TurbineError | None = None
        self.cause: KafkaError | None = None  # the error behind the first failure
        # Always empty, as only `Transactions` holds messages back.
        self.held_bytes: dict[str, int] = {}
        fixed: dict[str, Any] = {"enable.idempotence": True}
        # No timeout, so that messages wait for an outage to end.
        timeouts, linger_ms = {"message.timeout.ms": 0}, LINGER_MS
        if transactional_id:
            fixed["transactional.id"] = transactional_id
            # A transaction's messages are queued all at once, and flushed right away.
            timeouts, linger_ms = {"transaction.timeout.ms": 30_000}, 5 * LINGER_MS
        kind = functools.partial(LibraryProducer, default_linger_ms=linger_ms)
        self.producer = clients.make(kind, timeouts, fixed)

    def _fail(self, topic: str | None, cause: KafkaError) -> TurbineError:
        """Record a failure to write unless one came before it, and return the first."""
        if self._failure is None:
            problem = self._clients.error(f"cannot write to the topic {topic!r}", cause)
            self._failure, self.cause = _with_advice(problem, cause), cause
        return self._failure

    def write(self, topic: str, messages: OutgoingMessages) -> None:
        try:
            self.producer.produce(topic, messages, make_room=self.drain)
        except KafkaException as error:
            self._note_failed_delivery()
            raise self._fail(topic, error.args[0]) from None

    def _note_failed_delivery(self) -> None:
        if failed := self.producer.failed_delivery:
            self._fail(*failed)

    def drain(self) -> None:
        """Wait until every message is acknowledged. Raise if one fails or the app stops first."""
        for attempt in itertools.count(1):
            try:
                waiting = 0 if self._failure else self.producer.flush(TIMEOUT_SECONDS)
            except KafkaException as error:  # `flush` raises only for fatal errors
                self._note_failed_delivery()
                self.cause = self.cause or error.args[0]
                raise self._failure or self._clients.error("cannot write", error) from None
            self._note_failed_delivery()
            if waiting and self._stopping.is_set() and not self._failure:
                self._failure = TurbineError(
                    f"stopped with {waiting:,} messages unsent; the next run sends them"
                )
            if self._failure:
                raise self._failure
            if not waiting:
                return
            if attempt.bit_count() == 1:
                _log.warning("waiting for Kafka to acknowledge %d messages", waiting)

    def close(self) -> None:
        self.producer.close()


class Transactions:
    """Holds output until a checkpoint, and then commits it with the offsets in one transaction.

    A transaction is therefore short, however slow the handler is. Each worker has its own
    transactional id, and it is the group's generation that fences a stale worker.
    """

    def __init__(self, clients: Clients, group: str, stopping: threading.Event) -> None:
        self._clients, self._stopping = clients, stopping
        self._id = f"{group}.{uuid.uuid4().hex}"
        self._writer: CheckedProducer | None = None
        self._held: list[tuple[str, OutgoingMessages]] = []
        self.held_bytes: dict[str, int] = {}

    def sink(self, topic: str) -> "KafkaSink":
        return KafkaSink(self._clients, self, topic)

    def write(self, topic: str, messages: OutgoingMessages) -> None:
        self._held.append((topic, messages))
        self.held_bytes[topic] = self.held_bytes.get(topic, 0) + byte_count(messages.values)

    def drain(self) -> None:
        """Do nothing, since nothing is sent before `commit`."""

    def run_callbacks(self) -> None:
        """Serve the producer's logs and statistics, which would otherwise pile up."""
        if self._writer:
            self._writer.producer.poll()

    def connect(self) -> None:
        """Start a producer, which ends any transaction that this worker's last one left open."""
        if self._writer is None:
            self._writer = CheckedProducer(self._clients, self._stopping, self._id)
            try:
                self._call_with_retries(self._writer.producer.init_transactions)
            except KafkaException as error:
                self.discard()
                raise self._clients.failure("cannot start transactions", error.args[0]) from None

    def _call_with_retries(self, call: Callable[..., None], *args: Any) -> None:
        """Make a transactional call, and repeat it after a retriable error to resume its work."""
        while True:
            try:
                return call(*args, TIMEOUT_SECONDS)
            except KafkaException as error:
                if not error.args[0].retriable() or self._stopping.is_set():
                    raise
                _log.warning("%s", self._clients.error("waiting for a transaction", error))

    def commit(self, offsets: list[Any], generation: Any) -> bool:
        """Send the held output and the offsets, and return whether they are known to be committed.

        After a failure, the caller must call `discard`.
        """
        assert self._writer is not None
        writer, held = self._writer, self._held
        self._held, self.held_bytes = [], {}
        producer = writer.producer
        try:
            producer.begin_transaction()
            try:
                for each in held:
                    writer.write(*each)
                writer.drain()
            except TurbineError:
                # If the error only says that the transaction failed, the next call says why.
                if writer.cause is None or _is_permanent(writer.cause):
                    raise
            self._call_with_retries(producer.send_offsets_to_transaction, offsets, generation)
            if writer.cause:
                raise KafkaException(writer.cause)
            self._call_with_retries(producer.commit_transaction)
        except (KafkaException, TurbineError) as error:
            # Abort at once, as an open transaction blocks every reader of committed output.
            with contextlib.suppress(KafkaException):
                producer.abort_transaction(TIMEOUT_SECONDS)
            if isinstance(error, TurbineError):
                raise
            if _is_permanent(error.args[0]):
                failure = self._clients.error("cannot commit a transaction", error)
                raise _with_advice(failure, error.args[0]) from None
            _log.warning("%s", self._clients.error("a transaction's work will be redone", error))
            return False
        return True

    def discard(self) -> None:
        """Drop the held output and the producer. `connect` starts a new one."""
        self._held, self.held_bytes = [], {}
        writer, self._writer = self._writer, None
        if writer:
            writer.close()


class KafkaSink:
    """A sink for one Kafka topic, which writes through a shared producer or a transaction."""

    has_envelope = True

    def __init__(
        self, clients: Clients, writer: CheckedProducer | Transactions, topic: str
    ) -> None:
        self._writer, self._topic = writer, topic
        most = int(clients.config.get("message.max.bytes", _MAX_BYTES))
        self.max_bytes: int | None = most - _FRAMING_BYTES

    @property
    def waiting_bytes(self) -> int:
        return self._writer.held_bytes.get(self._topic, 0)

    def write(self, messages: OutgoingMessages) -> None:
        self._writer.write(self._topic, messages)

    def flush(self) -> None:
        self._writer.drain()

    @contextlib.contextmanager
    def around_checkpoint(self) -> Iterator[None]:
        self.flush()
        yield

    def recover(self, undelivered: Undelivered) -> None:
        raise AssertionError("no checkpoint holds messages for Kafka")
