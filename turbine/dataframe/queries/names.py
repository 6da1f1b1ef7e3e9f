"""How SQL matches names, and makes them unique."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlglot import exp

from turbine import functions as fn
from turbine.dataframe.frame import DataFrame
from turbine.errors import ExpressionError


def find_matches(name: str, known: Mapping[Any, str]) -> list[Any]:
    """Return the keys whose name matches exactly, or else those that match in any letter case."""
    exact = [item for item, own in known.items() if own == name]
    return exact or [item for item, own in known.items() if own.casefold() == name.casefold()]


def look_up(name: str, bindings: Mapping[str, Any]) -> Any:
    """Return the value bound to a name, in any letter case but preferably its own, or None."""
    found = find_matches(name, {own: own for own in bindings})
    return bindings[found[0]] if found else None


def unique(names: Iterable[str]) -> list[str]:
    """Make names unique by adding a number to each repeat, as DuckDB does."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)


def aliased(names: Sequence[str], node: exp.Expression) -> list[str]:
    """Return a table's column names, after applying an alias such as `t(a, b)`."""
    given = node.alias_column_names
    if len(given) > len(names):
        raise ExpressionError(
            f"{node.alias} names {len(given)} columns, but there are only {len(names)}"
        )
    return [*given, *names[len(given) :]]


def renamed(frame: DataFrame, names: Sequence[str]) -> DataFrame:
    """Give a frame's columns other names, by position."""
    return frame.select(**dict(zip(names, map(fn.col, frame.columns), strict=True)))
