"""The first lines of a CSV file, split by one separator, and what they show about its header."""

import contextlib
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turbine.forking import cached_property
from turbine.formats.spellings import MISSING

# A *value* is a cell that looks like a time, a number or a boolean, and so not like a name.
_VALUE = re.compile(
    r"(?P<time>\d+[-/:]\d.*|\d\d?\.\d\d?\.\d{4}.*|\d\d?[ -][a-z]+[ -]\d{4}.*)"
    r"|(?P<number>[-+\u2212]?[$€£]?\.?\d[\d.,'\s]*(e[-+]?\d+)?%?|[-+]?inf|nan)"
    r"|(?P<bool>true|false)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(19|20)\d\d")


class Row(NamedTuple):
    """One row of a sample, as its text and its cells."""

    text: str
    cells: list[str]
    names: list[str]  # the cells, stripped of spaces
    start: int  # the number of lines above the row
    end: int  # the number of lines up to the end of the row
    is_padding_skipped: bool  # whether the spaces at the start of its cells were skipped

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#")

    @property
    def has_value(self) -> bool:
        """Whether some cell looks like a number, a time or a boolean."""
        return any(map(_kind, self.names))

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.names))

    @property
    def is_padded(self) -> bool:
        """Whether a space follows each separator, as it does in a sentence."""
        return self.width > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def split_rows(lines: Sequence[str], separator: str, *, is_whole_file: bool) -> list[Row]:
    """Split lines into non-empty rows.

    Spaces before a quote are skipped if the rows then agree better on their number of cells.
    """
    rows = _split(lines, separator, is_whole_file, skips_padding=False)
    if separator != " " and any(f'{separator} "' in r.text and not r.is_comment for r in rows):
        unpadded = _split(lines, separator, is_whole_file, skips_padding=True)
        return min(rows, unpadded, key=lambda some: len({row.width for row in some}))
    return rows


def _split(
    lines: Sequence[str], separator: str, is_whole_file: bool, *, skips_padding: bool
) -> list[Row]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=skips_padding), 0
    rows = []
    with contextlib.suppress(csv.Error):  # a very long cell ends the sample
        for cells in reader:
            text = "".join(lines[start : reader.line_num]).rstrip("\r\n")
            names = list(map(str.strip, cells))
            rows.append(Row(text, cells, names, start, reader.line_num, skips_padding))
            start = reader.line_num
    if not is_whole_file and len(rows) > 1:
        rows.pop()  # the end of the sample may have cut this row short
    return [row for row in rows if any(row.names)]


@dataclass(frozen=True)
class Sample:
    """The first rows of a file under one separator. The first row is assumed to be the header."""

    separator: str
    rows: Sequence[Row]
    may_be_text: bool  # whether the separator may just be a character in a single column's values

    def __getitem__(self, part: slice) -> "Sample":
        return Sample(self.separator, self.rows[part], self.may_be_text)

    @property
    def header(self) -> Row:
        return self.rows[0]

    @cached_property
    def body(self) -> list[Row]:
        """The rows below the header that have its width."""
        return [row for row in self.rows[1:] if row.width == self.header.width]

    @property
    def ragged_rows(self) -> int:
        """The number of rows whose width differs from the header's."""
        return len(self.rows) - 1 - len(self.body)

    @property
    def has_stray_quotes(self) -> bool:
        """Whether the header has a quote that does not enclose a whole cell."""
        separator = re.escape(self.separator)
        cell = f'("([^"]|"")*+"|[^"{separator}]*)'
        return not re.fullmatch(f"{cell}({separator}{cell})*", self.header.text)

    @cached_property
    def named_columns(self) -> list[int]:
        """The columns of numbers, times or booleans whose header cell is not such a value."""
        return [n for n in range(self.header.width) if self._is_header_alike(n) is False]

    @property
    def value_in_header(self) -> str | None:
        """A header cell that is the same kind of value as the cells below it, if there is one."""
        names = enumerate(self.header.names)
        return next((name for n, name in names if _kind(name) and self._is_header_alike(n)), None)

    @cached_property
    def _has_years_as_names(self) -> bool:
        return sum(bool(_YEAR.fullmatch(name)) for name in self.header.names) > 1

    def _is_header_alike(self, position: int) -> bool | None:
        """Return whether a column's header is like its values, or None if it has text below it."""
        name = self.header.names[position]
        below = [row.names[position] for row in self.body if row.names[position] not in MISSING]
        cells = below if self.body else [name]
        if name in MISSING or not cells or not all(map(_kind, cells)):
            return None
        if _YEAR.fullmatch(name) and self._has_years_as_names:
            return bool(below) and all(map(_YEAR.fullmatch, below))
        return _kind(name) in map(_kind, cells)


def _kind(cell: str) -> str | None:
    """Return "time", "number" or "bool" if the cell looks like one, and otherwise None."""
    match = _VALUE.fullmatch(cell)
    return match and match.lastgroup
