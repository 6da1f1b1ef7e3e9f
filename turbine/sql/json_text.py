"""Writes values as JSON the way DuckDB does, where that differs from how files are written.

DuckDB has `NaN`, writes a decimal as a number, and puts a space in a timestamp.
"""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import lists
from turbine.dtypes import BINARY, F64, STR, DType
from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG
from turbine.functions.conditional import conditional, first_non_null
from turbine.functions.json.casts import as_json, is_json, minified, write_json
from turbine.functions.nested import containers, itemwise
from turbine.functions.nested.containers import KEYS, VALUES
from turbine.functions.text import splitting
from turbine.functions.text.joining import join_text
from turbine.functions.times import formatting
from turbine.functions.types.conversion import convert
from turbine.ir.values import Value, constant, vector

_FLOAT_DIGITS = 15  # DuckDB writes a decimal of so few digits as a float


def to_json(a: Value) -> Value:
    """Apply the rule of DuckDB's `to_json`."""
    if is_json(a) or dtypes.is_integer(a.type) or a.type == dtypes.BOOL:
        return write_json(a)
    if dtypes.is_decimal(a.type) and a.type.precision > _FLOAT_DIGITS:
        return as_json(convert(a, STR))
    if pat.is_struct(a.type) and any(map(_is_special, _leaves(a.type))):
        return _object(a)
    if lists.is_list(a.type) and any(map(_is_special, _leaves(a.type))):
        return write_json(_of_each(a))
    if pat.is_map(a.type) and any(map(_is_special, _leaves(a.type))):
        keys = convert(containers.map_part(a, KEYS), pa.list_(STR))
        return write_json(containers.make_map(keys, _of_each(containers.map_part(a, VALUES))))
    return minified(_any_spelling(a))


def _of_each(items: Value) -> Value:
    """Return the list of the JSON of each item."""
    return containers.keeping_json(itemwise.each_item(items, to_json), pa.list_(dtypes.JSON))


def _any_spelling(a: Value) -> Value:
    """Write a value as JSON whose numbers and escapes are yet to be respelled."""
    if dtypes.is_float(a.type) or dtypes.is_decimal(a.type):
        text = splitting.replace(convert(convert(a, F64), STR), "nan", "NaN")
        return splitting.replace(text, "inf", "Infinity")
    if dtypes.is_timestamp(a.type) and a.type.tz:
        return write_json(formatting.iso_text(a, short_offset=True))
    if dtypes.is_timestamp(a.type) or dtypes.is_dateless(a.type):
        return write_json(convert(a, STR))
    if a.type == BINARY:
        raise ExpressionError(
            f"cannot write {a} as JSON as DuckDB would; first make it text, as with to_base64"
        )
    return write_json(a)


def _object(struct: Value) -> Value:
    """Write a struct field by field."""
    parts: list[Value] = []
    for number, name in enumerate(struct.type.names):
        key = to_json(constant(name, STR)).data.detail
        value = to_json(CATALOG["field"].rule(struct, name))
        label = constant(f"{',' if number else '{'}{key}:", STR)
        parts += label, first_non_null(value, constant("null", STR))
    text = vector(join_text, STR, *parts, constant("}", STR))
    return as_json(conditional(Value(dtypes.BOOL, struct.valid, failure=struct.failure), text))


def _leaves(dtype: DType) -> Iterator[DType]:
    if not (dtype := dtypes.logical(dtype)).num_fields:
        yield dtype
        return
    for number in range(dtype.num_fields):
        yield from _leaves(dtype.field(number).type)


def _is_special(dtype: DType) -> bool:
    """Return whether DuckDB writes a type as another JSON value than files have for it."""
    is_time = dtypes.is_temporal(dtype) and dtype != dtypes.DATE
    return bool(is_time or dtypes.is_decimal(dtype) or dtype == BINARY)
