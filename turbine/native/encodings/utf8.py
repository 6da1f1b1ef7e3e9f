"""The routine that checks bytes before they become text."""

from turbine.native import routine
from turbine.native.bits import next_row
from turbine.native.codecs.strings import is_utf8
from turbine.native.text import spans
from turbine.native.text.chunks import Spans, all_if_most, is_ascii


@routine
def valid_utf8(rows: int, data: Spans) -> int:
    """Return those of the rows that are UTF-8."""
    spans.read_ahead(data.starts)
    valid, pending = rows, 0 if is_ascii(all_if_most(rows), data) else rows
    while pending:
        row, pending = next_row(pending)
        start, end = data.starts[row], data.starts[row] + data.sizes[row]
        if not spans.is_ascii_range(start, end) and not is_utf8(start, end):
            valid ^= 1 << row
    return valid
