"""Counting rows. Other aggregates use the same counts to tell which groups have no values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates.definitions import Aggregate, PartialCall, aggregate
from turbine.aggregates.partials import (
    Partial,
    PartialState,
    SlotReader,
    Types,
    Values,
    is_nonzero,
)
from turbine.arrow import arrays
from turbine.dtypes import BOOL
from turbine.expr import Expr, Subject
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.ops import FALSE, Op
from turbine.ir.values import Value
from turbine.native import Floats, Words, inline

__all__ = ["Count", "CountIf"]


@inline
def add(totals: Words | Floats, group: int, value: Any) -> None:
    totals[group] += value


@functools.partial(inline, reassociates=True)
def sum_of_chunk(values: Words | Floats, count: int) -> Any:
    """Add up integers or floats. Floats may be added in any order, which lets LLVM use vectors."""
    total: Any = 0
    for row in range(count):
        total += values[row]
    return total


@inline
def add_all(totals: Words, values: Words, count: int) -> None:
    """Add a chunk of values to the only group of an aggregator that has no keys."""
    totals[0] += sum_of_chunk(values, count)


ADD = FoldStep(add, whole_chunk=add_all)


def add_if_nonzero(slot: str, data: Op) -> Fold:
    """Add to a slot without ever writing a zero, so that a page of zeros takes no memory."""
    return Fold(FoldStep(add), (slot,), (data,), is_nonzero(data))


@dataclass(frozen=True)
class RowCount(Partial):
    """The number of all rows, or of those that were skipped for a null or by the filter.

    Values are counted as the difference, as skipped rows are usually few and then cost nothing.
    """

    skipped: bool

    def accept(self, value: Value) -> Value:
        return Value(BOOL, FALSE, value.valid, value.failure)

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"count": Slot.RARE_WORD if self.skipped else Slot.WORD}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        return [Fold(ADD, ("count",), (1,), ~rows if self.skipped else rows)]

    def merge(self, other: Values) -> list[Fold]:
        return [add_if_nonzero("count", other["count"].data)]

    def peek(self, read: SlotReader) -> NDArray[np.int64]:
        return read("count")

    def __repr__(self) -> str:
        return f"Rows(skipped={self.skipped})"  # its name in stored state


ALL_ROWS = PartialCall(RowCount(skipped=False))


def counting_calls(counted: Aggregate) -> list[PartialCall]:
    """Return the two calls from whose states `count_values` counts an aggregate's values."""
    return [ALL_ROWS, *counted.calls_of(RowCount(skipped=True))]


def count_values(rows: PartialState, skipped: PartialState) -> NDArray[np.int64]:
    """Return the number of values in each group, which is its rows less the skipped ones."""
    return rows.integers("count") - skipped.integers("count")


@aggregate(sql_names=("count",))
class Count(Aggregate):
    """The number of rows, or of those where `x` is not null."""

    def __init__(self, x: Subject = None, *, where: Subject = None) -> None:
        super().__init__(*([] if x is None else [x]), where=where)

    def partial_calls(self) -> Sequence[PartialCall]:
        return counting_calls(self) if self.args or self.where else [ALL_ROWS]

    def finish(self, *states: PartialState) -> pa.Array:
        if len(states) == 1:
            return states[0].columns["count"]
        return arrays.from_numbers(count_values(*states))


@aggregate()
class CountIf(Count):
    """The number of rows where a condition is true."""

    def __init__(self, condition: Subject, *, where: Subject = None) -> None:
        Aggregate.__init__(self, condition, where=where)

    def partial_calls(self) -> Sequence[PartialCall]:
        return Count(where=Expr(self.args[0])).filtered(self.where).partial_calls()
