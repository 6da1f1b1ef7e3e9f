"""Owns the memory that the fetching routines append messages to, and hands it over to Arrow."""

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.runtime.group_state import Numbers
from turbine.streaming import origins
from turbine.streaming.kafka.librdkafka.fetching import (
    BinaryBuffers,
    GrowableBuffer,
    MessageColumns,
    PolledMessages,
    append_run,
)
from turbine.streaming.kafka.librdkafka.library import LABEL_NAME

NO_LIMIT = 2**63 - 1
_NO_TIMESTAMP = -1
_NO_BYTES = pa.py_buffer(b"")


class FetchedColumns(NamedTuple):
    """Consecutive messages of one partition, as arrays. The fields are those of `Messages`."""

    offsets: Numbers
    values: pa.LargeBinaryArray
    times: pa.Int64Array
    keys: pa.BinaryArray
    headers: pa.MapArray | None

    def first_times(self, count: int) -> list[int]:
        """Return the timestamps of those of the first `count` messages that have one."""
        return _without_missing(arrays.numbers(self.times, "int64")[:count])


def _without_missing(times: Numbers) -> list[int]:
    return [time for time in times.tolist() if time != _NO_TIMESTAMP]


class _BufferOwner:
    """Allocates the memory of a `GrowableBuffer`."""

    def __init__(self, buffer: GrowableBuffer) -> None:
        self.buffer = buffer
        self._memory: pa.ResizableBuffer | None = None
        self._recent_size = 0  # the next chunk is likely to be no larger

    def grow(self) -> None:
        """Give the buffer the capacity that it needs."""
        buffer = self.buffer
        if buffer.needed > buffer.capacity:
            buffer.capacity = max(2 * buffer.needed, self._recent_size * 5 // 4)
            if self._memory is None:
                self._memory = pa.allocate_buffer(buffer.capacity, resizable=True)
            else:
                self._memory.resize(buffer.capacity)
            buffer.data = self._memory.address

    def words(self) -> Numbers:
        """Return a view of the 64-bit integers so far, which is valid until the buffer grows."""
        return np.frombuffer(self._memory or _NO_BYTES, np.int64, self.buffer.size // 8)

    def finish(self) -> pa.Buffer:
        """Return the bytes so far, and leave the buffer with no memory."""
        buffer, memory, self._memory = self.buffer, self._memory, None
        if memory is None:
            return _NO_BYTES
        self._recent_size = max(buffer.size, self._recent_size * 7 // 8)
        memory.resize(buffer.size, shrink_to_fit=buffer.capacity > 8 * buffer.size + 4096)
        buffer.size = buffer.capacity = buffer.needed = 0
        return memory

    def finish_words(self) -> Numbers:
        return np.frombuffer(self.finish(), np.int64)


class _BinaryOwner:
    """Allocates the memory of some `BinaryBuffers`."""

    def __init__(self, column: BinaryBuffers) -> None:
        self._column = column
        self.parts = list(map(_BufferOwner, (column.is_valid, column.offsets, column.data)))

    def finish(self, *, is_wide: bool = True) -> pa.Array:
        """Return the rows so far, with 32-bit offsets if `is_wide` is false and they fit."""
        is_valid, offsets, data = (part.finish() for part in self.parts)
        nulls, self._column.null_count = self._column.null_count, 0
        validity = arrays.bitmap(np.frombuffer(is_valid, np.bool_)) if nulls else None
        dtype = pa.large_binary()
        if not is_wide and data.size <= arrays.NARROW_LIMIT:
            dtype, offsets = (
                pa.binary(),
                pa.py_buffer(np.frombuffer(offsets, np.int64).astype(np.int32)),
            )
        return pa.Array.from_buffers(dtype, is_valid.size, [validity, offsets, data], nulls)


class ChunkBuilder:
    """Collects runs of one partition's messages, up to a number of rows or of bytes of values."""

    def __init__(self, max_rows: int, max_value_bytes: int, *, keeps_headers: bool) -> None:
        labels = ctypes.addressof(LABEL_NAME), origins.LABEL_EVERY
        self._columns = columns = MessageColumns(
            NO_LIMIT, keeps_headers, *labels, max_rows, max_value_bytes
        )
        numbers = columns.offsets, columns.times, columns.header_counts, columns.span_offsets
        self._buffers = list(map(_BufferOwner, numbers))
        self._offsets, self._times, self._header_counts, self._span_offsets = self._buffers
        self._values, self._keys = _BinaryOwner(columns.values), _BinaryOwner(columns.keys)
        self._headers = _BinaryOwner(columns.header_names), _BinaryOwner(columns.header_values)
        self._span_labels = _BinaryOwner(columns.span_labels)
        for column in (self._values, self._keys, *self._headers, self._span_labels):
            self._buffers += column.parts

    def __len__(self) -> int:
        return self._offsets.buffer.size // 8

    @property
    def value_bytes(self) -> int:
        return self._values.parts[-1].buffer.size

    @property
    def key_bytes(self) -> int:
        return self._keys.parts[-1].buffer.size

    @property
    def end(self) -> int:
        """The offset after the last message that was appended, or `limit` once that is reached."""
        return self._columns.end

    @property
    def is_full(self) -> bool:
        columns = self._columns
        return len(self) == columns.max_rows or self.value_bytes >= columns.max_value_bytes

    def set_limit(self, limit: int) -> None:
        """Leave out the messages from this offset on."""
        self._columns.limit = limit

    def append(self, polled: PolledMessages) -> None:
        """Take messages from the next run, until it ends or this builder is full."""
        while not append_run(polled, self._columns):
            for buffer in self._buffers:
                buffer.grow()

    def first_times(self, count: int) -> list[int]:
        """Return the timestamps of those of the first `count` messages that have one."""
        return _without_missing(self._times.words()[:count])

    def take_spans(self) -> Iterator[tuple[int, int, bytes]]:
        """Return the first offset, last offset and label of each span since the last call."""
        if not self._span_offsets.buffer.size:
            return iter(())
        bounds, labels = self._span_offsets.finish_words().tolist(), self._span_labels.finish()
        return zip(bounds[::2], bounds[1::2], labels.to_pylist(), strict=True)

    def finish(self) -> FetchedColumns:
        """Return the messages so far, and start again with none."""
        times, headers = self._times.finish_words(), None
        if self._columns.keeps_headers:
            ends = np.concatenate([[0], self._header_counts.finish_words().cumsum()])
            parts = (each.finish() for each in self._headers)
            headers = pa.MapArray.from_arrays(arrays.from_numbers(ends.astype(np.int32)), *parts)
        return FetchedColumns(
            self._offsets.finish_words(),
            self._values.finish(),
            arrays.from_numbers(times, times != _NO_TIMESTAMP),
            self._keys.finish(is_wide=False),
            headers,
        )
