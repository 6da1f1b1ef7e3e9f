"""A librdkafka producer that takes its messages from Arrow arrays."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from turbine.arrow import arrays
from turbine.native import interop
from turbine.streaming import origins
from turbine.streaming.kafka.librdkafka import library
from turbine.streaming.kafka.librdkafka.client import PRODUCER, LibraryClient, flatten
from turbine.streaming.kafka.librdkafka.library import ERROR_TEXT_BYTES, LABEL_NAME, decode
from turbine.streaming.kafka.librdkafka.producing import (
    ANY_PARTITION,
    DeliveryFailure,
    LabelledRows,
    OutgoingColumns,
    TopicState,
    choose_partition,
    produce_rows,
    record_failure,
)
from turbine.streaming.transport import OutgoingMessages

# An idempotent producer has one request in flight for each partition. If more messages have
# finished lingering meanwhile, librdkafka's thread spins until that request is answered. So the
# default is to linger for longer than a broker takes, and to call `send_now` when there is a lull.
LINGER_MS = 100
_FLUSH_STEP_MS = 4
_STICKY_MS = "sticky.partitioning.linger.ms"
_PURGE_EVERYTHING = 3  # `RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT`


def _limit_linger(linger_ms: float, settings: Mapping[str, Any]) -> float:
    """Return a time to linger that leaves most of any delivery timeout for the delivery itself."""
    for name in ("message.timeout.ms", "delivery.timeout.ms"):
        with contextlib.suppress(TypeError, ValueError):  # librdkafka reports a bad value
            if (timeout := float(settings.get(name, 0))) > 0:
                linger_ms = min(linger_ms, timeout / 10)
    return linger_ms


class LibraryProducer(LibraryClient):
    """A producer that remembers its first failed delivery. Methods raise `KafkaException`."""

    def __init__(self, settings: Mapping[str, Any], default_linger_ms: int) -> None:
        self._failure = DeliveryFailure()
        self._topics: dict[str, TopicState] = {}
        self._abandoned_calls: list[threading.Thread] = []
        given = flatten(settings)
        self._uses_own_partitioner = not given.keys() & {"partitioner", _STICKY_MS}
        linger_ms = _limit_linger(default_linger_ms, given)
        # The default partitioner matches that of the Java client, as `choose_partition` does.
        ours: dict[str, Any] = {"partitioner": "murmur2_random", "linger.ms": linger_ms}
        if self._uses_own_partitioner:
            ours[_STICKY_MS] = 0  # otherwise librdkafka would not ask it about null keys
        super().__init__(PRODUCER, ours | given | {"delivery.report.only.error": True})

    def _configure(self, config: int) -> None:
        super()._configure(config)
        self._library.conf_set_opaque(config, self._failure.address)
        self._library.conf_set_dr_msg_cb(config, record_failure.releasing_gil)

    def _topic(self, name: str) -> TopicState:
        if name not in self._topics:
            topic = TopicState(self._library.for_routines)
            config = self._library.default_topic_conf_dup(self._handle)
            if self._uses_own_partitioner:
                self._library.topic_conf_set_opaque(config, topic.address)
                self._library.topic_conf_set_partitioner_cb(config, choose_partition.releasing_gil)
            topic.handle = self._library.topic_new(self._handle, name.encode(), config) or 0
            if not topic.handle:
                raise KafkaException(KafkaError(self._library.last_error()))
            self._topics[name] = topic
            self._cleanup.callback(self._library.topic_destroy, topic.handle)
        return self._topics[name]

    def request_topic(self, topic: str, seconds: float) -> None:
        """Ask for a topic's metadata, which creates the topic if the brokers allow that."""
        answer, asked = ctypes.c_void_p(), self._topic(topic).handle
        timeout = int(1000 * seconds)
        if not self._library.metadata(self._handle, False, asked, ctypes.byref(answer), timeout):
            self._library.metadata_destroy(answer)

    def produce(
        self, topic: str, messages: OutgoingMessages, make_room: Callable[[], None]
    ) -> None:
        """Queue messages in order, and call `make_room` whenever the queue is full."""
        columns = self._describe(topic, messages)
        for run in messages.runs or [origins.OriginRun((), 0, len(messages.values))]:
            label = ctypes.create_string_buffer(origins.encode(run.origin))
            every = origins.label_interval(run, has_keys=messages.keys is not None)
            name, text = map(ctypes.addressof, (LABEL_NAME, label))
            rows = LabelledRows(run.start, run.stop, every if run.origin else 0, name, text)
            row, waited_at = run.start, None
            while (row := produce_rows(columns, rows, row)) < run.stop:
                if columns.error != KafkaError._QUEUE_FULL or row == waited_at:
                    raise KafkaException(self._fatal_error() or KafkaError(columns.error))
                make_room()
                waited_at = row

    def _describe(self, topic: str, messages: OutgoingMessages) -> OutgoingColumns:
        """Describe messages to `produce_rows`. They own the memory that the result points to."""
        state = self._topic(topic)
        state.sticky_partition = ANY_PARTITION  # each batch may go to another
        columns = OutgoingColumns(
            self._library.for_routines,
            self._handle,
            state.address,
            interop.describe(messages.values),
            messages.is_null_a_key,
        )
        if messages.keys is not None:
            columns.keys = interop.describe(messages.keys)
        if messages.times is not None:
            columns.times = arrays.address(messages.times)
        if messages.headers is not None:
            columns.header_offsets = arrays.address(messages.headers.offsets)
            columns.header_names = interop.describe(messages.headers.keys)
            columns.header_values = interop.describe(messages.headers.items)
        return columns

    def poll(self) -> None:
        """Run the callbacks that are due."""
        self._library.poll(self._handle, 0)
        self.raise_callback_error()

    def send_now(self) -> bool:
        """Have waiting messages sent without lingering, and return whether none is left.

        This takes up to a millisecond if there are any.
        """
        return not (self._library.outq_len(self._handle) and self._library.flush(self._handle, 1))

    def flush(self, seconds: float) -> int:
        """Wait for every message to be delivered or to fail, and return about how many are left.

        librdkafka's own flush ends all lingering, and so would keep a core busy for the whole wait
        (see `LINGER_MS`). It is used only for moments, when no full batches are being delivered.
        """
        deadline = time.monotonic() + seconds
        is_done, queued = False, 0
        while not self._fatal_error():
            queued_before, queued = queued, self._library.outq_len(self._handle)
            is_delivering = 0 < queued < queued_before
            is_done = not is_delivering and self.send_now()
            if is_done or time.monotonic() >= deadline:
                break
            self._library.poll(self._handle, _FLUSH_STEP_MS)
        self.raise_callback_error()
        if error := self._fatal_error():
            raise KafkaException(error)
        return 0 if is_done else max(queued, 1)

    @property
    def failed_delivery(self) -> tuple[str, KafkaError] | None:
        """The topic and the error of the first message that was reported as undelivered."""
        self._check_open()
        if not self._failure.error:
            return None
        topic = decode(self._library.topic_name(self._failure.topic))
        return topic, KafkaError(self._failure.error)

    def _fatal_error(self) -> KafkaError | None:
        reason = ctypes.create_string_buffer(ERROR_TEXT_BYTES)
        code = self._library.fatal_error(self._handle, reason, len(reason))
        return KafkaError(code, decode(reason.value), fatal=True) if code else None

    # Transactions

    def init_transactions(self, seconds: float) -> None:
        self._call_on_thread(self._library.init_transactions, seconds)

    def begin_transaction(self) -> None:
        library.check_error(self._library.begin_transaction(self._handle))

    def send_offsets_to_transaction(
        self, offsets: Iterable[TopicPartition], generation: bytes, seconds: float
    ) -> None:
        """Add offsets to the transaction. `generation` is a consumer's group metadata, as bytes."""

        def send(handle: int, timeout: int) -> Any:
            group = ctypes.c_void_p()
            read = self._library.consumer_group_metadata_read
            library.check_error(read(ctypes.byref(group), generation, len(generation)))
            try:
                with library.partition_list(offsets) as entries:
                    return self._library.send_offsets_to_transaction(
                        handle, entries, group, timeout
                    )
            finally:
                self._library.consumer_group_metadata_destroy(group)

        self._call_on_thread(send, seconds)

    def commit_transaction(self, seconds: float) -> None:
        self._call_on_thread(self._library.commit_transaction, seconds)

    def abort_transaction(self, seconds: float) -> None:
        self._call_on_thread(self._library.abort_transaction, seconds)

    def _call_on_thread(self, call: Callable[[int, int], Any], seconds: float) -> None:
        """Make a transactional call on a thread, and abandon it if it overruns its timeout.

        librdkafka can wait for ever for a coordinator that has gone. The next producer fences this.
        """

        def run() -> None:
            try:
                library.check_error(call(self._handle, int(1000 * seconds)))
            except BaseException as error:
                failures.append(error)

        failures: list[BaseException] = []
        thread = threading.Thread(target=run, name="turbine-transaction", daemon=True)
        self._abandoned_calls.append(thread)  # an interrupt may abandon it too
        thread.start()
        thread.join(2 * seconds)
        if thread.is_alive():
            raise KafkaException(
                KafkaError(KafkaError._TIMED_OUT, "the coordinator did not answer")
            )
        self._abandoned_calls.pop()
        if failures:
            raise failures.pop()

    def close(self) -> None:
        """Drop any unsent messages, and free the client once no abandoned call is using it."""
        if self._is_closed:
            return
        self._library.purge(self._handle, _PURGE_EVERYTHING)
        self._is_closed = True
        if self._abandoned_calls:
            threading.Thread(target=self._free, name="turbine-transaction", daemon=True).start()
        else:
            self._free()

    def _free(self) -> None:
        for thread in self._abandoned_calls:
            if thread.is_alive():
                thread.join()
        super().close()
