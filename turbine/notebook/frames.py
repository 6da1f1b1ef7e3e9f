"""A frame as a table of its first rows, or of as much about it as is quick to find out."""

import contextlib
from collections.abc import Iterable
from html import escape

from turbine import dtypes
from turbine.dataframe import DataFrame
from turbine.errors import TurbineError
from turbine.expr.printer import shorten

_ROWS, _COLUMNS, _CELL_WIDTH = 5, 40, 60


def of_frame(frame: DataFrame) -> str:
    rows: list[Iterable[str]] = []
    try:
        glance = frame.glance(_ROWS)
        rows.append(glance.names)
        if glance.schema is not None:
            rows.append(map(dtypes.name, glance.schema.types))
        if glance.rows is not None:
            with contextlib.suppress(OverflowError, ValueError):  # a time that Python cannot hold
                columns = [column.to_pylist() for column in glance.rows.columns]
                rows += zip(
                    *(("null" if v is None else str(v) for v in c) for c in columns), strict=True
                )
        note = glance.note
    except TurbineError as error:
        note = str(error)
    lines = (
        _line("th" if number < 2 else "td", list(row), is_faint=number == 1)
        for number, row in enumerate(rows)
    )
    return (
        f'<div style="overflow-x:auto"><table>{"".join(lines)}</table>'
        f'<p style="font-size:90%;white-space:pre-wrap">{escape(note)}</p></div>'
    )


def _line(tag: str, cells: list[str], *, is_faint: bool) -> str:
    shown = [*cells[:_COLUMNS], *["..."] * (len(cells) > _COLUMNS)]
    style = ' style="font-weight:normal;opacity:.7"' * is_faint
    tags = (f"<{tag}{style}>{escape(shorten(cell, _CELL_WIDTH))}</{tag}>" for cell in shown)
    return f"<tr>{''.join(tags)}</tr>"
