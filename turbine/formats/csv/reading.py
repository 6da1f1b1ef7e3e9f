"""Reads CSV files.

Every value counts toward its column's type, so the wanted columns are usually read to their end and
kept in a spool. If the first rows settle all the types, or the caller lets them be guessed, the
files are streamed instead.
"""

import contextlib
import itertools
import logging
import math
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from turbine import dtypes
from turbine.formats import plain
from turbine.formats.blocks import reading_threads
from turbine.formats.combining import FileChunk
from turbine.formats.csv.cells import split_cells
from turbine.formats.csv.columns import CsvColumn
from turbine.formats.csv.layout import CsvLayout, find_layout
from turbine.formats.csv.pieces import CsvPiece, read_pieces
from turbine.formats.files import File, FileError, wrapping_read_errors
from turbine.formats.inference import (
    LazyColumn,
    spooled_column,
    spooled_source,
    streamed_source,
    typed_cells,
)
from turbine.formats.plain import PlainChunk
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns, unknown_column_error
from turbine.formats.spellings import MISSING
from turbine.formats.spool import Chunk, Spool, resuming
from turbine.progress import SCANNING, count_rows
from turbine.runtime.threads import map_ahead

# The label in the first cell of a row of totals.
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)

_log = logging.getLogger("turbine")


@dataclass
class _CsvChunk(Chunk):
    columns: dict[str, PlainChunk]
    label: str | None  # the first cell of the last row


def read_csv(files: Sequence[File], wanted: WantedColumns, options: ReadOptions) -> OpenedFiles:
    """Open the files, reading as much of them as it takes to know the wanted columns' types."""
    layouts = _layouts(files, options)
    all_names = _all_names(layouts)
    names = list(wanted.select(all_names).values())
    if unknown := options.types_not_among(known := [*all_names, *wanted.keys]):
        raise unknown_column_error(unknown[0], known)
    if not wanted.mentioned(all_names):  # the column only counts the rows, so it needs no type
        options = replace(options, types={names[0]: dtypes.STR})
    has_decimal_commas = any(layout.has_decimal_commas for layout in layouts.values())
    columns = [CsvColumn(name, options, has_decimal_commas) for name in names]
    scanner = _Scanner(files, layouts, options, {each.name: each.shapes for each in columns})
    start = list(itertools.islice(rest := scanner.chunks(), 2))
    chunks = itertools.chain(start, rest)
    for chunk, column in itertools.product(start[:1], columns):
        column.look_at(chunk.columns[column.name])
        scanner.shapes[column.name] = column.shapes  # later chunks may need no conversion
    if len(start) < 2:
        return _spooled(scanner, chunks, columns, wanted)
    unsettled = [column for column in columns if not column.is_settled]
    if not all(options.may_guess and each.guess(start[0].columns[each.name]) for each in unsettled):
        return _spooled(scanner, chunks, columns, wanted)
    read = resuming(chunks, scanner.chunks)

    def converted(kept: Container[int] | None) -> Iterator[FileChunk]:
        # A guess has to be checked against every file.
        for chunk in read() if kept is None or unsettled else scanner.only(kept).chunks():
            yield chunk.file, [each.convert(chunk.columns[each.name]) for each in columns]

    source = streamed_source(converted, {each.name: each.typed_start() for each in columns}, wanted)
    return replace(source, is_guess=bool(unsettled))


def _spooled(
    scanner: "_Scanner",
    chunks: Iterable[_CsvChunk],
    columns: list[CsvColumn],
    wanted: WantedColumns,
) -> OpenedFiles:
    """Read all the chunks into a spool, and return that as a source."""
    spool = Spool()
    for chunk in count_rows(SCANNING, chunks):
        spool.append(
            chunk.file, chunk.rows, {c.name: c.add(chunk.columns[c.name]) for c in columns}
        )
    # If a late cell was not plain, the text of the chunks that were converted is needed after all.
    stale = {column.name: column.stale_chunks for column in columns}
    for number, same in spool.pair_with(scanner.chunks(), max(stale.values())):
        spool.replace(number, {n: same.columns[n].text for n in stale if number < stale[n]})
    return spooled_source(spool, {each.name: each.typed(spool) for each in columns}, wanted)


def csv_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    """Return the column names of all the files, from their first lines alone."""
    return _all_names(_layouts(files, options))


def _all_names(layouts: dict[int, CsvLayout]) -> list[str]:
    return list({name: None for layout in layouts.values() for name in layout.names})


def _layouts(files: Sequence[File], options: ReadOptions) -> dict[int, CsvLayout]:
    """Return the layouts of the non-empty files, by position.

    A column whose name differs between files only in letter case takes its first spelling.
    """
    layouts: dict[int, CsvLayout] = {}
    spellings: dict[str, str] = {}
    for number, file in enumerate(files):
        with file.open_text(options.encoding) as text:
            if (layout := find_layout(text, options)) is None:
                continue
            folded = [name.casefold() for name in layout.names]
            if spellings and spellings.keys().isdisjoint(folded):
                raise FileError(
                    f"its header, {layout.names[:5]}, shares no name with the files before it; "
                    "leave it out, or give header=False (--no-header) if they have no headers"
                )
        if len(set(folded)) == len(folded):
            layout = layout._replace(names=list(map(spellings.setdefault, folded, layout.names)))
        else:
            spellings = dict(zip(folded, layout.names, strict=True)) | spellings
        layouts[number] = layout
    if not layouts:
        raise FileError("it has no rows, and so has no header row")
    return layouts


class _Scanner:
    """Reads some columns of the files in chunks, of which several threads each convert one."""

    def __init__(
        self,
        files: Sequence[File],
        layouts: dict[int, CsvLayout],
        options: ReadOptions,
        shapes: dict[str, int],
    ) -> None:
        """`shapes` names the columns to read, with the shapes that each may be converted from."""
        self._files, self._layouts, self._options, self.shapes = files, layouts, options, shapes
        self._warned = set() if options.warned is None else options.warned

    def only(self, files: Container[int]) -> "_Scanner":
        """Return a scanner for the files at some positions."""
        layouts = {number: layout for number, layout in self._layouts.items() if number in files}
        return _Scanner(self._files, layouts, self._options, self.shapes)

    def _warn(self, message: str) -> None:
        """Log a warning only once, though a file may be read several times."""
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)

    def chunks(self) -> Iterator[_CsvChunk]:
        """Yield the rows, without any last row that is labelled as a total and holds the sums."""
        for _, chunks in itertools.groupby(self._all_chunks(), lambda chunk: chunk.file):
            held = None  # a chunk whose last row needs another look if it is the file's last
            for chunk in chunks:
                if held:
                    yield held
                is_ordinary = chunk.label is not None and not _TOTAL.fullmatch(chunk.label)
                held = None if is_ordinary else chunk
                if is_ordinary:
                    yield chunk
            if held and (last := self._without_total(held)):
                yield last

    def _all_chunks(self) -> Iterator[_CsvChunk]:
        chunks = map_ahead(self._split, self._pieces(), reading_threads())
        return (chunk for chunk in chunks if chunk.rows)

    def _pieces(self) -> Iterator[tuple[int, dict[str, int], CsvPiece]]:
        """Yield each piece, with its file and the positions of the columns that the file has."""
        for number, layout in self._layouts.items():
            positions = {name: n for n, name in enumerate(layout.names) if name in self.shapes}
            file, encoding = self._files[number], self._options.encoding
            for piece in read_pieces(file, layout, encoding, len(self.shapes)):
                yield number, positions, piece

    def _split(self, work: tuple[int, dict[str, int], CsvPiece]) -> _CsvChunk:
        file, positions, piece = work
        with wrapping_read_errors(self._files[file].name):
            found, label = split_cells(piece, self._layouts[file], list(positions.values()) or [0])
        rows, cells = len(found[0]), dict(zip(positions, found, strict=False))
        columns = self._convert(cells, rows)
        return _CsvChunk(file, rows, columns, label[0].as_py() if rows else None)

    def _convert(self, cells: dict[str, pa.Array], rows: int) -> dict[str, PlainChunk]:
        return {
            name: plain.convert(
                cells[name] if name in cells else pa.nulls(rows, dtypes.STR), shapes, MISSING
            )
            for name, shapes in self.shapes.items()
        }

    def _without_total(self, last: _CsvChunk) -> _CsvChunk:
        name = self._files[last.file].name
        if last.label is None:
            if len(self._layouts[last.file].names) == 1:
                self._warn(f"{name} has one column, so each empty line at its end is a null row")
        elif self._adds_up(last.file):
            self._warn(f"left out the last row of {name}, which holds its totals")
            cells = {name: column.text[:-1] for name, column in last.columns.items()}
            return replace(last, rows=last.rows - 1, columns=self._convert(cells, last.rows - 1))
        return last

    def _adds_up(self, file: int) -> bool:
        """Return whether a file's last row holds the sum of some column. It is read again."""
        layout, options, spool = self._layouts[file], self._options, Spool()
        names = dict.fromkeys(layout.names[1:], 0)
        for chunk in _Scanner(self._files, {file: layout}, options, names)._all_chunks():
            spool.append(file, chunk.rows, {name: chunk.columns[name].text for name in names})
        if sum(spool.sizes) < 3:
            return False
        for name in names:
            cells = spooled_column(spool, name, dtypes.STR)
            with contextlib.suppress(FileError):
                column = typed_cells(
                    "", cells, options=options, has_decimal_commas=layout.has_decimal_commas
                )
                if dtypes.is_number(column.dtype) and _ends_in_its_sum(column):
                    return True
        return False


def _ends_in_its_sum(numbers: LazyColumn) -> bool:
    total = last = 0
    for value in (value for chunk in numbers.chunks() for value in chunk.to_pylist()):
        total, last = total + last, value or 0
    return bool(last) and math.isclose(total, last, abs_tol=0.005)
