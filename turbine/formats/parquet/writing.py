"""Writes Parquet, as one file or as a folder with a subfolder for each value of some keys."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from turbine import dtypes
from turbine.errors import suggest
from turbine.formats.dictionaries import without_null_entries, without_views
from turbine.formats.files import FileError
from turbine.formats.folder_keys import folder_name
from turbine.formats.spool import group_batches
from turbine.lazy import LazyModule

if TYPE_CHECKING:
    from turbine.formats.csv import writing as csv
else:
    csv = LazyModule("turbine.formats.csv.writing")

_CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")
_GROUP_ROWS, _GROUP_BYTES = 1 << 16, 64 << 20  # a row group ends at either limit
# How much is held in memory at once while partitioning.
_PARTITIONED_ROWS, _PARTITIONED_BYTES = 1 << 23, 128 << 20


def codec_of(compression: str | None) -> str:
    """Return Arrow's name for a compression, or raise if it is unknown."""
    codec = str(compression).lower().replace("uncompressed", "none")
    if codec not in _CODECS:
        raise FileError(f"unknown compression {compression!r}; {suggest(codec, _CODECS, 'codecs')}")
    return codec


def write_parquet(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], codec: str
) -> None:
    schema, batches = without_views(schema, batches, in_dictionaries_only=True)
    with pa.OSFile(str(path), "wb") as sink, _writer(sink, schema, codec) as writer:
        for group in group_batches(map(without_null_entries, batches), _GROUP_ROWS, _GROUP_BYTES):
            writer.write_table(pa.Table.from_batches(group, schema))


def _writer(sink: pa.NativeFile, schema: pa.Schema, codec: str) -> pq.ParquetWriter:
    try:
        return pq.ParquetWriter(sink, schema, compression=codec)
    except pa.ArrowNotImplementedError:
        field = next(field for field in schema if not _can_hold(field))
        raise FileError(
            f"Parquet cannot hold column {field.name!r}, which is {field.type}; "
            "leave it out, or write Arrow IPC"
        ) from None


def _can_hold(field: pa.Field) -> bool:
    try:
        pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
    except pa.ArrowNotImplementedError:
        return False
    return True


def write_partitions(
    folder: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    codec: str,
    keys: Sequence[str],
) -> None:
    """Write a Hive-style folder. Each chunk of rows adds files, so only one file is ever open."""
    _check_keys(schema, keys)
    schema, batches = without_views(schema, batches, in_dictionaries_only=False)
    stored = pa.schema(field for field in schema if field.name not in keys)
    chunks = group_batches(batches, _PARTITIONED_ROWS, _PARTITIONED_BYTES)
    for number, chunk in enumerate(chunks):
        table = pa.Table.from_batches(map(without_null_entries, chunk), schema)
        # Combine the chunks once here, or each `take` would do so.
        others = table.drop_columns(keys).cast(stored).combine_chunks()
        for values, rows in _partitions(table.select(keys)):
            inner = folder.joinpath(*map(folder_name, keys, values))
            inner.mkdir(parents=True, exist_ok=True)
            part = others.take(rows).to_batches()
            write_parquet(inner / f"part-{number:05}.parquet", stored, part, codec)
    if not folder.exists():  # there were no rows, but a reader still needs the columns
        folder.mkdir()
        write_parquet(folder / "part-00000.parquet", schema, [], codec)


def _partitions(keys: pa.Table) -> Iterator[tuple[list[str | None], pa.Array]]:
    """Yield the keys of each partition as text, and the positions of its rows."""
    names = [str(position) for position in range(keys.num_columns)]
    texts = [pa.chunked_array(map(csv.as_text, column.chunks)) for column in keys.columns]
    numbered = pa.table([*texts, np.arange(len(keys))], names=[*names, "row"])
    groups = numbered.group_by(names, use_threads=False).aggregate([("row", "list")])
    for *values, rows in zip(*groups.select([*names, "row_list"]).columns, strict=True):
        yield [value.as_py() for value in values], rows.values


def _check_keys(schema: pa.Schema, keys: Sequence[str]) -> None:
    for key in keys:
        if key not in schema.names:
            hint = suggest(str(key), schema.names, "columns")
            raise FileError(f"partition_by= names {key!r}, which is not a column; {hint}")
        dtype = dtypes.logical(schema.field(key).type)
        if pa.types.is_nested(dtype) or dtype == dtypes.BINARY or not key:
            raise FileError(f"column {key!r}, which is {dtype}, cannot name a folder")
    if len(set(keys)) < len(keys):
        raise FileError("partition_by= names a column twice")
    if len(keys) == len(schema):
        raise FileError("partition_by= names every column, which leaves none for the files")
