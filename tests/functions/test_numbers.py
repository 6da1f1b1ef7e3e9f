"""Arithmetic on many values, against Python's."""

import decimal
import itertools
import math
import operator
import random

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import exactly
from tests.functions import oracle
from turbine import functions as fn
from turbine.dtypes import resolve

a, b = fn.col("a"), fn.col("b")


def label(value):
    return repr(value) if isinstance(value, fn.Expr) else ""


def edges(dtype):
    low, high = oracle.limits(dtype)
    powers = [
        sign * 2**n + step
        for n in (0, 3, 7, 15, 31, 32, 52, 53, 63)
        for sign in (1, -1)
        for step in (-1, 0, 1)
    ]
    return sorted({v for v in (*powers, low, high, 3, 10, 250, 3037000500) if low <= v <= high})


def check_each_row(expr, function, dtype, pairs):
    """The rows that fit all at once, and a seeded sample of those that do not one by one."""
    program = turbine.compile(expr)

    def run(rows):
        return program(
            {
                name: pa.array([row[n] for row in rows], resolve(dtype))
                for n, name in enumerate("ab")
            }
        )

    rows = [(*pair, oracle.promoted(function, dtype)(*pair)) for pair in pairs]
    good = [row for row in rows if row[2] is not oracle.FAILED]
    assert exactly(run(good)) == exactly(row[2] for row in good)
    bad = [row for row in rows if row[2] is oracle.FAILED]
    for pair in random.Random(0).sample(bad, min(len(bad), 200)):
        with pytest.raises(turbine.ComputeError):
            run([pair])


def power(x, y):
    return oracle.FAILED if y < 0 or (y > 64 and abs(x) > 1) else x**y


def round_away(x, digits):
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP, prec=400):
        return round(decimal.Decimal(x), digits)


INTEGER_OPERATIONS = [
    (a + b, operator.add),
    (a - b, operator.sub),
    (a * b, operator.mul),
    (a // b, oracle.floor_divide),
    (a % b, oracle.modulo),
    (fn.remainder(a, b), oracle.remainder),
    (a**b, power),
    (fn.round(a, -2), lambda x, _: round(x, -2)),
    (fn.round(a, -19), lambda x, _: round(x, -19)),
    (fn.round(a, -1, ties="away"), lambda x, _: int(round_away(x, -1))),
]


@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "i64", "u64"])
@pytest.mark.parametrize(("expr", "function"), INTEGER_OPERATIONS, ids=label)
def test_integers_at_their_edges(expr, function, dtype):
    check_each_row(expr, function, dtype, list(itertools.product(edges(dtype), repeat=2)))


def floats(seed, count=4000):
    draw = random.Random(seed)
    kinds = [
        lambda: draw.uniform(-100, 100),
        lambda: draw.randint(-10_000, 10_000) / 1000,
        lambda: draw.choice([1, -1]) * 10 ** draw.uniform(-320, 308),
        lambda: draw.choice([0.0, -0.0, 0.1, 1.0, 5e-324, math.inf, -math.inf, math.nan, 2.0**53]),
    ]
    # In runs, because a block of ordinary values takes another path than a mixed one.
    return [kinds[n * 3 // count]() for n in range(count)] + [
        draw.choice(kinds)() for _ in range(count)
    ]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize(
    ("expr", "function"),
    [(a // b, oracle.floor_divide), (a % b, oracle.modulo), (fn.remainder(a, b), oracle.remainder)],
    ids=label,
)
def test_float_division_is_pythons(expr, function, dtype):
    pairs = [
        (oracle.fit(x, dtype), oracle.fit(y, dtype))
        for x, y in zip(floats(1), floats(2), strict=True)
    ]
    check_each_row(expr, function, dtype, pairs)


@pytest.mark.parametrize("digits", [-30, -22, -3, -1, 1, 2, 7, 15, 22, 30])
def test_float_rounding_is_pythons(digits):
    values = [*floats(digits), *((n + 0.5) / 10.0**digits for n in range(-500, 500))]
    assert exactly(turbine.evaluate(fn.round(a, digits), a=values)) == exactly(
        round(v, digits) for v in values
    )
    values = [v for v in (*values, *(2.0**49 + n / 8 for n in range(99))) if math.isfinite(v)]
    away = turbine.evaluate(fn.round(a, digits, ties="away"), a=values)
    assert away == [float(round_away(value, digits)) for value in values]


POSITIVE = [*np.linspace(0.3, 3, 3000), *np.geomspace(1e-320, 1e308, 1000), 1 + 2**-52, 1 - 2**-53]


@pytest.mark.parametrize(
    ("expr", "exact", "values"),
    [
        (
            fn.exp(a),
            decimal.Decimal.exp,
            np.r_[np.linspace(-745, 709.7, 3001), np.linspace(-1, 1, 3000)],
        ),
        (
            fn.log(a),
            decimal.Decimal.ln,
            np.r_[np.geomspace(5e-324, 1e308, 3000), np.linspace(0.5, 2, 3002)],
        ),
        (a**3, lambda x: x**3, np.linspace(-1e3, 1e3, 3002)),
        (a**1.7, lambda x: x ** decimal.Decimal.from_float(1.7), np.linspace(0.1, 1e3, 500)),
        (fn.log10(a), decimal.Decimal.log10, POSITIVE),
        (fn.log2(a), lambda x: x.ln() / decimal.Decimal(2).ln(), POSITIVE),
    ],
    ids=["exp", "log", "cube", "pow", "log10", "log2"],
)
def test_within_one_unit_in_the_last_place(expr, exact, values):
    with decimal.localcontext(prec=40):
        for value, result in zip(values, turbine.evaluate(expr, a=values), strict=True):
            error = abs(decimal.Decimal(result) - exact(decimal.Decimal(value)))
            assert error < decimal.Decimal(math.ulp(result)), value


def test_the_logarithm_of_a_power_of_its_base_is_whole():
    tens, twos = range(-307, 309), range(-1074, 1024)
    assert turbine.evaluate(fn.log10(a), a=[float(f"1e{n}") for n in tens]) == list(tens)
    assert turbine.evaluate(fn.log2(a), a=[math.ldexp(1, n) for n in twos]) == list(twos)


@pytest.mark.parametrize("dtype", ["i64", "u64"])
def test_integers_compare_exactly_with_floats(dtype):
    pairs = [
        (x, y) for x in edges(dtype) for y in (*map(float, edges(dtype)), 0.5, -1.5, math.nan, 1e30)
    ]
    columns = {"a": pa.array([x for x, _ in pairs], resolve(dtype)), "b": [y for _, y in pairs]}
    for test in oracle.COMPARISONS:
        assert turbine.evaluate(test(a, b), **columns) == [test(x, y) for x, y in pairs]
        assert turbine.evaluate(test(b, a), **columns) == [test(y, x) for x, y in pairs]


def test_floats_survive_a_trip_through_text():
    values = floats(3)
    assert turbine.evaluate(a.cast("str"), a=values) == list(map(repr, values))
    assert exactly(turbine.evaluate(a.cast("f64"), a=list(map(repr, values)))) == exactly(values)


@pytest.mark.parametrize("dtype", ["i8", "i64", "u64"])
def test_text_to_integer_near_every_limit(dtype):
    limits = (0, 127, 2**63, 2**64, 10**19, 10**20, 9223372036854775800, 18446744073709551610)
    texts = [
        f"{sign}{limit + step}"
        for limit in limits
        for step in range(-12, 12)
        for sign in ("", "-", "00")
    ]
    expected = map(oracle.forgiving(lambda text: oracle.cast(text, dtype), None), texts)
    assert turbine.evaluate(fn.cast_or_null(a, dtype), a=texts) == list(expected)


@pytest.mark.parametrize("dtype", [pa.decimal32(7, 2), pa.decimal128(15, 2), pa.decimal128(30, 2)])
def test_decimals_become_the_nearest_float(dtype):
    values = [decimal.Decimal(n) / 100 for n in range(-3000, 3000)]
    assert turbine.evaluate(a.cast("f64"), a=pa.array(values, dtype)[1:]) == list(
        map(float, values[1:])
    )


@pytest.mark.parametrize("power", [32, 50, 51, 52, 53])
def test_integer_division_is_exact_near_the_limits_of_floats(power):
    divisors = [1, -1, 2, 3, -7, 2**32 + 1, 2**power - 1, 2**63 - 1, -(2**63)]
    for sign in (1, -1):
        pairs = [(sign * (2**power - less), by) for less in range(1, 65) for by in divisors]
        dividends, by = map(list, zip(*pairs, strict=True))
        quotients = turbine.evaluate(fn.col("a") // fn.col("b"), a=dividends, b=by)
        assert quotients == [n // d for n, d in pairs]
        nanoseconds = pa.array([n << 9 for n in dividends], pa.timestamp("ns"))
        seconds = turbine.evaluate(fn.second("a"), a=nanoseconds)
        assert seconds == [(n << 9) // 10**9 % 60 for n in dividends]
