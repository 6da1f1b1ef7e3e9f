"""An exact set in a blob: the number of slots, the slots, and then the bytes of any text.

A slot is two words. For a number or a time they are the value and an odd tag. For text they are
its hash and, doubled, where its size and bytes stand after the slots. Zero marks an empty slot.
"""

from typing import Any

from turbine.aggregates.native import heap
from turbine.aggregates.native import layout as at
from turbine.aggregates.native.groups import mix
from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.memory import load_word, words_at
from turbine.functions.native.spans import hash_text, text_at

_SLOTS = at.BLOB_HEADER + 8


@helper
def _capacity(blob: int) -> int:
    return words_at(blob + at.BLOB_HEADER)[0] if blob else 0


@helper
def _home(table: Any, word: int, tag: int, capacity: int) -> int:
    hashed = mix(mix(table[at.SEED], word), tag if tag & 1 else 0)
    return mem.shift_right(hashed, 1 + mem.leading_zeros(capacity))


@helper
def _reserve(table: Any, place: int, more: int) -> int:
    """The set, with slots for so many more values, or zero if memory has run out."""
    old = words_at(place)[0]
    count, had = (words_at(old)[at.COUNT] if old else 0), _capacity(old)
    capacity = max(had, 2)
    while 4 * (count + more) > 3 * capacity:
        capacity *= 2
    if capacity == had:
        return old
    text_size = heap.size_of(old) - 8 - 16 * had if old else 0
    size = 8 + 16 * capacity + text_size
    blob = heap.new_zeros(table, size, size)
    if blob == 0:
        return 0
    words_at(blob)[at.COUNT], words_at(blob + at.BLOB_HEADER)[0] = count, capacity
    slots, old_slots = words_at(blob + _SLOTS), words_at(old + _SLOTS)
    for index in range(had):
        word, tag = old_slots[2 * index], old_slots[2 * index + 1]
        if tag:
            slot = _home(table, word, tag, capacity)
            while slots[2 * slot + 1]:
                slot = slot + 1 & capacity - 1
            slots[2 * slot], slots[2 * slot + 1] = word, tag
    mem.copy(blob + _SLOTS + 16 * capacity, old + _SLOTS + 16 * had, text_size)
    mem.free(old)
    words_at(place)[0] = blob
    return blob


@helper
def _add(table: Any, place: int, word: int, tag: int, size: int) -> None:
    """With no tag, `word` is the address of text of that size."""
    blob, start = _reserve(table, place, 1), word
    if blob == 0:
        return
    if tag == 0:
        word = hash_text(table[at.SEED], start, size)
    capacity, slots = _capacity(blob), words_at(blob + _SLOTS)
    texts = _SLOTS + 16 * capacity
    slot = _home(table, word, tag, capacity)
    while slots[2 * slot + 1]:
        found = slots[2 * slot + 1]
        if slots[2 * slot] == word:
            entry = blob + texts + (found >> 1) - 8
            is_text = tag == 0 and found & 1 == 0 and load_word(entry) == size
            if found == tag or (is_text and mem.compare(entry + 8, start, size) == 0):
                return
        slot = slot + 1 & capacity - 1
    if tag == 0:
        used = heap.size_of(blob)
        needed = used + (size + 15 & -8)
        if needed > words_at(blob)[at.ROOM]:
            blob = heap.reserve(table, place, needed + needed // 2)
            if blob == 0:
                return
        entry = blob + at.BLOB_HEADER + used
        words_at(blob + at.BLOB_HEADER + needed - 8)[0] = 0  # the padding gets exported
        words_at(entry)[0], words_at(blob)[at.SIZE] = size, needed
        mem.copy(entry + 8, start, size)
        tag = 2 * (entry + 8 - blob - texts)
    words_at(blob + _SLOTS)[2 * slot], words_at(blob + _SLOTS)[2 * slot + 1] = word, tag
    words_at(blob)[at.COUNT] += 1


def add_distinct(table: int, place: int, word: int, tag: int, row: int) -> int:
    """With no tag, `word` is the address of an array of text."""
    size = 0
    if tag == 0:
        word, size = text_at(words_at(word), row)
    _add(words_at(table), place, word, tag, size)
    return 0


@helper
def _count(start: int) -> int:
    count = 0
    for slot in range(load_word(start)):
        count += load_word(start + 16 + 16 * slot) != 0
    return count


def is_sound(sets: int, rows: int) -> int:
    """Whether stored sets can safely be read."""
    for row in range(rows):
        start, size = text_at(words_at(sets), row)
        if size == 0:
            continue
        if size < 8 or not 0 <= load_word(start) <= (size - 8) // 16:
            return 0
        texts = start + 8 + 16 * load_word(start)
        for slot in range(start + 8, texts, 16):
            tag, room = load_word(slot + 8), start + size - texts
            if tag != 0 and tag & 1 == 0:
                place = tag >> 1
                if not (8 <= place <= room and 0 <= load_word(texts + place - 8) <= room - place):
                    return 0
    return 1


def merge_distinct(table_address: int, place: int, sets: int, row: int) -> int:
    table = words_at(table_address)
    start, size = text_at(words_at(sets), row)
    if size == 0:
        return 0
    # Values come in hash order, and would pile up in a table that grew only as they did.
    _reserve(table, place, _count(start))
    texts = start + 8 + 16 * load_word(start)
    for slot in range(start + 8, texts, 16):
        tag = load_word(slot + 8)
        if tag:
            text = texts + (tag >> 1)
            word, size = (load_word(slot), 0) if tag & 1 else (text, load_word(text - 8))
            _add(table, place, word, tag if tag & 1 else 0, size)
    return 0


def count_distinct(sets: int, rows: int, out: int) -> int:
    for row in range(rows):
        start, size = text_at(words_at(sets), row)
        words_at(out)[row] = _count(start) if size else 0
    return 0
