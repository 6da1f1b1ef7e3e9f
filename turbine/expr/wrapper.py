"""`Expr`, the public wrapper that gives a node Python's operators and a few methods."""

import datetime as dt
import decimal
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from turbine.errors import ExpressionError
from turbine.expr import windows
from turbine.expr.advice import unknown_name
from turbine.expr.methods import Methods
from turbine.expr.node import CATALOG, COLUMN, Node, column, literal, plain
from turbine.expr.printer import quote, to_python

Plain: TypeAlias = (
    bool
    | int
    | float
    | decimal.Decimal
    | str
    | bytes
    | dt.date
    | dt.time
    | dt.timedelta
    | uuid.UUID
    | None
)
Nested: TypeAlias = list[Any] | dict[Any, Any] | np.ndarray  # of literals or expressions


def _operator(function: str, *, reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def method(self: "Expr", other: Any) -> "Expr":
        args = (self.node, as_literal(other))
        return Expr(Node(function, args[::-1] if reflected else args))

    return method


def _comparison(function: str) -> Callable[["Expr", Any], "Expr"]:
    def method(self: "Expr", other: Any) -> "Expr":
        return Expr(Node(function, (self.node, as_literal(not_none(other)))))

    return method


def not_none(value: object) -> object:
    """Return an operand of a comparison, or raise an error if it is a bare None.

    `lit(None)` is allowed, as it clearly means SQL's null.
    """
    if value is None:
        raise ExpressionError(
            "a comparison with None is null in every row; use is_null(...) or is_not_null(...)"
        )
    return value


def _unsupported(advice: str) -> Callable[..., NoReturn]:
    """Return a special method that raises an error with advice on what to write instead."""

    def refuse(self: "Expr", *_: object) -> NoReturn:
        raise ExpressionError(f"{self!r} has a value per row, so Python cannot {advice}")

    return refuse


class Expr(Methods):
    """A computation over columns. Build one with `turbine.functions` and Python's operators.

    Each of those functions is also a method: `col("x").abs()` is `abs(col("x"))`.
    """

    __slots__ = ("_alias", "descending", "node")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    def __init__(self, node: Node, alias: str | None = None, descending: bool = False) -> None:
        self.node = node
        self._alias = alias
        self.descending = descending

    @property
    def name(self) -> str | None:
        """The name of the output column: the alias, or a bare column's own name."""
        if self._alias is None and self.node.function == COLUMN:
            return str(self.node.options["name"])
        return self._alias

    def alias(self, name: str) -> "Expr":
        """Return the same expression, with a name for its output column."""
        if not isinstance(name, str):
            raise ExpressionError(f"an alias is a str, not {name!r}")
        return Expr(self.node, name, self.descending)

    def asc(self) -> "Expr":
        """Return the same expression, as an ascending sort key."""
        return Expr(self.node, self._alias, descending=False)

    def desc(self) -> "Expr":
        """Return the same expression, as a descending sort key."""
        return Expr(self.node, self._alias, descending=True)

    def over(
        self,
        partition_by: "Keys | None" = None,
        order_by: "Keys | None" = None,
        *,
        rows: tuple[int | None, int | None] | None = None,
        range: tuple[Any, Any] | None = None,
        groups: tuple[int | None, int | None] | None = None,
    ) -> "Expr":
        """Compute its aggregates and window functions for each row, over that row's partition.

        `rows`, `range` or `groups` narrows that to offsets from the row, where None is unbounded.
        With just `order_by`, an aggregate takes the rows up to this one, and any that tie with it.
        """
        keys = [
            windows.OrderKey(as_subject(key), isinstance(key, Expr) and key.descending)
            for key in _listed(order_by)
        ]
        ordering = windows.WindowOrder(list(map(as_subject, _listed(partition_by))), keys)
        frame = windows.frame_of(keys, rows=rows, range=range, groups=groups)
        return Expr(windows.over(self.node, ordering, frame), self.name, self.descending)

    def _call(self, function: str, *options: object) -> "Expr":
        result: Expr = CATALOG[function].build(self, *options)
        return result

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("modulo"), _operator("modulo", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __rand__ = _operator("and_"), _operator("and_", reflected=True)
    __or__, __ror__ = _operator("or_"), _operator("or_", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", reflected=True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", reflected=True)
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")
    __eq__ = _comparison("equal")  # type: ignore[assignment]
    __ne__ = _comparison("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> "Expr":
        return self._call("negate")

    def __invert__(self) -> "Expr":
        return self._call("not_")

    def __abs__(self) -> "Expr":
        return self._call("abs")

    def __round__(self, ndigits: int = 0) -> "Expr":
        return self._call("round", ndigits)

    def __getitem__(self, key: "Expr | Plain | slice") -> "Expr":
        if not isinstance(key, slice):
            return self._call("get_item", Expr(as_literal(key)))
        return self._call("list_slice", key.start, key.stop, 1 if key.step is None else key.step)

    __bool__ = _unsupported(
        "test it. Use & for `and`, | for `or`, ~ for `not`, is_in(...) for `in`, max2(...) for "
        "`max` and when(...) for `if`, with comparisons in brackets: (a > 1) & (a < 5)"
    )
    if not TYPE_CHECKING:  # hidden, so that type checkers still report these uses as errors
        __contains__ = _unsupported("look inside it. Use contains(text, part)")
        __len__ = _unsupported("measure it. Use length(text) or list_length(list)")
        __iter__ = None  # Python would otherwise loop for ever, by indexing
        __float__ = __int__ = _unsupported(
            "make one number of it. Use cast, or sqrt, log and the like from turbine.functions"
        )

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or name in Expr.__slots__:
                raise AttributeError(name)
            methods = [each for each in dir(type(self)) if not each.startswith("_")]
            raise unknown_name("an expression", name, methods, repr(self))

    def _repr_html_(self) -> str | None:
        from turbine.notebook import plans

        return plans.expression_html(self)

    def __repr__(self) -> str:
        alias = "" if self._alias is None else f".alias({quote(self._alias)})"
        methods = alias + (".desc()" if self.descending else "")
        return to_python(self.node, atom=bool(methods)) + methods


Keys: TypeAlias = Expr | str | Sequence[Expr | str]


def _listed(keys: Keys | None) -> Sequence[object]:
    return () if keys is None else keys if isinstance(keys, list | tuple) else [keys]


def as_literal(value: object) -> Node:
    """Return the node for an operator's operand, where a string is text."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = list(value)
    if isinstance(value, list | dict):
        try:
            return _constructor_for(value)
        except RecursionError:
            raise ExpressionError("a list or dict is nested too deeply") from None
    return value.node if isinstance(value, Expr) else literal(value)


def _constructor_for(value: object) -> Node:
    """Return the node that makes a list, or a dict as a struct. Other keys than text make a map."""
    if isinstance(value, list):
        return Node("list_value", tuple(map(_constructor_for, value)))
    if not isinstance(value, dict):
        return as_literal(value)
    if not value or not all(isinstance(key, str) for key in value):
        return map_of(value)
    fields = tuple(map(_constructor_for, value.values()))
    return Node("struct_pack", fields, {"fields": tuple(map(plain, value))})


def map_of(entries: dict[Any, Any]) -> Node:
    return Node("map_from_lists", (as_literal([*entries]), as_literal([*entries.values()])))


def as_subject(value: object) -> Node:
    """Return the node for a function's main argument, where a string names a column."""
    return column(value) if isinstance(value, str) else as_literal(value)


def as_operand(value: object) -> Node:
    """Return the node for an argument where a string could be text or a column name.

    The string is taken as text, and marked so that binding can notice a column of that name.
    """
    return literal(value, bare=True) if isinstance(value, str) else as_literal(value)
