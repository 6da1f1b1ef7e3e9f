"""A librdkafka consumer that fetches the partitions which it is told to, and joins no group."""

import ctypes
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, TopicPartition

from turbine.streaming.kafka.librdkafka import library
from turbine.streaming.kafka.librdkafka.client import CONSUMER, LibraryClient, flatten
from turbine.streaming.kafka.librdkafka.fetching import POLL_SIZE, PolledMessages, start_run
from turbine.streaming.kafka.librdkafka.structs import RawMessage, int32

_POLLS_PER_FETCH = 8
MAX_FETCHED = _POLLS_PER_FETCH * POLL_SIZE  # the most messages that one call of `fetch` gives


class FetchEvent(NamedTuple):
    """An error from the client, or the news that it has reached the end of a partition."""

    topic: str  # empty if the error concerns the whole client
    partition: int
    offset: int
    error: KafkaError


class FetchedRun(NamedTuple):
    """Consecutive messages of one partition, which `fetching.append_run` takes from `polled`."""

    topic: str
    partition: int
    epoch: int | None  # the epoch of the leader that wrote them
    first_offset: int
    polled: PolledMessages


class LibraryConsumer(LibraryClient):
    """A consumer whose messages are read in runs, with no Python object for each."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(CONSUMER, flatten(settings))
        self._library.poll_set_consumer(self._handle)  # so that fetching runs the callbacks too
        self._queue = self._library.queue_get_consumer(self._handle)
        self._cleanup.callback(self._library.consumer_close, self._handle)
        self._cleanup.callback(self._library.queue_destroy, self._queue)
        self._cleanup.callback(self._library.queue_io_event_enable, self._queue, -1, None, 0)
        self._pointers = (ctypes.c_void_p * POLL_SIZE)()
        self._polled = PolledMessages(
            self._library.for_routines, self._queue, ctypes.addressof(self._pointers)
        )

    def notify_through(self, descriptor: int) -> None:
        """Have a byte written to a file descriptor when there is something new to fetch."""
        self._check_open()
        self._library.queue_io_event_enable(self._queue, descriptor, b"!", 1)

    def assign(self, partitions: Iterable[TopicPartition]) -> None:
        """Start to fetch some more partitions, from their offsets."""
        with library.partition_list(partitions) as entries:
            library.check_error(self._library.incremental_assign(self._handle, entries))

    def unassign(self, partitions: Iterable[TopicPartition]) -> None:
        """Stop fetching some partitions, and discard what was prefetched from them."""
        with library.partition_list(partitions) as entries:
            library.check_error(self._library.incremental_unassign(self._handle, entries))

    def set_paused(self, partitions: Iterable[TopicPartition], *, is_paused: bool) -> None:
        """Pause or resume some partitions. A pause discards what was prefetched from them."""
        change = self._library.pause_partitions if is_paused else self._library.resume_partitions
        with library.partition_list(partitions) as entries:
            library.check_code(change(self._handle, entries))

    def fetch(self) -> Iterator[FetchedRun | FetchEvent]:
        """Yield what has arrived, without waiting. Each run must be taken before the next item."""
        self._check_open()
        polled = self._polled
        polled.polls_left = _POLLS_PER_FETCH
        while address := start_run(polled):
            message = RawMessage.at(address)
            topic = self._library.topic_name(message.topic).decode() if message.topic else ""
            if code := int32(message.error):
                reason = library.decode(self._library.message_errstr(address))
                error = KafkaError(code, reason, fatal=code == KafkaError._FATAL)
                event = FetchEvent(topic, polled.partition, message.offset, error)
                self._free_next()
                yield event
            else:
                epoch = None if polled.epoch < 0 else polled.epoch
                yield FetchedRun(topic, polled.partition, epoch, message.offset, polled)
        self.raise_callback_error()

    @property
    def may_have_more(self) -> bool:
        """Whether the last `fetch` ended before the queue was empty."""
        return self._polled.count == POLL_SIZE

    def _free_next(self) -> None:
        self._polled.next += 1
        self._library.message_destroy(self._pointers[self._polled.next - 1])

    def close(self) -> None:
        self._polled.polls_left = 0  # a `fetch` that is under way must not poll again
        # After an interrupt some are left, and librdkafka would wait for them for ever.
        while self._polled.next < self._polled.count:
            self._free_next()
        super().close()
