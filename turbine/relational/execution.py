"""Takes a logical plan through every pass, and runs the operators that result."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa

from turbine.errors import ExpressionError, TurbineError
from turbine.forking import cached_property
from turbine.operators.pieces import Piece
from turbine.planner.explain import ExplainStage
from turbine.relational import join_fusion, rewrites, stages
from turbine.relational.lowering import lower
from turbine.relational.normalising import merge_runs, normalise
from turbine.relational.plan import Filter, Group, Project, Relation, Scan, steps_of
from turbine.relational.pruning import prune_and_open
from turbine.relational.sharing import share_repeats
from turbine.udfs.declaration import Lease


class Execution:
    """A plan that is ready to run, any number of times."""

    def __init__(
        self, plan: Relation, *, may_guess: bool = False, warned: set[str] | None = None
    ) -> None:
        plan = share_repeats(plan)
        plan = prune_and_open(plan, may_guess=may_guess, warned=warned)
        self._notes = {
            name: note
            for step in steps_of(plan)
            if isinstance(step, Scan) and step.opened
            for name, note in step.opened.notes.items()
        }
        plan = normalise(plan)
        with self._with_notes():
            for rewrite in rewrites.PASSES:
                if (rewritten := rewrite(plan)) is not plan:
                    plan = merge_runs(rewritten)
            self.root, self._plan = lower(plan), plan
        self._idle: list[join_fusion.JoinRunner] = []
        # For a run that has begun: the output of the stages that have run, and the value of `now`.
        self.kept: dict[stages.Stage, list[Piece]] = {}
        self.moment: int | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        with self._with_notes():
            return self.root.schema

    def run(self, run: stages.Run | None = None) -> Iterator[Piece]:
        """Yield the result, keeping users' functions open meanwhile."""
        operators = stages.operators_of(self.root)
        if any(len(each.ports) > 1 for each in operators):
            _ = self.schema  # so that a mistake shows before one whole input has been read
        lease = Lease(function for each in operators for function in each.functions)
        with self._with_notes(), contextlib.closing(lease):
            lease.hold()
            run = run or stages.Run(self.kept, self.moment)
            if join_fusion.has_joins(self._plan):
                yield from self._run_joins(run)
            else:
                yield from run.result(self.root)

    def _run_joins(self, run: stages.Run) -> Iterator[Piece]:
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = join_fusion.JoinRunner(self._plan)
        yield from runner.result(run)
        self._idle.append(runner)

    @contextlib.contextmanager
    def _with_notes(self) -> Iterator[None]:
        """Add a source's notes on a column to any error that mentions the column."""
        try:
            yield
        except ExpressionError as error:
            notes = [n for name, n in self._notes.items() if name.lower() in str(error).lower()]
            error.args = ("\n  ".join([str(error), *notes]),)
            raise

    def explain(self, stage: ExplainStage) -> str:
        _ = self.schema
        return stages.explain(self.root, stage)


def start_on_files(plan: Relation) -> Execution:
    """Open files, and run a first aggregation if their types are a guess.

    An aggregation shows nothing until it has had every row. So it can run on types that are guessed
    from the first rows of a text file, which spares keeping the file's columns while their types
    are found. After an error that the guess may have caused, it starts again from certain types.
    """
    from turbine.formats import FileError

    _, *later = steps_of(plan)
    first = next((step for step in later if not isinstance(step, Project | Filter)), None)
    may_guess = isinstance(first, Group) and all(len(step.inputs) == 1 for step in later)
    warned: set[str] = set()
    execution = Execution(plan, may_guess=may_guess, warned=warned)
    read, *others = stages.stages_of(execution.root)
    if not (isinstance(read, stages.Read) and read.opened.is_guess):
        return execution
    # A user's function must not be given a row twice.
    if not any(operator.functions for operator in stages.operators_of(others[0])):
        try:
            run = stages.Run()
            execution.kept, execution.moment = {others[0]: list(run.result(others[0]))}, run.moment
        except TurbineError as error:
            if isinstance(error, FileError):  # a bad row is bad whatever the types are
                raise
        else:
            return execution
    return Execution(plan, warned=warned)
