"""The steps of an encoder, and the operations that they can have."""

from turbine.native import Address, Struct, inline
from turbine.native.memory import byte_at, int32s_at, words_at

# The operations that walk over the columns.
CONSTANT = 0  # writes only its prefix; it opens a struct, closes one, or writes a default
ENTER_LIST = 1  # `detail` is the length of a fixed-size list, whose `width` is 0
NEXT_ITEM = 2  # ends an item; its prefix is the separator, and its `null_text` closes the list
END_ROW = 3
DECLINE = 4  # for a column that can be written only if it is null
# The operations that copy values as they are.
COPY_BYTES = 5  # `detail` is the size that each value must have, or -1 for any size
COPY_NUMBER = 6
# The operations that write JSON.
JSON_TEXT = 7
JSON_INTEGER = 8
JSON_FLOAT = 9
JSON_BOOLEAN = 10
JSON_DATE = 11
JSON_TIMESTAMP = 12  # `detail` is the ticks in a second
JSON_DECIMAL = 13  # of at most 38 digits; `detail` is the scale
JSON_BASE64 = 14
# The operations that write Avro.
AVRO_TEXT = 15
AVRO_BYTES = 16
AVRO_INTEGER = 17  # `detail` is the bits of the Avro type
AVRO_BOOLEAN = 18
AVRO_DECIMAL = 19  # of 128 bits; `detail` is the size of a fixed, or 0 for bytes

# The flags of a step.
UNSIGNED = 1  # the integers are unsigned
IS_MAP = 2  # the list is a map, so its keys must be distinct
WRITES_COUNT = 4  # a list that has items starts with their number, as in Avro
MICROSECONDS = 8  # a fraction of a second has six digits, and not as few as it needs
ENDS_IN_Z, ENDS_IN_OFFSET = 16, 32  # a timestamp is followed by `Z`, or by `+00:00`

# What writing a value returns in place of an address, and what encoding some rows returns.
DONE, DECLINED, FULL = 0, -1, -2
MAX_FIXED_BYTES = 48  # the most that an operation writes besides the bytes of its value


class EncodeStep(Struct):
    """One step of an encoder.

    If its column is null in the current row, it writes `null_text` and jumps. Otherwise it writes
    `prefix`, such as a field's name or a union's branch, and then does its operation.
    """

    operation: int
    prefix: Address
    prefix_size: int
    null_text: Address
    null_size: int  # or -1 if a null is declined
    jump: int  # the steps to move by: past a null's children, or from `NEXT_ITEM` back to its list
    width: int  # the bytes of one value or offset
    detail: int
    flags: int
    # Its column is child number `child` of the column of step number `parent`. If `parent` is -1,
    # the caller sets `column`, or leaves it 0 for a step that has no column.
    parent: int
    child: int
    column: Address = 0  # an `ArrowArray`
    # `bind` sets these from the array.
    first: int = 0  # the position of row 0 in the buffers
    validity: Address = 0
    values: Address = 0  # row 0's value or offset, or the bitmap of booleans
    data: Address = 0  # the bytes of text
    data_end: Address = 0
    # These are set while a list's items are written.
    outer_row: int = 0
    end_item: int = 0


@inline
def bit_at(bitmap: Address, position: int) -> int:
    return (byte_at(bitmap + (position >> 3)) >> (position & 7)) & 1


@inline
def bounds_at(offsets: Address, width: int, row: int) -> tuple[int, int]:
    """Return the offsets at which a row of text, or a list, starts and ends."""
    if width == 4:
        return int32s_at(offsets)[row] + 0, int32s_at(offsets)[row + 1] + 0
    return words_at(offsets)[row], words_at(offsets)[row + 1]


@inline
def integer_at(step: EncodeStep, row: int) -> int:
    """Return a row's integer, or the low word of its decimal. A u64 keeps its bits."""
    width = step.width
    place = step.values + row * width
    if width >= 8:
        return words_at(place)[0]
    if width == 4:
        number = int32s_at(place)[0] & 0xFFFF_FFFF
    else:
        number = byte_at(place) | (byte_at(place + width - 1) << (8 * width - 8))
    sign = 0 if step.flags & UNSIGNED else 1 << (8 * width - 1)
    return (number ^ sign) - sign
