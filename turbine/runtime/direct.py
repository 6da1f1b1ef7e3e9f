"""The short way to run a kernel on a small batch.

Making a pyarrow object costs more than computing a thousand rows does. So the batch goes out and
the result comes back through Arrow's C data interface, and the driver does all in between.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from turbine.codegen import cache
from turbine.ir.ops import Op
from turbine.runtime import job as j
from turbine.runtime.kernel_call import DRIVER, ROWS_PER_THREAD, CompiledKernel, Job, KernelCall

_MOST_DIRECT_BYTES = 1 << 20  # larger results come from Arrow's pool, which reuses its pages
_MOST_ROWS_UNDER_GIL = 1 << 12
_MOST_UNUSED_COLUMNS = 4  # exporting more takes longer than selecting


def exported_jobs(
    kernels: Sequence[CompiledKernel], positions: dict[Op, int], width: int
) -> tuple[list[int] | None, list[Job]]:
    """The columns to select before exporting a batch, if any, and each kernel's job for it."""
    used = list(dict.fromkeys(positions[op] for kernel in kernels for _, op, _ in kernel.reads))
    selects = width - len(used) > _MOST_UNUSED_COLUMNS
    jobs = [kernel.job[:] for kernel in kernels]
    for kernel, job in zip(kernels, jobs, strict=True):
        job[j.RUN_ROWS] = cache.routine_address(DRIVER, "run_rows")
        for place, op, buffer_index in kernel.reads:
            job[place + j.COLUMN] = used.index(positions[op]) if selects else positions[op]
            job[place + j.BUFFER] = buffer_index
    return used if selects else None, jobs


def direct_call(
    kernel: KernelCall,
    outputs: Sequence[Op],
    positions: dict[Op, int],
    width: int,
    result: pa.Schema | pa.DataType,
    otherwise: Callable[[pa.RecordBatch], Any],
) -> Callable[[pa.RecordBatch], Any]:
    """A function for batches of `width` columns. It leaves large or failing ones to `otherwise`."""
    selection, (template,) = exported_jobs([kernel], positions, width)
    template[j.RELEASE_RESULT] = cache.routine_address(DRIVER, "release_result")
    template[j.RESULTS], template[j.AS_BATCH] = len(outputs), isinstance(result, pa.Schema)
    template.extend(stream for op in outputs for stream in kernel.writes[op])

    run_batch = cache.routine_address(DRIVER, "run_batch")
    holding_gil = ctypes.PYFUNCTYPE(ctypes.c_int)(run_batch)
    releasing_gil = ctypes.CFUNCTYPE(ctypes.c_int)(run_batch)
    import_result = (pa.RecordBatch if template[j.AS_BATCH] else pa.Array)._import_from_c
    row_bits = sum(op.type.bit_width for op in kernel.writes)
    most_rows = min(8 * _MOST_DIRECT_BYTES // row_bits, ROWS_PER_THREAD)
    idle: list[tuple[Any, ...]] = []  # a job for each call that has been under way at once

    def new_job() -> tuple[Any, ...]:
        job = template[:]
        address = job.buffer_info()[0]
        pointer = ctypes.byref(ctypes.c_int64.from_buffer(job))
        return pointer, address + 8 * j.BATCH_IN, address + 8 * j.RESULT_OUT

    def call(batch: pa.RecordBatch) -> Any:
        rows = batch.num_rows
        if rows > most_rows:
            return otherwise(batch)
        try:
            job = idle.pop()
        except IndexError:
            job = new_job()
        pointer, batch_in, result_out = job
        (batch if selection is None else batch.select(selection))._export_to_c(batch_in)
        if holding_gil(pointer) if rows < _MOST_ROWS_UNDER_GIL else releasing_gil(pointer):
            return otherwise(batch)  # fails again, and says why
        answer = import_result(result_out, result)
        idle.append(job)
        return answer

    return call
