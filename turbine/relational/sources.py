"""The sources of a frame's rows: a table in memory, files, or a stream of batches."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from turbine.arrow import arrays
from turbine.errors import ExpressionError, TurbineError
from turbine.expr.node import COLUMN, Node, column
from turbine.operators.pieces import OP, Piece
from turbine.planner.columns import References
from turbine.runtime.inputs import as_table
from turbine.runtime.selection import Selection

_RUNS, _RUN_ROWS = 16, 128  # a sample is some runs of consecutive rows, which need no copying
_GOLDEN = 0.618034


class RequiredColumns(NamedTuple):
    """The columns that the rest of a plan needs.

    `mentions` has their column nodes. It also has the *bare* strings, which are literals that might
    have been meant as column names, so that they can be checked against the source's names.
    """

    mentions: list[Node]
    is_everything: bool
    # Whether the source may return text dictionary-encoded. It may if the columns only feed an
    # aggregation, so that none reaches the result unchanged.
    may_be_encoded: bool = False
    may_guess: bool = False  # whether the source may guess its types from its first rows
    may_stop_early: bool = False  # whether a limit may leave some of the source's rows unread
    warned: set[str] | None = None  # the warnings that this run has logged, if it may read twice

    def has(self, name: str) -> bool:
        return self.is_everything or any(refers_to(node, name) for node in self.mentions)


def refers_to(node: Node, name: str) -> bool:
    """Return whether a node refers to the column with a name."""
    if node.function != COLUMN:
        return False
    own = node.options["name"]
    return bool(own == name or (node.options["any_case"] and own.casefold() == name.casefold()))


class OpenedSource(NamedTuple):
    """A source that is open for some columns.

    `pieces` reads its rows. It yields at least one batch or table, which may be empty.
    """

    schema: pa.Schema
    pieces: Callable[[], Iterator[Piece]]
    notes: Mapping[str, str] = {}  # by column, why it was left as text
    # Divides the source into about this many picklable readers of consecutive rows. It is None if
    # other processes cannot read the source.
    split: Callable[[int], Sequence[Callable[[], Iterable[Piece]]]] | None = None
    is_guess: bool = False  # whether the schema is certain only once all the pieces were read
    # Opens it again with the same schema, to skip what it can of the rows that are not selected.
    select: "Callable[[Selection], OpenedSource] | None" = None
    selection: Selection = Selection()
    explain: Callable[[], str] = str  # gives lines that say what it skips


class FrameSource:
    """The base of the sources that a frame can read."""

    is_stream = False
    has_header = False  # whether it has a header row, which makes `find_names` quick
    names: list[str] | None = None  # the names of its columns, if they are known without reading

    @property
    def has_changes(self) -> bool:
        """Whether its rows are a changelog. A stream may reveal that only once it is open."""
        return False

    def open(self, wanted: RequiredColumns) -> OpenedSource:
        raise NotImplementedError

    def estimate_rows(self) -> float:
        """Return a guess at the number of its rows, which must be quick to make."""
        return 1e6

    def sample(self, name: str) -> pa.ChunkedArray | None:
        """Return some values from all over a column, if they are quick to get."""
        return None

    def opens_quickly(self) -> bool:
        """Return whether its types can be found without consuming a stream or a long file."""
        return self.names is not None

    def find_names(self, enough: Collection[str] | None = None) -> list[str]:
        """Return the names of the columns, reading the source if that is needed.

        Once the names that are `enough` have been found, any others may be left out.
        """
        return list(self.open(RequiredColumns([], is_everything=True)).schema.names)


def version_of(sources: Iterable[FrameSource]) -> Hashable | None:
    """Return a value that changes if any files among some sources do, or None if there is none."""
    files = dict.fromkeys(each for each in sources if isinstance(each, FileScanSource))
    versions = tuple(each.version() for each in files)
    return None if None in versions else versions


def listing_once(sources: Iterable[FrameSource]) -> contextlib.AbstractContextManager[None]:
    """Return a block in which the folders of any files among some sources are listed only once."""
    if not any(isinstance(each, FileScanSource) for each in sources):
        return contextlib.nullcontext()
    from turbine import formats

    return formats.listing_once()


def _positions(wanted: RequiredColumns, names: list[str]) -> list[int]:
    """Return the positions in `names` of the wanted columns."""
    needed = References(wanted.mentions).needed(names)
    return list(range(len(names))) if wanted.is_everything else sorted(needed)


class MemorySource(FrameSource):
    """A source that is a table in memory."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.names = table, table.column_names

    def open(self, wanted: RequiredColumns) -> OpenedSource:
        table = self._table.select(_positions(wanted, self._table.column_names))
        return OpenedSource(table.schema, lambda: iter([table]))

    def estimate_rows(self) -> float:
        return len(self._table)

    def sample(self, name: str) -> pa.ChunkedArray | None:
        values = self._table[name]
        if (gap := len(values) // _RUNS) <= _RUN_ROWS:
            return values
        # Uneven gaps keep the runs out of step with any period in the data.
        starts = (n * gap + int(n * n * _GOLDEN % 1 * (gap - _RUN_ROWS)) for n in range(_RUNS))
        runs = (chunk for start in starts for chunk in values.slice(start, _RUN_ROWS).chunks)
        return pa.chunked_array(runs, values.type)

    def __str__(self) -> str:
        return f"table of {self._table.num_rows:,} rows"


class FileScanSource(FrameSource):
    """A source that reads files of one format, anew for each run."""

    def __init__(self, paths: Any, format: str, options: Any = None) -> None:
        from turbine import formats

        self._paths, self._format = formats.listed(paths), format
        self._options = options or formats.ReadOptions()
        self._is_text, self.has_header = format in formats.TEXT_FORMATS, format == "csv"

    def opens_quickly(self) -> bool:
        from turbine import formats

        return formats.opens_quickly(self._paths, self._format)

    def estimate_rows(self) -> float:
        from turbine import formats

        return formats.estimate_rows(self._paths, self._format)

    def version(self) -> Hashable | None:
        """Return a value that stays the same for as long as what `open` gave can be read again."""
        from turbine import formats

        if self._is_text:  # when open, it may hold all its rows
            return None
        try:
            return formats.version_of_files(self._paths, self._format)
        except formats.FileError:  # which opening it will report
            return None

    def find_names(self, enough: Collection[str] | None = None) -> list[str]:
        from turbine import formats

        return formats.column_names(self._paths, self._options, self._format, enough)

    def open(self, wanted: RequiredColumns) -> OpenedSource:
        from turbine import formats

        # The letter case of a text file's header often varies, so there a name matches in any case.
        asked = [node.options["name"] for node in wanted.mentions if node.function == COLUMN]
        texts = [node for node in wanted.mentions if node.function != COLUMN]
        loosely = [*(column(name, any_case=True) for name in asked), *texts]
        references = References(loosely if self._is_text else wanted.mentions)
        options = replace(
            self._options,
            encoded=wanted.may_be_encoded,
            may_guess=wanted.may_guess,
            may_stop_early=wanted.may_stop_early,
            warned=wanted.warned,
        )
        source = formats.open_source(
            self._paths, references, options, format=self._format, everything=wanted.is_everything
        )
        names = source.schema.names
        found = zip(references.columns, references.locate(names), strict=True)
        spelling = {position: name for (name, _), position in found if name not in names}
        if self._is_text:
            names = [spelling.get(position, name) for position, name in enumerate(names)]
        empty = arrays.empty_batch(source.schema).rename_columns(names)

        def opened(files: formats.OpenedFiles, selection: Selection) -> OpenedSource:
            def pieces() -> Iterator[Piece]:
                batches = iter(files.batches())
                if names != source.schema.names:
                    batches = (batch.rename_columns(names) for batch in batches)
                yield next(batches, empty)
                yield from batches

            select = files.select
            return OpenedSource(
                empty.schema,
                pieces,
                source.notes,
                files.split,
                source.is_guess,
                select and (lambda new: opened(select(new), new)),
                selection,
                files.explain,
            )

        return opened(source, Selection())

    def __str__(self) -> str:
        from turbine import formats

        return f"file {formats.shown(self._paths)!r}"


class StreamSource(FrameSource):
    """A source that is an iterable of batches. If that is an iterator, it can run only once."""

    is_stream = True

    def __init__(self, batches: Any, schema: pa.Schema | None) -> None:
        if isinstance(batches, pa.RecordBatch | Mapping):
            batches = [batches]
        elif hasattr(batches, "__arrow_c_stream__"):
            batches = (
                batches.to_batches()
                if isinstance(batches, pa.Table)
                else pa.RecordBatchReader.from_stream(batches)
            )
        elif isinstance(batches, str | bytes) or not isinstance(batches, Iterable):
            raise ExpressionError(
                f"cannot stream a {type(batches).__name__}; give an iterable of batches"
            )
        self._schema = getattr(batches, "schema", None) if schema is None else schema
        self.names = None if self._schema is None else self._schema.names
        self._batches, self._can_repeat = batches, not hasattr(batches, "__next__")
        self._is_consumed = False
        self._peeked: tuple[list[Piece], Iterator[Piece]] | None = None

    @property
    def has_changes(self) -> bool:
        if self._schema is not None:
            return OP in self._schema.names
        first = self._batches[0] if isinstance(self._batches, Sequence) and self._batches else ()
        return OP in (first if isinstance(first, Mapping) else getattr(first, "column_names", ()))

    def _peek(self) -> tuple[list[Piece], Iterator[Piece]]:
        """Return the first piece, if any, and the rest. They are kept until a run consumes them."""
        if self._peeked is None:
            if self._is_consumed:
                raise TurbineError("this stream has been read already; make a new one to run again")
            rest = (b if isinstance(b, pa.RecordBatch) else as_table(b) for b in self._batches)
            self._peeked = list(itertools.islice(rest, 1)), rest
        return self._peeked

    def open(self, wanted: RequiredColumns) -> OpenedSource:
        if self._schema is None and (peeked := self._peek()[0]):
            self._schema = peeked[0].schema
        unknown = dict.fromkeys(
            (each.name for each in References(wanted.mentions).columns), pa.null()
        )
        schema = pa.schema(unknown) if self._schema is None else self._schema
        if self.has_changes:
            wanted = wanted._replace(mentions=[*wanted.mentions, column(OP)])
        empty = arrays.empty_batch(schema).select(_positions(wanted, schema.names))

        def pieces() -> Iterator[Piece]:
            first, rest = self._peek()
            self._peeked, self._is_consumed = None, not self._can_repeat
            for piece in itertools.chain(first or [empty], rest):
                if OP in piece.schema.names and OP not in schema.names:
                    raise TurbineError(
                        f"a batch has the column {OP!r}, which marks changes, but the stream's "
                        "schema lacks it; have it in the first batch, and in schema="
                    )
                if wanted.is_everything and (new := set(piece.schema.names) - set(schema.names)):
                    raise TurbineError(
                        f"the column {min(new)!r} is new in the stream; select the columns to keep"
                    )
                yield piece.select(
                    References(map(column, empty.column_names)).locate(piece.schema.names)
                )

        return OpenedSource(empty.schema, pieces)

    def __str__(self) -> str:
        return "stream"
