"""DuckDB's functions that make JSON. Those that read it mean the same in the catalog."""

import json
from collections.abc import Iterator, Sequence

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.sql import typed
from turbine.sql.calls.registry import SYNONYMS, constant_text, translation
from turbine.sql.constants import Term, expression

SYNONYMS.update(dict.fromkeys(("json_quote", "array_to_json", "row_to_json"), "to_json"))


@translation
def to_json(a: Term) -> Term:
    return typed.sql_to_json(expression(a))


@translation
def json_(a: Term) -> Term:
    return fn.json_extract(expression(a), "$")


@translation
def json_array(*items: Term) -> Term:
    return _enclosed("[]", [""] * len(items), items)


@translation
def json_object(*keys_and_values: Term) -> Term:
    if len(keys_and_values) % 2:
        raise ExpressionError("json_object takes a value after each key")
    keys = (constant_text(key, "a key of json_object") for key in keys_and_values[::2])
    labels = [json.dumps(key, ensure_ascii=False) + ":" for key in keys]
    return _enclosed("{}", labels, keys_and_values[1::2])


def _enclosed(brackets: str, labels: Sequence[str], values: Sequence[Term]) -> Expr:
    """Return the JSON that has each value after its label, between two brackets."""

    def parts() -> Iterator[Expr | str]:
        for number, (label, value) in enumerate(zip(labels, values, strict=True)):
            yield "," * bool(number) + label
            yield fn.if_null(typed.sql_to_json(expression(value)), "null")

    return fn.cast(fn.concat(fn.lit(brackets[0]), *parts(), brackets[1]), "json")
