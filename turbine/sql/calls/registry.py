"""Finds the translation of a call by its name, and checks its constant arguments."""

import inspect
from collections.abc import Callable

from turbine import functions as fn
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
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
        known = sorted({*(CATALOG.keys() & vars(fn)), *TRANSLATIONS, *synonyms()} - {"when"})
        raise ExpressionError(f"unknown function {name!r}; {suggest(name, known, 'functions')}")

    def argument(term: Term) -> object:
        if callable(term):  # a lambda
            return term
        return list(map(expression, term)) if isinstance(term, list) else expression(term)

    result: Expr = CATALOG[name].build(
        *map(argument, args), **{k: argument(v) for k, v in named.items()}
    )
    return result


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
