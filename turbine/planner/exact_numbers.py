"""Reading SQL's arithmetic on numbers such as 0.1 exactly, where it meets a decimal.

On its own, `quantity * 0.1` or `CASE ... THEN 0.1 ELSE 0.2 END` is an f64. As the operand of a
decimal it is bound once more, with its literals as the decimals that DuckDB takes them for.
"""

from collections.abc import Callable, Iterable

from turbine import dtypes
from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG, LITERAL, Node, WrittenNumber
from turbine.functions.decimals.operands import as_decimal_literal
from turbine.graph import postorder
from turbine.ir.values import Value


class ExactNumbers:
    """Finds the decimal forms of floats. `value_of` gives the usual value of a bound node."""

    def __init__(self, value_of: Callable[[Node], Value]) -> None:
        self._value_of = value_of
        self._inexact: set[Node] = set()  # so that a long chain of floats is not walked again

    def beside_decimals(self, call: Node, args: list[Value]) -> list[Value]:
        """Return a call's arguments, in their decimal forms if one of them is a decimal."""
        if not any(dtypes.is_decimal(arg.type) for arg in args):
            return args
        return [
            value if node.function == LITERAL else self._as_decimal(node) or value
            for node, value in zip(call.args, args, strict=True)  # the rules deal with a literal
        ]

    def _floats_among(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if dtypes.is_float(self._value_of(node).type)]

    def _as_decimal(self, root: Node) -> Value | None:
        """Return a float as a decimal, if it is a float only because of SQL's literals."""

        def parts(node: Node) -> list[Node]:
            return [] if node in self._inexact else self._floats_among(node.args)

        exact: dict[Node, Value] = {}
        for node in postorder(self._floats_among([root]), parts):
            value = None if node in self._inexact else self._rebound(node, exact)
            if value is None or not dtypes.is_decimal(value.type):
                self._inexact.add(root)
                return None
            exact[node] = value.written_as(node)
        return exact.get(root)

    def _rebound(self, node: Node, exact: dict[Node, Value]) -> Value | None:
        if isinstance(node.options.get("value"), WrittenNumber):
            return as_decimal_literal(self._value_of(node))
        if node.function not in CATALOG or exact.keys().isdisjoint(node.args):
            return None
        args = (exact.get(arg) or self._value_of(arg) for arg in node.args)
        try:
            value: Value = CATALOG[node.function].rule(*node.arguments(args, lambda _, each: each))
        except ExpressionError:  # such as a product with too many digits
            return None
        return value
