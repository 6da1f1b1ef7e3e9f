"""The nodes of a logical plan. Each is a *relation*: a table that is defined by its inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from turbine.aggregates import Aggregate
from turbine.expr.node import Node
from turbine.expr.windows import WindowCall, WindowOrder
from turbine.graph import postorder
from turbine.operators.aggregate import FirstGroups
from turbine.operators.as_of import Matching
from turbine.operators.join import JoinKind
from turbine.operators.pieces import OP
from turbine.relational.sources import FrameSource, OpenedSource
from turbine.udfs.tables.call import BaseTableFunction

NodeMap = Mapping[Node, Node]


class KnownNames(NamedTuple):
    """The names of a relation's columns, as far as they are known without reading its source."""

    known: tuple[str, ...]
    is_complete: bool = True  # if not, the source has other columns, which reading it will reveal

    def extended(self, names: Iterable[str]) -> "KnownNames":
        return self._replace(known=tuple(dict.fromkeys([*self.known, *names])))


@dataclass(eq=False, repr=False)
class Relation:
    """A node of a plan. None is ever changed, so plans may share them."""

    inputs: tuple["Relation", ...]
    # These follow from the other fields. They are stored, as a plan may be too deep for recursion.
    names: KnownNames = field(init=False)
    is_stream: bool = field(init=False)
    has_changes: bool = field(init=False)  # whether it is known to be a changelog, with `_op`

    def __post_init__(self) -> None:
        self.is_stream = any(each.is_stream for each in self.inputs)
        self.has_changes = any(each.has_changes for each in self.inputs)
        self.names = self._find_names()

    def _find_names(self) -> KnownNames:
        return self.input.names

    @property
    def input(self) -> "Relation":
        return self.inputs[0]

    @property
    def nodes(self) -> list[Node]:
        """The expressions that it computes on its inputs."""
        return []

    def with_nodes(self, new: NodeMap) -> Self:
        """Return the same step with each of its `nodes` replaced."""
        return self

    def with_inputs(self, *inputs: "Relation") -> Self:
        return self if inputs == self.inputs else replace(self, inputs=inputs)


@dataclass(eq=False, repr=False)
class Scan(Relation):
    """The rows of a source. Once it is `opened`, it has only the columns that the plan needs."""

    source: FrameSource
    opened: OpenedSource | None = None

    def __post_init__(self) -> None:
        names = self.opened.schema.names if self.opened else self.source.names
        self.names = KnownNames(tuple(names or ()), names is not None)
        self.is_stream, self.has_changes = self.source.is_stream, self.source.has_changes


@dataclass(eq=False, repr=False)
class Project(Relation):
    """Computes columns. They replace all the others, unless it `keeps_others`."""

    columns: Mapping[str, Node]
    keeps_others: bool = False

    def _find_names(self) -> KnownNames:
        others = self.input.names if self.keeps_others else KnownNames(())
        names = others.extended(self.columns)
        if not self.has_changes or OP in self.columns:
            return names
        return names._replace(known=(*(name for name in names.known if name != OP), OP))

    @property
    def nodes(self) -> list[Node]:
        return list(self.columns.values())

    def with_nodes(self, new: NodeMap) -> Self:
        return replace(self, columns={name: new[node] for name, node in self.columns.items()})


@dataclass(eq=False, repr=False)
class Filter(Relation):
    """Keeps the rows where all conditions hold. Each sees only rows that passed the earlier."""

    conditions: Sequence[Node]

    @property
    def nodes(self) -> list[Node]:
        return list(self.conditions)

    def with_nodes(self, new: NodeMap) -> Self:
        return replace(self, conditions=[new[node] for node in self.conditions])


@dataclass(eq=False, repr=False)
class Group(Relation):
    """Groups by `keys`, and computes the aggregates in `values` for each group."""

    keys: Mapping[str, Node]
    values: Mapping[str, Aggregate]
    first: FirstGroups | None = None  # if only those are needed

    def __post_init__(self) -> None:
        self.is_stream = self.has_changes = self.input.is_stream
        self.names = KnownNames((*self.keys, *self.values, *[OP] * self.is_stream))

    @property
    def nodes(self) -> list[Node]:
        return [*self.keys.values(), *(n for value in self.values.values() for n in value.nodes)]

    def with_nodes(self, new: NodeMap) -> Self:
        keys = {name: new[node] for name, node in self.keys.items()}
        values = {name: value.with_nodes(new) for name, value in self.values.items()}
        return replace(self, keys=keys, values=values)


@dataclass(eq=False, repr=False)
class Sort(Relation):
    """Sorts stably. With a `limit`, only that many of the first rows are needed."""

    keys: Sequence[tuple[Node, bool]]  # each key, and whether it is descending
    limit: int | None = None

    @property
    def nodes(self) -> list[Node]:
        return [node for node, _ in self.keys]

    def with_nodes(self, new: NodeMap) -> Self:
        return replace(self, keys=[(new[node], descending) for node, descending in self.keys])


@dataclass(eq=False, repr=False)
class Limit(Relation):
    """Skips `offset` rows, and keeps the next `count`."""

    count: int
    offset: int = 0


@dataclass(eq=False, repr=False)
class _Keyed(Relation):
    keys: Sequence[Node]

    @property
    def nodes(self) -> list[Node]:
        return list(self.keys)

    def with_nodes(self, new: NodeMap) -> Self:
        return replace(self, keys=[new[node] for node in self.keys])


@dataclass(eq=False, repr=False)
class KeepFirst(_Keyed):
    """A limit that applies to the rows of each key."""

    count: int = 1
    offset: int = 0


@dataclass(eq=False, repr=False)
class KeepLast(_Keyed):
    """Keeps the last row of each key."""


@dataclass(eq=False, repr=False)
class LateralJoin(Relation):
    """Joins each row with the rows that a table function emits for it."""

    function: BaseTableFunction
    args: Sequence[Node] | None  # None means that each whole row is the one argument
    keywords: Sequence[str | None]  # each argument's keyword, or None if it is positional
    columns: list[str]  # the names of the columns that the function emits
    keeps_others: bool  # whether the input's columns are kept beside those
    keeps_all_rows: bool = False  # whether it is a left join
    partition_by: Sequence[Node] | None = None
    order_by: Sequence[tuple[Node, bool]] = ()

    def _find_names(self) -> KnownNames:
        return (self.input.names if self.keeps_others else KnownNames(())).extended(self.columns)

    @property
    def nodes(self) -> list[Node]:
        return [*(self.args or ()), *(self.partition_by or ()), *(n for n, _ in self.order_by)]

    def with_nodes(self, new: NodeMap) -> Self:
        return replace(
            self,
            args=self.args and [new[node] for node in self.args],
            partition_by=self.partition_by and [new[node] for node in self.partition_by],
            order_by=[(new[node], descending) for node, descending in self.order_by],
        )


@dataclass(eq=False, repr=False)
class Window(Relation):
    """Adds a column for each call of a window function. The rows stay in order.

    With a `limit`, only the rows of that rank or a lower one are needed.
    """

    ordering: WindowOrder
    calls: Mapping[str, WindowCall]
    limit: int | None = None

    def _find_names(self) -> KnownNames:
        return self.input.names.extended(self.calls)

    @property
    def nodes(self) -> list[Node]:
        return [*self.ordering.nodes, *(n for call in self.calls.values() for n in call.nodes)]

    def with_nodes(self, new: NodeMap) -> Self:
        calls = {name: call.with_nodes(new) for name, call in self.calls.items()}
        return replace(self, ordering=self.ordering.with_nodes(new), calls=calls)


class JoinKey(NamedTuple):
    """Expressions on a join's two sides that must be equal.

    If `nulls_equal`, they are equal as the keys of a group are, so a null matches a null.
    """

    left: Node
    right: Node
    nulls_equal: bool = False


@dataclass(eq=False, repr=False)
class Join(Relation):
    """Pairs the rows of two inputs whose keys are equal, and for which all conditions hold.

    The inputs have no name in common, and the right one's names are complete.
    """

    how: JoinKind
    keys: Sequence[JoinKey] = ()
    conditions: Sequence[Node] = ()

    @property
    def left(self) -> Relation:
        return self.inputs[0]

    @property
    def right(self) -> Relation:
        return self.inputs[1]

    def _find_names(self) -> KnownNames:
        is_filter = self.how in ("semi", "anti")
        return self.left.names.extended(() if is_filter else self.right.names.known)

    @property
    def nodes(self) -> list[Node]:
        return [*(node for key in self.keys for node in (key.left, key.right)), *self.conditions]

    def with_nodes(self, new: NodeMap) -> Self:
        keys = [key._replace(left=new[key.left], right=new[key.right]) for key in self.keys]
        return replace(self, keys=keys, conditions=[new[node] for node in self.conditions])


@dataclass(eq=False, repr=False)
class AsOfJoin(Relation):
    """Gives each left row the right row that has its keys and is nearest in time, or nulls.

    The inputs have no name in common, and the right one's names are complete.
    """

    times: JoinKey  # the expressions on the two sides that are compared
    keys: Sequence[JoinKey]
    matching: Matching

    def _find_names(self) -> KnownNames:
        return self.input.names.extended(self.inputs[1].names.known)

    @property
    def nodes(self) -> list[Node]:
        return [node for key in (self.times, *self.keys) for node in (key.left, key.right)]

    def with_nodes(self, new: NodeMap) -> Self:
        old = self.times, *self.keys
        times, *keys = (key._replace(left=new[key.left], right=new[key.right]) for key in old)
        return replace(self, times=times, keys=keys)


@dataclass(eq=False, repr=False)
class Union(Relation):
    """The rows of each input in turn, with the columns that they all have."""

    def _find_names(self) -> KnownNames:
        common = set.intersection(*(set(each.names.known) for each in self.inputs))
        return KnownNames(tuple(name for name in self.input.names.known if name in common))


@dataclass(eq=False, repr=False)
class Shared(Relation):
    """Marks an input that several steps read, so that a run computes it once."""


@dataclass(eq=False, repr=False)
class Compact(Relation):
    """Copies out the rows that its input keeps, so that no later step shares a kernel with it."""


def steps_of(plan: Relation) -> list[Relation]:
    """Return each relation of a plan once, with inputs before the steps that read them."""
    return postorder([plan], lambda step: step.inputs)


def sources_of(plan: Relation) -> list[FrameSource]:
    return [step.source for step in steps_of(plan) if isinstance(step, Scan)]


def rebuild(plan: Relation, change: Callable[[Relation], Relation]) -> Relation:
    """Return a plan in which each step, after its inputs, has been passed through `change`."""
    new: dict[Relation, Relation] = {}
    for step in steps_of(plan):
        new[step] = change(step.with_inputs(*(new[each] for each in step.inputs)))
    return new[plan]
