"""Positions in lists, and runs of numbers."""

from turbine.codegen import memory as mem
from turbine.codegen.memory import int32s_at, words_at, wrapping_add, wrapping_multiply
from turbine.functions.native import layout as at
from turbine.functions.native import spans
from turbine.functions.native.layout import CHUNK

_AT_ONCE = 8


def locate(out: int, validity: int, address: int, indices: int, step: int) -> int:
    """The position of an item of each list, or null. Lists are read as text of a byte an item."""
    lists = words_at(address)
    starts, sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    for first in range(0, lists[at.ROWS], CHUNK):
        spans.read_spans(lists, first, starts, sizes)
        found = 0
        for row in range(min(CHUNK, lists[at.ROWS] - first)):
            index = words_at(indices)[(first + row) * step]
            index += sizes[row] if index < 0 else 0
            is_inside = (index >= 0) & (index < sizes[row])
            words_at(out)[first + row] = starts[row] + index * is_inside
            found |= is_inside << row
        words_at(validity)[first >> 6] = found
    return 0


def ramps(
    out: int, count: int, sizes: int, firsts: int, width: int, steps: int, stride: int
) -> int:
    """Runs of so many numbers each, from a first by a step, which is read with a stride."""
    for run in range(count):
        size, step = words_at(sizes)[run], words_at(steps)[run * stride]
        number = words_at(firsts)[run] if width == 8 else int32s_at(firsts)[run]
        target, out = out, out + width * size
        while True:  # most runs take one turn, whose excess the next writes over
            for index in range(_AT_ONCE if width == 8 else 0):
                words_at(target)[index] = wrapping_add(number, wrapping_multiply(index, step))
            for index in range(0 if width == 8 else _AT_ONCE):
                int32s_at(target)[index] = wrapping_add(number, wrapping_multiply(index, step))
            target += width * _AT_ONCE
            if target >= out:
                break
            number = wrapping_add(number, wrapping_multiply(_AT_ONCE, step))
    return 0
