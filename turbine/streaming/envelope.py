"""Turns an output batch's `_kafka_*` columns into *envelopes*: keys, times and headers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.errors import ExpressionError
from turbine.runtime.program import Program
from turbine.streaming.failures import UnwritableError
from turbine.streaming.messages import HEADERS, KEY, TIME, Headers
from turbine.streaming.origins import HEADER
from turbine.streaming.transport import OutgoingMessages
from turbine.windowing.times import as_epoch_ms

_PREFIX = "_kafka_"
_AS_TEXT = Program(fn.cast("key", "str"))
_BYTES_PER_HEADER = 10  # the most that the lengths of a header's name and value take


def payload_of(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the columns that go in a message's value, which are all but the `_kafka_` ones."""
    kept = [n for n, name in enumerate(batch.schema.names) if not name.startswith(_PREFIX)]
    if len(kept) == batch.num_columns:
        return batch
    if not kept:
        raise ExpressionError(
            f"cannot publish only {', '.join(batch.schema.names)}: they go beside a message's "
            "value and not in it; return another column too, or give one of these another name"
        )
    return batch.select(kept)


def with_envelope(messages: OutgoingMessages, batch: pa.RecordBatch) -> OutgoingMessages:
    """Set the messages' keys, times and headers from the batch. Existing keys are kept."""
    names = batch.schema.names
    if KEY in names and messages.keys is None and batch[KEY].null_count < len(batch):
        messages = messages._replace(keys=as_bytes(batch[KEY]))
    if TIME in names:
        messages = messages._replace(times=_timestamps(batch[TIME]))
    if HEADERS in names:
        messages = messages._replace(headers=list(map(_headers, batch[HEADERS].to_pylist())))
    return messages


def as_bytes(keys: pa.Array) -> pa.LargeBinaryArray:
    """Convert a column to message keys. Any type other than binary is first cast to text."""
    if dtypes.logical(keys.type) != dtypes.BINARY:
        keys = _AS_TEXT(pa.record_batch({"key": keys}))
    return encodings.plain(keys).cast(pa.large_binary())


def _timestamps(given: pa.Array) -> list[int | None]:
    """Convert a column of times to Kafka timestamps, and raise if one is invalid."""
    times = as_epoch_ms(given, TIME).view(pa.int64()).to_pylist()
    if times.count(None) > given.null_count or min(filter(None, times), default=0) < 0:
        raise UnwritableError(f"{TIME} is not a time from 1970 on, which a Kafka message needs")
    # Kafka's client takes a timestamp of zero to mean the present.
    return [1 if time == 0 else time for time in times] if 0 in times else times


def _headers(given: Any) -> Headers | None:
    """Convert a map or a struct, whose values are text or bytes, to a list of headers."""
    if given is None:
        return None
    # Dicts become one struct with all their names, so a null field means that there is no header.
    pairs = [p for p in given.items() if p[1] is not None] if isinstance(given, Mapping) else given
    headers: Headers = []
    for pair in pairs if isinstance(pairs, list) else [None]:
        match pair:
            case (str(name), str() | bytes() | None as value):
                if name != HEADER:
                    headers.append((name, value.encode() if isinstance(value, str) else value))
            case _:
                raise ExpressionError(
                    f"{HEADERS} is a map of text to bytes or text, not {given!r:.200}"
                )
    return headers


def check_sizes(messages: OutgoingMessages, max_bytes: int) -> None:
    """Raise `UnwritableError` if a message, with its key and headers, exceeds `max_bytes`."""
    sizes = np.diff(arrays.offsets(messages.values))
    if messages.keys is not None:
        sizes += pc.binary_length(messages.keys).fill_null(0).to_numpy()
    for row, pairs in enumerate(messages.headers or ()):
        for name, value in pairs or ():
            sizes[row] += _BYTES_PER_HEADER + len(name.encode()) + len(value or b"")
    longest = sizes.max(initial=0)
    if longest > max_bytes:
        raise UnwritableError(
            f"a row of {longest:,} bytes is too large for a message, which holds {max_bytes:,}; "
            "if the topic takes more, raise message.max.bytes in kafka_config"
        )
