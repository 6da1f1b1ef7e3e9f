"""Reads and writes Arrow IPC, in the file format (which is also Feather) or the stream format."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from turbine.formats.combining import all_names, combined_schema, conform_batch
from turbine.formats.dictionaries import without_null_entries
from turbine.formats.files import File
from turbine.formats.skipping import selectable
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns
from turbine.formats.versions import FileCache

_REMEMBERED_FIELDS = 1 << 18
_schemas = FileCache[pa.Schema](_REMEMBERED_FIELDS, lambda schema: len(schema) + 1)


def read_ipc(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    schemas = list(map(_schema, files))
    schema = combined_schema(schemas, wanted, options)
    names = set(schema.names)

    def batches(kept: Sequence[int] | None) -> Iterator[pa.RecordBatch]:
        for number in range(len(files)) if kept is None else kept:
            file, stored = files[number], schemas[number]
            positions = [position for position, name in enumerate(stored.names) if name in names]
            with file.open_seekable(mapped=True) as opened:
                for batch in _batches(_reader(opened)):
                    batch = batch.select(positions)
                    # Kernels trust the offsets, so a corrupt file must be caught here.
                    batch.validate(full=True)
                    yield conform_batch(batch, schema, wanted.keys_of(number))

    return selectable(schema, batches, wanted.keys, all_names(schemas))


def ipc_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    return all_names(list(map(_schema, files)))


def ipc_rows_per_byte(file: File) -> float:
    """Return the rows in a file's first batch for each of its bytes."""
    with file.open_seekable(mapped=True) as opened:
        batch = next(_batches(_reader(opened)), None)
        return len(batch) / max(1, batch.nbytes) if batch else 0.0


def _schema(file: File) -> pa.Schema:
    return _schemas.get(file, _read_schema)


def _read_schema(file: File) -> pa.Schema:
    with file.open_seekable(mapped=True) as opened:
        return _reader(opened).schema


def _reader(opened: pa.NativeFile) -> Any:
    """Return Arrow's reader for the file format or the stream format, by the magic bytes."""
    is_file = opened.read(6) == b"ARROW1"
    opened.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(opened)


def _batches(reader: Any) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.RecordBatchReader):
        yield from reader
    else:
        yield from map(reader.get_batch, range(reader.num_record_batches))


def write_ipc(
    sink: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, as_stream: bool
) -> None:
    if not as_stream and any(map(_has_dictionary, schema.types)):
        # A file has one dictionary for all its batches, so they must all be seen first.
        table = pa.Table.from_batches(map(without_null_entries, batches), schema)
        batches = table.unify_dictionaries().to_batches()
    with (pa.ipc.new_stream if as_stream else pa.ipc.new_file)(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _has_dictionary(dtype: pa.DataType) -> bool:
    inner = (dtype.field(number).type for number in range(dtype.num_fields))
    return pa.types.is_dictionary(dtype) or any(map(_has_dictionary, inner))
