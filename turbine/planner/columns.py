"""Finding the columns that expressions name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr.node import (
    AGGREGATE,
    CALL,
    COLUMN,
    LITERAL,
    LOOKUP,
    NOT_PER_ROW,
    WINDOW,
    Node,
    walk,
)
from turbine.expr.printer import quote, to_python

T = TypeVar("T")

MOST_NODES = 250_000  # in all the expressions of one program or aggregator


class Reference(NamedTuple):
    """The name of a column in an expression. Unquoted names in SQL match in `any_case`."""

    name: str
    any_case: bool


class Signature:
    """The fields of a schema that some expressions use, as a key for the cache of plans."""

    def __init__(self, schema: pa.Schema, positions: Iterable[int]) -> None:
        self.fields = [schema.field(position) for position in positions]

    def __hash__(self) -> int:
        return hash(tuple(field.type.id for field in self.fields))  # not all types are hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and self.fields == other.fields


class References:
    """The columns, UDFs and lookups that some expressions mention."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.nodes = nodes = walk(roots)
        if len(nodes) > MOST_NODES:
            raise ExpressionError(
                f"the expressions have {len(nodes):,} parts, and the limit is {MOST_NODES:,}; "
                "split them up, or use is_in for a long list of values"
            )
        for node in nodes:
            if node.function == AGGREGATE:
                raise ExpressionError(f"{NOT_PER_ROW}\n  in {to_python(node, longest=300)}")
            if node.function == WINDOW:
                raise ExpressionError(
                    "a window function reads other rows, so only a frame can compute it; use "
                    f"with_columns(), and then the new column\n  in {to_python(node, longest=300)}"
                )
        columns = (Reference(**node.options) for node in nodes if node.function == COLUMN)
        self.columns = list(dict.fromkeys(columns))
        calls = (node.options["function"] for node in nodes if node.function == CALL)
        self.functions = list(dict.fromkeys(calls))  # the UDFs
        tables = (node.options["table"] for node in nodes if node.function == LOOKUP)
        self.locks = list(dict.fromkeys(each.lock for each in tables if each.lock))  # of lookups
        self._bare_strings = {
            node.options["value"]
            for node in nodes
            if node.function == LITERAL and node.options["bare"]
        }

    def guarded(self, run: Callable[[Any], T]) -> Callable[[Any], T]:
        """Return a function that calls `run` while none of the lookups can change."""
        for lock in self.locks:
            run = lock.guarding(run)
        return run

    def refuse_bare(self, names: Sequence[str]) -> None:
        """Raise if a plain string that was taken as text is also the name of a column."""
        for name in self._bare_strings.intersection(names):
            raise ExpressionError(
                f"{quote(name)} could be text or the column of that name; "
                f"write lit({quote(name)}) or col({quote(name)})"
            )

    def locate(self, names: Sequence[str]) -> list[int]:
        """Return the position of each of `columns` among an input's names."""
        self.refuse_bare(names)
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            positions.setdefault(name, []).append(position)
        found = []
        for reference in self.columns:
            try:
                found.append(_position_of(reference, positions))
            except ExpressionError as error:
                columns = (node for node in self.nodes if node.function == COLUMN)
                error.node = next(n for n in columns if Reference(**n.options) == reference)
                raise
        return found

    def missing_from(self, names: Sequence[str]) -> set[str]:
        """Return the names of the mentioned columns that an input lacks."""
        folded = {name.casefold() for name in names}
        return {
            name
            for name, any_case in self.columns
            if name not in names and not (any_case and name.casefold() in folded)
        }

    def fields(self, signature: Signature) -> dict[Reference, pa.Field]:
        return dict(zip(self.columns, signature.fields, strict=True))

    def needed(self, names: Sequence[str]) -> dict[int, str]:
        """Return the names of the columns to load, by their positions.

        If no column is mentioned, the first is returned, as it gives the number of rows.
        """
        return {
            position: names[position] for position in self.locate(names) or range(len(names))[:1]
        }


def _position_of(reference: Reference, positions: dict[str, list[int]]) -> int:
    """Return the position of the one column that a reference names, or raise an error."""
    name = reference.name
    found = positions.get(name, [])
    if not found and reference.any_case:
        found = [
            p for other, at in positions.items() if other.casefold() == name.casefold() for p in at
        ]
    if not found:
        hint = suggest(name, positions, "columns")
        if re.search(r"[(*<=>]| [-+/] ", name):
            hint += f"\n  for SQL text, write turbine.parse({quote(name)})"
        raise MissingColumnError(f"no column named {name!r}; {hint}")
    if len(found) > 1:
        raise ExpressionError(f"{len(found)} columns are named {name!r}; rename all but one")
    return found[0]
