"""Tells a window that a filter keeps only the first rows of each partition."""

from dataclasses import replace

from turbine.expr.node import COLUMN, LITERAL, Node
from turbine.relational.plan import Filter, Relation, Window, rebuild
from turbine.relational.rewrites.conditions import terms

_MIRRORED = {"equal": "equal", "greater": "less", "greater_equal": "less_equal"}


def limit_windows(plan: Relation) -> Relation:
    def change(step: Relation) -> Relation:
        if not (isinstance(step, Filter) and isinstance(window := step.input, Window)):
            return step
        # These depend on no later row, so dropping such rows changes none of their values.
        if any(call.name not in ("row_number", "rank") for call in window.calls.values()):
            return step
        found = (_greatest_rank(term, window) for term in terms(step.conditions[0]))
        limit = min(filter(None, found), default=None)
        return step.with_inputs(replace(window, limit=limit)) if limit else step

    return rebuild(plan, change)


def _greatest_rank(condition: Node, window: Window) -> int | None:
    """Return a number that no rank which passes a condition exceeds, if it shows one."""
    if len(condition.args) != 2:
        return None
    test, (rank, number) = condition.function, condition.args
    if rank.function == LITERAL:
        test, rank, number = _MIRRORED.get(test, ""), number, rank
    is_rank = rank.function == COLUMN and rank.options["name"] in window.calls
    if not (is_rank and number.function == LITERAL and test in _MIRRORED.values()):
        return None
    value = number.options["value"]
    return max(1, value - (test == "less")) if type(value) is int else None
