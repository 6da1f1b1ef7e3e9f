"""A routine that recognises ASCII, which is several times faster than validating UTF-8."""

from turbine.native import Address, routine
from turbine.native.memory import byte_at, load_word

_TOP_BITS = 0x8080_8080_8080_8080 - 2**64


@routine
def is_ascii(data: Address, size: int) -> bool:
    bits = 0
    for word in range(size // 8):
        bits |= load_word(data + 8 * word)
    for offset in range(size - size % 8, size):
        bits |= byte_at(data + offset)
    return (bits & _TOP_BITS) == 0
