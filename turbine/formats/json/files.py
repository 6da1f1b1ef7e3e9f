"""Reads files of JSON objects, with one row for each object.

As with CSV, the wanted fields are kept in a spool unless the first rows settle all their types, or
the caller lets those be guessed.
"""

import difflib
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from turbine.dtypes import BOOL, F64, NULL, STR, DType
from turbine.formats import plain
from turbine.formats.combining import FileChunk
from turbine.formats.files import File, FileError
from turbine.formats.inference import (
    LazyColumn,
    column_of,
    spooled_column,
    spooled_source,
    stays_text,
    streamed_source,
    typed_times,
)
from turbine.formats.json import documents, inference, parsing
from turbine.formats.json.documents import JsonPiece
from turbine.formats.json.file_reader import FileReader, JsonChunk
from turbine.formats.source import (
    OpenedFiles,
    ReadOptions,
    WantedColumns,
    WrongGuessError,
    unknown_column_error,
)
from turbine.formats.spool import Spool, resuming
from turbine.planner.columns import References
from turbine.planner.explain import ExplainStage
from turbine.progress import SCANNING, count_rows

_START_CHUNKS = 3  # how many chunks are read before deciding whether the rest can be streamed

_log = logging.getLogger("turbine")


def read_json(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    """Open the files, reading as much of them as it takes to know the wanted fields' types."""
    reader = FileReader(wanted, options)

    def read() -> Iterator[JsonChunk]:
        return reader.read_all(files, _pieces(files, options))

    start = list(itertools.islice(rest := read(), _START_CHUNKS))
    chunks = itertools.chain(start, rest)
    if len(start) == _START_CHUNKS and reader.has_all_names:
        selected = wanted.select(list(reader.names)).values()
        fields = [_StreamedField(name, start[-1], reader, options) for name in selected]
        if all(each.is_settled or (options.may_guess and each.guess()) for each in fields):
            is_current = all(each.has_type_in(chunk) for each in fields for chunk in start)
            return _streamed(resuming(chunks, read) if is_current else read, fields, wanted)
    spool = _spool_all(chunks, read, reader)
    names = _found_or_declared_names(reader.names, options)
    # The reader has no type for a column that is selected only to count the rows. If the files are
    # empty it has no types at all, so the declared ones are used.
    types = reader.types if reader.names else options.types
    selected = wanted.select(names).values()
    _refuse_misspelt_types([*names, *wanted.keys], options)
    for path in inference.mixed_fields(reader.inferred):
        _log.warning("no one type holds the field %r, so it is kept as JSON text", ".".join(path))
    columns = {
        name: typed_times(name, spooled_column(spool, name, types.get(name, NULL)), options=options)
        for name in selected
    }
    return spooled_source(spool, columns, wanted)


class _StreamedField:
    """A field whose type is taken from one chunk, which is the last that the reader has read."""

    def __init__(
        self, name: str, chunk: JsonChunk, reader: FileReader, options: ReadOptions
    ) -> None:
        self.name, self._options = name, options
        values = self._values = chunk.columns.get(name, pa.nulls(0))
        is_text = values.type == STR and (not options.infer_dates or stays_text(values, ()))
        # A later value of another type is an error, since the query names the field. But a query
        # that stops early would miss that error, and show a type that the field does not have.
        cannot_widen = is_text or values.type in (BOOL, F64)
        self.is_settled = name not in reader.inferred.names or (
            cannot_widen and not options.may_stop_early
        )
        self._time_type: DType | None = None

    def guess(self) -> bool:
        """Guess that the whole field is like the chunk, and return whether that can be checked."""
        if self._values.type == STR:
            times = plain.convert(self._values, plain.TIMES, missing=()).values
            self._time_type = None if times is None else times.type
            return times is not None
        has_json = any(True for _ in inference.mixed_fields(self._values.type))
        return self._values.type != NULL and not has_json  # a warning goes with `json`

    def typed_start(self) -> LazyColumn:
        return typed_times(self.name, column_of(self._values), options=self._options)

    def has_type_in(self, chunk: JsonChunk) -> bool:
        return bool(chunk.columns.get(self.name, pa.nulls(0)).type == self._values.type)

    def convert(self, chunk: JsonChunk) -> pa.Array:
        if not self.has_type_in(chunk):
            raise WrongGuessError
        values = chunk.columns.get(self.name, pa.nulls(chunk.rows))
        if self._time_type:
            return plain.values_as(plain.convert(values, plain.TIMES, missing=()), self._time_type)
        return values


def _streamed(
    read: Callable[[], Iterator[JsonChunk]], fields: list[_StreamedField], wanted: WantedColumns
) -> OpenedFiles:
    """Return a source that reads the files as its rows are asked for."""

    def chunks(_: object) -> Iterator[FileChunk]:
        return ((chunk.file, [each.convert(chunk) for each in fields]) for chunk in read())

    source = streamed_source(chunks, {each.name: each.typed_start() for each in fields}, wanted)
    return replace(source, is_guess=not all(each.is_settled for each in fields))


def _spool_all(
    chunks: Iterable[JsonChunk], read: Callable[[], Iterator[JsonChunk]], reader: FileReader
) -> Spool:
    """Spool the chunks, and then `read` again those from before a type last widened."""
    while True:
        spool, stale, types = Spool(), 0, dict[str, DType]()
        for chunk in count_rows(SCANNING, chunks):
            # The spool fills a column with nulls until it appears, so that is no change of type.
            columns = {n: values for n, values in chunk.columns.items() if values.type != NULL}
            if any(types.get(name, new.type) != new.type for name, new in columns.items()):
                stale = len(spool.sizes)
            types = {name: values.type for name, values in columns.items()}
            spool.append(chunk.file, chunk.rows, columns)
        inferred = reader.inferred
        for number, chunk in spool.pair_with(read(), stale):
            spool.replace(number, chunk.columns)
        if reader.inferred == inferred:
            return spool
        chunks = read()


def field_names(
    files: Sequence[File], options: ReadOptions, enough: Collection[str] | None
) -> list[str]:
    """Return the names of the top-level fields, reading until those that are `enough` are found."""
    pieces = _pieces(files, options)
    first = list(itertools.islice(pieces, 1))

    def are_enough(names: dict[str, None]) -> bool:
        return enough is not None and bool(names) and names.keys() >= set(enough)

    if first and are_enough(names := parsing.member_names(first[0][1].documents.to_pylist())):
        return list(names)
    reader = FileReader(WantedColumns(References([]), False), options, lists_names=True)
    for _ in reader.read_all(files, itertools.chain(first, pieces)):
        if are_enough(reader.names):
            break
    return _found_or_declared_names(reader.names, options)


def explain_decoder(
    files: Sequence[File], wanted: WantedColumns, options: ReadOptions, stage: ExplainStage
) -> str:
    """Show the decoder that is generated for the first rows, or nothing if there are none."""
    for _, piece in _pieces(files, options):
        return "\n" + FileReader(wanted, options).generate_decoder(piece).explain(stage)
    return ""


def _refuse_misspelt_types(columns: list[str], options: ReadOptions) -> None:
    """Raise if a declared field is in no row, while an undeclared one has nearly its name.

    Absence alone is not an error, since writers leave out fields that are null.
    """
    for name in options.types_not_among(columns):
        undeclared = [column for column in columns if options.type_of(column) is None]
        if difflib.get_close_matches(name.lower(), list(map(str.lower, undeclared)), cutoff=0.8):
            raise unknown_column_error(name, undeclared)


def _found_or_declared_names(names: dict[str, None], options: ReadOptions) -> list[str]:
    """Return the names, or the declared columns if the files have no fields."""
    if not names and not options.types:
        raise FileError("it has no rows, or they have no fields")
    return list(names or options.types)


def _pieces(files: Sequence[File], options: ReadOptions) -> Iterator[tuple[int, JsonPiece]]:
    for position, file in enumerate(files):
        yield from ((position, piece) for piece in documents.split(file, options.encoding))
