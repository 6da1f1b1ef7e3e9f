"""A tally in a blob: a record for each value, some perhaps repeated, in the order of arrival.

A record's payload, if it has one, is the number of times that its value came. A second word numbers
the first of those rows. A tally with a `limit` keeps about that many values, by the algorithm of
Misra and Gries, and a count is then short by at most one in `limit` of all the rows.
"""

from turbine.native import blobs, memory
from turbine.native.blobs import HEADER, BlobHeap
from turbine.native.memory import load_word, store_word, words_at
from turbine.native.routines import inline, routine
from turbine.native.sketches import selection
from turbine.native.sketches.deduplicating import deduplicate, leave_room
from turbine.native.sketches.records import (
    has_room,
    lengthen,
    record_size,
    text_or_null,
    write_text,
)
from turbine.native.structs import Address, Words
from turbine.native.text.columns import TextColumn
from turbine.native.text.spans import text_at


@inline
def _read_counts(start: Address, size: int, payload: int, counts: Words) -> int:
    """Write the count of each record, and return the number of records."""
    record, values = start, 0
    while record < start + size:
        record += record_size(load_word(record)) + payload
        counts[values] = load_word(record - payload)
        values += 1
    return values


@routine
def _prune(seed: int, start: Address, size: int, payload: int, limit: int) -> int:
    """Keep the `limit` most frequent values, and take the count of the next from each of theirs.

    Return the new size, which is negative if memory has run out.
    """
    counts = memory.malloc(size + 8 * selection.SLACK)
    if counts == 0:
        return -1
    values = _read_counts(start, size, payload, words_at(counts))
    if values <= limit:
        memory.free(counts)
        return size
    cut, _ = selection.nth_least(counts, values, values - limit - 1, counts, seed)
    ties = limit  # how many of the values whose count falls to zero there is room for
    for index in range(_read_counts(start, size, payload, words_at(counts))):
        ties -= words_at(counts)[index] > cut
    record = kept = start
    for index in range(values):
        length = record_size(load_word(record)) + payload
        count = words_at(counts)[index] - cut
        ties -= count == 0
        if count > 0 or (count == 0 and ties >= 0):
            memory.move(kept, record, length)
            kept += length
            store_word(kept - payload, count)
        record += length
    memory.free(counts)
    return kept - start


@routine
def _make_room(
    heap: BlobHeap, tallies: Words, group: int, more: int, payload: int, limit: int
) -> Address:
    """Shorten or grow a tally until some more bytes fit. Return it, or zero if memory ran out."""
    start = tallies[group] + HEADER
    size = deduplicate(heap.seed, start, blobs.size_of(tallies[group]), start, payload)
    if limit and size > 16 * limit:
        size = _prune(heap.seed, start, size, payload, limit)
    return leave_room(heap, tallies, group, size, more)


@inline
def _extend(
    heap: BlobHeap, tallies: Words, group: int, more: int, payload: int, limit: int
) -> Address:
    """Lengthen a tally by some bytes, and return their address, or zero if memory has run out."""
    blob = tallies[group]
    if not has_room(blob, more):
        blob = _make_room(heap, tallies, group, more, payload, limit)
    return lengthen(blob, more)


@inline
def _write_payload(address: Address, payload: int, arrival: int) -> None:
    if payload:
        store_word(address, 1)
    if payload > 8:
        store_word(address + 8, arrival)


@inline
def tally_number(
    heap: BlobHeap, tallies: Words, group: int, tag: int, word: int, arrival: int, payload: int,
    limit: int,
) -> None:  # fmt: skip
    record = _extend(heap, tallies, group, 16 + payload, payload, limit)
    if record:
        store_word(record, tag)
        store_word(record + 8, word)
        _write_payload(record + 16, payload, arrival)


@routine
def tally_text(
    heap: BlobHeap, tallies: Words, group: int, column: TextColumn, row: int, is_valid: int,
    arrival: int, payload: int, limit: int,
) -> None:  # fmt: skip
    start, first_word = text_or_null(column, row, is_valid)
    record = _extend(heap, tallies, group, record_size(first_word) + payload, payload, limit)
    if record:
        write_text(record, start, first_word)
        _write_payload(record + record_size(first_word), payload, arrival)


@routine
def merge_tally(
    heap: BlobHeap, tallies: Words, group: int, others: TextColumn, row: int, payload: int,
    limit: int,
) -> None:  # fmt: skip
    """Add the tally at `row` of `others` to a group's tally."""
    start, size = text_at(others, row)
    target = _extend(heap, tallies, group, size, payload, limit)
    if target:
        memory.copy(target, start, size)


@routine
def export_tallies(
    tallies: TextColumn, payload: int, seed: int, offsets: Address, data: Address
) -> bool:
    """Copy the tallies without their repeats, and write their offsets in words.

    Return whether there was memory.
    """
    words_at(offsets)[0] = total = 0
    for row in range(tallies.rows):
        start, size = text_at(tallies, row)
        size = deduplicate(seed, start, size, data + total, payload)
        if size < 0:
            return False
        total += size
        words_at(offsets)[row + 1] = total >> 3
    return True
