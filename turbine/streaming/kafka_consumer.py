"""A subscription on Kafka, as one worker of a consumer group."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Mapping

from turbine.dtypes import DType
from turbine.streaming import checkpoint
from turbine.streaming.checkpoint import HandlerState
from turbine.streaming.consumer import SECONDS_BETWEEN_PROBES, Consumer
from turbine.streaming.kafka import KafkaSource, KafkaTransport
from turbine.streaming.kafka_clients import UnreachableError
from turbine.streaming.kafka_group import Commit, Member, Scope
from turbine.streaming.kafka_output import Transactions
from turbine.streaming.key_owners import SharedKeyOwners
from turbine.streaming.output import Output
from turbine.streaming.processor import Processor
from turbine.streaming.store import DiscardedError, Folder, Store
from turbine.streaming.subscription import Subscription
from turbine.streaming.task import MissingStateError, Task
from turbine.windowing.open_windows import ChangedError

_log = logging.getLogger("turbine")


class KafkaConsumer(Consumer):
    """It has a source only while it holds partitions, and commits only then."""

    def __init__(
        self,
        subscription: Subscription,
        transport: KafkaTransport,
        folder: Folder,
        counts: Counter[str],
        interval_seconds: float,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._transport, self._folder, self._interval = transport, folder, interval_seconds
        group = f"{folder.app_id}.{subscription.topic}.{subscription.name}"
        self._transactions: Transactions | None = None
        if subscription.processing_guarantee == "exactly_once":
            self._transactions = Transactions(transport.clients, group, transport.stopping)
            cleanup.callback(self._transactions.discard)
        output = Output(subscription, (self._transactions or transport).sink, folder)
        super().__init__(subscription, output, counts)
        self._owners: SharedKeyOwners | None = None
        if subscription.partition_key is not None:
            home = Store(folder, subscription.topic, subscription.name).home()
            self._owners = SharedKeyOwners(subscription.partition_key, home.child("keys"))

        # A handler is made now, so that its mistakes show even on a worker that stands by.
        first = Processor(subscription, None, output, counts)
        first.close()
        self._spare_handler = first.handler
        is_split = first.is_stateless or subscription.partition_key is not None
        self._scope: Scope = "partition" if is_split else "topic"

        self._tasks: dict[int, Task] = {}  # by partition
        self._source: KafkaSource | None = None
        self._is_settled = False  # whether the tasks are those that the group has granted
        self._is_whole = True  # false for good once a checkpoint has raised
        self._types: DType | None = None
        self._asked_at = 0.0
        self._first_partitions = len(transport.find_partitions(subscription.topic))
        self._member = Member(transport.clients, subscription.topic, group, self._give_up)
        cleanup.callback(self._leave)

    def step(self) -> bool:
        self._member.poll()
        has_read = False
        try:
            if not self._is_settled and self._member.granted is not None and self._may_ask():
                self._take_up(self._member.granted)
            if self._source:
                has_read = self._read(self._source)
            if self._last is not None and self._is_settled:
                self._finish_if_done(self._last)
        except UnreachableError as error:
            self._wait_out(error)
        self._report(self._source)
        return has_read

    def _may_ask(self) -> bool:
        """Whether it is time to put a question to the group again."""
        if is_time := time.monotonic() >= self._asked_at + SECONDS_BETWEEN_PROBES:
            self._asked_at = time.monotonic()
        return is_time

    @property
    def _each_task(self) -> list[Task]:
        return list(dict.fromkeys(self._tasks.values()))

    def _read(self, source: KafkaSource) -> bool:
        has_read = False
        for messages in source.poll(self.subscription.batch_size):
            task, has_read = self._tasks[messages.partition], True
            task.processor.start_from(self._types)
            try:
                task.processor.feed(messages)
            except ChangedError as error:
                raise checkpoint.unusable(self.subscription, task.path, error) from None
            self._types = task.processor.types
        if self._last is not None:
            behind = source.lag(self._last)
            for task in self._each_task:
                if not task.is_finished and not any(map(behind.get, task.processor.partitions)):
                    task.processor.finish()
                    task.is_finished = True
        self._watch_ends(source, [t.processor for t in self._each_task if not t.is_finished])
        if self._is_checkpoint_due(self._interval):
            self._checkpoint()
        if self._owners and self._owners.is_exchange_due(self._first_partitions):
            self._owners.exchange(self._tasks)
        if self._scope == "topic" and self._last is None and len(self._ends) > len(self._tasks):
            self._give_up(can_commit=True)  # in order to take the new partitions too
        return has_read

    def _take_up(self, granted: list[int]) -> None:
        """Go on from the committed checkpoints. A task that nobody else has run stays as it is."""
        everything = sorted({*self._transport.find_partitions(self.subscription.topic), *granted})
        shares = [[partition] for partition in granted]
        if self._scope == "topic":
            shares = [everything] if 0 in granted else []
        if self._transactions:
            self._transactions.connect()
        commits = self._member.committed(everything) if shares else {}
        counted = [commit.note.first_partitions or max(commits) + 1 for commit in commits.values()]
        self._first_partitions = min(counted, default=len(everything))
        leads = [share[0] for share in shares]
        self._drop([t for t in self._each_task if t.lead not in leads])
        self._drop([t for t in self._each_task if t.committed != commits.get(t.lead)])
        try:
            for share in shares:
                self._restore(share, commits)
        except MissingStateError:
            if self._member.committed(everything) == commits:
                raise
            return  # this worker was held up, and its successor has cleared that checkpoint away
        if shares:
            self._open_source()
        self._is_settled, self._asked_at = True, 0.0
        held = f"reads partitions {sorted(self._tasks)}" if shares else "stands by"
        _log.info("%s %s", self.subscription, held)
        # Before any output, so that the oldest file is always one that was committed.
        if not self._checkpoint():
            self._pause()
            self._asked_at = time.monotonic()

    def _restore(self, share: list[int], commits: Mapping[int, Commit]) -> None:
        task = self._tasks.get(share[0]) or Task(
            self.subscription, self._folder, self._scope, share, commits, self._start
        )
        task.processor.partitions = share
        self._tasks |= dict.fromkeys(share, task)
        while task.undelivered:
            name, lines = task.undelivered.popitem()
            self._output.open(name).recover(lines)

    def _start(self, stored: HandlerState | None) -> Processor:
        """Each task has a handler of its own, unless the handler takes no state."""
        processor = Processor(
            self.subscription, stored, self._output, self._counts, self._spare_handler, self._owners
        )
        self._spare_handler = processor.handler if processor.is_stateless else None
        return processor

    def _open_source(self) -> None:
        if self._owners:
            self._owners.exchange(())
        stored = {p: offset for task in self._each_task for p, offset in task.position.items()}
        self._source = KafkaSource(
            self._transport,
            self.subscription.topic,
            self._member.group,
            {partition: stored.get(partition) for partition in self._tasks},
            self._first_partitions,
            is_whole=self._scope == "topic",
            keeps_headers=self.subscription.input_format == "avro",
        )
        self._probe, self._ends = None, {}
        if self._last is not None:
            self._source.stop_at(self._last)

    def _give_up(self, can_commit: bool) -> None:
        is_saved = can_commit and self._checkpoint(is_last=True)
        self._pause()
        if self._transactions and not is_saved:
            self._start_over(self._transactions)

    def _pause(self) -> None:
        self._is_settled, self._ends = False, {}
        if self._source:
            self._note_positions(self._source)
            self._source.close()
            self._source = None

    def _start_over(self, transactions: Transactions) -> None:
        """Output that was not committed is gone, so the state that made it has to go too."""
        self._pause()
        transactions.discard()
        self._drop(self._each_task)

    def _drop(self, tasks: list[Task]) -> None:
        self._tasks = {p: task for p, task in self._tasks.items() if task not in tasks}
        for task in tasks:
            task.processor.close()

    def _note_positions(self, source: KafkaSource) -> None:
        for task in self._each_task:
            task.move_to(source.position)

    def _checkpoint(self, *, is_last: bool = False) -> bool:
        """Returns whether all the work so far is committed."""
        if self._source is None:
            return not self._tasks
        self._note_positions(self._source)
        if self._owners and is_last:
            self._owners.publish(self._tasks)
        tasks = [task for task in self._each_task if task.has_news(is_last=is_last)]
        if not tasks:
            return True
        self._is_whole = False
        is_committed = self._commit(tasks, is_last=is_last)
        self._saved_at = time.monotonic()
        self._counts["checkpoints"] += is_committed
        if self._transactions and not is_committed:
            self._start_over(self._transactions)
        self._is_whole = True
        return is_committed

    def _commit(self, tasks: list[Task], *, is_last: bool) -> bool:
        for sink in self._output.sinks.values():
            sink.flush()
        started = time.monotonic()
        commits: dict[int, Commit] = {}
        try:
            for task in tasks:
                commits |= task.prepare(self._first_partitions, is_last=is_last)
        except DiscardedError:
            return False
        self._saving_seconds.append(time.monotonic() - started)
        if self._transactions:
            offsets = self._member.as_offsets(commits)
            is_committed = self._transactions.commit(offsets, self._member.generation)
        else:
            is_committed = self._member.commit(commits)
        for task in tasks if is_committed else ():
            task.confirm(commits)
        return is_committed

    def stop_at_end(self, *, is_fed: bool) -> None:
        if self._last is None:
            # A transaction's marks are written a moment after its commit has returned.
            self._last = self._transport.find_ends(self.subscription.topic, is_stable=not is_fed)
            if self._source:
                self._source.stop_at(self._last)

    def _finish_if_done(self, last: Mapping[int, int]) -> None:
        """The group must have got to the end, or a worker that then fails would leave work over."""
        if not all(task.is_finished for task in self._each_task):
            return
        others = [p for p, end in last.items() if end and p not in self._tasks]
        if not self._may_ask() or not self._checkpoint(is_last=True):
            return
        commits = self._member.committed(others) if others else {}
        if all(p in commits and commits[p].offset >= last[p] for p in others):
            if self._owners:
                self._owners.exchange(self._tasks)
            self.is_finished = True
            self._leave()

    def close(self, raised: type[BaseException] | None, *_: object) -> None:
        self._output.rejection_log.say(at_once=True)
        is_whole = self._is_whole and all(t.processor.is_consistent for t in self._each_task)
        if is_whole and issubclass(raised or Exception, Exception):
            self._checkpoint(is_last=True)

    def _leave(self) -> None:
        self._member.leave()
        self._pause()
        self._drop(self._each_task)
