"""Lambdas: expressions that are computed for each item of a list.

A lambda is a node whose one argument is its body, so all that walks a tree sees the body's columns.
A parameter is a node whose one argument is the list, from which binding learns its type. The two
are matched by their *level*, which is the number of lambdas round them when they were written.
"""

import contextvars
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from turbine.errors import ExpressionError
from turbine.expr.node import LAMBDA, PARAMETER, Node
from turbine.expr.wrapper import Expr, as_operand

# The roles of parameters, which are also the names that they are printed with.
ITEM, INDEX, TOTAL = "x", "i", "total"
MAX_LEVELS = 16  # each level is a plan within a plan, which is made and run by recursion

_level = contextvars.ContextVar("level", default=0)


@dataclass(frozen=True)
class LambdaReader:
    """Reads an argument that is a Python function, by calling it with its parameters' nodes."""

    roles: tuple[str, ...]  # the last is optional

    def __call__(self, function: Any, lists: Node) -> Node:
        roles, level = self.roles[: _count_parameters(function)], _level.get()
        if not len(self.roles) - 1 <= _count_parameters(function) <= len(self.roles):
            forms = (f"lambda {', '.join(each)}: ..." for each in (self.roles[:-1], self.roles))
            raise ExpressionError(f"expected a function such as `{'` or `'.join(forms)}`")
        if level >= MAX_LEVELS:
            raise ExpressionError(f"lambdas are nested too deeply; the limit is {MAX_LEVELS}")
        parameters = [Node(PARAMETER, (lists,), {"level": level, "role": role}) for role in roles]
        token = _level.set(level + 1)
        try:
            body = as_operand(function(*map(Expr, parameters)))
        finally:
            _level.reset(token)
        return Node(LAMBDA, (body,), {"level": level, "roles": roles})


Lambda: TypeAlias = Annotated[Callable[..., Any], LambdaReader((ITEM, INDEX))]
Reducer: TypeAlias = Annotated[Callable[..., Any], LambdaReader((TOTAL, ITEM, INDEX))]


def _count_parameters(function: Any) -> int:
    """Return how many arguments a function requires, or 0 if it is not one that can be called."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0
    return sum(each.default is each.empty for each in parameters)


def open_nodes(nodes: Iterable[Node]) -> dict[Node, frozenset[int]]:
    """Return the nodes that have a value for each item rather than for each row.

    Each comes with the levels of the parameters that it reads. Arguments must come before the nodes
    that use them.
    """
    levels: dict[Node, frozenset[int]] = {}
    for node in nodes:
        if not levels and node.function != PARAMETER:
            continue
        read = frozenset[int]().union(*(levels.get(arg, ()) for arg in node.args))
        if node.function == PARAMETER:
            read |= {node.options["level"]}
        elif node.function == LAMBDA:
            read -= {node.options["level"]}
        if read:
            levels[node] = read
    return levels
