"""What handlers and callbacks return, as batches."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from turbine.errors import ExpressionError


def as_batches(result: Any) -> list[pa.RecordBatch]:
    """The batches that have rows."""
    if isinstance(result, pa.RecordBatch):
        return [result] if result.num_rows else []
    if result is None:
        return []
    if isinstance(result, Mapping):
        is_table = result and all(map(_is_column, result.values()))
        return as_batches(pa.table(dict(result))) if is_table else as_batches([result])
    if isinstance(result, list | tuple):
        if result and all(isinstance(row, Mapping) for row in result):
            names = dict.fromkeys(name for row in result for name in row)
            return as_batches(pa.table({name: [row.get(name) for row in result] for name in names}))
        return [batch for part in result for batch in as_batches(part)]
    if hasattr(result, "__arrow_c_stream__") and not isinstance(result, pa.ChunkedArray):
        return as_batches(pa.table(result).to_batches())
    raise ExpressionError(
        f"cannot publish a {type(result).__name__}; return a batch or table with named columns, "
        "a dict for one row, a list of those, or None"
    )


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | pa.Scalar)


def joined(batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Neighbours of one schema as one batch, since a batch costs as much as hundreds of rows."""
    if len(batches) < 2:
        yield from batches
        return
    for _, run in itertools.groupby(batches, lambda batch: batch.schema):
        first, *rest = run
        yield pa.concat_batches([first, *rest]) if rest else first
