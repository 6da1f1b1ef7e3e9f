"""Trigonometric and hyperbolic functions, and those of bits and factors."""

import math

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case, i, j, n, unary_case, x, y, z
from turbine import functions as fn

samples.GENERATORS |= {
    "ratio": lambda draw, rows: pa.array(draw.uniform(-1, 1, rows)),
    "above_one": lambda draw, rows: pa.array(draw.uniform(1, 100, rows)),
    "few": lambda draw, rows: pa.array(draw.integers(0, 21, rows)),
}
few = fn.col("few")
TO_DEGREES, TO_RADIANS = pa.scalar(180 / math.pi), pa.scalar(math.pi / 180)


def _inverse_case(name: str, column: str) -> Case:
    return unary_case(f"a{name}", column)._replace(
        polars=lambda c: getattr(getattr(c, column), f"arc{name}")()
    )


def _duckdb_case(name: str, *columns: str) -> Case:
    """Return the case of a function that neither Polars nor pyarrow has."""
    return Case(name, getattr(fn, name)(*columns), f"{name}({', '.join(columns)})", None)


CASES = [
    *(unary_case(name, "z") for name in ("sin", "cos", "tan")),
    *(unary_case(name, "ratio") for name in ("sinh", "cosh", "tanh")),
    *(_inverse_case(name, "ratio") for name in ("sin", "cos", "tanh")),
    *(_inverse_case(name, "z") for name in ("tan", "sinh")),
    _inverse_case("cosh", "above_one"),
    *(unary_case(name, "z")._replace(arrow=None) for name in ("cot", "cbrt")),
    unary_case("degrees", "z")._replace(arrow=lambda c: pc.multiply(c.z, TO_DEGREES)),
    unary_case("radians", "z")._replace(arrow=lambda c: pc.multiply(c.z, TO_RADIANS)),
    unary_case("trunc", "z")._replace(polars=lambda c: c.z.truncate()),
    Case(
        "atan2",
        fn.atan2(z, x),
        "atan2(z, x)",
        lambda c: pl.arctan2("z", "x"),
        lambda c: pc.atan2(c.z, c.x),
    ),
    Case("and_", i & j, "i & j", lambda c: c.i & c.j, lambda c: pc.bit_wise_and(c.i, c.j), "bits"),
    Case("or_", i | j, "i | j", lambda c: c.i | c.j, lambda c: pc.bit_wise_or(c.i, c.j), "bits"),
    Case("not_", ~n, "~n", lambda c: ~c.n, lambda c: pc.bit_wise_not(c.n), "bits"),
    Case("xor", i ^ j, "xor(i, j)", lambda c: c.i ^ c.j, lambda c: pc.bit_wise_xor(c.i, c.j)),
    Case("shift_left", i << few, "i << few", None, lambda c: pc.shift_left(c.i, c.few)),
    Case("shift_right", n >> few, "n >> few", None, lambda c: pc.shift_right(c.n, c.few)),
    Case("bit_count", fn.bit_count(n), "bit_count(n)", lambda c: c.n.bitwise_count_ones()),
    Case("nextafter", fn.nextafter(x, y), "nextafter(x, y)", None),
    _duckdb_case("signbit", "z"),
    _duckdb_case("gcd", "i", "j"),
    _duckdb_case("lcm", "i", "j"),
    _duckdb_case("factorial", "few")._replace(sql="factorial(few::INT)"),
    _duckdb_case("gamma", "x"),
    _duckdb_case("lgamma", "x"),
]
