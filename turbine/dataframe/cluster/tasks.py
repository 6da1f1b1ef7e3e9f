"""The tasks that workers run. No task changes its arguments, so Dask may run any of them again.

Each takes the `job`, which has a pickled chain of operators. A `span` is a range of positions in
that chain, and `at` is one position. `moment` is the run's value of `now`.
"""

import contextlib
import itertools
import pickle
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeAlias

import cloudpickle
import numpy as np
import pyarrow as pa

from turbine.errors import ComputeError, ExpressionError
from turbine.functions.times import now
from turbine.operators.aggregate import AggregateOperator, numbering_by
from turbine.operators.base import Operator, drive
from turbine.operators.limit import KeepFirstOperator, KeepLastOperator, LimitOperator
from turbine.operators.pieces import Piece, concat_pieces
from turbine.operators.sort import SortOperator
from turbine.operators.spilling.sizes import deserialize, serialize
from turbine.runtime.group_state import Numbers
from turbine.runtime.inputs import batches_of
from turbine.runtime.merging import Snapshot
from turbine.runtime.numbered import NumberedAggregator
from turbine.udfs.declaration import Declaration, Lease

# Some consecutive rows, serialized in Arrow's stream format or as a function that reads them.
Split: TypeAlias = pa.Buffer | Callable[[], Iterable[Piece]]

_last_job = threading.local()  # each thread's last plan, so that threads share no UDF instance


@dataclass
class Job:
    """Pickled operators, and the right input of each broadcast join, by its position among them."""

    code: bytes
    broadcasts: Mapping[int, Sequence[pa.Buffer]]


class StoredSplit(NamedTuple):
    """Serialized rows that a worker holds."""

    future: Any
    rows: int
    size: int  # in bytes


@dataclass
class FailedSplit:
    """Stands for the rest of an input that failed. A limit may end the run before it."""

    failure: "WorkerFailure"


def pickled(operators: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(operators))
    except Exception as error:
        raise ExpressionError(
            f"cannot send the frame's functions to the workers: {error}; "
            "make files, locks and connections in open()"
        ) from error


def _stages(job: Job) -> list[Operator]:
    """Return the operators of a job, reusing those of this thread's last job."""
    if getattr(_last_job, "job", None) != job:
        _last_job.stages, _last_job.job = pickle.loads(job.code), job
        for position, rows in job.broadcasts.items():
            _last_job.stages[position].right = rows
    stages: list[Operator] = _last_job.stages
    return stages


def _run_chain(
    read: Callable[[], Iterator[Piece]],
    runs: Iterable[Callable[[Iterator[Piece]], Iterator[Any]]],
    functions: Iterable[Declaration],
    moment: int,
) -> Iterator[Any]:
    """Pass a reader's rows through some stages, keeping users' functions open meanwhile."""
    with contextlib.ExitStack() as running:
        running.enter_context(contextlib.closing(Lease(functions))).hold()
        pieces = read()
        for run in runs:
            pieces = running.enter_context(contextlib.closing(run(pieces)))  # type: ignore[type-var]
        yield from now.pinning(pieces, lambda: moment)


def run_whole(stage: Operator) -> Callable[[Iterable[Piece]], Iterator[Piece]]:
    return lambda pieces: drive(stage, lambda: pieces)


def _aggregated(
    stage: AggregateOperator,
    states: Iterable[Snapshot],
    pieces: Iterable[Piece],
    read: Callable[[NumberedAggregator], Any],
) -> Any:
    """Merge some partial states, add some more rows, and read the totals."""
    with contextlib.closing(stage.open()) as running:
        for state in states:
            running.totals.add_snapshot(state)
        for piece in pieces:
            running.push(piece)
        return read(running.totals)


def read_split(split: Split) -> Iterator[Piece]:
    return iter(split() if callable(split) else [deserialize(split)])


class WorkerFailure(NamedTuple):
    """An exception with its cause, which pickling would drop, and the stage that raised it."""

    error: BaseException
    cause: BaseException | None
    stage: int | None = None

    @classmethod
    def of(cls, error: BaseException, stage: int | None = None) -> "WorkerFailure":
        return cls(_picklable(error), error.__cause__ and _picklable(error.__cause__), stage)

    def after(self, rows: Numbers) -> "WorkerFailure":
        """Return this failure with its row number counted from an earlier point in the input.

        `rows` has, for each stage, the number of rows between that point and this split.
        """
        if self.stage is None or not isinstance(self.error, ComputeError):
            return self
        shifted = ComputeError(self.error.problem, self.error.row + int(rows[self.stage]))
        return self._replace(error=shifted)

    def throw(self) -> NoReturn:
        raise self.error from self.cause


def _picklable(error: BaseException) -> BaseException:
    """Return a copy of an exception that can be pickled, with a note of its traceback."""
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not type(error).__module__.startswith("turbine."):
        copy.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    return copy


class TaskFailedError(Exception):
    """A run failed. The argument is the `WorkerFailure` that comes first in the input."""


@contextlib.contextmanager
def _wrapping_errors() -> Iterator[None]:
    """Wrap any exception in a `TaskFailedError`, so that its cause reaches the client."""
    try:
        yield
    except TaskFailedError:
        raise
    except Exception as error:
        raise TaskFailedError(WorkerFailure.of(error)) from None


class PartialResult(NamedTuple):
    """The result of some consecutive rows, or their failure.

    A failure is not raised until all earlier rows have succeeded, so the user sees the first one.
    """

    value: Any  # serialized rows, or an aggregator's state
    rows: Any  # the number of rows that each stage was given
    failure: WorkerFailure | None = None


def work(
    split: Split | FailedSplit,
    earlier: PartialResult | None = None,
    *,
    job: Job,
    span: range,
    moment: int,
) -> PartialResult:
    """Run a split through some stages. If the last needs all the rows, do its partial work.

    An aggregation continues from an `earlier` result, if there is one.
    """
    stages = _stages(job)
    rows, failed_stages, results = np.zeros(len(stages), np.int64), [], []
    if earlier and earlier.failure:
        raise TaskFailedError(earlier.failure)
    if isinstance(split, FailedSplit):
        return PartialResult(None, rows, split.failure._replace(stage=None))

    def step(number: int) -> Callable[[Iterator[Piece]], Iterator[Any]]:
        def count_input(pieces: Iterator[Piece]) -> Iterator[Piece]:
            for piece in pieces:
                rows[number] += len(piece)
                yield piece

        def run(pieces: Iterator[Piece]) -> Iterator[Any]:
            try:
                yield from _run_partially(stages[number], count_input(pieces), earlier)
            except Exception:
                failed_stages.append(number)  # the first stage listed is the one that raised
                raise

        return run

    failure, before = None, earlier.rows if earlier else np.zeros_like(rows)
    try:
        functions = [function for number in span for function in stages[number].functions]
        for result in _run_chain(lambda: read_split(split), map(step, span), functions, moment):
            results.append(result)
    except Exception as error:
        failure = WorkerFailure.of(error, *failed_stages[:1]).after(before)
    is_state = bool(span) and isinstance(stages[span[-1]], AggregateOperator)
    value = (results[0] if is_state else serialize(results)) if results else None
    return PartialResult(value, before + rows, failure)


def _run_partially(
    stage: Operator, pieces: Iterator[Piece], earlier: PartialResult | None
) -> Iterator[Any]:
    """Do as much of a stage as can be done with only some of the rows."""
    if isinstance(stage, AggregateOperator):
        states = [earlier.value] if earlier else []
        return iter([_aggregated(stage, states, pieces, NumberedAggregator.snapshot)])
    if isinstance(stage, LimitOperator):
        return run_whole(LimitOperator(stage.end))(pieces)
    if isinstance(stage, KeepFirstOperator):
        return run_whole(stage.without_offset())(pieces)
    is_top_k = isinstance(stage, SortOperator) and stage.limit is not None
    can_repeat = is_top_k or isinstance(stage, KeepLastOperator)
    return run_whole(stage)(pieces) if stage.is_rowwise or can_repeat else pieces


def measured(part: PartialResult) -> PartialResult:
    """Replace a result's rows by their number and size, which is all that the client needs."""
    sizes = None if part.value is None else (len(deserialize(part.value)), part.value.size)
    return part._replace(value=sizes)


def _first_failure(parts: Sequence[PartialResult]) -> WorkerFailure | None:
    """Return the earliest failure, with its row counted from the start of the first part."""
    before = np.zeros_like(parts[0].rows)
    for part in parts:
        if part.failure:
            return part.failure.after(before)
        before += part.rows
    return None


def merge(*parts: PartialResult, job: Job, at: int, is_first: bool) -> PartialResult:
    """Merge neighbouring results for the stage at position `at`.

    With `is_first`, no rows come before them, so a failure among them ends the run at once.
    """
    stage, rows = _stages(job)[at], sum(part.rows for part in parts)
    if failure := _first_failure(parts):
        if is_first:
            raise TaskFailedError(failure)
        return PartialResult(None, rows, failure)
    with _wrapping_errors():
        if isinstance(stage, AggregateOperator):
            return PartialResult(
                _aggregated(stage, (part.value for part in parts), (), NumberedAggregator.snapshot),
                rows,
            )
        return PartialResult(serialize(list(_run_partially(stage, _rows_of(parts), None))), rows)


def _rows_of(parts: Sequence[PartialResult]) -> Iterator[Piece]:
    return (piece for part in parts for piece in read_split(part.value))


def finish(
    *parts: PartialResult, job: Job, span: range, splits: int, moment: int
) -> list[pa.Buffer]:
    """Complete a stage that needs all the rows, run the next ones, and split the result."""
    if failure := _first_failure(parts):
        raise TaskFailedError(failure)
    stages = _stages(job)
    first, *rest = own = [stages[number] for number in span]
    runs, functions = list(map(run_whole, rest)), [f for s in own for f in s.functions]
    with _wrapping_errors():
        if isinstance(first, AggregateOperator):
            states = [part.value for part in parts]
            pieces = _run_chain(
                lambda: iter([_aggregated(first, states, (), NumberedAggregator.result)]),
                runs,
                functions,
                moment,
            )
        else:
            pieces = _run_chain(
                lambda: _rows_of(parts), [run_whole(first), *runs], functions, moment
            )
        table = concat_pieces(list(pieces))
        cuts = np.arange(splits + 1) * len(table) // splits
        if span.stop < len(stages) and (keys := stages[span.stop].colocate_by):
            (batch,) = batches_of(table)  # the table is sorted by the keys
            groups = numbering_by(keys).number(batch)
            cuts[:-1] = np.searchsorted(groups, groups[cuts[:-1]]) if len(groups) else 0
        return [serialize([table[start:stop]]) for start, stop in itertools.pairwise(cuts.tolist())]
