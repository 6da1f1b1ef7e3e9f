"""DuckDB's functions of lists, structs and maps."""

from turbine import functions as fn
from turbine.sql.calls.registry import SYNONYMS, translation
from turbine.sql.constants import Term, expression

SYNONYMS["list_element"] = "list_extract"


@translation
def list_extract(a: Term, index: Term) -> Term:
    if type(index) is int:
        return fn.list_get(expression(a), index - 1 if index > 0 else index or None)
    at = expression(index)
    return fn.list_get(expression(a), fn.when(at > 0).then(at - 1).when(at < 0).then(at))
