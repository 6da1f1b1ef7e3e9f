"""Runs an operator within a budget. If its rows fit, that is no different from `drive`."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from turbine.errors import TurbineError
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.base import Operator, closing_if_possible, drive
from turbine.operators.limit import KeepFirstOperator, KeepLastOperator
from turbine.operators.pieces import Piece, slices
from turbine.operators.sort import SortOperator
from turbine.operators.spilling.aggregating import aggregate_within
from turbine.operators.spilling.budget import Budget, Reservation
from turbine.operators.spilling.files import SpilledRows, SpillFile
from turbine.operators.spilling.merging import merge_runs
from turbine.operators.spilling.partitioned import run_partitioned
from turbine.operators.spilling.partitioning import Partitioning
from turbine.operators.spilling.sizes import cut, size_of, working_size

_SMALL_LIMIT = 1 << 16  # a sort that keeps no more rows than this holds about a batch
_BLOCKS_PER_PART = 8  # the size of the parts in which a piece that may not fit is taken


class Input(NamedTuple):
    read: Callable[[], Iterable[Piece]]
    schema: Callable[[], pa.Schema]
    is_stream: bool


def drive_within(budget: Budget, planned: Operator, inputs: Sequence[Input]) -> Iterator[Piece]:
    """Run an operator on whole inputs, and spill what it would hold beyond the budget."""
    run: Callable[[_Driver], Iterator[Piece]]
    match planned:
        case SortOperator() if planned.limit is None or planned.limit > _SMALL_LIMIT:
            run = _Driver.sort
        case AggregateOperator():
            run = _Driver.aggregate
        case KeepFirstOperator():
            run = _Driver.keep_first
        case KeepLastOperator():
            run = _Driver.keep_last
        case _ if planned.holds_input:
            run = _Driver.hold_input
        case _:
            return drive(planned, *(each.read for each in inputs))
    return _drive(run, budget, planned, inputs)


def _drive(
    run: Callable[["_Driver"], Iterator[Piece]],
    budget: Budget,
    planned: Operator,
    inputs: Sequence[Input],
) -> Generator[Piece, None, None]:
    with (
        budget.reservation(planned.title) as reservation,
        closing_if_possible(inputs[planned.ports[0]].read()) as pieces,
    ):
        yield from run(_Driver(budget, reservation, planned, inputs, iter(pieces)))


def read_what_fits(
    pieces: Iterator[Piece], reserve: Callable[[int], bool | None]
) -> tuple[Iterator[Piece], bool]:
    """Read pieces until `reserve` refuses the memory to work on them all.

    Return those pieces, to be read once, and whether they were the last.
    """
    held, needed = [], 0
    for piece in pieces:
        held.append(piece)
        needed += working_size(size_of(piece), len(piece))
        if reserve(needed) is False:
            return draining(held), False
    return draining(held), True


def draining(held: list[Piece]) -> Iterator[Piece]:
    """Yield some pieces, and keep none that the reader has had."""
    held.reverse()
    while held:
        yield held.pop()


class _Driver:
    """One run of an operator. `pieces` are those of the input that it reads first."""

    def __init__(
        self,
        budget: Budget,
        reservation: Reservation,
        planned: Operator,
        inputs: Sequence[Input],
        pieces: Iterator[Piece],
    ) -> None:
        self._budget, self._reservation, self._planned = budget, reservation, planned
        self._inputs, self._pieces = inputs, pieces

    def _parts(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        size = max(_BLOCKS_PER_PART * self._budget.block_bytes, self._budget.limit // 64)
        return (part for piece in pieces for part in cut(piece, size))

    def sort(self) -> Iterator[Piece]:
        """Sort as many rows at a time as fit, and merge those runs."""
        planned, reserve = self._planned, self._reservation.try_resize
        assert isinstance(planned, SortOperator)
        held, has_ended = read_what_fits(self._pieces, reserve)
        if has_ended:
            yield from drive(planned, held.__iter__)
            return
        parts, runs = self._parts(itertools.chain(held, self._pieces)), []
        with contextlib.closing(SpillFile(self._budget)) as file:
            for first in parts:
                self._reservation.release()
                held, _ = read_what_fits(itertools.chain([first], parts), reserve)
                runs.append(SpilledRows(file, drive(planned, held.__iter__)))
            self._reservation.release()
            reserve(self._budget.free // 2)  # for the blocks that are being merged
            yield from merge_runs(runs, planned.keys, file)

    def aggregate(self) -> Iterator[Piece]:
        assert isinstance(self._planned, AggregateOperator)
        return aggregate_within(self._budget, self._reservation, self._planned, self._pieces)

    def keep_first(self) -> Iterator[Piece]:
        planned = self._planned
        assert isinstance(planned, KeepFirstOperator)
        most_rows = max(1 << 12, self._budget.limit >> 10)
        with contextlib.closing(planned.open()) as operator:
            for part in (part for piece in self._pieces for part in slices(piece, most_rows)):
                yield from operator.push(part)
                self._reservation.require(operator.held_bytes, "it must remember every key")

    def keep_last(self) -> Iterator[Piece]:
        """Drop repeats as the rows come, and partition them only if those that remain are many."""
        planned, parts, size, rows = self._planned, self._parts(self._pieces), 0, 1
        assert isinstance(planned, KeepLastOperator)
        with contextlib.closing(planned.open()) as operator:
            for part in parts:
                operator.push(part)
                size, rows = size + size_of(part), rows + len(part)
                held = operator.held_rows
                if not self._reservation.try_resize(working_size(size * held // rows, held)):
                    break
            else:
                yield from operator.finish()
                return
            kept = draining(list(operator.finish()))
        del operator
        yield from self._partitioned(itertools.chain(kept, parts))

    def hold_input(self) -> Iterator[Piece]:
        """Run an operator that holds all of the input that it reads first."""
        planned, reservation, why = self._planned, self._reservation, None
        if not planned.partition_keys:
            why = "it has no key to divide the rows by"
        elif any(each.is_stream for each in self._inputs):
            why = "one of its inputs is a stream"
        held, has_ended = read_what_fits(
            self._pieces,
            (lambda size: reservation.require(size, why)) if why else reservation.try_resize,
        )
        if not has_ended:
            yield from self._partitioned(itertools.chain(held, self._pieces))
            return
        reads = [each.read for each in self._inputs]
        reads[planned.ports[0]] = held.__iter__
        yield from drive(planned, *reads)

    def _partitioned(self, first: Iterator[Piece]) -> Iterator[Piece]:
        scheme = Partitioning(self._planned, [each.schema() for each in self._inputs])
        failures: list[TurbineError] = []

        def numbered(port: int) -> Iterator[Piece]:
            is_first, rows = port == self._planned.ports[0], 0
            try:
                with closing_if_possible(
                    first if is_first else self._inputs[port].read()
                ) as pieces:
                    for piece in pieces:
                        for part in self._parts([piece]):
                            yield scheme.numbered(part, port, rows)
                            rows += len(part)
            except TurbineError as error:
                if is_first or not rows:
                    raise
                failures.append(error)  # a limit may end the run among the rows before it
            self._reservation.release()

        inputs = list(map(numbered, range(len(self._inputs))))
        for piece in run_partitioned(self._budget, scheme, inputs):
            # Whether a right row has no match is not known if the left input failed.
            unmatched = piece[scheme.numbers[0]].null_count if failures else 0
            yield scheme.unnumbered(piece[: len(piece) - unmatched])
        for failure in failures:
            raise failure
