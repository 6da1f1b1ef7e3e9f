"""Snappy decompression, which is most of the work of reading text from a usual Parquet file."""

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import choose, low_bits, unlikely
from turbine.native.memory import byte_at, bytes_at, constant_words, load_word

SLACK = 128  # the bytes that may be read past the input's end, and written past the output's

_LITERAL, _NEAR_COPY, _COPY, _FAR_COPY = range(4)  # the kinds of element, in a tag's low bits
_LONGEST_SHORT_LITERAL = 60
_NEVER = 1 << 40  # as an element's length, it sends the element to the slow path


def _length_of(tag: int) -> int:
    kind, rest = tag & 3, tag >> 2
    if kind == _FAR_COPY or (kind == _LITERAL and rest >= _LONGEST_SHORT_LITERAL):
        return _NEVER
    return 4 + (rest & 7) if kind == _NEAR_COPY else rest + 1


# By tag: an element's length, the bits of the next word that hold its offset, and the rest of that.
_lengths = constant_words([_length_of(tag) for tag in range(256)])
_offset_masks = constant_words([0, 0xFF, 0xFFFF, 0xFFFFFFFF] * 64)
_offset_tops = constant_words([(tag >> 5) << 8 if tag & 3 == 1 else 0 for tag in range(256)])


@inline
def _repeat(target: Address, offset: int, length: int) -> None:
    """Copy earlier output, which may overlap the copy."""
    if offset >= 8:
        for done in range(0, length, 8):
            memory.store_word(target + done, load_word(target + done - offset))
    else:
        for done in range(length):
            bytes_at(target)[done] = byte_at(target + done - offset)


@routine
def decompress(out: Address, size: int, source: Address, source_size: int) -> bool:
    """Decompress a block, and return whether it is well-formed and has exactly `size` bytes."""
    end, target, out_end = source + source_size, out, out + size
    declared, shift, more = 0, 0, 128
    while more and shift < 35:
        more = byte_at(source) & 128
        declared |= (byte_at(source) & 127) << shift
        source, shift = source + 1, shift + 7
    if declared != size:
        return False
    tag = byte_at(source)
    while source < end:
        kind, length = tag & 3, _lengths()[tag]
        offset = (load_word(source + 1) & _offset_masks()[tag]) | _offset_tops()[tag]
        overlaps = (kind != _LITERAL) & (offset < length)
        if unlikely(int(overlaps | (offset > target - out) | (length > out_end - target))):
            if kind == _LITERAL:
                extra = max(0, (tag >> 2) + 1 - _LONGEST_SHORT_LITERAL)
                length = (load_word(source + 1) & low_bits(8 * extra)) + 1 if extra else length
                source += 1 + extra
                if length > min(out_end - target, end - source):
                    return False
                memory.copy(target, source, length)
                source += length
            else:
                length = (tag >> 2) + 1 if kind == _FAR_COPY else length
                if offset == 0 or offset > target - out or length > out_end - target:
                    return False
                _repeat(target, offset, length)
                source += 5 if kind == _FAR_COPY else 1 + kind
            tag = byte_at(source)
        else:
            # Literals and copies alternate at random, so one path with no branch serves both.
            start = choose(kind, target - offset, source + 1)
            simd.copy_half_line(target, start)
            if length > 32:
                simd.copy_half_line(target + 32, start + 32)
            after_copy, after_literal = source + 1 + kind, source + 2 + (tag >> 2)
            tag = choose(kind, byte_at(after_copy), byte_at(after_literal))
            source = choose(kind, after_copy, after_literal)
        target += length
    return source == end and target == out_end
