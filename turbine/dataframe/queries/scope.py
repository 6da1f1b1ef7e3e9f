"""Resolves the names in a query's expressions to columns, aliases and users' functions."""

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from sqlglot import exp

from turbine import functions as fn
from turbine.aggregates import Aggregate
from turbine.dataframe.frame import DataFrame
from turbine.dataframe.queries import subqueries, windows
from turbine.dataframe.queries.names import find_matches, look_up
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr
from turbine.expr.node import WINDOW, Node, walk
from turbine.relational.checks import OUTER
from turbine.relational.plan import Relation
from turbine.relational.rewrites.conditions import names_in
from turbine.sql import aggregates, expressions, syntax
from turbine.sql.constants import expression
from turbine.udfs.aggregate import Udaf
from turbine.udfs.scalar import Udf
from turbine.udfs.tables.call import BaseTableFunction, table_function

IsUsable: TypeAlias = Callable[[Expr], bool]  # whether a clause can read a column as it is

# The names inside these nodes are not those of this scope.
_OPAQUE = (exp.Query, exp.Values)
_MODIFIERS = (exp.Filter, exp.WithinGroup)  # the nodes that wrap the call of an aggregate


class ScopeColumn(NamedTuple):
    """A column that a query's FROM clause provides."""

    table: str  # the alias of its table
    name: str
    stored: str  # its unique name in the frame
    is_hidden: bool = False  # whether USING has merged it, so that it needs its table's name


class Deferred(NamedTuple):
    """A step that adds columns for some expression, such as a subquery, to read.

    It joins the plan only when those are needed, which may be before or after the grouping.
    """

    columns: list[str]
    nodes: list[Node]  # the expressions that it needs of the rows
    attach: Callable[[Relation, list[Node]], Relation]  # takes the rows and those expressions


class _Enclosing(NamedTuple):
    """The query round a subquery, and those of its expressions that the subquery has read."""

    scope: "Scope"
    is_usable: IsUsable
    correlation: dict[str, Node]  # by the names under which the subquery reads them


@dataclass(frozen=True)
class Environment:
    """What a query inherits from the one that holds it."""

    bindings: Mapping[str, Any]  # tables and functions
    translator: Callable[[exp.Expression, "Environment"], DataFrame]
    enclosing: _Enclosing | None = None
    numbers: Iterator[int] = field(default_factory=itertools.count)  # for unique names
    frames: dict[int, DataFrame] = field(default_factory=dict)  # of bound data, by its identity

    def translate(self, query: exp.Expression) -> DataFrame:
        return self.translator(query, self)


class Scope:
    """The names that one SELECT can see.

    Each call of an aggregate is hoisted into `aggregates`, and replaced by a column for its result.
    So is each subquery, into `deferred`.
    """

    def __init__(self, environment: Environment) -> None:
        self.environment, self._bindings = environment, environment.bindings
        self.deferred: list[Deferred] = []  # each may need those before it
        self._deferred_values: dict[str, Expr] = {}  # by their SQL text
        self.columns: list[ScopeColumn] = []
        self.aliases: dict[str, Expr] = {}  # the aliases of the SELECT's outputs
        # By the SQL text of each call: its aggregate, and the column for its result.
        self.aggregates: dict[str, tuple[Aggregate, Expr]] = {}

    def of_table(self, table: str) -> list[ScopeColumn]:
        """Return the columns of the table with this name or alias."""
        return [column for column in self.columns if column.table.casefold() == table.casefold()]

    def has_aggregate(self, expr: Expr) -> bool:
        results = {each.node for _, each in self.aggregates.values()}
        return bool(results) and not results.isdisjoint(self.expand([expr.node]))

    def new_name(self, prefix: str = "$deferred:") -> str:
        """Return a name for a column that no other in the whole query has."""
        return f"{prefix}{next(self.environment.numbers)}"

    def defer(
        self,
        columns: list[str],
        nodes: list[Node],
        attach: Callable[[Relation, list[Node]], Relation],
    ) -> None:
        self.deferred.append(Deferred(columns, nodes, attach))

    def needed_by(self, nodes: Iterable[Node], present: Container[str] = ()) -> list[Deferred]:
        """Return the deferred steps that some expressions need, but for those now present."""
        needed, names = [], names_in(*nodes) if self.deferred else set()
        for step in reversed(self.deferred):
            if names.intersection(step.columns) and not all(n in present for n in step.columns):
                needed.append(step)
                names |= names_in(*step.nodes)
        return needed[::-1]

    def expand(self, nodes: list[Node], present: Container[str] = ()) -> list[Node]:
        """Return every node of some expressions, and of the deferred steps that they need."""
        return walk([*nodes, *(n for step in self.needed_by(nodes, present) for n in step.nodes)])

    def complete(self, frame: DataFrame, exprs: Iterable[Expr]) -> DataFrame:
        """Add to a frame the deferred columns that some expressions read."""
        for step in self.needed_by((expr.node for expr in exprs), frame.relation.names.known):
            frame = DataFrame(step.attach(frame.relation, step.nodes))
        return frame

    def translate_subquery(
        self, query: exp.Expression, is_usable: IsUsable = lambda _: True
    ) -> tuple[DataFrame, dict[str, Node]]:
        """Return a subquery's frame, and the expressions of this scope that it reads, by name."""
        enclosing = _Enclosing(self, is_usable, {})
        return replace(self.environment, enclosing=enclosing).translate(
            query
        ), enclosing.correlation

    def translate_without_aggregates(self, tree: exp.Expression, clause: str) -> Expr:
        """Translate an expression in a clause that cannot have aggregates."""
        if self.has_aggregate(expr := self.translate(tree)):
            raise ExpressionError(f"{clause} cannot have an aggregate: {syntax.text_of(tree)}")
        self.refuse_windows([expr.node], clause)
        return expr

    def translate(self, tree: exp.Expression, is_usable: IsUsable = lambda _: True) -> Expr:
        """Translate an expression, resolving its names.

        A name means a column if there is one and, outside an aggregate, it `is_usable`. Otherwise
        it means an output's alias.
        """
        nodes: list[Any] = list(tree.bfs(prune=lambda node: isinstance(node, _OPAQUE)))
        for node in reversed(nodes):
            if isinstance(node, exp.Column) and not _is_keyword(node):
                expressions.resolve(node, self._column(node, self._usable_in(node, is_usable)))
            elif subqueries.is_subquery(node) or self._is_unnest(node):
                expressions.resolve(node, self._defer(node, self._usable_in(node, is_usable)))
            elif isinstance(node, exp.Window):
                expressions.resolve(node, self._window(node))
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
            elif isinstance(node, exp.Anonymous):
                windows.refuse_bare(node)
        return expression(expressions.translate(tree))

    def _usable_in(self, node: exp.Expression, is_usable: IsUsable) -> IsUsable:
        return (lambda _: True) if any(map(self._is_aggregate, _ancestors(node))) else is_usable

    def _is_unnest(self, node: exp.Expression) -> bool:
        is_named = isinstance(node, exp.Anonymous) and node.name.lower() == "unnest"
        return is_named and look_up("unnest", self._bindings) is None

    def _defer(self, node: exp.Expression, is_usable: IsUsable) -> Expr:
        if (text := syntax.text_of(node)) not in self._deferred_values:
            is_unnest = isinstance(node, exp.Anonymous)
            value = self._unnest(node) if is_unnest else subqueries.translate(node, self, is_usable)
            self._deferred_values[text] = value
        return self._deferred_values[text]

    def _unnest(self, node: Any) -> Expr:
        """Translate `unnest` in a SELECT, which repeats each row for the items of its list."""
        call = self.call(table_function("explode"), node)
        nodes = [argument.node for argument in call.arguments]
        unnested = {name for step in self.deferred for name in step.columns if "$unnest" in name}
        if not unnested <= {name for step in self.needed_by(nodes) for name in step.columns}:
            raise ExpressionError("a SELECT can unnest only one list; unnest the others in FROM")
        name = self.new_name("$unnest:")

        def attach(rows: Relation, given: list[Node]) -> Relation:
            items = table_function("explode")(*map(Expr, given)).alias(f'"{name}"')
            return DataFrame(rows).join_table_function(items).relation

        self.defer([name], nodes, attach)
        return fn.col(name)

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
        if not isinstance(call, exp.Anonymous) or windows.is_called_over(node):
            return False
        bound = self._function(call)
        return (
            isinstance(bound, Udaf)
            if isinstance(bound, Udaf | Udf)
            else call.name.lower() in aggregates.NAMES
        )

    def _user_aggregate(self, call: exp.Anonymous) -> Aggregate | None:
        function = self._function(call)
        return self.call(function, call) if isinstance(function, Udaf) else None

    def _window(self, node: exp.Window) -> Expr:
        if (text := syntax.text_of(node)) not in self._deferred_values:
            self._deferred_values[text] = windows.translate(node, self._user_aggregate)
        return self._deferred_values[text]

    def refuse_windows(self, nodes: list[Node], place: str) -> None:
        if any(node.function == WINDOW for node in self.expand(nodes)):
            raise ExpressionError(
                f"{place} cannot have a window function; use QUALIFY, or compute it in a subquery"
            )

    def _hoist(self, node: exp.Expression) -> Expr:
        """Record a call of an aggregate, and return the column that will hold its result."""
        text = syntax.text_of(node)
        if text not in self.aggregates:
            value = expressions.aggregate(node, self._user_aggregate)
            assert value is not None
            if any(self.has_aggregate(Expr(part)) for part in value.nodes):
                raise ExpressionError(f"aggregates cannot be nested: {text}")
            self.refuse_windows(value.nodes, "an aggregate")
            used = names_in(*value.nodes)
            if used and all(name.startswith(OUTER) for name in used):
                raise ExpressionError(
                    f"{text} aggregates only the enclosing query's columns; compute it in a "
                    "subquery of its own"
                )
            self.aggregates[text] = value, fn.col(text)
        return self.aggregates[text][1]

    def _column(self, node: exp.Column, is_usable: IsUsable) -> Expr:
        if not isinstance(node.this, exp.Identifier):
            raise syntax.unsupported(node)
        if (found := self._find(node, is_usable)) is not None:
            return found
        name, *fields = (part.name for part in node.parts)
        known = [*(column.name for column in self.columns), *self.aliases]
        if fields and (of_table := self.of_table(name)):
            name, known = fields[0], [column.name for column in of_table]
        raise MissingColumnError(f"no column named {name!r}; {suggest(name, known, 'columns')}")

    def _find(self, node: exp.Column, is_usable: IsUsable) -> Expr | None:
        """Resolve a name such as `t.a.b` to a column or an alias, and then to any struct fields."""
        name, *fields = (part.name for part in node.parts)
        candidates, aliases = [each for each in self.columns if not each.is_hidden], self.aliases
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
            return self._find_outside(node)
        return functools.reduce(fn.field, fields, Expr(chosen.node))

    def _find_outside(self, node: exp.Column) -> Expr | None:
        """Resolve a name in an enclosing query, and record that this one reads it."""
        if self.environment.enclosing is None:
            return None
        scope, is_usable, correlation = self.environment.enclosing
        if (found := scope._find(node, is_usable)) is None:
            return None
        same = (
            n for n, each in correlation.items() if found.name and Expr(each).name == found.name
        )
        name = next(same, None) or self.new_name(OUTER)
        correlation.setdefault(name, found.node)
        return fn.col(name)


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
