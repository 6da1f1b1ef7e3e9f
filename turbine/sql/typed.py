"""The few SQL operations whose meaning depends on the types of their operands.

Types are not known during translation, so each operation is a catalog function, `sql_...`. Its
rule, which is the private function passed to `@function`, runs when the expression is bound.
"""

import functools
from dataclasses import replace

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import lists
from turbine.dtypes import BINARY, STR, DType
from turbine.errors import ExpressionError
from turbine.expr import DTypeLike, Expr, Subject, function
from turbine.expr.node import CATALOG, Node
from turbine.functions.json.casts import cast_json, is_json
from turbine.functions.nested import casting
from turbine.functions.numbers import bits, division
from turbine.functions.numbers.numeric import round_value
from turbine.functions.text import slicing, splitting
from turbine.functions.times import formatting
from turbine.functions.types.casts import cast_value
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import any_integer, boolean, numbers
from turbine.ir import ops
from turbine.ir.values import Failure, Value, or_null, strict
from turbine.sql import blobs, json_text, typed_times


def _divide(a: Value, b: Value) -> Value:
    a, b = numbers(a, b)
    if dtypes.is_float(a.type):
        quotient: Value = CATALOG["divide"].rule(a, b)
        return quotient
    return division.integer_quotient(division.truncated_quotient, a, b)


@function(_divide)
def sql_divide(a: Subject, b: Subject) -> Expr:
    """Divide as SQL's `//` does, which truncates between integers and is `/` otherwise."""


@function(boolean, is_adjustment=True)
def sql_condition(a: Subject) -> Expr:
    """Check an operand of AND, OR or NOT, whose functions would also take integers."""


@function(any_integer)
def sql_integer(a: Subject) -> Expr:
    """Check an operand of a bitwise operator, whose function would also take conditions."""


def _shift_left(a: Value, count: Value) -> Value:
    a, count = numbers(any_integer(a), any_integer(count))
    reason = "a negative number cannot be shifted left; multiply it by a power of two"
    checked = strict(a.type, a.data, a, fails=Failure(bits.is_negative(a), reason))
    result: Value = CATALOG["shift_left"].rule(checked, count)
    return result


@function(_shift_left)
def sql_shift_left(a: Subject, count: Subject) -> Expr:
    """Shift as SQL's `<<` does, in the operands' common type. A negative number fails."""


def _shift_right(a: Value, count: Value) -> Value:
    a, count = numbers(any_integer(a), any_integer(count))
    shifted, zero = bits.shifted_right(count.data, a.data), ops.like(a.data, 0)
    return strict(a.type, ops.select(bits.is_too_far(count.data, a), zero, shifted), a, count)


@function(_shift_right)
def sql_shift_right(a: Subject, count: Subject) -> Expr:
    """Shift as SQL's `>>` does, in the operands' common type. A count out of range gives zero."""


def _cast(a: Value, dtype: DType, forgiving: bool) -> Value:
    if lists.is_container(dtype) and not is_json(a):
        # TRY_CAST makes null only the items that do not convert.
        cast = functools.partial(
            casting.cast, dtype=dtype, cast_part=lambda part, to: _cast(part, to, forgiving)
        )
        return or_null(cast, a) if forgiving else cast(a)
    if forgiving:
        return or_null(lambda value: _cast(value, dtype, False), a)
    if dtype == dtypes.JSON and a.type != STR:
        return json_text.to_json(a)
    if converted := cast_json(a, dtype, lambda text, to: _cast(text, to, False)):
        return converted
    if dtypes.is_float(a.type) and dtypes.is_integer(dtype):
        a = round_value(a, 0, "even")
    if dtypes.is_decimal(a.type) and dtypes.is_integer(dtype):
        a = round_value(a, 0, "away")
    for one, other in ((a.type, dtype), (dtype, a.type)):
        if dtypes.is_integer(one) and dtypes.is_timestamp(other) and other.unit != "ms":
            raise ExpressionError(
                f"cannot cast {a} to {dtypes.name(dtype)}; epoch_ms({a.text}) converts between "
                "times and epoch milliseconds"
            )
    if dtype == STR:
        return convert(_zoned_as_text(a), STR)
    if (a.type, dtype) == (STR, BINARY):
        return blobs.from_text(a)
    return typed_times.cast_time(a, dtype) if dtypes.is_temporal(dtype) else cast_value(a, dtype)


# Option names are part of the fingerprint of stored state, so `forgiving` cannot be renamed.
@function(_cast)
def sql_cast(a: Subject, dtype: DTypeLike, forgiving: bool = False) -> Expr:
    """Convert as CAST does, or as TRY_CAST does if `forgiving`.

    They round floats, and keep the wall-clock time of a timestamp that loses its zone.
    """


@function(lambda a, count: slicing.cut_code_points(a, 0, -count))
def sql_drop_last(a: Subject, count: int) -> Expr:
    """Remove the last `count` code points of a text."""


@function(splitting.split_rule)
def sql_split(a: Subject, separator: Subject) -> Expr:
    """Split text as `split` does, but at an empty separator into its code points."""


def _zoned_as_text(a: Value) -> Value:
    if a.type == BINARY:
        return blobs.to_text(a)
    is_zoned = dtypes.is_timestamp(a.type) and a.type.tz
    return formatting.iso_text(a, short_offset=True) if is_zoned else a


@function(_zoned_as_text, is_adjustment=True)
def sql_zoned_as_text(a: Subject) -> Expr:
    """Prepare a value to become text. DuckDB escapes a blob, and writes an offset +01:00 as +01."""


def _concat(a: Value, b: Value) -> Value:
    if BINARY in (a.type, b.type) and {a.type, b.type} <= {BINARY, dtypes.NULL}:
        return blobs.joined(a, b)
    joined: Value = CATALOG["concat"].rule(_zoned_as_text(a), _zoned_as_text(b), "")
    return joined


@function(_concat, stored_as=lambda node: Node("concat", node.args, {"sep": ""}))
def sql_concat(a: Subject, b: Subject) -> Expr:
    """Join as SQL's `||` does, which gives a blob for two blobs."""


@function(json_text.to_json)
def sql_to_json(a: Subject) -> Expr:
    """Write a value as JSON, with DuckDB's spellings of numbers and times."""


def _nan_last(least: Value, a: Value, b: Value) -> Value:
    if least.categories or not dtypes.is_float(least.type):
        return least
    x, y = (value.data for value in numbers(a, b))
    of_numbers = ops.select(ops.EQUAL(y, y), least.data, x)
    return replace(least, data=ops.select(ops.EQUAL(x, x), of_numbers, y))


@function(_nan_last, is_adjustment=True, sees_categories=True)
def sql_nan_last(least: Subject, a: Subject, b: Subject) -> Expr:
    """Adjust `least`, which is `min2(a, b)`, so that NaN is greater than any number."""


def _in_microseconds(a: Value) -> Value:
    is_coarse = dtypes.is_timestamp(a.type) and a.type.unit in ("s", "ms")
    return convert(a, pa.timestamp("us", a.type.tz)) if is_coarse else a


@function(_in_microseconds, sees_categories=True)
def sql_in_microseconds(a: Subject) -> Expr:
    """Give a coarser timestamp the unit of DuckDB's own. Other values are unchanged."""
