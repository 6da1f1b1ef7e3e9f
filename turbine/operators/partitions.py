"""Calls a Python table function on rows, with one shared instance or one for each partition."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import encodings
from turbine.operators.aggregate import numbering_by
from turbine.runtime.group_state import Numbers
from turbine.udfs import arguments
from turbine.udfs.tables.declared import Udtf
from turbine.udfs.tables.emitting import PartitionEnd

_ROWS_AS_OBJECTS = 1 << 12  # the number of rows that are converted to Python objects at a time


class PendingCalls(NamedTuple):
    """Calls of a table function, which are made lazily as `returned` is iterated."""

    returned: Iterator[Any]  # what each call returns
    # The input row of each call; None means one call for each row, in order.
    rows: Numbers | None = None
    # Marks the calls of `end_partition`, whose row is any row of their partition.
    is_ending: Any = None


class Partitions:
    """The open instances of a table function, one for each partition.

    If `keys` is None, the function's shared instance takes every row.
    """

    def __init__(
        self, function: Udtf, keywords: Sequence[str | None], keys: list[str] | None
    ) -> None:
        self._function, self._keywords, self._is_shared = function, keywords, keys is None
        self._numbering = numbering_by(keys) if keys else None
        self._open: dict[int, tuple[Any, contextlib.ExitStack]] = {}
        self.count = 0  # the number of partitions seen so far

    def _arguments(self, args: Sequence[pa.Array], rows: int) -> Iterator[tuple[Any, ...]]:
        """Return each row's arguments as a tuple of Python objects."""
        parameters = arguments.parameters_for(self._function.signature, self._keywords)

        def rows_from(start: int) -> Iterator[tuple[Any, ...]]:
            pieces = (values.slice(start, _ROWS_AS_OBJECTS) for values in args)
            return zip(*map(arguments.as_objects, pieces, parameters), strict=True)

        pieces = map(rows_from, range(0, rows, _ROWS_AS_OBJECTS))
        return itertools.chain.from_iterable(pieces) if args else itertools.repeat((), rows)

    def _instance(self, partition: int) -> Any:
        if partition not in self._open:
            with contextlib.ExitStack() as closing:
                function = self._function
                instance = (
                    function.instances[0]
                    if self._is_shared
                    else function.open_new_instance(closing)
                )
                self._open[partition] = instance, closing.pop_all()
        return self._open[partition][0]

    def _runs(self, batch: pa.RecordBatch) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        """Split a batch into runs of consecutive rows that are in the same partition.

        Returns each run's start, size and partition, and the first row of each new partition.
        """
        if self._numbering is None:
            zero = np.zeros(min(len(batch), 1), np.int64)
            return zero, zero + len(batch), zero, zero[self.count :]
        groups = self._numbering.number(batch)
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        numbers, firsts = np.unique(groups[starts], return_index=True)
        sizes = np.diff(starts, append=len(groups))
        return starts, sizes, groups[starts], starts[firsts[numbers >= self.count]]

    def calls(
        self, batch: pa.RecordBatch, args: Sequence[pa.Array], *, is_sorted: bool
    ) -> tuple[PendingCalls, Numbers]:
        """Return the calls for a batch, and the first row of each new partition.

        If the batch `is_sorted`, it has all the rows, and each partition is ended as the next
        begins.
        """
        starts, sizes, partitions, new_rows = self._runs(batch)
        self.count += len(new_rows)
        takes = self._function.takes_nulls(self._keywords)
        strict = [
            n
            for n, values in enumerate(args)
            if not takes[n] and encodings.plain(values).null_count
        ]
        rows = self._arguments(args, len(batch))

        def run(partition: int, size: int) -> Iterator[Any]:
            entry = arguments.by_position(
                self._function.entry(self._instance(partition)), self._keywords
            )
            calls = itertools.starmap(_skipping_nulls(entry, strict), itertools.islice(rows, size))
            return itertools.chain(calls, self._end(partition)) if is_sorted else calls

        returned = itertools.chain.from_iterable(map(run, partitions.tolist(), sizes.tolist()))
        if not is_sorted:
            return PendingCalls(returned), new_rows
        is_ending = np.insert(np.zeros(len(batch), np.bool_), starts + sizes, True)
        return PendingCalls(returned, np.cumsum(~is_ending) - 1, is_ending), new_rows

    def endings(self) -> PendingCalls:
        """End the partitions that are still open, as if a batch had one row of each."""
        count = len(self._open)
        returned = itertools.chain.from_iterable(map(self._end, list(self._open)))
        return PendingCalls(returned, np.arange(count), np.ones(count, np.bool_))

    def _end(self, partition: int) -> Iterator[PartitionEnd]:
        """Yield the result of a partition's `end_partition`, and then close its instance."""
        instance, closing = self._open[partition]
        yield PartitionEnd(instance.end_partition() if self._function.has_end_partition else None)
        del self._open[partition]  # not before this, as the caller was still reading its rows
        closing.close()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            while self._open:
                closing.enter_context(self._open.popitem()[1][1])


def _skipping_nulls(entry: Callable[..., Any], strict: list[int]) -> Callable[..., Any]:
    """Wrap a function so that it is not called if an argument at a `strict` position is null."""
    if not strict:
        return entry
    return lambda *row: None if any(row[n] is None for n in strict) else entry(*row)
