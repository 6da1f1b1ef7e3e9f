"""Aggregates one input of a join by the join's keys first, so that far fewer rows are joined."""

from dataclasses import replace

import pyarrow as pa

from turbine import aggregates as agg
from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import Aggregate
from turbine.expr import Expr
from turbine.expr.node import COLUMN, column
from turbine.operators.pieces import spare_names
from turbine.planner.columns import References
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import Group, Join, Project, Relation, rebuild
from turbine.relational.rewrites.columns import is_harmless, type_of_node
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.estimates import Estimates

LEAST_ROWS_PER_GROUP = 8
_LEAST_MATCHED = 0.5  # if fewer of the input's rows have a match, the join is the better filter
_MOST_SUMMED_DIGITS = 26  # a trillion such decimals cannot overflow


def aggregate_before_joins(plan: Relation) -> Relation:
    estimates = Estimates(plan)

    def change(step: Relation) -> Relation:
        if not isinstance(step, Group) or not step.keys or step.is_stream:
            return step
        project = step.input if isinstance(step.input, Project) else None
        join = (project or step).input
        if not isinstance(join, Join) or join.how not in ("inner", "left"):
            return step
        if join.conditions or not join.keys or not estimates.is_large:
            return step
        group = step.with_nodes(substitute(step.nodes, project.columns)) if project else step
        ports = (1, 0) if join.how == "inner" else (1,)
        port = next((n for n in ports if _suits(group, join, n, estimates)), None)
        return step if port is None else _in_two_steps(group, join, port)

    return rebuild(plan, change)


def _suits(group: Group, join: Join, port: int, estimates: Estimates) -> bool:
    """Return whether aggregating this input first is right, and pays."""
    side, keys = join.inputs[port], [key.right if port else key.left for key in join.keys]
    own = set(side.names.known)
    if own & names_in(*group.keys.values()) or References(group.nodes).functions:
        return False
    if not names_in(*(node for value in group.values.values() for node in value.nodes)) <= own:
        return False
    if any(node.function != COLUMN for node in keys):
        return False
    rows = estimates.rows(side)
    if estimates.rows(_by_keys(join, port)) * LEAST_ROWS_PER_GROUP > rows:
        return False
    if estimates.rows(replace(join, how="inner")) < rows * _LEAST_MATCHED:
        return False
    return all(_can_be_split(value, side, join) for value in group.values.values())


def _by_keys(join: Join, port: int) -> Group:
    names = names_in(*(key.right if port else key.left for key in join.keys))
    return Group((join.inputs[port],), columns_named(sorted(names)), {})


def _can_be_split(value: Aggregate, side: Relation, join: Join) -> bool:
    """Return whether an aggregate can be made of partial results, none of which can fail."""
    if type(value) not in (agg.Count, agg.Sum, agg.Min, agg.Max) or value.where is not None:
        return False
    if not value.args:
        return True
    (x,) = value.args
    # Only a plain column is sure to be null where a left join finds no match.
    if (join.how == "left" and x.function != COLUMN) or not is_harmless(x, side):
        return False
    dtype = dtypes.logical(type_of_node(side, x))
    if type(value) is not agg.Sum:
        return type(value) is agg.Count or dtypes.is_number(dtype) or dtypes.is_time(dtype)
    if dtypes.is_decimal(dtype):
        return bool(dtype.precision <= _MOST_SUMMED_DIGITS)
    return bool(pa.types.is_integer(dtype) and dtype.bit_width <= 32)


def _in_two_steps(group: Group, join: Join, port: int) -> Relation:
    partials, totals = dict[str, Aggregate](), dict[str, Aggregate]()
    spare = spare_names(join.names.known, "$partial:")
    for name, value in group.values.items():
        partials[partial := next(spare)] = value
        if type(value) is agg.Count:  # a row with no match counts once, but has no values
            totals[name] = agg.Sum(fn.if_null(Expr(column(partial)), 0 if value.args else 1))
        else:
            totals[name] = value.with_nodes({value.args[0]: column(partial)})
    inputs = list(join.inputs)
    inputs[port] = replace(_by_keys(join, port), values=partials)
    return replace(group, inputs=(join.with_inputs(*inputs),), values=totals)
