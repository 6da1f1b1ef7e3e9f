"""Rough estimates of sizes, which need only be good enough to order joins."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from turbine.expr.node import COLUMN, Node
from turbine.lazy import pc
from turbine.relational import plan
from turbine.relational.rewrites.conditions import terms

_SELECTIVITY = 0.25  # the share of rows that a condition is taken to keep
_ROWS_PER_GROUP = 10


class _Domain(NamedTuple):
    """The values that a key can have, before any filter."""

    distinct: float
    table_rows: float


class Estimates:
    """Estimates for the relations of one plan."""

    def __init__(self) -> None:
        self.rows = functools.cache(self._rows)
        self._domain_of = functools.cache(self._domain_of_column)

    def _rows(self, step: plan.Relation) -> float:
        match step:
            case plan.Scan():
                return max(1.0, step.source.estimate_rows())
            case plan.Filter():
                count = sum(len(terms(condition)) for condition in step.conditions)
                return self.rows(step.input) * math.pow(_SELECTIVITY, math.sqrt(count))
            case plan.Group():
                return max(1.0, self.rows(step.input) / _ROWS_PER_GROUP) if step.keys else 1.0
            case plan.Limit():
                return min(self.rows(step.input), step.count)
            case plan.Union():
                return sum(map(self.rows, step.inputs))
            case plan.Join(how="semi" | "anti"):
                return self.rows(step.left) * _SELECTIVITY
            case plan.Join(how="inner" | "left" | "right" | "full"):
                return self._joined_rows(step)
        return self.rows(step.input)

    def _joined_rows(self, join: plan.Join) -> float:
        """Assume that the side with more distinct keys takes them from among the other's."""
        left, right = map(self.rows, join.inputs)
        distinct = min(
            self._distinct(join.left, (key.left for key in join.keys)),
            self._distinct(join.right, (key.right for key in join.keys)),
        )
        pairs = left * right / distinct * (_SELECTIVITY if join.conditions else 1)
        keeps_left, keeps_right = join.how in ("left", "full"), join.how in ("right", "full")
        return max(pairs, left * keeps_left, right * keeps_right)

    def _distinct(self, step: plan.Relation, keys: Iterable[Node]) -> float:
        domains = [self._domain(step, key) for key in keys]
        most = max((each.table_rows for each in domains), default=1.0)
        return max(1.0, min(math.prod(each.distinct for each in domains), most))

    def _domain(self, step: plan.Relation, key: Node | None) -> _Domain:
        if key is None or key.function != COLUMN:
            return _Domain(self.rows(step), self.rows(step))
        return self._domain_of(step, key.options["name"])

    def _domain_of_column(self, step: plan.Relation, name: str) -> _Domain:
        match step:
            case plan.Scan():
                rows = self.rows(step)
                return _Domain(_few_distinct(step.source.sample(name)) or rows, rows)
            case plan.Project():
                return self._domain(step.input, step.columns[name])
            case plan.Group() if name in step.keys:
                return self._domain(step.input, step.keys[name])
            case plan.Group():
                return self._domain(step, None)
        holder = next((each for each in step.inputs if name in each.names.known), None)
        return self._domain(step, None) if holder is None else self._domain_of(holder, name)


def _few_distinct(sample: pa.ChunkedArray | None) -> int | None:
    """Return the number of distinct values in a sample, if its column is unlikely to have more."""
    try:
        count = 0 if sample is None else len(pc.unique(sample))
    except pa.ArrowException:  # a type that Arrow cannot hash
        return None
    return count if sample is not None and count < len(sample) / 8 else None
