"""Running the UDFs that stay in Python. Their results become more columns of the plan's input.

So does the value of `now`.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL
from turbine.errors import ComputeError
from turbine.functions.times import now
from turbine.ir.ops import Op
from turbine.planner.bind import Binding
from turbine.planner.callouts import Callout
from turbine.runtime import udf_call
from turbine.runtime.executor import Executor
from turbine.runtime.inputs import in_pieces
from turbine.udfs.results import Problem

# The rows in one piece, if some UDF takes them one by one, and if all take whole columns.
_ROWS_AS_OBJECTS, _ROWS_AS_COLUMNS = 1 << 16, 1 << 20

# The function's name and the problem for each failure, by its column of failed rows and its row.
Problems = dict[tuple[Op, int], tuple[str, Problem]]


class CalloutRunner:
    """Runs the *callouts* of a binding, which are its calls of UDFs in Python."""

    def __init__(self, binding: Binding) -> None:
        self._inputs, self._callouts = binding.columns, binding.calls.callouts
        self._executors = [Executor(callout.plan) for callout in self._callouts]
        self._reads_clock = binding.calls.reads_clock
        self._batch_sizes = binding.calls.batch_sizes()
        takes_rows = any(callout.function.mode == "general" for callout in self._callouts)
        self._piece_rows = _ROWS_AS_OBJECTS if takes_rows else _ROWS_AS_COLUMNS

    def extended(
        self, batches: Iterable[pa.RecordBatch], positions: Sequence[int], problems: Problems
    ) -> Iterator[pa.RecordBatch]:
        """Yield pieces of the batches with the results appended, and add failures to `problems`."""
        earlier_rows, moment = 0, now.moment_of_call()
        for batch in batches:
            for piece in in_pieces([batch], self._piece_rows) if len(batch) else [batch]:
                columns = dict(zip(self._inputs, map(piece.column, positions), strict=True))
                if self._reads_clock:
                    columns[now.COLUMN] = now.as_column(moment, len(piece))
                    piece = piece.append_column(now.COLUMN.detail, columns[now.COLUMN])
                for callout, executor in zip(self._callouts, self._executors, strict=True):
                    values, failed = self._run(
                        callout, executor.run(columns, len(piece)), len(piece)
                    )
                    mask = np.zeros(len(piece) // 8 + 1, np.uint8)
                    for row, problem in failed.items():
                        problems[callout.failed, earlier_rows + row] = (
                            callout.function.name,
                            problem,
                        )
                        mask[row >> 3] |= 1 << (row & 7)
                    columns[callout.values] = values
                    columns[callout.failed] = pa.Array.from_buffers(
                        BOOL, len(piece), [None, pa.py_buffer(mask)]
                    )
                    for op in (callout.values, callout.failed):
                        piece = piece.append_column(op.detail, columns[op])
                earlier_rows += len(piece)
                yield piece

    def _run(
        self, callout: Callout, args: list[pa.Array], rows: int
    ) -> tuple[pa.Array, dict[int, Problem]]:
        """Call a UDF on the rows that need it. Return a full-length array, and problems by row."""
        mask = args.pop() if callout.is_masked else None
        count = rows if mask is None else mask.true_count
        batch_size = self._batch_sizes.get(callout.function)
        if not count:
            return pa.nulls(rows, callout.function.dtype), {}
        if mask is None or count == rows:
            return udf_call.call(callout, args, rows, batch_size)
        args = [arrays.keep_rows(values, mask) for values in args]
        values, problems = udf_call.call(callout, args, count, batch_size)
        is_run = mask.to_numpy(zero_copy_only=False)
        places = is_run.nonzero()[0] if problems else ()
        spread = values.take(arrays.from_numbers(np.cumsum(is_run) - 1, is_run))
        return spread, {int(places[row]): problem for row, problem in problems.items()}


@contextlib.contextmanager
def reporting_udf_errors() -> Iterator[Problems]:
    """Collect the failures of UDFs, and add the right one to the error of a row that fails."""
    problems: Problems = {}
    try:
        yield problems
    except ComputeError as error:
        if (error.origin, error.row) not in problems:
            raise
        name, (text, cause) = problems[error.origin, error.row]
        error.prefix(f"{name} {text}")
        raise error from cause
