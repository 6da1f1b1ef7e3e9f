"""The hash join, which builds a table of its right input and probes it with its left."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import functions as fn
from turbine.arrow import arrays
from turbine.errors import ComputeError, ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.lookups.keys import KeyType
from turbine.native import join
from turbine.operators.base import Operator, OperatorState, PartitionKey
from turbine.operators.matching import PAIRS_AT_A_TIME, Matcher, Rows, compared_as_floats
from turbine.operators.matching import KeyColumns as KeyColumns
from turbine.operators.pieces import ROW, Piece, as_one_batch, concat_pieces, slices, take_rows
from turbine.planner.explain import ExplainStage
from turbine.runtime.program import Program

# A cross join is an inner one with no keys. A single join is a left one in which a second match is
# an error, as a scalar subquery needs.
JoinKind: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti", "single"]
KEEPS_LEFT, KEEPS_RIGHT = ("left", "full", "single"), ("right", "full")  # rows with no match

LEFT, RIGHT = 0, 1  # the ports
_PAIRS_KEPT = {
    **dict.fromkeys(("inner", "right"), join.INNER),
    **dict.fromkeys(("left", "full"), join.OUTER),
    "single": join.SINGLE,
    "semi": join.SEMI,
    "anti": join.ANTI,
}


class HashJoinOperator(Operator):
    """A join on equal keys and any further condition. It keeps the order of the left input.

    The right input must end before the left one begins. `outputs` are the columns of either input
    that the result has.
    """

    ports, holds_input = (RIGHT, LEFT), True

    def __init__(
        self,
        how: JoinKind,
        keys: Sequence[KeyColumns],
        condition: Node | None,
        outputs: tuple[Sequence[str], Sequence[str]],
    ) -> None:
        self._how, self._keys, self._outputs = how, keys, outputs
        self._condition = condition and Program(fn.if_null(Expr(condition), False))
        self.functions = self._condition.references.functions if self._condition else ()
        self.is_rowwise = how not in KEEPS_RIGHT
        self.partition_keys = [PartitionKey(key[:2], key.nulls_equal) for key in keys]
        self.ordering_inputs = 1 if self.is_rowwise else 2
        equalities = " and ".join(f"{key.left!r} = {key.right!r}" for key in keys)
        self.title = f"{how} join on {equalities}" if keys else f"{how} join of every pair"

    def carrying(self, names: Sequence[str]) -> Self:
        other, (left, right) = copy.copy(self), self._outputs
        other._outputs = [*left, *names[:1]], [*right, *names[1:]]
        return other

    def schema(self, *given: pa.Schema) -> pa.Schema:
        left, right = given
        for key in self._keys:
            types = {
                "left key": left.field(key.left).type,
                "right key": right.field(key.right).type,
            }
            try:
                KeyType.of("right key", types["right key"])
                if not key.nulls_equal:
                    Program(fn.equal(*map(fn.col, types))).output_schema(types)
            except ExpressionError as error:
                problem = str(error).partition("\n")[0]
                raise ExpressionError(f"in the {self.title}: {problem}") from None
        if self._condition:
            self._condition.output_schema(pa.schema([*left, *right]))
        fields = [
            (name, schema.field(name).type)
            for schema, names in zip(given, self._outputs, strict=True)
            for name in names
        ]
        return pa.schema(fields or [(ROW, pa.null())])

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        both = pa.schema([*given[LEFT], *given[RIGHT]])
        tests = self._condition.explain(both, stage) if self._condition else ""
        if stage != "plan" or self._how in KEEPS_RIGHT:
            return tests
        is_filter = self._how in ("semi", "anti") and not self._condition
        when = "" if is_filter else ", if the right input turns out to have unique keys"
        return f"a run may fuse the probe into the stages round it{when}\n{tests}"

    def _start(self) -> None:
        self._held: list[Piece] = []
        self._right: pa.RecordBatch | None = None  # all its rows, once it has ended
        self._matcher: Matcher | None = None
        # For each right row, if that matters. One more flag is for the row -1.
        self._is_matched: NDArray[np.bool_] | None = None

    def push(self, piece: Piece, port: int = LEFT) -> Iterator[Piece]:
        if port == RIGHT:
            self._held.append(piece)
            return
        for part in slices(piece, PAIRS_AT_A_TIME):
            batch = self._latest = as_one_batch(part)
            with self._numbering_rows(batch):
                yield from self._probe(batch)

    def finish(self, port: int = LEFT) -> Iterable[Piece]:
        if port == RIGHT:
            self._right, self._held = as_one_batch(concat_pieces(self._held)), []
            if self._how in KEEPS_RIGHT:
                self._is_matched = np.zeros(len(self._right) + 1, np.bool_)
        elif self._is_matched is not None:
            unmatched = np.flatnonzero(~self._is_matched[:-1]).astype(np.int32)
            return [self._pairs(self._latest, np.full_like(unmatched, join.NO_ROW), unmatched)]
        return ()

    def _probe(self, batch: pa.RecordBatch) -> Iterator[Piece]:
        assert self._right is not None
        as_floats = compared_as_floats(self._keys, batch.schema, self._right.schema)
        if self._matcher is None or self._matcher.as_floats != as_floats:
            self._matcher = Matcher(self._right, self._keys, as_floats)
        needs_all = self._how not in ("semi", "anti") or self._condition is not None
        for matches in self._matcher.matches(batch, needs_all=needs_all):
            kept = matches.kept(_PAIRS_KEPT[self._how], self._passing(batch, *matches.sides))
            if self._is_matched is not None:
                self._is_matched[kept.sides[RIGHT]] = True
            yield self._pairs(batch, *kept.sides)

    def _passing(self, batch: pa.RecordBatch, left: Rows, right: Rows) -> pa.Array | None:
        """Return the mask of the pairs of rows for which the condition holds, if there is one."""
        if not self._condition or not len(left):
            return None
        used = [each.name for each in self._condition.references.columns]
        of_left = [name for name in used if name in batch.schema.names]
        names = of_left, [name for name in used if name not in of_left]
        try:
            return self._condition(self._pairs(batch, left, right, names))
        except ComputeError as error:
            error.shift(int(left[error.row]) - error.row)
            raise

    def _pairs(
        self,
        batch: pa.RecordBatch,
        left: Rows,
        right: Rows,
        names: tuple[Sequence[str], Sequence[str]] | None = None,
    ) -> pa.RecordBatch:
        """Return the columns of some pairs of rows. The row -1 gives nulls."""
        assert self._right is not None
        columns: dict[str, pa.Array] = {}
        sides = zip((batch, self._right), (left, right), names or self._outputs, strict=True)
        for source, rows, wanted in sides:
            positions = arrays.from_numbers(rows, rows >= 0) if wanted else None
            columns |= {name: take_rows(source[name], positions) for name in wanted}
        return pa.record_batch(columns or {ROW: pa.nulls(len(left))})

    def snapshot(self) -> OperatorState:
        if self._right is None:
            return {"held": concat_pieces(self._held)} if self._held else {}
        state = {"built": pa.table(self._right)}
        if self._is_matched is not None:
            state["matched"] = pa.table({"matched": self._is_matched[:-1].copy()})
            if hasattr(self, "_latest"):
                state["left"] = pa.table(self._latest[:0])
        return state

    def restore(self, state: OperatorState) -> None:
        self._held = [state[name] for name in ("held", "built") if name in state]
        if "built" in state:
            self.finish(RIGHT)
        if "matched" in state:
            self._is_matched = np.append(state["matched"]["matched"].to_numpy(), False)
        if "left" in state:
            self._latest = as_one_batch(state["left"])

    def close(self) -> None:
        self._start()
        if self._condition:
            self._condition.close()
