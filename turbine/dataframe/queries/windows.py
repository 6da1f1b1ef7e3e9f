"""Translates OVER, and the windows that a WINDOW clause names."""

import inspect
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from sqlglot import exp

from turbine.aggregates import Aggregate
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.catalog import bind_arguments
from turbine.expr.node import Node
from turbine.expr.windows import (
    MAX_OFFSET,
    Bound,
    OrderKey,
    WindowFrame,
    WindowOrder,
    has_window,
    over,
    range_key,
)
from turbine.functions import windows
from turbine.sql import expressions, syntax
from turbine.sql.constants import expression
from turbine.sql.intervals import Interval
from turbine.sql.syntax import require_only

UserAggregates: TypeAlias = Callable[[exp.Anonymous], Aggregate | None]

_PARTS = ("partition_by", "order", "spec")
_NULL_TREATMENTS = (exp.IgnoreNulls, exp.RespectNulls)
_FUNCTIONS = {name: getattr(windows, name) for name in windows.__all__} | {
    "rank_dense": windows.dense_rank
}
# With OVER, DuckDB takes these as window functions, unless they have a clause of an aggregate's.
_ALSO_AGGREGATES = {"first": windows.first_value, "last": windows.last_value}


def inline_named_windows(select: exp.Expression) -> None:
    """Copy the parts of each named window to the calls that use it."""
    named: dict[str, exp.Expression] = {}
    for definition in select.args.get("windows") or ():
        if definition.name.casefold() in named:
            raise ExpressionError(f"WINDOW defines {definition.name!r} twice")
        _inherit(definition, named)
        named[definition.name.casefold()] = definition
    for call in list(select.find_all(exp.Window)):
        if call.args.get("over") and call.parent_select is select:
            _inherit(call, named)


def _inherit(window: exp.Expression, named: dict[str, exp.Expression]) -> None:
    if not (name := window.alias):
        return
    if (base := named.get(name.casefold())) is None:
        raise ExpressionError(f"no window is named {name!r}; define it with WINDOW {name} AS (...)")
    for part in _PARTS:
        if inherited := base.args.get(part):
            if window.args.get(part):
                raise ExpressionError(f"a window cannot replace a clause that {name!r} has")
            is_list = isinstance(inherited, list)
            window.set(part, [each.copy() for each in inherited] if is_list else inherited.copy())
    window.set("alias", None)


def is_called_over(node: exp.Expression) -> bool:
    """Return whether a node is the call that an OVER follows, or one of that call's modifiers."""
    while node.arg_key == "this" and isinstance(
        node.parent, (exp.Filter, exp.WithinGroup, *_NULL_TREATMENTS)
    ):
        node = node.parent
    return node.arg_key == "this" and isinstance(node.parent, exp.Window)


def refuse_bare(call: exp.Anonymous) -> None:
    """Raise if a window function is called with no window."""
    if call.name.lower() in _FUNCTIONS and not is_called_over(call):
        raise ExpressionError(f"{syntax.text_of(call)} needs OVER (...)")


def translate(node: exp.Expression, user_aggregate: UserAggregates) -> Expr:
    """Translate a call with OVER, whose names have been resolved."""
    require_only(node, ("this", "over", *_PARTS))
    order = node.args.get("order")
    ordering = WindowOrder(
        [_expr(key).node for key in node.args.get("partition_by") or ()],
        list(map(_sort_key, require_only(order, ["expressions"]).expressions if order else ())),
    )
    value, read = _call(node.this, user_aggregate)
    if has_window(*ordering.nodes, *read):
        raise ExpressionError(f"window functions cannot be nested: {syntax.text_of(node)}")
    return Expr(over(value.node, ordering, _frame(node.args.get("spec"), ordering)))


def _expr(node: exp.Expression) -> Expr:
    return expression(expressions.translate(node))


def _sort_key(ordered: exp.Expression) -> OrderKey:
    given = require_only(ordered, ("this", "desc", "nulls_first")).args
    return OrderKey(
        _expr(ordered.this).node, bool(given.get("desc")), bool(given.get("nulls_first"))
    )


def _call(node: Any, user_aggregate: UserAggregates) -> tuple[Expr, list[Node]]:
    """Translate what comes before OVER, and also return the expressions that it reads."""
    call = node.this if isinstance(node, _NULL_TREATMENTS) else node
    name = call.name.lower() if isinstance(call, exp.Anonymous) else ""
    args = call.expressions if name else []
    has_clause = any(isinstance(arg, exp.Order | exp.Distinct) for arg in args)
    build = _FUNCTIONS.get(name) or (None if has_clause else _ALSO_AGGREGATES.get(name))
    if build is None:
        if (value := expressions.aggregate(node, user_aggregate)) is None:
            raise ExpressionError(
                "OVER follows an aggregate, which may have FILTER, or a window function, which "
                f"may have IGNORE NULLS, and not {syntax.text_of(node)}"
            )
        return value, value.nodes
    if has_clause:
        raise ExpressionError(f"ORDER BY and DISTINCT are not supported inside {name}()")
    skips_nulls = any(isinstance(each, exp.IgnoreNulls) for each in (node, *args))
    terms = [expressions.translate(a.this if isinstance(a, _NULL_TREATMENTS) else a) for a in args]
    signature, options = inspect.signature(build), {"skip_nulls": True} if skips_nulls else {}
    if skips_nulls and "skip_nulls" not in signature.parameters:
        raise ExpressionError(f"IGNORE NULLS is not supported in {name}()")
    given = bind_arguments(name, signature, *terms).arguments
    operands = {key: expression(term) for key, term in given.items() if key in ("x", "default")}
    arguments: dict[str, Any] = given | operands | options
    return build(**arguments), [each.node for each in operands.values()]


def _frame(spec: exp.Expression | None, ordering: WindowOrder) -> WindowFrame:
    if spec is None:
        return WindowFrame()
    given = require_only(spec, ("kind", "start", "start_side", "end", "end_side", "exclude")).args
    if (excluded := spec.text("exclude").upper()) not in ("", "NO OTHERS"):
        raise ExpressionError(f"EXCLUDE {excluded} is not supported in a window's frame")
    unit: Any = spec.text("kind").lower()
    ends = [
        (given.get(end) or "CURRENT ROW", spec.text(f"{end}_side").upper())
        for end in ("start", "end")
    ]
    steps = [{"PRECEDING": -1, "FOLLOWING": 1}.get(side, 0) for _, side in ends]
    is_unbounded = [offset == "UNBOUNDED" for offset, _ in ends]
    if (
        steps[0] > steps[1]
        or (is_unbounded[0] and steps[0] > 0)
        or (is_unbounded[1] and steps[1] < 0)
    ):
        raise ExpressionError(f"this frame starts after it ends: {syntax.text_of(spec)}")
    first, last = (
        _bound(unit, offset, step, ordering) for (offset, _), step in zip(ends, steps, strict=True)
    )
    return WindowFrame(unit, first, last)


def _bound(unit: str, node: Any, step: int, ordering: WindowOrder) -> Bound:
    """Translate one end of a frame. `step` is -1 for PRECEDING and 1 for FOLLOWING."""
    if (node == "CURRENT ROW") == bool(step):
        raise ExpressionError("an end of a frame is CURRENT ROW, or has PRECEDING or FOLLOWING")
    if isinstance(node, str):
        return None if step else 0
    offset: Any = expressions.translate(node)
    kinds = (int, Decimal, float, Interval) if unit == "range" else (int,)
    parts = vars(offset).values() if isinstance(offset, Interval) else [offset]
    if type(offset) not in kinds or min(parts) < 0:
        what = "number or interval" if unit == "range" else "whole number"
        raise ExpressionError(
            f"an offset of {unit.upper()} must be a constant {what} that is not negative, not "
            f"{syntax.text_of(node)}"
        )
    if unit != "range":
        return step * min(int(offset), MAX_OFFSET)
    key = range_key(ordering.order_by)
    move = exp.Sub if (step < 0) != key.descending else exp.Add
    expressions.resolve(subject := exp.Null(), Expr(key.node))
    return _expr(move(this=subject, expression=node.copy())).node
