"""An aggregator whose groups have numbers, for the operators that are built on aggregate state."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from turbine.errors import ExpressionError
from turbine.planner.grouping import Grouping, StateTypes, column_name
from turbine.runtime import merging
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.group_state import GroupChanges, GroupMoves, GroupState, Numbers
from turbine.runtime.interrupts import interrupts_held
from turbine.runtime.merging import Snapshot
from turbine.runtime.pair_merging import pair_merge_for


class NumberedAggregator(Aggregator):
    """An aggregator whose groups are numbered from 0, in the order of their first rows.

    Only one thread may use it.
    """

    @property
    def state(self) -> GroupState:
        return self._state

    @property
    def has_blobs(self) -> bool:
        """Whether a group may hold memory outside its record."""
        return self._state.varies_in_size

    @property
    def can_merge(self) -> bool:
        return all(udaf.methods.can_merge for udaf in self._grouping.udafs.values())

    def require(self, method: str, use: str) -> None:
        """Raise if a udaf lacks a method that some use of it needs."""
        self._grouping.require(method, use)

    def retract(self, rows: pa.Table) -> None:
        """Remove rows that were added. Every aggregate must be a udaf that can retract."""
        if rows.num_rows:
            self._bind(rows.schema).fold_udafs(self._state, rows.to_batches(), retracts=True)

    def number(self, batch: pa.RecordBatch) -> Numbers:
        """Add rows that cannot fail, and return the group of each."""
        update = self._bind(batch.schema).for_categories_of([batch])
        state = self._state = self._merger.widened(self._state, update.types)
        fold = self.references.guarded(lambda rows: update.fold(state, rows))
        return state.trace(lambda: fold(batch), len(batch))

    def look_up(self, keys: pa.RecordBatch | Mapping[str, pa.Array]) -> Numbers:
        """Return the group of each row of keys, or -1 where there is none. No group is created.

        The keys are columns with the names that they have in the result.
        """
        self._require_keys()
        with self._locks.call:
            return self._merger.look_up(self._state, [keys[name] for name in self.keys])

    def erase(self, groups: Numbers) -> GroupMoves:
        """Remove some groups. The last groups take their numbers, and the result says which."""
        self._require_keys()
        with self._locks.call, interrupts_held():
            moves = self._state.erase(groups)
            if (old := self._state).has_stale_keys:
                self._open_udafs()
                self._state = self._merger.retained(old, np.arange(old.groups))
                self._state.continue_tracking(old)
            return moves

    def take_changes(self) -> GroupChanges:
        """Return what has changed since the last call. The first call starts the tracking."""
        with self._locks.call:
            changes = self._state.take_changes()
        return changes._replace(erased_keys=self._with_categories(changes.erased_keys))

    def _require_keys(self) -> None:
        if not self.keys:
            raise ExpressionError("an aggregator with no key always has exactly one group")

    def keys_of(self, groups: Numbers) -> dict[str, pa.Array]:
        """Return the keys of some groups, as `result` gives them."""
        return self._with_categories(self._state.export_keys(groups))

    def result_of(self, groups: Numbers | None) -> pa.Table:
        """Return the rows of `result` for some groups, or for all."""
        return self._result_of(groups)

    def columns(self, names: Collection[str]) -> dict[str, pa.Array]:
        """Return at least these columns of `result`, and compute little else."""
        last_key = max((n for n, name in enumerate(self.keys, 1) if name in names), default=0)
        keys = self._with_categories(self._state.export_keys(None, last_key)) if last_key else {}
        values = [name for name in names if name in self.values]
        calls = {call for name in values for call in self._grouping.uses[name]}
        return self._finish(keys, self._state.export_partials(None, calls), values)

    def peek(
        self, name: str, groups: Numbers | slice = slice(None), state: GroupState | None = None
    ) -> Numbers:
        """Return the results of a `Count()`, or of a `Min` or `Max` of i64, for some groups.

        This is much faster than `finish`, but cannot show nulls. It may return a view of the state.
        """
        call, source = self._grouping.uses[name][0], state or self._state
        partial = self._grouping.partial_calls[call].partial
        return partial.peek(lambda slot: source.slot(column_name(call, slot))[groups])

    def merge_groups(
        self, target: GroupState, into: Numbers, source: GroupState, of: Numbers
    ) -> None:
        """Merge group `of[n]` of the source into `into[n]` of the target, which may be the same."""
        if len(into):
            pair_merge_for(self._grouping, target.types)(target, into, source, of)
        for number, accumulators in target.accumulators.items():
            accumulators.merge_from(into.tolist(), source.accumulators[number], of.tolist())

    def finish(
        self, keys: dict[str, pa.Array], state: GroupState, groups: Numbers, values: Iterable[str]
    ) -> dict[str, pa.Array]:
        """Return the keys as given, followed by the results of some aggregates for some groups."""
        return self._finish(keys, state.export_partials(groups), values)

    def with_categories(self, keys: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Return the first few key columns of some groups, in the encoding of `result`."""
        return self._with_categories(keys)

    def reset(self, types: StateTypes | None = None) -> None:
        """Drop every group. The types stay as they are, unless others are given."""
        self._state = GroupState(self._grouping, types or self._state.types)

    def copy_from(self, other: "NumberedAggregator", groups: Numbers) -> None:
        """Replace the state by a copy of some groups of another with the same definition."""
        self._open_udafs()
        self._state = self._merger.retained(other._state, groups)

    def absorb(self, other: "NumberedAggregator", last_keys: Mapping[str, pa.Array]) -> None:
        """Move in the groups of another aggregator. `last_keys` has any key columns it lacks."""
        keys, *parts = other._state.export()
        types = other._state.types
        key_types = (*types.keys, *(values.type for values in last_keys.values()))
        self._merge((types._replace(keys=key_types), [{**keys, **last_keys}, *parts]))
        other.reset()

    def snapshot(self) -> Snapshot:
        """Return the state for pickling. Unlike in `to_arrow`, an accumulator may be any object."""
        return self._state.types, self._state.export()

    def add_snapshot(self, snapshot: Snapshot) -> None:
        """Merge in what `snapshot` returned."""
        self._merge(snapshot)

    @property
    def grouping(self) -> Grouping:
        return self._grouping

    def store(self, groups: Numbers) -> pa.Table:
        """Return some groups as a table, in the format of `to_arrow`."""
        return merging.to_table(self._state, groups)
