"""The stages of a frame's plan. Each turns pieces into pieces, and gives at least one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine.aggregates import Aggregate, Multi
from turbine.dataframe.sources import Piece
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.functions.support import arrays
from turbine.planner.explain import ExplainStage
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.inputs import numbering_rows
from turbine.runtime.program import Program

_ROWS_AT_A_TIME, _ROWS_BEFORE_A_LIMIT = 1 << 20, 1 << 13


class Stage:
    title: str
    functions: Sequence[Any] = ()  # the users', which are open during a run

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        raise NotImplementedError

    def schema(self, given: pa.Schema) -> pa.Schema:
        return given

    def explain(self, given: pa.Schema, stage: ExplainStage) -> str:
        return ""


class Compute(Stage):
    """Any run of projections and filters, as one program."""

    title = "compute"

    def __init__(
        self, columns: Mapping[str, Node], where: Node | None, *, is_limited: bool
    ) -> None:
        self._program = Program(
            {name: Expr(node) for name, node in columns.items()}, Expr(where) if where else None
        )
        self._most_rows = _ROWS_BEFORE_A_LIMIT if is_limited else _ROWS_AT_A_TIME
        self.functions = self._program.references.functions

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        size = self._most_rows
        slices = (p.slice(start, size) for p in pieces for start in range(0, len(p) or 1, size))
        with self._program:
            yield from numbering_rows(self._program, slices)

    def schema(self, given: pa.Schema) -> pa.Schema:
        return self._program.output_schema(given)

    def explain(self, given: pa.Schema, stage: ExplainStage) -> str:
        return self._program.explain(given, stage)


class Reduce(Stage):
    """An aggregation of all the rows, fused with the projections and filters before it."""

    title = "aggregate"

    def __init__(
        self, keys: Mapping[str, Node], values: Mapping[str, Aggregate], where: Node | None
    ) -> None:
        self._model = Aggregator(
            Multi(*(value.alias(name) for name, value in values.items())),
            [Expr(node, name) for name, node in keys.items()],
            Expr(where) if where else None,
        )
        self.functions = self._model.functions

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        with self._model.blank() as totals:
            for _ in numbering_rows(totals.update, pieces):
                pass
            result = totals.result()
        yield result

    def schema(self, given: pa.Schema) -> pa.Schema:
        return self._model.output_schema(given)

    def explain(self, given: pa.Schema, stage: ExplainStage) -> str:
        return self._model.explain(given, stage)


class Order(Stage):
    """A stable sort with nulls last. It keeps only the first rows if a limit follows."""

    def __init__(self, keys: Sequence[tuple[str, bool]], limit: int | None) -> None:
        self._keys, self._limit = keys, limit
        self.title = "sort" if limit is None else f"sort, keeping the first {limit:,}"

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        held: list[Piece] = []
        for piece in pieces:
            held.append(piece)
            if self._limit is not None and sum(map(len, held)) > 2 * self._limit:
                held = [self._sorted(held)]
        yield self._sorted(held)

    def _sorted(self, pieces: list[Piece]) -> pa.Table:
        table = joined(pieces)
        self.schema(table.schema)
        columns = {name: whole(table[name]) for name in table.column_names}
        ways = [(name, "descending" if down else "ascending") for name, down in self._keys]
        order = pc.sort_indices(pa.table({n: arrays.plain(columns[n]) for n, _ in ways}), ways)[
            : self._limit
        ]
        return pa.table({name: taken(values, order) for name, values in columns.items()})

    def schema(self, given: pa.Schema) -> pa.Schema:
        for dtype in (dtypes.logical(given.field(name).type) for name, _ in self._keys):
            if pa.types.is_nested(dtype):
                raise ExpressionError(f"cannot sort by a {dtype}")
        return given


def whole(values: pa.ChunkedArray) -> pa.Array:
    return (
        values.chunk(0)
        if values.num_chunks == 1
        else arrays.join(values.chunks or [pa.nulls(0, values.type)])
    )


def taken(values: pa.Array, order: Any) -> pa.Array:
    order = order if isinstance(order, pa.Array) else arrays.from_numbers(order)
    try:
        return values.take(order)
    except pa.ArrowNotImplementedError:  # such as views
        return arrays.take(values, order).cast(values.type)


def joined(pieces: Sequence[Piece]) -> pa.Table:
    tables = [piece if isinstance(piece, pa.Table) else pa.table(piece) for piece in pieces]
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


class Head(Stage):
    def __init__(self, count: int) -> None:
        self._count, self.title = count, f"limit {count:,}"

    def run(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        left = self._count
        for piece in pieces:
            yield piece.slice(0, left)
            left -= len(piece)
            if left <= 0:
                return
