"""Translates the subqueries inside expressions, each to a join that adds a column."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlglot import exp

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node, column, literal
from turbine.operators.join import JoinKind
from turbine.planner.columns import References
from turbine.relational.decorrelation import dependent_join, distinct
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import Filter, Group, JoinKey, Limit, Project, Relation
from turbine.relational.rewrites.conditions import names_in
from turbine.sql import expressions, syntax
from turbine.sql.constants import expression
from turbine.sql.syntax import require_only

if TYPE_CHECKING:
    from turbine.dataframe.queries.scope import IsUsable, Scope

# How to tell from a subquery's least and greatest values that `x op ANY (subquery)` holds.
_FOR_ANY: dict[type[exp.Expression], Callable[[Expr, Expr, Expr], Expr]] = {
    exp.LT: lambda x, least, greatest: x < greatest,
    exp.LTE: lambda x, least, greatest: x <= greatest,
    exp.GT: lambda x, least, greatest: x > least,
    exp.GTE: lambda x, least, greatest: x >= least,
    exp.NEQ: lambda x, least, greatest: (x != least) | (x != greatest),
}
_OPPOSITES: dict[Any, Any] = {exp.LT: exp.GTE, exp.LTE: exp.GT, exp.EQ: exp.NEQ}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}

_NULL_OF_NO_ROWS, _COUNTS = (agg.Sum, agg.Mean, agg.Min, agg.Max), (agg.Count, agg.CountDistinct)


def query_in(node: Any) -> Any:
    """Return the query that an expression is, or that it tests with EXISTS, IN, ANY or ALL."""
    found = node.this if isinstance(node, exp.Exists) else node
    if isinstance(node, exp.In):
        found = node.args.get("query")
    elif type(node) in _OPPOSITES and isinstance(node.expression, exp.Any | exp.All):
        found = node.expression.this
    return found if isinstance(found, exp.Query | exp.Values) else None


def is_subquery(node: exp.Expression) -> bool:
    """Return whether a node is the whole of an expression that `query_in` takes."""
    if query_in(node) is None:
        return False
    parent = node.parent
    holder = parent.parent if isinstance(parent, exp.Any | exp.All) else parent
    return holder is None or holder.__class__ is exp.Subquery or query_in(holder) is not node


class _Subquery(NamedTuple):
    """A translated subquery, and the expressions of the enclosing query that it depends on."""

    rows: Relation
    correlation: dict[str, Node]
    tested: list[Expr]  # the values that are compared with its columns

    @classmethod
    def of(cls, node: exp.Expression, scope: Scope, is_usable: IsUsable) -> _Subquery:
        query, tested = query_in(node), []
        assert query is not None
        if isinstance(node, exp.In):
            require_only(node, ("this", "query"))
        if node is not query and not isinstance(node, exp.Exists):
            operands = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
            tested = [expression(expressions.translate(operand)) for operand in operands]
        frame, correlation = scope.translate_subquery(query, is_usable)
        count, wanted = len(frame.columns), len(tested) or 1
        if count != wanted and not isinstance(node, exp.Exists):
            raise ExpressionError(
                f"this subquery must give {wanted} column{'s' * (wanted > 1)}, not {count}: "
                f"{syntax.text_of(query)}"
            )
        return cls(frame.relation, correlation, tested)

    @property
    def columns(self) -> list[Node]:
        return list(map(column, self.rows.names.known))

    def joining(
        self, rows: Relation, how: JoinKind, keys: list[str]
    ) -> tuple[list[Node], Callable[[Relation, list[Node]], Relation]]:
        """Return what a join with some rows needs of the enclosing query, and a way to make it.

        The columns `keys` of the rows must equal the tested values.
        """
        names = list(self.correlation)

        def join(left: Relation, nodes: list[Node]) -> Relation:
            correlation = dict(zip(names, nodes, strict=False))
            pairs = list(map(JoinKey, nodes[len(names) :], map(column, keys)))
            return dependent_join(left, rows, correlation, how, pairs)

        return [*self.correlation.values(), *(x.node for x in self.tested[: len(keys)])], join

    def key_columns(self, scope: Scope) -> dict[str, Node]:
        return {scope.new_name(): node for node in self.columns[: len(self.tested)]}


def translate(node: exp.Expression, scope: Scope, is_usable: IsUsable) -> Expr:
    """Return the value of a subquery, in terms of columns that the scope will add when needed."""
    subquery = _Subquery.of(node, scope, is_usable)
    if isinstance(node, exp.Exists):
        return _has_match(subquery, scope)
    if not subquery.tested:
        if (total := _from_totals(subquery, scope)) is not None:
            return total
        name = scope.new_name()
        value = Project((subquery.rows,), {name: subquery.columns[0]})
        scope.defer([name], *subquery.joining(value, "single", []))
        return fn.col(name)
    if len(subquery.tested) > 1:
        raise ExpressionError(
            "several values can be IN a subquery only as a whole condition of WHERE; otherwise "
            f"use EXISTS: {syntax.text_of(node)}"
        )
    if isinstance(node, exp.In):
        return _for_any(exp.EQ, subquery, scope)
    if isinstance(node.expression, exp.All):
        return ~_for_any(_OPPOSITES[type(node)], subquery, scope)
    return _for_any(type(node), subquery, scope)


def _from_totals(subquery: _Subquery, scope: Scope) -> Expr | None:
    """Translate a correlated subquery that is a formula of simple aggregates, or else return None.

    The aggregates are joined, and the formula comes after. That spares making a group for each row
    with no match, since the join gives null there, as these aggregates would.
    """
    group, value = subquery.rows, subquery.columns[0]
    while isinstance(group, Project) and not group.keeps_others:
        if not names_in(value).issubset(group.columns):
            return None
        value = substitute([value], group.columns)[value]
        group = group.input
    if not (subquery.correlation and isinstance(group, Group)) or group.keys:
        return None
    if not all(type(each) in (*_NULL_OF_NO_ROWS, *_COUNTS) for each in group.values.values()):
        return None
    if not names_in(value).issubset(group.values) or References([value]).functions:
        return None
    values, results = {}, {}
    for name, aggregate in group.values.items():
        values[own := scope.new_name()] = aggregate
        results[name] = fn.if_null(own, 0).node if type(aggregate) in _COUNTS else column(own)
    totals = Group(group.inputs, columns_named(subquery.correlation), values)
    scope.defer(list(values), *subquery.joining(totals, "left", []))
    return Expr(substitute([value], results)[value])


def _has_match(subquery: _Subquery, scope: Scope) -> Expr:
    keys, found = subquery.key_columns(scope), scope.new_name()
    columns = keys | {found: literal(True)}
    rows = subquery.rows if keys or subquery.correlation else Limit((subquery.rows,), 1)
    scope.defer([found], *subquery.joining(distinct(rows, columns), "left", list(keys)))
    return fn.is_not_null(found)


def _for_any(comparison: type[exp.Expression], subquery: _Subquery, scope: Scope) -> Expr:
    """Return `x op ANY (subquery)`, which is null if only a null keeps it from being decided."""
    (x,), member = subquery.tested, Expr(subquery.columns[0])
    values = _counts(subquery, scope)
    if comparison is not exp.EQ:
        values |= {scope.new_name(): value for value in (agg.Min(member), agg.Max(member))}
    scope.defer(list(values), *subquery.joining(Group((subquery.rows,), {}, values), "left", []))
    rows, members, *extremes = map(fn.col, values)
    holds = _FOR_ANY[comparison](x, *extremes) if extremes else _has_match(subquery, scope)
    return fn.when(holds).then(True).when(~_is_unknown(x, rows, members)).then(False)


def _counts(subquery: _Subquery, scope: Scope) -> dict[str, agg.Aggregate]:
    """Return aggregates for the number of a subquery's rows, and of those that are not null."""
    return {scope.new_name(): agg.Count(), scope.new_name(): agg.Count(Expr(subquery.columns[0]))}


def _is_unknown(x: Expr, rows: Expr, members: Expr) -> Expr:
    return (rows > 0) & (fn.is_null(x) | (members < rows))


def as_filter(
    condition: exp.Expression, scope: Scope
) -> tuple[list[Node], Callable[[Relation, list[Node]], Relation]] | None:
    """Translate a condition of WHERE as a semi or anti join, if it can be one."""
    node = condition.unnest() if isinstance(condition, exp.Paren) else condition
    is_negated = isinstance(node, exp.Not)
    node = node.this if is_negated else node
    if query_in(node) is None or not isinstance(node, exp.Exists | exp.In):
        return None
    if isinstance(node, exp.In):
        if is_negated and isinstance(node.this, exp.Tuple):
            return None
        for operand in node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]:
            scope.translate_without_aggregates(operand, "WHERE")
    subquery = _Subquery.of(node, scope, lambda _: True)
    keys = subquery.key_columns(scope)
    nodes, join = subquery.joining(
        Project((subquery.rows,), keys), "anti" if is_negated else "semi", [*keys]
    )
    if not (is_negated and keys):
        return nodes, join
    # NOT IN also drops the rows for which a null leaves it unknown.
    values = _counts(subquery, scope)
    _, join_counts = subquery.joining(Group((subquery.rows,), {}, values), "left", [])

    def not_in(left: Relation, given: list[Node]) -> Relation:
        is_known = ~_is_unknown(Expr(given[-1]), *map(fn.col, values))
        return Filter((join_counts(join(left, given), given),), [is_known.node])

    return nodes, not_in
