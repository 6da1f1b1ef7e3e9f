"""Previews a frame for a notebook, without reading a stream or much data, or calling a UDF."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from turbine.operators.pieces import Piece, concat_pieces, slices
from turbine.relational.execution import Execution
from turbine.relational.plan import LateralJoin, Limit, Relation, sources_of, steps_of
from turbine.relational.stages import Run, Stage, operators_of
from turbine.udfs.tables.declared import Udtf

_MAX_ROWS = 1_000_000  # the preview gives up when one stage gets more rows than this
_ROWS_AT_A_TIME = 1 << 13


class Preview(NamedTuple):
    """What a preview found out about a frame. `note` tells the user what is shown."""

    names: list[str]
    note: str
    schema: pa.Schema | None = None
    rows: pa.Table | None = None


class _TooLongError(Exception):
    """A preview would have to process more than `_MAX_ROWS` rows."""


def preview_frame(plan: Relation, names: list[str], count: int) -> Preview:
    """Preview the first `count` rows. `names` are the column names that are already known."""
    sources = list(dict.fromkeys(sources_of(plan)))
    origin = " and ".join(f"a {source}" for source in sources)
    unread = f"From {origin}. Its rows are computed when they are asked for."
    if not all(source.opens_quickly() for source in sources):
        return Preview(names, unread)
    execution = Execution(plan if plan.is_stream else Limit((plan,), count))
    schema = execution.schema
    calls = (step.function for step in steps_of(plan) if isinstance(step, LateralJoin))
    calls_user = any(isinstance(function, Udtf) for function in calls)
    if plan.is_stream or calls_user or any(each.functions for each in operators_of(execution.root)):
        return Preview(schema.names, unread, schema)
    try:
        rows = concat_pieces(list(execution.run(_ShortRun())))
    except _TooLongError:
        return Preview(schema.names, unread, schema)
    note = f"{'The first' if len(rows) == count else 'All the'} rows, from {origin}."
    return Preview(schema.names, note, schema, rows)


class _ShortRun(Run):
    """A run in small batches, which raises `_TooLongError` if a stage gives too many rows."""

    def pieces(self, stage: Stage) -> Iterator[Piece]:
        rows = 0
        for part in (p for piece in super().pieces(stage) for p in slices(piece, _ROWS_AT_A_TIME)):
            if (rows := rows + len(part)) > _MAX_ROWS:
                raise _TooLongError
            yield part
