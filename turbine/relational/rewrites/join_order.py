"""Chooses the order of inner joins, and which side of each is built into a table."""

import itertools
from collections.abc import Iterator, Sequence

from turbine.aggregates import Aggregate
from turbine.expr.node import COLUMN, Node, literal
from turbine.relational.normalising import columns_named
from turbine.relational.plan import (
    Filter,
    Group,
    Join,
    JoinKey,
    Project,
    Relation,
    Shared,
    Union,
    rebuild,
    steps_of,
)
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.estimates import Estimates
from turbine.udfs.aggregate import UserAggregate


def _is_inner(step: Relation) -> bool:
    return isinstance(step, Join) and step.how == "inner"


def push_down_semi_joins(plan: Relation) -> Relation:
    """Apply each semi or anti join to the one input of an inner join that it tests."""

    def sink(step: Relation) -> Relation:
        if not (isinstance(step, Join) and step.how in ("semi", "anti") and _is_inner(step.left)):
            return step
        if step.conditions or any(key.left.function != COLUMN for key in step.keys):
            return step  # these could fail on rows that the inner join drops
        used, inputs = names_in(*(key.left for key in step.keys)), list(step.left.inputs)
        for port, side in enumerate(inputs):
            if used.issubset(side.names.known):
                inputs[port] = sink(step.with_inputs(side, step.right))
                return step.left.with_inputs(*inputs)
        return step

    return rebuild(plan, sink)


def order_joins(plan: Relation) -> Relation:
    """Reorder each *region* of adjacent inner joins.

    Where the order of rows can be seen in the result, the joins stay as they were written, except
    that a table waits until some key connects it to the others.
    """
    steps = steps_of(plan)
    inner = [step for step in steps if _is_inner(step)]
    if not inner:
        return plan
    tops = set(inner).difference(each for step in inner for each in step.inputs)
    ordered, estimates = _steps_whose_order_shows(steps), Estimates()
    new: dict[Relation, Relation] = {}
    for step in steps:
        new[step] = step.with_inputs(*(new[each] for each in step.inputs))
        if step in tops:
            region = _Region(new[step])
            keeps_order = step in ordered or step.is_stream
            joined = region.in_written_order() if keeps_order else region.smallest_first(estimates)
            is_same = joined.names == step.names
            new[step] = joined if is_same else Project((joined,), columns_named(step.names.known))
    return new[plan]


def _steps_whose_order_shows(steps: Sequence[Relation]) -> set[Relation]:
    found = {steps[-1]}
    for step in reversed(steps):
        if isinstance(step, Group):
            shows = any(map(_depends_on_order, step.values.values()))
            found.update(step.inputs if shows else ())
        elif isinstance(step, Join):
            is_filter = step.how in ("semi", "anti")
            found.update(step.inputs[: 1 if is_filter else 2] if step in found else ())
        elif step in found or not isinstance(step, Project | Filter | Union | Shared):
            found.update(step.inputs)
    return found


def _depends_on_order(value: Aggregate) -> bool:
    return isinstance(value, UserAggregate) or value.arriving_by(literal(0)) is not value


class _Region:
    """Some tables, and the keys and conditions by which inner joins connect them."""

    def __init__(self, top: Relation) -> None:
        self._keys: list[JoinKey] = []
        self._conditions: list[Node] = []
        self._tables = list(self._flatten(top))
        self._names_in = {
            node: names_in(node)
            for node in (*self._conditions, *(node for key in self._keys for node in key[:2]))
        }

    def _flatten(self, step: Relation) -> Iterator[Relation]:
        if not (isinstance(step, Join) and step.how == "inner"):
            yield step
            return
        for each in step.inputs:
            yield from self._flatten(each)
        self._keys += step.keys
        self._conditions += step.conditions

    def _join(self, left: Relation, right: Relation) -> Join:
        """Join two parts of the region, on all that connects them and has not been applied."""
        on_left, on_right = set(left.names.known), set(right.names.known)
        both, used = on_left | on_right, self._names_in
        keys, conditions = [], [each for each in self._conditions if used[each] <= both]
        for key in self._keys:
            if used[key.left] <= on_left and used[key.right] <= on_right:
                keys.append(key)
            elif used[key.left] <= on_right and used[key.right] <= on_left:
                keys.append(key._replace(left=key.right, right=key.left))
            elif used[key.left] | used[key.right] <= both:
                conditions.append(Node("equal", (key.left, key.right)))
        return Join((left, right), "inner", keys, conditions)

    def _apply(self, join: Join) -> None:
        """Put a join in the place of its two inputs."""
        names, used = set(join.names.known), self._names_in
        self._keys = [key for key in self._keys if not used[key.left] | used[key.right] <= names]
        self._conditions = [each for each in self._conditions if not used[each] <= names]
        self._tables = [join, *(each for each in self._tables if each not in join.inputs)]

    def in_written_order(self) -> Relation:
        while len(self._tables) > 1:
            joins = [self._join(self._tables[0], other) for other in self._tables[1:]]
            self._apply(min(joins, key=lambda join: not join.keys))
        return self._tables[0]

    def smallest_first(self, estimates: Estimates) -> Relation:
        """Repeatedly make the join with the fewest rows, with its smaller input on the right."""
        while len(self._tables) > 1:
            largest_first = sorted(self._tables, key=estimates.rows, reverse=True)
            joins = itertools.starmap(self._join, itertools.combinations(largest_first, 2))
            self._apply(min(joins, key=lambda join: (not join.keys, estimates.rows(join))))
        return self._tables[0]
