"""Removing the repeats from a blob of records, for sets and for tallies.

Adding a value to either only appends it. Repeats are removed when the blob fills, so a hash table
is needed for just one group at a time, and stays in the CPU's cache.
"""

from turbine.native import blobs, memory, table
from turbine.native.bits import leading_zeros
from turbine.native.blobs import BlobHeader, BlobHeap
from turbine.native.groups import mix
from turbine.native.memory import load_word, store_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.sketches.records import record_size, roomy_capacity
from turbine.native.structs import Address, Words
from turbine.native.table import HashTable
from turbine.native.text.hashing import hash_text

_MAX_BYTES = 1 << 34  # a record's entry in the hash table is its position in words, in 31 bits
_CACHED_BYTES = 1 << 18  # the slots for more bytes of records than this are prefetched
_STACK_SLOT_BITS = 10  # the table for a small blob is on the stack
_LOOKAHEAD = 768  # in bytes of records


@inline
def _hash(seed: int, record: Address, size: int) -> int:
    word = load_word(record + 8) if size == 16 else hash_text(seed, record, size)
    return mix(mix(seed, word), load_word(record))


@inline
def _has_record(position: int, key: tuple[Address, Address, int]) -> bool:
    records, record, size = key
    held = records + 8 * position
    if load_word(held) != load_word(record):
        return False
    if size == 16:
        return load_word(held + 8) == load_word(record + 8)
    return memory.compare(held, record, size) == 0


@inline
def _has_no_text(start: Address, size: int, payload: int) -> bool:
    """Return whether every record starts with a tag, and so is two words long."""
    record = start
    while record < start + size and load_word(record) < 0:
        record += 16 + payload
    return record == start + size


@inline
def _move(target: Address, record: Address, size: int, payload: int, is_number: bool) -> None:
    """Copy a record and its payload to an earlier or a separate place."""
    if not is_number:
        memory.move(target, record, size + payload)
        return
    for offset in (0, 8, 8 + min(payload, 8), 8 + payload):  # some words are copied twice
        store_word(target + offset, load_word(record + offset))


@inline
def _keep_first(
    seen: HashTable, seed: int, start: Address, end: Address, target: Address, payload: int,
    are_numbers: bool,
) -> int:  # fmt: skip
    """Do the work of `deduplicate`. `are_numbers` is a constant at each call."""
    record = ahead = start
    records = kept = target if target else start
    lookahead = _LOOKAHEAD if end - start > _CACHED_BYTES else 0
    while record < end:
        while lookahead and ahead < min(record + lookahead, end):
            size = 16 if are_numbers else record_size(load_word(ahead))
            memory.prefetch(seen.slots + 4 * table.home_slot(seen, _hash(seed, ahead, size)))
            ahead += size + payload
        size = 16 if are_numbers else record_size(load_word(record))
        hashed = _hash(seed, record, size)
        home, tag = table.home_slot(seen, hashed), table.tag_of(seen, hashed)
        slot, position = table.find(seen, home, tag, _has_record, (records, record, size))
        if position == table.MISSING:
            kept = kept if target else record
            table.insert(seen, slot, tag, (kept - records) >> 3)
            if kept != record:
                _move(kept, record, size, payload, are_numbers)
            kept += size + payload
        elif payload:
            first, repeat = words_at(records + 8 * position + size), words_at(record + size)
            first[0] += repeat[0]
            if payload > 8:
                first[1] = min(first[1], repeat[1])
        record += size + payload
    return kept - records if target else seen.entries


@routine
def deduplicate(seed: int, start: Address, size: int, target: Address, payload: int) -> int:
    """Move the first of each set of equal records to `target`, and return the size of those.

    `target` may be `start`. If it is null, nothing moves, and the result is the number of
    distinct records. The result is negative if memory has run out.

    Of the payloads of equal records, the first words are added, and the least second word is kept.
    """
    if size == 0:
        return 0
    seen = HashTable.at(memory.stack(HashTable.BYTES))
    seen.slots = seen.entries = 0
    bits = 65 - leading_zeros((size >> 4) | 1) + (size < (1 << 20)) + (size < (1 << 14))
    few_slots = memory.stack(4 << _STACK_SLOT_BITS)
    if bits <= _STACK_SLOT_BITS:
        memory.fill(few_slots, 0, 4 << bits)
        seen.slots, seen.slot_bits, seen.entry_mask = few_slots, bits, (1 << bits) - 1
    elif not table.allocate(seen, bits, (1 << bits) - 1):
        return -1
    if _has_no_text(start, size, payload):
        result = _keep_first(seen, seed, start, start + size, target, payload, True)
    else:
        result = _keep_first(seen, seed, start, start + size, target, payload, False)
    if seen.slots != few_slots:
        memory.free(seen.slots)
    return result


@inline
def leave_room(heap: BlobHeap, slot: Words, group: int, size: int, more: int) -> Address:
    """Cut a blob to the `size` that deduplicating has left, and grow it if it is still crowded.

    Return the blob, with room for some `more` bytes, or zero if memory has run out.
    """
    blob = slot[group]
    if size < 0 or size + more > _MAX_BYTES // 2:
        heap.out_of_memory = True
        return 0
    if blob == 0 or 2 * size + more > BlobHeader.at(blob).capacity:
        capacity = min(3 * size + more, _MAX_BYTES)
        if size >= blobs.size_of(blob):  # it had no repeats, so look for them less often
            capacity = max(capacity, roomy_capacity(heap, size))
        blob = blobs.reserve(heap, blobs.handle_of(slot, group), capacity)
    if blob:
        BlobHeader.at(blob).size = size
    return blob
