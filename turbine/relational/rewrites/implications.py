"""Uses what a filter implies for the join that it stands above or below."""

from dataclasses import replace

from turbine.expr.node import Node
from turbine.operators.join import JoinKind
from turbine.relational.normalising import substitute
from turbine.relational.plan import Filter, Join, Relation, rebuild
from turbine.relational.rewrites.columns import are_interchangeable, is_harmless, rejects_nulls
from turbine.relational.rewrites.conditions import names_in, terms
from turbine.relational.rewrites.filters import filtered, push_down_filters
from turbine.relational.rewrites.join_keys import find_join_keys

# Each kind of join, by whether it keeps the left rows and the right rows that have no match.
_KINDS: dict[tuple[bool, bool], JoinKind] = {
    (False, False): "inner",
    (True, False): "left",
    (False, True): "right",
    (True, True): "full",
}
_KEEPS = {how: keeps for keeps, how in _KINDS.items()}


def simplify_outer_joins(plan: Relation) -> Relation:
    """Stop an outer join from keeping rows with no match, if the filter after it drops them."""
    while (simpler := rebuild(plan, _simplified)) is not plan:
        plan = push_down_filters(simpler)
    return plan


def _simplified(step: Relation) -> Relation:
    join = step.input if isinstance(step, Filter) else None
    if not (isinstance(join, Join) and join.how in ("left", "right", "full")):
        return step
    keeps_left, keeps_right = (
        keeps and not any(rejects_nulls(each, join, other.names.known) for each in step.nodes)
        for keeps, other in zip(_KEEPS[join.how], (join.right, join.left), strict=True)
    )
    how = _KINDS[keeps_left, keeps_right]
    return step if how == join.how else step.with_inputs(replace(join, how=how))


def copy_filters_across_keys(plan: Relation) -> Relation:
    """Apply a filter on one side's key to the other side too: `a = b` and `a < 5` imply `b < 5`."""
    copied = rebuild(plan, _with_copies)
    return plan if copied is plan else find_join_keys(push_down_filters(copied))


def _with_copies(join: Relation) -> Relation:
    if not isinstance(join, Join) or join.how == "full":
        return join
    left, right = [], []
    for key in join.keys:
        if join.how != "right":
            right += _copies(join, join.left, key.left, key.right)
        if join.how in ("inner", "right", "semi"):
            left += _copies(join, join.right, key.right, key.left)
    return join.with_inputs(filtered(join.left, left), filtered(join.right, right))


def _copies(join: Join, side: Relation, key: Node, other: Node) -> list[Node]:
    """Return the conditions that hold for one side's key, in terms of the other side's key."""
    if (name := key.options.get("name")) is None or not (known := _conditions_on(side, name)):
        return []
    if not are_interchangeable(Join(join.inputs, "inner"), key, other):
        return []
    known = [each for each in known if is_harmless(each, side, is_condition=True)]
    new = substitute(known, {name: other})
    return [new[each] for each in known]


def _conditions_on(step: Relation, name: str) -> list[Node]:
    """Return some conditions on just one column that hold for all of a step's rows."""
    found = []
    while True:
        if isinstance(step, Filter):
            parts = (term for condition in step.conditions for term in terms(condition))
            found += [term for term in parts if names_in(term) == {name}]
            step = step.input
        elif isinstance(step, Join) and step.how == "inner":
            step = step.left if name in step.left.names.known else step.right
        else:
            return found
