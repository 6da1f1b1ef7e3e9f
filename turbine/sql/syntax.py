"""Parses SQL text into sqlglot's syntax trees, within limits on its size and depth."""

import contextlib
import itertools
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.dialects.duckdb import DuckDB

from turbine.errors import ExpressionError
from turbine.expr.printer import shorten
from turbine.sql import arrows, in_lists, lambdas, precedence

_DIALECT = DuckDB()
_DIALECT.INDEX_OFFSET = 0  # otherwise some versions of sqlglot rewrite xs[1] as xs[0]
vars(_DIALECT)["to_json_path"] = lambda path: path  # and it would rewrite the path after ->
_PARSER = DuckDB.parser_class

# sqlglot reorders or drops the arguments of functions that it knows. A mark after the name of each
# call stops it from recognising them, except where the call has a syntax of its own.
_OWN_SYNTAX = {"CAST", "TRY_CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM"}
_OWN_SYNTAX.update(_PARSER.NO_PAREN_FUNCTION_PARSERS)
_KNOWN = {*_PARSER.FUNCTIONS, *_PARSER.FUNCTION_PARSERS} - _OWN_SYNTAX
_MARK = "\0"

MAX_LENGTH, MAX_DEPTH = 1_000_000, 100  # in characters, and in levels of brackets and CASE
_FRAMES_PER_LEVEL = 50  # the Python stack frames allowed for each level of nesting
# A limit on the parser's work. For some forms sqlglot tries two parses at each level of nesting,
# which would otherwise take exponential time.
_NODES_PER_TOKEN = 20
# How each kind of token changes the depth of nesting.
_NESTING = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE), 1),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END), -1),
}
_TOO_DEEP = f"the SQL is nested too deeply; the limit is {MAX_DEPTH} levels"
_stack_lock = threading.Lock()


@contextlib.contextmanager
def raised_recursion_limit() -> Iterator[None]:
    """Raise Python's recursion limit for a block, as sqlglot would hit it at 35 nested calls."""
    _allow_frames(MAX_DEPTH * _FRAMES_PER_LEVEL)
    try:
        yield
    except RecursionError:
        raise ExpressionError(_TOO_DEEP) from None
    finally:
        _allow_frames(-MAX_DEPTH * _FRAMES_PER_LEVEL)


def _allow_frames(more: int) -> None:
    with _stack_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + more)


def _tokenize(text: str) -> list[Token]:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(
            f"the SQL has {len(text):,} characters, and the limit is {MAX_LENGTH:,}"
        )
    return _DIALECT.tokenize(text)


def _parse(tokens: list[Token], text: str) -> list[Any]:
    tokens = list(arrows.told_from_lambdas(list(lambdas.adjusted(tokens))))
    tokens = precedence.with_maps_bracketed(precedence.with_typed_literals_bracketed(tokens))
    for name, following in itertools.pairwise(tokens):
        is_name = name.token_type in _PARSER.FUNC_TOKENS and name.text.upper() in _KNOWN
        if is_name and following.token_type == TokenType.L_PAREN:
            name.text += _MARK
    if (
        max(itertools.accumulate(_NESTING.get(t.token_type, 0) for t in tokens), default=0)
        > MAX_DEPTH
    ):
        raise ExpressionError(_TOO_DEEP)
    parser = _DIALECT.parser(max_nodes=_NODES_PER_TOKEN * len(tokens) + 1000)
    trees = [precedence.regrouped(tree) for tree in parser.parse(tokens, text) if tree]
    for call in (call for tree in trees for call in tree.find_all(exp.Anonymous)):
        call.set("this", call.name.removesuffix(_MARK))
    for tree in trees:
        lambdas.bind_parameters(tree)
        arrows.check_precedence(tree)
    return trees


def read(text: str) -> exp.Expression:
    """Parse one expression or query."""
    if not isinstance(text, str):
        raise ExpressionError(f"SQL is text, not {type(text).__name__}")
    shown = repr(shorten(text, 200))
    try:
        tokens, tokenized = in_lists.tokenize(text, _tokenize)
        trees = _parse(tokens, tokenized)
    except sqlglot.ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise error.__cause__ from None
        if "Maximum number of AST nodes" in str(error):
            raise ExpressionError(f"cannot parse {shown}: it is nested too deeply") from None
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


def text_of(node: exp.Expression) -> str:
    """Return a syntax tree as SQL text, for messages and for the names of columns."""
    quiet = sqlglot.ErrorLevel.IGNORE
    return str(
        node.sql(_DIALECT, normalize_functions="lower", comments=False, unsupported_level=quiet)
    )


def unsupported(node: exp.Expression, part: str | None = None) -> ExpressionError:
    """Return the error for a node, or for the named `part` of it, that is not supported."""
    words = re.sub("(?<=[a-z])(?=[A-Z])|_", " ", part or type(node).__name__).strip()
    return ExpressionError(f"{words.upper()} is not supported: {shorten(text_of(node), 200)}")


def require_only(node: exp.Expression, parts: Sequence[str]) -> exp.Expression:
    """Return a node after checking that it has no other parts, so that none is silently ignored."""
    for key, value in node.args.items():
        if value and key not in parts:
            raise unsupported(node, f"{type(node).__name__} with {key}")
    return node
