"""The loop that the routines of this package share, which writes new text for each row."""

from collections.abc import Callable
from typing import TypeAlias

from turbine.native import Address, inline, memory
from turbine.native.bits import next_row
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import ALL_ROWS, Spans, make_empty, total_size
from turbine.native.text.columns import CHUNK

# `write(target, start, size)` converts one value, and may write a line too much. It returns the
# address after its result, and a word that is not zero if the value is malformed.
Writer: TypeAlias = Callable[[Address, Address, int], tuple[Address, int]]


@inline
def start_run(out: Spans, buffer: TextBuffer, size: int) -> Address:
    """Return where to write every row in turn, in at most `size` bytes, or 0 if out of memory."""
    target = reserve(buffer, size)
    out.is_padded = out.is_one_run = target != 0
    if target == 0:
        make_empty(out)
    return target


@inline
def convert_rows(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, write: Writer, growth: int
) -> None:
    """Convert each row to at most `growth` times its size. `found` leaves out malformed rows."""
    target, out.found = start_run(out, buffer, growth * total_size(text, rows)), rows
    if target == 0:
        return
    if text.is_one_run:
        spans.read_ahead(text.starts)
    memory.fill(memory.address_of(out.sizes), 0, 8 * CHUNK)
    end, pending = target, rows
    while pending:
        row, pending = next_row(pending)
        out.starts[row] = start = end
        end, faults = write(start, text.starts[row], text.sizes[row])
        if faults:
            end, out.found = start, out.found ^ (1 << row)
        out.sizes[row] = end - start
    if rows != ALL_ROWS:  # the empty rows continue the run
        for row in range(CHUNK):
            out.starts[row], target = target, target + out.sizes[row]
