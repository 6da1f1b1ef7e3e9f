"""The hash join, which builds a table of its right input and probes it with its left."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.errors import ComputeError, ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.native.interop import ranges
from turbine.operators.aggregate import numbering_by
from turbine.operators.base import Operator, OperatorState, PartitionKey
from turbine.operators.pieces import ROW, Piece, as_one_batch, concat_pieces, slices, take_rows
from turbine.planner.explain import ExplainStage
from turbine.runtime.group_state import Numbers
from turbine.runtime.program import Program

# A cross join is an inner one with no keys. A single join is a left one in which a second match is
# an error, as a scalar subquery needs.
JoinKind: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti", "single"]
KEEPS_LEFT, KEEPS_RIGHT = ("left", "full", "single"), ("right", "full")  # rows with no match

LEFT, RIGHT = 0, 1  # the ports
_PAIRS_AT_A_TIME = 1 << 18


class KeyColumns(NamedTuple):
    """Two columns that must be equal. If `nulls_equal`, a null matches a null, and a NaN a NaN."""

    left: str
    right: str
    nulls_equal: bool


class _BuildSide:
    """The right input's rows, with the rows of each key listed together in their own order."""

    def __init__(self, rows: pa.RecordBatch, keys: Sequence[KeyColumns]) -> None:
        self.rows, self._keys = rows, keys
        self._names = [str(number) for number in range(len(keys))]
        groups = np.zeros(len(rows), np.int64)
        if keys:
            self._numbering = numbering_by(self._names)
            columns = [_key_values(rows[key.right]) for key in keys]
            groups = self._numbering.number(pa.record_batch(columns, self._names))
        self.order = np.argsort(groups, kind="stable")
        # The last group is empty, for the -1 of a key that is missing.
        self._sizes = np.append(np.bincount(groups, minlength=1), 0)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def probe(self, batch: pa.RecordBatch) -> tuple[Numbers, Numbers]:
        """Return where each row's matches start in `order`, and how many they are."""
        groups = np.zeros(len(batch), np.int64)
        if self._keys:
            columns = [_key_values(batch[key.left]) for key in self._keys]
            groups = self._numbering.look_up(dict(zip(self._names, columns, strict=True)))
            for key, values in zip(self._keys, columns, strict=True):
                if not key.nulls_equal and (values.null_count or dtypes.is_float(values.type)):
                    groups[arrays.flags(values.is_null(nan_is_null=True))] = -1
        return self._starts[groups], self._sizes[groups]


def _key_values(values: pa.Array) -> pa.Array:
    """Drop the order of categories, which two inputs need not share."""
    return encodings.plain(values) if dtypes.is_ordered(values.type) else values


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
                numbering_by(["right key"]).output_schema(types)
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
        return self._condition.explain(both, stage) if self._condition else ""

    def _start(self) -> None:
        self._held: list[Piece] = []
        self._build: _BuildSide | None = None
        self._is_matched: NDArray[np.bool_] | None = None  # for each right row, if that matters

    def push(self, piece: Piece, port: int = LEFT) -> Iterator[Piece]:
        if port == RIGHT:
            self._held.append(piece)
            return
        for part in slices(piece, _PAIRS_AT_A_TIME):
            batch = self._latest = as_one_batch(part)
            with self._numbering_rows(batch):
                yield from self._probe(batch)

    def finish(self, port: int = LEFT) -> Iterable[Piece]:
        if port == RIGHT:
            rows, self._held = as_one_batch(concat_pieces(self._held)), []
            self._build = _BuildSide(rows, self._keys)
            if self._how in KEEPS_RIGHT:
                self._is_matched = np.zeros(len(rows), np.bool_)
        elif self._is_matched is not None:
            unmatched = np.flatnonzero(~self._is_matched)
            return [self._pairs(self._latest, np.full(len(unmatched), -1), unmatched)]
        return ()

    def _probe(self, batch: pa.RecordBatch) -> Iterator[Piece]:
        assert self._build is not None
        starts, sizes = self._build.probe(batch)
        if self._how in ("semi", "anti") and not self._condition:
            sizes = np.minimum(sizes, 1)
        ends, first = np.cumsum(sizes), 0
        while True:  # take as many rows at a time as have a bounded number of matches
            budget = (ends[first - 1] if first else 0) + _PAIRS_AT_A_TIME
            stop = min(len(batch), max(first + 1, int(np.searchsorted(ends, budget, "right"))))
            left = ranges(sizes[first:stop], np.arange(first, stop))
            right = self._build.order[ranges(sizes[first:stop], starts[first:stop], 1)]
            yield self._joined(batch, range(first, stop), *self._passing(batch, left, right))
            if (first := stop) == len(batch):
                return

    def _passing(
        self, batch: pa.RecordBatch, left: Numbers, right: Numbers
    ) -> tuple[Numbers, Numbers]:
        """Return the pairs of rows for which the condition holds."""
        if not self._condition or not len(left):
            return left, right
        used = [each.name for each in self._condition.references.columns]
        of_left = [name for name in used if name in batch.schema.names]
        names = of_left, [name for name in used if name not in of_left]
        try:
            passes = arrays.flags(self._condition(self._pairs(batch, left, right, names)))
        except ComputeError as error:
            error.shift(int(left[error.row]) - error.row)
            raise
        return left[passes], right[passes]

    def _joined(self, batch: pa.RecordBatch, rows: range, left: Numbers, right: Numbers) -> Piece:
        """Return the output for some left rows, given their matches."""
        if self._is_matched is not None:
            self._is_matched[right] = True
        if self._how in ("inner", "right"):
            return self._pairs(batch, left, right)
        counts = np.bincount(left - rows.start, minlength=len(rows))
        if self._how in ("semi", "anti"):
            kept = np.flatnonzero((counts > 0) == (self._how == "semi")) + rows.start
            return self._pairs(batch, kept, kept[:0])
        if self._how == "single" and counts.max(initial=0) > 1:
            raise ComputeError(
                "a subquery that is used as a value gave more than one row; add LIMIT 1, or "
                "aggregate its rows",
                rows.start + int(np.argmax(counts > 1)),
            )
        unmatched = np.flatnonzero(counts == 0) + rows.start
        places = np.searchsorted(left, unmatched)
        return self._pairs(batch, np.insert(left, places, unmatched), np.insert(right, places, -1))

    def _pairs(
        self,
        batch: pa.RecordBatch,
        left: Numbers,
        right: Numbers,
        names: tuple[Sequence[str], Sequence[str]] | None = None,
    ) -> pa.RecordBatch:
        """Return the columns of some pairs of rows. The row -1 gives nulls."""
        assert self._build is not None
        columns: dict[str, pa.Array] = {}
        sides = zip((batch, self._build.rows), (left, right), names or self._outputs, strict=True)
        for source, rows, wanted in sides:
            positions = arrays.from_numbers(rows, rows >= 0) if wanted else None
            columns |= {name: take_rows(source[name], positions) for name in wanted}
        return pa.record_batch(columns or {ROW: pa.nulls(len(left))})

    def snapshot(self) -> OperatorState:
        if self._build is None:
            return {"held": concat_pieces(self._held)} if self._held else {}
        state = {"built": pa.table(self._build.rows)}
        if self._is_matched is not None:
            state["matched"] = pa.table({"matched": self._is_matched.copy()})
            if hasattr(self, "_latest"):
                state["left"] = pa.table(self._latest[:0])
        return state

    def restore(self, state: OperatorState) -> None:
        self._held = [state[name] for name in ("held", "built") if name in state]
        if "built" in state:
            self.finish(RIGHT)
        if "matched" in state:
            self._is_matched = state["matched"]["matched"].to_numpy().copy()
        if "left" in state:
            self._latest = as_one_batch(state["left"])

    def close(self) -> None:
        if self._condition:
            self._condition.close()
