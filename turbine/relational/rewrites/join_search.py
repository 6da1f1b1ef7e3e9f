"""Searches for the cheapest tree of inner joins, by dynamic programming over sets of tables.

A set of tables is an integer with a bit for each. Only the cheapest few sets of each size are kept,
so the search is exact for most small queries, and still quick for dozens of tables.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from turbine.relational.rewrites.estimates import SELECTIVITY, Domain, Estimates

_SETS_IN_ALL, _FEWEST_SETS_OF_A_SIZE = 240, 4

_NEARLY_UNIQUE = 0.7  # distinct values for each row, above which a key is taken to be unique

_Keys = Sequence[tuple[int, Mapping[int, Domain]]]  # each key, after the set of its tables


class _Costs(NamedTuple):
    """What a join takes for each row."""

    probed: float
    built: float
    given: float


# A table of unique keys is probed inside the next kernel. Any other needs an operator of its own.
_WITH_UNIQUE_KEYS, _WITH_REPEATED_KEYS = _Costs(1, 2, 1), _Costs(2, 8, 4)


class Tree(NamedTuple):
    """One table, or a join whose `inputs` are the side that probes and the side that is built."""

    cost: float
    rows: float
    tables: int
    neighbours: int  # the tables that some key connects with these
    unrepeated: int  # the tables of which no row is in more than one of its rows
    inputs: tuple["Tree", ...] = ()


class JoinSearch:
    """Each of `keys` maps some tables to columns that must all be equal.

    Each of `conditions` is the set of tables that a further condition reads.
    """

    def __init__(
        self,
        estimates: Estimates,
        keys: Sequence[Mapping[int, Domain]],
        conditions: Sequence[int],
    ) -> None:
        self._estimates, self._conditions = estimates, conditions
        self._keys = [(sum(key), key) for key in keys]
        self._rows: dict[int, float] = {}

    def cheapest(self, sizes: Sequence[float]) -> Tree:
        """Return a tree of all the tables. It crosses only parts that no key connects."""
        leaves = [self._leaf(1 << number, rows) for number, rows in enumerate(sizes)]
        parts = sorted(map(self._search, _connected(leaves)), key=lambda tree: tree.rows)
        return functools.reduce(self._joined, parts)

    def _leaf(self, table: int, rows: float) -> Tree:
        linked = (tables for tables, _ in self._keys if tables & table)
        return Tree(0.0, rows, table, functools.reduce(operator.or_, linked, 0), table)

    def _search(self, leaves: list[Tree]) -> Tree:
        by_size = [[], leaves]
        most = max(_FEWEST_SETS_OF_A_SIZE, _SETS_IN_ALL // len(leaves))
        for size in range(2, len(leaves) + 1):
            best: dict[int, Tree] = {}
            for part in range(1, size // 2 + 1):
                for a, b in itertools.product(by_size[size - part], by_size[part]):
                    if a.neighbours & b.tables and not a.tables & b.tables:
                        tree = self._joined(a, b)
                        if tree.cost < best.setdefault(tree.tables, tree).cost:
                            best[tree.tables] = tree
            by_size.append(sorted(best.values(), key=lambda tree: tree.cost)[:most])
        return by_size[-1][0]

    def _joined(self, a: Tree, b: Tree) -> Tree:
        tables = a.tables | b.tables
        keys = [each for each in self._keys if each[0] & a.tables and each[0] & b.tables]
        if (rows := self._rows.get(tables)) is None:
            rows = self._rows[tables] = a.rows * b.rows * self._share(a.tables, b.tables, keys)
        options, unrepeated = [], 0
        for probing, built in ((a, b), (b, a)):
            is_unique = self._is_unique(built, keys)
            unrepeated |= probing.unrepeated if is_unique else 0
            costs = _WITH_UNIQUE_KEYS if is_unique else _WITH_REPEATED_KEYS
            cost = probing.rows * costs.probed + built.rows * costs.built + rows * costs.given
            options.append((cost, (probing, built)))
        cost, inputs = options[options[1][0] < options[0][0]]
        neighbours = a.neighbours | b.neighbours
        return Tree(a.cost + b.cost + cost, rows, tables, neighbours, unrepeated, inputs)

    def _is_unique(self, tree: Tree, keys: _Keys) -> bool:
        """Return whether a tree's rows are likely to differ in these keys."""
        values: dict[int, float] = {}
        for _, key in keys:
            for table, domain in key.items():
                if table & tree.unrepeated:
                    values[table] = values.get(table, 1.0) * domain.distinct
                    if values[table] >= self._estimates.rows(domain.table) * _NEARLY_UNIQUE:
                        return True
        return False

    def _share(self, a: int, b: int, keys: _Keys) -> float:
        """Return the share of the pairs of rows that a join of two sets of tables keeps."""
        has_all = functools.reduce(operator.and_, (tables for tables, _ in keys), -1)

        def domain(key: Mapping[int, Domain], side: int) -> Domain:
            # If one table has all the keys, they are more likely one key of several columns.
            side = side & has_all or side
            return min((v for table, v in key.items() if table & side), key=lambda v: v.distinct)

        pairs = [(domain(key, a), domain(key, b)) for _, key in keys]
        tested = sum(
            bool(each & a and each & b and not each & ~(a | b)) for each in self._conditions
        )
        return self._estimates.equal_share(pairs) * SELECTIVITY**tested


def _connected(leaves: list[Tree]) -> Iterator[list[Tree]]:
    """Divide tables into the groups that keys connect."""
    while leaves:
        group, leaves = leaves[:1], leaves[1:]
        for member in group:
            group += [each for each in leaves if each.tables & member.neighbours]
            leaves = [each for each in leaves if not each.tables & member.neighbours]
        yield group
