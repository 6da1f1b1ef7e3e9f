"""A frame, ready to run: its source opened for the columns that it needs, and its stages."""

import contextlib
import functools
import textwrap
from collections.abc import Iterator, Sequence

import pyarrow as pa

from turbine.dataframe.fusion import fuse
from turbine.dataframe.sources import Piece, Source
from turbine.dataframe.steps import Step, prune
from turbine.errors import ExpressionError
from turbine.planner.explain import ExplainStage
from turbine.udfs.declaration import Lease


class Plan:
    def __init__(self, source: Source, steps: Sequence[Step]) -> None:
        wanted, pruned = prune(steps)
        self._source, self._opened = source, source.open(wanted)
        for name in {
            n for n in self._opened.schema.names if self._opened.schema.names.count(n) > 1
        }:
            raise ExpressionError(f"more than one column is named {name!r}; rename all but one")
        self._stages = fuse(self._opened.schema.names, pruned, is_stream=source.is_stream)

    @functools.cached_property
    def schemas(self) -> list[pa.Schema]:
        """Of the source, and of each stage's result."""
        schemas = [self._opened.schema]
        with self._with_notes():
            for stage in self._stages:
                schemas.append(stage.schema(schemas[-1]))
        return schemas

    def run(self) -> Iterator[Piece]:
        lease = Lease(function for stage in self._stages for function in stage.functions)
        with contextlib.ExitStack() as running, self._with_notes():
            running.callback(lease.close)
            lease.hold()
            pieces = self._opened.pieces()
            for stage in self._stages:
                pieces = running.enter_context(contextlib.closing(stage.run(pieces)))  # type: ignore[type-var]
            yield from pieces

    @contextlib.contextmanager
    def _with_notes(self) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            notes = [
                n for name, n in self._opened.notes.items() if name.lower() in str(error).lower()
            ]
            error.args = ("\n  ".join([str(error), *notes]),)
            raise

    def explain(self, stage: ExplainStage) -> str:
        parts = [f"read {self._source}: {', '.join(map(repr, self._opened.schema.names))}\n"]
        for each, given in zip(self._stages, self.schemas, strict=False):
            parts += f"{each.title}\n", textwrap.indent(each.explain(given, stage), "  ")
        return "".join(parts)
