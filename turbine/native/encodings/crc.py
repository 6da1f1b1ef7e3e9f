"""The routine for the CRC-32 of zlib, gzip and PNG, which takes eight bytes at a time."""

import zlib

from turbine.native import Int32s, inline, routine
from turbine.native.bits import next_row, shift_right
from turbine.native.memory import load_word
from turbine.native.routines import intrinsic
from turbine.native.simd import readable
from turbine.native.text.chunks import Numbers, Spans

_ONES = 0xFFFF_FFFF


def _remainders() -> list[int]:
    """Return the remainder of a word that has only one byte, for each place and each byte."""
    words = (byte << (8 * place) for place in range(8) for byte in range(256))
    return [zlib.crc32(word.to_bytes(8, "little"), _ONES) ^ _ONES for word in words]


_table = intrinsic(lambda code: code.constant_table(code.i32, _remainders()), Int32s)


@inline
def _remainder(word: int, table: Int32s) -> int:
    remainder = 0
    for place in range(8):
        remainder ^= table[256 * place + ((word >> (8 * place)) & 255)]
    return remainder & _ONES


@routine
def crc32(out: Numbers, rows: int, data: Spans) -> None:
    table = _table()
    while rows:
        row, rows = next_row(rows)
        start, size = data.starts[row], data.sizes[row]
        # The odd bytes go first, as the end of a word whose leading zeros change nothing.
        odd_bits = 8 * (size & 7)
        word = ((load_word(readable(start, size, 8)) ^ _ONES) << 8) << (56 - odd_bits)
        crc = _remainder(word, table) ^ shift_right(_ONES, odd_bits)
        for at in range(start + (size & 7), start + size, 8):
            crc = _remainder(load_word(at) ^ crc, table)
        out.values[row] = crc ^ _ONES
