"""Running a vector stage, on distinct values where that pays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine.functions.support import arrays
from turbine.ir import ops
from turbine.ir.ops import Kind, Op
from turbine.planner.plan import VectorStage

_ENCODING_COST = 30  # nanoseconds per row to find the distinct values and spread results back
_FEWEST_ROWS = 256
_SAMPLE = 512


class VectorCall:
    def __init__(self, stage: VectorStage) -> None:
        self.stage = stage
        self._cost = sum(op.detail.cost for op in stage.steps)
        self._scalars = {
            arg: ops.scalar(arg)
            for op in stage.steps
            for arg in op.args
            if arg.kind is Kind.LITERAL
        }

    def __call__(self, arrays_by_op: dict[Op, pa.Array], rows: int, threads: int) -> int:
        """Add this stage's arrays, and return how many rows are left."""
        stage, known, indices = self.stage, dict(self._scalars), None
        if stage.source is not None:
            known[stage.source], indices = self._distinct(arrays_by_op[stage.source])
        for op in stage.steps:
            args = (known[arg] if arg in known else arrays_by_op[arg] for arg in op.args)
            known[op] = op.detail.call(*args, *op.options)
        for op in stage.writes:
            arrays_by_op[op] = known[op] if indices is None else arrays.take(known[op], indices)
        return rows

    def _distinct(self, values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """Fewer values to work on and the index of each row's, or else the values as they are."""
        if pat.is_dictionary(values.type):
            is_shorter = len(values.dictionary) <= len(values)
            return (values.dictionary, values.indices) if is_shorter else (values, None)
        dtype = dtypes.logical(values.type)
        if self._cost < 2 * _ENCODING_COST or len(values) < _FEWEST_ROWS:
            return values, None
        if dtype not in (dtypes.STR, dtypes.BINARY) and not dtypes.is_number(dtype):
            return values, None
        keys = values = arrays.plain(values)
        if dtypes.is_float(dtype):  # by bits, as 0.0 and -0.0 print differently
            keys = values.view(dtypes.SIGNED[dtype.bit_width])
        if _distinct_share(keys) * self._cost + _ENCODING_COST > self._cost:
            return values, None
        encoded = pc.dictionary_encode(keys)
        return encoded.dictionary.view(values.type), encoded.indices


def _distinct_share(values: pa.Array) -> float:
    """A guess at the share of values that are distinct, from the repeats in a sample."""
    rows = len(values)
    size = max(min(_SAMPLE, rows // 4), int(4 * rows**0.5))
    # Golden-ratio steps never revisit a row, and fall in step with no period in the data.
    positions = np.unique((np.arange(size) * 0.6180339887498949 % 1 * rows).astype(np.int64))
    repeats = len(positions) - len(pc.unique(values.take(arrays.from_numbers(positions))))
    # As with birthdays: among k kinds, n draws give about n * n / 2k repeats.
    return min(1.0, len(positions) ** 2 / (2 * repeats) / rows) if repeats else 1.0
