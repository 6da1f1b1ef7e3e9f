"""A projection: outputs and a filter, bound to the types of their columns."""

import functools
import operator
from collections.abc import Mapping, Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import BOOL, DType
from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, Node
from turbine.functions.support import arrays
from turbine.functions.support.promotion import boolean
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Kind, Op, array_function
from turbine.ir.values import Value, to_array
from turbine.planner.bind import bind
from turbine.planner.columns import Reference
from turbine.planner.schedule import schedule


class Projection:
    def __init__(
        self, outputs: Sequence[Node], where: Node | None, fields: Mapping[Reference, pa.Field]
    ) -> None:
        columns = {name: ops.column(field.name, field.type) for name, field in fields.items()}
        self.schema = pa.schema(dict.fromkeys(fields.values()))
        self.columns = list(columns.values())
        self.outputs, self.where = outputs, where
        self.values = bind([*([] if where is None else [where]), *outputs], columns)

        # A bare column passes through as it is, whatever its type and encoding.
        results: list[Op] = []
        self.types: list[DType] = []
        for node in outputs:
            value = self.values[node]
            is_bare = node.function == COLUMN
            results.append(columns[Reference(**node.options)] if is_bare else materialise(value))
            self.types.append(results[-1].type if is_bare else value.encoding or value.type)

        self.failure = functools.reduce(operator.or_, (self.values[n].failure for n in outputs))
        if where is None:
            self.plan = schedule(results, self.failure.rows)
        else:
            test = condition(self.values[where])
            keep = test.valid & test.data
            self.plan = schedule(results, self.failure.rows, keep, test.failure.rows)
            self.failure = test.failure | self.failure.only(keep)


def condition(value: Value) -> Value:
    try:
        return boolean(value)
    except ExpressionError as error:
        raise ExpressionError(f"where: {error}") from None


def materialise(value: Value) -> Op:
    """The value as an array with an entry for every row, even if it is constant."""
    array = to_array(value)
    if array.kind is not Kind.LITERAL:
        return array
    if dtypes.is_native(value.type):
        return ops.pack(value.type, value.data, value.valid)
    return _repeat(value.type, ops.pack(BOOL, FALSE, TRUE), array)


@array_function(cost=0)
def _repeat(rows: pa.Array, value: pa.Scalar) -> pa.Array:
    return pa.repeat(arrays.wide(value), len(rows))
