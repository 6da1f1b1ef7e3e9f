"""Finding the positions where a literal, called the needle, may occur.

A prefilter compares three bytes of a needle, its *probes*, with 64 positions of the text at once.
Only the positions where all three agree are then compared in full.

Up to 16 needles are found in one pass, if at some offset their bytes differ in the low four bits.
Those bits of the text are then a *key*, by which a shuffle looks up the probes to compare with.
"""

from typing import Annotated, NamedTuple

from turbine.native import Address, Struct, Words, inline, simd
from turbine.native.bits import low_bits
from turbine.native.memory import address_of, byte_at
from turbine.native.simd import LINE, readable

AT_START, AT_END = 1, 2  # flags for the ends of the text that a needle is anchored to
PROBES = 3  # the bytes of each needle that a prefilter compares
KEYS = 16  # the entries of a table that a shuffle can look up


class Needle(Struct):
    """A literal to search for. Both of its buffers end with `SLACK` zeros."""

    size: int
    data: Address
    ignored: Address  # for each byte, the bits to set in the text first, so as to ignore its case
    anchors: int  # `AT_START`, `AT_END`, both or neither
    _owners: object = None


class NeedleGroup(Struct):
    """Needles that one pass looks for, each of which has a key of its own."""

    count: int
    shortest: Address  # the `Needle` with the fewest bytes
    offsets: Annotated[Words, PROBES]  # of the probes in a needle; the first is that of the key
    probes: Annotated[Words, PROBES * KEYS // 8]  # for each offset, a byte for each key
    needles: Annotated[Words, KEYS]  # for each key, the address of its `Needle`, or 0


class Prefilter(NamedTuple):
    """The probes of a needle, or of a group. As a tuple, it stays in registers."""

    min_size: int  # the size of the shortest needle
    ignored: int  # the bits to set in every byte of the text
    first: int  # the offsets of the three probes in a needle
    second: int
    third: int
    probes: int  # the three bytes of a single needle, or the address of a group's tables


@inline
def is_at(needle: Needle, start: Address) -> bool:
    """Return whether a needle occurs at an address, where the text has room for it."""
    size, data, ignored = needle.size, needle.data, needle.ignored
    while size > LINE and simd.lines_differ(start, data, ignored) == 0:
        start, data, ignored, size = start + LINE, data + LINE, ignored + LINE, size - LINE
    return (simd.lines_differ(readable(start, size, LINE), data, ignored) & low_bits(size)) == 0


@inline
def prefilter_for(needle: Needle, ignored: int) -> Prefilter:
    data, last = needle.data, min(needle.size, LINE) - 1
    probes = byte_at(data) | (byte_at(data + (last >> 1)) << 8) | (byte_at(data + last) << 16)
    return Prefilter(needle.size, ignored, 0, last >> 1, last, probes | (ignored * 0x01_0101))


@inline
def prefilter_for_group(group: NeedleGroup, ignored: int) -> Prefilter:
    size, offsets = Needle.at(group.shortest).size, group.offsets
    return Prefilter(size, ignored, offsets[0], offsets[1], offsets[2], address_of(group.probes))


@inline
def probe_line(prefilter: Prefilter, is_single: bool, line: Address) -> int:
    """Mark the positions in a line where a needle may start. Two lines must be readable.

    `is_single` says that there is only one needle, and is a constant at each call.
    """
    probes, ignored = prefilter.probes, prefilter.ignored
    first, second, third = line + prefilter.first, line + prefilter.second, line + prefilter.third
    if is_single:
        return simd.bytes_as_packed(probes, ignored, first, second, third)
    return simd.bytes_as_keyed(probes, ignored, first, second, third)


@inline
def candidates(prefilter: Prefilter, is_single: bool, start: Address, end: Address) -> int:
    """Probe a line of text that stops at `end`, which must leave room for the shortest needle."""
    line = readable(start, end - start, LINE + min(prefilter.min_size, LINE) - 1)
    return probe_line(prefilter, is_single, line) & low_bits(end - start - prefilter.min_size + 1)
