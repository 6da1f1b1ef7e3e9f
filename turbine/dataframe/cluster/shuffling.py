"""Runs an operator on hash partitions of large inputs, which Dask's peer-to-peer shuffle moves.

A second shuffle returns each row of the output to the split that it came from, which restores the
order. Dask shuffles pandas frames, so rows travel as *parcels*: one cell of serialized Arrow each.
"""

import contextlib
import operator
import pickle
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dataframe.cluster import tasks
from turbine.errors import ComputeError, ExpressionError
from turbine.functions.times import now
from turbine.operators.pieces import Piece, as_one_batch, concat_pieces, take_piece
from turbine.operators.spilling.merging import order_of
from turbine.operators.spilling.partitioning import Partitioning, split_rows
from turbine.operators.spilling.sizes import deserialize, serialize
from turbine.udfs.declaration import Lease

_PARTITION_BYTES, _MOST_PARTITIONS = 64 << 20, 1 << 14
_CHUNK_BYTES = 16 << 20  # parcels are joined into pieces of about this size for the operator
_PARCELS = pa.schema(
    {"target": pa.int64(), "port": pa.int64(), "origin": pa.int64(), "rows": pa.large_binary()}
)


def run_shuffled(
    client: Any,
    scheme: Partitioning,
    inputs: Sequence[Sequence[tasks.StoredSplit]],
    fewest_partitions: int,
    moment: int,
) -> list[Any]:
    """Return the output's splits: one for each split of the inputs that order it."""
    job = client.submit(tasks.Job, tasks.pickled(scheme), {}, pure=False)
    size = sum(split.size for splits in inputs for split in splits)
    count = min(max(fewest_partitions, size // _PARTITION_BYTES), _MOST_PARTITIONS)
    starts = [np.cumsum([0, *(split.rows for split in splits[:-1])]) for splits in inputs]
    parcels = [
        client.submit(_scatter, job, split.future, port, origin, int(first), count, pure=False)
        for port, splits in enumerate(inputs)
        for origin, (split, first) in enumerate(zip(splits, starts[port], strict=True))
    ]
    starts = starts[: len(scheme.numbers)]
    results = [
        client.submit(_run_partition, job, each, origin, starts, moment, pure=False)
        for origin, each in enumerate(_shuffled(client, parcels, count))
    ]
    parcels, failures = (
        client.map(operator.itemgetter(place), results, pure=False) for place in range(2)
    )
    if found := list(filter(None, client.gather(failures))):
        raise tasks.TaskFailedError(min(found, key=_row_of))
    returned = _shuffled(client, parcels, sum(map(len, starts)))
    return [client.submit(_put_in_order, job, each, pure=False) for each in returned]


def _row_of(failure: tasks.WorkerFailure) -> int:
    return failure.error.row if isinstance(failure.error, ComputeError) else -1


def _shuffled(client: Any, parcels: list[Any], count: int) -> list[Any]:
    """Return, for each of `count` targets, the future of all its parcels."""
    try:
        from dask.dataframe import from_delayed
    except ImportError as error:
        raise ExpressionError(
            "Dask needs pandas to shuffle large inputs; install dask[dataframe] here and on the "
            "workers"
        ) from error
    frame = from_delayed(parcels, meta=_parcels([], 0, 0), verify_meta=False)
    moved = frame.set_index("target", divisions=list(range(count + 1)), shuffle_method="p2p")
    return list(client.compute(moved.to_delayed()))


def _parcels(parts: Sequence[Piece], port: int, origin: int) -> Any:
    """Address each part to its position. The first origin also sends empty ones, for types."""
    import pandas as pd

    targets = [number for number, part in enumerate(parts) if len(part) or not origin]
    rows = [serialize([parts[number]]).to_pybytes() for number in targets]
    columns = [targets, [port] * len(targets), [origin] * len(targets), rows]
    as_arrow = {pa.large_binary(): pd.ArrowDtype(pa.large_binary())}
    return pa.table(columns, _PARCELS.names).cast(_PARCELS).to_pandas(types_mapper=as_arrow.get)


def _opened(parcels: Any, port: int) -> list[pa.Table]:
    own = parcels[parcels["port"] == port].sort_values("origin")
    return list(map(deserialize, own["rows"]))


def _scatter(job: tasks.Job, split: Any, port: int, origin: int, first: int, count: int) -> Any:
    scheme: Partitioning = pickle.loads(job.code)
    rows = scheme.numbered(deserialize(split), port, first)
    return _parcels(scheme.split(rows, port, count), port, origin)


def _run_partition(
    job: tasks.Job, parcels: Any, origin: int, starts: Sequence[Any], moment: int
) -> tuple[Any, tasks.WorkerFailure | None]:
    """Return a partition's output as parcels, or else its failure."""
    scheme: Partitioning = pickle.loads(job.code)
    inputs = [_opened(parcels, port) for port in sorted(scheme.operator.ports)]
    try:
        with contextlib.closing(Lease(scheme.operator.functions)) as lease:
            lease.hold()
            pieces = list(now.pinning(scheme.run(inputs, _CHUNK_BYTES), lambda: moment))
    except Exception as error:
        return None, tasks.WorkerFailure.of(error)
    return _parcels(_by_origin(pieces, scheme.numbers, starts), 0, origin), None


def _by_origin(pieces: Iterable[Piece], numbers: list[str], starts: Sequence[Any]) -> list[Piece]:
    """Divide rows by the split that they came from, in the first input that they have a row of."""
    rows, count = as_one_batch(concat_pieces(list(pieces))), sum(map(len, starts))
    targets, end = np.zeros(len(rows), np.int64), count
    for name, own in zip(reversed(numbers), reversed(starts), strict=True):
        end -= len(own)
        splits = np.searchsorted(own, arrays.numbers(rows[name], np.int64), "right") - 1
        targets = np.where(arrays.is_valid(rows[name]), end + splits, targets)
    return split_rows(rows, targets, count)


def _put_in_order(job: tasks.Job, parcels: Any) -> pa.Buffer:
    scheme: Partitioning = pickle.loads(job.code)
    rows = as_one_batch(concat_pieces(_opened(parcels, 0)))
    return serialize([scheme.unnumbered(take_piece(rows, order_of(rows, scheme.order)))])
