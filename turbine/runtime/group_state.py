"""The state of an aggregation: a native group table, and a record for each group.

State is exported as columns, but kept as records: with many groups, each cache line that a row
touches costs more than all its other work. Words that most data leaves at zero have records of
their own, whose pages take no memory until they are written.
"""

import array
import secrets
import weakref
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import words
from turbine.aggregates.native import calls
from turbine.aggregates.native import layout as at
from turbine.errors import TurbineError
from turbine.ir.folds import Slot
from turbine.planner.grouping import Grouping, StateTypes, column_name, has_escapes

# Exported state: the keys, then the columns of each need.
Exported: TypeAlias = list[dict[str, pa.Array]]

MOST_GROUPS = 2**31 - 2**24  # the index holds 32-bit numbers
_GROUPS_IN_CACHE = 1 << 12
_SEED = secrets.randbits(63)  # so that nobody can choose keys that collide


class GroupState:
    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.grouping, self.types = grouping, types
        self._slots = grouping.slots(types)
        texts = [number for number, dtype in enumerate(types.keys) if words.is_text(dtype)]
        self._second_words = {key: word for word, key in enumerate(texts, len(types.keys))}
        self._key_words = len(types.keys) + len(texts) + has_escapes(types)
        table = self._table = array.array("q", [0] * (at.HEADER_WORDS + self._key_words))
        table[at.GROUPS] = 0 if types.keys else 1
        table[at.ROUTINES], table[at.SEED] = calls.ROUTINES, _SEED
        table[at.KEY_WORDS], table[at.WORDS_IN_USE] = self._key_words, len(types.keys)
        is_rare = [False] * (self._key_words - has_escapes(types)) + [True] * has_escapes(types)
        is_rare += [slot is Slot.RARE_WORD for slot in self._slots.values()]
        # For each word, which block of records it is in, and where in the record.
        self._places = [(rare, is_rare[:n].count(rare)) for n, rare in enumerate(is_rare)]
        table[at.STRIDE] = 1 + max(word for _, word in self._places)
        self._blocks = [np.zeros((0, table[at.STRIDE]), np.int64)] * 2
        self.arguments = array.array("q")  # for a kernel: the addresses of the table and the slots
        self._allocate(1)
        self._finalizer: Any = None

    @property
    def groups(self) -> int:
        return self._table[at.GROUPS]

    @property
    def is_used(self) -> bool:
        """Whether any rows may have been folded in."""
        return self._finalizer is not None

    def reserve(self, rows: int) -> None:
        """Prepare for a kernel to fold so many rows, each of which may be a new group."""
        if self._finalizer is None:
            slots = zip(self._places[self._key_words :], self._slots.values(), strict=True)
            blobs = [word for (_, word), slot in slots if slot is Slot.BLOB]
            free = calls.routine("heap", "free_all", 3)
            self._finalizer = weakref.finalize(self, _free, free, self._table, self._blocks, blobs)
            self._finalizer.atexit = False
        needed = self.groups + rows
        if self.types.keys and needed > len(self._blocks[0]):
            if needed > MOST_GROUPS:
                raise TurbineError(f"an aggregator holds at most {MOST_GROUPS:,} groups")
            self._allocate(max(needed + needed // 8, 3 * self.groups))

    def _allocate(self, capacity: int) -> None:
        stride, blocks = self._table[at.STRIDE], []
        for old in self._blocks:
            # The record before the first is read as the "group" of an empty slot.
            memory = np.zeros((capacity + 1) * stride + 8, np.int64)
            start = stride + -(memory.ctypes.data // 8 + stride) % 8  # on a cache line
            blocks.append(memory[start : start + capacity * stride].reshape(capacity, stride))
            if _has_bits(used := old[: self.groups]):
                blocks[-1][: len(used)] = used
        starts = [block.ctypes.data for block in blocks]
        addresses = array.array("q", [starts[rare] + 8 * word for rare, word in self._places])
        self._blocks[:] = blocks
        self._table[at.HEADER_WORDS :] = addresses[: self._key_words]
        self.arguments = array.array(
            "q", [self._table.buffer_info()[0], *addresses[self._key_words :]]
        )

    def check(self) -> None:
        """Raise if a kernel had to give up part-way, which leaves the state unusable."""
        if self._table[at.OUT_OF_MEMORY]:
            raise MemoryError("the aggregator ran out of memory, and its state is incomplete")

    def export(self) -> Exported:
        """A copy of the state, as Arrow arrays."""
        self.check()
        columns = self._columns()
        exported = [{name: self._key(columns, n) for n, name in enumerate(self.grouping.keys)}]
        slots = dict(zip(self._slots, columns[self._key_words :], strict=True))
        for number, (need, types) in enumerate(
            zip(self.grouping.needs, self.types.args, strict=True)
        ):
            state = {
                name: _typed(slots[column_name(number, name)], slot)
                for name, slot in need.partial.slots(types).items()
            }
            exported.append(dict(need.partial.export(state, types)))
        return exported

    def _columns(self) -> list[NDArray[np.int64]]:
        """A column for each word, copied out of the records in one pass through memory."""
        columns = [np.zeros(self.groups, np.int64) for _ in self._places]
        for is_rare, block in enumerate(self._blocks):
            for start in range(0, self.groups, _GROUPS_IN_CACHE):
                records = block[start : min(start + _GROUPS_IN_CACHE, self.groups)]
                if not is_rare or _has_bits(records):
                    for column, (rare, word) in zip(columns, self._places, strict=True):
                        if rare == is_rare:
                            column[start : start + len(records)] = records[:, word]
        return columns

    def _key(self, columns: list[NDArray[np.int64]], number: int) -> pa.Array:
        column, dtype = columns[number], self.types.keys[number]
        if words.is_text(dtype):
            tails = columns[self._second_words[number]]
            decode = calls.routine("texts", "decode_text", 6)
            source = (
                self._table.buffer_info()[0],
                column.ctypes.data,
                tails.ctypes.data,
                len(column),
            )
            return words.from_bytes(calls.written_bytes(decode, source, column != 0), dtype)
        present = column != at.NULL_KEY
        if has_escapes(self.types) and self._table[at.WORDS_IN_USE] == self._key_words:
            present |= columns[self._key_words - 1] >> number & 1 != 0
        return words.from_words(column, present, dtype)


def _typed(column: NDArray[np.int64], slot: Slot) -> Any:
    if slot is Slot.BLOB:
        export = calls.routine("heap", "export_blobs", 4)
        return calls.written_bytes(export, (column.ctypes.data, len(column)), column != 0)
    return column.view(np.float64) if slot is Slot.FLOAT else column


def _has_bits(values: NDArray[np.int64]) -> bool:
    return bool(np.bitwise_or.reduce(values, axis=None))


def _free(free: Any, table: "array.array[int]", blocks: list[Any], blobs: list[int]) -> None:
    for word in blobs:
        free(blocks[0].ctypes.data + 8 * word, table[at.GROUPS], table[at.STRIDE])
    for field in (at.SLOTS, at.TEXT_SLOTS, at.ARENA):
        free(table.buffer_info()[0] + 8 * field, 1, 1)
