"""Keeps rows in a temporary file, as blocks in Arrow's IPC format."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from turbine.errors import MemoryBudgetError
from turbine.operators.pieces import Piece
from turbine.operators.spilling.budget import Budget
from turbine.operators.spilling.sizes import cut, deserialize, serialize, size_of


class SpillFile:
    """A file that is made at the first write. It has no name, so it goes however a process ends."""

    def __init__(self, budget: Budget) -> None:
        self.block_bytes = budget.block_bytes
        self._file: IO[bytes] | None = None

    def write(self, block: pa.Buffer) -> range:
        """Add a block, and return the positions of its bytes."""
        try:
            self._file = self._file or tempfile.TemporaryFile(prefix="turbine-")  # noqa: SIM115
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(block)
            self._file.flush()
        except OSError as error:
            raise MemoryBudgetError(
                f"the rows exceed the memory budget, and cannot be spilled to disk: {error}; set "
                "TMPDIR to a folder with room, or use turbine.dataframe.set_memory_budget()"
            ) from error
        return range(start, start + block.size)

    def read(self, place: range) -> pa.Table:
        assert self._file
        self._file.seek(place.start)
        return deserialize(self._file.read(len(place)))

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # it tries again to write what a full disk refused
                self._file.close()


class SpilledRows:
    """Some rows of a file. They can be read many times, and give at least one piece if any came."""

    def __init__(self, file: SpillFile, pieces: Iterable[Piece] = ()) -> None:
        self._file, self._places = file, list[range]()
        self.rows = self.size = 0
        for piece in pieces:
            self.append(piece)

    def append(self, piece: Piece) -> None:
        if not len(piece) and self._places:
            return
        if not self.rows:
            self._places.clear()  # so that a block with no rows is never one of several
        blocks = cut(piece, 2 * self._file.block_bytes)
        self._places += (self._file.write(serialize([block])) for block in blocks)
        self.rows, self.size = self.rows + len(piece), self.size + size_of(piece)

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self._file.read, self._places)


class KeptRows:
    """Rows that several steps read, until they are closed. Those beyond the budget go to disk."""

    def __init__(self, pieces: Iterable[Piece], budget: Budget) -> None:
        self._held: list[Piece] = []
        with contextlib.ExitStack() as closing:
            reservation = closing.enter_context(budget.reservation("keep the rows"))
            file = closing.enter_context(contextlib.closing(SpillFile(budget)))
            self._spilled, size, has_room = SpilledRows(file), 0, True
            for piece in pieces:
                size += size_of(piece)
                # The readers have yet to ask for memory, so this takes much less than it could.
                has_room = has_room and size < budget.limit // 4 and reservation.try_resize(size)
                (self._held if has_room else self._spilled).append(piece)
            self.close = closing.pop_all().close

    def __iter__(self) -> Iterator[Piece]:
        yield from self._held
        yield from self._spilled
