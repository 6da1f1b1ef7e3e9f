"""Routines that read IP addresses as Python's `ipaddress` does, and look them up among networks."""

from __future__ import annotations

from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import (
    choose,
    count_ones,
    is_below,
    leading_zeros,
    low_bits,
    next_row,
    shift_right,
    trailing_zeros,
)
from turbine.native.encodings.digits import read_hex_line
from turbine.native.memory import address_of, int32s_at, load_word, words_at
from turbine.native.nested.lanes import swap_bytes
from turbine.native.numbers.parsing import ZEROS
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.chunks import Numbers, Spans, read_words
from turbine.native.text.columns import CHUNK

_COLON, _PERCENT, _SLASH = b":%/"
_DOT = ord(".") ^ ord("0")  # a dot, in a word whose digits have become their values
_SHORTEST_IPV4, _LONGEST_IPV4 = len("0.0.0.0"), len("255.255.255.255")
_LONGEST_IPV6 = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
# Four bits for each number below 16: how many of its own four are trailing zeros.
_TRAILING_ZEROS = 0x0102_0103_0102_0104


class Addresses(Struct):
    """A chunk of IP addresses."""

    highs: Annotated[Words, CHUNK]  # an IPv4 address, or the first 64 bits of an IPv6 address
    lows: Annotated[Words, CHUNK]  # the last 64 bits of an IPv6 address
    found: int = 0  # the rows that are addresses
    is_ipv6: int = 0


class Ranges(Struct):
    """Some ranges of the addresses of one version, as the sorted *bounds* between in and out.

    An address is on the other side from address 0 if an odd number of bounds are below it.
    """

    highs: Address  # the bounds, as in `Addresses`, and then `2 * first_step` of the greatest
    lows: Address
    has_zero: bool  # whether address 0 is in a range
    # Addresses are put in buckets by their top bits, `(high >> shift) & last_bucket`.
    shift: int
    last_bucket: int
    bounds_before: Address  # for each bucket, in 32 bits, the number of bounds below it
    first_step: int  # of a binary search that covers the fullest bucket, or 0 with no bounds
    _owners: object = None


@inline
def _octet(digits: int) -> tuple[int, int]:
    """Read a number and a dot. Return the number, or -1, and how many bits they take."""
    first, second, third = digits & 255, (digits >> 8) & 255, (digits >> 16) & 255
    has_one, has_two = second == _DOT, third == _DOT
    two = 10 * first + second
    three = 10 * two + third
    ends_well = has_two | ((third < 10) & ((digits >> 24) & 255 == _DOT) & (three < 256))
    is_valid = (first < 10) & (has_one | ((first != 0) & (second < 10) & ends_well))
    number = choose(has_one, first, choose(has_two, two, three))
    return choose(is_valid, number, -1), choose(has_one, 16, choose(has_two, 24, 32))


@inline
def _two_octets(digits: int) -> tuple[int, int]:
    first, first_bits = _octet(digits)
    second, second_bits = _octet(shift_right(digits, first_bits))
    return (first << 8) | second, first_bits + second_bits


@inline
def _ipv4(head: int, tail: int, size: int) -> int:
    """Return an IPv4 address, or a negative number, given a text's first and last eight bytes.

    Two octets lie in each of those words. There is no branch, so that a loop of this vectorises.
    """
    high, used = _two_octets(head ^ ZEROS)
    left = 8 * size - used
    rest = shift_right(tail ^ ZEROS, (used - 8 * max(size - 8, 0)) & 63)
    low, last_used = _two_octets((rest & ~(-1 << (left & 63))) | (_DOT << (left & 63)))
    return choose(last_used == left + 8, (high << 16) | low, -1)


@inline
def _is_zone(start: Address, end: Address) -> bool:
    forbidden = spans.count_bytes(start, end, _PERCENT, 1) + spans.count_bytes(
        start, end, _SLASH, 1
    )
    return start < end and forbidden == 0


@inline
def _scan(line: Address, packed: Address) -> tuple[int, int]:
    """Pack a line's characters into four bits each, which are zero unless they are digits.

    Return the mask of its colons, and the place of the first character that is neither.
    """
    colons = simd.bytes_like(line, _COLON, 0)
    return colons, trailing_zeros(read_hex_line(packed, line) & ~colons)


@inline
def _missing_groups(colons: int, size: int, count: int) -> int:
    """Return how many of `count` groups a `::` stands for, or -1 if they are not well formed."""
    digits, colons = ~colons & ~(-1 << size), colons & ~(-1 << size)
    gaps, pairs = colons & (colons >> 1), digits & (digits >> 1)
    missing = count - count_ones(digits ^ pairs)
    faults = pairs & (pairs >> 2) & (digits >> 4)  # five digits
    faults |= colons & ~(gaps | (gaps << 1)) & ~((digits << 1) & (digits >> 1))  # a lone colon
    faults |= gaps & (gaps - 1)
    return choose((faults == 0) & choose(gaps, missing > 0, missing == 0), missing, -1)


@inline
def _ipv6(
    packed: tuple[int, int, int], colons: int, size: int, missing: int, groups: int
) -> tuple[int, int]:
    """Return the two words that the first `groups` of well-formed text make, with no branch."""
    first, second, third = swap_bytes(packed[0]), swap_bytes(packed[1]), swap_bytes(packed[2])
    ends, place, high, low = colons | (-1 << size), 0, 0, 0
    for _ in range(groups):
        is_gap = (ends & 3) == 3
        skipped = (ends & 1) + is_gap
        digits = (_TRAILING_ZEROS >> (4 * ((ends >> skipped) & 15))) & 7
        bits, place = 4 * (skipped + digits), place + choose(is_gap, missing, 0)
        group = choose(digits, shift_right(first, 64 - bits), 0) << (16 * (~place & 3))
        high, low = high | choose(place < 4, group, 0), low | choose(place < 4, 0, group)
        first = (first << bits) | shift_right(second, 64 - bits)
        second, third = (second << bits) | shift_right(third, 64 - bits), third << bits
        ends, place = ends >> (skipped + digits), place + 1
    return high, low


@routine
def read_ipv6(start: Address, size: int) -> tuple[int, int, int]:
    """Return the two words of an IPv6 address, and whether it is one. Its zone is ignored."""
    line, packed = readable(start, size, LINE), words_at(memory.stack(LINE))
    colons, stop = _scan(line, address_of(packed))
    end = min(trailing_zeros(simd.bytes_like(line, _PERCENT, 0)), size)
    if end > _LONGEST_IPV6 or (end < size and not _is_zone(start + end + 1, start + size)):
        return 0, 0, 0
    stop, count, ipv4 = min(stop, end), 8, 0
    if stop < end:  # the last two groups may be IPv4, whose first octet then reads as a group
        first = 64 - leading_zeros(colons & low_bits(stop))
        head, tail = load_word(line + first), load_word(line + max(first, end - 8))
        count, ipv4 = 7, _ipv4(head, tail, end - first)
    missing = _missing_groups(colons, stop, count)
    high, low = _ipv6((packed[0], packed[1], packed[2]), colons, stop, missing, 8)
    return high, low if count == 8 else (low & ~low_bits(32)) | ipv4, int((missing | ipv4) >= 0)


class _Scans(Struct):
    """What `_scan` finds in each row of a chunk, and room for `_missing_groups`."""

    firsts: Annotated[Words, CHUNK]
    seconds: Annotated[Words, CHUNK]
    thirds: Annotated[Words, CHUNK]
    colons: Annotated[Words, CHUNK]
    sizes: Annotated[Words, CHUNK]
    missing: Annotated[Words, CHUNK]


@inline
def _read_scans(highs: Words, lows: Words, scans: _Scans, groups: int) -> None:
    for row in range(CHUNK):
        packed = scans.firsts[row], scans.seconds[row], scans.thirds[row]
        colons, size = scans.colons[row], scans.sizes[row]
        scans.missing[row] = missing = _missing_groups(colons, size, 8)
        highs[row], lows[row] = _ipv6(packed, colons, size, missing, groups)


@routine
def _read_plain_ipv6(out: Addresses, rows: int, text: Spans, needs_low: bool) -> int:
    """Read the rows that are IPv6 with only digits and colons, in vectors. Return their mask."""
    scans, packed = _Scans.at(memory.stack(_Scans.BYTES)), words_at(memory.stack(LINE))
    memory.fill(scans.address, 0, _Scans.BYTES)
    while rows:
        row, rows = next_row(rows)
        size = text.sizes[row]
        colons, stop = _scan(readable(text.starts[row], size, LINE), address_of(packed))
        scans.firsts[row], scans.seconds[row], scans.thirds[row] = packed[0], packed[1], packed[2]
        scans.colons[row], scans.sizes[row] = colons, choose(size <= min(stop, LINE - 1), size, 0)
    highs = words_at(memory.stack(8 * CHUNK))
    if needs_low:
        _read_scans(highs, out.lows, scans, 8)
    else:
        _read_scans(highs, out.lows, scans, 4)
    found, kept = simd.words_above(address_of(scans.missing), -1), address_of(out.highs)
    simd.select_words(kept, found, address_of(highs), kept)
    return found


@routine
def read_addresses(out: Addresses, rows: int, text: Spans, needs_low: bool) -> None:
    """Read each row as an address. Unless the caller `needs_low`, `lows` may hold anything."""
    highs, sizes, is_ipv4 = out.highs, text.sizes, 0
    if rows & simd.words_between(address_of(sizes), _SHORTEST_IPV4, _LONGEST_IPV4):
        heads, tails = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
        read_words(heads, text, 0)
        read_words(tails, text, 8)
        for row in range(CHUNK):
            highs[row] = _ipv4(heads[row], tails[row], sizes[row])
        is_ipv4 = simd.words_above(address_of(highs), -1)
    rows &= ~is_ipv4
    is_ipv6 = _read_plain_ipv6(out, rows, text, needs_low) if rows else 0
    rows &= ~is_ipv6
    while rows:
        row, rows = next_row(rows)
        highs[row], out.lows[row], is_valid = read_ipv6(text.starts[row], sizes[row])
        is_ipv6 |= is_valid << row
    out.found, out.is_ipv6 = is_ipv4 | is_ipv6, is_ipv6


@inline
def _in_ranges(highs: Words, lows: Words, ranges: Ranges, is_ipv6: bool) -> int:
    """Mark the addresses that are in some range.

    All rows take each step of the search together, so that their cache misses overlap.
    """
    counts, step = words_at(memory.stack(8 * CHUNK)), ranges.first_step
    if step == 0:
        return 0
    before, shift, last_bucket = int32s_at(ranges.bounds_before), ranges.shift, ranges.last_bucket
    for row in range(CHUNK):
        counts[row] = before[(highs[row] >> shift) & last_bucket]
    high_bounds, low_bounds = words_at(ranges.highs), words_at(ranges.lows)
    while step:
        for row in range(CHUNK):
            at = counts[row] + step - 1
            is_passed = is_below(high_bounds[at], highs[row])
            if is_ipv6:
                is_passed |= (high_bounds[at] == highs[row]) & is_below(low_bounds[at], lows[row])
            counts[row] += step & -is_passed
        step >>= 1
    return simd.words_like(address_of(counts), 1 - ranges.has_zero, 1)


@routine
def is_in_ranges(
    rows: int, highs: Numbers, lows: Numbers, is_ipv6: int, ipv4: Ranges, ipv6: Ranges
) -> int:
    """Return the rows whose address is in one of the ranges of its own version."""
    inside = 0
    if rows & ~is_ipv6:
        inside |= _in_ranges(highs.values, lows.values, ipv4, False) & ~is_ipv6
    if rows & is_ipv6:
        inside |= _in_ranges(highs.values, lows.values, ipv6, True) & is_ipv6
    return inside
