"""The routine that runs a pattern's search again and again, to find every match in each row."""

from turbine.functions.text.matchers.rows import character_size, finish_rows, pad_rows
from turbine.native import Address, inline, memory, routine
from turbine.native.text.chunks import Spans, read_text
from turbine.native.text.columns import CHUNK, TextColumn
from turbine.native.text.lists import TextLists, add_item, start_list


@inline
def _extract_all(
    out: TextLists, search: Address, whole: Spans, group: Spans, start: Address, end: Address
) -> None:
    at, budget = start, -1
    while True:
        budget = memory.call_function(search, whole.address, start, at, end, budget)
        if budget < 0:
            break
        add_item(out, group.starts[0], group.sizes[0])
        at = whole.starts[0] + whole.sizes[0]
        if whole.sizes[0] == 0:
            if at == end:
                break
            at = min(at + character_size(at), end)


@inline
def _split(out: TextLists, search: Address, whole: Spans, start: Address, end: Address) -> None:
    at, budget = start, -1
    while at < end:
        budget = memory.call_function(search, whole.address, start, at, end, budget)
        if budget < 0:
            break
        cut, size = whole.starts[0], whole.sizes[0]
        if cut + size == at:  # an empty match at the start of an item cuts off one character
            cut += character_size(at)
            if cut >= end:
                break
        add_item(out, at, cut - at)
        at = cut + size
    add_item(out, at, end - at)


@routine
def list_matches(
    out: TextLists, column: TextColumn, search: Address, needs: int, group: int, splits: bool
) -> bool:
    """Write a list for each row, or return false on reaching a row that the search declines."""
    text, padded = Spans.at(memory.stack(Spans.BYTES)), Spans.at(memory.stack(Spans.BYTES))
    whole = Spans.at(memory.stack(2 * Spans.BYTES))
    for first in range(0, column.rows, CHUNK):
        read_text(text, column, first)
        rows, whole.declined = pad_rows(padded, text.found, text, needs), 0
        for row in range(min(CHUNK, column.rows - first)):
            start_list(out, first + row)
            start, end = padded.starts[row], padded.starts[row] + padded.sizes[row]
            if (rows >> row) & 1 and splits:
                _split(out, search, whole, start, end)
            elif (rows >> row) & 1:
                _extract_all(out, search, whole, Spans.at(whole.address, group), start, end)
        padded.declined |= whole.declined
        finish_rows(whole, 0, 0, padded, text)
        if padded.declined:
            return False
    return True
