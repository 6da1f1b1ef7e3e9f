"""The values that a kernel passes to routines: a chunk of 64 rows of text, or of numbers."""

from typing import Annotated

import pyarrow as pa

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import count_ones, next_row, shift_right
from turbine.native.memory import address_of, words_at
from turbine.native.simd import LINE, PAGE
from turbine.native.text import spans
from turbine.native.text.columns import CHUNK, SLACK, SPANS, WIDE, TextColumn

ALL_ROWS = -1  # a mask with the bit of every row set


class Spans(Struct):
    """A chunk of text: the address and the size of each row. Every span can be read."""

    starts: Annotated[Words, CHUNK + 8]  # `run_ends` reads one past the last row
    sizes: Annotated[Words, CHUNK]
    found: int = 0  # the rows that have a result, for a routine that can give null
    declined: int = 0  # the rows that a routine leaves to the general route
    # Whether a whole line can be read from anywhere in any span, which spares a test for each row.
    is_padded: bool = False
    # Whether each row is known to start where the one before it ends. Code that fills `Spans` of
    # its own on the stack must set this, as `read_text` and `copy_spans` do.
    is_one_run: bool = False
    _owners: object = None


class Numbers(Struct):
    """A chunk of numbers, packed as in an Arrow array, with the same masks as `Spans`."""

    values: Annotated[Words, CHUNK]
    found: int = 0
    declined: int = 0


def repeated(value: str | bytes) -> Spans:
    """Return the chunk that has one value in every row."""
    data = value.encode() if isinstance(value, str) else value
    buffer = pa.py_buffer(data + bytes(SLACK))
    starts, sizes = (buffer.address,) * CHUNK, (len(data),) * CHUNK
    return Spans(starts, sizes, is_padded=True, _owners=buffer)  # type: ignore[arg-type]


@inline
def new_spans(address: Address, count: int) -> Spans:
    """Return the first of some `Spans` at an address. Only a routine can set their flags."""
    for index in range(count):
        text = Spans.at(address, index)
        text.is_padded = text.is_one_run = False
    return Spans.at(address)


@routine
def read_text(out: Spans, column: TextColumn, first_row: int) -> None:
    """Read the chunk of a column that starts at `first_row`. `out.found` gets its non-null rows."""
    out.found = spans.read_spans(column, first_row, out.starts, out.sizes)
    out.is_one_run = column.form <= WIDE and column.indices == 0 and out.found == ALL_ROWS
    # Reading past a buffer is harmless as far as the end of its last page.
    last = column.extra if column.indices else out.starts[CHUNK - 1] + out.sizes[CHUNK - 1]
    has_bytes = column.form <= WIDE and column.extra > column.data and out.found != 0
    is_whole = column.indices == 0 or first_row + CHUNK <= column.rows
    out.is_padded = has_bytes and is_whole and last + LINE <= ((column.extra - 1) | (PAGE - 1))


@inline
def column_for_chunks(address: Address, validity: Words) -> TextColumn:
    """Set up a column through which code that reads columns can read one chunk at a time."""
    memory.fill(address, 0, TextColumn.BYTES)
    column = TextColumn.at(address)
    column.form, column.validity = SPANS, address_of(validity)
    return column


@inline
def show_chunk(column: TextColumn, text: Spans, first_row: int) -> None:
    """Point a column from `column_for_chunks` at a chunk, as its rows from `first_row` on.

    No other row of the column may be read.
    """
    column.values = address_of(text.starts) - 8 * first_row
    column.data = address_of(text.sizes) - 8 * first_row
    column.rows, column.first_bit = first_row + CHUNK, -first_row


@routine
def has_value(rows: int, text: Spans) -> int:
    """Return the rows of an input column that are not null."""
    return text.found


@inline
def copy_spans(out: Spans, text: Spans, rows: int) -> None:
    """Copy the spans of some rows, and make the others empty."""
    simd.copy_words(address_of(out.starts), address_of(text.starts))
    simd.copy_words_or_zero(address_of(out.sizes), address_of(text.sizes), rows)
    out.is_padded, out.is_one_run = text.is_padded, False


@inline
def start_writing(out: Spans, target: Address) -> None:
    """Make every row an empty span at the place in a buffer where a routine is about to write."""
    for row in range(CHUNK):
        out.starts[row], out.sizes[row] = target, 0
    out.is_padded = True


@inline
def is_short(text: Spans, rows: int, limit: int) -> bool:
    """Return whether the text is padded and all of `rows` have under `limit` bytes.

    `limit` must be a power of two.
    """
    return text.is_padded != 0 and simd.bits_of_words(address_of(text.sizes), rows) < limit


@inline
def make_empty(out: Spans) -> None:
    """Give every row an empty span, as a routine does when it has run out of memory."""
    simd.copy_words_or_zero(address_of(out.sizes), address_of(out.sizes), 0)
    out.is_padded = False


@inline
def run_ends(text: Spans) -> int:
    """Mark the last row of each run of rows that are adjacent in memory, and so scan as one."""
    starts, last_row = address_of(text.starts), 1 << (CHUNK - 1)
    if text.is_one_run:
        return last_row
    return ~simd.words_equal(starts + 8, starts, address_of(text.sizes)) | last_row


@inline
def runs_of(text: Spans, rows: int) -> tuple[int, int]:
    """Mark the first and the last row of each run of `rows` that are adjacent in memory."""
    ends = (run_ends(text) | ~shift_right(rows, 1)) & rows
    return ((ends << 1) | ~(rows << 1)) & rows, ends


@inline
def all_if_most(rows: int) -> int:
    """Return `ALL_ROWS` if a mask has over half the rows, and otherwise the mask itself.

    Scanning long runs is faster than skipping a few rows.
    """
    return ALL_ROWS if count_ones(rows) > CHUNK // 2 else rows


@routine
def is_ascii(rows: int, text: Spans) -> bool:
    firsts, lasts = runs_of(text, rows)
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        if not spans.is_ascii_range(text.starts[first], text.starts[last] + text.sizes[last]):
            return False
    return True


@routine
def read_words(words: Words, text: Spans, from_end: int) -> None:
    """Read eight bytes of each row: its first, or those that start `from_end` bytes before its end.

    A row that is shorter is read from its start. The bytes past a row's end may be anything.
    """
    if not text.is_padded:
        spans.read_words(words, text.starts, text.sizes, -from_end, 8)
    elif from_end:
        simd.suffix_starts(
            address_of(words), address_of(text.starts), address_of(text.sizes), from_end
        )
        memory.gather_words(words, words)
    else:
        memory.gather_words(words, text.starts)


@inline
def total_size(text: Spans, rows: int) -> int:
    return simd.sum_of_words(address_of(text.sizes), rows)


@routine
def choose_text(out: Spans, rows: int, condition: int, yes: Spans, no: Spans) -> None:
    """Take each row from `yes` where the condition holds, and else from `no`."""
    if condition == ALL_ROWS:  # as when it only tests for nulls
        copy_spans(out, yes, ALL_ROWS)
        return
    starts, sizes = address_of(out.starts), address_of(out.sizes)
    simd.select_words(starts, condition, address_of(yes.starts), address_of(no.starts))
    simd.select_words(sizes, condition, address_of(yes.sizes), address_of(no.sizes))
    out.is_padded = yes.is_padded & no.is_padded


@routine
def text_at_index(out: Spans, rows: int, indices: Numbers, table: TextColumn) -> None:
    """Take each row from a table of constants, which has 64-bit offsets and ends with padding."""
    out.is_padded = True
    offsets, data, last = words_at(table.values), table.data, table.rows - 2
    for row in range(CHUNK):
        index = max(0, min(indices.values[row], last))
        out.starts[row], out.sizes[row] = data + offsets[index], offsets[index + 1] - offsets[index]
