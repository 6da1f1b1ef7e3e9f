"""The routines for MD5 (RFC 1321), SHA-1 and SHA-256 (FIPS 180-4) and BLAKE2b (RFC 7693).

Several rows are hashed at once, one in each lane of a vector. The compression functions are written
on `Lanes`, as primitives are, which is why these routines are not in `turbine.native`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from turbine.dtypes import I64, U32, U64, DType
from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import count_ones, next_row
from turbine.native.encodings.digits import read_hex_line
from turbine.native.job import BLOCK_ROWS as LANES
from turbine.native.masks import joined, lanes_from
from turbine.native.memory import address_of, words_at
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import ALL_ROWS, Numbers, Spans, make_empty, new_spans
from turbine.native.text.columns import CHUNK

if TYPE_CHECKING:
    from llvmlite import ir

    from turbine.codegen.lanes import Lanes
    from turbine.native.emitter import Emitter

# `digest(out, rows, text)` writes the rows' digests end to end. `out` needs room for 64 of them.
Digester: TypeAlias = Callable[[Address, int, Spans], None]

_BLOCK_WORDS, _PART_BYTES = 16, 16
_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
_SQUARE_ROOTS = [math.isqrt(prime << 128) % 2**64 for prime in _PRIMES[:8]]  # their fractional bits
_CUBE_ROOTS = [int(math.cbrt(prime) % 1 * 2**32) for prime in _PRIMES]
_MD5_ROTATIONS = ((7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21))
_BLAKE_SIGMA = (
    *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8"),
    *("905724afe1bc683d", "2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a"),
    *("6fe9b308c2d714a5", "a2847615fb9e3cd0"),
)


def _rotate_right(word: Lanes, bits: int) -> Lanes:
    rotated: Lanes = (word >> bits) | (word << (word.type.bit_width - bits))
    return rotated


def _with_length(
    block: list[Lanes], is_last: Lanes, low_and_high: tuple[Lanes, Lanes]
) -> list[Lanes]:
    """Put the text's length in bits into the last two words of a block, where it is the last."""
    ends = zip(low_and_high, block[-2:], strict=True)
    return [*block[:-2], *(is_last.select(length.to(U32), word) for length, word in ends)]


def _md5(state: list[Lanes], block: list[Lanes], size: Lanes, is_last: Lanes) -> list[Lanes]:
    """Apply MD5's compression function to one block. `_digester` describes the arguments."""
    block, (a, b, c, d) = _with_length(block, is_last, (size << 3, size >> 29)), state
    for step in range(64):
        mixed, index = (
            (d ^ (b & (c ^ d)), step),
            (c ^ (d & (b ^ c)), 5 * step + 1),
            (b ^ c ^ d, 3 * step + 5),
            (c ^ (b | ~d), 7 * step),
        )[step // 16]
        total = a + block[index % 16] + int(abs(math.sin(step + 1)) * 2**32) + mixed
        a, b, c, d = d, b + _rotate_right(total, 32 - _MD5_ROTATIONS[step // 16][step % 4]), b, c
    return [old + new for old, new in zip(state, (a, b, c, d), strict=True)]


def _sha1(state: list[Lanes], block: list[Lanes], size: Lanes, is_last: Lanes) -> list[Lanes]:
    """Apply SHA-1's compression function to one block. `_digester` describes the arguments."""
    words = _with_length([word.math("bswap") for word in block], is_last, (size >> 29, size << 3))
    a, b, c, d, e = state
    for step in range(80):
        if step >= 16:
            words.append(_rotate_right(words[-3] ^ words[-8] ^ words[-14] ^ words[-16], 31))
        mixed = (d ^ (b & (c ^ d)), b ^ c ^ d, (b & c) | (d & (b | c)), b ^ c ^ d)[step // 20]
        constant = math.isqrt((2, 3, 5, 10)[step // 20] << 60)
        total = e + words[step] + constant + mixed + _rotate_right(a, 27)
        a, b, c, d, e = total, a, _rotate_right(b, 2), c, d
    return [old + new for old, new in zip(state, (a, b, c, d, e), strict=True)]


def _sha256(state: list[Lanes], block: list[Lanes], size: Lanes, is_last: Lanes) -> list[Lanes]:
    """Apply SHA-256's compression function to one block. `_digester` describes the arguments."""
    words = _with_length([word.math("bswap") for word in block], is_last, (size >> 29, size << 3))
    a, b, c, d, e, f, g, h = state
    for step, constant in enumerate(_CUBE_ROOTS):
        if step >= 16:
            early, late = words[-15], words[-2]
            early = _rotate_right(early, 7) ^ _rotate_right(early, 18) ^ (early >> 3)
            late = _rotate_right(late, 17) ^ _rotate_right(late, 19) ^ (late >> 10)
            words.append(words[-16] + early + words[-7] + late)
        first = h + words[step] + constant + (g ^ (e & (f ^ g)))
        first += _rotate_right(e, 6) ^ _rotate_right(e, 11) ^ _rotate_right(e, 25)
        second = (_rotate_right(a, 2) ^ _rotate_right(a, 13) ^ _rotate_right(a, 22)) + (
            (a & b) | (c & (a | b))
        )
        a, b, c, d, e, f, g, h = first + second, a, b, c, d + first, e, f, g
    return [old + new for old, new in zip(state, (a, b, c, d, e, f, g, h), strict=True)]


def _blake2b(state: list[Lanes], block: list[Lanes], size: Lanes, is_last: Lanes) -> list[Lanes]:
    """Apply BLAKE2b's compression function to one block. `_digester` describes the arguments."""
    v = [*state, *map(state[0].like, _SQUARE_ROOTS)]
    v[12], v[14] = v[12] ^ size.to(U64), is_last.select(~v[14], v[14])
    for order in (*_BLAKE_SIGMA, *_BLAKE_SIGMA[:2]):
        words = (block[int(digit, 16)] for digit in order)
        for diagonal, a in ((diagonal, column) for diagonal in (0, 1) for column in range(4)):
            b, c, d = (4 * row + (a + diagonal * row) % 4 for row in (1, 2, 3))
            for far, near in ((32, 24), (16, 63)):
                v[a] += v[b] + next(words)
                v[d] = _rotate_right(v[d] ^ v[a], far)
                v[c] += v[d]
                v[b] = _rotate_right(v[b] ^ v[c], near)
    return [old ^ v[n] ^ v[n + 8] for n, old in enumerate(state)]


def _to_hex(word: Lanes) -> Lanes:
    """Return the four bytes of a word, starting from its lowest, as eight hex digits."""
    wide = word.to(U64)
    wide = (wide | (wide << 16)) & 0x0000_FFFF_0000_FFFF
    wide = (wide | (wide << 8)) & 0x00FF_00FF_00FF_00FF
    digits = ((wide >> 4) | (wide << 8)) & 0x0F0F_0F0F_0F0F_0F0F
    is_letter = ((digits + 0x0606_0606_0606_0606) >> 4) & 0x0101_0101_0101_0101
    return digits + 0x3030_3030_3030_3030 + (((is_letter << 8) - is_letter) & 0x2727_2727_2727_2727)


def _as_lanes(code: Emitter, vector: ir.Value, dtype: DType) -> Lanes:
    from turbine.codegen.lanes import Lanes  # it imports LLVM, which only compiling needs

    return Lanes(code, vector, dtype)


def _pointers(code: Emitter, address: ir.Value, dtype: DType, count: int) -> list[ir.Value]:
    """Return pointers to adjacent vectors. With one base, LLVM can tell that they do not alias."""
    first = code.pointer_to(code.vector(code.integer(dtype.bit_width), LANES), address)
    return [code.gep(first, [code.i64(index)]) for index in range(count)]


def _load(code: Emitter, address: ir.Value, dtype: DType, count: int) -> list[Lanes]:
    pointers = _pointers(code, address, dtype, count)
    return [_as_lanes(code, code.load(pointer, align=1), dtype) for pointer in pointers]


def _store(code: Emitter, address: ir.Value, words: list[Lanes]) -> None:
    pointers = _pointers(code, address, words[0].type, len(words))
    for word, pointer in zip(words, pointers, strict=True):
        code.store(word.value, pointer, align=1)


def _transpose_parts(code: Emitter, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose each square of words that lies in the same 16-byte *part* of some vectors.

    Shuffles within a part are cheap on every CPU, and loads and stores can move whole parts.
    """
    side, half = len(vectors), len(vectors) // 2
    lows = [lane - lane % side + lane % side // 2 + LANES * (lane % 2) for lane in range(LANES)]
    picks = [code.vector(code.i32, LANES)([lane + skip for lane in lows]) for skip in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [code.shuffle_vector(a, b, pick) for a, b in pairs for pick in picks]
    return vectors


def _part_at(code: Emitter, rows: ir.Value, dtype: DType, word: int) -> ir.Value:
    """Return a pointer to the part that starts at a word of some adjacent rows."""
    element = code.integer(dtype.bit_width)
    start = code.gep(code.pointer_to(element, rows), [code.i64(word)])
    return code.bitcast(start, code.vector(element, _PART_BYTES // dtype.byte_width).as_pointer())


def _load_rows(code: Emitter, rows: ir.Value, dtype: DType, count: int) -> list[Lanes]:
    """Read a row of `count` words into each lane, and return a vector for each word."""
    side, words = _PART_BYTES // dtype.byte_width, []
    for first in range(0, count, side):
        pointers = (_part_at(code, rows, dtype, lane * count + first) for lane in range(LANES))
        parts = [code.load(pointer, align=1) for pointer in pointers]
        words += _transpose_parts(code, [joined(code, parts[at::side]) for at in range(side)])
    return [_as_lanes(code, word, dtype) for word in words]


def _store_rows(code: Emitter, rows: ir.Value, words: list[Lanes]) -> None:
    """Write each lane of some vectors as a row of words."""
    dtype, count = words[0].type, len(words)
    if count == 1:
        _store(code, rows, words)
        return
    side = _PART_BYTES // dtype.byte_width
    for first in (*range(0, count - side, side), count - side):  # the last two parts may overlap
        vectors = _transpose_parts(code, [word.value for word in words[first : first + side]])
        for lane in range(LANES):
            part = lanes_from(code, vectors[lane % side], lane - lane % side, side)
            code.store(part, _part_at(code, rows, dtype, lane * count + first), align=1)


def _digester(
    compress: Callable[[list[Lanes], list[Lanes], Lanes, Lanes], list[Lanes]],
    dtype: DType,
    initial_state: list[int],
    finish: Callable[[Lanes], Lanes],
    result_words: int,
    trailer: int,
) -> Digester:
    """Make the native code of a hash function whose words have the type `dtype`.

    `compress` takes the state, a block, the bytes read so far and whether the block is the last.
    `finish` turns each of the first `result_words` of the state into eight bytes of output.
    `trailer` is the least number of bytes that padding adds to the text.
    """
    block_size, state_words = _BLOCK_WORDS * dtype.byte_width, len(initial_state)
    end_marker = 0x80 if trailer else 0

    @intrinsic
    def initialise(code: Emitter, state: ir.Value) -> None:
        shape = code.vector(code.integer(dtype.bit_width), LANES)
        _store(code, state, [_as_lanes(code, shape([w] * LANES), dtype) for w in initial_state])

    @intrinsic
    def update(
        code: Emitter, state: ir.Value, blocks: ir.Value, sizes: ir.Value, ends: ir.Value
    ) -> None:
        """Compress a block of each lane's text. A lane whose text has ended keeps its state."""
        old = _load(code, state, dtype, state_words)
        (size,), (end,) = _load(code, sizes, I64, 1), _load(code, ends, I64, 1)
        block, is_last = _load_rows(code, blocks, dtype, _BLOCK_WORDS), size + trailer <= end
        new = compress(old, block, is_last.select(size, end), is_last)
        is_active = (end == block_size) | (size + trailer > end - block_size)
        _store(code, state, [is_active.select(*pair) for pair in zip(new, old, strict=True)])

    @intrinsic
    def finalise(code: Emitter, out: ir.Value, state: ir.Value) -> None:
        words = [finish(word) for word in _load(code, state, dtype, result_words)]
        _store_rows(code, out, words)

    def digest(out: Address, rows: int, text: Spans) -> None:
        state, blocks = memory.stack(8 * state_words * LANES), memory.stack(block_size * LANES)
        ends, count = memory.stack(8 * LANES), count_ones(rows)
        starts, sizes = text.starts, text.sizes
        if count < CHUNK:  # gather the rows, so that no lane works on one that is not needed
            starts, sizes = spans.chunk_in(memory.stack(spans.CHUNK_BYTES))
            memory.fill(address_of(sizes) + 8 * (count & -LANES), 0, 8 * LANES)
            for place in range(count):
                row, rows = next_row(rows)
                starts[place], sizes[place] = text.starts[row], text.sizes[row]
        for first in range(0, count, LANES):
            longest = 1
            for lane in range(LANES):
                longest = max(longest, sizes[first + lane] + trailer)
            initialise(state)
            for done in range(0, longest, block_size):
                for lane in range(LANES):
                    words_at(ends)[lane] = done + block_size
                for lane in range(LANES):
                    for line in range(0, block_size, LINE):
                        left = max(-1, min(sizes[first + lane] - done - line, LINE))
                        source = readable(starts[first + lane] + done + line, left, LINE)
                        target = blocks + lane * block_size + line
                        simd.copy_padded(target, source, left, end_marker)
                update(state, blocks, address_of(sizes) + 8 * first, ends)
            finalise(out + 8 * result_words * first, state)

    return inline(digest)


def _swap_bytes(word: Lanes) -> Lanes:
    return word.math("bswap")


_MD5_STATE = [0x6745_2301, 0xEFCD_AB89, 0x98BA_DCFE, 0x1032_5476]
_write_md5 = _digester(_md5, U32, _MD5_STATE, finish=_to_hex, result_words=4, trailer=9)
_write_sha1 = _digester(
    _sha1,
    U32,
    initial_state=[*_MD5_STATE, 0xC3D2_E1F0],
    finish=lambda word: _to_hex(_swap_bytes(word)),
    result_words=5,
    trailer=9,
)
_write_sha256 = _digester(
    _sha256,
    U32,
    initial_state=[root >> 32 for root in _SQUARE_ROOTS],
    finish=lambda word: _to_hex(_swap_bytes(word)),
    result_words=8,
    trailer=9,
)
_write_hash64 = _digester(
    _blake2b,
    U64,
    # The parameter block asks for a digest of 8 bytes, with no key and no tree.
    initial_state=[_SQUARE_ROOTS[0] ^ 0x0101_0008, *_SQUARE_ROOTS[1:]],
    finish=_swap_bytes,
    result_words=1,
    trailer=0,
)


@inline
def _rows_to_hash(rows: int) -> int:
    """Widen a mask to every row, unless leaving out the others would spare a whole vector."""
    return ALL_ROWS if count_ones(rows) > CHUNK - LANES else rows


@inline
def _hex_digests(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, write: Digester, digits: int
) -> None:
    """Write each row's digest, which `write` computes as `digits` hex digits."""
    end = reserve(buffer, CHUNK * digits)
    if end == 0:
        make_empty(out)
        return
    rows = _rows_to_hash(rows)
    write(end, rows, text)
    out.is_padded = True
    starts, sizes = out.starts, out.sizes
    for row in range(CHUNK):
        starts[row], sizes[row] = end + digits * row, digits
    if rows != ALL_ROWS:
        for row in range(CHUNK):
            starts[row] = end + digits * count_ones(rows & ~(-1 << row))
        simd.copy_words_or_zero(address_of(sizes), address_of(sizes), rows)


@routine
def md5(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    _hex_digests(out, buffer, rows, text, _write_md5, 32)


@routine
def md5_half(out: Numbers, buffer: TextBuffer, rows: int, text: Spans, half: int) -> None:
    """Read the first or the second eight bytes of each MD5 digest as a word."""
    digits, digest = new_spans(memory.stack(Spans.BYTES), 1), memory.stack(LINE)
    md5(digits, buffer, rows, text)
    while rows and digits.is_padded:
        row, rows = next_row(rows)
        read_hex_line(digest, digits.starts[row])
        out.values[row] = words_at(digest)[half]


@routine
def sha1(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    _hex_digests(out, buffer, rows, text, _write_sha1, 40)


@routine
def sha256(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    _hex_digests(out, buffer, rows, text, _write_sha256, 64)


@routine
def hash64(out: Numbers, rows: int, text: Spans) -> None:
    rows, hashes, count = _rows_to_hash(rows), memory.stack(8 * CHUNK), 0
    _write_hash64(hashes, rows, text)
    for row in range(CHUNK):
        is_needed = (rows >> row) & 1
        out.values[row], count = words_at(hashes)[count] & -is_needed, count + is_needed
