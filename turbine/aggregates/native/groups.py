"""The group table: open addressing over keys of 64-bit words, which are stored as columns."""

from typing import Any

from turbine.aggregates.native import layout as at
from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.memory import int32s_at, next_row, words_at
from turbine.ir.folds import CHUNK

_GOLDEN = 0x9E37_79B9_7F4A_7C15 - 2**64  # spreads a run of integers with no collision
_CACHED_BITS = 17  # a larger index is prefetched


@helper
def mix(state: int, word: int) -> int:
    """Hash in one more word. It is the high bits of the result that are good."""
    return mem.folded_product(state ^ word, _GOLDEN)


@helper
def _home(seed: int, bits: int, keys: Any, row: int, width: int) -> int:
    for word in range(width):
        seed = mix(seed, keys[word * CHUNK + row])
    return mem.shift_right(seed, 64 - bits)


@helper
def _column(table: Any, word: int) -> Any:
    return words_at(table[at.HEADER_WORDS + word])


@helper
def _group_limit(bits: int) -> int:
    """A collision costs a mispredicted branch, so a small index is kept far emptier than a large."""
    return 1 << bits - 3 if bits <= 16 else 1 << bits - 2 if bits <= 22 else 5 << bits - 3


@helper
def _grow(table: Any) -> bool:
    bits = max(table[at.SLOT_BITS], 10)
    while _group_limit(bits) < table[at.GROUPS] + CHUNK:
        bits += 1
    memory = mem.calloc(4 << bits)
    if memory == 0:
        table[at.PROBLEM] = at.OUT_OF_MEMORY
        return False
    mem.free(table[at.SLOTS])
    table[at.SLOTS], table[at.SLOT_BITS], table[at.GROUP_LIMIT] = memory, bits, _group_limit(bits)
    slots, homes = int32s_at(memory), words_at(mem.stack(8 * CHUNK))
    for first in range(0, table[at.GROUPS], CHUNK):
        count = min(CHUNK, table[at.GROUPS] - first)
        for row in range(count):
            state = table[at.SEED]
            for word in range(table[at.KEY_WORDS]):
                state = mix(state, _column(table, word)[first + row])
            homes[row] = mem.shift_right(state, 64 - bits)
            mem.will_read(memory + 4 * homes[row])
        for row in range(count):
            slot = homes[row]
            while slots[slot]:
                slot = slot + 1 & (1 << bits) - 1
            slots[slot] = first + row + 1
    return True


@helper
def _prefetch(table: Any, todo: int, keys: Any, homes: Any) -> None:
    """Start all of a chunk's cache misses together: first the slots, then the keys they lead to."""
    slots, width, again = table[at.SLOTS], table[at.KEY_WORDS], todo
    while todo:
        row, todo = next_row(todo)
        homes[row] = _home(table[at.SEED], table[at.SLOT_BITS], keys, row, width)
        mem.will_read(slots + 4 * homes[row])
    while again:
        row, again = next_row(again)
        for word in range(width):
            mem.will_read(table[at.HEADER_WORDS + word] + 8 * (int32s_at(slots)[homes[row]] - 1))


@helper
def _find(table: Any, todo: int, keys: Any, groups: Any, width: int, compared: int) -> None:
    slots, seed, bits = int32s_at(table[at.SLOTS]), table[at.SEED], table[at.SLOT_BITS]
    first_column = _column(table, 0)
    while todo:
        row, todo = next_row(todo)
        slot = _home(seed, bits, keys, row, width)
        while True:
            group = slots[slot] - 1
            if group < 0:
                group = table[at.GROUPS]
                slots[slot] = table[at.GROUPS] = group + 1
                for word in range(compared):
                    _column(table, word)[group] = keys[word * CHUNK + row]
                break
            difference = first_column[group] ^ keys[row]
            for word in range(1, compared):
                difference |= _column(table, word)[group] ^ keys[word * CHUNK + row]
            if difference == 0:
                break
            slot = slot + 1 & (1 << bits) - 1
        groups[row] = group


def find_groups(table_address: int, kept: int, keys_address: int, groups_address: int) -> int:
    """Give each kept row its group, adding new ones. Returns the rows that have one."""
    table, keys, groups = words_at(table_address), words_at(keys_address), words_at(groups_address)
    is_full = table[at.GROUPS] + CHUNK > table[at.GROUP_LIMIT]
    if kept == 0 or table[at.PROBLEM] or (is_full and not _grow(table)):
        return 0
    width, escapes = table[at.KEY_WORDS], 0
    for word in range(width, width + table[at.ESCAPE_WORDS]):
        for row in range(CHUNK):
            escapes |= keys[word * CHUNK + row] if kept >> row & 1 else 0
    table[at.HAS_ESCAPES] |= escapes
    if table[at.SLOT_BITS] > _CACHED_BITS:
        _prefetch(table, kept, keys, groups)
    if table[at.HAS_ESCAPES] or width > 2:
        _find(table, kept, keys, groups, width, width + table[at.ESCAPE_WORDS])
    elif width == 1:  # with a constant width, the inner loops unroll
        _find(table, kept, keys, groups, 1, 1)
    else:
        _find(table, kept, keys, groups, 2, 2)
    return kept
