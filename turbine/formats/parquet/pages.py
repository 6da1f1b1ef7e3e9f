"""The fast path that decodes one column of a row group. Arrow's reader takes what it declines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.arrow import arrays
from turbine.forking import cached_property
from turbine.formats.blocks import view_of
from turbine.formats.parquet.footers import FlatColumn
from turbine.native import interop
from turbine.native.files import parquet
from turbine.native.files.parquet import SLACK, ColumnChunk, Page
from turbine.native.text.columns import SPANS, TextColumn
from turbine.runtime.ordering import Rows

_WIDTHS = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "BYTE_ARRAY": 0}
# Arrow's names for the codecs. It has one name for Parquet's two kinds of LZ4, so they are absent.
_CODECS = {"UNCOMPRESSED": None, "SNAPPY": None, "ZSTD": "zstd", "GZIP": "gzip", "BROTLI": "brotli"}
_FEWEST_ROWS_PER_PAGE = 64
_MOST_BYTES = 1 << 30  # in the pages of a chunk, which a damaged header could overstate


@dataclass
class Decoded:
    """The values of a column chunk. Those of text are the numbers of its `entries`."""

    type: pa.DataType
    values: NDArray[Any]
    is_valid: NDArray[np.bool_] | None
    entries: TextColumn | None

    def take(self, rows: Rows | slice, *, encoded: bool) -> pa.Array:
        """Return some rows, which for text are a dictionary array if `encoded`."""
        values = self.values[rows]
        is_valid = None if self.is_valid is None else self.is_valid[rows]
        if self.entries is not None:
            indices = arrays.from_numbers(values, is_valid)
            if not encoded:
                return _copy_entries(self.entries, indices)
            if isinstance(rows, slice) or self.entries.rows <= len(values):
                return pa.DictionaryArray.from_arrays(indices, self._dictionary, safe=False)
            # These rows are fewer than the entries, so each gets an entry of its own.
            texts = _copy_entries(self.entries, indices)
            texts = pa.Array.from_buffers(texts.type, len(texts), [None, *texts.buffers()[1:]])
            own = arrays.from_numbers(np.arange(len(texts), dtype=np.int32), is_valid)
            return pa.DictionaryArray.from_arrays(own, texts, safe=False)
        if self.type.byte_width > 8:
            low, valid = values.astype(np.int64), np.ones(len(values), np.bool_)
            wide = pa.decimal128(self.type.precision, self.type.scale)
            valid = valid if is_valid is None else is_valid
            return arrays.from_halves(low, low >> 63, valid, wide).cast(self.type)
        values = values.astype(f"i{self.type.byte_width}", copy=False)
        return arrays.from_numbers(values, is_valid).view(self.type)

    @property
    def is_repetitive(self) -> bool:
        return self.entries is not None and 2 * self.entries.rows <= len(self.values)

    @cached_property
    def _dictionary(self) -> pa.Array:
        assert self.entries is not None
        return interop.copy_text(self.entries)


def _copy_entries(entries: TextColumn, indices: pa.Array) -> pa.Array:
    text = entries.copy()
    text.rows, text.indices, text.byte_count = len(indices), arrays.address(indices), 0
    text.validity = indices.buffers()[0].address if indices.null_count else 0
    return interop.copy_text(text)


def decode(
    file: pa.NativeFile, column: FlatColumn, group: int, rows: int, wanted: Rows | None
) -> Decoded | None:
    """Decode a column of a row group, or return None to decline.

    If only some rows are `wanted`, pages with none of them are skipped, and their rows are garbage.
    """
    stored, width = column.chunks[group], _WIDTHS.get(column.physical_type)
    codec, size = stored.compression, stored.total_compressed_size
    if width is None or codec not in _CODECS or stored.file_path or stored.num_values != rows:
        return None
    start = stored.data_page_offset
    if 0 < (stored.dictionary_page_offset or 0) < start:
        start = stored.dictionary_page_offset
    if not (0 < size < _MOST_BYTES and 0 < start <= file.size() - size):
        return None
    data, room = pa.allocate_buffer(size + SLACK), rows // _FEWEST_ROWS_PER_PAGE + 2
    file.seek(start)
    if file.readinto(view_of(data)[:size]) != size:
        return None
    pages = pa.allocate_buffer(room * Page.BYTES)
    chunk = ColumnChunk(
        data.address, size, rows, width, column.is_optional, codec != "UNCOMPRESSED"
    )
    chunk.pages = pages.address
    if wanted is not None:
        chunk.wanted, chunk.wanted_count = wanted.ctypes.data, len(wanted)
    if not parquet.list_pages(chunk, room) or chunk.body_bytes > _MOST_BYTES:
        return None
    bodies = pa.allocate_buffer(chunk.body_bytes + SLACK)
    chunk.bodies = bodies.address
    if _CODECS[codec] and not _decompress(chunk, data, bodies, pa.Codec(_CODECS[codec])):
        return None
    values, flags = pa.allocate_buffer((width or 4) * rows + SLACK), pa.allocate_buffer(rows)
    chunk.values, chunk.is_valid = values.address, flags.address
    if not width:
        # Routines for text read spans a chunk at a time, and a null row has the first entry's.
        starts, sizes = (interop.allocate(chunk.most_entries, 64) for _ in range(2))
        view_of(starts)[:8] = view_of(sizes)[:8] = bytes(8)
        chunk.entry_starts, chunk.entry_sizes = starts.address, sizes.address
    if not parquet.decode_pages(chunk):
        return None
    entries = None
    if not width:
        entries = TextColumn(SPANS, starts.address, sizes.address, 0, chunk.entry_count)
        entries.is_binary = dtypes.logical(column.type) == dtypes.BINARY
        entries._owners = data, bodies, starts, sizes
    is_valid = np.frombuffer(flags, np.bool_) if chunk.nulls else None
    return Decoded(column.type, np.frombuffer(values, f"i{width or 4}", rows), is_valid, entries)


def _decompress(chunk: ColumnChunk, data: pa.Buffer, bodies: pa.Buffer, codec: pa.Codec) -> bool:
    """Give each page its body, with one of Arrow's codecs. Return whether all were sound."""
    used = 0
    for page in (Page.at(chunk.pages, number) for number in range(chunk.page_count)):
        if page.body or not page.size:
            continue
        stored = data.slice(page.stored - data.address, page.stored_size)
        try:
            body = codec.decompress(stored, page.size)
        except (OSError, pa.ArrowException):
            return False
        if len(body) != page.size:
            return False
        view_of(bodies)[used : used + page.size] = view_of(body)
        page.body, used = bodies.address + used, used + page.size
    return True
