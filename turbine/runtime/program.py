"""The public interface for expressions: `compile`, `evaluate` and `Program`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import SchemaLike
from turbine.errors import ExpressionError
from turbine.expr.node import Node
from turbine.expr.wrapper import Expr, Plain, as_subject
from turbine.functions.times import now
from turbine.planner.bind import with_output_name
from turbine.planner.columns import References, Signature
from turbine.planner.explain import ExplainStage, explain
from turbine.planner.projection import Projection
from turbine.profiling import COMPILING, Profile, timing
from turbine.runtime.inputs import as_batches, as_table, numbering_rows
from turbine.runtime.runner import Runner
from turbine.runtime.udf_runner import UdfRunner
from turbine.udfs.declaration import Lease

Exprs: TypeAlias = Expr | Plain | Mapping[str, Expr | Plain] | Sequence[Expr | str]

MOST_PLANS = 32  # cached in each program; the least recently used is evicted
_MAX_RECENT_SCHEMAS = 8  # the input schemas for which a program keeps a function ready to call


class Program:
    """Expressions that compile for the column types that they meet.

    A program can be shared by threads, and pickled.
    """

    def __init__(self, exprs: Exprs, where: Expr | Plain = None) -> None:
        self.exprs = named(exprs) if isinstance(exprs, Mapping | list | tuple) else as_expr(exprs)
        self.where = None if where is None else as_expr(where)
        by_name = {"value": self.exprs} if isinstance(self.exprs, Expr) else self.exprs
        outputs = {name: expr.node for name, expr in by_name.items()}
        where_node = None if self.where is None else self.where.node
        self.references = References([*outputs.values(), *filter(None, [where_node])])
        plan = functools.partial(
            _plan, outputs, where_node, by_name is not self.exprs, self.references
        )
        self._runner_for = functools.lru_cache(MOST_PLANS)(plan)
        self._recent: list[tuple[pa.Schema, Callable[[pa.RecordBatch], Any]]] = []
        self._latest: Runner | None = None
        self._lease = Lease(self.references.functions)
        self._versions = self._lease.versions()

    def __call__(self, data: Any) -> Any:
        """Run on some data.

        A batch gives an Array or a RecordBatch, and a table gives a ChunkedArray or a Table.
        """
        if self._versions:
            self._lease.hold()
            self._refresh()
        if not isinstance(data, pa.RecordBatch):
            table = as_table(data, self.references)
            runner, positions = self._bind(table.schema)
            return self.references.guarded(functools.partial(runner.run_table, positions))(table)
        schema = data.schema
        for known, run in self._recent:
            if schema.equals(known):
                return run(data)
        return self._prepare(schema)(data)

    def stream(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Lazily yield a result for each batch. An error's `row` counts from the first batch."""
        return numbering_rows(self, as_batches(batches, self.references))

    def explain(self, schema: SchemaLike | None = None, stage: ExplainStage = "plan") -> str:
        """Return the "plan", "source", "llvm" or "asm" for a schema, or for the latest one."""
        return explain(self._bound(schema).projection, stage)

    def profile(self, data: Any) -> Profile:
        """Run once, on one thread, and say how long compiling and each stage took."""
        table = (
            pa.table(data) if isinstance(data, pa.RecordBatch) else as_table(data, self.references)
        )
        with Profile() as profile:
            self(table)
        return profile

    def binding(self, schema: SchemaLike | None = None) -> Projection:
        """Return the bound projection that `explain` shows, without changing the latest schema."""
        latest = self._latest
        try:
            return self._bound(schema).projection
        finally:
            self._latest = latest

    def output_schema(self, schema: SchemaLike | None = None) -> pa.Schema:
        """Return the result's names and types, without compiling. An unnamed output is "value"."""
        return self._bound(schema).schema

    def close(self) -> None:
        """Close the user's functions that it has opened. A later call opens them again."""
        self._lease.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refresh(self) -> None:
        """Drop the plans if a user's function, or a value that it reads, has changed."""
        if (versions := self._lease.versions()) != self._versions:
            self._runner_for.cache_clear()
            self._recent, self._versions = [], versions

    def _bound(self, schema: SchemaLike | None) -> Runner:
        """Return the runner for a schema, or for the latest one if it is None."""
        self._refresh()
        if schema is None and self._latest:
            schema = self._latest.projection.schema
        if schema is not None:
            return self._bind(dtypes.resolve_schema(schema))[0]
        if self.references.columns:
            raise ExpressionError("this program has met no data yet, so pass a schema")
        return self._bind(pa.schema([]))[0]

    def _bind(self, schema: pa.Schema) -> tuple[Runner, list[int]]:
        """Return the runner for a schema, and the positions of the columns that it reads."""
        try:
            positions = self.references.locate(schema.names)
        except ExpressionError as error:
            by_name = {} if isinstance(self.exprs, Expr) else self.exprs
            raise with_output_name(error, {n: [e.node] for n, e in by_name.items()}) from None
        runner = self._latest = self._runner_for(Signature(schema, positions))
        return runner, positions

    def _prepare(self, schema: pa.Schema) -> Callable[[pa.RecordBatch], Any]:
        """Make the function that runs batches of a schema, and keep it among the recent ones."""
        runner, positions = self._bind(schema)
        run = self.references.guarded(runner.for_batches(positions, len(schema)))
        self._recent = [(schema, run), *self._recent[: _MAX_RECENT_SCHEMAS - 1]]
        return run

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.exprs, self.where, self._latest and self._latest.projection.schema)

    def _repr_html_(self) -> str | None:
        from turbine.notebook import plans

        return plans.plan_html(self)

    def __repr__(self) -> str:
        where = "" if self.where is None else f", where={self.where!r}"
        return f"turbine.compile({self.exprs!r}{where})"


def _restore(exprs: Exprs, where: Expr | None, schema: pa.Schema | None) -> Program:
    program = Program(exprs, where)
    if schema is not None:
        program.output_schema(schema)
    return program


@timing(COMPILING)
def _plan(
    outputs: dict[str, Node],
    where: Node | None,
    is_single_output: bool,
    references: References,
    signature: Signature,
) -> Runner:
    project = functools.partial(Projection, outputs, where, references.fields(signature))
    return (
        UdfRunner(project, is_single_output)
        if references.functions or now.is_read_by(references.nodes)
        else Runner(project(), is_single_output)
    )


def as_expr(value: object) -> Expr:
    return value if isinstance(value, Expr) else Expr(as_subject(value))


def named(exprs: Mapping[str, object] | Sequence[object]) -> dict[str, Expr]:
    """Return the expressions by their output names."""
    if not exprs:
        raise ExpressionError("there are no expressions to compute")
    is_mapping = isinstance(exprs, Mapping)
    pairs = exprs.items() if isinstance(exprs, Mapping) else ((as_expr(e).name, e) for e in exprs)
    result: dict[str, Expr] = {}
    for name, expr in pairs:
        if name is None and not is_mapping:
            References([as_expr(expr).node])  # raises for an aggregate, which no name would help
            raise ExpressionError(f'{expr!r} needs a name for its column; add .alias("name")')
        if not isinstance(name, str):
            raise ExpressionError(f"an output's name is a str, not {name!r}")
        if name in result:
            raise ExpressionError(f"two outputs are named {name!r}; alias one of them")
        result[name] = as_expr(expr)
    return result


def compile(exprs: Exprs, where: Expr | Plain = None, schema: SchemaLike | None = None) -> Program:
    """Make a program of one expression, a `{name: expression}` mapping or a list of named ones.

    `where` keeps the rows for which it is true. With `schema`, the program binds and compiles now
    instead of on its first batch.
    """
    program = Program(exprs, where)
    if schema is not None:
        program._prepare(dtypes.resolve_schema(schema))
    return program


def evaluate(expr: Expr, /, **columns: Any) -> list[Any]:
    """Try an expression on a few values: `evaluate(col("a") + 1, a=[1, 2])` is `[2, 3]`."""
    with Program(expr) as program:
        return list(program(columns or {"": [None]}).to_pylist())
