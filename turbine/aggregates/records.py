"""Converting between Arrow's lists and the blobs of `turbine.native.sketches.records`.

The values here are words, or else bytes. `serialising` turns any other type into bytes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import texts, words
from turbine.arrow import arrays
from turbine.dtypes import NARROW_LIMIT, DType
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.sketches import records, selection
from turbine.native.sketches.records import NULL_TAG, NUMBER_TAG
from turbine.native.text.columns import SPANS, TextColumn

Integers = NDArray[np.int64]


class Runs(NamedTuple):
    """Where each row of a column of lists or blobs lies among the items of all its rows."""

    offsets: Integers  # these start at zero
    validity: pa.Buffer | None

    @classmethod
    def of(cls, lists: pa.Array) -> "tuple[Runs, pa.Array]":
        """Return the runs of a column of lists, and their items."""
        if len(lists) and not lists.null_count and lists.type.id in _OFFSET_TYPES:
            offsets = arrays.numbers(lists, _OFFSET_TYPES[lists.type.id], len(lists) + 1)
            first, last = int(offsets[0]), int(offsets[-1])
            return cls(offsets - np.int64(first), None), lists.values[first:last]
        lengths = pc.list_value_length(lists).cast(pa.int64())
        sizes = arrays.numbers(lengths, np.int64) * arrays.is_valid(lengths)
        return cls.with_sizes(sizes, arrays.validity(lists)), lists.flatten()

    @classmethod
    def with_sizes(cls, sizes: Integers, validity: pa.Buffer | None) -> "Runs":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=offsets[1:])
        return cls(offsets, validity)

    @property
    def sizes(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    def rows(self) -> Integers:
        """Return the row that each item belongs to."""
        return self.repeat(np.arange(len(self.offsets) - 1))

    def repeat(self, numbers: Integers) -> Integers:
        """Return for each item the number that its row has."""
        repeated: Integers = interop.ranges(self.sizes, numbers)
        return repeated

    def lists(self, items: pa.Array, dtype: DType | None = None) -> pa.Array:
        """Return the column of lists of some items, or of maps if that is the `dtype`."""
        if len(items) > NARROW_LIMIT:
            dtype, offsets = pa.large_list(items.type), self.offsets
        else:
            dtype, offsets = dtype or pa.list_(items.type), self.offsets.astype(np.int32)
        buffers = [self.validity, pa.py_buffer(offsets)]
        return pa.Array.from_buffers(dtype, len(offsets) - 1, buffers, children=[items])

    def blobs(self, data: Integers, bounds: Integers | int) -> pa.Array:
        """Return a blob of each row's items, given their `bounds` or their one size, in words."""
        offsets = self.offsets * bounds if isinstance(bounds, int) else bounds[self.offsets]
        buffers = [self.validity, *map(pa.py_buffer, (8 * offsets, np.ascontiguousarray(data)))]
        return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


# What is read from blobs: the runs of their records, the values, and each word of the payloads.
Read = tuple[Runs, pa.Array, list[Integers]]

_OFFSET_TYPES = {pa.list_(pa.null()).id: np.int32, pa.large_list(pa.null()).id: np.int64}


def new_words(count: int) -> Integers:
    """Return room for some words from Arrow's pool, which keeps its pages for reuse."""
    return np.frombuffer(pa.allocate_buffer(8 * count), np.int64)


def words_of(blobs: pa.Array) -> tuple[Runs, Integers]:
    """Return the runs of words in a binary column, and a view of those words."""
    if not len(blobs):
        return Runs(np.zeros(1, np.int64), None), np.empty(0, np.int64)
    offsets = arrays.offsets(blobs).astype(np.int64)
    first, last = int(offsets[0]), int(offsets[-1])
    data = np.frombuffer(blobs.buffers()[2], np.int64, (last - first) // 8, first)
    return Runs((offsets - first) >> 3, arrays.validity(blobs)), data


def count_words(blobs: TextColumn, bound: int = 2**63 - 1) -> Integers:
    """Return the number of words in each blob, and then the number that are at most `bound`."""
    counts = np.empty((2, blobs.rows), np.int64)
    selection.count_words(blobs, bound, address := counts.ctypes.data, address + 8 * blobs.rows)
    return counts


def read_numbers(blobs: texts.Blobs, dtype: DType) -> Read:
    """Read blobs of records that have no payload, and whose values fit words."""
    column = blobs.describe()
    runs = Runs.with_sizes(count_words(column)[0] >> 1, arrays.bitmap(blobs.addresses != 0))
    return split_numbers(runs, column, dtype, 0)


def split_numbers(runs: Runs, blobs: TextColumn, dtype: DType, payload: int) -> Read:
    """Read blobs of records whose values fit words. `runs` has the number of records in each."""
    count = int(runs.offsets[-1])
    columns, is_valid = (
        new_words((1 + payload) * count).reshape(1 + payload, count),
        np.empty(count, np.bool_),
    )
    records.split_number_records(
        blobs, 2 + payload, count, columns.ctypes.data, is_valid.ctypes.data
    )
    return runs, words.from_words(columns[0], is_valid, dtype), list(columns[1:])


def read_bytes(runs: Runs, data: Integers, payload: int = 0) -> Read:
    """Read the records of bytes in some runs of words."""
    bounds, address = np.empty(len(data) + 1, np.int64), data.ctypes.data
    count = records.find_records(address, data.nbytes, 8 * payload, bounds.ctypes.data)
    bounds = bounds[: count + 1]
    sizes, starts = data[bounds[:-1]], address + 8 + 8 * bounds[:-1]
    validity = arrays.bitmap(sizes >= 0)
    np.maximum(sizes, 0, out=sizes)
    spans = TextColumn(SPANS, starts.ctypes.data, sizes.ctypes.data, 0, count)
    spans.validity, spans.is_binary = validity.address if validity else 0, True
    spans.byte_count = int(sizes.sum())
    payloads = [data[bounds[1:] - back] for back in range(payload, 0, -1)]
    runs = runs._replace(offsets=bounds.searchsorted(runs.offsets))
    return runs, interop.copy_text(spans), payloads


def write(runs: Runs, values: pa.Array, payloads: Sequence[Integers] = ()) -> pa.Array:
    """Return a blob for each run of some words or bytes, with a record for each of those."""
    if words.fits_word(values.type):
        is_valid = arrays.is_valid(values)
        tags = np.where(is_valid, NUMBER_TAG, NULL_TAG)
        data = np.stack([tags, words.to_words(values) * is_valid, *payloads], axis=1)
        return runs.blobs(data.ravel(), 2 + len(payloads))
    bounds = np.empty(len(values) + 1, np.int64)
    source = texts.describe(values), 8 * len(payloads), bounds.ctypes.data
    records.write_text_records(*source, 0)
    data = np.empty(bounds[-1], np.int64)
    records.write_text_records(*source, data.ctypes.data)
    for back, payload in enumerate(reversed(payloads), 1):
        data[bounds[1:] - back] = payload
    return runs.blobs(data, bounds)
