"""Taking what callers have as Arrow data."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from turbine.errors import ExpressionError
from turbine.ir.ops import Op
from turbine.planner.columns import References


def as_table(data: Any, references: References) -> pa.Table:
    """A table with at least the columns that are mentioned. Others need not be convertible."""
    if isinstance(data, pa.Table):
        return data
    try:
        if isinstance(data, Mapping):
            names, columns = references.needed(list(map(str, data))), list(data.values())
            return pa.table({name: columns[position] for position, name in names.items()})
        if hasattr(data, "iloc") and hasattr(data, "columns"):
            return _from_pandas(data, references)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            return pa.table(data)
    except ExpressionError:
        raise
    except (pa.ArrowInvalid, TypeError, OverflowError) as error:
        raise ExpressionError(
            f"cannot read the {type(data).__name__} as a table: {error}"
        ) from None
    raise ExpressionError(
        f"cannot run on a {type(data).__name__}; give a pyarrow RecordBatch or Table, "
        "a Polars, pandas or DuckDB table, or a dict of arrays"
    )


def _from_pandas(frame: Any, references: References) -> pa.Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = references.needed(list(map(str, frame.columns)))
    return pa.table({name: pa.array(frame.iloc[:, position]) for position, name in names.items()})


def as_batches(data: Any) -> Iterator[Any]:
    """The pieces of a stream: an iterable's items, or the batches of an Arrow source."""
    if isinstance(data, pa.RecordBatch | Mapping) or hasattr(data, "iloc"):
        return iter([data])
    if hasattr(data, "__arrow_c_stream__"):
        data = pa.RecordBatchReader.from_stream(data)
    if not isinstance(data, Iterable):
        raise ExpressionError(f"cannot stream a {type(data).__name__}; give an iterable of batches")
    return iter(data)


def batches_of(table: pa.Table) -> list[pa.RecordBatch]:
    """A table's batches, or one with no rows for an empty table."""
    empty = (pa.nulls(0, field.type) for field in table.schema)
    return table.to_batches() or [pa.RecordBatch.from_arrays(list(empty), schema=table.schema)]


def columns_of(places: Mapping[Op, int], batch: pa.RecordBatch) -> dict[Op, pa.Array]:
    return {op: batch.column(position) for op, position in places.items()}
