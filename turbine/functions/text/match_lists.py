"""Lists of every match of a pattern, or of the text between its matches."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from turbine.functions.text.splitting import TEXTS, as_lists, lists_of_parts
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.lazy import LazyModule

if TYPE_CHECKING:
    import re2

    from turbine.functions.text import matchers
else:
    matchers, re2 = LazyModule("turbine.functions.text.matchers"), LazyModule("re2")


def _after_character(data: bytes, at: int) -> int:
    at += 1
    while at < len(data) and (data[at] & 0xC0) == 0x80:
        at += 1
    return at


def _extract_all(pattern: Any, group: int, data: bytes) -> Iterator[bytes | None]:
    at = 0
    while at <= len(data) and (match := pattern.search(data, at)):
        yield match[group]
        start, end = match.span()
        at = end if end > start else _after_character(data, end)


def _split(pattern: Any, data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data) and (match := pattern.search(data, at)):
        start, end = match.span()
        if end == at:
            start = end = _after_character(data, at)
            if end == len(data):
                break
        yield data[at:start]
        at = end
    yield data[at:]


def with_re2(values: pa.Array, pattern: str, groups: tuple[str, ...], splits: bool) -> pa.Array:
    """List the matches by the general route, a row at a time."""
    compiled = re2.compile(pattern)
    extract = functools.partial(_extract_all, compiled, compiled.groupindex[groups[-1]])
    items = functools.partial(_split, compiled) if splits else extract
    rows = values.cast(pa.large_binary()).to_pylist()
    return as_lists(None if data is None else list(items(data)) for data in rows)


def _with_matcher(
    values: pa.Array, pattern: str, groups: tuple[str, ...], splits: bool
) -> pa.Array:
    write = functools.partial(matchers.write_lists, pattern=pattern, groups=groups, splits=splits)
    # One row, such as a constant, does not repay compiling the pattern.
    found = lists_of_parts(values, write) if len(values) > 1 else None
    return with_re2(values, pattern, groups, splits) if found is None else found


_compiled = array_function(cost=20, keeps_nulls=True)(_with_matcher)
_general = array_function(cost=3000, keeps_nulls=True)(with_re2)


def list_matches(text: Value, pattern: str, groups: tuple[str, ...], splits: bool) -> Value:
    """List the last of the named `groups`, of which the first is the whole pattern."""
    function = _compiled if matchers.has_matcher(pattern, groups) else _general
    return vector(function, TEXTS, text, options=(pattern, groups, splits))
