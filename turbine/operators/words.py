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
from turbine.runtime.ordering import order_words
from turbine.runtime.program import Program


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

    The words of nulls and of NaNs mean nothing.
    """
    return None if values.type in (dtypes.NULL, dtypes.INTERVAL) else order_words(values)


def is_comparable(values: pa.Array) -> NDArray[np.bool_]:
    """Return which of some plain values are neither null nor NaN."""
    if dtypes.is_float(values.type):
        return ~arrays.flags(values.is_null(nan_is_null=True))
    return arrays.is_valid(values)
