"""Distinct values, numbered in the order that they were met."""

import os

import numpy as np
import pyarrow as pa

from turbine.dtypes import BOOL, I32, DType
from turbine.functions.native import calls
from turbine.functions.native import layout as at

_SEED = int.from_bytes(os.urandom(8), signed=True)  # so that no input can be made to collide


class Vocabulary:
    """Of text, bytes or values of a fixed size, with room for so many and for so many bytes."""

    def __init__(self, entries: int, size: int) -> None:
        bits = (2 * entries + 1).bit_length()
        self._offsets, slots = np.zeros(entries + 1, np.int32), np.zeros(1 << bits, np.int32)
        self._data = pa.py_buffer(np.empty(size + at.SLACK, np.uint8))
        places = self._offsets.ctypes.data, self._data.address
        self._table = calls.Words(
            (0, entries, *places, size, slots.ctypes.data, bits, _SEED), slots
        )

    @classmethod
    def of(cls, values: pa.Array) -> "Vocabulary":
        vocabulary = cls(
            4 * len(values), values.nbytes
        )  # a sparse table turns strangers away sooner
        vocabulary.number(values)
        return vocabulary

    def __len__(self) -> int:
        return self._table.words[at.ENTRIES]

    def number(self, values: pa.Array) -> pa.Array | None:
        """The number of each, once the new ones are added, or None if there is no room."""
        numbers, is_full = calls.attempt(
            "vocabulary.number", I32, calls.describe(values), self._table.address
        )
        return None if is_full else numbers

    def has(self, values: pa.Array) -> pa.Array:
        return calls.compute("vocabulary.has", BOOL, calls.describe(values), self._table.address)

    def entries(self, first: int, dtype: DType) -> pa.Array:
        """The text or bytes from a number on."""
        buffers = [None, pa.py_buffer(self._offsets[first:]), self._data]
        return pa.Array.from_buffers(dtype, len(self) - first, buffers)
