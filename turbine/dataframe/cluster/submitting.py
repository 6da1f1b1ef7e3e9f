"""Turns a plan into Dask tasks.

The input is cut into *splits*, which go separately through the stages that take a row at a time. At
a stage that needs all the rows, their results are merged in a tree that keeps their order. Later
stages run in the tree's root, until a user's function makes it worth splitting the rows again.

A join with a small right input is one more stage of its left input's chain. Any other stage with
several inputs, or with many rows to partition, ends their chains and starts a new one.
"""

import collections
import contextlib
import itertools
import operator
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.dataframe.cluster import tasks
from turbine.dataframe.cluster.broadcast import BroadcastJoin
from turbine.dataframe.cluster.shuffling import run_shuffled
from turbine.errors import ExpressionError
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.base import Operator
from turbine.operators.limit import LimitOperator
from turbine.operators.pieces import Piece
from turbine.operators.spilling.partitioning import Partitioning
from turbine.operators.spilling.sizes import serialize, size_of
from turbine.operators.union import UnionOperator
from turbine.relational.execution import Execution
from turbine.relational.stages import Apply, Read, Run, Stage

_SPLITS_PER_THREAD = 4  # so that threads of different speeds finish together
_MAX_BYTES_SENT = 8 << 20  # in one split; Dask warns of a task that is much larger
_MAX_BYTES_UNSHUFFLED = 64 << 20  # of a join's right input, or of a window's input
_MERGED_AT_ONCE = 8  # the number of partial results that one task merges


def run(execution: Execution, client: Any) -> Generator[Piece, None, None]:
    """Run a plan on a Dask client's cluster, and yield the result's rows in order."""
    if not all(hasattr(client, name) for name in ("submit", "nthreads")):
        raise ExpressionError(f"client is a dask.distributed.Client, not {client!r}")
    _ = execution.schema  # raises here, without a worker, if the plan has a mistake
    try:
        with contextlib.closing(_ClusterRun(client).result(execution.root)) as pieces:
            yield from pieces
    except tasks.TaskFailedError as error:
        error.args[0].throw()


class _ClusterRun(Run):
    """A run in which each chain of operators is submitted to a cluster."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._split_count = _SPLITS_PER_THREAD * max(1, sum(client.nthreads().values()))
        self._shared: dict[Stage, list[tasks.StoredSplit]] = {}

    def pieces(self, stage: Stage) -> Iterable[Piece]:
        chain, splits = self._chain_to(stage)
        return chain.pieces(splits)

    def _stored(self, stage: Stage) -> Iterator[tasks.StoredSplit]:
        """Compute a stage's output in order, and leave it on the workers."""
        chain, splits = self._chain_to(stage)
        yield from chain.stored(splits)

    def _chain_to(self, stage: Stage) -> tuple["_ChainRun", Iterable[Any]]:
        """Return the longest chain that ends with a stage, and the splits of its input."""
        steps: list[Operator] = []
        broadcasts: dict[Operator, list[Any]] = {}
        splits: Iterable[Any] | None = None
        while splits is None and isinstance(stage, Apply):
            step = stage.operator
            if isinstance(step, UnionOperator):
                splits = _futures(each for part in stage.inputs for each in self._stored(part))
                continue
            if len(stage.inputs) > 1 or (step.holds_input and step.partition_keys):
                held = list(self._stored(stage.inputs[step.ports[0]]))
                is_small = sum(each.size for each in held) <= _MAX_BYTES_UNSHUFFLED
                if step.is_rowwise and (is_small or not step.partition_keys):
                    broadcasts[step := BroadcastJoin(step)] = list(_futures(held))
                elif is_small and len(stage.inputs) == 1:
                    splits = _futures(held)
                else:
                    splits = self._shuffled(stage, held)
                    continue
            steps.insert(0, step)
            stage = stage.inputs[0]
        rows = {steps.index(join): right for join, right in broadcasts.items()}
        job = self._client.submit(tasks.Job, tasks.pickled(steps), rows, pure=False)
        chain = _ChainRun(steps, job, self._client, self._split_count, self.moment)
        return chain, self._splits_of(stage, chain) if splits is None else splits

    def _splits_of(self, stage: Stage, chain: "_ChainRun") -> Iterable[Any]:
        if isinstance(stage, Read):
            split = stage.opened.split
            return split(self._split_count) if split else chain.split_locally(super().pieces(stage))
        if stage not in self._shared:
            self._shared[stage] = list(self._stored(stage.inputs[0]))
        return _futures(self._shared[stage])

    def _shuffled(self, stage: Apply, held: list[tasks.StoredSplit]) -> list[Any]:
        """Run a stage on hash partitions, given the input that it reads first."""
        left: list[tasks.StoredSplit] = []
        failure = None
        try:
            for split in self._stored(stage.inputs[0]) if len(stage.inputs) > 1 else ():
                left.append(split)
        except tasks.TaskFailedError as error:
            if not left:
                raise
            failure = tasks.FailedSplit(error.args[0])
        scheme = Partitioning(stage.operator, [each.schema for each in stage.inputs])
        inputs = [left, held] if left else [held]
        splits = run_shuffled(self._client, scheme, inputs, self._split_count, self.moment)
        return [*splits[: len(left)], failure] if failure else splits


def _futures(splits: Iterable[tasks.StoredSplit]) -> Iterator[Any]:
    """Yield stored splits as the input of a chain, which will meet any failure in its turn."""
    try:
        yield from (split.future for split in splits)
    except tasks.TaskFailedError as error:
        yield tasks.FailedSplit(error.args[0])


class _ChainRun:
    """One run of a chain. It holds only the futures it still needs, so Dask frees the others."""

    def __init__(
        self, stages: list[Operator], job: Any, client: Any, split_count: int, moment: int
    ) -> None:
        self._stages, self._job, self._client, self._moment = stages, job, client, moment
        self.split_count = split_count

    def pieces(self, splits: Iterable[Any]) -> Generator[Piece, None, None]:
        """Run the stages, and yield the result."""
        rest = self._run_barriers(splits, is_for_client=True)
        yield from self._rows_in_order(*rest) if isinstance(rest, tuple) else rest

    def stored(self, splits: Iterable[Any]) -> Iterator[tasks.StoredSplit]:
        """Run the stages, and yield the splits of the result as they are finished."""
        rest = self._run_barriers(splits, is_for_client=False)
        assert isinstance(rest, tuple)
        for future, sizes in self._run_in_order(*rest, summarise=tasks.measured):
            value = self._client.submit(operator.attrgetter("value"), future, pure=False)
            yield tasks.StoredSplit(value, *sizes)

    def _run_barriers(
        self, splits: Iterable[Any], *, is_for_client: bool
    ) -> tuple[Iterable[Any], range] | Iterator[Piece]:
        """Submit the stages up to the last that needs all the rows.

        Return the splits and the stages that remain, or the client's rows if they are ready.
        """
        stages, start = self._stages, 0
        while True:
            at = next((n for n in range(start, len(stages)) if not stages[n].is_rowwise), None)
            if at is None:
                return splits, range(start, len(stages))
            if isinstance(stages[at], LimitOperator):
                first = tasks.run_whole(stages[at])(
                    self._rows_in_order(splits, range(start, at + 1))
                )
                if is_for_client and at + 1 == len(stages):
                    return first
                splits, start = self.split_locally(first), at + 1
                continue
            stop = next(
                (n for n in range(at + 1, len(stages)) if self._is_worth_splitting(n)), len(stages)
            )
            is_last = is_for_client and stop == len(stages)
            count = 1 if is_last else self.split_count
            parts = self._run_and_merge(list(splits), range(start, at + 1))
            root = self._submit(
                tasks.finish, *parts, span=range(at, stop), splits=count, moment=self._moment
            )
            del parts, splits
            if is_last:
                return tasks.read_split(root.result()[0])
            splits = self._client.map(operator.getitem, [root] * count, range(count), pure=False)
            start = stop

    def _is_worth_splitting(self, number: int) -> bool:
        """Return whether a stage is worth splitting the rows again for."""
        stage = self._stages[number]
        return stage.is_rowwise and bool(stage.functions or stage.colocate_by)

    def _submit(self, task: Any, *args: Any, **options: Any) -> Any:
        return self._client.submit(task, *args, job=self._job, pure=False, **options)

    def split_locally(self, pieces: Iterable[Piece]) -> Iterator[tasks.Split]:
        """Split rows that only this process has. They are sent in tasks, which outlive a worker."""
        for piece in pieces:
            # A batch is already small, so it need not be split.
            least = self.split_count if isinstance(piece, pa.Table) else 1
            count = max(least, size_of(piece) // _MAX_BYTES_SENT + 1)
            size = len(piece) // count + 1
            for start in range(0, len(piece) or 1, size):
                yield serialize([piece[start : start + size]])

    def _rows_in_order(self, splits: Iterable[Any], span: range) -> Iterator[Piece]:
        for _, rows in self._run_in_order(splits, span):
            yield from tasks.read_split(rows)

    def _run_in_order(
        self, splits: Iterable[Any], span: range, summarise: Any = None
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each split's future in order, with its rows or what `summarise` leaves of them.

        The number of tasks in flight is bounded, so a slow reader applies backpressure.
        """

        def submit(split: Any) -> tuple[Any, Any]:
            done = self._submit(tasks.work, split, span=span, moment=self._moment)
            return done, self._client.submit(summarise, done, pure=False) if summarise else done

        futures = map(submit, splits)
        pending = collections.deque(itertools.islice(futures, self.split_count))
        before = np.zeros(len(self._stages), np.int64)
        while pending:
            future, fetched = pending.popleft()
            part = fetched.result()
            # The rows come before the failure, because a limit may end the run among them.
            if part.value is not None:
                yield future, part.value
            if part.failure:
                raise tasks.TaskFailedError(part.failure.after(before))
            before += part.rows
            pending.extend(itertools.islice(futures, 1))

    def _run_and_merge(self, splits: list[Any], span: range) -> list[Any]:
        """Run every split, and merge neighbouring results in a tree until only a few are left."""
        last = self._stages[span[-1]]
        # Without `merge`, one state has to be passed from each split to the next.
        if isinstance(last, AggregateOperator) and not last.totals.can_merge:
            part = None
            for split in splits:
                part = self._submit(tasks.work, split, part, span=span, moment=self._moment)
            return [part]
        parts: list[Any] = self._client.map(
            tasks.work, splits, job=self._job, span=span, moment=self._moment, pure=False
        )
        while len(parts) > _MERGED_AT_ONCE:
            parts = [
                self._submit(
                    tasks.merge, *parts[n : n + _MERGED_AT_ONCE], at=span[-1], is_first=not n
                )
                for n in range(0, len(parts), _MERGED_AT_ONCE)
            ]
        return parts
