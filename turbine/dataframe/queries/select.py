"""Translates a SELECT, clause by clause. Anything that is not supported raises an error."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlglot import exp

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.dataframe.frame import DataFrame, columns_including, from_arrow, from_table_function
from turbine.dataframe.queries.scope import Scope, ScopeColumn, find_matches, look_up
from turbine.dataframe.sources import OP
from turbine.dataframe.steps import spare_names
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node, replace_nodes, walk
from turbine.planner.columns import References
from turbine.planner.fingerprints import fingerprints_of
from turbine.sql import syntax
from turbine.sql.syntax import require_only
from turbine.udfs.declaration import Declaration
from turbine.udfs.tables.call import BaseTableFunction, TableFunctionCall, table_function

# The supported parts of a SELECT, by sqlglot's names for them.
_CLAUSES = (
    "with_",
    "distinct",
    "expressions",
    "from_",
    "joins",
    "where",
    "group",
    "having",
    "order",
    "limit",
)


def _dummy_aggregate(keys: Mapping[str, Expr]) -> dict[str, agg.Aggregate]:
    """Return a dummy aggregate, whose result never changes, for a grouping that has none."""
    return {next(spare_names(keys)): agg.AnyTrue(True)}


class _SortKey(NamedTuple):
    expr: Expr
    descending: bool
    nulls_first: bool


def translate(tree: exp.Expression, bindings: Mapping[str, Any]) -> DataFrame:
    """Return the frame for a SELECT. `bindings` are its tables and functions, by name."""
    if isinstance(tree, exp.Subquery):
        return translate(require_only(tree, ("this", "alias")).this, bindings)
    if not isinstance(tree, exp.Select):
        raise syntax.unsupported(tree)
    return _Select(require_only(tree, _CLAUSES), bindings).frame


class _Select:
    """The translation of one SELECT, which leaves its result in `frame`."""

    frame: DataFrame

    def __init__(self, tree: exp.Expression, bindings: Mapping[str, Any]) -> None:
        self._clauses, self._bindings = tree.args, dict(bindings)
        defined: set[str] = set()
        for definition in self._parts("with_", "expressions"):
            if definition.alias.casefold() in defined:
                raise ExpressionError(f"WITH defines {definition.alias!r} twice")
            defined.add(definition.alias.casefold())
            self._define(require_only(definition, ("this", "alias")))
        self._scope = scope = Scope(self._bindings)
        self._from()
        for join in self._clauses.get("joins") or ():
            self._join(join)
        self._outputs = self._select(tree.expressions)
        if where := self._clauses.get("where"):
            self.frame = self.frame.filter(scope.translate_without_aggregates(where.this, "WHERE"))
        keys = self._group_keys()
        grouped = {key.node.options["name"] for key in keys if key.node.function == COLUMN}

        # After grouping, a column can be used outside an aggregate only if it is a key.
        def is_usable(column: Expr) -> bool:
            return column.name in grouped or not (keys or scope.aggregates)

        having = self._clauses.get("having")
        conditions = [scope.translate(having.this, is_usable)] if having else []
        order = [
            key
            for each in self._parts("order", "expressions")
            for key in self._order(each, is_usable)
        ]
        exprs = [*(expr for _, expr in self._outputs), *(key.expr for key in order)]
        if keys or scope.aggregates or having:
            exprs = self._aggregate(keys, exprs, conditions)
        self._finish(exprs, order)

    def _parts(self, clause: str, part: str) -> list[Any]:
        """Return the items of a clause, such as the keys of ORDER BY, or [] if it is absent."""
        node = self._clauses.get(clause)
        return require_only(node, [part]).args.get(part) or [] if node else []

    def _define(self, definition: exp.Expression) -> None:
        """Bind the name of a table that WITH defines."""
        frame = translate(definition.this, self._bindings)
        names = self._aliased_names(frame, definition)
        frame = frame.select(
            *(
                fn.col(old).alias(new)
                for new, old in zip(_unique(names), frame.columns, strict=True)
            )
        )
        for shadowed in find_matches(definition.alias, {name: name for name in self._bindings}):
            del self._bindings[shadowed]
        self._bindings[definition.alias] = frame

    def _aliased_names(self, source: DataFrame | list[str], node: exp.Expression) -> list[str]:
        """Return a source's column names, after applying an alias such as `t(a, b)`."""
        names = source if isinstance(source, list) else source.columns
        given = node.alias_column_names
        if len(given) > len(names):
            raise ExpressionError(
                f"{node.alias} names {len(given)} columns, but there are only {len(names)}"
            )
        return [*given, *names[len(given) :]]

    def _from(self) -> None:
        if not (clause := self._clauses.get("from_")):
            self.frame = from_arrow({"$row": [None]})
            return
        source = clause.this
        if (call := self._table_call(source)) is not None:
            self.frame = from_table_function(call)
        elif isinstance(source, exp.Table):
            self.frame = self._bound_table(require_only(source, ("this", "alias")).name)
        else:
            self.frame = translate(source, self._bindings)
        table = source.alias or (call.name if call else source.name)
        if source.alias_column_names or any(item.is_star for item in self._clauses["expressions"]):
            stored = self.frame.columns
        else:
            stored = columns_including(self.frame, self._names_used(table))
        self._scope.columns += map(
            ScopeColumn, itertools.repeat(table), self._aliased_names(stored, source), stored
        )

    def _names_used(self, table: str) -> set[str]:
        """Return the names that would stand for columns of the table, if it had such columns."""
        aliases, names = {item.alias for item in self._clauses["expressions"]}, set()
        for clause, nodes in self._clauses.items():
            if not nodes or clause in ("with_", "from_"):
                continue
            for node in nodes if isinstance(nodes, list) else [nodes]:
                for column in node.find_all(exp.Column):
                    first, *others = (part.name for part in column.parts)
                    if others and first.casefold() == table.casefold():
                        names.add(others[0])
                    elif others or first not in aliases or type(column.parent) is not exp.Ordered:
                        names.add(first)
        return names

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
        return found if isinstance(found, DataFrame) else from_arrow(found)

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
            require_only(node, ("this", "alias", "db", "catalog"))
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
        if (call := self._table_call(join.this)) is None:
            raise ExpressionError(
                f"a join between tables is not supported: {syntax.text_of(join).strip(', ')}"
            )
        on = require_only(join, ("this", "side", "kind", "on")).args.get("on")
        is_left = join.side == "LEFT"
        if join.side not in ("", "LEFT") or join.kind not in ("", "CROSS", "INNER", "OUTER"):
            raise ExpressionError(f"a {f'{join.side} {join.kind}'.strip()} JOIN is not supported")
        if is_left and on != exp.true():
            raise ExpressionError("a LEFT JOIN with a table function is supported only ON TRUE")
        names, taken = self._aliased_names(call.columns, join.this), self.frame.columns
        stored = _unique([*taken, *names])[len(taken) :]
        call = call.alias(*('"{}"'.format(name.replace('"', '""')) for name in stored))
        self.frame = self.frame.join_table_function(call, "left" if is_left else "inner")
        self._scope.columns += map(
            ScopeColumn, itertools.repeat(join.this.alias or call.name), names, stored
        )
        if on and not is_left:
            self.frame = self.frame.filter(self._scope.translate_without_aggregates(on, "ON"))

    def _select(self, items: list[Any]) -> list[tuple[str, Expr]]:
        """Translate the SELECT list, and return each output's name and expression."""
        scope = self._scope
        outputs: list[tuple[str, Expr]] = []
        for item in items:
            if item.is_star and isinstance(item, exp.Star | exp.Column):
                outputs += (
                    (column.name, fn.col(column.stored)) for column in self._expand_star(item)
                )
                continue
            expr = scope.translate(item.unalias())
            if item.alias:
                scope.aliases[item.alias] = expr
            outputs.append((item.alias or self._name_of(item, expr), expr))
        if not outputs:
            raise ExpressionError("the SELECT has no columns")
        return outputs

    def _expand_star(self, item: exp.Expression) -> list[ScopeColumn]:
        """Return the columns that a `*` stands for."""
        star = item if isinstance(item, exp.Star) else require_only(item, ("this", "table")).this
        columns = self._scope.columns if star is item else self._scope.of_table(item.text("table"))
        if not columns:
            raise ExpressionError(f"{syntax.text_of(item)} does not match any table")
        names = require_only(star, ["except_"]).args.get("except_") or ()
        excluded = {column for name in names for column in _excluded(name, columns)}
        return [column for column in columns if column not in excluded]

    def _name_of(self, item: exp.Expression, expr: Expr) -> str:
        """Return the name of an output that has no alias."""
        if isinstance(item, exp.Column):
            return next((c.name for c in self._scope.columns if c.stored == expr.name), item.name)
        text = syntax.text_of(item)
        return "count_star()" if text.lower() == "count(*)" else text

    def _output_at(self, node: Any, clause: str) -> Expr | None:
        """Return the output at the position that a number gives, or None for other expressions."""
        node = node.unnest()
        if not isinstance(node.this if isinstance(node, exp.Neg) else node, exp.Literal):
            return None
        if not node.is_int or not 1 <= node.to_py() <= len(self._outputs):
            raise ExpressionError(
                f"{clause} {syntax.text_of(node)} is not the position of an output"
            )
        return self._outputs[int(node.name) - 1][1]

    def _group_keys(self) -> list[Expr]:
        scope, group = self._scope, self._clauses.get("group")
        if group is None:
            return []
        if require_only(group, ("expressions", "all")).args.get("all"):
            plain = (expr for _, expr in self._outputs if not scope.has_aggregate(expr))
            return [expr for expr in plain if References([expr.node]).columns]
        found = ((node, self._output_at(node, "GROUP BY")) for node in group.expressions)
        keys = [scope.translate(node) if expr is None else expr for node, expr in found]
        if any(map(scope.has_aggregate, keys)):
            raise ExpressionError("GROUP BY cannot have an aggregate")
        return keys

    def _order(self, ordered: exp.Expression, is_usable: Any) -> list[_SortKey]:
        """Translate one item of ORDER BY to sort keys. ALL gives a key for each output."""
        node = require_only(ordered, ("this", "desc", "nulls_first")).this
        direction = bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first"))
        if isinstance(node, exp.Var) and node.name == "ALL":
            return [_SortKey(expr, *direction) for _, expr in self._outputs]
        expr = self._output_at(node, "ORDER BY")
        if expr is None and isinstance(node := node.unnest(), exp.Column) and not node.table:
            expr = look_up(node.name, self._scope.aliases)
        return [
            _SortKey(self._scope.translate(node, is_usable) if expr is None else expr, *direction)
        ]

    def _aggregate(self, keys: list[Expr], exprs: list[Expr], conditions: list[Expr]) -> list[Expr]:
        """Group the frame, and return the expressions in terms of its keys and aggregates."""
        values = {name: value for name, (value, _) in self._scope.aggregates.items()}
        names = _unique([*values, *(key.name or "$key" for key in keys)])[len(values) :]
        named = dict(zip(names, keys, strict=True))
        self.frame = self.frame.group_by(**named).agg(**values or _dummy_aggregate(named))
        results = {column.node for _, column in self._scope.aggregates.values()}
        rewritten = _in_terms_of(
            named, [*exprs, *conditions], results, "be in GROUP BY, or inside an aggregate"
        )
        if conditions:
            self.frame = self.frame.filter(rewritten.pop())
        return rewritten

    def _finish(self, exprs: list[Expr], order: list[_SortKey]) -> None:
        """Apply DISTINCT, the outputs, ORDER BY and LIMIT."""
        names = _unique(name for name, _ in self._outputs)
        outputs, sort_by = dict(zip(names, exprs, strict=False)), exprs[len(names) :]
        if distinct := self._clauses.get("distinct"):
            require_only(distinct, ())
            if self.frame.has_changes:
                outputs.pop(OP, None)
            self.frame = self.frame.group_by(**outputs).agg(**_dummy_aggregate(outputs))
            sort_by = _in_terms_of(
                outputs, sort_by, set(), "be selected, to sort a SELECT DISTINCT by it"
            )
            outputs = {name: fn.col(name) for name in outputs}
        # The keys become columns first, so that a key that is also an output is computed once.
        if order:
            hidden = {name: expr for expr, name in zip(sort_by, spare_names(outputs), strict=False)}
            keys = []
            for name, key in zip(hidden, order, strict=True):
                if key.nulls_first:
                    keys.append(fn.is_not_null(name))
                keys.append(fn.col(name).desc() if key.descending else fn.col(name))
            self.frame = self.frame.select(**outputs, **hidden).sort(*keys).select(*outputs)
        else:
            self.frame = self.frame.select(**outputs)
        if limit := self._clauses.get("limit"):
            count = require_only(limit, ["expression"]).expression
            if count.is_int:
                self.frame = self.frame.limit(count.to_py())
            elif not (isinstance(count, exp.Var) and count.name == "ALL"):
                raise ExpressionError(f"LIMIT takes a whole number, not {syntax.text_of(count)}")


def _excluded(name: exp.Expression, columns: list[ScopeColumn]) -> list[ScopeColumn]:
    """Return the columns that a name in EXCLUDE stands for. The name may be in single quotes."""
    is_column = isinstance(name, exp.Column) and not name.is_star and not name.text("db")
    if not (is_column or name.is_string):
        raise ExpressionError(f"EXCLUDE takes names of columns, not {syntax.text_of(name)}")
    table = name.text("table").casefold()
    known = {column: column.name for column in columns if table in ("", column.table.casefold())}
    if not (found := find_matches(name.name, known)):
        hint = suggest(name.name, known.values(), "columns")
        raise MissingColumnError(f"cannot exclude {syntax.text_of(name)}: no such column; {hint}")
    return found


def _in_terms_of(
    columns: Mapping[str, Expr], exprs: list[Expr], kept: set[Node], rule: str
) -> list[Expr]:
    """Rewrite expressions so that each part that equals one of `columns` reads that column.

    Any other column, unless it is `kept`, is an error that quotes `rule`.
    """
    roots = [expr.node for expr in exprs]
    fingerprints = fingerprints_of(walk([*roots, *(expr.node for expr in columns.values())]))
    by_fingerprint = {fingerprints[expr.node]: fn.col(name).node for name, expr in columns.items()}
    new = replace_nodes(
        roots, lambda node: None if node in kept else by_fingerprint.get(fingerprints[node])
    )
    known = {*kept, *by_fingerprint.values()}
    for node in walk(new[root] for root in roots):
        if node.function == COLUMN and node not in known:
            raise ExpressionError(f"the column {node.options['name']!r} must {rule}")
    return [Expr(new[root]) for root in roots]


def _unique(names: Iterable[str]) -> list[str]:
    """Make names unique by adding a number to each repeat, as DuckDB does."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)
