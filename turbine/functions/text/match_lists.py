"""Lists of every match of a pattern, or of the text between its matches."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.functions.text.splitting import TEXTS, as_lists, bytes_as_text, lists_of_parts
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.lazy import LazyModule, pc
from turbine.native import interop

if TYPE_CHECKING:
    import re2

    from turbine.functions.text.matchers import listing
else:
    listing, re2 = LazyModule("turbine.functions.text.matchers.listing"), LazyModule("re2")

_MARK = b"\xff"
_MAX_REWRITTEN_GROUP = 9  # a replacement names a group by one digit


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


@functools.lru_cache(maxsize=64)
def _can_match_nothing(pattern: str) -> bool:
    """Return whether a pattern has an empty match between any two kinds of character."""
    kinds, compiled = ("", "a", " ", "\n"), re2.compile(pattern)
    contexts = itertools.product(kinds, kinds)
    return any(compiled.match(a + b, len(a), len(a)) for a, b in contexts)


def _by_marking(values: pa.Array, pattern: str, group: int, splits: bool) -> pa.Array | None:
    """Have Arrow mark every match with a byte that UTF-8 lacks, and then cut the text there.

    Return None where that might give other items than searching a match at a time.
    """
    if group > _MAX_REWRITTEN_GROUP or _can_match_nothing(pattern):
        return None
    wide = arrays.wide(values)
    if pc.match_substring(wide.view(pa.large_binary()), _MARK).true_count:
        return None
    marks = _MARK if splits else b"%s\\%d%s" % (_MARK, group, _MARK)
    marked = pc.replace_substring_regex(wide, pattern, marks).view(pa.large_binary())
    parts = pc.split_pattern(marked, _MARK)
    items, offsets = parts.values, arrays.numbers(parts, np.int32, len(parts) + 1)
    if not splits:  # a row's parts are in turn the text before a match, and its group
        counts = np.diff(offsets) // 2
        items = items.take(arrays.from_numbers(interop.ranges(counts, offsets[:-1] + 1, 2)))
        if group > 1 and pc.min(pc.binary_length(items)).as_py() == 0:
            return None  # the group may have taken no part
        offsets = np.concatenate([[0], np.cumsum(counts)])
    buffers = [arrays.validity(values), pa.py_buffer(offsets.astype(np.int64))]
    lists = pa.Array.from_buffers(pa.large_list(items.type), len(values), buffers, children=[items])
    return bytes_as_text(lists)


def with_re2(values: pa.Array, pattern: str, groups: tuple[str, ...], splits: bool) -> pa.Array:
    """List the matches by the general route."""
    compiled = re2.compile(pattern)
    group = compiled.groupindex[groups[-1]]
    if len(values) > 1 and (found := _by_marking(values, pattern, group, splits)) is not None:
        return found
    items = (
        functools.partial(_split, compiled)
        if splits
        else functools.partial(_extract_all, compiled, group)
    )
    rows = values.cast(pa.large_binary()).to_pylist()
    return as_lists(None if data is None else list(items(data)) for data in rows)


def _with_matcher(
    values: pa.Array, pattern: str, groups: tuple[str, ...], splits: bool
) -> pa.Array:
    write = functools.partial(listing.write_lists, pattern=pattern, groups=groups, splits=splits)
    # One row, such as a constant, does not repay compiling the pattern.
    found = lists_of_parts(values, write) if len(values) > 1 else None
    return with_re2(values, pattern, groups, splits) if found is None else found


_compiled = array_function(cost=20, keeps_nulls=True)(_with_matcher)
_general = array_function(cost=500, keeps_nulls=True)(with_re2)


def list_matches(text: Value, pattern: str, groups: tuple[str, ...], splits: bool) -> Value:
    """List the last of the named `groups`, of which the first is the whole pattern."""
    function = _compiled if listing.can_list(pattern, groups) else _general
    return vector(function, TEXTS, text, options=(pattern, groups, splits))
