"""The stage that joins each row with the rows that a table function emits for it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dataframe.partitions import Partitions, PendingCalls
from turbine.dataframe.sources import Piece
from turbine.dataframe.stages import Stage, as_one_batch, concat_pieces, take_rows
from turbine.errors import ComputeError
from turbine.native.interop import ranges
from turbine.runtime.inputs import batches_of
from turbine.udfs.tables.built_in import BuiltIn
from turbine.udfs.tables.call import BaseTableFunction
from turbine.udfs.tables.declared import Udtf
from turbine.udfs.tables.emitting import CallFailedError, EmittedBatch, RowCollector


class JoinColumns(NamedTuple):
    """The roles of the input's columns in a join with a table function."""

    left: list[str]  # the columns that are kept beside the function's
    args: list[str] | None  # None means that the whole row is the one argument
    keywords: Sequence[str | None]  # each argument's keyword, or None if it is positional
    partition_by: list[str] | None  # None means no partitions, and [] one for all the rows
    is_sorted: bool  # whether the input is one piece, sorted by partition


class LateralJoinStage(Stage):
    """A lateral join. With `keeps_all` it is a left join, and keeps rows that emit nothing."""

    def __init__(
        self,
        function: BaseTableFunction,
        names: list[str],
        join_columns: JoinColumns,
        *,
        keeps_all: bool,
    ) -> None:
        self._function, self._names, self._join_columns, self._keeps_all = (
            function,
            names,
            join_columns,
            keeps_all,
        )
        how = "in Python" if isinstance(function, Udtf) else "vectorised"
        partitioned = f", an instance for each of {join_columns.partition_by}" * bool(
            join_columns.partition_by
        )
        self.title = (
            f"{'left' if keeps_all else 'inner'} join with {function.name}, {how}{partitioned}"
        )
        self.functions = (
            [function] if isinstance(function, Udtf) and join_columns.partition_by is None else []
        )

    def schema(self, given: pa.Schema) -> pa.Schema:
        if isinstance(self._function, BuiltIn):
            types = [
                self._function.dtype(
                    *(given.field(name).type for name in self._join_columns.args or ())
                )
            ]
        else:
            assert isinstance(self._function, Udtf)
            types = [field.type for field in self._function.fields]
        left = ((name, given.field(name).type) for name in self._join_columns.left)
        return pa.schema([*left, *zip(self._names, types, strict=True)])

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        batches = (b for p in pieces for b in (batches_of(p) if isinstance(p, pa.Table) else [p]))
        if isinstance(self._function, Udtf):
            yield from self._run_in_python(self._function, batches)
            return
        assert isinstance(self._function, BuiltIn)
        earlier_rows = 0
        for batch in batches:
            try:
                for emitted in self._function.emit(self._arguments(batch), pads=self._keeps_all):
                    yield self._join_rows(batch, emitted)
            except ComputeError as error:
                error.shift(earlier_rows)
                raise
            earlier_rows += len(batch)

    def _arguments(self, batch: pa.RecordBatch) -> list[pa.Array]:
        names = self._join_columns.args
        return [batch.to_struct_array()] if names is None else [batch[name] for name in names]

    def _run_in_python(self, function: Udtf, batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
        """Call a user's table function on each row, and end its partitions after the last."""
        join_columns, collector = self._join_columns, RowCollector(function, pads=self._keeps_all)
        # `samples` has one row of each partition, which supplies the keys for `end_partition`.
        samples, earlier_rows = [], 0

        def emit(batch: pa.RecordBatch, calls: PendingCalls) -> Iterator[Piece]:
            try:
                for emitted in collector.gather(calls.returned):
                    yield self._join_rows(batch, emitted, calls)
            except CallFailedError as error:
                call, (text, cause) = error.call, error.problem
                row = (
                    call if calls.rows is None else int(calls.rows[min(call, len(calls.rows) - 1)])
                )
                is_ending = (
                    calls.rows is not None and calls.is_ending[min(call, len(calls.rows) - 1)]
                )
                problem = f"{function.name} {text}" + "\n  in end_partition()" * bool(is_ending)
                raise ComputeError(problem, earlier_rows + row) from cause

        with contextlib.closing(
            Partitions(function, join_columns.keywords, join_columns.partition_by)
        ) as partitions:
            for batch in batches:
                calls, new_rows = partitions.calls(
                    batch, self._arguments(batch), is_sorted=join_columns.is_sorted
                )
                if len(new_rows) and function.has_end_partition and not join_columns.is_sorted:
                    samples.append(
                        pa.record_batch(
                            {n: take_rows(batch[n], new_rows) for n in batch.schema.names}
                        )
                    )
                yield from emit(batch, calls)
                earlier_rows += len(batch)
            if samples:
                table, earlier_rows = concat_pieces(samples), earlier_rows - partitions.count
                yield from emit(
                    as_one_batch(table),
                    partitions.endings(),
                )

    def _join_rows(
        self, batch: pa.RecordBatch, emitted: EmittedBatch, calls: PendingCalls | None = None
    ) -> pa.RecordBatch:
        """Put the input's columns beside the emitted rows.

        Beside the rows that `end_partition` emits, all but the partition's keys are null.
        """
        first, counts, own = emitted
        part, join_columns = slice(first, first + len(counts)), self._join_columns
        if calls is None or calls.rows is None:
            left = _repeat_rows([batch[name][part] for name in join_columns.left], counts)
        else:
            rows = np.repeat(calls.rows[part], counts)
            others = arrays.from_numbers(rows, ~np.repeat(calls.is_ending[part], counts))
            keys = join_columns.partition_by or ()
            left = [
                take_rows(batch[name], rows if name in keys else others)
                for name in join_columns.left
            ]
        return pa.RecordBatch.from_arrays([*left, *own], [*join_columns.left, *self._names])


def _repeat_rows(columns: list[pa.Array], counts: Any) -> list[pa.Array]:
    """Repeat each row of some columns as many times as `counts` says."""

    def is_plain(values: pa.Array) -> bool:
        is_word = dtypes.is_native(values.type) and values.type.bit_width in (32, 64)
        return is_word and not values.null_count

    def repeat(values: pa.Array) -> pa.Array:
        numbers = arrays.numbers(values, f"i{values.type.byte_width}")
        return arrays.from_numbers(ranges(counts, numbers)).view(values.type)

    rows = (
        None
        if all(map(is_plain, columns))
        else ranges(counts, np.arange(len(counts), dtype=np.int32))
    )
    return [repeat(values) if is_plain(values) else take_rows(values, rows) for values in columns]
