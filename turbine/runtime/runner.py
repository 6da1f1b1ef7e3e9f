"""Running a compiled projection on batches and tables whose column types are known."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from turbine import profiling
from turbine.arrow import arrays
from turbine.dtypes import BINARY, JSON, STR, DType
from turbine.forking import cached_property
from turbine.ir.ops import Op
from turbine.planner.projection import Projection
from turbine.runtime.diagnosis import Diagnosis
from turbine.runtime.direct import as_kernels, direct_call
from turbine.runtime.executor import Executor
from turbine.runtime.inputs import batches_of, columns_of, numbering_rows
from turbine.runtime.kernel_call import CompiledKernel, RowFailed
from turbine.runtime.threads import map_in_threads
from turbine.runtime.vector_call import VectorCall

_SMALL_CHUNK = 1 << 15  # rows; on smaller ones, threads would only queue for the GIL


class Runner:
    """Runs one projection. It returns batches and tables, or arrays for one unnamed output."""

    def __init__(self, projection: Projection, is_single_output: bool) -> None:
        self.projection = projection
        self._names = None if is_single_output else list(projection.outputs)
        self.schema = pa.schema(list(zip(projection.outputs, projection.types, strict=True)))

    @cached_property
    def _executor(self) -> Executor:
        return Executor(self.projection.plan)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.projection)

    @cached_property
    def _kernels(self) -> Sequence[CompiledKernel] | None:
        """The plan's kernels if the native fast path can run it, and otherwise None.

        The plan must have no other stage, and its outputs must need no cast. A result that is a
        batch may also have input columns that pass through, though each only once.
        """
        kernels, outputs = as_kernels(self._executor.calls), self.projection.plan.outputs
        written = {write.array for kernel in kernels or () for write in kernel.stage.writes}
        passed = [op.detail for op in outputs if op not in written]
        stored = (STR if dtype == JSON else dtype for dtype in self.projection.types)
        is_ready = all(op.type == dtype for op, dtype in zip(outputs, stored, strict=True))
        can_pass = len(set(passed)) == len(passed) and (self._names or not passed)
        return kernels if is_ready and can_pass else None

    def for_batches(self, positions: list[int], width: int) -> Callable[[pa.RecordBatch], Any]:
        """Return the fastest function for batches that have their columns at these positions."""
        columns = [*self.projection.columns, *self.projection.calls.columns]
        places = dict(zip(columns, positions, strict=True))
        general = functools.partial(self._run_batch, places)
        if profiling.current.get():
            return general
        if self._kernels is None:
            return self._single_vector_call(places, general) or general
        result = self.schema if self._names else self.schema.types[0]
        outputs = self.projection.plan.outputs
        return direct_call(self._kernels, outputs, places, width, result, general)

    def _single_vector_call(
        self, places: dict[Op, int], general: Callable[[pa.RecordBatch], Any]
    ) -> Callable[[pa.RecordBatch], Any] | None:
        """Return a function that skips the executor, if the plan is one plain call on columns."""
        calls, (dtype, *_) = self._executor.calls, self.projection.types
        if self._names or len(calls) != 1 or not isinstance(calls[0], VectorCall):
            return None
        if (call := calls[0].as_plain_call(places)) is None:
            return None
        most_rows = self._executor.rows_per_thread

        def run(batch: pa.RecordBatch) -> Any:
            is_small = 0 < batch.num_rows < most_rows
            return _in_declared_type(call(batch), dtype) if is_small else general(batch)

        return run

    @cached_property
    def _for_chunks(self) -> Callable[[pa.RecordBatch], Any]:
        """The function for the batches of a table that has only the columns that are read."""
        width = len(self.projection.columns)
        return Runner.for_batches(self, list(range(width)), width)

    def _run_batch(self, places: dict[Op, int], batch: pa.RecordBatch) -> Any:
        try:
            results = self._compute(places, batch, pa.cpu_count())
        except RowFailed:
            self._diagnosis.raise_first(places, [batch])
        return pa.RecordBatch.from_arrays(results, self._names) if self._names else results[0]

    def run_table(self, positions: list[int], table: pa.Table) -> Any:
        batches = batches_of(table.select(positions))
        is_small = table.num_rows < _SMALL_CHUNK * len(batches)
        if self._kernels and is_small and not profiling.current.get():
            results = list(numbering_rows(self._for_chunks, batches))
            return pa.Table.from_batches(results) if self._names else pa.chunked_array(results)
        places = {op: index for index, op in enumerate(self.projection.columns)}
        threads = min(pa.cpu_count(), table.num_rows // self._executor.rows_per_thread)
        # Threads take whole batches, unless one batch is too large a share for that.
        shares_batches = threads > 1 and max(map(len, batches)) * threads > table.num_rows
        across, within = (1, threads) if shares_batches else (threads, 1)
        try:
            chunks = map_in_threads(
                lambda batch: self._compute(places, batch, within), batches, across
            )
        except RowFailed:
            self._diagnosis.raise_first(places, batches)
        columns = [pa.chunked_array(arrays.same_type(parts)) for parts in zip(*chunks, strict=True)]
        return pa.Table.from_arrays(columns, self._names) if self._names else columns[0]

    def _compute(
        self, places: dict[Op, int], batch: pa.RecordBatch, threads: int
    ) -> list[pa.Array]:
        results = self._executor.run(columns_of(places, batch), batch.num_rows, threads)
        return list(map(_in_declared_type, results, self.projection.types))


def _in_declared_type(values: pa.Array, dtype: DType) -> pa.Array:
    """Cast an output to its declared type. Text too long for 32-bit offsets stays wide."""
    if values.type == dtype or (
        values.type == arrays.wide_type(dtype) and dtype not in (STR, BINARY)
    ):
        return values
    return arrays.narrow(values) if dtype in (STR, BINARY) else values.cast(dtype)
