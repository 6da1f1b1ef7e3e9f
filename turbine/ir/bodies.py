"""The body of a lambda, as a graph of its own that runs on the items of lists.

While an expression is bound, a lambda's parameter is a column like any other. The ops that depend
on it are then cut out. What they read from the rest is *captured*: it is computed for each row, and
repeated for each of that row's items.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import DType
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.ops import TRUE, Kind, Op

_PARAMETER = "\0parameter"


@dataclass(frozen=True)
class Body:
    """An option of an array function, which the executor replaces by a function that runs it.

    That function takes an array for each of the `columns` and their length, and gives the outputs.
    """

    columns: tuple[Op, ...]
    outputs: tuple[Op, ...]


def is_repeatable(calls: Iterable[Op]) -> bool:
    """Return whether the lambdas of some calls depend only on their items, and on no lookup."""
    outputs = (
        op for call in calls for b in call.options if isinstance(b, Body) for op in b.outputs
    )
    inner = [op for op in postorder(outputs, ops.args_of) if op.kind is Kind.VECTOR]
    return not inner or (
        not any(op.detail.reads_dictionary for op in inner) and is_repeatable(inner)
    )


def parameter(level: int, role: str, dtype: DType) -> Op:
    return ops.column(f"{_PARAMETER} {role} {level}", dtype)


def reads_parameter(root: Op) -> bool:
    """Return whether an op depends on a parameter of some lambda."""
    columns = (op for op in postorder([root], ops.args_of) if op.kind is Kind.COLUMN)
    return any(op.detail.startswith(_PARAMETER) for op in columns)


def dependents(roots: Iterable[Op], parameters: Collection[Op]) -> dict[Op, None]:
    """Return the ops under some roots that depend on the parameters, with arguments first."""
    found: dict[Op, None] = {}
    for op in postorder(roots, ops.args_of):
        if op in parameters or not found.keys().isdisjoint(op.args):
            found[op] = None
    return found


def detach(outputs: Sequence[Op], parameters: Sequence[Op]) -> tuple[Body, list[Op]]:
    """Return the body that computes some arrays, and the arrays that it captures.

    Its columns are the parameters, and then one for each of those arrays.
    """
    inner: dict[Op, Op] = {op: op for op in parameters}
    captured: dict[Op, Op] = {}

    def inside(op: Op) -> Op:
        if op in inner or op.kind is Kind.LITERAL:
            return inner.get(op, op)
        if op.kind is Kind.VALIDITY and dtypes.is_native(op.array.type):
            return ops.bitmap(inside(op.array))
        array = ops.pack(op.type, op, TRUE) if op.kind in (Kind.NATIVE, Kind.VALIDITY) else op
        dtype = array.type if pat.is_dictionary(array.type) else dtypes.logical(array.type)
        return captured.setdefault(array, ops.column(f"\0captured {len(captured)}", dtype))

    for op in dependents(outputs, parameters):
        if op not in inner:
            inner[op] = ops.with_args(op, *map(inside, op.args))
    results = tuple(map(inside, outputs))
    return Body((*parameters, *captured.values()), results), list(captured)
