"""The interfaces through which a consumer reads and writes topics, in files or on Kafka."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from turbine.streaming.checkpoints.checkpoint import Undelivered
from turbine.streaming.messages import Messages
from turbine.streaming.origins import OriginRun

Offsets: TypeAlias = dict[int, int]  # by partition; a file counts bytes, and Kafka counts messages


class EndOffsets(NamedTuple):
    """The end offsets of a topic's partitions, as of a time no earlier than `asked_at`."""

    readable: Offsets  # the last stable offsets, up to which a `read_committed` consumer can read
    written: Offsets  # this is past `readable` while a transaction is open
    asked_at: int  # when the offsets were requested, in epoch milliseconds


class TopicSource(Protocol):
    """Reads one topic. Its position moves past a batch only when the next batch is requested."""

    @property
    def partitions(self) -> Collection[int]: ...

    def poll(self, batch_size: int) -> Iterator[Messages]:
        """Yield the messages that have arrived, without waiting for more."""

    def find_ends(self) -> Future[EndOffsets]:
        """Request the end offsets, from any thread.

        The future fails if they cannot be confirmed.
        """

    def lag(self, ends: Offsets) -> dict[int, int]:
        """Return about how many messages each partition has before `ends`. Zero is exact."""

    def stop_at(self, ends: Offsets) -> None:
        """Read no further than these offsets."""


class OutgoingMessages(NamedTuple):
    """Messages to write, as columns. A column is None if no message has a value for it."""

    values: pa.LargeBinaryArray  # on Kafka, a null is a tombstone
    runs: Sequence[OriginRun] = ()  # the messages' origins
    keys: pa.LargeBinaryArray | None = None
    times: pa.Int64Array | None = None  # never null; 0 stands for the time of sending
    headers: pa.MapArray | None = None  # of `large_binary` names and values
    # If true, messages with a null key all go to one partition, as those with any other key do. If
    # false, they may go to any partition.
    is_null_a_key: bool = False


class Sink(Protocol):
    """Writes messages to one topic."""

    max_bytes: int | None  # the size limit of a message
    has_envelope: bool  # whether a message has a key, a time and headers beside its value

    @property
    def waiting_bytes(self) -> int:
        """The number of bytes that are held back until the next checkpoint."""

    def write(self, messages: OutgoingMessages) -> None: ...

    def flush(self) -> None:
        """Deliver everything that was written, unless it is held for a transaction."""

    def around_checkpoint(self) -> AbstractContextManager[Undelivered | None]:
        """Yield the held lines for a checkpoint to store, and deliver them when the block ends."""

    def recover(self, undelivered: Undelivered) -> None:
        """Deliver whatever part of a checkpoint's lines a crash kept from being written."""
