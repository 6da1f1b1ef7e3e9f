"""What the codecs share for text: copying it in blocks, validating it, and comparing map keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbine.native import Address, inline, memory, routine
from turbine.native.bits import leading_zeros
from turbine.native.codecs.steps import bounds_at
from turbine.native.memory import byte_at, load_word, words_at
from turbine.native.routines import intrinsic
from turbine.native.text import spans
from turbine.native.text.hashing import hash_text

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

BLOCK = 32  # the bytes that are copied at a time

_HIGH_BITS = 0x8080_8080_8080_8080 - 2**64
_SLOTS_ON_STACK = 256
_SEED = 0x243F_6A88_85A3_08D3


def _copy_and_mark(code: Emitter, target: Value, source: Value, below: int, equal: bytes) -> Value:
    """Copy a block, and mark its bytes that are in `equal` or, as signed numbers, `below`."""
    block = code.load_at(source, code.vector(code.i8, BLOCK))
    code.store_at(target, block)
    marked = code.icmp_signed("<", block, block.type([below] * BLOCK))
    for byte in equal:
        marked = code.or_(marked, code.icmp_signed("==", block, block.type([byte] * BLOCK)))
    return code.zext(code.bitcast(marked, code.integer(BLOCK)), code.i64)


@intrinsic
def copy_marking_non_ascii(code: Emitter, target: Value, source: Value) -> Value:
    """Copy a block, and return a mask of its bytes that are outside ASCII."""
    return _copy_and_mark(code, target, source, 0, b"")


@intrinsic
def copy_marking_special(code: Emitter, target: Value, source: Value) -> Value:
    """Copy a block, and return a mask of its bytes that are outside ASCII or that JSON escapes."""
    return _copy_and_mark(code, target, source, 0x20, b'"\\')


@inline
def character_size(start: Address, end: Address) -> int:
    """Return the size of the character outside ASCII at `start`, or 0 if it is invalid UTF-8."""
    point, size = spans.code_point(start, end)
    shortest = 2 + (point >= 0x800) + (point >= 0x1_0000)
    is_scalar = 0x80 <= point < 0xD800 or 0xE000 <= point <= 0x10_FFFF
    return size if size == shortest and is_scalar and byte_at(start) <= 0xF4 else 0


@routine
def is_utf8(start: Address, end: Address) -> bool:
    while start < end:
        if start + 8 <= end and load_word(start) & _HIGH_BITS == 0:
            start += 8
        elif byte_at(start) < 0x80:
            start += 1
        else:
            size = character_size(start, end)
            if size == 0:
                return False
            start += size
    return True


@inline
def copy_utf8(target: Address, start: Address, size: int, readable_end: Address) -> bool:
    """Copy text, and return whether it is valid UTF-8. It may write up to a block too much."""
    if size >= BLOCK:
        marked = copy_marking_non_ascii(target + size - BLOCK, start + size - BLOCK)
        for done in range(0, size - BLOCK, BLOCK):
            marked |= copy_marking_non_ascii(target + done, start + done)
    elif start + BLOCK <= readable_end:
        marked = copy_marking_non_ascii(target, start) & ~(-1 << size)
    else:
        memory.copy(target, start, size)
        marked = 1
    return marked == 0 or is_utf8(start, start + size) != 0


@routine
def are_distinct(offsets: Address, width: int, data: Address, first: int, end: int) -> bool:
    """Return whether some rows of text all differ. It is also false if memory has run out."""
    slot_count = 1 << (65 - leading_zeros(end - first))
    on_stack = memory.stack(8 * _SLOTS_ON_STACK)
    table = on_stack if slot_count <= _SLOTS_ON_STACK else memory.malloc(8 * slot_count)
    if table == 0:
        return False
    memory.fill(table, -1, 8 * slot_count)
    slots, has_repeat = words_at(table), False
    for row in range(first, end):
        start, stop = bounds_at(offsets, width, row)
        # The table's address varies the seed, so that no fixed set of keys always collides.
        slot = hash_text(_SEED ^ table, data + start, stop - start) & (slot_count - 1)
        while slots[slot] >= 0 and not has_repeat:
            other, other_stop = bounds_at(offsets, width, slots[slot])
            if other_stop - other == stop - start:
                has_repeat = memory.compare(data + start, data + other, stop - start) == 0
            slot = (slot + 1) & (slot_count - 1)
        slots[slot] = row
    if table != on_stack:
        memory.free(table)
    return not has_repeat
