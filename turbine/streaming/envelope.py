"""Turns an output batch's `_kafka_*` columns into *envelopes*: keys, times and headers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.errors import ExpressionError
from turbine.runtime.group_state import Numbers
from turbine.runtime.program import Program
from turbine.streaming.failures import UnwritableError
from turbine.streaming.messages import HEADERS, KEY, TIME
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
        messages = messages._replace(headers=_headers(batch[HEADERS]))
    return messages


def as_bytes(keys: pa.Array) -> pa.LargeBinaryArray:
    """Convert a column to message keys. Any type other than binary is first cast to text."""
    if dtypes.logical(keys.type) != dtypes.BINARY:
        keys = _AS_TEXT(pa.record_batch({"key": keys}))
    return encodings.plain(keys).cast(pa.large_binary())


def _timestamps(given: pa.Array) -> pa.Int64Array:
    """Convert a column of times to Kafka timestamps, and raise if one is invalid."""
    times = as_epoch_ms(given, TIME).view(pa.int64())
    # Kafka's client takes a timestamp of zero to mean the present.
    numbers = arrays.numbers(times, np.int64)
    if times.null_count:
        numbers = np.where(arrays.is_valid(times), numbers, 0)
    if times.null_count > given.null_count or numbers.min(initial=0) < 0:
        raise UnwritableError(f"{TIME} is not a time from 1970 on, which a Kafka message needs")
    return arrays.from_numbers(np.maximum(numbers, arrays.is_valid(times)))


def _headers(given: pa.Array) -> pa.MapArray:
    """Convert a column to a map of bytes to bytes, without any header of Turbine's own."""
    rows, names, values = _header_entries(encodings.plain(given))
    names, values = (encodings.plain(each).cast(pa.large_binary()) for each in (names, values))
    is_kept = pc.not_equal(names, pa.scalar(HEADER.encode(), names.type))
    if is_kept.false_count:
        rows, names, values = (each.filter(is_kept) for each in (rows, names, values))
    counts = np.bincount(arrays.numbers(rows, np.int64) + 1, minlength=len(given) + 1)
    return pa.MapArray.from_arrays(
        arrays.from_numbers(counts.cumsum(dtype=np.int32)), names, values
    )


def _header_entries(given: pa.Array) -> tuple[pa.Int64Array, pa.Array, pa.Array]:
    """Return the row, the name and the value of each header, in the order of the rows."""
    dtype = given.type
    if pat.is_map(dtype) and _is_text(dtype.key_type) and _is_text(dtype.item_type):
        lists = given.cast(pa.list_(dtype.field(0)))
        counts = lists.value_lengths().fill_null(0).to_numpy()
        names, values = lists.flatten().flatten()
        return arrays.from_numbers(np.repeat(np.arange(len(given)), counts)), names, values
    if pat.is_struct(dtype) and dtype.num_fields and all(_is_text(field.type) for field in dtype):
        # Dicts become one struct with all their names, so a null field means that there is no
        # header.
        fields = [encodings.plain(field).cast(pa.large_binary()) for field in given.flatten()]
        rows, places = np.column_stack(list(map(arrays.is_valid, fields))).nonzero()
        names = pa.array([field.name for field in dtype]).take(places)
        values = pa.concat_arrays(fields).take(places * len(given) + rows)
        return arrays.from_numbers(rows), names, values
    pairs = list(map(_header_pairs, given.to_pylist()))
    return _header_entries(pa.array(pairs, pa.map_(pa.large_binary(), pa.large_binary())))


def _is_text(dtype: dtypes.DType) -> bool:
    return dtypes.logical(dtype) in (dtypes.STR, dtypes.BINARY, pa.null())


def _header_pairs(given: Any) -> list[tuple[str, str | bytes | None]] | None:
    """Return the headers in one value of any other type, such as a list of pairs, or raise."""
    if given is None:
        return None
    pairs = [p for p in given.items() if p[1] is not None] if isinstance(given, Mapping) else given
    headers = []
    for pair in pairs if isinstance(pairs, list) else [None]:
        match pair:
            case (str(name), str() | bytes() | None as value):
                headers.append((name, value))
            case _:
                raise ExpressionError(
                    f"{HEADERS} is a map of text to bytes or text, not {given!r:.200}"
                )
    return headers


def _sizes(values: pa.LargeBinaryArray) -> Numbers:
    sizes: Numbers = pc.binary_length(values).fill_null(0).to_numpy()
    return sizes


def check_sizes(messages: OutgoingMessages, max_bytes: int) -> None:
    """Raise `UnwritableError` if a message, with its key and headers, exceeds `max_bytes`."""
    sizes = np.diff(arrays.offsets(messages.values))
    if messages.keys is not None:
        sizes += _sizes(messages.keys)
    if (headers := messages.headers) is not None:
        each = _BYTES_PER_HEADER + _sizes(headers.keys) + _sizes(headers.items)
        sizes += np.diff(np.concatenate([[0], each.cumsum()])[headers.offsets.to_numpy()])
    longest = sizes.max(initial=0)
    if longest > max_bytes:
        raise UnwritableError(
            f"a row of {longest:,} bytes is too large for a message, which holds {max_bytes:,}; "
            "if the topic takes more, raise message.max.bytes in kafka_config"
        )
