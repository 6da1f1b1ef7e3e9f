"""Splitting the rows of a CSV file into cells, a piece of the file at a time."""

import functools
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import re2

from turbine.formats.files import FileError

_PIECE_CHARACTERS = 2 << 20
_LONGEST_ROW = 64 << 20  # or a quote that is left open would pull in the rest of the file
_LAST_CELL = "end"


def read_cells(file: TextIO, separator: str, width: int) -> Iterator[pa.RecordBatch]:
    """The rest of a file as text, without its empty rows."""
    for piece in _pieces(file, separator):
        for batch in _parse(piece, separator, width).to_batches():
            filled = (pc.fill_null(pc.not_equal(column, ""), False) for column in batch.columns)
            yield batch.filter(functools.reduce(pc.or_, filled))


def _pieces(file: TextIO, separator: str) -> Iterator[bytes]:
    """Whole rows. Arrow's own streaming reads far ahead, and fails on a row longer than a block."""
    # As Arrow has it: a quote is special only at the start of a cell.
    bare = rf'([^"{separator}\r\n][^{separator}\r\n]*)?'
    cell = f'("([^"]|"")*")?{bare}'
    options = re2.Options()
    options.never_capture = True
    rows = re2.compile(rf"(({cell}[{separator}])*{cell}[\r\n])*".encode(), options)
    rest = b""
    while text := file.read(_PIECE_CHARACTERS):
        rest += text.encode()
        # The line break goes with the next piece, or Arrow would drop a U+FEFF at its start.
        end = rows.match(rest).end() - 1
        if end > 0:
            yield rest[:end]
            rest = rest[end:]
        elif len(rest) > _LONGEST_ROW:
            start = rest[:100].decode(errors="ignore").strip()
            problem = f"a quote is left open, or a row is over {_LONGEST_ROW >> 20} MB long"
            raise FileError(f"{problem}, at {start!r}")
    yield rest


def _parse(piece: bytes, separator: str, width: int) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(width)]
    # A last row of our own, which a quote that is left open would swallow.
    body = piece + f"\n{separator.join([_LAST_CELL] * width)}".encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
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
    return table[:-1]
