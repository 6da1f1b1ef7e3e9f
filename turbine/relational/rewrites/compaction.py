"""Ends a kernel where few rows are left, in a chain of joins.

A kernel keeps each row in its lane, so the steps after a selective one would run mostly on empty
lanes. Copying out the rows that are left costs less than that.
"""

from dataclasses import replace

from turbine import dtypes
from turbine.expr.node import COLUMN
from turbine.planner.columns import References
from turbine.relational.plan import (
    Compact,
    Filter,
    Group,
    Join,
    Project,
    Relation,
    Scan,
    rebuild,
    steps_of,
)
from turbine.relational.rewrites.columns import type_of
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.estimates import Estimates

ROWS_WORTH_COMPACTING = 500_000
_SPARSE, _VERY_SPARSE = 0.15, 0.05  # shares of the rows that a kernel reads


def _start_of_kernel(step: Relation) -> tuple[Relation, bool]:
    """Return the step whose rows a kernel reads, and whether it probes a join up to this step."""
    has_join = False
    while isinstance(step, Filter | Project | Join):
        has_join, step = has_join or isinstance(step, Join), step.input
    return step, has_join


def _calls_functions(plan: Relation) -> bool:
    """Return whether a user's function is called, which two kernels might then both do."""
    return bool(References(node for step in steps_of(plan) for node in step.nodes).functions)


def compact_sparse_rows(plan: Relation) -> Relation:
    estimates = Estimates(plan)

    def change(step: Relation) -> Relation:
        if not isinstance(step, Join | Group) or step.is_stream:
            return step
        start, has_join = _start_of_kernel(step.input)
        if not (has_join or isinstance(step, Join)) or not estimates.is_large:
            return step
        if (rows := estimates.rows(start)) < ROWS_WORTH_COMPACTING:
            return step
        if estimates.rows(step.input) <= rows * _SPARSE and not _calls_functions(step.input):
            return step.with_inputs(Compact((step.input,)), *step.inputs[1:])
        return step

    return rebuild(plan, change)


def delay_text_filters(plan: Relation) -> Relation:
    """Test text only after a join that keeps very few rows, as its probe is the cheaper test."""
    estimates = Estimates(plan)

    def change(join: Relation) -> Relation:
        if not (isinstance(join, Join) and join.how == "inner") or join.is_stream:
            return join
        test = join.left
        if not (isinstance(test, Filter) and isinstance(scan := test.input, Scan)):
            return join
        if not join.keys or any(key.left.function != COLUMN for key in join.keys):
            return join  # these could fail on rows that the filter drops
        types = (dtypes.logical(type_of(scan, name)) for name in names_in(*test.conditions))
        if estimates.rows(scan) < ROWS_WORTH_COMPACTING or dtypes.STR not in types:
            return join
        if _calls_functions(test):
            return join
        pairs = replace(join, inputs=(scan, join.right), conditions=())
        if estimates.rows(pairs) > min(estimates.rows(scan) * _VERY_SPARSE, estimates.rows(test)):
            return join
        return Filter((Compact((pairs,)),), [*test.conditions, *join.conditions])

    return rebuild(plan, change)
