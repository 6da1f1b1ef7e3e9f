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
_SAFE_UPPER = 2**62  # so many multiples of 2**64 are well within 38 digits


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
    dtype, low = pa.decimal128(MAX_DIGITS, scale), _words(columns, "low")
    high = (low >> 63) + _words(columns, "high")
    if "upper_low" in columns:  # a total of narrower decimals is far from the limit
        upper, beyond = (_words(columns, name) for name in UPPER_SLOTS)
        groups = np.flatnonzero((upper > _SAFE_UPPER) | (upper < -_SAFE_UPPER) | (beyond != 0))
        for group, total in zip(
            groups, _exact(columns, groups) if len(groups) else (), strict=True
        ):
            if abs(total) >= 10**MAX_DIGITS:
                shown = Decimal(f"{total}e{-scale}")
                reason = f"the total {shown:f} overflows {dtypes.name(dtype)}"
                raise GroupResultError(int(group), reason)
        high += upper
    return arrays.from_halves(low, high, present, dtype)


def as_floats(columns: Columns, divisors: NDArray[np.int64] | int = 1) -> NDArray[np.float64]:
    """Divide the totals by some counts. The result of any ordinary total is rounded only once."""
    scales = _words(columns, "scale")
    quotients: NDArray[np.float64] = _words(columns, "low") / (divisors * 10.0**scales)
    high, upper, beyond = (_words(columns, name) for name in ("high", *UPPER_SLOTS))
    if len(groups := np.flatnonzero(high | upper | beyond)):
        counts = np.broadcast_to(np.maximum(divisors, 1), scales.shape)[groups].astype(object)
        quotients[groups] = _exact(columns, groups) / (counts * 10 ** scales[groups].astype(object))
    return quotients
