"""Raw memory for hand-written routines: pointers, the C heap, and operations on bits."""

import math
import mmap
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from turbine.codegen.jit import helper, target_has
from turbine.codegen.lanes import call, mangle, prefetch

_WORD, _BYTE, _BIT = ir.IntType(64), ir.IntType(8), ir.IntType(1)
_POINTER = _BYTE.as_pointer()


def on_words(emit: Callable[..., Any], returns: Any = types.int64) -> Any:
    """An intrinsic whose arguments are all 64-bit integers. `emit` takes the builder first."""

    def define(typing_context: Any, *args: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            words = [builder.extract_value(packed[0], index) for index in range(len(args))]
            result = emit(builder, *words)
            return _WORD(0) if result is None else result

        return returns(types.StarArgTuple([types.int64] * len(args))), codegen

    return intrinsic(define)


def _pointer_to(element: Any) -> Any:
    is_float = element == types.float64
    pointer = (ir.DoubleType() if is_float else ir.IntType(element.bitwidth)).as_pointer()
    return on_words(lambda builder, at: builder.inttoptr(at, pointer), types.CPointer(element))


words_at = _pointer_to(types.int64)
int32s_at = _pointer_to(types.int32)
bytes_at = _pointer_to(types.uint8)
floats_at = _pointer_to(types.float64)


@intrinsic  # type: ignore[untyped-decorator]
def address_of(typing_context: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _, builder, __, args: builder.ptrtoint(args[0], _WORD)


@on_words
def stack(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    """Bytes that last until the calling function returns."""
    space = builder.alloca(_BYTE, size)
    space.align = 64
    return builder.ptrtoint(space, _WORD)


@on_words
def will_read(builder: ir.IRBuilder, address: ir.Value) -> None:
    prefetch(builder, builder.inttoptr(address, _POINTER))


@on_words
def load_word(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Eight bytes at any alignment."""
    return builder.load(builder.inttoptr(address, _WORD.as_pointer()), align=1)


@on_words
def store_word(builder: ir.IRBuilder, address: ir.Value, word: ir.Value) -> None:
    builder.store(word, builder.inttoptr(address, _WORD.as_pointer()), align=1)


@on_words
def byte_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """As a signed word, since Numba makes floats of unsigned integers that meet signed ones."""
    return builder.zext(builder.load(builder.inttoptr(address, _POINTER)), _WORD)


@on_words
def choose(builder: ir.IRBuilder, condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    """With no branch, for a condition that cannot be predicted."""
    chosen = builder.select(builder.icmp_signed("!=", condition, _WORD(0)), yes, no)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@on_words
def malloc(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    return builder.ptrtoint(call(builder, "malloc", _POINTER, size), _WORD)


@on_words
def calloc(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    return builder.ptrtoint(call(builder, "calloc", _POINTER, size, _WORD(1)), _WORD)


@on_words
def realloc(builder: ir.IRBuilder, address: ir.Value, size: ir.Value) -> ir.Value:
    old = builder.inttoptr(address, _POINTER)
    return builder.ptrtoint(call(builder, "realloc", _POINTER, old, size), _WORD)


@on_words
def use_huge_pages(builder: ir.IRBuilder, address: ir.Value, size: ir.Value) -> None:
    """Advise Linux to map a large block with huge pages, which makes random access far cheaper."""
    if sys.platform == "linux":
        first_page = builder.inttoptr(builder.and_(address, _WORD(-mmap.PAGESIZE)), _POINTER)
        number = ir.IntType(32)
        call(builder, "madvise", number, first_page, size, number(mmap.MADV_HUGEPAGE))


@on_words
def compare(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, size: ir.Value) -> ir.Value:
    pointers = [builder.inttoptr(address, _POINTER) for address in (a, b)]
    return builder.sext(call(builder, "memcmp", ir.IntType(32), *pointers, size), _WORD)


@on_words
def free(builder: ir.IRBuilder, address: ir.Value) -> None:
    call(builder, "free", ir.VoidType(), builder.inttoptr(address, _POINTER))


@on_words
def copy(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value) -> None:
    pointers = [builder.inttoptr(address, _POINTER) for address in (target, source)]
    call(builder, "memcpy", _POINTER, *pointers, size)


@on_words
def fill(builder: ir.IRBuilder, target: ir.Value, byte: ir.Value, size: ir.Value) -> None:
    value = builder.trunc(byte, ir.IntType(32))
    call(builder, "memset", _POINTER, builder.inttoptr(target, _POINTER), value, size)


@on_words
def copy_line_past_cache(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    """Copy 64 aligned bytes without first reading the target. A `fence` must follow."""
    line = ir.VectorType(_WORD, 8).as_pointer()
    value = builder.load(builder.inttoptr(source, line), align=64)
    store = builder.store(value, builder.inttoptr(target, line), align=64)
    store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


@on_words
def order_lines(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> None:
    """Of eight floats at each address, leave the lesser of each pair at the first."""
    places = [
        builder.inttoptr(at, ir.VectorType(ir.DoubleType(), 8).as_pointer()) for at in (low, high)
    ]
    a, b = (builder.load(place, align=8) for place in places)
    in_order = builder.fcmp_ordered("<", a, b)
    builder.store(builder.select(in_order, a, b), places[0], align=8)
    builder.store(builder.select(in_order, b, a), places[1], align=8)


@on_words
def squares_overflow(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """A quick test of 64 floats, which is true if any is huge, infinite or NaN."""
    shape = ir.VectorType(ir.DoubleType(), 8)
    blocks, total = builder.inttoptr(address, shape.as_pointer()), shape([-0.0] * 8)
    for block in range(8):
        values = builder.load(builder.gep(blocks, [_WORD(block)]), align=8)
        total = call(builder, f"llvm.fmuladd.{mangle(shape)}", shape, values, values, total)
    not_finite = builder.fcmp_unordered("==", total, shape([math.inf] * 8))
    return builder.zext(builder.bitcast(not_finite, _BYTE), _WORD)


@on_words
def fence(builder: ir.IRBuilder) -> None:
    builder.fence("seq_cst")


count_ones = on_words(lambda builder, word: builder.ctpop(word))
lowest_one = on_words(lambda builder, word: builder.cttz(word, _BIT(0)))
leading_zeros = on_words(lambda builder, word: builder.ctlz(word, _BIT(0)))
shift_right = on_words(lambda builder, word, bits: builder.lshr(word, bits))
is_below = on_words(lambda builder, a, b: builder.zext(builder.icmp_unsigned("<", a, b), _WORD))
# Numba's own signed arithmetic assumes that it never wraps.
wrapping_add = on_words(lambda builder, a, b: builder.add(a, b))
wrapping_multiply = on_words(lambda builder, a, b: builder.mul(a, b))


def _seldom(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return call(builder, "llvm.expect.i1", _BIT, builder.icmp_signed("!=", word, _WORD(0)), _BIT(0))


seldom = on_words(_seldom, types.boolean)  # whether a word that is usually zero is not
sum_wraps = on_words(
    lambda builder, a, b: builder.zext(
        builder.extract_value(builder.sadd_with_overflow(a, b), 1), _WORD
    )
)


@on_words
def high_product(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The top half of an unsigned 128-bit product."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, wide(64)), _WORD)


@helper
def folded_product(a: int, b: int) -> int:
    """The two halves of a 128-bit product, xor-ed together."""
    return high_product(a, b) ^ wrapping_multiply(a, b)


def _call_address(builder: ir.IRBuilder, address: ir.Value, returns: Any, *args: Any) -> ir.Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, signature.as_pointer()), args)


@on_words
def call_routine(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> ir.Value:
    return _call_address(builder, address, _WORD, *args)


@on_words
def call_procedure(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> None:
    _call_address(builder, address, ir.VoidType(), *args)


def _compress_in_vectors(
    builder: ir.IRBuilder, element: ir.Type, target: ir.Value, source: ir.Value, mask: ir.Value
) -> None:
    shape = ir.VectorType(element, min(16, 512 // element.width))
    name = f"llvm.experimental.vector.compress.{mangle(shape)}"
    for first in range(0, 64, shape.count):
        bits = builder.trunc(builder.lshr(mask, _WORD(first)), ir.IntType(shape.count))
        keep = builder.bitcast(bits, ir.VectorType(_BIT, shape.count))
        block = builder.bitcast(builder.gep(source, [_WORD(first)]), shape.as_pointer())
        kept = call(builder, name, shape, builder.load(block, align=1), keep, shape(ir.Undefined))
        builder.store(kept, builder.bitcast(target, shape.as_pointer()), align=1)
        target = builder.gep(target, [builder.zext(builder.ctpop(bits), _WORD)])


def _compress_one_by_one(
    builder: ir.IRBuilder, element: ir.Type, target: ir.Value, source: ir.Value, mask: ir.Value
) -> None:
    """Every value is stored, and the next one overwrites it unless it is kept."""
    for row in range(64):
        builder.store(builder.load(builder.gep(source, [_WORD(row)]), align=1), target, align=1)
        target = builder.gep(target, [builder.and_(builder.lshr(mask, _WORD(row)), _WORD(1))])


def _copy_kept(bits: int) -> Any:
    """Copies those of 64 values whose bit is set. It may write all 64 places."""
    element = ir.IntType(bits)

    def emit(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, mask: ir.Value) -> None:
        # Only AVX-512 has an instruction that fits LLVM's `vector.compress`. For other CPUs LLVM
        # goes through the stack, which is slow, and for Arm's SVE it generates wrong code.
        compress = _compress_in_vectors if target_has("avx512f") else _compress_one_by_one
        target, source = (builder.inttoptr(at, element.as_pointer()) for at in (target, source))
        compress(builder, element, target, source, mask)

    return on_words(emit)


copy_kept_8, copy_kept_16, copy_kept_32, copy_kept_64 = map(_copy_kept, (8, 16, 32, 64))


@helper
def low_bits(count: int) -> int:
    return -1 if count >= 64 else ~(-1 << count)


@helper
def next_row(rows: int) -> tuple[int, int]:
    """The first row in a mask, and the mask without it."""
    return lowest_one(rows), rows & wrapping_add(rows, -1)


@helper
def nth_one(word: int, number: int) -> int:
    """The position of a set bit, counted from 0."""
    place = 0
    for width in (32, 16, 8, 4, 2, 1):
        place += width * (count_ones(word & ~(-1 << place + width)) <= number)
    return place
