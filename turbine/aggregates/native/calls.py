"""Reaching the native routines from Python."""

import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.aggregates.native import layout as at
from turbine.codegen import cache
from turbine.functions.support import arrays

_ADDRESSES = array.array("q", [0] * len(at.MODULES))
ROUTINES = _ADDRESSES.buffer_info()[0]


def routine(module: str, name: str, arity: int) -> Callable[..., int]:
    return cache.routine(f"{__package__}.{module}", name, arity)


def provide(names: Iterable[str]) -> None:
    """Make routines available to kernels."""
    for name in names:
        address = cache.routine_address(f"{__package__}.{at.MODULES[name]}", name)
        _ADDRESSES[list(at.MODULES).index(name)] = address


class TextArray:
    """Text or bytes in any encoding, described for native code. It keeps the buffers alive."""

    def __init__(self, rows: pa.Array) -> None:
        words = self._words = array.array("q", [0] * at.TEXT_WORDS)
        self.address = words.buffer_info()[0]
        values, self._alive = rows, list[Any]()
        if pat.is_dictionary(rows.type) and not rows.dictionary.null_count:
            values, indices = rows.dictionary, rows.indices
            if indices.type not in (dtypes.I32, dtypes.U32):
                indices = indices.cast(dtypes.I32)
            words[at.INDICES] = self._keep(arrays.numbers(indices, np.int32))
            if len(values) <= 4 * len(rows):
                words[at.MEMO] = self._keep(np.zeros(2 * len(values), np.int64))
        if values.type.id not in _FORMS:
            values = arrays.plain(values)
            rows = rows if words[at.INDICES] else values
        words[at.FORM], width = _FORMS[values.type.id]
        _, places, *data = (buffer.address if buffer else 0 for buffer in values.buffers())
        words[at.VALUES] = places + width * values.offset
        words[at.DATA] = self._keep(np.array(data, np.int64)) if width == 16 else data[0]
        words[at.ROWS] = len(rows)
        words[at.DATA_END] = 0 if width == 16 else data[0] + len(values.buffers()[2] or b"")
        if rows.null_count:
            words[at.VALIDITY], words[at.FIRST_BIT] = rows.buffers()[0].address, rows.offset
        self._alive += (rows, values)

    def _keep(self, values: NDArray[Any]) -> int:
        self._alive.append(values)
        return values.ctypes.data


def blobs_as_text(slot: int) -> "array.array[int]":
    """The same description, of the blobs in the slot at an address."""
    words = array.array("q", [0] * at.TEXT_WORDS)
    words[at.FORM], words[at.VALUES] = at.BLOBS, slot
    return words


_FORMS = {  # and the bytes of an offset or view
    **dict.fromkeys((pa.string().id, pa.binary().id), (at.NARROW, 4)),
    **dict.fromkeys((pa.large_string().id, pa.large_binary().id), (at.WIDE, 8)),
    **dict.fromkeys((pa.string_view().id, pa.binary_view().id), (at.VIEWS, 16)),
}


def written_bytes(
    write: Callable[..., int], source: tuple[int, ...], present: NDArray[np.bool_]
) -> pa.Array:
    """The array that a routine writes, given its source and where to put offsets and bytes."""
    offsets = np.empty(len(present) + 1, np.int64)
    place = offsets.ctypes.data
    data = pa.allocate_buffer(write(*source, place, 0) + 16)
    is_narrow = write(*source, place, data.address) <= arrays.NARROW_LIMIT
    bounds = pa.py_buffer(offsets.astype(np.int32) if is_narrow else offsets)
    dtype = pa.binary() if is_narrow else pa.large_binary()
    return pa.Array.from_buffers(dtype, len(present), [arrays.bitmap(present), bounds, data])


def read_blobs(module: str, name: str, blobs: pa.Array, out: NDArray[Any]) -> NDArray[Any]:
    """Have a routine write a number for each blob."""
    described = TextArray(blobs)
    if routine(module, name, 3)(described.address, len(blobs), out.ctypes.data):
        raise MemoryError
    return out
