"""The hash table, which finds the number of an entry from its key.

Entries are numbered from 0 with no gaps. Their keys lie in arrays of the table's owner, which also
supplies the hash and the test of equality. So one table serves keys of words (`groups`), text
(`interning`) and the records of a set (`sketches.distinct`), and each keeps its own memory layout.

It uses open addressing with linear probing over 32-bit slots. A slot that is in use holds its
entry's number plus one. The bits above that may hold a *tag* from the hash, which rules out most
other keys without reading them.
"""

import os
from collections.abc import Callable
from typing import TypeVar

from turbine.native import memory, pages
from turbine.native.bits import is_below, shift_right
from turbine.native.memory import bytes_at, int32s_at
from turbine.native.routines import inline
from turbine.native.structs import Address, Struct

Key = TypeVar("Key")

# Python passes this to each table for its hash, so that no input can be chosen to collide. Native
# code must not read it as a constant, as machine code outlives the process.
SEED = int.from_bytes(os.urandom(8)) >> 1

MISSING = -1  # the entry of a key that is not in the table
UNTAGGED = 2**31 - 1  # the `entry_mask` of a table without tags
EMPTY = 0
TOMBSTONE = -1  # the slot of an erased entry, which matches no key but does not end a search


class HashTable(Struct):
    """The slots of a hash table, which are on the C heap, and the number of its entries."""

    entries: int = 0
    capacity: int = 0  # the owner must rebuild the table before it holds more entries than this
    slots: Address = 0
    slot_bits: int = 0  # there are `2**slot_bits` slots
    entry_mask: int = 0  # the bits of a slot that are not its tag
    changed: Address = 0  # a byte for each entry, or null if changes are not tracked


@inline
def allocate(table: HashTable, slot_bits: int, entry_mask: int) -> bool:
    """Replace the slots by empty ones, and return whether there was memory for them.

    The owner then adds its entries back with `restore`.
    """
    memory.free(table.slots)
    table.slots = pages.allocate_zeros(4 << slot_bits)
    table.slot_bits, table.entry_mask = slot_bits, entry_mask & UNTAGGED
    return table.slots != 0


@inline
def home_slot(table: HashTable, hashed: int) -> int:
    """Return the slot where the search for a key starts. The hash's high bits choose it."""
    return shift_right(hashed, 64 - table.slot_bits)


@inline
def tag_of(table: HashTable, hashed: int) -> int:
    """Return a hash's tag, shifted to the bits of a slot that hold it."""
    return (hashed >> 8) & UNTAGGED & ~table.entry_mask


@inline
def find(
    table: HashTable, slot: int, tag: int, has_key: Callable[[int, Key], bool], key: Key
) -> tuple[int, int]:
    """Search from a key's home slot, and return the key's slot and entry. It changes nothing.

    `has_key(entry, key)` tests a candidate. If the entry is `MISSING`, the slot is where `insert`
    must put the key.
    """
    slots = int32s_at(table.slots)
    while slots[slot] != EMPTY:
        entry = (slots[slot] ^ tag) - 1
        if is_below(entry, table.entry_mask) and has_key(entry, key):
            return slot, entry
        slot = (slot + 1) & ((1 << table.slot_bits) - 1)
    return slot, MISSING


@inline
def insert(table: HashTable, slot: int, tag: int, entry: int) -> None:
    """Add an entry in the empty slot that `find` returned."""
    int32s_at(table.slots)[slot] = tag | (entry + 1)
    table.entries += 1


@inline
def restore(table: HashTable, slot: int, tag: int, entry: int) -> None:
    """Put an existing entry into newly allocated slots, given its home slot."""
    slots = int32s_at(table.slots)
    while slots[slot] != EMPTY:
        slot = (slot + 1) & ((1 << table.slot_bits) - 1)
    slots[slot] = tag | (entry + 1)


@inline
def erase(table: HashTable, slot: int) -> None:
    """Remove the entry in a slot. The slot stays occupied until the table is next rebuilt.

    To leave no gap in the numbers, the owner moves its last entry into this one's place and calls
    `renumber`.
    """
    int32s_at(table.slots)[slot] = TOMBSTONE
    table.entries -= 1
    table.capacity -= 1


@inline
def renumber(table: HashTable, slot: int, entry: int) -> None:
    """Give the entry in a slot another number, and move its flag in `changed` to that number."""
    slots = int32s_at(table.slots)
    if table.changed:
        flags = bytes_at(table.changed)
        flags[entry] = flags[(slots[slot] & table.entry_mask) - 1]
    slots[slot] = (slots[slot] & ~table.entry_mask) | (entry + 1)


@inline
def mark_changed(table: HashTable, entry: int) -> None:
    """Record that an entry is new or was updated, in a table that tracks changes."""
    bytes_at(table.changed)[entry] = 1
