"""Opens and reads topics that are JSON Lines files."""

import codecs
import logging
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.errors import TurbineError
from turbine.formats.json.lines import split_lines
from turbine.formats.json.parsing import is_object
from turbine.streaming import origins
from turbine.streaming.checkpoints.checkpoint import position_as
from turbine.streaming.checkpoints.store import MAX_STEM_BYTES, writing
from turbine.streaming.files import rotation
from turbine.streaming.files.rotation import FilePosition
from turbine.streaming.files.sinks import FileSink
from turbine.streaming.messages import Messages
from turbine.streaming.transport import EndOffsets, Offsets
from turbine.windowing.times import wall_clock

_log = logging.getLogger("turbine")
MAX_LINE_BYTES = 1 << 24

_SHOWN_BYTES = 1024  # how much of a line that is too long is kept in its rejection
_IDLE_SECONDS = 0.01
_SPARE_BYTES = 1024  # how much is read beyond the estimated size of a batch
_BLOCK_BYTES, _MAX_BATCH_BYTES = 1 << 16, 1 << 26


class FileTransport:
    """Makes the sources and sinks for the topics in a directory."""

    name = "files"

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # The topics that this app writes, whose lines may carry origins.
        self._written: set[str] = set()

    def _path(self, topic: str) -> Path:
        if len(topic.encode()) > MAX_STEM_BYTES:
            raise TurbineError(f"{topic!r} is too long; a file's topic has {MAX_STEM_BYTES} bytes")
        return self._directory / f"{topic}.jsonl"

    def source(self, topic: str, position: Any, on_gap: Callable[[str], None]) -> "FileTopicSource":
        return FileTopicSource(
            self._path(topic), position, on_gap, has_origins=topic in self._written
        )

    def sink(self, topic: str) -> FileSink:
        with writing(path := self._path(topic)):
            self._directory.mkdir(parents=True, exist_ok=True)
            path.touch()
        self._written.add(topic)
        return FileSink(path)

    def wait(self) -> None:
        """Sleep until it is time to look for new lines."""
        time.sleep(_IDLE_SECONDS)

    def close(self) -> None:
        pass


class FileTopicSource:
    """Reads a topic's file, and after a rotation the rest of it and then the files that follow.

    End offsets count the bytes of all those files in turn, from the file in which reading began.
    """

    partitions = (0,)

    def __init__(
        self, path: Path, position: Any, on_gap: Callable[[str], None], *, has_origins: bool
    ) -> None:
        self._topic_path, self._on_gap, self._has_origins = path, on_gap, has_origins
        self._path = path  # the file that is being read
        self._position = position_as(position or {}, FilePosition)
        # How far the file has been examined, including an unfinished last line.
        self._seen = self._position.byte
        # The mean length of the latest lines, from which the lag is estimated.
        self._line_bytes = (
            max(1, self._position.byte / self._position.line) if self._position.line else 100
        )
        self._finished_bytes = 0  # the total size of the files that were read to their end
        self._stop_at = math.inf

    @property
    def position(self) -> Any:
        """The current position, as a JSON value."""
        return msgspec.to_builtins(self._position)

    @property
    def _limit(self) -> float:
        """The byte of the current file at which to stop, or infinity if there is no stop."""
        return self._stop_at - self._finished_bytes

    def poll(self, batch_size: int) -> Iterator[Messages]:
        if not (file := self._open()):
            return
        with file:
            is_complete = self._path != self._topic_path and self._has_successor()
            if not rotation.bytes_before(file, self._position.byte).endswith(b"\n"):
                self._skip_preamble(file, is_first=not self._position.byte)
            lines, refusal = self._whole_lines(file, batch_size, is_complete=is_complete), None
            if len(lines) == 1 and arrays.byte_count(lines) > MAX_LINE_BYTES:
                shown = pa.array([lines[0].as_buffer()[:_SHOWN_BYTES].to_pybytes()], lines.type)
                lines = shown if self._skip_line(file) or is_complete else lines[:0]
                refusal = f"the line has more than {MAX_LINE_BYTES:,} bytes"
            status = os.fstat(file.fileno())
            byte = file.tell() if lines else self._position.byte
            line = self._position.line + len(lines)
            after = FilePosition.of(file, line, byte, self._written_ns(status))
        if lines:
            self._line_bytes = max(1, (after.byte - self._position.byte) / len(lines))
            offsets = np.arange(self._position.line, after.line)
            lines, found = (
                origins.split_lines(lines, offsets) if self._has_origins else (lines, None)
            )
            yield Messages(0, offsets, lines, refusal=refusal, origins=found)
        self._position = after
        if is_complete and not lines and self._seen >= status.st_size:
            self._leave_rotated_file()
        elif status.st_size < self._limit < math.inf and self._path == self._topic_path:
            self._on_gap(f"{self._path} has been cut short while it was read")
            self._stop_at = self._finished_bytes + status.st_size

    def _written_ns(self, status: os.stat_result) -> int | None:
        """Return the `written_ns` of a new position in the current file."""
        known = self._position.written_ns
        if self._path != self._topic_path:
            return known
        if known is None:
            known = rotation.last_written_ns(self._topic_path, self._path)
        return max(known, status.st_mtime_ns)

    def _leave_rotated_file(self) -> None:
        for path in rotation.written_out_of_order(self._topic_path, self._path, self._position):
            self._on_gap(
                f"{path} has new lines, but its name puts it before {self._path}, which was read"
            )
        self._go_on_to(self._later_files())

    def _later_files(self) -> list[Path]:
        return rotation.later(self._topic_path, self._path, self._position)

    def _open(self) -> BinaryIO | None:
        """Open the file that the position is in, or return None to try again at the next poll."""
        found = rotation.find(self._topic_path, self._position, self._path)
        is_renamed = found and found[0] != self._topic_path
        if not is_renamed and (missed := rotation.filled_since(self._topic_path, self._position)):
            if found:
                found[1].close()
            self._go_back_to(missed)
            return None
        if not found:
            if self._position.byte:
                self._go_past_gap()
            else:
                self._path, self._position = self._topic_path, FilePosition(self._position.line)
            return None
        self._path, file = found
        return file

    def _start_topic_file(self) -> None:
        """Move to the start of the file that has the topic's own name."""
        self._path, self._seen = self._topic_path, 0
        self._position = FilePosition(self._position.line)

    def _go_past_gap(self) -> None:
        """Report that the file being read is gone or cut short, and move to what remains."""
        how = "has been cut short or replaced" if self._topic_path.exists() else "is gone"
        self._on_gap(
            f"{self._topic_path} {how} since {self._position.line:,} lines of it were read"
        )
        # A copy that was made before the file was truncated may hold the lines that came next.
        if copy := rotation.find_copy(self._topic_path, self._position):
            self._path, self._position = copy
        else:
            self._start_topic_file()
        if self._stop_at < math.inf:
            self._stop_at = self._end()

    def _go_back_to(self, missed: list[Path]) -> None:
        """Report files that were filled and rotated between polls, and move to the first."""
        self._on_gap(f"{self._topic_path} has been filled and rotated since it was found empty")
        self._start_topic_file()
        self._go_on_to(missed)
        if self._stop_at < math.inf:
            self._stop_at = self._end()

    def _has_successor(self) -> bool:
        """Return whether a later file has lines, which shows that the current one is complete."""
        return any(map(rotation.size_of, self._later_files()))

    def _go_on_to(self, paths: list[Path]) -> None:
        """Move to the start of the first of these files that is not compressed."""
        for path in paths:
            if rotation.is_compressed(path):
                self._on_gap(f"{path} was rotated and compressed before it was read")
                continue
            written_ns = None
            if path == self._topic_path:
                written_ns = rotation.last_written_ns(path, like=self._path)
            with path.open("rb") as file:
                self._position = FilePosition.of(file, self._position.line, 0, written_ns)
            self._path = path
            self._finished_bytes, self._seen = self._finished_bytes + self._seen, 0
            return

    def _skip_preamble(self, file: BinaryIO, *, is_first: bool) -> None:
        """Skip a byte order mark, or the line ending of a line that was read before it had one."""
        start, ahead = file.tell(), file.read(3)
        if is_first and ahead.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise TurbineError(f"{self._path} is in UTF-16; save it as UTF-8")
        first_line = ahead + file.readline(_BLOCK_BYTES) if is_first else b""
        if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*(\{|$)", first_line):
            raise TurbineError(
                f"{self._path} is one JSON array, and a topic has an object on each line; "
                "convert it with dataframe.read_json(...).write_json(...)"
            )
        if re.search(rb"\}\r+\{", first_line):
            raise TurbineError(
                f"{self._path} ends its lines with CR alone; save it with LF or CRLF"
            )
        marks = [codecs.BOM_UTF8] if is_first else [b"\n", b"\r\n"]
        file.seek(start + next((len(mark) for mark in marks if ahead.startswith(mark)), 0))

    def _whole_lines(self, file: BinaryIO, batch_size: int, *, is_complete: bool) -> pa.Array:
        """Read up to `batch_size` complete lines. A line that is too long comes alone, truncated.

        If the file `is_complete`, an unfinished last line is returned too, since it will not grow.
        """
        start, lines = file.tell(), self._next_lines(file, batch_size)
        if not lines:
            self._seen = start
            return lines
        offsets = arrays.offsets(lines)
        count = int(offsets[:-1].searchsorted(min(self._limit - start, _MAX_BATCH_BYTES)))
        if offsets[count] > MAX_LINE_BYTES:
            too_long = np.flatnonzero(np.diff(offsets[: count + 1]) > MAX_LINE_BYTES)
            if len(too_long) and not (count := int(too_long[0])):
                file.seek(start + int(offsets[1]) - 1)
                return lines[:1]
        self._seen = start + int(offsets[count])
        last = lines[count - 1].as_py() if count else b"\n"
        if not (is_complete or last.endswith(b"\n") or is_object(last)):
            count -= 1
            if self._limit < math.inf and not last.isspace():
                why = "it has no line feed, and is not one whole JSON object"
                line = self._position.line + count + 1
                _log.warning("line %d of %s is left unread: %s", line, self._path, why)
        file.seek(start + int(offsets[count]))
        return lines[:count]

    def _next_lines(self, file: BinaryIO, count: int) -> pa.Array:
        """Read up to `count` lines. Only one that is too long, or the file's last, is not whole."""
        start, size = file.tell(), int(1.05 * count * self._line_bytes) + _SPARE_BYTES
        while True:
            lines = split_lines(data := file.read(size := min(size, _MAX_BATCH_BYTES)))
            if len(data) < size or len(lines) > count:
                return lines[:count]
            if size == _MAX_BATCH_BYTES:
                return lines[: max(1, len(lines) - 1)]
            file.seek(start)
            size *= 4

    def _skip_line(self, file: BinaryIO) -> bool:
        """Skip to the end of a line without keeping it, and return whether the line is finished."""
        file.seek(max(file.tell(), self._seen - 1))
        while (part := file.readline(_BLOCK_BYTES)) and not part.endswith(b"\n"):
            pass
        self._seen = file.tell()
        if not part and self._limit < math.inf:
            why = f"it has no line feed, and more than {MAX_LINE_BYTES:,} bytes"
            _log.warning(
                "line %d of %s is left unread: %s", self._position.line + 1, self._path, why
            )
        return bool(part)

    def _end(self) -> int:
        """Return the end offset, in bytes over the current file and all that follow it."""
        path = self._topic_path
        if found := rotation.find(path, self._position, self._path):
            path, file = found
            file.close()
        elif not (self._position.line or path.exists()):
            raise TurbineError(f"the topic's file {path} does not exist")
        elif self._position.byte:  # the next poll will report the gap
            return self._finished_bytes + self._seen + 1
        later = rotation.later(self._topic_path, path, self._position)
        files = [path, *(each for each in later if not rotation.is_compressed(each))]
        return self._finished_bytes + sum(map(rotation.size_of, files))

    def find_ends(self) -> Future[EndOffsets]:
        ends: Future[EndOffsets] = Future()
        try:
            offsets = {0: self._end()}
            ends.set_result(EndOffsets(offsets, offsets, wall_clock()))
        except TurbineError as error:
            ends.set_exception(error)
        return ends

    def lag(self, ends: Offsets) -> dict[int, int]:
        unread = {
            p: min(end, self._stop_at) - self._finished_bytes - self._seen
            for p, end in ends.items()
        }
        return {
            partition: math.ceil(max(0, n) / self._line_bytes) for partition, n in unread.items()
        }

    def stop_at(self, ends: Offsets) -> None:
        self._stop_at = ends[0]

    @property
    def is_at_stop(self) -> bool:
        """Whether the source has read up to the offset that `stop_at` was given."""
        return self._seen >= self._limit
