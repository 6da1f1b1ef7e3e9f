"""The one node type of expression trees, and the record of a function."""

import datetime as dt
import decimal
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from turbine.errors import ExpressionError
from turbine.graph import postorder

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Function:
    """All that Turbine knows of a function. Docs, SQL, printing and binding derive from it."""

    name: str
    build: Callable[..., Any]  # the public function, with its signature and docstring
    rule: Callable[..., Any]  # the same parameters, with typed values for the expressions
    parameters: tuple[inspect.Parameter, ...]
    symbol: str | None = None  # its Python operator
    is_adjustment: bool = False  # it gives its first argument, except in edge cases
    sees_categories: bool = False  # otherwise its arguments come as plain values
    # For each argument in turn, the mask of rows that need it, if not all do. It is given a list,
    # which by then holds the values of the arguments before that one.
    guards: Callable[[list[Any]], Iterator[Any]] = lambda earlier: itertools.repeat(None)


CATALOG: dict[str, Function] = {}

COLUMN = "col"
LITERAL = "lit"
CALL = "call"  # of a user's function, which is an option, as are the keywords of the arguments


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A column, a literal or a call. Nodes compare by identity, so 1, 1.0 and True never mix."""

    function: str
    args: tuple["Node", ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # the arguments that are no expressions

    def arguments(
        self, args: Iterable[T], option: Callable[[inspect.Parameter, Any], T]
    ) -> list[T]:
        """Stand-ins for the expressions, merged with the options in the order of the signature."""
        rest, merged = iter(args), []
        for parameter in CATALOG[self.function].parameters:
            if parameter.name in self.options:
                merged.append(option(parameter, self.options[parameter.name]))
            elif parameter.kind is parameter.VAR_POSITIONAL:
                merged.extend(rest)
            else:
                merged.append(next(rest))
        return merged

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle would recurse through a deep tree.
        nodes = walk([self])
        index = {node: position for position, node in enumerate(nodes)}
        return _rebuild, ([(n.function, [index[a] for a in n.args], n.options) for n in nodes],)


def _rebuild(rows: list[tuple[str, list[int], dict[str, Any]]]) -> Node:
    nodes: list[Node] = []
    for function, args, options in rows:
        nodes.append(Node(function, tuple(nodes[position] for position in args), options))
    return nodes[-1]


def walk(roots: Iterable[Node]) -> list[Node]:
    """Each node under the roots once, arguments first."""
    return postorder(roots, lambda node: node.args)


def column(name: str, *, any_case: bool = False) -> Node:
    """`any_case` is for SQL, whose names match without regard to letter case."""
    return Node(COLUMN, options={"name": name, "any_case": any_case})


def literal(value: object, dtype: pa.DataType | None = None, *, bare: bool = False) -> Node:
    """`bare` marks a string that its author may have meant as a column name."""
    return Node(LITERAL, options={"value": plain(value), "dtype": dtype, "bare": bare})


def plain(value: object) -> Any:
    """A value in one of the few forms that a literal takes."""
    if isinstance(value, np.datetime64):
        return _numpy_time(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dt.date) and value != value:  # pandas' NaT
        return None
    if value is None or isinstance(value, bool | dt.date | pa.Scalar):
        return value
    if isinstance(value, str):
        try:
            return str.encode(value).decode()  # also drops a subclass, such as an enum
        except UnicodeEncodeError:
            raise ExpressionError(f"{value!r} is not valid Unicode text") from None
    if isinstance(value, float | decimal.Decimal):
        return float(value)
    if isinstance(value, int):
        if value.bit_length() > 1024:
            raise ExpressionError(f"an integer of {value.bit_length():,} bits fits no type")
        return int(value)
    if isinstance(value, bytes):
        return bytes(value)
    if hasattr(value, "why_not_an_expression"):
        raise ExpressionError(value.why_not_an_expression)
    if isinstance(value, dt.timedelta):
        raise ExpressionError("a timedelta is no literal; add milliseconds with date_add(time, ms)")
    if inspect.isroutine(value):
        raise ExpressionError(
            "a function is not an expression; build one from col(...), or call "
            "turbine.udf(function) on some columns"
        )
    raise ExpressionError(
        f"a {type(value).__name__} is not an expression or a literal; "
        "a literal is a number, bool, str, bytes, date, datetime or None"
    )


def _numpy_time(value: np.datetime64) -> Any:
    """In the finest unit that holds it. NumPy wraps round where a unit does not."""
    if np.datetime_data(value.dtype)[0] in "YMWD":
        return value.astype("M8[D]").item()
    for unit in ("ns", "us", "ms", "s"):
        time = value.astype(f"M8[{unit}]")
        if np.isnat(value) or time.astype(value.dtype) == value:
            return pa.scalar(time)
    raise ExpressionError(f"no timestamp holds {value}")


def replaced(roots: Iterable[Node], replace: Callable[[Node], Node | None]) -> dict[Node, Node]:
    """Each node under the roots, once those that `replace` answers for are swapped."""
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = tuple(new[arg] for arg in node.args)
        rebuilt = node if args == node.args else Node(node.function, args, node.options)
        new[node] = replace(node) or rebuilt
    return new
