"""Turns the arguments of a frame's methods into the parts of a plan's steps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from turbine.aggregates import Aggregate
from turbine.aggregates.definitions import Formula, as_aggregate
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.catalog import bind_arguments
from turbine.expr.node import COLUMN, Node
from turbine.expr.wrapper import Plain
from turbine.relational.plan import (
    LateralJoin,
    Relation,
)
from turbine.runtime.program import as_expr, named
from turbine.udfs.tables.built_in import BuiltIn
from turbine.udfs.tables.call import TableFunctionCall

Column = Expr | str
Keys = Column | Sequence[Column]

_ON_NAMES, BY_NAMES = "on, or both left_on and right_on", "by, or both by_left and by_right"


def join_keys(
    on: Keys | None, left_on: Keys | None, right_on: Keys | None, names: str = _ON_NAMES
) -> tuple[Keys, Keys]:
    """Return the keys of a join's two sides."""
    if (left_on is None) != (right_on is None) or not (on is None or left_on is None):
        raise ExpressionError(f"give a join either {names}")
    if left_on is not None and right_on is not None:
        return left_on, right_on
    return ((), ()) if on is None else (on, on)


def named_aggregate(given: object) -> Aggregate:
    """Return an argument of `agg` as an aggregate, with a default name if it has none."""
    if (value := as_aggregate(given)) is None:
        raise ExpressionError(f"agg() takes aggregates such as Sum(x), not {given!r}")
    if value.name:
        return value
    if isinstance(value, Formula):
        raise ExpressionError(f"{value!r} needs a name, as in agg(name=...)")
    columns = (arg.options["name"] for arg in value.args[:1] if arg.function == COLUMN)
    return value.alias("_".join([value.kind.lower(), *columns]))


def flatten(items: Iterable[Any]) -> list[Any]:
    return [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]


def by_name(exprs: Iterable[Column], keywords: Mapping[str, Expr | Plain]) -> dict[str, Node]:
    """Return the nodes of positional and keyword expressions, by their output names."""
    aliased = [*flatten(exprs), *(as_expr(expr).alias(name) for name, expr in keywords.items())]
    return {name: expr.node for name, expr in named(aliased).items()}


def lateral_join(inputs: tuple[Relation], call: TableFunctionCall, **options: bool) -> LateralJoin:
    """Return the step for a call of a table function. `options` are its further fields."""
    if not isinstance(call, TableFunctionCall):
        raise ExpressionError(
            f'expected a call of a table function, as in f("column"), not {call!r}'
        )
    function, named = (
        call.function,
        {name: as_expr(arg) for name, arg in call.named_arguments.items()},
    )
    args = list(map(as_expr, call.arguments))
    bind_arguments(function.name, function.signature, *args, **named)
    if isinstance(function, BuiltIn):
        args, named = function.inputs(*args, **named), {}
    return LateralJoin(
        inputs,
        function,
        [arg.node for arg in (*args, *named.values())],
        [*[None] * len(args), *named],
        call.columns,
        partition_by=None
        if call.partition_by is None
        else [as_expr(key).node for key in call.partition_by],
        order_by=[(key.node, key.descending) for key in map(as_expr, call.order_by)],
        **options,
    )
