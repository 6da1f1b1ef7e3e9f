"""Values that lie one after another in a blob, as plain words or as *records*.

A record can hold any value, or a null. A text's record is its size and then its bytes, padded to
whole words. Any other record is a negative *tag* and then a word, which is zero for a null. The
owner of a blob may follow each record with a *payload* of a fixed size, such as a count.
"""

from turbine.native import blobs, memory
from turbine.native.blobs import HEADER, BlobHeader, BlobHeap
from turbine.native.memory import bytes_at, load_word, store_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Words
from turbine.native.text.columns import TextColumn
from turbine.native.text.spans import bits_at, text_at

SIGN = -(2**63)
NULL_TAG, NUMBER_TAG = SIGN, SIGN | 1

_SMALL_BLOB, _SMALL_HEAP = 1 << 15, 1 << 22  # in bytes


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


@inline
def roomy_capacity(heap: BlobHeap, size: int) -> int:
    """Return a capacity with which a small blob seldom fills, or 0 if memory is worth saving."""
    return min(16 * size, _SMALL_BLOB) if heap.total_capacity < _SMALL_HEAP else 0


@routine
def _grow(heap: BlobHeap, handle: Address, more: int) -> Address:
    """Make room for some more bytes. Return the blob, or zero if memory has run out."""
    size = blobs.size_of(words_at(handle)[0])
    capacity = max(size + more, 2 * size, min(4 * size, _SMALL_BLOB), 24)
    return blobs.reserve(heap, handle, max(capacity, roomy_capacity(heap, size)))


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


@inline
def _split(source: Words, count: int, width: int, values: Words, is_valid: Address) -> None:
    """Split records into their words and a flag. A constant `width` lets LLVM use vectors."""
    for row in range(count):
        values[row] = source[row * width + 1]
    for row in range(count):
        bytes_at(is_valid)[row] = source[row * width] & 1


@routine
def split_number_records(
    rows: TextColumn, width: int, total: int, columns: Address, is_valid: Address
) -> None:
    """Copy the records of `width` words in all the rows to columns of `total` words each.

    The first column gets the values, and the others the payloads. `is_valid` gets a byte for each.
    """
    for row in range(rows.rows):
        start, size = text_at(rows, row)
        source, count = words_at(start), (size >> 3) // width
        if width == 2:
            _split(source, count, 2, words_at(columns), is_valid)
        else:
            _split(source, count, width, words_at(columns), is_valid)
        for word in range(2, width):
            column = words_at(columns + 8 * total * (word - 1))
            for index in range(count):
                column[index] = source[index * width + word]
        columns, is_valid = columns + 8 * count, is_valid + count
