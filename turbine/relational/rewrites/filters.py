"""Moves filters below joins, sorts, groupings and unions.

A condition that moves down meets rows that a join would have dropped, and it must not fail on
those. So one that can fail stays where it is, and a copy that keeps its failing rows moves instead.
A condition that calls a user's function does not move at all, unless it is a join's key.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from turbine import dtypes
from turbine import functions as fn
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node
from turbine.planner.columns import References
from turbine.relational.normalising import substitute
from turbine.relational.plan import Filter, Group, Join, Project, Relation, Shared, Sort, Union
from turbine.relational.rewrites.columns import are_interchangeable, is_harmless, type_of
from turbine.relational.rewrites.conditions import (
    as_key,
    factored,
    implied_on,
    joined,
    names_in,
    terms,
)
from turbine.relational.rewrites.join_keys import with_keys

# The kinds of join that give the same result if a side is filtered before them instead of after.
_FILTERS_LEFT_FIRST = ("inner", "left", "semi", "anti", "single")
_FILTERS_RIGHT_FIRST = ("inner", "right")


def push_down_filters(plan: Relation) -> Relation:
    return _Pushdown().push(plan, [])


def filtered(plan: Relation, conditions: Sequence[Node]) -> Relation:
    return Filter((plan,), conditions) if conditions else plan


class _Pushdown:
    def __init__(self) -> None:
        self._shared: dict[Relation, Relation] = {}

    def push(self, plan: Relation, safe: list[Node]) -> Relation:
        """Return a plan with some conditions, which cannot fail, applied as early as possible."""
        match plan:
            case Filter() if _may_pass(plan, plan.input):
                moved, kept = _split(plan.conditions, plan.input)
                return filtered(self.push(plan.input, [*moved, *safe]), kept)
            case Project() if safe:
                return self._push_through(plan, plan.columns, safe)
            case Group() if safe and plan.keys and not plan.is_stream:
                exact = {
                    n: v for n, v in plan.keys.items() if are_interchangeable(plan.input, v, v)
                }
                return self._push_through(plan, exact, safe)
            case Union() if safe and _has_one_type(plan, names_in(*safe)):
                return plan.with_inputs(*(self.push(each, safe) for each in plan.inputs))
            case Sort():
                return plan.with_inputs(self.push(plan.input, safe))
            case Join():
                return self._push_into_join(plan, safe)
            case Shared():
                if plan not in self._shared:
                    self._shared[plan] = plan.with_inputs(self.push(plan.input, []))
                return filtered(self._shared[plan], safe)
        return filtered(plan.with_inputs(*(self.push(each, []) for each in plan.inputs)), safe)

    def _push_through(self, plan: Relation, made: Mapping[str, Node], safe: list[Node]) -> Relation:
        """Move below a step the conditions on those of its columns that it takes unchanged."""
        renamed = {name: node for name, node in made.items() if node.function == COLUMN}
        moved = [each for each in safe if names_in(each).issubset(renamed)]
        new = substitute(moved, renamed)
        below = self.push(plan.input, [new[each] for each in moved])
        return filtered(plan.with_inputs(below), [each for each in safe if each not in moved])

    def _push_into_join(self, join: Join, safe: list[Node]) -> Relation:
        pairs = Join(join.inputs, "inner")
        own, unsafe = _split(join.conditions, pairs)
        # Each side's filter, the join's conditions, and the filter after it.
        left: list[Node] = []
        right: list[Node] = []
        within: list[Node] = []
        after: list[Node] = []

        def place(condition: Node, may_left: bool, may_right: bool, otherwise: list[Node]) -> None:
            sides = [(left, join.left)] * may_left + [(right, join.right)] * may_right
            for pushed, side in sides:
                if names_in(condition).issubset(side.names.known):
                    pushed.append(condition)
                    return
            for pushed, side in sides:
                pushed += implied_on(condition, side.names.known)
            otherwise.append(condition)

        how = join.how
        for each in own:
            place(each, how in ("inner", "right", "semi"), how not in ("right", "full"), within)
        rest = within if how == "inner" else after
        for each in safe:
            place(each, how in _FILTERS_LEFT_FIRST, how in _FILTERS_RIGHT_FIRST, rest)
        (after if how == "inner" else within).extend(unsafe)
        inputs = self.push(join.left, left), self.push(join.right, right)
        return filtered(replace(join, inputs=inputs, conditions=within), after)


def _split(conditions: Sequence[Node], plan: Relation) -> tuple[list[Node], list[Node]]:
    """Return the terms of some conditions on a plan that may move, and those that must stay."""
    moved: list[Node] = []
    kept: list[Node] = []
    for condition in conditions:
        if is_harmless(condition, plan, is_condition=True):
            moved += (part for term in terms(condition) for part in _in_parts(term))
            continue
        staying = []
        for term in terms(condition):
            if _may_move(term, plan):
                moved += _in_parts(term)
                continue
            moved += (each for each in factored(term)[0] if _may_move(each, plan))
            staying.append(term)
            if not References([term]).functions:
                moved.append(fn.if_null(fn.try_(fn.if_null(Expr(term), False)), True).node)
        kept += [joined(staying)] if staying else []
    return moved, kept


def _in_parts(term: Node) -> list[Node]:
    common, rest = factored(term)
    return [*common, *filter(None, [rest])]


def _may_move(term: Node, plan: Relation) -> bool:
    is_repeatable = all(each.deterministic for each in References([term]).functions)
    return (is_repeatable and _is_key(term, plan)) or is_harmless(term, plan, is_condition=True)


def _may_pass(step: Filter, below: Relation) -> bool:
    """Return whether a part of a filter might move below the step that it follows."""
    while isinstance(below, Filter | Project):
        below = below.input
    if isinstance(below, Group):
        return below is not step.input or not names_in(*step.conditions).isdisjoint(below.keys)
    return isinstance(below, Join | Sort | Union)


def _has_one_type(union: Union, names: set[str]) -> bool:
    """Return whether a union leaves these columns as they are in its inputs."""
    types = [[type_of(each, name) for each in union.inputs] for name in names]
    return all(each == own[0] and not dtypes.is_ordered(each) for own in types for each in own)


def _is_key(term: Node, plan: Relation) -> bool:
    """Return whether a condition would become a key of inner joins that still lack one."""
    used = names_in(term)
    while isinstance(plan, Join) and term.function == "equal":
        left, right = plan.left.names.known, plan.right.names.known
        if used.issubset(left) and plan.how in _FILTERS_LEFT_FIRST:
            plan = plan.left
        elif used.issubset(right) and plan.how in _FILTERS_RIGHT_FIRST:
            plan = plan.right
        elif plan.how == "inner":
            sides = [left, right, *_names_of_tables(plan)]
            links = any(as_key(term, side, used.difference(side)) for side in sides)
            return links and _lacks_a_key(plan)
        else:
            break
    return False


def _lacks_a_key(plan: Relation) -> bool:
    if not (isinstance(plan, Join) and plan.how == "inner"):
        return False
    return not with_keys(plan).keys or any(map(_lacks_a_key, plan.inputs))


def _names_of_tables(plan: Relation) -> Iterator[Sequence[str]]:
    while isinstance(plan, Join) and plan.how == "inner":
        yield plan.right.names.known
        plan = plan.left
