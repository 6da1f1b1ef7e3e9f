"""Binding: giving every node a typed value, by its function's rule."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG, COLUMN, LITERAL, Node, walk
from turbine.expr.printer import to_python
from turbine.functions.casts import cast_literal
from turbine.functions.support.arrays import load
from turbine.functions.support.conversion import literal_value
from turbine.ir.ops import Op
from turbine.ir.values import Value
from turbine.planner.columns import Reference


def bind(roots: Iterable[Node], columns: Mapping[Reference, Op]) -> dict[Node, Value]:
    """The value of each node under the roots, arguments first."""
    values: dict[Node, Value] = {}
    for node in walk(roots):
        try:
            value = _evaluate(node, [values[arg] for arg in node.args], columns)
        except ExpressionError as error:
            raise ExpressionError(f"{error}\n  in {to_python(node, longest=300)}") from None
        values[node] = replace(value, node=node)
    return values


def _evaluate(node: Node, args: list[Value], columns: Mapping[Reference, Op]) -> Value:
    if node.function == COLUMN:
        return load(columns[Reference(**node.options)])
    if node.function == LITERAL:
        value, dtype = literal_value(node.options["value"]), node.options["dtype"]
        return value if dtype is None else cast_literal(value, dtype)
    rule: Callable[..., Value] = CATALOG[node.function].rule
    return rule(*node.arguments(args, lambda _, option: option))
