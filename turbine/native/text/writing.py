"""The first step of a routine that writes new text for some rows of a chunk."""

from turbine.native import Address, inline
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import Spans, make_empty, start_writing


@inline
def reserve_rows(out: Spans, buffer: TextBuffer, size: int) -> Address:
    """Make every row empty, and return where to write `size` bytes, or 0 if memory has run out."""
    target = reserve(buffer, size)
    if target:
        start_writing(out, target)
    else:
        make_empty(out)
    return target
