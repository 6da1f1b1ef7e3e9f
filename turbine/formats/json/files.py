"""Reads files of JSON objects, with one row for each object."""

import difflib
import logging
from collections.abc import Iterator, Sequence

from turbine.dtypes import NULL
from turbine.formats.files import File, FileError, wrapping_read_errors
from turbine.formats.inference import spooled_column, spooled_source, typed_times
from turbine.formats.json import documents, inference, parsing
from turbine.formats.json.documents import JsonPiece
from turbine.formats.json.file_reader import FileReader
from turbine.formats.json.reader import JsonRows
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns, unknown_column_error
from turbine.formats.spool import Spool
from turbine.progress import SCANNING, count_rows

_log = logging.getLogger("turbine")


def read_json(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    """Scan the files into a spool, and then look for times in their text columns."""
    reader = FileReader(wanted, options)
    spool = _read_all(files, options, reader)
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


def field_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    """Return the names of the top-level fields of all the files, which are read in full."""
    names: dict[str, None] = {}
    for _, piece in _pieces(files, options):
        names |= parsing.member_names(piece.documents)
    return _found_or_declared_names(names, options)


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
        with file.open_text(options.encoding) as text:
            yield from ((position, piece) for piece in documents.split(text))


def _read_all(files: Sequence[File], options: ReadOptions, reader: FileReader) -> Spool:
    """Read all the pieces, and then read again those from before the types last widened."""

    def read() -> Iterator[tuple[int, JsonRows]]:
        for file, piece in _pieces(files, options):
            with wrapping_read_errors(files[file].name):
                rows = reader.read(piece)
            yield file, rows

    while True:
        spool, stale, types = Spool(), 0, reader.inferred
        for file, rows in count_rows(SCANNING, read()):
            if reader.inferred != types:
                stale, types = len(spool.sizes), reader.inferred
            spool.append(file, len(rows.kept), rows.columns)
        again = read()
        for number in range(stale):
            same = next(again, None)
            spool.check_unchanged(number, same and (same[0], len(same[1].kept)))
            assert same
            spool.replace(number, same[1].columns)
        if reader.inferred == types:
            return spool
