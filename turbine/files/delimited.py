"""CSV as people save it: any usual separator, a title above the header, and empty rows."""

import contextlib
import csv
import functools
import itertools
import logging
import math
import re
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from turbine.files.formats import FileError, ReadOptions, Source, open_text
from turbine.files.inference import typed_source
from turbine.planner.columns import References

_SEPARATORS = "\t;|,"  # a file of one column takes the first, and so keeps its commas
_LINES_TO_SEARCH = 100
_LAST_CELL = "end"
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)

_log = logging.getLogger("turbine")


class _Header(NamedTuple):
    separator: str
    lines: int  # up to and including itself
    names: list[str]
    is_padded: bool  # with a space after each separator


def read_delimited(path: Path, references: References, options: ReadOptions) -> Source:
    with open_text(path, options.encoding) as file:
        header = _find_header(list(itertools.islice(file, _LINES_TO_SEARCH)), references)
    wanted = references.needed(header.names)
    cells = _read_cells(path, header, options)
    is_filled = functools.reduce(pc.or_, (pc.fill_null(pc.not_equal(c, ""), False) for c in cells))
    cells = [column.filter(is_filled) for column in cells]
    if _ends_with_totals(cells, header, options):
        _log.warning("left out the last row of %s, which holds its totals", path)
        cells = [column[:-1] for column in cells]
    columns = {name: cells[position] for position, name in wanted.items()}
    if header.is_padded:
        columns = {name: _unpadded(column) for name, column in columns.items()}
    return typed_source(columns, options, header.separator)


def _unpadded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(pc.ascii_trim_whitespace(cells), '^"(.*)"$', r"\1")


def _ends_with_totals(cells: list[pa.ChunkedArray], header: _Header, options: ReadOptions) -> bool:
    """Whether the last row is labelled as a total, and some column does add up to it."""
    if len(cells[0]) < 3 or not _TOTAL.fullmatch(cells[0][-1].as_py() or ""):
        return False
    for column in cells[1:]:
        with contextlib.suppress(FileError):
            batches = typed_source({"": column}, options, header.separator).batches()
            *parts, last = (value for batch in batches for value in batch[0].to_pylist())
            if (
                last
                and type(last) in (int, float)
                and math.isclose(sum(filter(None, parts)), last, abs_tol=0.005)
            ):
                return True
    return False


def _find_header(lines: list[str], references: References) -> _Header:
    """The row with most of the wanted names, or else the first that fits the rows below it."""
    wanted = {reference.name.casefold() for reference in references.columns}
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


def _read_cells(path: Path, header: _Header, options: ReadOptions) -> list[pa.ChunkedArray]:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{header.separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(len(header.names))]
    with open_text(path, options.encoding) as file:
        # A last row of our own, which a quote that is left open would swallow.
        last_row = ["\n", header.separator.join([_LAST_CELL] * len(names))]
        body = "".join(
            itertools.chain(itertools.islice(file, header.lines, None), last_row)
        ).encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        counts = f"{row.actual_columns} fields, but the header has {row.expected_columns}"
        raise FileError(f"the row {row.text[:100]!r} has {counts}") from None
    if table[-1][-1].as_py() != _LAST_CELL:
        raise FileError(f"a quote is left open, at {table[-1][-1].as_py()[:40]!r}")
    return list(table[:-1].columns)
