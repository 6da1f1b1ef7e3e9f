"""Converts a whole array of `is_in`'s members to the type of the column that is tested.

Each conversion keeps just the members that some value of that type equals, by the rules of `==`.
It may decline, and `comparison` then takes the members one at a time, and words any error.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BINARY, DATE, F32, STR, TICKS_PER_SECOND, DType
from turbine.functions.times import zones
from turbine.lazy import pc
from turbine.native.times.days import DAY

Numbers: TypeAlias = NDArray[Any]

_DATE = r"^[1-9]\d{3}-\d\d-\d\d"
_TIME = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
# The spellings that Arrow's cast reads just as our own parser does, by the zone that they are in.
_USUAL_TIMES = {None: rf"{_DATE}({_TIME})?$", "UTC": rf"{_DATE}{_TIME}(Z|[+-]\d\d:\d\d)$"}


def as_stored(members: pa.Array, dtype: DType) -> pa.Array | Numbers | None:
    """Return members as an array of text, or as the numbers in which `dtype` is stored.

    The members have no nulls, and a type that can be compared with `dtype`. None declines.
    """
    own = dtypes.logical(members.type)
    if dtype in (STR, BINARY):
        return members
    if dtypes.is_time(dtype):
        return _parse_times(members, dtype) if own == STR else _times(members, dtype)
    if dtypes.is_dateless(dtype) and dtypes.is_native(dtype) and dtypes.is_native(own):
        ticks = arrays.numbers(members, numpy_type(own)).astype(np.int64, copy=False)
        return _rescale(ticks, TICKS_PER_SECOND[own.unit], dtype)
    if not (dtypes.is_number(dtype) and own in dtypes.MACHINE_TYPES):
        return None
    numbers = arrays.numbers(members, numpy_type(own))
    return _floats(numbers, dtype) if dtypes.is_float(dtype) else _integers(numbers, dtype)


def numpy_type(dtype: DType) -> str:
    """Return NumPy's name for the number type in which a number or a time is stored."""
    kind = "f" if dtypes.is_float(dtype) else "u" if pa.types.is_unsigned_integer(dtype) else "i"
    return f"{kind}{dtype.byte_width}"


def _integers(numbers: Numbers, dtype: DType) -> Numbers:
    """Return the numbers that are whole and within the range of an integer type."""
    low, high = dtypes.bounds(dtype)
    if numbers.dtype.kind == "f":
        numbers = numbers[numbers == np.trunc(numbers)]
    if numbers.dtype != numpy_type(dtype):  # `high + 1` is exact as a float, and `high` may not be
        numbers = numbers[(numbers >= low) & (numbers < high + 1)]
    return numbers.astype(numpy_type(dtype), copy=False)


def _floats(numbers: Numbers, dtype: DType) -> Numbers:
    """Round numbers to a float type, and keep those that `conversion.as_constant` would accept."""
    with np.errstate(all="ignore"):
        nearest = numbers.astype(numpy_type(dtype))
        if numbers.dtype.kind != "f":
            is_in_range = nearest < np.iinfo(numbers.dtype).max + 1
            return nearest.compress(is_in_range & (nearest.astype(numbers.dtype) == numbers))
        if dtype != F32:
            return nearest
        must_be_exact = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2**53)
        is_in_range = (np.isinf(nearest) == np.isinf(numbers)) & ((nearest == 0) == (numbers == 0))
        return nearest.compress(np.where(must_be_exact, nearest == numbers, is_in_range))


def _times(members: pa.Array, dtype: DType) -> Numbers | None:
    """Convert dates or timestamps to the days or the ticks of another such type."""
    ticks = arrays.numbers(members, numpy_type(members.type)).astype(np.int64, copy=False)
    if members.type == DATE:
        return ticks if dtype == DATE else _from_wall_clock(ticks * DAY, 1, dtype)
    if dtype == DATE and zones.fixed_offset(members.type.tz) != 0:
        return None
    return _rescale(ticks, TICKS_PER_SECOND[members.type.unit], dtype)


def _parse_times(members: pa.Array, dtype: DType) -> Numbers | None:
    """Convert ISO 8601 texts to days or ticks, if they are all spelled in the usual ways."""
    parts, count, per_second = [], 0, TICKS_PER_SECOND["us"]
    for zone, pattern in _USUAL_TIMES.items():
        if count < len(members):
            texts = members.filter(pc.match_substring_regex(members, pattern))
            try:
                ticks = arrays.numbers(texts.cast(pa.timestamp("us", zone)), np.int64)
            except pa.ArrowInvalid:
                return None
            parts.append((_rescale if zone else _from_wall_clock)(ticks, per_second, dtype))
            count += len(texts)
    return np.concatenate(parts) if count == len(members) else None


def _from_wall_clock(ticks: Numbers, per_second: int, dtype: DType) -> Numbers:
    """Convert local times in the zone of `dtype`, as `_rescale` converts times in UTC."""
    offsets = zones.offsets_of_local_times(ticks // per_second, getattr(dtype, "tz", None))
    return _rescale(ticks - offsets * per_second, per_second, dtype)


def _rescale(ticks: Numbers, per_second: int, dtype: DType) -> Numbers:
    """Convert times to the days or the ticks of `dtype`, and keep those that it holds exactly."""
    if dtype == DATE:
        return _integers(_whole_quotients(ticks, DAY * per_second), dtypes.I32)
    wanted = TICKS_PER_SECOND[dtype.unit]
    if wanted <= per_second:
        return _whole_quotients(ticks, per_second // wanted)
    factor = wanted // per_second
    limit = (2**63 - 1) // factor
    return ticks[(ticks >= -limit) & (ticks <= limit)] * factor


def _whole_quotients(numbers: Numbers, divisor: int) -> Numbers:
    quotients = numbers // divisor
    return numbers if divisor == 1 else quotients[quotients * divisor == numbers]
