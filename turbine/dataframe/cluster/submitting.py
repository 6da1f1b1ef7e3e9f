"""Turns a plan into Dask tasks.

The input is cut into *splits*, which go separately through the stages that take a row at a time. At
a stage that needs all the rows, their results are merged in a tree that keeps their order. Later
stages run in the tree's root, until a user's function makes it worth splitting the rows again.
"""

import collections
import contextlib
import itertools
import operator
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from turbine.dataframe.cluster import tasks
from turbine.errors import ExpressionError
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.base import Operator
from turbine.operators.limit import LimitOperator
from turbine.operators.pieces import Piece
from turbine.relational.execution import Execution
from turbine.relational.stages import Apply, Read, Run, Stage

_SPLITS_PER_THREAD = 4  # so that threads of different speeds finish together
_MAX_BYTES_SENT = 8 << 20  # in one split; Dask warns of a task that is much larger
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
    """A run in which each chain of operators that have one input is submitted to a cluster."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client

    def pieces(self, stage: Stage) -> Iterable[Piece]:
        chain: list[Operator] = []
        while isinstance(stage, Apply) and len(stage.inputs) == 1:
            chain.insert(0, stage.operator)
            (stage,) = stage.inputs
        if not chain and not isinstance(stage, Read):
            return super().pieces(stage)
        job = _ChainRun(chain, self._client, self.moment)
        if isinstance(stage, Read) and stage.opened.split:
            return job.pieces(stage.opened.split(job.split_count))
        return job.pieces(job.split_locally(super().pieces(stage)))


class _ChainRun:
    """One run of a chain. It holds only the futures it still needs, so Dask frees the others."""

    def __init__(self, stages: list[Operator], client: Any, moment: int) -> None:
        self._stages, self._client, self._moment = stages, client, moment
        self.split_count = _SPLITS_PER_THREAD * max(1, sum(client.nthreads().values()))
        try:
            self._job = cloudpickle.dumps(stages)
        except Exception as error:
            raise ExpressionError(
                f"cannot send the frame's functions to the workers: {error}; "
                "make files, locks and connections in open()"
            ) from error

    def pieces(self, splits: Iterable[Any]) -> Generator[Piece, None, None]:
        """Submit the stages, up to one that needs all the rows at a time, and yield the result."""
        stages, start = self._stages, 0
        while True:
            at = next((n for n in range(start, len(stages)) if not stages[n].is_rowwise), None)
            if at is None:
                yield from self._run_in_order(splits, range(start, len(stages)))
                return
            if isinstance(stages[at], LimitOperator):
                first = tasks.run_whole(stages[at])(
                    self._run_in_order(splits, range(start, at + 1))
                )
                if at + 1 == len(stages):
                    yield from first
                    return
                splits, start = self.split_locally(first), at + 1
                continue
            stop = next(
                (n for n in range(at + 1, len(stages)) if self._is_worth_splitting(n)), len(stages)
            )
            count = 1 if stop == len(stages) else self.split_count
            parts = self._run_and_merge(list(splits), range(start, at + 1))
            root = self._submit(
                tasks.finish, *parts, span=range(at, stop), splits=count, moment=self._moment
            )
            del parts, splits
            if stop == len(stages):
                yield from tasks.read_split(root.result()[0])
                return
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
            count = max(least, piece.nbytes // _MAX_BYTES_SENT + 1)
            size = len(piece) // count + 1
            for start in range(0, len(piece) or 1, size):
                yield tasks.serialize([piece[start : start + size]])

    def _run_in_order(self, splits: Iterable[Any], span: range) -> Iterator[Piece]:
        """Yield the splits' results in order.

        The number of tasks in flight is bounded, so a slow reader applies backpressure.
        """
        futures = (
            self._submit(tasks.work, split, span=span, moment=self._moment) for split in splits
        )
        pending = collections.deque(itertools.islice(futures, self.split_count))
        before = np.zeros(len(self._stages), np.int64)
        while pending:
            part = pending.popleft().result()
            # The rows come before the failure, because a limit may end the run among them.
            if part.value is not None:
                yield from tasks.read_split(part.value)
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
