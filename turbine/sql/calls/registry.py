"""Finds the translation of a call by its name, and checks its constant arguments."""

import inspect
from collections.abc import Callable

from turbine import functions as fn
from turbine.aggregates.definitions import SQL_AGGREGATES
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.advice import suggest_function
from turbine.expr.catalog import bind_arguments
from turbine.expr.node import CATALOG
from turbine.sql.constants import Term, expression

TRANSLATIONS: dict[str, Callable[..., Term]] = {}  # of each DuckDB function, by name


def call(name: str, args: list[Term], named: dict[str, Term]) -> Term:
    """Translate a call of a function, given its lower-case name and its translated arguments."""
    name = synonyms().get(name, name)
    if name in TRANSLATIONS:
        bind_arguments(name, inspect.signature(TRANSLATIONS[name]), *args, **named)
        return TRANSLATIONS[name](*args, **named)
    if name not in CATALOG or name == "when":
        raise ExpressionError(f"unknown function {name!r}; {_advice(name)}")

    def argument(term: Term) -> object:
        if callable(term):  # a lambda
            return term
        return list(map(expression, term)) if isinstance(term, list) else expression(term)

    result: Expr = CATALOG[name].build(
        *map(argument, args), **{k: argument(v) for k, v in named.items()}
    )
    return result


# What to write in place of a function of another dialect of SQL.
_OTHER_DIALECTS = {
    "nvl": "coalesce(a, b)",
    "iif": "if(condition, a, b)",
    "getdate": "now()",
    "to_char": "strftime(time, format), whose format has codes such as %Y",
    "date_format": "strftime(time, format), whose format has codes such as %Y",
    "to_date": "strptime(text, format)::DATE, whose format has codes such as %Y",
    "from_unixtime": "to_timestamp(seconds)",
    "unix_timestamp": "epoch(time)",
    "get_json_object": "json_extract_string(text, path)",
    "regexp_like": "regexp_matches(text, pattern)",
    "collect_list": "list(x) FILTER (WHERE x IS NOT NULL)",
    "percentile": "quantile_cont(x, share)",
    "approx_percentile": "approx_quantile(x, share)",
    "approx_distinct": "approx_count_distinct(x)",
}


def _advice(name: str) -> str:
    if name in _OTHER_DIALECTS:
        return f"write {_OTHER_DIALECTS[name]}"
    known = {*(CATALOG.keys() & vars(fn)), *TRANSLATIONS, *synonyms(), *SQL_AGGREGATES}
    return suggest_function(name, known - {"when"})


# Other names for the translated functions. Those of the catalog declare their own `sql_names`.
SYNONYMS: dict[str, str] = {}


def synonyms() -> dict[str, str]:
    """Return the main name of each function by its other names."""
    return SYNONYMS | {other: f.name for f in CATALOG.values() for other in f.sql_names}


def translation(definition: Callable[..., Term]) -> Callable[..., Term]:
    """Register a function under its name, as the translation of DuckDB's function of that name."""
    TRANSLATIONS[definition.__name__.strip("_")] = definition
    return definition


def constant_text(term: Term, what: str) -> str:
    """Return a term that must be constant text. `what` names the argument in the error."""
    if not isinstance(term, str):
        raise ExpressionError(f"{what} must be constant text")
    return term


def constant_integer(term: Term, what: str) -> int:
    if type(term) is not int:
        raise ExpressionError(f"{what} must be a constant integer")
    return term
