"""Prints an expression as the Python code that builds it."""

import inspect
import itertools
import json
import keyword
import math
from collections.abc import Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.expr.node import (
    AGGREGATE,
    CALL,
    CATALOG,
    COLUMN,
    LAMBDA,
    LITERAL,
    LOOKUP,
    PARAMETER,
    WINDOW,
    Node,
    WrittenNumber,
    walk,
)
from turbine.expr.windows import window_text

# A tree that shares nodes can be exponentially longer in print than in memory.
LONGEST = 2_000  # characters
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "between"}


def to_python(root: Node, *, atom: bool = False, longest: int = LONGEST) -> str:
    """Return an expression as Python code, shortened to about `longest` characters.

    `atom` puts brackets round an operator expression, so that a method call can follow.
    """
    texts: dict[Node, str] = {}
    for node in walk([root]):
        text = call_text(node, [texts[arg] for arg in node.args], nested=True)
        texts[node] = shorten(text, longest)
    if root.function == LITERAL and root.options["dtype"] is None:
        return f"lit({texts[root]})"
    return f"({texts[root]})" if atom and _symbol(root) else texts[root]


def call_text(node: Node, args: Sequence[str], *, nested: bool = False) -> str:
    """Return the text of one node, given the text of its arguments.

    `nested` means that the arguments are whole expressions, which may need brackets.
    """
    if node.function == COLUMN:
        return f"col({quote(node.options['name'])})"
    if node.function == AGGREGATE:
        return str(node.options["aggregate"].describe())
    if node.function == LITERAL:
        value, dtype = show(node.options["value"]), node.options["dtype"]
        return value if dtype is None else f"lit({value}, {show(dtype)})"
    if node.function == PARAMETER:
        return _parameter(node.options["role"], node)
    if node.function == "list_value" and not args:
        return "lit([])"
    if node.function in _COMPARISONS:  # comparisons refuse a bare None
        args = ["lit(None)" if text == "None" else text for text in args]
    if symbol := _symbol(node):
        left, *right = (
            f"({text})"
            if (nested and _symbol(arg)) or (symbol == "**" and text[0] == "-")
            else text
            for arg, text in zip(node.args, args, strict=True)
        )
        return f"{left} {symbol} {right[0]}" if right else symbol + left
    # A bare string would read as a column name.
    args = [
        f"lit({text})" if nested and text.startswith('"') and _is_explicit_literal(arg) else text
        for arg, text in zip(node.args, args, strict=True)
    ]
    if node.function == LOOKUP:
        table, method, name = node.options.values()
        return str(table.call_text(args, method, name))
    if node.function == WINDOW:
        return window_text(node, args)
    if node.function == CALL:
        named = zip(node.options["keywords"], args, strict=True)
        given = (text if name is None else _keyword(name, text) for name, text in named)
        return f"{node.options['function'].name}({', '.join(given)})"
    if node.function == LAMBDA:
        names = (_parameter(role, node) for role in node.options["roles"])
        return f"lambda {', '.join(names)}: {args[0]}"
    if (last := CATALOG[node.function].parameters[-1:]) and last[0].kind is last[0].VAR_KEYWORD:
        first = len(args) - len(keywords := node.options[last[0].name])
        fields = map(_keyword, keywords, args[first:])
        return f"{node.function}({', '.join([*args[:first], *fields])})"
    if node.function == "when":
        pairs = zip(args[::2], args[1::2], strict=False)
        branches = ".".join(f"when({condition}).then({value})" for condition, value in pairs)
        return branches + (f".otherwise({args[-1]})" if len(args) % 2 else "")
    texts = node.arguments(args, _option)
    for parameter, place in zip(CATALOG[node.function].parameters[::-1], itertools.count(1)):
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name not in node.options:
            texts[-place] = f"{parameter.name}={texts[-place]}"
    return f"{node.function}({', '.join(filter(None, texts))})"


def _parameter(role: str, owner: Node) -> str:
    """Return the name of a lambda's parameter, which has a number if the lambda is in another."""
    return f"{role}{owner.options['level'] or ''}"


def _keyword(name: str, text: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={text}" if is_plain else f"**{{{quote(name)}: {text}}}"


def _option(parameter: inspect.Parameter, value: object) -> str:
    """Return the text of an option, which is empty if the option has its default value."""
    if parameter.default is parameter.empty:
        return show(value)
    return "" if value == parameter.default else f"{parameter.name}={show(value)}"


def _symbol(node: Node) -> str | None:
    return CATALOG[node.function].symbol if node.args and node.function in CATALOG else None


def _is_explicit_literal(node: Node) -> bool:
    return node.function == LITERAL and not node.options["bare"]


def show(value: object) -> str:
    """Return a constant as Python source."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, pa.DataType):
        return quote(dtypes.name(value))
    if isinstance(value, WrittenNumber) and value.is_decimal:
        return repr(value.digits)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def quote(text: str) -> str:
    """Return text in quotes on one line, with anything unprintable escaped."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]} ... {text[-longest // 2 :]}"
