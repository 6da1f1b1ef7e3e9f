"""Functions of regular expressions, in RE2's syntax."""

import itertools
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, I64, STR
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr, Subject, function
from turbine.functions.text import literals, patterns
from turbine.functions.text.strings import replace_rule
from turbine.functions.text.tokens import CLASS
from turbine.functions.types.promotion import on_text, text
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, found, nth_text
from turbine.ir.values import Value, constant, keep_where, strict, vector
from turbine.lazy import LazyModule, pc
from turbine.native import interop
from turbine.native.text.joining import excerpt

if TYPE_CHECKING:
    from turbine.functions.text import matchers
else:
    matchers = LazyModule("turbine.functions.text.matchers")

__all__ = ["regex_extract", "regex_match", "regex_replace"]

# The properties of a function whose kernel form calls a matcher.
_COMPILED: dict[str, Any] = {"may_decline": True, "generates_routine": True}


def compile_pattern(pattern: str) -> Any:
    """Compile a pattern with RE2, or raise. Arrow runs the same engine, but cannot list groups."""
    import re2

    if r"\C" in _SYNTAX.findall(pattern):
        raise ExpressionError(r"\C is not supported, because it can split a character")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ExpressionError(
            f"{pattern!r} is not an RE2 pattern: {error.args[0].decode()}"
        ) from None


def search_with_re2(values: pa.Array, pattern: str) -> pa.Array:
    """Return whether the pattern matches in each text, by the general route."""
    rows = _prefilter(values, pattern)
    if rows is None:
        return pc.match_substring_regex(values, pattern)
    return pc.replace_with_mask(rows, rows, pc.match_substring_regex(values.filter(rows), pattern))


def _prefilter(values: pa.Array, pattern: str) -> pa.Array | None:
    """Return the rows that contain a literal that every match needs.

    Return None if the pattern has no such literals, or if they rule out too few rows to pay.
    """
    required = patterns.extract_literals(pattern).required
    rows = literals.search_column(values, required) if required else None
    return rows if rows is not None and 4 * rows.true_count < 3 * len(rows) else None


def _fuse_search(subject: Fused, pattern: str) -> Fused:
    return Fused(found(matchers.matcher(pattern)(subject.data)), subject.valid)


_matches = on_text(BOOL, cost=150)(search_with_re2)
_matches_compiled = on_text(BOOL, cost=150, fuse=_fuse_search, **_COMPILED)(search_with_re2)


def _regex_match(a: Value, pattern: str) -> Value:
    compile_pattern(pattern)
    exact = patterns.extract_literals(pattern).exact
    if exact is not None:
        return literals.match(text(a), *exact)
    return (_matches_compiled if matchers.has_matcher(pattern) else _matches)(a, pattern)


@function(_regex_match, sql_names=("regexp_matches",))
def regex_match(a: Subject, pattern: str) -> Expr:
    """Return whether the pattern matches anywhere in the text.

    >>> evaluate(fn.regex_match("ua", "bot|crawler"), ua=["googlebot/2.1", "firefox"])
    [True, False]
    """


# Matches the opening of an unnamed group, and the quoted runs, escapes and character classes
# inside which a parenthesis is plain text.
_SYNTAX = re.compile(rf"\\Q.*?(?:\\E|\Z)|\\.|{CLASS}|\((?!\?)", re.DOTALL)


def name_groups(pattern: str, prefix: str | None) -> str:
    """Name the unnamed groups with a prefix and a number, or for None make them non-capturing."""
    numbers = itertools.count()

    def rewrite(token: re.Match[str]) -> str:
        if token[0] != "(":
            return token[0]
        return "(?:" if prefix is None else f"(?P<{prefix}{next(numbers)}>"

    return _SYNTAX.sub(rewrite, pattern)


@array_function(cost=600)
def _find_groups(values: pa.Array, pattern: str, groups: tuple[str, ...]) -> pa.Array:
    """Return the offset and size of each group's match.

    Unlike the matched text, these tell a group that took no part from one that matched nothing.
    """
    if (rows := _prefilter(values, pattern)) is not None:
        values = keep_where.call(rows.fill_null(False), values)
    return pc.extract_regex_span(values, pattern)


@array_function(cost=5)
def _extract_group(
    values: pa.Array, spans: pa.Array, pattern: str, groups: tuple[str, ...], group: str
) -> pa.Array:
    """Copy out the text of one group, given the result of `_find_groups`."""
    pairs = pc.struct_field(spans, [spans.type.get_field_index(group)])
    width, validity = pairs.type.value_type.byte_width, arrays.validity(pairs)
    first_pair = arrays.address(pairs.values) + 2 * width * pairs.offset
    found = validity.address if validity else 0
    return interop.select_text(excerpt, interop.describe(values), first_pair, width, found)


def _fuse_find(subject: Fused, pattern: str, groups: tuple[str, ...]) -> Fused:
    return Fused(matchers.matcher(pattern, groups)(subject.data), subject.valid)


def _fuse_extract(
    subject: Fused, _: Fused, pattern: str, groups: tuple[str, ...], group: str
) -> Fused:
    spans = nth_text(groups.index(group))(_fuse_find(subject, pattern, groups).data)
    return Fused(spans, subject.valid & found(spans))


_find_compiled = replace(_find_groups, fuse=_fuse_find, **_COMPILED)
_extract_compiled = replace(_extract_group, fuse=_fuse_extract, **_COMPILED)


def _regex_extract(a: Value, pattern: str, group: str) -> Value:
    groups = tuple(compile_pattern(pattern).groupindex)
    if group not in groups:
        hint = suggest(group, groups, "groups") if groups else f"name one as (?P<{group}>...)"
        raise ExpressionError(f"the pattern has no group named {group!r}; {hint}")
    pattern = name_groups(pattern, None)
    if compile_pattern(pattern).groups != len(groups):
        raise ExpressionError("the pattern has two groups of one name")
    a = text(a)
    is_compiled = matchers.has_matcher(pattern, groups)
    find = _find_compiled if is_compiled else _find_groups
    extract = _extract_compiled if is_compiled else _extract_group
    # All the groups of one pattern share this op, and so one pass over the text.
    spans_type = pa.struct(dict.fromkeys(groups, pa.list_(I64, 2)))
    spans = vector(find, spans_type, a, options=(pattern, groups))
    result = vector(extract, STR, a, spans, options=(pattern, groups, group))
    # Only `extract` may read the spans, even their validity, as a kernel cannot write them out.
    return replace(result, failure=strict(STR, result.data, a).failure)


@function(_regex_extract)
def regex_extract(a: Subject, pattern: str, group: str) -> Expr:
    """Return a named group of the first match.

    The result is null if there is no match, or if the group took no part in it.

    >>> evaluate(fn.regex_extract("a", r"(id|key)=(?P<n>\\d+)", "n"), a=["x id=42", "none"])
    ['42', None]
    """


@on_text(STR, cost=400)
def _replace_matches(values: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(arrays.wide(values), pattern, replacement)


def _matches_inside_a_character(pattern: str) -> bool:
    """Return whether a pattern matches the empty text between two bytes of one character."""
    return compile_pattern(pattern).match("é".encode(), 1, 1) is not None


def _regex_replace(a: Value, pattern: str, replacement: str) -> Value:
    if r"\B" in _SYNTAX.findall(pattern) and _matches_inside_a_character(pattern):
        raise ExpressionError(
            r"the pattern can match nothing but \B, which would split a character"
        )
    compile_pattern(pattern)
    try:
        _replace_matches(constant("", STR), pattern, replacement)
    except pa.ArrowInvalid as error:
        raise ExpressionError(f"cannot replace with {replacement!r}: {error}") from None
    plain = patterns.extract_literals(pattern).plain
    if plain is not None and "\\" not in replacement:
        return replace_rule(a, plain, replacement)
    return _replace_matches(a, pattern, replacement)


@function(_regex_replace)
def regex_replace(a: Subject, pattern: str, replacement: str) -> Expr:
    """Replace every match of a pattern.

    In the replacement, `\\1` stands for the first group and `\\0` for the whole match.

    >>> evaluate(fn.regex_replace("path", r"/\\d+", "/:id"), path=["/users/7/posts/12"])
    ['/users/:id/posts/:id']
    """
