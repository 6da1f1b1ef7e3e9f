"""Parquet: one file, or a folder of them."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from turbine.formats.files import File, FileError
from turbine.formats.source import Reader, ReadOptions, Source, Wanted
from turbine.runtime.inputs import batches_of

Batches = Iterator[pa.RecordBatch]
GroupReader = Callable[[list[int]], Batches]  # of some of a file's row groups

_BATCH_ROWS = 1 << 16
_MOST_SHARE_ROWS = 1 << 21
_MOST_BYTES_AS_INDEX = 3  # a row; plain text takes four for its length alone
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


def read_parquet(files: Sequence[File], wanted: Wanted, options: ReadOptions) -> Source:
    path = Path(files[0].path)
    return (_read_folder if path.is_dir() else _read_file)(path, wanted, options)


def _read_file(path: Path, wanted: Wanted, options: ReadOptions) -> Source:
    file = _opened(path, [])
    encoded = _repetitive_texts([file.metadata]) if options.encoded else []
    file = _opened(path, encoded) if encoded else file
    schema = wanted.fields(file.schema_arrow)
    names = None if wanted.everything else schema.names  # two columns may share a name

    def split(count: int) -> list[Reader]:
        read = functools.partial(_reopened, path.resolve(), path.stat().st_size, names, encoded)
        return _split([(read, file.metadata)], schema, count)

    rows = file.metadata.num_rows
    return Source(schema, lambda: _file_batches(file, names, None), split=split, file_rows=[rows])


def _repetitive_texts(files: Sequence[pq.FileMetaData]) -> list[str]:
    """The plain text columns whose size shows that they are stored as small dictionaries."""
    sizes = Counter[str]()
    for file in files:
        for group in map(file.row_group, range(file.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
    most = _MOST_BYTES_AS_INDEX * sum(file.num_rows for file in files)
    schemas = [file.schema.to_arrow_schema() for file in files]
    others = {field.name for schema in schemas for field in schema if field.type not in _TEXTS}
    return [name for name in schemas[0].names if name not in others and sizes[name] < most]


def _opened(path: Path, encoded: list[str]) -> pq.ParquetFile:
    # Buffering would keep all that it has read.
    return pq.ParquetFile(path, pre_buffer=False, read_dictionary=encoded or None)


def _reopened(
    path: Path, size: int, names: list[str] | None, encoded: list[str], groups: list[int]
) -> Batches:
    if path.stat().st_size != size:
        raise FileError("it has changed, or this worker has another file of that name")
    return _file_batches(_opened(path, encoded), names, groups)


def _file_batches(
    file: pq.ParquetFile, names: list[str] | None, groups: list[int] | None
) -> Batches:
    for batch in file.iter_batches(_BATCH_ROWS, groups, names):
        yield batch if names is None else batch.select(names)


def _read_folder(path: Path, wanted: Wanted, options: ReadOptions) -> Source:
    import pyarrow.dataset as ds  # here, as it is slow to import
    from pyarrow import fs

    folder = path.resolve().as_posix()
    paths = sorted(ds.dataset(folder, format="parquet").files)
    if not paths:
        raise FileError("it has no Parquet files")
    metadata = dict(zip(paths, map(pq.read_metadata, paths), strict=True))
    encoded = _repetitive_texts(list(metadata.values())) if options.encoded else []
    finder = ds.FileSystemDatasetFactory(
        fs.LocalFileSystem(),
        fs.FileSelector(folder, recursive=True),
        ds.ParquetFileFormat(pre_buffer=False, dictionary_columns=encoded),
        ds.FileSystemFactoryOptions(folder, ds.HivePartitioning.discover()),
    )
    # Every file has a say: by default Arrow would drop the columns that the first one lacks.
    stored = [each.schema.to_arrow_schema() for each in metadata.values()]
    fields = pa.unify_schemas(stored, promote_options="permissive")
    partitions = finder.inspect_schemas()[-1]
    whole = pa.schema(
        pa.field(field.name, _ENCODED) if field.name in encoded else field.with_nullable(True)
        for field in [*fields, *(key for key in partitions if key.name not in fields.names)]
    )
    parts = sorted(finder.finish(whole).get_fragments(), key=lambda part: part.path)
    schema = wanted.fields(whole)

    read = functools.partial(_part_batches, whole, schema.names)

    def split(count: int) -> list[Reader]:
        files = [(functools.partial(read, part), metadata[part.path]) for part in parts]
        return _split(files, schema, count)

    rows = sum(each.num_rows for each in metadata.values())
    return Source(
        schema, lambda: (b for p in parts for b in read(p, None)), split=split, file_rows=[rows]
    )


def _part_batches(
    whole: pa.Schema, names: list[str], part: Any, groups: list[int] | None
) -> Batches:
    part = part if groups is None else part.subset(row_group_ids=groups)
    yield from part.to_batches(
        whole, names, batch_size=_BATCH_ROWS, batch_readahead=0, use_threads=False
    )


def _split(
    files: Sequence[tuple[GroupReader, pq.FileMetaData]], schema: pa.Schema, count: int
) -> list[Reader]:
    """Runs of whole row groups, of like size. There are more than `count` if they are large."""
    total = sum(metadata.num_rows for _, metadata in files) or 1
    count *= -(-total // (count * _MOST_SHARE_ROWS))
    shares: dict[int, dict[GroupReader, list[int]]] = {}
    before = 0
    for read, metadata in files:
        for group in range(metadata.num_row_groups):
            if rows := metadata.row_group(group).num_rows:
                share = shares.setdefault((before + rows // 2) * count // total, {})
                share.setdefault(read, []).append(group)
                before += rows
    return [functools.partial(_share_batches, schema, s) for s in shares.values() or [{}]]


def _share_batches(schema: pa.Schema, share: Mapping[GroupReader, list[int]]) -> Batches:
    for read, groups in share.items():
        yield from read(groups)
    if not share:
        yield from batches_of(schema.empty_table())
