"""The operator that joins each row with the rows that a table function emits for it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.errors import ComputeError, TurbineError
from turbine.native.interop import ranges
from turbine.operators.base import Operator, OperatorState
from turbine.operators.partitions import Partitions, PendingCalls
from turbine.operators.pieces import Piece, as_one_batch, concat_pieces, take_piece, take_rows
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


class LateralJoinOperator(Operator):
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
        if isinstance(function, Udtf):
            self.colocate_by = join_columns.partition_by
            self.is_rowwise = join_columns.partition_by != []

    def schema(self, *given: pa.Schema) -> pa.Schema:
        if isinstance(self._function, BuiltIn):
            types = [
                self._function.dtype(
                    *(given[0].field(name).type for name in self._join_columns.args or ())
                )
            ]
        else:
            assert isinstance(self._function, Udtf)
            types = [field.type for field in self._function.fields]
        left = ((name, given[0].field(name).type) for name in self._join_columns.left)
        return pa.schema([*left, *zip(self._names, types, strict=True)])

    def _start(self) -> None:
        self._partitions: Partitions | None = None
        # One row of each partition, which supplies the keys for `end_partition`.
        self._samples: list[Piece] = []
        if isinstance(self._function, Udtf):
            _, _, keywords, partition_by, _ = self._join_columns
            self._partitions = Partitions(self._function, keywords, partition_by)
            self._collector = RowCollector(self._function, pads=self._keeps_all)

    def push(self, piece: Piece, port: int = 0) -> Iterator[Piece]:
        for batch in batches_of(piece) if isinstance(piece, pa.Table) else [piece]:
            with self._numbering_rows(batch):
                if isinstance(self._function, BuiltIn):
                    emitted = self._function.emit(self._arguments(batch), pads=self._keeps_all)
                    yield from (self._join_rows(batch, each) for each in emitted)
                else:
                    yield from self._call_in_python(batch)

    def _arguments(self, batch: pa.RecordBatch) -> list[pa.Array]:
        names = self._join_columns.args
        return [batch.to_struct_array()] if names is None else [batch[name] for name in names]

    def _call_in_python(self, batch: pa.RecordBatch) -> Iterator[Piece]:
        assert self._partitions is not None and isinstance(self._function, Udtf)
        is_sorted = self._join_columns.is_sorted
        calls, new_rows = self._partitions.calls(batch, self._arguments(batch), is_sorted=is_sorted)
        if len(new_rows) and self._function.has_end_partition and not is_sorted:
            self._samples.append(take_piece(batch, new_rows))
        return self._emit(batch, calls)

    def _emit(self, batch: pa.RecordBatch, calls: PendingCalls) -> Iterator[Piece]:
        try:
            for emitted in self._collector.gather(calls.returned):
                yield self._join_rows(batch, emitted, calls)
        except CallFailedError as error:
            row, (text, cause) = error.call, error.problem
            if calls.rows is not None:
                call = min(error.call, len(calls.rows) - 1)
                row = int(calls.rows[call])
                text += "\n  in end_partition()" * bool(calls.is_ending[call])
            raise ComputeError(f"{self._function.name} {text}", row) from cause

    def finish(self, port: int = 0) -> Iterator[Piece]:
        if self._partitions and self._samples:
            samples = as_one_batch(concat_pieces(self._samples))
            self._earlier_rows -= self._partitions.count
            with self._numbering_rows(samples):
                yield from self._emit(samples, self._partitions.endings())

    def snapshot(self) -> OperatorState:
        if self._partitions and (self._join_columns.partition_by is not None or self._samples):
            raise TurbineError(
                f"the state of {self._function.name} is in Python objects, so it cannot be saved"
            )
        return {}

    def close(self) -> None:
        if self._partitions:
            self._partitions.close()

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
