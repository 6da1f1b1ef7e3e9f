"""64-bit integers against Python's, on each side of the sizes at which a kernel changes its method.

A kernel chooses a method for a whole block, so the rows of a block here have similar sizes.
"""

import itertools
import math
import operator
import random

import pyarrow as pa
import pytest

import turbine
from tests.functions import oracle
from turbine import functions as fn
from turbine.dtypes import resolve
from turbine.native.job import BLOCK_ROWS

a, b = fn.col("a"), fn.col("b")
SIZES = (0, 1, 2, 13, 30, 31, 32, 33, 40, 50, 51, 52, 53, 62, 63, 64)


def near(draw, bits, dtype):
    """Return an integer from -2**bits to just under 2**bits, often at one of those ends."""
    size = draw.choice(
        [2**bits - 1, draw.randrange(2**bits), max(0, 2**bits - draw.randrange(9) - 1)]
    )
    low, high = oracle.limits(dtype)
    return max(low, min(high, draw.choice([size, ~size]) if low else size))


def run(expr, dtype, **columns):
    batch = {name: pa.array(values, resolve(dtype)) for name, values in columns.items()}
    return turbine.compile(expr)(batch).to_pylist()


def divisions(dtype):
    """Yield blocks of dividends and divisors. Most dividends are at or next to a multiple."""
    draw, (low, high) = random.Random(1), oracle.limits(dtype)
    for large, small, _ in itertools.product(SIZES, SIZES, range(2 * BLOCK_ROWS)):
        dividend, divisor = near(draw, large, dtype), near(draw, small, dtype) or 1
        moved = dividend - oracle.remainder(dividend, divisor) + draw.randint(-1, 1)
        if draw.random() < 0.7 and abs(moved) < 2**large and low <= moved <= high:
            dividend = moved
        yield dividend, 1 if (dividend, divisor) == (low, -1) else divisor


@pytest.mark.parametrize("dtype", ["i64", "u64", "i32", "u32"])
@pytest.mark.parametrize(
    ("expr", "function"),
    [
        (a // b, operator.floordiv),
        (a % b, operator.mod),
        (fn.remainder(a, b), oracle.remainder),
        (turbine.parse("a // b"), lambda x, y: (x - oracle.remainder(x, y)) // y),
    ],
    ids=["floor", "modulo", "remainder", "truncated"],
)
def test_division_is_exact(expr, function, dtype):
    dividends, divisors = zip(*divisions(dtype), strict=True)
    assert run(expr, dtype, a=dividends, b=divisors) == list(map(function, dividends, divisors))


@pytest.mark.parametrize("dtype", ["i64", "u64"])
def test_a_product_is_exact_or_fails(dtype):
    draw, (low, high) = random.Random(2), oracle.limits(dtype)
    program, exact = turbine.compile(a * b), []
    for bits, total in itertools.product(range(64), (40, 61, 62, 63, 64, 65)):
        for _ in range(4):
            x, y = near(draw, bits, dtype), near(draw, max(0, total - bits), dtype)
            if low <= x * y <= high:
                exact += [(x, y)] * BLOCK_ROWS
                continue
            with pytest.raises(turbine.ComputeError, match="overflows"):
                program({"a": pa.array([x], resolve(dtype)), "b": pa.array([y], resolve(dtype))})
    left, right = zip(*exact, strict=True)
    assert run(a * b, dtype, a=left, b=right) == [x * y for x, y in exact]


@pytest.mark.parametrize("dtype", ["i64", "u64"])
def test_conversions_to_and_from_floats(dtype):
    draw, (low, high) = random.Random(3), oracle.limits(dtype)
    whole = [near(draw, bits, dtype) for bits in range(65) for _ in range(BLOCK_ROWS)]
    ties = [2**bits + odd * 2 ** (bits - 53) for bits in range(53, 63) for odd in (1, 3)]
    whole += [tie + step for tie in ties for step in (-1, 0, 1)]
    assert run(fn.cast(a, "f64"), dtype, a=whole) == list(map(float, whole))

    floats = [math.nextafter(n + part, to) for n in whole for part in (0, 0.5) for to in (0, 1e30)]
    floats += [float(low), -0.0, -0.9, 2.0**31, 2.0**32, 1.5 * 2**32, 2.0**63, 2.0**64]
    for source in ("f64", "f32"):
        stored = [oracle.fit(each, source) for each in floats]
        expected = [int(each) if low <= int(each) <= high else None for each in stored]
        assert run(fn.cast_or_null(a, dtype), source, a=stored) == expected
