"""Interning text: giving each distinct value a number, in the order that the values were met.

An aggregator interns its long keys, a memo interns its inputs, and `is_in` interns its members.
"""

from turbine.native import memory, pages, simd, table
from turbine.native.bits import next_row
from turbine.native.memory import int32s_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct
from turbine.native.table import MISSING, HashTable
from turbine.native.text import hashing, spans
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK, SLACK, TextColumn

CACHED_SLOT_BITS = 18  # an index whose `slot_bits` is at most this stays in the CPU's cache


class TextTable(Struct):
    """Distinct texts in the layout of Arrow's `large_binary`, and a hash table of them."""

    index: HashTable
    seed: int = 0
    offsets: Address = 0
    data: Address = 0
    data_size: int = 0
    data_capacity: int = 0  # in bytes; the buffer has `SLACK` more


@inline
def _hash_32(seed: int, state: int, start: Address) -> int:
    return hashing.hash_ends(seed, state, start, start + 32)


@inline
def hash_of(seed: int, start: Address, size: int) -> int:
    """Hash a text for a table. The CPU must guess when the loop ends, so its steps are long."""
    if size <= 32:
        return hashing.hash_text(seed, start, size)
    state, end = _hash_32(seed, hashing.initial_state(seed, size), start), start + size
    for middle in range(start + 32, end - 32, 64):
        line = min(middle, end - 64)
        spans.read_line_ahead(line)
        state = _hash_32(seed, _hash_32(seed, state, line), line + 32)
    spans.read_line_ahead(end)
    return _hash_32(seed, state, end - 32)


@inline
def text_of(texts: TextTable, number: int) -> tuple[Address, int]:
    """Return the address and the size of an interned text."""
    offsets = words_at(texts.offsets)
    return texts.data + offsets[number], offsets[number + 1] - offsets[number]


@inline
def _has_text(number: int, key: tuple[TextTable, Address, int]) -> bool:
    texts, start, size = key
    own_start, own_size = text_of(texts, number)
    return spans.compare(own_start, own_size, start, size) == 0


@inline
def _find(texts: TextTable, start: Address, size: int, hashed: int) -> tuple[int, int]:
    """Return a text's slot, and its number or `MISSING`."""
    home, tag = table.home_slot(texts.index, hashed), table.tag_of(texts.index, hashed)
    return table.find(texts.index, home, tag, _has_text, (texts, start, size))


@inline
def add(texts: TextTable, slot: int, start: Address, size: int, hashed: int) -> int:
    """Add a text in the slot where a search for it ended, and return its number.

    The caller must have reserved room for it.
    """
    number, offsets = texts.index.entries, words_at(texts.offsets)
    spans.append(texts.data + texts.data_size, start, size)
    offsets[number + 1] = texts.data_size = texts.data_size + size
    table.insert(texts.index, slot, table.tag_of(texts.index, hashed), number)
    return number


@routine
def _index_all(texts: TextTable) -> None:
    """Put every text into newly allocated slots."""
    index, hashes = texts.index, words_at(memory.stack(8 * CHUNK))
    for first in range(0, index.entries, CHUNK):
        count = min(CHUNK, index.entries - first)
        for row in range(count):
            start, size = text_of(texts, first + row)
            hashes[row] = hash_of(texts.seed, start, size)
            memory.prefetch(index.slots + 4 * table.home_slot(index, hashes[row]))
        for row in range(count):
            home, tag = table.home_slot(index, hashes[row]), table.tag_of(index, hashes[row])
            table.restore(index, home, tag, first + row)


@inline
def reserve_chunk(texts: TextTable, size: int) -> bool:
    """Grow a table on the C heap until a chunk of new texts, of `size` bytes in all, fits it.

    Return whether there was memory for that.
    """
    index, needed = texts.index, texts.data_size + size
    if needed > texts.data_capacity:
        data = pages.reallocate(texts.data, texts.data_size, 2 * needed + SLACK)
        if data == 0:
            return False
        texts.data, texts.data_capacity = data, 2 * needed
    if index.entries + CHUNK <= index.capacity:
        return True
    # Each text is hashed again, so at middling sizes, where memory is cheap, it grows fourfold.
    bits = max(index.slot_bits + 1 + (17 <= index.slot_bits < 21), 11)
    # A collision costs a mispredicted branch, so an index that fits the cache is kept sparse.
    capacity = (1 << bits) // (16 if bits < CACHED_SLOT_BITS else 2)
    used = 8 * (index.entries + 1)
    offsets = pages.reallocate(texts.offsets, used, 8 * (capacity + 1)) if bits < 32 else 0
    if offsets == 0:
        return False
    texts.offsets, words_at(offsets)[0] = offsets, 0
    if not table.allocate(index, bits, (1 << bits) - 1):
        return False
    index.capacity = capacity
    _index_all(texts)
    return True


@routine
def intern_rows(out: Address, validity: Address, column: TextColumn, texts: TextTable) -> bool:
    """Write each row's 32-bit number, adding the new values to a table of a fixed size.

    If the table fills up, stop and return false.
    """
    starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    hashes = words_at(memory.stack(8 * CHUNK))
    for first in range(0, column.rows, CHUNK):
        pending = words_at(validity)[first >> 6] = spans.read_spans(column, first, starts, sizes)
        memory.fill(out + 4 * first, 0, 4 * CHUNK)
        spans.read_ahead(starts)
        for row in range(CHUNK):
            hashes[row] = hash_of(texts.seed, starts[row], sizes[row])
        while pending:
            row, pending = next_row(pending)
            slot, number = _find(texts, starts[row], sizes[row], hashes[row])
            if number == MISSING:
                size = texts.data_size + sizes[row]
                if texts.index.entries == texts.index.capacity or size > texts.data_capacity:
                    return False
                number = add(texts, slot, starts[row], sizes[row], hashes[row])
            int32s_at(out)[first + row] = number
    return True


class TextSet(Struct):
    """A constant set of texts, with the sizes of its shortest and its longest member."""

    members: TextTable
    shortest: int
    longest: int
    _owners: object = None


@routine
def is_in_texts(rows: int, text: Spans, text_set: TextSet) -> int:
    """Return the rows whose text is in the set."""
    starts, sizes, members, found = text.starts, text.sizes, text_set.members, 0
    rows &= simd.words_between(memory.address_of(sizes), text_set.shortest, text_set.longest)
    while rows:
        row, rows = next_row(rows)
        hashed = hash_of(members.seed, starts[row], sizes[row])
        _, number = _find(members, starts[row], sizes[row], hashed)
        found |= (number != MISSING) << row
    return found
