"""Functions that read the values at paths in JSON text."""

from dataclasses import replace

from turbine.dtypes import BINARY, BOOL, JSON, STR, U64, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.json import queries
from turbine.functions.json.paths import Paths, has_wildcard, parse
from turbine.functions.json.queries import Query, answers
from turbine.functions.numbers import numerals
from turbine.functions.types.promotion import text
from turbine.ir.values import Value, vector

__all__ = [
    "json_array_length",
    "json_exists",
    "json_extract",
    "json_extract_string",
    "json_keys",
    "json_type",
    "json_valid",
    "json_value",
]


def document(a: Value) -> Value:
    """Require text, or bytes such as a message's."""
    return a if a.type == BINARY else text(a)


def at_paths(a: Value, paths: Paths, question: int, dtype: DType) -> Value:
    """Return the answer for one path, or a list of answers for several or for a wildcard."""
    is_list = isinstance(paths, list | tuple)
    parsed = tuple(map(parse, paths if isinstance(paths, list | tuple) else [paths]))
    is_single = not is_list and not has_wildcard(parsed[0])
    if is_single and question == answers.EXISTS:
        return queries.exists(document(a), parsed[0])
    result = queries.ask(document(a), Query(question, parsed, is_list), dtype)
    if is_single and dtype == U64:
        return vector(numerals.parse_integer, U64, result, options=(U64,))
    return replace(result, encoding=JSON) if is_single and dtype == JSON else result


@function(lambda a, path: at_paths(a, path, answers.JSON, JSON), sql_names=("json_extract_path",))
def json_extract(a: Subject, path: Paths) -> Expr:
    """Return the value at a [path](json.md#paths) as minified `json`, or null if there is none.

    A list of paths, or a path with a wildcard, gives a list. A row that is not JSON fails.

    >>> evaluate(fn.json_extract("j", "$.tags"), j=['{"tags": ["a", "b"]}', "{}"])
    ['["a","b"]', None]
    """


@function(
    lambda a, path: at_paths(a, path, answers.TEXT, STR), sql_names=("json_extract_path_text",)
)
def json_extract_string(a: Subject, path: Paths) -> Expr:
    """Return the value at a path as text. A string loses its quotes, and JSON's null is null.

    >>> evaluate(fn.json_extract_string("j", "$.tags[0]"), j=['{"tags": ["a"]}', '{"tags": [7]}'])
    ['a', '7']
    """


@function(lambda a, path: at_paths(a, path, answers.SCALAR, STR))
def json_value(a: Subject, path: Paths) -> Expr:
    """Return the JSON text of a string, number or boolean at a path, and null for anything else.

    >>> evaluate(fn.json_value("j", "a"), j=['{"a": "x"}', '{"a": [1]}'])
    ['"x"', None]
    """


@function(lambda a, path: at_paths(a, path, answers.EXISTS, BOOL))
def json_exists(a: Subject, path: Paths) -> Expr:
    """Return whether there is a value at a path, even if that is JSON's null.

    >>> evaluate(fn.json_exists("j", "$.a"), j=['{"a": null}', "{}"])
    [True, False]
    """


@function(lambda a, path: at_paths(a, path, answers.TYPE, STR))
def json_type(a: Subject, path: Paths = "$") -> Expr:
    """Return the type of the value at a path, by DuckDB's name for it.

    That is OBJECT, ARRAY, VARCHAR, BOOLEAN, NULL, UBIGINT, BIGINT if it is negative, or DOUBLE.

    >>> evaluate(fn.json_type("j"), j=["[]", '"a"', "1.5"])
    ['ARRAY', 'VARCHAR', 'DOUBLE']
    """


@function(lambda a, path: at_paths(a, path, answers.LENGTH, U64))
def json_array_length(a: Subject, path: Paths = "$") -> Expr:
    """Return the number of items in the array at a path, as u64. Any other value gives 0.

    >>> evaluate(fn.json_array_length("j", "$.a"), j=['{"a": [1, [2, 3]]}', '{"a": 1}', "{}"])
    [2, 0, None]
    """


def _keys(a: Value, path: Paths) -> Value:
    if isinstance(path, list | tuple) or has_wildcard(parse(path)):
        raise ExpressionError("json_keys takes one path, with no wildcard")
    return at_paths(a, path, answers.KEYS, STR)


@function(_keys)
def json_keys(a: Subject, path: Paths = "$") -> Expr:
    """Return the keys of the object at a path. Any other value gives an empty list.

    >>> evaluate(fn.json_keys("j"), j=['{"a": 1, "b": {"c": 2}}', "7"])
    [['a', 'b'], []]
    """


@function(lambda a: queries.is_valid(document(a)))
def json_valid(a: Subject) -> Expr:
    """Return whether the text is one JSON value.

    >>> evaluate(fn.json_valid("j"), j=['{"a": 1}', "{a: 1}", ""])
    [True, False, False]
    """
