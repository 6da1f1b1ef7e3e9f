"""The table of fields that guides the decoder, and how it finds the field of each key.

Most producers write the same keys in the same order, with the same spacing. So after each value the
decoder expects the bytes that came there last time, such as `, "host": `, and checks them with one
comparison. Only if they differ does it parse the key and look it up.
"""

from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import folded_product, trailing_zeros
from turbine.native.json import tokens
from turbine.native.json.tokens import CLOSE_OBJECT, COMMA, DECLINED, OPEN_OBJECT, QUOTE
from turbine.native.memory import address_of, byte_at, load_word, words_at
from turbine.native.numbers.parsing import first_bytes
from turbine.native.simd import LINE
from turbine.native.structs import embedded
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.hashing import hash_text

# The kinds of field. Each accepts null too.
SKIPPED = 0  # any value, which has no column
TEXT = 1
INTEGER = 2
FLOAT = 3  # an f64
BOOLEAN = 4
TIME = 5  # a struct of two fields: a string goes to its `key`, and an integer to its `item`
RAW = 6  # any value, which is kept as its JSON text
NOTHING = 7  # only null
DECIMAL = 8  # a decimal128, which is never rounded
RECORD = 9  # an object, whose keys are looked up in `slots`
LIST = 10
MAP = 11

NEVER_MATCHES = LINE + 1  # the size of a prediction that has not been made yet


class Prediction(Struct):
    """The bytes that are expected between one value of an object and the next, or its end."""

    text: Annotated[Words, LINE // 8] = embedded()
    size: int = 0
    field: Address = 0  # the field whose value follows the bytes, or 0 if they close the object
    unknown: Address = 0  # the skipped field that stands for an unknown key here, once there is one


class DecodedField(Struct):
    """A field of the schema, or the items of a list, or the keys or values of a map."""

    after: Prediction = embedded()  # what follows its value, if its parent is a record
    kind: int = 0
    column: Address = 0  # its `ColumnBuilder`
    parent: Address = 0
    # The bounds of an integer, which are unsigned if `most` is negative. For a float, these bound
    # the values that are written as integers, and `largest` is the bits of the greatest other one.
    least: int = 0
    most: int = 0
    largest: int = 0
    precision: int = 0  # of a decimal
    scale: int = 0
    is_declared: bool = False  # whether other spellings fit, such as a number in quotes
    key: Address = 0
    item: Address = 0  # for a record, the skipped field that all unknown keys may share
    name: Address = 0  # its UTF-8, which is followed by padding
    name_size: int = 0
    # The remaining fields are those of a record.
    first: Prediction = embedded()  # its opening brace, and its first key
    slots: Address = 0  # a hash table of the addresses of its fields
    slot_mask: int = 0
    is_closed: bool = False  # whether an unknown key declines the document


class FieldTable(Struct):
    """The fields of a schema, and what the decoder needs in order to read any of them."""

    fields: Address  # the first is the record that a document is
    count: int  # the fields in use; skipped fields for unknown keys are added up to `capacity`
    capacity: int
    seed: int
    powers: Address  # the table of powers of ten
    tens: Annotated[Words, 9]  # the powers of ten from 1, as integers
    scratch: TextBuffer = embedded()


@inline
def hash_key(table: FieldTable, name: Address, size: int) -> int:
    """Hash a key that is followed by padding, with no branch on the size of a short one."""
    if size > 16:
        return hash_text(table.seed, name, size)
    head, tail = load_word(name), load_word(name + max(size - 8, 0))
    head, tail = first_bytes(head, min(size, 8)), first_bytes(tail, min(size, 8))
    return folded_product(head ^ table.seed, tail ^ ~table.seed ^ size) >> 8


@inline
def _slot_of(table: FieldTable, record: DecodedField, name: Address, size: int) -> Words:
    """Return the slot that holds the field with some name, or the empty one where it belongs."""
    position = hash_key(table, name, size)
    while True:
        position &= record.slot_mask
        slot = words_at(record.slots + 8 * position)
        field = DecodedField.at(slot[0])
        if slot[0] == 0 or (field.name_size == size and are_equal(field.name, name, size)):
            return slot
        position += 1


@inline
def are_equal(a: Address, b: Address, size: int) -> bool:
    if size > LINE:
        return memory.compare(a, b, size) == 0
    return trailing_zeros(simd.lines_differ(a, b)) >= size


@routine
def index_fields(table: FieldTable) -> None:
    """Put each named field in its record's hash table, and clear the predictions."""
    for index in range(table.capacity):
        field = DecodedField.at(table.fields, index)
        field.after.size = field.first.size = NEVER_MATCHES
        if field.name:
            record = DecodedField.at(field.parent)
            _slot_of(table, record, field.name, field.name_size)[0] = field.address


@inline
def is_as_predicted(prediction: Prediction, at: Address) -> bool:
    return trailing_zeros(simd.lines_differ(at, address_of(prediction.text))) >= prediction.size


@inline
def _unknown_field(table: FieldTable, record: DecodedField, prediction: Prediction) -> Address:
    """Return a skipped field for an unknown key. One of its own lets the next key be predicted."""
    if prediction.unknown == 0:
        if table.count == table.capacity:
            return record.item
        prediction.unknown = DecodedField.at(table.fields, table.count).address
        table.count += 1
    return prediction.unknown


@inline
def _read_key(table: FieldTable, at: Address, end: Address) -> tuple[Address, Address, int]:
    """Read a key from after its first quote. Return its end, and its name's address and size."""
    size = trailing_zeros(tokens.unusual_bytes(at))
    if size < tokens.BLOCK and byte_at(at + size) == QUOTE:
        return at + size + 1, at, size
    table.scratch.size = 0
    stop = tokens.append_string(table.scratch, at, end)
    return stop, table.scratch.data, table.scratch.size


@inline
def read_next_key(
    table: FieldTable, record: DecodedField, prediction: Prediction, start: Address, end: Address
) -> bool:
    """Parse up to an object's next value or past its end, and make that the `prediction`.

    Return whether the text is valid, and the key is allowed.
    """
    is_first = prediction.address == record.first.address
    at, field = tokens.skip_spaces(start, end), 0
    has_key = byte_at(at) == (OPEN_OBJECT if is_first else COMMA)
    if has_key:
        at = tokens.skip_spaces(at + 1, end)
    elif is_first:
        return False
    if has_key and byte_at(at) == QUOTE:
        at, name, size = _read_key(table, at + 1, end)
        at = tokens.skip_colon(at, end)
        if at >= end:
            return False
        field = _slot_of(table, record, name, size)[0]
        if field == 0 and not record.is_closed:
            field = _unknown_field(table, record, prediction)
    else:
        at = at + 1 if has_key == is_first and byte_at(at) == CLOSE_OBJECT else DECLINED
        has_key = False
    if at > end or (has_key and field == 0):
        return False
    simd.copy_line(address_of(prediction.text), start)
    prediction.size, prediction.field = at - start, field
    return True
