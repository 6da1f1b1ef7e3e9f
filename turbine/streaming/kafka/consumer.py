"""The consumer for a Kafka topic, which is one worker of a consumer group."""

import contextlib
import logging
import time
from collections.abc import Mapping
from concurrent.futures import wait

from turbine.dtypes import DType
from turbine.errors import TurbineError
from turbine.streaming.checkpoints import checkpoint
from turbine.streaming.checkpoints.checkpoint import HandlerState, Undelivered
from turbine.streaming.checkpoints.store import DiscardedError, group_folder
from turbine.streaming.consumer import SECONDS_BETWEEN_PROBES, Consumer, ConsumerContext
from turbine.streaming.kafka.batch_size import BatchSizer
from turbine.streaming.kafka.clients import UnreachableError
from turbine.streaming.kafka.group import Commit, GroupMember, Scope
from turbine.streaming.kafka.output import Transactions
from turbine.streaming.kafka.source import KafkaSource, TopicReplacedError
from turbine.streaming.kafka.task import MissingStateError, Task, checkpoints_of
from turbine.streaming.kafka.topics import KafkaTransport
from turbine.streaming.key_owners import SharedKeyOwners
from turbine.streaming.messages import Messages
from turbine.streaming.output import Output
from turbine.streaming.processor import Processor
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import EndOffsets, TopicSource
from turbine.windowing.stored import IncompatibleStateError

_log = logging.getLogger("turbine")


class KafkaConsumer(Consumer):
    """Runs a `Task` for each partition that the group assigns, or one for the whole topic.

    It has a source only while it holds partitions, and commits only then.
    """

    def __init__(
        self, subscription: Subscription, transport: KafkaTransport, context: ConsumerContext
    ) -> None:
        self._transport, self._context = transport, context
        folder, cleanup = context.folder, context.cleanup
        group = f"{folder.app_id}.{subscription.topic}.{subscription.name}"
        self._transactions: Transactions | None = None
        if subscription.processing_guarantee == "exactly_once":
            self._transactions = Transactions(transport.clients, group, transport.stopping)
            cleanup.callback(self._transactions.discard)
        output = Output(
            subscription, (self._transactions or transport).sink, folder, context.origin
        )
        super().__init__(subscription, output, context.counts)
        self._owners: SharedKeyOwners | None = None
        if subscription.partition_key is not None:
            home = group_folder(folder, subscription.topic, subscription.name)
            self._owners = SharedKeyOwners(subscription.partition_key, home.child("keys"))

        # Make a handler now, so that its mistakes show even on a standby worker.
        first = Processor(subscription, None, output, context.counts, context.backoff)
        first.close()
        self._spare_handler = first.handler  # the instance that the next task will use
        is_split = first.is_stateless or subscription.partition_key is not None
        self._scope: Scope = "partition" if is_split else "topic"

        self._tasks: dict[int, Task] = {}  # by partition
        self._source: KafkaSource | None = None
        self._has_acquired = False  # whether the tasks match the partitions that the group granted
        self._saving: list[Task] = []  # the tasks in the checkpoint that is being taken
        self._commits: dict[int, Commit] = {}  # the offsets that will commit that checkpoint
        self._types: DType | None = None  # the latest inferred types, for new tasks to start from
        self._asked_at = 0.0  # when the group was last sent a request
        self._sizer = BatchSizer(subscription, transport.clients.config)
        partitions = transport.find_partitions(subscription.topic)
        self._initial_partitions = len(partitions)
        # The partitions whose commits have not yet been checked to belong to this app.
        self._unchecked = set() if context.has_own_id else set(partitions)
        self._member = GroupMember(
            transport.clients, subscription.topic, group, self._release_partitions
        )
        cleanup.callback(self._leave)

    @property
    def _reading(self) -> tuple[TopicSource | None, Mapping[int, Processor]]:
        return self._source, {p: task.processor for p, task in list(self._tasks.items())}

    def step(self, *, may_read: bool) -> bool:
        self._member.poll()
        self._transport.run_callbacks()
        if self._transactions:
            self._transactions.run_callbacks()
        has_read = False
        try:
            if not self._member.has_joined:
                self._check_group()
                self._member.join()
            if (
                not self._has_acquired
                and self._member.granted is not None
                and self._is_request_due()
            ):
                self._acquire_partitions(self._member.granted)
            elif self._unchecked and self._stop_at is None and self._is_request_due():
                self._check_group()
            if self._source:
                has_read = self._read(self._source, may_read=may_read)
            if self._stop_at is not None and self._has_acquired:
                self._finish_if_done(self._stop_at)
        except UnreachableError as error:
            self._report_outage(error)
        except TopicReplacedError:
            self._release_partitions(can_commit=True)  # the next source will report the gap
        self._report(self._source)
        return has_read

    def keep_alive(self) -> None:
        self._member.keep_alive()

    def _check_group(self) -> None:
        """With the default id, refuse a group whose checkpoints are in another state folder."""
        for partition, (_, metadata) in self._member.committed(self._unchecked).items():
            self._unchecked.remove(partition)
            folder = self._context.folder
            if (
                metadata.scope
                and not checkpoints_of(self.subscription, folder, metadata.scope, partition).names()
            ):
                raise TurbineError(
                    f"the group {self._member.group!r} was made by an app whose state is not in "
                    f"{folder.path}, and sharing it would give each app only some of the messages. "
                    "Give this app an app_id of its own, or if it is a worker of the same app, "
                    f"Turbine(app_id={folder.app_id!r})"
                )

    def _is_request_due(self) -> bool:
        """Return whether enough time has passed to send the group another request."""
        if is_time := time.monotonic() >= self._asked_at + SECONDS_BETWEEN_PROBES:
            self._asked_at = time.monotonic()
        return is_time

    @property
    def _distinct_tasks(self) -> list[Task]:
        return list(dict.fromkeys(self._tasks.values()))

    def _read(self, source: KafkaSource, *, may_read: bool) -> bool:
        """Process the messages that have arrived, do the periodic work, and say if any came."""
        has_read = False
        if may_read:
            for messages in source.poll(self._sizer.batch_size):
                has_read = True
                self._feed(messages, self._backlog(source).get(messages.partition, 0))
        else:
            source.skip_turn()
        if self._stop_at is not None:
            behind = source.lag(self._stop_at)
            for task in self._distinct_tasks:
                if not task.is_finished and not any(map(behind.get, task.processor.partitions)):
                    self._finish(source, task.processor)
                    task.is_finished = True
        self._watch_ends(source, [t.processor for t in self._distinct_tasks if not t.is_finished])
        if self._is_checkpoint_due(self._context.interval_seconds):
            self._checkpoint_changes()
        if self._owners and self._owners.is_exchange_due(self._initial_partitions):
            self._owners.exchange(self._tasks)
        has_grown = len(self._ends.readable) > len(self._tasks)
        if self._scope == "topic" and self._stop_at is None and has_grown:
            self._release_partitions(can_commit=True)  # in order to acquire the new partitions too
        return has_read

    def _feed(self, messages: Messages, backlog: int) -> None:
        task = self._tasks[messages.partition]
        processor = task.processor
        processor.start_from(self._types)
        started = time.monotonic() - processor.waited_seconds
        try:
            processor.feed(messages, backlog)
        except IncompatibleStateError as error:
            raise checkpoint.cannot_restore(self.subscription, task.path, error) from None
        self._types = processor.types
        now = time.monotonic()
        seconds = min(now - processor.waited_seconds - started, now - self._member.kept_alive_at)
        self._sizer.adjust(messages, seconds)

    def _note_ends(self, ends: EndOffsets) -> None:
        super()._note_ends(ends)
        for task in self._distinct_tasks:
            task.processor.partition_count = len(ends.readable)
            # The windows wait for a partition from the time that it is added.
            if self._scope == "topic":
                task.processor.partitions = list(ends.readable)
                task.processor.know_partitions_until(ends.asked_at)

    def _report_outage(self, problem: BaseException) -> None:
        if isinstance(problem, TopicReplacedError):
            raise problem
        super()._report_outage(problem)

    # Rebalances

    def _acquire_partitions(self, granted: list[int]) -> None:
        """Restore the granted partitions from their committed checkpoints, and start reading.

        A task that is still in memory is kept, unless another worker has committed since.
        """
        everything = sorted({*self._transport.find_partitions(self.subscription.topic), *granted})
        # A *share* is the list of partitions that one task covers.
        shares = [[partition] for partition in granted]
        if self._scope == "topic":
            shares = [everything] if 0 in granted else []
        if self._transactions:
            self._transactions.connect()
        self._check_group()
        commits = self._member.committed(everything) if shares else {}
        counted = [
            commit.metadata.first_partitions or max(commits) + 1 for commit in commits.values()
        ]
        self._initial_partitions = min(counted, default=len(everything))
        first_of_each = [share[0] for share in shares]
        self._drop([t for t in self._distinct_tasks if t.first_partition not in first_of_each])
        self._drop(
            [
                t
                for t in self._distinct_tasks
                if commits.get(t.first_partition) not in (t.committed, None)
            ]
        )
        try:
            for share in shares:
                self._restore(share, commits)
        except MissingStateError:
            if self._member.committed(everything) == commits:
                raise
            return  # this worker was delayed, and its successor has deleted that checkpoint
        if shares:
            self._open_source()
        self._has_acquired, self._asked_at = True, 0.0
        held = f"reads partitions {sorted(self._tasks)}" if shares else "stands by"
        _log.info("%s %s", self.subscription, held)
        # Commit before there is any output, so that the oldest file is always a committed one.
        if not self._checkpoint_changes():
            self._pause()
            self._asked_at = time.monotonic()

    def _restore(self, share: list[int], commits: Mapping[int, Commit]) -> None:
        """Get or restore the task that covers the partitions in `share`."""
        task = self._tasks.get(share[0]) or Task(
            self.subscription, self._context.folder, self._scope, share[0], commits, self._start
        )
        for partition in task.positions.keys() - share:
            self._on_gap(
                f"the topic {self.subscription.topic!r} no longer has partition {partition}"
            )
        task.processor.partitions = share
        self._tasks = {p: each for p, each in self._tasks.items() if each is not task}
        self._tasks |= dict.fromkeys(share, task)

    def _start(self, stored: HandlerState | None) -> Processor:
        """Make a task's processor. Tasks share a handler instance only if it takes no state."""
        processor = Processor(
            self.subscription,
            stored,
            self._output,
            self._counts,
            self._context.backoff,
            self._spare_handler,
            self._owners,
        )
        self._spare_handler = processor.handler if processor.is_stateless else None
        return processor

    def _open_source(self) -> None:
        if self._owners:
            self._owners.exchange(())
        self._source = KafkaSource(
            self._transport,
            self.subscription,
            self._member.group,
            {partition: task.positions.get(partition) for partition, task in self._tasks.items()},
            self._initial_partitions,
            self._on_gap,
            lambda partition: self._tasks[partition].processor.event_time(partition),
        )
        self._probe = None
        self._note_ends(self._source.ends)
        if self._stop_at is not None:
            self._source.stop_at(self._stop_at)

    def _release_partitions(self, can_commit: bool) -> None:
        """Stop reading, after a last checkpoint if the group still allows a commit."""
        is_saved = can_commit and self._checkpoint_changes(is_last=True)
        self._pause()
        if self._transactions and not is_saved:
            self._roll_back(self._transactions)

    def _pause(self) -> None:
        """Close the source, and keep the tasks in case the same partitions are granted again."""
        self._has_acquired = False
        if self._source:
            self._note_positions(self._source)
            self._source.close()
            self._source = None

    def _roll_back(self, transactions: Transactions) -> None:
        """Discard uncommitted output, and the tasks whose state has moved past the commit."""
        self._pause()
        transactions.discard()
        self._drop(self._distinct_tasks)

    def _drop(self, tasks: list[Task]) -> None:
        self._tasks = {p: task for p, task in self._tasks.items() if task not in tasks}
        for task in tasks:
            task.processor.close()

    def _note_positions(self, source: KafkaSource) -> None:
        for task in self._distinct_tasks:
            task.positions = {p: at for p, at in source.positions.items() if self._tasks[p] is task}

    def _checkpoint_changes(self, *, is_last: bool = False) -> bool:
        """Checkpoint the tasks that have changed, and return whether all work is committed."""
        if self._source is None:
            return not self._tasks
        self._note_positions(self._source)
        if self._owners and is_last:
            self._owners.publish(self._tasks)
        self._saving = [t for t in self._distinct_tasks if t.has_changes(is_last=is_last)]
        if self._saving and not self._checkpoint(is_last=is_last):
            return False
        for task in self._distinct_tasks:
            task.remove_spare_file(is_last=is_last)
        return True

    # The steps of `Consumer._checkpoint`

    def _secure_output(self, appends: contextlib.ExitStack) -> dict[str, Undelivered]:
        for sink in self._output.sinks.values():
            sink.flush()
        return {}

    def _write_checkpoint(self, undelivered: dict[str, Undelivered], *, is_last: bool) -> bool:
        writers = self._transport.checkpoint_writers
        writes = [
            writers.submit(task.write, task.encode(is_last=is_last), self._initial_partitions)
            for task in self._saving
        ]
        wait(writes)
        try:
            self._commits = {p: commit for write in writes for p, commit in write.result().items()}
        except DiscardedError:  # a successor has taken over, and removed the temporary file
            return False
        return True

    def _commit(self) -> bool:
        if self._transactions:
            offsets = self._member.as_offsets(self._commits)
            return self._transactions.commit(offsets, self._member.generation)
        return self._member.commit(self._commits)

    def _end_checkpoint(self, is_committed: bool) -> None:
        tasks, self._saving = self._saving, []
        if is_committed:
            for task in tasks:
                task.confirm(self._commits)
        elif self._transactions:
            self._roll_back(self._transactions)

    def _checkpoint_on_close(self) -> None:
        self._checkpoint_changes(is_last=True)

    # Finishing

    def stop_at_end(self, *, is_fed: bool) -> None:
        if self._stop_at is None:
            # A transaction's markers are written a moment after its commit has returned.
            try:
                ends = self._transport.find_ends(self.subscription.topic)
            except UnreachableError as error:
                self._report_outage(error)
                return
            self._stop_at = ends.written if is_fed else ends.readable
            if self._source:
                self._source.stop_at(self._stop_at)

    def _finish_if_done(self, last: Mapping[int, int]) -> None:
        """Finish if the whole group has committed up to `last`.

        A worker that left sooner could not take over from another that then failed.
        """
        if not all(task.is_finished for task in self._distinct_tasks):
            return
        others = [p for p, end in last.items() if end and p not in self._tasks]
        if not self._is_request_due() or not self._checkpoint_changes(is_last=True):
            return
        self._check_group()
        commits = self._member.committed(others)
        if all(p in commits and commits[p].offset >= last[p] for p in others):
            if self._owners:
                self._owners.exchange(self._tasks)
            self.is_finished = True
            self._leave()

    def _leave(self) -> None:
        self._member.leave()
        self._pause()
        self._drop(self._distinct_tasks)
