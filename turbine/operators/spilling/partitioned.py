"""Runs an operator on one hash partition of its inputs at a time, with the others on disk."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from turbine.errors import ComputeError
from turbine.operators.pieces import Piece
from turbine.operators.spilling.budget import Budget
from turbine.operators.spilling.files import SpilledRows, SpillFile
from turbine.operators.spilling.merging import FAN_IN, merge_runs
from turbine.operators.spilling.partitioning import Partitioning
from turbine.operators.spilling.sizes import in_chunks, working_size

_DEEPEST = 5  # the most times that a partition is divided again


def run_partitioned(
    budget: Budget, scheme: Partitioning, inputs: Sequence[Iterable[Piece]], depth: int = 0
) -> Iterator[Piece]:
    """Yield the output for inputs whose rows are numbered, in order and still numbered."""
    held_port, results, failures = scheme.operator.ports[0], [], []
    with contextlib.closing(SpillFile(budget)) as outputs:
        with contextlib.closing(SpillFile(budget)) as file:
            partitions = [[SpilledRows(file) for _ in inputs] for _ in range(FAN_IN)]
            for port in scheme.operator.ports:
                for chunk in in_chunks(inputs[port], FAN_IN * budget.block_bytes):
                    parts = scheme.split(chunk, port, FAN_IN, depth)
                    for partition, part in zip(partitions, parts, strict=True):
                        partition[port].append(part)
            rows = sum(partition[held_port].rows for partition in partitions)
            used = [each for each in partitions if any(side.rows for side in each)]
            for partition in used or partitions[:1]:
                may_divide = partition[held_port].rows < rows and depth < _DEEPEST
                pieces = _run_one(budget, scheme, partition, depth + 1 if may_divide else None)
                try:
                    results.append(SpilledRows(outputs, pieces))
                except ComputeError as error:
                    failures.append(error)
        if failures:
            raise min(failures, key=lambda error: error.row)
        with budget.reservation(scheme.operator.title) as reservation:
            reservation.try_resize(budget.free // 2)  # for the blocks that are being merged
            yield from merge_runs(results, scheme.order, outputs)


def _run_one(
    budget: Budget, scheme: Partitioning, partition: list[SpilledRows], deeper: int | None
) -> Iterator[Piece]:
    """Run one partition. If it is too large, divide it again at the depth `deeper`, if any."""
    operator = scheme.operator
    held = partition[operator.ports[0]]
    needed = working_size(held.size, held.rows)
    with budget.reservation(operator.title) as reservation:
        if not reservation.try_resize(needed):
            if deeper is not None:
                yield from run_partitioned(budget, scheme, partition, deeper)
                return
            if operator.holds_input:
                reservation.require(needed, "too many of its rows have one key")
        yield from scheme.run(partition, FAN_IN * budget.block_bytes // 4)
