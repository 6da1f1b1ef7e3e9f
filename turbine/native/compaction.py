"""Compaction: copying the rows that a filter keeps, so that they lie next to each other.

Rows are taken in *groups* of 64, and a group's mask is one word. A copy may write up to 64 values
past its last row, for which every output has room.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from turbine.native.bits import count_ones, low_bits, next_row, shift_right
from turbine.native.masks import joined, lanes_from
from turbine.native.memory import copy, load_word, stack, store_word, words_at
from turbine.native.routines import inline, intrinsic, routine
from turbine.native.structs import Address

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

_GROUPS_AT_ONCE = 4  # the words of a bitmap that are compressed in one vector
_SPARSE = 10  # if under one row in this many is kept, copying them one by one is faster


def _compress_natively(code: Emitter, target: Value, source: Value, mask: Value) -> None:
    """Use LLVM's `vector.compress`, which only AVX-512 has an instruction for.

    For other CPUs LLVM goes through the stack, and for Arm's SVE it generates wrong code.
    """
    element = source.type.pointee
    shape = code.vector(element, min(16, 512 // element.width))
    name = f"llvm.experimental.vector.compress.{code.mangle(shape)}"

    def compress(values: Value, bits: Value) -> Value:
        keep = code.bitcast(bits, code.vector(code.i1, shape.count))
        return code.call_named(name, shape, values, keep, shape(code.undefined))

    _compress_in_steps(code, target, source, mask, shape.count, compress)


def _compress_by_table(code: Emitter, target: Value, source: Value, mask: Value) -> None:
    """Shuffle a few values at a time, in an order that a table gives for their bits of the mask."""
    size = source.type.pointee.width // 8
    count = 4 if size == 8 else 8
    # AVX2 shuffles a whole register only in units of four bytes.
    unit = 4 if size >= 4 and code.target_has("avx2") else 1
    shape = code.vector(code.integer(8 * unit), count * size // unit)
    places = [place for keep in range(1 << count) for place in _order(keep, count, size // unit)]
    table = code.bitcast(code.constant_table(shape.element, places), shape.as_pointer())

    def compress(values: Value, bits: Value) -> Value:
        order = code.load(code.gep(table, [code.zext(bits, code.i64)]))
        return _shuffle(code, code.bitcast(values, shape), order)

    _compress_in_steps(code, target, source, mask, count, compress)


def _order(keep: int, count: int, units: int) -> list[int]:
    """Return the place of each unit of the values that `keep` selects, padded with zeros."""
    kept = [place for place in range(count * units) if (keep >> (place // units)) & 1]
    return kept + [0] * (count * units - len(kept))


def _shuffle(code: Emitter, values: Value, order: Value) -> Value:
    """Return the lanes of a vector of 8, 16 or 32 bytes, in an order that another vector gives."""
    count, register = values.type.count, code.vector(code.i8, 16)
    if values.type.element == code.i32:
        return code.call_named("llvm.x86.avx2.permd", values.type, values, order)
    if count == 8:
        doubled = (joined(code, [each, each]) for each in (values, order))
        return lanes_from(code, _shuffle(code, *doubled), 0, 8)
    if code.target_has("avx2"):
        return code.call_named("llvm.x86.ssse3.pshuf.b.128", register, values, order)
    sources, orders = (
        [lanes_from(code, each, first, 16) for first in range(0, count, 16)]
        for each in (values, order)
    )
    name = f"llvm.aarch64.neon.tbl{len(sources)}.v16i8"
    return joined(code, [code.call_named(name, register, *sources, each) for each in orders])


def _compress_in_steps(
    code: Emitter,
    target: Value,
    source: Value,
    mask: Value,
    count: int,
    compress: Callable[[Value, Value], Value],
) -> None:
    """Copy a group `count` values at a time. `compress(values, bits)` puts the kept ones first."""
    shape = code.vector(source.type.pointee, count)
    counts = _counts_by_field(code, mask, count)
    for first in range(0, 64, count):
        bits, kept = (
            code.trunc(code.lshr(word, code.i64(first)), code.integer(count))
            for word in (mask, counts)
        )
        block = code.bitcast(code.gep(source, [code.i64(first)]), shape.as_pointer())
        values = compress(code.load(block, align=1), bits)
        code.store(values, code.bitcast(target, values.type.as_pointer()), align=1)
        target = code.gep(target, [code.zext(kept, code.i64)])


def _repeated(pattern: int, period: int) -> int:
    """Return a word that has a pattern of bits at every multiple of `period`."""
    return pattern * ((2**64 - 1) // (2**period - 1))


def _counts_by_field(code: Emitter, word: Value, width: int) -> Value:
    """Replace each field of `width` bits by the number of its bits that are set."""
    for half in (1 << power for power in range(width.bit_length() - 1)):
        lows = code.i64(_repeated((1 << half) - 1, 2 * half))
        word = code.add(code.and_(word, lows), code.and_(code.lshr(word, code.i64(half)), lows))
    return word


def _compressor(bits: int) -> Callable[[Address, Address, int], None]:
    """Make an intrinsic that copies those of 64 values whose bit in a mask is set."""

    def compress(code: Emitter, target: Value, source: Value, mask: Value) -> None:
        target, source = (code.pointer_to(code.integer(bits), at) for at in (target, source))
        if code.target_has("avx512f"):
            _compress_natively(code, target, source, mask)
        elif code.target_has("avx2") or code.target_has("neon"):
            _compress_by_table(code, target, source, mask)
        else:  # store every value, and let the next one overwrite it unless it is kept
            _compress_in_steps(code, target, source, mask, 1, lambda value, _: value)

    return intrinsic(compress)


compress_8, compress_16, compress_32, compress_64 = map(_compressor, (8, 16, 32, 64))


@intrinsic
def _compress_bits(code: Emitter, target: Value, source: Value, masks: Value) -> None:
    """Move the bits that masks select to the low end of each of `_GROUPS_AT_ONCE` words.

    A bit moves down by the number of dropped bits below it, and each round takes one binary digit
    of that distance. x86 has `pext` for this, but it is very slow on AMD's CPUs before Zen 3.
    """
    shape = code.vector(code.i64, _GROUPS_AT_ONCE)
    powers = [shape([1 << power] * _GROUPS_AT_ONCE) for power in range(6)]
    keep = code.load_at(masks, shape)
    words, gaps = code.and_(code.load_at(source, shape), keep), code.not_(keep)
    for distance in powers:
        is_odd = gaps  # becomes the parity of the gaps at or below each bit
        for reach in powers:
            is_odd = code.xor(is_odd, code.shl(is_odd, reach))
        moving = code.and_(words, is_odd)
        words = code.or_(code.xor(words, moving), code.lshr(moving, distance))
        gaps = code.and_(gaps, code.not_(is_odd))  # every second gap is left for the next round
    code.store_at(target, words)


@inline
def count_set_bits(bitmap: Address, count: int) -> int:
    words, total = words_at(bitmap), 0
    for index in range(count >> 6):
        total += count_ones(words[index])
    return total + count_ones(words[count >> 6] & low_bits(count & 63)) if count & 63 else total


@inline
def _append_kept_bits(
    bitmap: Address, position: int, source: Address, keep: Address, count: int
) -> None:
    kept, groups, zeros = stack(8 * _GROUPS_AT_ONCE), (count + 63) >> 6, 0
    for group in range(groups):  # a validity bitmap often has none
        zeros |= words_at(keep)[group] & ~words_at(source)[group]
    partial = words_at(bitmap)[position >> 6] & low_bits(position & 63)
    for group in range(groups):
        if zeros and group % _GROUPS_AT_ONCE == 0:
            _compress_bits(kept, source + 8 * group, keep + 8 * group)
        used = position & 63
        added = count_ones(words_at(keep)[group] & low_bits(count - 64 * group))
        bits = words_at(kept)[group % _GROUPS_AT_ONCE] if zeros else low_bits(added)
        partial |= bits << used
        words_at(bitmap)[position >> 6] = partial
        if used + added >= 64:
            partial = shift_right(shift_right(bits, 1), 63 - used)
        position += added
    words_at(bitmap)[position >> 6] = partial


@routine
def append_kept(
    target: Address, position: int, source: Address, bits: int, keep: Address, count: int
) -> None:
    """Copy those of `count` values of so many `bits` that a bitmap keeps, to a row `position` on.

    Both `source` and `keep` must be followed by 32 bytes that can be read.
    """
    if bits == 1:
        _append_kept_bits(target, position, source, keep, count)
        return
    size, is_sparse = bits >> 3, count_set_bits(keep, count) * _SPARSE < count
    target += position * size
    for group in range((count + 63) >> 6):
        mask = words_at(keep)[group] & low_bits(count - 64 * group)
        values = source + group * 8 * bits
        while bits == 128 and mask:
            row, mask = next_row(mask)
            copy(target, values + row * 16, 16)
            target += 16
        if is_sparse or mask == 0:
            while mask:
                row, mask = next_row(mask)
                store_word(target, load_word(values + row * size))
                target += size
            continue
        if bits == 64:
            compress_64(target, values, mask)
        elif bits == 32:
            compress_32(target, values, mask)
        elif bits == 16:
            compress_16(target, values, mask)
        else:
            compress_8(target, values, mask)
        target += count_ones(mask) * size
