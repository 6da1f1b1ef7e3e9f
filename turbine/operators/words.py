"""Brings the keys of two inputs to one type, and shows values of a fixed size as 64-bit words."""

import functools

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays, encodings
from turbine.dtypes import DType
from turbine.runtime.group_state import Numbers
from turbine.runtime.program import Program

_SIGN = np.int64(-(2**63))


@functools.lru_cache(maxsize=32)
def _converter(dtype: DType) -> Program:
    return Program(fn.try_(fn.cast("value", dtype)))


def converted(values: pa.Array, dtype: DType) -> pa.Array:
    """Return plain values of a type, with a null for each that the type cannot hold."""
    values = encodings.plain(values)
    if dtypes.logical(values.type) == dtype:
        return values
    return _converter(dtype)(pa.record_batch([values], ["value"]))


def as_words(values: pa.Array) -> Numbers | None:
    """Return words that compare as plain values do, or None if the values have no such words.

    The words of nulls and of NaNs are arbitrary.
    """
    dtype = values.type
    if dtypes.is_float(dtype):
        floats = arrays.numbers(values, f"f{dtype.byte_width}")
        with np.errstate(invalid="ignore"):
            bits = np.add(floats, 0.0, dtype=np.float64).view(np.int64)  # which has no -0.0
        return np.asarray(bits ^ ((bits >> 63) & ~_SIGN))
    if dtype == dtypes.U64:
        return np.asarray(arrays.numbers(values, np.int64) ^ _SIGN)
    if dtypes.is_decimal(dtype) and dtype.bit_width == 128:
        low, high = arrays.numbers(values, "V16")[:, None].view(np.int64).T
        is_wide = (high != low >> 63) & arrays.is_valid(values)
        return None if is_wide.any() else np.ascontiguousarray(low)
    if dtypes.is_integer(dtype) or (dtypes.is_temporal(dtype) and dtype != dtypes.INTERVAL):
        kind = "u" if pa.types.is_unsigned_integer(dtype) else "i"
        return arrays.numbers(values, f"{kind}{dtype.byte_width}").astype(np.int64, copy=False)
    return None


def is_comparable(values: pa.Array) -> NDArray[np.bool_]:
    """Return which of some plain values are neither null nor NaN."""
    if dtypes.is_float(values.type):
        return ~arrays.flags(values.is_null(nan_is_null=True))
    return arrays.is_valid(values)
