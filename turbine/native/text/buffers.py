"""Where a kernel's new text goes: scratch buffers for values, and the buffers of its outputs."""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import low_bits, next_row
from turbine.native.memory import int32s_at, words_at
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.chunks import Spans, is_short, run_ends, total_size
from turbine.native.text.columns import CHUNK, SLACK


class TextBuffer(Struct):
    """A growable buffer for the bytes of text that a routine writes.

    A routine writes a chunk's rows in order after the first `size` bytes, and leaves `size` as it
    is. So a scratch buffer serves every chunk, and an output needs no second copy.
    """

    data: Address = 0
    size: int = 0
    capacity: int = 0
    expected: int = 0  # a guess at the final size, which spares growing step by step
    is_owned: bool = False  # whether `data` came from `malloc`, and not from the caller
    is_out_of_memory: bool = False


class TextResult(Struct):
    """An array of text that a kernel writes.

    While its rows are one unbroken range of the bytes from `source` to `source_end`, they are not
    copied, and `borrowed` is where they start.
    """

    buffer: TextBuffer
    offsets: Address = 0
    is_wide: bool = False  # whether the offsets have 64 bits rather than 32
    rows_written: int = 0
    rows_to_come: int = 0  # the input rows of this kernel call that `append_text` has not yet seen
    source: Address = 0
    source_end: Address = 0
    borrowed: Address = 0


@routine
def grow(buffer: TextBuffer, needed: int) -> bool:
    """Make the capacity at least `needed`, and return whether there was memory for that."""
    capacity = max(needed + needed // 2, buffer.expected + SLACK, 1024)
    data = memory.realloc(buffer.data if buffer.is_owned else 0, capacity)
    if data == 0:
        buffer.is_out_of_memory = True
        return False
    if not buffer.is_owned:
        memory.copy(data, buffer.data, min(buffer.size, buffer.capacity))
    buffer.data, buffer.capacity, buffer.is_owned = data, capacity, True
    return True


@inline
def reserve(buffer: TextBuffer, size: int) -> Address:
    """Return where `size` more bytes can be written, with `SLACK`, or 0 if memory has run out."""
    needed = buffer.size + size + SLACK
    if needed > buffer.capacity and not grow(buffer, needed):
        return 0
    return buffer.data + buffer.size


@routine
def release(buffer: TextBuffer) -> None:
    """Free the bytes if the buffer owns them, and leave it empty."""
    if buffer.is_owned:
        memory.free(buffer.data)
    buffer.data = buffer.size = buffer.capacity = 0
    buffer.is_owned = buffer.is_out_of_memory = False


@inline
def _end_offsets(out: TextResult, text: Spans, count: int) -> None:
    """Write the offsets of rows that are adjacent in memory. There is room for a whole chunk."""
    base, first = out.buffer.size - text.starts[0], out.rows_written + 1
    if out.is_wide:
        wide = words_at(out.offsets + 8 * first)
        for row in range(CHUNK):
            wide[row] = base + text.starts[row] + text.sizes[row]
    else:
        narrow = int32s_at(out.offsets + 4 * first)
        for row in range(CHUNK):
            narrow[row] = base + text.starts[row] + text.sizes[row]
    out.rows_written += count


@inline
def _can_borrow(out: TextResult, start: Address, size: int) -> bool:
    """Return whether some bytes lie in the source, directly after any that `out` has borrowed."""
    follows = out.buffer.size == 0 or out.borrowed + out.buffer.size == start
    return follows and out.source <= start and start + size <= out.source_end


@routine
def append_text(out: TextResult, rows: int, text: Spans) -> None:
    """Append some rows of a chunk to an output."""
    buffer, count = out.buffer, min(CHUNK, out.rows_to_come)
    out.rows_to_come -= count
    rows &= low_bits(count)
    is_one_run = rows == low_bits(count) and not (run_ends(text) & low_bits(count - 1))
    start = text.starts[0]
    if is_one_run and count:
        size = text.starts[count - 1] + text.sizes[count - 1] - start
    else:
        size = total_size(text, rows)
    if is_one_run and size and _can_borrow(out, start, size):
        out.borrowed = start - buffer.size
        _end_offsets(out, text, count)
        buffer.size += size
        return
    target = reserve(buffer, size)
    if target == 0:
        return
    if out.borrowed and size:
        memory.copy(buffer.data, out.borrowed, buffer.size)
        out.borrowed = 0
    if is_one_run:
        if start != target:
            memory.move(target, start, size)
        _end_offsets(out, text, count)
        buffer.size += size
        return
    offsets, is_wide, data, written = out.offsets, out.is_wide, buffer.data, out.rows_written
    is_in_place = target <= start <= data + buffer.capacity  # so whole lines must not be copied
    are_short = not is_in_place and is_short(text, rows, LINE // 2)
    while rows:
        row, rows = next_row(rows)
        if are_short:
            simd.copy_half_line(target, text.starts[row])
        elif not is_in_place:
            spans.append(target, text.starts[row], text.sizes[row])
        elif text.starts[row] != target:
            memory.move(target, text.starts[row], text.sizes[row])
        target, written = target + text.sizes[row], written + 1
        spans.set_offset(offsets, is_wide, written, target - data)
    out.rows_written = written
    buffer.size += size
