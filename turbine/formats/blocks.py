"""Reads text files in blocks of bytes, which routines then work on with no copy."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.formats.files import File, FileError, wrong_encoding_error
from turbine.native.files.ascii import is_ascii

_PADDING = bytes(64)  # routines read whole vectors, and so past the end of a block
_MAX_BLOCK_BYTES = 2**31 - 128  # offsets into a block have 32 bits
_MAX_THREADS = 8  # more would only take memory, as one thread has to read the blocks for them all
_LINE_BREAK = re.compile(rb"\r\n?|\n")


class BlockReader:
    """Reads a binary stream into `block`, of which its user takes as much as is of use.

    What is not taken, such as half a line, starts the next block. Each block is a new buffer that
    is followed by zeros, so what was taken stays valid, and other threads can work on it.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.block = pa.py_buffer(_PADDING)[:0]
        self.is_at_end = False  # whether the block reaches the end of the stream

    def fill(self, size: int) -> None:
        """Read until the block has `size` bytes, or the stream ends."""
        filled = len(self.block)
        if self.is_at_end or filled >= size:
            return
        if size > _MAX_BLOCK_BYTES:
            raise FileError("a line is over 1 GB long")
        buffer = pa.allocate_buffer(size + len(_PADDING))
        view = view_of(buffer)
        view[:filled] = view_of(self.block)
        while filled < size and not self.is_at_end:
            count = self._stream.readinto(view[filled:size])
            filled, self.is_at_end = filled + count, not count
        view[filled : filled + len(_PADDING)] = _PADDING
        self.block = buffer[:filled]

    def end_last_line(self) -> None:
        """Add a line feed to the block, for a stream that ends without one."""
        self.block = padded(self.block.to_pybytes() + b"\n")

    def take(self, size: int) -> pa.Buffer:
        """Remove bytes from the start of the block, and return them."""
        taken, self.block = self.block[:size], self.block[size:]
        return taken

    def skip_lines(self, count: int, size: int) -> None:
        """Skip lines that end in LF, CRLF or CR, reading about `size` bytes at a time."""
        while count and (self.block or not self.is_at_end):
            found = _LINE_BREAK.search(self.block)
            if self.is_at_end or (found and found.end() < len(self.block)):
                self.take(found.end() if found else len(self.block))
                count -= 1
            else:
                self.fill(2 * len(self.block) + size)


@contextlib.contextmanager
def open_blocks(file: File, encoding: str, size: int) -> Iterator[BlockReader]:
    """Open a file as UTF-8 with no byte order mark, and read its first `size` bytes.

    A file that is already meant to be UTF-8 is not checked here, but by `check_utf8`.
    """
    with file.open() as stream:
        try:
            reader = BlockReader(pa.transcoding_input_stream(stream, encoding, "utf-8"))
            reader.fill(max(size, len(codecs.BOM_UTF8)))
            if reader.block[:3].to_pybytes() == codecs.BOM_UTF8:
                reader.take(3)
            yield reader
        except UnicodeError:
            raise wrong_encoding_error(encoding) from None


def reading_threads() -> int:
    """Return how many threads may work on blocks at once."""
    return min(int(pa.cpu_count()), _MAX_THREADS)


def view_of(block: pa.Buffer) -> memoryview:
    """Return a view of a buffer as unsigned bytes."""
    return memoryview(block).cast("B") if block else memoryview(b"")


def padded(data: bytes) -> pa.Buffer:
    """Return bytes as a block, which is followed by zeros."""
    return pa.py_buffer(data + _PADDING)[: len(data)]


def check_utf8(text: pa.Buffer) -> None:
    """Raise unless the bytes are UTF-8."""
    if is_ascii(text.address, len(text)):
        return
    offsets = pa.py_buffer(np.array([0, len(text)], np.int32))
    try:
        pa.Array.from_buffers(pa.string(), 1, [None, offsets, text]).validate(full=True)
    except pa.ArrowInvalid:
        raise wrong_encoding_error("utf-8") from None
