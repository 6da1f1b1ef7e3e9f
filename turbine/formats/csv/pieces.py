"""Cuts a CSV file into pieces of whole rows, which can then be split into cells independently.

Arrow's own streaming reads far ahead, and fails on a row that is longer than a block.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import re2

from turbine.formats.blocks import open_blocks
from turbine.formats.csv.layout import CsvLayout
from turbine.formats.files import File, FileError
from turbine.native import interop
from turbine.native.files.csv import CsvRows, find_rows

# A piece is small enough to stay in the CPU's cache. But each column of it has a fixed cost, so it
# grows by its size for every `_COLUMNS_PER_STEP` columns that are read, up to `_MAX_STEPS` times.
_PIECE_BYTES, _COLUMNS_PER_STEP, _MAX_STEPS = 2 << 20, 16, 8
_MAX_ROW_BYTES = 64 << 20  # without a limit, an unclosed quote would pull in the rest of the file


class CsvPiece(NamedTuple):
    """Consecutive whole rows of a file."""

    data: pa.Buffer
    line: int  # the number of the first line
    regular: CsvRows | None  # a description of the rows for routines, unless those declined them


def read_pieces(file: File, layout: CsvLayout, encoding: str, columns: int) -> Iterator[CsvPiece]:
    """Yield the rows below the header, in pieces that suit reading this many columns."""
    size = _PIECE_BYTES * min(1 + columns // _COLUMNS_PER_STEP, _MAX_STEPS)
    line, is_ended = layout.lines_above_rows + 1, False
    with open_blocks(file, encoding, size) as reader:
        reader.skip_lines(layout.lines_above_rows, size)
        while reader.block or not reader.is_at_end:
            if reader.is_at_end and not is_ended:
                is_ended = True
                if reader.block[-1] != ord("\n"):
                    reader.end_last_line()
            end, lines, regular = _whole_rows(reader.block, layout)
            if end:
                yield CsvPiece(reader.take(end), line, regular)
                line += lines
            elif reader.is_at_end or len(reader.block) > _MAX_ROW_BYTES:
                too_long = f", or a row is over {_MAX_ROW_BYTES >> 20} MB long"
                problem = "a quote is left open" + ("" if reader.is_at_end else too_long)
                start = reader.block[:60].to_pybytes().decode(errors="ignore").strip()
                raise FileError(f"line {line}: {problem}, at {start!r}")
            reader.fill(len(reader.block) + max(size, len(reader.block)))


def _whole_rows(block: pa.Buffer, layout: CsvLayout) -> tuple[int, int, CsvRows | None]:
    """Return the size of the whole rows at the start of a block, their lines, and `regular`."""
    marks = interop.allocate(len(block), 1)
    rows = CsvRows(block.address, ord(layout.separator), len(layout.names), marks.address)
    rows._owners = marks
    if not layout.is_padded and find_rows(rows, len(block)):
        return rows.size, rows.lines, rows
    known = block.to_pybytes().removesuffix(b"\r")  # a final CR may be the first half of a CRLF
    if b'"' in known:
        end = _rows_pattern(layout.separator, layout.is_padded).match(known).end()
    else:
        end = max(known.rfind(b"\n"), known.rfind(b"\r")) + 1
    return end, line_breaks(known[:end]), None


@functools.cache
def _rows_pattern(character: str, is_padded: bool) -> Any:
    """Return a regex for any number of whole rows that have this separator."""
    separator = rf"\x{ord(character):02x}"
    # As in Arrow, a quote is special only at the start of a cell. But text after the closing quote
    # of a multi-line cell shows that a stray quote has swallowed rows.
    bare = rf'([^"{separator}\r\n][^{separator}\r\n]*)?'
    cell = rf'("([^"]|"")*"|("([^"\r\n]|"")*")?{bare})'
    if is_padded:
        bare = rf'([^" {separator}\r\n][^{separator}\r\n]*)?'
        cell = rf' *("([^"]|"")*" *|"([^"\r\n]|"")*" *{bare}|{bare})'
    options = re2.Options()
    # A block may end within a character, so the regex matches bytes.
    options.never_capture, options.encoding = True, re2.Options.Encoding.LATIN1
    return re2.compile(rf"(({cell}{separator})*{cell}[\r\n])*".encode(), options)


def line_breaks(text: bytes) -> int:
    """Return the number of line breaks, each of which is LF, CRLF or CR."""
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + lone_returns
