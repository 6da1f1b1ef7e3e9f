"""An exact set in a blob: a word of zero, and then a record for each value, some perhaps repeated.

In a stored set, the first word may count pairs of a word and a tag that precede the records. Those
with an odd tag are values.
"""

from turbine.native import blobs, memory
from turbine.native.blobs import HEADER, BlobHeader, BlobHeap
from turbine.native.memory import load_word, store_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.sketches.deduplicating import deduplicate, leave_room
from turbine.native.sketches.records import SIGN, has_room, lengthen, record_size, write_text
from turbine.native.structs import Address, Words
from turbine.native.text.columns import TextColumn
from turbine.native.text.spans import text_at


@routine
def _make_room(heap: BlobHeap, sets: Words, group: int, more: int) -> Address:
    """Deduplicate or grow a set until some more bytes fit. Return it, or zero if memory ran out."""
    records = sets[group] + HEADER + 8
    size = deduplicate(heap.seed, records, max(blobs.size_of(sets[group]) - 8, 0), records, 0)
    blob = leave_room(heap, sets, group, size if size < 0 else size + 8, more)
    if blob:
        store_word(blob + HEADER, 0)
    return blob


@inline
def _extend(heap: BlobHeap, sets: Words, group: int, more: int) -> Address:
    """Lengthen a set by some bytes, and return their address, or zero if memory has run out."""
    blob = sets[group]
    return lengthen(blob if has_room(blob, more) else _make_room(heap, sets, group, more), more)


@inline
def add_number_to_set(heap: BlobHeap, sets: Words, group: int, word: int, tag: int) -> None:
    record = _extend(heap, sets, group, 16)
    if record:
        words, blob = words_at(record), sets[group]
        words[0], words[1] = tag | SIGN, word
        # Sorted data repeats the last record. Those two words could also end a long number's.
        may_be_long = load_word(max(record - 48, blob)) == 40
        is_new = (words[-2] != (tag | SIGN)) | (words[-1] != word) | may_be_long
        BlobHeader.at(blob).size -= 16 - 16 * is_new


@routine
def add_long_number_to_set(
    heap: BlobHeap, sets: Words, group: int, word: int, tag: int, a: int, b: int, c: int
) -> None:
    """Add a number whose identity has three more words, in the record of a text of 40 bytes."""
    record = _extend(heap, sets, group, 48)
    if record:
        out = words_at(record)
        out[0], out[1], out[2], out[3], out[4], out[5] = 40, word, tag, a, b, c


@routine
def add_text_to_set(heap: BlobHeap, sets: Words, group: int, column: TextColumn, row: int) -> None:
    start, size = text_at(column, row)
    record = _extend(heap, sets, group, record_size(size))
    if record:
        write_text(record, start, size)


@routine
def merge_set(heap: BlobHeap, sets: Words, group: int, others: TextColumn, row: int) -> None:
    """Add the values of the exported set at `row` of `others` to a group's set."""
    start, size = text_at(others, row)
    if size == 0:
        return
    records = start + 8 + 16 * load_word(start)
    for pair in range(start + 8, records, 16):
        if load_word(pair + 8) & 1:
            add_number_to_set(heap, sets, group, load_word(pair), load_word(pair + 8))
    target = _extend(heap, sets, group, start + size - records)
    if target:
        memory.copy(target, records, start + size - records)


@routine
def are_valid(sets: TextColumn) -> int:
    """Return whether stored sets can safely be read."""
    for row in range(sets.rows):
        start, size = text_at(sets, row)
        if size == 0:
            continue
        if size & 7 or not 0 <= load_word(start) <= (size - 8) // 16:
            return 0
        record = start + 8 + 16 * load_word(start)
        while record < start + size and load_word(record) < size:
            record += record_size(load_word(record))
        if record != start + size:
            return 0
    return 1


@routine
def count_values(sets: TextColumn, out: Address, seed: int) -> int:
    """Write the number of distinct values in each set. Return whether memory ran out."""
    for row in range(sets.rows):
        start, size = text_at(sets, row)
        words_at(out)[row] = deduplicate(seed, start + 8, max(size - 8, 0), 0, 0)
        if words_at(out)[row] < 0:
            return 1
    return 0
