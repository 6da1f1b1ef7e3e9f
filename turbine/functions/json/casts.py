"""Conversions between JSON text and typed values, by the reader and the writer that files have.

A `json` value is text whose `encoding` is `json`, so every function of text takes it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import BINARY, BOOL, JSON, NULL, STR, DType
from turbine.expr import Expr, Subject, function
from turbine.expr.catalog import constant
from turbine.functions.json import queries
from turbine.functions.json.extraction import at_paths, document
from turbine.functions.json.queries import answers
from turbine.functions.types.conversion import convert
from turbine.functions.types.decoding import from_stored
from turbine.ir.ops import FALSE, TRUE, array_function
from turbine.ir.values import Failure, Value, strict, vector
from turbine.lazy import LazyModule

if TYPE_CHECKING:
    from turbine.formats.json import columns
else:
    columns = LazyModule("turbine.formats.json.columns")

__all__ = ["json_parse", "to_json"]


def is_json(a: Value) -> bool:
    return bool(a.type == STR and a.encoding == JSON)


def as_json(text: Value) -> Value:
    """Mark text that is known to be JSON."""
    return replace(text, weak=False, encoding=JSON, categories=None)


def minified(a: Value) -> Value:
    return at_paths(a, "$", answers.JSON, JSON)


def _type_or_schema(given: Any) -> DType:
    """Read a dtype, or a schema that stands for a struct of its fields."""
    given = constant(given) if isinstance(given, Expr) else given
    has_fields = isinstance(given, str) and ":" in given.partition("[")[0].partition("<")[0]
    if has_fields or isinstance(given, Mapping | pa.Schema):
        return pa.struct(dtypes.resolve_schema(given))
    return dtypes.resolve(given)


TypeOrSchema: TypeAlias = Annotated[dtypes.DTypeName | dtypes.SchemaLike, _type_or_schema]


# The cost is that of a cheap call, as documents too seldom repeat for a memo to pay.
@array_function(cost=10)
def _read_json(documents: pa.Array, dtype: DType) -> pa.Array:
    return columns.read_values(documents, dtype)


@array_function(cost=1, keeps_nulls=True)
def _is_json_null(documents: pa.Array) -> pa.Array:
    return columns.are_null(documents)


def parse_json(a: Value, dtype: DType) -> Value:
    """Apply the rule of `json_parse`."""
    columns.check_type(dtype)
    a = document(a)
    # The reader checks an object's syntax as it goes, but takes any other value on trust.
    source = a if pat.is_struct(dtype) else queries.checked(a)
    result = from_stored(vector(_read_json, dtypes.logical(dtype), source, options=(dtype,)), dtype)
    reason = f"the text is not JSON that fits {dtypes.name(dtype)}; try_ makes such rows null"
    unread = Failure(~result.valid & ~vector(_is_json_null, BOOL, a).data, reason)
    failure = result.failure | strict(dtype, result.data, a, fails=unread).failure
    return replace(result, failure=failure)


@function(parse_json)
def json_parse(a: Subject, dtype: TypeOrSchema) -> Expr:
    """Read JSON text as a value of a [declared type](json.md#declared-types).

    A schema, such as "id:i64,tags:list[str]", stands for a struct. A row that does not fit fails.

    >>> evaluate(fn.json_parse("j", "id:i64,ok:bool"), j=['{"id": 7, "more": 1}', "null"])
    [{'id': 7, 'ok': None}, None]
    """


@array_function(cost=20)
def _write_json(values: pa.Array) -> pa.Array:
    return columns.write_values(values)


def write_json(a: Value) -> Value:
    """Apply the rule of `to_json`."""
    if is_json(a):
        return minified(a)
    if a.type in (NULL, BOOL) or dtypes.is_integer(a.type):
        return as_json(convert(a, STR))
    reason = "JSON cannot hold the value, which may be a time past 9999 or a map with equal keys"
    return as_json(vector(_write_json, STR, a, null_means=reason))


@function(write_json)
def to_json(a: Subject) -> Expr:
    """Return a value as `json`, as it [would be written](json.md#how-json-is-written) to a file.

    Text becomes a JSON string. If the text is JSON already, cast it to `json` instead.

    >>> evaluate(fn.to_json("a"), a=[{"n": 1, "tags": ["x"]}, None])
    ['{"n":1,"tags":["x"]}', None]
    """


def _cast_to_json(a: Value) -> Value:
    """Check that text is JSON, and keep it as it is written. Write any other value as JSON."""
    if a.type not in (STR, BINARY):
        return write_json(a)
    reason = "the text is not valid JSON; to_json makes a JSON string of any text"
    return as_json(a if is_json(a) else queries.checked(convert(a, STR), reason))


def cast_json(a: Value, dtype: DType, cast: Callable[[Value, DType], Value]) -> Value | None:
    """Cast to or from `json`, or return None for any other cast.

    A scalar is read from its text without quotes, by the rule `cast`.
    """
    if dtype == JSON:
        return _cast_to_json(a)
    if not is_json(a) or dtypes.logical(dtype) in (STR, BINARY):
        return None
    if pat.is_nested(dtype):
        return parse_json(a, dtype)
    return cast(replace(at_paths(a, "$", answers.LITERAL, STR), node=a.node), dtype)


def chosen_from(result: Value, choices: Sequence[Value]) -> Value:
    """Make a conditional's result `json` if its choices are, but for nulls and JSON literals."""

    def fits(choice: Value) -> bool:
        is_literal = choice.weak and choice.is_constant
        return choice.valid is FALSE or (is_literal and queries.is_valid(choice).data is TRUE)

    others = [choice for choice in choices if not is_json(choice)]
    is_kept = result.type == STR and len(others) < len(choices) and all(map(fits, others))
    return as_json(result) if is_kept else result
