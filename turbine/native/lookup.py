"""The routines that build and probe the index of a lookup or a join, and gather its values.

The index is a `HashTable` whose entries are the numbers of rows. A key is one or more 64-bit words.
While it is one word in a narrow range, the index is *direct*: a key's slot is its distance from the
least one, so nothing is hashed or compared. Two more slots stay empty, for all other keys.
"""

from turbine.native import memory, simd, table
from turbine.native.bits import (
    count_ones,
    is_below,
    low_bits,
    next_row,
    shift_right,
    wrapping_add,
)
from turbine.native.groups import GroupTable, free_index, mix
from turbine.native.memory import address_of, bytes_at, int32s_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct, Words, embedded
from turbine.native.table import EMPTY, MISSING, UNTAGGED, HashTable
from turbine.native.text.chunks import ALL_ROWS, Numbers, Spans
from turbine.native.text.columns import CHUNK, TextColumn
from turbine.native.text_keys import LONGEST_SHORT_TEXT, encode_spans, encode_text

# What `insert_rows` does with a row whose key is already there.
KEEP_LAST, KEEP_FIRST, STOP = range(3)

_FEW_ROWS = 10  # up to this many rows of a chunk are quicker one by one than all are in vectors
_CACHED_SLOT_BITS = 17  # a larger index is prefetched


class KeyTable(Struct):
    """The index, and the key of every row, whether or not the index still has that row."""

    index: HashTable = embedded()
    texts: GroupTable = embedded()  # serves only to intern long keys of text
    seed: int = 0
    keys: Address = 0  # the words of each row's key, one row after another
    key_words: int = 0
    least_key: int = 0
    span: int = 0  # how many keys a direct index has slots for; 0 if it is not direct


class StoredColumn(Struct):
    """A column of words or of text, which has room for at least one row."""

    values: Address = 0  # a word for each row, or the offsets of its text
    data: Address = 0  # the bytes of text, followed by padding
    is_valid: Address = 0  # a byte for each row, or 0 if none is null
    last_row: int = 0
    spare_bytes: int = 0  # the high bytes that are left out of each word, as they repeat its sign


class TableHandle(Struct):
    """What kernels are given of a table. It stays in place when the table is rebuilt."""

    keys: Address = 0  # a `KeyTable`
    columns: Address = 0  # an array with the address of each `StoredColumn`


@routine
def allocate_slots(keys: KeyTable, slot_bits: int, entry_mask: int) -> bool:
    return table.allocate(keys.index, slot_bits, entry_mask)


@routine
def free_keys(keys: KeyTable) -> None:
    memory.free(keys.index.slots)
    free_index(keys.texts)


@inline
def _hash_of_row(keys: KeyTable, row: int) -> int:
    hashed, words = keys.seed, words_at(keys.keys + 8 * row * keys.key_words)
    for word in range(keys.key_words):
        hashed = mix(hashed, words[word])
    return hashed


@inline
def _has_key_of_row(entry: int, key: tuple[KeyTable, int]) -> bool:
    keys, row = key
    words, count, difference = words_at(keys.keys), keys.key_words, 0
    for word in range(count):
        difference |= words[entry * count + word] ^ words[row * count + word]
    return difference == 0


@inline
def _find_row(keys: KeyTable, row: int, hashed: int) -> tuple[int, int]:
    """Return the slot for a stored row's key, and the row that is in it or `MISSING`."""
    index = keys.index
    if keys.span:
        slot = words_at(keys.keys)[row] - keys.least_key
        return slot, int32s_at(index.slots)[slot] - 1
    home, tag = table.home_slot(index, hashed), table.tag_of(index, hashed)
    return table.find(index, home, tag, _has_key_of_row, (keys, row))


@routine
def insert_rows(
    keys: KeyTable, start: int, stop: int, is_valid: Address, repeats: int, firsts: Address
) -> bool:
    """Index some stored rows, and return false if a repeated key made it stop.

    `is_valid` has a byte for each of these rows, or is null. With `KEEP_FIRST`, it writes to
    `firsts` the 32-bit number of the first row that has each valid row's key.
    """
    index, hashes = keys.index, words_at(memory.stack(8 * CHUNK))
    memory.fill(address_of(hashes), 0, 8 * CHUNK)  # a direct index leaves them so
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        if keys.span == 0:
            for lane in range(count):
                hashes[lane] = _hash_of_row(keys, first + lane)
                memory.prefetch(index.slots + 4 * table.home_slot(index, hashes[lane]))
        for lane in range(count):
            row = first + lane
            if is_valid and not bytes_at(is_valid)[row - start]:
                continue
            slot, earlier = _find_row(keys, row, hashes[lane])
            if earlier == MISSING:
                table.insert(index, slot, table.tag_of(index, hashes[lane]), row)
            elif repeats == KEEP_LAST:
                table.renumber(index, slot, row)
            elif repeats == STOP:
                return False
            if firsts:
                int32s_at(firsts)[row] = row if earlier == MISSING else earlier
    return True


@routine
def erase_rows(keys: KeyTable, rows: Address, count: int) -> None:
    """Remove the keys of some rows from the index."""
    for position in range(count):
        row = words_at(rows)[position]
        slot, entry = _find_row(keys, row, _hash_of_row(keys, row))
        if entry != MISSING:
            table.erase(keys.index, slot)
            if keys.span:  # no search passes over a slot, so it needs no tombstone
                int32s_at(keys.index.slots)[slot] = EMPTY


@routine
def mark_indexed_rows(keys: KeyTable, flags: Address) -> None:
    """Set the byte of each row that the index has."""
    slots = int32s_at(keys.index.slots)
    for slot in range(keys.span if keys.span else 1 << keys.index.slot_bits):
        if slots[slot] > 0:
            bytes_at(flags)[(slots[slot] & keys.index.entry_mask) - 1] = 1


@routine
def intern_keys(keys: KeyTable, column: TextColumn, heads: Address, tails: Address) -> None:
    """Write the two words of each text in a column. The arrays must hold whole chunks."""
    for first in range(0, column.rows, CHUNK):
        rows, at = low_bits(column.rows - first), 8 * first
        encode_text(
            keys.texts, column, first, rows, words_at(heads + at), words_at(tails + at), True
        )


@routine
def text_key(out: Numbers, rows: int, text: Spans, handle: TableHandle) -> None:
    """Write the two words of each text, to `out` and to the `Numbers` after it."""
    texts = KeyTable.at(handle.keys).texts
    if texts.long_keys.index.entries == 0:  # the other rows get zeros, which no text has
        rows &= ~simd.words_above(address_of(text.sizes), LONGEST_SHORT_TEXT)
    encode_spans(texts, rows, text, out.values, Numbers.at(out.address, 1).values)


@inline
def _find_directly(out: Words, rows: int, keys: KeyTable, wanted: Words) -> int:
    slots, least, span = int32s_at(keys.index.slots), keys.least_key, keys.span
    if count_ones(rows) <= _FEW_ROWS:
        memory.fill(address_of(out), 0, 8 * CHUNK)
        while rows:
            row, rows = next_row(rows)
            distance = wrapping_add(wanted[row], -least)
            out[row] = slots[distance if is_below(distance, span) else span]
    else:
        places, start = words_at(memory.stack(8 * CHUNK)), keys.index.slots
        for row in range(CHUNK):
            distance = wrapping_add(wanted[row], -least)
            is_inside = is_below(distance, span) & shift_right(rows, row)
            places[row] = start + 4 * (distance if is_inside else span)
        memory.gather_words(out, places)
        for row in range(CHUNK):
            out[row] &= 0xFFFF_FFFF
    found = simd.words_above(address_of(out), 0)
    for row in range(CHUNK):
        out[row] = max(out[row] - 1, 0)
    return found


@inline
def _has_wanted_key(entry: int, key: tuple[KeyTable, Words, int]) -> bool:
    keys, columns, row = key
    words, difference = words_at(keys.keys + 8 * entry * keys.key_words), 0
    for word in range(keys.key_words):
        difference |= words[word] ^ words_at(columns[word])[row]
    return difference == 0


@inline
def _try_two_slots(out: Words, rows: int, keys: KeyTable, columns: Words, hashes: Words) -> int:
    """Look for each key in its home slot and the next, with no branch. Return the rows found.

    It leaves a hash of zero in each row whose key is certainly missing.
    """
    index, count = keys.index, keys.key_words
    shift, mask, last = 64 - index.slot_bits, index.entry_mask, (1 << index.slot_bits) - 1
    slots, is_large = index.slots, index.slot_bits > _CACHED_SLOT_BITS
    places, pairs = words_at(memory.stack(8 * CHUNK)), words_at(memory.stack(8 * CHUNK))
    wrong = words_at(memory.stack(8 * CHUNK))
    for row in range(CHUNK):
        places[row] = slots + 4 * min(shift_right(hashes[row], shift), last - 1)
    if is_large:
        for row in range(CHUNK):
            memory.prefetch(places[row])
    memory.gather_words(pairs, places)
    stored, size = keys.keys, 8 * count
    for row in range(CHUNK):
        hashed, home, second = hashes[row], pairs[row] & 0xFFFF_FFFF, shift_right(pairs[row], 32)
        tag = (hashed >> 8) & UNTAGGED & ~mask  # `table.tag_of`, with its mask in a register
        entry = (home ^ tag) - 1
        entry = entry if is_below(entry, mask) else (second ^ tag) - 1
        is_candidate = is_below(entry, mask)
        out[row], wrong[row] = entry if is_candidate else 0, is_candidate ^ 1
        places[row] = stored + (out[row] & 0xFFFF_FFFF) * (size & 0xFFFF_FFFF)
        has_gap = ((home == EMPTY) | (second == EMPTY)) & (shift_right(hashed, shift) != last)
        hashes[row] = 0 if has_gap & (is_candidate == 0) else hashed | 1
    if is_large:
        for row in range(CHUNK):
            memory.prefetch(places[row])
    for word in range(count):
        memory.gather_words(pairs, places)
        wanted = words_at(columns[word])
        for row in range(CHUNK):
            wrong[row] |= pairs[row] ^ wanted[row]
            places[row] += 8
    return rows & simd.words_like(address_of(wrong), 0, -1)


@inline
def _find_by_hash(out: Words, rows: int, keys: KeyTable, columns: Words) -> int:
    index, hashes, seed = keys.index, words_at(memory.stack(8 * CHUNK)), keys.seed
    for row in range(CHUNK):
        hashes[row] = seed
    for word in range(keys.key_words):
        wanted = words_at(columns[word])
        for row in range(CHUNK):
            hashes[row] = mix(hashes[row], wanted[row])
    found = 0
    if count_ones(rows) <= _FEW_ROWS:
        memory.fill(address_of(out), 0, 8 * CHUNK)
    else:
        if rows != ALL_ROWS:  # so that the others miss no cache
            simd.copy_words_or_zero(address_of(hashes), address_of(hashes), rows)
        found = _try_two_slots(out, rows, keys, columns, hashes)
        rows &= ~found & ~simd.words_like(address_of(hashes), 0, -1)
    while rows:
        row, rows = next_row(rows)
        home, tag = table.home_slot(index, hashes[row]), table.tag_of(index, hashes[row])
        _, entry = table.find(index, home, tag, _has_wanted_key, (keys, columns, row))
        out[row] = max(entry, 0)
        found |= (entry != MISSING) << row
    return found


@routine
def find_rows(out: Numbers, rows: int, args: Words, count: int) -> None:
    """Write the row that has each key. `args` has a handle, and the `Numbers` of each key word."""
    keys = KeyTable.at(TableHandle.at(args[0]).keys)
    if keys.span:
        out.found = _find_directly(out.values, rows, keys, words_at(args[1]))
    else:
        out.found = _find_by_hash(out.values, rows, keys, words_at(address_of(args) + 8))


@inline
def _column(handle: TableHandle, number: int) -> StoredColumn:
    return StoredColumn.at(words_at(handle.columns)[number])


@inline
def _gather(out: Words, rows: int, positions: Words, values: Address, column: StoredColumn) -> None:
    """Load the words at some positions. A row that is not needed may have any position."""
    last, size = column.last_row, (8 - column.spare_bytes) & 0xFFFF_FFFF
    if count_ones(rows) <= _FEW_ROWS:
        memory.fill(address_of(out), 0, 8 * CHUNK)
        while rows:
            row, rows = next_row(rows)
            position = positions[row] if is_below(positions[row], last) else last
            out[row] = memory.load_word(values + size * position)
        return
    places = words_at(memory.stack(8 * CHUNK))
    for row in range(CHUNK):
        position = positions[row] if is_below(positions[row], last) else last
        places[row] = values + size * (position & 0xFFFF_FFFF)
    memory.gather_words(out, places)


@inline
def _valid_rows(rows: int, positions: Words, column: StoredColumn) -> int:
    valid, last = rows, column.last_row
    pending = rows if column.is_valid else 0
    while pending:
        row, pending = next_row(pending)
        position = positions[row] if is_below(positions[row], last) else last
        valid ^= (bytes_at(column.is_valid)[position] == 0) << row
    return valid


@routine
def take_words(
    out: Numbers, rows: int, positions: Numbers, handle: TableHandle, number: int
) -> None:
    """Write a column's words at some positions. `out.found` gets the rows that are not null."""
    column = _column(handle, number)
    _gather(out.values, rows, positions.values, column.values, column)
    words, spare_bits = out.values, 8 * column.spare_bytes
    if spare_bits:
        for row in range(CHUNK):
            words[row] = (words[row] << spare_bits) >> spare_bits
    out.found = _valid_rows(rows, positions.values, column)


@routine
def take_text(out: Spans, rows: int, positions: Numbers, handle: TableHandle, number: int) -> None:
    """Write the spans of a column's text at some positions, and copy none of its bytes."""
    column = _column(handle, number)
    _gather(out.starts, rows, positions.values, column.values, column)
    _gather(out.sizes, rows, positions.values, column.values + 8, column)
    data = column.data
    for row in range(CHUNK):
        out.sizes[row] -= out.starts[row]
        out.starts[row] += data
    out.found, out.is_padded = _valid_rows(rows, positions.values, column), True
    if out.found != ALL_ROWS:
        simd.copy_words_or_zero(address_of(out.sizes), address_of(out.sizes), out.found)
