"""Gathering one partition's Kafka messages into batches."""

import time
from typing import Any

import numpy as np
import pyarrow as pa
from confluent_kafka import Message

from turbine.arrow.arrays import from_numbers
from turbine.streaming.messages import Messages

_NO_TIMESTAMP = -1


class Inbox:
    def __init__(self, partition: int, limit: int | None, *, keeps_headers: bool) -> None:
        self._headers: list[Any] | None = [] if keeps_headers else None
        self._partition, self._limit = partition, limit
        self.opened_at = time.monotonic()
        self.end = 0  # no message before this offset is still to come
        self._offsets = [np.empty(0, np.int64)]
        self._times = [np.empty(0, np.int64)]
        self._keys: list[bytes | None] = []
        self._values: list[bytes | None] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, run: list[Message]) -> None:
        first, last = run[0].offset(), run[-1].offset()
        has_gaps = last - first + 1 != len(run)
        offsets = (
            np.array(list(map(Message.offset, run))) if has_gaps else np.arange(first, last + 1)
        )
        self.pass_to(last + 1)
        run = run[: offsets.searchsorted(self.end)]
        self._offsets.append(offsets[: len(run)])
        self._times.append(np.fromiter([each.timestamp()[1] for each in run], np.int64, len(run)))
        self._keys += map(Message.key, run)
        self._values += map(Message.value, run)
        if self._headers is not None:
            self._headers += map(Message.headers, run)

    def pass_to(self, offset: int) -> None:
        self.end = max(self.end, offset if self._limit is None else min(offset, self._limit))

    def take(self, most: int) -> Messages:
        offsets, times = np.concatenate(self._offsets), np.concatenate(self._times)
        self._offsets, self._times = [offsets[most:]], [times[most:]]
        values, keys, times = self._values, self._keys, times[:most]
        self._values, self._keys = values[most:], keys[most:]
        del values[most:], keys[most:]
        self.opened_at = time.monotonic()
        stamps = from_numbers(times, times != _NO_TIMESTAMP)
        headers = None
        if self._headers is not None:
            headers, self._headers = self._headers[:most], self._headers[most:]
        return Messages(
            self._partition,
            offsets[:most],
            values,
            stamps,
            pa.array(keys, pa.binary()),
            None,
            headers,
        )
