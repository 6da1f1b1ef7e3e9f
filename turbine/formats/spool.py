"""Keeps what was read for further passes: its start in memory, and the rest on disk."""

import io
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

import pyarrow as pa

from turbine.formats.files import FileError

_MEMORY_BYTES = 64 << 20  # a spool writes to disk what does not fit in this size


@dataclass
class Chunk:
    """The rows that one piece of a text file gave. Each format adds its columns."""

    file: int  # the file's position among the files
    rows: int

    def __len__(self) -> int:
        return self.rows


C = TypeVar("C", bound=Chunk)


def resuming(begun: Iterator[C], read: Callable[[], Iterator[C]]) -> Callable[[], Iterator[C]]:
    """Return a function that gives a reading that has `begun`, and at later calls a new one."""
    unused = [begun]
    return lambda: unused.pop() if unused else read()


class Spool:
    """Named columns that can be read one at a time, any number of times, all in the same chunks.

    Its file has no name, so it is deleted even if the process is killed.
    """

    def __init__(self) -> None:
        self.files: list[int] = []  # for each chunk, the position of the file that it came from
        self.sizes: list[int] = []  # for each chunk, the number of rows
        # For each column and chunk, the array or else its offset in the file.
        self._columns: dict[str, dict[int, pa.Array | int]] = {}
        self._room = _MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()  # readers share the file's position

    def append(self, file: int, rows: int, columns: dict[str, pa.Array]) -> None:
        """Add a chunk. A column that it lacks is null."""
        self.files.append(file)
        self.sizes.append(rows)
        self.replace(len(self.sizes) - 1, columns)

    def replace(self, chunk: int, columns: dict[str, pa.Array]) -> None:
        """Set some columns of the chunk with this number."""
        for name, values in columns.items():
            self._room -= values.get_total_buffer_size()
            stored = values if self._room >= 0 else self._write(values)
            self._columns.setdefault(name, {})[chunk] = stored

    def pair_with(self, again: Iterator[C], count: int) -> Iterator[tuple[int, C]]:
        """Number the first chunks of a second reading, and raise if they differ from the first."""
        for number in range(count):
            same = next(again, None)
            if same is None or (same.file, same.rows) != (self.files[number], self.sizes[number]):
                raise FileError("it changed while it was being read")
            yield number, same

    def _write(self, values: pa.Array) -> int:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, io.SEEK_END)
        pickle.dump(values, self._file, pickle.HIGHEST_PROTOCOL)
        return offset

    def chunks(self, name: str, dtype: pa.DataType) -> Iterator[pa.Array]:
        """Yield a column's chunks as they were stored, and nulls of `dtype` where none was."""
        column = self._columns.get(name, {})
        for chunk, rows in enumerate(self.sizes):
            stored = column.get(chunk)
            if isinstance(stored, int):
                assert self._file
                with self._lock:
                    self._file.seek(stored)
                    stored = pickle.load(self._file)
            yield pa.nulls(rows, dtype) if stored is None else stored


def group_batches(
    batches: Iterable[pa.RecordBatch], enough_rows: int, enough_bytes: int
) -> Iterator[list[pa.RecordBatch]]:
    """Yield lists of consecutive batches, each with at least `enough_rows` or `enough_bytes`."""
    held, rows, size = [], 0, 0
    for batch in filter(len, batches):
        held.append(batch)
        rows += batch.num_rows
        if rows >= enough_rows or (size := size + batch.nbytes) >= enough_bytes:
            yield held
            held, rows, size = [], 0, 0
    if held:
        yield held
