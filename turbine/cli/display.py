"""Prints results: highlighted and aligned on a terminal, plain and complete in a pipe."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from turbine import dtypes
from turbine.expr.printer import shorten
from turbine.planner.explain import ExplainStage

_LEXERS = {"plan": "python", "source": "python", "llvm": "llvm", "asm": "gas"}
_ROWS_SHOWN, _CELL_WIDTH = 40, 60  # limits on a terminal; the width is in characters


def join_dumps(dumps: Mapping[ExplainStage, str]) -> str:
    """Join the text of each compiler stage, under headings if there are several."""
    if len(dumps) == 1:
        return next(iter(dumps.values()))
    return "\n".join(f"==== {stage} ====\n{text}" for stage, text in dumps.items())


def print_dumps(dumps: Mapping[ExplainStage, str]) -> None:
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        import pygments
        from pygments.formatters import TerminalFormatter
        from pygments.lexers import get_lexer_by_name

        formatter: Any = TerminalFormatter()
        dumps = {
            stage: pygments.highlight(text, get_lexer_by_name(_LEXERS[stage]), formatter)
            for stage, text in dumps.items()
        }
    print(join_dumps(dumps), end="", flush=True)


def print_rows(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Print the first rows as a table on a terminal, or all the rows as CSV in a pipe."""
    from turbine.formats.csv.writing import as_text, write_csv

    if not sys.stdout.isatty():
        write_csv(sys.stdout.buffer, schema, batches)
        return
    rows: list[Iterable[str | None]] = [schema.names, map(dtypes.name, schema.types)]
    total = 0
    for batch in batches:
        shown = batch[: max(0, _ROWS_SHOWN - total)]
        rows += zip(*(as_text(column).to_pylist() for column in shown.columns), strict=True)
        total += len(batch)
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [
        str.rjust if dtypes.is_number(t) or dtypes.is_decimal(t) else str.ljust
        for t in schema.types
    ]
    cells.insert(2, ["-" * width for width in widths])
    for row in cells:
        print(
            "  ".join(a(cell, w) for a, cell, w in zip(aligns, row, widths, strict=True)).rstrip()
        )
    more = (
        f", {_ROWS_SHOWN} shown; pipe them or use --output for all" if total > _ROWS_SHOWN else ""
    )
    print(f"({total:,} row{'' if total == 1 else 's'}{more})")


def _printable(cell: str | None) -> str:
    """Return a cell's text on one line, with any terminal control codes escaped."""
    if cell is None:
        return "null"
    return shorten(cell if cell.isprintable() else repr(cell), _CELL_WIDTH)
