"""A routine that finds which of a window's cells have the same key, in different panes."""

from turbine.native import Address, Struct, routine
from turbine.native.bits import shift_right
from turbine.native.groups import mix
from turbine.native.memory import int32s_at, words_at

_MAX_PROBES = 4


class KeyCache(Struct):
    """A hash table that remembers one cell for each key, and forgets some if it gets crowded."""

    slots: Address  # 32 bits for each slot, which hold a cell's number plus one, or zero
    slot_bits: int
    records: Address = 0  # the key words of the first cell
    stride: int = 0  # the words from one cell to the next
    key_words: int = 0
    pane_word: int = 0  # the key word that holds the pane, and that is not compared


@routine
def find_same_keys(out: Address, cache: KeyCache, start: int, stop: int) -> None:
    """For each of a range of cells, write an earlier cell with the same key, or else itself."""
    slots, records, stride = int32s_at(cache.slots), words_at(cache.records), cache.stride
    for cell in range(start, stop):
        mixed = 0
        for word in range(cache.key_words):
            mixed = mix(mixed, records[cell * stride + word] * (word != cache.pane_word))
        slot, found = shift_right(mixed, 64 - cache.slot_bits), cell
        for _ in range(_MAX_PROBES):
            slot = (slot + 1) & ((1 << cache.slot_bits) - 1)
            other, differs = slots[slot] - 1, False
            if other < 0:
                break
            for word in range(cache.key_words):
                is_equal = records[cell * stride + word] == records[other * stride + word]
                differs |= not is_equal and word != cache.pane_word
            if not differs:
                found = other
                break
        slots[slot], words_at(out)[cell - start] = found + 1, found
