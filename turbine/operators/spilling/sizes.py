"""Measures pieces, cuts them to a size, and serializes them without the buffers that they share."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from turbine.arrow import arrays
from turbine.lazy import pc
from turbine.native import interop
from turbine.operators.pieces import Piece, concat_pieces, slices, take_rows

# An operator that holds rows has them as they came, joined into one batch, and rearranged. It also
# has an order or a hash table, of this many bytes for each.
_COPIES, _BYTES_PER_ROW = 3, 48


def size_of(piece: Piece) -> int:
    """Return about how many bytes a piece's own rows take."""
    if not any(map(_shares_buffers, piece.schema.types)):
        return int(piece.nbytes)
    chunks = (chunk for values in piece.columns for chunk in getattr(values, "chunks", [values]))
    return sum(map(_size_of_array, chunks))


def _shares_buffers(dtype: pa.DataType) -> bool:
    """Return whether each slice of an array of this type refers to all the array's values."""
    return bool(pa.types.is_dictionary(dtype) or arrays.is_view(dtype))


def _size_of_array(values: pa.Array) -> int:
    if arrays.is_view(values.type):
        return 16 * len(values) + interop.byte_count(interop.describe(values))
    if pa.types.is_dictionary(values.type):
        share = min(1, len(values) / max(1, len(values.dictionary)))
        return int(values.indices.nbytes + share * values.dictionary.nbytes)
    return int(values.nbytes)


def working_size(size: int, rows: int) -> int:
    """Return the memory that an operator needs to work on rows that take `size` bytes."""
    return _COPIES * size + _BYTES_PER_ROW * rows


def cut(piece: Piece, most_bytes: int) -> Iterator[Piece]:
    """Cut a piece into equal parts, of about this size at most."""
    parts = max(size_of(piece), 8 * len(piece)) // most_bytes + 1
    return slices(piece, len(piece) // parts + 1)


def in_chunks(pieces: Iterable[Piece], chunk_bytes: int) -> Iterator[pa.Table]:
    """Cut large pieces and join small ones, so that each has about this size."""
    held, size = [], 0
    for part in (part for piece in pieces for part in cut(piece, chunk_bytes)):
        held.append(part)
        if (size := size + max(size_of(part), 8 * len(part))) > chunk_bytes // 2:
            yield concat_pieces(held)
            held, size = [], 0
    if held:
        yield concat_pieces(held)


def serialize(pieces: Sequence[Piece]) -> pa.Buffer:
    """Serialize rows. Unlike a pickle, this holds only the part of a buffer that a slice uses."""
    table, sink = concat_pieces(pieces), pa.BufferOutputStream()
    for number, field in enumerate(table.schema):
        if _shares_buffers(field.type):
            chunks = list(map(_compacted, table.column(number).chunks))
            table = table.set_column(number, field, pa.chunked_array(chunks, field.type))
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def deserialize(buffer: pa.Buffer | bytes) -> pa.Table:
    return pa.ipc.open_stream(buffer).read_all()


def _compacted(values: pa.Array) -> pa.Array:
    if arrays.is_view(values.type):
        return values.cast(arrays.without_views(values.type)).cast(values.type)
    entries = values.dictionary
    # Arrow can later unify dictionaries that differ only if they are of plain values, with no null.
    can_unify = not (entries.null_count or entries.type.num_fields or _shares_buffers(entries.type))
    if values.type.ordered or len(entries) <= len(values) or not can_unify:
        return values
    used = pc.unique(values.indices).drop_null()
    indices = pc.index_in(values.indices, used).cast(values.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, take_rows(entries, used))
