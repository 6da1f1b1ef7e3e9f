"""What workers run. No task changes its arguments, so Dask may run any of them again."""

import contextlib
import itertools
import pickle
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import cloudpickle
import numpy as np
import pyarrow as pa

from turbine.dataframe.fusion import fuse
from turbine.dataframe.partitions import numbering_by
from turbine.dataframe.plan import through
from turbine.dataframe.sorting import Order
from turbine.dataframe.sources import Piece
from turbine.dataframe.stages import Head, Reduce, Stage, joined
from turbine.errors import ComputeError
from turbine.runtime.group_state import Numbers
from turbine.runtime.inputs import batches_of

# Consecutive rows: as Arrow's stream format, or as a way to read them.
Share: TypeAlias = pa.Buffer | Callable[[], Iterable[Piece]]

_latest = threading.local()  # so that threads share no instance of a user's function


def _stages(job: bytes) -> list[Stage]:
    if getattr(_latest, "job", None) != job:
        _latest.stages, _latest.job = fuse(*pickle.loads(job), is_stream=False), job
    stages: list[Stage] = _latest.stages
    return stages


def packed(pieces: Sequence[Piece]) -> pa.Buffer:
    """Unlike a pickle, this holds no more of a slice's buffers than the slice uses."""
    table, sink = joined(pieces), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpacked(share: Share) -> Iterator[Piece]:
    return iter(share() if callable(share) else [pa.ipc.open_stream(share).read_all()])


class Failure(NamedTuple):
    """An exception with its cause, which pickling would drop, and the stage that raised it."""

    error: BaseException
    cause: BaseException | None
    stage: int | None = None

    @classmethod
    def of(cls, error: BaseException, stage: int | None = None) -> "Failure":
        return cls(_portable(error), error.__cause__ and _portable(error.__cause__), stage)

    def after(self, rows: Numbers) -> "Failure":
        """The same, where each stage has had so many rows before."""
        if self.stage is None or not isinstance(self.error, ComputeError):
            return self
        shifted = ComputeError(self.error.problem, self.error.row + int(rows[self.stage]))
        return self._replace(error=shifted)

    def throw(self) -> NoReturn:
        raise self.error from self.cause


def _portable(error: BaseException) -> BaseException:
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not type(error).__module__.startswith("turbine."):
        copy.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    return copy


class TaskFailedError(Exception):
    """Its argument is the `Failure` that comes first in the input."""


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except TaskFailedError:
        raise
    except Exception as error:
        raise TaskFailedError(Failure.of(error)) from None


class Part(NamedTuple):
    """What came of consecutive rows. A failure waits here until no earlier one can turn up."""

    value: Any  # packed rows, or an aggregator's state
    rows: Any  # that each stage was given
    failure: Failure | None = None


def work(share: Share, earlier: Part | None = None, *, job: bytes, span: range) -> Part:
    """Take a share through some stages. If the last needs all the rows, do what can be done now.

    An aggregation goes on from an `earlier` part, if there is one.
    """
    stages = _stages(job)
    rows, running, results = np.zeros(len(stages), np.int64), [], []
    if earlier and earlier.failure:
        raise TaskFailedError(earlier.failure)

    def step(number: int) -> Callable[[Iterator[Piece]], Iterator[Any]]:
        def counted(pieces: Iterator[Piece]) -> Iterator[Piece]:
            for piece in pieces:
                rows[number] += len(piece)
                yield piece

        def run(pieces: Iterator[Piece]) -> Iterator[Any]:
            try:
                yield from _partly(stages[number], counted(pieces), earlier)
            except Exception:
                running.append(number)  # the first is the one that raised
                raise

        return run

    failure, before = None, earlier.rows if earlier else np.zeros_like(rows)
    try:
        functions = [function for number in span for function in stages[number].functions]
        for result in through(lambda: unpacked(share), map(step, span), functions):
            results.append(result)
    except Exception as error:
        failure = Failure.of(error, *running[:1]).after(before)
    is_state = bool(span) and isinstance(stages[span[-1]], Reduce)
    value = (results[0] if is_state else packed(results)) if results else None
    return Part(value, before + rows, failure)


def _partly(stage: Stage, pieces: Iterator[Piece], earlier: Part | None) -> Iterator[Any]:
    if isinstance(stage, Reduce):
        return iter([stage.partial([earlier.value] if earlier else [], pieces)])
    is_limit = isinstance(stage, Head) or (isinstance(stage, Order) and stage.limit is not None)
    return stage.run(pieces) if stage.is_rowwise or is_limit else pieces


def _first_failure(parts: Sequence[Part]) -> Failure | None:
    before = np.zeros_like(parts[0].rows)
    for part in parts:
        if part.failure:
            return part.failure.after(before)
        before += part.rows
    return None


def merge(*parts: Part, job: bytes, at: int, is_first: bool) -> Part:
    """Neighbouring parts as one. If no rows come before them, a failure can end the run now."""
    stage, rows = _stages(job)[at], sum(part.rows for part in parts)
    if failure := _first_failure(parts):
        if is_first:
            raise TaskFailedError(failure)
        return Part(None, rows, failure)
    with _reporting():
        if isinstance(stage, Reduce):
            return Part(stage.partial([part.value for part in parts]), rows)
        return Part(packed(list(_partly(stage, _rows_of(parts), None))), rows)


def _rows_of(parts: Sequence[Part]) -> Iterator[Piece]:
    return (piece for part in parts for piece in unpacked(part.value))


def finish(*parts: Part, job: bytes, span: range, shares: int) -> list[pa.Buffer]:
    """Complete a stage that needs all the rows, run some more, and cut the result into shares."""
    if failure := _first_failure(parts):
        raise TaskFailedError(failure)
    stages = _stages(job)
    first, *rest = own = [stages[number] for number in span]
    runs, functions = [stage.run for stage in rest], [f for s in own for f in s.functions]
    with _reporting():
        if isinstance(first, Reduce):
            states = [part.value for part in parts]
            pieces = through(lambda: iter([first.result(states)]), runs, functions)
        else:
            pieces = through(lambda: _rows_of(parts), [first.run, *runs], functions)
        table = joined(list(pieces))
        cuts = np.arange(shares + 1) * len(table) // shares
        if span.stop < len(stages) and (keys := stages[span.stop].together):
            (batch,) = batches_of(table)  # which is sorted by the keys
            groups = numbering_by(keys).number(batch)
            cuts[:-1] = np.searchsorted(groups, groups[cuts[:-1]]) if len(groups) else 0
        return [packed([table[start:stop]]) for start, stop in itertools.pairwise(cuts.tolist())]
