"""Planning a projection: an array for each output, computed on the rows that a filter keeps."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DType
from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, LOOKUP, Node
from turbine.expr.printer import quote
from turbine.functions.types import categories
from turbine.functions.types.decoding import materialise
from turbine.ir.ops import Op
from turbine.planner.bind import Binding
from turbine.planner.columns import Reference
from turbine.planner.schedule import schedule


class Projection(Binding):
    """Named outputs and a filter, bound to column types, with the `plan` that computes them."""

    def __init__(
        self,
        outputs: Mapping[str, Node],
        where: Node | None,
        fields: Mapping[Reference, pa.Field],
        *,
        uses_fallback: bool = False,
    ) -> None:
        for name in (name for name in outputs if "\0" in name):  # Arrow's C interface would cut it
            raise ExpressionError(f"the output {name!r} has a NUL in its name; give it another")
        roots = ((node, None) for node in outputs.values())
        named = {name: [node] for name, node in outputs.items()}
        super().__init__(roots, where, fields, named, uses_fallback=uses_fallback)
        self.outputs = outputs
        arrays: list[Op] = []
        self.types: list[DType] = []
        for node in outputs.values():
            value = self.values[node]
            if node.function == COLUMN:  # it passes through in its own encoding
                array = self._columns[Reference(**node.options)]
            else:
                array = categories.as_column(value) if value.categories else materialise(value)
            arrays.append(array)
            is_encoded = node.function == COLUMN or value.categories
            self.types.append(array.type if is_encoded else value.encoding or value.type)
            if node.function == LOOKUP:  # a joined column keeps its encoding too
                stored = node.options["table"].output_type(node.options["column"])
                self.types[-1] = self.types[-1] if stored is None else stored

        failure = functools.reduce(operator.or_, (self.values[n].failure for n in outputs.values()))
        keep = self.keep
        self.failure = keep.failure | failure.only(keep.data)
        self.plan = schedule(arrays, failure.rows, keep.data if where else None, keep.failure.rows)

    def describe_outputs(self, label: Callable[[Node], str]) -> Iterator[str]:
        yield "output"
        for (name, node), dtype in zip(self.outputs.items(), self.types, strict=True):
            yield f"  {quote(name)}: {dtypes.name(dtype)} = {label(node)}"

    def results(self, label: Callable[[Node], str]) -> Iterator[tuple[str, str, list[Node]]]:
        for (name, node), dtype in zip(self.outputs.items(), self.types, strict=True):
            yield name, dtypes.name(dtype), [node]

    def output_name(self, array: Op) -> str | None:
        return dict(zip(self.plan.outputs, self.outputs, strict=True)).get(array)
