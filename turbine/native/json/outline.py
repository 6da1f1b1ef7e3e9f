"""The *outline* of a valid document, by which its values are found without reading the others."""

from turbine.native import Address, Struct, inline, routine
from turbine.native.bits import next_row
from turbine.native.json import tokens
from turbine.native.json.tokens import COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE
from turbine.native.memory import byte_at, words_at
from turbine.native.simd import LINE


class Outline(Struct):
    """Where the parts of one document are. Each bitmap has a bit for each of its bytes."""

    start: Address  # of its value, which may be in a copy of the row
    end: Address
    moved_by: int  # what turns an address in that copy into one in the row
    entries: Address  # a bitmap of the first byte of each key, array item and container
    irregular: Address  # a bitmap with a bit in all that minifying may change
    closers: Address  # for each byte that opens a container, a word with the address of its closer


@inline
def start_of_scalar(at: Address, earliest: Address) -> Address:
    """Return the first byte of the number or word that an address is in."""
    while at > earliest:
        byte = byte_at(at - 1)
        if (byte <= SPACE) | (byte == COMMA) | (byte == COLON) | (byte == OPEN_ARRAY):
            break
        at -= 1
    return at


@inline
def is_container(value: Address) -> bool:
    return (byte_at(value) | 32) == OPEN_OBJECT


@inline
def closer_of(outline: Outline, container: Address) -> Address:
    return words_at(outline.closers)[container - outline.start]


@inline
def end_of(outline: Outline, value: Address) -> Address:
    if is_container(value):
        return closer_of(outline, value) + 1
    return tokens.skip_scalar(value, outline.end)


@inline
def marks_from(outline: Outline, bitmap: Address, at: Address) -> tuple[Address, int]:
    """Return a *cursor*: the line that an address is in, and that line's marks from there on."""
    offset = at - outline.start
    return at - (offset & 63), words_at(bitmap)[offset >> 6] & (-1 << (offset & 63))


@inline
def next_mark(
    outline: Outline, bitmap: Address, cursor: tuple[Address, int], stop: Address
) -> tuple[Address, tuple[Address, int]]:
    """Return the next marked address, which is at least `stop` if there is none, and the cursor."""
    line, marks = cursor
    while marks == 0 and line + LINE < stop:
        line += LINE
        marks = words_at(bitmap)[(line - outline.start) >> 6]
    place, marks = next_row(marks)
    return line + place, (line, marks)


@inline
def first_entry(outline: Outline, container: Address) -> tuple[Address, tuple[Address, int]]:
    """Return an object's first key or an array's first item, as `next_entry` returns the others."""
    cursor = marks_from(outline, outline.entries, container + 1)
    return next_mark(outline, outline.entries, cursor, closer_of(outline, container))


@inline
def next_entry(
    outline: Outline, container: Address, entry: Address, cursor: tuple[Address, int]
) -> tuple[Address, tuple[Address, int]]:
    """Return the key or item after `entry`, or else at least the closer, and the cursor."""
    stop = closer_of(outline, container)
    if is_container(entry):
        cursor = marks_from(outline, outline.entries, closer_of(outline, entry))
    entry, cursor = next_mark(outline, outline.entries, cursor, stop)
    if byte_at(container) == OPEN_OBJECT and entry < stop and byte_at(entry) != QUOTE:
        cursor = marks_from(outline, outline.entries, closer_of(outline, entry))  # it is a value
        entry, cursor = next_mark(outline, outline.entries, cursor, stop)
    return entry, cursor


@inline
def value_of_key(outline: Outline, key: Address) -> Address:
    return tokens.skip_colon(tokens.skip_string(key + 1, outline.end), outline.end)


@routine
def count_entries(outline: Outline, container: Address) -> int:
    (entry, cursor), count = first_entry(outline, container), 0
    while entry < closer_of(outline, container):
        (entry, cursor), count = next_entry(outline, container, entry, cursor), count + 1
    return count
