"""Translates a SELECT, clause by clause. Anything that is not supported raises an error."""

import functools
import operator
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from sqlglot import exp

from turbine import functions as fn
from turbine.dataframe.frame import DataFrame, one_row
from turbine.dataframe.queries import set_operations, subqueries, windows
from turbine.dataframe.queries.names import aliased, find_matches, look_up, renamed, unique
from turbine.dataframe.queries.scope import Environment, Scope, ScopeColumn
from turbine.dataframe.queries.tables import FromClause
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr import Expr
from turbine.expr.node import COLUMN, WINDOW, Node, replace_nodes, walk
from turbine.operators.pieces import OP, spare_names
from turbine.planner.fingerprints import fingerprints_of
from turbine.relational.checks import OUTER
from turbine.relational.decorrelation import distinct
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.windows import add_windows
from turbine.sql import syntax
from turbine.sql.syntax import require_only

# The supported parts of any query, and those of a SELECT, by sqlglot's names for them.
_MODIFIERS = ("order", "limit", "offset")
_CLAUSES = ("distinct", "expressions", "from_", "joins", "where", "group", "having")
_WINDOW_CLAUSES = ("windows", "qualify")


class _SortKey(NamedTuple):
    expr: Expr
    descending: bool
    nulls_first: bool


def translate(tree: exp.Expression, environment: Environment) -> DataFrame:
    """Return the frame for a query."""
    environment = _with_definitions(tree, environment)
    common = ("with_", "alias", *_MODIFIERS)
    if isinstance(tree, exp.Select):
        return _Select(
            require_only(tree, (*_CLAUSES, *_WINDOW_CLAUSES, *common)), environment
        ).frame
    if isinstance(tree, exp.SetOperation):
        require_only(tree, (*set_operations.PARTS, *common))
        frame = set_operations.combine(tree, environment)
    elif isinstance(tree, exp.Values):
        require_only(tree, ("expressions", *common))
        frame = set_operations.values(tree, environment)
    elif isinstance(tree, exp.Subquery):
        frame = translate(require_only(tree, ("this", *common)).this, environment)
    else:
        raise syntax.unsupported(tree)
    modifiers = {key: tree.args[key].copy() for key in _MODIFIERS if tree.args.get(key)}
    if not modifiers:
        return frame
    rows = exp.From(this=exp.Table(this=exp.to_identifier("$rows")))
    everything = exp.Select(expressions=[exp.Star()], from_=rows, **modifiers)
    bindings = {**environment.bindings, "$rows": frame}
    return _Select(everything, replace(environment, bindings=bindings)).frame


def _with_definitions(tree: exp.Expression, environment: Environment) -> Environment:
    """Bind the names of the tables that a query's WITH defines."""
    clause, defined = tree.args.get("with_"), set()
    for definition in require_only(clause, ["expressions"]).expressions if clause else ():
        name = require_only(definition, ("this", "alias", "materialized")).alias
        if name.casefold() in defined:
            raise ExpressionError(f"WITH defines {name!r} twice")
        defined.add(name.casefold())
        frame = translate(definition.this, environment)
        shadowed = find_matches(name, {own: own for own in environment.bindings})
        bindings = {own: v for own, v in environment.bindings.items() if own not in shadowed}
        bindings[name] = renamed(frame, unique(aliased(frame.columns, definition)))
        environment = replace(environment, bindings=bindings)
    return environment


class _Select:
    """The translation of one SELECT, which leaves its result in `frame`."""

    def __init__(self, tree: exp.Expression, environment: Environment) -> None:
        self._clauses, self.frame = tree.args, one_row()
        self._scope = scope = Scope(environment)
        windows.inline_named_windows(tree)
        if source := self._clauses.get("from_"):
            has_star = any(item.is_star for item in tree.expressions)
            joins, used = self._clauses.get("joins") or (), None if has_star else self._names_used
            self.frame = FromClause(scope, source.this, joins, used).frame
        self._outputs = self._select(tree.expressions)
        if where := self._clauses.get("where"):
            self._where(where.this)
        keys = self._group_keys()
        grouped = {key.node.options["name"] for key in keys if key.node.function == COLUMN}

        # After grouping, a column can be used outside an aggregate only if it is a key.
        def is_usable(column: Expr) -> bool:
            return column.name in grouped or not (keys or scope.aggregates)

        having = self._clauses.get("having")
        conditions = [scope.translate(having.this, is_usable)] if having else []
        scope.refuse_windows([each.node for each in conditions], "HAVING")
        qualify = self._clauses.get("qualify")
        last_filter = [scope.translate(qualify.this, is_usable)] if qualify else []
        order = [
            key
            for each in self._parts("order", "expressions")
            for key in self._order(each, is_usable)
        ]
        on = [self._key(node, is_usable) for node in self._distinct_on()]
        exprs = [*(expr for _, expr in self._outputs), *(key.expr for key in order), *on]
        exprs += last_filter
        if keys or scope.aggregates or having:
            exprs = self._aggregate(keys, exprs, conditions)
        exprs = self._compute_windows(exprs, is_required=bool(qualify))
        if qualify:
            self._filter(exprs.pop())
        self.frame = scope.complete(self.frame, exprs)
        self._finish(exprs, order)
        self._limit()

    def _parts(self, clause: str, part: str) -> list[Any]:
        """Return the items of a clause, such as the keys of ORDER BY, or [] if it is absent."""
        node = self._clauses.get(clause)
        return require_only(node, [part]).args.get(part) or [] if node else []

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

    def _where(self, condition: exp.Expression) -> None:
        """Filter the rows. The terms with subqueries come last, as each needs a join."""
        scope, terms = self._scope, [condition]
        if isinstance(condition, exp.And) and condition.find(exp.Query):
            terms = list(cast(Any, condition).flatten(unnest=False))
            plain = [
                scope.translate_without_aggregates(t, "WHERE")
                for t in terms
                if not t.find(exp.Query)
            ]
            if plain:
                self._filter(functools.reduce(operator.and_, plain))
            terms = [term for term in terms if term.find(exp.Query)]
        for term in terms:
            if (filtering := subqueries.as_filter(term, scope)) is None:
                self._filter(scope.translate_without_aggregates(term, "WHERE"))
            else:
                nodes, join = filtering
                rows = scope.complete(self.frame, map(Expr, nodes)).relation
                self.frame = DataFrame(join(rows, nodes))

    def _filter(self, condition: Expr) -> None:
        self.frame = self._scope.complete(self.frame, [condition]).filter(condition)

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
        columns = [column for column in self._scope.columns if not column.is_hidden]
        if star is not item:
            columns = self._scope.of_table(item.text("table"))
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
        node = node.unnest() if isinstance(node, exp.Paren) else node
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
            stored = {column.stored for column in scope.columns}
            keys = [expr for expr in plain if names_in(*scope.expand([expr.node])) & stored]
            scope.refuse_windows([key.node for key in keys], "GROUP BY ALL")
            return keys
        found = ((node, self._output_at(node, "GROUP BY")) for node in group.expressions)
        keys = [scope.translate(node) if expr is None else expr for node, expr in found]
        if any(map(scope.has_aggregate, keys)):
            raise ExpressionError("GROUP BY cannot have an aggregate")
        scope.refuse_windows([key.node for key in keys], "GROUP BY")
        return keys

    def _order(self, ordered: exp.Expression, is_usable: Any) -> list[_SortKey]:
        """Translate one item of ORDER BY to sort keys. ALL gives a key for each output."""
        node = require_only(ordered, ("this", "desc", "nulls_first")).this
        direction = bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first"))
        if isinstance(node, exp.Var) and node.name == "ALL":
            return [_SortKey(expr, *direction) for _, expr in self._outputs]
        return [_SortKey(self._key(node, is_usable), *direction)]

    def _key(self, node: Any, is_usable: Any) -> Expr:
        """Translate a key of ORDER BY or DISTINCT ON, where an output comes before a column."""
        expr = self._output_at(node, "ORDER BY")
        bare = node.unnest() if isinstance(node, exp.Paren) else node
        if expr is None and isinstance(bare, exp.Column) and not bare.table:
            named = dict(reversed(self._outputs))
            expr = look_up(bare.name, self._scope.aliases)
            expr = look_up(bare.name, named) if expr is None else expr
        return self._scope.translate(node, is_usable) if expr is None else expr

    def _distinct_on(self) -> list[Any]:
        clause = self._clauses.get("distinct")
        on = require_only(clause, ["on"]).args.get("on") if clause else None
        return [] if on is None else on.expressions if isinstance(on, exp.Tuple) else [on]

    def _aggregate(self, keys: list[Expr], exprs: list[Expr], conditions: list[Expr]) -> list[Expr]:
        """Group the frame, and return the expressions in terms of its keys and aggregates."""
        scope = self._scope
        values = {name: value for name, (value, _) in scope.aggregates.items()}
        names = unique([*values, *(key.name or "$key" for key in keys)])[len(values) :]
        named = dict(zip(names, keys, strict=True))
        arguments = (Expr(node) for value in values.values() for node in value.nodes)
        self.frame = scope.complete(self.frame, [*keys, *arguments])
        if values:
            self.frame = self.frame.group_by(**named).agg(**values)
        else:
            self._keep_distinct(named)
        results = {column.node for _, column in scope.aggregates.values()}
        rule = "be in GROUP BY, or inside an aggregate"
        rewritten = self._in_terms_of(named, [*exprs, *conditions], results, rule)
        if conditions:
            self._filter(rewritten.pop())
        return rewritten

    def _compute_windows(self, exprs: list[Expr], *, is_required: bool) -> list[Expr]:
        """Add a column for each window function, and return the expressions in terms of those."""
        scope = self._scope
        calls = [n for n in scope.expand([expr.node for expr in exprs]) if n.function == WINDOW]
        if not calls:
            if is_required:
                raise ExpressionError("QUALIFY needs a window function; use WHERE or HAVING")
            return exprs
        if any("$unnest" in name for name in names_in(*scope.expand(calls))):
            raise ExpressionError("a window function cannot read unnest(); unnest in FROM")
        rows = scope.complete(self.frame, map(Expr, calls)).relation
        rows, columns = add_windows(rows, calls, iter(scope.new_name, None))
        roots = [*(expr.node for expr in exprs), *(n for d in scope.deferred for n in d.nodes)]
        self.frame, new = DataFrame(rows), replace_nodes(roots, columns.get)
        scope.deferred = [d._replace(nodes=[new[node] for node in d.nodes]) for d in scope.deferred]
        return [Expr(new[expr.node]) for expr in exprs]

    def _keep_distinct(self, columns: Mapping[str, Expr]) -> None:
        nodes = {name: expr.node for name, expr in columns.items()}
        self.frame = DataFrame(distinct(self.frame.relation, nodes))

    def _in_terms_of(
        self, columns: Mapping[str, Expr], exprs: list[Expr], kept: set[Node], rule: str
    ) -> list[Expr]:
        """Rewrite expressions so that each part that equals one of `columns` reads that column.

        The scope's deferred steps are rewritten too. Any other column, unless it is `kept` or will
        be added later, is an error that quotes `rule`.
        """
        scope = self._scope
        roots = [
            *(expr.node for expr in exprs),
            *(n for step in scope.deferred for n in step.nodes),
        ]
        digests = fingerprints_of(walk([*roots, *(expr.node for expr in columns.values())]))
        by_digest = {digests[expr.node]: fn.col(name).node for name, expr in columns.items()}
        new = replace_nodes(
            roots, lambda node: None if node in kept else by_digest.get(digests[node])
        )
        scope.deferred = [d._replace(nodes=[new[node] for node in d.nodes]) for d in scope.deferred]
        known = {*kept, *by_digest.values()}
        later = {name for step in scope.deferred for name in step.columns}
        for node in scope.expand([new[expr.node] for expr in exprs], columns):
            name = node.options["name"] if node.function == COLUMN and node not in known else None
            if name is not None and name not in later and not name.startswith(OUTER):
                written = next((c.name for c in scope.columns if c.stored == name), name)
                raise ExpressionError(f"the column {written!r} must {rule}")
        return [Expr(new[expr.node]) for expr in exprs]

    def _finish(self, exprs: list[Expr], order: list[_SortKey]) -> None:
        """Apply DISTINCT, the outputs and ORDER BY. Keys follow the outputs in `exprs`."""
        names = unique(name for name, _ in self._outputs)
        outputs, keys = dict(zip(names, exprs, strict=False)), exprs[len(names) :]
        if self._clauses.get("distinct") and not self._distinct_on():
            if self.frame.has_changes:
                outputs.pop(OP, None)
            self._keep_distinct(outputs)
            self._scope.deferred = []
            rule = "be selected, to sort a SELECT DISTINCT by it"
            keys = self._in_terms_of(outputs, keys, set(), rule)
            outputs = {name: fn.col(name) for name in outputs}
        # The keys become columns first, so that a key that is also an output is computed once.
        hidden = {name: expr for expr, name in zip(keys, spare_names(outputs), strict=False)}
        self.frame = self.frame.select(**outputs, **hidden)
        sort_by = []
        for name, key in zip(hidden, order, strict=False):
            if key.nulls_first:
                sort_by.append(fn.is_not_null(name))
            sort_by.append(fn.col(name).desc() if key.descending else fn.col(name))
        if sort_by:
            self.frame = self.frame.sort(*sort_by)
        if on := list(hidden)[len(order) :]:
            self.frame = self.frame.unique(on)
        if hidden:
            self.frame = self.frame.select(*outputs)

    def _limit(self) -> None:
        count, offset = (self._number(key) for key in ("limit", "offset"))
        if count is not None or offset:
            self.frame = self.frame.limit(sys.maxsize if count is None else count, offset or 0)

    def _number(self, key: str) -> int | None:
        """Return the number in LIMIT, FETCH or OFFSET, if there is one."""
        if (clause := self._clauses.get(key)) is None:
            return None
        if isinstance(clause, exp.Fetch):
            require_only(clause.args.get("limit_options") or clause, ("rows", "direction", "count"))
            number = clause.args.get("count") or exp.Literal.number(1)
        else:
            number = require_only(clause, ["expression"]).expression
        if isinstance(number, exp.Var) and number.name == "ALL":
            return None
        if not number.is_int:
            text = syntax.text_of(number)
            raise ExpressionError(f"{key.upper()} takes a whole number, not {text}")
        return int(number.to_py())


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
