"""The base class of aggregates, and the decorators that add one to the catalog and to SQL.

An aggregate names the partials that hold its state, and computes its result from their columns. It
is also an expression, so operators and functions apply to it. What they build is taken as a
`Formula` wherever an aggregate is wanted.
"""

import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import pyarrow as pa

from turbine.aggregates.partials import Partial, PartialState
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import AGGREGATE, COLUMN, NOT_PER_ROW, Node, replace_nodes, walk
from turbine.expr.printer import quote, to_python
from turbine.expr.wrapper import as_subject


class PartialCall(NamedTuple):
    """A partial, with the expressions that are its arguments and its filter."""

    partial: Partial
    args: tuple[Node, ...] = ()
    where: Node | None = None


class _Comparison(Expr):
    """An aggregate's `==` or `!=`. Tested in Python, as by `in`, it goes by their identity."""

    __slots__ = ("_holds",)

    def __init__(self, comparison: Expr, *, holds: bool) -> None:
        super().__init__(comparison.node)
        self._holds = holds

    def __bool__(self) -> bool:  # type: ignore[override]
        return self._holds


class Aggregate(Expr):
    """A summary of the rows of a group. Nulls are skipped, and so are rows that fail `where`."""

    partial: ClassVar[Partial]  # an aggregate with just one partial only has to set this
    # Whether its results are values of its first partial's `result_arg`, or lists of those.
    gives_values: ClassVar[bool] = True
    # Whether `finish` may refuse the types. It is then tried on no groups before rows are added.
    checks_types_in_finish: ClassVar[bool] = False
    name: str | None = None
    descending = False

    def __init__(self, *args: Subject, where: Subject = None, **options: object) -> None:
        """Store the arguments and the filter. `options` are other settings, shown by `repr`."""
        self.args = tuple(map(as_subject, args))
        self.where = None if where is None else as_subject(where)
        self._options = options
        if any(node.function == AGGREGATE for node in walk(self.nodes)):
            raise ExpressionError(f"aggregates cannot be nested, as {NOT_PER_ROW}")

    def partial_calls(self) -> Sequence[PartialCall]:
        """Return the partials that hold its state. Aggregates that make the same call share it."""
        return self.calls_of(self.partial)

    def finish(self, *states: PartialState) -> pa.Array:
        """Return the result for each group, given the state of each of its `partial_calls`."""
        return states[0].columns["value"]

    def calls_of(self, *partials: Partial) -> list[PartialCall]:
        """Apply some partials to this aggregate's own arguments and filter."""
        return [PartialCall(partial, self.args, self.where) for partial in partials]

    def alias(self, name: str) -> Self:
        """Return the same aggregate with a name for its column."""
        named = copy.copy(self)
        named.name = name
        return named

    def filtered(self, where: Node | None) -> Self:
        """Return the same aggregate of only the rows that pass one more condition."""
        both = copy.copy(self)
        if where is not None:
            both.where = where if self.where is None else (Expr(where) & Expr(self.where)).node
        return both

    def distinct(self) -> "Aggregate":
        """Return the same aggregate of each distinct value once, in the order of their arrival."""
        from turbine.aggregates.frequencies import Distinct  # which derives from this class

        return Distinct(self)

    def with_operands(self, change: "Callable[[Aggregate], Aggregate]") -> "Aggregate":
        """Return what `change` makes of this aggregate, or for a formula, of each one in it."""
        return change(self)

    def with_nodes(self, new: Mapping[Node, Node]) -> Self:
        """Return the same aggregate with each of its `nodes` replaced."""
        other = copy.copy(self)
        other.args = tuple(new[arg] for arg in self.args)
        other.where = self.where and new[self.where]
        return other

    def arriving_by(self, order: Node) -> Self:
        """Return the same aggregate, with the expression `order` as the rows' order of arrival.

        Windows merge groups in the order of time, so a result that depends on arrival needs this.
        """
        return self

    def _with_argument(self, arg: Node) -> Self:
        """Return the same aggregate with one more argument."""
        other = copy.copy(self)
        other.args = (*self.args, arg)
        return other

    @property
    def operands(self) -> "list[Aggregate]":
        """The aggregates that it is computed from. That is just itself, unless it is a formula."""
        return [self]

    @property
    def node(self) -> Node:  # type: ignore[override]
        """What stands for its result in an expression."""
        return Node(AGGREGATE, options={"aggregate": self})

    @property
    def nodes(self) -> list[Node]:
        """The expressions that it reads: its arguments, and then its filter if it has one."""
        return [*self.args, *filter(None, [self.where])]

    @property
    def kind(self) -> str:
        """The name by which it is called, such as "Sum"."""
        return type(self).__name__

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compared(Expr.__eq__, other, holds=self is other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compared(Expr.__ne__, other, holds=self is not other)

    def _compared(self, compare: Callable[..., Any], other: object, *, holds: bool) -> Expr:
        try:
            return _Comparison(compare(self, other), holds=holds)
        except ExpressionError:  # it is something like None, which no expression is compared with
            return NotImplemented  # type: ignore[no-any-return]

    __hash__ = object.__hash__

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)  # the slots of `Expr` are not used

    def _repr_html_(self) -> None:
        return None

    def describe(self, show: Callable[[Node], str] = to_python) -> str:
        """Return the call as text, with each expression written by `show`."""
        options = [f"{name}={value!r}" for name, value in self._options.items()]
        where = [] if self.where is None else [f"where={show(self.where)}"]
        return f"{self.kind}({', '.join([*self._describe_args(show), *options, *where])})"

    def _describe_args(self, show: Callable[[Node], str]) -> list[str]:
        return list(map(show, self.args))

    def __repr__(self) -> str:
        return self.describe() + ("" if self.name is None else f".alias({quote(self.name)})")


class UnaryAggregate(Aggregate):
    """An aggregate that takes one argument and no options."""

    def __init__(self, x: Subject, *, where: Subject = None) -> None:
        super().__init__(x, where=where)


class Formula(Aggregate):
    """An expression over aggregates, such as `Sum(x) / Count()`.

    Its state is that of its operands. The runtime finishes those, and then runs the expression.
    """

    checks_types_in_finish = True

    def __init__(self, root: Node, name: str | None = None) -> None:
        self.args, self.where, self._root, self.name = (), None, root, name
        for node in walk([root]):
            if node.function == COLUMN:
                raise ExpressionError(
                    f"{to_python(node)} has a value per row, so it must be inside an aggregate"
                    f"\n  in {to_python(root, longest=300)}"
                )

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._root

    @property
    def operands(self) -> list[Aggregate]:
        return [each.options["aggregate"] for each in _aggregate_nodes(self._root)]

    @property
    def nodes(self) -> list[Node]:
        return [node for operand in self.operands for node in operand.nodes]

    def partial_calls(self) -> Sequence[PartialCall]:
        return [call for operand in self.operands for call in operand.partial_calls()]

    def in_terms_of(self, new: Sequence[Node]) -> Node:
        """Return its expression with a node in place of each of the `operands`."""
        swaps = dict(zip(_aggregate_nodes(self._root), new, strict=True))
        return replace_nodes([self._root], swaps.get)[self._root]

    def with_operands(self, change: Callable[[Aggregate], Aggregate]) -> Self:
        changed = list(map(change, self.operands))
        if all(map(operator.is_, changed, self.operands)):
            return self
        return type(self)(self.in_terms_of([each.node for each in changed]), self.name)

    def filtered(self, where: Node | None) -> Self:
        return self if where is None else self.with_operands(lambda each: each.filtered(where))

    def with_nodes(self, new: Mapping[Node, Node]) -> Self:
        return self.with_operands(lambda each: each.with_nodes(new))

    def arriving_by(self, order: Node) -> Self:
        return self.with_operands(lambda each: each.arriving_by(order))

    def describe(self, show: Callable[[Node], str] = to_python) -> str:
        return to_python(self._root)

    def __repr__(self) -> str:
        return repr(Expr(self._root, self.name))


def _aggregate_nodes(root: Node) -> list[Node]:
    return [node for node in walk([root]) if node.function == AGGREGATE]


def as_aggregate(value: object) -> Aggregate | None:
    """Return an aggregate, or an expression over aggregates as one. Anything else gives None."""
    if isinstance(value, Aggregate):
        return value
    if isinstance(value, Expr) and _aggregate_nodes(value.node):
        return Formula(value.node, value.name)
    return None


class Multi:
    """Several aggregates by name, computed in one pass. `where` applies to them all."""

    why_not_an_expression = NOT_PER_ROW

    def __init__(self, /, *aliased: Expr, where: Subject = None, **named: Expr) -> None:
        condition = None if where is None else as_subject(where)
        self.members: dict[str, Aggregate] = {}
        for name, given in [*((getattr(a, "name", None), a) for a in aliased), *named.items()]:
            if (member := as_aggregate(given)) is None:
                raise ExpressionError(f"Multi takes aggregates such as Sum(x), not {given!r}")
            if name is None or name in self.members:
                raise ExpressionError(f"{member!r} needs a name of its own, as in Multi(name=...)")
            self.members[name] = member.filtered(condition).alias(name)
        if not self.members:
            raise ExpressionError("Multi needs an aggregate, as in Multi(n=Count())")

    def __repr__(self) -> str:
        return f"Multi({', '.join(map(repr, self.members.values()))})"


AGGREGATES: dict[str, type[Aggregate]] = {}  # the catalog, by the name of each class
SQL_AGGREGATES: dict[str, Callable[..., Expr]] = {}  # the builder for each SQL name

Class = TypeVar("Class", bound=type[Aggregate])
Builder = TypeVar("Builder", bound=Callable[..., Expr])


def aggregate(*, sql_names: Sequence[str] = ()) -> Callable[[Class], Class]:
    """Add an aggregate to the catalog, with the names of any SQL aggregates that mean the same."""

    def register(definition: Class) -> Class:
        AGGREGATES[definition.__name__] = definition
        return sql_aggregate(*sql_names)(definition)

    return register


def sql_aggregate(*names: str) -> Callable[[Builder], Builder]:
    """Have SQL call a function that builds an aggregate. SQL's aggregates have DuckDB's meaning.

    A parameter with an annotation other than `Expr` or `Subject` takes a constant. A parameter
    `order_by` takes the call's ORDER BY. The name "count distinct" stands for `count(DISTINCT x)`.
    """

    def register(build: Builder) -> Builder:
        SQL_AGGREGATES.update(dict.fromkeys(names, build))
        return build

    return register


if not TYPE_CHECKING:

    def __getattr__(name: str) -> type[Aggregate]:
        """Find an aggregate for a stored pickle, which may name this module as its home."""
        if name not in AGGREGATES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return AGGREGATES[name]
