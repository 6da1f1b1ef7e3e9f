"""Messages as they are read from a topic, and the `_kafka_` columns that describe them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine import functions as fn
from turbine.arrow.arrays import from_numbers, per_value
from turbine.errors import MissingColumnError
from turbine.planner.columns import References
from turbine.runtime.group_state import Numbers
from turbine.runtime.inputs import as_table, batches_of
from turbine.streaming.origins import Origins

TIME, PARTITION, OFFSET, KEY = "_kafka_ts_ms", "_kafka_partition", "_kafka_offset", "_kafka_key"
METADATA = (TIME, PARTITION, OFFSET, KEY)
HEADERS = "_kafka_headers"


class Messages(NamedTuple):
    """Consecutive messages of one partition."""

    partition: int
    offsets: Numbers
    values: pa.Array | Sequence[Any]  # bytes, with a null for a tombstone
    # These two are None for a file, whose lines carry the time and the key as fields.
    times: pa.Array | None = None
    keys: pa.Array | None = None
    # If set, this holds one message, which is too long to read whole, and this is the reason to
    # reject it with.
    refusal: str | None = None
    headers: pa.MapArray | None = None  # of `large_binary` names and values, if they were read
    origins: Origins | None = None  # None unless Turbine wrote the messages

    def payload(self, position: int) -> bytes:
        """Return the bytes of a message, without the line ending if it came from a file."""
        found = self.values[position]
        value: bytes = (found.as_py() if isinstance(found, pa.Scalar) else found) or b""
        return value.rstrip(b"\r\n") if self.times is None else value


def metadata_columns(
    partition: int, offsets: Numbers, times: pa.Array, keys: pa.Array
) -> dict[str, pa.Array]:
    partitions = from_numbers(np.full(len(offsets), partition, np.int32))
    return dict(zip(METADATA, (times, partitions, from_numbers(offsets), keys), strict=True))


def with_offsets(data: Any, references: References) -> pa.RecordBatch:
    """Convert any table to a batch of the referenced columns and, if present, `_kafka_offset`."""
    if isinstance(data, pa.RecordBatch):
        return data
    try:
        table = as_table(data, References([*references.nodes, fn.col(OFFSET).node]))
    except MissingColumnError:
        table = as_table(data, references)
    return pa.concat_batches(batches_of(table))


def with_keys_as_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert `_kafka_key` to text, which is how the lines of a file hold a key."""
    position = batch.schema.get_field_index(KEY)
    if position < 0 or batch[KEY].type != pa.binary():
        return batch
    texts = per_value(lambda key: key.decode(errors="backslashreplace"), batch[KEY], pa.string())
    return batch.set_column(position, KEY, texts)
