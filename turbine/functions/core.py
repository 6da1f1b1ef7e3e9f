"""References to columns and literals, which are the leaves of every expression."""

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import column, literal
from turbine.expr.wrapper import Nested, Plain, as_literal, map_of

__all__ = ["col", "lit"]


def col(name: str) -> Expr:
    """Refer to an input column by name.

    >>> evaluate(fn.col("a") + 1, a=[1, None])
    [2, None]
    """
    if not isinstance(name, str):
        raise ExpressionError(f"col() takes a column's name, not {name!r}")
    return Expr(column(str.__str__(name)))


def lit(value: Plain | pa.Scalar | Nested, dtype: dtypes.DTypeName | None = None) -> Expr:
    """Make a constant. Without `dtype` it takes the other operand's type, if it fits that type.

    A dict is a struct, unless `dtype` is a map or some key is not text.

    >>> evaluate(fn.col("a") * fn.lit(2, dtype="f64"), a=[1, 2])
    [2.0, 4.0]
    """
    target = None if dtype is None else dtypes.resolve(dtype)
    if not isinstance(value, list | dict | np.ndarray):
        return Expr(literal(value, target))
    if target is None:
        return Expr(as_literal(value))
    if isinstance(value, dict) and pa.types.is_map(target):
        return Expr(map_of(value)).cast(target)
    return Expr(as_literal(value)).cast(target)
