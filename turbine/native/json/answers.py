"""Writes what a function asks about a value in an outlined document, with DuckDB's spellings.

Every answer is text. A list of answers is *packed*: each item is a word with its size, or -1 for a
null, and then its bytes. `unpack_lists` turns a column of those into Arrow's lists.
"""

from turbine.native import Address, Words, inline, memory, routine
from turbine.native.bits import low_bits
from turbine.native.codecs.json_values import write_escape
from turbine.native.json import outline as outlines
from turbine.native.json import tokens
from turbine.native.json.outline import Outline, marks_from, next_mark
from turbine.native.json.tokens import BACKSLASH, MINUS, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE, ZERO
from turbine.native.memory import byte_at, bytes_at, load_word, store_word, words_at
from turbine.native.numbers.float_parsing import parse_any_float, parse_decimal
from turbine.native.numbers.formatting import JAVASCRIPT, write_float, write_unsigned
from turbine.native.numbers.parsing import parse_any_integer
from turbine.native.simd import LINE
from turbine.native.text import buffers, spans
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.columns import CHUNK, TextColumn, TextOutput

# The questions.
JSON = 0  # the value, minified
TEXT = 1  # the same, except that a string loses its quotes and escapes, and JSON's null is null
LITERAL = 2  # as `TEXT`, except that a number keeps its digits as they were written
SCALAR = 3  # as `JSON`, except that a container or JSON's null is null
TYPE = 4  # the name of its type
LENGTH = 5  # how many items it has if it is an array, and otherwise 0
KEYS = 6  # a packed list of its keys, which is empty unless it is an object
EXISTS = 7  # 1, or 0 if the path is missing

_F, _N, _SMALL_A = b"fna"
_MAX_EXACT_SIZE = 16  # a decimal of 15 digits and a point is the shortest spelling of its float
_TINY, _OBJECT, _ARRAY, _VARCHAR, _BOOLEAN, _NULL, _BIGINT, _UBIGINT, _DOUBLE = (
    int.from_bytes(word, "little")
    for word in b"0.000000 OBJECT ARRAY VARCHAR BOOLEAN NULL BIGINT UBIGINT DOUBLE".split()
)


@inline
def is_null(question: int, value: Address) -> bool:
    """Return whether the answer for a value is null. A missing value has the address 0."""
    if value == 0:
        return question != EXISTS
    if question == SCALAR and outlines.is_container(value):
        return True
    return TEXT <= question <= SCALAR and byte_at(value) == _N


@inline
def _is_shortest(start: Address, stop: Address) -> bool:
    """Return whether minifying plainly leaves a number as it is."""
    digits = start + (byte_at(start) == MINUS)
    point = tokens.skip_digits(digits, stop)
    if point == stop:
        return digits == start or byte_at(digits) != ZERO
    if stop - digits > _MAX_EXACT_SIZE or byte_at(point) != tokens.POINT:
        return False
    has_spare_zero = byte_at(stop - 1) == ZERO and stop > point + 2
    is_decimal = tokens.skip_digits(point + 1, stop) == stop
    return is_decimal and not has_spare_zero and load_word(digits) != _TINY


@inline
def as_written(outline: Outline, question: int, value: Address) -> tuple[Address, int]:
    """Return the span of the document that is the answer, or a size of -1 if none plainly is."""
    if question > SCALAR:
        return value, -1
    start, stop, byte = value, outlines.end_of(outline, value), byte_at(value)
    if byte == QUOTE and TEXT <= question <= LITERAL:
        start, stop = start + 1, stop - 1
    cursor = marks_from(outline, outline.irregular, value)
    if next_mark(outline, outline.irregular, cursor, stop)[0] >= stop:
        return start, stop - start
    is_kept = MINUS <= byte <= ZERO + 9 and (question == LITERAL or _is_shortest(start, stop))
    return start, stop - start if is_kept else -1


@routine
def _write_number(target: Address, start: Address, stop: Address, powers: Words) -> Address:
    """Write the shortest spelling of a float, or 0 for `-0`. Return 0 if no float is that large."""
    if stop - start == 2:
        bytes_at(target)[0] = ZERO
        return target + 1
    bits, negative = parse_decimal(start, stop, powers, 8)
    if bits < 0:
        bits = parse_any_float(start, stop, 8)
    if bits < 0:
        return 0
    zeros = memory.stack(2 * LINE)
    memory.fill(zeros, ZERO, 2 * LINE)
    return write_float(target, bits | (negative << 63), 8, powers, zeros, JAVASCRIPT)


@inline
def _write_character(target: Address, point: int) -> Address:
    """Write a character of a string, with an escape only if it needs one."""
    if point >= SPACE and point != QUOTE and point != BACKSLASH:
        word, size = tokens.as_utf8(point)
        store_word(target, word)
        return target + size
    stop = write_escape(target, point)
    if stop - target > 2 and byte_at(stop - 1) >= _SMALL_A:
        bytes_at(stop)[-1] = byte_at(stop - 1) - 32  # DuckDB's hex digits are in upper case
    return stop


@routine
def _append_minified(buffer: TextBuffer, outline: Outline, value: Address, powers: Words) -> None:
    """Append a value with no white space, and with one spelling for each number and character."""
    copied, stop = value, outlines.end_of(outline, value)
    target = buffers.reserve(buffer, 6 * (stop - value))  # `1e20` grows the most
    if target == 0:
        return
    cursor = marks_from(outline, outline.irregular, value)
    mark, cursor = next_mark(outline, outline.irregular, cursor, stop)
    while mark < stop:
        if mark < copied:
            pass
        elif byte_at(mark) <= SPACE:
            target, copied = spans.append(target, copied, mark - copied), mark + 1
        elif byte_at(mark) == BACKSLASH:
            target = spans.append(target, copied, mark - copied)
            copied, point = tokens.read_escape(mark)
            target = _write_character(target, point)
        else:
            start = outlines.start_of_scalar(mark, copied)
            end = tokens.skip_number(start, outline.end)
            if not _is_shortest(start, end):
                target, copied = spans.append(target, copied, start - copied), end
                written = _write_number(target, start, end, powers)
                target = written if written else spans.append(target, start, end - start)
        mark, cursor = next_mark(outline, outline.irregular, cursor, stop)
    buffer.size = spans.append(target, copied, stop - copied) - buffer.data


@inline
def _type_name(outline: Outline, value: Address) -> tuple[int, int]:
    """Return the name of a value's type, as the bytes of a word, and their number."""
    byte = byte_at(value)
    if byte == QUOTE:
        return _VARCHAR, 7
    if outlines.is_container(value):
        return (_OBJECT, 6) if byte == OPEN_OBJECT else (_ARRAY, 5)
    if byte >= _F:
        return (_NULL, 4) if byte == _N else (_BOOLEAN, 7)
    if not parse_any_integer(value, outlines.end_of(outline, value), byte == MINUS)[1]:
        return _DOUBLE, 6
    return (_BIGINT, 6) if byte == MINUS else (_UBIGINT, 7)


@inline
def _start_item(buffer: TextBuffer) -> int:
    """Append a null item to a packed list, and return its offset in the buffer."""
    target = buffers.reserve(buffer, 8)
    if target:
        store_word(target, -1)
        buffer.size += 8
    return buffer.size - 8


@inline
def _finish_item(buffer: TextBuffer, offset: int) -> None:
    """Make an item hold all that was appended since it started."""
    if not buffer.is_out_of_memory:
        store_word(buffer.data + offset, buffer.size - offset - 8)


@inline
def _append_keys(buffer: TextBuffer, outline: Outline, value: Address) -> None:
    key, cursor = outlines.first_entry(outline, value)
    while key < outlines.closer_of(outline, value):
        item = _start_item(buffer)
        tokens.append_string(buffer, key + 1, outline.end)
        _finish_item(buffer, item)
        key, cursor = outlines.next_entry(outline, value, key, cursor)


@routine
def append_answer(
    buffer: TextBuffer, outline: Outline, question: int, value: Address, powers: Words
) -> None:
    """Append an answer that is neither null nor `as_written`."""
    target = buffers.reserve(buffer, 0)
    if target == 0:
        return
    if question == EXISTS:
        buffer.size = write_unsigned(target, int(value != 0)) - buffer.data
    elif question == LENGTH:
        count = outlines.count_entries(outline, value) if byte_at(value) == OPEN_ARRAY else 0
        buffer.size = write_unsigned(target, count) - buffer.data
    elif question == TYPE:
        name, size = _type_name(outline, value)
        store_word(target, name)
        buffer.size += size
    elif question == KEYS:
        if byte_at(value) == OPEN_OBJECT:
            _append_keys(buffer, outline, value)
    elif byte_at(value) == QUOTE and TEXT <= question <= LITERAL:
        tokens.append_string(buffer, value + 1, outline.end)
    else:
        _append_minified(buffer, outline, value, powers)


@inline
def append_item(
    buffer: TextBuffer, outline: Outline, question: int, value: Address, powers: Words
) -> None:
    """Append an answer to a packed list."""
    if is_null(question, value):
        _start_item(buffer)
        return
    start, size = as_written(outline, question, value)
    if size < 0:
        item = _start_item(buffer)
        append_answer(buffer, outline, question, value, powers)
        _finish_item(buffer, item)
        return
    target = buffers.reserve(buffer, 8 + size)
    if target:
        buffer.size += 8 + size
        store_word(target, size)
        spans.append(target + 8, start, size)


@routine
def unpack_lists(items: TextOutput, list_offsets: Address, packed: TextColumn) -> int:
    """Write the items of packed lists, and the offset of each list. Return the bytes written."""
    starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
    target, count = items.data, 0
    offsets, validity = words_at(list_offsets), words_at(items.validity)
    for first in range(0, packed.rows, CHUNK):
        spans.read_spans(packed, first, starts, sizes)
        for row in range(min(CHUNK, packed.rows - first)):
            offsets[first + row], at, end = count, starts[row], starts[row] + sizes[row]
            while at < end:
                size, others = load_word(at), validity[count >> 6] & low_bits(count & 63)
                validity[count >> 6] = others | ((size >= 0) << (count & 63))
                spans.set_offset(items.offsets, items.is_wide, count, target - items.data)
                target = spans.append(target, at + 8, max(size, 0))
                at, count = at + 8 + max(size, 0), count + 1
    offsets[packed.rows] = count
    spans.set_offset(items.offsets, items.is_wide, count, target - items.data)
    return target - items.data
