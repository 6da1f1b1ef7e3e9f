"""Shows a frame in a notebook: its first rows, or as much as is quick to find out."""

import contextlib
from collections.abc import Iterable
from html import escape

from turbine import dtypes
from turbine.dataframe import DataFrame
from turbine.errors import TurbineError
from turbine.expr.printer import shorten
from turbine.notebook.frame_plans import stages_html
from turbine.relational.execution import Execution
from turbine.relational.plan import steps_of

_ROWS, _COLUMNS, _CELL_WIDTH = 5, 40, 60  # the most that is shown; the width is in characters


def frame_html(frame: DataFrame) -> str:
    rows: list[Iterable[str]] = []
    picture = ""
    try:
        preview = frame.preview(_ROWS)
        rows.append(preview.names)
        if preview.schema is not None:
            rows.append(map(dtypes.name, preview.schema.types))
        if preview.rows is not None:
            with contextlib.suppress(OverflowError, ValueError):  # a time that Python cannot hold
                columns = [column.to_pylist() for column in preview.rows.columns]
                rows += zip(
                    *(("null" if v is None else str(v) for v in c) for c in columns), strict=True
                )
        note = preview.note
        is_tree = any(len(step.inputs) > 1 for step in steps_of(frame.relation))
        if is_tree and preview.schema is not None:  # so its sources open quickly
            picture = stages_html(Execution(frame.relation).root)
    except TurbineError as error:
        note = str(error)
    lines = (
        _table_row("th" if number < 2 else "td", list(row), is_faint=number == 1)
        for number, row in enumerate(rows)
    )
    return (
        f'<div style="overflow-x:auto"><table>{"".join(lines)}</table>'
        f'<p style="font-size:90%;white-space:pre-wrap">{escape(note)}</p>{picture}</div>'
    )


def _table_row(tag: str, cells: list[str], *, is_faint: bool) -> str:
    shown = [*cells[:_COLUMNS], "..."] if len(cells) > _COLUMNS else cells
    style = ' style="font-weight:normal;opacity:.7"' if is_faint else ""
    tags = (f"<{tag}{style}>{escape(shorten(cell, _CELL_WIDTH))}</{tag}>" for cell in shown)
    return f"<tr>{''.join(tags)}</tr>"
