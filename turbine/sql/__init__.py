"""Translates SQL expressions, with DuckDB's meaning, into calls of the catalog's functions."""

from turbine.aggregates import Aggregate
from turbine.errors import ExpressionError
from turbine.expr import Expr


def parse(text: str) -> Expr:
    """Return the expression for SQL text such as `price * (1 - discount) AS net`."""
    result = parse_output(text)
    if isinstance(result, Aggregate):
        raise ExpressionError(f"{text!r} is an aggregate, not an expression; write {result!r}")
    return result


def parse_output(text: str) -> Expr | Aggregate:
    """Parse SQL text that is either an expression or a call of an aggregate."""
    from turbine.sql import expressions  # sqlglot is slow to import

    return expressions.parse(text)
