"""Turning text into the two words that stand for it in a group's key, and back.

Both words are 0 for null. Text of up to 15 bytes is stored in the words themselves: the *head* has
the first seven bytes, with the length plus one in its top byte, and the *tail* has the rest. Longer
text is interned, and its head is `_LONG` plus its number.
"""

from turbine.native import interning, memory, simd, table
from turbine.native.bits import choose, count_ones, is_below, next_row, shift_right
from turbine.native.groups import FEW_ROWS, GroupTable
from turbine.native.interning import TextTable
from turbine.native.memory import int32s_at, load_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Words
from turbine.native.table import MISSING
from turbine.native.text import hashing, spans
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK, WIDE, TextColumn

LONGEST_SHORT_TEXT = 15  # bytes
# This is above every short text's head, but low enough for a table of long keys to be direct.
_LONG = 17 << 56
_NUMBER_MASK = (1 << 56) - 1
_CACHED_BYTES = 1 << 19  # more bytes of interned texts than this are prefetched


@inline
def _tail(last_eight: int, size: int) -> int:
    """Return the tail of a text of 8 to 15 bytes, given its last eight."""
    return shift_right(last_eight, (8 * (15 - size)) & 63)


@inline
def _ends_differ(a: Address, b: Address, size: int) -> int:
    """Compare two texts of 16 to 32 bytes by their first and last 16, which needs no branch."""
    difference = 0
    for offset in (0, 8, size - 16, size - 8):
        difference |= load_word(a + offset) ^ load_word(b + offset)
    return difference


@inline
def _has_long_text(number: int, key: tuple[TextTable, Address, int]) -> bool:
    texts, start, size = key
    held, held_size = interning.text_of(texts, number)
    if held_size != size:
        return False
    if size <= 32:
        return _ends_differ(held, start, size) == 0
    difference = _ends_differ(held, start, 32) | _ends_differ(
        held + size - 32, start + size - 32, 32
    )
    for middle in range(32, size - 32, 64):
        line = min(middle, size - 64)
        difference |= simd.lines_differ(held + line, start + line)
    return difference == 0


@inline
def _try_homes(texts: TextTable, rows: int, starts: Words, sizes: Words, heads: Words) -> int:
    """Encode the texts of 16 to 32 bytes that are in their home slots. Return the other rows."""
    seed, slots, mask = texts.seed, int32s_at(texts.index.slots), texts.index.entry_mask
    offsets, data, shift = words_at(texts.offsets), texts.data, 64 - texts.index.slot_bits
    others = 0
    for row in range(CHUNK):
        others |= (sizes[row] > 32) << row
        heads[row] = hashing.initial_state(seed, sizes[row]) if (rows >> row) & 1 else heads[row]
    to_hash = to_compare = rows & ~others
    while to_hash:
        row, to_hash = next_row(to_hash)
        hashed = hashing.hash_ends(seed, heads[row], starts[row], starts[row] + sizes[row])
        heads[row] = (slots[shift_right(hashed, shift)] & mask) - 1
    while to_compare:
        row, to_compare = next_row(to_compare)
        number, size = heads[row], sizes[row]
        is_candidate = number != MISSING and offsets[number + 1] - offsets[number] == size
        if is_candidate and not _ends_differ(data + offsets[number], starts[row], size):
            heads[row] = _LONG | number
        else:
            others |= 1 << row
    return rows & others


@inline
def _prefetch_candidates(texts: TextTable, rows: int, sizes: Words, hashes: Words) -> None:
    """Fetch the offsets, and then the bytes, of the text that each row is likely to equal."""
    index, offsets = texts.index, words_at(memory.stack(8 * CHUNK))
    slots, last_slot, pending = int32s_at(index.slots), (1 << index.slot_bits) - 1, rows
    while pending:
        row, pending = next_row(pending)
        home, tag = table.home_slot(index, hashes[row]), table.tag_of(index, hashes[row])
        # Of the first two slots, the one with the row's tag gives the lesser number.
        number = min(slots[home] ^ tag, slots[(home + 1) & last_slot] ^ tag) - 1
        offsets[row] = texts.offsets + 8 * choose(is_below(number, index.entries), number, 0)
        memory.prefetch(offsets[row])
    while rows:
        row, rows = next_row(rows)
        held = texts.data + load_word(offsets[row])
        for offset in (0, sizes[row] >> 1, sizes[row] - 1):
            memory.prefetch(held + offset)


@routine
def _encode_long(
    groups: GroupTable, rows: int, starts: Words, sizes: Words, heads: Words, inserts: bool
) -> None:
    """Write the heads of some rows of more than 15 bytes."""
    texts, index = groups.long_keys, groups.long_keys.index
    is_cached = index.slot_bits <= interning.CACHED_SLOT_BITS and texts.data_size < _CACHED_BYTES
    if is_cached and index.entries:
        rows = _try_homes(texts, rows, starts, sizes, heads)
    total_size, pending = 0, rows
    while pending:
        row, pending = next_row(pending)
        total_size += sizes[row]
        heads[row] = interning.hash_of(texts.seed, starts[row], sizes[row])
        if not is_cached:
            memory.prefetch(index.slots + 4 * table.home_slot(index, heads[row]))
    if (inserts or index.slots == 0) and not interning.reserve_chunk(texts, total_size):
        groups.heap.out_of_memory = True
        return
    if not is_cached:
        _prefetch_candidates(texts, rows, sizes, heads)
    while rows:
        row, rows = next_row(rows)
        home, tag = table.home_slot(index, heads[row]), table.tag_of(index, heads[row])
        slot, number = table.find(
            index, home, tag, _has_long_text, (texts, starts[row], sizes[row])
        )
        if number == MISSING and inserts:
            number = interning.add(texts, slot, starts[row], sizes[row], heads[row])
        heads[row] = _LONG | (number & _NUMBER_MASK)


@inline
def _encode_plain_chunk(
    rows: int, starts: Words, sizes: Words, heads: Words, tails: Words, has_tails: bool
) -> None:
    """Encode short texts in loops with no branches. All the chunk's rows must be readable."""
    for row in range(CHUNK):
        heads[row] = load_word(starts[row])
    for row in range(CHUNK):
        heads[row] = hashing.pack_with_size(heads[row], sizes[row]) & -((rows >> row) & 1)
    if has_tails:
        for row in range(CHUNK):
            tails[row] = load_word(starts[row] + (sizes[row] & 7))
        for row in range(CHUNK):
            has_tail = (rows >> row) & (sizes[row] >> 3) & 1
            tails[row] = _tail(tails[row], sizes[row]) & -has_tail


@inline
def _encode(
    groups: GroupTable,
    rows: int,
    chunk: tuple[Words, Words],
    is_padded: bool,
    heads: Words,
    tails: Words,
    inserts: bool,
) -> None:
    """Encode some rows, given their starts and sizes. If `is_padded`, each has 16 bytes to read."""
    starts, sizes = chunk
    size_bits = long_rows = 0
    for row in range(CHUNK):
        size_bits |= sizes[row]
    if size_bits > LONGEST_SHORT_TEXT:
        for row in range(CHUNK):
            long_rows |= (sizes[row] > LONGEST_SHORT_TEXT) << row
    pending = rows & ~long_rows
    if is_padded and count_ones(pending) > FEW_ROWS:
        _encode_plain_chunk(pending, starts, sizes, heads, tails, size_bits > 7)
        pending = 0
    while pending:
        row, pending = next_row(pending)
        heads[row] = hashing.short_word(starts[row], sizes[row])
        if sizes[row] > 7:
            tails[row] = _tail(load_word(starts[row] + sizes[row] - 8), sizes[row])
    if rows & long_rows:
        _encode_long(groups, rows & long_rows, starts, sizes, heads, inserts)


@inline
def encode_spans(groups: GroupTable, rows: int, text: Spans, heads: Words, tails: Words) -> None:
    """Write the key words of some rows that a kernel has, and zeros for the others. Intern none."""
    for row in range(CHUNK):
        heads[row] = tails[row] = 0
    _encode(groups, rows, (text.starts, text.sizes), text.is_padded != 0, heads, tails, False)


@routine
def encode_text(
    groups: GroupTable,
    column: TextColumn,
    first_row: int,
    rows: int,
    heads: Words,
    tails: Words,
    inserts: bool,
) -> None:
    """Write the two key words of some rows of a chunk.

    If `inserts` is false, a long text that is not yet interned gets a head that no group has.
    """
    starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    for row in range(CHUNK):
        heads[row] = tails[row] = 0
    rows &= spans.valid_rows(column, first_row)
    # A dictionary column may have a memo, with the two words of each entry that has been encoded.
    indices, memo = int32s_at(column.indices + 4 * first_row), words_at(column.memo)
    pending = rows if column.memo else 0
    while pending:
        row, pending = next_row(pending)
        heads[row], tails[row] = memo[2 * indices[row]], memo[2 * indices[row] + 1]
        rows ^= (heads[row] != 0) << row
    if rows == 0:
        return

    spans.read_spans(column, first_row, starts, sizes)
    if rows != -1 or starts[CHUNK - 1] - starts[0] < 64 * CHUNK:  # otherwise hashing reads ahead
        spans.read_ahead(starts)
    is_plain = column.indices == 0 and column.form <= WIDE and first_row + CHUNK <= column.rows
    is_padded = is_plain and starts[CHUNK - 1] + 16 <= column.extra
    _encode(groups, rows, (starts, sizes), is_padded, heads, tails, inserts)

    pending = rows if column.memo else 0
    while pending:
        row, pending = next_row(pending)
        memo[2 * indices[row]], memo[2 * indices[row] + 1] = heads[row], tails[row]


@routine
def decode_text(
    texts: TextTable, heads: Address, tails: Address, count: int, offsets: Address, data: Address
) -> int:
    """Write Arrow's 64-bit offsets and, unless `data` is null, the bytes. Return the total size.

    The buffer must have 16 bytes to spare.
    """
    total = 0
    for index in range(count):
        head = words_at(heads)[index]
        size = max((head >> 56) - 1, 0)
        if head >= _LONG:
            start, size = interning.text_of(texts, head - _LONG)
            if data:
                memory.copy(data + total, start, size)
        elif data:
            memory.copy(data + total, heads + 8 * index, 8)
            memory.copy(data + total + 7, tails + 8 * index, 8)
        words_at(offsets)[index] = total
        total += size
    words_at(offsets)[count] = total
    return total
