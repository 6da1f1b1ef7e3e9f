"""Takes the calls of window functions out of expressions, and into steps of their own."""

from collections.abc import Callable, Iterator, Sequence

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, LITERAL, WINDOW, Node, column, replace_nodes, walk
from turbine.expr.printer import to_python
from turbine.expr.windows import WindowCall, WindowOrder, has_window, parts_of
from turbine.operators.pieces import spare_names
from turbine.planner.fingerprints import fingerprints_of
from turbine.relational.checks import checked
from turbine.relational.normalising import columns_named
from turbine.relational.plan import Filter, Group, Project, Relation, Window


def add_windows(
    rows: Relation, roots: Sequence[Node], names: Iterator[str]
) -> tuple[Relation, dict[Node, Node]]:
    """Add a column for each call in some expressions, and map those to ones that read the columns.

    Calls with the same ordering share a step. A call comes after those in its own arguments.
    """
    new = {root: root for root in roots}
    while found := _innermost_calls(list(new.values())):
        digests = fingerprints_of(walk(found))
        steps: dict[object, tuple[WindowOrder, dict[str, WindowCall]]] = {}
        columns = {}
        for node in found:
            call, ordering = parts_of(node)
            if ordering is None:
                text = to_python(node, longest=300)
                raise ExpressionError(f"{text} needs a window, as in {text}.over(order_by=...)")
            partitions = frozenset(digests[key] for key in ordering.partition_by)
            order = tuple((digests[key.node], *key[1:]) for key in ordering.order_by)
            _, calls = steps.setdefault((partitions, order), (ordering, {}))
            name = next(names)
            calls[name], columns[node] = call, column(name)
        for ordering, calls in steps.values():
            rows = checked(Window((rows,), ordering, calls))
        replaced = replace_nodes(new.values(), columns.get)
        new = {root: replaced[node] for root, node in new.items()}
    return rows, new


def _innermost_calls(roots: list[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.function == WINDOW and not has_window(*node.args)]


def with_windows(step: Relation, find_names: Callable[[], list[str]]) -> Relation:
    """Return a checked step, after any that compute its window functions.

    `find_names` gives all the columns of its input.
    """
    if not has_window(*step.nodes):
        return checked(step)
    if isinstance(step, Filter) and has_window(*step.conditions[1:]):
        rows = step.input
        for condition in step.conditions:  # each sees only the rows that passed the earlier
            rows = with_windows(Filter((rows,), [condition]), find_names)
        return rows
    is_replaced = isinstance(step, Group) or not getattr(step, "keeps_others", True)
    taken = {*step.input.names.known, *step.names.known}
    rows, new = add_windows(step.input, step.nodes, spare_names(taken, "$window:"))
    result = checked(step.with_nodes(new).with_inputs(rows))
    if is_replaced:
        return result
    return Project((result,), columns_named(dict.fromkeys([*find_names(), *step.names.known])))


def arguments_of(call: WindowCall) -> dict[Node, Node]:
    """Map the expressions of a call that have to become columns to what those must hold.

    An aggregate keeps its literals, and a row that its filter skips cannot fail in an argument.
    """
    if not (value := call.aggregate):
        return {node: node for node in call.nodes}
    needed = {node: node for node in call.nodes if node.function != LITERAL}
    for arg in value.args if value.where else ():
        if arg.function not in (COLUMN, LITERAL) and arg not in call.frame.nodes:
            needed[arg] = fn.when(Expr(value.where)).then(Expr(arg)).node
    return needed
