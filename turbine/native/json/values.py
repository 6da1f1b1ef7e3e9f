"""Reads scalar JSON values into column builders.

Each kind has a short inline function for the usual spelling of its values. That calls
`read_any_scalar` for everything else: null, white space, escapes, exponents and numbers in quotes.
"""

from turbine.native import Address, inline, memory, routine, simd
from turbine.native import builders as build
from turbine.native.bits import is_below, trailing_zeros, unlikely, wrapping_add, wrapping_multiply
from turbine.native.builders import ColumnBuilder
from turbine.native.json import tokens
from turbine.native.json.fields import (
    BOOLEAN,
    DECIMAL,
    FLOAT,
    INTEGER,
    RAW,
    TEXT,
    DecodedField,
    FieldTable,
)
from turbine.native.json.tokens import (
    BLOCK,
    COMMA,
    DECLINED,
    FALSE,
    MINUS,
    NULL,
    POINT,
    QUOTE,
    TRUE,
    ZERO,
    count_digits,
    starts_with,
)
from turbine.native.memory import byte_at, load_word, words_at
from turbine.native.numbers import decimal_text
from turbine.native.numbers.float_parsing import nearest_float, parse_any_float, parse_decimal
from turbine.native.numbers.parsing import ZEROS, append_digits, parse_any_integer, value_of_digits

_E = ord("e")
_MAX_DIGITS = 19  # so many fit an unsigned word, and so cannot wrap to a positive one
_POINT_ZERO = POINT | (ZERO << 8)


@inline
def _set_integer(field: DecodedField, row: int, start: Address, stop: Address) -> bool:
    """Set a row to a JSON number, and return whether that is an integer within the bounds."""
    if field.is_declared and stop - start > 2 and starts_with(stop - 2, _POINT_ZERO, 2):
        stop -= 2  # as pandas writes the integers of a column that has nulls
    is_signed = field.most >= 0
    after, number = append_digits(start, stop, 0)
    fits = after == stop
    if not fits:
        number, fits = parse_any_integer(start, stop, is_signed)
    build.set_word(ColumnBuilder.at(field.column), row, number)
    return fits and (not is_signed or field.least <= number <= field.most)


@inline
def _set_float(
    table: FieldTable, field: DecodedField, row: int, start: Address, stop: Address
) -> bool:
    """Set a row to a JSON number, and return whether the field can hold it."""
    bits, negative = parse_decimal(start, stop, words_at(table.powers), 8)
    if bits < 0:
        bits = parse_any_float(start, stop, 8)
    build.set_word(ColumnBuilder.at(field.column), row, bits | (negative << 63))
    after, whole = append_digits(start + negative, stop, 0)
    while after < stop and is_below(byte_at(after) - ZERO, 10):
        after, whole = after + 1, DECLINED
    if after == stop:  # an integer must not be rounded, and has no negative zero
        return negative <= whole <= field.most
    return 0 <= bits <= field.largest


@inline
def _has_exponent(start: Address, stop: Address) -> bool:
    while start < stop and (byte_at(start) | 32) != _E:
        start += 1
    return start < stop


@inline
def _read_any_number(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address, is_quoted: bool
) -> Address:
    stop = tokens.skip_number(at, end)
    if stop < end and field.kind == INTEGER:
        return stop if _set_integer(field, row, at, stop) else DECLINED
    if stop < end:
        fits = _set_float(table, field, row, at, stop)
        return stop if fits and not (is_quoted and _has_exponent(at, stop)) else DECLINED
    stop = tokens.skip_non_finite(at)
    if stop >= end or field.kind == INTEGER:
        return DECLINED
    bits = parse_any_float(at, stop, 8) | ((byte_at(at) == MINUS) << 63)
    build.set_word(ColumnBuilder.at(field.column), row, bits)
    return stop


@routine
def _read_decimal(field: DecodedField, row: int, at: Address, end: Address) -> Address:
    stop = tokens.skip_number(at, end)
    if stop >= end:
        return DECLINED
    low, high, fit = decimal_text.parse_decimal(at, stop, field.precision, field.scale)
    # A zero may have an exponent that is too large for the general reader.
    if fit != decimal_text.EXACT or ((low | high) == 0 and _has_exponent(at, stop)):
        return DECLINED
    column = ColumnBuilder.at(field.column)
    halves = words_at(build.value_address(column, row))
    halves[0], halves[1] = low, high
    build.set_valid(column, row)
    return stop


@inline
def _read_bare_boolean(field: DecodedField, row: int, at: Address) -> Address:
    is_true = starts_with(at, TRUE, 4)
    if unlikely(not (is_true | starts_with(at, FALSE, 5))):
        return DECLINED
    build.set_byte(ColumnBuilder.at(field.column), row, is_true)
    return at + 5 - is_true


@routine
def read_any_scalar(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    """Read a value that is not a record, a list or a map, in any spelling that its field allows."""
    column, kind, at = ColumnBuilder.at(field.column), field.kind, tokens.skip_spaces(at, end)
    if starts_with(at, NULL, 4):
        build.set_null(column, row)
        return at + 4
    is_quoted = byte_at(at) == QUOTE
    if kind == TEXT and is_quoted:
        build.start_row(column, row)
        return tokens.append_string(column.content, at + 1, end)
    if kind == RAW or (kind == TEXT and field.is_declared):
        stop = tokens.skip_any_value(at, end)
        return stop if stop < end and build.set_text(column, row, at, stop - at) else DECLINED
    if is_quoted and not field.is_declared:
        return DECLINED
    stop = DECLINED
    if kind == BOOLEAN:
        stop = _read_bare_boolean(field, row, at + is_quoted)
    elif kind == INTEGER or kind == FLOAT:  # noqa: SIM109
        stop = _read_any_number(table, field, row, at + is_quoted, end, is_quoted)
    elif kind == DECIMAL:
        stop = _read_decimal(field, row, at + is_quoted, end)
    if is_quoted:
        return stop + 1 if stop < end and byte_at(stop) == QUOTE else DECLINED
    return stop


@inline
def read_text(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    column = ColumnBuilder.at(field.column)
    content = column.content
    size, source = content.size, at + 1
    distance, limit = content.data + size - source, min(end, at + content.capacity - size - BLOCK)
    if byte_at(at) == QUOTE:
        while source < limit:
            marks = tokens.unusual_bytes(source)
            simd.copy_half_line(source + distance, source)
            if marks:
                source += trailing_zeros(marks)
                if unlikely(byte_at(source) != QUOTE):
                    break
                content.size = size + source - at - 1
                build.set_int32(column, row, size)
                return source + 1
            source += BLOCK
    return read_any_scalar(table, field, row, at, end)


@inline
def _read_digits(table: FieldTable, start: Address, number: int) -> tuple[Address, int]:
    """Append up to 24 digits to a number, which may wrap. Return their end and the number."""
    at, count = start, 8
    while count == 8 and at < start + 24:
        digits = load_word(at) ^ ZEROS
        count = count_digits(digits)
        shifted = wrapping_multiply(number, table.tens[count])
        number = wrapping_add(shifted, value_of_digits(digits, count))
        if count < 8:
            return at + count, number
        at += 8
    return at, number


@inline
def _is_whole_part(start: Address, stop: Address) -> bool:
    """Return whether some digits may start a JSON number, which has no leading zeros."""
    return (stop == start + 1) | ((stop > start) & (byte_at(start) != ZERO))


@inline
def read_integer(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    stop, number = _read_digits(table, at, 0)
    is_valid = _is_whole_part(at, stop) & (number >= 0)
    if stop == at and byte_at(at) == MINUS:
        stop, number = _read_digits(table, at + 1, 0)
        is_valid, number = _is_whole_part(at + 1, stop) & (number > 0), -max(number, 0)
        is_valid &= number >= field.least
    is_valid &= (stop - at <= _MAX_DIGITS) & ((number <= field.most) | (field.most < 0))
    if unlikely((not is_valid) | (byte_at(stop) == POINT)):
        return read_any_scalar(table, field, row, at, end)
    build.set_word(ColumnBuilder.at(field.column), row, number)
    return stop


@inline
def read_float(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    return _read_float(table, field, row, at, end, False)


@routine
def read_more_floats(table: FieldTable, item: DecodedField, at: Address, end: Address) -> Address:
    """Read the further items of a list of floats, such as an embedding, in a tight loop."""
    items = ColumnBuilder.at(DecodedField.at(item.parent).column)
    while at < end and byte_at(at) == COMMA:
        row = build.add_item(items)
        if row < 0:
            return DECLINED
        at = _read_float(table, item, row, tokens.skip_spaces(at + 1, end), end, True)
    return at


@inline
def _read_float(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address, is_small: bool
) -> Address:
    """Read a float. `is_small` bets on one digit before the point, which is quicker if right."""
    negative = byte_at(at) == MINUS
    start, exponent = at + negative, 0
    stop, number = start + 1, byte_at(start) - ZERO
    if not (is_small and byte_at(stop) == POINT and is_below(number, 10)):
        stop, number = _read_digits(table, start, 0)
    is_valid = _is_whole_part(start, stop)
    if byte_at(stop) == POINT:
        fraction = stop + 1
        stop, number = _read_digits(table, fraction, number)
        exponent = fraction - stop
        is_valid &= (exponent < 0) & (stop - start <= _MAX_DIGITS + 1) & (number >= 0)
    else:
        is_valid &= (stop - start <= _MAX_DIGITS) & (number >= negative) & (number <= field.most)
    if is_valid & ((byte_at(stop) | 32) != _E):
        bits = nearest_float(number, exponent, words_at(table.powers), 8)
        if bits >= 0:
            build.set_word(ColumnBuilder.at(field.column), row, bits | (negative << 63))
            return stop
    return read_any_scalar(table, field, row, at, end)


@inline
def read_boolean(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    stop = _read_bare_boolean(field, row, at)
    if stop != DECLINED:
        return stop
    return read_any_scalar(table, field, row, at, end)


@routine
def read_time(
    table: FieldTable, field: DecodedField, row: int, at: Address, end: Address
) -> Address:
    at = tokens.skip_spaces(at, end)
    if starts_with(at, NULL, 4):
        return read_any_scalar(table, field, row, at, end)
    build.set_valid(ColumnBuilder.at(field.column), row)
    if byte_at(at) == QUOTE:
        return read_text(table, DecodedField.at(field.key), row, at, end)
    return read_integer(table, DecodedField.at(field.item), row, at, end)


@routine
def fill_missing(column: ColumnBuilder, rows: int, value: float) -> None:
    """Give a value to the rows of a column of f64 whose key was missing."""
    for row in range(rows):
        if not build.is_set(column, row):
            memory.floats_at(column.values.data)[row] = value
            build.set_valid(column, row)
