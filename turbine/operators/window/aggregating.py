"""Computes an aggregate over each row's frame, from the partials that grouping uses too."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from turbine.aggregates import Aggregate
from turbine.aggregates.distinct import DistinctSketch
from turbine.aggregates.extremes import Extreme
from turbine.aggregates.first_last import Pick
from turbine.aggregates.quantiles import Digest
from turbine.arrow import arrays
from turbine.expr.node import literal
from turbine.expr.windows import WindowFrame
from turbine.native import windows
from turbine.operators.pieces import as_one_array, spare_names, take_rows
from turbine.operators.window import shortcuts
from turbine.operators.window.partitions import Frames, Partitions
from turbine.planner.columns import References
from turbine.runtime.group_state import GroupState, Numbers
from turbine.runtime.numbered import NumberedAggregator
from turbine.udfs.aggregate import UserAggregate

_BOUNDED = (Extreme, Pick, DistinctSketch, Digest)  # partials whose blobs do not grow with the rows
_FRAMES_AT_A_TIME = 1 << 13  # so that their groups stay in the CPU's cache
_ROWS_AT_A_TIME = 1 << 20  # when each frame is aggregated from its own copy of its rows


class FrameAggregate:
    """An aggregate whose arguments are columns or literals, and which is not a formula."""

    def __init__(self, value: Aggregate) -> None:
        self._value = value
        self._columns = [each.name for each in References(value.nodes).columns]
        self._key, self._name = itertools.islice(spare_names(self._columns), 2)
        self._totals = NumberedAggregator(value.alias(self._name), self._key)
        self.functions = self._totals.functions

    def __reduce__(self) -> tuple[type["FrameAggregate"], tuple[Aggregate]]:
        return FrameAggregate, (self._value,)

    def result_type(self, given: pa.Schema) -> pa.DataType:
        fields = [*map(given.field, self._columns), pa.field(self._key, pa.int64())]
        return self._totals.output_schema(pa.schema(fields)).field(self._name).type

    def compute(self, rows: Partitions, frame: WindowFrame) -> pa.Array:
        """Return the aggregate of each row's frame, in the order of the input."""
        if rows.is_whole(frame):
            return take_rows(self._of_partitions(rows), rows.numbers)
        columns = {name: rows.sorted(name) for name in self._columns}
        frames, count, of_positions = rows.frames(frame), len(rows.rows), None
        if frame.unit != "rows" and not rows.starts_peers.all():  # peers have one frame
            frames = frames.at(np.flatnonzero(rows.starts_peers))
            of_positions = rows.starts_peers.cumsum() - 1
        if frame.nodes and any((edges[1:] < edges[:-1]).any() for edges in frames):
            parts = list(_advancing(frames))
            results = _joined([self._of_frames(columns, frames.at(part), count) for part in parts])
            results = take_rows(results, np.concatenate(parts).argsort())
        else:
            results = self._of_frames(columns, frames, count)
        return rows.unsorted(results if of_positions is None else take_rows(results, of_positions))

    def _of_partitions(self, rows: Partitions) -> pa.Array:
        value = self._value
        if rows.is_sorted and (
            isinstance(value, UserAggregate) or value.arriving_by(literal(0)) is not value
        ):
            columns = {name: rows.sorted(name) for name in self._columns}
            return self._of_groups(columns, rows.numbers.take(rows.order))
        return self._of_groups({name: rows.rows[name] for name in self._columns}, rows.numbers)

    def _folded(self, columns: dict[str, pa.Array], groups: Numbers) -> NumberedAggregator:
        """Aggregate rows by the numbers of their groups, which must first appear in order."""
        totals = self._totals.blank()
        totals.update(pa.record_batch({**columns, self._key: arrays.from_numbers(groups)}))
        return totals

    def _finish(self, totals: NumberedAggregator, state: GroupState, groups: Numbers) -> pa.Array:
        return totals.finish({}, state, groups, [self._name])[self._name]

    def _of_groups(self, columns: dict[str, pa.Array], groups: Numbers) -> pa.Array:
        with self._folded(columns, groups) as totals:
            return self._finish(totals, totals.state, np.arange(totals.state.groups))

    def _of_frames(self, columns: dict[str, pa.Array], frames: Frames, rows: int) -> pa.Array:
        """Return the aggregate of each of some frames, whose starts and ends never decrease."""
        if (results := shortcuts.compute(self._value, columns, frames, rows)) is not None:
            return results
        none = {name: values[:0] for name, values in columns.items()}
        with self._folded(none, np.empty(0, np.int64)) as empty:
            if self._merges_cheaply(empty):
                return _joined(list(self._by_merging(columns, frames, rows)))
            return self._one_by_one(columns, frames, empty)

    def _merges_cheaply(self, totals: NumberedAggregator) -> bool:
        if isinstance(self._value, UserAggregate):
            return self._value.function.has_protocol and totals.can_merge
        partials = (call.partial for call in self._value.partial_calls())
        return not totals.has_blobs or all(isinstance(each, _BOUNDED) for each in partials)

    def _by_merging(
        self, columns: dict[str, pa.Array], frames: Frames, rows: int
    ) -> Iterator[pa.Array]:
        """Make a group of each row, and merge those. A row takes part in at most four merges."""
        with self._folded(columns, each_row := np.arange(rows)) as totals:
            state = GroupState(totals.grouping, totals.state.types)
            most = min(len(frames.starts), _FRAMES_AT_A_TIME)
            saved, spare = np.array([rows]), np.arange(rows + 1, rows + 1 + 2 * most)
            state.make_blank(rows + 1 + 2 * most)
            merge = functools.partial(totals.merge_groups, state)
            merge(each_row, totals.state, each_row)
            totals.reset()
            queue = np.array([0, 0, rows, rows + 1])
            for first in range(0, len(frames.starts), most):
                part = frames.at(slice(first, first + most))
                count = len(part.starts)
                targets, sources = np.empty((2, 2 * (part.ends[-1] - queue[0] + count)), np.int64)
                lists = targets.ctypes.data, sources.ctypes.data
                pairs = windows.plan_merges(*lists, *part.arguments, queue.ctypes.data)
                merge(targets[:pairs], state, sources[:pairs])
                yield self._finish(totals, state, spare[:count])
                if queue[2] != rows:  # the back of the queue must outlast the spare groups
                    state.clear(saved)
                    merge(saved, state, queue[2:3])
                    queue[2] = rows
                state.clear(spare)

    def _one_by_one(
        self, columns: dict[str, pa.Array], frames: Frames, empty: NumberedAggregator
    ) -> pa.Array:
        """Aggregate the rows of each frame afresh, which takes time in proportion to its size."""
        has_rows = frames.ends > frames.starts
        starts, ends = frames.at(np.flatnonzero(has_rows))
        sizes, results = ends - starts, []
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _ROWS_AT_A_TIME, prepend=-1))
        for part in map(slice, cuts, [*cuts[1:], None]):
            groups = np.arange(len(own := sizes[part])).repeat(own)
            chosen = np.arange(len(groups)) + (ends[part] - own.cumsum()).take(groups)
            copies = {name: take_rows(values, chosen) for name, values in columns.items()}
            results.append(self._of_groups(copies, groups))
        if has_rows.all():
            return _joined(results)
        blank = GroupState(empty.grouping, empty.state.types)
        blank.make_blank(1)
        results.append(self._finish(empty, blank, np.arange(1)))
        return take_rows(_joined(results), np.where(has_rows, has_rows.cumsum() - 1, len(sizes)))


def _joined(parts: list[pa.Array]) -> pa.Array:
    return as_one_array(pa.chunked_array(arrays.same_type(parts)))


def _advancing(frames: Frames) -> Iterator[Numbers]:
    """Split frames into lists in which starts and ends never decrease.

    A month before 31 March at 01:00 is earlier than one before the 30th at
    23:00, and clocks go back too.
    """
    left = np.arange(len(frames.starts))
    while len(left):
        starts, ends = (edges == np.maximum.accumulate(edges) for edges in frames)
        advances = starts & ends
        yield left[advances]
        left, frames = left[~advances], frames.at(np.flatnonzero(~advances))
