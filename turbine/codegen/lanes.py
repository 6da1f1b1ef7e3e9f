"""`Lanes`: a block of rows as one LLVM vector, with Python's operators.

The body of a primitive runs once, on `Lanes`, while Numba lowers a kernel, and each operator emits
an instruction. Types never change unasked and integers wrap around, which is not so of Numba's
own arithmetic. LLVM fits the vectors to whatever registers the CPU has.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from turbine import dtypes
from turbine.dtypes import BOOL, F32, F64, I32, I64, I128, U32, U64, DType, is_float, is_signed
from turbine.native.emitter import Emitter, call, mangle
from turbine.native.job import BLOCK_ROWS
from turbine.native.linker import ROUTINE_PREFIX
from turbine.native.masks import joined, lanes_from
from turbine.native.routines import Routine

Other: TypeAlias = "Lanes | float"


def element_type(dtype: DType) -> ir.Type:
    if is_float(dtype):
        return ir.FloatType() if dtype == F32 else ir.DoubleType()
    return ir.IntType(dtype.bit_width)


def vector_type(dtype: DType, width: int = BLOCK_ROWS) -> ir.VectorType:
    return ir.VectorType(element_type(dtype), width)


def _bits_of(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def _forbid_unrolling(back_edge: ir.Instruction) -> None:
    """Keep LLVM from copying a loop's slow body for each lane, which only costs compile time."""
    module = back_edge.module
    hints = ir.MDValue(module, [], name=str(len(module.metadata)))
    hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])
    back_edge.set_metadata("llvm.loop", hints)


def _arithmetic(signed: str, unsigned: str, floating: str = "") -> Callable[[Lanes, Other], Lanes]:
    """Return an operator method, given the builder's method for each kind of number."""

    def method(self: Lanes, other: Other) -> Lanes:
        name = floating if is_float(self.type) else signed if is_signed(self.type) else unsigned
        return self._new(getattr(self.builder, name)(self.value, self.like(other).value))

    return method


def _comparison(symbol: str) -> Callable[[Lanes, Other], Lanes]:
    def method(self: Lanes, other: Other) -> Lanes:
        builder = self.builder
        if is_float(self.type):  # NaN differs from everything, and passes no other test
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if is_signed(self.type) else builder.icmp_unsigned
        return self._new(compare(symbol, self.value, self.like(other).value), BOOL)

    return method


class Lanes:
    """An LLVM vector of one machine type, with a lane for each row. Scalar code has one lane."""

    def __init__(self, builder: Emitter, value: ir.Value, dtype: DType) -> None:
        self.builder = builder
        self.value = value
        self.type = dtype

    def _new(self, value: ir.Value, dtype: DType | None = None) -> Lanes:
        return Lanes(self.builder, value, self.type if dtype is None else dtype)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.value.type, ir.VectorType)

    @property
    def _width(self) -> int:
        return int(self.value.type.count) if self.is_vector else 1

    @property
    def has_fma(self) -> bool:
        """Whether `fma` is one instruction on the target CPU, and not a call of the C library."""
        return self.builder.target_has("fma") or self.builder.target_has("neon")

    @property
    def _lacks_wide_conversions(self) -> bool:
        """Whether the CPU would convert between floats and 64-bit integers one lane at a time."""
        has = self.builder.target_has
        return self.is_vector and not (has("avx512dq") or has("neon"))

    def _shaped(self, dtype: DType) -> ir.Type:
        """Return the LLVM type with as many lanes as this value has, each of type `dtype`."""
        return vector_type(dtype, self._width) if self.is_vector else element_type(dtype)

    def like(self, other: Other) -> Lanes:
        """Return a Python number as a constant of this type. `Lanes` are returned unchanged."""
        if isinstance(other, Lanes):
            assert other.type == self.type, f"{other.type} with {self.type}"
            return other
        element = element_type(self.type)(float(other) if is_float(self.type) else int(other))
        shape = self.value.type
        return self._new(
            shape([element] * self._width) if isinstance(shape, ir.VectorType) else element
        )

    __add__ = __radd__ = _arithmetic("add", "add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "mul", "fmul")
    __sub__ = _arithmetic("sub", "sub", "fsub")
    __truediv__ = _arithmetic("", "", "fdiv")
    # These two truncate as the machine does, and trap on a zero divisor and on MIN / -1.
    __floordiv__ = _arithmetic("sdiv", "udiv")
    __mod__ = _arithmetic("srem", "urem", "frem")
    __and__ = _arithmetic("and_", "and_")
    __or__ = _arithmetic("or_", "or_")
    __xor__ = _arithmetic("xor", "xor")
    __lshift__ = _arithmetic("shl", "shl")
    __rshift__ = _arithmetic("ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __rsub__(self, other: float) -> Lanes:
        return self.like(other) - self

    def __neg__(self) -> Lanes:
        return self._new(self.builder.fneg(self.value)) if is_float(self.type) else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ (True if self.type == BOOL else -1)

    def __abs__(self) -> Lanes:
        return self.math("fabs") if is_float(self.type) else (self < 0).select(-self, self)

    def select(self, yes: Other, no: Other) -> Lanes:
        """Return `yes` in the lanes where this mask is set, and `no` in the others."""
        model = yes if isinstance(yes, Lanes) else no
        assert isinstance(model, Lanes)
        return model.like(yes)._where(self, model.like(no))

    def _where(self, mask: Lanes, other: Lanes) -> Lanes:
        return self._new(self.builder.select(mask.value, self.value, other.value))

    def math(self, name: str, *others: Other) -> Lanes:
        """Apply one of LLVM's floating-point intrinsics, such as "sqrt" or "fma".

        A name that LLVM lacks fails when the kernel is linked. Use `libm` for such a function.
        """
        args = [self.value, *(self.like(other).value for other in others)]
        shape = self.value.type
        return self._new(call(self.builder, f"llvm.{name}.{mangle(shape)}", shape, *args))

    def libm(self, name: str, *others: Lanes) -> Lanes:
        """Call a function of the C library on each lane in turn."""
        if self.is_vector:
            return self.each(lambda first, *rest: first.libm(name, *rest), *others)
        args = (arg.value for arg in (self, *others))
        return self._new(call(self.builder, name, self.value.type, *args))

    def fma(self, factor: Other, addend: Other) -> Lanes:
        """Return `self * factor + addend`, rounded once."""
        return self.math("fma", factor, addend)

    def to(self, dtype: DType) -> Lanes:
        """Convert by value. Integers wrap; a float out of range gives zero."""
        if dtype == I128:
            return self.with_high(None)
        source, builder, target = self.type, self.builder, self._shaped(dtype)
        if dtype == source:
            return self
        if dtype == BOOL:
            return self != 0
        if is_float(source) and is_float(dtype):
            convert = builder.fpext if dtype == F64 else builder.fptrunc
        elif is_float(source):
            # Out of range, LLVM's result is poison, which would spread to whatever reads it.
            low, high = dtypes.bounds(dtype)
            safe = ((self >= low) & (self < high + 1)).select(self, 0)
            return safe.to_fitting(dtype)
        elif (source, dtype) == (I64, F64) and self._lacks_wide_conversions:
            upper, lower = self.halves_as_floats()
            return upper + lower
        elif is_float(dtype):
            convert = builder.sitofp if is_signed(source) else builder.uitofp
        elif dtype.bit_width < source.bit_width:
            convert = builder.trunc
        else:
            convert = builder.sext if is_signed(source) else builder.zext
        return self._new(convert(self.value, target), dtype)

    def with_high(self, high: Lanes | None) -> Lanes:
        """Return the 128-bit integers that have these low halves. None extends their values."""
        from turbine.codegen.wide_lanes import WideLanes

        return WideLanes.of(self, high)

    def to_fitting(self, dtype: DType) -> Lanes:
        """Truncate floats that are known to fit an integer type."""
        if dtype.bit_width == 64 and self._lacks_wide_conversions:
            return self.to(F64).math("trunc").to_wrapped(dtype)
        convert = self.builder.fptosi if is_signed(dtype) else self.builder.fptoui
        return self._new(convert(self.value, self._shaped(dtype)), dtype)

    # The next two convert by moving bits. In a float near 2**52 the last bit is worth 1, and in one
    # near 2**84 it is worth 2**32.

    def halves_as_floats(self) -> tuple[Lanes, Lanes]:
        """Split 64-bit integers into two exact floats: a multiple of 2**32, and the rest."""
        bias = 1 << 63 if is_signed(self.type) else 0
        word = self.bits_as(U64)
        high = ((word >> 32) ^ (_bits_of(2**84) | (bias >> 32))).bits_as(F64) - (2**84 + bias)
        return high, ((word & 0xFFFF_FFFF) | _bits_of(2**52)).bits_as(F64) - 2**52

    def to_wrapped(self, dtype: DType) -> Lanes:
        """Convert whole f64s of up to 82 bits to a 64-bit integer type, wrapping around."""
        high = self + 1.5 * 2**84
        low = self - (high - 1.5 * 2**84) + 1.5 * 2**52
        return (high.bits_as(dtype) << 32) + low.bits_as(dtype) - _bits_of(1.5 * 2**52)

    def bits_as(self, dtype: DType) -> Lanes:
        """Reinterpret the bits of each lane as another type of the same width."""
        return self._new(self.builder.bitcast(self.value, self._shaped(dtype)), dtype)

    def union(self) -> Lanes:
        """Return the bitwise or of all the lanes, as a scalar."""
        if not self.is_vector:
            return self
        name = f"llvm.vector.reduce.or.{mangle(self.value.type)}"
        return self._new(call(self.builder, name, element_type(self.type), self.value))

    def bit_length(self) -> Lanes:
        """Return the number of bits up to and including the highest that is set."""
        shape = self.value.type
        name, zero_is_poison = f"llvm.ctlz.{mangle(shape)}", self.builder.i1(0)
        zeros = self._new(call(self.builder, name, shape, self.value, zero_is_poison))
        return zeros.like(self.type.bit_width) - zeros

    def trailing_zeros(self) -> Lanes:
        """Return the number of bits below the lowest that is set, which for zero is all of them."""
        shape = self.value.type
        name, zero_is_poison = f"llvm.cttz.{mangle(shape)}", self.builder.i1(0)
        return self._new(call(self.builder, name, shape, self.value, zero_is_poison))

    def all_fit(self, bits: int, *others: Lanes) -> Lanes:
        """Return one boolean: whether these integers and the others all fit in so many bits.

        For a signed type that includes the sign. This is quicker than a mask of the lanes that fit.
        """
        bias = 1 << (bits - 1) if is_signed(self.type) else 0
        biased = (self + bias)._folded()
        for other in others:
            biased |= (other + bias)._folded()
        return (biased & -(1 << bits)).union() == 0

    def _folded(self) -> Lanes:
        """Combine the lanes with a bitwise or until four are left, which AVX2 tests at once."""
        if self._width <= 4:
            return self
        half = self._width // 2
        low, high = (self._new(lanes_from(self.builder, self.value, at, half)) for at in (0, half))
        return (low | high)._folded()

    def times_narrow(self, other: Other) -> Lanes:
        """Multiply 64-bit integers that fit in 32 bits, which takes one instruction."""
        code = self.builder
        half, name = (I32, "smull") if is_signed(self.type) else (U32, "umull")
        factors = self.to(half), self.like(other).to(half)
        if not (self.is_vector and code.target_has("neon")):
            return factors[0].to(self.type) * factors[1].to(self.type)
        # Left to itself, LLVM narrows each factor for NEON with two shifts.
        name, shape = f"llvm.aarch64.neon.{name}.v2i64", vector_type(self.type, 2)
        parts = [
            call(code, name, shape, *(lanes_from(code, each.value, first, 2) for each in factors))
            for first in range(0, self._width, 2)
        ]
        return self._new(joined(code, parts))

    def if_all(self, quick: Callable[[], Lanes], general: Callable[[], Lanes]) -> Lanes:
        """Return `quick()` if this mask is set in every lane, and `general()` if it is not."""
        builder = self.builder
        word = builder.bitcast(self.value, ir.IntType(self._width))
        arrivals = []
        with builder.if_else(builder.icmp_signed("==", word, word.type(-1)), likely=True) as arms:
            for arm, compute in zip(arms, (quick, general), strict=True):
                with arm:
                    result = compute()
                    arrivals.append((result.value, builder.block))
        merged = builder.phi(result.value.type)
        for value, block in arrivals:
            merged.add_incoming(value, block)
        return result._new(merged)

    def until_zero(self, step: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]], rest: Lanes) -> Lanes:
        """Repeat `self, rest = step(self, rest)` until `rest` is zero in every lane."""
        builder, before = self.builder, self.builder.block
        loop, after = builder.append_basic_block("step"), builder.append_basic_block("steps.done")
        builder.branch(loop)
        builder.position_at_end(loop)
        variables = [first._new(builder.phi(first.value.type)) for first in (self, rest)]
        results = step(*variables)
        for variable, first, following in zip(variables, (self, rest), results, strict=True):
            variable.value.add_incoming(first.value, before)
            variable.value.add_incoming(following.value, builder.block)
        builder.cbranch((results[1]._folded().union() != 0).value, loop, after)
        builder.position_at_end(after)
        return results[0]

    def through(self, routine: Routine[[Any, int], None], *others: Lanes) -> list[Lanes]:
        """Call `routine(words, count)` on these i64s and the others, and return what it leaves.

        They lie one after another in `words`. This keeps a slow route out of the kernel's code.
        """
        code, columns, size = self.builder, (self, *others), 8 * self._width
        start = code.reserve(size * len(columns))
        places = [code.add(start, code.i64(size * number)) for number in range(len(columns))]
        for place, column in zip(places, columns, strict=True):
            code.store_at(place, column.value)
        words, count = code.pointer_to(code.i64, start), code.i64(self._width)
        call(code, ROUTINE_PREFIX + routine.name, code.void, words, count)
        return [self._new(code.load_at(place, self.value.type)) for place in places]

    def each(self, body: Callable[..., Lanes], *others: Lanes) -> Lanes:
        """Apply `body` to one lane at a time, for work that has no vector instruction.

        The result has the type of this vector.
        """
        if not self.is_vector:
            return body(self, *others)
        builder, index_type = self.builder, ir.IntType(32)
        args = (self, *others)
        with builder.goto_entry_block():
            slots = [builder.alloca(arg.value.type) for arg in args]
        for arg, slot in zip(args, slots, strict=True):
            builder.store(arg.value, slot)
        before = builder.block
        loop, after = builder.append_basic_block("lane"), builder.append_basic_block("lanes.done")
        builder.branch(loop)
        builder.position_at_end(loop)
        lane = builder.phi(index_type)
        places = [
            builder.gep(builder.bitcast(slot, element_type(arg.type).as_pointer()), [lane])
            for arg, slot in zip(args, slots, strict=True)
        ]
        values = [arg._new(builder.load(place)) for arg, place in zip(args, places, strict=True)]
        builder.store(body(*values).value, places[0])
        following = builder.add(lane, index_type(1))
        lane.add_incoming(index_type(0), before)
        lane.add_incoming(following, builder.block)
        has_more = builder.icmp_signed("<", following, index_type(self._width))
        _forbid_unrolling(builder.cbranch(has_more, loop, after))
        builder.position_at_end(after)
        return self._new(builder.load(slots[0]))
