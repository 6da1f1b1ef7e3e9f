"""From the command's arguments to a program."""

import importlib
import re
import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.runtime.program import Program, named
from turbine.sql import parse

_PYTHON_OBJECT = re.compile(r"(.+\.py|[\w.]+):(\w+)")


def build_program(texts: Sequence[str], where: str | None) -> Program:
    outputs: list[Expr] = []
    condition = None if where is None else _load(where)[1]
    if not isinstance(condition, Expr | None):
        raise ExpressionError(f"--where takes one expression, but {where} is not one")
    for text in texts:
        name, found = _load(text)
        if isinstance(found, Program):
            if found.where is not None:
                condition = found.where if condition is None else found.where & condition
            found = found.exprs
        if isinstance(found, Expr):
            outputs.append(found if found.name is not None else found.alias(name))
        elif isinstance(found, Mapping | list | tuple):
            outputs += [expr.alias(key) for key, expr in named(found).items()]
        else:
            kinds = "an expression, a mapping or list of them, or a program"
            raise ExpressionError(f"{text} is a {type(found).__name__}, not {kinds}")
    return Program(outputs, condition)


def _load(text: str) -> tuple[str, object]:
    """What an argument stands for, and a name for it if it has none of its own."""
    text = text.strip()
    match = _PYTHON_OBJECT.fullmatch(text)
    if match is None:
        return text, parse(text)
    place, name = match.groups()
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        namespace = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except Exception as error:  # the user's own code can raise anything
        raise ExpressionError(f"cannot load {place}: {type(error).__name__}: {error}") from None
    if name not in namespace:
        public = [key for key in namespace if not key.startswith("_")]
        raise ExpressionError(f"{place} has no {name!r}; {suggest(name, public, 'names')}")
    return name, namespace[name]
