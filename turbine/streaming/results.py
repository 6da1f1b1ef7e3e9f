"""What handlers and callbacks return, as batches."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType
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
            return _of_rows(result)
        return [batch for part in result for batch in as_batches(part)]
    if hasattr(result, "iloc") and hasattr(result, "columns"):
        # A pandas index with no name is only row numbers.
        named = [name for name in result.index.names if name is not None and name not in result]
        result = pa.Table.from_pandas(result.reset_index(named), preserve_index=False)
    if hasattr(result, "__arrow_c_stream__") and not isinstance(result, pa.ChunkedArray):
        return as_batches(pa.table(result).to_batches())
    raise ExpressionError(
        f"cannot publish a {type(result).__name__}; return a batch or table with named columns, "
        "a dict for one row, a list of those, or None"
    )


def _of_rows(rows: Sequence[Mapping[str, Any]]) -> list[pa.RecordBatch]:
    """Rows that cannot share a type go in separate batches, as Arrow would change their values."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    if len(rows) == 1 or all(map(_is_of_one_kind, columns.values())):
        try:
            return as_batches(pa.record_batch({n: _array(v) for n, v in columns.items()}))
        except (OverflowError, pa.ArrowException):
            if len(rows) == 1:
                raise
    return _of_rows(rows[: len(rows) // 2]) + _of_rows(rows[len(rows) // 2 :])


def _is_of_one_kind(values: list[Any]) -> bool:
    kinds = set(map(type, values)) - {NoneType}
    return len(kinds) < 2 or kinds == {int, float}


def _array(values: list[Any]) -> pa.Array:
    with contextlib.suppress(OverflowError):  # Arrow takes every integer for a signed one
        return pa.array(values)
    return pa.array(values, pa.uint64())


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
