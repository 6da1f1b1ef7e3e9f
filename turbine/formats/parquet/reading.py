"""Reads Parquet files, whole or in runs of row groups for the workers of a cluster."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from turbine.arrow import arrays
from turbine.formats.combining import all_names, combined_schema, conform_batch
from turbine.formats.files import File, FileError
from turbine.formats.parquet.int96 import columns_past_nanoseconds
from turbine.formats.source import OpenedFiles, Reader, ReadOptions, WantedColumns

Batches = Iterator[pa.RecordBatch]

_BATCH_ROWS = 1 << 16
_MAX_SPLIT_ROWS = 1 << 21  # about the most rows in a split, which one task of a cluster reads
# A text column with fewer bytes per row than this is taken to be dictionary-encoded, since plain
# encoding needs four for each value's length alone.
_MAX_BYTES_AS_INDEX = 3
_FOOTERS_AT_ONCE = 16  # the number of remote footers that are fetched in parallel
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class _RowGroups:
    """Some row groups of one file, and how to decode them."""

    file: File
    keys: Mapping[str, pa.Scalar]  # the values of the file's folder keys
    names: list[str]  # the columns to read
    encoded: list[str]  # the columns to read as dictionaries
    in_microseconds: list[str]  # the INT96 columns to read in microseconds
    groups: list[int] | None = None  # the numbers of the row groups, or None for all

    def batches(self, schema: pa.Schema, footer: pq.FileMetaData | None = None) -> Batches:
        with self.file.open_seekable() as opened:
            if opened.size() != self.file.size:
                raise FileError("it has changed, or this worker has another file of that name")

            def read(names: list[str], unit: str) -> Batches:
                reader = pq.ParquetFile(
                    opened,
                    metadata=footer,
                    pre_buffer=False,  # pre-buffering would keep all that has been read
                    read_dictionary=self.encoded or None,
                    coerce_int96_timestamp_unit=unit,
                )
                # To read every column, pass no names, since a file's names may repeat.
                is_whole = names == reader.schema_arrow.names
                for batch in reader.iter_batches(
                    _BATCH_ROWS, self.groups, None if is_whole else names
                ):
                    yield batch if is_whole else batch.select(names)

            batches = read(self.names, "ns")
            if self.in_microseconds:
                batches = map(_replace_columns, batches, read(self.in_microseconds, "us"))
            for batch in batches:
                yield conform_batch(batch, schema, self.keys)


def _replace_columns(batch: pa.RecordBatch, others: pa.RecordBatch) -> pa.RecordBatch:
    for field, column in zip(others.schema, others.columns, strict=True):
        batch = batch.set_column(batch.schema.get_field_index(field.name), field, column)
    return batch


def read_parquet(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    """Read the files' footers, and return a source that decodes their row groups on demand."""
    footers = _footers(files)
    stored = list(map(_schema, footers))
    names = set(wanted.select(all_names(stored)).values())
    out_of_range = columns_past_nanoseconds(files, footers, names)
    encoded = _repetitive_texts(footers, stored, names) if options.encoded else set()
    for number, footer in enumerate(footers):
        fields = [
            field.with_type(_ENCODED) if field.name in encoded else field
            for field in stored[number]
        ]
        if out_of_range:
            in_us = _schema(footer, "us")
            fields = [
                in_us.field(field.name) if field.name in out_of_range else field for field in fields
            ]
        stored[number] = pa.schema(fields)
    schema = combined_schema(stored, wanted, options)

    def part(number: int) -> _RowGroups:
        present = set(stored[number].names)
        own = [name for name in schema.names if name in present]
        return _RowGroups(
            files[number],
            wanted.keys_of(number),
            own,
            [name for name in own if name in encoded],
            [name for name in own if name in out_of_range],
        )

    parts = list(zip(map(part, range(len(files))), footers, strict=True))
    return OpenedFiles(
        schema,
        lambda: (batch for part, footer in parts for batch in part.batches(schema, footer)),
        split=functools.partial(_split, parts, schema),
        num_rows=sum(footer.num_rows for footer in footers),
    )


def parquet_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    return all_names(list(map(_schema, _footers(files))))


def _footers(files: Sequence[File]) -> list[pq.FileMetaData]:
    def footer(file: File) -> pq.FileMetaData:
        with file.open_seekable() as opened:
            return pq.read_metadata(opened)

    if all(file.is_local for file in files):
        return list(map(footer, files))
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:  # each read waits for the network
        return list(pool.map(footer, files))


def _schema(footer: pq.FileMetaData, int96_unit: str = "ns") -> pa.Schema:
    nothing = pa.BufferReader(b"")
    return pq.ParquetFile(
        nothing, metadata=footer, coerce_int96_timestamp_unit=int96_unit
    ).schema_arrow


def _repetitive_texts(
    footers: Sequence[pq.FileMetaData], schemas: Sequence[pa.Schema], names: set[str]
) -> set[str]:
    """Return the text columns whose size shows that they are stored as small dictionaries."""
    texts = names - {f.name for schema in schemas for f in schema if f.type not in _TEXTS}
    sizes = Counter[str]()
    if not texts:
        return texts
    for footer in footers:
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
    most = _MAX_BYTES_AS_INDEX * sum(footer.num_rows for footer in footers)
    return {name for name in texts if sizes[name] < most}


def _split(
    parts: Sequence[tuple[_RowGroups, pq.FileMetaData]], schema: pa.Schema, count: int
) -> list[Reader]:
    """Split the row groups into `count` runs of similar size, or into more if they are large."""
    total = sum(footer.num_rows for _, footer in parts) or 1
    count *= -(-total // (count * _MAX_SPLIT_ROWS))
    splits: dict[int, list[_RowGroups]] = {}
    before = 0
    for part, footer in parts:
        groups_by_split: dict[int, list[int]] = {}
        for group in range(footer.num_row_groups):
            if rows := footer.row_group(group).num_rows:
                split = (before + rows // 2) * count // total
                groups_by_split.setdefault(split, []).append(group)
                before += rows
        for split, groups in groups_by_split.items():
            splits.setdefault(split, []).append(replace(part, groups=groups))
    return [functools.partial(_read_split, schema, split) for split in splits.values() or [[]]]


def _read_split(schema: pa.Schema, split: Sequence[_RowGroups]) -> Batches:
    for part in split:
        yield from part.batches(schema)
    if not split:
        yield arrays.empty_batch(schema)
