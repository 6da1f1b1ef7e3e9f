"""Values: what a function's rule takes and returns.

A value holds its data, a mask of the rows that are not null, and a mask of the rows that failed.
Failures flow through the graph as nulls do and are raised only at an output, so a row fails only if
its result depends on the step that failed.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import BOOL, DType
from turbine.expr.node import LITERAL, Node
from turbine.expr.printer import call_text, shorten, show, to_python
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, ArrayFunction, Kind, Op, array_function
from turbine.ir.text import Fused, is_text
from turbine.lazy import pc


@dataclass(frozen=True, eq=False, repr=False)
class Failure:
    """A mask of the rows that fail, with either a reason or the failures that they come from."""

    rows: Op
    reason: str = ""
    causes: tuple["Failure", ...] = ()
    is_bail_out: bool = False  # whether the rows only need a fallback plan, which may compute them

    def __or__(self, other: "Failure") -> "Failure":
        if other.rows is FALSE or other is self:
            return self
        return other if self.rows is FALSE else Failure(self.rows | other.rows, "", (self, other))

    def only(self, needed: Op) -> "Failure":
        """Restrict this failure to the rows that need the value."""
        return self if self.rows is FALSE else Failure(self.rows & needed, "", (self,))

    def bail_outs(self) -> "Failure":
        """Restrict this failure to the rows that a fallback plan has to decide."""
        leaves = (each for each in postorder([self], lambda each: each.causes) if each.is_bail_out)
        return functools.reduce(operator.or_, leaves, NEVER).only(self.rows)


NEVER = Failure(FALSE)  # the failure of a value that fails in no row


@dataclass(eq=False, repr=False, slots=True)  # never changed, but frozen ones are slow to make
class Value:
    """A typed expression: the ops for its data, for its validity and for its failures."""

    type: DType
    data: Op
    valid: Op = TRUE
    failure: Failure = NEVER
    weak: bool = False  # a plain literal, which adopts the type of the other side when it fits
    node: Node | None = None  # where it came from, for messages
    encoding: DType | None = None  # the Arrow type asked for, if this becomes an output
    categories: Op | None = None  # the ordered dictionary column that gives this value its order

    def written_as(self, node: Node) -> "Value":
        """Return the same value as that of another node. It is quicker than `replace`."""
        return Value(
            self.type,
            self.data,
            self.valid,
            self.failure,
            self.weak,
            node,
            self.encoding,
            self.categories,
        )

    @property
    def is_constant(self) -> bool:
        return self.data.kind is Kind.LITERAL and self.valid is TRUE and self.failure.rows is FALSE

    @property
    def text(self) -> str:
        """The expression that gave this value, shortened for an error message."""
        if self.node is None:
            return show(self.data.detail) if self.is_constant else "a value"
        if self.node.function == LITERAL:
            return shorten(call_text(self.node, []), 200)
        return to_python(self.node, longest=200)

    def __str__(self) -> str:
        is_plain_number = self.weak and dtypes.is_number(self.type)
        kind = type(self.data.detail).__name__ if is_plain_number else dtypes.name(self.type)
        return f"{self.text} ({kind})"


def constant(value: Any, dtype: DType) -> Value:
    """Return a typed constant, or a typed null for None."""
    if not dtypes.is_native(dtype):
        return Value(dtype, ops.literal(value, dtype), FALSE if value is None else TRUE)
    if value is None:
        return Value(
            dtype, ops.literal(False if dtype == BOOL else 0, dtypes.storage(dtype)), FALSE
        )
    return Value(dtype, ops.literal(value, dtypes.storage(dtype)))


def all_of(masks: Iterable[Op]) -> Op:
    return functools.reduce(operator.and_, masks, TRUE)


def strict(dtype: DType, data: Op, *args: Value, fails: Failure = NEVER) -> Value:
    """Return the result of a function that is null wherever an argument is.

    A null argument decides the row, so no other failure counts in that row.
    """
    failure = functools.reduce(operator.or_, [*(arg.failure for arg in args), fails])
    if failure.rows is not FALSE:
        failure = failure.only(all_of(arg.valid | arg.failure.rows for arg in args))
    return Value(dtype, data, all_of(arg.valid for arg in args), failure)


def attempt(rule: Callable[..., Value], *args: Value) -> tuple[Value, Op]:
    """Apply a strict rule, and return its result and the mask of the rows that it would fail.

    The failures of the arguments still count.
    """
    result = rule(*(replace(arg, failure=NEVER) for arg in args))
    inherited = strict(result.type, result.data, *args).failure
    return replace(result, failure=inherited), result.failure.rows


def or_null(rule: Callable[..., Value], *args: Value) -> Value:
    """Apply a strict rule, giving null where it would fail."""
    result, failed = attempt(rule, *args)
    return replace(result, valid=result.valid & ~failed)


def from_array(array: Op) -> Value:
    """Return the value of an op that is an Arrow array or a literal."""
    if array.kind is Kind.LITERAL or array.type == dtypes.NULL:
        return constant(array.detail if array.kind is Kind.LITERAL else None, array.type)
    if pa.types.is_union(array.type):  # has no bitmap of its own
        return Value(array.type, array, _has_value(BOOL, array))
    return Value(array.type, array, ops.validity(array))


_has_value = array_function(cost=0)(lambda values: values.is_valid())


def to_array(value: Value) -> Op:
    """Return the op for a value as one Arrow array with its nulls, or as a literal."""
    data, valid = value.data, value.valid
    if valid is FALSE or (data.kind is Kind.LITERAL and valid is TRUE):
        return ops.literal(data.detail if valid is TRUE else None, value.type)
    is_array = data.kind in (Kind.COLUMN, Kind.VECTOR)
    is_native = dtypes.is_native(value.type)
    if is_array and valid is ops.validity(data) and (data.type == value.type or not is_native):
        return data
    if is_native:
        return ops.pack(value.type, data, valid)
    keep = _keep_text if is_text(value.type) else keep_where
    return keep(value.type, ops.pack(BOOL, valid, TRUE), data)


_ENTRY_BYTES = {  # the size of each row's offset or view, by type
    **dict.fromkeys((pa.string().id, pa.binary().id), 4),
    **dict.fromkeys((pa.large_string().id, pa.large_binary().id), 8),
    **dict.fromkeys((pa.string_view().id, pa.binary_view().id), 16),
}


@array_function(cost=1)
def keep_where(mask: pa.Array, values: pa.Array | pa.Scalar) -> pa.Array:
    """Make values null where a mask with no nulls is false. Text is not copied."""
    if isinstance(values, pa.Array) and values.type.id in _ENTRY_BYTES:
        if not len(values):  # it may have no buffers
            return values
        _, entries, *data = values.buffers()
        mask = pc.and_(mask, values.is_valid()) if values.null_count or mask.offset else mask
        entries = entries[values.offset * _ENTRY_BYTES[values.type.id] :]
        return pa.Array.from_buffers(values.type, len(values), [mask.buffers()[1], entries, *data])
    if arrays.has_extension(values.type):  # which Arrow's `if_else` cannot build
        rows = values if isinstance(values, pa.Array) else arrays.repeat(values, len(mask))
        return rows.take(arrays.from_numbers(np.arange(len(mask)), arrays.flags(mask)))
    # Arrow's `if_else` takes neither an extension type nor the views that may be inside a list.
    if isinstance(values, pa.ExtensionArray) or (
        isinstance(values, pa.Array) and values.type.num_fields
    ):
        return encodings.take(values, arrays.from_numbers(np.arange(len(mask)), arrays.flags(mask)))
    return pc.if_else(mask, values, arrays.scalar(None, values.type))


_keep_text = replace(keep_where, fuse=lambda mask, text: Fused(text.data, mask.data & text.valid))


def vector(
    function: ArrayFunction,
    dtype: DType,
    *args: Value,
    options: tuple[Any, ...] = (),
    null_means: str | None = None,
) -> Value:
    """Apply an array function, whose result is null wherever an argument is.

    With `null_means`, any other null in the result is a failure, and that is its reason.
    """
    result = from_array(function(dtype, *map(to_array, args), options=options))
    fails = NEVER if null_means is None else Failure(~result.valid, null_means)
    return replace(result, failure=strict(dtype, result.data, *args, fails=fails).failure)
