"""The fast path for a small batch whose plan is all kernels.

Making a pyarrow object costs more than computing a thousand rows does. So native code reads the
batch in place, or else as exported through Arrow's C data interface, and the result comes back
through that interface.
"""

import array
import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import pyarrow as pa

from turbine.ir.ops import Op
from turbine.ir.text import is_text
from turbine.native import Address, cpp_objects
from turbine.native.entry import MIN_ROWS_TO_RELEASE_GIL, as_builtin
from turbine.native.exchange import (
    BorrowedColumn,
    Loan,
    Pipeline,
    ResultArray,
    release_result,
    run_pipeline,
)
from turbine.native.interop import form_of
from turbine.native.job import TEXT_INPUT, Job
from turbine.runtime.kernel_call import CompiledKernel, KernelCall, rows_per_thread

_MAX_DIRECT_BYTES = 1 << 20  # larger results come from Arrow's pool, which reuses its pages
_BITS_PER_TEXT_ROW = 8 * 64  # a guess, for the size of a result
_MAX_UNUSED_COLUMNS = 4  # exporting more takes longer than selecting


def as_kernels(calls: Sequence[object]) -> Sequence[CompiledKernel] | None:
    """Return the calls of a plan if native code can run them all, and else None."""
    for call in calls:
        if not isinstance(call, CompiledKernel) or call.stage.filtered_by_arrow:
            return None
        if any(pa.types.is_dictionary(op.type) for _, op, _ in call.reads):
            return None
    return cast(Sequence[CompiledKernel], calls) or None


def most_direct_rows(kernels: Sequence[CompiledKernel]) -> int:
    """Return the size of batch up to which a pipeline's own allocations stay small."""
    types = [[write.array.type for write in kernel.stage.writes] for kernel in kernels]
    bits = max(
        sum(_BITS_PER_TEXT_ROW if is_text(t) else t.bit_width for t in each) for each in types
    )
    return 8 * _MAX_DIRECT_BYTES // bits if bits else 2**63


class Pipelines:
    """Makes pipelines of some kernels, for batches of `width` columns with inputs at `positions`.

    A *pipeline* is a native struct that lists the kernels' jobs, so that one call runs them all. It
    serves one call at a time, so each caller keeps a pool of idle ones.
    """

    def __init__(
        self,
        kernels: Sequence[CompiledKernel],
        outputs: Sequence[Op],
        positions: Mapping[Op, int],
        width: int,
    ) -> None:
        self._kernels, self._outputs = kernels, outputs
        read = [*(op for kernel in kernels for _, op, _ in kernel.reads), *outputs]
        used = list(dict.fromkeys(positions[op] for op in read if op in positions))
        # The columns to select before a batch is exported, if that pays.
        self._selection = used if width - len(used) > _MAX_UNUSED_COLUMNS else None
        places = {position: place for place, position in enumerate(self._selection or range(width))}
        self._columns = {op: places[at] for op, at in positions.items() if at in places}
        unused = places.keys() - used
        self._borrowed = [BorrowedColumn(-1 if at in unused else at) for at in places]
        # Only an exported column can be passed on to the result.
        self.can_borrow = positions.keys().isdisjoint(outputs)

    def export(self, batch: pa.RecordBatch, batch_in: Address) -> None:
        """Give a pipeline a batch that it cannot borrow."""
        (batch if self._selection is None else batch.select(self._selection))._export_to_c(batch_in)

    def new(self) -> tuple[Pipeline, list[Job]]:
        """Return a new pipeline and its jobs, each wired to the columns or outputs it reads."""
        jobs = [kernel.job.copy() for kernel in self._kernels]
        written: dict[Op, tuple[Job, ResultArray]] = {}
        for kernel, job in zip(self._kernels, jobs, strict=True):
            for index, op, buffer_index in kernel.reads:
                argument = job.arguments[index]
                if op in written:
                    _, source = written[op]
                    argument.source = source.data if buffer_index else source.validity
                    argument.column = -1
                else:
                    argument.column, argument.buffer = self._columns[op], buffer_index
                    argument.form = form_of(op.type) if argument.role == TEXT_INPUT else 0
            if not isinstance(kernel, KernelCall):
                continue
            for op, pair in kernel.writes.items():
                addresses = (job.arguments[index].address if index >= 0 else 0 for index in pair)
                written[op] = job, ResultArray(*addresses)
        results = []
        for op in self._outputs:
            if op in written:
                written[op][0].has_results = True
            results.append(
                written[op][1] if op in written else ResultArray(column=self._columns[op])
            )
        job_addresses, result_structs = (
            array.array("q", [job.address for job in jobs]),
            ResultArray.array(results),
        )
        pipeline = Pipeline(
            job_addresses.buffer_info()[0],
            len(jobs),
            ctypes.addressof(result_structs),
            len(results),
        )
        columns = BorrowedColumn.array(self._borrowed)
        children = (ctypes.c_int64 * len(columns))()
        pipeline.loan = Loan(
            batch_class=cpp_objects.batch_class(),
            columns=ctypes.addressof(columns),
            column_count=len(columns),
            children=ctypes.addressof(children),
        )
        pipeline._owners = jobs, job_addresses, result_structs, columns, children
        return pipeline, jobs


@functools.cache
def _runner(*, holds_gil: bool) -> Callable[..., int]:
    return run_pipeline.code.unchecked(holds_gil=holds_gil)


def direct_call(
    kernels: Sequence[CompiledKernel],
    outputs: Sequence[Op],
    positions: dict[Op, int],
    width: int,
    result: pa.Schema | pa.DataType,
    otherwise: Callable[[pa.RecordBatch], Any],
) -> Callable[[pa.RecordBatch], Any]:
    """Return a function for batches of `width` columns. Large or failing ones go to `otherwise`."""
    pipelines, returns_batch = (
        Pipelines(kernels, outputs, positions, width),
        isinstance(result, pa.Schema),
    )
    release = release_result.code.address
    holding_gil, releasing_gil = _runner(holds_gil=True), _runner(holds_gil=False)
    import_result = (pa.RecordBatch if returns_batch else pa.Array)._import_from_c
    cost = sum(kernel.stage.cost for kernel in kernels)
    most_rows = min(most_direct_rows(kernels), rows_per_thread(cost))
    idle: list[tuple[Any, ...]] = []  # a pool, which grows to the number of concurrent calls

    def new_pipeline() -> Pipeline:
        pipeline, _ = pipelines.new()
        pipeline.returns_batch, pipeline.release_result = returns_batch, release
        return pipeline

    def call_exported(batch: pa.RecordBatch) -> Any:
        rows = batch.num_rows
        if not 0 < rows <= most_rows:  # an empty slice of views comes back invalid from the import
            return otherwise(batch)
        try:
            ready = idle.pop()
        except IndexError:
            new = new_pipeline()
            ready = ctypes.byref(cast(Any, new)), new.batch_in.address, new.result_out.address
        pipeline, batch_in, result_out = ready
        pipelines.export(batch, batch_in)
        if holding_gil(pipeline) if rows < MIN_ROWS_TO_RELEASE_GIL else releasing_gil(pipeline):
            idle.append(ready)
            return otherwise(batch)  # the general route finishes the batch or explains the error
        answer = import_result(result_out, result)
        idle.append(ready)
        return answer

    if not pipelines.can_borrow:
        return call_exported
    return as_builtin(
        new_pipeline(),
        most_rows,
        import_result,
        result,
        if_declined=call_exported,
        if_failed=otherwise,
    )
