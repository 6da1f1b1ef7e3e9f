"""What kernel source means to Numba: types for blocks of rows, and primitives as intrinsics."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from turbine import dtypes
from turbine.codegen.lanes import WIDTH, Lanes, element_type, prefetch, vector_type
from turbine.dtypes import BOOL, DType
from turbine.ir.ops import Primitive

_READ_AHEAD = 2048  # bytes; the CPU's own prefetching stops at the end of each page


class Block(types.Type):  # type: ignore[misc]
    """`WIDTH` values in registers."""

    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"block[{dtypes.name(element)}]")


class Blocks(types.Type):  # type: ignore[misc]
    """A buffer, indexed a block at a time. Booleans are one bit each, as in Arrow."""

    def __init__(self, element: DType) -> None:
        self.element = element
        super().__init__(f"blocks[{dtypes.name(element)}]")


def _in_memory(element: DType) -> ir.Type:
    return ir.IntType(WIDTH) if element == BOOL else vector_type(element)


@register_model(Block)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, block: Block) -> None:
        super().__init__(manager, block, vector_type(block.element))


@register_model(Blocks)
class _BlocksModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, blocks: Blocks) -> None:
        super().__init__(manager, blocks, _in_memory(blocks.element).as_pointer())


def _teach(
    callee: Callable[..., Any],
    accepts: Sequence[Any],
    result: Callable[..., Any],
    emit: Callable[..., Any],
) -> Callable[..., Any]:
    """Tell Numba the result type of a call, and how to emit it."""

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = callee

        def generic(self, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
            if len(args) == len(accepts) and all(map(isinstance, args, accepts)):
                return result(*args)(*args)
            return None

    templates.infer_global(callee, types.Function(Typing))
    lower_builtin(callee, *accepts)(
        lambda context, builder, signature, args: emit(builder, signature.args, *args)
    )
    return callee


def _load(builder: ir.IRBuilder, kinds: Sequence[Any], blocks: Any, index: Any) -> ir.Value:
    element, address = kinds[0].element, builder.gep(blocks, [index])
    for line in range(WIDTH * element.bit_width // 8 // 64):
        prefetch(builder, address, _READ_AHEAD + 64 * line)
    return builder.bitcast(builder.load(address, align=1), vector_type(element))


def _store(
    builder: ir.IRBuilder, kinds: Sequence[Any], blocks: Any, index: Any, block: Any
) -> None:
    assert kinds[0].element == kinds[2].element, kinds
    stored = builder.bitcast(block, _in_memory(kinds[0].element))
    builder.store(stored, builder.gep(blocks, [index]), align=1)


_teach(operator.getitem, (Blocks, types.Integer), lambda blocks, _: Block(blocks.element), _load)
_teach(operator.setitem, (Blocks, types.Integer, Block), lambda *_: types.void, _store)


def _argument_readers(element: DType) -> dict[str, Callable[..., Any]]:
    """`f64_blocks(word)` takes an argument as an address, and `f64_constant(word)` as a value."""

    def blocks(builder: ir.IRBuilder, kinds: Sequence[Any], word: ir.Value) -> ir.Value:
        return builder.inttoptr(word, _in_memory(element).as_pointer())

    def constant(builder: ir.IRBuilder, kinds: Sequence[Any], word: ir.Value) -> ir.Value:
        bits = builder.trunc(word, ir.IntType(element.bit_width))
        empty, index = vector_type(element)(None), ir.IntType(32)
        first = builder.insert_element(
            empty, builder.bitcast(bits, element_type(element)), index(0)
        )
        return builder.shuffle_vector(first, empty, ir.VectorType(index, WIDTH)(None))

    name, word = dtypes.name(element), [types.Integer]
    return {
        f"{name}_blocks": _teach(lambda _: None, word, lambda _: Blocks(element), blocks),
        f"{name}_constant": _teach(lambda _: None, word, lambda _: Block(element), constant),
    }


ARGUMENT_READERS = {
    name: reader
    for element in dtypes.MACHINE_TYPES
    for name, reader in _argument_readers(element).items()
}


@functools.cache
def intrinsic(primitive: Primitive, arity: int) -> Callable[..., Any]:
    """What kernel source calls for a primitive: its operator, or else a new function."""

    def result(*args: Block) -> Block:
        return args[-1] if primitive.returns is None else Block(primitive.returns)

    def emit(builder: ir.IRBuilder, kinds: Sequence[Block], *args: ir.Value) -> ir.Value:
        lanes = (Lanes(builder, arg, kind.element) for arg, kind in zip(args, kinds, strict=True))
        computed = primitive.body(*lanes)
        assert computed.type == result(*kinds).element, primitive.name
        return computed.value

    callee = primitive.body if primitive.symbol else lambda *args: None
    return _teach(callee, [Block] * arity, result, emit)
