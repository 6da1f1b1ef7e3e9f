"""Rough estimates of sizes, which need only be good enough to order joins."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from turbine.expr.node import COLUMN, Node
from turbine.relational import plan
from turbine.relational.rewrites import sampling
from turbine.relational.rewrites.columns import origin
from turbine.relational.rewrites.conditions import terms

SELECTIVITY = 0.25  # the share of rows that a condition is taken to keep, without a sample
_ROWS_PER_GROUP = 10
# Trying a filter on a sample compiles it, which pays only if some table has this many rows.
ROWS_WORTH_SAMPLING = 100_000


class Domain(NamedTuple):
    """The values that a key can have, before any filter."""

    distinct: float
    table: plan.Relation  # the step that the values come from
    is_measured: bool  # if not, `distinct` is only an upper bound


class Estimates:
    """Estimates for the relations of one plan."""

    def __init__(self, root: plan.Relation) -> None:
        self._root = root
        self.rows = functools.cache(self._rows)

    @functools.cached_property
    def is_large(self) -> bool:
        sizes = (source.estimate_rows() for source in plan.sources_of(self._root))
        return max(sizes) >= ROWS_WORTH_SAMPLING

    def _rows(self, step: plan.Relation) -> float:
        match step:
            case plan.Scan():
                return max(1.0, step.source.estimate_rows())
            case plan.Filter():
                return self.rows(step.input) * self._selectivity(step)
            case plan.Group():
                return self._groups(step)
            case plan.Limit():
                return max(1.0, min(self.rows(step.input), step.count))
            case plan.Union():
                return sum(map(self.rows, step.inputs))
            case plan.Join(how="semi"):
                return self.rows(step.left) * self.matched_share(step)
            case plan.Join(how="anti"):
                return self.rows(step.left) * max(SELECTIVITY, 1 - self.matched_share(step))
            case plan.Join(how="inner" | "left" | "right" | "full"):
                left, right = map(self.rows, step.inputs)
                keeps_left, keeps_right = (step.how in (how, "full") for how in ("left", "right"))
                return max(
                    left * right * self._pairing(step), left * keeps_left, right * keeps_right
                )
        return self.rows(step.input)

    def _selectivity(self, step: plan.Filter) -> float:
        scan = step.input if isinstance(step.input, plan.Scan) and self.is_large else None
        if scan and (share := sampling.selectivity(scan, step.conditions)):
            return share
        count = sum(len(terms(condition)) for condition in step.conditions)
        return math.pow(SELECTIVITY, math.sqrt(count))

    def _groups(self, group: plan.Group) -> float:
        if not group.keys:
            return 1.0
        rows = self.rows(group.input)
        domains = [self.domain(group.input, key) for key in group.keys.values()]
        if not all(each.is_measured for each in domains):
            return max(1.0, rows / _ROWS_PER_GROUP)
        return min(rows, math.prod(each.distinct for each in domains))

    def matched_share(self, join: plan.Join) -> float:
        """Return the share of a join's left rows that have a match."""
        return min(1.0, self.rows(join.right) * self._pairing(join))

    def _pairing(self, join: plan.Join) -> float:
        pairs = [(self.domain(join.left, a), self.domain(join.right, b)) for a, b, _ in join.keys]
        return self.equal_share(pairs) * (SELECTIVITY if join.conditions else 1)

    def equal_share(self, keys: Sequence[tuple[Domain, Domain]]) -> float:
        """Return the chance that two rows are equal in all these keys.

        The side with fewer values is assumed to take them from among the other's. Where no count is
        known, or a key has several columns, the smaller table's key is assumed to be unique.
        """
        values = math.prod(
            max((x.distinct for x in (a, b) if x.is_measured), default=min(a.distinct, b.distinct))
            for a, b in keys
        )
        tables = [{each.table for each in side} for side in zip(*keys, strict=True)]
        if len(keys) > 1 and all(len(side) == 1 for side in tables):
            widest = max(min(a.distinct, b.distinct) for a, b in keys)
            values = min(values, max(widest, min(self.rows(side.pop()) for side in tables)))
        return 1 / max(1.0, values)

    def domain(self, step: plan.Relation, key: Node) -> Domain:
        if key.function == COLUMN:
            step, name = origin(step, key.options["name"])
            if isinstance(step, plan.Scan) and (count := sampling.distinct_values(step, name)):
                return Domain(count, step, True)
        return Domain(self.rows(step), step, False)
