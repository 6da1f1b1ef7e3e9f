"""Running a plan that ends by folding rows into groups."""

import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from turbine import profiling
from turbine.aggregates import texts
from turbine.forking import cached_property
from turbine.ir.ops import Op
from turbine.native import Address
from turbine.native.exchange import NEEDS_EXPORT, Loan, Pipeline, run_pipeline
from turbine.native.job import OUT_OF_MEMORY, Job
from turbine.planner.plan import FoldStage, Plan
from turbine.runtime.direct import Pipelines, as_kernels, most_direct_rows
from turbine.runtime.executor import Executor, timing
from turbine.runtime.group_state import GroupState
from turbine.runtime.inputs import columns_of
from turbine.runtime.kernel_call import CompiledKernel, RowFailed

BatchFold: TypeAlias = Callable[[GroupState, pa.RecordBatch], None]


class FoldCall(CompiledKernel):
    """A compiled plan whose last stage is a fold kernel, to be called on any state of its types."""

    def __init__(self, plan: Plan, *, creates_groups: bool = True) -> None:
        *earlier, stage = plan.stages
        assert isinstance(stage, FoldStage)
        super().__init__(stage)
        self._plan, self._makes_text = plan, stage.makes_text
        self._earlier = Executor(Plan(tuple(earlier), ()))
        self._texts, self._creates_groups = stage.texts, creates_groups
        self.job.extra_count = 1 + stage.slots + len(stage.texts)

    @cached_property
    def _fallback(self) -> "FoldCall | None":
        plan = self._plan.fallback
        return plan and FoldCall(plan(), creates_groups=self._creates_groups)

    def __call__(self, state: GroupState, arrays_by_op: dict[Op, pa.Array], rows: int) -> None:
        """Fold some rows. If one fails, `RowFailed` is raised before the state has changed."""
        columns, all_rows = arrays_by_op, rows
        try:
            rows = self._earlier.run_in_place(arrays_by_op := dict(columns), rows)
        except RowFailed:
            if self._fallback is None:
                raise
            self._fallback(state, columns, all_rows)
            return
        if not rows:
            return
        if (profile := profiling.current.get()) is None:
            self._fold(state, arrays_by_op, rows)
            return
        with timing(profile, self.stage, rows) as stage:
            self._fold(state, arrays_by_op, rows)
            stage.rows_out = state.groups

    def _fold(self, state: GroupState, arrays_by_op: dict[Op, pa.Array], rows: int) -> None:
        job, _ = self._job_for(arrays_by_op, rows)
        columns, sources = [arrays_by_op[op] for op in self._texts], []
        if self._makes_text:
            sources = [arrays_by_op[op] for index, op, _ in self.reads if index in self._reads_text]
        _alive = self._point_at(job, state, rows, columns, sources)
        try:
            self._run(job, (0, rows))
        except MemoryError:
            state.mark_incomplete()
        state.check()

    def _point_at(
        self,
        job: Job,
        state: GroupState,
        rows: int,
        columns: list[pa.Array],
        sources: Sequence[Any],
    ) -> object:
        """Point a job at the state and the text columns. Return what must outlive the job.

        `sources` are the arrays, or the batch, from which the kernel computes any other text.
        """
        if self._creates_groups:
            state.reserve(rows, [*columns, *sources] if sources else columns)
            words = state.arguments
        else:
            words = state.arguments[:1]  # a look-up takes only the table
        described = None
        if columns:
            described = list(map(texts.describe, columns))
            words = words + array.array("q", [text.address for text in described])
        job.extra_words = words.buffer_info()[0]
        return words, described

    def for_batches(self, positions: dict[Op, int], width: int) -> BatchFold:
        """Return the fastest way to fold batches of `width` columns, with inputs at `positions`."""

        def general(state: GroupState, batch: pa.RecordBatch) -> None:
            self(state, columns_of(positions, batch), batch.num_rows)

        kernels = as_kernels([*self._earlier.calls, self])
        is_filtered = any(call.stage.filters for call in kernels or ())
        # The fast path needs each text that the steps read to be an unfiltered column of the batch.
        texts_are_columns = all(op in positions and not is_filtered for op in self._texts)
        if kernels is None or not texts_are_columns or profiling.current.get():
            return general
        pipelines, most_rows = Pipelines(kernels, (), positions, width), most_direct_rows(kernels)
        run, text_positions = run_pipeline.releasing_gil, [positions[op] for op in self._texts]
        idle: list[tuple[Pipeline, Job, Loan, Address]] = []

        def new_pipeline() -> tuple[Pipeline, Job, Loan, Address]:
            pipeline, jobs = pipelines.new()
            for job in jobs:
                job.clock = 0  # no job may pause, because the fold at the end cannot
            return pipeline, jobs[-1], pipeline.loan, pipeline.batch_in.address

        def fold(state: GroupState, batch: pa.RecordBatch) -> None:
            rows = batch.num_rows
            if not 0 < rows <= most_rows:
                return general(state, batch) if rows else None
            try:
                ready = idle.pop()
            except IndexError:
                ready = new_pipeline()
            pipeline, job, loan, batch_in = ready
            columns = list(map(batch.column, text_positions)) if text_positions else []
            _alive = self._point_at(job, state, rows, columns, [batch] if self._makes_text else ())
            folds, loan.batch = state.folds, id(batch)
            if not pipelines.can_borrow or (status := run(pipeline)) == NEEDS_EXPORT:
                pipelines.export(batch, batch_in)
                status = run(pipeline)
            idle.append(ready)
            if status == OUT_OF_MEMORY and state.folds != folds:
                state.mark_incomplete()
            elif status:  # the state is unchanged, and the general route deals with the cause
                general(state, batch)
            return state.check()

        return fold
