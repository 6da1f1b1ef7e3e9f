"""The window functions that are not aggregates. Each needs `.over(...)`, and runs in a frame.

They are not in the catalog, as they have no rule for one row.
"""

import numbers

from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject
from turbine.expr.node import literal
from turbine.expr.windows import MAX_OFFSET, WindowCall, window_node
from turbine.expr.wrapper import as_operand, as_subject
from turbine.functions.conditional import coalesce, is_null, when

__all__ = [
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
]


def _call(name: str, *args: Subject, number: int | None = None, skip_nulls: bool = False) -> Expr:
    return Expr(window_node(WindowCall(name, list(map(as_subject, args)), number, skip_nulls)))


def _whole(name: str, value: object, *, is_positive: bool = False) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ExpressionError(f"{name}() takes a constant whole number, not {value!r}")
    if is_positive and value < 1:
        raise ExpressionError(f"{name}() counts from 1, so it cannot take {value}")
    return max(-MAX_OFFSET, min(int(value), MAX_OFFSET))


def row_number() -> Expr:
    """The row's position in its partition, from 1."""
    return _call("row_number")


def rank() -> Expr:
    """The position of the first row that ties with this one, so ties leave gaps."""
    return _call("rank")


def dense_rank() -> Expr:
    """The number of distinct sort keys up to this row's, so ties leave no gaps."""
    return _call("dense_rank")


def percent_rank() -> Expr:
    """The share of the partition's other rows that sort before this one."""
    return _call("percent_rank")


def cume_dist() -> Expr:
    """The share of the partition's rows that sort before this one, or tie with it."""
    return _call("cume_dist")


def ntile(buckets: int) -> Expr:
    """The row's bucket, from 1, when its partition is cut evenly. Larger buckets come first."""
    return _call("ntile", number=_whole("ntile", buckets, is_positive=True))


def lag(x: Subject, offset: int = 1, default: Operand = None, *, skip_nulls: bool = False) -> Expr:
    """The value `offset` rows earlier in the partition, or `default` if there is no such row."""
    return _shifted("lag", x, offset, default, skip_nulls)


def lead(x: Subject, offset: int = 1, default: Operand = None, *, skip_nulls: bool = False) -> Expr:
    """The value `offset` rows later in the partition, or `default` if there is no such row."""
    return _shifted("lead", x, offset, default, skip_nulls)


def _shifted(name: str, x: Subject, offset: int, default: Operand, skip_nulls: bool) -> Expr:
    offset = _whole(name, offset)
    skip_nulls = skip_nulls and offset != 0  # the row itself is never skipped
    value = _call(name, x, number=offset, skip_nulls=skip_nulls)
    if default is None:
        return value
    otherwise = Expr(as_operand(default))
    if skip_nulls:
        return coalesce(value, otherwise)
    has_no_row = is_null(_call(name, Expr(literal(True)), number=offset))
    return when(has_no_row).then(otherwise).otherwise(value)


def first_value(x: Subject, *, skip_nulls: bool = False) -> Expr:
    """The value in the first row of the frame."""
    return _call("first_value", x, skip_nulls=skip_nulls)


def last_value(x: Subject, *, skip_nulls: bool = False) -> Expr:
    """The value in the last row of the frame."""
    return _call("last_value", x, skip_nulls=skip_nulls)


def nth_value(x: Subject, n: int, *, skip_nulls: bool = False) -> Expr:
    """The value in row `n` of the frame, counting from 1."""
    number = _whole("nth_value", n, is_positive=True)
    return _call("nth_value", x, number=number, skip_nulls=skip_nulls)
