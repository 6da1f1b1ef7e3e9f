"""`DataFrame`, and the functions that make one from a table, a stream or a table function."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import pyarrow as pa

from turbine import dtypes, progress
from turbine.aggregates import Multi
from turbine.arrow.inferred import ConversionError
from turbine.arrow.tables import cast_batch
from turbine.dataframe import describing, joining
from turbine.dataframe.arguments import (
    BY_NAMES,
    Column,
    Keys,
    by_name,
    flatten,
    join_keys,
    lateral_join,
    named_aggregate,
)
from turbine.dataframe.preview import Preview, preview_frame
from turbine.dtypes import SchemaLike
from turbine.errors import ExpressionError, MissingColumnError, UnknownNameError, suggest
from turbine.expr import Expr
from turbine.expr.node import Node, column
from turbine.expr.printer import quote
from turbine.expr.wrapper import Plain
from turbine.forking import cached_property
from turbine.operators.pieces import ROW, Piece, concat_pieces
from turbine.planner.columns import References
from turbine.planner.explain import ExplainStage
from turbine.relational.checks import checked
from turbine.relational.execution import Execution, start_on_files
from turbine.relational.normalising import columns_named
from turbine.relational.plan import (
    Filter,
    Group,
    KeepFirst,
    KeepLast,
    LateralJoin,
    Limit,
    Project,
    Relation,
    Scan,
    Sort,
    Union,
    sources_of,
    steps_of,
)
from turbine.relational.sources import (
    FileScanSource,
    MemorySource,
    StreamSource,
    listing_once,
    version_of,
)
from turbine.relational.windows import with_windows
from turbine.runtime.inputs import as_table
from turbine.runtime.program import as_expr
from turbine.udfs.tables.call import TableFunctionCall
from turbine.udfs.tables.declared import Udtf, udtf


class DataFrame:
    """A lazy table. Each method returns a new frame, and nothing runs until a result is read."""

    def __init__(self, relation: Relation) -> None:
        self.relation = relation  # its logical plan

    @property
    def has_changes(self) -> bool:
        """Whether its rows are known to be a changelog, with the column `_op`."""
        sources = sources_of(self.relation) if self.relation.is_stream else ()
        return self.relation.has_changes or any(source.has_changes for source in sources)

    def _then(self, kind: Callable[..., Relation], *args: Any, **options: Any) -> "DataFrame":
        """Return a frame with one more step, after making the checks that need no data."""
        return DataFrame(
            with_windows(kind((self.relation,), *args, **options), lambda: self.columns)
        )

    def select(self, /, *columns: Column, **named: Expr | Plain) -> "DataFrame":
        """Keep only these columns. A string names one; an expression needs an alias or keyword."""
        return self._then(Project, by_name(columns, named))

    def with_columns(self, /, *exprs: Column, **named: Expr | Plain) -> "DataFrame":
        """Add or replace columns. Each expression sees the columns from before this call."""
        return self._then(Project, by_name(exprs, named), keeps_others=True)

    def with_column(self, name: str, expr: Expr | Plain) -> "DataFrame":
        """Add a column, or replace the one of that name."""
        return self.with_columns(as_expr(expr).alias(name))

    def drop(self, *columns: str | Sequence[str]) -> "DataFrame":
        """Remove some columns."""
        names, dropped = self.columns, flatten(columns)
        References(map(column, dropped)).locate(names)
        return self.select(*(name for name in names if name not in dropped))

    def rename(self, mapping: Mapping[str, str] | None = None, /, **named: str) -> "DataFrame":
        """Give some columns new names, as in `rename({"old": "new"})`."""
        names, new_names = self.columns, {**(mapping or {}), **named}
        References(map(column, new_names)).locate(names)
        return self.select(*(Expr(column(name)).alias(new_names.get(name, name)) for name in names))

    def filter(self, *predicates: Expr | Plain) -> "DataFrame":
        """Keep the rows where all conditions hold.

        Each condition is tested only on the rows that passed the earlier ones.
        """
        if not predicates:
            raise ExpressionError("filter() needs a condition")
        return self._then(Filter, [as_expr(predicate).node for predicate in predicates])

    def group_by(self, /, *keys: Column, **named: Expr | Plain) -> "GroupedDataFrame":
        """Group the rows by columns or expressions. Call `agg` on the result."""
        return GroupedDataFrame(self, by_name(keys, named) if keys or named else {})

    def agg(self, /, *aggs: Expr | Multi, **named: Expr) -> "DataFrame":
        """Aggregate all the rows into one."""
        return self.group_by().agg(*aggs, **named)

    def sort(self, *keys: Column, descending: bool = False) -> "DataFrame":
        """Sort stably, with nulls last. `descending` applies to every key, and `.desc()` to one."""
        if not keys:
            raise ExpressionError("sort() needs a key")
        exprs = map(as_expr, flatten(keys))
        return self._then(Sort, [(expr.node, descending or expr.descending) for expr in exprs])

    def limit(self, count: int, offset: int = 0) -> "DataFrame":
        """Skip `offset` rows and keep the next `count`. No more input is read than they need."""
        for what, rows in (("a limit", count), ("an offset", offset)):
            if isinstance(rows, bool) or not hasattr(rows, "__index__") or rows < 0:
                raise ExpressionError(f"{what} is a number of rows, not {rows!r}")
        return self._then(Limit, *(min(int(rows), sys.maxsize) for rows in (count, offset)))

    def head(self, count: int = 5) -> "DataFrame":
        """Keep the first rows."""
        return self.limit(count)

    def unique(
        self, subset: Keys | None = None, keep: Literal["first", "last"] = "first"
    ) -> "DataFrame":
        """Keep one row for each value of some columns, or of all. The rows stay in order."""
        if keep not in ("first", "last"):
            raise ExpressionError(f'keep is "first" or "last", not {keep!r}')
        keys = [as_expr(key).node for key in flatten([self.columns if subset is None else subset])]
        if not keys:
            raise ExpressionError("unique() needs a column, or None for all of them")
        return self._then(KeepFirst if keep == "first" else KeepLast, keys)

    def join(
        self,
        other: Any,
        on: Keys | None = None,
        *,
        left_on: Keys | None = None,
        right_on: Keys | None = None,
        how: joining.How = "inner",
        suffix: str = "_right",
    ) -> "DataFrame":
        """Join with another frame or table on equal keys. A null key matches nothing.

        The columns of `other` come last, with `suffix` after a name that this frame has too.
        """
        given = (
            [as_expr(key) for key in flatten([keys])] for keys in join_keys(on, left_on, right_on)
        )
        left, right = (_as_frame(frame)._with_all_names() for frame in (self, other))
        return DataFrame(joining.join(left, right, *given, how=how, suffix=suffix))

    def join_asof(
        self,
        other: Any,
        on: Column | None = None,
        by: Keys | None = None,
        *,
        left_on: Column | None = None,
        right_on: Column | None = None,
        by_left: Keys | None = None,
        by_right: Keys | None = None,
        strategy: joining.Strategy = "backward",
        tolerance: joining.Tolerance | None = None,
        allow_exact_matches: bool = True,
        suffix: str = "_right",
    ) -> "DataFrame":
        """Give each row the latest row of `other` whose `on` is not after its own, or nulls.

        Only rows that are equal in `by` match. Neither side need be sorted, and the order is kept.
        """
        pairs = join_keys(on, left_on, right_on), join_keys(by, by_left, by_right, BY_NAMES)
        times, keys = ([list(map(as_expr, flatten([side]))) for side in pair] for pair in pairs)
        left, right = (_as_frame(frame)._with_all_names() for frame in (self, other))
        matching = joining.matching(strategy, tolerance, allow_exact_matches)
        return DataFrame(joining.join_as_of(left, right, times, keys, matching, suffix))

    def _with_all_names(self) -> Relation:
        """Return its plan, with a last step that lists every column."""
        return Project((self.relation,), columns_named(self.columns))

    def describe(self) -> "DataFrame":
        """Compute each column's count, nulls, mean, deviation, extremes and quartiles now."""
        statistics = describing.statistics_of(self.schema)
        return from_arrow(describing.as_table(self.schema, self.agg(**statistics).collect()))

    def flat_map(self, function: Callable[..., Any]) -> "DataFrame":
        """Pass each row, as a dict, to a table function, and keep only the rows that it emits."""
        declared = function if isinstance(function, Udtf) else udtf(function)
        declared(None)  # raises unless it takes one argument
        return self._then(LateralJoin, declared, None, [None], declared.columns, keeps_others=False)

    def join_table_function(
        self, call: TableFunctionCall, how: Literal["inner", "left"] = "inner"
    ) -> "DataFrame":
        """Join each row with the rows that a table function emits for it.

        The frame's columns come first. A left join also keeps the rows for which it emits nothing.
        """
        if how not in ("inner", "left"):
            raise ExpressionError(f'how is "inner" or "left", not {how!r}')
        return self._then(lateral_join, call, keeps_others=True, keeps_all_rows=how == "left")

    @property
    def references(self) -> References:
        """The columns and users' functions that the frame's expressions refer to."""
        return References(node for step in steps_of(self.relation) for node in step.nodes)

    @property
    def columns(self) -> list[str]:
        """The names of the result's columns. Finding them reads less input than `schema` does."""
        return list(self._all_names)

    @cached_property
    def _all_names(self) -> list[str]:
        return _names_of(self.relation)

    @cached_property
    def _execution_for(self) -> Callable[[Hashable], Execution]:
        relation = self.relation
        return functools.lru_cache(1)(lambda version: Execution(relation))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_execution_for"}

    @property
    def _execution(self) -> Execution:
        return self._kept_execution_or(Execution)

    def _kept_execution_or(self, make: Callable[[Relation], Execution]) -> Execution:
        """Return the plan to run, or `make` one if there is no telling whether files changed."""
        sources = sources_of(self.relation)
        with listing_once(sources):
            version = version_of(sources)
            return make(self.relation) if version is None else self._execution_for(version)

    def _start_run(self, client: Any) -> Execution:
        """Return the plan to run. For files, this may already read and aggregate them."""
        return self._kept_execution_or(start_on_files if client is None else Execution)

    @property
    def schema(self) -> pa.Schema:
        """The result's names and types.

        To find them, a text file may be read to its end, and a stream up to its first batch.
        """
        return self._execution.schema

    def explain(self, stage: ExplainStage = "plan") -> str:
        """Return the "plan", or the "source", "llvm" or "asm" of its kernels."""
        return self._execution.explain(stage)

    def collect(self, client: Any = None) -> pa.Table:
        """Compute the whole result. With a Dask `client`, its cluster does the work."""
        with progress.show_bar():
            return concat_pieces(list(self._run(self._start_run(client), client)))

    def to_pandas(self, client: Any = None) -> Any:
        """Compute the whole result as a pandas frame."""
        return self.collect(client).to_pandas()

    def to_polars(self, client: Any = None) -> Any:
        """Compute the whole result as a Polars frame."""
        return importlib.import_module("polars").from_arrow(self.collect(client))

    def preview(self, count: int = 5) -> Preview:
        """Return the columns and the first rows, if that is quick and has no side effects."""
        known, is_complete = self.relation.names
        is_quick = is_complete or sources_of(self.relation)[0].has_header
        return preview_frame(self.relation, self.columns if is_quick else ["...", *known], count)

    def _run(self, execution: Execution, client: Any) -> Iterator[Piece]:
        if client is None:
            return execution.run()
        if self.relation.is_stream:
            raise ExpressionError("a stream cannot run on a cluster; read files, or use a consumer")
        from turbine.dataframe import cluster

        return cluster.run(execution, client)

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
        execution = self._start_run(client)
        schema = execution.schema
        batches = _batches(self._run(execution, client))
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
        known, is_complete = self.relation.names
        names = [*map(repr, known), *["..."] * (not is_complete)]
        sources = " and ".join(map(str, dict.fromkeys(sources_of(self.relation))))
        return f"<DataFrame [{', '.join(names)}] from {sources}>"


def _names_of(relation: Relation, enough: set[str] | None = None) -> list[str]:
    """Return a relation's columns. Those that it does not know are its first source's."""
    known, is_complete = relation.names
    if is_complete:
        return list(known)
    source = sources_of(relation)[0]
    is_file = isinstance(source, FileScanSource)
    found = source.find_names(enough - set(known) if enough is not None and is_file else None)
    return list(dict.fromkeys([*found, *known]))


def columns_including(frame: DataFrame, names: set[str]) -> list[str]:
    """Return a frame's columns, or just some of them if those include all these names.

    That spares reading a file with no header to its end.
    """
    return _names_of(frame.relation, names)


def _as_frame(data: Any) -> DataFrame:
    return data if isinstance(data, DataFrame) else from_arrow(data)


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
            m for a in flatten(aggs) for m in (a.members.values() if isinstance(a, Multi) else [a])
        ]
        listed += (v.alias(name) if isinstance(v, Expr) else v for name, v in named.items())
        values = Multi(*map(named_aggregate, listed)).members
        return self._frame._then(Group, self._keys, values)


def from_table_function(call: TableFunctionCall) -> DataFrame:
    """Make a frame of the rows that one call emits. The call's arguments must be constants."""
    return one_row()._then(lateral_join, call, keeps_others=False)


def from_arrow(data: Any) -> DataFrame:
    """Make a batch frame from an Arrow, Polars, pandas or DuckDB table, or a dict of arrays."""
    return DataFrame(Scan((), MemorySource(as_table(data))))


def one_row() -> DataFrame:
    """Make a frame to compute constants on."""
    return from_arrow(pa.table({ROW: pa.nulls(1)}))


def concat(frames: Iterable[Any]) -> DataFrame:
    """Make a frame of the rows of some frames or tables in turn, matching columns by name."""
    if isinstance(frames, DataFrame) or not (listed := list(map(_as_frame, frames))):
        raise ExpressionError("concat() takes a list of frames, with at least one in it")
    for number, frame in enumerate(listed):
        for name in sorted(set(frame.columns) ^ set(listed[0].columns)):
            raise MissingColumnError(
                f"only one of the frames 0 and {number} has a column {name!r}; drop it, or add it "
                f"to the other with with_column({quote(name)}, None)"
            )
    return DataFrame(checked(Union(tuple(frame._with_all_names() for frame in listed))))


def from_stream(batches: Iterable[Any], schema: SchemaLike | None = None) -> DataFrame:
    """Make a streaming frame. Without `schema`, the first batch determines the columns."""
    known = None if schema is None else dtypes.resolve_schema(schema)
    return DataFrame(Scan((), StreamSource(batches, known)))
