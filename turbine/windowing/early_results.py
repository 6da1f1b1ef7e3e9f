"""Tracks the results that were emitted early, so that each is emitted again only if it changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import aggregates as agg
from turbine.arrow.arrays import from_numbers
from turbine.forking import cached_property
from turbine.runtime.group_state import Numbers
from turbine.runtime.numbered import NumberedAggregator
from turbine.windowing.cells import END, REVISION, ROWS, START

_VERSION, _ID = "_window_version", "_window_id"
_NONE: Numbers = np.empty(0, np.int64)


class Comparison(NamedTuple):
    """How some new results relate to the early results, which are identified by their ids."""

    is_new: NDArray[np.bool_]  # false if exactly this result has already been emitted
    revisions: Numbers  # the revision number of each result, which is 0 for a first one
    replaced: Numbers  # the ids of the early results that the new ones revise
    repeated: Numbers  # the ids of the early results that the new ones repeat unchanged


class EarlyResults:
    """A table with a row for each early result: its key, bounds, id, revision and value's version.

    A new result replaces the early results of its key that lie within its bounds. That is at most
    one, unless the result is a session that has merged several. A *version* is a number that
    changes when the value does. A *round* is one move of the watermark or the horizon, and its
    changes reach `table` at `end_round`.
    """

    def __init__(self, keys: Sequence[str], stored: pa.Table | None, next_id: int) -> None:
        self._keys, self.table, self.next_id = list(keys), stored, next_id
        self._added: list[pa.Table] = []
        # For each row of `table`, false once this round has replaced it or made it final.
        self._is_current = np.ones(len(stored or ()), np.bool_)
        # The positions of the early results that were compared in this round.
        self._compared: list[Numbers] = []

    def compare(self, results: pa.RecordBatch, versions: Numbers, *, is_final: bool) -> Comparison:
        """Compare results with the early ones, and forget those that are replaced or made final."""
        is_new, revisions = np.ones(len(results), np.bool_), np.zeros(len(results), np.int64)
        if self.table is None:
            return Comparison(is_new, revisions, _NONE, _NONE)
        early, later = self._pair(self.table, results)
        found = self.table.take(early)
        self._compared.append(early)
        is_same = found[_VERSION].to_numpy() == versions[later]
        for bound in (START, END):
            is_same &= found[bound].to_numpy() == results[bound].to_numpy()[later]
        is_new[later[is_same]] = False
        np.maximum.at(revisions, later, found[REVISION].to_numpy() + 1)
        self._is_current[early if is_final else early[~is_same]] = False
        ids = found[_ID].to_numpy()
        return Comparison(is_new, revisions, ids[~is_same], ids[is_same])

    def _pair(self, table: pa.Table, results: pa.RecordBatch) -> tuple[Numbers, Numbers]:
        """Pair each early result with the new result that contains it, if there is one.

        Return the positions of the pairs in `table` and in `results`.
        """
        starts, ends = results[START].to_numpy(), results[END].to_numpy()
        early_starts, early_ends = table[START].to_numpy(), table[END].to_numpy()
        near = np.flatnonzero(
            self._is_current & (early_starts >= starts.min()) & (early_ends <= ends.max())
        )
        if not len(near):
            return _NONE, _NONE
        early_keys, keys = self._number_keys(table.take(near), results)
        _, ranks = np.unique(np.concatenate([starts, early_starts[near]]), return_inverse=True)
        places = np.concatenate([keys, early_keys]) * len(ranks) + ranks
        order = np.argsort(places[: len(results)])
        # For each early result, find the last new result that sorts no later by key and start.
        later = order[np.searchsorted(places[order], places[len(results) :], "right") - 1]
        is_within = (keys[later] == early_keys) & (starts[later] <= early_starts[near])
        is_within &= early_ends[near] <= ends[later]
        return near[is_within], later[is_within]

    @cached_property
    def _numbering(self) -> NumberedAggregator:
        return NumberedAggregator(agg.Multi(agg.Count().alias(ROWS)), self._keys)

    def _number_keys(self, early: pa.Table, results: pa.RecordBatch) -> list[Numbers]:
        """Number both tables' keys, so that equal keys get equal numbers, even nulls and NaN."""
        batches = [*early.combine_chunks().to_batches(), results]
        if not self._keys:
            return [np.zeros(len(early), np.int64), np.zeros(len(results), np.int64)]
        *early_keys, keys = (self._numbering.number(each.select(self._keys)) for each in batches)
        self._numbering.reset()
        return [np.concatenate(early_keys), keys]

    def add(self, results: pa.RecordBatch, versions: Numbers, revisions: Numbers) -> Numbers:
        """Record some early results, and return their ids."""
        ids, self.next_id = np.arange(len(results)) + self.next_id, self.next_id + len(results)
        # Categories may differ from one result to the next, so their values are kept instead.
        rows = pa.record_batch({n: _decoded(results[n]) for n in [*self._keys, START, END]})
        for name, values in ((_VERSION, versions), (REVISION, revisions), (_ID, ids)):
            rows = rows.append_column(name, from_numbers(values))
        self._added.append(pa.table(rows))
        return ids

    def without_result(self, after: int, until: int) -> pa.RecordBatch | None:
        """Return the keys and bounds of the early results that no result of this round matched.

        Only those whose ends are in `(after, until]` count.
        """
        if self.table is None:
            return None
        ends = self.table[END].to_numpy()
        is_left_out = self._is_current & (after < ends) & (ends <= until)
        is_left_out[np.concatenate([_NONE, *self._compared])] = False
        if not is_left_out.any():
            return None
        rows = self.table.select([*self._keys, START, END]).filter(is_left_out)
        return pa.concat_batches(rows.sort_by(END).to_batches())

    def ids_ending(self, after: int, until: int) -> Numbers:
        """Return the ids of the early results whose ends are in `(after, until]`."""
        if self.table is None:
            return _NONE
        ends = self.table[END].to_numpy()
        is_within = self._is_current & (after < ends) & (ends <= until)
        ids: Numbers = self.table[_ID].to_numpy()[is_within]
        return ids

    def forget_until(self, end: int) -> Numbers:
        """Forget the early results that end by a time, and return their ids."""
        if self.table is None:
            return _NONE
        is_gone = self._is_current & (self.table[END].to_numpy() <= end)
        self._is_current &= ~is_gone
        ids: Numbers = self.table[_ID].to_numpy()[is_gone]
        return ids

    def end_round(self) -> None:
        """Apply this round's additions and removals to `table`."""
        self._compared = []
        if not self._added and self._is_current.all():
            return
        kept = [] if self.table is None else [self.table.filter(self._is_current)]
        table = _concat_widened([*kept, *self._added])
        self.table, self._added = table.combine_chunks() if len(table) else None, []
        self._is_current = np.ones(len(table), np.bool_)


def _decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _concat_widened(tables: list[pa.Table]) -> pa.Table:
    """Concatenate tables whose key columns may have been widened to other types.

    Arrow does not promote dates to timestamps, so those are cast first.
    """
    fields = (field for table in tables for field in table.schema)
    timestamps = {field.name: field for field in fields if pa.types.is_timestamp(field.type)}

    def widened(field: pa.Field) -> pa.Field:
        return timestamps.get(field.name, field) if pa.types.is_date(field.type) else field

    if timestamps:
        tables = [table.cast(pa.schema(map(widened, table.schema))) for table in tables]
    return pa.concat_tables(tables, promote_options="permissive")
