"""CSV as people save it: any usual separator, a title above the header, and empty rows."""

import contextlib
import csv
import itertools
import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine.formats.csv_cells import read_cells
from turbine.formats.files import File, FileError
from turbine.formats.inference import typed_column, typed_source
from turbine.formats.source import ReadOptions, Source, Wanted
from turbine.formats.spool import SpooledTable
from turbine.progress import SCANNING, counted

_SEPARATORS = "\t;|,"  # a file of one column takes the first, and so keeps its commas
_LINES_TO_SEARCH = 100
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)

_log = logging.getLogger("turbine")


class _Header(NamedTuple):
    separator: str
    lines: int  # up to and including itself
    names: list[str]
    is_padded: bool  # with a space after each separator


def read_header(path: File, wanted: Wanted, options: ReadOptions) -> _Header:
    with path.open_text(options.encoding) as file:
        return _find_header(list(itertools.islice(file, _LINES_TO_SEARCH)), wanted.folded_names())


def read_delimited(files: Sequence[File], wanted: Wanted, options: ReadOptions) -> Source:
    (path,) = files
    header = read_header(path, wanted, options)
    names = wanted.among(header.names)
    last_label = ""

    def wanted_cells() -> Iterator[pa.RecordBatch]:
        nonlocal last_label
        for batch in filter(len, _rows(path, header, options)):
            last_label = batch[0][-1].as_py() or ""
            columns = [batch[position] for position in names]
            columns = list(map(_unpadded, columns)) if header.is_padded else columns
            yield pa.record_batch(columns, schema=schema)

    schema = pa.schema((name, dtypes.STR) for name in names.values())
    table = SpooledTable(schema, counted(SCANNING, wanted_cells()))
    if table.num_rows >= 3 and _TOTAL.fullmatch(last_label) and _adds_up(path, header, options):
        _log.warning("left out the last row of %s, which holds its totals", path.name)
        table.drop_last_row()
    return typed_source(table, options, header.separator)


def _rows(path: File, header: _Header, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    with path.open_text(options.encoding) as file:
        for _ in range(header.lines):
            file.readline()
        yield from read_cells(file, header.separator, len(header.names))


def _unpadded(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.ascii_trim_whitespace(cells), '^"(.*)"$', r"\1")


def _adds_up(path: File, header: _Header, options: ReadOptions) -> bool:
    """Whether some column adds up to its last row. Any may, so the file is read again for all."""
    schema = pa.schema([("", dtypes.STR)] * len(header.names))  # no declared type applies
    table = SpooledTable(schema, _rows(path, header, options))
    for position in range(1, len(schema)):
        with contextlib.suppress(FileError):
            column = typed_column(table, position, options, header.separator)
            if dtypes.is_number(column.dtype):
                values = (value for chunk in column.chunks() for value in chunk.to_pylist())
                total = sum(filter(None, itertools.islice(values, table.num_rows - 1)))
                last = next(values)
                if last and math.isclose(total, last, abs_tol=0.005):
                    return True
    return False


def _find_header(lines: list[str], wanted: set[str]) -> _Header:
    """The row with most of the wanted names, or else the first that fits the rows below it."""
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator)
        try:
            rows = [
                _Header(separator, reader.line_num, [c.strip() for c in row], _is_padded(row))
                for row in reader
            ]
        except csv.Error:
            continue
        rows = [row for row in rows if any(row.names)]
        for index, row in enumerate(rows):
            matches = len(wanted & {name.casefold() for name in row.names})
            fits = all(len(below.names) == len(row.names) for below in rows[index : index + 3])
            is_title = not any(row.names[1:])
            if _follows_a_table(row, rows[:index]):
                continue
            candidates.append(((-matches, is_title, not matches and not fits, row.lines), row))
    if not candidates:
        raise FileError("it has no header row")
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _follows_a_table(row: _Header, above: list[_Header]) -> bool:
    """Whether a row is data: there is a full row of its width above it, with no gap between."""
    for distance, other in enumerate(reversed(above), 1):
        if other.lines + distance != row.lines or len(other.names) != len(row.names):
            return False
        if all(other.names):
            return True
    return False


def _is_padded(row: list[str]) -> bool:
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
