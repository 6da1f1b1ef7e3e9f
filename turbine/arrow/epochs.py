"""Converts integer counts since 1970 to times, and detects counts that are in the wrong unit."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import DATE, I64, TICKS_PER_SECOND, DType

DAYS_OF_YEARS_1_TO_9999 = range(-719_162, 2_932_897)

UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_SECONDS_PER_DAY = 86_400
THIS_CENTURY = {  # for each unit, the counts from the year 2000 to 2099
    unit: range(946_684_800 * ticks, 4_102_444_800 * ticks)
    for unit, ticks in TICKS_PER_SECOND.items()
}


def as_times(counts: pa.Array, dtype: DType) -> pa.Array:
    """Cast counts in a temporal type's own unit to that type, or raise `ValueError`."""
    counts = counts.cast(I64)
    if dtypes.is_time(dtype):
        wrong = first_in_another_unit(arrays.numbers(counts.drop_null(), np.int64), dtype)
        if wrong is not None:
            raise ValueError(f"{wrong} is no {dtypes.name(dtype)}: {why_not_a_count(wrong, dtype)}")
    times = counts.cast(dtypes.SIGNED[min(dtype.bit_width, 64)]).cast(dtype)
    times.validate(full=True)
    return times


def likely_unit(count: int) -> str | None:
    """Return the unit in which a count is a time in this century, if there is one."""
    return next((unit for unit, counts in THIS_CENTURY.items() if count in counts), None)


def first_in_another_unit(counts: NDArray[np.int64], dtype: DType) -> int | None:
    """Return the first count that must be meant in another unit than that of `dtype`, if any."""
    is_wrong = in_another_unit(counts, dtype)
    return int(counts[is_wrong][0]) if is_wrong.any() else None


def in_another_unit(counts: NDArray[np.int64], dtype: DType) -> NDArray[np.bool_]:
    """Return, for each count, whether it must be meant in another unit than that of `dtype`.

    A count is wrong if it is a time in this century in another unit. Read in the unit of `dtype`,
    it would be a time near 1970 or past the year 9999.
    """
    unit = getattr(dtype, "unit", None)
    is_wrong = np.zeros(len(counts), np.bool_)
    for other, century in THIS_CENTURY.items():
        if other != unit:
            is_wrong |= within(counts, century)
    # In days or seconds, a finer count of any other century is out of range too.
    if unit in (None, "s"):
        days = counts if dtype == DATE else counts // _SECONDS_PER_DAY
        is_wrong |= ~within(days, DAYS_OF_YEARS_1_TO_9999)
    return is_wrong


def within(counts: NDArray[np.int64], bounds: range) -> Any:
    return (counts >= bounds.start) & (counts < bounds.stop)


def why_not_a_count(count: int, dtype: DType) -> str:
    """Explain, for an error message, why a count does not fit `dtype`."""
    unit, own = likely_unit(count), "days" if dtype == DATE else UNIT_NAMES[dtype.unit]
    what = f"looks like {UNIT_NAMES[unit]}" if unit else "is outside the years 1 to 9999"
    return f"an integer there counts {own} since 1970, and this one {what}"
