"""The state of an aggregation: a native group table, and a record for each group."""

import array
import copy
import math
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import texts, words
from turbine.aggregates.partials import Columns, Partial
from turbine.arrow import arrays
from turbine.errors import TurbineError
from turbine.ir.folds import Slot
from turbine.ir.text import is_text
from turbine.native.blobs import free_blobs
from turbine.native.groups import NULL_KEY, GroupTable, free_index, renumber_groups
from turbine.native.table import MISSING
from turbine.native.text.columns import CHUNK
from turbine.native.text_keys import decode_text
from turbine.planner.grouping import Grouping, StateTypes
from turbine.runtime.record_layout import WordPosition, layout_for, require_address_space, zeros
from turbine.udfs.accumulators import Accumulators
from turbine.udfs.aggregate import ACCUMULATORS

# Exported state is the columns of the keys, followed by the columns of each partial call.
Exported: TypeAlias = list[dict[str, pa.Array]]
Numbers: TypeAlias = NDArray[np.int64]

MAX_GROUPS = 2**31 - 2**24  # the hash table holds 32-bit numbers
_GROUPS_IN_CACHE = 1 << 12  # the records that are exported at a time, to stay in the CPU's cache
_ROWS_PER_MEMORY_CHECK = 1 << 14
_TOLERATED_STALE_KEYS = 1024  # interned keys of erased groups; so few are not worth a rebuild


class GroupMoves(NamedTuple):
    """The groups that took the numbers of erased ones: `old[n]` is now numbered `new[n]`."""

    old: Numbers
    new: Numbers


class GroupChanges(NamedTuple):
    """What has changed in some state. A replica erases the keys, and then writes the groups."""

    # Whether `groups` has every group, and replaces all that was reported before. That is so at
    # first, and after the state was rebuilt, as it is when its types widen.
    is_full: bool
    groups: Numbers  # those that are new, or that a row or a merge has reached
    erased_keys: dict[str, pa.Array]


class GroupState:
    """The groups of one grouping, for one set of types. They are numbered from 0 with no gaps."""

    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.grouping, self.types = grouping, types
        layout = self._layout = layout_for(grouping, types)
        self.stride = layout.stride  # the words in a record
        self._table = layout.empty_table.copy()
        self._index, self._heap = self._table.index, self._table.heap
        self._blocks = [layout.no_records] * 2  # the usual and the rare words
        self.arguments = array.array("q")  # for a kernel: the addresses of the table and the slots
        self._changed: NDArray[np.bool_] | None = None  # a flag for each group, if it is tracked
        self._erased_keys: list[dict[str, pa.Array]] = []
        if not types.keys:
            self._allocate(1)
        self._finalizer: Any = None
        # The rows left before memory is checked again. With no keys or blobs, none is allocated.
        self._rows_until_check = _ROWS_PER_MEMORY_CHECK if types.keys or layout.blobs else math.inf
        self.accumulators = {number: Accumulators(each) for number, each in grouping.udafs.items()}

    @property
    def groups(self) -> int:
        """The number of groups."""
        return self._index.entries

    @property
    def nbytes(self) -> int:
        """About the memory that the groups take, apart from any accumulators of Python's."""
        size = self.groups * (8 * self.stride + 16) + self._heap.total_capacity
        long_keys = self._table.long_keys
        return size + long_keys.data_size + 32 * long_keys.index.entries

    @property
    def is_used(self) -> bool:
        """Whether any rows may have been folded in."""
        return self._finalizer is not None

    @property
    def folds(self) -> int:
        """The number of times that a kernel has been called on this state."""
        return self._table.folds

    @property
    def varies_in_size(self) -> bool:
        """Whether a group may hold memory outside its record."""
        return bool(self.accumulators or self._layout.blobs)

    @property
    def has_long_keys(self) -> bool:
        """Whether any text has been interned."""
        return self._table.long_keys.index.entries > 0

    def for_look_ups(self) -> "GroupState":
        """Return a view in which one thread may look up keys, until a group is next added."""
        view = copy.copy(self)
        view._table = self._table.copy()  # as a look-up writes its trace there
        view.arguments = array.array("q", [view._table.address])
        return view

    def reserve(self, rows: int, text_columns: Sequence[pa.Array] = ()) -> None:
        """Prepare for a kernel to fold this many rows, each of which may be a new group."""
        if self._finalizer is None:
            self._free_when_dropped()
        needed = self._index.entries + rows
        if self.types.keys and needed > len(self._blocks[0]):
            if needed > MAX_GROUPS:
                raise TurbineError(f"an aggregator holds at most {MAX_GROUPS:,} groups")
            self._allocate(max(needed + needed // 8, 3 * self.groups))
        self._rows_until_check -= rows
        if self._rows_until_check < 0:
            self._require_memory(rows, text_columns)

    def _free_when_dropped(self) -> None:
        # The routines are loaded now, as a finalizer may run at a moment when compiling cannot.
        blobs = self._layout.blobs
        index_routine = free_index.releasing_gil if self.types.keys else None
        blobs_routine = free_blobs.releasing_gil if blobs else None
        args = self._table, self._blocks, blobs, index_routine, blobs_routine
        self._finalizer = weakref.finalize(self, _free, *args)
        self._finalizer.atexit = False

    def _require_memory(self, rows: int, text_columns: Sequence[pa.Array]) -> None:
        """Raise `MemoryError` unless there is room for all that folding these rows may allocate.

        A kernel that ran out part-way could not undo its work. Small batches share one check.
        """
        self._rows_until_check, heap, blobs = 0, self._heap, len(self._layout.blobs)
        covered = max(rows, _ROWS_PER_MEMORY_CHECK)
        text_bytes = sum(column.nbytes for column in text_columns) * covered // rows
        growing = min(heap.total_capacity, covered * blobs * heap.largest_capacity)
        # A blob grows at most fourfold, and the bytes of long keys twofold. The hash table of the
        # groups takes at most 40 bytes for each, and that of the long keys 32.
        size = 4 * (growing + blobs * (32 * covered + text_bytes))
        if self.types.keys:
            long_keys = self._table.long_keys
            size += 40 * (self.groups + covered) + 32 * long_keys.index.entries
            size += 2 * (long_keys.data_size + text_bytes)
        require_address_space(size)
        self._rows_until_check = covered - rows

    def _allocate(self, capacity: int) -> None:
        """Move the records to blocks with room for this many groups."""
        layout, table = self._layout, self._table
        blocks, starts = zip(*layout.new_blocks(capacity), strict=True)
        if self.groups:
            for old, new in zip(self._blocks, blocks, strict=True):
                if _any_nonzero(used := old[: self.groups]):
                    new[: len(used)] = used
        if self._changed is not None:
            self._track(capacity, self._changed[: self.groups])
        addresses = [starts[is_rare] + 8 * word for is_rare, word in layout.words]
        key_columns = array.array("q", addresses[: layout.key_words])
        arguments = array.array("q", [table.address, *addresses[layout.key_words :]])
        key_columns_address, _ = key_columns.buffer_info()
        # Python handles Ctrl-C only at calls and loops, so these take effect together.
        self._blocks[:], self._key_columns, self.arguments = blocks, key_columns, arguments
        table.records, table.key_columns = starts[0], key_columns_address

    def mark_incomplete(self) -> None:
        """Record that a kernel ran out of memory part-way."""
        self._heap.out_of_memory = True

    def check(self) -> None:
        """Raise if a kernel had to give up part-way, which leaves the state unusable."""
        if self._heap.out_of_memory:
            raise MemoryError("the aggregator ran out of memory, and its state is incomplete")

    def make_blank(self, groups: int) -> None:
        """Replace the state by this many empty groups, with no keys, to be reached by number."""
        if self.varies_in_size:
            self.clear(np.arange(self.groups))
        for block in self._blocks:
            if _any_nonzero(used := block[: self.groups]):
                used[:] = 0
        self._index.entries = 0
        self.reserve(groups)
        self._index.entries = groups

    def slot(self, name: str) -> Numbers:
        """Return a view of a slot's word in each group, which is valid until the next update."""
        is_rare, word = self._layout.of_slot[name]
        return self._blocks[is_rare][: self.groups, word]

    def key_word(self, number: int) -> Numbers:
        """Return a view, like that of `slot`, of a key that is a 64-bit integer and never null."""
        return self._blocks[0][: self.groups, number]

    def key_words(self) -> Numbers | None:
        """Return a view of each group's key words, or None if some keys differ only in escapes."""
        layout = self._layout
        if layout.has_escapes and self._table.words_in_use == layout.key_words:
            return None
        return self._blocks[0][: self.groups, : layout.key_words - layout.has_escapes]

    def trace(self, fold: Callable[[], None], rows: int) -> Numbers:
        """Run a fold of some rows, and return the group of each that it keeps.

        With no keys, this returns the only group for every row, whether it is kept or not.
        """
        offsets = np.empty(rows + CHUNK, np.int64)
        start = self._table.trace = offsets.ctypes.data
        try:
            fold()
            kept = offsets[: (self._table.trace - start) // 8]
        finally:
            self._table.trace = 0
        if not self.types.keys:
            return np.zeros(rows, np.int64)
        return np.floor_divide(kept, self.stride, kept)

    def clear(self, groups: Numbers) -> None:
        """Make some groups empty. They keep their keys and their numbers."""
        for accumulators in self.accumulators.values():
            accumulators.clear(groups)
        for name, slot in self._layout.slots.items():
            used = groups[self.slot(name)[groups] != 0]  # pages of zeros stay unwritten
            if slot is Slot.BLOB:
                blobs = self.slot(name)[used]
                free_blobs(self._heap, blobs.ctypes.data, len(blobs), 1)
            self.slot(name)[used] = 0
        self.mark_changed(groups)

    def erase(self, groups: Numbers) -> GroupMoves:
        """Remove some groups, and move the last ones into the gaps.

        The time that this takes depends on the number erased, and not on the size of the state.
        """
        erased, count = np.unique(groups).astype(np.int64, casting="safe"), self.groups
        if len(erased) and not 0 <= erased[0] <= erased[-1] < count:
            raise IndexError(f"the groups to erase must be numbered from 0 to {count - 1}")
        remaining = count - len(erased)
        last = np.setdiff1d(np.arange(remaining, count), erased, assume_unique=True)
        moves = GroupMoves(last, erased[: len(last)])
        if self._changed is not None and len(erased):
            self._erased_keys.append(self.export_keys(erased))
        old = np.concatenate([erased, moves.old])
        new = np.concatenate([np.full(len(erased), MISSING), moves.new])
        self.clear(erased)
        renumber_groups(self._table, old.ctypes.data, new.ctypes.data, len(old))
        for block in self._blocks:
            if _any_nonzero(block[old]):
                block[moves.new], block[remaining:count] = block[moves.old], 0
        for accumulators in self.accumulators.values():
            accumulators.merge_from(moves.new.tolist(), accumulators, moves.old.tolist())
            accumulators.clear(moves.old)
        return moves

    @property
    def has_stale_keys(self) -> bool:
        """Whether most of the interned long keys belonged to erased groups. A copy drops those."""
        in_use = self.groups * len(self._layout.tail_words)
        return self._table.long_keys.index.entries > 2 * in_use + _TOLERATED_STALE_KEYS

    def take_changes(self) -> GroupChanges:
        """Return what has changed since the last call. Nothing is tracked before the first."""
        changed, erased = self._changed, [self.export_keys(np.empty(0, np.int64))]
        erased = self._erased_keys or erased
        keys = {name: arrays.join([each[name] for each in erased]) for name in self.grouping.keys}
        if changed is None:
            if self.types.keys:  # with no keys, no kernel marks the group, so it is always reported
                self._track(len(self._blocks[0]), np.zeros(0, np.bool_))
            return GroupChanges(True, np.arange(self.groups), keys)
        groups = changed[: self.groups].nonzero()[0]
        changed[groups], self._erased_keys = False, []
        return GroupChanges(False, groups, keys)

    def mark_changed(self, groups: Numbers) -> None:
        """Record a change that no fold kernel has made, if changes are tracked."""
        if self._changed is not None:
            self._changed[groups] = True

    def continue_tracking(self, original: "GroupState") -> None:
        """Take over the unreported changes of a state of which this is an exact copy."""
        if original._changed is not None:
            self._track(len(self._blocks[0]), original._changed[: self.groups])
            self._erased_keys = original._erased_keys

    def _track(self, capacity: int, changed: NDArray[np.bool_]) -> None:
        """Give the kernels `capacity` flags for changed groups, starting as a copy of `changed`."""
        flags = np.zeros(capacity + 1, np.bool_)
        flags[: len(changed)] = changed
        self._changed, self._index.changed = flags, flags.ctypes.data

    def export(self, groups: Numbers | None = None) -> Exported:
        """Return a copy of the state, or that of some groups, as Arrow arrays."""
        return [self.export_keys(groups), *map(dict, self.export_partials(groups))]

    def export_keys(self, groups: Numbers | None, first: int | None = None) -> dict[str, pa.Array]:
        """Return all the key columns of some groups, or only the `first` few."""
        columns = self._columns(self._layout.words[: self._layout.key_words], groups)
        names = list(self.grouping.keys)[:first]
        return {name: self._decode_key(columns, number) for number, name in enumerate(names)}

    def export_partials(
        self, groups: Numbers | None, calls: Collection[int] | None = None
    ) -> list[Columns]:
        """Return the columns of each partial call, which must be read before the state changes.

        If only some `calls` are wanted, the others have no columns.
        """
        layout, partials = self._layout, self.grouping.partial_calls
        calls = range(len(partials)) if calls is None else calls
        places = [place for number in calls for _, _, place in layout.slots_by_call[number]]
        columns = iter(self._columns([layout.words[layout.key_words + n] for n in places], groups))
        exported: list[Columns] = [{} for _ in partials]
        for number in calls:
            partial, own = partials[number].partial, layout.slots_by_call[number]
            slots = {name: _decode_slot(next(columns), slot, partial) for name, slot, _ in own}
            exported[number] = partial.export(slots, self.types.args[number])
        for number, accumulators in self.accumulators.items():  # a list of the objects themselves
            wanted = range(self.groups) if groups is None else groups.tolist()
            exported[number] = {ACCUMULATORS: accumulators.get(wanted)}
        return exported

    def _columns(self, positions: list[WordPosition], groups: Numbers | None) -> list[Numbers]:
        """Copy some words out of the records, from as many records at a time as fit the cache."""
        self.check()
        count = self.groups if groups is None else len(groups)
        if count <= _GROUPS_IN_CACHE:
            few = slice(count) if groups is None else groups
            return [self._blocks[is_rare][few, word].copy() for is_rare, word in positions]
        # Arrow's pool reuses its pages, and those of zeros that are never written cost nothing.
        columns = [
            zeros(count) if is_rare else np.frombuffer(pa.allocate_buffer(8 * count), np.int64)
            for is_rare, _ in positions
        ]
        for start in range(0, count, _GROUPS_IN_CACHE):
            part = slice(start, min(start + _GROUPS_IN_CACHE, count))
            rows = part if groups is None else groups[part]
            for column, (is_rare, word) in zip(columns, positions, strict=True):
                values = self._blocks[is_rare][:, word][rows]
                if not is_rare or _any_nonzero(values):
                    column[part] = values
        return columns

    def _decode_key(self, key_words: list[Numbers], number: int) -> pa.Array:
        column, dtype = key_words[number], self.types.keys[number]
        if is_text(dtype):
            tails = key_words[self._layout.tail_words[number]]
            source = self._table.long_keys, column.ctypes.data, tails.ctypes.data, len(column)
            return texts.from_bytes(texts.written_by(decode_text, source, column != 0), dtype)
        present = column != NULL_KEY
        if self._layout.has_escapes and self._table.words_in_use == len(key_words):
            present |= ((key_words[-1] >> number) & 1) != 0
        if number in self._layout.tail_words:
            tails = key_words[self._layout.tail_words[number]]
            return words.from_split_keys(column, tails, present, dtype)
        return words.from_words(column, present, dtype)


def _decode_slot(column: Numbers, slot: Slot, partial: Partial) -> Any:
    if slot is Slot.BLOB:
        return texts.Blobs(column) if partial.takes_blobs_in_place else texts.Blobs(column).copy()
    return column.view(np.float64) if slot is Slot.FLOAT else column


def _any_nonzero(values: Numbers) -> bool:
    return bool(values.size and np.bitwise_or.reduce(values, axis=None))


def _free(
    table: GroupTable, blocks: list[Numbers], blobs: list[int], free_index: Any, free_blobs: Any
) -> None:
    """Free what native code has allocated for a state that was dropped."""
    for word in blobs:
        free_blobs(table.heap, blocks[0].ctypes.data + 8 * word, table.index.entries, table.stride)
    if free_index:
        free_index(table)
