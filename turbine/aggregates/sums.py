"""Sums and means."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates import decimal_totals, duration_totals, words
from turbine.aggregates.counts import (
    ADD,
    add,
    add_if_nonzero,
    count_values,
    counting_calls,
    sum_of_chunk,
)
from turbine.aggregates.decimal_totals import UPPER_SLOTS
from turbine.aggregates.definitions import PartialCall, UnaryAggregate, aggregate
from turbine.aggregates.partials import (
    Columns,
    GroupResultError,
    Partial,
    PartialState,
    Types,
    Values,
    is_nonzero,
)
from turbine.arrow import arrays
from turbine.dtypes import BOOL, F64, I64, NULL, U64, DType
from turbine.functions.decimals import operands, unscaled
from turbine.functions.decimals.types import is_wide
from turbine.functions.times import lengths
from turbine.functions.times.intervals import is_length
from turbine.functions.types import promotion
from turbine.functions.types.conversion import convert
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.values import Value
from turbine.native import Floats, Words, inline, simd
from turbine.native.bits import next_row, sum_overflows, unlikely, wrapping_add
from turbine.native.memory import address_of, words_at

__all__ = ["Mean", "Sum"]

# This NaN marks a sum of finite floats that has overflowed. Further additions preserve it. No
# arithmetic produces its payload, so it is not mistaken for a NaN that came from the data.
_OVERFLOWED = 0x7FF8_0000_0F10_F10F
_HUGE = 2.0**960  # adding less than this to the greatest float rounds back to it, with no overflow


@inline
def mark_overflowed(totals: Floats, group: int) -> None:
    words_at(address_of(totals))[group] = _OVERFLOWED


def checked_totals(state: PartialState, name: str) -> NDArray[np.float64]:
    """Return a column of totals of floats, or raise if one is marked as overflowed."""
    totals = state.floats(name)
    if len(overflowed := np.flatnonzero(totals.view(np.int64) == _OVERFLOWED)):
        reason = "a sum of the values or their squares overflows f64; scale them down first"
        raise GroupResultError(int(overflowed[0]), reason)
    return totals


@inline
def add_float(totals: Floats, group: int, value: float) -> None:
    """Add to a group's total, and mark the total if finite values have overflowed it."""
    before = totals[group]
    totals[group] += value
    if unlikely(math.isinf(totals[group])) and math.isfinite(before) and math.isfinite(value):
        mark_overflowed(totals, group)


@inline
def add_all_floats(totals: Floats, values: Floats, count: int) -> None:
    """Add a chunk of floats to the only group of an aggregator that has no keys."""
    total = totals[0] + sum_of_chunk(values, count)
    if unlikely(not math.isfinite(total)) and math.isfinite(totals[0]):
        for row in range(count):  # add them in order, to see whether they overflow
            add_float(totals, 0, values[row])
    else:
        totals[0] = total


@inline
def check_totals(totals: Floats, groups: Words, kept: int, values: Floats) -> None:
    """Mark the totals that a chunk has overflowed. This is cheaper than checking each addition."""
    if unlikely(simd.squares_overflow(address_of(values))):
        while kept:
            row, kept = next_row(kept)
            if _HUGE < abs(values[row]) < math.inf and math.isinf(totals[groups[row]]):
                mark_overflowed(totals, groups[row])


@inline
def add_wide(low: Words, high: Words, group: int, value: int) -> None:
    """Add to the total `high * 2**64 + low`. Both are signed, so `high` is seldom touched."""
    if unlikely(sum_overflows(low[group], value)):
        high[group] += (value >> 63) | 1
    low[group] = wrapping_add(low[group], value)


@inline
def add_all_wide(low: Words, high: Words, values: Words, count: int) -> None:
    """Add a chunk's upper and lower halves separately, as neither of those sums can overflow."""
    uppers = lowers = 0
    for row in range(count):
        uppers += values[row] >> 32
        lowers += values[row] & 0xFFFF_FFFF
    high[0] += (uppers + 2**31) >> 32
    add_wide(low, high, 0, uppers << 32)
    add_wide(low, high, 0, lowers)


_ADD_FLOATS = FoldStep(add, whole_chunk=add_all_floats, check=check_totals)
_ADD_WIDE = FoldStep(add_wide, whole_chunk=add_all_wide)


def _add_upper(excess: Op, rows: Op) -> Fold:
    """Add the multiples of 2**64 in some decimals, which most rows do not have."""
    return Fold(FoldStep(add_wide), UPPER_SLOTS, (excess,), rows & is_nonzero(excess))


@dataclass(frozen=True)
class Total(Partial):
    """A sum of floats, or an exact one in enough bits that only the result must fit."""

    def accept(self, value: Value) -> Value:
        if value.type in (NULL, U64):
            return value
        if dtypes.is_decimal(value.type):
            return operands.required(value)
        if is_length(value.type):
            return lengths.as_duration(value)
        is_float = value.type != BOOL and dtypes.is_float(promotion.number(value).type)
        return convert(value, F64 if is_float else I64)

    def input_type(self, given: DType, held: DType) -> DType:
        return held if held == F64 or dtypes.is_decimal(duration_totals.as_decimal(held)) else given

    def slots(self, types: Types) -> dict[str, Slot]:
        if types[0] == F64:
            return {"sum": Slot.FLOAT}
        upper = dict.fromkeys(UPPER_SLOTS if is_wide(types[0]) else (), Slot.RARE_WORD)
        return {"low": Slot.WORD, "high": Slot.RARE_WORD, **upper}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        (x,) = args
        if x.type == F64:
            return [Fold(_ADD_FLOATS, ("sum",), (x.data,), rows)]
        if is_wide(x.type):
            low, excess = unscaled.split(unscaled.of(x))
            return [Fold(_ADD_WIDE, ("low", "high"), (low,), rows), _add_upper(excess, rows)]
        low = words.word(x)
        # A u64 of 2**63 or more is added as a negative word, and so leaves the total 2**64 short.
        short = rows & ops.LESS(low, ops.like(low, 0)) if x.type == U64 else FALSE
        return [Fold(_ADD_WIDE, ("low", "high"), (low,), rows), Fold(ADD, ("high",), (1,), short)]

    def merge(self, other: Values) -> list[Fold]:
        if "sum" in other:
            return [Fold(FoldStep(add_float), ("sum",), (other["sum"].data,))]
        folds = [*self.update([other["low"]], TRUE), add_if_nonzero("high", other["high"].data)]
        if "upper_low" in other:
            folds.append(_add_upper(other["upper_low"].data, TRUE))
            folds.append(add_if_nonzero("upper_high", other["upper_high"].data))
        return folds

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        columns, dtype = super().export(slots, types), duration_totals.as_decimal(types[0])
        return decimal_totals.with_scale(columns, dtype) if dtypes.is_decimal(dtype) else columns

    def is_valid(self, columns: Columns) -> bool:
        scales = arrays.numbers(columns["scale"], np.int64) if "scale" in columns else np.zeros(0)
        return bool(((scales >= 0) & (scales <= dtypes.MAX_DIGITS)).all())

    def widen(self, columns: Columns, types: Types) -> Columns:
        if dtypes.is_decimal(dtype := duration_totals.as_decimal(types[0])):
            return decimal_totals.widened(columns, dtype)
        if types[0] != F64 or "sum" in columns:
            return columns
        return {"sum": arrays.from_numbers(total_as_floats(PartialState(columns, types)))}


def total_as_floats(total: PartialState) -> NDArray[np.float64]:
    """Return each group's `Total` as an f64, whatever it sums."""
    if "scale" in total.columns:
        return decimal_totals.as_floats(total.columns)
    if "sum" in total.columns:
        return checked_totals(total, "sum")
    return total.integers("high") * 2.0**64 + total.integers("low")


@aggregate(sql_names=("sum",))
class Sum(UnaryAggregate):
    """The total: i64 for integers and bools (u64 for u64), f64, a decimal(38,s) or a duration."""

    def partial_calls(self) -> Sequence[PartialCall]:
        return [*counting_calls(self), *self.calls_of(Total())]

    def finish(self, *states: PartialState) -> pa.Array:
        rows, skipped, total = states
        present = rows.integers("count") != skipped.integers("count")
        if "sum" in total.columns:
            return arrays.from_numbers(checked_totals(total, "sum"), present)
        if dtypes.is_duration(total.types[0]):
            return duration_totals.sums(total, present)
        if "scale" in total.columns:
            return decimal_totals.as_decimals(total.columns, present, total.types[0].scale)
        low, high = total.integers("low"), total.integers("high")
        is_unsigned = total.types[0] == U64
        if len(overflowed := (high != (low < 0) if is_unsigned else high).nonzero()[0]):
            group = int(overflowed[0])
            exact = int(high[group]) * 2**64 + int(low[group])
            advice = 'sum cast(..., "decimal(38,0)")'
            raise GroupResultError(group, f"the total {exact} overflows; {advice}")
        return arrays.from_numbers(low.view(np.uint64 if is_unsigned else np.int64), present)


@aggregate(sql_names=("avg", "mean"))
class Mean(Sum):
    """The average, as f64, or for durations as a duration."""

    def finish(self, *states: PartialState) -> pa.Array:
        rows, skipped, total = states
        count = count_values(rows, skipped)
        if dtypes.is_duration(total.types[0]):
            return duration_totals.means(total, count)
        if "scale" in total.columns:
            return arrays.from_numbers(decimal_totals.as_floats(total.columns, count), count > 0)
        return arrays.from_numbers(total_as_floats(total) / count, count > 0)
