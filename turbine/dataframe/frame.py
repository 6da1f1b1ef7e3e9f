"""`DataFrame`, and the functions that make one from a table, a stream or a table function."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

import pyarrow as pa

from turbine import dtypes, progress
from turbine.aggregates import Aggregate, Multi
from turbine.aggregates.definitions import Formula, as_aggregate
from turbine.arrow.inferred import ConversionError
from turbine.arrow.tables import cast_batch
from turbine.dataframe.changelog import ROW, refuse_on_changes
from turbine.dataframe.fusion import refuse_clashes
from turbine.dataframe.plan import FramePlan, start_run
from turbine.dataframe.preview import Preview, preview_frame
from turbine.dataframe.sources import (
    OP,
    FileScanSource,
    FrameSource,
    MemorySource,
    Piece,
    StreamSource,
)
from turbine.dataframe.stages import concat_pieces
from turbine.dataframe.steps import Filter, FrameStep, Group, Join, Limit, Project, Sort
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


class _KnownNames(NamedTuple):
    """The names of a frame's columns, as far as they are known without reading its source."""

    known: tuple[str, ...]
    is_complete: bool  # if not, the source has other columns, which only reading it will reveal


class DataFrame:
    """A lazy table. Each method returns a new frame, and nothing runs until a result is read."""

    def __init__(
        self,
        source: FrameSource,
        steps: tuple[FrameStep, ...] = (),
        names: _KnownNames | None = None,
    ) -> None:
        self._source, self._steps = source, steps
        self._names = names or _KnownNames(tuple(source.names or ()), source.names is not None)
        self._is_aggregated = any(isinstance(step, Group) for step in steps)

    @property
    def has_changes(self) -> bool:
        """Whether its rows are known to be a changelog, with the column `_op`."""
        return self._source.has_changes or (self._source.is_stream and self._is_aggregated)

    def _with_step(self, step: FrameStep, names: _KnownNames | None = None) -> "DataFrame":
        """Return a frame with one more step, after making the checks that need no data."""
        if self.has_changes:
            refuse_on_changes(step)
        references = References(step.nodes)
        if self._names.is_complete:
            references.locate(self._names.known)
        else:
            references.refuse_bare(self._names.known)
        for function in references.functions:
            self._check_concurrency(function)
        return DataFrame(self._source, (*self._steps, step), names or self._names)

    def _check_concurrency(self, function: Any) -> None:
        if function.concurrency and not self._source.is_stream:
            raise ExpressionError(
                f"{function.name} sets concurrency, but in batch mode the engine chooses it; "
                "leave it out, or read the input with from_stream()"
            )

    def _project(self, columns: dict[str, Node], *, keeps_others: bool) -> "DataFrame":
        others = self._names.known if keeps_others else (OP,) * self.has_changes
        names = _KnownNames(
            tuple(dict.fromkeys([*others, *columns])), self._names.is_complete or not keeps_others
        )
        return self._with_step(Project(columns, keeps_others), names)

    def select(self, /, *columns: Column, **named: Expr | Plain) -> "DataFrame":
        """Keep only these columns. A string names one; an expression needs an alias or keyword."""
        return self._project(_by_name(columns, named), keeps_others=False)

    def with_columns(self, /, *exprs: Column, **named: Expr | Plain) -> "DataFrame":
        """Add or replace columns. Each expression sees the columns from before this call."""
        return self._project(_by_name(exprs, named), keeps_others=True)

    def with_column(self, name: str, expr: Expr | Plain) -> "DataFrame":
        """Add a column, or replace the one of that name."""
        return self.with_columns(as_expr(expr).alias(name))

    def filter(self, *predicates: Expr | Plain) -> "DataFrame":
        """Keep the rows where all conditions hold.

        Each condition is tested only on the rows that passed the earlier ones.
        """
        if not predicates:
            raise ExpressionError("filter() needs a condition")
        steps = (Filter(as_expr(predicate).node) for predicate in predicates)
        return functools.reduce(DataFrame._with_step, steps, self)

    def group_by(self, /, *keys: Column, **named: Expr | Plain) -> "GroupedDataFrame":
        """Group the rows by columns or expressions. Call `agg` on the result."""
        return GroupedDataFrame(self, _by_name(keys, named) if keys or named else {})

    def agg(self, /, *aggs: Expr | Multi, **named: Expr) -> "DataFrame":
        """Aggregate all the rows into one."""
        return self.group_by().agg(*aggs, **named)

    def sort(self, *keys: Column, descending: bool = False) -> "DataFrame":
        """Sort stably, with nulls last. `descending` applies to every key, and `.desc()` to one."""
        if self._source.is_stream:
            raise ExpressionError(
                "a stream has no end to sort by; collect() it first, or use from_arrow()"
            )
        if not keys:
            raise ExpressionError("sort() needs a key")
        exprs = map(as_expr, _flatten(keys))
        return self._with_step(Sort([(expr.node, descending or expr.descending) for expr in exprs]))

    def limit(self, count: int) -> "DataFrame":
        """Keep the first rows. No more of the input is read than is needed for them."""
        if isinstance(count, bool) or not hasattr(count, "__index__") or count < 0:
            raise ExpressionError(f"a limit is a number of rows, not {count!r}")
        return self._with_step(Limit(min(int(count), sys.maxsize)))

    def flat_map(self, function: Callable[..., Any]) -> "DataFrame":
        """Pass each row, as a dict, to a table function, and keep only the rows that it emits."""
        declared = function if isinstance(function, Udtf) else udtf(function)
        declared(None)  # raises unless it takes one argument
        return self._join(Join(declared, None, [None], declared.columns, keeps_others=False))

    def join_table_function(
        self, call: TableFunctionCall, how: Literal["inner", "left"] = "inner"
    ) -> "DataFrame":
        """Join each row with the rows that a table function emits for it.

        The frame's columns come first. A left join also keeps the rows for which it emits nothing.
        """
        if how not in ("inner", "left"):
            raise ExpressionError(f'how is "inner" or "left", not {how!r}')
        return self._join(_join_of(call, keeps_others=True, keeps_all_rows=how == "left"))

    def _join(self, join: Join) -> "DataFrame":
        """Return a frame with a lateral join added, after checking its ordering and its names."""
        if join.order_by and self._source.is_stream:
            raise ExpressionError(
                "a stream cannot be ordered, as an earlier row may yet come; leave out order_by, "
                "and each partition sees its rows as they arrive"
            )
        others = self._names.known if join.keeps_others else ()
        refuse_clashes(join, others)
        return self._with_step(
            join,
            _KnownNames((*others, *join.columns), self._names.is_complete or not join.keeps_others),
        )

    @property
    def references(self) -> References:
        """The columns and users' functions that the frame's expressions refer to."""
        return References(node for step in self._steps for node in step.nodes)

    @property
    def columns(self) -> list[str]:
        """The names of the result's columns. Finding them reads less input than `schema` does."""
        if not self._names.is_complete:
            self._names = _KnownNames(
                tuple(dict.fromkeys([*self._source.find_names(), *self._names.known])), True
            )
        return list(self._names.known)

    @cached_property
    def _cached_plan(self) -> FramePlan:
        return FramePlan(self._source, self._steps)

    @property
    def _plan(self) -> FramePlan:
        """The plan to run. A file's is made again each time, as the file may have changed."""
        return (
            FramePlan(self._source, self._steps)
            if isinstance(self._source, FileScanSource)
            else self._cached_plan
        )

    def _start_run(self, client: Any) -> FramePlan:
        """Return the plan to run. For files, this may already read and aggregate them."""
        if client is None and isinstance(self._source, FileScanSource):
            return start_run(self._source, self._steps)
        return self._plan

    @property
    def schema(self) -> pa.Schema:
        """The result's names and types.

        To find them, a text file may be read to its end, and a stream up to its first batch.
        """
        return self._plan.schemas[-1]

    def explain(self, stage: ExplainStage = "plan") -> str:
        """Return the "plan", or the "source", "llvm" or "asm" of its kernels."""
        return self._plan.explain(stage)

    def collect(self, client: Any = None) -> pa.Table:
        """Compute the whole result. With a Dask `client`, its cluster does the work."""
        with progress.show_bar():
            return concat_pieces(list(self._run(self._start_run(client), client)))

    def preview(self, count: int = 5) -> Preview:
        """Return the columns and the first rows, if that is quick and has no side effects."""
        names = list(self._names.known)
        if not self._names.is_complete:
            others = self._source.find_names() if self._source.has_header else ["..."]
            names = list(dict.fromkeys([*others, *names]))
        return preview_frame(self._source, self._steps, names, count)

    def _run(self, plan: FramePlan, client: Any) -> Iterator[Piece]:
        if client is None:
            return plan.run()
        if self._source.is_stream:
            raise ExpressionError("a stream cannot run on a cluster; read files, or use a consumer")
        from turbine.dataframe import cluster

        return cluster.run(plan, client)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Return an iterator that computes the result a batch at a time.

        This call may itself read a text file to its end, to find its types or to aggregate it.
        """
        return _batches(self._start_run(None).run())

    def write_parquet(
        self,
        path: str | os.PathLike[str],
        client: Any = None,
        *,
        compression: str | None = "snappy",
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        """Write the result to a path or URL, where it appears only once it is complete.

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
        """Write the result as CSV, which appears only once it is complete.

        By default the separator is a comma, or a tab if the name ends in .tsv.
        """
        self._write(path, "csv", client, separator=separator, header=header)

    def write_json(self, path: str | os.PathLike[str], client: Any = None) -> None:
        """Write the result as JSON Lines, which appear only once they are complete."""
        self._write(path, "jsonl", client)

    def write_ipc(self, path: str | os.PathLike[str], client: Any = None) -> None:
        """Write the result as an Arrow IPC file, or in the stream format if it ends in .arrows."""
        self._write(path, "arrow", client)

    def _write(
        self, path: str | os.PathLike[str], format: str, client: Any, **settings: Any
    ) -> None:
        from turbine import formats

        options = formats.WriteOptions(**settings)
        with progress.show_bar():
            reader = self.to_reader(client)
            formats.write_file(path, reader.schema, reader, format, options)

    def to_reader(self, client: Any = None) -> pa.RecordBatchReader:
        """Return a reader that computes the result a batch at a time, all in one schema.

        This call may itself read a text file to its end, to find its types or to aggregate it.
        """
        plan = self._start_run(client)
        schema = plan.schemas[-1]
        batches = _batches(self._run(plan, client))
        return pa.RecordBatchReader.from_batches(
            schema, (_cast_to_schema(b, schema) for b in batches)
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    if not TYPE_CHECKING:  # hidden, so that type checkers still report these uses as errors
        # Not `__getattr__`, which Python also calls when a property raises AttributeError, after
        # dropping that error. Planning runs in properties, and calls users' code.
        def __getattribute__(self, name: str) -> Any:
            try:
                return object.__getattribute__(self, name)
            except AttributeError:
                if name.startswith("_") or hasattr(type(self), name):
                    raise
            advice = suggest(name, (own for own in dir(self) if own[0] != "_"), "methods")
            if hasattr(pa.Table, name):
                advice = f"collect() gives a pyarrow.Table, which does: collect().{name}"
            raise UnknownNameError(f"a frame has no {name!r}; {advice}")

        def __getitem__(self, name: object) -> NoReturn:
            shown = quote(name) if isinstance(name, str) else "..."
            raise ExpressionError(
                f"a frame has no rows to index yet; use col({shown}), select, filter or collect"
            )

    def _repr_html_(self) -> str:
        from turbine.notebook import frames

        return frames.frame_html(self)

    def __repr__(self) -> str:
        names = list(map(repr, self._names.known))
        if not self._names.is_complete:
            names.append("...")
        return f"<DataFrame [{', '.join(names)}] from {self._source}>"


def columns_including(frame: DataFrame, names: set[str]) -> list[str]:
    """Return a frame's columns, or just some of them if those include all these names.

    That spares reading a file with no header to its end.
    """
    known, is_complete = frame._names
    if is_complete or not isinstance(frame._source, FileScanSource):
        return frame.columns
    return list(dict.fromkeys([*frame._source.find_names(names - set(known)), *known]))


def _batches(pieces: Iterator[Piece]) -> Iterator[pa.RecordBatch]:
    with contextlib.closing(pieces):  # type: ignore[type-var]
        for piece in pieces:
            yield from filter(len, piece.to_batches() if isinstance(piece, pa.Table) else [piece])


def _cast_to_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    try:
        return cast_batch(batch, schema)
    except ConversionError as error:
        raise ExpressionError(
            f"the stream's types have changed ({error}); cast its columns"
        ) from None


class GroupedDataFrame:
    """A frame with grouping keys, as `DataFrame.group_by` returns it."""

    def __init__(self, frame: DataFrame, keys: dict[str, Node]) -> None:
        self._frame, self._keys = frame, keys

    def agg(self, /, *aggs: Expr | Multi, **named: Expr) -> DataFrame:
        """Compute a row for each group, with its keys and then these aggregates.

        An aggregate with no name gets one such as `sum_price`.
        """
        listed = [
            m for a in _flatten(aggs) for m in (a.members.values() if isinstance(a, Multi) else [a])
        ]
        listed += (v.alias(name) if isinstance(v, Expr) else v for name, v in named.items())
        values = Multi(*map(_named_aggregate, listed)).members
        names = (*self._keys, *values, *[OP] * self._frame._source.is_stream)
        return self._frame._with_step(
            Group(self._keys, values), _KnownNames(names, is_complete=True)
        )


def _named_aggregate(given: object) -> Aggregate:
    """Return an argument of `agg` as an aggregate, with a default name if it has none."""
    if (value := as_aggregate(given)) is None:
        raise ExpressionError(f"agg() takes aggregates such as Sum(x), not {given!r}")
    if value.name:
        return value
    if isinstance(value, Formula):
        raise ExpressionError(f"{value!r} needs a name, as in agg(name=...)")
    columns = (arg.options["name"] for arg in value.args[:1] if arg.function == COLUMN)
    return value.alias("_".join([value.kind.lower(), *columns]))


def _flatten(items: Iterable[Any]) -> list[Any]:
    return [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]


def _by_name(exprs: Iterable[Column], keywords: Mapping[str, Expr | Plain]) -> dict[str, Node]:
    """Return the nodes of positional and keyword expressions, by their output names."""
    aliased = [*_flatten(exprs), *(as_expr(expr).alias(name) for name, expr in keywords.items())]
    return {name: expr.node for name, expr in named(aliased).items()}


def _join_of(call: TableFunctionCall, **options: bool) -> Join:
    """Return the step for a call of a table function. `options` are further fields of `Join`."""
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
    """Make a frame of the rows that one call emits. The call's arguments must be constants."""
    return from_arrow({ROW: [None]})._join(_join_of(call, keeps_others=False))


def from_arrow(data: Any) -> DataFrame:
    """Make a batch frame from an Arrow, Polars, pandas or DuckDB table, or a dict of arrays."""
    return DataFrame(MemorySource(as_table(data)))


def from_stream(batches: Iterable[Any], schema: SchemaLike | None = None) -> DataFrame:
    """Make a streaming frame. Without `schema`, the first batch determines the columns."""
    return DataFrame(
        StreamSource(batches, None if schema is None else dtypes.resolve_schema(schema))
    )
