"""Builds the plan for a join of two frames, and chooses the names of its columns."""

from typing import Literal, TypeAlias, get_args

from turbine import functions as fn
from turbine.errors import ExpressionError, NamingError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, column
from turbine.operators.pieces import spare_names
from turbine.relational.checks import checked
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import Join, JoinKey, Project, Relation

How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]


def join(
    left: Relation,
    right: Relation,
    left_on: list[Expr],
    right_on: list[Expr],
    *,
    how: How,
    suffix: str,
) -> Relation:
    """Join two relations whose names are complete."""
    _check(how, len(left_on), len(right_on))
    left_names, right_names = left.names.known, right.names.known
    apart = dict(zip(right_names, spare_names(left_names), strict=False))
    on_left = substitute([key.node for key in left_on], columns_named(left_names))
    on_right = substitute([key.node for key in right_on], columns_named(right_names))
    keys = [(on_left[a.node], on_right[b.node]) for a, b in zip(left_on, right_on, strict=True)]
    renamed = substitute([b for _, b in keys], {old: column(new) for old, new in apart.items()})
    sides = left, Project((right,), {new: column(old) for old, new in apart.items()})
    pairs = [JoinKey(a, renamed[b]) for a, b in keys]
    joined = checked(Join(sides, "inner" if how == "cross" else how, pairs))
    if how in ("semi", "anti"):
        return joined

    columns, merged = columns_named(left_names), set()
    for a, b in keys:
        if a.function == b.function == COLUMN:
            name, other = a.options["name"], b.options["name"]
            # Where the left key may be missing, the right one stays, unless they share a name.
            if how in ("inner", "left") or name == other:
                merged.add(other)
            if how in ("right", "full") and name == other:
                columns[name] = fn.coalesce(Expr(a), Expr(renamed[b])).node
    for name in (name for name in right_names if name not in merged):
        shown = name + suffix if name in left_names else name
        if shown in columns or (shown != name and shown in right_names):
            raise NamingError(f"the join would have two columns {shown!r}; give it another suffix")
        columns[shown] = column(apart[name])
    return Project((joined,), columns)


def _check(how: str, left_keys: int, right_keys: int) -> None:
    if how not in get_args(How):
        raise ExpressionError(f"how is one of {', '.join(map(repr, get_args(How)))}, not {how!r}")
    if left_keys != right_keys:
        raise ExpressionError(f"left_on has {left_keys} keys, and right_on has {right_keys}")
    if how == "cross" and left_keys:
        raise ExpressionError("a cross join has no keys")
    if how != "cross" and not left_keys:
        raise ExpressionError('a join needs keys, as in on="id"; for every pair, use how="cross"')
