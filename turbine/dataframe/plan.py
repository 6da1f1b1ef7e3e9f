"""Plans a frame, and runs the chain of its stages."""

import contextlib
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from turbine.dataframe.changelog import refuse_on_changes
from turbine.dataframe.fusion import fuse
from turbine.dataframe.sources import FrameSource, OpenedSource, Piece
from turbine.dataframe.steps import Filter, FrameStep, Group, Limit, Project, Sort, prune
from turbine.errors import ExpressionError, TurbineError
from turbine.forking import cached_property
from turbine.functions.times import now
from turbine.planner.explain import ExplainStage
from turbine.udfs.declaration import Declaration, Lease


class FramePlan:
    """A frame that is ready to run: its source, opened for the columns it needs, and its stages."""

    def __init__(
        self,
        source: FrameSource,
        steps: Sequence[FrameStep],
        *,
        may_guess: bool = False,
        warned: set[str] | None = None,
    ) -> None:
        wanted, self.steps = prune(steps)
        first = next((step for step in steps if isinstance(step, Group | Sort | Limit)), None)
        wanted = wanted._replace(
            may_guess=may_guess, may_stop_early=isinstance(first, Limit), warned=warned
        )
        self._source, self.opened = source, source.open(wanted)
        if source.has_changes:
            for step in steps:
                refuse_on_changes(step)
            # A retraction is matched to its row by every column, so all of them must be read.
            if any(isinstance(step, Group) for step in steps):
                self.opened = source.open(wanted._replace(is_everything=True))
        for name, count in Counter(self.opened.schema.names).items():
            if count > 1:
                raise ExpressionError(f"more than one column is named {name!r}; rename all but one")
        self.stages = fuse(self.opened.schema.names, self.steps, is_stream=source.is_stream)
        self._moment: int | None = None  # the value of `now`, if a run has begun

    @cached_property
    def schemas(self) -> list[pa.Schema]:
        """The schema of the source, and then that of each stage's result."""
        schemas = [self.opened.schema]
        with self._with_notes():
            for stage in self.stages:
                schemas.append(stage.schema(schemas[-1]))
        return schemas

    def aggregate_now(self) -> None:
        """Run the first stage, which is an aggregation, and make its result the plan's input."""
        first, *rest = self.stages
        self._moment = now.read_clock()
        (result,) = run_chain(self.opened.pieces, [first.run], (), self._moment)
        self.opened = OpenedSource(result.schema, lambda: iter([result]), self.opened.notes)
        self.stages = rest

    def run(self) -> Iterator[Piece]:
        functions = (function for stage in self.stages for function in stage.functions)
        with self._with_notes():
            runs = [stage.run for stage in self.stages]
            yield from run_chain(self.opened.pieces, runs, functions, self._moment)

    @contextlib.contextmanager
    def _with_notes(self) -> Iterator[None]:
        """Add the source's notes on a column to any error that mentions the column."""
        try:
            yield
        except ExpressionError as error:
            notes = [
                n for name, n in self.opened.notes.items() if name.lower() in str(error).lower()
            ]
            error.args = ("\n  ".join([str(error), *notes]),)
            raise

    def explain(self, stage: ExplainStage) -> str:
        parts = [f"read {self._source}: {', '.join(map(repr, self.opened.schema.names))}\n"]
        for each, given in zip(self.stages, self.schemas, strict=False):
            parts += f"{each.title}\n", textwrap.indent(each.explain(given, stage), "  ")
        return "".join(parts)


def start_run(source: FrameSource, steps: Sequence[FrameStep]) -> FramePlan:
    """Open files, run a first aggregation if their types are a guess, and return the rest to run.

    An aggregation shows nothing until it has had every row. So it can run on types that are guessed
    from the first rows of a text file, which spares keeping the file's columns while their types
    are found. After an error that the guess may have caused, it starts again from certain types.
    """
    from turbine.formats import FileError

    first = next((step for step in steps if not isinstance(step, Project | Filter)), None)
    warned: set[str] = set()
    plan = FramePlan(source, steps, may_guess=isinstance(first, Group), warned=warned)
    if not plan.opened.is_guess:
        return plan
    if not plan.stages[0].functions:  # a user's function must not be given a row twice
        try:
            plan.aggregate_now()
        except TurbineError as error:
            if isinstance(error, FileError):  # a bad row is bad whatever the types are
                raise
        else:
            return plan
    return FramePlan(source, steps, warned=warned)


def run_chain(
    read: Callable[[], Iterator[Piece]],
    runs: Iterable[Callable[[Iterator[Piece]], Iterator[Piece]]],
    functions: Iterable[Declaration],
    moment: int | None = None,
) -> Iterator[Piece]:
    """Chain some stages' `run` methods after a reader, keeping users' functions open meanwhile.

    In all the stages, `now` is `moment`, or else the time at which they start.
    """
    with contextlib.ExitStack() as running:
        running.enter_context(contextlib.closing(Lease(functions))).hold()
        pieces = now.pinning(read(), None)
        for run in runs:
            pieces = running.enter_context(contextlib.closing(run(pieces)))  # type: ignore[type-var]
        yield from now.pinning(pieces, now.read_clock() if moment is None else moment)
