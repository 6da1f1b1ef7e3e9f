"""What can be told of a frame without reading a stream or much data, or calling a function."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from turbine.dataframe.plan import Plan, through
from turbine.dataframe.sources import Piece, Source
from turbine.dataframe.stages import joined
from turbine.dataframe.steps import Join, Limit, Step
from turbine.udfs.tables.declared import Udtf

_MOST_ROWS = 1_000_000  # into any one stage
_ROWS_AT_A_TIME = 1 << 13


class Glance(NamedTuple):
    names: list[str]
    note: str
    schema: pa.Schema | None = None
    rows: pa.Table | None = None


class _TooLongError(Exception):
    pass


def glance_at(source: Source, steps: Sequence[Step], names: list[str], count: int) -> Glance:
    """`names` are those that are known already."""
    unread = f"From a {source}. Its rows are computed when they are asked for."
    if not source.opens_quickly():
        return Glance(names, unread)
    plan = Plan(source, [*steps, Limit(count)] if not source.is_stream else steps)
    schema = plan.schemas[-1]
    calls_user = any(isinstance(step, Join) and isinstance(step.function, Udtf) for step in steps)
    if source.is_stream or calls_user or any(stage.functions for stage in plan.stages):
        return Glance(schema.names, unread, schema)
    runs = (run for stage in plan.stages for run in (_briefly, stage.run))
    try:
        rows = joined(list(through(plan.opened.pieces, runs, ())))
    except _TooLongError:
        return Glance(schema.names, unread, schema)
    return Glance(
        schema.names,
        f"{'The first' if len(rows) == count else 'All the'} rows, from a {source}.",
        schema,
        rows,
    )


def _briefly(pieces: Iterator[Piece]) -> Iterator[Piece]:
    rows = 0
    for piece in pieces:
        for start in range(0, len(piece) or 1, _ROWS_AT_A_TIME):
            if (rows := rows + len(part := piece.slice(start, _ROWS_AT_A_TIME))) > _MOST_ROWS:
                raise _TooLongError
            yield part
