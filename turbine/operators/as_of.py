"""The as-of join, which gives each left row the right row that is nearest to it in time."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import DType
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.native import interop
from turbine.operators.aggregate import numbering_by
from turbine.operators.base import Operator, OperatorState, PartitionKey
from turbine.operators.join import LEFT, RIGHT, HashJoinOperator, KeyColumns
from turbine.operators.pieces import ROW, Piece, as_one_batch, concat_pieces, slices, take_rows
from turbine.operators.timeline import Timeline
from turbine.operators.words import is_comparable
from turbine.runtime.group_state import Numbers
from turbine.runtime.program import Program

Strategy: TypeAlias = Literal["backward", "forward", "nearest"]

_ROWS_AT_A_TIME = 1 << 16


class Matching(NamedTuple):
    """Which right row a left row takes, among those that have its keys."""

    strategy: Strategy = "backward"
    is_strict: bool = False  # whether an equal time is no match
    tolerance: Any = None  # the greatest distance between the times: a number or a duration


class AsOfJoinOperator(Operator):
    """Gives each left row, in order, the columns of one right row, or nulls.

    The right input must end before the left one begins. `times` are the columns of either input
    that are compared, and `outputs` are those that the result has.
    """

    ports, holds_input = (RIGHT, LEFT), True

    def __init__(
        self,
        times: tuple[str, str],
        keys: Sequence[KeyColumns],
        matching: Matching,
        outputs: tuple[Sequence[str], Sequence[str]],
    ) -> None:
        self._times, self._keys, self._matching, self._outputs = times, keys, matching, outputs
        self.partition_keys = [PartitionKey(key[:2], key.nulls_equal) for key in keys]
        self._key_names = [str(number) for number in range(len(keys))]
        self._tests: dict[tuple[str, DType, DType], Program] = {}
        sign = {"backward": ">", "forward": "<", "nearest": "near"}[matching.strategy]
        sign += "=" * (not matching.is_strict and sign != "near")
        terms = [f"{key.left!r} = {key.right!r}" for key in keys]
        self.title = f"as-of join on {' and '.join([*terms, f'{times[0]!r} {sign} {times[1]!r}'])}"

    def carrying(self, names: Sequence[str]) -> Self:
        other, (left, right) = copy.copy(self), self._outputs
        other._outputs = [*left, *names[:1]], [*right, *names[1:]]
        return other

    def schema(self, *given: pa.Schema) -> pa.Schema:
        left, right = (each.field(name).type for each, name in zip(given, self._times, strict=True))
        for dtype in (left, right):
            is_unordered = pa.types.is_nested(dtypes.logical(dtype)) or dtype == dtypes.INTERVAL
            if is_unordered or dtypes.is_ordered(dtype):
                raise ExpressionError(
                    f"an as-of join cannot be on a {dtypes.name(dtype)}; "
                    "use a time, a number or text"
                )
        types = {"left time": left, "right time": right, "other time": right}
        try:
            Program(fn.col("right time") <= fn.col("left time")).output_schema(types)
            if self._matching.strategy == "nearest":
                self._test("is nearer", left, right).output_schema(types)
            if self._matching.tolerance is not None:
                self._test("is near", left, right).output_schema(types)
        except ExpressionError as error:
            problem = str(error).partition("\n")[0]
            raise ExpressionError(f"in the {self.title}: {problem}") from None
        return HashJoinOperator("left", self._keys, None, self._outputs).schema(*given)

    def _test(self, name: str, left: DType, right: DType) -> Program:
        """Return a test of the right time: against the tolerance, or against another time."""
        if (name, left, right) not in self._tests:
            time = _widened("left time", left)
            own, other = (_widened(each, right) for each in ("right time", "other time"))
            if name == "is nearer":  # the other time is the later one
                test = time - own < other - time
            else:
                distance = fn.when(time < own).then(own - time).otherwise(time - own)
                test = distance <= self._matching.tolerance
            test |= time == own  # as equal infinities have no difference
            self._tests[name, left, right] = Program(fn.if_null(test, False))
        return self._tests[name, left, right]

    def _start(self) -> None:
        self._held: list[Piece] = []
        self._timeline: Timeline | None = None

    def push(self, piece: Piece, port: int = LEFT) -> Iterator[Piece]:
        if port == RIGHT:
            self._held.append(piece)
            return
        for batch in map(as_one_batch, slices(piece, _ROWS_AT_A_TIME)):
            with self._numbering_rows(batch):
                positions = self._match(batch)
            indices = _indices(positions.astype(self._index_type))
            columns = {name: batch[name] for name in self._outputs[LEFT]}
            columns |= {name: _take(values, indices) for name, values in self._sorted.items()}
            yield pa.record_batch(columns or {ROW: pa.nulls(len(batch))})

    def finish(self, port: int = LEFT) -> Iterable[Piece]:
        if port == RIGHT:
            self._build(as_one_batch(concat_pieces(self._held)))
        return ()

    def _build(self, rows: pa.RecordBatch) -> None:
        """Sort the right rows that can match, so that nearby searches read nearby memory."""
        times = encodings.plain(rows[self._times[RIGHT]])
        keys = [encodings.plain(rows[key.right]) for key in self._keys]
        columns = {name: rows[name] for name in self._outputs[RIGHT]}
        can_match = is_comparable(times)
        for key, values in zip(self._keys, keys, strict=True):
            can_match = can_match if key.nulls_equal else can_match & is_comparable(values)
        if not can_match.all():
            kept = np.flatnonzero(can_match)
            times, *keys = (take_rows(values, kept) for values in (times, *keys))
            columns = {name: take_rows(values, kept) for name, values in columns.items()}
        groups = None
        if keys:
            self._numbering = numbering_by(self._key_names)
            groups = self._numbering.number(pa.record_batch(keys, self._key_names))
        self._timeline = Timeline(times, groups)
        if (order := self._timeline.order) is not None:
            columns = {name: take_rows(values, order) for name, values in columns.items()}
        self._sorted, self._index_type = columns, np.int32 if len(times) < 2**31 else np.int64

    def _match(self, batch: pa.RecordBatch) -> Numbers:
        """Return the position in the timeline of each row's match, or -1."""
        timeline, (strategy, is_strict, tolerance) = self._timeline, self._matching
        assert timeline is not None
        times = encodings.plain(batch[self._times[LEFT]])
        if self._keys:
            keys = (encodings.plain(batch[key.left]) for key in self._keys)
            groups = self._numbering.look_up(dict(zip(self._key_names, keys, strict=True)))
        else:
            groups = np.zeros(len(batch), np.int64)

        def times_at(positions: Numbers) -> pa.Array:
            return take_rows(timeline.times, _indices(positions))

        def passes(name: str, *positions: Numbers) -> NDArray[np.bool_]:
            columns = [times, *map(times_at, positions)]
            names = ["left time", "right time", "other time"][: len(columns)]
            test = self._test(name, times.type, timeline.times.type)
            return arrays.flags(test(pa.record_batch(columns, names)))

        found = timeline.find(times, groups, is_forward=strategy == "forward", is_strict=is_strict)
        if strategy == "nearest":
            later = timeline.find(times, groups, is_forward=True, is_strict=True)
            later = timeline.find(times_at(later), groups, is_forward=False, is_strict=False)
            found = np.where((later < 0) | passes("is nearer", found, later), found, later)
        return found if tolerance is None else np.where(passes("is near", found), found, -1)

    def snapshot(self) -> OperatorState:
        name = "held" if self._timeline is None else "built"
        return {name: concat_pieces(self._held)} if self._held else {}

    def restore(self, state: OperatorState) -> None:
        self._held = list(state.values())
        if "built" in state:
            self.finish(RIGHT)


def _indices(positions: NDArray[np.integer]) -> pa.Array:
    return arrays.from_numbers(positions, positions >= 0)


def _take(values: pa.Array, indices: pa.Array) -> pa.Array:
    is_word = interop.can_gather(values.type) and 0 < len(values) < 2**31
    return interop.gather(values, indices) if is_word else take_rows(values, indices)


def _widened(name: str, dtype: DType) -> Expr:
    """Return a column in a type whose differences do not overflow, and are durations for dates."""
    dtype = dtypes.logical(dtype)
    if dtypes.is_integer(dtype):
        return fn.cast(name, pa.decimal128(20, 0) if dtype.bit_width == 64 else dtypes.I64)
    return fn.cast(name, pa.timestamp("s")) if dtype == dtypes.DATE else fn.col(name)
