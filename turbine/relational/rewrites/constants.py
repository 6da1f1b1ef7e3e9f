"""Fixes the types of columns of constants, before other passes move steps across them.

A plain constant takes the type of what it meets, until an operator has stored it in a column. That
must hold whether or not the operator ends up between the constant and its reader.
"""

import contextlib
from dataclasses import replace

from turbine import dtypes
from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node
from turbine.planner.columns import References
from turbine.relational.plan import Join, Project, Relation, Sort, Union, rebuild
from turbine.relational.rewrites.columns import value_of


def fix_types_of_constants(plan: Relation) -> Relation:
    def fixed(step: Relation) -> Relation:
        if not isinstance(step, Project):
            return step
        columns = {name: with_fixed_type(node, step.input) for name, node in step.columns.items()}
        is_same = all(columns[name] is node for name, node in step.columns.items())
        return step if is_same else replace(step, columns=columns)

    def change(step: Relation) -> Relation:
        stores_columns = isinstance(step, Join | Sort | Union)
        return step.with_inputs(*map(fixed, step.inputs)) if stores_columns else step

    return rebuild(plan, change)


def with_fixed_type(node: Node, step: Relation) -> Node:
    """Return an expression that has the type of its column, whatever it meets."""
    if node.function == COLUMN or (used := References([node])).columns or used.functions:
        return node
    with contextlib.suppress(ExpressionError):  # which is raised later, if the column is needed
        if (value := value_of(step, node)).weak and value.type != dtypes.NULL:
            return fn.cast(Expr(node), value.type).node
    return node
