"""Reading the time of each row, in epoch milliseconds."""

import functools
import time
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import COLUMN
from turbine.runtime.group_state import Numbers
from turbine.runtime.program import Program

YEAR_1 = -62_135_596_800_000
BEFORE_ALL = -(2**60)  # a watermark that has not moved yet

_VALUE = fn.col("value")


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Rows(NamedTuple):
    """At least one row, and the time of each."""

    batch: pa.RecordBatch
    times: Numbers
    earliest: int
    latest: int

    @classmethod
    def of(cls, batch: pa.RecordBatch, times: Numbers) -> "Rows":
        return cls(batch, times, int(times.min()), int(times.max()))

    def where(self, mask: NDArray[np.bool_]) -> "Rows":
        return self if mask.all() else Rows.of(keep_rows(self.batch, mask), self.times[mask])


class Rejected(NamedTuple):
    rows: pa.RecordBatch
    reasons: list[str]


def keep_rows(batch: pa.RecordBatch, mask: NDArray[np.bool_]) -> pa.RecordBatch:
    kept = pa.array(mask)
    columns = [arrays.keep_rows(column, kept) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


class EventTime:
    def __init__(self, expr: Expr, max_future_ms: int) -> None:
        self._expr, self._program, self._max_future_ms = expr, Program(expr), max_future_ms
        self._column = expr.node.options["name"] if expr.node.function == COLUMN else None

    def read(self, batch: pa.RecordBatch) -> tuple[Rows | None, Rejected | None]:
        """The rows that have a usable time, and those that have none."""
        position = batch.schema.get_field_index(self._column) if self._column else -1
        given = batch.column(position) if position >= 0 else self._program(batch)
        values = given if given.type in (dtypes.I64, dtypes.TS_MS) else self._as_ms(given)
        rows, limit = (
            Rows.of(batch, arrays.numbers(values, np.int64)),
            wall_clock() + self._max_future_ms,
        )
        if not values.null_count and rows.earliest >= YEAR_1 and rows.latest <= limit:
            return rows, None
        is_read = arrays.is_valid(values)
        usable = is_read & (rows.times >= YEAR_1) & (rows.times <= limit)
        bad = np.flatnonzero(~usable)
        reasons = [self._reason(int(rows.times[n]) if is_read[n] else None, given[n]) for n in bad]
        return rows.where(usable) if usable.any() else None, Rejected(
            keep_rows(batch, ~usable), reasons
        )

    def _as_ms(self, given: pa.Array) -> pa.Array:
        dtype = dtypes.logical(given.type)
        if not (
            dtypes.is_number(dtype) or dtypes.is_time(dtype) or dtype in (dtypes.STR, dtypes.NULL)
        ):
            raise ExpressionError(
                f"the time {self._expr!r} is {dtypes.name(dtype)}; a window needs epoch "
                "milliseconds, a timestamp or ISO 8601 text"
            )
        return _converter(dtype)(pa.record_batch({"value": given}))

    def _reason(self, ms: int | None, given: Any) -> str:
        if ms is None:
            return f"{self._expr!r} is {'no time' if given.is_valid else 'null'}"
        if ms < YEAR_1:
            return f"its time, {ms} ms, is before the year 1"
        return f"its time, {ms} ms, is more than {self._max_future_ms} ms in the future"


@functools.lru_cache(maxsize=32)
def _converter(dtype: dtypes.DType) -> Program:
    if dtypes.is_float(dtype):
        return Program(fn.cast_or_null(fn.floor(_VALUE), "i64"))
    is_spelt = dtype in (dtypes.STR, dtypes.DATE)
    return Program(fn.cast_or_null(_VALUE, "ts_ms" if is_spelt else "i64"))
