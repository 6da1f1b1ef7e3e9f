"""Buffers the messages of one Kafka partition until they make a batch."""

import math
import time
from collections import deque

from turbine.arrow import arrays
from turbine.streaming.kafka.librdkafka.columns import NO_LIMIT, ChunkBuilder, FetchedColumns
from turbine.streaming.kafka.librdkafka.consumer import FetchedRun
from turbine.streaming.messages import Messages
from turbine.streaming.origins import OriginLabels

MAX_BATCH_BYTES = 1 << 25  # a batch is full once its values have about this many bytes
_MIN_CHUNK_ROWS = 1000  # smaller batches are slices of a chunk
_ROW_BYTES = 32  # a message's offset, its timestamp, and the positions of its key and value


class PartitionBuffer:
    """Fetched messages, in *chunks* of arrays that each hold a whole number of batches."""

    def __init__(self, partition: int, batch_size: int, *, keeps_headers: bool) -> None:
        self._partition, self._limit = partition, NO_LIMIT
        chunk_rows = batch_size * math.ceil(_MIN_CHUNK_ROWS / batch_size)
        self._builder = ChunkBuilder(chunk_rows, MAX_BATCH_BYTES, keeps_headers=keeps_headers)
        self._chunks: deque[FetchedColumns] = deque()
        self._labels = OriginLabels()
        # Each leader epoch, with the offset at which it starts.
        self._epochs: list[tuple[int, int | None]] = []
        self._rows = self.value_bytes = self.key_bytes = 0
        # When the first message came or a batch was last taken, from which the wait for one counts.
        self.opened_at = 0.0
        self.end = 0  # every message before this offset has been fetched

    def __len__(self) -> int:
        return self._rows

    @property
    def total_bytes(self) -> int:
        """About how much memory the messages take."""
        return self.value_bytes + self.key_bytes + _ROW_BYTES * self._rows

    def has_batch(self, batch_size: int) -> bool:
        return self._rows >= batch_size or self.value_bytes >= MAX_BATCH_BYTES

    def stop_at(self, limit: int) -> None:
        """Leave out the messages that arrive with this offset or a later one."""
        self._limit = limit
        self._builder.set_limit(limit)

    def add(self, run: FetchedRun) -> None:
        """Take messages from a run, up to the end of a chunk."""
        builder = self._builder
        if not self._rows:
            self.opened_at = time.monotonic()
        if not self._epochs or self._epochs[-1][1] != run.epoch:
            self._epochs.append((run.first_offset, run.epoch))
        rows, value_bytes, key_bytes = len(builder), builder.value_bytes, builder.key_bytes
        builder.append(run.polled)
        self._rows += len(builder) - rows
        self.value_bytes += builder.value_bytes - value_bytes
        self.key_bytes += builder.key_bytes - key_bytes
        self.mark_fetched_to(builder.end)
        for span in builder.take_spans():
            self._labels.add(*span)
        if builder.is_full:
            self._chunks.append(builder.finish())

    def mark_fetched_to(self, offset: int) -> None:
        """Record that no message before this offset is still to come."""
        self.end = max(self.end, min(offset, self._limit))

    def next_timestamps(self, count: int) -> list[int]:
        """Return the timestamps of up to `count` of the next messages, where they have one."""
        return (self._chunks[0] if self._chunks else self._builder).first_times(count)

    def epoch_of(self, offset: int) -> int | None:
        """Return the epoch of the leader that wrote the message at this offset."""
        return next(epoch for start, epoch in reversed(self._epochs) if start <= offset)

    def take(self, batch_size: int) -> Messages:
        """Remove and return up to `batch_size` messages."""
        chunk = self._chunks.popleft() if self._chunks else self._builder.finish()
        if len(chunk.offsets) > batch_size:
            self._chunks.appendleft(_slice(chunk, slice(batch_size, None)))
            chunk = _slice(chunk, slice(batch_size))
        self._rows -= len(chunk.offsets)
        self.value_bytes -= arrays.byte_count(chunk.values)
        self.key_bytes -= arrays.byte_count(chunk.keys)
        self.opened_at = time.monotonic()
        return Messages(
            self._partition,
            chunk.offsets,
            chunk.values,
            chunk.times,
            chunk.keys,
            headers=chunk.headers,
            origins=self._labels.take(chunk.offsets),
        )


def _slice(chunk: FetchedColumns, rows: slice) -> FetchedColumns:
    return FetchedColumns._make(None if column is None else column[rows] for column in chunk)
