"""HyperLogLog in a blob.

A small sketch is a hash table of the high 32 bits of each hash, and so counts almost exactly. When
that would reach `SKETCH_BYTES`, it becomes that many one-byte registers.
"""

import math
from typing import Any

from turbine.aggregates.native import heap
from turbine.aggregates.native import layout as at
from turbine.aggregates.native.groups import mix
from turbine.aggregates.native.texts import hash_text, text_at
from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.memory import bytes_at, int32s_at, words_at

_TEXT_SEED = 0x243F_6A88_85A3_08D3  # fixed, so that sketches from any process merge
_LARGEST_TABLE = at.SKETCH_BYTES // 4


@helper
def raise_register(blob: int, hashed: int) -> None:
    registers, index = bytes_at(blob + at.BLOB_HEADER), mem.shift_right(hashed, 64 - at.SKETCH_BITS)
    rank = mem.leading_zeros(hashed << at.SKETCH_BITS | 1 << at.SKETCH_BITS - 1) + 1
    registers[index] = max(registers[index] + 0, rank)


@helper
def _put(blob: int, hashed: int) -> None:
    if heap.size_of(blob) == at.SKETCH_BYTES:
        raise_register(blob, hashed)
        return
    entries, last = int32s_at(blob + at.BLOB_HEADER), heap.size_of(blob) // 4 - 1
    entry = hashed >> 32 | 1
    slot = entry >> 1 & last
    while entries[slot] != 0 and entries[slot] != entry:
        slot = slot + 1 & last
    words_at(blob)[at.COUNT] += entries[slot] == 0
    entries[slot] = entry


@helper
def _resize(table: Any, place: int, size: int) -> int:
    old, blob = words_at(place)[0], heap.new_zeros(table, size, size)
    if blob:
        for slot in range(heap.size_of(old) // 4):
            entry = int32s_at(old + at.BLOB_HEADER)[slot]
            if entry:
                _put(blob, entry << 32)
        mem.free(old)
        words_at(place)[0] = blob
    return blob


@helper
def _add(table: Any, place: int, hashed: int) -> None:
    blob = words_at(place)[0]
    size = heap.size_of(blob)
    if size < at.SKETCH_BYTES and (blob == 0 or 8 * words_at(blob)[at.COUNT] >= size):
        blob = _resize(
            table, place, max(16, 4 * size) if size < _LARGEST_TABLE else at.SKETCH_BYTES
        )
    if blob:
        _put(blob, hashed)


def add_to_sketch(table: int, place: int, hashed: int, text: int, row: int) -> int:
    """Add a hash, or else a row of an array of text."""
    if text:
        start, size = text_at(words_at(text), row)
        hashed = mix(mix(hash_text(_TEXT_SEED, start, size), 0), 0)
    _add(words_at(table), place, hashed)
    return 0


def is_sound(sketches: int, rows: int) -> int:
    """Whether stored sketches can safely be read."""
    for row in range(rows):
        start, size = text_at(words_at(sketches), row)
        if (start | size) & 3 or (size > _LARGEST_TABLE and size != at.SKETCH_BYTES):
            return 0
    return 1


def merge_sketch(table_address: int, place: int, sketches: int, row: int) -> int:
    table, blob = words_at(table_address), words_at(place)[0]
    start, size = text_at(words_at(sketches), row)
    if size != at.SKETCH_BYTES:
        for slot in range(size // 4):
            if int32s_at(start)[slot]:
                _add(table, place, int32s_at(start)[slot] << 32)
        return 0
    if heap.size_of(blob) != size:
        blob = _resize(table, place, size)
    ours, theirs = bytes_at(blob + at.BLOB_HEADER), bytes_at(start)
    for index in range(size if blob else 0):
        ours[index] = max(ours[index], theirs[index])
    return 0


@helper
def _estimate(registers: Any) -> int:
    """Ertl's improved estimator, which needs no table of corrections."""
    zeros = scaled = 0
    for index in range(at.SKETCH_BYTES):
        rank = min(registers[index] + 0, 48)
        zeros += rank == 0
        scaled += 1 << 48 - rank if rank else 0
    # What the empty registers stand for: x + the sum of x**(2**k) * 2**(k - 1).
    power = empty = zeros / at.SKETCH_BYTES
    for doubling in range(32):
        power *= power
        empty += power * (1 << doubling)
    total = at.SKETCH_BYTES * empty + scaled / 2.0**48
    return int(at.SKETCH_BYTES**2 / (2 * math.log(2)) / total + 0.5)


def estimate_distinct(sketches: int, rows: int, out: int) -> int:
    for row in range(rows):
        start, size = text_at(words_at(sketches), row)
        count = 0
        if size == at.SKETCH_BYTES:
            count = _estimate(bytes_at(start))
        else:
            for slot in range(size // 4):
                count += int32s_at(start)[slot] != 0
        words_at(out)[row] = count
    return 0
