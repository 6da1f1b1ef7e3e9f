"""Translates a FROM clause: its tables, and the joins between them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from turbine import functions as fn
from turbine.dataframe.frame import DataFrame, columns_including, from_arrow, from_table_function
from turbine.dataframe.queries.as_of import as_of_join
from turbine.dataframe.queries.names import aliased, find_matches, look_up, unique
from turbine.dataframe.queries.scope import Scope, ScopeColumn
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr
from turbine.expr.node import Node, column
from turbine.operators.join import KEEPS_RIGHT, JoinKind
from turbine.relational.decorrelation import dependent_join
from turbine.relational.plan import JoinKey
from turbine.relational.rewrites.conditions import names_in
from turbine.sql.syntax import require_only
from turbine.udfs.declaration import Declaration
from turbine.udfs.tables.call import BaseTableFunction, TableFunctionCall, table_function

# Each supported join, by its side and its kind as sqlglot has them.
_KINDS: dict[tuple[str, str], JoinKind] = {
    **{("", kind): "inner" for kind in ("", "INNER", "CROSS")},
    **{("LEFT", kind): "left" for kind in ("", "OUTER")},
    **{("RIGHT", kind): "right" for kind in ("", "OUTER")},
    **{("FULL", kind): "full" for kind in ("", "OUTER")},
    ("", "SEMI"): "semi",
    ("", "ANTI"): "anti",
}


class FromClause:
    """Joined tables. Their rows are left in `frame`, and their columns are added to the scope.

    `names_used` returns the names that a query may want of a lone table, given the table's own. It
    spares reading a file with no header to its end.
    """

    def __init__(
        self,
        scope: Scope,
        first: exp.Expression,
        joins: Sequence[Any],
        names_used: Callable[[str], set[str]] | None = None,
    ) -> None:
        self._scope, self._bindings = scope, scope.environment.bindings
        if nested := _nested_joins(first):
            first, joins = nested[0], [*nested[1], *joins]
        self.frame, scope.columns, _ = self._table(first, None if joins else names_used)
        for join, *later in _parted_by_commas(joins):
            # A comma binds less tightly than JOIN, which matters only to these kinds.
            if _is_comma(join) and any(map(_looks_left, later)):
                self._join_tables(join, *self._apart(join.this, later))
            else:
                for each in (join, *later):
                    self._join(each)

    def _apart(
        self, first: exp.Expression, joins: Sequence[Any]
    ) -> tuple[DataFrame, list[ScopeColumn], dict[str, Node]]:
        """Translate some joined tables in a scope of their own."""
        scope = Scope(self._scope.environment)
        return FromClause(scope, first, joins).frame, scope.columns, {}

    def _table(
        self, node: exp.Expression, names_used: Callable[[str], set[str]] | None = None
    ) -> tuple[DataFrame, list[ScopeColumn], dict[str, Node]]:
        """Return a table's rows, its columns, and what it reads of the tables before it."""
        correlation: dict[str, Node] = {}
        if (call := self._table_call(node)) is not None:
            frame = from_table_function(call)
        elif isinstance(node, exp.Table):
            frame = self._bound_table(require_only(node, ("this", "alias", "joins")).name)
        else:
            is_lateral = isinstance(node, exp.Lateral)
            query = require_only(node, ("this", "alias")).this if is_lateral else node
            frame, correlation = self._derived_table(query)
        table = node.alias or (call.name if call else node.name)
        if names_used is None or node.alias_column_names:
            stored = frame.columns
        else:
            stored = columns_including(frame, names_used(table))
        names = aliased(stored, node)
        return frame, list(map(ScopeColumn, itertools.repeat(table), names, stored)), correlation

    def _derived_table(self, query: exp.Expression) -> tuple[DataFrame, dict[str, Node]]:
        if self._scope.columns:
            return self._scope.translate_subquery(query)
        return self._scope.environment.translate(query), {}

    def _bound_table(self, name: str) -> DataFrame:
        found = look_up(name, self._bindings)
        if found is None or isinstance(found, Declaration):
            tables = (
                own for own, value in self._bindings.items() if not isinstance(value, Declaration)
            )
            hint = suggest(name, tables, "tables")
            raise ExpressionError(
                f"no table is bound to {name!r}, as in sql(query, {name}=data); {hint}"
            )
        frames = self._scope.environment.frames
        if not isinstance(found, DataFrame) and id(found) not in frames:
            frames[id(found)] = from_arrow(found)  # just once, as a reader is used up by it
        return found if isinstance(found, DataFrame) else frames[id(found)]

    def _table_call(self, node: exp.Expression) -> TableFunctionCall | None:
        """Translate an item of FROM that calls a table function, or return None for any other."""
        call: Any
        if isinstance(node, exp.Unnest):
            lists = require_only(node, ("expressions", "alias")).expressions
            call, parts = exp.Anonymous(this="explode", expressions=lists), []
        elif isinstance(node, exp.Table | exp.Lateral):
            call, parts = node.this, [node.text("catalog"), node.text("db")]
            if isinstance(call, exp.Dot):
                *qualifiers, call = call.flatten()
                parts = [part.name for part in qualifiers]
            if not isinstance(call, exp.Anonymous):
                return None
            require_only(node, ("this", "alias", "db", "catalog", "joins"))
        else:
            return None
        for arg in call.expressions:
            self._scope.translate_without_aggregates(
                arg.expression if isinstance(arg, exp.PropertyEQ | exp.Kwarg) else arg, "FROM"
            )
        name = ".".join(filter(None, [*parts, call.name]))
        function = (
            bound if isinstance(bound := look_up(name, self._bindings), BaseTableFunction) else name
        )
        made: TableFunctionCall = self._scope.call(table_function(function), call)
        return made

    def _join(self, join: exp.Join) -> None:
        require_only(join, ("this", "side", "kind", "on", "using", "method"))
        if (join.side, join.kind) not in _KINDS or join.method not in ("", "NATURAL", "ASOF"):
            words = filter(None, [join.method, join.side, join.kind])
            raise ExpressionError(f"a {' '.join(words)} JOIN is not supported")
        if nested := _nested_joins(join.this):
            self._join_tables(join, *self._apart(*nested))
        elif (call := self._table_call(join.this)) is not None and _is_lateral(join, call):
            self._join_function(join, call)
        else:
            self._join_tables(join, *self._table(join.this))

    def _join_function(self, join: exp.Join, call: TableFunctionCall) -> None:
        on, how = require_only(join, ("this", "side", "kind", "on")).args.get("on"), _kind(join)
        if how not in ("inner", "left"):
            raise ExpressionError(f"a {how.upper()} JOIN is not supported with {call.name}")
        if how == "left" and on != exp.true():
            raise ExpressionError("a LEFT JOIN with a table function is supported only ON TRUE")
        arguments = [*call.arguments, *call.named_arguments.values()]
        self.frame = self._scope.complete(self.frame, (a for a in arguments if isinstance(a, Expr)))
        names, taken = aliased(call.columns, join.this), self.frame.columns
        stored = unique([*taken, *names])[len(taken) :]
        call = call.alias(*('"{}"'.format(name.replace('"', '""')) for name in stored))
        self.frame = self.frame.join_table_function(call, "left" if how == "left" else "inner")
        self._scope.columns += map(
            ScopeColumn, itertools.repeat(join.this.alias or call.name), names, stored
        )
        if on and how == "inner":
            self._filter(self._scope.translate_without_aggregates(on, "ON"))

    def _filter(self, condition: Expr) -> None:
        self.frame = self._scope.complete(self.frame, [condition]).filter(condition)

    def _join_tables(
        self, join: exp.Join, right: DataFrame, added: list[ScopeColumn], outer: dict[str, Node]
    ) -> None:
        """Join the frame with a table, which may read the `outer` expressions of its rows."""
        scope, how, taken = self._scope, _kind(join), self.frame.columns
        if outer and how in KEEPS_RIGHT:
            raise ExpressionError(f"the right side of a {how.upper()} JOIN cannot read its left")
        for table in {each.table for each in added if each.table and scope.of_table(each.table)}:
            raise ExpressionError(f"two tables are called {table!r}; give one of them an alias")
        stored = unique([*taken, *(each.stored for each in added)])[len(taken) :]
        right = right.select(**{n: fn.col(c.stored) for n, c in zip(stored, added, strict=True)})
        added = [each._replace(stored=name) for name, each in zip(stored, added, strict=True)]
        before, pairs = list(scope.columns), _using(join, scope.columns, added)
        scope.columns += added
        on = join.args.get("on")
        conditions = [scope.translate_without_aggregates(on, "ON")] if on else []
        needs = [step.nodes for step in scope.needed_by((c.node for c in conditions), taken)]
        later = []
        if any(names_in(*nodes).intersection(stored) for nodes in needs):
            if how != "inner" or join.method == "ASOF":
                raise ExpressionError(
                    f"in the ON of a {join.method or how.upper()} JOIN, a subquery can read only "
                    "the left side"
                )
            conditions, later = [], conditions
        left = scope.complete(self.frame, conditions).relation
        keys = [JoinKey(column(a.stored), column(b.stored)) for a, b in pairs]
        nodes = [condition.node for condition in conditions]
        if join.method != "ASOF":
            self.frame = DataFrame(dependent_join(left, right.relation, outer, how, keys, nodes))
        elif outer:
            raise ExpressionError("the right side of an ASOF JOIN cannot read its left")
        else:
            self.frame = DataFrame(as_of_join(left, right.relation, how, keys, nodes))
        for condition in later:
            self._filter(condition)
        if how in ("semi", "anti"):
            scope.columns = before
        else:
            self._merge_columns(pairs, how)

    def _merge_columns(self, pairs: list[tuple[ScopeColumn, ScopeColumn]], how: JoinKind) -> None:
        """Make one column of each pair that USING names, in the place of the left one."""
        columns = self._scope.columns
        for left, right in pairs:
            columns[columns.index(right)] = right._replace(is_hidden=True)
            if how in KEEPS_RIGHT:
                merged, place = self._scope.new_name(), columns.index(left)
                sides = (right,) if how == "right" else (left, right)
                value = fn.coalesce(*(fn.col(each.stored) for each in sides))
                self.frame = self.frame.with_column(merged, value)
                columns[place] = left._replace(is_hidden=True)
                columns.insert(place, ScopeColumn("", left.name, merged))


def _kind(join: exp.Join) -> JoinKind:
    return _KINDS[join.side, join.kind]


def _is_comma(join: exp.Join) -> bool:
    return not any(value for key, value in join.args.items() if key != "this")


def _looks_left(join: exp.Join) -> bool:
    """Return whether a join's result depends on just which tables are on its left."""
    return bool(join.side in ("RIGHT", "FULL") or join.method or join.args.get("using"))


def _is_lateral(join: exp.Join, call: TableFunctionCall) -> bool:
    """Return whether to call a table function for each row, instead of joining with its result."""
    arguments = [*call.arguments, *call.named_arguments.values()]
    reads_rows = names_in(*(each.node for each in arguments if isinstance(each, Expr)))
    is_simple = _kind(join) == "inner" or (_kind(join), join.args.get("on")) == ("left", exp.true())
    return bool(reads_rows) or (is_simple and not _looks_left(join))


def _parted_by_commas(joins: Sequence[exp.Join]) -> list[list[exp.Join]]:
    parts: list[list[exp.Join]] = []
    for join in joins:
        if not parts or _is_comma(join):
            parts.append([])
        parts[-1].append(join)
    return parts


def _nested_joins(node: exp.Expression) -> tuple[exp.Expression, list[exp.Join]] | None:
    """Return the first table and the joins of an item such as `(a JOIN b ON c)`."""
    if joins := node.args.get("joins"):
        first = node.copy()
        first.set("joins", None)
        return first, joins
    is_bracket = isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Select)
    if is_bracket and (nested := _nested_joins(node.this)):
        require_only(node, ["this"])
        return nested
    return None


def _using(
    join: exp.Join, left: list[ScopeColumn], right: list[ScopeColumn]
) -> list[tuple[ScopeColumn, ScopeColumn]]:
    """Return the pairs of columns that a join matches by USING or NATURAL."""
    sides = [{each: each.name for each in side if not each.is_hidden} for side in (left, right)]
    names = [name.name for name in join.args.get("using") or ()]
    if join.method == "NATURAL":
        names = [name for name in sides[0].values() if find_matches(name, sides[1])]
        if not names:
            raise ExpressionError("the tables of a NATURAL JOIN have no column in common")

    def find(name: str, side: dict[ScopeColumn, str]) -> ScopeColumn:
        found: list[ScopeColumn] = find_matches(name, side)
        if len(found) > 1:
            raise ExpressionError(f"{name!r} in USING could be more than one column; use ON")
        if not found:
            hint = suggest(name, side.values(), "columns")
            raise MissingColumnError(f"one side of USING has no column named {name!r}; {hint}")
        return found[0]

    return list(dict.fromkeys((find(name, sides[0]), find(name, sides[1])) for name in names))
