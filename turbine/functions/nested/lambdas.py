"""Functions that apply a lambda to the items of a list.

The lambda is called once, with expressions, and what it returns is compiled like any other
expression. It may take the item's index, from 0, as its last argument.
"""

from dataclasses import replace

from turbine import dtypes
from turbine.dtypes import I64
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.expr.lambdas import Lambda, Reducer
from turbine.functions.nested import elements, itemwise
from turbine.functions.nested.containers import item_type, keeping_json, list_type_of, require_list
from turbine.functions.nested.operands import list_and_item
from turbine.functions.types.promotion import boolean
from turbine.ir import ops
from turbine.ir.values import Failure, Value, constant, strict

__all__ = ["list_filter", "list_reduce", "list_transform"]


def _level(body: Value) -> int:
    """Return the level of the lambda that a value is the body of."""
    assert body.node is not None
    return int(body.node.options["level"])


def _transform(a: Value, body: Value) -> Value:
    return keeping_json(itemwise.transform(require_list(a), _level(body), body), list_type_of(body))


@function(
    _transform,
    sql_names=("list_apply", "array_transform", "array_apply", "apply"),
)
def list_transform(a: Subject, function: Lambda) -> Expr:
    """Replace each item of a list with what a lambda gives for it. It may read other columns.

    >>> evaluate(fn.list_transform("a", lambda x: x * fn.col("k")), a=[[1, 2], []], k=[10, 20])
    [[10, 20], []]
    """


@function(
    lambda a, body: itemwise.keep(require_list(a), _level(body), boolean(body)),
    sql_names=("array_filter", "filter"),
)
def list_filter(a: Subject, function: Lambda) -> Expr:
    """Keep the items of a list for which a lambda is true.

    >>> evaluate(fn.list_filter("a", lambda x, i: (x != "") & (i < 3)), a=[["a", "", "b", "c"]])
    [['a', 'b']]
    """


def _reduce(a: Value, body: Value) -> Value:
    level, a = _level(body), replace(require_list(a), weak=False)
    widened, total = list_and_item(a, body, "combine an item of")
    if widened is not a:
        raise ExpressionError(
            f"the lambda gives {dtypes.name(body.type)}, but the items of {a.text} are "
            f"{dtypes.name(item_type(a))}; cast the list or the lambda's result"
        )
    result, size = (
        elements.element(itemwise.reduce(a, level, total), constant(0, I64)),
        elements.size(a),
    )
    is_empty = Failure(ops.EQUAL(size.data, ops.like(size.data, 0)), "the list is empty")
    return replace(
        result, failure=result.failure | strict(I64, size.data, a, fails=is_empty).failure
    )


@function(_reduce)
def list_reduce(a: Subject, function: Reducer) -> Expr:
    """Fold a list from the left, by a lambda of the total so far and the next item.

    The total starts as the first item, and keeps its type. An empty list fails the row.

    >>> evaluate(fn.list_reduce("a", lambda total, x: total * 10 + x), a=[[1, 2, 3], [4]])
    [123, 4]
    """
