"""Messages as they come from a topic, and the columns that say where each came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine.functions.support.arrays import from_numbers
from turbine.runtime.group_state import Numbers

TIME, PARTITION, OFFSET, KEY = "_kafka_ts_ms", "_kafka_partition", "_kafka_offset", "_kafka_key"
METADATA = (TIME, PARTITION, OFFSET, KEY)


class Messages(NamedTuple):
    """Some of one partition's messages, in order."""

    partition: int
    offsets: Numbers
    values: Sequence[bytes | None]
    # Both are None where messages carry these in their own fields, as the lines of a file do.
    times: pa.Array | None = None
    keys: pa.Array | None = None


def metadata_columns(
    partition: int, offsets: Numbers, times: pa.Array, keys: pa.Array
) -> dict[str, pa.Array]:
    partitions = from_numbers(np.full(len(offsets), partition, np.int32))
    return dict(zip(METADATA, (times, partitions, from_numbers(offsets), keys), strict=True))
