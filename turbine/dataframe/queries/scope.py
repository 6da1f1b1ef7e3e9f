"""Resolves the names in a query's expressions to columns, aliases and users' functions."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlglot import exp

from turbine import functions as fn
from turbine.aggregates import Aggregate
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr
from turbine.expr.node import walk
from turbine.sql import aggregates, expressions, syntax
from turbine.sql.constants import expression
from turbine.udfs.aggregate import Udaf
from turbine.udfs.scalar import Udf
from turbine.udfs.tables.call import BaseTableFunction

# These nodes are not supported in an expression, so the names inside them are not resolved.
_OPAQUE = (exp.Query, exp.Window)
_MODIFIERS = (exp.Filter, exp.WithinGroup)  # the nodes that wrap the call of an aggregate


class ScopeColumn(NamedTuple):
    """A column that a query's FROM clause provides."""

    table: str  # the alias of its table
    name: str
    stored: str  # its unique name in the frame


def find_matches(name: str, known: Mapping[Any, str]) -> list[Any]:
    """Return the keys whose name matches exactly, or else those that match in any letter case."""
    exact = [item for item, own in known.items() if own == name]
    return exact or [item for item, own in known.items() if own.casefold() == name.casefold()]


def look_up(name: str, bindings: Mapping[str, Any]) -> Any:
    """Return the value bound to a name, in any letter case but preferably its own, or None."""
    found = find_matches(name, {own: own for own in bindings})
    return bindings[found[0]] if found else None


class Scope:
    """The names that one SELECT can see.

    Each call of an aggregate is hoisted into `aggregates`, and replaced by a column for its result.
    """

    def __init__(self, bindings: Mapping[str, Any]) -> None:
        self._bindings = bindings
        self.columns: list[ScopeColumn] = []
        self.aliases: dict[str, Expr] = {}  # the aliases of the SELECT's outputs
        # By the SQL text of each call: its aggregate, and the column for its result.
        self.aggregates: dict[str, tuple[Aggregate, Expr]] = {}

    def of_table(self, table: str) -> list[ScopeColumn]:
        """Return the columns of the table with this name or alias."""
        return [column for column in self.columns if column.table.casefold() == table.casefold()]

    def has_aggregate(self, expr: Expr) -> bool:
        return not {each.node for _, each in self.aggregates.values()}.isdisjoint(walk([expr.node]))

    def translate_without_aggregates(self, tree: exp.Expression, clause: str) -> Expr:
        """Translate an expression in a clause that cannot have aggregates."""
        if self.has_aggregate(expr := self.translate(tree)):
            raise ExpressionError(f"{clause} cannot have an aggregate: {syntax.text_of(tree)}")
        return expr

    def translate(
        self, tree: exp.Expression, is_usable: Callable[[Expr], bool] = lambda _: True
    ) -> Expr:
        """Translate an expression, resolving its names.

        A name means a column if there is one and, outside an aggregate, it `is_usable`. Otherwise
        it means an output's alias.
        """
        nodes: list[Any] = list(tree.bfs(prune=lambda node: isinstance(node, _OPAQUE)))
        for node in reversed(nodes):
            if isinstance(node, exp.Column) and not _is_keyword(node):
                inside = any(map(self._is_aggregate, _ancestors(node)))
                expressions.resolve(
                    node, self._column(node, (lambda _: True) if inside else is_usable)
                )
            elif self._is_aggregate(node) and not (
                isinstance(node.parent, _MODIFIERS) and node.arg_key == "this"
            ):
                expressions.resolve(node, self._hoist(node))
            elif isinstance(node, exp.Anonymous) and isinstance(
                function := self._function(node), Udf | BaseTableFunction
            ):
                if isinstance(function, BaseTableFunction):
                    raise ExpressionError(
                        f"{node.name} is a table function; call it in FROM, after LATERAL"
                    )
                expressions.resolve(node, self.call(function, node))
        return expression(expressions.translate(tree))

    def call(self, function: Callable[..., Any], node: exp.Anonymous) -> Any:
        """Call a user's function with the translated arguments of a SQL call."""
        args, named = expressions.arguments(node)
        return function(
            *map(expression, args), **{name: expression(v) for name, v in named.items()}
        )

    def _function(self, node: exp.Anonymous) -> Any:
        return look_up(node.name, self._bindings)

    def _is_aggregate(self, node: exp.Expression) -> bool:
        call = node
        while isinstance(call, _MODIFIERS):
            call = call.this
        if not isinstance(call, exp.Anonymous):
            return False
        bound = self._function(call)
        return (
            isinstance(bound, Udaf)
            if isinstance(bound, Udaf | Udf)
            else call.name.lower() in aggregates.NAMES
        )

    def _hoist(self, node: exp.Expression) -> Expr:
        """Record a call of an aggregate, and return the column that will hold its result."""

        def user_aggregate(call: exp.Anonymous) -> Aggregate | None:
            return (
                self.call(function, call)
                if isinstance(function := self._function(call), Udaf)
                else None
            )

        text = syntax.text_of(node)
        if text not in self.aggregates:
            value = expressions.aggregate(node, user_aggregate)
            assert value is not None
            if any(self.has_aggregate(Expr(part)) for part in value.nodes):
                raise ExpressionError(f"aggregates cannot be nested: {text}")
            self.aggregates[text] = value, fn.col(text)
        return self.aggregates[text][1]

    def _column(self, node: exp.Column, is_usable: Callable[[Expr], bool]) -> Expr:
        """Resolve a name such as `t.a.b` to a column or an alias, and then to any struct fields."""
        if not isinstance(node.this, exp.Identifier):
            raise syntax.unsupported(node)
        name, *fields = (part.name for part in node.parts)
        candidates, aliases = self.columns, self.aliases
        if fields and self.of_table(name):
            candidates, aliases, (name, *fields) = self.of_table(name), {}, fields
        found = find_matches(name, {column: column.name for column in candidates})
        if len(found) > 1:
            raise ExpressionError(
                f"{name!r} could be more than one column; put its table's name before it"
            )
        column, alias = fn.col(found[0].stored) if found else None, look_up(name, aliases)
        chosen = (
            alias if alias is not None and (column is None or not is_usable(column)) else column
        )
        if chosen is None:
            known = [*(column.name for column in candidates), *aliases]
            raise MissingColumnError(f"no column named {name!r}; {suggest(name, known, 'columns')}")
        return functools.reduce(fn.field, fields, Expr(chosen.node))


def _is_keyword(node: exp.Column) -> bool:
    """Return whether a name is that of an argument. The key in `MAP {key: value}` is not."""
    pair = node.parent
    is_name = isinstance(pair, exp.PropertyEQ | exp.Kwarg) and node.arg_key == "this"
    return is_name and not (pair and isinstance(pair.parent, exp.Struct))


def _ancestors(node: exp.Expression) -> Iterator[Any]:
    """Yield a node's ancestors, up to but not including the enclosing SELECT."""
    parent = node.parent
    while parent is not None and not isinstance(parent, exp.Select):
        yield parent
        parent = parent.parent
