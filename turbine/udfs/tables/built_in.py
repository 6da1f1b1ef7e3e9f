"""The built-in table functions, which work on whole columns."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import I64, NULL, DType
from turbine.errors import ComputeError, ExpressionError
from turbine.expr import Expr
from turbine.lazy import pc
from turbine.native import interop
from turbine.udfs.tables.call import REGISTRY, BaseTableFunction
from turbine.udfs.tables.emitting import EmittedBatch

_ROWS_AT_A_TIME = 1 << 17


class _Expansion(NamedTuple):
    """The rows that a built-in table function produces for a batch of calls, made on demand."""

    ends: Any  # zero, and then the offset at which each call's rows end
    # Makes the rows from `start` to `stop`, given the first call among them and each call's count.
    values: Callable[[int, int, int, Any], pa.Array]


class BuiltIn(BaseTableFunction):
    """A built-in table function.

    `inputs` turns a call's arguments into expressions, and `expand` takes their values. `dtype`
    checks the types of those values, and returns the type of the result.
    """

    def __init__(
        self,
        inputs: Callable[..., list[Expr]],
        column: str,
        dtype: Callable[..., DType],
        expand: Callable[..., _Expansion],
    ) -> None:
        self.name, self.columns = inputs.__name__.lstrip("_"), [column]
        self.signature, self.inputs = inspect.signature(inputs), inputs
        self.dtype, self._expand = dtype, expand
        REGISTRY[self.name] = self

    def emit(self, args: Sequence[pa.Array], *, pads: bool) -> Iterator[EmittedBatch]:
        """Yield the rows for a batch of calls. With `pads`, a call that has no rows gets a null."""
        self.dtype(*(values.type for values in args))
        ends, values_of = self._expand(*args)
        first = 0
        for start in range(0, int(ends[-1]) or 1, _ROWS_AT_A_TIME):
            stop = min(start + _ROWS_AT_A_TIME, int(ends[-1]))
            last = len(ends) - 1 if stop == ends[-1] else int(np.searchsorted(ends, stop))
            bounds = ends[first : last + 1].astype(np.int64)
            is_empty = bounds[1:] == bounds[:-1] if pads else None
            bounds[0], bounds[-1] = start, stop
            counts = bounds[1:] - bounds[:-1]
            values = values_of(start, stop, first, counts)
            if is_empty is not None and is_empty.any():
                counts += is_empty
                is_real = ~np.repeat(is_empty, counts)
                values = encodings.take(
                    values, arrays.from_numbers(np.cumsum(is_real) - 1, is_real)
                ).cast(values.type)
            yield EmittedBatch(first, counts, [values])
            first = last if ends[last] == stop else last - 1


def _explode(list: Expr) -> Any:
    return [list]


def _item_type(dtype: DType) -> DType:
    dtype = dtypes.logical(dtype)
    if dtype != NULL and not (hasattr(dtype, "value_field") or pat.is_map(dtype)):
        raise ExpressionError(f"explode takes a list, not {dtypes.name(dtype)}")
    return NULL if dtype == NULL else dtype.field(0).type


def _expand_lists(lists: pa.Array) -> _Expansion:
    """Return the items of each list."""
    lists = encodings.plain(lists)
    if lists.type == NULL or not len(lists):
        lists = pa.nulls(len(lists), pa.list_(_item_type(lists.type)))
    if pat.is_map(lists.type):
        lists = lists.cast(pa.list_(lists.type.field(0)))
    if (pat.is_list(lists.type) or pat.is_large_list(lists.type)) and not lists.null_count:
        width = np.int32 if pat.is_list(lists.type) else np.int64
        ends = arrays.numbers(lists, width, len(lists) + 1) if len(lists) else np.zeros(1, width)
        ends = ends - ends[0] if ends[0] else ends
    else:  # a null list may hide items, and the other layouts have no ordered offsets
        ends = np.concatenate([[0], np.cumsum(pc.list_value_length(lists).fill_null(0))])
    items = lists.flatten()
    return _Expansion(ends, lambda start, stop, first, counts: items[start:stop])


def _split_to_table(text: Expr, separator: Expr) -> list[Expr]:
    return [fn.split(text, separator)]


def _sequence(start: Expr, stop: Expr, step: Any = 1) -> list[Expr]:
    return [start, stop, step if isinstance(step, Expr) else fn.lit(step)]


def _number_type(*given: DType) -> DType:
    for dtype in map(dtypes.logical, given):
        if dtype != NULL and not dtypes.is_integer(dtype):
            raise ExpressionError(f"sequence takes integers, not {dtypes.name(dtype)}")
    return I64


def _expand_sequence(*bounds: pa.Array) -> _Expansion:
    """Return each call's integers, given columns of the start, the inclusive stop and the step."""
    for values in bounds:
        if dtypes.logical(values.type) == dtypes.U64:
            too_large = pc.indices_nonzero(pc.greater(values, pa.scalar(2**63 - 1, dtypes.U64)))
            if len(too_large):
                raise ComputeError("an argument of sequence does not fit i64", too_large[0].as_py())
    columns = [encodings.plain(values).cast(I64) for values in bounds]
    first, last, step = (arrays.numbers(values, np.int64) for values in columns)
    is_called = np.logical_and.reduce(list(map(arrays.is_valid, columns)))
    if len(zero_steps := np.flatnonzero(is_called & (step == 0))):
        raise ComputeError("the step of sequence is zero", int(zero_steps[0]))
    # The distance is unsigned, so that it fits for any two integers.
    distance = np.where(step < 0, first - last, last - first).view(np.uint64)
    is_called &= np.where(step < 0, first >= last, first <= last)
    is_unit = bool((step == 1).all())
    steps = distance if is_unit else distance // np.maximum(np.abs(step).view(np.uint64), 1)
    counts = (np.minimum(steps, 2**62).view(np.int64) + 1) * is_called
    if counts.sum(dtype=np.float64) >= 2**62:
        raise ComputeError("sequence would emit 2**62 rows or more", int(counts.argmax()))
    ends = np.concatenate([[0], np.cumsum(counts)])

    def numbers_in(start: int, stop: int, call: int, own: Any) -> pa.Array:
        part = slice(call, call + len(own))
        firsts = first[part].copy()
        # This may overflow, but it wraps round to the right value.
        firsts[:1] += (start - ends[call]) * step[call : call + 1]
        return arrays.from_numbers(interop.ranges(own, firsts, step[part]))

    return _Expansion(ends, numbers_in)


BuiltIn(_explode, "value", _item_type, _expand_lists)
BuiltIn(_split_to_table, "value", _item_type, _expand_lists)
BuiltIn(_sequence, "sequential_number", _number_type, _expand_sequence)
