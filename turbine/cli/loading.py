"""Builds a program, an aggregator or a frame from the command's arguments."""

import functools
import importlib
import operator
import re
import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from turbine.aggregates import Multi
from turbine.aggregates.definitions import as_aggregate
from turbine.cli.process import PYTHON_OBJECT
from turbine.dataframe import DataFrame, sql
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.program import Program, named
from turbine.sql import parse


def is_query(text: str) -> bool:
    """Return whether text starts with SELECT, WITH or FROM, after any comments and brackets."""
    return bool(re.match(r"(?is)(\s|\(|--.*?\n|/\*.*?\*/)*+(select|with|from)\b", text))


def query_of(text: str, table: DataFrame) -> DataFrame:
    """Return the frame for a query. The input is its one table, whatever the query calls it."""
    from sqlglot import exp

    from turbine.sql import syntax

    tree = syntax.read(text)
    defined = {each.alias.casefold() for each in tree.find_all(exp.CTE)}
    names = {
        each.name for each in tree.find_all(exp.Table) if isinstance(each.this, exp.Identifier)
    }
    if len({name.casefold() for name in names} - defined) > 1:
        raise ExpressionError(f"there is one input, but the query reads {sorted(names)}")
    return sql(text, **dict.fromkeys(names, table))


def build(texts: Sequence[str], keys: Sequence[str], where: str | None) -> Program | Aggregator:
    """Return a program for the arguments, or an aggregator if they have aggregates or keys.

    `texts` are the outputs, `keys` come from --group-by, and `where` from --where.
    """
    outputs: list[Expr] = []
    groups = [expr for text in keys for expr in _expressions(text, *_load(text))]
    conditions = [] if where is None else _expressions(where, *_load(where))
    for text in texts:
        name, found = _load(text)
        if isinstance(found, Program | Aggregator) and found.where is not None:
            conditions.insert(0, found.where)
        if isinstance(found, Aggregator):
            groups += [expr.alias(key) for key, expr in found.keys.items()]
            found = found.value
        if isinstance(found, Multi):
            outputs += found.members.values()
        else:
            outputs += _expressions(
                text, name, found.exprs if isinstance(found, Program) else found
            )

    condition = functools.reduce(operator.and_, conditions) if conditions else None
    plain = [output for output in outputs if not as_aggregate(output)]
    if len(plain) == len(outputs) and not groups:
        return Program(plain, condition)
    if plain:
        raise ExpressionError(
            f"{plain[0].name} is not an aggregate; to group by it, use --group-by"
        )
    return Aggregator(Multi(*outputs), groups, condition)


def _expressions(text: str, name: str, found: object) -> list[Expr]:
    """Return the expressions in the object that the argument `text` loaded.

    A single expression that has no name is given `name`.
    """
    if isinstance(found, Expr):
        return [found if found.name is not None else found.alias(name)]
    if isinstance(found, Mapping | list | tuple):
        return [expr.alias(key) for key, expr in named(found).items()]
    raise ExpressionError(
        f"{text} is of type {type(found).__name__}, where an expression is needed"
    )


def _load(text: str) -> tuple[str, object]:
    """Parse or import what an argument stands for. Return a default name, and the object."""
    text = text.strip()
    match = PYTHON_OBJECT.fullmatch(text)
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
