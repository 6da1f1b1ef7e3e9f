"""Opens Parquet files, chooses their row groups, and splits those for the workers of a cluster."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from turbine.arrow import arrays
from turbine.forking import cached_property
from turbine.formats.combining import all_names, combined_schema
from turbine.formats.files import File
from turbine.formats.parquet import statistics
from turbine.formats.parquet.footers import FlatColumn, Footer, footer_of, footers_of
from turbine.formats.parquet.int96 import columns_past_nanoseconds
from turbine.formats.parquet.row_groups import Batches, FilePart
from turbine.formats.parquet.scanning import Scan
from turbine.formats.skipping import kept_files, skipped_note
from turbine.formats.source import OpenedFiles, Reader, ReadOptions, WantedColumns
from turbine.runtime.selection import Selection

_MAX_SPLIT_ROWS = 1 << 21  # about the most rows in a split, which one task of a cluster reads
# A text column with a dictionary, whose other pages have fewer bytes per row than this, is taken to
# have only indices there.
_MAX_BYTES_AS_INDEX = 3
_FILES_SAMPLED = 16  # to choose the columns to read as dictionaries
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


def read_parquet(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    """Read the files' footers, and return a source that decodes their row groups on demand."""
    return _Dataset(files, wanted, options).select(Selection())


def parquet_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    return all_names(_distinct_schemas(footers_of(files)))


def parquet_rows(files: Sequence[File]) -> float:
    return sum(footer.rows for footer in footers_of(files))


def _distinct_schemas(footers: Sequence[Footer]) -> list[pa.Schema]:
    """Return the files' schemas, without those that repeat the one before."""
    pairs = itertools.pairwise(footer.schema for footer in footers)
    return [footers[0].schema, *(new for old, new in pairs if not new.equals(old))]


class _Dataset:
    """Some files and their schema. That comes from them all, so no filter can change a type."""

    def __init__(self, files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> None:
        self.files, self.wanted, self.options = files, wanted, options
        self.footers = footers = footers_of(files)
        stored = _distinct_schemas(footers)
        self.stored_names = all_names(stored)
        self._names = names = set(wanted.mentioned(self.stored_names).values())
        dated = [(file, f.metadata) for file, f in zip(files, footers, strict=True) if f.has_int96]
        self._out_of_range = columns_past_nanoseconds(dated, names)
        if self._out_of_range:
            stored = [_in_microseconds(footer, self._out_of_range) for footer in footers]
        schema = combined_schema(stored, wanted, options)
        texts = [field.name for field in schema if field.name in names and field.type in _TEXTS]
        sample = footers[:: len(footers) // _FILES_SAMPLED + 1]
        self._encoded = {name for name in texts if options.encoded and _is_repetitive(sample, name)}
        fields = [f.with_type(_ENCODED) if f.name in self._encoded else f for f in schema]
        if not names and schema.names[:1] == self.stored_names[:1]:
            fields[:1] = [pa.field(field.name, pa.null()) for field in fields[:1]]  # to count rows
        self.schema = pa.schema(fields)

    def select(self, selection: Selection) -> OpenedFiles:
        chosen = _Chosen(self, selection)
        return OpenedFiles(
            self.schema,
            lambda: chosen.scan.batches(chosen.parts),
            split=chosen.split,
            num_rows=None if any(selection) else sum(footer.rows for footer in self.footers),
            select=self.select,
            explain=chosen.explain,
        )

    def part(self, number: int, groups: list[int]) -> FilePart:
        present = self._names.intersection(self.footers[number].names)
        own = [name for name in self.schema.names if name in present]
        flat = self.footers[number].flat_column
        return FilePart(
            self.files[number],
            self.wanted.keys_of(number),
            own,
            [name for name in own if name in self._encoded and _is_text(flat(name))],
            [name for name in own if name in self._out_of_range],
            groups,
        )


def _is_text(column: FlatColumn | None) -> bool:
    return column is not None and column.type in _TEXTS


def _in_microseconds(footer: Footer, names: set[str]) -> pa.Schema:
    pairs = zip(footer.schema, footer.schema_with("us"), strict=True)
    return pa.schema([in_us if field.name in names else field for field, in_us in pairs])


def _is_repetitive(footers: Sequence[Footer], name: str) -> bool:
    """Return whether a text column's size shows that it is stored as dictionaries."""
    size = 0
    for column in filter(None, (footer.flat_column(name) for footer in footers)):
        for chunk in column.chunks:
            if start := chunk.dictionary_page_offset:
                size += chunk.total_compressed_size - (chunk.data_page_offset - start)
            else:
                size += chunk.total_uncompressed_size
    return size < _MAX_BYTES_AS_INDEX * sum(footer.rows for footer in footers)


class _Chosen:
    """The row groups that a selection leaves. They are found when they are first needed."""

    def __init__(self, dataset: _Dataset, selection: Selection) -> None:
        self._dataset, self._selection = dataset, selection

    @cached_property
    def _files(self) -> Sequence[int]:
        dataset = self._dataset
        kept = kept_files(dataset.wanted.keys, dataset.stored_names, self._selection.of_files)
        return range(len(dataset.files)) if kept is None else kept

    @cached_property
    def _all_groups(self) -> list[tuple[int, int]]:
        """The numbers of each file that is kept, and of each of its row groups that has rows."""
        sizes = ((number, self._dataset.footers[number].group_rows) for number in self._files)
        return [(file, group) for file, own in sizes for group, rows in enumerate(own) if rows]

    @cached_property
    def parts(self) -> list[tuple[FilePart, Footer]]:
        dataset, groups = self._dataset, self._all_groups
        if len(groups) > 1 and (conditions := self._selection.of_row_groups):
            located = [(dataset.footers[file], group) for file, group in groups]
            stored = pa.schema(f for f in dataset.schema if f.name in dataset.stored_names)
            groups = list(
                itertools.compress(groups, statistics.may_hold(conditions, located, stored))
            )
        return [
            (dataset.part(file, [group for _, group in own]), dataset.footers[file])
            for file, own in itertools.groupby(groups, lambda pair: pair[0])
        ]

    @cached_property
    def scan(self) -> Scan:
        dataset, selection = self._dataset, self._selection
        is_lazy = dataset.options.may_stop_early
        return Scan(dataset.schema, selection.of_rows, selection.top, is_lazy=is_lazy)

    def explain(self) -> str:
        read = sum(len(part.groups) for part, _ in self.parts)
        lines = [
            skipped_note(len(self._files), len(self._dataset.files)),
            skipped_note(read, len(self._all_groups), "row groups by their statistics"),
        ]
        if not any(part.names for part, _ in self.parts):
            lines.append("read only metadata\n")
        elif top := self._selection.top:
            lines.append(f"find the first {top.limit:,} rows before decoding their other columns\n")
        elif self._selection.of_rows:
            lines.append("test rows before decoding their other columns\n")
        return "".join(lines)

    def split(self, count: int) -> list[Reader]:
        """Split the row groups into `count` runs of similar size, or more if they are large."""
        total = sum(footer.group_rows[n] for part, footer in self.parts for n in part.groups) or 1
        count *= -(-total // (count * _MAX_SPLIT_ROWS))
        splits: dict[int, list[FilePart]] = {}
        before = 0
        for part, footer in self.parts:
            groups_by_split: dict[int, list[int]] = {}
            for group in part.groups:
                rows = footer.group_rows[group]
                groups_by_split.setdefault((before + rows // 2) * count // total, []).append(group)
                before += rows
            for split, groups in groups_by_split.items():
                splits.setdefault(split, []).append(replace(part, groups=groups))
        read = functools.partial(_read_split, self.scan, self._dataset.schema)
        return [functools.partial(read, split) for split in splits.values() or [[]]]


def _read_split(scan: Scan, schema: pa.Schema, split: Sequence[FilePart]) -> Batches:
    batches = scan.batches([(part, footer_of(part.file)) for part in split])
    yield next(batches, arrays.empty_batch(schema))
    yield from batches
