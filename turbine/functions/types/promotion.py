"""Type rules: which types a function accepts, and the common type of mixed operands.

A rule starts by passing each argument to `number`, `text`, `time` or the like. These return the
argument in the form that the rule needs, or raise an error that says how to convert it.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import lists
from turbine.dtypes import BOOL, DATE, F32, F64, I64, NULL, STR, TS_MS, DType
from turbine.errors import ExpressionError
from turbine.functions.decimals import operands
from turbine.functions.decimals import types as decimal_types
from turbine.functions.nested import casting, containers
from turbine.functions.times import dateless, parsing, zones
from turbine.functions.types import uuids
from turbine.functions.types.conversion import as_constant, convert, literal_value
from turbine.ir.ops import ArrayFunction, variable
from turbine.ir.values import Value, vector


def _require(
    value: Value, accepts: Callable[[DType], bool], description: str, default_type: DType
) -> Value:
    """Return the value if its type is accepted, and raise otherwise.

    An untyped null is given `default_type`, which is also the type that the error suggests.
    """
    if value.type == NULL:
        return convert(value, default_type)
    if not accepts(value.type):
        raise ExpressionError(
            f"expected {description}, but got {value}{_advice(value, default_type)}"
        )
    return value


def _advice(value: Value, default_type: DType) -> str:
    """Return the end of an error message, which suggests how to get a value of the right type."""
    if default_type == BOOL:
        return "; compare it with something, with brackets round each comparison"
    if pat.is_nested(value.type):
        return "; field() and list_get() reach into structs and lists"
    if isinstance(value.type, pa.BaseExtensionType) and value.type != dtypes.UUID:
        return "; pass the column's storage instead"
    if value.type == dtypes.UUID and default_type != STR:
        return ""
    if dtypes.is_time(value.type) and dtypes.is_number(default_type):
        return "; epoch() and epoch_ms() give a time as a number"
    if advice := dateless.advice(value.type, I64 if default_type == TS_MS else default_type):
        return f"; {advice}"
    if value.type == STR and default_type == TS_MS:
        return f'; read it with parse_ts(), or cast({value.text}, "ts_ms") for ISO 8601'
    if value.type == STR and value.weak:
        return f"; for a column, write col({value.text})"
    if (dtypes.is_float(value.type) or dtypes.is_decimal(value.type)) and default_type == TS_MS:
        return f'; for seconds since 1970, write from_epoch({value.text}, "s")'
    return f'; convert it, as in cast({value.text}, "{dtypes.name(default_type)}")'


def number(value: Value) -> Value:
    """Require a number. A decimal becomes the nearest f64, so an exact rule takes it first."""
    if dtypes.is_decimal(value.type):
        return operands.as_float_literal(value) if value.weak else convert(value, F64)
    return _require(value, dtypes.is_number, "a number", F64 if value.type == STR else I64)


def floating(value: Value) -> Value:
    """Require a number, and convert it to f64 unless it is a float already."""
    value = number(value)
    return value if dtypes.is_float(value.type) else convert(value, F64)


def any_integer(value: Value) -> Value:
    """Require an integer of any type."""
    return _require(value, dtypes.is_integer, "an integer", I64)


def integer(value: Value) -> Value:
    """Require an integer of any type, and convert it to i64."""
    return convert(any_integer(value), I64)


def boolean(value: Value) -> Value:
    """Require a boolean."""
    return _require(value, BOOL.equals, "a condition", BOOL)


def text(value: Value) -> Value:
    """Require text."""
    return _require(value, STR.equals, "text", STR)


def on_text(
    dtype: DType, cost: int, **properties: Any
) -> Callable[[Callable[..., pa.Array]], Callable[..., Value]]:
    """Return a decorator that makes a rule of a function of one text array and some options.

    The function's result must be null exactly where the text is null.
    """

    def make_rule(call: Callable[..., pa.Array]) -> Callable[..., Value]:
        array_call = ArrayFunction(call, cost, keeps_nulls=True, **properties)
        return lambda a, *options: vector(array_call, dtype, text(a), options=options)

    return make_rule


def time(value: Value) -> Value:
    """Require a date or a timestamp. An integer is converted as epoch milliseconds."""
    if dtypes.is_integer(value.type):
        return convert(value, TS_MS)
    return _require(value, dtypes.is_time, "a timestamp, a date or epoch milliseconds", TS_MS)


def numbers(*values: Value) -> list[Value]:
    """Require numbers, and convert them to their common type."""
    given = [value if value.type == NULL else number(value) for value in values]
    return [number(value) for value in unify(given)]


def unify(values: Sequence[Value], verb: str = "combine") -> list[Value]:
    """Convert values to their common type. An error says "cannot <verb> a with b"."""
    values = coerce_literals(values, verb)
    dtype = common_type(values, verb)
    has_float = any(dtypes.is_float(v.type) and not _is_huge_integer(v) for v in values)
    for value in values:
        if _is_huge_integer(value) and not has_float:
            raise ExpressionError(f"{value.text} is too large for 64 bits; write it as a float")
    return [convert(value, dtype) for value in values]


def _is_huge_integer(value: Value) -> bool:
    """Return whether a value is an integer literal that became a float by exceeding 64 bits."""
    written = value.node.options.get("value") if value.weak and value.node else None
    return value.type == F64 and type(written) is int


def coerce_literals(values: Sequence[Value], verb: str) -> list[Value]:
    """Give each untyped literal the type of the other values, if it fits that type."""
    if exact := operands.as_decimals(values):
        return exact
    if any(dtypes.is_float(value.type) for value in values):
        values = list(map(operands.as_float_literal, values))
    # If all the values are literals, one that needs a u64 decides the type.
    typed = [v for v in values if not v.weak and v.type != NULL]
    deciding = typed or [v for v in values if v.type == dtypes.U64]
    dtype = common_type(deciding, verb)
    return [
        _coerce_literal(value, dtype) if value.weak and value.is_constant else value
        for value in values
    ]


def _coerce_literal(literal: Value, dtype: DType) -> Value:
    if lists.is_list(literal.type):
        return _list_literal(literal, dtype) if lists.is_list(dtype) else literal
    if literal.type == STR and dtypes.is_time(dtype):
        return _time_literal(literal, dtype)
    if literal.type == STR and dtype == dtypes.UUID:
        return uuids.text_literal(literal)
    if literal.type == STR and dtypes.is_dateless(dtype):
        return replace(dateless.text_literal(literal, dtype), node=literal.node)
    if dtypes.is_timestamp(literal.type) and literal.type.tz and getattr(dtype, "tz", None):
        literal = replace(literal, type=pa.timestamp(literal.type.unit, dtype.tz))
    coerced = None if promote(literal.type, dtype) is None else as_constant(literal, dtype)
    return literal if coerced is None else replace(coerced, node=literal.node)


def _list_literal(literal: Value, dtype: DType) -> Value:
    """Treat each item of a list of literals as it would be beside an item of a type of list."""
    nodes, item_type = casting.written_items(literal), lists.plain_type(dtype.value_type)
    if not nodes or not dtypes.is_native(item_type):
        return literal
    items = [literal_value(node.options["value"]).written_as(node) for node in nodes]
    _, *items = coerce_literals([Value(item_type, variable(item_type)), *items], "combine")
    return replace(containers.make_list(unify(items)), node=literal.node)


def _time_literal(literal: Value, dtype: DType) -> Value:
    """Parse an ISO 8601 literal that meets a time, in a unit fine enough to keep all its digits."""
    written = literal.data.detail.strip()
    if dtype != DATE or len(written) > len("2000-01-01"):
        digits = (
            len(fraction[1].rstrip("0")) if (fraction := re.search(r"[.,](\d+)", written)) else 0
        )
        unit = list(dtypes.TICKS_PER_SECOND)[min(3, -(-digits // 3))]
        dtype = pa.timestamp(unit, getattr(dtype, "tz", None))
    if parsing.read_iso(written) is None:
        raise ExpressionError(f"{literal.text} is not an ISO 8601 date or time, such as 2024-01-31")
    return replace(convert(literal, dtype), node=literal.node)


def common_type(values: Sequence[Value], verb: str) -> DType:
    """Return the type that all the values are promoted to, and raise if there is none."""

    def widen(dtype: DType, value: Value) -> DType:
        common = promote(dtype, value.type)
        if common is None:
            first = next(other for other in values if other.type != NULL)
            raise mismatch(first, value, verb)
        return common

    return functools.reduce(widen, values, NULL)


def mismatch(a: Value, b: Value, verb: str) -> ExpressionError:
    """Return the error for two values that have no common type."""
    should_cast_b = a.weak or (b.type == STR and not b.weak)
    subject, other = (b, a) if should_cast_b else (a, b)
    if dtypes.is_timestamp(a.type) and dtypes.is_timestamp(b.type):
        advice = "only one has a time zone, so give the other one too, with replace_time_zone()"
    elif any(each.weak and each.type == STR for each in (a, b)):  # as text, 10 is less than 9
        advice = "write the constant without quotes, or use col(...) if it names a column"
    else:
        cast = f'cast one side, as in cast({subject.text}, "{dtypes.name(other.type)}")'
        advice = dateless.advice(a.type, b.type) or cast
    return ExpressionError(f"cannot {verb} {a} with {b}; {advice}")


def promote(a: DType, b: DType) -> DType | None:
    """Return the common type of two types, or None if they have none."""
    if a == b or NULL in (a, b):
        return b if a == NULL else a
    if lists.is_container(a) or lists.is_container(b):
        return casting.common_type(a, b, promote)
    if dtypes.is_time(a) and dtypes.is_time(b):
        return _common_time(a, b)
    if dtypes.is_dateless(a) and dtypes.is_dateless(b):
        return dateless.common_type(a, b)
    if dtypes.is_decimal(a) or dtypes.is_decimal(b):
        return decimal_types.promote(a, b)
    if not (dtypes.is_number(a) and dtypes.is_number(b)):
        return None
    if dtypes.is_float(a) or dtypes.is_float(b):
        return F32 if all(each == F32 or each.bit_width <= 16 for each in (a, b)) else F64
    if dtypes.is_signed(a) == dtypes.is_signed(b):
        return max(a, b, key=lambda dtype: dtype.bit_width)
    bits = max(each.bit_width * (1 if dtypes.is_signed(each) else 2) for each in (a, b))
    return dtypes.SIGNED[min(bits, 64)]


def _common_time(a: DType, b: DType) -> DType | None:
    if DATE in (a, b):
        return b if a == DATE else a
    unit = max(a.unit, b.unit, key=dtypes.TICKS_PER_SECOND.__getitem__)
    if a.tz and b.tz:
        return pa.timestamp(unit, a.tz if a.tz == b.tz else "UTC")
    # A time with no zone is UTC. Next to a time in another zone, the user may have meant it as
    # local time, so the two have no common type.
    return pa.timestamp(unit, a.tz or b.tz) if zones.fixed_offset(a.tz or b.tz) == 0 else None
