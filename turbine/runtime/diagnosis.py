"""Finding the first row that failed, and why.

A kernel reports only that some row did. The masks of failed rows are ops like any other, so a
second plan has them as its outputs, and the failure is followed down through them to its cause.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import NoReturn

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import BOOL
from turbine.errors import ComputeError, TurbineError
from turbine.expr.node import LAMBDA, LITERAL, Node
from turbine.expr.printer import shorten, show, to_python
from turbine.forking import cached_property
from turbine.functions.types.decoding import materialise
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.ops import TRUE, Op
from turbine.ir.values import Failure
from turbine.lazy import pc
from turbine.planner.bind import Binding, output_line
from turbine.planner.schedule import schedule
from turbine.runtime.executor import Executor
from turbine.runtime.inputs import columns_of, in_pieces

_ROWS_AT_A_TIME = 1 << 16


class BailOut(Exception):
    """A row failed in a speculative plan, so the fallback plan has to run."""


class Diagnosis:
    """Raises the `ComputeError` for the first row that fails in a bound program."""

    def __init__(self, binding: Binding) -> None:
        self._failure, self._values = binding.failure, binding.values
        self._outputs = binding.nodes_by_output
        self._is_speculative = binding.calls.is_speculative
        self._operands = functools.cache(self._plan_operands)

    @cached_property
    def _failures(self) -> list[Failure]:
        return postorder([self._failure], lambda each: each.causes)

    @cached_property
    def _masks(self) -> Executor:
        return Executor(schedule([ops.pack(BOOL, each.rows, TRUE) for each in self._failures]))

    @cached_property
    def _owners(self) -> dict[Failure, Node]:
        """The innermost node that has each failure."""
        return {value.failure: node for node, value in reversed(self._values.items())}

    def raise_first(
        self, positions: Mapping[Op, int], batches: Iterable[pa.RecordBatch]
    ) -> NoReturn:
        """Raise the error of the first row that fails, or `BailOut` if the plan is speculative.

        `positions` says where each input column is in the batches.
        """
        if self._is_speculative:
            raise BailOut
        earlier_rows = 0
        for piece in in_pieces(batches, _ROWS_AT_A_TIME):
            masks = self._masks.run(columns_of(positions, piece), len(piece))
            if masks[-1].true_count:
                row = pc.indices_nonzero(masks[-1])[0].as_py()
                pairs = zip(self._failures, masks, strict=True)
                failed = {failure for failure, mask in pairs if mask[row].as_py()}
                node, cause = self._cause(failed)
                problem = self._problem(
                    node, cause.reason, columns_of(positions, piece.slice(row, 1))
                )
                error = ComputeError(problem + self._output_line(failed), earlier_rows + row)
                error.input, error.origin = piece.slice(row, 1), cause.rows
                raise error from None
            earlier_rows += len(piece)
        raise TurbineError("a row failed, but not again; was the input changed during the call?")

    def _cause(self, failed: set[Failure]) -> tuple[Node, Failure]:
        """Follow a row's failure down to its root cause, and return that with the node at fault."""
        failure, node = self._failure, None
        while True:
            node = self._owners.get(failure, node)
            if not failure.causes:
                assert node is not None
                return node, failure
            failure = next(cause for cause in failure.causes if cause in failed)

    def _output_line(self, failed: set[Failure]) -> str:
        return output_line(
            self._outputs, lambda nodes: any(self._values[node].failure in failed for node in nodes)
        )

    def _plan_operands(self, node: Node) -> tuple[list[Node], Executor]:
        # Of a long `when` or `coalesce`, the first few will do.
        operands = [
            arg for arg in dict.fromkeys(node.args) if arg.function not in (LITERAL, LAMBDA)
        ][:6]
        return operands, Executor(schedule([materialise(self._values[arg]) for arg in operands]))

    def _problem(self, node: Node, reason: str, row: dict[Op, pa.Array]) -> str:
        """Return an error's text: the reason, the expression, and its operands' values."""
        operands, executor = self._operands(node)
        lines = [reason, f"  in {to_python(node, longest=300)}"]
        for operand, values in zip(operands, executor.run(row, 1), strict=True):
            lines.append(f"  where {to_python(operand, longest=120)} is {show_first(values)}")
        return "\n".join(lines)


def show_first(values: pa.Array) -> str:
    """Return an array's first value as text for a message."""
    try:
        value = values[0].as_py()
    except (OverflowError, ValueError, LookupError):
        return f"{_show_stored(values[0])} ({dtypes.name(values.type)})"
    return str(value) if dtypes.is_time(values.type) else shorten(show(value), 200)


def _show_stored(value: pa.Scalar) -> str:
    """Show a value that Python cannot hold, such as text that is not UTF-8 or a time past 9999."""
    if isinstance(value, pa.StringScalar):
        return shorten(repr(value.as_buffer().to_pybytes()), 200)
    return str(value.value) if pa.types.is_temporal(value.type) else "a value that cannot be shown"
