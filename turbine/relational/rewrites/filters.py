"""Moves filters below joins and sorts.

A condition that moves down meets rows that a join would have dropped, and it must not fail on
those. So one that can fail stays where it is, and a copy that keeps its failing rows moves instead.
A condition that calls a user's function does not move at all, unless it is a join's key.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from turbine import functions as fn
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node
from turbine.ir.ops import FALSE
from turbine.planner.bind import Binding
from turbine.planner.columns import References
from turbine.relational.lowering import lower
from turbine.relational.normalising import substitute
from turbine.relational.plan import Filter, Join, Project, Relation, Shared, Sort
from turbine.relational.rewrites.conditions import (
    as_key,
    common_terms,
    implied_on,
    joined,
    names_in,
    terms,
)

# The kinds of join that give the same result if a side is filtered before them instead of after.
_FILTERS_LEFT_FIRST = ("inner", "left", "semi", "anti", "single")
_FILTERS_RIGHT_FIRST = ("inner", "right")


def push_down_filters(plan: Relation) -> Relation:
    return _Pushdown().push(plan, [])


def _filtered(plan: Relation, conditions: Sequence[Node]) -> Relation:
    return Filter((plan,), conditions) if conditions else plan


class _Pushdown:
    def __init__(self) -> None:
        self._shared: dict[Relation, Relation] = {}
        self._schema_of = functools.cache(lambda plan: lower(plan).schema)

    def push(self, plan: Relation, safe: list[Node]) -> Relation:
        """Return a plan with some conditions, which cannot fail, applied as early as possible."""
        match plan:
            case Filter() if _is_above_join_or_sort(plan):
                moved, kept = self._split(plan.conditions, plan.input)
                return _filtered(self.push(plan.input, [*moved, *safe]), kept)
            case Project(columns=columns) if safe:
                renamed = {name: node for name, node in columns.items() if node.function == COLUMN}
                moved = [each for each in safe if names_in(each).issubset(renamed)]
                new = substitute(moved, renamed)
                below = self.push(plan.input, [new[each] for each in moved])
                return _filtered(plan.with_inputs(below), [c for c in safe if c not in moved])
            case Sort():
                return plan.with_inputs(self.push(plan.input, safe))
            case Join():
                return self._push_into_join(plan, safe)
            case Shared():
                if plan not in self._shared:
                    self._shared[plan] = plan.with_inputs(self.push(plan.input, []))
                return _filtered(self._shared[plan], safe)
        return _filtered(plan.with_inputs(*(self.push(each, []) for each in plan.inputs)), safe)

    def _push_into_join(self, join: Join, safe: list[Node]) -> Relation:
        pairs = Join(join.inputs, "inner")
        own, unsafe = self._split(join.conditions, pairs)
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
        return _filtered(replace(join, inputs=inputs, conditions=within), after)

    def _split(self, conditions: Sequence[Node], plan: Relation) -> tuple[list[Node], list[Node]]:
        """Return the terms of some conditions on a plan that may move, and those that must stay."""
        moved: list[Node] = []
        kept: list[Node] = []
        for condition in conditions:
            staying = []
            for term in terms(condition):
                moved += (each for each in common_terms(term) if self._may_move(each, plan))
                if self._may_move(term, plan):
                    moved.append(term)
                    continue
                staying.append(term)
                if not References([term]).functions:
                    moved.append(fn.if_null(fn.try_(fn.if_null(Expr(term), False)), True).node)
            kept += [joined(staying)] if staying else []
        return moved, kept

    def _may_move(self, term: Node, plan: Relation) -> bool:
        references = References([term])
        if all(each.deterministic for each in references.functions) and _is_key(term, plan):
            return True
        if references.functions:
            return False
        schema = self._schema(plan)
        fields = {each: schema.field(each.name) for each in references.columns}
        binding = Binding((), term, fields, {}, uses_fallback=False)
        return binding.keep.failure.rows is FALSE

    def _schema(self, plan: Relation) -> pa.Schema:
        """Return a plan's schema, without binding each join of a chain again and again."""
        if isinstance(plan, Join):
            inputs = plan.inputs[:1] if plan.how in ("semi", "anti") else plan.inputs
            return pa.schema([field for each in inputs for field in self._schema(each)])
        return self._schema(plan.input) if isinstance(plan, Filter) else self._schema_of(plan)


def _is_above_join_or_sort(plan: Relation) -> bool:
    while isinstance(plan, Filter | Project):
        plan = plan.input
    return isinstance(plan, Join | Sort)


def _is_key(term: Node, plan: Relation) -> bool:
    """Return whether a condition would become the key of an inner join."""
    used = names_in(term)
    while isinstance(plan, Join):
        left, right = plan.left.names.known, plan.right.names.known
        if used.issubset(left) and plan.how in _FILTERS_LEFT_FIRST:
            plan = plan.left
        elif used.issubset(right) and plan.how in _FILTERS_RIGHT_FIRST:
            plan = plan.right
        else:
            return plan.how == "inner" and as_key(term, left, right) is not None
    return False
