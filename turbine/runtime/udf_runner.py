"""Running a projection that calls UDFs, or that has `now`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.forking import cached_property
from turbine.planner.projection import Projection
from turbine.profiling import IN_PYTHON, time_batches
from turbine.progress import count_rows
from turbine.runtime.callouts import CalloutRunner, reporting_udf_errors
from turbine.runtime.diagnosis import BailOut
from turbine.runtime.inputs import batches_of, numbering_rows
from turbine.runtime.runner import Runner


class UdfRunner(Runner):
    """Runs a projection's compiled UDFs, and falls back to Python if any row bails out.

    The speculative plan has only compiled code. The fallback plan reads extra input columns, which
    hold the results of calls in Python (*callouts*). A UDF that does not compile always needs it.
    """

    def __init__(self, project: Callable[..., Projection], is_single_output: bool) -> None:
        super().__init__(project(uses_fallback=False), is_single_output)
        self._project, self._is_single_output = project, is_single_output
        self._needs_python = bool(self.projection.calls.columns)
        self._after_calls = functools.lru_cache(maxsize=8)(self._prepare)

    @cached_property
    def _fallback(self) -> tuple[CalloutRunner, Runner]:
        projection = self.projection if self._needs_python else self._project(uses_fallback=True)
        return CalloutRunner(projection), Runner(projection, self._is_single_output)

    def _prepare(self, positions: tuple[int, ...], width: int) -> Callable[[pa.RecordBatch], Any]:
        """Return the fallback plan's function for batches with the callouts' columns appended."""
        runner = self._fallback[1]
        added = range(width, width + len(runner.projection.calls.columns))
        return runner.for_batches([*positions, *added], added.stop)

    def _run_pieces(self, positions: list[int], batches: list[pa.RecordBatch]) -> list[Any]:
        """Run the callouts and then the fallback plan, and return a result for each piece."""
        run = self._after_calls(tuple(positions), batches[0].num_columns)
        with reporting_udf_errors() as problems:
            extended = self._fallback[0].extended(batches, positions, problems)
            watched = count_rows(
                IN_PYTHON, time_batches(IN_PYTHON, extended), sum(map(len, batches))
            )
            return list(numbering_rows(run, watched))

    def for_batches(self, positions: list[int], width: int) -> Callable[[pa.RecordBatch], Any]:
        speculative = None if self._needs_python else super().for_batches(positions, width)

        def run(batch: pa.RecordBatch) -> Any:
            try:
                if speculative:
                    return speculative(batch)
            except BailOut:
                pass
            first, *rest = pieces = self._run_pieces(positions, [batch])
            if self._is_single_output or not rest:
                return arrays.join(pieces) if rest else first
            columns = map(arrays.join, zip(*(piece.columns for piece in pieces), strict=True))
            return pa.RecordBatch.from_arrays(list(columns), first.schema.names)

        return run

    def run_table(self, positions: list[int], table: pa.Table) -> Any:
        if not self._needs_python:
            with contextlib.suppress(BailOut):
                return super().run_table(positions, table)
        pieces = self._run_pieces(positions, batches_of(table))
        if self._is_single_output:
            return pa.chunked_array(arrays.same_type(pieces))
        return pa.concat_tables(map(pa.table, pieces), promote_options="permissive")
