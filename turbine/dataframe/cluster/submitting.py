"""Turning a plan into tasks.

Shares of the input go separately through the stages that take a row at a time. At a stage that
needs all the rows, their parts are merged in a tree that keeps their order. What follows runs in
the tree's root, until a user's function makes it worth cutting the rows into shares again.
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
from turbine.dataframe.plan import Plan
from turbine.dataframe.sources import Piece
from turbine.dataframe.stages import Head, Reduce
from turbine.errors import ExpressionError

_SHARES_PER_THREAD = 4  # so that threads end together, though they differ in speed
_MOST_BYTES_SENT = 8 << 20  # in one share; Dask warns of a task that is much larger
_MERGED_AT_ONCE = 8


def run(plan: Plan, client: Any) -> Generator[Piece, None, None]:
    if not all(hasattr(client, name) for name in ("submit", "nthreads")):
        raise ExpressionError(f"client is a dask.distributed.Client, not {client!r}")
    _ = plan.schemas  # a mistake in the plan needs no worker to find it
    try:
        with contextlib.closing(_Run(plan, client).pieces()) as pieces:
            yield from pieces
    except tasks.TaskFailedError as error:
        error.args[0].throw()


class _Run:
    """It holds only the futures that it still needs, so Dask frees or cancels all others."""

    def __init__(self, plan: Plan, client: Any) -> None:
        self._plan, self._stages, self._client = plan, plan.stages, client
        self._count = _SHARES_PER_THREAD * max(1, sum(client.nthreads().values()))
        try:
            self._job = cloudpickle.dumps((plan.opened.schema.names, plan.steps))
        except Exception as error:
            raise ExpressionError(
                f"cannot send the frame's functions to the workers: {error}; "
                "make files, locks and connections in open()"
            ) from error

    def pieces(self) -> Generator[Piece, None, None]:
        stages, opened, start = self._stages, self._plan.opened, 0
        shares: Iterable[Any] = (
            opened.split(self._count) if opened.split else self._sent(opened.pieces())
        )
        while True:
            at = next((n for n in range(start, len(stages)) if not stages[n].is_rowwise), None)
            if at is None:
                yield from self._in_order(shares, range(start, len(stages)))
                return
            if isinstance(stages[at], Head):
                first = stages[at].run(self._in_order(shares, range(start, at + 1)))
                if at + 1 == len(stages):
                    yield from first
                    return
                shares, start = self._sent(first), at + 1
                continue
            stop = next((n for n in range(at + 1, len(stages)) if self._spreads(n)), len(stages))
            count = 1 if stop == len(stages) else self._count
            parts = self._merged(list(shares), range(start, at + 1))
            root = self._submit(tasks.finish, *parts, span=range(at, stop), shares=count)
            del parts, shares
            if stop == len(stages):
                yield from tasks.unpacked(root.result()[0])
                return
            shares = self._client.map(operator.getitem, [root] * count, range(count), pure=False)
            start = stop

    def _spreads(self, number: int) -> bool:
        stage = self._stages[number]
        return stage.is_rowwise and bool(stage.functions or stage.together)

    def _submit(self, task: Any, *args: Any, **options: Any) -> Any:
        return self._client.submit(task, *args, job=self._job, pure=False, **options)

    def _sent(self, pieces: Iterator[Piece]) -> Iterator[tasks.Share]:
        """Rows that only this process has. They go inside tasks, which outlive any worker."""
        for piece in pieces:
            least = self._count if isinstance(piece, pa.Table) else 1  # a batch is one of many
            count = max(least, piece.nbytes // _MOST_BYTES_SENT + 1)
            size = len(piece) // count + 1
            for start in range(0, len(piece) or 1, size):
                yield tasks.packed([piece[start : start + size]])

    def _in_order(self, shares: Iterable[Any], span: range) -> Iterator[Piece]:
        """The results of the shares, with few enough under way that a slow reader holds them up."""
        futures = (self._submit(tasks.work, share, span=span) for share in shares)
        pending = collections.deque(itertools.islice(futures, self._count))
        before = np.zeros(len(self._stages), np.int64)
        while pending:
            part = pending.popleft().result()
            if part.value is not None:  # a limit may be met before the row that failed
                yield from tasks.unpacked(part.value)
            if part.failure:
                raise tasks.TaskFailedError(part.failure.after(before))
            before += part.rows
            pending.extend(itertools.islice(futures, 1))

    def _merged(self, shares: list[Any], span: range) -> list[Any]:
        """A few parts that stand for all the shares, in their order."""
        last = self._stages[span[-1]]
        if isinstance(last, Reduce) and not last.can_merge:  # so one state visits each in turn
            part = None
            for share in shares:
                part = self._submit(tasks.work, share, part, span=span)
            return [part]
        parts: list[Any] = self._client.map(
            tasks.work, shares, job=self._job, span=span, pure=False
        )
        while len(parts) > _MERGED_AT_ONCE:
            parts = [
                self._submit(
                    tasks.merge, *parts[n : n + _MERGED_AT_ONCE], at=span[-1], is_first=not n
                )
                for n in range(0, len(parts), _MERGED_AT_ONCE)
            ]
        return parts
