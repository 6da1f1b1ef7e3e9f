"""Writing LLVM instructions. Only the compiler imports this module, as it imports llvmlite."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    """Emit a call of an LLVM intrinsic or of a function in the C library."""
    function = builder.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        function = ir.Function(builder.module, signature, name)
    return builder.call(function, args)


def prefetch(builder: ir.IRBuilder, pointer: ir.Value, distance: int = 0) -> None:
    """Emit a hint that the bytes some way past a pointer will be read. They need not exist."""
    number = ir.IntType(32)
    place = builder.gep(builder.bitcast(pointer, ir.IntType(8).as_pointer()), [number(distance)])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *map(number, (0, 3, 1)))


def mangle(type_: ir.Type) -> str:
    """Return a type as it appears in the name of an overloaded LLVM intrinsic."""
    if isinstance(type_, ir.VectorType):
        return f"v{type_.count}{mangle(type_.element)}"
    return str(type_.intrinsic_name)


def splat(builder: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    """Return a vector that has a value in each of its lanes."""
    empty, index = ir.VectorType(value.type, count)(None), ir.IntType(32)
    first = builder.insert_element(empty, value, index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, count)(None))


class Emitter:
    """The builder that an intrinsic emits code with: llvmlite's `IRBuilder`, plus LLVM's types.

    An intrinsic reaches LLVM through this alone, so its module need not import llvmlite.
    """

    i1, i8, i16, i32, i64, i128 = map(ir.IntType, (1, 8, 16, 32, 64, 128))
    f32, f64 = ir.FloatType(), ir.DoubleType()
    void, pointer = ir.VoidType(), ir.IntType(8).as_pointer()
    integer, vector, undefined = ir.IntType, ir.VectorType, ir.Undefined
    mangle = staticmethod(mangle)

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self._context, self.builder = context, builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def target_has(self, feature: str) -> bool:
        """Return whether the CPU being compiled for has a feature, by LLVM's name for it."""
        return feature in self._context.cpu.features

    def pointer_to(self, type_: ir.Type, address: ir.Value) -> ir.Value:
        return self.builder.inttoptr(address, type_.as_pointer())

    def load_at(self, address: ir.Value, type_: ir.Type, align: int = 1) -> ir.Value:
        return self.builder.load(self.pointer_to(type_, address), align=align)

    def store_at(self, address: ir.Value, value: ir.Value, align: int = 1) -> ir.Value:
        return self.builder.store(value, self.pointer_to(value.type, address), align=align)

    def reserve(self, size: int) -> ir.Value:
        """Return the address of stack space that every run of this instruction shares."""
        with self.builder.goto_entry_block():
            space = self.builder.alloca(ir.ArrayType(self.i8, size))
            space.align = 64
        return self.builder.ptrtoint(space, self.i64)

    def constant_table(self, type_: ir.Type, values: Sequence[int]) -> ir.Value:
        """Return a pointer to the first of some constants, which are stored with the code."""
        module, contents = self.builder.module, ir.ArrayType(type_, len(values))(list(values))
        table = ir.GlobalVariable(module, contents.type, module.get_unique_name("table"))
        table.initializer, table.global_constant, table.align = contents, True, 64
        table.linkage, table.unnamed_addr = "private", True
        return table.bitcast(type_.as_pointer())

    def call_named(self, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
        return call(self.builder, name, returns, *args)

    def call_at(self, address: ir.Value, returns: ir.Type, *args: ir.Value) -> ir.Value:
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        return self.builder.call(self.pointer_to(signature, address), args)

    def splat(self, value: ir.Value, count: int) -> ir.Value:
        return splat(self.builder, value, count)

    def prefetch(self, address: ir.Value) -> None:
        prefetch(self.builder, self.pointer_to(self.i8, address))
