"""DuckDB's functions of blobs, and `ip_in`."""

from typing import Any

from turbine import functions as fn
from turbine.dtypes import BINARY
from turbine.expr import Expr
from turbine.sql import typed
from turbine.sql.calls.registry import constant_text, translation
from turbine.sql.constants import Term, expression


def _blob(term: Term) -> Expr:
    """Translate an argument that must be a blob. Constant text is read as if it were cast."""
    return typed.sql_cast(expression(term), BINARY) if isinstance(term, str) else expression(term)


@translation
def to_base64(a: Term) -> Term:
    return fn.to_base64(_blob(a))


@translation
def decode(a: Term, errors: Term = "strict") -> Term:
    handling: Any = constant_text(errors, "the handling of errors")
    return fn.decode(_blob(a), handling)


@translation
def ip_in(address: Term, cidrs: Term) -> Term:
    listed = cidrs if isinstance(cidrs, list) else [cidrs]
    networks: list[Any] = [each if isinstance(each, str) else expression(each) for each in listed]
    return fn.ip_in(expression(address), networks)
