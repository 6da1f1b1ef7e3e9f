"""Aggregates a stream, and emits after each batch the changes to the result: its changelog."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import aggregates as agg
from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import serialising
from turbine.arrow import encodings
from turbine.arrow.arrays import from_numbers
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node, column
from turbine.ir.text import is_text
from turbine.lazy import pc
from turbine.operators.base import Operator, OperatorState
from turbine.operators.compute import ComputeOperator
from turbine.operators.pieces import (
    OP,
    ROW,
    Piece,
    as_one_array,
    as_one_batch,
    concat_pieces,
    spare_names,
)
from turbine.planner.explain import ExplainStage
from turbine.runtime.group_state import Numbers
from turbine.runtime.numbered import NumberedAggregator
from turbine.udfs.aggregate import UserAggregate

_GROUP = "$group"  # a hidden column: the number of the group that a row belongs to
OPS = ("insert", "update_before", "update_after", "delete")
ADDING = ("insert", "update_after")  # the changes that add a row; the others retract one

Values = Mapping[str, agg.Aggregate]  # aggregates, by the name of their result column


class ChangelogOperator(Operator):
    """The operator that aggregates a stream. If it `retracts`, its input is a changelog too."""

    def __init__(
        self, keys: Mapping[str, Node], values: Values, where: Node | None, *, retracts: bool
    ) -> None:
        if OP in {*keys, *values}:
            raise ExpressionError(f"{OP!r} is the column that says how a row changes; rename yours")
        for name in (ROW, _GROUP):
            if name in keys or name in values:
                raise ExpressionError(f"the name {name!r} is reserved in a stream; rename yours")
        self.title = "aggregate, emitting changes" + " and retracting" * retracts
        self._keys, self._retracts = list(keys), retracts
        # Compute the aggregates' arguments first, so that the rows can be kept and retracted later.
        inputs = {**keys, _GROUP: fn.lit(0).node}
        if retracts:
            inputs |= {OP: column(OP), ROW: column(ROW)}
        spare = spare_names(keys)

        def on_inputs(value: agg.Aggregate) -> agg.Aggregate:
            swaps = {node: column(next(spare)) for node in value.nodes}
            for node, stand_in in swaps.items():
                is_guarded = value.where not in (None, node)
                guarded = (
                    fn.when(Expr(value.where)).then(Expr(node)).node
                    if value.where and is_guarded
                    else node
                )
                inputs[stand_in.options["name"]] = guarded
            return value.with_nodes(swaps)

        self._values = {name: value.with_operands(on_inputs) for name, value in values.items()}
        self._inputs = ComputeOperator(inputs, where)
        # This aggregator is given no rows. It supplies the schema, the plan and the functions.
        self._prototype = _aggregator_for(self._values, self._keys)
        self.functions = [*self._inputs.functions, *self._prototype.functions]
        if retracts:
            self._prototype.require("retract", "input that has updates and deletes")

    def schema(self, *given: pa.Schema) -> pa.Schema:
        result = self._prototype.output_schema(self._inputs.schema(*given))
        return pa.schema([*result, (OP, pa.string()), (ROW, pa.int64())])

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        folding = self._prototype.explain(self._inputs.schema(*given), stage)
        return self._inputs.explain(given, stage) + folding

    def _start(self) -> None:
        kind = _RetractableTotals if self._retracts else _AppendOnlyTotals
        self._inputs, self._has_emitted = self._inputs.open(), False
        self._numbering = _aggregator_for({_GROUP: agg.Count()}, self._keys)
        self._totals = kind(self._values, is_keyed=bool(self._keys))

    def push(self, piece: Piece, port: int = 0) -> Iterator[Piece]:
        totals = self._totals
        for rows in map(as_one_batch, self._inputs.push(piece)):
            retracted = totals.groups_retracted_from(rows)
            if self._retracts:
                rows = _net_additions(rows)
            groups = self._numbering.number(rows)
            touched = np.union1d(groups, retracted) if self._keys else np.zeros(1, np.int64)
            before = totals.results(touched if self._has_emitted else touched[:0])
            totals.change(rows.set_column(len(self._keys), _GROUP, from_numbers(groups)))
            self._has_emitted = True
            yield self._changes(before, totals.results(touched))

    def snapshot(self) -> OperatorState:
        if not self._has_emitted:
            return {}
        return {"groups": self._numbering.to_arrow(), **self._totals.snapshot()}

    def restore(self, state: OperatorState) -> None:
        if state:
            self._has_emitted = True
            self._numbering.merge(state["groups"])
            self._totals.restore(state)

    def close(self) -> None:
        self._totals.close()
        self._inputs.close()

    def _changes(self, before: pa.Table, after: pa.Table) -> pa.Table:
        """Return each changed group's old row and then its new one, marked with their `_op`."""
        both = pa.table(as_one_batch(concat_pieces([before, after] if len(before) else [after])))
        groups, is_new = both[_GROUP].to_numpy(), np.arange(len(both)) >= len(before)
        _, old, new = np.intersect1d(groups[~is_new], groups[is_new], True, return_indices=True)
        new += len(before)
        # Each kind is a position in OPS. A group that is in both tables is an update.
        kinds, is_kept = np.where(is_new, 0, 3), np.ones(len(both), np.bool_)
        kinds[old], kinds[new] = 1, 2
        is_kept[old] = is_kept[new] = _differ(*(both.take(rows) for rows in (old, new)))
        order = np.argsort(groups, kind="stable")
        order = order[is_kept[order]]
        changed = both.take(order)
        columns = self._numbering.keys_of(groups[order]) | {n: changed[n] for n in self._values}
        return pa.table(columns | {OP: pa.array(OPS).take(kinds[order]), ROW: groups[order]})


def _net_additions(changes: pa.RecordBatch) -> pa.RecordBatch:
    """Return the rows that a batch of changes adds and does not itself retract."""
    _, from_the_end = np.unique(changes[ROW].to_numpy()[::-1], return_index=True)
    latest = changes.take(np.sort(len(changes) - 1 - from_the_end))
    return latest.filter(pc.is_in(encodings.plain(latest[OP]), pa.array(ADDING)))


def _differ(before: pa.Table, after: pa.Table) -> Any:
    """Return, for each row, whether two tables differ in any column."""
    differs = np.zeros(len(before), np.bool_)
    for a, b in zip(before.columns, after.columns, strict=True):
        is_plain_text = is_text(dtypes.logical(a.type)) and not dtypes.is_json(a.type)
        if not (dtypes.is_native(a.type) or is_plain_text):
            a, b = (pa.chunked_array([_as_bytes(each)]) for each in (a, b))
        differs |= pc.xor(a.is_null(), b.is_null()).to_numpy()
        if pa.types.is_floating(a.type):  # NaN equals NaN here, but 0.0 differs from -0.0
            x, y = a.to_numpy(), b.to_numpy()
            differs |= ((x != y) | (np.signbit(x) != np.signbit(y))) & ~(np.isnan(x) & np.isnan(y))
        else:
            differs |= pc.not_equal(a, b).fill_null(False).to_numpy()
    return differs


def _as_bytes(values: pa.ChunkedArray) -> pa.Array:
    """Return bytes that are equal for equal values, of a type that Arrow cannot compare."""
    return serialising.to_bytes(as_one_array(values))


def _aggregator_for(values: Values, keys: list[str]) -> NumberedAggregator:
    return NumberedAggregator(
        agg.Multi(*(value.alias(name) for name, value in values.items())), keys
    )


class _AppendOnlyTotals:
    """The aggregates of rows that are only ever added, by the group number in `_GROUP`."""

    def __init__(self, values: Values, *, is_keyed: bool) -> None:
        self.aggregator = _aggregator_for(values, [_GROUP] * is_keyed)

    def groups_retracted_from(self, rows: pa.RecordBatch) -> Numbers:
        """Return the groups from which a batch of changes retracts rows.

        Call it before `change`.
        """
        return np.empty(0, np.int64)

    def change(self, rows: pa.RecordBatch) -> None:
        """Apply a batch of changes, given the rows that it adds."""
        self.aggregator.update(rows)

    def results(self, groups: Numbers) -> pa.Table:
        """Return the results of those of the given groups that have rows, in the given order."""
        aggregator = self.aggregator
        groups = groups[groups < aggregator.state.groups]
        return pa.table(
            aggregator.finish(
                {_GROUP: from_numbers(groups)}, aggregator.state, groups, aggregator.values
            )
        )

    def snapshot(self) -> OperatorState:
        return {"totals": self.aggregator.to_arrow()}

    def restore(self, state: OperatorState) -> None:
        self.aggregator.merge(state["totals"])

    def close(self) -> None:
        self.aggregator.close()


class _RetractableTotals:
    """The aggregates of rows that can be retracted as well as added.

    A user's `AggregateFunction` has its own `retract`. The other aggregates are recomputed from the
    current rows, which is exact even for a maximum or a sum of floats.
    """

    def __init__(self, values: Values, *, is_keyed: bool) -> None:
        own = {
            n: v
            for n, v in values.items()
            if isinstance(v, UserAggregate) and v.function.has_protocol
        }
        others = {name: value for name, value in values.items() if name not in own}
        self._retracting = _AppendOnlyTotals(own, is_keyed=is_keyed) if own else None
        self._recomputed = _aggregator_for(others or {ROW: agg.Count()}, [_GROUP] * is_keyed)
        self._is_keyed = is_keyed
        self._rows: pa.Table | None = None  # every row that was added and not yet retracted
        # For each of `_rows`, whether the batch in progress retracts it.
        self._is_retracted = np.zeros(0, np.bool_)

    def groups_retracted_from(self, rows: pa.RecordBatch) -> Numbers:
        if self._rows is None:
            self._rows = pa.table(rows[:0])
        self._is_retracted = np.isin(self._rows[ROW].to_numpy(), rows[ROW].to_numpy())
        groups: Numbers = self._rows[_GROUP].to_numpy()[self._is_retracted]
        return groups

    def change(self, rows: pa.RecordBatch) -> None:
        assert self._rows is not None
        if self._retracting:
            self._retracting.aggregator.retract(self._rows.filter(self._is_retracted))
            self._retracting.change(rows)
        self._rows = pa.table(
            as_one_batch(concat_pieces([self._rows.filter(~self._is_retracted), rows]))
        )

    def results(self, groups: Numbers) -> pa.Table:
        assert self._rows is not None
        with self._recomputed.blank() as totals:
            totals.update(self._rows.filter(np.isin(self._rows[_GROUP].to_numpy(), groups)))
            table = totals.result()
        if self._is_keyed:
            table = table.sort_by(_GROUP)
        else:
            table = table.append_column(_GROUP, pa.array([0]))[: len(groups)]
        if self._retracting:
            own = self._retracting.results(table[_GROUP].to_numpy()).drop_columns(_GROUP)
            table = pa.table(
                [*table.columns, *own.columns], [*table.column_names, *own.column_names]
            )
        return table.drop_columns([ROW] if ROW in table.column_names else [])

    def snapshot(self) -> OperatorState:
        return {"rows": self._rows, **(self._retracting.snapshot() if self._retracting else {})}

    def restore(self, state: OperatorState) -> None:
        self._rows = state["rows"]
        if self._retracting:
            self._retracting.restore(state)

    def close(self) -> None:
        if self._retracting:
            self._retracting.close()
