"""The operator that adds the columns of the window functions which share an ordering."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from turbine.expr.node import COLUMN, Node
from turbine.expr.printer import to_python
from turbine.expr.windows import WindowCall, WindowOrder, window_node
from turbine.operators.base import Operator, OperatorState, PartitionKey
from turbine.operators.pieces import Piece, as_one_array, concat_pieces, take_rows
from turbine.operators.window import functions
from turbine.operators.window.aggregating import FrameAggregate
from turbine.operators.window.partitions import Partitions, check_types, name_of
from turbine.planner.explain import ExplainStage


class WindowOperator(Operator):
    """Holds all its rows, and returns them in the same order with a column for each call.

    Each expression of the ordering and of the calls is a column, or in an aggregate, a literal.
    With a `limit`, it may leave out rows whose rank is greater than that.
    """

    is_rowwise, holds_input = False, True

    def __init__(
        self, ordering: WindowOrder, calls: Mapping[str, WindowCall], limit: int | None = None
    ) -> None:
        self._ordering, self._calls, self._limit = ordering, calls, limit
        self._aggregates = {n: FrameAggregate(c.aggregate) for n, c in calls.items() if c.aggregate}
        self.functions = [f for each in self._aggregates.values() for f in each.functions]
        nodes: list[Node] = [*ordering.nodes, *(n for call in calls.values() for n in call.nodes)]
        self._read = list(dict.fromkeys(name_of(n) for n in nodes if n.function == COLUMN))
        self.partition_keys = [PartitionKey([name_of(key)]) for key in ordering.partition_by]
        self.title = "window" if limit is None else f"window, for the first {limit:,} of each"

    def schema(self, *given: pa.Schema) -> pa.Schema:
        check_types(rows := given[0], self._ordering)
        for name, call in self._calls.items():
            value = self._aggregates.get(name)
            dtype = value.result_type(rows) if value else functions.result_type(call, rows)
            rows = rows.append(pa.field(name, dtype))
        return rows

    def explain(self, given: Sequence[pa.Schema], stage: ExplainStage) -> str:
        nodes = {name: window_node(call, self._ordering) for name, call in self._calls.items()}
        return "".join(f"{name!r} = {to_python(node)}\n" for name, node in nodes.items())

    def _start(self) -> None:
        self._held: list[Piece] = []

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        self._held.append(piece)
        return ()

    def finish(self, port: int = 0) -> Iterable[Piece]:
        table, self._held = concat_pieces(self._held), []
        schema = self.schema(table.schema)  # which raises if a type does not suit
        if not len(table):
            return [pa.record_batch([pa.nulls(0, field.type) for field in schema], schema.names)]
        rows = self._partitions(table)
        if self._limit and (leading := rows.leading_rows(self._limit)) is not None:
            kept = [take_rows(as_one_array(values), leading) for values in table.columns]
            rows = self._partitions(table := pa.table(kept, table.column_names))
        for name, call in self._calls.items():
            value = self._aggregates.get(name)
            result = value.compute(rows, call.frame) if value else functions.compute(call, rows)
            table = table.append_column(name, result)
        return [table]

    def _partitions(self, table: pa.Table) -> Partitions:
        columns = [as_one_array(table[name]) for name in self._read] or [pa.nulls(len(table))]
        return Partitions(pa.record_batch(columns, self._read or [""]), self._ordering)

    def snapshot(self) -> OperatorState:
        return {"rows": concat_pieces(self._held)} if self._held else {}

    def restore(self, state: OperatorState) -> None:
        self._held = list(state.values())
