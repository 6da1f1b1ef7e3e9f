"""The state of an aggregation: a native group table, and a record for each group.

State is exported as columns, but kept as records: with many groups, each cache line that a row
touches costs more than all its other work. Words that most data leaves at zero have records of
their own, whose pages take no memory until they are written.
"""

import array
import functools
import math
import mmap
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import words
from turbine.aggregates.native import calls
from turbine.aggregates.native import layout as at
from turbine.errors import TurbineError
from turbine.ir.folds import CHUNK, Slot
from turbine.planner.grouping import Grouping, StateTypes, column_name, has_escapes
from turbine.udfs.accumulators import Accumulators
from turbine.udfs.aggregate import ACCUMULATORS

# Exported state: the keys, then the columns of each need.
Exported: TypeAlias = list[dict[str, pa.Array]]
Numbers: TypeAlias = NDArray[np.int64]

MOST_GROUPS = 2**31 - 2**24  # the index holds 32-bit numbers
_GROUPS_IN_CACHE = 1 << 12
_ROWS_PER_MEMORY_CHECK, _FEWEST_BYTES_CHECKED = 1 << 14, 1 << 23


class _Layout:
    """Where the words of a group lie: first those of its keys, and then its slots."""

    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.slots = grouping.slots(types)
        texts = [number for number, dtype in enumerate(types.keys) if words.is_text(dtype)]
        self.second_words = {key: word for word, key in enumerate(texts, len(types.keys))}
        self.has_escapes = has_escapes(types)
        is_rare = [False] * (len(types.keys) + len(texts)) + [True] * self.has_escapes
        self.key_words = len(is_rare)
        is_rare += [slot is Slot.RARE_WORD for slot in self.slots.values()]
        # For each word, which block of records it is in, and where in the record.
        self.places = [(rare, is_rare[:n].count(rare)) for n, rare in enumerate(is_rare)]
        self.of_slot = dict(zip(self.slots, self.places[self.key_words :], strict=True))
        self.blobs = [self.of_slot[n][1] for n, slot in self.slots.items() if slot is Slot.BLOB]
        table = self.table = array.array("q", [0] * (at.HEADER_WORDS + self.key_words))
        table[at.GROUPS] = 0 if types.keys else 1
        table[at.ROUTINES], table[at.SEED] = calls.ROUTINES, calls.SEED
        table[at.KEY_WORDS], table[at.WORDS_IN_USE] = self.key_words, len(types.keys)
        table[at.STRIDE] = 1 + max(word for _, word in self.places)


_layout_for = functools.lru_cache(maxsize=256)(_Layout)


class GroupState:
    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.grouping, self.types = grouping, types
        self._layout = _layout_for(grouping, types)
        self._table = self._layout.table[:]
        self._blocks = [np.zeros((0, self.stride), np.int64)] * 2
        self.arguments = array.array("q")  # for a kernel: the addresses of the table and the slots
        if not types.keys:
            self._allocate(1)
        self._finalizer: Any = None
        # The rows for which there is memory. With no keys or blobs, kernels allocate nothing.
        self._rows_checked = (
            _ROWS_PER_MEMORY_CHECK if types.keys or self._layout.blobs else math.inf
        )
        self.hosted = {number: Accumulators(each) for number, each in grouping.hosted.items()}

    @property
    def groups(self) -> int:
        return self._table[at.GROUPS]

    @property
    def is_used(self) -> bool:
        """Whether any rows may have been folded in."""
        return self._finalizer is not None

    @property
    def folds(self) -> int:
        """It goes up whenever a kernel is called on this state."""
        return self._table[at.FOLDS]

    def reserve(self, rows: int, texts: Sequence[pa.Array] = ()) -> None:
        """Prepare for a kernel to fold so many rows, each of which may be a new group."""
        if self._finalizer is None:
            free, blobs = calls.routine("heap", "free_all", 3), self._layout.blobs
            self._finalizer = weakref.finalize(self, _free, free, self._table, self._blocks, blobs)
            self._finalizer.atexit = False
        needed = self._table[at.GROUPS] + rows
        if self.types.keys and needed > len(self._blocks[0]):
            if needed > MOST_GROUPS:
                raise TurbineError(f"an aggregator holds at most {MOST_GROUPS:,} groups")
            self._allocate(max(needed + needed // 8, 3 * self.groups))
        self._rows_checked -= rows
        if self._rows_checked < 0:
            self._require_memory(rows, texts)

    def _require_memory(self, rows: int, texts: Sequence[pa.Array]) -> None:
        """Raise `MemoryError` unless there is room for all that folding these rows may allocate.

        A kernel that ran out part-way could not undo its work. Small batches share one check.
        """
        self._rows_checked, table, blobs = 0, self._table, len(self._layout.blobs)
        covered = max(rows, _ROWS_PER_MEMORY_CHECK)
        text_bytes = sum(text.nbytes for text in texts) * covered // rows
        growing = min(table[at.BLOB_BYTES], covered * blobs * table[at.LARGEST_BLOB])
        # A blob grows at most fourfold, and an arena of long keys twofold. The index of the groups
        # takes at most 40 bytes for each, and that of the long keys 32.
        size = 4 * (growing + blobs * (32 * covered + text_bytes))
        if self.types.keys:
            size += 40 * (self.groups + covered) + 32 * table[at.TEXTS]
            size += 2 * (table[at.ARENA_SIZE] + text_bytes)
        _require_address_space(size)
        self._rows_checked = covered - rows

    def _allocate(self, capacity: int) -> None:
        layout, stride, blocks, starts = self._layout, self.stride, [], []
        for old in self._blocks:
            # The record before the first is read as the "group" of an empty slot.
            memory = _zeros((capacity + 1) * stride + 8)
            address = memory.ctypes.data
            start = stride + -(address // 8 + stride) % 8  # on a cache line
            blocks.append(memory[start : start + capacity * stride].reshape(capacity, stride))
            starts.append(address + 8 * start)
            if _has_bits(used := old[: self.groups]):
                blocks[-1][: len(used)] = used
        addresses = array.array("q", [starts[rare] + 8 * word for rare, word in layout.places])
        self._blocks[:] = blocks
        self._table[at.HEADER_WORDS :] = addresses[: layout.key_words]
        self.arguments = array.array(
            "q", [self._table.buffer_info()[0], *addresses[layout.key_words :]]
        )

    def check(self) -> None:
        """Raise if a kernel had to give up part-way, which leaves the state unusable."""
        if self._table[at.OUT_OF_MEMORY]:
            raise MemoryError("the aggregator ran out of memory, and its state is incomplete")

    @property
    def varies_in_size(self) -> bool:
        """Whether a group may hold more than its record."""
        return bool(self.hosted or self._layout.blobs)

    @property
    def stride(self) -> int:
        """The words in a record."""
        return self._table[at.STRIDE]

    def make_blank(self, groups: int) -> None:
        """Become so many empty groups, which have no keys and are reached only by number."""
        if self.varies_in_size:
            self.clear(np.arange(self.groups))
        for block in self._blocks:
            if _has_bits(used := block[: self.groups]):
                used[:] = 0
        self._table[at.GROUPS] = 0
        self.reserve(groups)
        self._table[at.GROUPS] = groups

    def slot(self, name: str) -> NDArray[np.int64]:
        """A slot's word in each group. It is a view, which holds until the next update."""
        is_rare, word = self._layout.of_slot[name]
        return self._blocks[is_rare][: self.groups, word]

    def key_word(self, number: int) -> Numbers:
        """The same view, of a key that is a 64-bit integer and never null."""
        return self._blocks[0][: self.groups, number]

    def clear(self, groups: Numbers) -> None:
        """Make some groups empty. They keep their keys."""
        for accumulators in self.hosted.values():
            accumulators.clear(groups)
        for name, slot in self._layout.slots.items():
            used = groups[self.slot(name)[groups] != 0]  # pages of zeros stay unwritten
            if slot is Slot.BLOB:
                blobs = self.slot(name)[used]
                free = calls.routine("heap", "free_all", 3)
                self._table[at.BLOB_BYTES] -= free(blobs.ctypes.data, len(blobs), 1)
            self.slot(name)[used] = 0

    def trace(self, fold: Callable[[], None], rows: int) -> Numbers:
        """Fold some rows, and return the group of each that is kept, or with no keys, of all."""
        places = np.empty(rows + CHUNK, np.int64)
        start = self._table[at.TRAIL] = places.ctypes.data
        try:
            fold()
            kept = places[: (self._table[at.TRAIL] - start) // 8]
        finally:
            self._table[at.TRAIL] = 0
        return (
            np.floor_divide(kept, self.stride, kept)
            if self.types.keys
            else np.zeros(rows, np.int64)
        )

    def export(self, groups: Numbers | None = None) -> Exported:
        """A copy of the state, or of some groups', as Arrow arrays."""
        return [self.export_keys(groups), *self.export_parts(groups)]

    def export_keys(self, groups: Numbers | None, first: int | None = None) -> dict[str, pa.Array]:
        """All the keys, or the `first` few."""
        places, names = self._layout.places[: self._layout.key_words], self.grouping.keys
        columns = self._columns(places, groups)
        return {name: self._key(columns, n) for n, name in enumerate(list(names)[:first])}

    def export_parts(self, groups: Numbers | None) -> Exported:
        columns = self._columns(list(self._layout.of_slot.values()), groups)
        slots, exported = dict(zip(self._layout.slots, columns, strict=True)), []
        for number, (need, types) in enumerate(
            zip(self.grouping.needs, self.types.args, strict=True)
        ):
            state = {
                name: _typed(slots[column_name(number, name)], slot)
                for name, slot in need.partial.slots(types).items()
            }
            exported.append(dict(need.partial.export(state, types)))
        for number, accumulators in self.hosted.items():  # these are lists, and no copies
            wanted = range(self.groups) if groups is None else groups.tolist()
            exported[number] = {ACCUMULATORS: accumulators.get(wanted)}
        return exported

    def _columns(self, places: list[tuple[bool, int]], groups: Numbers | None) -> list[Numbers]:
        """A column for each of some words, copied out of the records a cacheful at a time."""
        self.check()
        count = self.groups if groups is None else len(groups)
        columns = [np.zeros(count, np.int64) for _ in places]
        for start in range(0, count, _GROUPS_IN_CACHE):
            part = slice(start, min(start + _GROUPS_IN_CACHE, count))
            rows = part if groups is None else groups[part]
            for column, (is_rare, word) in zip(columns, places, strict=True):
                values = self._blocks[is_rare][:, word][rows]
                if not is_rare or _has_bits(values):
                    column[part] = values
        return columns

    def _key(self, columns: list[NDArray[np.int64]], number: int) -> pa.Array:
        column, dtype = columns[number], self.types.keys[number]
        if words.is_text(dtype):
            tails = columns[self._layout.second_words[number]]
            decode = calls.routine("texts", "decode_text", 6)
            source = (
                self._table.buffer_info()[0],
                column.ctypes.data,
                tails.ctypes.data,
                len(column),
            )
            return words.from_bytes(calls.written_bytes(decode, source, column != 0), dtype)
        present = column != at.NULL_KEY
        if self._layout.has_escapes and self._table[at.WORDS_IN_USE] == len(columns):
            present |= columns[-1] >> number & 1 != 0
        return words.from_words(column, present, dtype)


def _zeros(count: int) -> Numbers:
    """Most may never be touched, but at these sizes `calloc` tends to clear old memory for them."""
    if not 1 << 15 < count < 1 << 22:
        return np.zeros(count, np.int64)
    return np.frombuffer(mmap.mmap(-1, 8 * count, access=mmap.ACCESS_COPY), np.int64)


def _require_address_space(size: int) -> None:
    """Map so many bytes without touching them. Linux refuses one mapping larger than its memory."""
    if size < _FEWEST_BYTES_CHECKED:
        return
    pieces = [min(size - start, 1 << 30) for start in range(0, size, 1 << 30)]
    try:
        _ = [mmap.mmap(-1, piece, access=mmap.ACCESS_COPY) for piece in pieces]
    except OSError:
        raise MemoryError(
            f"the aggregator may need {size >> 20:,} MiB more for these rows; it is as it was"
        ) from None


def _typed(column: NDArray[np.int64], slot: Slot) -> Any:
    if slot is Slot.BLOB:
        export = calls.routine("heap", "export_blobs", 4)
        return calls.written_bytes(export, (column.ctypes.data, len(column)), column != 0)
    return column.view(np.float64) if slot is Slot.FLOAT else column


def _has_bits(values: NDArray[np.int64]) -> bool:
    return bool(values.size and np.bitwise_or.reduce(values, axis=None))


def _free(free: Any, table: "array.array[int]", blocks: list[Any], blobs: list[int]) -> None:
    for word in blobs:
        free(blocks[0].ctypes.data + 8 * word, table[at.GROUPS], table[at.STRIDE])
    for field in (at.SLOTS, at.TEXT_SLOTS, at.ARENA):
        free(table.buffer_info()[0] + 8 * field, 1, 1)
