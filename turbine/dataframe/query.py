"""`sql`, the entry point for running a SQL query as a frame."""

from collections.abc import Mapping
from typing import Any

from turbine.dataframe.frame import DataFrame
from turbine.dataframe.query_cache import remembered
from turbine.errors import ExpressionError
from turbine.udfs.declaration import Declaration


def sql(query: str, /, **bindings: Any) -> DataFrame:
    """Return the frame for a query, which means what it does in DuckDB.

    `bindings` name its tables, which are frames or Arrow data, and its functions of any kind.
    """
    return remembered(query, bindings, _translate)


def _translate(query: str, bindings: Mapping[str, Any]) -> DataFrame:
    from turbine.dataframe.queries import select  # sqlglot is slow to import
    from turbine.dataframe.queries.scope import Environment
    from turbine.sql import syntax

    for name, value in bindings.items():
        if callable(value) and not isinstance(value, Declaration):
            raise ExpressionError(
                f"{name} is a plain function; declare it with udf, udaf or udtf first"
            )
    with syntax.raised_recursion_limit():
        return Environment(bindings, select.translate).translate(syntax.read(query))
