"""The operators `->` and `->>`, which extract from JSON."""

from collections.abc import Iterator

from sqlglot import Token, TokenType, exp

from turbine.errors import ExpressionError
from turbine.sql import lambdas

_OPENERS = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSERS = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}
_PATH_STARTS = {TokenType.STRING, TokenType.NUMBER, TokenType.DASH, TokenType.L_BRACKET}


def told_from_lambdas(tokens: list[Token]) -> Iterator[Token]:
    """Yield the tokens, with a plus sign before an argument such as `j -> 'a'`.

    sqlglot would take that for a lambda, even where the function has none. It drops the sign.
    """
    kinds = [token.token_type for token in tokens]
    calls = [""]  # for each open bracket, the name before it
    for place, token in enumerate(tokens):
        before = kinds[place - 1] if place else None
        takes_lambda = before == TokenType.COMMA and calls[-1] in lambdas.TAKE_LAMBDAS
        starts_argument = before in (TokenType.L_PAREN, TokenType.COMMA) and not takes_lambda
        if starts_argument and _is_name_and_path(kinds[place : place + 5]):
            yield Token(TokenType.PLUS, "+", token.line, token.col, token.start, token.end)
        yield token
        if token.token_type in _OPENERS:
            calls.append(tokens[place - 1].text.lower() if place else "")
        elif token.token_type in _CLOSERS and len(calls) > 1:
            calls.pop()


def _is_name_and_path(kinds: list[TokenType]) -> bool:
    """Return whether tokens start with one that may be in brackets, then an arrow and a path."""
    is_bracketed = kinds[:3:2] == [TokenType.L_PAREN, TokenType.R_PAREN]
    rest = kinds[3 if is_bracketed else 1 :]
    return len(rest) > 1 and rest[0] == TokenType.ARROW and rest[1] in _PATH_STARTS


def check_precedence(tree: exp.Expr) -> None:
    """Refuse `j -> 'a' || 'b'`. DuckDB takes all that follows the arrow as the path."""
    for arrow in tree.find_all(exp.JSONExtract):
        if isinstance(arrow.parent, exp.DPipe) and arrow.parent.this is arrow:
            raise ExpressionError("put brackets round a -> and its operands, or round its path")
