"""Running a plan that ends by folding rows into groups."""

import array

import pyarrow as pa

from turbine.aggregates.native import calls
from turbine.ir.ops import Op
from turbine.planner.plan import FoldStage, Plan
from turbine.runtime import job as j
from turbine.runtime.executor import Executor
from turbine.runtime.group_state import GroupState
from turbine.runtime.kernel_call import CompiledKernel


class FoldCall(CompiledKernel):
    def __init__(self, plan: Plan, slots: int) -> None:
        *earlier, stage = plan.stages
        assert isinstance(stage, FoldStage)
        super().__init__(stage)
        self._earlier = Executor(Plan(tuple(earlier), ()))
        self._texts = stage.texts
        calls.provide(stage.routines)
        streams = [self._add_stream(0) for _ in range(1 + slots + len(stage.texts))]
        self._addresses = slice(j.place_of(streams[0]) + j.ADDRESS, None, j.STREAM_WORDS)
        self.job[j.INPUTS] = self.job[j.OUTPUTS] = self.job[j.STREAMS]

    def __call__(self, state: GroupState, arrays_by_op: dict[Op, pa.Array], rows: int) -> None:
        """All that can fail for a row, and so raise `RowFailed`, comes before the state changes."""
        rows = self._earlier.run_in_place(arrays_by_op, rows)
        if not rows:
            return
        job, _ = self._job_for(arrays_by_op, rows)
        texts = [calls.TextArray(arrays_by_op[op]) for op in self._texts]
        state.reserve(rows)
        job[self._addresses] = state.arguments + array.array("q", [text.address for text in texts])
        self._run(job, (0, rows))
        state.check()
