"""Passing text and bytes to the native code of aggregates, and reading them back from state."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.arrow import arrays, encodings
from turbine.dtypes import BINARY, DType
from turbine.functions.types import decoding
from turbine.ir.folds import TextInput
from turbine.ir.values import Value
from turbine.native import Address, interop
from turbine.native.blobs import HEADER, SIZE_OFFSET, export_blobs
from turbine.native.text.columns import BLOBS, TextColumn


def as_input(value: Value) -> TextInput:
    """Return a value of text or bytes as the input of a fold."""
    return TextInput(decoding.materialise(value))


def describe(values: pa.Array) -> TextColumn:
    """Describe text or bytes in any encoding to native code."""
    if not pa.types.is_dictionary(values.type):
        return interop.describe(_readable(values))
    entries = values.dictionary
    column = interop.describe(_readable(entries), values.indices)
    if len(entries) <= 4 * len(values):  # so that each entry is turned into a key just once
        memo = np.zeros(2 * len(entries), np.int64)
        column.memo, column._owners = memo.ctypes.data, (column._owners, memo)
    return column


def _readable(values: pa.Array) -> pa.Array:
    """Return the array in a layout that routines can read, decoding it if necessary."""
    return values if interop.is_flat_text(values.type) else encodings.plain(values)


def describe_blobs(slot: Address) -> TextColumn:
    """Describe a slot of blobs as a column of bytes, which is indexed by a group's offset."""
    return TextColumn(form=BLOBS, values=slot, data=HEADER, extra=SIZE_OFFSET, rows=0)


class Blobs:
    """The blobs of some groups where they lie. They last only until the state next changes."""

    def __init__(self, addresses: NDArray[np.int64]) -> None:
        self.addresses = addresses

    def describe(self) -> TextColumn:
        """Describe them as a column of bytes, in which a group with no blob has none."""
        column = describe_blobs(self.addresses.ctypes.data)
        column.rows, column._owners = len(self.addresses), self.addresses
        return column

    def copy(self) -> pa.Array:
        """Return them as a binary array."""
        source = self.addresses.ctypes.data, len(self.addresses)
        return written_by(export_blobs, source, self.addresses != 0)


def written_by(
    write: Callable[..., int], source: tuple[object, ...], present: NDArray[np.bool_]
) -> pa.Array:
    """Return the binary array that the routine `write(*source, offsets, data)` writes.

    It is first called with a null `data`, and then only returns how many bytes it would write.
    """
    offsets = np.empty(len(present) + 1, np.int64)
    address = offsets.ctypes.data
    data = pa.allocate_buffer(write(*source, address, 0) + 16)
    is_narrow = write(*source, address, data.address) <= arrays.NARROW_LIMIT
    bounds = pa.py_buffer(offsets.astype(np.int32) if is_narrow else offsets)
    dtype = pa.binary() if is_narrow else pa.large_binary()
    return pa.Array.from_buffers(dtype, len(present), [arrays.bitmap(present), bounds, data])


def from_bytes(values: pa.Array, dtype: DType) -> pa.Array:
    """View a binary array as text or bytes, with offsets of the same width."""
    return values.view(dtype if values.type == BINARY else arrays.wide_type(dtype))
