"""References to columns and literals, which are the leaves of every expression."""

import pyarrow as pa

from turbine import dtypes
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import column, literal
from turbine.expr.wrapper import Plain

__all__ = ["col", "lit"]


def col(name: str) -> Expr:
    """Refer to an input column by name.

    >>> evaluate(fn.col("a") + 1, a=[1, None])
    [2, None]
    """
    if not isinstance(name, str):
        raise ExpressionError(f"col() takes a column's name, not {name!r}")
    return Expr(column(str.__str__(name)))


def lit(value: Plain | pa.Scalar, dtype: dtypes.DTypeName | None = None) -> Expr:
    """Make a constant. Without `dtype` it takes the other operand's type, if it fits that type.

    >>> evaluate(fn.col("a") * fn.lit(2, dtype="f64"), a=[1, 2])
    [2.0, 4.0]
    """
    return Expr(literal(value, None if dtype is None else dtypes.resolve(dtype)))
