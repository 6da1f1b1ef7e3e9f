"""The unit of work that moves between workers: a processor, its partitions and its checkpoints.

A checkpoint is a new file, and counts only once a committed offset names it. So a worker that has
lost its partitions can leave a stray file, but cannot touch what its successor goes on from.
"""

import logging
import time
import zlib
from collections.abc import Callable, Mapping

from turbine.errors import TurbineError
from turbine.streaming import checkpoint
from turbine.streaming.checkpoint import Checkpoint, HandlerState, Undelivered
from turbine.streaming.kafka import START_OVER, KafkaTransport
from turbine.streaming.kafka_group import Commit, Note, Scope
from turbine.streaming.processor import Processor
from turbine.streaming.store import Folder, Shelf, Store
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import Ends
from turbine.windowing.open_windows import ChangedError

_log = logging.getLogger("turbine")
_STATELESS_SECONDS = 60.0  # between files that hold nothing new but an offset


class MissingStateError(TurbineError):
    """Committed offsets rest on a checkpoint that is not there."""


class Task:
    """It covers one partition, or with a scope of "topic" all of them."""

    def __init__(
        self,
        subscription: Subscription,
        folder: Folder,
        scope: Scope,
        partitions: list[int],
        commits: Mapping[int, Commit],
        start: Callable[[HandlerState | None], Processor],
    ) -> None:
        self._subscription, self._scope, self.lead = subscription, scope, partitions[0]
        self._app = zlib.crc32(folder.app_id.encode())
        self._single = Store(folder, subscription.topic, subscription.name)
        self._shelf = Shelf(self._single.home().child(str(self.lead) if self._is_one else "all"))
        self.path = self._shelf.path
        own = {partition: commits[partition] for partition in partitions if partition in commits}
        self.committed = own.get(self.lead)
        stored = self._find({commit.note for commit in own.values()})
        with checkpoint.going_on(subscription, self.path):
            self.position = checkpoint.position_as(stored.position if stored else {}, Ends)
            self.processor = start(stored and stored.handler)
        if self._is_one:
            self.position = {p: offset for p, offset in self.position.items() if p == self.lead}
        for partition in self.position.keys() - partitions:
            why = ChangedError(f"the topic no longer has partition {partition}")
            raise checkpoint.unusable(subscription, self.path, why)
        offsets = {partition: commit.offset for partition, commit in own.items()}
        if not (stored and stored.handler.is_needed):
            self.position |= offsets
        elif offsets and offsets != self.position:
            _log.warning("%s goes on from its checkpoint, not its group's offsets", subscription)
        self.undelivered: dict[str, Undelivered] = {}
        if stored and self.lead == 0:
            self.undelivered = stored.undelivered
        self.is_finished = False
        self._saved = (offsets, 0) if self._is_named else None
        self._note: Note | None = None  # of the last file that this task wrote
        self._filed_at, self._filed = 0.0, (self.position, self.processor.types)

    @property
    def _is_one(self) -> bool:
        return self._scope == "partition"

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
        is_single = False
        if self.committed and (name := self.committed.note.checkpoint):
            self.path, data = f"{self._shelf.path}/{name}", self._shelf.read(name)
        elif (data := self._shelf.oldest()) is None:  # as when the group's offsets have expired
            data, is_single = self._single.load(), True  # which earlier versions kept
        if data is None:
            if any(note.has_state for note in notes):
                raise MissingStateError(
                    f"{self._subscription} has committed offsets, but their checkpoint is missing "
                    f"from {self._shelf.path}. Give every worker the same shared state_dir, with "
                    f"the latest state in it, {START_OVER}"
                )
            return None
        self.path = self._single.path if is_single else self.path
        with checkpoint.going_on(self._subscription, self.path):
            stored = checkpoint.decode(data, KafkaTransport.name)
        if is_single and self._is_one and stored.handler.is_needed:
            raise self._other_scope()
        return stored

    def _other_scope(self) -> TurbineError:
        was, now = ("the whole topic", "each partition")[:: 1 if self._is_one else -1]
        why = (
            f"state was kept for {was}, and this code needs it for {now}; it is split "
            "if there is a partition_key, or the handler takes no state"
        )
        return checkpoint.unusable(self._subscription, self._single.home().path, ChangedError(why))

    def has_news(self, *, is_last: bool) -> bool:
        is_unfiled = is_last and self._filed[0] != self.position
        return is_unfiled or self._saved != (self.position, self.processor.closings)

    def prepare(self, first_partitions: int, *, is_last: bool) -> dict[int, Commit]:
        """Write a checkpoint, and return the commit that would make it count."""
        is_fresh = time.monotonic() < self._filed_at + _STATELESS_SECONDS
        is_same = self.processor.is_stateless and self._filed[1] == self.processor.types
        if self._note is None or is_last or not (is_fresh and is_same):
            state = self.processor.store()
            data = checkpoint.encode(Checkpoint(KafkaTransport.name, self.position, state, {}))
            name = self._shelf.add(data)
            self._note = Note(self._scope, name, state.is_needed, first_partitions, self._app)
            self._filed_at, self._filed = time.monotonic(), (self.position, self.processor.types)
        return {partition: Commit(at, self._note) for partition, at in self.position.items()}

    def confirm(self, commits: Mapping[int, Commit]) -> None:
        """What was prepared has been committed, so nothing earlier is needed."""
        before, self.committed = self.committed, commits[self.lead]
        name = self.committed.note.checkpoint
        if name and not (before and before.note.checkpoint == name):
            self._shelf.clear_up_to(name)
        if self._saved is None and not self._is_one:
            self._single.remove()
        self._saved = self.position, self.processor.closings

    def move_to(self, offsets: Ends) -> None:
        self.position = {partition: offsets[partition] for partition in self.processor.partitions}
