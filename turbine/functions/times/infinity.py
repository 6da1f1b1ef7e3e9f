"""DuckDB's infinite dates and timestamps.

Arrow has no infinite times, so DuckDB exports its own as the greatest integer and its negative.
"""

from dataclasses import replace

from turbine import dtypes
from turbine.dtypes import DType
from turbine.functions.numbers import integers
from turbine.ir import ops
from turbine.ir.ops import Op
from turbine.ir.values import Value, all_of


def _infinity(dtype: DType) -> int:
    return dtypes.bounds(dtypes.storage(dtype))[1]


def is_infinite(time: Value) -> Op:
    latest = _infinity(time.type) - 1
    if time.is_constant and abs(time.data.detail) <= latest:
        return ops.FALSE
    return integers.outside(time.data, -latest, latest)


def finite(time: Value) -> Value:
    """Return a time with nulls in place of its infinities."""
    return replace(time, valid=time.valid & ~is_infinite(time))


def restored(result: Value, time: Value, *others: Value) -> Value:
    """Return a time that was computed from `finite(time)`, but infinite wherever `time` is.

    `others` are the other arguments, whose nulls still count.
    """
    greatest, is_past = _infinity(result.type), ops.LESS(time.data, ops.like(time.data, 0))
    infinity = ops.select(is_past, *(ops.like(result.data, n) for n in (-greatest, greatest)))
    data = ops.select(time.valid & is_infinite(time), infinity, result.data)
    return replace(result, data=data, valid=all_of(each.valid for each in (time, *others)))
