"""`DataFrame`, and the ways to make one."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

import pyarrow as pa

from turbine import dtypes, progress
from turbine.aggregates import Aggregate, Multi
from turbine.arrow.inferred import ConversionError
from turbine.arrow.tables import in_schema
from turbine.dataframe.changelog import ROW, refuse_on_changes
from turbine.dataframe.fusion import refuse_clashes
from turbine.dataframe.glance import Glance, glance_at
from turbine.dataframe.plan import Plan
from turbine.dataframe.sources import OP, FileSource, Piece, Source, StreamSource, TableSource
from turbine.dataframe.stages import joined
from turbine.dataframe.steps import Filter, Group, Join, Limit, Project, Sort, Step
from turbine.dtypes import SchemaLike
from turbine.errors import ExpressionError, UnknownNameError, suggest
from turbine.expr import Expr
from turbine.expr.catalog import bind_arguments
from turbine.expr.node import COLUMN, Node
from turbine.expr.printer import quote
from turbine.expr.wrapper import Plain
from turbine.forking import cached_property
from turbine.planner.columns import References
from turbine.planner.explain import ExplainStage
from turbine.runtime.inputs import as_table
from turbine.runtime.program import as_expr, named
from turbine.udfs.tables.built_in import BuiltIn
from turbine.udfs.tables.call import TableFunctionCall
from turbine.udfs.tables.declared import Udtf, udtf

Column = Expr | str


class _Names(NamedTuple):
    known: tuple[str, ...]
    are_all: bool  # or else the source has others, which only reading it will tell


class DataFrame:
    """Rows to be computed. A method gives a new frame; nothing runs until a result is read."""

    def __init__(
        self, source: Source, steps: tuple[Step, ...] = (), names: _Names | None = None
    ) -> None:
        self._source, self._steps = source, steps
        self._names = names or _Names(tuple(source.names or ()), source.names is not None)
        self._is_aggregated = any(isinstance(step, Group) for step in steps)

    @property
    def has_changes(self) -> bool:
        """Whether its rows are known to be changes, with the column `_op`."""
        return self._source.has_changes or (self._source.is_stream and self._is_aggregated)

    def _then(self, step: Step, names: _Names | None = None) -> "DataFrame":
        if self.has_changes:
            refuse_on_changes(step)
        references = References(step.nodes)
        if self._names.are_all:
            references.locate(self._names.known)
        else:
            references.refuse_bare(self._names.known)
        for function in references.functions:
            self._check(function)
        return DataFrame(self._source, (*self._steps, step), names or self._names)

    def _check(self, function: Any) -> None:
        if function.concurrency and not self._source.is_stream:
            raise ExpressionError(
                f"{function.name} sets concurrency, but in batch mode the engine chooses it; "
                "leave it out, or read the input with from_stream()"
            )

    def _project(self, columns: dict[str, Node], *, keeps_others: bool) -> "DataFrame":
        others = self._names.known if keeps_others else (OP,) * self.has_changes
        names = _Names(
            tuple(dict.fromkeys([*others, *columns])), self._names.are_all or not keeps_others
        )
        return self._then(Project(columns, keeps_others), names)

    def select(self, /, *columns: Column, **named: Expr | Plain) -> "DataFrame":
        """Just these columns. A string names one, and an expression needs an alias or a keyword."""
        return self._project(_by_name(columns, named), keeps_others=False)

    def with_columns(self, /, *exprs: Column, **named: Expr | Plain) -> "DataFrame":
        """Add columns, or replace those of the same names. Each sees the frame as it was."""
        return self._project(_by_name(exprs, named), keeps_others=True)

    def with_column(self, name: str, expr: Expr | Plain) -> "DataFrame":
        """Add a column, or replace the one of that name."""
        return self.with_columns(as_expr(expr).alias(name))

    def filter(self, *predicates: Expr | Plain) -> "DataFrame":
        """The rows for which all are true. Each is tested only where those before it are."""
        if not predicates:
            raise ExpressionError("filter() needs a condition")
        steps = (Filter(as_expr(predicate).node) for predicate in predicates)
        return functools.reduce(DataFrame._then, steps, self)

    def group_by(self, /, *keys: Column, **named: Expr | Plain) -> "GroupedDataFrame":
        return GroupedDataFrame(self, _by_name(keys, named) if keys or named else {})

    def agg(self, /, *aggs: Aggregate | Multi, **named: Aggregate) -> "DataFrame":
        """Aggregates of all the rows."""
        return self.group_by().agg(*aggs, **named)

    def sort(self, *keys: Column, descending: bool = False) -> "DataFrame":
        """A stable sort, with nulls last. `descending` is for every key, and `.desc()` for one."""
        if self._source.is_stream:
            raise ExpressionError(
                "a stream has no end to sort by; collect() it first, or use from_arrow()"
            )
        if not keys:
            raise ExpressionError("sort() needs a key")
        exprs = map(as_expr, _flattened(keys))
        return self._then(Sort([(expr.node, descending or expr.descending) for expr in exprs]))

    def limit(self, count: int) -> "DataFrame":
        """The first rows. No more of the input is read than it takes."""
        if isinstance(count, bool) or not hasattr(count, "__index__") or count < 0:
            raise ExpressionError(f"a limit is a number of rows, not {count!r}")
        return self._then(Limit(min(int(count), sys.maxsize)))

    def flat_map(self, function: Callable[..., Any]) -> "DataFrame":
        """Just the rows that a table function emits when it is given each row as a dict."""
        declared = function if isinstance(function, Udtf) else udtf(function)
        declared(None)  # which checks that it takes one argument
        return self._join(Join(declared, None, [None], declared.columns, keeps_others=False))

    def join_table_function(
        self, call: TableFunctionCall, how: Literal["inner", "left"] = "inner"
    ) -> "DataFrame":
        """Each row's columns, then those of each row that a table function emits for it.

        A left join also keeps the rows for which it emits nothing.
        """
        if how not in ("inner", "left"):
            raise ExpressionError(f'how is "inner" or "left", not {how!r}')
        return self._join(_join_of(call, keeps_others=True, keeps_all_rows=how == "left"))

    def _join(self, join: Join) -> "DataFrame":
        if join.order_by and self._source.is_stream:
            raise ExpressionError(
                "a stream cannot be ordered, as an earlier row may yet come; leave out order_by, "
                "and each partition sees its rows as they arrive"
            )
        others = self._names.known if join.keeps_others else ()
        refuse_clashes(join, others)
        return self._then(
            join, _Names((*others, *join.columns), self._names.are_all or not join.keeps_others)
        )

    @property
    def references(self) -> References:
        """Of all its expressions."""
        return References(node for step in self._steps for node in step.nodes)

    @property
    def columns(self) -> list[str]:
        """The names of the result, which take less reading than its `schema`."""
        if not self._names.are_all:
            self._names = _Names(
                tuple(dict.fromkeys([*self._source.find_names(), *self._names.known])), True
            )
        return list(self._names.known)

    @cached_property
    def _kept_plan(self) -> Plan:
        return Plan(self._source, self._steps)

    @property
    def _plan(self) -> Plan:
        """A file is read anew each time, as it may have changed."""
        return (
            Plan(self._source, self._steps)
            if isinstance(self._source, FileSource)
            else self._kept_plan
        )

    @property
    def schema(self) -> pa.Schema:
        """The names and types. This reads a text file through, or waits for a stream's start."""
        return self._plan.schemas[-1]

    def explain(self, stage: ExplainStage = "plan") -> str:
        """The "plan", or the "source", "llvm" or "asm" of its kernels."""
        return self._plan.explain(stage)

    def collect(self, client: Any = None) -> pa.Table:
        """The whole result. With a Dask `client`, its cluster does the work."""
        with progress.shown():
            return joined(list(self._run(self._plan, client)))

    def glance(self, count: int = 5) -> Glance:
        """The columns and the first rows, as far as those are quick and harmless to get."""
        names = list(self._names.known)
        if not self._names.are_all:
            others = self._source.find_names() if self._source.has_header else ["..."]
            names = list(dict.fromkeys([*others, *names]))
        return glance_at(self._source, self._steps, names, count)

    def _run(self, plan: Plan, client: Any) -> Iterator[Piece]:
        if client is None:
            return plan.run()
        if self._source.is_stream:
            raise ExpressionError("a stream cannot run on a cluster; read files, or use a consumer")
        from turbine.dataframe import cluster

        return cluster.run(plan, client)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The result a batch at a time, as the input is read."""
        return _batches(self._plan.run())

    def write_parquet(
        self,
        path: str | os.PathLike[str],
        client: Any = None,
        *,
        compression: str | None = "snappy",
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        """Write the result to a path or URL, where it appears only once it is whole.

        With `partition_by` it is a new folder, with a subfolder such as `year=2024` for each value.
        """
        keys = [partition_by] if isinstance(partition_by, str) else list(partition_by or ())
        self._write(path, "parquet", client, compression=compression, partition_by=keys)

    def write_csv(
        self,
        path: str | os.PathLike[str],
        client: Any = None,
        *,
        separator: str | None = None,
        header: bool = True,
    ) -> None:
        """Like `write_parquet`. The separator is a comma, or a tab if the name ends in .tsv."""
        self._write(path, "csv", client, separator=separator, header=header)

    def write_json(self, path: str | os.PathLike[str], client: Any = None) -> None:
        """Like `write_parquet`, as JSON Lines."""
        self._write(path, "jsonl", client)

    def write_ipc(self, path: str | os.PathLike[str], client: Any = None) -> None:
        """Like `write_parquet`, as an Arrow IPC file, or a stream if the name ends in .arrows."""
        self._write(path, "arrow", client)

    def _write(
        self, path: str | os.PathLike[str], format: str, client: Any, **settings: Any
    ) -> None:
        from turbine import formats

        options = formats.WriteOptions(**settings)
        with progress.shown():
            reader = self.to_reader(client)
            formats.write_file(path, reader.schema, reader, format, options)

    def to_reader(self, client: Any = None) -> pa.RecordBatchReader:
        """Like `to_batches`, with every batch in one schema."""
        plan = self._plan
        schema = plan.schemas[-1]
        batches = _batches(self._run(plan, client))
        return pa.RecordBatchReader.from_batches(schema, (_as_typed(b, schema) for b in batches))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    if not TYPE_CHECKING:  # which should go on refusing these

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(name)
            advice = suggest(name, (own for own in dir(self) if own[0] != "_"), "methods")
            if hasattr(pa.Table, name):
                advice = f"collect() gives a pyarrow.Table, which does: collect().{name}"
            raise UnknownNameError(f"a frame has no {name!r}; {advice}")

        def __getitem__(self, name: object) -> NoReturn:
            shown = quote(name) if isinstance(name, str) else "..."
            raise ExpressionError(
                f"a frame has no rows to index yet; use col({shown}), select, filter or collect"
            )

    def __repr__(self) -> str:
        names = [*map(repr, self._names.known), *["..."] * (not self._names.are_all)]
        return f"<DataFrame [{', '.join(names)}] from {self._source}>"


def _batches(pieces: Iterator[Piece]) -> Iterator[pa.RecordBatch]:
    with contextlib.closing(pieces):  # type: ignore[type-var]
        for piece in pieces:
            yield from filter(len, piece.to_batches() if isinstance(piece, pa.Table) else [piece])


def _as_typed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    try:
        return in_schema(batch, schema)
    except ConversionError as error:
        raise ExpressionError(
            f"the stream's types have changed ({error}); cast its columns"
        ) from None


class GroupedDataFrame:
    def __init__(self, frame: DataFrame, keys: dict[str, Node]) -> None:
        self._frame, self._keys = frame, keys

    def agg(self, /, *aggs: Aggregate | Multi, **named: Aggregate) -> DataFrame:
        """A row for each group: its keys, then these. Unnamed ones are called like `sum_price`."""
        listed = [
            m
            for a in _flattened(aggs)
            for m in (a.members.values() if isinstance(a, Multi) else [a])
        ]
        for name, value in named.items():
            listed.append(value.alias(name) if isinstance(value, Aggregate) else value)
        for value in (value for value in listed if not isinstance(value, Aggregate)):
            raise ExpressionError(f"agg() takes aggregates such as Sum(x), not {value!r}")
        values = Multi(
            *(value if value.name else value.alias(_name_for(value)) for value in listed)
        ).members
        names = (*self._keys, *values, *[OP] * self._frame._source.is_stream)
        return self._frame._then(Group(self._keys, values), _Names(names, are_all=True))


def _name_for(value: Aggregate) -> str:
    columns = (arg.options["name"] for arg in value.args[:1] if arg.function == COLUMN)
    return "_".join([value.kind.lower(), *columns])


def _flattened(items: Iterable[Any]) -> list[Any]:
    return [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]


def _by_name(exprs: Iterable[Column], keywords: Mapping[str, Expr | Plain]) -> dict[str, Node]:
    aliased = [*_flattened(exprs), *(as_expr(expr).alias(name) for name, expr in keywords.items())]
    return {name: expr.node for name, expr in named(aliased).items()}


def _join_of(call: TableFunctionCall, **options: bool) -> Join:
    if not isinstance(call, TableFunctionCall):
        raise ExpressionError(
            f'expected a call of a table function, as in f("column"), not {call!r}'
        )
    function, named = (
        call.function,
        {name: as_expr(arg) for name, arg in call.named_arguments.items()},
    )
    args = list(map(as_expr, call.arguments))
    bind_arguments(function.name, function.signature, *args, **named)
    if isinstance(function, BuiltIn):
        args, named = function.inputs(*args, **named), {}
    return Join(
        function,
        [arg.node for arg in (*args, *named.values())],
        [*[None] * len(args), *named],
        call.columns,
        partition_by=None
        if call.partition_by is None
        else [as_expr(key).node for key in call.partition_by],
        order_by=[(key.node, key.descending) for key in map(as_expr, call.order_by)],
        **options,
    )


def from_table_function(call: TableFunctionCall) -> DataFrame:
    """A frame of the rows that one call emits. Its arguments are constants."""
    return from_arrow({ROW: [None]})._join(_join_of(call, keeps_others=False))


def from_arrow(data: Any) -> DataFrame:
    """A frame in batch mode, of an Arrow, Polars, pandas or DuckDB table, or a dict of arrays."""
    return DataFrame(TableSource(as_table(data)))


def from_stream(batches: Iterable[Any], schema: SchemaLike | None = None) -> DataFrame:
    """A frame in streaming mode. Without `schema`, the first batch gives the columns."""
    return DataFrame(
        StreamSource(batches, None if schema is None else dtypes.resolve_schema(schema))
    )
