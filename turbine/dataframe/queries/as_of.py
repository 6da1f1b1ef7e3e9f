"""Translates an ASOF JOIN, whose conditions are equalities and one inequality."""

from collections.abc import Sequence

from turbine import functions as fn
from turbine.dataframe.frame import DataFrame
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import Node, column, literal
from turbine.operators.as_of import Matching
from turbine.operators.join import JoinKind
from turbine.operators.pieces import spare_names
from turbine.relational.checks import checked
from turbine.relational.normalising import columns_named
from turbine.relational.plan import AsOfJoin, Filter, JoinKey, Project, Relation
from turbine.relational.rewrites.conditions import as_key, joined, names_in, terms

# For each comparison of the left time with the right one, and then of the right with the left.
_MATCHINGS = {
    "greater_equal": (Matching("backward"), Matching("forward")),
    "greater": (Matching("backward", True), Matching("forward", True)),
    "less_equal": (Matching("forward"), Matching("backward")),
    "less": (Matching("forward", True), Matching("backward", True)),
}


def as_of_join(
    left: Relation,
    right: Relation,
    how: JoinKind,
    using: Sequence[JoinKey],
    conditions: Sequence[Node],
) -> Relation:
    """Join on the conditions of ON, or on the columns of USING, of which the last is the time."""
    if how in ("right", "full"):
        raise ExpressionError(f"an ASOF {how.upper()} JOIN is not supported; use ASOF LEFT JOIN")
    left = Project((left,), columns_named(DataFrame(left).columns))  # as a file's may be unknown
    sides = left.names.known, right.names.known
    keys, found = list(using[:-1]), [(times, Matching()) for times in using[-1:]]
    on_left, on_right = [], []
    for term in (term for condition in conditions for term in terms(condition)):
        if names_in(term).isdisjoint(sides[0]):
            on_right.append(term)
        elif names_in(term).isdisjoint(sides[1]):
            on_left.append(term)
        elif key := as_key(term, *sides):
            keys.append(key)
        elif term.function in _MATCHINGS and (times := as_key(Node("equal", term.args), *sides)):
            found.append((times, _MATCHINGS[term.function][times.left is not term.args[0]]))
        else:
            raise ExpressionError(
                "an ASOF JOIN can compare its two sides only with =, and once with <, <=, > or >="
            )
    if len(found) != 1:
        raise ExpressionError(
            f"an ASOF JOIN needs one inequality, as in ON a.time >= b.time, but has {len(found)}"
        )
    ((times, matching),) = found
    if on_left:  # a row with no time has no match
        times = times._replace(left=fn.when(Expr(joined(on_left))).then(Expr(times.left)).node)
    if on_right:
        right = Filter((right,), [joined(on_right)])
    if how == "left":
        return checked(AsOfJoin((left, right), times, keys, matching))
    mark = next(spare_names([*sides[0], *sides[1]], "$matched:"))
    right = Project((right,), {mark: literal(True)}, keeps_others=True)
    rows = checked(AsOfJoin((left, right), times, keys, matching))
    kept = Filter((rows,), [fn.is_null(Expr(column(mark))).node if how == "anti" else column(mark)])
    return Project((kept,), columns_named([*sides[0], *(sides[1] if how == "inner" else ())]))
