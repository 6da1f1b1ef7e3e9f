"""Where the words of a group lie in memory, and allocating the blocks of records that hold them.

State is exported as columns but kept as records, because with many groups each cache line that a
row touches costs more than all its other work. Words that most data leaves at zero are in a second
block of *rare* records, whose pages take no memory until they are written.
"""

import contextlib
import functools
import itertools
import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turbine.aggregates.words import is_split_key
from turbine.ir.folds import Slot
from turbine.ir.text import is_text
from turbine.native.blobs import BlobHeap
from turbine.native.groups import RECORDS_BEFORE_FIRST, GroupTable
from turbine.native.interning import TextTable
from turbine.native.pages import HUGE_PAGE
from turbine.native.table import SEED, HashTable
from turbine.planner.grouping import Grouping, StateTypes, has_escapes

_FEW_WORDS = 1 << 14  # blocks up to this size share an allocation, which saves time
_ON_SMALL_PAGES = 1 << 18  # the bytes at the start of a block, so that a small state stays small
_MIN_BYTES_CHECKED = 1 << 23  # `require_address_space` assumes that less is always available


class WordPosition(NamedTuple):
    """The place of one word of every group."""

    is_rare: bool  # which of the two blocks it is in
    word: int  # within the record


class RecordLayout:
    """The positions of a group's words: first those of its key, and then its slots."""

    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        self.slots = grouping.slots(types)
        long_keys = [number for number, t in enumerate(types.keys) if is_text(t) or is_split_key(t)]
        # Text and split keys have a second word, the tail. This has its position, by key number.
        self.tail_words = {key: word for word, key in enumerate(long_keys, len(types.keys))}
        self.has_escapes = has_escapes(types)
        is_rare = [False] * (len(types.keys) + len(long_keys)) + [True] * self.has_escapes
        self.key_words = len(is_rare)
        is_rare += [slot is Slot.RARE_WORD for slot in self.slots.values()]
        next_word = {False: itertools.count(), True: itertools.count()}
        self.words = [WordPosition(rare, next(next_word[rare])) for rare in is_rare]
        self.of_slot = dict(zip(self.slots, self.words[self.key_words :], strict=True))
        # For each partial call, the own name, the kind and the place among all slots of each slot.
        places = itertools.count()
        self.slots_by_call = [
            [(name, slot, next(places)) for name, slot in call.partial.slots(args).items()]
            for call, args in zip(grouping.partial_calls, types.args, strict=True)
        ]
        self.blobs = [self.of_slot[n].word for n, slot in self.slots.items() if slot is Slot.BLOB]
        self.stride = 1 + max(position.word for position in self.words)
        self.no_records = np.zeros((0, self.stride), np.int64)
        self.empty_table = GroupTable(
            index=HashTable(entries=0 if types.keys else 1),
            long_keys=TextTable(HashTable(), SEED),
            heap=BlobHeap(seed=SEED),
            seed=SEED,
            stride=self.stride,
            key_words=self.key_words,
            words_in_use=len(types.keys),
        )

    def new_blocks(self, capacity: int) -> list[tuple[NDArray[np.int64], int]]:
        """Return each block, with a row of zeros for every group, and its address."""
        if capacity * self.stride <= _FEW_WORDS:
            return self._allocate(capacity, 2)
        return [*self._allocate(capacity, 1), *self._allocate(capacity, 1)]

    def _allocate(self, capacity: int, count: int) -> list[tuple[NDArray[np.int64], int]]:
        """Return some blocks, each of which starts a cache line."""
        before, size = RECORDS_BEFORE_FIRST * self.stride, capacity * self.stride
        distance = (before + size + 7) & -8
        memory = zeros(count * distance + 8)
        address = memory.ctypes.data
        first = before + (-(address // 8 + before) % 8)
        return [
            (memory[start : start + size].reshape(capacity, self.stride), address + 8 * start)
            for start in range(first, first + count * distance, distance)
        ]


layout_for = functools.lru_cache(maxsize=256)(RecordLayout)


def zeros(count: int) -> NDArray[np.int64]:
    """Return words of zero whose pages take no memory until they are written.

    At middling sizes `calloc` tends to reuse and clear old memory, so those are mapped instead.
    All but the first few are on huge pages, as faulting in small ones costs more than filling them.
    """
    if count <= _ON_SMALL_PAGES // 8:
        return np.zeros(count, np.int64)
    mapping = mmap.mmap(-1, 8 * count + 2 * HUGE_PAGE, access=mmap.ACCESS_COPY)
    words = np.frombuffer(mapping, np.int64)
    start = -(words.ctypes.data + _ON_SMALL_PAGES) % HUGE_PAGE
    with contextlib.suppress(AttributeError, OSError):  # the system has no huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE, start + _ON_SMALL_PAGES)
    return words[start // 8 :][:count]


def require_address_space(size: int) -> None:
    """Raise `MemoryError` unless this many more bytes can be mapped. None of them is touched."""
    if size < _MIN_BYTES_CHECKED:
        return
    # Linux refuses any single mapping that is larger than its memory, so this maps pieces.
    pieces = [min(size - start, 1 << 30) for start in range(0, size, 1 << 30)]
    try:
        _ = [mmap.mmap(-1, piece, access=mmap.ACCESS_COPY) for piece in pieces]
    except OSError:
        raise MemoryError(
            f"the aggregator may need {size >> 20:,} MiB more for these rows; it is as it was"
        ) from None
