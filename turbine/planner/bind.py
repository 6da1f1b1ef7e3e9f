"""Binding: giving every node a typed value, by its function's rule."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from turbine import collector, dtypes
from turbine.dtypes import BINARY, BOOL, STR, DType
from turbine.errors import ExpressionError
from turbine.expr.lambdas import open_nodes
from turbine.expr.node import CALL, CATALOG, COLUMN, LAMBDA, LITERAL, LOOKUP, PARAMETER, Node, walk
from turbine.expr.printer import to_python
from turbine.functions.nested import itemwise
from turbine.functions.times import now
from turbine.functions.types.casts import cast_literal
from turbine.functions.types.conversion import literal_value
from turbine.functions.types.decoding import load
from turbine.functions.types.promotion import boolean
from turbine.ir import bodies, ops
from turbine.ir.ops import TRUE, Op
from turbine.ir.values import Failure, Value, all_of
from turbine.planner.callouts import UdfCalls
from turbine.planner.columns import Reference
from turbine.planner.exact_numbers import ExactNumbers
from turbine.planner.fingerprints import fingerprints_of
from turbine.planner.plan import Plan

# A UDF call that is used under more conditions than this runs on every row that the filter keeps.
_MAX_NEEDS = 32

Need = tuple[Op, ...]  # a row needs a value if it is in all of these masks
_ALWAYS = Value(BOOL, TRUE)


class Binding:
    """Expressions and a filter, bound to the types of their columns.

    Each root comes with the condition under which it is needed, if it has one besides the filter.
    `outputs` has the expressions of each column of the result, so that an error can name one.
    """

    plan: Plan
    failure: Failure  # the failures of the rows whose results are needed

    def __init__(
        self,
        roots: Iterable[tuple[Node, Node | None]],
        where: Node | None,
        fields: Mapping[Reference, pa.Field],
        outputs: Mapping[str, Sequence[Node]],
        *,
        uses_fallback: bool,
    ) -> None:
        self._columns = {name: ops.column(field.name, field.type) for name, field in fields.items()}
        self.columns = list(self._columns.values())
        self.schema = pa.schema({field.name: field for field in fields.values()}.values())
        self.where, self.nodes_by_output = where, outputs
        try:
            self._bind(roots := list(roots), UdfCalls(uses_fallback=uses_fallback))
        except ExpressionError as error:
            raise with_output_name(error, outputs) from None
        if self.calls.is_speculative and self.calls.columns:  # Python must not be called twice
            self._bind(roots, UdfCalls(uses_fallback=True))

    def _bind(self, roots: list[tuple[Node, Node | None]], calls: UdfCalls) -> None:
        self.calls = calls
        nodes = walk(filter(None, [self.where, *itertools.chain(*roots)]))
        calls.reads_clock = now.is_read_by(nodes)
        self.per_item = open_nodes(nodes)
        _check_parameters(self.per_item, [self.where, *itertools.chain(*roots)])
        binder = Binder(nodes, self._columns, calls)
        self.keep = _as_mask(self.where, binder.bind)
        binder.kept = _restricted((), self.keep)
        for root, condition in roots:
            binder.bind(root, _as_mask(condition, binder.bind))
        self.values = binder.values()

    def condition(self, where: Node | None) -> Value:
        """Return a bound condition as a mask. With no condition, the mask has every row."""
        return _as_mask(where, self.values.__getitem__)

    def describe_functions(self) -> Iterator[tuple[str, str | None]]:
        """Yield the name of each UDF, and the reason why it runs in Python if it does."""
        return ((node.options["function"].name, why) for node, why in self.calls.obstacles.items())

    def describe_outputs(self, label: Callable[[Node], str]) -> Iterator[str]:
        """Yield the last lines of the plan, as `explain` shows it."""
        raise NotImplementedError

    def results(self, label: Callable[[Node], str]) -> Iterator[tuple[str, str, list[Node]]]:
        """Yield each column of the result: its name, its description and its expressions."""
        raise NotImplementedError

    def output_name(self, array: Op) -> str | None:
        """Return the name of the output column that an array becomes, if there is one."""
        return None


def _check_parameters(per_item: Collection[Node], roots: Sequence[Node | None]) -> None:
    """Raise if a lambda's parameter is used where there are no items to stand for it."""
    for node in per_item:
        if node in roots:
            raise _naming(node, ExpressionError("a lambda's parameter is used outside the lambda"))
        if node.function == CALL:
            problem = (
                f"{node.options['function'].name} cannot take a lambda's parameter; give it the "
                "whole list, or write its work as an expression"
            )
            raise _naming(node, ExpressionError(problem))


def output_line(
    outputs: Mapping[str, Sequence[Node]], is_at_fault: Callable[[Sequence[Node]], bool]
) -> str:
    """Return the line for an error that names the first output at fault, if there are several."""
    names = (name for name, nodes in outputs.items() if is_at_fault(nodes))
    name = next(names, None) if len(outputs) > 1 else None
    return "" if name is None else f"\n  for the output {name!r}"


def with_output_name(
    error: ExpressionError, outputs: Mapping[str, Sequence[Node]]
) -> ExpressionError:
    """Return an error that also names the first output that has the node at fault."""
    return type(error)(f"{error}{output_line(outputs, lambda nodes: error.node in walk(nodes))}")


def _as_mask(condition: Node | None, value_of: Callable[[Node], Value]) -> Value:
    """Return a filter's condition as a mask, in which null has become false."""
    if condition is None:
        return _ALWAYS
    value = value_of(condition)
    try:
        test = boolean(value)
    except ExpressionError as error:
        raise ExpressionError(f"where: {error}") from None
    return Value(BOOL, test.valid & test.data, failure=test.failure)


def _restricted(need: Need, mask: Value) -> Need:
    """Add a condition to those under which a value is needed."""
    rows = mask.data & ~mask.failure.rows
    return need if rows is TRUE else (*need, rows)


class Binder:
    """Gives each node its value.

    Built-in functions run on every row, but a UDF runs only on the rows that need its value. So a
    node with a UDF beneath it is bound from the top down, and again when more rows come to need it.
    """

    def __init__(self, nodes: list[Node], columns: Mapping[Reference, Op], calls: UdfCalls) -> None:
        self.kept: Need = ()  # the rows that the filter keeps
        self._nodes, self._columns, self._calls = nodes, columns, calls
        self._values: dict[Node, Value] = {}
        self._has_lambdas = any(node.function == LAMBDA for node in nodes)
        self._load = functools.cache(_load_column)
        self._needs: dict[Node, list[set[Op]]] = {}  # the rows that a node is bound for
        self._canonical: dict[Node, Node] = {}  # the first of the nodes that are written alike
        self._exact_numbers = ExactNumbers(self._value)
        with collector.paused():
            for node in nodes:
                if node.function == CALL or not self._needs.keys().isdisjoint(node.args):
                    self._needs[node] = []
                else:
                    self._evaluate(node, [self._values[arg] for arg in node.args], ())
        fingerprints, first = fingerprints_of(nodes if self._needs else ()), dict[str, Node]()
        self._canonical = {node: first.setdefault(fingerprints[node], node) for node in self._needs}

    def _value(self, node: Node) -> Value:
        return self._values[self._canonical.get(node, node)]

    def values(self) -> dict[Node, Value]:
        """Return the value of every node, with arguments before the nodes that use them."""
        return {node: self._value(node) for node in self._nodes}

    def bind(self, root: Node, condition: Value = _ALWAYS) -> Value:
        """Return a node's value, for the kept rows in which a condition holds."""
        # This uses a stack, as a tree may be too deep for recursion.
        visits = [self._visit(root, _restricted(self.kept, condition))]
        while visits:
            if inner := next(visits[-1], None):
                visits.append(self._visit(*inner))
            else:
                visits.pop()
        return self._value(root)

    def _visit(self, node: Node, need: Need) -> Iterator[tuple[Node, Need]]:
        """Bind a node for the rows in `need`. Yields each argument that has to be bound first."""
        node = self._canonical.get(node, node)
        if node not in self._needs or any(met.issubset(need) for met in self._needs[node]):
            return
        if len(self._needs[node]) >= _MAX_NEEDS:
            need = self.kept
            for call in (each for each in walk([node]) if each.function == CALL):
                if not (function := call.options["function"]).deterministic:
                    raise ExpressionError(
                        f"{function.name} is not deterministic, and one call of it is used under "
                        f"more than {_MAX_NEEDS} conditions; compute it in a program of its own"
                    )
        self._needs[node].append(set(need))
        earlier: list[Value] = []
        guards = (
            CATALOG[node.function].guards(earlier)
            if node.function in CATALOG
            else itertools.repeat(None)
        )
        for arg in node.args:
            try:
                guard = next(guards)
            except ExpressionError as error:
                raise _naming(node, error) from None
            # A UDF runs on rows, so a condition on a lambda's items cannot spare it any.
            if guard is None or (self._has_lambdas and bodies.reads_parameter(guard)):
                guard = TRUE
            yield arg, need if guard is TRUE else (*need, guard)
            earlier.append(self._value(arg))
        self._evaluate(node, list(map(self._value, node.args)), need)

    def _evaluate(self, node: Node, args: list[Value], need: Need) -> None:
        if not (node.function in CATALOG and CATALOG[node.function].sees_categories):
            args = [replace(arg, categories=None) if arg.categories else arg for arg in args]
        try:
            if node.function == COLUMN:
                value = self._load(self._columns[Reference(**node.options)])
            elif node.function == LITERAL:
                value, dtype = literal_value(node.options["value"]), node.options["dtype"]
                value = value if dtype is None else cast_literal(value.written_as(node), dtype)
            elif node.function == PARAMETER:
                value = itemwise.parameter(args[0], **node.options)
            elif node.function == LAMBDA:
                (value,) = args
            elif node.function == LOOKUP:
                table, method, name = node.options.values()
                value = table.bind(args, method, name)
            elif node.function == CALL:
                value = self._calls.bind(node, args, all_of(need))
            else:
                args = self._exact_numbers.beside_decimals(node, args)
                value = CATALOG[node.function].rule(*node.arguments(args, lambda _, option: option))
        except ExpressionError as error:
            raise _naming(node, error) from None
        self._values[node] = value.written_as(node)


def _load_column(column: Op) -> Value:
    value = load(column)
    if dtypes.is_ordered(column.type) and _can_be_looked_up(value.type):
        return replace(value, categories=column)
    return value


def _can_be_looked_up(dtype: DType) -> bool:
    """Return whether values of a type can be looked up among ordered categories."""
    return (dtypes.is_native(dtype) and not dtypes.is_decimal(dtype)) or dtype in (STR, BINARY)


def _naming(node: Node, error: ExpressionError) -> ExpressionError:
    """Return an error with the expression of the node at fault added to its message."""
    named = type(error)(f"{error}\n  in {to_python(node, longest=300)}")
    named.node = node
    return named
