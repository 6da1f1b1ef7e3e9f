"""`Node`, which expression trees are made of, and `Function`, an entry of the catalog."""

import datetime as dt
import decimal
import inspect
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from turbine import forking
from turbine.errors import ExpressionError
from turbine.graph import postorder

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Function:
    """A function's entry in the catalog. Docs, SQL, printing and binding all derive from it."""

    name: str
    build: Callable[..., Any]  # the public function, with its signature and docstring
    rule: Callable[..., Any]  # computes the result; it takes typed values for the expressions
    parameters: tuple[inspect.Parameter, ...]
    symbol: str | None = None  # its Python operator
    sql_names: tuple[str, ...] = ()  # other names that SQL knows it by, in lower case
    is_adjustment: bool = False  # whether it returns its first argument, except in edge cases
    # Gives the nodes that an earlier release built for a call, which identify it in stored state.
    stored_as: Callable[["Node"], "Node | None"] | None = None
    sees_categories: bool = False  # whether it gets ordered categories, not just their values
    # For a function such as `when` that does not need every argument in every row. It yields, for
    # each argument in turn, the mask of rows that need it, or None for all rows. It is passed a
    # list that is filled with the values of the earlier arguments as it goes.
    guards: Callable[[list[Any]], Iterator[Any]] = lambda earlier: itertools.repeat(None)


CATALOG: dict[str, Function] = {}

COLUMN = "col"
LITERAL = "lit"
AGGREGATE = "aggregate"  # stands for the result of the aggregate that is its one option
WINDOW = "window"  # see `expr.windows`
CALL = "call"  # calls a user's function; the function and the argument keywords are its options
LOOKUP = "lookup"  # probes a table; its options are that table, the method and a column's name
LAMBDA, PARAMETER = "lambda", "parameter"  # see `expr.lambdas`

NOT_PER_ROW = (
    "an aggregate is not an expression; compute it with turbine.Aggregator or a frame's agg(), "
    "and then use the result"
)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A column, a literal or a call. Nodes compare by identity, so 1, 1.0 and True never mix."""

    function: str
    args: tuple["Node", ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # the constant arguments, by name

    def arguments(
        self, args: Iterable[T], option: Callable[[inspect.Parameter, Any], T]
    ) -> list[T]:
        """Interleave `args` and the options, in the order of the function's parameters.

        `args` has one item for each expression argument, and `option` converts each option.
        """
        rest, merged = iter(args), []
        parameters = CATALOG[self.function].parameters
        others = len(parameters) - len(self.options) - 1  # the expressions that are not in `*args`
        for parameter in parameters:
            if parameter.kind is parameter.VAR_KEYWORD:  # its option has the keywords
                merged += [option(parameter, self.options[parameter.name]), *rest]
            elif parameter.name in self.options:
                merged.append(option(parameter, self.options[parameter.name]))
            elif parameter.kind is parameter.VAR_POSITIONAL:
                merged.extend(itertools.islice(rest, len(self.args) - others))
            else:
                merged.append(next(rest))
        return merged

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle would recurse through a deep tree.
        nodes = walk([self])
        index = {node: position for position, node in enumerate(nodes)}
        return _rebuild, ([(n.function, [index[a] for a in n.args], n.options) for n in nodes],)


def _rebuild(rows: list[tuple[str, list[int], dict[str, Any]]]) -> Node:
    # A process that has only unpickled an expression has not declared any functions yet.
    forking.import_module("turbine.functions")
    if any(function.startswith("sql_") for function, _, _ in rows):
        forking.import_module("turbine.sql.typed")
        forking.import_module("turbine.sql.typed_nested")
    nodes: list[Node] = []
    for function, args, options in rows:
        nodes.append(Node(function, tuple(nodes[position] for position in args), options))
    return nodes[-1]


def walk(roots: Iterable[Node]) -> list[Node]:
    """Return each node under the roots once, with arguments before the calls that use them."""
    return postorder(roots, lambda node: node.args)


def column(name: str, *, any_case: bool = False) -> Node:
    """Return a column node. `any_case` is for SQL, whose names ignore letter case."""
    return Node(COLUMN, options={"name": name, "any_case": any_case})


def literal(value: object, dtype: pa.DataType | None = None, *, bare: bool = False) -> Node:
    """Return a literal node. `bare` marks a string that may have been meant as a column name."""
    return Node(LITERAL, options={"value": plain(value), "dtype": dtype, "bare": bare})


class WrittenNumber(float):
    """A float that keeps the digits it was written with, for where it meets a decimal.

    If it `is_decimal`, as Python's `Decimal` is, it acts as a float only beside other floats. SQL's
    `0.1` acts as one unless it is beside a decimal. Stored state knows both as just the float.
    """

    __slots__ = ("digits", "is_decimal")
    digits: decimal.Decimal
    is_decimal: bool

    def __new__(cls, digits: decimal.Decimal, is_decimal: bool) -> "WrittenNumber":
        number = super().__new__(cls, digits)
        number.digits, number.is_decimal = digits, is_decimal
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return WrittenNumber, (self.digits, self.is_decimal)


def plain(value: object) -> Any:
    """Convert a value to one of the few Python types that a literal can hold."""
    if isinstance(value, np.datetime64):
        return _numpy_time(value)
    if isinstance(value, np.timedelta64):
        return _numpy_duration(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dt.date) and value != value:  # pandas' NaT
        return None
    if isinstance(value, dt.time) and value.tzinfo is not None:
        raise ExpressionError(f"a time of day cannot have a time zone, and {value} has one")
    if value is None or isinstance(value, bool | dt.date | dt.time | dt.timedelta | pa.Scalar):
        return value
    if isinstance(value, uuid.UUID):
        return value
    if isinstance(value, str):
        try:
            return str.encode(value).decode()  # also drops a subclass, such as an enum
        except UnicodeEncodeError:
            raise ExpressionError(f"{value!r} is not valid Unicode text") from None
    if isinstance(value, decimal.Decimal) and value.is_finite():
        return WrittenNumber(value, is_decimal=True)
    if isinstance(value, float | decimal.Decimal):
        return value if type(value) is WrittenNumber else float(value)
    if isinstance(value, int):
        if value.bit_length() > 1024:
            raise ExpressionError(f"an integer of {value.bit_length():,} bits fits no type")
        return int(value)
    if isinstance(value, bytes):
        return bytes(value)
    if hasattr(value, "why_not_an_expression"):
        raise ExpressionError(value.why_not_an_expression)
    if inspect.isroutine(value):
        raise ExpressionError(
            "a function is not an expression; build one from col(...), or call "
            "turbine.udf(function) on some columns"
        )
    raise ExpressionError(
        f"a {type(value).__name__} is not an expression or a literal; "
        "a literal is a number, bool, str, bytes, date, datetime, time, timedelta or None, "
        "or a list or dict of those"
    )


def _numpy_time(value: np.datetime64) -> Any:
    """Convert a `datetime64` to a date, or to a timestamp in the finest unit that holds it.

    NumPy overflows silently when a unit is too fine, so each unit is checked by a round trip.
    """
    if np.datetime_data(value.dtype)[0] in "YMWD":
        return value.astype("M8[D]").item()
    for unit in ("ns", "us", "ms", "s"):
        time = value.astype(f"M8[{unit}]")
        if np.isnat(value) or time.astype(value.dtype) == value:
            return pa.scalar(time)
    raise ExpressionError(f"no timestamp holds {value}")


def _numpy_duration(value: np.timedelta64) -> Any:
    """Convert a `timedelta64` to a timedelta, or to nanoseconds if it has digits that fine."""
    if np.isnat(value):
        return None
    if np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
        for unit in ("us", "ns"):
            if (duration := value.astype(f"m8[{unit}]")).astype(value.dtype) == value:
                return duration.item() if unit == "us" else pa.scalar(duration)
    raise ExpressionError(f"no duration holds {value!r}; for months and years, use add_months()")


def replace_nodes(
    roots: Iterable[Node], replace: Callable[[Node], Node | None]
) -> dict[Node, Node]:
    """Rebuild the trees with some nodes replaced, and return a map of old nodes to new ones.

    `replace` returns a node's replacement, or None to keep the node.
    """
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = tuple(new[arg] for arg in node.args)
        rebuilt = node if args == node.args else Node(node.function, args, node.options)
        new[node] = replace(node) or rebuilt
    return new
