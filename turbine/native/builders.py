"""The column builders that a decoder of records, such as JSON or Avro, writes its values to.

The builders of a batch are one array of structs, in which each is followed by its descendants. The
first is the *root*, a list whose items are the records. `arrow.building` makes the array, and wraps
the finished buffers as Arrow arrays.

A decoder calls `add_item` on the root for each record, and on a list or map for each of its items.
That returns the row at which to set the children, and the fields of any struct among them. A row
that is never set is null, so a missing field costs nothing. Each column's rows are set in order,
and at most once. If a record cannot be decoded, `roll_back` removes what it wrote.
"""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import count_ones, leading_zeros, low_bits, unlikely
from turbine.native.memory import byte_at, bytes_at, int32s_at, store_word, words_at
from turbine.native.simd import LINE
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer

# The layouts of a column, with what its `values` hold for each row.
FIXED = 0  # `width` bytes
BOOLEAN = 1  # a byte that is 0 or 1, until `finish_columns` packs them into bits
TEXT = 2  # the 32-bit offset of the row's first byte in `content`
LIST = 3  # the 32-bit offset of the row's first item; a map is a list with two children
STRUCT = 4  # nothing; a column of Arrow's null type has this layout too

# The states of a row. Both of the first two are null in the result.
UNSET, NULL, VALID = 0, 1, 2


class ColumnBuilder(Struct):
    """The buffers of one column, which grow as needed."""

    values: TextBuffer
    states: TextBuffer  # a byte for each row, until `finish_columns` makes it the validity bitmap
    content: TextBuffer  # the bytes of text; for a list, only its `size`, which counts the items
    layout: int
    width: int  # the bytes that a row takes in `values`
    owner: Address  # the nearest list among its ancestors, which has an item for each of its rows
    descendants: int
    item_capacity: int = 0  # for a list, the rows for which the columns that it owns have room
    dropped_items: int = 0  # for a list, the items that the last `roll_back` removed
    null_count: int = 0  # set by `finish_columns`


@routine
def grow_items(owner: ColumnBuilder, capacity: int) -> bool:
    """Make room for `capacity` items in a list, and return whether there was memory for that."""
    before = owner.item_capacity
    for index in range(1, owner.descendants + 1):
        column = ColumnBuilder.at(owner.address, index)
        if column.owner == owner.address:
            column.values.size, column.states.size = before * column.width, before
            added = capacity - before
            has_values = buffers.reserve(column.values, added * column.width)
            new_states = buffers.reserve(column.states, added)
            if has_values == 0 or new_states == 0:
                return False
            memory.fill(new_states, UNSET, added)
    owner.item_capacity = capacity
    return True


@inline
def add_item(owner: ColumnBuilder) -> int:
    """Add an item to a list's current row. Return the item's row, or -1 if memory has run out."""
    row = owner.content.size
    if unlikely(row == owner.item_capacity) and not grow_items(owner, row + (row >> 1) + 16):
        return -1
    owner.content.size = row + 1
    return row


@inline
def is_set(column: ColumnBuilder, row: int) -> bool:
    return byte_at(column.states.data + row) != UNSET


@inline
def set_null(column: ColumnBuilder, row: int) -> None:
    """Make a row null. This differs from leaving it alone only in what `is_set` returns."""
    bytes_at(column.states.data)[row] = NULL


@inline
def set_valid(column: ColumnBuilder, row: int) -> None:
    """Mark a row of a struct as not null, or one whose value was written at `value_address`."""
    bytes_at(column.states.data)[row] = VALID


@inline
def value_address(column: ColumnBuilder, row: int) -> Address:
    return column.values.data + row * column.width


@inline
def set_word(column: ColumnBuilder, row: int, bits: int) -> None:
    """Set a row of a column whose values have eight bytes."""
    words_at(column.values.data)[row] = bits
    set_valid(column, row)


@inline
def set_int32(column: ColumnBuilder, row: int, bits: int) -> None:
    """Set a row of a column whose values have four bytes."""
    int32s_at(column.values.data)[row] = bits
    set_valid(column, row)


@inline
def set_byte(column: ColumnBuilder, row: int, bits: int) -> None:
    """Set a row of a column of booleans, or of values that have one byte."""
    bytes_at(column.values.data)[row] = bits
    set_valid(column, row)


@inline
def start_row(column: ColumnBuilder, row: int) -> None:
    """Start a row of a list, a map or text. It holds whatever is added until the next one starts.

    Text is added by writing it where `buffers.reserve(column.content, size)` says, and then
    increasing `column.content.size`.
    """
    set_int32(column, row, column.content.size)


@inline
def set_text(column: ColumnBuilder, row: int, start: Address, size: int) -> bool:
    """Set a row of text or bytes to a copy of some bytes. Return whether there was memory."""
    target = buffers.reserve(column.content, size)
    if target == 0:
        return False
    memory.copy(target, start, size)
    start_row(column, row)
    column.content.size += size
    return True


@routine
def start_columns(root: ColumnBuilder) -> bool:
    """Empty the columns, and make room for the number of items that each list `expected`."""
    for index in range(root.descendants + 1):
        column = ColumnBuilder.at(root.address, index)
        column.content.size = column.item_capacity = 0
        if column.layout == LIST and not grow_items(column, column.content.expected):
            return False
    return True


@routine
def roll_back(root: ColumnBuilder, records: int) -> None:
    """Remove all but the first `records` records, including any that is partly written."""
    root.dropped_items, root.content.size = root.content.size - records, records
    for index in range(1, root.descendants + 1):
        column = ColumnBuilder.at(root.address, index)
        owner, size = ColumnBuilder.at(column.owner), column.content.size
        states, first = bytes_at(column.states.data), owner.content.size
        has_offsets = column.layout == TEXT or column.layout == LIST
        for row in range(first + owner.dropped_items - 1, first - 1, -1):
            if has_offsets and states[row] == VALID:
                column.content.size = int32s_at(column.values.data)[row]
            states[row] = UNSET
        column.dropped_items = size - column.content.size


@inline
def _pack_bits(flags: Address, rows: int, wanted: int) -> int:
    """Replace bytes, in place, by a bitmap of those that equal `wanted`. Return how many do."""
    count = 0
    for first in range(0, rows, LINE):
        bits = simd.bytes_like(flags + first, wanted, 0) & low_bits(rows - first)
        store_word(flags + (first >> 3), bits)
        count += count_ones(bits)
    return count


@inline
def _fill_nulls(column: ColumnBuilder, rows: int) -> None:
    """Give each null row a value of zero, or the offset that makes it empty."""
    values, layout, width = column.values.data, column.layout, column.width
    for first in range((rows - 1) & -LINE, -1, -LINE):
        nulls = ~words_at(column.states.data)[first >> 6] & low_bits(rows - first)
        while nulls:
            place = 63 - leading_zeros(nulls)
            row, nulls = first + place, nulls ^ (1 << place)
            if layout == TEXT or layout == LIST:  # noqa: SIM109
                int32s_at(values)[row] = int32s_at(values)[row + 1]
            elif width == 8:
                words_at(values)[row] = 0
            else:
                memory.fill(values + row * width, 0, width)


@routine
def finish_columns(root: ColumnBuilder) -> None:
    """Put the buffers of every column in Arrow's format, and count its nulls."""
    for index in range(1, root.descendants + 1):
        column = ColumnBuilder.at(root.address, index)
        rows, layout = ColumnBuilder.at(column.owner).content.size, column.layout
        column.null_count = rows - _pack_bits(column.states.data, rows, VALID)
        column.values.size, column.states.size = rows * column.width, (rows + 7) >> 3
        if layout == TEXT or layout == LIST:  # noqa: SIM109
            int32s_at(column.values.data)[rows] = column.content.size
            column.values.size += 4
        if column.null_count and column.width:
            _fill_nulls(column, rows)
        if layout == BOOLEAN:
            _pack_bits(column.values.data, rows, 1)
            column.values.size = column.states.size


@routine
def release_columns(root: ColumnBuilder) -> bool:
    """Free what the columns allocated. Return whether they always had the memory they needed."""
    has_failed = 0
    for index in range(root.descendants + 1):
        column = ColumnBuilder.at(root.address, index)
        for buffer in (column.values, column.states, column.content):
            has_failed |= buffer.is_out_of_memory
            buffers.release(buffer)
    return not has_failed
