"""Running a plan's stages over columns, in pieces and on threads where that pays."""

import contextlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from turbine import profiling
from turbine.arrow import arrays
from turbine.forking import cached_property
from turbine.ir.ops import Kind, Op
from turbine.planner.plan import InnerPlan, KernelStage, Plan, Stage, VectorStage
from turbine.profiling import Profile, StageProfile
from turbine.runtime.direct import as_kernels, direct_call
from turbine.runtime.kernel_call import KernelCall, RowFailed, rows_per_thread
from turbine.runtime.threads import map_in_threads, ranges
from turbine.runtime.vector_call import VectorCall

_MAX_ROWS_TIMES_STAGES = 1 << 22  # bounds the arrays that pass between stages


class Executor:
    """A plan with its kernels compiled."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.calls = [
            KernelCall(s) if isinstance(s, KernelStage) else _vector_call(s) for s in plan.stages
        ]
        kernels = [stage for stage in plan.stages if isinstance(stage, KernelStage)]
        self._filters = any(kernel.filters for kernel in kernels)
        self._is_fused = len(plan.stages) == len(kernels) <= 1
        self._shares_outputs = not any(kernel.writes_in_order for kernel in kernels)
        self.rows_per_thread = rows_per_thread(sum(stage.cost for stage in plan.stages))

    @cached_property
    def _fallback(self) -> "Executor | None":
        return self.plan.fallback and Executor(self.plan.fallback())

    def run(self, columns: dict[Op, pa.Array], rows: int, threads: int = 1) -> list[pa.Array]:
        """Return the plan's outputs, or raise `RowFailed`."""
        parts = min(threads, rows // self.rows_per_thread)
        if not self._is_fused:
            parts = max(parts, min(rows * len(self.calls) // _MAX_ROWS_TIMES_STAGES, rows >> 14))
        elif self._shares_outputs:
            parts = 1  # the kernel's threads can share one output
        if parts < 2:
            return self._run_stages(columns, rows, threads)

        def run_piece(piece: tuple[int, int]) -> list[pa.Array]:
            start, stop = piece
            sliced = {op: values.slice(start, stop - start) for op, values in columns.items()}
            return self._run_stages(sliced, stop - start, 1)

        pieces: Sequence[Sequence[pa.Array]] = map_in_threads(
            run_piece, ranges(rows, parts), threads
        )
        return [
            columns[op] if op.kind is Kind.COLUMN and not self._filters else arrays.join(column)
            for op, column in zip(self.plan.outputs, zip(*pieces, strict=True), strict=True)
        ]

    def _run_stages(self, columns: dict[Op, pa.Array], rows: int, threads: int) -> list[pa.Array]:
        try:
            self.run_in_place(arrays_by_op := dict(columns), rows, threads)
        except RowFailed:
            if self._fallback is None:
                raise
            return self._fallback._run_stages(columns, rows, threads)
        return [arrays_by_op[op] for op in self.plan.outputs]

    def run_in_place(self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int = 1) -> int:
        """Run the stages on `arrays_by_op`, which keeps the outputs. Return their row count."""
        profile = profiling.current.get()
        for call in self.calls:
            if profile is None:
                rows = call(arrays_by_op, rows, threads)
            else:
                with timing(profile, call.stage, rows) as stage:
                    rows = call(arrays_by_op, rows, threads)
                    stage.rows_out += rows
            for op in call.stage.last_use_of:
                del arrays_by_op[op]
        return rows


def _vector_call(stage: VectorStage) -> VectorCall:
    bodies = {body: _InnerCall(plan).run for body, plan in stage.bodies.items()}
    return VectorCall(stage, stage.inner and _InnerCall(stage.inner), bodies)


class _InnerCall:
    """Runs the plan inside a vector stage, in one native call where it can."""

    def __init__(self, inner: InnerPlan) -> None:
        self._executor, self._arrays = Executor(inner.plan), list(inner.columns)
        self._columns, outputs = list(inner.columns.values()), inner.plan.outputs
        self._types, self._names = [op.type for op in self._columns], [""] * len(self._columns)
        self._direct = None
        if kernels := as_kernels(self._executor.calls):
            positions = {column: place for place, column in enumerate(self._columns)}
            result = pa.schema([("", op.type) for op in outputs])
            self._direct = direct_call(
                kernels, outputs, positions, len(positions), result, _decline
            )

    def __call__(self, given: dict[Op, pa.Array], rows: int) -> list[pa.Array]:
        return self.run([given[op] for op in self._arrays], rows)

    def run(self, inputs: list[pa.Array], rows: int) -> list[pa.Array]:
        # Distinct values, and very long text, may have another encoding than the plan's.
        if self._direct and [each.type for each in inputs] == self._types:
            result = self._direct(pa.RecordBatch.from_arrays(inputs, self._names))
            if result is not None:
                return list(result.columns)
        return self._executor.run(dict(zip(self._columns, inputs, strict=True)), rows)


def _decline(batch: pa.RecordBatch) -> None:
    """Give no result, for a batch that the fast path cannot take."""


@contextlib.contextmanager
def timing(profile: Profile, stage: Stage, rows: int) -> Iterator[StageProfile]:
    with profile.timing(f"{stage.title} ({stage.summary})", id(stage)) as timed:
        timed.rows_in += rows
        yield timed
