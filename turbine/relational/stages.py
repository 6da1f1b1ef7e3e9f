"""A physical plan, which is a tree of *stages*: sources at its leaves, and operators above."""

import functools
import textwrap
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from turbine.forking import cached_property
from turbine.functions.times import now
from turbine.graph import postorder
from turbine.operators.base import Operator, closing_if_possible
from turbine.operators.pieces import Piece
from turbine.operators.spilling.budget import Budget
from turbine.operators.spilling.driving import Input, drive_within
from turbine.operators.spilling.files import KeptRows
from turbine.planner.explain import ExplainStage
from turbine.relational.sources import FrameSource, OpenedSource


class Stage:
    title: str
    inputs: Sequence["Stage"] = ()
    schema: pa.Schema

    @cached_property
    def depth(self) -> int:
        return max((each.depth + 1 for each in self.inputs), default=0)

    @cached_property
    def is_stream(self) -> bool:
        return any(each.is_stream for each in self.inputs)

    def details(self, compiler_stage: ExplainStage) -> str:
        """Return the text under the title in `explain`."""
        return ""


class Read(Stage):
    def __init__(self, source: FrameSource, opened: OpenedSource) -> None:
        self.source, self.opened, self.schema = source, opened, opened.schema
        self.is_stream = source.is_stream

    @cached_property
    def title(self) -> str:  # type: ignore[override]
        return f"read {self.source}: {', '.join(map(repr, self.schema.names))}"

    def details(self, compiler_stage: ExplainStage) -> str:
        return self.opened.explain()


class Apply(Stage):
    def __init__(self, operator: Operator, *inputs: Stage) -> None:
        self.operator, self.inputs, self.title = operator, inputs, operator.title

    @cached_property
    def schema(self) -> pa.Schema:
        return self.operator.schema(*(each.schema for each in self.inputs))

    def details(self, compiler_stage: ExplainStage) -> str:
        return self.operator.explain([each.schema for each in self.inputs], compiler_stage)


class Reuse(Stage):
    """Rows that a run keeps, because several stages read them."""

    title = "keep the rows"

    def __init__(self, shared: Stage) -> None:
        self.inputs = [shared]

    @cached_property
    def schema(self) -> pa.Schema:
        return self.inputs[0].schema


def stages_of(root: Stage) -> list[Stage]:
    """Return each stage once, with inputs before their readers."""
    return postorder([root], lambda stage: stage.inputs)


def operators_of(root: Stage) -> list[Operator]:
    return [stage.operator for stage in stages_of(root) if isinstance(stage, Apply)]


class Run:
    """One run of a physical plan, in this process. `kept` has the rows of stages that have run."""

    def __init__(
        self, kept: Mapping[Stage, list[Piece]] | None = None, moment: int | None = None
    ) -> None:
        self._kept = dict(kept or {})
        self._reused: dict[Stage, KeptRows] = {}
        self.budget = Budget()
        self.moment = now.read_clock() if moment is None else moment  # the value of `now`

    def result(self, root: Stage) -> Generator[Piece, None, None]:
        try:
            with closing_if_possible(self.pieces(root)) as pieces:
                yield from now.pinning(iter(pieces), lambda: self.moment)
        finally:
            for stage in self._reused.keys() & stages_of(root):
                self._reused.pop(stage).close()

    def pieces(self, stage: Stage) -> Iterable[Piece]:
        """Return a stage's output, which is computed as it is read."""
        if stage in self._kept:
            return self._kept[stage]
        if isinstance(stage, Reuse):
            if stage not in self._reused:
                self._reused[stage] = KeptRows(self.pieces(stage.inputs[0]), self.budget)
            return iter(self._reused[stage])
        if isinstance(stage, Read):
            return self._stream(stage) if stage.source.is_stream else stage.opened.pieces()
        assert isinstance(stage, Apply)
        return drive_within(self.budget, stage.operator, list(map(self._input, stage.inputs)))

    def _input(self, stage: Stage) -> Input:
        return Input(functools.partial(self.pieces, stage), lambda: stage.schema, stage.is_stream)

    def _stream(self, read: Read) -> Iterator[Piece]:
        """Read a stream, which may run programs of its own. Each batch has its own `now`."""
        for piece in now.pinning(read.opened.pieces(), None):
            self.moment = now.read_clock()
            yield piece


def explain(root: Stage, compiler_stage: ExplainStage) -> str:
    """Describe the stages in the order in which rows pass through them.

    An operator's first input stands above it, and any others are indented beneath it.
    """
    reused: dict[Stage, int] = {}

    def lines(stage: Stage) -> Iterator[str]:
        if stage in reused:
            yield f"read the kept rows {reused[stage]}\n"
            return
        for first in stage.inputs[:1]:
            yield from lines(first)
        if isinstance(stage, Reuse):
            yield f"keep the rows as {reused.setdefault(stage, len(reused) + 1)}\n"
            return
        yield f"{stage.title}\n{textwrap.indent(stage.details(compiler_stage), '  ')}"
        for other in stage.inputs[1:]:
            yield f"  with\n{textwrap.indent(''.join(lines(other)), '    ')}"

    return "".join(lines(root))
