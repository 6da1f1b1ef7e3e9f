"""Text."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from turbine.dtypes import BOOL, I32, STR, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.functions.support import arrays, formatting
from turbine.functions.support.conversion import convert
from turbine.functions.support.promotion import text
from turbine.ir.ops import ArrayFunction
from turbine.ir.values import Value, vector


def on_text(dtype: DType, cost: int) -> Callable[[Callable[..., pa.Array]], Callable[..., Value]]:
    """Make a rule of a call on one text array and options, which is null only for null."""

    def make_rule(call: Callable[..., pa.Array]) -> Callable[..., Value]:
        array_call = ArrayFunction(call, cost, keeps_nulls=True)
        return lambda a, *options: vector(array_call, dtype, text(a), options=options)

    return make_rule


def _with_room(values: pa.Array) -> pa.Array:
    """Changing case can make text half as long again."""
    return arrays.wide(values) if values.nbytes > arrays.NARROW_LIMIT // 2 else values


@on_text(STR, cost=60)
def _lower(values: pa.Array) -> pa.Array:
    return pc.utf8_lower(_with_room(values))


@function(_lower)
def lower(a: Subject) -> Expr:
    """In lower case, one code point for one.

    >>> evaluate(fn.lower("a"), a=["GoogleBot", "ÉTÉ"])
    ['googlebot', 'été']
    """


@on_text(STR, cost=60)
def _upper(values: pa.Array) -> pa.Array:
    return pc.utf8_upper(_with_room(values))


@function(_upper)
def upper(a: Subject) -> Expr:
    """In upper case, one code point for one.

    >>> evaluate(fn.upper("a"), a=["get", "été"])
    ['GET', 'ÉTÉ']
    """


@on_text(I32, cost=5)
def _length(values: pa.Array) -> pa.Array:
    return pc.utf8_length(values).cast(I32)


@function(_length)
def length(a: Subject) -> Expr:
    """The number of code points, as i32.

    >>> evaluate(fn.length("a"), a=["été", ""])
    [3, 0]
    """


@on_text(STR, cost=15)
def _trim(values: pa.Array, characters: str | None) -> pa.Array:
    if characters is None:
        return pc.utf8_trim_whitespace(values)
    return pc.utf8_trim(values, characters)


@function(_trim)
def trim(a: Subject, characters: str | None = None) -> Expr:
    """Without Unicode white space, or else the given characters, at either end.

    >>> evaluate(fn.trim("a"), a=["  a b\\n"])
    ['a b']
    """


def _concat(*args: Any) -> Value:
    *parts, separator = args
    texts = [convert(part, STR) for part in parts]
    return vector(formatting.join_text, STR, *texts, options=(separator,))


@function(_concat)
def concat(*args: Operand, sep: str = "") -> Expr:
    """The arguments joined, or null if any is. Other types are cast to text.

    >>> evaluate(fn.concat("host", fn.col("port"), sep=":"), host=["a", None], port=[80, 81])
    ['a:80', None]
    """


@function(on_text(BOOL, cost=5)(pc.starts_with))
def starts_with(a: Subject, prefix: str) -> Expr:
    """Whether the text starts with a literal prefix.

    >>> evaluate(fn.starts_with("path", "/api/"), path=["/api/v1", "/"])
    [True, False]
    """


@function(on_text(BOOL, cost=5)(pc.ends_with))
def ends_with(a: Subject, suffix: str) -> Expr:
    """Whether the text ends with a literal suffix.

    >>> evaluate(fn.ends_with("path", ".png"), path=["/a.png", "/apng"])
    [True, False]
    """


@function(on_text(BOOL, cost=60)(pc.match_substring))
def contains(a: Subject, part: str) -> Expr:
    """Whether the text contains a literal part.

    >>> evaluate(fn.contains("a", "a.c"), a=["xa.cx", "abc"])
    [True, False]
    """


@on_text(STR, cost=20)
def slice_text(values: pa.Array, start: int, stop: int | None) -> pa.Array:
    return pc.utf8_slice_codeunits(values, start, stop)


_FAR = 2**40  # beyond the end of any text, yet safe in Arrow's arithmetic


def _substring(a: Value, start: int, length: int | None) -> Value:
    if length is not None and length < 0:
        raise ExpressionError(f"the length is {length}, and cannot be negative")
    start = max(-_FAR, min(start, _FAR))
    if length is None:
        return slice_text(a, start, None)
    if start < 0:
        a, start = slice_text(a, start, None), 0
    return slice_text(a, start, start + min(length, _FAR))


@function(_substring)
def substring(a: Subject, start: int, length: int | None = None) -> Expr:
    """`a[start:][:length]`, in code points from 0. A negative start counts from the end.

    >>> evaluate(fn.substring("a", 1, 3), a=["turbine", "é"])
    ['urb', '']
    """


@on_text(STR, cost=60)
def _replace(values: pa.Array, old: str, new: str) -> pa.Array:
    if not old:  # Arrow would never finish
        return pc.replace_substring_regex(arrays.wide(values), "", new.replace("\\", "\\\\"))
    return pc.replace_substring(arrays.wide(values), old, new)


@function(_replace)
def replace(a: Subject, old: str, new: str) -> Expr:
    """With every literal `old` replaced by `new`.

    >>> evaluate(fn.replace("a", ".", "-"), a=["1.2.3"])
    ['1-2-3']
    """


@on_text(pa.list_(STR), cost=60)
def _split_text(values: pa.Array, pattern: str, max_splits: int) -> pa.Array:
    return pc.split_pattern(arrays.narrow(values), pattern, max_splits=max_splits)


def _split(a: Value, pattern: str, max_splits: int) -> Value:
    if not pattern:
        raise ExpressionError("the separator is empty")
    return _split_text(a, pattern, max(-1, min(max_splits, _FAR)))


@function(_split)
def split(a: Subject, pattern: str, max_splits: int = -1) -> Expr:
    """The parts between a literal separator, as a list. `max_splits=-1` sets no limit.

    >>> evaluate(fn.split("a", " ", max_splits=1), a=["GET / HTTP/1.1"])
    [['GET', '/ HTTP/1.1']]
    """
