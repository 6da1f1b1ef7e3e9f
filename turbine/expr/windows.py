"""Calls of window functions, which compute a row's value from the other rows of its partition.

A call is a node whose arguments are all the expressions that it reads, so whatever walks or
rewrites an expression reaches them. A frame takes these nodes out before anything is compiled.
"""

import datetime as dt
import decimal
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from turbine.errors import ExpressionError
from turbine.expr.node import AGGREGATE, WINDOW, Node, literal, walk

Unit: TypeAlias = Literal["rows", "range", "groups"]
# One end of a frame. None is the end of the partition, and a number counts units from the current
# row. In a range, the only number is 0, and a node gives the value of the sort key at that end.
Bound: TypeAlias = int | Node | None

MAX_OFFSET = 2**62  # beyond any partition, and small enough to add to a position


class OrderKey(NamedTuple):
    node: Node
    descending: bool = False
    nulls_first: bool = False


class WindowFrame(NamedTuple):
    """The rows of its partition that a row's aggregate takes. The default is SQL's."""

    unit: Unit = "range"
    first: Bound = None
    last: Bound = 0

    @property
    def nodes(self) -> list[Node]:
        return [bound for bound in (self.first, self.last) if isinstance(bound, Node)]

    def with_nodes(self, new: Mapping[Node, Node]) -> "WindowFrame":
        first, last = (new[b] if isinstance(b, Node) else b for b in (self.first, self.last))
        return self._replace(first=first, last=last)


DEFAULT_FRAME = WindowFrame()


class WindowOrder(NamedTuple):
    """How rows are split into partitions, and sorted within each. Ties keep the input's order."""

    partition_by: Sequence[Node] = ()
    order_by: Sequence[OrderKey] = ()

    @property
    def nodes(self) -> list[Node]:
        return [*self.partition_by, *(key.node for key in self.order_by)]

    def with_nodes(self, new: Mapping[Node, Node]) -> "WindowOrder":
        order_by = [key._replace(node=new[key.node]) for key in self.order_by]
        return WindowOrder([new[node] for node in self.partition_by], order_by)


@dataclass(frozen=True, eq=False, repr=False)
class WindowCall:
    """A window function or an aggregate, with its arguments and its frame."""

    name: str
    args: Sequence[Node] = ()
    number: int | None = None  # its constant argument, such as the offset of `lag`
    skips_nulls: bool = False
    aggregate: Any = None  # if it is one, this has the arguments
    frame: WindowFrame = DEFAULT_FRAME

    @property
    def nodes(self) -> list[Node]:
        return [*(self.aggregate.nodes if self.aggregate else self.args), *self.frame.nodes]

    def with_nodes(self, new: Mapping[Node, Node]) -> "WindowCall":
        return replace(
            self,
            args=[new[arg] for arg in self.args],
            aggregate=self.aggregate and self.aggregate.with_nodes(new),
            frame=self.frame.with_nodes(new),
        )

    def describe(self, show: Callable[[Node], str]) -> str:
        """Return the call without its window, with each expression written by `show`."""
        if self.aggregate:
            return str(self.aggregate.describe(show))
        given = [*map(show, self.args), *[repr(self.number)] * (self.number is not None)]
        return f"{self.name}({', '.join(given + ['skip_nulls=True'] * self.skips_nulls)})"


def window_node(call: WindowCall, ordering: WindowOrder | None = None) -> Node:
    """Return the node for a call. It has no `ordering` until `over` gives it one."""
    args = (*call.nodes, *(ordering or WindowOrder()).nodes)
    return Node(WINDOW, args, {"call": call, "ordering": ordering})


def parts_of(node: Node) -> tuple[WindowCall, WindowOrder | None]:
    """Take a call's node apart. Its arguments may have been replaced since it was made."""
    call, ordering = node.options["call"], node.options["ordering"]
    new = dict(zip([*call.nodes, *(ordering or WindowOrder()).nodes], node.args, strict=True))
    return call.with_nodes(new), ordering and ordering.with_nodes(new)


def has_window(*nodes: Node) -> bool:
    return any(node.function == WINDOW for node in walk(nodes))


def over(root: Node, ordering: WindowOrder, frame: WindowFrame) -> Node:
    """Give a window to each aggregate in an expression, and each window function that has none."""
    new: dict[Node, Node] = {}
    for node in walk([root]):
        args = tuple(new[arg] for arg in node.args)
        new[node] = node if args == node.args else Node(node.function, args, node.options)
        if node.function == AGGREGATE:
            value = node.options["aggregate"]
            new[node] = window_node(WindowCall(value.kind, aggregate=value, frame=frame), ordering)
        elif node.function == WINDOW and node.options["ordering"] is None:
            new[node] = window_node(replace(parts_of(new[node])[0], frame=frame), ordering)
    if new[root] is root:
        raise ExpressionError(
            "over() follows an aggregate or a window function, as in Sum(x).over(...) or "
            "row_number().over(...)"
        )
    return new[root]


def range_key(order_by: Sequence[OrderKey]) -> OrderKey:
    """Return the key that the offsets of a range are added to."""
    if len(order_by) != 1:
        raise ExpressionError("a range with an offset needs exactly one key to order by")
    return order_by[0]


def frame_of(order_by: Sequence[OrderKey], **offsets: Any) -> WindowFrame:
    """Return the frame for the arguments `rows`, `range` and `groups` of `over`."""
    given: list[Any] = [(unit, pair) for unit, pair in offsets.items() if pair is not None]
    if not given:
        return DEFAULT_FRAME
    if len(given) > 1:
        raise ExpressionError("over() takes only one of rows, range and groups")
    ((unit, pair),) = given
    kinds = (numbers.Real, decimal.Decimal, dt.timedelta) if unit == "range" else numbers.Integral
    if not (isinstance(pair, tuple | list) and len(pair) == 2) or not all(
        each is None or (isinstance(each, kinds) and not isinstance(each, bool) and each == each)
        for each in pair
    ):
        what = "a number or a timedelta" if unit == "range" else "a whole number"
        raise ExpressionError(f"{unit} is (first, last), each None or {what}, and not {pair!r}")
    if None not in pair and _magnitude(pair[0]) > _magnitude(pair[1]):
        raise ExpressionError(
            f"{unit}={tuple(pair)!r} starts after it ends; an offset before the row is negative"
        )
    return WindowFrame(unit, *(_bound(unit, offset, order_by) for offset in pair))


def _magnitude(offset: Any) -> Any:
    return offset.total_seconds() if isinstance(offset, dt.timedelta) else offset


def _bound(unit: Unit, offset: Any, order_by: Sequence[OrderKey]) -> Bound:
    if offset is None:
        return None
    if unit != "range" or not offset:
        return max(-MAX_OFFSET, min(int(_magnitude(offset)), MAX_OFFSET))
    key = range_key(order_by)
    is_less = (_magnitude(offset) < 0) != key.descending
    return Node("subtract" if is_less else "add", (key.node, literal(abs(offset))))


def window_text(node: Node, args: Sequence[str]) -> str:
    """Return a call's node as Python code, given the text of its arguments."""
    call, ordering = parts_of(node)
    show = dict(zip(node.args, args, strict=True)).__getitem__
    if ordering is None:
        return call.describe(show)
    order_by = [show(key.node) + ".desc()" * key.descending for key in ordering.order_by]
    keys = {"partition_by": list(map(show, ordering.partition_by)), "order_by": order_by}
    options = [f"{name}=[{', '.join(texts)}]" for name, texts in keys.items() if texts]
    if (frame := call.frame) != DEFAULT_FRAME:
        first, last = (show(b) if isinstance(b, Node) else b for b in (frame.first, frame.last))
        options.append(f"{frame.unit}=({first}, {last})")
    return f"{call.describe(show)}.over({', '.join(options)})"
