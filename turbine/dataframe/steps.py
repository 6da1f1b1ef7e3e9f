"""The steps that a frame's methods record, and the pruning of columns that no step uses."""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turbine.aggregates import Aggregate
from turbine.expr.node import COLUMN, LITERAL, Node, walk
from turbine.udfs.tables.call import BaseTableFunction


@dataclass(frozen=True)
class Project:
    """A step that computes columns. They replace all the others, unless it `keeps_others`."""

    columns: Mapping[str, Node]
    keeps_others: bool

    @property
    def nodes(self) -> list[Node]:
        return list(self.columns.values())


@dataclass(frozen=True)
class Filter:
    """A step that keeps the rows where a condition is true."""

    condition: Node

    @property
    def nodes(self) -> list[Node]:
        return [self.condition]


@dataclass(frozen=True)
class Group:
    """A step that groups by `keys`, and computes the aggregates in `values` for each group."""

    keys: Mapping[str, Node]
    values: Mapping[str, Aggregate]

    @property
    def nodes(self) -> list[Node]:
        return [*self.keys.values(), *(n for value in self.values.values() for n in value.nodes)]


@dataclass(frozen=True)
class Sort:
    keys: Sequence[tuple[Node, bool]]  # each key, and whether it is descending

    @property
    def nodes(self) -> list[Node]:
        return [node for node, _ in self.keys]


@dataclass(frozen=True)
class Limit:
    count: int

    @property
    def nodes(self) -> list[Node]:
        return []


@dataclass(frozen=True)
class Join:
    """A lateral join with a table function."""

    function: BaseTableFunction
    args: Sequence[Node] | None  # None means that each whole row is the one argument
    keywords: Sequence[str | None]  # each argument's keyword, or None if it is positional
    columns: list[str]  # the names of the columns that the function emits
    keeps_others: bool  # whether the input's columns are kept beside those
    keeps_all_rows: bool = False  # whether it is a left join
    partition_by: Sequence[Node] | None = None
    order_by: Sequence[tuple[Node, bool]] = ()

    @property
    def nodes(self) -> list[Node]:
        return [*(self.args or ()), *(self.partition_by or ()), *(n for n, _ in self.order_by)]


FrameStep = Project | Filter | Group | Sort | Limit | Join


def spare_names(taken: Container[str]) -> Iterator[str]:
    """Generate names for internal columns that do not clash with the user's."""
    return (name for number in itertools.count() if (name := f"${number}") not in taken)


class RequiredColumns(NamedTuple):
    """The columns that later steps need.

    `mentions` has their column nodes. It also has the *bare* strings, which are literals that might
    have been meant as column names, so that they can be checked against the source's names.
    """

    mentions: list[Node]
    is_everything: bool
    # Whether the source may return text dictionary-encoded. It may if the columns only feed an
    # aggregation, so that none reaches the result unchanged.
    may_be_encoded: bool = False
    may_guess: bool = False  # whether the source may guess its types from its first rows
    may_stop_early: bool = False  # whether a limit may leave some of the source's rows unread
    warned: set[str] | None = None  # the warnings that this run has logged, if it may read twice

    def has(self, name: str) -> bool:
        return self.is_everything or any(_refers_to(node, name) for node in self.mentions)


def _refers_to(node: Node, name: str) -> bool:
    """Return whether a node refers to the column with a name."""
    if node.function != COLUMN:
        return False
    own = node.options["name"]
    return bool(own == name or (node.options["any_case"] and own.casefold() == name.casefold()))


def _mentions(step: FrameStep) -> list[Node]:
    """Return a step's column nodes and bare strings, as `RequiredColumns.mentions` has them."""
    leaves = (node for node in walk(step.nodes) if node.function in (COLUMN, LITERAL))
    return [node for node in leaves if node.function == COLUMN or node.options["bare"]]


def prune(
    steps: Sequence[FrameStep],
) -> tuple[RequiredColumns, list[tuple[FrameStep, RequiredColumns]]]:
    """Drop the columns that nothing uses from each step.

    Returns the columns needed from the source, and each step with those needed from its result.
    """
    wanted, pruned = RequiredColumns([], is_everything=True), []
    for step in reversed(steps):
        later = wanted
        if isinstance(step, Project):
            step = replace(step, columns={n: v for n, v in step.columns.items() if later.has(n)})
        if isinstance(step, Group) or (isinstance(step, Project | Join) and not step.keeps_others):
            wanted = RequiredColumns([], is_everything=isinstance(step, Join) and step.args is None)
        elif isinstance(step, Project | Join):
            others = (m for m in later.mentions if not any(_refers_to(m, n) for n in step.columns))
            wanted = later._replace(mentions=list(others))
        is_reduced = isinstance(step, Group) or (
            later.may_be_encoded and isinstance(step, Project | Filter)
        )
        wanted = RequiredColumns(
            [*_mentions(step), *wanted.mentions], wanted.is_everything, is_reduced
        )
        pruned.append((step, later))
    return wanted, pruned[::-1]
