"""Binding: giving every node a typed value, by its function's rule."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from turbine.dtypes import BOOL
from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG, COLUMN, LITERAL, Node, walk
from turbine.expr.printer import to_python
from turbine.functions.casts import cast_literal
from turbine.functions.support.arrays import load
from turbine.functions.support.conversion import literal_value
from turbine.functions.support.promotion import boolean
from turbine.ir import ops
from turbine.ir.ops import TRUE, Op
from turbine.ir.values import Failure, Value
from turbine.planner.columns import Reference
from turbine.planner.plan import Plan


class Binding:
    """Expressions and a filter, bound to the types of their columns."""

    plan: Plan
    failure: Failure  # of any row that matters

    def __init__(
        self, roots: Iterable[Node], where: Node | None, fields: Mapping[Reference, pa.Field]
    ) -> None:
        self._columns = {name: ops.column(field.name, field.type) for name, field in fields.items()}
        self.columns = list(self._columns.values())
        self.schema = pa.schema({field.name: field for field in fields.values()}.values())
        self.where = where
        self.values = bind([*([] if where is None else [where]), *roots], self._columns)

    def condition(self, where: Node | None) -> Value:
        """A filter, as a mask with no nulls."""
        if where is None:
            return Value(BOOL, TRUE)
        try:
            test = boolean(self.values[where])
        except ExpressionError as error:
            raise ExpressionError(f"where: {error}") from None
        return Value(BOOL, test.valid & test.data, failure=test.failure)

    def describe_outputs(self, label: Callable[[Node], str]) -> Iterator[str]:
        """The closing lines of the plan, as `explain` shows it."""
        raise NotImplementedError

    def output_name(self, array: Op) -> str | None:
        return None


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
