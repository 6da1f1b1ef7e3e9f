"""Hash tables of values: distinct texts for memos, and constant sets for `is_in`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, I32, I64, WIDE, DType
from turbine.forking import cached_property
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, prepared, routine_call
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


@dataclass(frozen=True, repr=False)
class TextMembers:
    """The members of a set of texts, as the buffers of a `large_binary`. Equal sets share an op."""

    offsets: bytes
    data: bytes

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        """Copy an array of text or bytes that has some rows and no nulls."""
        bounds = arrays.offsets(values).astype(np.int64, copy=False)
        data = values.buffers()[2][int(bounds[0]) : int(bounds[-1])]
        return cls((bounds - bounds[0]).tobytes(), data.to_pybytes())

    @property
    def array(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(WIDE[BINARY], len(self.offsets) // 8 - 1, buffers)

    @cached_property
    def in_python(self) -> frozenset[bytes]:
        return frozenset(self.array.to_pylist())

    def __repr__(self) -> str:
        return f"{len(self.array):,} texts"


def _set_of_texts(members: TextMembers) -> TextSet:
    values = members.array
    vocabulary = Vocabulary(4 * len(values), len(members.data))  # a sparse table makes misses fast
    vocabulary.number(values)
    sizes = np.diff(arrays.offsets(values))
    return TextSet(vocabulary.table, int(sizes.min()), int(sizes.max()), _owners=vocabulary)


def _fuse_has_text(text: Fused, members: TextMembers) -> Fused:
    return Fused(_IS_IN_TEXTS(text.data, prepared(_set_of_texts, members)), text.valid)


@array_function(cost=6, keeps_nulls=True, reads_encoded=True, fuse=_fuse_has_text)
def has_text(values: pa.Array, members: TextMembers) -> pa.Array:
    """Return whether each text is one of the members."""

    def is_member(text: str | bytes) -> bool:
        return (text.encode() if isinstance(text, str) else text) in members.in_python

    return arrays.per_value(is_member, values, BOOL)


@dataclass(frozen=True, repr=False)
class WordMembers:
    """The members of a set of 64-bit words, as the bytes of a sorted array of i64."""

    data: bytes

    @classmethod
    def of(cls, words: NDArray[np.int64]) -> Self:
        ordered = np.sort(words)
        is_repeat = ordered[1:] == ordered[:-1]
        return cls(np.delete(ordered, np.flatnonzero(is_repeat)).tobytes())

    @property
    def array(self) -> NDArray[np.int64]:
        return np.frombuffer(self.data, np.int64)

    @cached_property
    def in_python(self) -> frozenset[int]:
        return frozenset(self.array.tolist())

    def __repr__(self) -> str:
        return f"{len(self.array):,} numbers"


def _set_of_words(members: WordMembers) -> WordSet:
    """Build the hash table that `WordSet` describes."""
    ordered, factor = members.array, SEED | 1
    bits = len(ordered).bit_length() + (6 if len(ordered) < (1 << 12) else 3)
    positions = ((ordered * factor).view(np.uint64) >> (64 - bits)).view(np.int64)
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


def _fuse_has_word(number: Fused, members: WordMembers) -> Fused:
    return Fused(_IS_IN_WORDS(number.data, prepared(_set_of_words, members)), number.valid)


@array_function(cost=1, keeps_nulls=True, fuse=_fuse_has_word)
def has_word(values: pa.Array, members: WordMembers) -> pa.Array:
    """Return whether the bits of each 8-byte value, read as an i64, are one of the members."""
    return arrays.per_value(members.in_python.__contains__, values.view(I64), BOOL)
