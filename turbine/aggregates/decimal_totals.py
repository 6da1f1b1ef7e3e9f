"""The state of a sum of decimals, as exported columns, and the results that it gives.

A total is `low + high * 2**64`, in units of `10**-scale`, as that of integers is. Decimals that may
need more than 64 bits also have a second such total, of their multiples of 2**64. So no sum can
overflow before its result is asked for, whatever the order of the rows.
"""

from decimal import Decimal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates.partials import Columns, GroupResultError
from turbine.arrow import arrays
from turbine.dtypes import MAX_DIGITS, DType
from turbine.errors import TurbineError
from turbine.functions.decimals.types import is_wide

UPPER_SLOTS = "upper_low", "upper_high"
_SHIFTS = {"low": 0, "high": 64, "upper_low": 64, "upper_high": 128}


def with_scale(columns: Columns, dtype: DType) -> Columns:
    """Add the scale to exported words, so that they can be converted if the type widens."""
    scales = np.full(len(columns["low"]), dtype.scale, np.int64)
    return {**columns, "scale": arrays.from_numbers(scales)}


def _words(columns: Columns, name: str) -> NDArray[np.int64]:
    if name not in columns:
        return np.zeros(len(columns["low"]), np.int64)
    return arrays.numbers(columns[name], np.int64)


def _exact(columns: Columns, groups: NDArray[np.int64]) -> NDArray[np.object_]:
    """Return the unscaled totals of some groups as Python's integers."""
    parts = [_words(columns, name)[groups].astype(object) << n for name, n in _SHIFTS.items()]
    return np.sum(parts, axis=0)  # type: ignore[no-any-return]


def _split(totals: NDArray[np.object_]) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Return the signed low word of each integer, and the multiple of 2**64 that is left."""
    rest = (totals + 2**63) >> 64
    return (totals - (rest << 64)).astype(np.int64), rest


def _large_groups(columns: Columns) -> NDArray[np.int64]:
    """Return the groups whose total is not just their `low` word."""
    high, upper_low, upper_high = (_words(columns, name) for name in ("high", *UPPER_SLOTS))
    return np.flatnonzero(high | upper_low | upper_high)


def widened(columns: Columns, dtype: DType) -> Columns:
    """Convert the totals of integers, or of narrower decimals, to those of a decimal type."""
    names = ["low", "high", *(UPPER_SLOTS if is_wide(dtype) else ())]
    words = {name: _words(columns, name) for name in names}
    if (zeros := dtype.scale - _words(columns, "scale")).any():
        rest = _exact(columns, np.arange(len(zeros))) * 10 ** zeros.astype(object)
        words["high"] = np.zeros_like(zeros)
        for name in ("low", *UPPER_SLOTS) if is_wide(dtype) else names:
            words[name], rest = _split(rest)
        if rest.any():
            raise TurbineError(f"the state cannot widen to {dtypes.name(dtype)}: a sum overflows")
    return with_scale({name: arrays.from_numbers(each) for name, each in words.items()}, dtype)


def as_decimals(columns: Columns, present: NDArray[np.bool_], scale: int) -> pa.Array:
    """Return the totals with 38 digits, or raise if one has more."""
    dtype, low = pa.decimal128(MAX_DIGITS, scale), _words(columns, "low").copy()
    high = low >> 63
    if len(groups := _large_groups(columns)):
        totals = _exact(columns, groups)
        if len(overflowed := np.flatnonzero(abs(totals) >= 10**MAX_DIGITS)):
            total = Decimal(f"{totals[overflowed[0]]}e{-scale}")
            reason = f"the total {total:f} overflows {dtypes.name(dtype)}"
            raise GroupResultError(int(groups[overflowed[0]]), reason)
        low[groups], high[groups] = _split(totals)[0], totals >> 64
    return arrays.from_halves(low, high, present, dtype)


def as_floats(columns: Columns, divisors: NDArray[np.int64] | int = 1) -> NDArray[np.float64]:
    """Divide the totals by some counts. The result of any ordinary total is rounded only once."""
    scales = _words(columns, "scale")
    quotients: NDArray[np.float64] = _words(columns, "low") / (divisors * 10.0**scales)
    if len(groups := _large_groups(columns)):
        counts = np.broadcast_to(np.maximum(divisors, 1), scales.shape)[groups].astype(object)
        quotients[groups] = _exact(columns, groups) / (counts * 10 ** scales[groups].astype(object))
    return quotients
