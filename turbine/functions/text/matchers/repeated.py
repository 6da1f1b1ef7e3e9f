"""The routine that runs a pattern's search again and again, to find every match in each row."""

from turbine.functions.text.matchers.rows import character_size, finish_rows, pad_rows
from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.characters import skip_characters
from turbine.native.text.chunks import Spans, is_ascii, new_spans, read_text
from turbine.native.text.columns import CHUNK, TextColumn
from turbine.native.text.lists import TextLists, add_item, start_list
from turbine.native.text.mapping import CharacterMap, map_characters


class Search(Struct):
    """A compiled pattern. See `SearchSource`."""

    code: Address
    needs: int  # what it requires of a row
    group: int  # the index of the group to list
    stand_ins: CharacterMap  # of size 0, unless the search is only for ASCII
    _owners: object = None


class _Cursor(Struct):
    """A position in a row of stand-ins, and the same one in the row itself."""

    searched: Address  # 0 if the two rows are the same
    original: Address
    original_end: Address


@inline
def _add_original(out: TextLists, cursor: _Cursor, start: Address, size: int) -> None:
    """Add the item that a span of the searched row stands for. Spans must come in order."""
    if cursor.searched and size >= 0:
        first = skip_characters(cursor.original, cursor.original_end, start - cursor.searched)
        last = skip_characters(first, cursor.original_end, size)
        cursor.searched, cursor.original = start + size, last
        start, size = first, last - first
    add_item(out, start, size)


@routine
def _extract_all(
    out: TextLists, search: Search, whole: Spans, cursor: _Cursor, start: Address, end: Address
) -> None:
    at, budget, group = start, -1, Spans.at(whole.address, search.group)
    while True:
        budget = memory.call_function(search.code, whole.address, start, at, end, budget)
        if budget < 0:
            break
        _add_original(out, cursor, group.starts[0], group.sizes[0])
        at = whole.starts[0] + whole.sizes[0]
        if whole.sizes[0] == 0:
            if at == end:
                break
            at = min(at + character_size(at), end)


@routine
def _split(
    out: TextLists, search: Search, whole: Spans, cursor: _Cursor, start: Address, end: Address
) -> None:
    at, budget = start, -1
    while at < end:
        budget = memory.call_function(search.code, whole.address, start, at, end, budget)
        if budget < 0:
            break
        cut, size = whole.starts[0], whole.sizes[0]
        if cut + size == at:  # an empty match at the start of an item cuts off one character
            cut += character_size(at)
            if cut >= end:
                break
        _add_original(out, cursor, at, cut - at)
        at = cut + size
    _add_original(out, cursor, at, end - at)


@routine
def list_matches(
    out: TextLists, buffer: TextBuffer, column: TextColumn, search: Search, splits: bool
) -> bool:
    """Write a list for each row, or return false on reaching a row that the search declines."""
    text, padded = Spans.at(memory.stack(Spans.BYTES)), Spans.at(memory.stack(Spans.BYTES))
    whole, cursor = Spans.at(memory.stack(2 * Spans.BYTES)), _Cursor.at(memory.stack(_Cursor.BYTES))
    searched = new_spans(memory.stack(Spans.BYTES), 1) if search.stand_ins.size else text
    for first in range(0, column.rows, CHUNK):
        read_text(text, column, first)
        if search.stand_ins.size:
            map_characters(searched, buffer, text.found, text, search.stand_ins)
            if buffer.is_out_of_memory or not is_ascii(text.found, searched):
                return False
        rows, whole.declined = pad_rows(padded, text.found, searched, search.needs), 0
        for row in range(min(CHUNK, column.rows - first)):
            start_list(out, first + row)
            start, end = padded.starts[row], padded.starts[row] + padded.sizes[row]
            cursor.searched = start if end - start != text.sizes[row] else 0
            cursor.original, cursor.original_end = (
                text.starts[row],
                text.starts[row] + text.sizes[row],
            )
            if (rows >> row) & 1 and splits:
                _split(out, search, whole, cursor, start, end)
            elif (rows >> row) & 1:
                _extract_all(out, search, whole, cursor, start, end)
        padded.declined |= whole.declined
        finish_rows(whole, 0, 0, padded, searched)
        if padded.declined:
            return False
    return True
