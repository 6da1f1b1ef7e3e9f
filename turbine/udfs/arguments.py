"""Arrays as a user's function takes them: as rows of Python values, or as whole columns."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from turbine import dtypes
from turbine.functions.support import arrays
from turbine.udfs import hints
from turbine.udfs.hints import Mode


def parameters_for(
    signature: inspect.Signature, keywords: Sequence[str | None]
) -> list[inspect.Parameter]:
    """The parameter that takes each argument of a call that is known to fit."""
    parameters = list(signature.parameters.values())
    positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
    return [
        signature.parameters.get(keyword, parameters[-1])
        if keyword
        else positional[min(position, len(positional) - 1)]
        for position, keyword in enumerate(keywords)
    ]


def by_position(call: Callable[..., Any], keywords: Sequence[str | None]) -> Callable[..., Any]:
    """A function that takes all its arguments by position, and passes the last ones on by name."""
    names = [keyword for keyword in keywords if keyword]
    if not names:
        return call
    count = len(names)
    return lambda *args: call(*args[:-count], **dict(zip(names, args[-count:], strict=True)))


def as_rows(
    args: Sequence[pa.Array], parameters: Sequence[inspect.Parameter]
) -> tuple[list[list[Any]], dict[int, Exception]]:
    """A list for each argument, less the rows that Python cannot hold, and why it cannot."""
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
    objects = arrays.to_objects(values)
    kind = hints.without_none(parameter.annotation)
    if pa.types.is_struct(values.type) and (
        dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    ):
        return [None if fields is None else kind(**fields) for fields in objects]
    return objects


def as_column(values: pa.Array, parameter: inspect.Parameter, mode: Mode) -> Any:
    values, kind = arrays.narrow(arrays.plain(values)), hints.without_none(parameter.annotation)
    if kind is pa.RecordBatch or getattr(kind, "__name__", None) == "DataFrame":
        if not pa.types.is_struct(values.type):
            raise TypeError(
                f"{parameter.name} is a {kind.__name__}, so it takes a struct, "
                f"not {dtypes.name(values.type)}"
            )
        values = pa.RecordBatch.from_struct_array(values)
    if mode == "arrow":
        return pa.chunked_array([values]) if kind is pa.ChunkedArray else values
    return values.to_pandas(types_mapper=_nullable_dtypes().get, integer_object_nulls=True)


@functools.cache
def _nullable_dtypes() -> dict[pa.DataType, Any]:
    """NumPy's integers would become floats wherever a batch has a null."""
    import pandas as pd

    kinds = {"Int": dtypes.SIGNED, "UInt": dtypes.UNSIGNED}
    names = {dtype: f"{kind}{bits}" for kind, each in kinds.items() for bits, dtype in each.items()}
    return {
        t: pd.api.types.pandas_dtype(name) for t, name in (names | {dtypes.BOOL: "boolean"}).items()
    }
