"""`WideLanes`: a block of 128-bit integers, which is how kernels hold decimals.

No CPU has vectors of such integers. So a block is two vectors of 64-bit words, the low and the high
halves, and LLVM drops the work on a half that nothing reads.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from turbine.codegen.lanes import Lanes, Other, vector_type
from turbine.dtypes import BOOL, F64, I64, I128, U64, DType, is_signed
from turbine.native.emitter import Emitter
from turbine.native.masks import lanes_at


def block_type(width: int) -> ir.Type:
    return ir.LiteralStructType([vector_type(I64, width)] * 2)


def _high_product(a: Lanes, b: Lanes) -> Lanes:
    """Return the top half of the 128-bit product of unsigned words, from four 32-bit products."""
    half = 0xFFFF_FFFF
    middle = (a >> 32).times_narrow(b & half) + ((a & half).times_narrow(b & half) >> 32)
    other = (a & half).times_narrow(b >> 32) + (middle & half)
    return (a >> 32).times_narrow(b >> 32) + (middle >> 32) + (other >> 32)


def _is_below(a: Lanes, b: Lanes) -> Lanes:
    return a.bits_as(U64) < b.bits_as(U64)


def _ordering(*, swaps: bool, negates: bool) -> Callable[[WideLanes, Other], Lanes]:
    """Return a comparison, as `a < b` with the operands swapped or the answer negated."""

    def method(self: WideLanes, other: Other) -> Lanes:
        a, b = (self.like(other), self) if swaps else (self, self.like(other))
        is_less = (a.high < b.high) | ((a.high == b.high) & _is_below(a.low, b.low))
        return ~is_less if negates else is_less

    return method


class WideLanes(Lanes):
    """Signed 128-bit integers, with `+ - *`, `abs`, comparisons and `select`. They wrap around."""

    @classmethod
    def of(cls, low: Lanes, high: Lanes | None = None) -> WideLanes:
        """Join two halves, or extend integers of up to 64 bits."""
        if high is None:
            high = low.to(I64) >> 63 if is_signed(low.type) else low.to(I64).like(0)
        code = low.builder
        pair = code.insert_value(block_type(low._width)(None), low.to(I64).value, 0)
        return cls(code, code.insert_value(pair, high.value, 1), I128)

    @classmethod
    def from_memory(cls, code: Emitter, words: ir.Value) -> WideLanes:
        """Read a vector in Arrow's layout, where the two halves of each integer are adjacent."""
        halves = (lanes_at(code, words, range(first, words.type.count, 2)) for first in (0, 1))
        return cls.of(*(Lanes(code, half, I64) for half in halves))

    def in_memory(self) -> ir.Value:
        """Return a vector in Arrow's layout."""
        code, width = self.builder, self._width
        order = [row + half * width for row in range(width) for half in (0, 1)]
        places = code.vector(code.i32, 2 * width)(order)
        return code.shuffle_vector(self.low.value, self.high.value, places)

    @property
    def low(self) -> Lanes:
        return Lanes(self.builder, self.builder.extract_value(self.value, 0), I64)

    @property
    def high(self) -> Lanes:
        return Lanes(self.builder, self.builder.extract_value(self.value, 1), I64)

    @property
    def excess(self) -> Lanes:
        """The multiple of 2**64 to add to the signed low half. It is zero if that half is all."""
        return self.high - (self.low >> 63)

    @property
    def _width(self) -> int:
        return int(self.value.type.elements[0].count)

    def _new(self, value: ir.Value, dtype: DType | None = None) -> WideLanes:
        assert dtype is None
        return WideLanes(self.builder, value, I128)

    def like(self, other: Other) -> WideLanes:
        if isinstance(other, WideLanes):
            return other
        assert isinstance(other, int), f"{other} with 128-bit integers"
        return self.of(self.low.like((other + 2**63) % 2**64 - 2**63), self.low.like(other >> 64))

    def _where(self, mask: Lanes, other: Lanes) -> WideLanes:
        other = self.like(other)
        return self.of(mask.select(self.low, other.low), mask.select(self.high, other.high))

    def __add__(self, other: Other) -> WideLanes:
        b = self.like(other)
        low, high = self.low + b.low, self.high + b.high
        return self.of(low, _is_below(low, b.low).select(high + 1, high))

    def __sub__(self, other: Other) -> WideLanes:
        b = self.like(other)
        high = self.high - b.high
        return self.of(self.low - b.low, _is_below(self.low, b.low).select(high - 1, high))

    def __mul__(self, other: Other) -> WideLanes:
        b = self.like(other)
        carried = _high_product(self.low.bits_as(U64), b.low.bits_as(U64)).bits_as(I64)
        return self.of(self.low * b.low, carried + self.low * b.high + self.high * b.low)

    def __eq__(self, other: Other) -> Lanes:  # type: ignore[override]
        b = self.like(other)
        return ((self.low ^ b.low) | (self.high ^ b.high)) == 0

    def __ne__(self, other: Other) -> Lanes:  # type: ignore[override]
        return ~(self == other)

    __lt__: Any = _ordering(swaps=False, negates=False)
    __gt__: Any = _ordering(swaps=True, negates=False)
    __ge__: Any = _ordering(swaps=False, negates=True)
    __le__: Any = _ordering(swaps=True, negates=True)

    def to(self, dtype: DType) -> Lanes:
        """Convert by value. Integers wrap, and a float may be off in its last place."""
        if dtype == I128:
            return self
        if dtype == F64:
            return self.excess.to(F64) * 2.0**64 + self.low.to(F64)
        return self != 0 if dtype == BOOL else self.low.to(dtype)

    def all_fit(self, bits: int, *others: Lanes) -> Lanes:
        values, bias = [self, *map(self.like, others)], 1 << (bits - 1)
        spills = [each.excess for each in values]
        if bits < 64:
            spills += ((each.low + bias) >> bits for each in values)
        return functools.reduce(operator.or_, spills)._folded().union() == 0
