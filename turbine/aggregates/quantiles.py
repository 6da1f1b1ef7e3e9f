"""Estimating quantiles with a t-digest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from turbine.aggregates.blobs import BlobPartial
from turbine.aggregates.counts import count_values, counting_calls
from turbine.aggregates.definitions import Aggregate, PartialCall, aggregate
from turbine.aggregates.partials import PartialState
from turbine.arrow import arrays
from turbine.dtypes import F64
from turbine.errors import ExpressionError
from turbine.expr import Subject
from turbine.functions.types import promotion
from turbine.functions.types.conversion import convert
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep
from turbine.ir.ops import Op
from turbine.ir.values import Value
from turbine.native.blobs import BlobHeap
from turbine.native.sketches import tdigest

__all__ = ["TDigestQuantile"]


@dataclass(frozen=True)
class Digest(BlobPartial):
    """A t-digest of the values that are not NaN."""

    merge_blob, are_valid = tdigest.merge_digest, tdigest.are_valid

    def accept(self, value: Value) -> Value:
        return convert(promotion.number(value), F64)

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        x = args[0].data
        return [Fold(FoldStep(tdigest.add_to_digest), ("blob",), (x,), rows & ops.EQUAL(x, x))]


def checked_quantile(q: object) -> float:
    """Return a quantile as a float, or raise unless it is a number from 0 to 1."""
    if isinstance(q, bool) or not isinstance(q, int | float | np.floating) or not 0 <= q <= 1:
        raise ExpressionError(f"q is a number from 0 to 1, such as 0.99, not {q!r}")
    return float(q)


@aggregate(sql_names=("approx_quantile",))
class TDigestQuantile(Aggregate):
    """An estimate of the `q` quantile, as f64. NaN is skipped unless there is nothing else."""

    def __init__(self, x: Subject, q: float, *, where: Subject = None) -> None:
        self.q = checked_quantile(q)
        super().__init__(x, where=where, q=self.q)

    def partial_calls(self) -> Sequence[PartialCall]:
        return [*counting_calls(self), *self.calls_of(Digest())]

    def finish(self, *states: PartialState) -> pa.Array:
        rows, skipped, digest = states
        digests, heap = digest.blobs("blob"), BlobHeap()
        quantiles = np.empty(digests.rows)
        tdigest.read_quantiles(heap, digests, self.q, quantiles.ctypes.data)
        if heap.out_of_memory:
            raise MemoryError
        return arrays.from_numbers(quantiles, count_values(rows, skipped) > 0)
