"""Conversion to lower and upper case, with the same results as Arrow's functions."""

import functools

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import STR, WIDE
from turbine.ir.ops import ArrayFunction
from turbine.ir.text import Fused, prepared, routine_call
from turbine.lazy import pc
from turbine.native.text import casing
from turbine.native.text.casing import CaseMapping

CASED_CODE_POINTS = 0x2_0000  # no later code point has a case


_CHANGE_CASE = routine_call(casing.change_case, STR, cost=4)


@functools.cache
def mapping(case: str) -> CaseMapping:
    """Tabulate what Arrow's function for "lower" or "upper" does to each code point."""
    points = np.arange(CASED_CODE_POINTS, dtype="<u4")
    points[0xD800:0xE000] = 0  # surrogates
    everything = arrays.from_bytes([points.tobytes().decode("utf-32-le").encode()])
    (changed,) = pc.call_function(f"utf8_{case}", [everything.view(WIDE[STR])]).to_pylist()
    table = np.zeros(CASED_CODE_POINTS, np.uint32)
    for point in np.flatnonzero(points != np.frombuffer(changed.encode("utf-32-le"), "<u4")):
        table[point] = int.from_bytes(changed[point].encode(), "little")
    first_letter = ord("A" if case == "lower" else "a")
    return CaseMapping(first_letter, table.ctypes.data, len(table), _owners=table)


def _function(case: str) -> ArrayFunction:
    """Return the array function for "lower" or "upper"."""

    def call(values: pa.Array) -> pa.Array:
        return pc.call_function(f"utf8_{case}", [values])

    def fuse(text: Fused) -> Fused:
        return Fused(_CHANGE_CASE(text.data, prepared(mapping, case)), text.valid)

    return ArrayFunction(call, cost=5, keeps_nulls=True, reads_encoded=True, fuse=fuse)


LOWER, UPPER = _function("lower"), _function("upper")
