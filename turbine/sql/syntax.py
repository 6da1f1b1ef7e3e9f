"""Reading SQL text into sqlglot's trees."""

from typing import Any, ClassVar

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB

from turbine.errors import ExpressionError
from turbine.expr.printer import shorten

_DIALECT = DuckDB()
_Base: Any = DuckDB.parser_class


class _Parser(_Base):  # type: ignore[misc]
    """Leaves calls as written. sqlglot would reorder or drop the arguments of those it knows."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: _Base.FUNCTION_PARSERS[name]
        for name in ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM")
    }


def read(text: str) -> exp.Expression:
    """The tree of one expression."""
    if not isinstance(text, str):
        raise ExpressionError(f"SQL is text, not {type(text).__name__}")
    shown = repr(shorten(text, 200))
    try:
        tokens = _DIALECT.tokenize(text)
        trees = [tree for tree in _Parser(dialect=_DIALECT).parse(tokens, text) if tree]
    except sqlglot.ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise error.__cause__ from None
        place = f" near {error.errors[0]['highlight']!r}" if error.errors else ""
        raise ExpressionError(f"cannot parse {shown}: a syntax error{place}") from None
    except sqlglot.TokenError:
        raise ExpressionError(f"cannot parse {shown}: is a quote or comment left open?") from None
    if len(trees) != 1:
        raise ExpressionError(f"expected one expression, but {shown} has {len(trees)}")
    kinds = [token.token_type for token in tokens if token.token_type != TokenType.SEMICOLON]
    if isinstance(trees[0], exp.Alias) and kinds[-2] != TokenType.ALIAS:
        name = trees[0].alias
        raise ExpressionError(f"cannot parse {shown}: put an operator, or AS, before {name!r}")
    tree: exp.Expression = trees[0]
    return tree


def unsupported(node: exp.Expression) -> ExpressionError:
    return ExpressionError(f"{type(node).__name__} is not supported: {node.sql(_DIALECT)}")
