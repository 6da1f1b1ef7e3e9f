"""Chooses the order of inner joins, and which side of each is built into a table."""

from collections.abc import Iterator
from typing import TypeGuard

from turbine.expr.node import Node
from turbine.relational.normalising import columns_named
from turbine.relational.plan import Join, JoinKey, Project, Relation, steps_of
from turbine.relational.rewrites.columns import are_interchangeable, is_harmless
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.estimates import Estimates
from turbine.relational.rewrites.join_keys import with_keys
from turbine.relational.rewrites.join_search import JoinSearch, Tree
from turbine.relational.rewrites.row_order import steps_whose_order_shows


def is_inner(step: Relation) -> TypeGuard[Join]:
    return isinstance(step, Join) and step.how == "inner"


def order_joins(plan: Relation) -> Relation:
    """Reorder each *region* of adjacent inner joins.

    The joins stay as they were written where the order of rows can be seen in the result, or where
    a key might fail on rows that an earlier join drops. Even then, a table waits until some key
    connects it to the others.
    """
    steps = steps_of(plan)
    if not (inner := list(filter(is_inner, steps))):
        return plan
    tops = set(inner).difference(each for step in inner for each in step.inputs)
    ordered, estimates = steps_whose_order_shows(steps), Estimates(plan)
    new: dict[Relation, Relation] = {}
    for step in steps:
        new[step] = joined = step.with_inputs(*(new[each] for each in step.inputs))
        if step in tops:
            region = _Region(joined, is_deep=True)
            if step in ordered or step.is_stream or not region.can_be_reordered():
                joined = _in_written_order(joined)
            else:
                joined = region.cheapest(estimates)
            is_same = joined.names == step.names
            new[step] = joined if is_same else Project((joined,), columns_named(step.names.known))
    return new[plan]


def _in_written_order(step: Relation) -> Relation:
    if not is_inner(step):
        return step
    region = _Region(step, is_deep=False)
    if any(key.nulls_equal and not region.links_two_tables(key) for key in region.keys):
        return (
            step  # in another order the key might have to be a condition, and none means the same
        )
    joined, *waiting = region.tables
    while waiting:
        joins = (region.join(joined, each) for each in waiting)
        joined = next((j for j in joins if j.keys), None) or region.join(joined, waiting[0])
        waiting.remove(joined.right)
    return joined


class _Region:
    """Some tables, and the keys and conditions by which inner joins connect them.

    Unless it `is_deep`, a join on the right of another counts as one table.
    """

    def __init__(self, top: Relation, *, is_deep: bool) -> None:
        self._top, self._is_deep = top, is_deep
        self.keys: list[JoinKey] = []
        self._conditions: list[Node] = []
        self.tables = list(self._flatten(top))
        self._table_of = {
            name: 1 << number for number, t in enumerate(self.tables) for name in t.names.known
        }
        # The tables that each expression reads, as bits. A constant goes with the first table.
        self._reads = {
            node: sum({self._table_of[name] for name in names_in(node)}) or 1
            for node in (*self._conditions, *(node for key in self.keys for node in key[:2]))
        }
        # Sets of expressions that must all be equal, with whether null counts as equal to null.
        self._classes = [([key.left, key.right], key.nulls_equal) for key in self.keys]
        self._members = {table: 1 << number for number, table in enumerate(self.tables)}

    def _flatten(self, step: Relation) -> Iterator[Relation]:
        if not is_inner(step):
            yield step
            return
        yield from self._flatten(step.left)
        if self._is_deep:
            yield from self._flatten(step.right)
        else:
            yield _in_written_order(step.right)
        self.keys += step.keys
        self._conditions += step.conditions

    def links_two_tables(self, key: JoinKey) -> bool:
        a, b = self._reads[key.left], self._reads[key.right]
        return a != b and a.bit_count() == b.bit_count() == 1

    def can_be_reordered(self) -> bool:
        if not all(map(self.links_two_tables, self.keys)):
            return False
        return len(self.tables) == 2 or all(is_harmless(node, self._top) for node in self._reads)

    def cheapest(self, estimates: Estimates) -> Relation:
        self._merge_classes()
        keys = [
            {self._reads[node]: estimates.domain(self._top, node) for node in nodes}
            for nodes, _ in self._classes
        ]
        search = JoinSearch(estimates, keys, [self._reads[each] for each in self._conditions])

        def build(tree: Tree) -> Relation:
            if tree.inputs:
                return self.join(*map(build, tree.inputs))
            return self.tables[tree.tables.bit_length() - 1]

        return build(search.cheapest(list(map(estimates.rows, self.tables))))

    def _merge_classes(self) -> None:
        """Merge the classes that share a column, since `a = b` and `b = c` imply `a = c`."""
        exact: list[dict[str, Node]] = []
        others = []
        for key in self.keys:
            if key.nulls_equal or not are_interchangeable(self._top, key.left, key.right):
                others.append(([key.left, key.right], key.nulls_equal))
                continue
            merged = {node.options["name"]: node for node in key[:2]}
            for other in [each for each in exact if each.keys() & merged.keys()]:
                both = other | merged
                # Two columns of one table would need a filter, which no join applies.
                if len({self._table_of[name] for name in both}) == len(both):
                    merged, exact = both, [each for each in exact if each is not other]
            exact.append(merged)
        self._classes = [*((list(each.values()), False) for each in exact), *others]

    def join(self, left: Relation, right: Relation) -> Join:
        """Join two parts of the region, on all that connects them."""
        on_left, on_right = self._members[left], self._members[right]

        def is_new(tables: int) -> bool:
            if tables & ~(on_left | on_right):
                return False
            return all(tables & ~side or side.bit_count() == 1 for side in (on_left, on_right))

        keys, conditions = [], [each for each in self._conditions if is_new(self._reads[each])]
        for nodes, nulls_equal in self._classes:
            a, b = (
                next((node for node in nodes if not self._reads[node] & ~side), None)
                for side in (on_left, on_right)
            )
            if a and b:
                keys.append(JoinKey(a, b, nulls_equal))
            elif len(nodes) == 2 and is_new(self._reads[nodes[0]] | self._reads[nodes[1]]):
                conditions.append(Node("equal", tuple(nodes)))
        joined = with_keys(Join((left, right), "inner", keys, conditions))
        self._members[joined] = on_left | on_right
        return joined
