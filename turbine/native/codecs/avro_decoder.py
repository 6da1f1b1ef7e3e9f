"""The routine that carries out the steps of an Avro decoder, and writes to column builders.

It validates all that it accepts, including the fields that it skips, and reads no byte outside a
message. It declines any other message, and the general reader then decides what that means.
"""

from turbine.native import Address, Struct, builders, inline, routine
from turbine.native.bits import unlikely
from turbine.native.builders import ColumnBuilder
from turbine.native.codecs import strings
from turbine.native.codecs.avro_values import read_decimal, read_length, read_long
from turbine.native.codecs.steps import DECLINED
from turbine.native.memory import byte_at, bytes_at, int32s_at, load_word, words_at
from turbine.native.text import buffers

# The operations of a step that move among the steps.
END = 0
JUMP = 1
UNION = 2  # it has `high` branches, and the next steps are a `JUMP` to each
ENTER_BLOCKS = 3  # starts an array or a map, and jumps to its `NEXT_ITEM`
NEXT_ITEM = 4  # jumps back for each item; `high` is 1 for a map, whose keys must be distinct
MARK = 5  # notes the position, so that a field can be read again for a second column
REWIND = 6  # returns to the position that the `MARK` at `jump` noted
# The operations that read a value.
RECORD = 7
INTEGER = 8  # from `low` to `high`
NUMBER = 9  # a float or a double, of `high` bytes
BOOLEAN = 10
TEXT = 11
BYTES = 12  # a fixed of `high` bytes, or if that is -1, Avro's `bytes`
DECIMAL = 13  # to a decimal128; `high` is as for `BYTES`
DECLINE = 14


class DecodeStep(Struct):
    """One step of a decoder."""

    operation: int
    column: Address = 0  # the `ColumnBuilder` to write to, or 0 to skip the value
    low: int = 0
    high: int = 0
    jump: int = 0  # the steps to move by
    # For a union of null and one other type, which takes no step of its own: the byte that marks a
    # null, and the steps to move by after it. For any other value, `null_jump` is 0.
    null_mark: int = 0
    null_jump: int = 0
    # These are set while a message is read.
    outer_row: int = 0
    items_left: int = 0  # in the current block
    position: Address = 0


@inline
def _read_bytes(step: DecodeStep, row: int, at: Address, end: Address) -> Address:
    """Read a string, bytes or a fixed, and return the address after it."""
    size = step.high
    if size < 0:
        at, size = read_length(at, end)
    if unlikely(at < 0 or size < 0 or size > end - at):
        return DECLINED
    is_text = step.operation == TEXT
    if step.column == 0:
        return DECLINED if is_text and not strings.is_utf8(at, at + size) else at + size
    column = ColumnBuilder.at(step.column)
    if is_text:
        target = buffers.reserve(column.content, size)
        if target == 0 or not strings.copy_utf8(target, at, size, end):
            return DECLINED
        builders.start_row(column, row)
        column.content.size += size
    elif step.operation == BYTES:
        if not builders.set_text(column, row, at, size):
            return DECLINED
    elif 1 <= size <= 16:
        read_decimal(builders.value_address(column, row), at, size)
        builders.set_valid(column, row)
    else:
        return DECLINED
    return at + size


@inline
def _read_value(step: DecodeStep, row: int, at: Address, end: Address) -> Address:
    """Read a value that is not null. Return the address after it, or `DECLINED`."""
    operation, column = step.operation, ColumnBuilder.at(step.column)
    if operation == INTEGER:
        at, number = read_long(at, end)
        if unlikely(at < 0 or number < step.low or number > step.high):
            return DECLINED
    elif operation == NUMBER:
        if unlikely(step.high > end - at):
            return DECLINED
        number = load_word(at) if step.high == 8 else int32s_at(at)[0]
        at += step.high
    elif operation == BOOLEAN:
        if unlikely(at == end or byte_at(at) > 1):
            return DECLINED
        if step.column:
            builders.set_byte(column, row, byte_at(at))
        return at + 1
    elif operation == RECORD:
        if step.column:
            builders.set_valid(column, row)
        return at
    elif operation == DECLINE:
        return DECLINED
    else:
        return _read_bytes(step, row, at, end)
    if step.column and column.width == 8:
        builders.set_word(column, row, number)
    elif step.column:
        builders.set_int32(column, row, number)
    return at


@inline
def _read_block_count(at: Address, end: Address) -> tuple[int, int]:
    """Read the number of items in a block. A negative one is followed by the block's size."""
    at, count = read_length(at, end)
    if at >= 0 and count < 0:
        at, _ = read_long(at, end)
        return at if count > -(2**62) else DECLINED, -max(count, -(2**62))
    return at, count


@inline
def _repeats_a_key(entries: ColumnBuilder, row: int) -> bool:
    """Return whether the map that has just been read has a key twice."""
    first, end = int32s_at(entries.values.data)[row], entries.content.size
    if end - first < 2:
        return False
    keys = ColumnBuilder.at(entries.address, 1)
    int32s_at(keys.values.data)[end] = keys.content.size
    return not strings.are_distinct(keys.values.data, 4, keys.content.data, first, end)


@inline
def _read_message(step: DecodeStep, row: int, at: Address, end: Address) -> bool:
    """Read a message into a row, and return whether it is accepted."""
    # Items may take no bytes, so this bounds the work that a message can cause.
    spare_items = 2 * (end - at)
    while at >= 0:
        if step.null_jump:
            mark = byte_at(at) if at < end else -1
            at += 1
            if mark == step.null_mark:
                step = DecodeStep.at(step.address, step.null_jump)
                continue
            if unlikely(mark != 2 - step.null_mark):
                return False
        operation, move = step.operation, 1
        if operation >= RECORD:
            at = _read_value(step, row, at, end)
        elif operation == END:
            return at == end
        elif operation == NEXT_ITEM:
            if step.items_left == 0:
                at, count = _read_block_count(at, end)
                if count > spare_items:
                    return False
                step.items_left, spare_items = count, spare_items - count
            if step.items_left:
                step.items_left, move = step.items_left - 1, step.jump
                row = builders.add_item(ColumnBuilder.at(step.column)) if step.column else 0
                if row < 0:
                    return False
            else:
                row = step.outer_row
                if step.high and step.column and _repeats_a_key(ColumnBuilder.at(step.column), row):
                    return False
        elif operation == ENTER_BLOCKS:
            move = step.jump
            loop = DecodeStep.at(step.address, move)
            loop.outer_row, loop.items_left = row, 0
            if step.column:
                builders.start_row(ColumnBuilder.at(step.column), row)
        elif operation == UNION:
            at, branch = read_length(at, end)
            if not 0 <= branch < step.high:
                return False
            move = 1 + branch
        elif operation == JUMP:
            move = step.jump
        elif operation == MARK:
            step.position = at
        else:
            at = DecodeStep.at(step.address, step.jump).position
        step = DecodeStep.at(step.address, move)
    return False


@routine
def share_a_prefix(data: Address, offsets: Address, count: int) -> bool:
    """Return whether some messages, which have 64-bit offsets, all start with the same 5 bytes."""
    bounds = words_at(offsets)
    first = data + bounds[0]
    for index in range(count):
        start = data + bounds[index]
        if bounds[index + 1] - bounds[index] < 5 or byte_at(start) != byte_at(first):
            return False
        if int32s_at(start + 1)[0] != int32s_at(first + 1)[0]:
            return False
    return True


@routine
def decode_messages(
    first_step: DecodeStep,
    root: ColumnBuilder,
    data: Address,
    starts: Address,
    ends: Address,
    count: int,
    is_accepted: Address,
) -> None:
    """Decode the records that lie between pairs of offsets in `data`, and flag those accepted."""
    for index in range(count):
        rows = root.content.size
        start, end = data + words_at(starts)[index], data + words_at(ends)[index]
        is_read = builders.add_item(root) >= 0 and _read_message(first_step, rows, start, end)
        bytes_at(is_accepted)[index] = is_read
        if not is_read:
            builders.roll_back(root, rows)
