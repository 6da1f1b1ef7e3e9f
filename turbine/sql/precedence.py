"""Regroups the operators that sqlglot parses with another precedence than DuckDB's."""

from sqlglot import Token, TokenType, exp
from sqlglot.parser import Parser

from turbine.errors import ExpressionError

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow)
_PREFIXES = (exp.Neg, exp.BitwiseNot)


def with_typed_literals_bracketed(tokens: list[Token]) -> list[Token]:
    """Put brackets round a literal such as `DATE '...'` before `::`, or it would be cast last."""
    result: list[Token] = []
    for token in tokens:
        if token.token_type == TokenType.DCOLON and (start := _typed_literal_start(result)) >= 0:
            result.insert(start, Token(TokenType.L_PAREN, "("))
            result.append(Token(TokenType.R_PAREN, ")"))
        result.append(token)
    return result


def _typed_literal_start(tokens: list[Token]) -> int:
    """Return where the typed literal that ends some tokens starts, or -1 if there is none."""
    if len(tokens) < 2 or tokens[-1].token_type != TokenType.STRING:
        return -1
    place = len(tokens) - 2
    if " ".join(t.text for t in tokens[-4:-1]).upper() in ("WITH TIME ZONE", "WITHOUT TIME ZONE"):
        place -= 3
    if tokens[place].token_type == TokenType.R_PAREN:  # as in DECIMAL(5, 2)
        place -= 1
        while place > 0 and tokens[place].token_type in (TokenType.NUMBER, TokenType.COMMA):
            place -= 1
        place -= 1
    kind = tokens[place].token_type if place >= 0 else None
    return place if kind in Parser.TYPE_TOKENS and kind != TokenType.INTERVAL else -1


def with_maps_bracketed(tokens: list[Token]) -> list[Token]:
    """Put brackets round `MAP {...}` before a subscript or a cast, or the braces would get it."""
    result: list[Token] = []
    opened: list[int] = []
    start = -1  # of the map literal that has just ended
    for token in tokens:
        if start >= 0 and token.token_type in (TokenType.L_BRACKET, TokenType.DCOLON):
            result.insert(start, Token(TokenType.L_PAREN, "("))
            result.append(Token(TokenType.R_PAREN, ")"))
        start = opened.pop() if token.token_type == TokenType.R_BRACE and opened else -1
        if token.token_type == TokenType.L_BRACE:
            is_map = result and result[-1].token_type == TokenType.MAP
            opened.append(len(result) - 1 if is_map else -1)
        result.append(token)
    return result


def regrouped(tree: exp.Expr) -> exp.Expr:
    """Return a tree in which `~` takes all the arithmetic after it, so `~a + 1` is `~(a + 1)`."""
    if not (complements := list(tree.find_all(exp.BitwiseNot))):
        return tree
    holder = exp.Paren(this=tree)  # so that the root can be replaced like any other node
    for complement in complements:
        operand: exp.Expr = complement
        while isinstance(outer := operand.parent, _ARITHMETIC + _PREFIXES):
            if isinstance(outer, _ARITHMETIC) and outer.this is operand:
                outer.replace(operand)
                outer.set("this", complement.this)
                complement.set("this", outer)
            else:
                operand = outer
    root: exp.Expr = holder.this.pop()
    return root


def of_abs(node: exp.Abs) -> exp.Expression:
    """Return the operand of `@`, unless sqlglot has given it more than DuckDB would."""
    operand: exp.Expression = node.this
    if isinstance(operand, exp.Binary) and not isinstance(operand, (*_ARITHMETIC, exp.Dot)):
        raise ExpressionError("write abs(...) in place of @, to show how far it reaches")
    return operand
