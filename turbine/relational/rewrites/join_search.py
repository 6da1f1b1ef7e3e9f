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

# What a row costs when it is built into a table, and when a join gives it. A probe costs 1.
_BUILD_COST, _OUTPUT_COST = 4.0, 2.0
_SETS_IN_ALL, _FEWEST_SETS_OF_A_SIZE = 240, 4


class Tree(NamedTuple):
    """One table, or a join whose `inputs` are the side that probes and the side that is built."""

    cost: float
    rows: float
    tables: int
    neighbours: int  # the tables that some key connects with these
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
        return Tree(0.0, rows, table, functools.reduce(operator.or_, linked, 0))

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
        if (rows := self._rows.get(tables)) is None:
            rows = self._rows[tables] = a.rows * b.rows * self._share(a.tables, b.tables)
        probing, built = (a, b) if a.rows >= b.rows else (b, a)
        cost = a.cost + b.cost + probing.rows + built.rows * _BUILD_COST + rows * _OUTPUT_COST
        return Tree(cost, rows, tables, a.neighbours | b.neighbours, (probing, built))

    def _share(self, a: int, b: int) -> float:
        """Return the share of the pairs of rows that a join of two sets of tables keeps."""
        keys = [(tables, key) for tables, key in self._keys if tables & a and tables & b]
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
