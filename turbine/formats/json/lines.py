"""Splits a buffer of JSON Lines into documents, without copying it."""

import numpy as np
import pyarrow as pa

from turbine.native import Address, routine, simd
from turbine.native.bits import low_bits, next_row
from turbine.native.memory import words_at
from turbine.native.simd import LINE

_NEWLINE = ord("\n")
# Splitting fewer bytes than this with NumPy is quicker than loading, or compiling, the routine.
_MIN_NATIVE_BYTES = 1 << 18


def split_lines(data: pa.Buffer | bytes | memoryview) -> pa.LargeBinaryArray:
    """Return an array of the lines in a buffer, each with its line ending. It shares the memory.

    Any bytes after the last newline are a line too.
    """
    buffer = data if isinstance(data, pa.Buffer) else pa.py_buffer(data)
    size = buffer.size
    if size < _MIN_NATIVE_BYTES:
        ends = np.flatnonzero(np.frombuffer(buffer, np.uint8)[:-1] == _NEWLINE) + 1
        offsets = np.concatenate([[0], ends, [size]])
        count = len(offsets) - 1 if size else 0
    else:
        count = size // 64
        while True:  # the second attempt knows the number of lines
            offsets = np.frombuffer(pa.allocate_buffer(8 * (count + 1)), np.int64)
            capacity, count = count, _find_lines(offsets.ctypes.data, count, buffer.address, size)
            if count <= capacity:
                break
    return pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), buffer])


@routine
def _find_lines(target: Address, capacity: int, start: Address, size: int) -> int:
    """Write the offsets of up to `capacity` lines, and return how many lines there are."""
    offsets = words_at(target)
    offsets[0], count = 0, 1
    for first in range(0, size - 1, LINE):
        left = size - 1 - first
        block = start + first if left >= LINE else simd.readable(start + first, left, LINE)
        newlines = simd.bytes_like(block, _NEWLINE, 0) & low_bits(left)
        while newlines:
            place, newlines = next_row(newlines)
            offsets[min(count, capacity)] = first + place + 1
            count += 1
    offsets[min(count, capacity)] = size
    return count
