"""Membership of a consumer group, which decides who owns a partition and which checkpoint counts.

The member is a client that fetches nothing, so a rebalance is only noticed between batches. It uses
the eager protocol: a member gives up all its partitions before the group's generation can change,
so the broker accepts a commit only from the current owner.
"""

import logging
import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from turbine.streaming.checkpoints.store import CHECKPOINT_NAME_PATTERN
from turbine.streaming.kafka.clients import (
    CONSUMER_SETTINGS,
    TIMEOUT_SECONDS,
    Clients,
    is_retriable,
)

_log = logging.getLogger("turbine.kafka")
_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "topic.metadata.refresh.interval.ms": 5000,  # this is how new partitions are found
}

Scope = Literal["topic", "partition"]


class CommitMetadata(msgspec.Struct, frozen=True):
    """The JSON that is stored with a committed offset. Another tool's commit has the defaults."""

    scope: Scope | None = None  # what one checkpoint covers
    # The name of the checkpoint's file.
    checkpoint: Annotated[str, msgspec.Meta(pattern=f"^{CHECKPOINT_NAME_PATTERN}$")] | None = None
    has_state: bool = False  # whether resuming without the checkpoint would give wrong results
    first_partitions: int | None = None  # how many partitions the topic had when the group began
    app: int | None = None  # a checksum of the app's id, as two apps' groups could have one name
    sequence: int = 0  # the checkpoint's number among those of its task
    epoch: int | None = None  # the leader epoch, as in `PartitionPosition`
    topic_id: str | None = None


class Commit(NamedTuple):
    """A committed offset and its metadata."""

    offset: int
    metadata: CommitMetadata


def _parse_metadata(metadata: str | None) -> CommitMetadata:
    try:
        return msgspec.json.decode(metadata or "", type=CommitMetadata)
    except msgspec.DecodeError:
        return CommitMetadata()


class GroupMember:
    """This worker's membership of the group, through which it reads and commits offsets.

    `on_revoke` is called when partitions are taken away, with whether a last commit is possible.
    """

    def __init__(
        self, clients: Clients, topic: str, group: str, on_revoke: Callable[[bool], None]
    ) -> None:
        self._clients, self._topic, self.group = clients, topic, group
        self._on_revoke: Callable[[bool], None] | None = on_revoke
        self._failure: BaseException | None = None
        self.granted: list[int] | None = None  # the assigned partitions, or None during a rebalance
        self.generation: Any = None  # the group metadata that fences a stale transaction
        # Partition 0 goes to the smallest member id, so ids grow with time and the oldest member
        # keeps it.
        defaults = _DEFAULTS | {"client.id": f"turbine-{time.time_ns() // 10**6}"}
        fixed = CONSUMER_SETTINGS | {"group.id": group, "partition.assignment.strategy": "range"}
        self._client = clients.make(Consumer, defaults, fixed)
        self.has_joined = self._is_rebalancing = False
        self.kept_alive_at = -math.inf

    def join(self) -> None:
        self.has_joined = True
        self._client.subscribe(
            [self._topic],
            on_assign=self._assigned,
            on_revoke=lambda *_: self._revoked(can_commit=True),
            on_lost=lambda *_: self._revoked(can_commit=False),
        )

    def _assigned(self, client: Any, partitions: list[Any]) -> None:
        client.assign([])
        self.generation = client.consumer_group_metadata()
        # A member with no id has already been evicted, and the broker would not fence its
        # transactions.
        if client.memberid():
            self.granted = sorted(each.partition for each in partitions)

    def _revoked(self, *, can_commit: bool) -> None:
        self._is_rebalancing = True
        try:
            if self._on_revoke:
                self._on_revoke(can_commit)
        except BaseException as error:
            # `poll` raises it once the client has finished the rebalance.
            self._failure = error
        self.granted, self._is_rebalancing = None, False

    def poll(self) -> None:
        """Run the callbacks of any rebalance, and raise any error that they or the client met."""
        event = self._client.poll(0)
        if failure := self._failure:
            self._failure = None
            raise failure
        if event is not None and (error := event.error()):
            self._handle(f"cannot stay in the group {self.group!r}", error)

    def keep_alive(self) -> None:
        """Restart the count towards `max.poll.interval.ms`, without running any callback."""
        if self._on_revoke and not self._is_rebalancing:
            self._client.consume(0, 0)
            self.kept_alive_at = time.monotonic()

    def _handle(self, problem: str, error: KafkaError) -> None:
        """Log an error if it is retriable, and otherwise raise it."""
        if not is_retriable(error):
            raise self._clients.error(problem, error) from None
        _log.warning("%s", self._clients.error(f"{problem} for now", error))

    def committed(self, partitions: Collection[int]) -> dict[int, Commit]:
        """Return the committed offsets, once any transaction that holds some has ended."""
        if not (asked := [TopicPartition(self._topic, partition) for partition in partitions]):
            return {}
        try:
            found = _raise_partition_errors(self._client.committed(asked, timeout=TIMEOUT_SECONDS))
        except KafkaException as error:
            problem = f"cannot read the offsets of {self.group!r}"
            raise self._clients.failure(problem, error.args[0]) from None
        return {
            p.partition: Commit(p.offset, _parse_metadata(p.metadata))
            for p in found
            if p.offset >= 0
        }

    def as_offsets(self, commits: Mapping[int, Commit]) -> list[Any]:
        """Convert commits to the `TopicPartition` objects that the client takes."""
        return [
            TopicPartition(self._topic, partition, offset, msgspec.json.encode(metadata).decode())
            for partition, (offset, metadata) in commits.items()
        ]

    def commit(self, commits: Mapping[int, Commit]) -> bool:
        """Commit offsets, and return whether the broker is known to have accepted them."""
        try:
            _raise_partition_errors(
                self._client.commit(offsets=self.as_offsets(commits), asynchronous=False)
            )
        except KafkaException as error:
            self._handle(f"cannot commit to the group {self.group!r}", error.args[0])
            return False
        return True

    def leave(self) -> None:
        if self._on_revoke:
            self._on_revoke = None
            self._client.close()


def _raise_partition_errors(partitions: list[Any]) -> list[Any]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
