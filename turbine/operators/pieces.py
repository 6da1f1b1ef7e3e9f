"""*Pieces*, which are the batches or tables of consecutive rows that operators pass on."""

import itertools
from collections.abc import Container, Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.arrow.inferred import ConversionError
from turbine.arrow.tables import concat_tables
from turbine.errors import ExpressionError
from turbine.functions.types import categories

Piece: TypeAlias = pa.RecordBatch | pa.Table

OP = "_op"  # the column that says how each row of a stream changes its result
# A hidden column. In a changelog it has the number of the result's row that a change applies to.
# In a piece that would have no columns, it keeps the number of rows.
ROW = "$row"


def spare_names(taken: Container[str], prefix: str = "$") -> Iterator[str]:
    """Generate names for internal columns that do not clash with the user's."""
    return (name for number in itertools.count() if (name := f"{prefix}{number}") not in taken)


def slices(piece: Piece, most_rows: int) -> Iterator[Piece]:
    """Cut a piece into parts. An empty piece gives one."""
    return (piece.slice(start, most_rows) for start in range(0, len(piece) or 1, most_rows))


def as_one_array(values: pa.ChunkedArray) -> pa.Array:
    """Return a chunked column as one array."""
    if values.num_chunks == 1:
        return values.chunk(0)
    join = categories.joined if dtypes.is_ordered(values.type) else arrays.join
    return join(values.chunks or [pa.nulls(0, values.type)])


def as_one_batch(piece: Piece) -> pa.RecordBatch:
    if isinstance(piece, pa.RecordBatch):
        return piece
    return pa.record_batch(list(map(as_one_array, piece.columns)), piece.column_names)


def take_rows(values: pa.Array, order: Any) -> pa.Array:
    """Take rows by position, keeping the array's type."""
    order = order if isinstance(order, pa.Array) else arrays.from_numbers(order)
    try:
        return values.take(order)
    except pa.ArrowNotImplementedError:  # such as views
        return encodings.take(values, order).cast(values.type)


def concat_pieces(pieces: Sequence[Piece]) -> pa.Table:
    """Concatenate pieces into one table, in types that hold them all."""
    tables = [p if isinstance(p, pa.Table) else pa.Table.from_batches([p]) for p in pieces]
    try:
        return tables[0] if len(tables) == 1 else concat_tables(tables)
    except ConversionError as error:
        raise ExpressionError(f"the types have changed ({error}); cast the columns") from None


def take_piece(piece: pa.RecordBatch, rows: Any) -> pa.RecordBatch:
    """Take some rows of every column."""
    return pa.record_batch(
        [take_rows(values, rows) for values in piece.columns], piece.schema.names
    )
