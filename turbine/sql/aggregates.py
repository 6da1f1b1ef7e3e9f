"""Calling an aggregate by its SQL name.

Most aggregates declare their names where they are defined. Here are those that SQL builds from
others, or whose arguments it first converts.
"""

import inspect
from collections import ChainMap
from collections.abc import Sequence
from decimal import Decimal

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.aggregates.definitions import SQL_AGGREGATES, Aggregate, as_aggregate, sql_aggregate
from turbine.aggregates.exact_quantiles import Quantiles
from turbine.aggregates.frequencies import Distinct
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.catalog import bind_arguments
from turbine.sql import typed
from turbine.sql.constants import Term, expression

_WITHIN_GROUP = {"percentile_cont": "quantile_cont", "percentile_disc": "quantile_disc"}
_EXPRESSIONS = (inspect.Parameter.empty, Expr, Subject)  # the annotations that take one

NAMES = ChainMap[str, object](SQL_AGGREGATES, _WITHIN_GROUP).keys()  # type: ignore[arg-type]


def call(
    name: str, args: list[Term], *, distinct: bool, order_by: Sequence[Expr] = ()
) -> Aggregate:
    """Return the aggregate for a call of one of the `NAMES`."""
    if name in _WITHIN_GROUP:
        raise ExpressionError(f"{name}(q) needs WITHIN GROUP (ORDER BY x)")
    own = SQL_AGGREGATES.get(f"{name} distinct") if distinct else None
    build = own or SQL_AGGREGATES[name]
    signature = inspect.signature(build, eval_str=True)
    if order_by and "order_by" not in signature.parameters:
        raise ExpressionError(
            f"ORDER BY is supported in list, string_agg, first, last and any_value, not in {name}"
        )
    bound = bind_arguments(name, signature, *args).arguments
    values = [
        expression(term)
        if signature.parameters[key].annotation in _EXPRESSIONS
        else _constant(term)
        for key, term in bound.items()
    ]
    value = as_aggregate(build(*values, **({"order_by": order_by} if order_by else {})))
    assert value is not None
    if own or not distinct:
        return value
    return value.with_operands(lambda each: Distinct(each, expression(args[0]).node))


def call_within_group(name: str, args: list[Term], order_by: Sequence[Expr]) -> Aggregate:
    """Return the aggregate for a call such as `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)`."""
    if name not in _WITHIN_GROUP or len(order_by) != 1 or order_by[0].descending:
        raise ExpressionError(
            f"WITHIN GROUP is supported in {' and '.join(_WITHIN_GROUP)}, with one ascending key"
        )
    return call(_WITHIN_GROUP[name], [order_by[0], *args], distinct=False)


def _constant(term: Term) -> object:
    if isinstance(term, list):
        return list(map(_constant, term))
    return float(term) if isinstance(term, Decimal) else term


@sql_aggregate("quantile_cont")
def _quantile_cont(x: Expr, q: Quantiles) -> Expr:
    return agg.Quantile(typed.sql_in_microseconds(x), q, skip_nan=False)


@sql_aggregate("mad")
def _mad(x: Expr) -> Expr:
    return agg.MedianAbsoluteDeviation(typed.sql_in_microseconds(x), skip_nan=False)


@sql_aggregate("string_agg", "group_concat", "listagg")
def _string_agg(x: Expr, separator: str = ",", *, order_by: Sequence[Expr] = ()) -> Expr:
    return agg.StringAgg(typed.sql_zoned_as_text(x), separator, order_by=order_by)


# `First` and `Last` skip the rows whose `by` is null, which ORDER BY puts after the others.
@sql_aggregate("first", "arbitrary")
def _first(x: Expr, *, order_by: Sequence[Expr] = ()) -> Expr:
    if len(order_by) > 1:
        return fn.list_get(agg.List(x, order_by=order_by, skip_nulls=False), 0)
    if not order_by:
        return agg.First(x, skip_nulls=False)
    with_key, without_key = _by_one_key(agg.First, x, order_by[0], skip_nulls=False)
    return fn.when(agg.Count(order_by[0]) > 0).then(with_key).otherwise(without_key)


@sql_aggregate("last")
def _last(x: Expr, *, order_by: Sequence[Expr] = ()) -> Expr:
    if len(order_by) > 1:
        return fn.list_get(agg.List(x, order_by=order_by, skip_nulls=False), -1)
    if not order_by:
        return agg.Last(x, skip_nulls=False)
    with_key, without_key = _by_one_key(agg.Last, x, order_by[0], skip_nulls=False)
    return fn.when(agg.CountIf(fn.is_null(order_by[0])) > 0).then(without_key).otherwise(with_key)


@sql_aggregate("any_value")
def _any_value(x: Expr, *, order_by: Sequence[Expr] = ()) -> Expr:
    if len(order_by) > 1:
        return fn.list_get(agg.List(x, order_by=order_by), 0)
    if not order_by:
        return agg.First(x)
    return fn.coalesce(*_by_one_key(agg.First, x, order_by[0], skip_nulls=True))


def _by_one_key(
    pick: type[agg.First | agg.Last], x: Expr, key: Expr, *, skip_nulls: bool
) -> tuple[Expr, Expr]:
    """Return the value that is picked among the rows that have a sort key, and among the others."""
    return (
        pick(x, key.asc(), descending=key.descending, skip_nulls=skip_nulls),
        pick(x, skip_nulls=skip_nulls, where=fn.is_null(key)),
    )


sql_aggregate("count_star")(lambda: agg.Count())
# Unlike `CountIf`, this is null if the condition always is.
sql_aggregate("count_if", "countif")(lambda condition: agg.Sum(condition & True))
sql_aggregate("favg")(lambda x: agg.PreciseSum(x) / agg.Count(x))
sql_aggregate("geomean", "geometric_mean")(lambda x: fn.exp(agg.Mean(fn.log(x))))
sql_aggregate("sem")(lambda x: agg.StdDev(x) / fn.sqrt(agg.Count(x)))


@sql_aggregate("weighted_avg", "wavg")
def _weighted_avg(x: Expr, weight: Expr) -> Expr:
    return agg.Sum(x * weight) / fn.cast(agg.Sum(weight, where=fn.is_not_null(x)), "f64")


# A linear regression of `y` on `x`, over the rows that have both.
def _both(y: Expr, x: Expr) -> Expr:
    return fn.is_not_null(y) & fn.is_not_null(x)


@sql_aggregate("regr_count")
def _count(y: Expr, x: Expr) -> Expr:
    return agg.Count(where=_both(y, x))


@sql_aggregate("regr_avgx")
def _mean_of_x(y: Expr, x: Expr) -> Expr:
    return agg.Mean(x, where=fn.is_not_null(y))


def _variance_of_x(y: Expr, x: Expr) -> Expr:
    return agg.Variance(x, where=fn.is_not_null(y))


@sql_aggregate("regr_slope")
def _slope(y: Expr, x: Expr) -> Expr:
    return agg.Covariance(y, x) / _variance_of_x(y, x)


@sql_aggregate("regr_intercept")
def _intercept(y: Expr, x: Expr) -> Expr:
    intercept = _mean_of_x(x, y) - _slope(y, x) * _mean_of_x(y, x)
    return fn.when(_variance_of_x(y, x) != 0).then(intercept)


@sql_aggregate("regr_r2")
def _r_squared(y: Expr, x: Expr) -> Expr:
    squared = fn.when(_variance_of_x(x, y) == 0).then(1.0).otherwise(agg.Correlation(y, x) ** 2)
    return fn.when(_variance_of_x(y, x) != 0).then(squared)


sql_aggregate("regr_avgy")(lambda y, x: _mean_of_x(x, y))
sql_aggregate("regr_sxx")(lambda y, x: _count(y, x) * _variance_of_x(y, x))
sql_aggregate("regr_syy")(lambda y, x: _count(y, x) * _variance_of_x(x, y))
sql_aggregate("regr_sxy")(lambda y, x: _count(y, x) * agg.Covariance(y, x))
