"""Functions of text that take no regular expression."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, I32, I64, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.functions.text import casing, literals, splitting
from turbine.functions.text.joining import join_text
from turbine.functions.text.literals import Literal
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import on_text, text
from turbine.ir import ops
from turbine.ir.text import STRUCT, Fused, integer, numbers, prepared, routine_call
from turbine.ir.values import Value, constant, vector
from turbine.lazy import pc
from turbine.native.text import characters as routines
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
    "substring",
    "trim",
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


@function(_length, sql_names=("len", "char_length"))
def length(a: Subject) -> Expr:
    """Return the number of code points in the text, as i32.

    >>> evaluate(fn.length("a"), a=["été", ""])
    [3, 0]
    """


_TRIM = routine_call(routines.trim, STR, cost=3)


@functools.cache
def _white_space() -> str:
    return "".join(filter(str.isspace, map(chr, range(0x3001))))  # the ideographic space is last


@functools.lru_cache(maxsize=32)
def character_set(characters: str | None) -> routines.CharacterSet:
    """Return the native table of some characters, or of Unicode white space for None."""
    points = list(map(ord, _white_space() if characters is None else characters))
    table = np.bincount(np.array(points, np.int64), minlength=256) > 0
    return routines.CharacterSet(table.ctypes.data, len(table), _owners=table)


def _fuse_trim(a: Fused, characters: str | None) -> Fused:
    return Fused(_TRIM(a.data, prepared(character_set, characters)), a.valid)


@on_text(STR, cost=5, reads_encoded=True, fuse=_fuse_trim)
def _trim(values: pa.Array, characters: str | None) -> pa.Array:
    return pc.utf8_trim(values, _white_space() if characters is None else characters)


@function(_trim)
def trim(a: Subject, characters: str | None = None) -> Expr:
    """Remove Unicode white space, or else the given characters, from both ends of the text.

    >>> evaluate(fn.trim("a"), a=["  a b\\n"])
    ['a b']
    """


def _concat(*args: Any) -> Value:
    *parts, separator = args
    separators = [constant(separator, STR)] * bool(separator)
    texts = [each for part in parts for each in (*separators, convert(part, STR))]
    return vector(join_text, STR, *texts[len(separators) :])


@function(_concat)
def concat(*args: Operand, sep: str = "") -> Expr:
    """Join the arguments, or return null if any is null. Other types are cast to text.

    >>> evaluate(fn.concat("host", fn.col("port"), sep=":"), host=["a", None], port=[80, 81])
    ['a:80', None]
    """


@function(
    lambda a, prefix: literals.match(text(a), [Literal(prefix.encode(), AT_START)]),
    sql_names=("prefix",),
)
def starts_with(a: Subject, prefix: str) -> Expr:
    """Return whether the text starts with a literal prefix.

    >>> evaluate(fn.starts_with("path", "/api/"), path=["/api/v1", "/"])
    [True, False]
    """


@function(
    lambda a, suffix: literals.match(text(a), [Literal(suffix.encode(), AT_END)]),
    sql_names=("suffix",),
)
def ends_with(a: Subject, suffix: str) -> Expr:
    """Return whether the text ends with a literal suffix.

    >>> evaluate(fn.ends_with("path", ".png"), path=["/a.png", "/apng"])
    [True, False]
    """


_contains_long = on_text(BOOL, cost=60)(lambda values, part: pc.match_substring(values, part))


def _contains(a: Value, part: str) -> Value:
    literal = Literal(part.encode())
    return literals.match(text(a), [literal]) if literal.is_short else _contains_long(a, part)


@function(_contains)
def contains(a: Subject, part: str) -> Expr:
    """Return whether the text contains a literal substring.

    >>> evaluate(fn.contains("a", "a.c"), a=["xa.cx", "abc"])
    [True, False]
    """


_SUBSTRING = routine_call(routines.substring, STR, cost=3)


def _fuse_slice(a: Fused, start: int, length: int) -> Fused:
    return Fused(_SUBSTRING(a.data, integer(start), integer(length)), a.valid)


@on_text(STR, cost=4, reads_encoded=True, fuse=_fuse_slice)
def _slice(values: pa.Array, start: int, length: int) -> pa.Array:
    return arrays.per_value(lambda value: value[start:][:length], values, STR)


_MAX_POSITION = 2**40  # beyond the end of any text, yet safe to add to


def _substring(a: Value, start: int, length: int | None) -> Value:
    if length is not None and length < 0:
        raise ExpressionError(f"the length is {length}, and cannot be negative")
    start = max(-_MAX_POSITION, min(start, _MAX_POSITION))
    return _slice(a, start, _MAX_POSITION if length is None else min(length, _MAX_POSITION))


@function(_substring, sql_names=("substr",))
def substring(a: Subject, start: int, length: int | None = None) -> Expr:
    """Return `a[start:][:length]`, counted in code points from 0.

    A negative start counts from the end.

    >>> evaluate(fn.substring("a", 1, 3), a=["turbine", "é"])
    ['urb', '']
    """


def replace_rule(a: Value, old: str, new: str) -> Value:
    return splitting.replace(text(a), old, new)


@function(replace_rule)
def replace(a: Subject, old: str, new: str) -> Expr:
    """Replace every occurrence of the literal `old` with `new`.

    >>> evaluate(fn.replace("a", ".", "-"), a=["1.2.3"])
    ['1-2-3']
    """


def _split(a: Value, pattern: str, max_splits: int) -> Value:
    if not pattern:
        raise ExpressionError("the separator is empty")
    options = (pattern, max(-1, min(max_splits, _MAX_POSITION)))
    return vector(splitting.split, pa.list_(STR), text(a), options=options)


@function(_split, sql_names=("string_split", "str_split"))
def split(a: Subject, pattern: str, max_splits: int = -1) -> Expr:
    """Split text at a literal separator, giving a list. `max_splits=-1` sets no limit.

    >>> evaluate(fn.split("a", " ", max_splits=1), a=["GET / HTTP/1.1"])
    [['GET', '/ HTTP/1.1']]
    """
