"""The index that finds a row from its key."""

import functools
import weakref
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.errors import TurbineError
from turbine.lookups.columns import with_room
from turbine.lookups.keys import KeyType, stored_words
from turbine.native import lookup, table
from turbine.runtime.group_state import Numbers

MAX_ROWS = 2**30  # the slots hold 32-bit numbers
# Keys are indexed directly if their range has up to so many slots for each, and so many in all.
_DIRECT_LIMITS = ((2**16, 2**16), (256, 2**23), (8, 2**31))
_MAX_DIRECT_KEY = 2**62  # so that no distance between keys overflows


class KeyIndex:
    """The keys of rows that are numbered from 0, with room for `capacity` rows.

    `repeats` says which row of a repeated key it keeps. With `KEEP_FIRST`, `firsts` has that row
    for each row, or -1 where the key can match nothing.
    """

    def __init__(
        self,
        types: Sequence[KeyType],
        columns: Sequence[pa.Array],
        capacity: int,
        repeats: int = lookup.KEEP_LAST,
    ) -> None:
        if capacity > MAX_ROWS:
            raise TurbineError(f"a lookup or the right side of a join holds {MAX_ROWS:,} rows")
        self.types, self.rows, self.capacity = types, len(columns[0]), capacity
        native = self.native = lookup.KeyTable(seed=table.SEED)
        native.texts.long_keys.seed = table.SEED
        # The routine is loaded now, as a finalizer may run at a moment when compiling cannot.
        weakref.finalize(self, lookup.free_keys.releasing_gil, native).atexit = False
        words, is_valid = self._words_of(columns)
        self._words = with_room(words, capacity)
        native.keys, native.key_words = self._words.ctypes.data, words.shape[1]
        self._allocate(words if is_valid is None else words[is_valid])
        self.firsts = np.full(self.rows * (repeats == lookup.KEEP_FIRST), -1, np.int32)
        self.is_complete = self._insert(0, is_valid, repeats)

    def __len__(self) -> int:
        return self.native.index.entries

    def _words_of(self, columns: Sequence[pa.Array]) -> tuple[Numbers, NDArray[np.bool_] | None]:
        """Return a row of words for each key, and the rows that can match if not all can."""
        encoded = [
            stored_words(*each, self.native) for each in zip(columns, self.types, strict=True)
        ]
        parts = [part for parts, _ in encoded for part in parts]
        masks = [mask for _, mask in encoded if mask is not None]
        words = np.stack(parts, axis=1) if parts[1:] else parts[0][:, None]
        return words, functools.reduce(np.logical_and, masks) if masks else None

    def _allocate(self, words: Numbers) -> None:
        """Choose between a direct index and a hashed one, given the first keys."""
        native, rows = self.native, max(self.capacity, 1)
        if words.shape[1] == 1 and len(words):
            least, most = int(words.min()), int(words.max())
            margin = (most - least + 1) * (rows - self.rows) // self.rows  # for the keys to come
            span = most - least + 1 + 2 * margin
            is_dense = any(span <= min(each * rows, limit) for each, limit in _DIRECT_LIMITS)
            if is_dense and max(-least, most) < _MAX_DIRECT_KEY:
                native.least_key, native.span = least - margin, span
        if native.span:
            bits, entry_mask = (native.span + 1).bit_length(), table.UNTAGGED
        else:  # a collision costs a mispredicted branch, so a small index is kept sparse
            bits = max((3 * rows).bit_length(), min((8 * rows).bit_length(), 17))
            bits, entry_mask = min(bits, 31), (1 << (rows + 1).bit_length()) - 1
        if not lookup.allocate_slots(native, bits, entry_mask):
            raise MemoryError

    def _insert(self, start: int, is_valid: NDArray[np.bool_] | None, repeats: int) -> bool:
        flags = 0 if is_valid is None else is_valid.ctypes.data
        firsts = self.firsts.ctypes.data if len(self.firsts) else 0
        return lookup.insert_rows(self.native, start, self.rows, flags, repeats, firsts)

    def append(self, columns: Sequence[pa.Array]) -> bool:
        """Add rows within the capacity, or return false if a direct index has no slot for one."""
        (words, is_valid), native, start = self._words_of(columns), self.native, self.rows
        if native.span and len(present := words if is_valid is None else words[is_valid]):
            least, most = int(present.min()), int(present.max())
            if least < native.least_key or most >= native.least_key + native.span:
                return False
        self._words[start : start + len(words)] = words
        self.rows += len(words)
        return self._insert(start, is_valid, lookup.KEEP_LAST)

    def erase(self, rows: Numbers) -> None:
        """Remove the keys of some rows."""
        lookup.erase_rows(self.native, rows.ctypes.data, len(rows))

    def live_rows(self) -> Numbers:
        """Return, in order, the rows that have not been replaced or erased."""
        flags = np.zeros(self.rows, np.bool_)
        lookup.mark_indexed_rows(self.native, flags.ctypes.data)
        return np.flatnonzero(flags)
