"""Reads type hints: which Arrow type they mean, whether they allow None, and rows or columns."""

import collections.abc as abc
import dataclasses
import inspect
import re
import sys
import types
import typing
from decimal import Decimal
from typing import Any, Literal, TypeAlias, get_args, get_origin

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import F64, DType
from turbine.errors import ExpressionError

Mode: TypeAlias = Literal["general", "pandas", "arrow"]
NO_HINT = inspect.Parameter.empty

_LISTS = (list, set, frozenset, abc.Sequence, abc.Set, abc.Collection)


def names_in_scope(function: Any) -> dict[str, Any]:
    """Return the names that a hint written as a string may use.

    They are the function's globals, and the variables of the code that is declaring it.
    """
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("turbine."):
        frame = frame.f_back
    return {
        **frame.f_globals,
        **getattr(inspect.unwrap(function), "__globals__", {}),
        **frame.f_locals,
    }


def resolve(hint: Any, names: dict[str, Any]) -> Any:
    """Evaluate the strings in a hint. If one names something unknown, return the hint unchanged."""
    if hint is NO_HINT:
        return hint
    holder = types.SimpleNamespace(__annotations__={"hint": hint})
    try:
        return typing.get_type_hints(holder, names)["hint"]
    except (AttributeError, NameError, SyntaxError, TypeError):
        return hint


def _members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def without_none(hint: Any) -> Any:
    members = [member for member in _members(hint) if member is not type(None)]
    return members[0] if len(members) == 1 else hint


def allows_none(hint: Any) -> bool:
    """Return whether a hint accepts None. A missing hint does, and so do `Any` and `object`."""
    if isinstance(hint, str):
        return bool(re.search(r"^(\w+\.)?Optional\b|\|\s*None\s*$|^None\b", hint))
    open_ended = (NO_HINT, Any, object, type(None))
    return isinstance(hint, typing.TypeVar) or any(each in open_ended for each in _members(hint))


def mode_of(hint: Any) -> Mode:
    """Return whether a hint means a pandas column, an Arrow column, or one value ("general")."""
    kind = get_origin(hint := without_none(hint)) or hint
    if isinstance(kind, type) and issubclass(kind, pa.Array | pa.ChunkedArray | pa.RecordBatch):
        return "arrow"
    name = (
        kind
        if isinstance(kind, str)
        else f"{getattr(kind, '__module__', '')}.{getattr(kind, '__name__', '')}"
    )
    return "pandas" if re.match(r"(pd|pandas)\b[\w.]*\.(Series|DataFrame)\b", name) else "general"


def fields_of(kind: Any, names: dict[str, Any] | None = None) -> dict[str, Any] | None:
    """Return the field hints of a dataclass, NamedTuple or TypedDict, or None for other types."""
    if not isinstance(kind, type):
        return None
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "_fields") or hasattr(kind, "__total__"):
        fields = list(getattr(kind, "_fields", kind.__annotations__))
    else:
        return None
    hints = typing.get_type_hints(kind, localns=names)
    return {name: hints.get(name, NO_HINT) for name in fields}


def dtype_of(hint: Any, names: dict[str, Any], inside: tuple[Any, ...] = ()) -> DType:
    """Return the Arrow type for a hint. `inside` has the enclosing hints, to detect recursion."""

    def of(part: Any) -> DType:
        return dtype_of(part, names, (*inside, hint))

    hint = without_none(hint)
    hint = getattr(hint, "__supertype__", hint)  # unwrap a NewType
    origin, args = get_origin(hint), get_args(hint)
    if hint in inside:
        raise ExpressionError(
            f"{inspect.formatannotation(hint)} holds itself, which no Arrow type can do"
        )
    if set(_members(hint)) - {type(None)} == {int, float}:
        return F64
    if hint is Decimal:  # a hint has no digits, and `return_dtype` can give others
        return pa.decimal128(38, 18)
    if hint in dtypes.OF_PYTHON_TYPE:
        return dtypes.OF_PYTHON_TYPE[hint]
    if isinstance(hint, type) and issubclass(hint, np.number | np.bool_):
        return pa.from_numpy_dtype(hint)
    if origin is Literal and len(kinds := {type(arg) for arg in args if arg is not None}) == 1:
        return of(*kinds)
    if (origin in _LISTS and args) or (origin is tuple and args[1:] == (...,)):
        return pa.list_(of(args[0]))
    if origin is tuple and args:
        return pa.struct((f"f{number}", of(arg)) for number, arg in enumerate(args))
    if origin in (dict, abc.Mapping) and args:
        return pa.map_(of(args[0]), of(args[1]))
    if fields := fields_of(hint, names):
        return pa.struct((name, of(field)) for name, field in fields.items())
    raise ExpressionError(f"no Arrow type stands for {inspect.formatannotation(hint)}")


def declared_dtype(given: Any, names: dict[str, Any]) -> DType:
    """Return the Arrow type for an option, which is an alias, an Arrow type or a hint."""
    return dtypes.resolve(given) if isinstance(given, str | pa.DataType) else dtype_of(given, names)
