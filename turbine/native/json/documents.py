"""Decodes a batch of documents, following the table of fields through objects and arrays.

A schema is a tree, in which a field knows its parent, so the decoder needs no recursion or stack.
A generated decoder is a shortcut through the top-level object. It is made of the functions here,
and leaves to `read_container` whatever it did not expect.
"""

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native import builders as build
from turbine.native.bits import leading_zeros, unlikely
from turbine.native.builders import ColumnBuilder
from turbine.native.json import fields, tokens, values
from turbine.native.json.fields import DecodedField, FieldTable, Prediction
from turbine.native.json.tokens import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    DECLINED,
    NULL,
    OPEN_OBJECT,
    PADDING,
    QUOTE,
    skip_spaces,
    starts_with,
)
from turbine.native.memory import byte_at, bytes_at, int32s_at, words_at
from turbine.native.simd import LINE
from turbine.native.structs import embedded
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.columns import WIDE, TextColumn

# What became of a document.
DECODED, BLANK, LEFT_TO_GENERAL_READER = 0, 1, 2

_BYTE_ORDER_MARK = 0xBFBBEF
_REGISTRY_HEADER_BYTES = 5
_PREFETCH_BYTES = 2048  # how far ahead of the decoder the documents are fetched


class DecodingJob(Struct):
    """The documents to decode, and what became of each."""

    documents: TextColumn
    outcomes: Address  # a byte for each document, which starts as `DECODED`
    padded: TextBuffer = embedded()  # a copy of a document that is too near the end of its buffer


@routine
def _padded_copy(job: DecodingJob, start: Address, size: int) -> Address:
    copy = buffers.reserve(job.padded, size + PADDING)
    if copy:
        memory.copy(copy, start, size)
        memory.fill(copy + size, 0, PADDING)
    return copy


@inline
def open_document(job: DecodingJob, index: int) -> tuple[Address, Address]:
    """Return the start and end of a document, after which `PADDING` bytes can be read."""
    documents = job.documents
    if documents.form == WIDE:
        first, last = words_at(documents.values)[index], words_at(documents.values)[index + 1]
    else:
        first, last = int32s_at(documents.values)[index], int32s_at(documents.values)[index + 1]
    start, size, bit = documents.data + first, last - first, documents.first_bit + index
    if documents.validity and not (byte_at(documents.validity + (bit >> 3)) >> (bit & 7)) & 1:
        size = 0
    if unlikely(start + size + PADDING > documents.extra):
        start = _padded_copy(job, start, size)
        if start == 0:
            return DECLINED, 0
    end = start + size
    for line in range(4):  # the CPU's own prefetching stops at the end of each page
        memory.prefetch(end + _PREFETCH_BYTES + line * LINE)
    if unlikely((byte_at(start) != OPEN_OBJECT) | (size == 0)):
        if byte_at(start) == 0 and size > _REGISTRY_HEADER_BYTES:
            start += _REGISTRY_HEADER_BYTES
        elif starts_with(start, _BYTE_ORDER_MARK, 3) and size > 3:
            start += 3
        elif skip_spaces(start, end) == end:
            bytes_at(job.outcomes)[index] = BLANK
        start = skip_spaces(start, end)
        if byte_at(start) != OPEN_OBJECT:
            return DECLINED, end
    return start, end


@inline
def close_document(
    job: DecodingJob, index: int, root: ColumnBuilder, row: int, at: Address, end: Address
) -> None:
    """Keep a document's row if only white space is left of it, and otherwise remove the row."""
    if unlikely(skip_spaces(at, end) != end):
        build.roll_back(root, row)
        if byte_at(job.outcomes + index) == DECODED:
            bytes_at(job.outcomes)[index] = LEFT_TO_GENERAL_READER


@routine
def _has_unique_keys(table: FieldTable, container: DecodedField, row: int) -> bool:
    """Return whether the keys of a map's last row all differ."""
    entries = ColumnBuilder.at(container.column)
    first, stop = int32s_at(entries.values.data)[row], entries.content.size
    if stop - first < 2:
        return True
    keys = ColumnBuilder.at(DecodedField.at(container.key).column)
    offsets, text = int32s_at(keys.values.data), keys.content.data
    offsets[stop] = keys.content.size
    slot_count, table.scratch.size = 4 << (63 - leading_zeros(stop - first)), 0
    slots = buffers.reserve(table.scratch, 8 * slot_count)
    if slots == 0:
        return False
    memory.fill(slots, 0xFF, 8 * slot_count)
    for entry in range(first, stop):
        start, size = text + offsets[entry], offsets[entry + 1] - offsets[entry]
        position = fields.hash_key(table, start, size) & (slot_count - 1)
        while words_at(slots)[position] >= 0:
            other = words_at(slots)[position]
            is_as_long = offsets[other + 1] - offsets[other] == size
            if is_as_long and memory.compare(text + offsets[other], start, size) == 0:
                return False
            position = (position + 1) & (slot_count - 1)
        words_at(slots)[position] = entry
    return True


@inline
def _next_item(
    table: FieldTable, container: DecodedField, is_first: bool, at: Address, end: Address
) -> tuple[Address, int]:
    """Read up to the next value of a list or map, and return its row, or -1 if there is none."""
    is_map = container.kind == fields.MAP
    closing, at = CLOSE_OBJECT if is_map else CLOSE_ARRAY, skip_spaces(at, end)
    if is_first:
        if byte_at(at) != closing - 2:  # the opening bracket or brace
            return DECLINED, -1
        at = skip_spaces(at + 1, end)
    if byte_at(at) == closing:
        return at + 1, -1
    if not is_first:
        if byte_at(at) != COMMA:
            return DECLINED, -1
        at = skip_spaces(at + 1, end)
    row = build.add_item(ColumnBuilder.at(container.column))
    if row < 0 or (is_map and byte_at(at) != QUOTE):
        return DECLINED, -1
    if is_map:
        at = values.read_text(table, DecodedField.at(container.key), row, at, end)
        at = tokens.skip_colon(at, end)
    return at, row


@routine
def read_container(
    table: FieldTable, outer: DecodedField, place: Prediction, row: int, at: Address, end: Address
) -> Address:
    """Read the rest of an object or an array, whose row is already started.

    `place` is `outer.first` to read it from its start, or else `after` of the last field read.
    """
    container = outer
    while at < end:
        if container.kind == fields.RECORD:
            if not fields.is_as_predicted(place, at) and not fields.read_next_key(
                table, container, place, at, end
            ):
                break
            at, field = at + place.size, DecodedField.at(place.field)
        else:
            at, row = _next_item(
                table, container, place.address == container.first.address, at, end
            )
            field = DecodedField.at(container.item if row >= 0 else 0)
        if field.address == 0:
            if container.kind != fields.RECORD:
                row = ColumnBuilder.at(ColumnBuilder.at(container.column).owner).content.size - 1
                if container.kind == fields.MAP and at < end:
                    at = at if _has_unique_keys(table, container, row) else DECLINED
            if container.address == outer.address:
                return at
            place, container = container.after, DecodedField.at(container.parent)
            continue
        kind, column, place = field.kind, ColumnBuilder.at(field.column), field.after
        if at >= end:
            break
        if kind == fields.SKIPPED:
            at = tokens.skip_value(at, end)
        elif unlikely(build.is_set(column, row)):
            break  # the key is repeated
        elif kind == fields.TEXT:
            at = values.read_text(table, field, row, at, end)
        elif kind == fields.INTEGER:
            at = values.read_integer(table, field, row, at, end)
        elif kind == fields.FLOAT:
            at = values.read_float(table, field, row, at, end)
            if container.kind == fields.LIST:
                at = values.read_more_floats(table, field, at, end)
        elif kind == fields.BOOLEAN:
            at = values.read_boolean(table, field, row, at, end)
        elif kind == fields.TIME:
            at = values.read_time(table, field, row, at, end)
        elif kind >= fields.RECORD and _start_container(field, row, at, end):
            container, place = field, field.first
        else:
            at = values.read_any_scalar(table, field, row, at, end)
    return DECLINED


@inline
def _start_container(field: DecodedField, row: int, at: Address, end: Address) -> bool:
    """Start a row of a record, a list or a map, and return True, unless the value is null."""
    if starts_with(skip_spaces(at, end), NULL, 4):
        return False
    if field.kind == fields.RECORD:
        build.set_valid(ColumnBuilder.at(field.column), row)
    else:
        build.start_row(ColumnBuilder.at(field.column), row)
    return True


@inline
def read_nested(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    """Read a whole record, list or map, or null."""
    if _start_container(field, row, at, end):
        return read_container(table, field, field.first, row, at, end)
    return values.read_any_scalar(table, field, row, at, end)


@inline
def comes_next(key: Prediction, at: Address, end: Address) -> bool:
    return at + key.size < end and fields.is_as_predicted(key, at)


@inline
def finish_record(
    table: FieldTable, record: DecodedField, place: Prediction, row: int, at: Address, end: Address
) -> Address:
    """Read the rest of a document's object, with no call if that is only the closing brace."""
    if at < end and byte_at(at) == CLOSE_OBJECT:
        return at + 1
    return read_container(table, record, place, row, at, end)


@routine
def decode_documents(job: DecodingJob, table: FieldTable) -> None:
    """Decode documents of any schema. The root builder must have room for all of them."""
    record = DecodedField.at(table.fields)
    root = ColumnBuilder.at(record.column)
    for index in range(job.documents.rows):
        at, end = open_document(job, index)
        row = build.add_item(root)
        at = read_container(table, record, record.first, row, at, end)
        close_document(job, index, root, row, at, end)
