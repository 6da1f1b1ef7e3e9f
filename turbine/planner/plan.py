"""A plan is a list of stages. Each reads and writes arrays, which are identified by their ops."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turbine.codegen.source import KernelSource
from turbine.ir.bodies import Body
from turbine.ir.ops import Op
from turbine.ir.text import RoutineCall, is_text

LOOKUP_COST = 12  # the nanoseconds that a memo takes to find a row's entry, or to copy a result


def is_worth_a_memo(cost: int, results: int) -> bool:
    """Return whether caching pays for calls that take `cost` ns a row and give `results` arrays."""
    return cost > LOOKUP_COST * (1 + results)


class Write(NamedTuple):
    """An array that a kernel writes."""

    array: Op
    data: Op
    valid: Op


class Temporary(NamedTuple):
    """The scratch memory that holds a slab of some value, on its way between pieces."""

    offset: int


class Piece(NamedTuple):
    """One call of a kernel, as a part of a large stage."""

    source: KernelSource
    # Each is a literal, the name of one of the stage's arguments, or a temporary.
    arguments: Sequence[Op | str | Temporary]


class Pieces(NamedTuple):
    """The calls that together do the work of a stage that is too large for one kernel."""

    calls: Sequence[Piece]
    argument_names: Sequence[str]  # the stage's own, in order
    temporary_bytes: int


@dataclass(frozen=True)
class KernelStage:
    """One loop over the rows. Its arguments are `inputs`, the buffers of `writes`, then masks."""

    code: KernelSource | Pieces
    steps: tuple[Op, ...]
    inputs: dict[str, Op]
    writes: tuple[Write, ...]
    checks: bool  # whether it has a mask of failed rows
    filters: bool  # whether it has a mask of rows to keep, and so writes only those
    filtered_by_arrow: tuple[Op, ...]  # arrays that outlive the filter but cannot enter a kernel
    last_use_of: tuple[Op, ...]  # the arrays that can be freed after this stage
    # Whether all that it does is to fail rows, and only where an earlier stage gave null.
    only_checks_nulls: bool = field(default=False, kw_only=True)

    @property
    def sources(self) -> Mapping[KernelSource, int]:
        """Its kernels, each with the number of times that it is called on a row."""
        if isinstance(self.code, Pieces):
            return Counter(piece.source for piece in self.code.calls)
        return {self.code: 1}

    @property
    def title(self) -> str:
        return "fused kernel" + ", checking for failed rows" * self.checks

    @property
    def summary(self) -> str:
        return f"{len(self.steps)} step" + "s" * (len(self.steps) != 1)

    @property
    def cost(self) -> int:
        """The rough time that a row takes, in nanoseconds."""
        calls = (op.detail for op in self.steps if isinstance(op.detail, RoutineCall))
        return 1 + len(self.steps) // 16 + sum(call.cost for call in calls)

    @property
    def writes_in_order(self) -> bool:
        """Whether a row's place in the output depends on the rows before it."""
        return self.filters or any(is_text(write.array.type) for write in self.writes)


@dataclass(frozen=True)
class FoldStage(KernelStage):
    """The last stage of an aggregation, which writes no arrays but changes the groups' state."""

    slots: int  # the number of words of aggregate state in each group
    texts: tuple[Op, ...]  # the arrays of text that its steps read in place
    makes_text: bool  # whether they also read text that the kernel computes

    @property
    def title(self) -> str:
        return "fused kernel, updating the groups"


@dataclass(frozen=True)
class VectorStage:
    """Calls on whole arrays. If all depend on one `source`, they may run on its distinct values."""

    source: Op | None
    steps: tuple[Op, ...]
    writes: tuple[Op, ...]
    last_use_of: tuple[Op, ...]
    # If kernels can do some of the steps, this plan computes `writes` in their place.
    inner: "InnerPlan | None" = None
    bodies: "Mapping[Body, InnerPlan]" = field(default_factory=dict)  # of its steps' lambdas

    @property
    def title(self) -> str:
        return "vector" if self.source is None else "vector, on distinct values where that pays"

    @property
    def summary(self) -> str:
        return ", ".join(dict.fromkeys(op.detail.call.__name__.lstrip("_") for op in self.steps))

    @property
    def cost(self) -> int:
        """The rough time that a row takes, in nanoseconds."""
        return sum(op.detail.cost for op in self.steps)


Stage = KernelStage | VectorStage


@dataclass(frozen=True)
class Plan:
    """The stages to run, in order, and the arrays that are the result."""

    stages: tuple[Stage, ...]
    outputs: tuple[Op, ...]
    # What stands in the stages for each bound op that was rewritten, for `explain`.
    replacements: Mapping[Op, Op] = field(default_factory=dict)
    # Makes a plan without the routines that may bail out of a row. A bail-out shows as a failed
    # row, so this plan runs after any failure.
    fallback: "Callable[[], Plan] | None" = None


class InnerPlan(NamedTuple):
    """The plan inside a vector stage."""

    plan: Plan
    columns: dict[Op, Op]  # the column that stands in it for each array that the stage reads
