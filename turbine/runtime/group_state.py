"""The state of an aggregation: a native group table, and a column for each key word and slot."""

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
_SEED = secrets.randbits(63)  # so that nobody can choose keys that collide


class GroupState:
    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.grouping, self.types = grouping, types
        self._slots = grouping.slots(types)
        self._key_words = len(types.keys) + has_escapes(types)
        table = self._table = array.array("q", [0] * (at.HEADER_WORDS + self._key_words))
        table[at.GROUPS] = 0 if types.keys else 1
        table[at.ROUTINES], table[at.SEED] = calls.ROUTINES, _SEED
        table[at.KEY_WORDS], table[at.ESCAPE_WORDS] = len(types.keys), has_escapes(types)
        self._columns = [np.zeros(0, np.int64)] * (self._key_words + len(self._slots))
        self.arguments = array.array("q")  # for a kernel: the addresses of the table and the slots
        self._allocate(1)
        self._blobs = [
            n for n, s in enumerate(self._slots.values(), self._key_words) if s is Slot.BLOB
        ]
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
            free = calls.routine("heap", "free_all", 2)
            self._finalizer = weakref.finalize(
                self, _free, free, self._table, self._columns, self._blobs
            )
            self._finalizer.atexit = False
        needed = self.groups + rows
        if self.types.keys and needed > len(self._columns[0]):
            if needed > MOST_GROUPS:
                raise TurbineError(f"an aggregator holds at most {MOST_GROUPS:,} groups")
            self._allocate(max(needed + needed // 8, 2 * self.groups))

    def _allocate(self, capacity: int) -> None:
        # Pages of zeros take no memory until they are written, and some columns never are.
        used = min(self.groups, len(self._columns[0]))
        try:
            for number in reversed(range(len(self._columns))):  # the first tells the capacity
                old, new = self._columns[number][:used], np.zeros(capacity, np.int64)
                if old.any():
                    new[:used] = old
                self._columns[number] = new
        finally:
            addresses = array.array("q", (column.ctypes.data for column in self._columns))
            for number in range(self._key_words):
                self._table[at.HEADER_WORDS + number] = addresses[number]
            self.arguments = array.array(
                "q", [self._table.buffer_info()[0], *addresses[self._key_words :]]
            )

    def check(self) -> None:
        """Raise if a kernel had to give up part-way, which leaves the state unusable."""
        if self._table[at.PROBLEM] == at.OUT_OF_MEMORY:
            raise MemoryError("the aggregator ran out of memory, and its state is incomplete")
        if self._table[at.PROBLEM]:
            raise TurbineError("the state of a sketch or set is damaged")

    def export(self) -> Exported:
        """The state as Arrow arrays, some of which share its memory until the next update."""
        self.check()
        used = [column[: self.groups] for column in self._columns]
        exported = [{name: self._key(used, n) for n, name in enumerate(self.grouping.keys)}]
        slots = dict(zip(self._slots, used[self._key_words :], strict=True))
        for number, (need, types) in enumerate(
            zip(self.grouping.needs, self.types.args, strict=True)
        ):
            state = {
                name: _typed(slots[column_name(number, name)], slot)
                for name, slot in need.partial.slots(types).items()
            }
            exported.append(dict(need.partial.export(state, types)))
        return exported

    def _key(self, used: list[NDArray[np.int64]], number: int) -> pa.Array:
        column, dtype = used[number], self.types.keys[number]
        if words.is_text(dtype):
            decode = calls.routine("texts", "decode_text", 5)
            source = (self._table.buffer_info()[0], column.ctypes.data, len(column))
            return words.from_bytes(calls.written_bytes(decode, source, column != 0), dtype)
        present = column != at.NULL_KEY
        if self._table[at.HAS_ESCAPES]:
            present |= used[self._key_words - 1] >> number & 1 != 0
        return words.from_words(column, present, dtype)


def _typed(column: NDArray[np.int64], slot: Slot) -> Any:
    if slot is Slot.BLOB:
        export = calls.routine("heap", "export_blobs", 4)
        return calls.written_bytes(export, (column.ctypes.data, len(column)), column != 0)
    return column.view(np.float64) if slot is Slot.FLOAT else column


def _free(
    free: Any, table: "array.array[int]", columns: list[NDArray[np.int64]], blobs: list[int]
) -> None:
    for number in blobs:
        free(columns[number].ctypes.data, table[at.GROUPS])
    for field in (at.SLOTS, at.TEXT_SLOTS, at.ARENA):
        free(table.buffer_info()[0] + 8 * field, 1)
