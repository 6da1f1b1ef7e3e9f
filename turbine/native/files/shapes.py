"""Routines that recognise text which is written as programs write numbers, booleans and times.

A *shape* is a bit that stands for one such spelling. A cell may have several, as `12` is both an
integer and a float. Shapes are narrow on purpose: whatever might be a code, a telephone number or
another country's spelling has none.
"""

from turbine.native import Address, Words, inline, memory, routine, simd
from turbine.native.bits import low_bits, shift_right, trailing_zeros, unlikely
from turbine.native.memory import address_of, byte_at, load_word, words_at
from turbine.native.numbers.float_parsing import parse_floats
from turbine.native.numbers.floats import FloatKind
from turbine.native.numbers.parsing import first_bytes, lower_case_word, parse_integers
from turbine.native.simd import LINE, readable
from turbine.native.text.chunks import Numbers, Spans, read_text
from turbine.native.text.columns import CHUNK, TextColumn

BOOLEAN = 1  # true or false, in any letter case
INTEGER = 2  # -12, with up to 19 digits and no leading zero
FLOAT = 4  # -1.5, 12, 1e-05, nan or inf, with up to 15 digits before the point
DATE = 8  # 2024-01-31
TIMESTAMP = 16  # a date, or 2024-01-31T12:30 with any seconds
ZONED = 32  # 2024-01-31T12:30 with any seconds, and a zone
GROUPED = 64  # a float whose point, if it has one, could separate thousands: 1.234 or 12

_MINUS, _PLUS, _POINT, _ZERO, _COLON, _E, _Z = b"-+.0:eZ"
_TRUE, _FALSE, _NAN, _INF = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"nan", b"inf")
)
_MAX_CELL_BYTES = 40
_DATE_DIGITS = 0b11_0_11_0_1111  # where the digits of a date are, from its end to its start


@inline
def _has_exponent(at: Address, size: int, digits: int, has_point: bool) -> bool:
    """Return whether text is a small exponent. With no point or sign, as in 12E3, it is a code."""
    has_sign = byte_at(at + 1) == _MINUS or byte_at(at + 1) == _PLUS
    count = size - 1 - has_sign
    is_number = 1 <= count <= 2 and shift_right(digits, 1 + has_sign) == low_bits(count)
    return (byte_at(at) | 32) == _E and is_number and (has_point or has_sign)


@inline
def _number_shapes(at: Address, size: int, digits: int) -> int:
    """Return the numeric shapes of a cell, in which `digits` marks the digits."""
    is_negative = int(byte_at(at) == _MINUS)
    at, size, digits = at + is_negative, size - is_negative, shift_right(digits, is_negative)
    whole, starts_with_zero = trailing_zeros(~digits), byte_at(at) == _ZERO
    if unlikely((whole == 0) | ((whole > 1) & starts_with_zero)):
        word = lower_case_word(load_word(at), size)
        return FLOAT | GROUPED if size == 3 and (word == _NAN or word == _INF) else 0  # noqa: SIM109
    if whole == size:
        if unlikely(is_negative & starts_with_zero):
            return 0  # an integer would lose the sign, which a float keeps
        return (INTEGER if whole <= 19 else 0) | (FLOAT | GROUPED if whole <= 15 else 0)
    decimals = trailing_zeros(~shift_right(digits, whole + 1)) * (byte_at(at + whole) == _POINT)
    end = whole + decimals + (decimals > 0)
    if unlikely((end != size) | (whole > 15)):
        rest = shift_right(digits, end)
        if whole > 15 or not _has_exponent(at + end, size - end, rest, decimals > 0):
            return 0
    return FLOAT | (GROUPED * ((decimals == 0) | (decimals == 3)))


@inline
def _time_shapes(at: Address, size: int, digits: int) -> int:
    """Return the shapes of a cell that starts like an ISO time. Parsing it checks the rest."""
    if (digits & 0x7FF) != _DATE_DIGITS or byte_at(at) == _ZERO:
        return 0
    if size == 10:
        return DATE | TIMESTAMP
    if size < 16 or byte_at(at + 13) != _COLON:
        return 0
    if size > 19 and byte_at(at + 19) == _POINT and not (digits >> 20) & 1:
        return 0
    zone = simd.bytes_like(at, _Z, 0) | simd.bytes_like(at, _PLUS, 0)
    zone |= simd.bytes_like(at, _MINUS, 0)
    return ZONED if (zone & low_bits(size)) >> 16 else TIMESTAMP


@inline
def _is_marker(at: Address, size: int, markers: Words) -> bool:
    """Return whether a cell is among the markers, as `find_shapes` takes them."""
    word = first_bytes(load_word(at), min(size, 7)) | (size << 56)
    is_found = False
    for index in range(1, markers[0] + 1):
        is_found |= markers[index] == word
    return is_found


@routine
def find_shapes(validity: Address, cells: TextColumn, shapes: int, markers: Address) -> int:
    """Return those of `shapes` that every value has, and write the bitmap of cells with a value.

    `markers` points to a count and then a word for each text that stands for a missing value. The
    word has the text's bytes, and its size in the top byte.
    """
    text = Spans.at(memory.stack(Spans.BYTES))
    for first in range(0, cells.rows, CHUNK):
        read_text(text, cells, first)
        valid = text.found
        for row in range(min(CHUNK, cells.rows - first)):
            size = text.sizes[row]
            if size > _MAX_CELL_BYTES:
                return 0
            at = readable(text.starts[row], size, LINE)
            digits, own = simd.bytes_from(at, _ZERO, 10) & ~(-1 << size), 0
            if shapes & (INTEGER | FLOAT):
                own = _number_shapes(at, size, digits)
            if shapes & (DATE | TIMESTAMP | ZONED):
                own |= _time_shapes(at, size, digits)
            if shapes & BOOLEAN:
                word = lower_case_word(load_word(at), size)
                own |= BOOLEAN * ((word == _TRUE) | (word == _FALSE))
            if own:
                shapes &= own
            elif not (valid >> row) & 1 or _is_marker(at, size, words_at(markers)):
                valid &= ~(1 << row)
            else:
                return 0
        words_at(validity)[first // CHUNK] = valid
    return shapes


@routine
def parse_numbers(values: Address, cells: TextColumn, is_float: bool, kind: FloatKind) -> bool:
    """Write the cells as i64 or f64, in whole chunks. Return whether all of them fit."""
    text, numbers = Spans.at(memory.stack(Spans.BYTES)), Numbers.at(memory.stack(Numbers.BYTES))
    for first in range(0, cells.rows, CHUNK):
        read_text(text, cells, first)
        if is_float:
            parse_floats(numbers, text.found, text, kind)
        else:
            parse_integers(numbers, text.found, text, True)
        if text.found & ~numbers.found:
            return False
        simd.copy_words(values + 8 * first, address_of(numbers.values))
    return True
