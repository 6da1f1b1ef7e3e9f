"""Translates SQL expressions, with DuckDB's meaning, into calls of the catalog's functions."""

from turbine.expr import Expr


def parse(text: str) -> Expr:
    """Return the expression for SQL text such as `price * (1 - discount) AS net`.

    If the text has aggregates, as `sum(tip) / sum(fare)` does, the result is for an `Aggregator`.
    """
    from turbine.sql import expressions  # sqlglot is slow to import

    return expressions.parse(text)
