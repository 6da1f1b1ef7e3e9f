"""The results of a sum of durations. Its state is that of a sum of decimal seconds."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates.partials import GroupResultError, PartialState
from turbine.arrow import arrays
from turbine.dtypes import TICKS_PER_SECOND, DType
from turbine.functions.times.intervals import finer


def as_decimal(dtype: DType) -> DType:
    """Return the decimal whose state a sum of durations has. Any other type is unchanged."""
    if not dtypes.is_duration(dtype):
        return dtype
    return pa.decimal128(18, len(str(TICKS_PER_SECOND[dtype.unit])) - 1)


def _too_long(group: int, dtype: DType) -> GroupResultError:
    reason = (
        f"the result is outside the range of {dtypes.name(dtype)}; aggregate total_seconds(...)"
    )
    return GroupResultError(group, reason)


def sums(total: PartialState, present: NDArray[np.bool_]) -> pa.Array:
    if len(overflowed := np.flatnonzero(total.integers("high"))):
        raise _too_long(int(overflowed[0]), total.types[0])
    return arrays.from_numbers(total.integers("low"), present).view(total.types[0])


def means(total: PartialState, counts: NDArray[np.int64]) -> pa.Array:
    """Return the means in microseconds or finer, rounded to the nearest, with ties to even."""
    unit = total.types[0].unit
    dtype = pa.duration(finer(unit, "us"))
    factor = TICKS_PER_SECOND[dtype.unit] // TICKS_PER_SECOND[unit]
    ticks, high, divisors = total.integers("low"), total.integers("high"), np.maximum(counts, 1)
    limit = (2**63 - 1) // factor
    if high.any() or (ticks > limit).any() or (ticks < -limit).any():
        ticks = (high.astype(object) << 64) + ticks.astype(object)  # Python's integers
    below, rest = ticks * factor // divisors, ticks * factor % divisors
    nearest = below + (2 * rest + (below & 1) > divisors)
    if len(overflowed := np.flatnonzero((nearest < -(2**63)) | (nearest > 2**63 - 1))):
        raise _too_long(int(overflowed[0]), dtype)
    return arrays.from_numbers(nearest.astype(np.int64), counts > 0).view(dtype)
