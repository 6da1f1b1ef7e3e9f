"""Calling a kernel stage: describing Arrow buffers to the driver, and wrapping what it wrote."""

import array
import ctypes
import functools
import sys
from collections.abc import Collection, Sequence

import pyarrow as pa

from turbine.arrow import arrays
from turbine.codegen.kernels import load_kernel
from turbine.codegen.source import word_of
from turbine.dtypes import BOOL, DType
from turbine.graph import postorder
from turbine.ir import ops, text
from turbine.ir.loops import LastValue
from turbine.ir.ops import TRUE, Kind, Op
from turbine.native.driver import run_rows
from turbine.native.interop import describe, form_of
from turbine.native.job import (
    CONSTANT,
    PAUSED,
    ROW_FAILED,
    SCRATCH,
    TEXT_INPUT,
    TEXT_OUTPUT,
    TOO_MUCH_TEXT,
    VALUES,
    Argument,
    Job,
    buffer_size,
    new_job,
)
from turbine.native.text.columns import CHUNK, WIDE
from turbine.planner.plan import KernelStage, Pieces, Temporary
from turbine.runtime.text_output import TextAllocator
from turbine.runtime.threads import map_in_threads, ranges

ROWS_PER_THREAD = 1 << 18  # this many rows are worth waking a thread for, however cheap
_WORK_PER_THREAD = 400_000  # the nanoseconds of work that repay waking and joining a thread
_CACHE_BYTES = 12 << 20  # larger outputs are written with stores that bypass the CPU's cache


class RowFailed(Exception):
    """A kernel found that some row failed. `Diagnosis` works out which one, and why."""


class _TooMuchText(Exception):
    """An output has more bytes than offsets of 32 bits can reach."""


def rows_per_thread(cost: int) -> int:
    """Return the fewest rows that are worth a thread, if each takes `cost` nanoseconds."""
    return max(1 << 12, min(_WORK_PER_THREAD // max(cost, 1), ROWS_PER_THREAD))


def check(status: int) -> None:
    """Raise the exception for a status of the driver, unless it is OK."""
    if status:
        raise {ROW_FAILED: RowFailed, TOO_MUCH_TEXT: _TooMuchText}.get(status, MemoryError)


@functools.cache
def _clock_address() -> int:
    """Return the address of the C library's `time`. Its name differs on Windows."""
    clock = ctypes.CDLL("ucrtbase")._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return ctypes.cast(clock, ctypes.c_void_p).value or 0


def _only_inherits_nulls(valid: Op, steps: Collection[Op]) -> bool:
    """Return whether a mask must be all ones when no array that its kernel reads has a null."""

    def parts(op: Op) -> tuple[Op, ...]:
        if op not in steps:
            return ()
        if op.detail in (ops.VALID_AND, ops.VALID_OR):
            return op.args[::2]
        return op.args[-2:] if op.detail in (ops.AND, ops.OR, ops.SELECT) else ()

    holds: dict[Op, bool] = {}
    for op in postorder([valid], parts):
        known = [holds[part] for part in parts(op)] or [op is TRUE or op.kind is Kind.VALIDITY]
        holds[op] = any(known) if op.detail is ops.OR else all(known)
    return holds[valid]


class CompiledKernel:
    """A kernel's machine code and its *job*, the native struct that describes its arguments.

    Each run works on a copy of the job, so any number of threads can run the kernel at once.
    """

    def __init__(self, stage: KernelStage, outputs: Sequence[Argument] = ()) -> None:
        self.stage = stage
        inputs = stage.inputs.values()
        self.job = new_job([*map(_argument_for, inputs), *outputs])
        self._kernels = {source: load_kernel(source) for source in stage.sources}
        if isinstance(stage.code, Pieces):
            self._list_pieces(stage.code)
        else:
            self.job.kernel, self.job.block_rows = (
                self._kernels[stage.code].address,
                stage.code.width,
            )
        self.job.has_buffers = any(a.role in (SCRATCH, TEXT_OUTPUT) for a in self.job.arguments)
        self.job.inputs_end = self.job.outputs_end = len(inputs)
        # For each input that is not a constant: its argument, its array, and which buffer of that.
        self.reads = [
            (index, op.array, 0 if op.kind is Kind.VALIDITY else 1)
            for index, op in enumerate(inputs)
            if op.kind is not Kind.LITERAL
        ]
        self._reads_text = {index for index, op in enumerate(inputs) if text.is_text(op.type)}

    def _list_pieces(self, pieces: Pieces) -> None:
        """Give the job the `PieceCall`s of a large stage."""
        positions = {name: position for position, name in enumerate(pieces.argument_names)}
        zero, temporaries, words = len(positions), len(positions) + 1, list[int]()
        for source, arguments in pieces.calls:
            words += self._kernels[source].address, CHUNK // source.width, len(arguments)
            for each in arguments:
                if isinstance(each, Temporary):
                    words += temporaries, each.offset
                else:
                    words += (zero, word_of(each)) if isinstance(each, Op) else (positions[each], 0)
        self._pieces = array.array("q", [*words, 0])
        self.job.pieces, _ = self._pieces.buffer_info()
        self.job.most_piece_arguments = max((len(p.arguments) for p in pieces.calls), default=0)
        self.job.temporary_bytes = pieces.temporary_bytes

    def _job_for(self, arrays_by_op: dict[Op, pa.Array], rows: int) -> tuple[Job, bool]:
        """Return a job that reads these arrays, and whether any of them has a null."""
        job, has_nulls = self.job.copy(), False
        arguments = job.arguments
        for index, op, buffer_index in self.reads:
            values = arrays_by_op[op]
            if index in self._reads_text:
                column = describe(values)
                arguments[index].data, job._owners = column.address, (column, job._owners)
                has_nulls |= bool(column.validity)
            elif rows and (buffer_index or values.null_count):
                argument = arguments[index]
                argument.data = values.buffers()[buffer_index].address
                argument.offset = values.offset
                has_nulls |= not buffer_index
        return job, has_nulls

    def _run(self, job: Job, rows: tuple[int, int], alive: list[object] | None = None) -> Job:
        """Run a job on a range of rows.

        A thread can outlast a Ctrl-C. It keeps its buffers through `alive`, and stops once a None
        is added to that list.
        """
        try:
            while (status := run_rows(job, *rows)) == PAUSED:
                if alive and None in alive:
                    return job
        except KeyboardInterrupt:
            (alive or []).append(None)
            raise
        check(status)
        return job


def _argument_for(op: Op) -> Argument:
    if op is text.SCRATCH:
        return Argument(SCRATCH)
    if op.kind is Kind.LITERAL:
        return Argument(CONSTANT, data=word_of(op))
    return Argument(TEXT_INPUT) if text.is_text(op.type) else Argument(VALUES, op.type.bit_width)


def _argument_for_output(dtype: DType) -> Argument:
    if text.is_text(dtype):
        return Argument(TEXT_OUTPUT, 64 if form_of(dtype) == WIDE else 32)
    return Argument(VALUES, dtype.bit_width)


class KernelCall(CompiledKernel):
    """A kernel that writes arrays."""

    def __init__(self, stage: KernelStage) -> None:
        outputs: list[Argument] = []

        def add_output(dtype: DType) -> int:
            outputs.append(_argument_for_output(dtype))
            return len(stage.inputs) + len(outputs) - 1

        self.writes = {  # the arguments for each array's data and validity
            out: (add_output(out.type), -1 if valid is TRUE else add_output(BOOL))
            for out, _, valid in stage.writes
        }
        outputs_end = len(stage.inputs) + len(outputs)
        failed = add_output(BOOL) if stage.checks else 0
        keep = add_output(BOOL) if stage.filters else 0
        super().__init__(stage, outputs)
        self.job.outputs_end, self.job.failed, self.job.keep = outputs_end, failed, keep
        if any(isinstance(op.detail, LastValue) for op in stage.steps):
            self.job.clock = _clock_address()
        steps = set(stage.steps)
        self._makes_nulls = {
            w.array for w in stage.writes if not _only_inherits_nulls(w.valid, steps)
        }
        self._texts = {
            w.array: TextAllocator(w, steps, stage.filters)
            for w in stage.writes
            if text.is_text(w.array.type)
        }
        self._rows_per_thread = 0 if stage.writes_in_order else rows_per_thread(stage.cost)

    def __call__(self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int) -> int:
        """Add this stage's arrays to `arrays_by_op`, and return how many rows are left."""
        if self.stage.only_checks_nulls and not any(
            arrays_by_op[op].null_count for _, op, _ in self.reads if op.kind is not Kind.COLUMN
        ):
            return rows
        try:
            return self._write(arrays_by_op, rows, threads, offset_bits=32)
        except _TooMuchText:
            return self._write(arrays_by_op, rows, threads, offset_bits=64)

    def _write(
        self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int, offset_bits: int
    ) -> int:
        """Allocate the outputs, run the kernel and wrap them as arrays. Return the rows kept."""
        (job, has_nulls), stage = self._job_for(arrays_by_op, rows), self.stage
        arguments = job.arguments
        buffers: dict[int, pa.Buffer] = {}

        def allocate(index: int) -> None:
            output = arguments[index]
            size = buffer_size(rows, output.bits)
            buffers[index] = pa.allocate_buffer(size, resizable=stage.filters)
            output.data = buffers[index].address

        texts = {}
        for op, (data, validity) in self.writes.items():
            if op in self._texts:
                arguments[data].bits = max(arguments[data].bits, offset_bits)
                texts[op] = self._texts[op].start(arguments[data], arrays_by_op, rows)
            allocate(data)
            if validity >= 0 and (has_nulls or op in self._makes_nulls):
                allocate(validity)
        if stage.filtered_by_arrow:
            allocate(job.keep)

        job.bypasses_cache = sum(map(len, buffers.values())) > _CACHE_BYTES
        parts = self._rows_per_thread and min(threads, rows // self._rows_per_thread)
        if parts < 2:
            jobs = [self._run(job, (0, rows))]
        else:
            alive: list[object] = [dict(arrays_by_op), buffers, job, self]
            try:
                jobs = map_in_threads(
                    lambda part: self._run(job.copy(), part, alive), ranges(rows, parts), parts
                )
            finally:
                alive.append(None)

        kept = sum(each.rows_kept for each in jobs)
        if stage.filtered_by_arrow:
            mask = pa.Array.from_buffers(BOOL, rows, [None, buffers.pop(job.keep)])
            for op in stage.filtered_by_arrow:
                arrays_by_op[op] = arrays.keep_rows(arrays_by_op[op], mask)
        if 4 * kept < rows:  # shrinking copies, so it is for results that are mostly unused space
            for index, buffer in buffers.items():
                buffer.resize(buffer_size(kept, arguments[index].bits), shrink_to_fit=True)
        for op, (data, validity) in self.writes.items():
            nulls = 0
            if validity in buffers:
                nulls = kept - sum(each.arguments[validity].ones for each in jobs)
            bitmap = buffers[validity] if nulls else None
            dtype, parts_of_array = op.type, [bitmap, buffers[data]]
            if op in texts:
                parts_of_array.append(texts[op].finish())
                dtype = arrays.wide_type(dtype) if offset_bits == 64 else dtype
            arrays_by_op[op] = pa.Array.from_buffers(dtype, kept, parts_of_array, nulls)
        return kept
