"""DuckDB's functions of blobs. Where it takes only a blob, constant text is read as a BLOB is."""

from turbine import functions as fn
from turbine.dtypes import BINARY
from turbine.expr import Expr
from turbine.sql import typed
from turbine.sql.calls.registry import constant_text, translation
from turbine.sql.constants import Term, expression


def _blob(term: Term) -> Expr:
    return typed.sql_cast(expression(term), BINARY) if isinstance(term, str) else expression(term)


@translation
def to_base64(a: Term) -> Term:
    return fn.to_base64(_blob(a))


@translation
def decode(a: Term, errors: Term = "strict") -> Term:
    return fn.decode(_blob(a), constant_text(errors, "the handling of errors"))  # type: ignore[arg-type]
