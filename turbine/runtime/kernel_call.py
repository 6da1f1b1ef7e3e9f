"""Calling a kernel stage: describing Arrow buffers to the driver, and wrapping what it wrote."""

import array
import ctypes
import functools
import sys
from collections.abc import Collection
from typing import TypeAlias

import pyarrow as pa

from turbine.arrow import arrays
from turbine.codegen import cache
from turbine.codegen.source import word_of
from turbine.dtypes import BOOL
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.loops import LastValue
from turbine.ir.ops import TRUE, Kind, Op
from turbine.planner.plan import KernelStage
from turbine.runtime import job as j
from turbine.runtime.threads import map_in_threads, ranges

Job: TypeAlias = "array.array[int]"

DRIVER = "turbine.runtime.driver"
ROWS_PER_THREAD = 1 << 18  # fewer do not repay waking one
_CACHE_BYTES = 12 << 20


class RowFailed(Exception):
    """Some row failed. Which one, and why, is worked out afterwards."""


def check(status: int) -> None:
    if status:
        raise RowFailed if status == j.ROW_FAILED else MemoryError


@functools.cache
def _clock_address() -> int:
    """The C library's count of seconds. Its name differs on Windows, so no code links to it."""
    clock = ctypes.CDLL("ucrtbase")._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return ctypes.cast(clock, ctypes.c_void_p).value or 0


def _only_inherits_nulls(valid: Op, steps: Collection[Op]) -> bool:
    """Whether a mask is sure to be all ones when no array that its kernel reads has a null."""

    def parts(op: Op) -> tuple[Op, ...]:
        return op.args[-2:] if op in steps and op.detail in (ops.AND, ops.OR, ops.SELECT) else ()

    holds: dict[Op, bool] = {}
    for op in postorder([valid], parts):
        known = [holds[part] for part in parts(op)] or [op is TRUE or op.kind is Kind.VALIDITY]
        holds[op] = any(known) if op.detail is ops.OR else all(known)
    return holds[valid]


class CompiledKernel:
    """A kernel and the job that describes its inputs, ready for any number of threads to run."""

    def __init__(self, stage: KernelStage) -> None:
        self.stage = stage
        self._run_rows = cache.routine(DRIVER, "run_rows", 3)
        self.job = array.array("q", bytes(8 * j.HEADER_WORDS))
        self.job[j.KERNEL] = cache.kernel_address(stage.source)
        self.reads: list[tuple[int, Op, int]] = []  # a place in the job, an array and its buffer
        for op in stage.inputs.values():
            if op.kind is Kind.LITERAL:
                self._add_stream(0, word_of(op))
            else:
                place = j.place_of(self._add_stream(op.type.bit_width))
                self.reads.append((place, op.array, 0 if op.kind is Kind.VALIDITY else 1))

    def _add_stream(self, bits: int, value: int = 0) -> int:
        self.job.extend([value, bits, *[0] * (j.STREAM_WORDS - 2)])
        self.job[j.STREAMS] += 1
        return self.job[j.STREAMS] - 1

    def _job_for(self, arrays_by_op: dict[Op, pa.Array], rows: int) -> tuple[Job, bool]:
        """A job that reads these arrays, and whether any has a null."""
        job, has_nulls = self.job[:], False
        for place, op, buffer_index in self.reads:
            values = arrays_by_op[op]
            if rows and (buffer_index or values.null_count):
                job[place + j.ADDRESS] = values.buffers()[buffer_index].address
                job[place + j.OFFSET] = values.offset
                has_nulls |= not buffer_index
        return job, has_nulls

    def _run(self, job: Job, rows: tuple[int, int], alive: list[object] | None = None) -> Job:
        """A thread that outlasts a Ctrl-C holds its buffers through `alive`, and stops at None."""
        job = job[:]
        try:
            while (status := self._run_rows(job.buffer_info()[0], *rows)) == j.PAUSED:
                if alive and None in alive:
                    return job
        except KeyboardInterrupt:
            (alive or []).append(None)
            raise
        check(status)
        return job


class KernelCall(CompiledKernel):
    """A kernel that writes arrays."""

    def __init__(self, stage: KernelStage) -> None:
        super().__init__(stage)
        job, add_stream = self.job, self._add_stream
        job[j.INPUTS] = job[j.STREAMS]
        has_loop = any(isinstance(op.detail, LastValue) for op in stage.steps)
        job[j.CLOCK] = _clock_address() if has_loop else 0
        self.writes = {  # the streams of each array's data and validity
            out: (add_stream(out.type.bit_width), -1 if valid is TRUE else add_stream(1))
            for out, _, valid in stage.writes
        }
        self.only_checks = not (stage.writes or stage.filters)
        steps = set(stage.steps)
        self._makes_nulls = {
            w.array for w in stage.writes if not _only_inherits_nulls(w.valid, steps)
        }
        job[j.OUTPUTS] = job[j.STREAMS]
        job[j.FAILED] = add_stream(1) if stage.checks else 0
        job[j.KEEP] = add_stream(1) if stage.filters else 0

    def __call__(self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int) -> int:
        """Add this stage's arrays, and return how many rows are left."""
        (job, has_nulls), stage = self._job_for(arrays_by_op, rows), self.stage
        buffers: dict[int, pa.Buffer] = {}

        def allocate(stream: int) -> None:
            size = j.buffer_size(rows, job[j.place_of(stream) + j.BITS])
            buffers[stream] = pa.allocate_buffer(size, resizable=stage.filters)
            job[j.place_of(stream) + j.ADDRESS] = buffers[stream].address

        for op, (data, validity) in self.writes.items():
            allocate(data)
            if validity >= 0 and (has_nulls or op in self._makes_nulls):
                allocate(validity)
        if stage.filtered_by_arrow:
            allocate(job[j.KEEP])

        job[j.IS_HUGE] = sum(map(len, buffers.values())) > _CACHE_BYTES
        parts = 1 if stage.filters else min(threads, rows // ROWS_PER_THREAD)
        if parts < 2:
            jobs = [self._run(job, (0, rows))]
        else:
            alive: list[object] = [dict(arrays_by_op), buffers]
            run = functools.partial(self._run, job, alive=alive)
            try:
                jobs = map_in_threads(run, ranges(rows, parts), parts)
            finally:
                alive.append(None)

        kept = sum(each[j.KEPT] for each in jobs)
        if stage.filtered_by_arrow:
            mask = pa.Array.from_buffers(BOOL, rows, [None, buffers.pop(job[j.KEEP])])
            for op in stage.filtered_by_arrow:
                arrays_by_op[op] = arrays.keep_rows(arrays_by_op[op], mask)
        if 4 * kept < rows:  # shrinking copies, so it is for results that are mostly unused space
            for stream, buffer in buffers.items():
                buffer.resize(
                    j.buffer_size(kept, job[j.place_of(stream) + j.BITS]), shrink_to_fit=True
                )
        for op, (data, validity) in self.writes.items():
            nulls = 0
            if validity in buffers:
                nulls = kept - sum(each[j.place_of(validity) + j.ONES] for each in jobs)
            bitmap = buffers[validity] if nulls else None
            arrays_by_op[op] = pa.Array.from_buffers(op.type, kept, [bitmap, buffers[data]], nulls)
        return kept
