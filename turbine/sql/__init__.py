"""SQL text, with DuckDB's meaning, translated onto the catalog."""

from turbine.expr import Expr
from turbine.sql import typed as typed  # pickled expressions may name these functions


def parse(text: str) -> Expr:
    """The expression for SQL text such as `price * (1 - discount) AS net`."""
    from turbine.sql import expressions  # sqlglot is slow to import

    return expressions.parse(text)
