"""Raw memory for hand-written routines: pointers, the C heap, and operations on bits."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from turbine.codegen.lanes import call, mangle

_WORD, _BYTE, _BIT = ir.IntType(64), ir.IntType(8), ir.IntType(1)
_POINTER = _BYTE.as_pointer()


def _on_words(emit: Callable[..., Any], returns: Any = types.int64) -> Any:
    """An intrinsic whose arguments are all 64-bit integers. `emit` takes the builder first."""

    def define(typing_context: Any, *args: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            words = [builder.extract_value(packed[0], index) for index in range(len(args))]
            result = emit(builder, *words)
            return _WORD(0) if result is None else result

        return returns(types.StarArgTuple([types.int64] * len(args))), codegen

    return intrinsic(define)


def _pointer_to(element: Any) -> Any:
    pointer = ir.IntType(element.bitwidth).as_pointer()
    return _on_words(lambda builder, at: builder.inttoptr(at, pointer), types.CPointer(element))


words_at = _pointer_to(types.int64)
int32s_at = _pointer_to(types.int32)
bytes_at = _pointer_to(types.uint8)


@_on_words
def load_word(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Eight bytes at any alignment."""
    return builder.load(builder.inttoptr(address, _WORD.as_pointer()), align=1)


@_on_words
def malloc(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    return builder.ptrtoint(call(builder, "malloc", _POINTER, size), _WORD)


@_on_words
def free(builder: ir.IRBuilder, address: ir.Value) -> None:
    call(builder, "free", ir.VoidType(), builder.inttoptr(address, _POINTER))


@_on_words
def copy(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value) -> None:
    pointers = [builder.inttoptr(address, _POINTER) for address in (target, source)]
    call(builder, "memcpy", _POINTER, *pointers, size)


@_on_words
def fill(builder: ir.IRBuilder, target: ir.Value, byte: ir.Value, size: ir.Value) -> None:
    value = builder.trunc(byte, ir.IntType(32))
    call(builder, "memset", _POINTER, builder.inttoptr(target, _POINTER), value, size)


@_on_words
def copy_line_past_cache(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    """Copy 64 aligned bytes without first reading the target. A `fence` must follow."""
    line = ir.VectorType(_WORD, 8).as_pointer()
    value = builder.load(builder.inttoptr(source, line), align=64)
    store = builder.store(value, builder.inttoptr(target, line), align=64)
    store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


@_on_words
def fence(builder: ir.IRBuilder) -> None:
    builder.fence("seq_cst")


count_ones = _on_words(lambda builder, word: builder.ctpop(word))
lowest_one = _on_words(lambda builder, word: builder.cttz(word, _BIT(0)))
shift_right = _on_words(lambda builder, word, bits: builder.lshr(word, bits))


def _call_address(builder: ir.IRBuilder, address: ir.Value, returns: Any, *args: Any) -> ir.Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, signature.as_pointer()), args)


@_on_words
def call_routine(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> ir.Value:
    return _call_address(builder, address, _WORD, *args)


@_on_words
def call_procedure(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> None:
    _call_address(builder, address, ir.VoidType(), *args)


@_on_words
def call_kernel(builder: ir.IRBuilder, address: ir.Value, *args: ir.Value) -> None:
    """Numba's convention has two more arguments in front, for the result and an exception."""
    with builder.goto_entry_block():
        unused = builder.alloca(_WORD)
    _call_address(builder, address, ir.IntType(32), unused, unused, *args)


def _compress(builder: ir.IRBuilder, values: ir.Value, mask: ir.Value) -> ir.Value:
    shape = values.type
    lanes = builder.trunc(mask, ir.IntType(shape.count))
    keep = builder.bitcast(lanes, ir.VectorType(_BIT, shape.count))
    name = f"llvm.experimental.vector.compress.{mangle(shape)}"
    return call(builder, name, shape, values, keep, shape(ir.Undefined))


def _copy_kept(bits: int) -> Any:
    """Copies those of 64 values whose bit is set. It may write all 64 places."""
    shape = ir.VectorType(ir.IntType(bits), min(16, 512 // bits))

    def emit(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, mask: ir.Value) -> None:
        blocks = builder.inttoptr(source, shape.as_pointer())
        for block in range(64 // shape.count):
            part = builder.lshr(mask, _WORD(block * shape.count))
            part = builder.and_(part, _WORD((1 << shape.count) - 1))
            values = builder.load(builder.gep(blocks, [_WORD(block)]), align=1)
            place = builder.inttoptr(target, shape.as_pointer())
            builder.store(_compress(builder, values, part), place, align=1)
            target = builder.add(target, builder.mul(builder.ctpop(part), _WORD(bits // 8)))

    return _on_words(emit)


copy_kept_8, copy_kept_16, copy_kept_32, copy_kept_64 = map(_copy_kept, (8, 16, 32, 64))
