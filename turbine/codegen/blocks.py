"""Numba types for the blocks of rows that kernels work on, and primitives as Numba intrinsics."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from turbine import dtypes
from turbine.codegen.lanes import Lanes, element_type, vector_type
from turbine.codegen.wide_lanes import WideLanes, block_type
from turbine.dtypes import BOOL, I64, I128, DType
from turbine.ir.ops import SELECT, Primitive
from turbine.native.emitter import Emitter, prefetch, splat
from turbine.native.masks import bits_as_lanes, lanes_as_bits

_READ_AHEAD = 2048  # bytes; the CPU's own prefetching stops at the end of each page


class Block(types.Type):  # type: ignore[misc]
    """The type of `width` values in registers. A kernel that goes row by row has a width of one."""

    def __init__(self, element: DType, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"block[{dtypes.machine_name(element)}, {width}]")


class BlockBuffer(types.Type):  # type: ignore[misc]
    """The type of a buffer that is indexed by block. Booleans are one bit each, as in Arrow."""

    def __init__(self, element: DType, width: int) -> None:
        self.block = Block(element, width)
        super().__init__(f"buffer[{self.block}]")


def _mask_type(width: int) -> ir.Type:
    """Return the type of a boolean block: both a vector, for selecting, and a word, for bitmaps.

    Converting is slow on most CPUs, so logic is done on both, and LLVM drops whichever goes unused.
    """
    return ir.LiteralStructType([vector_type(BOOL, width), ir.IntType(width)])


def _in_memory(block: Block) -> ir.Type:
    if block.element == I128:
        return vector_type(I64, 2 * block.width)
    is_mask = block.element == BOOL
    return ir.IntType(block.width) if is_mask else vector_type(block.element, block.width)


def _to_block(lanes: Lanes, word: ir.Value | None = None) -> ir.Value:
    """Return lanes as the value of a `Block`. `word` has a mask's bits, if they are known."""
    if lanes.type != BOOL:
        return lanes.value
    builder, width = lanes.builder, lanes.value.type.count
    word = lanes_as_bits(builder, lanes.value) if word is None else word
    mask = builder.insert_value(_mask_type(width)(None), lanes.value, 0)
    return builder.insert_value(mask, word, 1)


def _mask_of(builder: Emitter, word: ir.Value) -> ir.Value:
    """Return the boolean block whose lanes are the bits of a word."""
    return _to_block(Lanes(builder, bits_as_lanes(builder, word), BOOL), word)


def to_lanes(builder: Emitter, block: ir.Value, element: DType) -> Lanes:
    if element == I128:
        return WideLanes(builder, block, I128)
    return Lanes(builder, builder.extract_value(block, 0) if element == BOOL else block, element)


def as_stored(builder: Emitter, block: ir.Value, element: DType) -> ir.Value:
    """Return a block in the form that it has in memory, where booleans are a word of bits."""
    if element == I128:
        return WideLanes(builder, block, I128).in_memory()
    return builder.extract_value(block, 1) if element == BOOL else block


@register_model(Block)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, block: Block) -> None:
        in_registers = {BOOL: _mask_type, I128: block_type}.get(block.element)
        many = in_registers(block.width) if in_registers else _in_memory(block)
        super().__init__(manager, block, element_type(block.element) if block.width == 1 else many)


@register_model(BlockBuffer)
class _BlockBufferModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, buffer: BlockBuffer) -> None:
        super().__init__(manager, buffer, _in_memory(buffer.block).as_pointer())


def _define(
    callee: Callable[..., Any],
    accepts: Sequence[Any],
    result: Callable[..., Any],
    emit: Callable[..., Any],
) -> Callable[..., Any]:
    """Define a function for Numba, by the result type of a call and the code that it emits.

    `accepts` has the class of each argument's Numba type. `emit` takes the IR builder, those types
    (called `kinds` in this module), and then the arguments' LLVM values.
    """

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = callee

        def generic(self, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
            if len(args) == len(accepts) and all(map(isinstance, args, accepts)):
                return result(*args)(*args)
            return None

    templates.infer_global(callee, types.Function(Typing))
    lower_builtin(callee, *accepts)(
        lambda context, builder, call, args: emit(Emitter(context, builder), call.args, *args)
    )
    return callee


def _load(builder: Emitter, kinds: Sequence[Any], buffer: Any, index: Any) -> ir.Value:
    block, address = kinds[0].block, builder.gep(buffer, [index])
    for line in range(block.width * block.element.bit_width // 8 // 64):
        prefetch(builder, address, _READ_AHEAD + 64 * line)
    stored = builder.load(address, align=1)
    if block.element == I128:
        return WideLanes.from_memory(builder, stored).value
    return _mask_of(builder, stored) if block.element == BOOL else stored


def _store(builder: Emitter, kinds: Sequence[Any], buffer: Any, index: Any, block: Any) -> None:
    blocks = builder.bitcast(buffer, _in_memory(kinds[2]).as_pointer())
    assert isinstance(kinds[0], types.CPointer) or kinds[0].block == kinds[2], kinds
    stored = as_stored(builder, block, kinds[2].element)
    builder.store(stored, builder.gep(blocks, [index]), align=1)


def _function(accepts: Sequence[Any], result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """Define a new function whose result always has one type."""
    return _define(lambda *_: None, accepts, lambda *_: result, emit)


_define(operator.getitem, (BlockBuffer, types.Integer), lambda buffer, _: buffer.block, _load)
_define(operator.setitem, (BlockBuffer, types.Integer, Block), lambda *_: types.void, _store)


def _readers(element: DType, width: int) -> dict[str, Callable[..., Any]]:
    """Define the functions that give a kernel's words their types.

    `f64_blocks(word)` reads an argument as the address of a buffer, `f64_constant(word)` as a value
    to repeat in a block, and `f64_single(word)` as one value. `f64_block(words)` loads the numbers
    that a routine wrote. A constant of 128 bits comes by its address.
    """
    block = Block(element, width)

    def blocks(builder: Emitter, kinds: Sequence[Any], word: ir.Value) -> ir.Value:
        return builder.inttoptr(word, _in_memory(block).as_pointer())

    def single(builder: Emitter, kinds: Sequence[Any], word: ir.Value) -> ir.Value:
        bits = builder.trunc(word, ir.IntType(element.bit_width))
        return builder.bitcast(bits, element_type(element))

    def constant(builder: Emitter, kinds: Sequence[Any], word: ir.Value) -> ir.Value:
        if element == I128:
            places = (builder.add(word, builder.i64(offset)) for offset in (0, 8))
            halves = (splat(builder, builder.load_at(at, builder.i64), width) for at in places)
            return WideLanes.of(*(Lanes(builder, half, I64) for half in halves)).value
        values = splat(builder, single(builder, kinds, word), width)
        return _to_block(Lanes(builder, values, element))

    def load(builder: Emitter, kinds: Sequence[Any], words: ir.Value) -> ir.Value:
        return builder.load(builder.bitcast(words, _in_memory(block).as_pointer()), align=8)

    name, word = dtypes.machine_name(element), [types.Integer]
    return {
        f"{name}_blocks": _function(word, BlockBuffer(element, width), blocks),
        f"{name}_constant": _function(word, block, constant),
        f"{name}_single": _function(word, Block(element, 1), single),
        f"{name}_block": _function([types.CPointer], block, load),
    }


def _any_lane(builder: Emitter, kinds: Sequence[Block], mask: ir.Value) -> ir.Value:
    if kinds[0].width == 1:
        return mask
    word = builder.bitcast(to_lanes(builder, mask, BOOL).value, ir.IntType(kinds[0].width))
    return builder.icmp_unsigned("!=", word, word.type(0))


@functools.cache
def built_ins(width: int) -> dict[str, Callable[..., Any]]:
    """Return the functions that the source of any kernel with blocks of this width may call."""
    mask, word = Block(BOOL, width), [types.Integer]

    def first_lanes(builder: Emitter, kinds: Sequence[Any], count: ir.Value) -> ir.Value:
        lanes = Lanes(builder, vector_type(I64, width)(list(range(width))), I64)
        return _to_block(lanes < Lanes(builder, splat(builder, count, width), I64))

    readers = (_readers(element, width) for element in (*dtypes.MACHINE_TYPES, I128))
    return {name: reader for some in readers for name, reader in some.items()} | {
        # `stage(values, n, block)` stores a block as the nth of a buffer that scalar code reads.
        "stage": _function((types.CPointer, types.Integer, Block), types.void, _store),
        "any_lane": _function([Block], types.boolean, _any_lane),
        "first_lanes": _function(word, mask, first_lanes),
        "as_word": _function([Block], types.int64, lambda _, __, value: value),
        # These two convert between a block of 64 booleans and the word that routines use for it.
        "as_mask": _function(word, mask, lambda builder, _, rows: _mask_of(builder, rows)),
        "as_rows": _function([Block], types.int64, lambda b, _, block: as_stored(b, block, BOOL)),
    }


def _condition(builder: Emitter, mask: ir.Value, chosen: DType) -> Lanes:
    """Return a boolean block as the lanes that are quickest for selecting values of a type."""
    if builder.target_has("avx512f") or chosen.bit_width < 64:
        return to_lanes(builder, mask, BOOL)
    return Lanes(builder, bits_as_lanes(builder, as_stored(builder, mask, BOOL), 64), BOOL)


def _select_bits(condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    chosen: Lanes = (condition & yes) | (~condition & no)
    return chosen


@functools.cache
def intrinsic(primitive: Primitive, arity: int) -> Callable[..., Any]:
    """Return what kernel source calls for a primitive: a Python operator, or a new function."""

    def result(*args: Block) -> Block:
        return args[-1] if primitive.returns is None else Block(primitive.returns, args[-1].width)

    def emit(builder: Emitter, kinds: Sequence[Block], *args: ir.Value) -> ir.Value:
        pairs, width = list(zip(args, kinds, strict=True)), kinds[-1].width
        if width == 1:
            return primitive.body(*(Lanes(builder, a, kind.element) for a, kind in pairs)).value
        lanes = [to_lanes(builder, arg, kind.element) for arg, kind in pairs]
        if primitive is SELECT:
            lanes[0] = _condition(builder, args[0], kinds[-1].element)
        computed = primitive.body(*lanes)
        assert computed.type == result(*kinds).element, primitive.name
        logic = _select_bits if primitive is SELECT else primitive.body
        if computed.type != BOOL or not (primitive.is_bitwise or primitive is SELECT):
            return _to_block(computed)
        word_type = dtypes.UNSIGNED[width]
        words = (Lanes(builder, as_stored(builder, arg, BOOL), word_type) for arg in args)
        return _to_block(computed, logic(*words).value)

    callee = primitive.body if primitive.symbol else lambda *args: None
    return _define(callee, [Block] * arity, result, emit)
