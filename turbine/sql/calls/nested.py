"""DuckDB's functions of lists, structs and maps."""

import functools
from collections.abc import Callable
from types import EllipsisType
from typing import Any

from turbine import functions as fn
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.expr.lambdas import INDEX
from turbine.functions.nested.containers import unnamed
from turbine.functions.nested.reshaping import FAR
from turbine.sql import typed_nested as typed
from turbine.sql.calls.registry import (
    SYNONYMS,
    TRANSLATIONS,
    constant_integer,
    constant_text,
    translation,
)
from turbine.sql.constants import Term, expression
from turbine.sql.typed import sql_condition, sql_integer

_ALSO_FOR_ARRAYS = """aggregate cosine_distance grade_up negative_dot_product position prepend
    reduce resize reverse_sort select slice sort unique where zip"""
SYNONYMS |= {
    **{f"array_{name}": f"list_{name}" for name in _ALSO_FOR_ARRAYS.split()},
    **dict.fromkeys(
        ("list_extract", "list_element", "struct_extract", "struct_extract_at"), "array_extract"
    ),
    **dict.fromkeys(("aggregate", "array_aggr", "list_aggr"), "list_aggregate"),
    **dict.fromkeys(("array_indexof", "list_indexof"), "list_position"),
    **dict.fromkeys(
        ("array_negative_inner_product", "list_negative_inner_product"), "list_negative_dot_product"
    ),
    "element_at": "map_extract",
    "grade_up": "list_grade_up",
    "reduce": "list_reduce",
    "struct_has": "struct_contains",
    "struct_indexof": "struct_position",
}


# Constructors


@translation
def list_value(*items: Term) -> Term:
    return list(items)


@translation
def row(first: Term, *rest: Term) -> Term:
    fields = map(expression, (first, *rest))
    return fn.struct_pack(**dict(zip(unnamed(1 + len(rest)), fields, strict=True)))


@translation
def map_(*keys_and_values: Term) -> Term:
    if len(keys_and_values) not in (0, 2):
        raise ExpressionError("map() takes a list of keys and a list of values")
    return fn.map_from_lists(*map(expression, keys_and_values or ([], [])))


def _range_arguments(first: Term, *rest: Term) -> list[Any]:
    if len(rest) > 2:
        raise ExpressionError("a range takes a start, a stop and a step")
    start, stop, step = (*((first, *rest) if rest else (0, first)), 1)[:3]
    return [each if type(each) is int else expression(each) for each in (start, stop, step)]


@translation
def range_(first: Term, *rest: Term) -> Term:
    return fn.list_range(*_range_arguments(first, *rest))


@translation
def generate_series(first: Term, *rest: Term) -> Term:
    start, stop, step = _range_arguments(first, *rest)
    stop = sql_integer(stop).cast("i64") if isinstance(stop, Expr) else stop
    return fn.list_range(start, stop + _if(step < 0, -1, 1), step)


# Elements and slices


def _if(condition: Any, yes: Any, no: Any) -> Any:
    """Choose between two values, now if the condition is a constant."""
    if isinstance(condition, Expr):
        return fn.when(condition).then(yes).otherwise(no)
    return yes if condition else no


def list_extract(a: Term, index: Term) -> Term:
    """Translate `a[index]`, where `a` is known to be a list."""
    return typed.nth_item(expression(a), expression(index))


@translation
def array_extract(a: Term, key: Term) -> Term:
    if isinstance(key, str):
        return fn.field(expression(a), key)
    return typed.sql_subscript(expression(a), expression(key))


def sliced(a: Term, *ends: Term | EllipsisType, step: Term) -> Term:
    """Translate `a[first:last:step]`, whose ends count from 1 and are both included."""
    stride = constant_integer(step, "the step of a slice")
    first, last = (
        max(-FAR, min(end, FAR)) if type(end) is int else _as_position(end) for end in ends
    )
    if first is not None:
        first = _if(first > 0, first - 1, first if stride > 0 else _if(first == 0, -FAR, first))
    if last is not None and stride > 0:
        last = _if(last == -1, FAR, _if(last < 0, last + 1, last))
    elif last is not None:
        last = _if(last > 1, last - 2, _if(last >= 0, -FAR, last - 1))
    return fn.list_slice(expression(a), first, last, stride)


def _as_position(end: Term | EllipsisType) -> Any:
    """Return a bound as an expression of i64, or None if it was left out."""
    return None if isinstance(end, EllipsisType) else sql_integer(expression(end)).cast("i64")


@translation
def list_slice(a: Term, first: Term, last: Term, step: Term = 1) -> Term:
    return sliced(a, first, last, step=step)


@translation
def array_pop_front(a: Term) -> Term:
    return sliced(a, 2, ..., step=1)


@translation
def array_pop_back(a: Term) -> Term:
    return sliced(a, ..., -2, step=1)


@translation
def list_position(a: Term, value: Term) -> Term:
    return fn.list_position(expression(a), expression(value)) + 1


@translation
def list_select(a: Term, positions: Term) -> Term:
    return typed.sql_list_select(expression(a), expression(positions))


@translation
def list_where(a: Term, mask: Term) -> Term:
    chosen = fn.list_transform(expression(mask), lambda x, i: fn.when(x).then(i + 1))
    return list_select(a, fn.list_filter(chosen, fn.is_not_null))


# Other functions of lists


@translation
def list_prepend(item: Term, a: Term) -> Term:
    return fn.list_prepend(expression(a), expression(item))


@translation
def array_push_front(a: Term, item: Term) -> Term:
    return list_prepend(item, a)


@translation
def list_resize(a: Term, size: Term, filler: Term = None) -> Term:
    items, count = expression(a), fn.if_null(expression(size), 0)
    padding = fn.list_transform(
        fn.list_range(items.list_length(), count), lambda x: expression(filler)
    )
    return fn.list_slice(fn.concat(items, padding), 0, count.cast("u32"))


@translation
def list_zip(first: Term, *rest: Term) -> Term:
    truncates = bool(rest) and rest[-1] is True
    others = rest[:-1] if rest and isinstance(rest[-1], bool) else rest
    return typed.sql_list_zip(*map(expression, (first, *others)), truncates=truncates)


@translation
def list_reduce(a: Term, function: Any, *initial: Term) -> Term:
    items = expression(a)
    if not initial:
        return fn.list_reduce(items, function)
    if len(initial) > 1:
        raise ExpressionError("list_reduce() takes a list, a lambda and an initial value")
    result = fn.list_reduce(fn.concat(expression([*initial]), items), function)
    if INDEX in result.node.args[1].options["roles"]:
        raise ExpressionError("list_reduce() takes an initial value or an index, but not both")
    return result


def _choice(term: Term, no: str, yes: str) -> bool:
    text = " ".join(constant_text(term, "the order").upper().split())
    if text not in (no, yes):
        raise ExpressionError(f"expected {no!r} or {yes!r}, not {term!r}")
    return text == yes


def _order(order: Term, nulls: Term) -> tuple[bool, bool]:
    return _choice(order, "ASC", "DESC"), _choice(nulls, "NULLS LAST", "NULLS FIRST")


@translation
def list_sort(a: Term, order: Term = "ASC", nulls: Term = "NULLS LAST") -> Term:
    return fn.list_sort(expression(a), *_order(order, nulls))


@translation
def list_reverse_sort(a: Term, nulls: Term = "NULLS LAST") -> Term:
    return list_sort(a, "DESC", nulls)


@translation
def list_grade_up(a: Term, order: Term = "ASC", nulls: Term = "NULLS LAST") -> Term:
    return typed.sql_grade_up(expression(a), *_order(order, nulls))


@translation
def list_unique(a: Term) -> Term:
    return fn.list_length(fn.list_distinct(expression(a)))


@translation
def list_negative_dot_product(a: Term, b: Term) -> Term:
    return -fn.list_dot_product(expression(a), expression(b))


@translation
def list_cosine_distance(a: Term, b: Term) -> Term:
    return 1 - fn.list_cosine_similarity(expression(a), expression(b))


def _string_agg(a: Expr, separator: Expr | None = None) -> Expr:
    joined = fn.array_to_string(a, fn.lit(",") if separator is None else separator)
    return fn.when(fn.list_count(a) > 0).then(joined)


# What each aggregate makes of a list. DuckDB also has each as a function named `list_...`.
_AGGREGATES: dict[str, Callable[..., Expr]] = {
    "any_value": lambda a: fn.list_get(fn.list_filter(a, fn.is_not_null), 0),
    "avg": fn.list_avg,
    "bool_and": lambda a: fn.list_min(fn.list_transform(a, sql_condition)),
    "bool_or": lambda a: fn.list_max(fn.list_transform(a, sql_condition)),
    "count": fn.list_count,
    "first": lambda a: fn.list_get(a, 0),
    "last": lambda a: fn.list_get(a, -1),
    "max": fn.list_max,
    "mean": fn.list_avg,
    "min": fn.list_min,
    "string_agg": _string_agg,
    "sum": fn.list_sum,
}


def _aggregated(name: str, a: Term) -> Term:
    return _AGGREGATES[name](expression(a))


TRANSLATIONS |= {f"list_{name}": functools.partial(_aggregated, name) for name in _AGGREGATES}


@translation
def list_aggregate(a: Term, name: Term, *separator: Term) -> Term:
    if (known := constant_text(name, "the aggregate's name").lower()) not in _AGGREGATES:
        hint = suggest(known, _AGGREGATES, "aggregates for lists")
        raise ExpressionError(f"list_aggregate() has no aggregate {name!r}; {hint}")
    if len(separator) > (known == "string_agg"):
        raise ExpressionError(f"list_aggregate() has too many arguments for {name!r}")
    return _AGGREGATES[known](*map(expression, (a, *separator)))


# Maps


@translation
def cardinality(a: Term) -> Term:
    return fn.list_length(expression(a))


@translation
def map_extract(a: Term, key: Term) -> Term:
    entries, wanted = expression(a), expression(key)
    count = fn.when(fn.map_contains(entries, wanted)).then(1).when(entries.is_not_null()).then(0)
    return fn.list_slice(fn.list_value(fn.map_get(entries, wanted)), 0, count)


@translation
def map_contains_value(a: Term, value: Term) -> Term:
    return fn.list_contains(fn.map_values(expression(a)), expression(value))


@translation
def map_contains_entry(a: Term, key: Term, value: Term) -> Term:
    entry = fn.struct_pack(key=expression(key), value=expression(value))
    return fn.list_contains(fn.map_entries(expression(a)), entry)


# Structs


def _struct_update(a: Expr, /, **fields: Expr) -> Expr:
    return typed.sql_struct_merge(a, fn.struct_pack(**fields), replaces=True)


# The functions whose named arguments are fields, which keep their letter case.
WITH_FIELDS: dict[str, Callable[..., Expr]] = {
    "struct_pack": fn.struct_pack,
    "struct_insert": fn.struct_insert,
    "struct_update": _struct_update,
}


@translation
def struct_concat(first: Term, *rest: Term) -> Term:
    return typed.sql_struct_merge(*map(expression, (first, *rest)))


@translation
def struct_keys(a: Term) -> Term:
    return typed.sql_struct_parts(expression(a), "names")


@translation
def struct_values(a: Term) -> Term:
    return typed.sql_struct_parts(expression(a), "row")


@translation
def struct_contains(a: Term, value: Term) -> Term:
    return fn.list_contains(typed.sql_struct_parts(expression(a), "list"), expression(value))


@translation
def struct_position(a: Term, value: Term) -> Term:
    return list_position(typed.sql_struct_parts(expression(a), "list"), value)
