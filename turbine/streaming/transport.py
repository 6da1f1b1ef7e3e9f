"""What a consumer needs of a topic, in a file or on Kafka."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from turbine.streaming.checkpoint import Undelivered
from turbine.streaming.messages import Messages

Ends: TypeAlias = dict[int, int]  # by partition, in the source's own unit


class Source(Protocol):
    """Reads one topic from a position."""

    @property
    def partitions(self) -> Collection[int]: ...

    @property
    def position(self) -> Any:
        """As JSON. It passes messages only once the one who polled asks for the next."""

    def poll(self, most: int) -> Iterator[Messages]:
        """Whatever has come, without waiting."""

    def find_ends(self) -> Future[Ends]:
        """Where the partitions end now. It fails if that cannot be confirmed."""

    def lag(self, ends: Ends) -> dict[int, int]:
        """About how many messages each partition has left before those ends. Zero is exact."""

    def stop_at(self, ends: Ends) -> None:
        """Read no further than there."""


class Sink(Protocol):
    """Writes one topic."""

    most_bytes: int | None  # in a message

    @property
    def waiting_bytes(self) -> int:
        """How much is held back until the next checkpoint."""

    def write(
        self, values: Sequence[bytes], keys: Sequence[bytes | None] | None = None
    ) -> None: ...

    def flush(self) -> None:
        """Deliver all that was written, unless it is for a transaction."""

    def around_checkpoint(self) -> AbstractContextManager[Undelivered | None]:
        """On entry all that was written is either acknowledged or given to the checkpoint."""

    def recover(self, undelivered: Undelivered) -> None:
        """Deliver whatever part of this a crash kept back."""
