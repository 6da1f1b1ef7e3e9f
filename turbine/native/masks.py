"""Conversions between the two forms of a mask: a vector of booleans, and the bits of a word.

A bitcast would do either, but only AVX-512 has registers for masks. On other CPUs a boolean is a
lane as wide as the values that were compared, and LLVM takes a long way round through lanes of
bytes. These functions emit the short way for each CPU.

Avoid a branch whose arms each end by making a word of 64 lanes. LLVM joins the arms before that
step, and without AVX-512 it then carries the 64 booleans one by one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter


def lanes_at(code: Emitter, vector: Value, places: Sequence[int]) -> Value:
    """Return a vector of the lanes at some places in another."""
    return code.shuffle_vector(vector, vector, code.vector(code.i32, len(places))(list(places)))


def lanes_from(code: Emitter, vector: Value, first: int, count: int) -> Value:
    return lanes_at(code, vector, range(first, first + count))


def joined(code: Emitter, vectors: Sequence[Value]) -> Value:
    """Concatenate vectors of one type. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = joined(code, vectors[:half]), joined(code, vectors[half:])
    count = 2 * low.type.count
    return code.shuffle_vector(low, high, code.vector(code.i32, count)(list(range(count))))


def bits_as_lanes(code: Emitter, word: Value, lane_bits: int = 8) -> Value:
    """Return a boolean for each bit of a word, for selecting values of `lane_bits` bits."""
    count = word.type.width
    if code.target_has("avx512f") or lane_bits < 16:
        lane_bits = 16 if count == 16 else 8
    lane = code.integer(lane_bits)
    if lane_bits >= count:
        spread = code.splat(code.zext(word, lane), count)
    else:
        parts = code.bitcast(word, code.vector(lane, count // lane_bits))
        spread = lanes_at(code, parts, [bit // lane_bits for bit in range(count)])
    places = spread.type([1 << (bit % lane_bits) for bit in range(count)])
    return code.icmp_unsigned("!=", code.and_(spread, places), spread.type(None))


def lanes_as_bits(code: Emitter, mask: Value) -> Value:
    """Return a word with a bit for each lane of a vector of booleans."""
    if code.target_has("avx2") and not code.target_has("avx512f") and _compares_words(code, mask):
        return _bits_by_packing(code, mask)
    if code.target_has("neon") and mask.type.count >= 32:
        return _bits_by_pairwise_sums(code, mask)
    return code.bitcast(mask, code.integer(mask.type.count))


def _compares_words(code: Emitter, mask: Value) -> bool:
    """Return whether a mask comes from comparing 64-bit values, perhaps through some logic."""
    while getattr(mask, "opname", None) in ("and", "or", "xor"):
        mask = mask.operands[0]
    is_comparison = getattr(mask, "opname", None) in ("icmp", "fcmp")
    return is_comparison and mask.operands[0].type.element in (code.i64, code.f64)


def _bits_by_packing(code: Emitter, mask: Value) -> Value:
    """Narrow 64-bit lanes with AVX2's packing instructions, and only then restore their order.

    They work on each half of a register apart, which LLVM would undo after every step.
    """
    count = mask.type.count
    wide = code.sext(mask, code.vector(code.i64, count))
    parts = [lanes_from(code, wide, first, 4) for first in range(0, count, 4)]
    for name, bits in [("packssdw", 16), ("packssdw", 16), ("packsswb", 8)][: 2 + (count > 16)]:
        given, packed = (code.vector(code.integer(n), 256 // n) for n in (2 * bits, bits))
        parts = [code.bitcast(part, given) for part in parts]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [code.call_named(f"llvm.x86.avx2.{name}", packed, *pair) for pair in pairs]
    # Of each four lanes, the first two are now in the low half, and the others in the high half.
    half = packed.count // 2
    order = [(lane & 1) + half * ((lane >> 1) & 1) + 2 * (lane >> 2) for lane in range(2 * half)]
    narrow = joined(code, [lanes_at(code, part, order) for part in parts])
    return code.bitcast(code.icmp_signed("<", narrow, narrow.type(None)), code.integer(count))


def _bits_by_pairwise_sums(code: Emitter, mask: Value) -> Value:
    """Give each lane the value of its bit within a byte, and add neighbours with NEON's `addp`."""
    count = mask.type.count
    shape = code.vector(code.i8, count)
    values = code.and_(code.sext(mask, shape), shape([1 << (bit % 8) for bit in range(count)]))
    sums = [lanes_from(code, values, first, 16) for first in range(0, count, 16)]
    for _ in range(3):
        pairs = zip(sums[::2], sums[1::2] or sums, strict=True)
        sums = [code.call_named("llvm.aarch64.neon.addp.v16i8", a.type, a, b) for a, b in pairs]
    return code.bitcast(lanes_from(code, sums[0], 0, count // 8), code.integer(count))
