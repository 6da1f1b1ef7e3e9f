"""The few SQL operations whose meaning depends on the types of their operands."""

import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine.dtypes import I64, STR, DType
from turbine.expr import DTypeLike, Expr, Subject, function
from turbine.expr.node import CATALOG
from turbine.functions.arithmetic import whole_quotient
from turbine.functions.casts import cast_value
from turbine.functions.numeric import rounded
from turbine.functions.support import clock, integers, parsing
from turbine.functions.support.conversion import convert
from turbine.functions.support.promotion import numbers, on_text, time
from turbine.ir import ops
from turbine.ir.values import Value, or_null


def _divide(a: Value, b: Value) -> Value:
    a, b = numbers(a, b)
    if dtypes.is_float(a.type):
        quotient: Value = CATALOG["divide"].rule(a, b)
        return quotient
    return whole_quotient(integers.truncated_quotient, a, b)


@function(_divide)
def sql_divide(a: Subject, b: Subject) -> Expr:
    """`//`, which truncates between integers and is plain division otherwise."""


def _cast(a: Value, dtype: DType, forgiving: bool) -> Value:
    if forgiving:
        return or_null(lambda value: _cast(value, dtype, False), a)
    if dtypes.is_float(a.type) and dtypes.is_integer(dtype):
        a = rounded(a, 0, "even")
    if dtypes.is_timestamp(dtype) and dtypes.is_timestamp(a.type) and a.type.tz:
        if dtype.tz:  # a column's own zone stands for DuckDB's session zone
            return cast_value(a, pa.timestamp(dtype.unit, a.type.tz))
        offset = clock.rescale(Value(I64, clock.Clock(a).offset), "s", a.type)
        a = integers.checked(ops.ADD, a, offset)
    elif dtypes.is_timestamp(dtype) and not dtype.tz and a.type == dtypes.STR:
        reason = "the text is not ISO 8601; TRY_CAST gives null for such rows"
        return parsing.parse_time(a, parsing.ISO, dtype, reason, as_written=True)
    return cast_value(a, dtype)


@function(_cast)
def sql_cast(a: Subject, dtype: DTypeLike, forgiving: bool = False) -> Expr:
    """CAST and TRY_CAST. They round floats, and keep the clock of a time that loses its zone."""


@function(on_text(STR, cost=20)(lambda values, count: pc.utf8_slice_codeunits(values, 0, -count)))
def sql_drop_last(a: Subject, count: int) -> Expr:
    """Text without its last few code points."""


def _epoch_ms(a: Value) -> Value:
    instant = convert(time(a), dtypes.TS_MS)
    return instant if dtypes.is_integer(a.type) else convert(instant, I64)


@function(_epoch_ms)
def sql_epoch_ms(a: Subject) -> Expr:
    """From a time to milliseconds, or from milliseconds to a timestamp."""
