"""Intrinsics on `LANES` items at an address. Those outside a mask count for nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from turbine.native.masks import bits_as_lanes, lanes_from
from turbine.native.nested.columns import LANES
from turbine.native.routines import intrinsic

if TYPE_CHECKING:
    from llvmlite.ir import Type, Value

    from turbine.native.emitter import Emitter

GREATEST = 2**63 - 1
_NAN_BITS = 0x7FF8 << 48


def _load(code: Emitter, at: Value, element: Type) -> Value:
    return code.load_at(at, code.vector(element, LANES))


def _masked(code: Emitter, values: Value, mask: Value, other: float) -> Value:
    chosen = bits_as_lanes(code, code.trunc(mask, code.i8), 64)
    return code.select(chosen, values, values.type([other] * LANES))


def _reduce(code: Emitter, name: str, values: Value, *start: Value) -> Value:
    name = f"llvm.vector.reduce.{name}.{code.mangle(values.type)}"
    return code.call_named(name, values.type.element, *start, values)


@intrinsic
def sum_words(code: Emitter, at: Value, mask: Value) -> Value:
    """Add up integers."""
    return _reduce(code, "add", _masked(code, _load(code, at, code.i64), mask, 0))


@intrinsic
def add_floats(code: Emitter, total: Value, at: Value, mask: Value) -> Value:
    """Add floats, one after another, to a total that is given and returned as its bits."""
    floats = _masked(code, _load(code, at, code.f64), mask, -0.0)
    return code.bitcast(_reduce(code, "fadd", floats, code.bitcast(total, code.f64)), code.i64)


def _ordered(code: Emitter, floats: Value) -> Value:
    """Return integers in the order of some floats, with NaN last."""
    shape = code.vector(code.i64, LANES)
    is_nan = code.fcmp_unordered("uno", floats, floats)
    bits = code.select(is_nan, shape([_NAN_BITS] * LANES), code.bitcast(floats, shape))
    return code.xor(bits, code.lshr(code.ashr(bits, shape([63] * LANES)), shape([1] * LANES)))


@intrinsic
def order_floats(code: Emitter, target: Value, at: Value) -> None:
    """Write integers in the order of some floats. NaN is last, and the two zeros are equal."""
    floats = _load(code, at, code.f64)
    code.store_at(target, _ordered(code, code.fadd(floats, floats.type([0.0] * LANES))))


@intrinsic
def least_word(code: Emitter, at: Value, mask: Value, flip: Value, are_floats: Value) -> Value:
    """Return the least integer, or the least float's place in their order, after xor by `flip`."""
    is_float = code.icmp_signed("!=", are_floats, are_floats.type(0))
    words = code.select(
        is_float, _ordered(code, _load(code, at, code.f64)), _load(code, at, code.i64)
    )
    flipped = code.xor(words, code.splat(flip, LANES))
    return _reduce(code, "smin", _masked(code, flipped, mask, GREATEST))


def _comparison(test: str) -> Callable[..., Any]:
    def emit(code: Emitter, at: Value, word: Value) -> Value:
        lanes = code.icmp_signed(test, _load(code, at, code.i64), code.splat(word, LANES))
        return code.zext(code.bitcast(lanes, code.integer(LANES)), code.i64)

    return intrinsic(emit)


words_equal_to, words_less_than = _comparison("=="), _comparison("<")


def _emit_products(code: Emitter, a: Value, b: Value, mask: Value, width: Value) -> Value:
    x, y = (_as_doubles(code, at, width) for at in (a, b))
    return _pairwise_sum(code, _masked(code, code.fmul(x, y), mask, 0.0))


def _emit_squared_gaps(code: Emitter, a: Value, b: Value, mask: Value, width: Value) -> Value:
    gaps = code.fsub(*(_as_doubles(code, at, width) for at in (a, b)))
    return _pairwise_sum(code, _masked(code, code.fmul(gaps, gaps), mask, 0.0))


def _as_doubles(code: Emitter, at: Value, width: Value) -> Value:
    """Load floats of 4 or 8 bytes. With a constant width, only one of the loads remains."""
    singles = code.fpext(_load(code, at, code.f32), code.vector(code.f64, LANES))
    is_single = code.icmp_signed("==", width, width.type(4))
    return code.select(is_single, singles, _load(code, at, code.f64))


def _pairwise_sum(code: Emitter, values: Value) -> Value:
    """Add up floats in a fixed tree, which is quicker than a chain and the same on every CPU."""
    while (half := values.type.count // 2) > 0:
        values = code.fadd(*(lanes_from(code, values, first, half) for first in (0, half)))
    return code.extract_element(values, code.i32(0))


sum_products = intrinsic(_emit_products, float)
sum_squared_gaps = intrinsic(_emit_squared_gaps, float)
swap_bytes = intrinsic(lambda code, word: code.bswap(word))
divide_unsigned = intrinsic(lambda code, a, b: code.udiv(a, b))
