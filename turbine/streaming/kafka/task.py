"""The unit of work that moves between workers: a processor, its partitions and its checkpoints.

A checkpoint counts only once a committed offset names it. So a worker that has lost its partitions
can leave a stray file, but cannot touch what its successor goes on from.
"""

import logging
import time
import zlib
from collections.abc import Callable, Mapping

import msgspec
import pyarrow as pa

from turbine.errors import TurbineError
from turbine.streaming.checkpoints import checkpoint
from turbine.streaming.checkpoints.checkpoint import Checkpoint, HandlerState
from turbine.streaming.checkpoints.store import Folder, GroupCheckpoints, group_folder
from turbine.streaming.kafka.group import Commit, Note, Scope
from turbine.streaming.kafka.source import Position
from turbine.streaming.kafka.topics import KafkaTransport
from turbine.streaming.processor import Processor
from turbine.streaming.subscription import Subscription
from turbine.windowing.stored import ChangedError

_log = logging.getLogger("turbine")
_STATELESS_SECONDS = 60.0  # between files that hold nothing new but an offset
_QUIET_SECONDS = 60.0  # with no checkpoint, after which only the committed file is kept


class MissingStateError(TurbineError):
    """Committed offsets rest on a checkpoint that is not there."""


class _StoredPosition(msgspec.Struct):
    offsets: dict[int, int]
    epochs: dict[int, int | None] = {}
    topic_id: str | None = None
    sequence: int = 0  # it counts a task's checkpoints, whose files are used more than once


def checkpoints_of(
    subscription: Subscription, folder: Folder, scope: Scope, partition: int
) -> GroupCheckpoints:
    home = group_folder(folder, subscription.topic, subscription.name)
    return GroupCheckpoints(home.child(str(partition) if scope == "partition" else "all"))


def _position_in(stored: Checkpoint) -> _StoredPosition:
    return checkpoint.position_as(stored.position, _StoredPosition)


class Task:
    """It covers one partition, or with a scope of "topic" all of them."""

    def __init__(
        self,
        subscription: Subscription,
        folder: Folder,
        scope: Scope,
        lead: int,
        commits: Mapping[int, Commit],
        start: Callable[[HandlerState | None], Processor],
    ) -> None:
        self._subscription, self._scope, self.lead = subscription, scope, lead
        self._app = zlib.crc32(folder.app_id.encode())
        self._files = checkpoints_of(subscription, folder, scope, lead)
        self.path = self._files.path
        own = {p: commit for p, commit in commits.items() if p == lead or scope == "topic"}
        self.committed = own.get(lead)
        stored = self._find({commit.note for commit in own.values()})
        with checkpoint.going_on(subscription, self.path):
            at = _position_in(stored) if stored else _StoredPosition({})
            self.processor = start(stored and stored.handler)
        self._sequence = at.sequence
        self.positions = {
            p: Position(offset, at.epochs.get(p), at.topic_id) for p, offset in at.offsets.items()
        }
        grouped = {p: Position(c.offset, c.note.epoch, c.note.topic_id) for p, c in own.items()}
        if not (stored and stored.handler.is_needed):
            self.positions |= grouped
        elif own and {p: commit.offset for p, commit in own.items()} != at.offsets:
            _log.warning("%s goes on from its checkpoint, not its group's offsets", subscription)
        self.is_finished = False
        self._saved = (grouped, 0) if self._is_named else None
        self._note: Note | None = None  # of the last file that this task wrote
        self._filed_at, self._filed = time.monotonic(), (self.positions, self.processor.types)

    @property
    def _is_named(self) -> bool:
        return self.committed is not None and self.committed.note.scope == self._scope

    def _find(self, notes: set[Note]) -> Checkpoint | None:
        if any(note.app not in (None, self._app) for note in notes):
            raise TurbineError(
                f"another app's group has the name of that of {self._subscription}, which is "
                "app_id, topic and handler joined by dots; give this app another app_id"
            )
        if strangers := [note for note in notes if note.scope not in (None, self._scope)]:
            if any(note.has_state for note in strangers):
                raise self._other_scope()
            return None
        named = self.committed.note if self.committed and self.committed.note.checkpoint else None
        found = self._load(
            [named.checkpoint] if named and named.checkpoint else self._files.names()
        )
        # With no note, as when the group's offsets have expired, only the earliest is known to
        # have been committed.
        for sequence, name in sorted(found):
            if named is None or sequence == named.sequence:
                self.path = f"{self._files.path}/{name}"
                return found[sequence, name]
        if any(note.has_state for note in notes):
            raise MissingStateError(
                f"{self._subscription} has committed offsets, but their checkpoint is missing "
                f"from {self._files.path}. Give every worker the same shared state_dir, with the "
                "latest state in it, or give the app a new app_id to start from the earliest offset"
            )
        return None

    def _load(self, names: list[str]) -> dict[tuple[int, str], Checkpoint]:
        found = {}
        for name in names:
            if (data := self._files.read(name)) is not None:
                with checkpoint.going_on(self._subscription, f"{self._files.path}/{name}"):
                    stored = checkpoint.decode(data, KafkaTransport.name)
                    found[_position_in(stored).sequence, name] = stored
        return found

    def _other_scope(self) -> TurbineError:
        was, now = ("the whole topic", "each partition")[:: 1 if self._scope == "partition" else -1]
        why = (
            f"state was kept for {was}, and this code needs it for {now}; it is split "
            "if there is a partition_key, or the handler takes no state"
        )
        home = self._files.path.rpartition("/")[0]
        return checkpoint.unusable(self._subscription, home, ChangedError(why))

    def has_news(self, *, is_last: bool) -> bool:
        is_unfiled = is_last and self._filed[0] != self.positions
        return is_unfiled or self._saved != (self.positions, self.processor.closings)

    def encode(self, *, is_last: bool) -> tuple[pa.Buffer, bool] | None:
        """A checkpoint and whether offsets need it, unless the last file will do."""
        is_fresh = time.monotonic() < self._filed_at + _STATELESS_SECONDS
        is_same = self.processor.is_stateless and self._filed[1] == self.processor.types
        if self._note and is_fresh and is_same and not is_last:
            return None
        self._sequence += 1
        at = _StoredPosition(
            {partition: each.offset for partition, each in self.positions.items()},
            {partition: each.epoch for partition, each in self.positions.items()},
            self.positions[self.lead].topic_id,
            self._sequence,
        )
        state = self.processor.store()
        return checkpoint.encode(Checkpoint(KafkaTransport.name, at, state, {})), state.is_needed

    def write(
        self, encoded: tuple[pa.Buffer, bool] | None, first_partitions: int
    ) -> dict[int, Commit]:
        """Write what `encode` gave, and return the commit that would make it count."""
        if encoded is not None:
            name = self._files.add(encoded[0])
            self._note = Note(
                self._scope, name, encoded[1], first_partitions, self._app, self._sequence
            )
            self._filed_at, self._filed = time.monotonic(), (self.positions, self.processor.types)
        assert self._note is not None
        return {
            p: Commit(offset, msgspec.structs.replace(self._note, epoch=epoch, topic_id=topic_id))
            for p, (offset, epoch, topic_id) in self.positions.items()
        }

    def confirm(self, commits: Mapping[int, Commit]) -> None:
        """What was written has been committed, so nothing earlier is needed."""
        self.committed = commits[self.lead]
        assert self.committed.note.checkpoint is not None
        self._files.confirm(self.committed.note.checkpoint)
        self._saved = self.positions, self.processor.closings

    def tidy(self, *, is_last: bool) -> None:
        if is_last or time.monotonic() > self._filed_at + _QUIET_SECONDS:
            self._files.remove_spare()
