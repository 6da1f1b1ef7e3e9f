"""Faster ways to aggregate frames, for counts, sums, extremes and exact quantiles.

Each finds what the aggregate's partials would hold, and leaves the result to the aggregate.
"""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import aggregates as agg
from turbine import dtypes
from turbine.aggregates import ordering, words
from turbine.aggregates.exact_quantiles import Samples
from turbine.aggregates.partials import GroupResultError, PartialState, SlotColumns
from turbine.aggregates.sums import add_float, add_wide
from turbine.arrow import arrays, encodings
from turbine.expr.node import COLUMN
from turbine.ir.text import is_text
from turbine.native import Address, memory, routine, windows
from turbine.native.memory import floats_at, words_at
from turbine.operators.pieces import take_rows
from turbine.operators.window.partitions import (
    Frames,
    name_of,
    new_numbers,
    number_values,
)
from turbine.runtime.group_state import Numbers
from turbine.runtime.ordering import SortKey, sort_order

_KINDS = (
    agg.Count,
    agg.Sum,
    agg.Mean,
    agg.Min,
    agg.Max,
    agg.CountDistinct,
    agg.Median,
    agg.Quantile,
)


def compute(
    value: agg.Aggregate, columns: dict[str, pa.Array], frames: Frames, rows: int
) -> pa.Array | None:
    """Return the aggregate of each frame, or None to leave it to the general route."""
    if type(value) not in _KINDS or any(node.function != COLUMN for node in value.nodes):
        return None
    if any(dtypes.is_ordered(values.type) for values in columns.values()):
        return None
    given = [encodings.plain(columns[name_of(node)]) for node in value.nodes]
    is_kept = np.ones(rows, np.bool_)
    for values in given:
        is_kept &= arrays.is_valid(values)
    if value.where is not None and given[-1].type == dtypes.BOOL:
        is_kept &= arrays.flags(given[-1])
    among_kept = frames.among(is_kept)
    counts = np.subtract(among_kept.ends, among_kept.starts, out=new_numbers(len(frames.ends)))
    if type(value) is agg.Count:
        return arrays.from_numbers(counts)
    if not (is_kept.any() and _is_simple(dtype := dtypes.logical(given[0].type))):
        return None
    try:
        with np.errstate(all="ignore"):  # NaN and infinity are results like any other
            if isinstance(value, agg.Sum):
                return _sums(value, given[0], is_kept, frames, counts)
            kept = given[0] if is_kept.all() else take_rows(given[0], np.flatnonzero(is_kept))
            if isinstance(value, agg.Min | agg.Max):
                return _extremes(kept, among_kept, counts, is_least=isinstance(value, agg.Min))
            if isinstance(value, agg.Median | agg.Quantile):
                samples = _FrameSamples(kept, among_kept, skips_nan=value.skip_nan)
                return value.choose(samples, PartialState({}, [dtype]))
    except GroupResultError:  # the general route words it
        return None
    return _distinct_counts(kept, among_kept)


def _is_simple(dtype: dtypes.DType) -> bool:
    return words.fits_word(dtype) or dtypes.is_decimal(dtype) or is_text(dtype)


def _sums(
    value: agg.Sum, values: pa.Array, is_kept: NDArray[np.bool_], frames: Frames, counts: Numbers
) -> pa.Array | None:
    is_float = dtypes.is_float(values.type)
    if not (is_float or dtypes.is_integer(values.type)) or values.type == dtypes.U64:
        return None
    terms = words.to_words(values) if is_kept.all() else words.to_words(values) * is_kept
    if is_float:
        dtype, slots = dtypes.F64, {"sum": new_numbers(len(counts))}
        suffixes = new_numbers(len(terms))
        given = terms.ctypes.data, suffixes.ctypes.data
        sum_floats(slots["sum"].ctypes.data, *frames.arguments, *given)
    else:
        dtype, slots = dtypes.I64, {name: new_numbers(len(counts)) for name in ("low", "high")}
        halves = slots["low"].ctypes.data, slots["high"].ctypes.data
        sum_integers(*halves, *frames.arguments, terms.ctypes.data)
    none_skipped = np.broadcast_to(np.int64(0), len(counts))
    counted = (PartialState(SlotColumns({"count": each}), []) for each in (counts, none_skipped))
    return value.finish(*counted, PartialState(SlotColumns(slots), [dtype]))


@routine
def sum_integers(
    lows: Address, highs: Address, starts: Address, ends: Address, count: int, values: Address
) -> None:
    """Write each frame's exact total, by adding and subtracting rows."""
    low, high, value_at = words_at(memory.stack(8)), words_at(memory.stack(8)), words_at(values)
    first = last = low[0] = high[0] = 0
    for frame in range(count):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        for position in range(last, end):
            add_wide(low, high, 0, value_at[position])
        for position in range(first, start):  # the least integer has no negative
            add_wide(low, high, 0, ~value_at[position])
            add_wide(low, high, 0, 1)
        first, last = start, end
        words_at(lows)[frame], words_at(highs)[frame] = low[0], high[0]


@routine
def sum_floats(
    totals: Address, starts: Address, ends: Address, count: int, values: Address, suffixes: Address
) -> None:
    """Write each frame's total, in the way of `plan_merges`. Subtracting would lose digits."""
    out, value_at, front = floats_at(totals), floats_at(values), floats_at(suffixes)
    back = floats_at(memory.stack(8))
    middle, last, back[0] = 0, 0, 0.0
    for frame in range(count):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        if start >= last:
            middle, last, back[0] = start, start, 0.0
        elif start > middle:
            back[0] = 0.0
            for position in range(last - 1, start - 1, -1):
                add_float(back, 0, value_at[position])
                front[position] = back[0]
            middle, back[0] = last, 0.0
        for position in range(last, end):
            add_float(back, 0, value_at[position])
        last, out[frame] = end, front[start] if start < middle else 0.0
        add_float(out, frame, back[0])


def _extremes(
    values: pa.Array, frames: Frames, counts: Numbers, *, is_least: bool
) -> pa.Array | None:
    dtype = values.type
    if not words.fits_word(dtype):
        return None
    bits = words.to_words(values)
    if dtypes.is_float(dtype) and np.isnan(bits.view(np.float64)).any():
        return None
    keys = ordering.as_keys(bits, dtype)
    keys = ~keys if is_least else np.ascontiguousarray(keys)
    best, suffixes = new_numbers(len(counts)), new_numbers(len(keys))
    given = keys.ctypes.data, suffixes.ctypes.data
    windows.find_greatest(best.ctypes.data, *frames.arguments, *given)
    return words.from_words(ordering.as_keys(~best if is_least else best, dtype), counts > 0, dtype)


def _distinct_counts(values: pa.Array, frames: Frames) -> pa.Array:
    numbers, counts = number_values([values]), np.empty(len(frames.starts), np.int64)
    tally = np.zeros(len(numbers), np.int64)
    given = numbers.ctypes.data, tally.ctypes.data
    windows.count_distinct(counts.ctypes.data, *frames.arguments, *given)
    return arrays.from_numbers(counts)


class _FrameSamples(Samples):
    """The values of each frame, which a tree of counts selects from as the frame slides."""

    def __init__(self, values: pa.Array, frames: Frames, *, skips_nan: bool) -> None:
        # Values that no frame has together are ranked apart, so that a frame's ranks are close.
        runs = np.zeros(len(values) + 1, np.int64)
        runs[frames.starts[1:][frames.starts[1:] >= frames.ends[:-1]]] = 1
        order = sort_order([SortKey(arrays.from_numbers(runs[:-1].cumsum())), SortKey(values)])
        self._frames, self._ranks = frames, np.empty_like(order)
        windows.invert(self._ranks.ctypes.data, order.ctypes.data, len(order))
        ranked = values.take(arrays.from_numbers(order))
        self._words = words.to_words(ranked) if ordering.has_words(ranked) else None
        counted = frames
        if skips_nan and dtypes.is_float(values.type):
            counted = frames.among(~np.isnan(words.to_words(values).view(np.float64)))
        sizes = frames.ends - frames.starts, counted.ends - counted.starts
        super().__init__(*sizes, values.type, ranked if self._words is None else None)

    def _select(self, places: Numbers) -> Numbers:
        places = np.ascontiguousarray(places)
        size = 1 << math.ceil(math.log2(len(self._ranks) // 64 + 1))
        space = np.zeros(2 * size, np.int64)
        given = self._ranks.ctypes.data, space.ctypes.data, size
        windows.select_ranks(places.ctypes.data, places.shape[1], *self._frames.arguments, *given)
        return places.ravel() if self._words is None else self._words.take(places.ravel())
