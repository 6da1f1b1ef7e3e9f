"""The group table, which finds the groups of a chunk of rows from their keys.

A key is one or more 64-bit words, which are stored in the group's record. A chunk's keys come as
one column of `CHUNK` values for each key word, and `kept` is the bit mask of its rows that count.
A group is given to kernels as its *offset*, which is its number times the words in a record. A
key's *home* is the slot where the search for it starts.

While the key is a single word in a narrow range, the table is *direct*: the home slot is the key's
distance from the least one, so keys never collide and need no comparing. The last two slots are
then one for null, and one that stays empty for keys outside the range. That path is inlined, as it
takes so little time that calls would show. The larger parts are routines, which compile faster.
"""

import numpy as np

from turbine.native import memory, table
from turbine.native.bits import (
    count_ones,
    leading_zeros,
    next_row,
    shift_right,
    unlikely,
    wrapping_add,
    wrapping_multiply,
)
from turbine.native.blobs import BlobHeap
from turbine.native.compaction import compress_64
from turbine.native.interning import TextTable
from turbine.native.memory import int32s_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct, Words
from turbine.native.table import MISSING, HashTable
from turbine.native.text.columns import CHUNK

# The word of a null key. It is a NaN that no float key has, and lies outside every narrower type.
# A 64-bit key that really has this value sets its bit in an extra key word, the *escapes*.
NULL_KEY = 0x7FF9_E377_9B97_F4A7

# An empty slot and a tombstone read as the groups -1 and -2, so those records must be readable.
RECORDS_BEFORE_FIRST = 2

GOLDEN_RATIO = 0x9E37_79B9_7F4A_7C15 - 2**64  # spreads a run of integers with no collision
_CACHED_WORDS = 1 << 16  # records that take more words than this are prefetched
_SPARSE_SLOT_BITS = 17  # a table of up to this size is so sparse that few keys collide
FEW_ROWS = 12  # of a chunk. So few are taken one by one, instead of in loops over the whole chunk


class GroupTable(Struct):
    """The part of an aggregator's state that kernels share. Python allocates the records."""

    index: HashTable
    long_keys: TextTable
    heap: BlobHeap
    seed: int = 0
    records: Address = 0
    stride: int = 0  # the words in a record
    # A key has a word for each column, a second for each column of text, and perhaps the escapes.
    key_words: int = 0
    words_in_use: int = 0  # the later words are zero in every key so far, and are ignored
    key_columns: Address = 0  # an array with the address of each key word of the first group
    is_direct: bool = False
    least_key: int = 0  # the start of a direct table's range of keys
    trace: Address = 0  # if it is not null, the offset of each row's group is appended here
    folds: int = 0  # the number of times that a kernel has been called on this table


@inline
def mix(state: int, word: int) -> int:
    """Hash in one more word. Only the high bits of the result are well mixed."""
    return wrapping_multiply(state ^ shift_right(state, 29) ^ word, GOLDEN_RATIO)


@inline
def _key_column(groups: GroupTable, word: int) -> Words:
    """Return a pointer to one word of the groups' keys, to be indexed by a group's offset."""
    return words_at(words_at(groups.key_columns)[word])


@routine
def _find_hashed_homes(groups: GroupTable, keys: Words, homes: Words) -> None:
    """Write each row's home slot, for a table that is not direct."""
    seed, shift = groups.seed, 64 - groups.index.slot_bits
    for row in range(CHUNK):
        homes[row] = mix(seed, keys[row])
    for word in range(1, groups.words_in_use):
        for row in range(CHUNK):
            homes[row] = mix(homes[row], keys[word * CHUNK + row])
    for row in range(CHUNK):  # `table.home_slot`, with its shift held in a register
        homes[row] = shift_right(homes[row], shift)


@inline
def _find_homes(groups: GroupTable, keys: Words, homes: Words) -> None:
    """Write the slot where each row's search starts."""
    if not groups.is_direct:
        _find_hashed_homes(groups, keys, homes)
        return
    least, span = groups.least_key, (1 << groups.index.slot_bits) - 2
    for row in range(CHUNK):
        distance = wrapping_add(keys[row], -least)
        outside = span + (keys[row] != NULL_KEY)
        homes[row] = distance if np.uint64(distance) < np.uint64(span) else outside


@inline
def _capacity(bits: int) -> int:
    """Return how many groups a table of `2**bits` slots may hold.

    A collision costs a mispredicted branch, so a smaller table has a lower load factor.
    """
    if bits <= _SPARSE_SLOT_BITS:
        return 1 << (bits - 5)
    return 1 << (bits - 2) if bits <= 23 else 5 << (bits - 3)


@routine
def _choose_layout(groups: GroupTable, kept: int, keys: Words) -> int:
    """Decide whether the table will be direct, and return the `slot_bits` that it needs.

    The keys are those of a chunk of rows that may all be new groups.
    """
    count, bits = groups.index.entries, 12
    while _capacity(bits) < count + CHUNK + count // 4:
        bits += 1
    least, most = 2**62, -(2**62)
    if groups.words_in_use == 1:
        for index in range(count + CHUNK):
            row, key = index - count, NULL_KEY
            if row < 0:
                key = words_at(groups.records)[index * groups.stride]
            elif (kept >> row) & 1:
                key = keys[row]
            if key != NULL_KEY:
                least, most = min(least, key), max(most, key)
                if (most >> 1) - (least >> 1) > 1 << max(bits, 15):
                    break  # the range is too wide already
    groups.is_direct = -(2**61) < least <= most < min(2**61, least + max(1 << bits, 1 << 15))
    if groups.is_direct:
        # There is room to spare on both sides, so that drifting keys seldom force a rebuild.
        bits = 64 - leading_zeros((most - least) * 3 // 2 + 1024)
        groups.least_key = (least + most - (1 << bits)) // 2
    groups.index.capacity = 2**31 if groups.is_direct else _capacity(bits)
    return bits


@routine
def _rebuild(groups: GroupTable, bits: int, keys: Words, homes: Words) -> bool:
    """Index every group in new slots, and return whether there was memory for them.

    `keys` and `homes` are scratch space.
    """
    index = groups.index
    if not table.allocate(index, bits, table.UNTAGGED):
        groups.heap.out_of_memory = True
        return False
    for first in range(0, index.entries, CHUNK):
        count = min(CHUNK, index.entries - first)
        for word in range(groups.words_in_use):
            column, stride = _key_column(groups, word), groups.stride
            for row in range(count):
                keys[word * CHUNK + row] = column[(first + row) * stride]
        _find_homes(groups, keys, homes)
        for row in range(count):
            memory.prefetch(index.slots + 4 * homes[row])
        for row in range(count):
            table.restore(index, homes[row], 0, first + row)
    return True


@inline
def _prefetch_record(groups: GroupTable, slot: int) -> None:
    record = groups.records + 8 * groups.stride * (int32s_at(groups.index.slots)[slot] - 1)
    memory.prefetch(record)
    memory.prefetch(record + 8 * groups.stride - 8)


@routine
def _prefetch(groups: GroupTable, rows: int, homes: Words) -> None:
    """Start some rows' cache misses together: first those of the slots, then of their records."""
    slots, pending = groups.index.slots, rows
    while pending:
        row, pending = next_row(pending)
        memory.prefetch(slots + 4 * homes[row])
    while rows:
        row, rows = next_row(rows)
        _prefetch_record(groups, homes[row])


@inline
def _compare_at_homes(
    groups: GroupTable, keys: Words, homes: Words, offsets: Words, words: int
) -> int:
    """Write the offset of the group in each row's home slot. Return the rows whose key differs."""
    slots, records, stride = int32s_at(groups.index.slots), words_at(groups.records), groups.stride
    misses = 0
    for row in range(CHUNK):
        offset = (slots[homes[row]] - 1) * stride
        difference = offset >> 63
        for word in range(words):
            difference |= records[offset + word] ^ keys[word * CHUNK + row]
        offsets[row] = offset
        if unlikely(difference):
            misses |= 1 << row
    return misses


@inline
def _compare_without_branches(groups: GroupTable, keys: Words, homes: Words, offsets: Words) -> int:
    """Do the work of `_compare_at_homes`, where the CPU could not guess which rows will miss."""
    slots, records, stride = int32s_at(groups.index.slots), words_at(groups.records), groups.stride
    differences, misses = words_at(memory.stack(8 * CHUNK)), 0
    for row in range(CHUNK):
        offsets[row] = (slots[homes[row]] - 1) * stride
        differences[row] = offsets[row] >> 63
    for word in range(groups.words_in_use):
        for row in range(CHUNK):
            differences[row] |= records[offsets[row] + word] ^ keys[word * CHUNK + row]
    for row in range(CHUNK):
        misses |= (differences[row] != 0) << row
    return misses


@routine
def _try_hashed_homes(groups: GroupTable, keys: Words, homes: Words, offsets: Words) -> int:
    """Do the work of `_try_homes` for a table that is not direct."""
    words = groups.words_in_use
    if words_at(groups.key_columns)[words - 1] != groups.records + 8 * (words - 1):
        return -1  # the escapes are in use, and they lie outside the record
    if groups.index.slot_bits > _SPARSE_SLOT_BITS:
        return _compare_without_branches(groups, keys, homes, offsets)
    if words == 1:  # a constant number of words unrolls the comparison
        return _compare_at_homes(groups, keys, homes, offsets, 1)
    if words == 2:
        return _compare_at_homes(groups, keys, homes, offsets, 2)
    if words == 3:
        return _compare_at_homes(groups, keys, homes, offsets, 3)
    return _compare_at_homes(groups, keys, homes, offsets, words)


@inline
def _try_homes(groups: GroupTable, kept: int, keys: Words, homes: Words, offsets: Words) -> int:
    """Give each row the group in its home slot, and return the rows for which that may be wrong."""
    is_large = groups.index.entries * groups.stride > _CACHED_WORDS
    if is_large:
        _prefetch(groups, kept, homes)
    if count_ones(kept) <= FEW_ROWS:
        return kept
    if is_large and kept != -1:  # the other rows must not miss the cache
        for row in range(CHUNK):
            homes[row] &= -((kept >> row) & 1)
    if not groups.is_direct:
        return _try_hashed_homes(groups, keys, homes, offsets)
    slots, stride = int32s_at(groups.index.slots), groups.stride
    signs = misses = 0
    for row in range(CHUNK):
        offsets[row] = slots[homes[row]]
    for row in range(CHUNK):
        # Vectors multiply 32-bit factors much faster than 64-bit ones.
        offsets[row] = (offsets[row] & 0xFFFF_FFFF) * (stride & 0xFFFF_FFFF) - stride
        signs |= offsets[row]
    if signs < 0:  # some slot was empty
        for row in range(CHUNK):
            misses |= (offsets[row] < 0) << row
    return misses


@inline
def _has_key(group: int, key: tuple[GroupTable, Words, int]) -> bool:
    """Return whether a group's key equals that of a row of the chunk."""
    groups, keys, row = key
    difference = 0
    for word in range(groups.words_in_use):
        difference |= _key_column(groups, word)[group * groups.stride] ^ keys[word * CHUNK + row]
    return difference == 0


@routine
def _same_as_previous(groups: GroupTable, keys: Words) -> int:
    """Return the rows of a chunk with the key of the row before, as sorted data has many."""
    same = -2
    for word in range(groups.words_in_use):
        column = memory.address_of(keys) + 8 * CHUNK * word
        equal = 0
        for row in range(1, CHUNK):
            equal |= (words_at(column)[row] == words_at(column)[row - 1]) << row
        same &= equal
    return same


@inline
def _use_more_words(groups: GroupTable, kept: int, keys: Words) -> bool:
    """Start using the key words that some row is the first to set. Return whether there are any."""
    in_use = groups.words_in_use
    for word in range(in_use, groups.key_words):
        bits = 0
        for row in range(CHUNK):
            bits |= keys[word * CHUNK + row] & -((kept >> row) & 1)
        if bits:
            groups.words_in_use = word + 1
    return groups.words_in_use > in_use


@routine
def _append_to_trace(groups: GroupTable, kept: int, offsets: Words) -> None:
    """Append the offset of each kept row's group to the buffer at `groups.trace`."""
    if kept == -1:
        memory.copy(groups.trace, memory.address_of(offsets), 8 * CHUNK)
    else:
        compress_64(groups.trace, memory.address_of(offsets), kept)
    groups.trace += 8 * count_ones(kept)


@routine
def find_or_create_groups(groups: GroupTable, kept: int, keys: Words, offsets: Words) -> int:
    """Write the offset of each kept row's group. Return those rows, or 0 if memory has run out."""
    index, homes = groups.index, words_at(memory.stack(8 * CHUNK))
    scratch = words_at(memory.stack(8 * CHUNK * groups.key_words))
    if kept == 0 or groups.heap.out_of_memory:
        return 0
    must_rebuild = _use_more_words(groups, kept, keys) or index.entries + CHUNK > index.capacity
    pending, repeats = kept, 0
    while pending:
        if must_rebuild:
            pending = kept  # every row is looked up again
            if not _rebuild(groups, _choose_layout(groups, kept, keys), scratch, homes):
                return 0
        _find_homes(groups, keys, homes)
        pending &= _try_homes(groups, kept, keys, homes, offsets)
        is_many = count_ones(pending) > FEW_ROWS
        repeats = pending & (kept << 1) & _same_as_previous(groups, keys) if is_many else 0
        missed = pending = pending ^ repeats
        last_slot = (1 << index.slot_bits) - 1
        while missed and index.entries > _CACHED_WORDS:  # most of them are in the very next slot
            row, missed = next_row(missed)
            group = int32s_at(index.slots)[(homes[row] + 1) & last_slot] - 1
            memory.prefetch(groups.records + 8 * group * groups.stride)
        while pending:
            row, rest = next_row(pending)
            must_rebuild = groups.is_direct != 0 and homes[row] == last_slot  # it is out of range
            if must_rebuild:
                break
            slot, group = table.find(index, homes[row], 0, _has_key, (groups, keys, row))
            if group == MISSING:
                group = index.entries
                table.insert(index, slot, 0, group)
                for word in range(groups.words_in_use):
                    _key_column(groups, word)[group * groups.stride] = keys[word * CHUNK + row]
            offsets[row], pending = group * groups.stride, rest
    while repeats:
        row, repeats = next_row(repeats)
        offsets[row] = offsets[row - 1]
    pending = kept if index.changed else 0
    while pending:
        row, pending = next_row(pending)
        table.mark_changed(index, offsets[row] // groups.stride)
    if groups.trace:
        _append_to_trace(groups, kept, offsets)
    return kept


@routine
def look_up_groups(groups: GroupTable, kept: int, keys: Words, offsets: Words) -> int:
    """Write the offset of each kept row's group, or of the group `MISSING`, and create none.

    Return the rows that have a group.
    """
    homes, found = words_at(memory.stack(8 * CHUNK)), kept if groups.index.entries else 0
    for word in range(groups.words_in_use, groups.key_words):
        for row in range(CHUNK):
            found &= ~((keys[word * CHUNK + row] != 0) << row)
    if found:
        _find_homes(groups, keys, homes)
        pending = found & _try_homes(groups, found, keys, homes, offsets)
        while pending:
            row, pending = next_row(pending)
            _, group = table.find(groups.index, homes[row], 0, _has_key, (groups, keys, row))
            offsets[row] = group * groups.stride
            found ^= (group == MISSING) << row
    pending = kept & ~found
    while pending:
        row, pending = next_row(pending)
        offsets[row] = MISSING * groups.stride
    if groups.trace:
        _append_to_trace(groups, kept, offsets)
    return found


@inline
def _is_group(group: int, wanted: int) -> bool:
    return group == wanted


@routine
def renumber_groups(groups: GroupTable, old: Address, new: Address, count: int) -> None:
    """Give some groups new numbers, in order. A group whose new number is `MISSING` is erased.

    This changes only the index. The caller moves the records afterwards.
    """
    index, homes = groups.index, words_at(memory.stack(8 * CHUNK))
    keys = words_at(memory.stack(8 * CHUNK * groups.key_words))
    for first in range(0, count, CHUNK):
        numbers, rows = words_at(old + 8 * first), min(CHUNK, count - first)
        for word in range(groups.words_in_use):
            for row in range(rows):
                keys[word * CHUNK + row] = _key_column(groups, word)[numbers[row] * groups.stride]
        _find_homes(groups, keys, homes)
        for row in range(rows):
            slot, _ = table.find(index, homes[row], 0, _is_group, numbers[row])
            number = words_at(new)[first + row]
            if number != MISSING:
                table.renumber(index, slot, number)
            elif groups.is_direct:  # no search passes over a slot, so it needs no tombstone
                int32s_at(index.slots)[slot] = table.EMPTY
                index.entries -= 1
            else:
                table.erase(index, slot)


@routine
def free_index(groups: GroupTable) -> None:
    """Free what the table has allocated to find keys."""
    memory.free(groups.index.slots)
    memory.free(groups.long_keys.index.slots)
    memory.free(groups.long_keys.offsets)
    memory.free(groups.long_keys.data)
