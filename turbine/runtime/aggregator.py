"""`Aggregator`, which keeps aggregates by key and makes each update to them atomic."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from turbine import dtypes, profiling
from turbine.aggregates import Multi
from turbine.aggregates.definitions import as_aggregate
from turbine.aggregates.partials import Columns, GroupResultError, PartialState
from turbine.dtypes import SchemaLike
from turbine.errors import ComputeError, ExpressionError
from turbine.expr.wrapper import Expr, Plain
from turbine.forking import StateLocks
from turbine.planner.aggregation import Aggregation
from turbine.planner.explain import ExplainStage, explain
from turbine.planner.grouping import Grouping, InputId, StateTypes
from turbine.profiling import IN_PYTHON, time_batches
from turbine.runtime import merging
from turbine.runtime.callouts import reporting_udf_errors
from turbine.runtime.diagnosis import BailOut, show_first
from turbine.runtime.finishing import Finisher, with_categories
from turbine.runtime.group_state import GroupState, Numbers
from turbine.runtime.inputs import as_table, batches_of, in_pieces
from turbine.runtime.interrupts import PendingInterrupt, interrupts_held, is_main_thread
from turbine.runtime.kernel_call import ROWS_PER_THREAD, RowFailed
from turbine.runtime.pair_merging import merge_in_threads
from turbine.runtime.program import as_expr, named
from turbine.runtime.threads import map_in_threads
from turbine.runtime.update import BoundUpdate
from turbine.udfs.aggregate import ACCUMULATORS
from turbine.udfs.declaration import Lease

# A large input is cut into pieces that stay in the CPU's cache from the check to the fold.
_ROWS_PER_PIECE = 1 << 16
# One pass needs no such pieces. Longer ones reserve more records, and so move them less often.
_ROWS_PER_LONG_PIECE, _NARROW_RECORD = 1 << 20, 8  # the second is in words
_merger_for = functools.lru_cache(maxsize=64)(merging.Merger)


class Aggregator:
    """Aggregates by key, kept up to date over any number of batches. Thread-safe and picklable."""

    # If not, a large update that fails may have added some of its rows, which spares a merge.
    is_atomic = True

    def __init__(
        self,
        value: Expr | Multi,
        key: Expr | str | Sequence[Expr | str] | None = None,
        where: Expr | Plain = None,
    ) -> None:
        if (taken := value if isinstance(value, Multi) else as_aggregate(value)) is None:
            raise ExpressionError(
                f"expected an aggregate such as Sum(x), or Multi(a=..., b=...), not {value!r}"
            )
        listed = key if isinstance(key, list | tuple | Mapping | None) else [key]
        self.value, self.keys = taken, named(listed) if listed else {}
        self.where = None if where is None else as_expr(where)
        self.values = taken.members if isinstance(taken, Multi) else {taken.name or "value": taken}
        self._grouping = Grouping(
            {name: expr.node for name, expr in self.keys.items()},
            self.values,
            None if self.where is None else self.where.node,
        )
        self.references = self._grouping.references
        self.functions = self._grouping.functions  # the udfs and udafs that it calls
        self._merger = _merger_for(self._grouping)
        self._finishers = {name: Finisher(self._grouping, name, Aggregator) for name in self.values}
        # The results whose types are checked only by finishing them, and the types that passed.
        self._unchecked = [n for n, each in self.values.items() if each.checks_types_in_finish]
        self._checked: set[StateTypes] = set()
        self._latest: BoundUpdate | None = None
        # The first update of this aggregator or of a blank copy, which the next copy may reuse.
        self._first: list[BoundUpdate | None] = [None]
        self._start()

    def _start(self) -> None:
        self._state = GroupState(self._grouping, self._grouping.null_types)
        self._lease, self._locks = Lease(self.functions), StateLocks()
        self._is_committed = False  # whether the call under way has made its change

    def blank(self) -> Self:
        """Return an aggregator with the same definition that has had no rows."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._latest = None
        other._start()
        return other

    def output_schema(self, schema: SchemaLike) -> pa.Schema:
        """Return the names and types of the result, for input of a schema."""
        types = BoundUpdate(
            self._grouping,
            dtypes.resolve_schema(schema),
            self._grouping.null_types,
            self._lease.versions(),
        ).types
        return self._result_of_no_groups(types).schema

    def _result_of_no_groups(self, types: StateTypes) -> pa.Table:
        other = self.blank()
        other._state = GroupState(self._grouping, types)
        return other._result_of(np.empty(0, np.int64))

    def update(self, data: Any) -> None:
        """Add the rows of a batch or table. If this raises, the state is as it was."""
        if not isinstance(data, pa.RecordBatch):
            data = as_table(data, self.references)
        self._change_atomically(self.references.guarded(self._update), data)

    def _change_atomically(
        self, change: Callable[[Any], None], given: Any
    ) -> PendingInterrupt | None:
        """Make a change so that Ctrl-C arrives either before it or after it, and never during it.

        The caller must make this its last statement. An interrupt that came too late to prevent the
        change is raised once the result is dropped.
        """
        is_done = False
        try:
            with self._locks.call:
                state, self._is_committed = self._state, False
                folds = state.folds
                try:
                    change(given)
                    is_done = True
                except KeyboardInterrupt:
                    # A kernel that has started on the state in place has also finished.
                    is_done = self._is_committed or (
                        state.folds != folds and not state.accumulators
                    )
                    raise
        except KeyboardInterrupt:
            if is_done and is_main_thread():
                return PendingInterrupt()
            raise
        return None

    def _update(self, data: pa.RecordBatch | pa.Table) -> None:
        if data.num_rows:
            self._lease.hold()
        update = self._bind(data.schema)
        if not data.num_rows and self._state.is_used:
            return
        batches = [data] if isinstance(data, pa.RecordBatch) else batches_of(data)
        update = update.for_categories_of(batches)
        try:
            self._apply(update, batches)
        except BailOut:
            self._apply(update.fallback, batches)

    def _bind(self, schema: pa.Schema) -> BoundUpdate:
        """Return the update for a schema, which is usually the same as for the last batch."""
        latest, types = self._latest, self._state.types
        versions = self._lease.functions and self._lease.versions()
        is_first = (
            latest is None and types is self._grouping.null_types and not profiling.current.get()
        )
        if is_first:
            latest = self._first[0]
        if (
            latest is None
            or not schema.equals(latest.schema)
            or (not is_first and latest.types != types)
            or (versions and versions != latest.versions)
        ):
            latest = BoundUpdate(self._grouping, schema, types, tuple(versions))
            if self._unchecked and latest.types not in self._checked:
                self._check_results(latest.types)
            if is_first:
                self._first[0] = latest
        self._latest = latest
        return latest

    def _check_results(self, types: StateTypes) -> None:
        """Raise now, and not when a result is read, if one cannot be computed from these types."""
        if dtypes.NULL not in types.flat():  # such a column has yet to show its type
            self._result_of_no_groups(types)
        self._checked.add(types)

    def _apply(self, update: BoundUpdate, batches: list[pa.RecordBatch]) -> None:
        """Add the columns for `now` and for udfs that need Python, and then fold the batches."""
        if not update.aggregation.calls.columns:
            return self._fold(update, batches)
        with reporting_udf_errors() as problems:
            extended = update.compiled.callouts.extended(batches, update.positions, problems)
            return self._fold(update, list(time_batches(IN_PYTHON, extended)))

    def _fold(self, update: BoundUpdate, batches: list[pa.RecordBatch]) -> None:
        """Widen the state to the update's types, fold the batches into it, and commit it."""
        with self._locks.change:
            if (state := self._state).types is not update.types:
                state = self._merger.widened(state, update.types)
            try:
                if state.accumulators:
                    self._fold_udafs(state, update, batches)
                elif len(batches) == 1 and batches[0].num_rows < 2 * ROWS_PER_THREAD:
                    update.fold(state, batches[0])
                else:
                    state = self._fold_in_parts(state, update, batches)
            except RowFailed:
                update.compiled.diagnosis.raise_first(update.input_positions, batches)
            self._state, self._is_committed = state, True

    def _fold_udafs(
        self, state: GroupState, update: BoundUpdate, batches: list[pa.RecordBatch]
    ) -> None:
        """Fold with udafs. If one raises, remove the groups that these rows have created."""
        known, pieces = state.groups, list(in_pieces(batches, 2 * _ROWS_PER_PIECE)) or batches
        with contextlib.ExitStack() as until_committed:
            try:
                update.fold_udafs(
                    state,
                    pieces,
                    before_commit=lambda: until_committed.enter_context(interrupts_held()),
                )
            except BaseException:
                if self._state.groups > known:
                    self._state = self._merger.retained(state, np.arange(known))
                raise
            self._state, self._is_committed = state, True

    def _fold_in_parts(
        self, state: GroupState, update: BoundUpdate, batches: list[pa.RecordBatch]
    ) -> GroupState:
        """Fold many rows into new state, a part per thread, and merge only when all went well."""
        rows = sum(map(len, batches))
        threads = max(1, min(pa.cpu_count(), rows // ROWS_PER_THREAD))
        is_one_pass = len(update.aggregation.plan.stages) == 1 and state.stride <= _NARROW_RECORD
        size = _ROWS_PER_LONG_PIECE if is_one_pass and threads == 1 else _ROWS_PER_PIECE
        pieces, fold = list(in_pieces(batches, size)), update.fold
        bounds = [len(pieces) * number // threads for number in range(threads + 1)]
        is_in_place = not (self.is_atomic or self.functions)  # a udf may bail out, and start again
        stop = threading.Event()

        def fold_share(number: int) -> GroupState:
            part = state if is_in_place and not number else GroupState(self._grouping, state.types)
            try:
                for piece in pieces[bounds[number] : bounds[number + 1]]:
                    if not stop.is_set():
                        fold(part, piece)
            except BaseException:
                stop.set()
                raise
            return part

        first, *rest = map_in_threads(fold_share, range(threads), threads)
        for part in rest:
            merge_in_threads(self._merger, first, part, threads)
        if first is state or not state.is_used:
            return first
        self._merger.merge(state, first.export())
        return state

    def merge(self, other: "Aggregator | pa.Table") -> None:
        """Add an aggregator of the same definition, or its `to_arrow()`, as if it came later."""
        if self._state.is_used:
            self._grouping.require("merge", "merging aggregators")
        self._open_udafs()
        if isinstance(other, Aggregator):
            merging.check_same(self._grouping, other._grouping.fingerprint)
            with other._locks.call:
                types, exported = other._state.types, other._state.export()
        elif isinstance(other, pa.Table):
            types, exported = merging.from_table(self._grouping, other)
        else:
            raise ExpressionError(f"cannot merge a {type(other).__name__}; give an Aggregator")
        self._change_atomically(self._merge, (types, exported))

    def _merge(self, other: merging.Snapshot) -> None:
        types, exported = other
        self._open_udafs()
        hold = interrupts_held() if self._state.accumulators else contextlib.nullcontext()
        with self._locks.change, hold:
            widest = self._grouping.widest(self._state.types, types)
            state = self._merger.widened(self._state, widest)
            self._merger.merge(state, exported)
            self._state, self._is_committed = state, True

    def to_arrow(self) -> pa.Table:
        """Return a copy of the state, with a row per group, that `merge` takes in any process."""
        with self._locks.call:
            return merging.to_table(self._state)

    def result(self) -> pa.Table:
        """Return the keys and the aggregates, a row per group in no set order. Nothing is reset."""
        with self._locks.call:
            return self._result_of(None)

    def _result_of(self, groups: Numbers | None) -> pa.Table:
        keys = self._state.export_keys(groups)
        results = self._finish(keys, self._state.export_partials(groups), self.values)
        if self._state.types.categories or self._state.types.json:
            results |= self._with_categories(keys)
        return pa.Table.from_arrays(list(results.values()), list(results))

    def _finish(
        self, keys: Mapping[str, pa.Array], columns: Sequence[Columns], names: Iterable[str]
    ) -> dict[str, pa.Array]:
        """Return some keys, followed by the results of some aggregates from exported columns."""
        if any(columns[number][ACCUMULATORS] for number in self._grouping.udafs):
            self._lease.hold()
        types = self._state.types
        states = list(map(PartialState, columns, types.args))
        for (call, position), _ in types.categories:
            if call is not None and position == 0 and self._grouping.holds_ranks(InputId(call, 0)):
                states[call] = states[call]._replace(has_ranks=True)
        results = dict(keys)
        with np.errstate(all="ignore"):  # NaN and infinity are results like any other
            for name in names:
                try:
                    results[name] = self._finishers[name](states, types)
                except GroupResultError as error:
                    group, reason = error.args
                    where = [f"  where {key} is {show_first(v[group:])}" for key, v in keys.items()]
                    raise ComputeError(
                        "\n".join([reason, f"  in {self.values[name]!r}", *where]), group
                    ) from error.__cause__
        return results

    def _with_categories(self, keys: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Return key columns, with those that had ordered categories encoded as such."""
        types = self._state.types
        return {
            name: with_categories(values, InputId(None, position), self._grouping, types)
            for position, (name, values) in enumerate(keys.items())
        }

    def explain(self, schema: SchemaLike | None = None, stage: ExplainStage = "plan") -> str:
        """Return the "plan", "source", "llvm" or "asm" for a schema, or for the one last seen."""
        binding = self.binding(schema)
        if schema is not None:
            with self._locks.call:
                self._bind(dtypes.resolve_schema(schema))  # later calls default to this schema
        return explain(binding, stage)

    def binding(self, schema: SchemaLike | None = None) -> Aggregation:
        """Return the aggregation bound to a schema, which is what `explain` describes."""
        if schema is None and self._latest is None and self.references.columns:
            raise ExpressionError("this aggregator has met no data yet, so pass a schema")
        if schema is None:
            schema = self._latest.schema if self._latest else {}
        given = dtypes.resolve_schema(schema), self._state.types, tuple(self._lease.versions())
        return BoundUpdate(self._grouping, *given).aggregation

    def _open_udafs(self) -> None:
        if self._grouping.udafs:
            self._lease.hold()

    def close(self) -> None:
        """Close the user's functions that it has opened. Using it opens them again."""
        self._lease.close()
        for finisher in self._finishers.values():
            finisher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    if not TYPE_CHECKING:

        def __call__(self, *_: object) -> None:
            raise ExpressionError(
                "an aggregator is not called; use update(data), and then result()"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        keys = [expr.alias(name) for name, expr in self.keys.items()]
        return Aggregator, (self.value, keys, self.where), (self.to_arrow(),)

    def __setstate__(self, state: tuple[pa.Table]) -> None:
        self.merge(*state)

    def _repr_html_(self) -> str | None:
        from turbine.notebook import plans

        return plans.plan_html(self)

    def __repr__(self) -> str:
        keys = f", key={list(self.keys.values())!r}" * bool(self.keys)
        where = "" if self.where is None else f", where={self.where!r}"
        return f"turbine.Aggregator({self.value!r}{keys}{where})"
