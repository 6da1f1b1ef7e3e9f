"""Decodes the row groups of a Parquet file: as a stream, or one at a time, column by column."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from turbine.arrow import arrays
from turbine.forking import cached_property
from turbine.formats.combining import conform_batch
from turbine.formats.files import File, FileError
from turbine.formats.parquet import pages
from turbine.formats.parquet.footers import Footer
from turbine.runtime.ordering import Rows

Batches = Iterator[pa.RecordBatch]

_STREAMED_ROWS, _BATCH_ROWS = 1 << 16, 1 << 17
# A smaller row group is not worth a call for each column, and a larger would take too much memory.
_FEWEST_ROWS, _MOST_ROWS, _MOST_BYTES = 1 << 13, 1 << 20, 128 << 20


@dataclass(frozen=True)
class FilePart:
    """Some row groups of one file, and how to decode them. It can be pickled."""

    file: File
    keys: Mapping[str, pa.Scalar]  # the values of the file's folder keys
    names: list[str]  # the columns to read
    encoded: list[str]  # the columns to read as dictionaries
    in_microseconds: list[str]  # the INT96 columns to read in microseconds
    groups: list[int]  # the numbers of the row groups

    @contextlib.contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        with self.file.open_seekable() as opened:
            if opened.size() != self.file.size:
                raise FileError("it has changed, or this worker has another file of that name")
            yield opened

    def reader(self, opened: pa.NativeFile, footer: Footer, unit: str = "ns") -> pq.ParquetFile:
        return pq.ParquetFile(
            opened,
            metadata=footer.metadata,
            pre_buffer=False,  # pre-buffering would keep all that has been read
            read_dictionary=self.encoded or None,
            coerce_int96_timestamp_unit=unit,
        )

    def stream(self, schema: pa.Schema, footer: Footer) -> Batches:
        """Yield all the rows with Arrow's reader, which needs memory for only a batch of them."""
        if not self.names:
            yield from _unread(sum(footer.group_rows[n] for n in self.groups), schema, self.keys)
            return
        with self.open() as opened:

            def read(names: list[str], unit: str) -> Batches:
                # To read every column, pass no names, since a file's names may repeat.
                is_whole = names == footer.names
                for batch in self.reader(opened, footer, unit).iter_batches(
                    _STREAMED_ROWS, self.groups, None if is_whole else names
                ):
                    yield batch if is_whole else batch.select(names)

            batches = read(self.names, "ns")
            if self.in_microseconds:
                batches = map(_replace_columns, batches, read(self.in_microseconds, "us"))
            for batch in batches:
                yield conform_batch(batch, schema, self.keys)

    def suits_columns(self, footer: Footer) -> bool:
        """Return whether to decode whole columns of its row groups, rather than to `stream`."""
        rows = [footer.group_rows[group] for group in self.groups]
        if not self.names or self.in_microseconds or len(set(self.names)) < len(self.names):
            return False
        if sum(rows) < _FEWEST_ROWS * len(rows) or max(rows) > _MOST_ROWS:
            return False
        return all(self._size(footer, group) <= _MOST_BYTES for group in self.groups)

    def _size(self, footer: Footer, group: int) -> int:
        """Return about the most memory that the wanted columns of a row group need."""
        columns, whole = list(map(footer.flat_column, self.names)), footer.groups[group]
        chunks = [column.chunks[group] for column in columns if column]
        if len(chunks) < len(columns):
            chunks = list(map(whole.column, range(whole.num_columns)))
        return sum(max(each.total_uncompressed_size, 4 * each.num_values) for each in chunks)


def _replace_columns(batch: pa.RecordBatch, others: pa.RecordBatch) -> pa.RecordBatch:
    for field, column in zip(others.schema, others.columns, strict=True):
        batch = batch.set_column(batch.schema.get_field_index(field.name), field, column)
    return batch


def _no_columns(rows: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(rows)], ["rows"]).select([])


def _unread(rows: int, schema: pa.Schema, keys: Mapping[str, pa.Scalar]) -> Batches:
    """Yield rows of which the file has to tell only the number."""
    for start in range(0, rows, _BATCH_ROWS):
        yield conform_batch(_no_columns(min(_BATCH_ROWS, rows - start)), schema, keys)


class RowGroupReader:
    """Decodes the columns of one row group as they are asked for.

    Rows are given by their sorted numbers, or as None for all. Once some rows of a column have been
    asked for, later calls may ask only for rows among those.
    """

    def __init__(self, part: FilePart, footer: Footer, group: int, opened: pa.NativeFile) -> None:
        self._part, self._footer, self._group, self._opened = part, footer, group, opened
        self.rows = footer.group_rows[group]
        self._columns: dict[str, pages.Decoded | pa.Array] = {}

    @cached_property
    def _general_reader(self) -> pq.ParquetFile:
        return self._part.reader(self._opened, self._footer)

    def load(self, name: str, rows: Rows | None) -> None:
        """Decode a column for some rows, unless it has been, or the file lacks it."""
        if name in self._columns or name not in self._part.names:
            return
        flat = self._footer.flat_column(name)
        values = flat and pages.decode(self._opened, flat, self._group, self.rows, rows)
        if values is None:
            table = self._general_reader.read_row_group(self._group, [name], use_threads=False)
            chunks = table[name].chunks
            values = chunks[0] if len(chunks) == 1 else arrays.join(chunks)
        self._columns[name] = values

    def column(self, field: pa.Field, rows: Rows | slice | None) -> pa.Array:
        """Return some rows of a column, in the type of a field."""
        rows = slice(0, self.rows) if rows is None else rows
        self.load(field.name, None if isinstance(rows, slice) else rows)
        stored = self._columns.get(field.name)
        if stored is None:
            batch = _no_columns(len(range(self.rows)[rows] if isinstance(rows, slice) else rows))
        else:
            if isinstance(stored, pages.Decoded):
                values = stored.take(rows, encoded=field.name in self._part.encoded)
            else:
                values = stored[rows] if isinstance(rows, slice) else keep(stored, rows)
            if values.type == field.type:
                return values
            batch = pa.RecordBatch.from_arrays([values], [field.name])
        return conform_batch(batch, pa.schema([field]), self._part.keys).column(0)

    def take_once(self, field: pa.Field, rows: Rows) -> pa.Array:
        """Return some rows of a column, and free the rest of it."""
        values = self.column(field, rows)
        self._columns.pop(field.name, None)
        return values

    def column_to_test(self, field: pa.Field, rows: Rows | None) -> pa.Array:
        """Return some rows of a column, as a dictionary if that has far fewer values to test."""
        self.load(field.name, rows)
        stored = self._columns.get(field.name)
        is_plain = isinstance(stored, pages.Decoded) and stored.type == field.type
        if rows is None and is_plain and stored is not None and stored.is_repetitive:
            return stored.take(slice(None), encoded=True)
        return self.column(field, rows)

    def batches(self, fields: Sequence[pa.Field], schema: pa.Schema, rows: Rows | None) -> Batches:
        """Yield some rows of all the columns. `fields` are those of the schema."""
        count = self.rows if rows is None else len(rows)
        for field in fields if count else ():
            self.load(field.name, rows)
        for start in range(0, count, _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            columns = [self.column(field, part if rows is None else rows[part]) for field in fields]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def keep(values: pa.Array, rows: Rows) -> pa.Array:
    """Return the rows with some sorted numbers, in the same type."""
    flags = np.zeros(len(values), np.bool_)
    flags[rows] = True
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return arrays.keep_rows(values, pa.Array.from_buffers(pa.bool_(), len(values), [None, bits]))
