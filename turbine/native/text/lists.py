"""Writing a column of lists of text, where each item is a part of its row's own text."""

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.bits import low_bits
from turbine.native.memory import int32s_at, words_at
from turbine.native.text import spans
from turbine.native.text.chunks import Spans, read_text
from turbine.native.text.columns import CHUNK, TextColumn
from turbine.native.text.searching import next_separator


class TextLists(Struct):
    """The buffers of the lists and of their items. All offsets have 32 bits."""

    list_offsets: Address
    offsets: Address
    data: Address
    validity: Address  # of the items
    count: int = 0  # the items so far
    size: int = 0  # their bytes


@inline
def start_list(out: TextLists, row: int) -> None:
    int32s_at(out.list_offsets)[row] = out.count


@inline
def add_item(out: TextLists, start: Address, size: int) -> None:
    """Add a span to the current list, or a null if its size is negative."""
    count, written, validity = out.count, out.size, words_at(out.validity)
    spans.append(out.data + written, start, max(size, 0))
    int32s_at(out.offsets)[count + 1] = out.size = written + max(size, 0)
    earlier = validity[count >> 6] & low_bits(count & 63)
    validity[count >> 6], out.count = earlier | ((size >= 0) << (count & 63)), count + 1


@routine
def split_each(out: TextLists, column: TextColumn, separators: TextColumn, max_splits: int) -> bool:
    """Split each row at its own separator. An empty one splits it into its code points."""
    text, cuts = Spans.at(memory.stack(Spans.BYTES)), Spans.at(memory.stack(Spans.BYTES))
    for first in range(0, column.rows, CHUNK):
        read_text(text, column, first)
        read_text(cuts, separators, first)
        for row in range(min(CHUNK, column.rows - first)):
            start_list(out, first + row)
            start, end, size = text.starts[row], text.starts[row] + text.sizes[row], cuts.sizes[row]
            if not ((text.found & cuts.found) >> row) & 1 or (size == 0 and start == end):
                continue
            splits_left = max_splits
            while splits_left:
                hit = next_separator(start, end, cuts.starts[row], size)
                if hit < 0:
                    break
                add_item(out, start, hit - start)
                start, splits_left = hit + size, splits_left - 1
            add_item(out, start, end - start)
    return True
