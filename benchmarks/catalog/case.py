"""`Case`, and the columns, constants and kinds of case that several families use."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turbine import functions as fn


class Case(NamedTuple):
    """One function or aggregate, as Turbine has it and as each peer that has it does."""

    function: str  # its name in `turbine.functions` or `turbine.aggregates`
    expr: Any
    sql: str | None  # for DuckDB
    polars: Callable[[Any], Any] | None  # takes `pl.col`, or a namespace of Series
    # For a function, this takes a namespace of arrays. For an aggregate, it is pyarrow's tuple.
    arrow: Any = None
    detail: str = ""  # tells apart the cases of one function
    tolerance: float = 1e-9
    # Where no peer has the function, this computes it for one value in plain Python.
    python: Callable[[Any], Any] | None = None

    @property
    def name(self) -> str:
        return f"{self.function}, {self.detail}" if self.detail else self.function

    @property
    def columns(self) -> list[str]:
        return sorted(set(re.findall(r'col\("(\w+)"\)', repr(self.expr))))


# `samples.py` generates a column for each of these names.
x, y, z, i, j, n, p, q, s, t = map(fn.col, "xyzijnpqst")
ZERO, ONE, TEN, NINETY, NULL = map(pa.scalar, (0.0, 1.0, 10.0, 90.0, None))
WORD, SPACE, MINUTE = pa.scalar("Safari 4242"), pa.scalar(" "), pa.scalar(60_000, pa.duration("ms"))
FEW_NUMBERS, MANY_NUMBERS = [7, 200, 404], list(range(0, 1000, 10))
FEW_TEXTS, MANY_TEXTS = ["Safari 4242", "news 77", "of 1"], [f"Safari {k}" for k in range(200)]
ISO = "%Y-%m-%d %H:%M:%S"


def is_in_case(column: str, members: list[Any], detail: str) -> Case:
    listed, array = ", ".join(map(repr, members)), pa.array(members)
    return Case(
        "is_in",
        fn.is_in(column, members),
        f"{column} IN ({listed})",
        lambda c: getattr(c, column).is_in(members),
        lambda c: _keeping_nulls(pc.is_in(getattr(c, column), array), getattr(c, column)),
        detail,
    )


def _keeping_nulls(result: pa.Array, values: pa.Array) -> pa.Array:
    """Make the result null wherever the input is, as SQL does and `pc.is_in` does not."""
    return pc.if_else(values.is_valid(), result, NULL) if values.null_count else result


def operator_case(name: str, symbol: str, method: str, a: str, b: str, detail: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(fn.col(a), fn.col(b)),
        f"{a} {symbol} {b}",
        lambda c: getattr(getattr(c, a), f"__{method}__")(getattr(c, b)),
        hasattr(pc, name) and (lambda c: pc.call_function(name, [getattr(c, a), getattr(c, b)])),
        detail,
    )


def unary_case(name: str, column: str, sql: str = "", arrow: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(column),
        f"{sql or name}({column})",
        lambda c: getattr(getattr(c, column), name)(),
        lambda c: pc.call_function(arrow or name, [getattr(c, column)]),
    )


def cast_case(column: str, dtype: str, sql: str, polars: Any, arrow: Any, detail: str) -> Case:
    return Case(
        "cast",
        fn.cast(column, dtype),
        f"{column}::{sql}",
        lambda c: getattr(c, column).cast(polars),
        arrow and (lambda c: getattr(c, column).cast(arrow)),
        detail,
    )


COMPARISONS = [
    ("equal", "=", "eq"), ("not_equal", "!=", "ne"), ("less", "<", "lt"),
    ("less_equal", "<=", "le"), ("greater", ">", "gt"), ("greater_equal", ">=", "ge"),
]  # fmt: skip
