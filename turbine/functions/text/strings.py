"""Functions that measure, search, join and split text."""

import functools
from typing import Any

from pyarrow import types as pat

from turbine.arrow.lists import is_list
from turbine.dtypes import BINARY, BOOL, I32, I64, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, Text, function
from turbine.functions.nested import elements, reshaping, searches
from turbine.functions.text import casing, literals, slicing, splitting
from turbine.functions.text.joining import join_text
from turbine.functions.text.literals import Literal
from turbine.functions.text.routine_functions import RoutineFunction, text_argument
from turbine.functions.types.conversion import convert, literal_value
from turbine.functions.types.promotion import on_text, text
from turbine.ir import ops
from turbine.ir.text import STRUCT, Fused, numbers, routine_call
from turbine.ir.values import Failure, Value, strict, vector
from turbine.lazy import pc
from turbine.native.text import characters as routines
from turbine.native.text import searching
from turbine.native.text.characters import LEFT, RIGHT
from turbine.native.text.prefilter import AT_END, AT_START

__all__ = [
    "concat",
    "contains",
    "ends_with",
    "length",
    "lower",
    "replace",
    "split",
    "starts_with",
    "strlen",
    "strpos",
    "upper",
]


@function(lambda a: vector(casing.LOWER, STR, text(a)), sql_names=("lcase",))
def lower(a: Subject) -> Expr:
    """Convert text to lower case. Each code point maps to exactly one code point.

    >>> evaluate(fn.lower("a"), a=["GoogleBot", "ÉTÉ"])
    ['googlebot', 'été']
    """


@function(lambda a: vector(casing.UPPER, STR, text(a)), sql_names=("ucase",))
def upper(a: Subject) -> Expr:
    """Convert text to upper case. Each code point maps to exactly one code point.

    >>> evaluate(fn.upper("a"), a=["get", "été"])
    ['GET', 'ÉTÉ']
    """


_LENGTH = routine_call(routines.length, STRUCT, cost=2)


def _fuse_length(a: Fused) -> Fused:
    return Fused(ops.to(numbers(I64)(_LENGTH(a.data)), I32), a.valid)


_length = on_text(I32, cost=2, reads_encoded=True, fuse=_fuse_length)(
    lambda values: pc.utf8_length(values)
)


def length_rule(a: Value) -> Value:
    return elements.size(a) if is_list(a.type) or pat.is_map(a.type) else _length(a)


@function(length_rule, sql_names=("len", "char_length", "character_length"))
def length(a: Subject) -> Expr:
    """Return the number of code points in the text, or of items in a list or a map, as i32.

    >>> evaluate(fn.length("a"), a=["été", ""])
    [3, 0]
    """


_count_bytes = RoutineFunction(routines.count_bytes, I64, cost=1)


def _strlen(a: Value) -> Value:
    return _count_bytes(a if a.type == BINARY else text(a))


@function(_strlen, sql_names=("octet_length",))
def strlen(a: Subject) -> Expr:
    """Return the size of text or bytes, in bytes.

    >>> evaluate(fn.strlen("a"), a=["été", ""])
    [5, 0]
    """


def _concat(*args: Any) -> Value:
    *parts, separator = args
    if not separator and any(is_list(part.type) for part in parts):
        return reshaping.concat_or_null(*parts)
    separators = [text_argument(separator)] * bool(separator)
    if len(parts) == 1 and isinstance(separator, Value):  # it is unused, but its nulls still count
        parts, separators = [*parts, slicing.cut_code_points(separator, 0, 0)], []
    texts = [each for part in parts for each in (*separators, convert(part, STR))]
    return vector(join_text, STR, *texts[len(separators) :])


@function(_concat)
def concat(*args: Operand, sep: Text = "") -> Expr:
    """Join the arguments, or return null if any is null. Other types are cast to text.

    Lists are joined into a list.

    >>> evaluate(fn.concat("host", fn.col("port"), sep=":"), host=["a", None], port=[80, 81])
    ['a:80', None]
    """


_has_at_end = RoutineFunction(searching.has_at_end, BOOL, cost=3)


def _has_affix(anchor: int, a: Value, affix: Value | str) -> Value:
    if isinstance(affix, Value):
        return _has_at_end(text(a), text(affix), options=(LEFT if anchor == AT_START else RIGHT,))
    return literals.match(text(a), [Literal(affix.encode(), anchor)])


@function(functools.partial(_has_affix, AT_START), sql_names=("prefix",))
def starts_with(a: Subject, prefix: Text) -> Expr:
    """Return whether the text starts with a literal prefix.

    >>> evaluate(fn.starts_with("path", "/api/"), path=["/api/v1", "/"])
    [True, False]
    """


@function(functools.partial(_has_affix, AT_END), sql_names=("suffix",))
def ends_with(a: Subject, suffix: Text) -> Expr:
    """Return whether the text ends with a literal suffix.

    >>> evaluate(fn.ends_with("path", ".png"), path=["/a.png", "/apng"])
    [True, False]
    """


_contains_each = RoutineFunction(searching.contains, BOOL, cost=6)
_contains_long = on_text(BOOL, cost=60)(lambda values, part: pc.match_substring(values, part))


def _contains(a: Value, part: Value | str) -> Value:
    if is_list(a.type) or pat.is_map(a.type):
        search = searches.contains if is_list(a.type) else elements.has_key
        return search(a, part if isinstance(part, Value) else literal_value(part))
    if isinstance(part, Value):
        return _contains_each(text(a), text(part))
    literal = Literal(part.encode())
    return literals.match(text(a), [literal]) if literal.is_short else _contains_long(a, part)


@function(_contains)
def contains(a: Subject, part: Text) -> Expr:
    """Return whether the text contains a literal substring, a list an item, or a map a key.

    >>> evaluate(fn.contains("a", "a.c"), a=["xa.cx", "abc"])
    [True, False]
    """


_position = RoutineFunction(searching.position, I64, cost=6)


@function(lambda a, part: _position(text(a), text_argument(part)), sql_names=("instr", "position"))
def strpos(a: Subject, part: Text) -> Expr:
    """Return where `part` first occurs, in code points from 0, or -1 if it does not.

    >>> evaluate(fn.strpos("a", "@"), a=["zoé@example.org", "none"])
    [3, -1]
    """


def replace_rule(a: Value, old: Value | str, new: Value | str) -> Value:
    return splitting.replace(text(a), old, new)


@function(replace_rule)
def replace(a: Subject, old: Text, new: Text) -> Expr:
    """Replace every occurrence of the literal `old` with `new`.

    >>> evaluate(fn.replace("a", ".", "-"), a=["1.2.3"])
    ['1-2-3']
    """


def _split(a: Value, pattern: Value | str, max_splits: int) -> Value:
    if isinstance(pattern, Value):
        is_empty = ops.EQUAL(_strlen(pattern := text(pattern)).data, ops.literal(0, I64))
        fails = Failure(is_empty, "the separator is empty")
        pattern = strict(STR, pattern.data, pattern, fails=fails)
    elif not pattern:
        raise ExpressionError("the separator is empty")
    return splitting.split_rule(a, pattern, max_splits)


@function(_split, sql_names=("string_split", "str_split", "string_to_array"))
def split(a: Subject, pattern: Text, max_splits: int = -1) -> Expr:
    """Split text at a literal separator, giving a list. `max_splits=-1` sets no limit.

    >>> evaluate(fn.split("a", " ", max_splits=1), a=["GET / HTTP/1.1"])
    [['GET', '/ HTTP/1.1']]
    """
