"""The interface of operators, and the loop that pushes an input through one."""

import contextlib
import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import pyarrow as pa

from turbine.errors import ComputeError
from turbine.operators.pieces import Piece
from turbine.planner.explain import ExplainStage

OperatorState: TypeAlias = Mapping[str, pa.Table]


class PartitionKey(NamedTuple):
    """A column of each input. Rows that differ in it have no effect on each other's output."""

    names: Sequence[str]
    nulls_equal: bool = True  # if not, a row with a null has no effect on any other


class Operator:
    """One step of a query, which is pushed the rows of its inputs, and returns rows in turn.

    A planned operator holds only compiled code, so it can serve many runs. Each run calls `open`
    for a copy with state of its own. Inputs are numbered from 0, and that number is their *port*.

    Each input has at least one piece, which may be empty, and so does the output. That is how types
    reach the end of a query that has no rows. What one call returns must be read before the next.
    """

    title: str  # what `explain` calls it
    functions: Sequence[Any] = ()  # the users' functions that must be open while it runs
    ports: Sequence[int] = (0,)  # in the order in which inputs that have an end should be read
    is_rowwise = True  # whether parts of the input can go through it separately
    # When the input is split, rows that are equal in these columns must stay in one part.
    colocate_by: list[str] | None = None
    holds_input = False  # whether it keeps every row of the input that it reads first
    # With these keys, it can run on each hash partition of its inputs alone. Its output must be in
    # the order of the rows of its first `ordering_inputs` inputs.
    partition_keys: Sequence[PartitionKey] = ()
    ordering_inputs = 1
    is_done = False  # whether no further rows could change its output
    _earlier_rows = 0

    def schema(self, *given: pa.Schema) -> pa.Schema:
        """Return the schema of the output, given those of the inputs."""
        return given[0]

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        """Return the text under the title in `explain`. Here `stage` is a compiler stage."""
        return ""

    def carrying(self, names: Sequence[str]) -> Self:
        """Return the planned operator that also outputs one more column of each first input."""
        return self

    def open(self) -> Self:
        """Return a copy that has had no rows."""
        running = copy.copy(self)
        running._start()
        return running

    def _start(self) -> None:
        """Make the state of a copy that has just been opened."""

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        """Take the next rows of an input, and return the output that they settle."""
        raise NotImplementedError

    def advance(self, watermark_ms: int) -> Iterable[Piece]:
        """Learn that no input will have an earlier event time, and return what that settles."""
        return ()

    def finish(self, port: int = 0) -> Iterable[Piece]:
        """Learn that an input has ended, and return the output that was waiting for that."""
        return ()

    def snapshot(self) -> OperatorState:
        """Return all that it remembers of its inputs, as tables that no later call changes."""
        return {}

    def restore(self, state: OperatorState) -> None:
        """Continue from a snapshot. This must be the first call after `open`."""

    def close(self) -> None:
        """Release its state, whether or not its inputs have ended."""

    @contextlib.contextmanager
    def _numbering_rows(self, piece: Piece) -> Iterator[None]:
        """Make the row of an error in this piece count from the first piece."""
        try:
            yield
        except ComputeError as error:
            error.shift(self._earlier_rows)
            raise
        self._earlier_rows += len(piece)


def drive(
    planned: Operator, *inputs: Callable[[], Iterable[Piece]]
) -> Generator[Piece, None, None]:
    """Run an operator on whole inputs, reading no more of them than its reader needs."""
    with contextlib.closing(planned.open()) as operator:
        for port in operator.ports:
            with closing_if_possible(inputs[port]()) as pieces:
                for piece in pieces:
                    yield from operator.push(piece, port)
                    if operator.is_done:
                        return
            yield from operator.finish(port)


def closing_if_possible(pieces: Any) -> contextlib.AbstractContextManager[Iterable[Piece]]:
    return (contextlib.closing if hasattr(pieces, "close") else contextlib.nullcontext)(pieces)
