"""Finds the steps whose order of rows can be seen in a plan's result."""

from collections.abc import Sequence

from turbine.aggregates import Aggregate
from turbine.expr.node import literal
from turbine.relational.plan import Filter, Group, Join, Project, Relation, Shared, Union
from turbine.udfs.aggregate import UserAggregate


def steps_whose_order_shows(steps: Sequence[Relation]) -> set[Relation]:
    """Take all the steps of a plan, inputs first."""
    found = {steps[-1]}
    for step in reversed(steps):
        if isinstance(step, Group):
            found.update(step.inputs if any(map(_depends_on_order, step.values.values())) else ())
        elif isinstance(step, Join):
            is_filter = step.how in ("semi", "anti")
            found.update(step.inputs[: 1 if is_filter else 2] if step in found else ())
        elif step in found or not isinstance(step, Project | Filter | Union | Shared):
            found.update(step.inputs)
    return found


def _depends_on_order(value: Aggregate) -> bool:
    is_users = any(isinstance(each, UserAggregate) for each in value.operands)
    return is_users or value.arriving_by(literal(0)) is not value
