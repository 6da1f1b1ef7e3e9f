"""Estimates from samples of a source: its distinct values, and how many rows a filter keeps."""

import weakref
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pyarrow as pa

from turbine.errors import TurbineError
from turbine.expr import Expr
from turbine.expr.node import Node
from turbine.lazy import pc
from turbine.planner.columns import References
from turbine.relational.lowering import in_turn
from turbine.relational.plan import Scan
from turbine.runtime.program import Program

# Several passes ask the same questions of a scan.
_answers = weakref.WeakKeyDictionary[Scan, dict[Hashable, float | None]]()


def _once(scan: Scan, question: Hashable, find: Callable[[], float | None]) -> float | None:
    answers = _answers.setdefault(scan, {})
    if question not in answers:
        answers[question] = find()
    return answers[question]


def distinct_values(scan: Scan, name: str) -> float | None:
    """Return about how many distinct values a column has, if there is a sample of it."""
    return _once(
        scan, name, lambda: _distinct(scan.source.sample(name), scan.source.estimate_rows())
    )


def _distinct(sample: pa.ChunkedArray | None, rows: float) -> float | None:
    if sample is None:
        return None
    try:
        values = sample.combine_chunks()
        values = values.drop_null() if values.null_count else values
        is_integer = pa.types.is_integer(values.type)
        numbers = (values if is_integer else pc.dictionary_encode(values).indices).to_numpy()
    except pa.ArrowException:  # a type that Arrow cannot hash
        return None
    if not len(numbers):
        return 1.0
    # Equal neighbours show that the column is clustered, not that it has few values.
    heads = numbers[np.append(True, numbers[1:] != numbers[:-1])]
    seen, counts = np.unique(heads, return_counts=True)
    once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
    bounds = [rows * len(heads) / len(sample)]
    if twice or once < len(seen) / 2:
        bounds.append(len(seen) + once * once / (2 * max(twice, 1)))  # Chao's estimator
    if is_integer:
        bounds.append(int(seen[-1]) - int(seen[0]) + 1)
    return max(1.0, min(bounds))


def selectivity(scan: Scan, conditions: Sequence[Node]) -> float | None:
    """Return the share of a sample for which some conditions hold, if that can be found."""
    return _once(scan, tuple(conditions), lambda: _selectivity(scan, conditions))


def _selectivity(scan: Scan, conditions: Sequence[Node]) -> float | None:
    references = References(conditions)
    if references.functions or not references.columns:
        return None
    samples = {each.name: scan.source.sample(each.name) for each in references.columns}
    try:
        columns = {name: v.combine_chunks() for name, v in samples.items() if v is not None}
        if len(columns) < len(samples):
            return None
        passes = Program(Expr(in_turn(conditions)))(pa.record_batch(columns))
    except (TurbineError, pa.ArrowException):  # the query reports it, if it needs that row
        return None
    return max(passes.true_count, 0.5) / max(len(passes), 1) if passes.type == pa.bool_() else None
