"""Text in aggregates: reading it in place, hashing it, and turning it into a word of a key.

The word is 0 for null. Text of up to seven bytes is the word itself, under its length plus one.
Longer text is kept once in the table's arena, and the word is its place there, under `_LONG`.
"""

from typing import Any

from turbine.aggregates.native import heap
from turbine.aggregates.native import layout as at
from turbine.aggregates.native.groups import mix
from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.memory import bytes_at, int32s_at, load_word, low_bits, next_row, words_at

_LONG = 127 << 56
_PLACE_BITS = 44  # of a slot in the arena's index; the rest hold part of the hash
_PLACE = (1 << _PLACE_BITS) - 1
_CACHED_BITS = 16


@helper
def _span(form: int, values: int, data: int, index: int) -> tuple[int, int]:
    if form == at.NARROW:
        start = int32s_at(values)[index]
        return data + start, int32s_at(values)[index + 1] - start
    if form == at.WIDE:
        return data + words_at(values)[index], words_at(values)[index + 1] - words_at(values)[index]
    view = int32s_at(values + 16 * index)
    start = values + 16 * index + 4 if view[0] <= 12 else words_at(data)[view[2]] + view[3]
    return start, view[0] + 0


@helper
def text_at(text: Any, row: int) -> tuple[int, int]:
    """The address and size of a value that is not null."""
    index = int32s_at(text[at.INDICES])[row] if text[at.INDICES] else row
    return _span(text[at.FORM], text[at.VALUES], text[at.DATA], index)


@helper
def _short_word(start: int, size: int) -> int:
    # Reading past the value is harmless within its page.
    if size and start & 4095 <= 4088:
        return load_word(start) & low_bits(8 * size) | size + 1 << 56
    word = size + 1 << 56
    for index in range(size):
        word |= bytes_at(start)[index] << 8 * index
    return word


@helper
def hash_text(seed: int, start: int, size: int) -> int:
    if size < 8:
        return mix(seed, _short_word(start, size))
    state = mix(seed, size)
    if size <= 16:
        return mem.folded_product(state ^ load_word(start), seed ^ load_word(start + size - 8))
    for offset in range(0, size, 16):
        place = start + min(offset, size - 16)
        state = mem.folded_product(state ^ load_word(place), seed ^ load_word(place + 8))
    return state


@helper
def _holds(entry: int, start: int, size: int) -> bool:
    """Whether an entry of the arena, a size and then bytes, is some long text."""
    if words_at(entry)[0] != size:
        return False
    if size > 16:
        return mem.compare(entry + 8, start, size) == 0
    ends = load_word(entry + size) ^ load_word(start + size - 8)
    return load_word(entry + 8) ^ load_word(start) | ends == 0


@helper
def _hash_long(table: Any, start: int, size: int) -> int:
    return mix(0, hash_text(table[at.SEED], start, size))


@helper
def _make_room(table: Any, size: int) -> bool:
    """For a chunk's new entries in the index, and `size` more bytes in the arena."""
    used, bits = table[at.ARENA_SIZE], table[at.TEXT_SLOT_BITS]
    if used + size > table[at.ARENA_ROOM]:
        arena = mem.realloc(table[at.ARENA], 2 * (used + size))
        if arena == 0:
            return False
        table[at.ARENA], table[at.ARENA_ROOM] = arena, 2 * (used + size)
    if (table[at.TEXTS] + 64) * (8 if bits < _CACHED_BITS else 2) <= 1 << bits:
        return True
    bits = max(bits + 1, 10)
    memory = mem.calloc(8 << bits)
    if memory == 0:
        return False
    mem.free(table[at.TEXT_SLOTS])
    table[at.TEXT_SLOTS], table[at.TEXT_SLOT_BITS] = memory, bits
    place = 0
    while place < used:
        length = words_at(table[at.ARENA] + place)[0]
        hashed = _hash_long(table, table[at.ARENA] + place + 8, length)
        slot = mem.shift_right(hashed, 64 - bits)
        while words_at(memory)[slot]:
            slot = slot + 1 & (1 << bits) - 1
        words_at(memory)[slot] = hashed << _PLACE_BITS | place + 1
        place += length + 15 & -8
    return True


@helper
def _intern(table: Any, start: int, size: int, hashed: int) -> int:
    slots, bits = words_at(table[at.TEXT_SLOTS]), table[at.TEXT_SLOT_BITS]
    slot, tag = mem.shift_right(hashed, 64 - bits), hashed << _PLACE_BITS
    while slots[slot]:
        place = (slots[slot] & _PLACE) - 1
        if slots[slot] & ~_PLACE == tag and _holds(table[at.ARENA] + place, start, size):
            return _LONG | place
        slot = slot + 1 & (1 << bits) - 1
    place = table[at.ARENA_SIZE]
    words_at(table[at.ARENA] + place)[0] = size
    mem.copy(table[at.ARENA] + place + 8, start, size)
    slots[slot] = tag | place + 1
    table[at.ARENA_SIZE] += size + 15 & -8
    table[at.TEXTS] += 1
    return _LONG | place


@helper
def _encode_long(table: Any, text: Any, first_row: int, rows: int, size: int, out: Any) -> None:
    if not _make_room(table, size + 16 * 64):
        table[at.PROBLEM] = at.OUT_OF_MEMORY
        return
    slots, bits, todo = table[at.TEXT_SLOTS], table[at.TEXT_SLOT_BITS], rows
    while todo:
        row, todo = next_row(todo)
        start, size = text_at(text, first_row + row)
        out[row] = _hash_long(table, start, size)
        mem.will_read(slots + 8 * mem.shift_right(out[row], 64 - bits))
    todo = rows if bits > _CACHED_BITS else 0
    while todo:
        row, todo = next_row(todo)
        mem.will_read(
            table[at.ARENA] + (words_at(slots)[mem.shift_right(out[row], 64 - bits)] & _PLACE)
        )
    while rows:
        row, rows = next_row(rows)
        start, size = text_at(text, first_row + row)
        out[row] = _intern(table, start, size, out[row])


@helper
def _without_nulls(text: Any, first_row: int, rows: int, out: Any) -> int:
    bitmap, todo = bytes_at(text[at.VALIDITY]), rows
    while todo:
        row, todo = next_row(todo)
        bit = text[at.FIRST_BIT] + first_row + row
        rows ^= (~bitmap[bit >> 3] >> (bit & 7) & 1) << row
        out[row] = 0
    return rows


def encode_text(table: int, text_address: int, first_row: int, rows: int, out_address: int) -> int:
    """Write the key word of each of some rows."""
    text, out = words_at(text_address), words_at(out_address)
    if text[at.VALIDITY]:
        rows = _without_nulls(text, first_row, rows, out)
    form, values, data = text[at.FORM], text[at.VALUES], text[at.DATA]
    indices, memo = text[at.INDICES], text[at.MEMO]
    todo = rows if memo else 0
    while todo:
        row, todo = next_row(todo)
        out[row] = words_at(memo)[int32s_at(indices)[first_row + row]]
        rows ^= (out[row] != 0) << row
    todo, long_rows, long_size = rows, 0, 0
    while todo:
        row, todo = next_row(todo)
        index = int32s_at(indices)[first_row + row] if indices else first_row + row
        start, size = _span(form, values, data, index)
        if size < 8:
            out[row] = _short_word(start, size)
        else:
            long_rows, long_size = long_rows | 1 << row, long_size + size
    if long_rows:
        _encode_long(words_at(table), text, first_row, long_rows, long_size, out)
    todo = rows if memo else 0
    while todo:
        row, todo = next_row(todo)
        words_at(memo)[int32s_at(indices)[first_row + row]] = out[row]
    return 0


def decode_text(table: int, words: int, count: int, offsets: int, data: int) -> int:
    """Write Arrow's offsets and, unless `data` is zero, its bytes. Returns how many those are."""
    total = 0
    for index in range(count):
        word = words_at(words)[index]
        start, size = words + 8 * index, max((word >> 56) - 1, 0)
        if word >= _LONG:
            start = words_at(table)[at.ARENA] + word - _LONG + 8
            size = words_at(start - 8)[0]
        words_at(offsets)[index] = total
        if data:
            mem.copy(data + total, start, size)
        total += size
    words_at(offsets)[count] = total
    return total


def offer_text(table: int, place: int, text: int, row: int, when: int) -> int:
    """Put a row's text in a blob, perhaps only by how the two compare. Returns whether it did."""
    start, size = text_at(words_at(text), row)
    blob = words_at(place)[0]
    if blob and when != at.ALWAYS:
        order = mem.compare(start, blob + at.BLOB_HEADER, min(size, heap.size_of(blob)))
        is_less = order < 0 if order else size < heap.size_of(blob)
        if is_less != (when == at.IF_LESS):
            return 0
    blob = heap.reserve(words_at(table), place, size)
    if blob:
        mem.copy(blob + at.BLOB_HEADER, start, size)
        words_at(blob)[at.SIZE] = size
    return 1
