"""Prepares lambdas and lists for translation, as tokens and then as syntax trees.

Afterwards a lambda's parameter is a bare identifier in its body, so nothing takes it for a column.
"""

import functools
import itertools
from collections.abc import Iterator

from sqlglot import Token, TokenType, exp

from turbine.errors import ExpressionError

TAKE_LAMBDAS = {
    prefix + name
    for prefix in ("", "list_", "array_")
    for name in ("transform", "apply", "filter", "reduce")
}
_IN_PLAIN_LIST = {TokenType.NUMBER, TokenType.STRING, TokenType.COMMA, TokenType.DASH}


def adjusted(tokens: list[Token]) -> Iterator[Token]:
    """Yield the tokens, changed where sqlglot would otherwise not read them as DuckDB does."""
    kinds = [token.token_type for token in tokens]
    for place, token in enumerate(tokens):
        pair = kinds[place : place + 2]
        if pair == [TokenType.APPLY, TokenType.L_PAREN]:
            token.token_type = TokenType.VAR
        yield token
        if pair == [TokenType.IN, TokenType.L_BRACKET]:
            # sqlglot reads it as `IN (...)`, which is the same unless a member may be null.
            rest = (kinds[later] for later in range(place + 2, len(kinds)))
            if (
                next(itertools.dropwhile(_IN_PLAIN_LIST.__contains__, rest), None)
                != TokenType.R_BRACKET
            ):
                yield Token(TokenType.ARRAY, "ARRAY", token.line, token.col, token.start, token.end)


def is_lambda(node: exp.Lambda) -> bool:
    """Return whether a node is in a place where a function takes a lambda."""
    call = node.parent
    return isinstance(call, exp.Anonymous) and call.name.lower() in TAKE_LAMBDAS and node.index == 1


def parameter_names(binder: exp.Expr) -> list[str]:
    """Return the names, without letter case, that a lambda or a comprehension gives its body."""
    if isinstance(binder, exp.Lambda):
        declared = binder.expressions
    else:
        declared = list(filter(None, [binder.expression, binder.args.get("position")]))
    names = [each.name.casefold() for each in declared]
    if len(set(names)) < len(names):
        raise ExpressionError(f"a lambda has two parameters named {names[0]!r}")
    return names


def bind_parameters(tree: exp.Expr) -> None:
    """Replace each column that names a parameter, and may go on to its fields."""
    for binder in list(tree.find_all(exp.Lambda, exp.Comprehension)):
        if isinstance(binder, exp.Lambda) and not is_lambda(binder):
            continue
        names = parameter_names(binder)
        for body in filter(None, [binder.this, binder.args.get("condition")]):
            for column in list(body.find_all(exp.Column)):
                if (parts := column.parts)[0].name.casefold() in names:
                    column.replace(functools.reduce(_field_of, parts))


def _field_of(struct: exp.Expr, name: exp.Expr) -> exp.Expr:
    return exp.Dot(this=struct, expression=name)
