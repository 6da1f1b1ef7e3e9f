"""Converts arrays to the arguments of a user's function: Python values, or whole columns."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, get_args, get_origin

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import DType
from turbine.expr.node import LITERAL, Node, WrittenNumber
from turbine.functions.decimals import operands
from turbine.functions.types.promotion import number
from turbine.ir.values import Value
from turbine.udfs import hints
from turbine.udfs.hints import Mode

Build = Callable[[Any], Any]

# The name of the index of a pandas argument. It tells the rows' own labels from those of, say, a
# look-up table. It is also the name that `reset_index` would use.
INDEX_NAME = "index"


def parameters_for(
    signature: inspect.Signature, keywords: Sequence[str | None]
) -> list[inspect.Parameter]:
    """Return the parameter that receives each argument of a call that fits the signature."""
    parameters = list(signature.parameters.values())
    positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
    return [
        signature.parameters.get(keyword, parameters[-1])
        if keyword
        else positional[min(position, len(positional) - 1)]
        for position, keyword in enumerate(keywords)
    ]


def as_hinted(args: Sequence[Value], parameters: Sequence[inspect.Parameter]) -> list[Value]:
    """Convert decimals for the hint `float`, and exact numbers for the hint `Decimal`.

    With neither hint, a literal such as `Decimal("0.1")` is a decimal only beside one.
    """
    has_decimals = any(dtypes.is_decimal(arg.type) and not arg.weak for arg in args)

    def converted(arg: Value, parameter: inspect.Parameter) -> Value:
        hint = hints.without_none(parameter.annotation)
        if hint is float:
            return number(arg) if dtypes.is_decimal(arg.type) else arg
        if hint is Decimal and dtypes.is_integer(arg.type):
            return operands.required(arg)
        if hint is Decimal or (has_decimals and dtypes.is_float(arg.type)):
            return operands.as_decimal_literal(arg) or arg
        return arg if has_decimals else operands.as_float_literal(arg)

    return list(map(converted, args, parameters))


def plain_value(literal: Node, value: Value) -> Any:
    """Return what a function of columns gets for a literal, whose bound value is given."""
    given = literal.options["value"]
    if not isinstance(given, WrittenNumber):
        return given
    return given.digits if dtypes.is_decimal(value.type) else float(given)


def by_position(call: Callable[..., Any], keywords: Sequence[str | None]) -> Callable[..., Any]:
    """Wrap a function so that its keyword arguments can be given by position, after the others."""
    names = [keyword for keyword in keywords if keyword]
    if not names:
        return call
    count = len(names)
    return lambda *args: call(*args[:-count], **dict(zip(names, args[-count:], strict=True)))


def as_rows(
    args: Sequence[pa.Array], parameters: Sequence[inspect.Parameter]
) -> tuple[list[list[Any]], dict[int, Exception]]:
    """Convert each argument to a list of Python values.

    Rows that cannot be converted are left out. The second result maps each of them to its error.
    """
    try:
        return list(map(as_objects, args, parameters)), {}
    except Exception:  # such as a date past the year 9999, or a dataclass that refuses a value
        columns: list[list[Any]] = [[] for _ in args]
    failures = {}
    for row in range(len(args[0])):
        try:
            values = list(map(as_objects, (each.slice(row, 1) for each in args), parameters))
        except Exception as error:
            failures[row] = error
        else:
            for column, value in zip(columns, values, strict=True):
                column += value
    return columns, failures


def as_objects(values: pa.Array, parameter: inspect.Parameter) -> list[Any]:
    objects, build = encodings.to_objects(values), _builder(parameter.annotation, values.type)
    return objects if build is _identity else list(map(build, objects))


def _identity(value: Any) -> Any:
    return value


def _builder(hint: Any, dtype: DType) -> Build:
    """Return a function that turns Arrow's dicts for structs into the classes that a hint names."""
    build = _nested_builder(hints.without_none(hint), dtype) if pat.is_nested(dtype) else _identity
    return build if build is _identity else lambda value: None if value is None else build(value)


def _nested_builder(hint: Any, dtype: DType) -> Build:
    args = get_args(hint)
    if pat.is_struct(dtype):
        return _struct_builder(hint, dtype)
    if pat.is_map(dtype):
        item = _builder(args[1], dtype.item_type) if args[1:] else _identity
        return item if item is _identity else lambda pairs: {k: item(v) for k, v in pairs.items()}
    item = (
        _builder(args[0], dtype.value_type) if args and hasattr(dtype, "value_type") else _identity
    )
    return item if item is _identity else lambda values: list(map(item, values))


def _struct_builder(hint: Any, dtype: DType) -> Build:
    is_tuple = (get_origin(hint) or hint) is tuple
    try:
        named = (
            dict(zip(dtype.names, get_args(hint), strict=False))
            if is_tuple
            else hints.fields_of(hint) or {}
        )
    except NameError:  # its fields' hints use names that are out of scope here
        named = {}
    builders = {field.name: _builder(named.get(field.name), field.type) for field in dtype}
    nested = {name: build for name, build in builders.items() if build is not _identity}

    def inner(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {name: build(fields[name]) for name, build in nested.items()}

    built = inner if nested else _identity
    if is_tuple:
        return lambda fields: tuple(built(fields).values())
    if dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
        return lambda fields: hint(**built(fields))
    return built


def plain_positions(
    args: Sequence[Node], parameters: Sequence[inspect.Parameter], mode: Mode
) -> tuple[int, ...]:
    """Return the positions of the literals that a function of columns takes as plain values."""
    return tuple(
        position
        for position, (arg, parameter) in enumerate(zip(args, parameters, strict=True))
        if arg.function == LITERAL and mode not in ("general", hints.mode_of(parameter.annotation))
    )


def as_column(values: pa.Array, parameter: inspect.Parameter, mode: Mode) -> Any:
    """Convert an argument to the pandas or Arrow class that its parameter asks for."""
    values, kind = arrays.narrow(encodings.plain(values)), hints.without_none(parameter.annotation)
    if kind is pa.RecordBatch or getattr(kind, "__name__", None) == "DataFrame":
        if not pat.is_struct(values.type):
            raise TypeError(
                f"{parameter.name} is a {kind.__name__}, so it takes a struct, "
                f"not {dtypes.name(values.type)}"
            )
        values = pa.RecordBatch.from_struct_array(values)
    if mode == "arrow":
        return pa.chunked_array([values]) if kind is pa.ChunkedArray else values
    column = values.to_pandas(types_mapper=_nullable_dtypes().get, integer_object_nulls=True)
    column.index = column.index.rename(INDEX_NAME)
    return column


@functools.cache
def _nullable_dtypes() -> dict[pa.DataType, Any]:
    """Return pandas' nullable types. With NumPy's, a null would turn integers into floats."""
    import pandas as pd

    kinds = {"Int": dtypes.SIGNED, "UInt": dtypes.UNSIGNED}
    names = {dtype: f"{kind}{bits}" for kind, each in kinds.items() for bits, dtype in each.items()}
    return {
        t: pd.api.types.pandas_dtype(name) for t, name in (names | {dtypes.BOOL: "boolean"}).items()
    }
