"""Expressions of decimals: money of 15 digits, and amounts that need more than 64 bits."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case, cast_case, operator_case
from turbine import aggregates as agg
from turbine import functions as fn

MONEY, TOTAL, TOKENS = pa.decimal128(15, 2), pa.decimal128(38, 2), pa.decimal128(38, 18)


def _decimals(dtype: pa.DataType, low: int, high: int, unit: int = 1) -> Callable[..., pa.Array]:
    """Return a generator of decimals whose unscaled values are some multiples of `unit`."""

    def generate(draw: np.random.Generator, rows: int) -> pa.Array:
        counts = pa.array(draw.integers(low, high, rows)).cast(pa.decimal128(19, 0))
        scaled = pc.multiply(counts, pa.scalar(unit, pa.decimal128(18, 0)))
        return scaled.view(dtype)

    return generate


samples.GENERATORS |= {
    **dict.fromkeys(("price", "cost"), _decimals(MONEY, 1, 10**7)),
    "rate": _decimals(MONEY, 0, 11),
    "total": _decimals(TOTAL, -(10**9), 10**9),
    **dict.fromkeys(("tokens", "fee"), _decimals(TOKENS, 1, 10**15, 1_000_000_007)),
}
price, cost, rate, total, tokens = map(fn.col, ("price", "cost", "rate", "total", "tokens"))
ONE, LIMIT, ZERO = (pa.scalar(Decimal(n)) for n in ("1", "499.99", "0.00"))
PRICES = [Decimal("9.99"), Decimal("19.99"), Decimal("49.50")]
EXACT = pl.Decimal(38, 4)  # Polars rounds a product to the greater scale of its factors


def _rounding(column: str, digits: int, detail: str) -> Case:
    return Case(
        "round",
        fn.round(column, digits, ties="away"),
        f"round({column}, {digits})",
        lambda c: getattr(c, column).round(digits, "half_away_from_zero"),
        lambda c: pc.round(getattr(c, column), digits, "half_towards_infinity"),
        detail,
    )


CASES = [
    operator_case("add", "+", "add", "price", "cost", "decimals"),
    operator_case("subtract", "-", "sub", "tokens", "fee", "large decimals")._replace(arrow=None),
    operator_case("multiply", "*", "mul", "price", "i", "a decimal and an integer"),
    Case(
        "multiply",
        price * (1 - rate),
        "price * (1 - rate)",
        lambda c: c.price.cast(EXACT) * (1 - c.rate),
        lambda c: pc.multiply(c.price, pc.subtract(ONE, c.rate)),
        "decimals",
    ),
    Case(
        "multiply",
        total * rate,
        "total * rate",
        lambda c: c.total.cast(EXACT) * c.rate,
        detail="wide decimals",
    ),
    Case(
        "divide",
        price / cost,
        "price / cost",
        lambda c: c.price.cast(pl.Float64) / c.cost.cast(pl.Float64),
        lambda c: pc.divide(c.price.cast("f8"), c.cost.cast("f8")),
        "decimals",
    ),
    Case("remainder", fn.remainder(price, cost), "price % cost", None, detail="decimals"),
    operator_case("less", "<", "lt", "price", "cost", "decimals"),
    operator_case("less", "<", "lt", "price", "tokens", "decimals of two scales"),
    Case(
        "greater",
        price > LIMIT.as_py(),
        "price > 499.99",
        lambda c: c.price > LIMIT.as_py(),
        lambda c: pc.greater(c.price, LIMIT),
        "a decimal constant",
    ),
    Case(
        "is_in",
        fn.is_in(price, PRICES),
        "price IN (9.99, 19.99, 49.50)",
        lambda c: c.price.is_in(PRICES),
        detail="decimals",
    ),
    Case(
        "when",
        fn.when(price > cost).then(price - cost).otherwise(0),
        "if(price > cost, price - cost, 0)",
        lambda c: pl.when(c.price > c.cost).then(c.price - c.cost).otherwise(0),
        lambda c: pc.case_when(
            pc.make_struct(pc.greater(c.price, c.cost)), pc.subtract(c.price, c.cost), ZERO
        ),
        "decimals",
    ),
    Case("abs", abs(total), "abs(total)", lambda c: c.total.abs(), None, "decimals"),
    _rounding("price", 1, "decimals"),
    _rounding("tokens", 2, "large decimals"),
    Case("floor", fn.floor(price), "floor(price)", lambda c: c.price.floor(), None, "decimals"),
    cast_case("price", "f64", "DOUBLE", pl.Float64, "f8", "decimal to float"),
    cast_case("tokens", "f64", "DOUBLE", pl.Float64, "f8", "large decimal to float"),
    cast_case("price", "str", "TEXT", pl.String, "str", "decimal to text"),
    *(
        cast_case(column, "decimal(15,2)", "DECIMAL(15,2)", pl.Decimal(15, 2), MONEY, detail)
        for column, detail in [("decimals", "text to decimal"), ("x", "float to decimal")]
    ),
    Case(
        "Sum", agg.Sum(price), "sum(price)", lambda c: c.price.sum(), ("price", "sum"), "decimals"
    ),
    Case(
        "Max",
        agg.Max(tokens),
        "max(tokens)",
        lambda c: c.tokens.max(),
        ("tokens", "max"),
        "large decimals",
    ),
]
