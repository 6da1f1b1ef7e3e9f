"""Translates the syntax for lists, structs, maps and lambdas.

Each handler takes its node, and the function that translates the nodes beneath it.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
from sqlglot import exp

from turbine import dtypes
from turbine import functions as fn
from turbine.dtypes import DType
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.lambdas import INDEX
from turbine.sql import calls, in_lists, lambdas, syntax, typed_nested
from turbine.sql.constants import Term, expression

Translate: TypeAlias = Callable[[exp.Expression], Term]

_ARGUMENTS = "turbine arguments"  # the key in a lambda's `meta` while its body is translated


def _function_of(binder: exp.Expression, body: Callable[[], Term]) -> Callable[..., Expr]:
    """Return the Python function for a lambda or a comprehension, whose `body` translates it."""
    names = lambdas.parameter_names(binder)

    def function(*args: Expr) -> Expr:
        counted = (arg + 1 if arg.node.options["role"] == INDEX else arg for arg in args)
        binder.meta[_ARGUMENTS] = dict(zip(names, counted, strict=True))
        try:
            return expression(body())
        finally:
            del binder.meta[_ARGUMENTS]

    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(f"_{number}", kind) for number in range(len(names))]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    return function


def _lambda(node: exp.Lambda, translate: Translate) -> Any:
    if not lambdas.is_lambda(node):
        raise ExpressionError(
            "only list_transform, list_filter and list_reduce take a lambda, after their list: "
            + syntax.text_of(node)
        )
    return _function_of(node, lambda: translate(node.this))


def _parameter(node: exp.Identifier, translate: Translate) -> Term:
    outer: Any = node
    while (outer := outer.parent) is not None:
        if node.name.casefold() in (given := outer.meta.get(_ARGUMENTS, ())):
            return given[node.name.casefold()]  # type: ignore[no-any-return]
    if node.find_ancestor(exp.Lambda, exp.Comprehension) is None:
        raise syntax.unsupported(node)
    raise ExpressionError(
        f"an aggregate or a function of your own cannot take {node.name!r}, the parameter of a "
        "lambda; give it the whole list, or unnest the list"
    )


def _comprehension(node: exp.Comprehension, translate: Translate) -> Term:
    source, condition = expression(translate(node.args["iterator"])), node.args.get("condition")
    if condition and node.args.get("position"):  # the index counts the items that are dropped too

        def kept_value() -> Expr:
            return fn.when(expression(translate(condition))).then(
                [expression(translate(node.this))]
            )

        return fn.flatten(fn.list_transform(source, _function_of(node, kept_value)))
    if condition:
        source = fn.list_filter(source, _function_of(node, lambda: translate(condition)))
    return fn.list_transform(source, _function_of(node, lambda: translate(node.this)))


def _array(node: exp.Array, translate: Translate) -> Term:
    if len(items := node.expressions) == 1 and isinstance(items[0], exp.Comprehension):
        return _comprehension(items[0], translate)
    if texts := in_lists.texts_of(items):
        return [*texts]
    return list(map(translate, items))


def _pairs(node: exp.Struct) -> Iterator[tuple[exp.Expression, exp.Expression]]:
    for pair in node.expressions:
        if not isinstance(pair, exp.PropertyEQ):
            raise syntax.unsupported(node)
        yield pair.this, pair.expression


def _named_fields(
    pairs: Sequence[tuple[exp.Expression, exp.Expression]], translate: Translate
) -> dict[str, Expr]:
    fields = {name.name: expression(translate(value)) for name, value in pairs}
    if len({name.casefold() for name in fields}) < len(pairs):
        raise ExpressionError("each field of a struct needs a name of its own")
    return fields


def _struct(node: exp.Struct, translate: Translate) -> Term:
    return fn.struct_pack(**_named_fields(list(_pairs(node)), translate))


def call_with_fields(node: exp.Anonymous, translate: Translate) -> Term:
    """Translate a call whose named arguments are the fields of a struct."""
    name = node.name.lower()
    count = int(name != "struct_pack")  # of the arguments before the fields
    pairs = []
    for arg in node.expressions[count:]:
        if not isinstance(arg, exp.PropertyEQ | exp.Kwarg | exp.Column):
            raise ExpressionError(f"{name}(): write each field as name := value")
        pairs.append((arg, arg) if isinstance(arg, exp.Column) else (arg.this, arg.expression))
    if not pairs:
        raise ExpressionError(f"{name}(): give at least one field, as name := value")
    subjects = [expression(translate(arg)) for arg in node.expressions[:count]]
    return calls.nested.WITH_FIELDS[name](*subjects, **_named_fields(pairs, translate))


def _map_literal(node: exp.ToMap, translate: Translate) -> Term:
    pairs = list(_pairs(node.this))
    keys, values = ([translate(pair[side]) for pair in pairs] for side in range(2))
    return calls.call("map", [keys, values], {})


def _map_call(node: exp.Map, translate: Translate) -> Term:
    return calls.call("map", [translate(part) for part in node.args.values() if part], {})


def _bracket(node: exp.Bracket, translate: Translate) -> Term:
    if len(node.expressions) != 1:
        raise syntax.unsupported(node)
    subject, key = translate(node.this), node.expressions[0]
    if not isinstance(key, exp.Slice):
        return calls.nested.array_extract(subject, translate(key))
    start, stop, step = (key.args.get(part) for part in ("this", "expression", "step"))
    ends = (translate(end) if end else ... for end in (start, stop))
    return calls.nested.sliced(subject, *ends, step=translate(step) if step else 1)


def is_in_list(
    node: exp.In, translate: Translate, is_among: Callable[[Expr, list[Term]], Expr]
) -> Term:
    """Translate `x IN list`. `is_among` translates `x IN (...)`, which needs no list to be made."""
    subject, members = translate(node.this), translate(node.args["field"])
    if not isinstance(members, list):
        return calls.call("contains", [members, subject], {})
    wanted = expression(subject)
    return typed_nested.sql_in_brackets(is_among(wanted, members), wanted)


def quantifier(node: exp.Expression) -> tuple[exp.Expression, bool] | None:
    """Return the list in `ANY(list)` or `ALL(list)`, and whether it is the latter."""
    if isinstance(node, exp.Any | exp.All):
        return node.this, isinstance(node, exp.All)
    is_call = isinstance(node, exp.Anonymous) and len(node.expressions) == 1
    if is_call and node.name.lower() in ("all", "some"):
        return node.expressions[0], node.name.lower() == "all"
    return None


def quantified(test: Callable[[Term], Term], items: Term, *, is_all: bool) -> Expr:
    """Return whether a test holds for any item or for all, or null if a null test leaves it open.

    A null list counts as empty.
    """
    if isinstance(items, list):  # each constant takes the type of what it is compared with
        tests = fn.list_value(*map(expression, map(test, items)), is_all)
    else:
        tests = fn.list_transform(expression(items), lambda item: expression(test(item)))
    is_decided, is_open = fn.list_contains(tests, not is_all), tests.list_count() < tests.length()
    return fn.when(is_decided).then(not is_all).when(is_open).then(None).otherwise(is_all)


def _operator(name: str, *, is_reversed: bool = False) -> Callable[[Term, Term], Term]:
    return lambda a, b: calls.call(name, [b, a] if is_reversed else [a, b], {})


OPERATORS: dict[type[exp.Expression], Callable[[Term, Term], Term]] = {
    exp.ArrayOverlaps: _operator("list_has_any"),
    exp.ArrayContainsAll: _operator("list_has_all"),
    exp.ArrayContainedBy: _operator("list_has_all", is_reversed=True),
    exp.Distance: _operator("list_distance"),
    exp.CosineDistance: _operator("list_cosine_distance"),
}


def _row(node: exp.Tuple, translate: Translate) -> Term:
    return calls.call("row", list(map(translate, node.expressions)), {})


def handlers(translate: Translate) -> dict[type[exp.Expression], tuple[Any, ...]]:
    """Return the translator of each kind of node, and the parts of the node that it handles."""
    table: dict[type[exp.Expression], tuple[Any, ...]] = {
        exp.Array: (_array, "expressions", "value_constructor"),
        exp.Bracket: (_bracket, "this", "expressions"),
        exp.Struct: (_struct, "expressions"),
        exp.Tuple: (_row, "expressions"),
        exp.ToMap: (_map_literal, "this"),
        exp.Map: (_map_call, "keys", "values"),
        exp.Lambda: (_lambda, "this", "expressions", "colon"),
        exp.Identifier: (_parameter, "this", "quoted"),
    }
    return {
        kind: (functools.partial(handler, translate=translate), *parts)
        for kind, (handler, *parts) in table.items()
    }


def container_type(node: exp.DataType, type_of: Callable[[exp.DataType], DType]) -> DType | None:
    """Return the type for `T[]`, `T[n]`, `MAP(K, V)` or `STRUCT(...)`, or None for any other."""
    kind, parts, sizes = node.this.name, node.expressions, node.args.get("values") or []
    if kind in ("ARRAY", "LIST") and len(parts) == 1 and len(sizes) <= 1:
        if sizes and not (sizes[0].is_int and 0 < int(sizes[0].name) <= 100_000):
            raise ExpressionError("the size of an array is a whole number from 1 to 100,000")
        return pa.list_(type_of(parts[0]), *(int(size.name) for size in sizes))
    if kind == "MAP" and len(parts) == 2 and type_of(parts[0]) != dtypes.NULL:
        return pa.map_(*map(type_of, parts))
    if kind == "STRUCT" and parts and all(isinstance(part, exp.ColumnDef) for part in parts):
        return pa.struct([(part.name, type_of(part.args["kind"])) for part in parts])
    return None
