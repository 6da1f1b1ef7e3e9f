"""The struct that describes a column of lists to routines, and the ways to read it."""

from turbine.native import Address, Struct, inline
from turbine.native.memory import byte_at, int32s_at, words_at
from turbine.native.text.spans import bits_at

# The items that a routine takes at a time. Most lists are shorter, so a loop over one runs just
# once, and the CPU does not have to guess its length.
LANES = 8


class ListColumn(Struct):
    """A column of lists, in which a null list has no items."""

    offsets: Address  # of 32 bits, from 0
    rows: int
    stride: int  # 1, or 0 if the first list stands for every row
    values: Address = 0  # the items, or else a word for each that has its order
    validity: Address = 0  # the bitmap of the items, or 0 if none is null
    first_bit: int = 0  # the position of the first item in that bitmap
    text: Address = 0  # a `TextColumn` that orders the items whose words are equal, or 0
    counted: Address = 0  # for a fold, the offsets that the lists would have with no null items
    first_item: int = 0  # the position of its items among those of several columns
    valid_rows: Address = 0  # for a choice, the bitmap of the lists, or 0 if none is null
    _owners: object = None


@inline
def bounds(lists: ListColumn, row: int) -> tuple[int, int]:
    """Return the positions at which a row's items start and end."""
    offsets = int32s_at(lists.offsets + 4 * row * lists.stride)
    return offsets[0] + 0, offsets[1] + 0  # adding widens them to 64 bits


@inline
def present(lists: ListColumn, start: int, count: int) -> int:
    """Return the mask of the items that are not null, among up to `LANES` from a position."""
    if lists.validity == 0:
        return (1 << count) - 1
    return bits_at(lists.validity, lists.first_bit + start, count)


@inline
def is_set(bitmap: Address, bit: int) -> bool:
    """Return one bit of a bitmap. If its address is 0, they are all set."""
    return bitmap == 0 or (byte_at(bitmap + (bit >> 3)) >> (bit & 7)) & 1 != 0


@inline
def is_present(lists: ListColumn, item: int) -> bool:
    return is_set(lists.validity, lists.first_bit + item)


@inline
def append_bit(bitmap: Address, word: int, place: int, bit: int) -> int:
    """Write the next bit of a bitmap, given the word that the last call returned."""
    word = (word if place & 63 else 0) | (bit << (place & 63))
    words_at(bitmap)[place >> 6] = word
    return word
