"""Running a vector stage, on distinct values where that pays."""

from collections.abc import Callable, Mapping

import pyarrow as pa
from pyarrow import types as pat

from turbine.arrow import encodings
from turbine.ir import ops
from turbine.ir.bodies import Body, is_repeatable
from turbine.ir.ops import Kind, Op
from turbine.native.interop import is_flat_text
from turbine.planner.plan import VectorStage, is_worth_a_memo
from turbine.runtime.memo import Memoized

Run = Callable[[dict[Op, pa.Array], int], list[pa.Array]]
Bodies = Mapping[Body, Callable[[list[pa.Array], int], list[pa.Array]]]


class VectorCall:
    """A vector stage. `inner` runs its inner plan, if it has one, and `bodies` its lambdas."""

    def __init__(self, stage: VectorStage, inner: Run | None, bodies: Bodies) -> None:
        self.stage = stage
        self._steps = steps = _Steps(stage, inner, bodies)
        wants_memo = is_worth_a_memo(stage.cost, len(stage.writes)) and is_repeatable(stage.steps)
        self._on_text = Memoized(steps.from_source, stage.cost) if wants_memo else steps.from_source

    def __call__(self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int) -> int:
        """Add this stage's arrays, and return how many rows are left."""
        if not rows:  # an empty array may have no offsets, and Arrow's calls would read them
            arrays_by_op.update({op: pa.nulls(0, each.type) for op, each in arrays_by_op.items()})
        source = self.stage.source
        values = None if source is None else arrays_by_op[source]
        if values is None:
            results = self._steps.from_arrays(arrays_by_op, rows)
        elif pat.is_dictionary(values.type) and len(values.dictionary) <= len(values):
            entries = self._from_source(values.dictionary)
            results = [encodings.take(each, values.indices) for each in entries]
        else:
            results = self._from_source(values)
        arrays_by_op.update(zip(self.stage.writes, results, strict=True))
        return rows

    def as_plain_call(
        self, places: Mapping[Op, int]
    ) -> Callable[[pa.RecordBatch], pa.Array] | None:
        """Return the stage as a function of a batch, if it is one call and has no memo.

        `places` says where each column is in the batch.
        """
        op, *others = self.stage.steps
        source = self.stage.source
        if others or self.stage.inner or (source and pat.is_dictionary(source.type)):
            return None
        if source and is_flat_text(source.type) and isinstance(self._on_text, Memoized):
            return None
        if any(arg.kind is not Kind.LITERAL and arg not in places for arg in op.args):
            return None
        call, options = op.detail.call, self._steps.options[op]
        columns = [(number, places[arg]) for number, arg in enumerate(op.args) if arg in places]
        template = [*(None if arg in places else ops.scalar(arg) for arg in op.args), *options]
        if [number for number, _ in columns] == [0]:  # the usual case, in fewer steps
            first, constants = columns[0][1], template[1:]
            return lambda batch: call(batch.column(first), *constants)

        def run(batch: pa.RecordBatch) -> pa.Array:
            args = template.copy()
            for number, position in columns:
                args[number] = batch.column(position)
            return call(*args)

        return run

    def _from_source(self, values: pa.Array) -> list[pa.Array]:
        return (
            self._on_text(values) if is_flat_text(values.type) else self._steps.from_source(values)
        )


class _Steps:
    """Computes a vector stage's outputs, by its inner plan or else by one call for each step."""

    def __init__(self, stage: VectorStage, inner: Run | None, bodies: Bodies) -> None:
        self._stage, self._inner = stage, inner
        self.options = {
            op: [bodies.get(each) if isinstance(each, Body) else each for each in op.options]
            for op in stage.steps
        }
        self._scalars = {
            arg: ops.scalar(arg)
            for op in stage.steps
            for arg in op.args
            if arg.kind is Kind.LITERAL
        }

    def from_arrays(self, given: dict[Op, pa.Array], rows: int) -> list[pa.Array]:
        if self._inner:
            return self._inner(given, rows)
        known = self._scalars | given
        for op in self._stage.steps:
            known[op] = op.detail.call(*map(known.__getitem__, op.args), *self.options[op])
        return list(map(known.__getitem__, self._stage.writes))

    def from_source(self, values: pa.Array) -> list[pa.Array]:
        assert self._stage.source is not None
        return self.from_arrays({self._stage.source: values}, len(values))
