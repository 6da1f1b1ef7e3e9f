"""Splits a piece of a CSV file into cells.

Routines split the usual piece, and copy only the wanted columns. A piece that they decline takes
the general route through Arrow's parser, which alone skips rows and words errors.
"""

import functools
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import re2

from turbine.formats.blocks import check_utf8
from turbine.formats.csv.layout import CsvLayout
from turbine.formats.csv.pieces import CsvPiece, line_breaks
from turbine.formats.files import FileError
from turbine.native import interop
from turbine.native.files import csv as native
from turbine.native.files.csv import CsvRows
from turbine.native.text.columns import SLACK, TextOutput


def split_cells(
    piece: CsvPiece, layout: CsvLayout, positions: Sequence[int]
) -> tuple[list[pa.Array], pa.Array]:
    """Return the columns at these positions as text, and the first cell of the last row, if any.

    An empty row is skipped, or is a null if there is one column.
    """
    check_utf8(piece.data)
    if piece.regular and (found := _split_regular(piece.regular, positions)):
        return found
    data = piece.data.to_pybytes()
    if layout.is_padded and b'"' in data:
        data = _requote(data, layout.separator)
    table = _parse(data, piece.line, layout)
    columns = [column.combine_chunks() for column in table.columns]
    batch = pa.record_batch(
        list(map(_strip_padding, columns)) if layout.is_padded else columns, schema=table.schema
    )
    if batch.num_columns > 1:
        batch = _without_empty_rows(batch, layout)
    return [batch[position] for position in positions], batch[0][-1:]


def _split_regular(
    csv: CsvRows, positions: Sequence[int]
) -> tuple[list[pa.Array], pa.Array] | None:
    """Do what `split_cells` does with routines, or return None if they decline."""
    cells = csv.rows * csv.width
    if cells > csv.size:
        return None
    ends = pa.allocate_buffer(4 * (cells + 73))
    csv.ends = ends.address
    if not native.find_cells(csv):
        return None
    last_row = csv.copy()
    last_row.rows, last_row.ends = 1, ends.address + 4 * (cells - csv.width)
    return [_column(csv, position) for position in positions], _column(last_row, 0)


def _column(csv: CsvRows, position: int) -> pa.Array:
    validity, offsets = interop.allocate(csv.rows, 1), interop.allocate(csv.rows, 32)
    data = pa.allocate_buffer(native.column_bytes(csv, position) + SLACK)
    out = TextOutput(offsets.address, data.address, validity.address, is_wide=False)
    nulls = native.copy_column(out, csv, position)
    buffers = [validity if nulls else None, offsets, data]
    return pa.Array.from_buffers(pa.string(), csv.rows, buffers, nulls)


def _requote(piece: bytes, separator: str) -> bytes:
    """Move each opening quote to the start of its cell, which is where Arrow recognises it.

    A pair of literal quotes is kept in the cell, so that `_strip_padding` knows what was quoted.
    """
    special = rf'"\x{ord(separator):02x}\r\n'
    needlessly_quoted = rf'"[^{special}\s](?:[^{special}]*[^{special}\s])?"'
    if re2.fullmatch(rf'(?:[^"]|{needlessly_quoted}[^"])*'.encode(), piece):
        return piece  # these cells are the same without their quotes
    quoted = rf'(?<![^{re.escape(separator)}\r\n]) *+("(?:[^"]++|"")*+")'
    return re.sub(quoted.encode(), rb'""\1""', piece)


def _strip_padding(cells: pa.Array) -> pa.Array:
    """Remove the spaces around each cell, and then the quotes that `_requote` kept."""
    trimmed = pc.ascii_trim_whitespace(cells)
    unquoted = pc.replace_substring_regex(trimmed, '(?s)^"(.*)"$', r"\1")
    return pc.if_else(pc.equal(trimmed, ""), None, unquoted)


def _without_empty_rows(batch: pa.RecordBatch, layout: CsvLayout) -> pa.RecordBatch:
    """Drop the rows whose cells are all null. A cell is null if it is empty and unquoted."""
    if not batch[0].null_count and pc.min(pc.binary_length(batch[0])).as_py():
        return batch
    if layout.is_all_quoted:
        is_not_empty_text = (
            pc.fill_null(pc.not_equal(column, ""), True) for column in batch.columns
        )
        batch = batch.filter(functools.reduce(pc.or_, is_not_empty_text))
    first, *others = batch.columns
    has_others = functools.reduce(pc.or_, (column.is_valid() for column in others))
    # The writer marks a row of nulls with a pair of quotes in its first cell.
    cells = pc.if_else(pc.or_(has_others, pc.not_equal(first, "")), first, None)
    return batch.set_column(0, batch.field(0), cells).filter(pc.or_(has_others, first.is_valid()))


def _parse(piece: bytes, line: int, layout: CsvLayout) -> pa.Table:
    """Parse whole rows with Arrow, as text columns. `line` is where they start in the file."""
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{layout.separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(len(layout.names))]
    # A dummy row goes first, or Arrow would drop a U+FEFF at the start of the piece.
    body = layout.separator.join(['""'] * len(names)).encode() + b"\n" + piece
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body)),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,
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
        raise _ragged_row_error(ragged[0], piece, line) from None
    return table[1:]


def _ragged_row_error(row: pyarrow.csv.InvalidRow, piece: bytes, line: int) -> FileError:
    """Return the error for a row with the wrong number of cells, in a piece starting at `line`."""
    found = re.search(rb"(?<![^\r\n])%b[\r\n]" % re.escape(row.text.encode()), piece)
    line += line_breaks(piece[: found.start() if found else 0])
    fields = f"{row.actual_columns} field{'' if row.actual_columns == 1 else 's'}"
    return FileError(
        f"line {line}: the row {row.text[:100]!r} has {fields}, but the header has "
        f"{row.expected_columns}; fix the row, or give skip_rows= or separator= "
        "(--skip-rows, --separator) if the header was mistaken"
    )
