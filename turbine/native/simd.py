"""Vector intrinsics that work on a *line*: 64 consecutive bytes, or 64 words, at any address.

To *mark* items of a line is to return a 64-bit mask in which their bits are set. LLVM splits a line
into as many registers as the CPU needs.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from turbine.native.masks import bits_as_lanes, joined, lanes_as_bits, lanes_at, lanes_from
from turbine.native.routines import intrinsic

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

LINE = 64
PAGE = 4096  # the size of a page of memory is this, or a multiple of it

# The instructions that look bytes up in a table of 16: the feature, the name and the bytes at once.
_BYTE_SHUFFLES = (
    ("avx512bw", "llvm.x86.avx512.pshuf.b.512", 64),
    ("avx2", "llvm.x86.avx2.pshuf.b", 32),
    ("ssse3", "llvm.x86.ssse3.pshuf.b.128", 16),
    ("neon", "llvm.aarch64.neon.tbl1.v16i8", 16),
)


def _bytes(code: Emitter, address: Value) -> Value:
    return code.load_at(address, code.vector(code.i8, LINE))


def _words(code: Emitter, address: Value) -> Value:
    return code.load_at(address, code.vector(code.i64, LINE))


def _repeat_byte(code: Emitter, word: Value | int) -> Value:
    return code.splat(code.i8(word) if isinstance(word, int) else code.trunc(word, code.i8), LINE)


def _mask(code: Emitter, test: str, a: Value, b: Value) -> Value:
    return lanes_as_bits(code, code.icmp_unsigned(test, a, b))


@intrinsic
def readable(code: Emitter, start: Value, size: Value, width: Value) -> Value:
    """Return an address of the `size` bytes at `start`, where reading `width` bytes is safe.

    Buffers have no padding, but reading past one is harmless within its page. So this is `start`
    itself, or else a copy that lasts until the calling function returns or calls this again.
    `width` is at most two lines.
    """
    word, spare = code.i64, code.reserve(2 * LINE)
    start = code.select(code.icmp_signed(">", size, word(0)), start, spare)
    reach = code.add(code.and_(start, word(PAGE - 1)), width)
    before = code.block
    with code.if_then(code.icmp_unsigned(">", reach, word(PAGE)), likely=False):
        is_short = code.icmp_unsigned("<", size, width)
        pointers = (code.pointer_to(code.i8, address) for address in (spare, start))
        code.call_named("memcpy", code.pointer, *pointers, code.select(is_short, size, word(0)))
        moved, after = code.select(is_short, spare, start), code.block
    place = code.phi(word)
    place.add_incoming(start, before)
    place.add_incoming(moved, after)
    return place


@intrinsic
def bytes_like(code: Emitter, at: Value, byte: Value, ignored: Value) -> Value:
    """Mark the bytes that equal `byte` once the `ignored` bits are set in them."""
    line = code.or_(_bytes(code, at), _repeat_byte(code, ignored))
    return _mask(code, "==", line, _repeat_byte(code, byte))


@intrinsic
def bytes_as_packed(code: Emitter, packed: Value, ignored: Value, *addresses: Value) -> Value:
    """Mark the places where each line has its own byte of a word, once `ignored` bits are set.

    This makes one mask, where `bytes_like` on each line would make several, at a cost on NEON.
    """
    tests = []
    for number, at in enumerate(addresses):
        line = code.or_(_bytes(code, at), _repeat_byte(code, ignored))
        wanted = _repeat_byte(code, code.lshr(packed, code.i64(8 * number)))
        tests.append(code.icmp_unsigned("==", line, wanted))
    return lanes_as_bits(code, functools.reduce(code.and_, tests))


@intrinsic
def bytes_not_ascii(code: Emitter, *addresses: Value) -> Value:
    """Mark the places where any of some lines has a byte outside ASCII."""
    union = functools.reduce(code.or_, [_bytes(code, at) for at in addresses])
    return _mask(code, ">=", union, _repeat_byte(code, 0x80))


def _look_up(code: Emitter, table: Value, keys: Value) -> Value:
    """Return the entry for each key in a line, from a table of 16 bytes at an address."""
    entries = code.load_at(table, code.vector(code.i8, 16))
    for feature, name, count in _BYTE_SHUFFLES:
        if code.target_has(feature):
            copies = lanes_at(code, entries, [lane % 16 for lane in range(count)])
            parts = (lanes_from(code, keys, first, count) for first in range(0, LINE, count))
            return joined(code, [code.call_named(name, each.type, copies, each) for each in parts])
    found = keys
    for lane in map(code.i32, range(LINE)):
        entry = code.extract_element(entries, code.extract_element(keys, lane))
        found = code.insert_element(found, entry, lane)
    return found


@intrinsic
def bytes_as_keyed(code: Emitter, tables: Value, ignored: Value, *addresses: Value) -> Value:
    """Mark the places where each line has the byte that its table gives, but for `ignored` bits.

    Each table has 16 bytes, and the key to all of them is the low four bits of the first line.
    """
    lines = [_bytes(code, at) for at in addresses]
    keys, wrong = code.and_(lines[0], _repeat_byte(code, 15)), _repeat_byte(code, 0)
    for number, line in enumerate(lines):
        expected = _look_up(code, code.add(tables, code.i64(16 * number)), keys)
        wrong = code.or_(wrong, code.xor(line, expected))
    wrong = code.and_(wrong, _repeat_byte(code, code.not_(ignored)))
    return _mask(code, "==", wrong, wrong.type(None))


@intrinsic
def lines_differ(code: Emitter, a: Value, b: Value, *ignored: Value) -> Value:
    """Mark where two lines differ. An optional third line holds bits to set in the first."""
    line = _bytes(code, a)
    for bits in ignored:
        line = code.or_(line, _bytes(code, bits))
    return _mask(code, "!=", line, _bytes(code, b))


@intrinsic
def bytes_from(code: Emitter, at: Value, low: Value, count: Value) -> Value:
    """Mark the bytes that are at least `low` and less than `low + count`."""
    above = code.sub(_bytes(code, at), _repeat_byte(code, low))
    return _mask(code, "<", above, _repeat_byte(code, count))


@intrinsic
def bytes_outside(code: Emitter, at: Value, lows: Value, spans: Value) -> Value:
    """Mark each byte `i` that is outside the range from `lows[i]` to `lows[i] + spans[i]`."""
    return _mask(code, ">", code.sub(_bytes(code, at), _bytes(code, lows)), _bytes(code, spans))


@intrinsic
def words_between(code: Emitter, at: Value, low: Value, high: Value) -> Value:
    """Mark the words that are from `low` to `high`, inclusive."""
    # AVX2 compares only signed words, so the range is moved to start at the least of those.
    shift = code.sub(code.i64(-(2**63)), low)
    moved, limit = code.add(_words(code, at), code.splat(shift, LINE)), code.add(high, shift)
    return code.not_(lanes_as_bits(code, code.icmp_signed(">", moved, code.splat(limit, LINE))))


@intrinsic
def words_above(code: Emitter, at: Value, bound: Value) -> Value:
    """Mark the signed words that are greater than `bound`."""
    return lanes_as_bits(code, code.icmp_signed(">", _words(code, at), code.splat(bound, LINE)))


@intrinsic
def words_equal(code: Emitter, a: Value, b: Value, *addends: Value) -> Value:
    """Mark the words of one line that equal those of another, or of the sum of several."""
    total = _words(code, b)
    for addend in addends:
        total = code.add(total, _words(code, addend))
    return _mask(code, "==", _words(code, a), total)


@intrinsic
def words_below(code: Emitter, a: Value, b: Value) -> Value:
    """Mark the words of one line whose bytes, read as text, sort before those of the other."""
    lines = (_words(code, at) for at in (a, b))
    return _mask(code, "<", *(code.call_named("llvm.bswap.v64i64", x.type, x) for x in lines))


def _words_or_zero(code: Emitter, address: Value, mask: Value) -> Value:
    words = _words(code, address)
    return code.select(bits_as_lanes(code, mask, 64), words, words.type(None))


@intrinsic
def copy_words(code: Emitter, target: Value, source: Value) -> None:
    code.store_at(target, _words(code, source))


@intrinsic
def add_to_words(code: Emitter, target: Value, source: Value, addend: Value) -> None:
    code.store_at(target, code.add(_words(code, source), code.splat(addend, LINE)))


@intrinsic
def copy_words_or_zero(code: Emitter, target: Value, source: Value, mask: Value) -> None:
    """Copy the words whose bit in a mask is set, and write zero for the others."""
    code.store_at(target, _words_or_zero(code, source, mask))


@intrinsic
def select_words(code: Emitter, target: Value, mask: Value, yes: Value, no: Value) -> None:
    """Copy each word from `yes` if its bit in a mask is set, and else from `no`."""
    chosen = code.select(bits_as_lanes(code, mask, 64), _words(code, yes), _words(code, no))
    code.store_at(target, chosen)


@intrinsic
def sum_of_words(code: Emitter, at: Value, mask: Value) -> Value:
    """Add up the words whose bit in a mask is set."""
    words = _words_or_zero(code, at, mask)
    return code.call_named("llvm.vector.reduce.add.v64i64", code.i64, words)


@intrinsic
def bits_of_words(code: Emitter, at: Value, mask: Value) -> Value:
    """Return the bitwise or of the words whose bit in a mask is set."""
    words = _words_or_zero(code, at, mask)
    return code.call_named("llvm.vector.reduce.or.v64i64", code.i64, words)


@intrinsic
def suffix_starts(code: Emitter, target: Value, starts: Value, sizes: Value, size: Value) -> None:
    """Write where the last `size` bytes of each span start, or the span itself if it is shorter."""
    excess = code.sub(_words(code, sizes), code.splat(size, LINE))
    skipped = code.select(
        code.icmp_signed(">", excess, excess.type(None)), excess, excess.type(None)
    )
    code.store_at(target, code.add(_words(code, starts), skipped))


@intrinsic
def copy_half_line(code: Emitter, target: Value, source: Value) -> None:
    code.store_at(target, code.load_at(source, code.vector(code.i8, LINE // 2)))


@intrinsic
def words_like(code: Emitter, at: Value, wanted: Value, relevant: Value) -> Value:
    """Mark the words whose `relevant` bits equal those of `wanted`."""
    words = code.and_(_words(code, at), code.splat(relevant, LINE))
    return _mask(code, "==", words, code.splat(code.and_(wanted, relevant), LINE))


@intrinsic
def copy_line(code: Emitter, target: Value, source: Value) -> None:
    code.store_at(target, _bytes(code, source))


@intrinsic
def copy_recased(code: Emitter, target: Value, source: Value, first_letter: Value) -> Value:
    """Copy a line, changing the case of the 26 letters from `first_letter`.

    Returns a mask of the bytes that are outside ASCII.
    """
    line = _bytes(code, source)
    above = code.sub(line, _repeat_byte(code, first_letter))
    is_letter = code.icmp_unsigned("<", above, _repeat_byte(code, 26))
    code.store_at(target, code.select(is_letter, code.xor(line, _repeat_byte(code, 32)), line))
    return _mask(code, ">=", line, _repeat_byte(code, 0x80))


@intrinsic
def copy_padded(code: Emitter, target: Value, source: Value, size: Value, marker: Value) -> None:
    """Write a line of `size` bytes, a marker and then zeros. A size of -1 makes it all zeros."""
    places, end = code.vector(code.i8, LINE)(list(range(LINE))), _repeat_byte(code, size)
    is_end = code.icmp_signed("==", places, end)
    padding = code.select(is_end, _repeat_byte(code, marker), _repeat_byte(code, 0))
    is_text = code.icmp_signed("<", places, end)
    code.store_at(target, code.select(is_text, _bytes(code, source), padding))


@intrinsic
def order_lines(code: Emitter, low: Value, high: Value) -> None:
    """Compare eight floats at each address in pairs, and swap those where `low` has the greater."""
    a, b = (code.load_at(at, code.vector(code.f64, 8), align=8) for at in (low, high))
    in_order = code.fcmp_ordered("<", a, b)
    code.store_at(low, code.select(in_order, a, b), align=8)
    code.store_at(high, code.select(in_order, b, a), align=8)


@intrinsic
def squares_overflow(code: Emitter, address: Value) -> Value:
    """Test 64 floats quickly. The result is true if any is huge, infinite or NaN."""
    shape = code.vector(code.f64, 8)
    total = shape([-0.0] * 8)
    for block in range(8):
        values = code.load_at(code.add(address, code.i64(64 * block)), shape, align=8)
        total = code.call_named(f"llvm.fmuladd.{code.mangle(shape)}", shape, values, values, total)
    not_finite = code.fcmp_unordered("==", total, shape([math.inf] * 8))
    return code.zext(code.bitcast(not_finite, code.i8), code.i64)
