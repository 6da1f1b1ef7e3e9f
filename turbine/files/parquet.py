"""Parquet: one file, or a folder of them."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from turbine.files.formats import FileError, ReadOptions, Source, Wanted

_BATCH_ROWS = 1 << 16


def read_parquet(path: Path, wanted: Wanted, options: ReadOptions) -> Source:
    return (_read_folder if path.is_dir() else _read_file)(path, wanted)


def _read_file(path: Path, wanted: Wanted) -> Source:
    file = pq.ParquetFile(path, pre_buffer=False)  # which would keep all that it has read
    schema = wanted.fields(file.schema_arrow)

    def batches() -> Iterator[pa.RecordBatch]:
        if wanted.everything:  # not by name, which two columns may share
            yield from file.iter_batches(_BATCH_ROWS)
        else:
            for batch in file.iter_batches(_BATCH_ROWS, columns=schema.names):
                yield batch.select(schema.names)

    return Source(schema, batches)


def _read_folder(path: Path, wanted: Wanted) -> Source:
    import pyarrow.dataset as ds  # here, as it is slow to import
    from pyarrow import fs

    folder = path.resolve().as_posix()
    finder = ds.FileSystemDatasetFactory(
        fs.LocalFileSystem(),
        fs.FileSelector(folder, recursive=True),
        ds.ParquetFileFormat(pre_buffer=False),
        ds.FileSystemFactoryOptions(folder, ds.HivePartitioning.discover()),
    )
    # Every file has a say: by default Arrow would drop the columns that the first one lacks.
    stored = list(map(pq.read_schema, sorted(ds.dataset(folder, format="parquet").files)))
    if not stored:
        raise FileError("it has no Parquet files")
    fields = pa.unify_schemas(stored, promote_options="permissive")
    partitions = finder.inspect_schemas()[-1]
    whole = pa.schema(
        field.with_nullable(True)
        for field in [*fields, *(key for key in partitions if key.name not in fields.names)]
    )
    parts = sorted(finder.finish(whole).get_fragments(), key=lambda part: part.path)
    schema = wanted.fields(whole)

    def batches() -> Iterator[pa.RecordBatch]:
        for part in parts:
            yield from part.to_batches(
                whole, schema.names, batch_size=_BATCH_ROWS, batch_readahead=0, use_threads=False
            )

    return Source(schema, batches)
