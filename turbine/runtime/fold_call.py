"""Running a plan that ends by folding rows into groups."""

import array
from collections.abc import Callable
from typing import TypeAlias

import pyarrow as pa

from turbine import profiling
from turbine.aggregates.native import calls
from turbine.codegen import cache
from turbine.functions.native.calls import Text
from turbine.ir.ops import Op
from turbine.planner.plan import FoldStage, Plan
from turbine.runtime import job as j
from turbine.runtime.direct import exported_jobs
from turbine.runtime.executor import Executor, timing
from turbine.runtime.group_state import GroupState
from turbine.runtime.inputs import columns_of
from turbine.runtime.kernel_call import DRIVER, CompiledKernel, Job, KernelCall, check

BatchFold: TypeAlias = Callable[[GroupState, pa.RecordBatch], None]


class FoldCall(CompiledKernel):
    def __init__(self, plan: Plan) -> None:
        *earlier, stage = plan.stages
        assert isinstance(stage, FoldStage)
        super().__init__(stage)
        self._earlier = Executor(Plan(tuple(earlier), ()))
        self._texts = stage.texts
        calls.provide(stage.routines)
        streams = [self._add_stream(0) for _ in range(1 + stage.slots + len(stage.texts))]
        self._addresses = slice(j.place_of(streams[0]) + j.ADDRESS, None, j.STREAM_WORDS)
        self.job[j.INPUTS] = self.job[j.OUTPUTS] = self.job[j.STREAMS]

    def __call__(self, state: GroupState, arrays_by_op: dict[Op, pa.Array], rows: int) -> None:
        """All that can fail for a row, and so raise `RowFailed`, comes before the state changes."""
        rows = self._earlier.run_in_place(arrays_by_op, rows)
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
        _alive = self._point_at(job, state, rows, [arrays_by_op[op] for op in self._texts])
        self._run(job, (0, rows))
        state.check()

    def _point_at(
        self, job: Job, state: GroupState, rows: int, columns: list[pa.Array]
    ) -> list[Text]:
        """Returns the descriptions of the text columns, which must outlive the job."""
        state.reserve(rows, columns)
        if not columns:
            job[self._addresses] = state.arguments
            return []
        texts = list(map(calls.text_of, columns))
        job[self._addresses] = state.arguments + array.array("q", [text.address for text in texts])
        return texts

    def for_batches(self, places: dict[Op, int], width: int) -> BatchFold:
        """The quickest function for batches that have their columns at these places."""
        checks = [
            call
            for call in self._earlier.calls
            if isinstance(call, KernelCall) and call.only_checks
        ]
        if len(checks) < len(self._earlier.calls) or profiling.current.get():
            return lambda state, batch: self(state, columns_of(places, batch), batch.num_rows)
        selection, (*check_jobs, fold_job) = exported_jobs([*checks, self], places, width)
        for check_job in check_jobs:
            check_job[j.CLOCK] = 0  # the fold that follows cannot pause either
        text_places = [places[op] for op in self._texts]
        run_batch = cache.routine(DRIVER, "run_batch", 1)

        def run(job: Job, batch: pa.RecordBatch) -> None:
            address = job.buffer_info()[0]
            batch._export_to_c(address + 8 * j.BATCH_IN)
            check(run_batch(address))

        def fold(state: GroupState, batch: pa.RecordBatch) -> None:
            if rows := batch.num_rows:
                used = batch if selection is None else batch.select(selection)
                for check_job in check_jobs:
                    run(check_job[:], used)
                texts = list(map(batch.column, text_places)) if text_places else []
                _alive = self._point_at(job := fold_job[:], state, rows, texts)
                run(job, used)
                state.check()

        return fold
