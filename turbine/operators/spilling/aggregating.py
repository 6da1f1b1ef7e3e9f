"""Aggregates within a budget. State that outgrows it is spilled by key, and merged part by part."""

import contextlib
from collections.abc import Iterable, Iterator

from turbine.arrow import encodings
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.pieces import Piece, as_one_batch, slices
from turbine.operators.spilling.budget import Budget, Reservation
from turbine.operators.spilling.files import SpilledRows, SpillFile
from turbine.operators.spilling.partitioning import parts_of, split_rows

_PARTITIONS = 64
_COPIES = 3  # of the state, while it grows or is exported
_BYTES_PER_ROW, _FEWEST_ROWS = 1 << 10, 1 << 12  # these set how often the state is measured


def aggregate_within(
    budget: Budget, reservation: Reservation, planned: AggregateOperator, pieces: Iterable[Piece]
) -> Iterator[Piece]:
    most_rows = max(_FEWEST_ROWS, budget.limit // _BYTES_PER_ROW)
    why = None
    if not planned.totals.keys:
        why = "it has only one group"
    elif planned.totals.grouping.udafs:
        why = "it has an aggregate of your own"
    with contextlib.closing(SpillFile(budget)) as file:
        partitions: list[SpilledRows] = []
        with contextlib.closing(planned.open()) as operator:
            for part in (part for piece in pieces for part in slices(piece, most_rows)):
                yield from operator.push(part)
                needed = _COPIES * operator.totals.state.nbytes
                if why:
                    reservation.require(needed, why)
                elif not reservation.try_resize(needed):
                    partitions = partitions or [SpilledRows(file) for _ in range(_PARTITIONS)]
                    _spill(operator, partitions)
            if not partitions:
                yield from operator.finish()
                return
            _spill(operator, partitions)
        # The results wait on disk, or the next step would take the memory that later parts need.
        results = SpilledRows(file)
        for partition in [each for each in partitions if each.rows] or partitions[:1]:
            with contextlib.closing(planned.open()) as operator:
                for block in partition:
                    operator.totals.merge(block)
                    needed = _COPIES * operator.totals.state.nbytes
                    reservation.require(needed, "even a small part of its groups is too large")
                for piece in operator.finish():
                    results.append(piece)
        reservation.release()
        yield from results


def _spill(operator: AggregateOperator, partitions: list[SpilledRows]) -> None:
    """Move every group to its partition."""
    state = operator.totals.to_arrow()
    operator.totals.reset()
    rows = as_one_batch(state)
    keys = [encodings.plain(values) for values in rows.columns[: len(operator.totals.keys)]]
    parts = split_rows(rows, parts_of(keys, len(rows), len(partitions)), len(partitions))
    for partition, part in zip(partitions, parts, strict=True):
        partition.append(part.replace_schema_metadata(state.schema.metadata))
