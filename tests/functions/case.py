"""`Case`, which says what a function returns, and short ways to write one."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from turbine import functions as fn
from turbine.dtypes import resolve

MIN, MAX = -(2**63), 2**63 - 1
a, b, c = map(fn.col, "abc")
T, F, N = True, False, None
TRUTHS = {"a": [T, T, T, F, F, F, N, N, N], "b": [T, F, N] * 3}


@dataclass
class Fails:
    """Stands in place of a result, for a row that must raise an error with these words."""

    words: str


OVERFLOW, ZERO, UNFIT = Fails("overflows"), Fails("division by zero"), Fails("cast_or_null")
TOO_FAR = Fails("outside the range")


@dataclass
class Case:
    expr: fn.Expr
    dtype: pa.DataType
    expected: list
    batch: pa.RecordBatch


def case(expr, dtype, expected, **columns):
    return Case(expr, resolve(dtype), expected, pa.record_batch(columns))


def of(dtype, *values):
    return pa.array(values, resolve(dtype))


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def paris(*moments):
    return of(pa.timestamp("us", "Europe/Paris"), *moments)


def ms(*parts):
    return (utc(*parts) - utc(1970, 1, 1)) // timedelta(milliseconds=1)
