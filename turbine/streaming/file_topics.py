"""Topics as JSON Lines files, with no server."""

import codecs
import contextlib
import io
import logging
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import filelock
import msgspec
import numpy as np

from turbine.errors import TurbineError
from turbine.formats.json.parsing import is_object
from turbine.formats.json.writing import as_lines
from turbine.streaming.checkpoint import Undelivered, position_as
from turbine.streaming.messages import Messages
from turbine.streaming.store import LONGEST_STEM, Folder, sync, writing
from turbine.streaming.transport import Ends
from turbine.windowing.times import wall_clock

_log = logging.getLogger("turbine")
MOST_LINE_BYTES = 1 << 24

_WITNESS_BYTES, _BLOCK_BYTES, _MOST_BATCH_BYTES = 1024, 1 << 16, 1 << 26
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class FileTransport:
    name = "files"

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _path(self, topic: str) -> Path:
        if len(topic.encode()) > LONGEST_STEM:
            raise TurbineError(f"{topic!r} is too long; a file's topic has {LONGEST_STEM} bytes")
        return self._directory / f"{topic}.jsonl"

    def source(self, topic: str, position: Any) -> "FileSource":
        return FileSource(self._path(topic), position)

    def sink(self, topic: str) -> "FileSink":
        with writing(path := self._path(topic)):
            self._directory.mkdir(parents=True, exist_ok=True)
            path.touch()
        return FileSink(path)

    def close(self) -> None:
        pass


class _Position(msgspec.Struct):
    line: _Count = 0
    byte: _Count = 0
    witness: int = 0  # a checksum of the bytes just before, which shows if the file is another now


class FileSource:
    partitions = (0,)

    def __init__(self, path: Path, position: Any) -> None:
        self._path = path
        self._at = position_as(position or {}, _Position)
        self._seen = self._at.byte  # which also covers a last line that is not whole yet
        self._limit = math.inf

    @property
    def position(self) -> Any:
        return msgspec.to_builtins(self._at)

    def poll(self, most: int) -> Iterator[Messages]:
        if not self._at.byte and not self._path.exists():
            return
        with self._open() as file:
            before = self._check_past(file)
            if not before.endswith(b"\n"):
                self._skip_preamble(file, is_first=not before)
            lines, refusal = self._whole_lines(file, most), None
            if lines and len(lines[0]) > MOST_LINE_BYTES:
                lines = [lines[0][:_WITNESS_BYTES]] if self._pass_line(file) else []
                refusal = f"the line has more than {MOST_LINE_BYTES:,} bytes"
            end = file.tell()
            file.seek(max(0, end - _WITNESS_BYTES))
            witness = zlib.crc32(file.read(min(end, _WITNESS_BYTES)))
        if lines:
            offsets = np.arange(self._at.line, self._at.line + len(lines))
            yield Messages(0, offsets, lines, refusal=refusal)
            self._at = _Position(self._at.line + len(lines), end, witness)

    def _open(self) -> BinaryIO:
        try:
            return self._path.open("rb", buffering=1 << 16)
        except FileNotFoundError:
            raise self._replaced("is gone") from None

    def _check_past(self, file: BinaryIO) -> bytes:
        """Go to the position, by way of the last bytes that were read."""
        file.seek(max(0, self._at.byte - _WITNESS_BYTES))
        before = file.read(min(self._at.byte, _WITNESS_BYTES))
        is_short = os.fstat(file.fileno()).st_size < self._limit < math.inf
        if is_short or zlib.crc32(before) != self._at.witness:
            raise self._replaced("has been cut short or replaced")
        return before

    def _replaced(self, how: str) -> TurbineError:
        return TurbineError(
            f"{self._path} {how} since {self._at.line:,} lines of it were read. A topic may only "
            "grow: put the file back, or give the app a new app_id to start from its first line"
        )

    def _skip_preamble(self, file: BinaryIO, *, is_first: bool) -> None:
        """Pass a byte order mark, or the end of a line that was read before it had one."""
        start, ahead = file.tell(), file.read(3)
        if is_first and ahead.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise TurbineError(f"{self._path} is in UTF-16; save it as UTF-8")
        marks = [codecs.BOM_UTF8] if is_first else [b"\n", b"\r\n"]
        file.seek(start + next((len(mark) for mark in marks if ahead.startswith(mark)), 0))

    def _whole_lines(self, file: BinaryIO, most: int) -> list[bytes]:
        """A line that is too long comes alone, and perhaps only its start."""
        lines: list[bytes] = []
        end = start = file.tell()
        while len(lines) < most and end - start < _MOST_BATCH_BYTES:
            if not (block := file.read(_BLOCK_BYTES)):
                break
            lines += io.BytesIO(block + file.readline(MOST_LINE_BYTES + 1)).readlines()
            end = file.tell()
            if len(lines[-1]) > MOST_LINE_BYTES:
                most = min(most, max(1, len(lines) - 1))
            elif not lines[-1].endswith(b"\n"):  # what is written from now on would be its rest
                break
        end -= sum(map(len, lines[most:]))
        del lines[most:]
        while lines and end - len(lines[-1]) >= self._limit:
            end -= len(lines.pop())
        if lines and len(lines[0]) > MOST_LINE_BYTES:
            file.seek(end - 1)
            return lines
        self._seen = end
        if lines and not lines[-1].endswith(b"\n") and not is_object(lines[-1]):
            end -= len(unfinished := lines.pop())
            if self._limit < math.inf and not unfinished.isspace():
                line = self._at.line + len(lines) + 1
                why = "it has no line feed, and is not one whole JSON object"
                _log.warning("line %d of %s is left unread: %s", line, self._path, why)
        file.seek(end)
        return lines

    def _pass_line(self, file: BinaryIO) -> bool:
        """Go to the end of a line without keeping it. Returns whether it has one yet."""
        file.seek(max(file.tell(), self._seen - 1))
        while (part := file.readline(_BLOCK_BYTES)) and not part.endswith(b"\n"):
            pass
        self._seen = file.tell()
        if not part and self._limit < math.inf:
            why = f"it has no line feed, and more than {MOST_LINE_BYTES:,} bytes"
            _log.warning("line %d of %s is left unread: %s", self._at.line + 1, self._path, why)
        return bool(part)

    def find_ends(self) -> Future[Ends]:
        ends: Future[Ends] = Future()
        try:
            ends.set_result({0: self._path.stat().st_size})
        except FileNotFoundError:
            ends.set_exception(TurbineError(f"the topic's file {self._path} does not exist"))
        return ends

    def lag(self, ends: Ends) -> dict[int, int]:
        line_bytes = self._at.byte / self._at.line if self._at.line else 100
        return {0: math.ceil(max(0, ends[0] - self._seen) / line_bytes)}

    def stop_at(self, ends: Ends) -> None:
        self._limit = ends[0]


class _HeldLines:
    """Lines go into the checkpoint first and to their file after, so each gets there once."""

    most_bytes: int | None = None

    def __init__(self) -> None:
        self._held = bytearray()

    @property
    def waiting_bytes(self) -> int:
        return len(self._held)

    def write(self, values: Sequence[bytes], keys: Sequence[bytes | None] | None = None) -> None:
        self._held += as_lines(values)

    def around_checkpoint(self) -> contextlib.AbstractContextManager[Undelivered | None]:
        raise NotImplementedError

    def flush(self) -> None:
        with self.around_checkpoint():
            pass


class FileSink(_HeldLines):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))  # others may append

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
            # Someone else has written since, perhaps after half a line of ours.
            same = np.frombuffer(found, np.uint8) == np.frombuffer(lines, np.uint8, len(found))
            _end_line(file)
            file.write(lines[lines.rfind(b"\n", 0, int(np.argmin([*same, False]))) + 1 :])


def _end_line(file: BinaryIO) -> None:
    """Go to the end of a file, and see that a new line can start there."""
    file.seek(max(0, file.seek(0, 2) - 1))
    if file.read(1) not in (b"", b"\n"):
        file.write(b"\n")
        file.flush()


class ObjectSink(_HeldLines):
    """For a file system that cannot append: a new file at each checkpoint."""

    def __init__(self, folder: Folder, stem: str) -> None:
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
