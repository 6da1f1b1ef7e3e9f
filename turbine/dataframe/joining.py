"""Builds the plan for a join of two frames, and chooses the names of its columns."""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

from turbine import functions as fn
from turbine.errors import ExpressionError, NamingError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node, column
from turbine.operators.as_of import Matching
from turbine.operators.as_of import Strategy as Strategy
from turbine.operators.pieces import spare_names
from turbine.relational.checks import checked
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import AsOfJoin, Join, JoinKey, Project, Relation

How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]
Tolerance: TypeAlias = float | Decimal | timedelta | str

_UNITS = {
    "us": "microseconds",
    "ms": "milliseconds",
    "s": "seconds",
    "m": "minutes",
    "h": "hours",
    "d": "days",
    "w": "weeks",
}
_DURATION_PART = rf"(\d{{1,8}})({'|'.join(_UNITS)})"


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
    sides = _Sides(left, right, left_on, right_on)
    joined = checked(Join(sides.inputs, "inner" if how == "cross" else how, sides.keys))
    if how in ("semi", "anti"):
        return joined

    columns, merged = columns_named(left.names.known), set()
    for key, name, other in sides.plain_keys():
        # Where the left key may be missing, the right one stays, unless they share a name.
        if how in ("inner", "left") or name == other:
            merged.add(other)
        if how in ("right", "full") and name == other:
            columns[name] = fn.coalesce(Expr(key.left), Expr(key.right)).node
    return Project((joined,), columns | sides.right_columns(merged, suffix))


def join_as_of(
    left: Relation,
    right: Relation,
    on: list[list[Expr]],
    by: list[list[Expr]],
    matching: Matching,
    suffix: str,
) -> Relation:
    """Make an as-of join. `on` and `by` each have the left side's expressions, and the right's."""
    if any(len(side) != 1 for side in on):
        raise ExpressionError('an as-of join is on one column, as in on="time"; put keys in by=')
    if len(by[0]) != len(by[1]):
        raise ExpressionError(f"by_left has {len(by[0])} keys, and by_right has {len(by[1])}")
    sides = _Sides(left, right, on[0] + by[0], on[1] + by[1])
    times, *keys = sides.keys
    joined = checked(AsOfJoin(sides.inputs, times, keys, matching))
    merged = {b for key, a, b in sides.plain_keys() if key is not times or a == b}
    return Project((joined,), columns_named(left.names.known) | sides.right_columns(merged, suffix))


def matching(strategy: Strategy, tolerance: Tolerance | None, allows_equal: bool) -> Matching:
    """Check the options of an as-of join."""
    if strategy not in get_args(Strategy):
        known = ", ".join(map(repr, get_args(Strategy)))
        raise ExpressionError(f"strategy is one of {known}, not {strategy!r}")
    if isinstance(tolerance, str) and re.fullmatch(f"(?:{_DURATION_PART})+", tolerance):
        parts = re.findall(_DURATION_PART, tolerance)
        tolerance = sum((timedelta(**{_UNITS[unit]: int(n)}) for n, unit in parts), timedelta())
    is_size = isinstance(tolerance, Real | Decimal | timedelta) and not isinstance(tolerance, bool)
    size: Any = tolerance.total_seconds() if isinstance(tolerance, timedelta) else tolerance
    if tolerance is not None and not (is_size and float(size) >= 0):
        raise ExpressionError(
            'tolerance is a number, a timedelta or text such as "1h30m", and is not negative; '
            f"got {tolerance!r}"
        )
    return Matching(strategy, not allows_equal, tolerance)


class _Sides:
    """The inputs and the keys of a join, with the right side's columns renamed so none clashes."""

    def __init__(
        self, left: Relation, right: Relation, left_on: list[Expr], right_on: list[Expr]
    ) -> None:
        self._left_names, right_names = left.names.known, right.names.known
        self._apart = dict(zip(right_names, spare_names(self._left_names), strict=False))
        on_left = substitute([key.node for key in left_on], columns_named(self._left_names))
        on_right = substitute(
            [key.node for key in right_on], {old: column(new) for old, new in self._apart.items()}
        )
        self.keys = [
            JoinKey(on_left[a.node], on_right[b.node])
            for a, b in zip(left_on, right_on, strict=True)
        ]
        renamed = Project((right,), {new: column(old) for old, new in self._apart.items()})
        self.inputs = left, renamed

    def plain_keys(self) -> Iterator[tuple[JoinKey, str, str]]:
        """Yield each key that is a column on both sides, and the user's names for those."""
        old_names = {new: old for old, new in self._apart.items()}
        for key in self.keys:
            if key.left.function == key.right.function == COLUMN:
                yield key, key.left.options["name"], old_names[key.right.options["name"]]

    def right_columns(self, left_out: set[str], suffix: str) -> dict[str, Node]:
        """Return the right side's columns by their names in the result."""
        columns = {}
        for name in (name for name in self._apart if name not in left_out):
            shown = name + suffix if name in self._left_names else name
            is_taken = shown in columns or shown in self._left_names
            if is_taken or (shown != name and shown in self._apart):
                raise NamingError(
                    f"the join would have two columns {shown!r}; give it another suffix"
                )
            columns[shown] = column(self._apart[name])
        return columns


def _check(how: str, left_keys: int, right_keys: int) -> None:
    if how not in get_args(How):
        raise ExpressionError(f"how is one of {', '.join(map(repr, get_args(How)))}, not {how!r}")
    if left_keys != right_keys:
        raise ExpressionError(f"left_on has {left_keys} keys, and right_on has {right_keys}")
    if how == "cross" and left_keys:
        raise ExpressionError("a cross join has no keys")
    if how != "cross" and not left_keys:
        raise ExpressionError('a join needs keys, as in on="id"; for every pair, use how="cross"')
