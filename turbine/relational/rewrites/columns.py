"""Finds where a plan's columns come from, and what their types say about expressions on them."""

from collections.abc import Collection

import pyarrow as pa

from turbine import dtypes
from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, Node, literal, replace_nodes
from turbine.ir.ops import FALSE
from turbine.ir.values import Value
from turbine.operators.aggregate import AggregateOperator
from turbine.planner.bind import Binding
from turbine.planner.columns import References
from turbine.relational import plan
from turbine.relational.lowering import lower
from turbine.relational.plan import Relation


def origin(step: Relation, name: str) -> tuple[Relation, str]:
    """Return the step that first has a column's values, and what it calls them."""
    while True:
        if isinstance(step, plan.Project | plan.Group):
            node = (step.keys if isinstance(step, plan.Group) else step.columns).get(name)
            if node is None or node.function != COLUMN:
                return step, name
            step, name = step.input, node.options["name"]
            continue
        holder = next((each for each in step.inputs if name in each.names.known), None)
        if holder is None or isinstance(step, plan.Union | plan.LateralJoin):
            return step, name
        step = holder


def type_of(step: Relation, name: str) -> pa.DataType:
    """Return a column's type. This binds only what the column is computed from, where it can."""
    step, name = origin(step, name)
    if isinstance(step, plan.Scan) and step.opened:
        return step.opened.schema.field(name).type
    if isinstance(step, plan.Project):
        return type_of_node(step.input, step.columns[name])
    if isinstance(step, plan.Group) and name in step.values:
        used = References(step.values[name].nodes).columns
        given = pa.schema({each.name: type_of(step.input, each.name) for each in used})
        return AggregateOperator({}, {name: step.values[name]}, None).schema(given).field(0).type
    return lower(step).schema.field(name).type


def type_of_node(step: Relation, node: Node) -> pa.DataType:
    return value_of(step, node).type


def value_of(step: Relation, node: Node) -> Value:
    return _bind(node, step).values[node]


def _bind(node: Node, step: Relation, *, is_condition: bool = False) -> Binding:
    used = References([node]).columns
    fields = {each: pa.field(each.name, type_of(step, each.name)) for each in used}
    roots, where = ([], node) if is_condition else ([(node, None)], None)
    return Binding(roots, where, fields, {}, uses_fallback=False)


def is_harmless(node: Node, step: Relation, *, is_condition: bool = False) -> bool:
    """Return whether computing an expression for more of a step's rows could have no effect."""
    if node.function == COLUMN and not is_condition:
        return True
    if References([node]).functions:
        return False
    binding = _bind(node, step, is_condition=is_condition)
    return (binding.keep if is_condition else binding.values[node]).failure.rows is FALSE


def rejects_nulls(condition: Node, step: Relation, names: Collection[str]) -> bool:
    """Return whether a condition drops every row in which all these columns are null."""

    def as_null(node: Node) -> Node | None:
        is_null = node.function == COLUMN and node.options["name"] in names
        return literal(None, type_of(step, node.options["name"])) if is_null else None

    blank = replace_nodes([condition], as_null)[condition]
    if blank is condition or References([condition]).functions:
        return False
    try:
        return _bind(blank, step, is_condition=True).keep.data is FALSE
    except ExpressionError:  # no literal has the column's type
        return False


def are_interchangeable(step: Relation, a: Node, b: Node) -> bool:
    """Return whether two expressions are columns that no function tells apart when they are equal.

    That is not so for 0.0 and -0.0, for different types, or for two orders of categories.
    """
    if not a.function == b.function == COLUMN:
        return False
    first, second = (type_of(step, each.options["name"]) for each in (a, b))
    if dtypes.is_ordered(first) or dtypes.is_ordered(second):
        return False
    dtype = dtypes.logical(first)
    is_exact = pa.types.is_integer(dtype) or dtypes.is_time(dtype) or dtype == dtypes.STR
    return bool(is_exact and dtype == dtypes.logical(second))
