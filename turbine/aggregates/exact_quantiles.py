"""Exact quantiles, which keep every value and select among them when the result is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates import ordering, records, texts, words
from turbine.aggregates.definitions import Aggregate, aggregate, sql_aggregate
from turbine.aggregates.lists import Collection
from turbine.aggregates.partials import GroupResultError, PartialState
from turbine.aggregates.quantiles import checked_quantile
from turbine.aggregates.records import Integers, Runs
from turbine.arrow import arrays
from turbine.dtypes import BOOL, DATE, F32, F64, NULL, U64, DType
from turbine.errors import ExpressionError
from turbine.expr import Subject
from turbine.lazy import pc
from turbine.native.text.columns import TextColumn

__all__ = ["Median", "MedianAbsoluteDeviation", "Quantile"]

Quantiles = float | Sequence[float]

_MOST_QUANTILES = 10_000
_INFINITY = int(np.float64(math.inf).view(np.int64))  # only NaN has a greater word
_TS_US, _MICROSECONDS_PER_DAY = pa.timestamp("us"), 86_400 * 10**6


@dataclass(frozen=True)
class Sample(Collection):
    """All the values, which must have an order."""

    ordering_args: ClassVar[tuple[int, ...]] = (0,)


class Samples:
    """The values of each group, to take quantiles of. Results have each group's in turn."""

    def __init__(
        self, totals: Integers, counts: Integers, dtype: DType, ranked: pa.Array | None
    ) -> None:
        """Take the number of each group's values, and of those that are not a skipped NaN."""
        self._dtype, self._ranked = dtype, ranked
        self.has_values, self._counts = totals > 0, np.maximum(counts, 1)[:, None]

    def _select(self, places: Integers) -> Integers:
        """Return the words at a row of places for each group, or their indices in `ranked`."""
        raise NotImplementedError

    def _at(self, places: Integers) -> pa.Array:
        """Return the values at some places in each group's sorted order."""
        found, present = self._select(places), self.has_values.repeat(places.shape[1])
        if self._ranked is None:
            return words.from_words(found, present, self._dtype)
        return self._ranked.take(arrays.from_numbers(found, present))

    def discrete(self, quantiles: Sequence[float]) -> pa.Array:
        """Return the least value that each share of the values is at or below."""
        numerators, denominator = _as_fractions(quantiles, int(self._counts.max(initial=1)))
        ranks = -(-self._counts * numerators // denominator)
        return self._at(np.maximum(ranks - 1, 0).astype(np.int64))

    def interpolated(self, quantiles: Sequence[float]) -> pa.Array:
        """Interpolate between the two values nearest to each quantile."""
        if dtypes.is_number(self._dtype) or self._dtype == NULL:
            return self._between_numbers((self._counts - 1) * np.array(quantiles))
        numerators, denominator = _as_fractions(quantiles, int(self._counts.max(initial=1)))
        positions = (self._counts - 1) * numerators
        low = self._at((positions // denominator).astype(np.int64))
        high = self._at((-(-positions // denominator)).astype(np.int64))
        return _between_exact(
            low, high, (positions % denominator).ravel(), denominator, len(quantiles)
        )

    def _between_numbers(self, positions: NDArray[np.float64]) -> pa.Array:
        dtype, places = self._dtype, np.empty((*positions.shape, 2), np.int64)
        places[..., 0], places[..., 1] = positions, np.ceil(positions)
        share, count = (positions - places[..., 0]).ravel(), positions.shape[1]
        kind = np.float64 if dtypes.is_float(dtype) else np.uint64 if dtype == U64 else np.int64
        found = self._select(places.reshape(len(places), 2 * count)).view(kind)
        low, high = found[::2], found[1::2]
        results = np.where(low == high, low, low * (1 - share) + high * share)
        results = results.astype(np.float32) if dtype == F32 else results
        return arrays.from_numbers(results, self.has_values.repeat(count))


class _Groups(Samples):
    """Samples that are held in blobs."""

    def __init__(
        self, blobs: TextColumn, dtype: DType, ranked: pa.Array | None = None, *, skips_nan: bool
    ) -> None:
        """Take a blob of words for each group. If those are ranks, `ranked` has their values."""
        self._blobs = blobs
        self.centres: Integers | None = None  # if set, floats count as their distances from these
        bound = _INFINITY if skips_nan and dtypes.is_float(dtype) else 2**63 - 1
        totals, counts = records.count_words(blobs, bound)
        super().__init__(totals, counts, dtype, ranked)

    @classmethod
    def of(cls, runs: Runs, values: pa.Array, *, skips_nan: bool) -> "_Groups":
        bits, ranked = ordering.words_or_ranks(values), None
        if not ordering.has_words(values):
            with_rank = np.zeros(bits.max(initial=0) + 1, np.int64)
            with_rank[bits] = np.arange(len(bits))
            ranked = values.take(arrays.from_numbers(with_rank)) if len(values) else values
        return cls(texts.describe(runs.blobs(bits, 1)), values.type, ranked, skips_nan=skips_nan)

    def _select(self, places: Integers) -> Integers:
        return ordering.select(self._blobs, self._dtype, places, self.centres).ravel()


def _as_fractions(quantiles: Sequence[float], factor: int) -> tuple[NDArray[Any], int]:
    """Return numerators and a denominator, taking 0.07 as it is written and not as it is rounded.

    The numerators can be multiplied by `factor` with no overflow.
    """
    fractions = [Fraction(repr(each)) for each in quantiles]
    denominator = math.lcm(*(each.denominator for each in fractions))
    kind = np.int64 if denominator * factor < 2**62 else object
    return np.array([int(each * denominator) for each in fractions], kind), denominator


def _between_exact(
    low: pa.Array, high: pa.Array, shares: NDArray[Any], whole: int, each: int
) -> pa.Array:
    """Go `shares / whole` of the way from some decimals or times to others, `each` to a group.

    As in DuckDB, a decimal is cut toward zero, a time is rounded, and a date gives a timestamp.
    """
    present, dtype = arrays.is_valid(low), _TS_US if low.type == DATE else low.type
    scale = _MICROSECONDS_PER_DAY if low.type == DATE else 1
    start, end = (_as_integers(values) * present * scale for values in (low, high))
    scaled = start * whole + (end - start) * shares
    if dtypes.is_decimal(dtype):
        cut = np.where(scaled < 0, -(-scaled // whole), scaled // whole)
        lows = (cut & (2**64 - 1)).astype(np.uint64).view(np.int64)
        return arrays.from_halves(lows, (cut >> 64).astype(np.int64), present, dtype)
    rounded = (2 * scaled + whole) // (2 * whole)
    if len(overflowed := (abs(rounded) > 2**63 - 1).nonzero()[0]) and low.type == DATE:
        raise GroupResultError(int(overflowed[0]) // each, "the date is too far for a timestamp")
    return words.from_words(rounded.astype(np.int64), present, dtype)


def _as_integers(values: pa.Array) -> NDArray[Any]:
    """Return the stored integers of decimals or times, as Python's, which cannot overflow."""
    if not dtypes.is_decimal(values.type):
        return words.to_words(values).astype(object)
    low, high = words.halves(values)
    integers: NDArray[Any] = (high.astype(object) << 64) + low.view(np.uint64).astype(object)
    return integers


def _can_interpolate(state: PartialState) -> bool:
    (dtype,) = state.types
    return not state.has_ranks and dtype != BOOL and (dtypes.is_native(dtype) or dtype == NULL)


def _describe(state: PartialState) -> str:
    return "ordered categories" if state.has_ranks else dtypes.name(state.types[0])


class _OfSample(Aggregate):
    """An aggregate of all the values of `x`."""

    partial, checks_types_in_finish = Sample(), True

    def __init__(self, x: Subject, skip_nan: bool, where: Subject, **options: object) -> None:
        super().__init__(x, where=where, **options, **({} if skip_nan else {"skip_nan": False}))
        self.skip_nan = skip_nan

    def finish(self, *states: PartialState) -> pa.Array:
        return self.choose(self._groups(states[0]), states[0])

    def choose(self, groups: Samples, state: PartialState) -> pa.Array:
        """Return the result for each of some samples. The state gives only their type."""
        raise NotImplementedError

    def _groups(self, state: PartialState) -> _Groups:
        if words.fits_word(state.types[0]):
            return _Groups(state.blobs("values"), state.types[0], skips_nan=self.skip_nan)
        return _Groups.of(*Runs.of(state.columns["values"]), skips_nan=self.skip_nan)


@aggregate()
class Quantile(_OfSample):
    """The exact `q` quantile, or a list of them for a list. Its state holds every value.

    It interpolates between two values, unless `interpolate=False`. NaN is treated as in `Max`.
    """

    def __init__(
        self,
        x: Subject,
        q: Quantiles,
        *,
        interpolate: bool = True,
        skip_nan: bool = True,
        where: Subject = None,
    ) -> None:
        self.gives_list, self.interpolate = isinstance(q, list | tuple | np.ndarray), interpolate
        listed: Any = q if self.gives_list else [q]
        if len(listed) > _MOST_QUANTILES:
            raise ExpressionError(
                f"there are {len(listed):,} quantiles, and the limit is {_MOST_QUANTILES:,}"
            )
        self.quantiles = list(map(checked_quantile, listed))
        options = {} if interpolate else {"interpolate": False}
        shown = self.quantiles if self.gives_list else self.quantiles[0]
        super().__init__(x, skip_nan, where, q=shown, **options)

    def choose(self, groups: Samples, state: PartialState) -> pa.Array:
        if self.interpolate and not _can_interpolate(state):
            raise ExpressionError(
                f"cannot interpolate between values of {_describe(state)}; pass "
                f"interpolate=False, or in SQL use quantile_disc\n  in {self!r}"
            )
        results = (groups.interpolated if self.interpolate else groups.discrete)(self.quantiles)
        if not self.gives_list:
            return results
        offsets = len(self.quantiles) * np.arange(len(groups.has_values) + 1)
        return Runs(offsets, arrays.bitmap(groups.has_values)).lists(results)


@sql_aggregate("quantile_disc", "quantile")
def _quantile_disc(x: Subject, q: Quantiles) -> Quantile:
    return Quantile(x, q, interpolate=False, skip_nan=False)


@aggregate()
class Median(_OfSample):
    """The exact 0.5 `Quantile`. Of two middle values that have no mean, such as text, the first."""

    def __init__(self, x: Subject, *, skip_nan: bool = True, where: Subject = None) -> None:
        super().__init__(x, skip_nan, where)

    def choose(self, groups: Samples, state: PartialState) -> pa.Array:
        return (groups.interpolated if _can_interpolate(state) else groups.discrete)([0.5])


sql_aggregate("median")(lambda x: Median(x, skip_nan=False))


@aggregate()
class MedianAbsoluteDeviation(Median):
    """The median of the distances from the median. For times, it is a duration."""

    def finish(self, *states: PartialState) -> pa.Array:
        if not _can_interpolate(states[0]):
            raise ExpressionError(
                f"there is no distance between values of {_describe(states[0])}\n  in {self!r}"
            )
        groups = self._groups(states[0])
        medians = groups.interpolated([0.5])
        if dtypes.is_float(states[0].types[0]):
            groups.centres = words.to_words(medians)
            # An infinite median would make new NaNs, which have to be counted.
            if np.isfinite(groups.centres.view(np.float64)[groups.has_values]).all():
                return groups.interpolated([0.5])
        runs, values = Runs.of(states[0].columns["values"])
        distances = _distances(values, medians, runs)
        results = _Groups.of(runs, distances, skips_nan=self.skip_nan).interpolated([0.5])
        return results if dtypes.is_temporal(values.type) else results.cast(medians.type)


def _distances(values: pa.Array, medians: pa.Array, runs: Runs) -> pa.Array:
    """Return the distance of each value from the median of its group."""
    if dtypes.is_float(medians.type):
        centres = runs.repeat(words.to_words(medians)).view(np.float64)
        distances = arrays.numbers(values.cast(F64, safe=False), np.float64) - centres
        return arrays.from_numbers(np.abs(distances, distances))
    wide: DType = medians.type
    if is_decimal := dtypes.is_decimal(wide):
        wide = pa.decimal256(wide.precision, wide.scale)
    try:
        own = medians.cast(wide).take(arrays.from_numbers(runs.rows()))
        distances = pc.abs_checked(pc.subtract_checked(values.cast(wide), own))
        return distances.cast(pa.decimal128(38, wide.scale)) if is_decimal else distances
    except pa.ArrowInvalid:
        raise ExpressionError(
            'a distance from the median overflows; use cast(..., "f64")'
        ) from None
