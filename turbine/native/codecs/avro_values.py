"""Reads and writes Avro's numbers: zigzag varints, and big-endian decimals."""

from turbine.native import Address, inline, routine
from turbine.native.bits import leading_zeros, shift_right, trailing_zeros, unlikely
from turbine.native.codecs.steps import DECLINED
from turbine.native.memory import byte_at, bytes_at, load_word, store_word

_CONTINUATION_BITS = 0x8080_8080_8080_8080 - 2**64


@inline
def _spread(number: int) -> int:
    """Put each seven of a number's low 56 bits in a byte of its own."""
    number = (number & 0x0FFF_FFFF) | ((number & 0x00FF_FFFF_F000_0000) << 4)
    number = (number & 0x0000_3FFF_0000_3FFF) | ((number & 0x0FFF_C000_0FFF_C000) << 2)
    return (number & 0x007F_007F_007F_007F) | ((number & 0x3F80_3F80_3F80_3F80) << 1)


@inline
def _gather(word: int) -> int:
    """Join the low seven bits of each byte, which undoes `_spread`."""
    word = (word & 0x007F_007F_007F_007F) | ((word & 0x7F00_7F00_7F00_7F00) >> 1)
    word = (word & 0x0000_3FFF_0000_3FFF) | ((word & 0x3FFF_0000_3FFF_0000) >> 2)
    return (word & 0x0FFF_FFFF) | ((word & 0x0FFF_FFFF_0000_0000) >> 4)


@inline
def write_long(at: Address, number: int) -> Address:
    """Write a number as a varint, and return the address after it."""
    zigzag = (number << 1) ^ (number >> 63)
    if unlikely(shift_right(zigzag, 56)):
        store_word(at, _spread(zigzag) | _CONTINUATION_BITS)
        at, zigzag = at + 8, shift_right(zigzag, 56)
    spread = _spread(zigzag)
    last = (63 - leading_zeros(spread | 1)) >> 3
    store_word(at, spread | (_CONTINUATION_BITS & ~(-1 << (8 * last))))
    return at + last + 1


@inline
def write_length(at: Address, length: int) -> Address:
    """Write a varint that is not negative, and is usually small."""
    if length >= 64:
        return write_long(at, length)
    bytes_at(at)[0] = 2 * length
    return at + 1


@routine
def _read_zigzag_by_bytes(at: Address, end: Address) -> tuple[int, int]:
    zigzag = 0
    for count in range(min(end - at, 10)):
        byte = byte_at(at + count)
        zigzag |= (byte & 0x7F) << (7 * count)
        if byte < (2 if count == 9 else 0x80):
            return at + count + 1, zigzag
    return DECLINED, 0


@inline
def read_long(at: Address, end: Address) -> tuple[int, int]:
    """Return the address after a varint, or `DECLINED` if it is cut or too long, and its value."""
    word = load_word(at) if at + 8 <= end else -1
    last_bytes = ~word & _CONTINUATION_BITS
    if last_bytes:
        last_bit = trailing_zeros(last_bytes)
        at, zigzag = at + (last_bit >> 3) + 1, _gather(word & ~(-1 << last_bit))
    else:
        at, zigzag = _read_zigzag_by_bytes(at, end)
    return at, shift_right(zigzag, 1) ^ -(zigzag & 1)


@inline
def read_length(at: Address, end: Address) -> tuple[int, int]:
    """Read a varint as `read_long` does, but faster if it is from 0 to 63."""
    if at < end and (byte_at(at) & 0x81) == 0:
        return at + 1, byte_at(at) >> 1
    return read_long(at, end)


@routine
def write_decimal(at: Address, value: Address, fixed_size: int) -> Address:
    """Write a decimal128 in `fixed_size` bytes, or if that is 0, as Avro's `bytes`."""
    low, high = load_word(value), load_word(value + 8)
    sign = high >> 63
    # The bits of its magnitude, as Python's `bit_length` counts them.
    low, high = (-low, ~high + (low == 0)) if sign and low != -(2**63) else (low, high ^ sign)
    bits = 128 - leading_zeros(high) if high else 64 - leading_zeros(low)
    size = (bits >> 3) + 1
    if fixed_size == 0:
        at = write_length(at, size)
    elif size <= fixed_size:
        size = fixed_size
    else:
        return DECLINED
    for place in range(size):
        bytes_at(at)[size - 1 - place] = byte_at(value + place) if place < 16 else sign
    return at + size


@routine
def read_decimal(value: Address, start: Address, size: int) -> None:
    """Convert a big-endian integer of 1 to 16 bytes to a decimal128."""
    sign = -(byte_at(start) >> 7)
    store_word(value, sign)
    store_word(value + 8, sign)
    for place in range(size):
        bytes_at(value)[place] = byte_at(start + size - 1 - place)
