"""Values that lie one after another in a blob, as plain words or as *records*.

A record can hold any value, or a null. A text's record is its size and then its bytes, padded to
whole words. Any other record is a negative *tag* and then a word, which is zero for a null. The
owner of a blob may follow each record with a *payload* of a fixed size, such as a count.
"""

from turbine.native import blobs, memory
from turbine.native.blobs import HEADER, BlobHeader, BlobHeap
from turbine.native.memory import load_word, store_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Words
from turbine.native.text.columns import TextColumn
from turbine.native.text.spans import bits_at, text_at

SIGN = -(2**63)
NULL_TAG, NUMBER_TAG = SIGN, SIGN | 1

_SMALL_BLOB = 1 << 14  # a blob of fewer bytes grows fourfold, and a larger one twofold


@inline
def record_size(first_word: int) -> int:
    """Return a record's size in bytes, given its first word, which is a tag or a text's size."""
    return 16 if first_word < 0 else (first_word + 15) & -8


@inline
def text_or_null(column: TextColumn, row: int, is_valid: int) -> tuple[Address, int]:
    """Return the address of a row's text, and the first word of its record."""
    return text_at(column, row) if is_valid else (0, NULL_TAG)


@inline
def write_text(record: Address, start: Address, first_word: int) -> None:
    store_word(record + record_size(first_word) - 8, 0)
    store_word(record, first_word)
    memory.copy(record + 8, start, max(first_word, 0))


@routine
def _grow(heap: BlobHeap, handle: Address, more: int) -> Address:
    """Make room for some more bytes. Return the blob, or zero if memory has run out."""
    size = blobs.size_of(words_at(handle)[0])
    return blobs.reserve(
        heap, handle, max(size + more, size * (4 if size < _SMALL_BLOB else 2), 24)
    )


@inline
def has_room(blob: Address, more: int) -> bool:
    return blob != 0 and BlobHeader.at(blob).size + more <= BlobHeader.at(blob).capacity


@inline
def lengthen(blob: Address, more: int) -> Address:
    """Add some bytes to a blob that has room, and return their address. A null blob gives null."""
    if blob == 0:
        return 0
    header = BlobHeader.at(blob)
    size = header.size
    header.size = size + more
    return blob + HEADER + size


@inline
def _extend(heap: BlobHeap, slot: Words, group: int, more: int) -> Address:
    """Lengthen a group's blob, and return the new bytes, or zero if memory has run out."""
    blob = slot[group]
    if not has_room(blob, more):
        blob = _grow(heap, blobs.handle_of(slot, group), more)
    return lengthen(blob, more)


@inline
def append_word(heap: BlobHeap, slot: Words, group: int, word: int) -> None:
    target = _extend(heap, slot, group, 8)
    if target:
        store_word(target, word)


@inline
def append_number_record(heap: BlobHeap, slot: Words, group: int, tag: int, word: int) -> None:
    record = _extend(heap, slot, group, 16)
    if record:
        store_word(record, tag)
        store_word(record + 8, word)


@routine
def append_text_record(
    heap: BlobHeap, slot: Words, group: int, column: TextColumn, row: int, is_valid: int
) -> None:
    start, first_word = text_or_null(column, row, is_valid)
    record = _extend(heap, slot, group, record_size(first_word))
    if record:
        write_text(record, start, first_word)


@routine
def append_bytes(heap: BlobHeap, slot: Words, group: int, column: TextColumn, row: int) -> None:
    """Append a row's bytes as they are. That merges two blobs of words or of records."""
    start, size = text_at(column, row)
    target = _extend(heap, slot, group, size)
    if target:
        memory.copy(target, start, size)


@routine
def write_text_records(column: TextColumn, payload: int, bounds: Address, data: Address) -> None:
    """Write the position in words at which each row's record starts, and where the last ends.

    Unless `data` is null, also write the records there, with room for their payloads.
    """
    size = 0
    for row in range(column.rows):
        is_valid = bits_at(column.validity, column.first_bit + row, 1)
        start, first_word = text_or_null(column, row, is_valid)
        if data:
            write_text(data + size, start, first_word)
        words_at(bounds)[row] = size >> 3
        size += record_size(first_word) + payload
    words_at(bounds)[column.rows] = size >> 3


@routine
def find_records(data: Address, size: int, payload: int, bounds: Address) -> int:
    """Write the bounds of some records, as `write_text_records` does, and return their number."""
    count = position = 0
    while position < size:
        words_at(bounds)[count] = position >> 3
        position += record_size(load_word(data + position)) + payload
        count += 1
    words_at(bounds)[count] = size >> 3
    return count
