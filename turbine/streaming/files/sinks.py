"""Sinks that write lines to files exactly once."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock
import numpy as np

from turbine.formats.json.writing import as_lines
from turbine.streaming import origins
from turbine.streaming.checkpoints.checkpoint import Undelivered
from turbine.streaming.checkpoints.store import StateFolder, sync, writing
from turbine.streaming.transport import OutgoingMessages
from turbine.windowing.times import wall_clock


class _HeldLines:
    """A sink that holds lines until a checkpoint stores them, and only then writes them out."""

    max_bytes: int | None = None
    has_envelope = False

    def __init__(self) -> None:
        self._held = bytearray()

    @property
    def waiting_bytes(self) -> int:
        return len(self._held)

    def write(self, messages: OutgoingMessages) -> None:
        if not messages.runs:
            self._held.extend(as_lines(messages.values))
        for origin, start, stop in messages.runs:
            lines = messages.values[start:stop]
            self._held.extend(origins.labelled_lines(lines, origin) if origin else as_lines(lines))

    def around_checkpoint(self) -> contextlib.AbstractContextManager[Undelivered | None]:
        raise NotImplementedError

    def flush(self) -> None:
        with self.around_checkpoint():
            pass


class FileSink(_HeldLines):
    """A sink that appends to a local file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        # The file is locked because other processes may append to it too.
        self._lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))

    @contextlib.contextmanager
    def _appending(self) -> Iterator[BinaryIO]:
        with writing(self._path):
            with self._lock, self._path.open("a+b") as file:
                yield file
            sync(self._path)

    @contextlib.contextmanager
    def around_checkpoint(self) -> Iterator[Undelivered | None]:
        if not self._held:
            yield None
            return
        with self._appending() as file:
            _end_line(file)
            yield Undelivered(file.tell(), bytes(self._held))
            file.write(self._held)
            self._held.clear()

    def recover(self, undelivered: Undelivered) -> None:
        start, lines = undelivered
        with self._appending() as file:
            file.seek(start)
            found = file.read(len(lines))
            if lines.startswith(found) and (found or file.seek(0, 2) == start):
                file.write(lines[len(found) :])
                return
            # Another process has written since, perhaps after half of one of these lines.
            same = np.frombuffer(found, np.uint8) == np.frombuffer(lines, np.uint8, len(found))
            _end_line(file)
            file.write(lines[lines.rfind(b"\n", 0, int(np.argmin([*same, False]))) + 1 :])


def _end_line(file: BinaryIO) -> None:
    """Seek to the end of a file, and add a line feed if its last line has none."""
    file.seek(max(0, file.seek(0, 2) - 1))
    if file.read(1) not in (b"", b"\n"):
        file.write(b"\n")
        file.flush()


class ObjectSink(_HeldLines):
    """A sink for file systems that cannot append, which writes a new file at each checkpoint."""

    def __init__(self, folder: StateFolder, stem: str) -> None:
        super().__init__()
        self._folder, self._stem = folder, stem

    @contextlib.contextmanager
    def around_checkpoint(self) -> Iterator[Undelivered | None]:
        undelivered = Undelivered(wall_clock(), bytes(self._held)) if self._held else None
        yield undelivered
        if undelivered:
            self.recover(undelivered)
            self._held.clear()

    def recover(self, undelivered: Undelivered) -> None:
        name = f"{self._stem}-{undelivered.start}-{zlib.crc32(undelivered.lines):08x}.jsonl"
        self._folder.write(name, undelivered.lines)
