"""Splits a JSON file into documents, each of which is the text of one row."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import pyarrow as pa

from turbine.arrow import arrays
from turbine.formats.blocks import BlockReader, open_blocks
from turbine.formats.files import File, FileError
from turbine.formats.json import parsing
from turbine.formats.json.lines import split_lines

_PIECE_BYTES = 2 << 20
# The first pieces are small, because they are likely to take the slow route that widens the types.
_FIRST_PIECE_BYTES = (1 << 11, 1 << 15, 1 << 19)
_MAX_FIRST_LINE = 1 << 20  # in bytes; a longer line is not read just to detect the layout
_FIRST_LINE = re.compile(rb"\s*+([^\n]*\n?)")
_SEPARATORS = re.compile(r"[ \t\r\n,\ufeff]*")


class JsonPiece(NamedTuple):
    """Consecutive documents of a file, which are decoded together."""

    documents: pa.Array  # of bytes
    lines: Sequence[int]  # the line on which each document starts

    @property
    def data(self) -> pa.Buffer:
        """The bytes of all the documents."""
        return self.documents.buffers()[2][: arrays.byte_count(self.documents)]


def split(file: File, encoding: str) -> Iterator[JsonPiece]:
    """Split a file into pieces. It is JSON Lines if its first line is a whole object."""
    with open_blocks(file, encoding, next(_piece_sizes())) as reader:
        if _starts_with_object_line(reader):
            yield from _lines(reader)
            return
    with file.open_text(encoding) as text:
        yield from _in_pieces(_objects(text))


def _starts_with_object_line(reader: BlockReader) -> bool:
    """Return whether the first line that is not blank is one whole object."""
    while (found := _FIRST_LINE.match(reader.block)) and len(found[1]) < _MAX_FIRST_LINE:
        if found[1].endswith(b"\n") or reader.is_at_end:
            return parsing.is_object(found[1])
        reader.fill(2 * len(reader.block) + 1)
    return False


def _piece_sizes() -> Iterator[int]:
    first = (min(size, _PIECE_BYTES) for size in _FIRST_PIECE_BYTES)
    return itertools.chain(first, itertools.repeat(_PIECE_BYTES))


def _lines(reader: BlockReader) -> Iterator[JsonPiece]:
    """Yield the pieces of a JSON Lines file."""
    number = 1
    for size in _piece_sizes():
        reader.fill(max(size, 2 * len(reader.block)) if number > 1 else size)
        lines = split_lines(reader.block)
        if reader.is_at_end and not lines:
            return
        if not reader.is_at_end and reader.block[-1] != ord("\n"):
            lines = lines[:-1]
        if lines:
            reader.take(arrays.byte_count(lines))
            yield JsonPiece(lines, range(number, number := number + len(lines)))


def _in_pieces(objects: Iterator[tuple[str, int]]) -> Iterator[JsonPiece]:
    """Group documents, each with its line number, into pieces of about the sizes wanted."""
    for room in _piece_sizes():
        documents, lines = [], []
        for document, line in objects:
            documents.append(document)
            lines.append(line)
            if (room := room - len(document)) <= 0:
                break
        if not documents:
            return
        yield JsonPiece(pa.array(documents, pa.large_binary()), lines)


def _objects(text: TextIO) -> Iterator[tuple[str, int]]:
    """Yield each top-level value, or each item of a top-level array, with its line number."""
    buffer, line, position, is_in_array = "", 1, 0, False
    while True:
        gap = _SEPARATORS.match(buffer, position)
        start = gap.end() if gap else position
        line += buffer.count("\n", position, start)
        if buffer.startswith("]" if is_in_array else "[", start):
            position, is_in_array = start + 1, not is_in_array
            continue
        try:
            position = parsing.end_of_value(buffer, start)
        except json.JSONDecodeError as error:
            # Doubling the buffer keeps the time proportional to the length of a value.
            more = _may_be_cut_short(error) and text.read(max(_PIECE_BYTES, len(buffer) - start))
            if more:
                buffer, position = buffer[start:] + more, 0
                continue
            if start < len(buffer):
                raise _malformed(error, start, line) from None
            if is_in_array:
                raise FileError("it ends before its array is closed") from None
            return
        yield buffer[start:position], line
        line += buffer.count("\n", start, position)


def _may_be_cut_short(error: json.JSONDecodeError) -> bool:
    """Return whether the error may only mean that the buffer ends in the middle of a value."""
    # The error points at the start of the unfinished token, such as `true` or an escape. The
    # longest such token is an escaped surrogate pair.
    is_near_the_end = len(error.doc) - error.pos <= len(r"\u0000\u0000")
    return is_near_the_end or error.msg.startswith("Unterminated")


def _malformed(error: json.JSONDecodeError, start: int, line: int) -> FileError:
    at_line = line + error.doc.count("\n", start, error.pos)
    rest = error.doc[error.pos : error.pos + 60].splitlines()
    place = f"at {rest[0]!r} on line {at_line}" if rest and rest[0] else f"on line {at_line}"
    return FileError(f"line {line} is not a JSON object: {parsing.problem_of(error)} {place}")
