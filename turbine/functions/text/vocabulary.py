"""Hash tables of values: distinct texts for memos, and constant sets for `is_in`."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, I32, I64, DType
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, prepared, routine_call
from turbine.lazy import pc
from turbine.native import interning, interop, lists
from turbine.native.interning import TextSet, TextTable
from turbine.native.lists import WordSet
from turbine.native.table import SEED, HashTable
from turbine.native.text.columns import SLACK


class Vocabulary:
    """Distinct texts, numbered in order of appearance.

    It holds at most `max_count` texts, and at most `max_bytes` bytes in all.
    """

    def __init__(self, max_count: int, max_bytes: int) -> None:
        bits = (2 * max_count + 1).bit_length()
        self._slots = np.zeros(1 << bits, np.int32)
        self._offsets = np.zeros(max_count + 1, np.int64)
        self._data = pa.py_buffer(np.empty(max_bytes + SLACK, np.uint8))
        index = HashTable(
            capacity=max_count,
            slots=self._slots.ctypes.data,
            slot_bits=bits,
            entry_mask=(1 << bits) - 1,
        )
        self.table = TextTable(
            index, SEED, self._offsets.ctypes.data, self._data.address, data_capacity=max_bytes
        )
        self._index = self.table.index

    def __len__(self) -> int:
        return self._index.entries

    def number(self, values: pa.Array) -> pa.Array | None:
        """Add the new values and return the number of each, or return None if they do not fit."""
        text = interop.describe(values)
        numbers, is_done = interop.compute(interning.intern_rows, I32, text, self.table)
        return numbers if is_done else None

    def entries(self, first: int, dtype: DType) -> pa.Array:
        """Return the entries from the number `first` on, as text or bytes."""
        offsets = pa.py_buffer(self._offsets[first : len(self) + 1].astype(np.int32))
        return pa.Array.from_buffers(dtype, len(self) - first, [None, offsets, self._data])


_IS_IN_TEXTS = routine_call(interning.is_in_texts, BOOL, cost=6)
_IS_IN_WORDS = routine_call(lists.is_in_words, BOOL, cost=1)


@functools.lru_cache(maxsize=256)
def _set_of_texts(members: frozenset[Any]) -> TextSet:
    values = pa.array(members, BINARY)
    vocabulary = Vocabulary(4 * len(values), values.nbytes)  # a sparse table makes misses fast
    vocabulary.number(values)
    sizes = pc.binary_length(values).to_numpy()
    return TextSet(vocabulary.table, int(sizes.min()), int(sizes.max()), _owners=vocabulary)


def _fuse_has_text(text: Fused, members: frozenset[Any]) -> Fused:
    return Fused(_IS_IN_TEXTS(text.data, prepared(_set_of_texts, members)), text.valid)


@array_function(cost=6, keeps_nulls=True, reads_encoded=True, fuse=_fuse_has_text)
def has_text(values: pa.Array, members: frozenset[Any]) -> pa.Array:
    """Return whether each text is one of the members."""
    return arrays.per_value(members.__contains__, values, BOOL)


@functools.lru_cache(maxsize=256)
def _set_of_words(members: frozenset[int]) -> WordSet:
    """Build the hash table that `WordSet` describes."""
    ordered, factor = np.array(sorted(members), np.int64), SEED | 1
    bits = len(ordered).bit_length() + (6 if len(ordered) < (1 << 12) else 3)
    positions = (ordered * factor).view(np.uint64) >> (64 - bits)
    slots = np.full(1 << bits, ordered[-1])
    slots[positions] = ordered
    slots[positions[slots[positions] != ordered]] = ordered[0]
    return WordSet(
        slots=slots.ctypes.data,
        factor=factor,
        shift=64 - bits,
        members=ordered.ctypes.data,
        count=len(ordered),
        _owners=(slots, ordered),
    )


def _fuse_has_word(number: Fused, members: frozenset[int]) -> Fused:
    return Fused(_IS_IN_WORDS(number.data, prepared(_set_of_words, members)), number.valid)


@array_function(cost=1, keeps_nulls=True, fuse=_fuse_has_word)
def has_word(values: pa.Array, members: frozenset[int]) -> pa.Array:
    """Return whether the bits of each 8-byte value, read as an i64, are one of the members."""
    return arrays.per_value(members.__contains__, values.view(I64), BOOL)
