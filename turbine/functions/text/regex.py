"""Functions of regular expressions, in RE2's syntax.

`flags` may have `i` to ignore case, `s` to let `.` match a newline, and `m` to let `^` and `$`
match at the ends of each line.
"""

import functools
import itertools
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, I64, STR
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr, Subject, function
from turbine.expr.node import Node
from turbine.functions.conditional import first_non_null
from turbine.functions.text import characters, literals, match_lists, patterns, slicing
from turbine.functions.text.joining import join_text
from turbine.functions.text.strings import length_rule, replace_rule
from turbine.functions.text.tokens import CLASS
from turbine.functions.types.promotion import on_text, text
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, Prepared, found, nth_text
from turbine.ir.values import Value, constant, keep_where, strict, vector
from turbine.lazy import LazyModule, pc
from turbine.native import interop
from turbine.native.text.joining import excerpt
from turbine.native.text.mapping import CharacterMap

if TYPE_CHECKING:
    from turbine.functions.text import matchers
else:
    matchers = LazyModule("turbine.functions.text.matchers")

__all__ = [
    "regex_extract",
    "regex_match",
    "regex_replace",
    "regexp_escape",
    "regexp_extract_all",
    "regexp_split_to_array",
]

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


def _with_flags(pattern: str, flags: str) -> str:
    """Check a pattern and its flags, and return them as one pattern."""
    compile_pattern(pattern)
    if not set(flags) <= set("ims"):
        raise ExpressionError(f"the flags are {flags!r}, and may have only i, m and s")
    return f"(?{''.join(sorted(set(flags)))}){pattern}" if flags else pattern


def _without_flags(node: Node) -> Node | None:
    """Return the call that stands in stored state for one that has no flags."""
    if node.options.get("flags") != "":
        return None
    return replace(node, options={key: v for key, v in node.options.items() if key != "flags"})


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


def _regex_match(a: Value, pattern: str, flags: str) -> Value:
    pattern = _with_flags(pattern, flags)
    exact = patterns.extract_literals(pattern).exact
    if exact is not None:
        return literals.match(text(a), *exact)
    return (_matches_compiled if matchers.has_matcher(pattern) else _matches)(a, pattern)


@function(_regex_match, stored_as=_without_flags)
def regex_match(a: Subject, pattern: str, flags: str = "") -> Expr:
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


def enclosed(pattern: str, opening: str) -> str:
    """Put a pattern that RE2 has accepted in a group, after ending any quoted run left open."""
    last = [*_SYNTAX.findall(pattern)][-1:]
    is_open = any(token.startswith(r"\Q") and not token.endswith(r"\E") for token in last)
    return opening + pattern + r"\E" * is_open + ")"


def _numbered(pattern: str) -> tuple[str, list[str]]:
    """Return a pattern in which each group has a name, and those names from group 0 on."""
    prefix = "group_"
    while prefix in pattern:
        prefix += "_"
    named = name_groups(enclosed(pattern, "("), prefix)
    compiled = compile_pattern(named)
    if compiled.groups != len(compiled.groupindex):
        raise ExpressionError("the pattern has two groups of one name")
    return named, sorted(compiled.groupindex, key=compiled.groupindex.get)


def _group_number(pattern: str, group: str | int) -> int:
    """Return the number of a group that a pattern must have."""
    compiled = compile_pattern(pattern)
    if isinstance(group, int):
        if not 0 <= group <= compiled.groups:
            raise ExpressionError(
                f"the pattern has no group {group}; its last is {compiled.groups}"
            )
        return group
    if group not in (groups := compiled.groupindex):
        hint = suggest(group, groups, "groups") if groups else f"name one as (?P<{group}>...)"
        raise ExpressionError(f"the pattern has no group named {group!r}; {hint}")
    return int(groups[group])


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


def _regex_extract(a: Value, pattern: str, group: str | int, flags: str) -> Value:
    number = _group_number(pattern := _with_flags(pattern, flags), group)
    if isinstance(group, int):
        pattern, names = _numbered(pattern)
        group = names[number]
    groups = tuple(compile_pattern(pattern).groupindex)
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


@function(_regex_extract, stored_as=_without_flags)
def regex_extract(a: Subject, pattern: str, group: str | int = 0, flags: str = "") -> Expr:
    """Return a group of the first match, by its name or its number. Group 0 is the whole match.

    The result is null if there is no match, or if the group took no part in it.

    >>> evaluate(fn.regex_extract("a", r"(id|key)=(?P<n>\\d+)", "n"), a=["x id=42", "none"])
    ['42', None]
    >>> evaluate(fn.regex_extract("a", r"(id|key)=\\d+", 1, flags="i"), a=["x ID=42"])
    ['ID']
    """


@on_text(STR, cost=400)
def _replace_matches(values: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(arrays.wide(values), pattern, replacement)


def _require_whole_characters(pattern: str) -> None:
    """Raise if a pattern matches the empty text between two bytes of one character."""
    if r"\B" in _SYNTAX.findall(pattern) and compile_pattern(pattern).match("é".encode(), 1, 1):
        raise ExpressionError(
            r"the pattern can match nothing but \B, which would split a character"
        )


def _regex_replace(a: Value, pattern: str, replacement: str, flags: str) -> Value:
    pattern = _with_flags(pattern, flags)
    _require_whole_characters(pattern)
    try:
        _replace_matches(constant("", STR), pattern, replacement)
    except pa.ArrowInvalid as error:
        raise ExpressionError(f"cannot replace with {replacement!r}: {error}") from None
    plain = patterns.extract_literals(pattern).plain
    if plain is not None and "\\" not in replacement:
        return replace_rule(a, plain, replacement)
    if _is_replaced_in_kernel(pattern):
        return _replace_start(text(a), pattern, replacement)
    return _replace_matches(a, pattern, replacement)


def _is_replaced_in_kernel(pattern: str) -> bool:
    """Return whether a pattern has a matcher, and at most one match, at the start of the text."""
    if not matchers.is_anchored(pattern):
        return False
    try:
        named, names = _numbered(pattern)
    except ExpressionError:  # two groups have one name, which does not matter to a replacement
        return False
    return matchers.has_matcher(named, tuple(names))


def _replace_start(a: Value, pattern: str, replacement: str) -> Value:
    """Join the replacement's parts and the text after the match, or keep a text with no match."""
    whole, parts = _regex_extract(a, pattern, 0, ""), []
    for number, literal in re.findall(r"\\(\d)|((?:[^\\]|\\\\)+)", replacement):
        if number:
            group = _regex_extract(a, pattern, int(number), "")
            parts.append(first_non_null(group, constant("", STR)))
        else:
            parts.append(constant(literal.replace("\\\\", "\\"), STR))
    rest = slicing.substring_rule(slicing.cut_code_points, a, length_rule(whole), None)
    return first_non_null(vector(join_text, STR, *parts, rest) if parts else rest, a)


@function(_regex_replace, stored_as=_without_flags)
def regex_replace(a: Subject, pattern: str, replacement: str, flags: str = "") -> Expr:
    """Replace every match of a pattern.

    In the replacement, `\\1` stands for the first group and `\\0` for the whole match.

    >>> evaluate(fn.regex_replace("path", r"/\\d+", "/:id"), path=["/users/7/posts/12"])
    ['/users/:id/posts/:id']
    """


def _list_matches(a: Value, pattern: str, group: str | int, flags: str, splits: bool) -> Value:
    number = _group_number(pattern := _with_flags(pattern, flags), group)
    _require_whole_characters(pattern)
    pattern, names = _numbered(pattern)
    groups = tuple(dict.fromkeys([names[0], names[number]]))
    return match_lists.list_matches(text(a), pattern, groups, splits)


@function(lambda a, pattern, group, flags: _list_matches(a, pattern, group, flags, splits=False))
def regexp_extract_all(a: Subject, pattern: str, group: str | int = 0, flags: str = "") -> Expr:
    """Return a list with one group of every match. It has a null where the group took no part.

    >>> evaluate(fn.regexp_extract_all("a", r"#(\\w+)", 1), a=["#tea and #cake", "none"])
    [['tea', 'cake'], []]
    """


@function(
    lambda a, pattern, flags: _list_matches(a, pattern, 0, flags, splits=True),
    sql_names=("string_split_regex", "str_split_regex"),
)
def regexp_split_to_array(a: Subject, pattern: str, flags: str = "") -> Expr:
    """Split text at each match of a pattern, giving a list.

    An empty match at the start of an item makes that item one code point.

    >>> evaluate(fn.regexp_split_to_array("a", r"[,;]\\s*"), a=["a, b;c"])
    [['a', 'b', 'c']]
    """


@functools.cache
def _escapes() -> CharacterMap:
    special = (each for each in map(chr, range(1, 0x80)) if not (each.isalnum() or each == "_"))
    return characters.character_map({"\0": r"\x00"} | {each: "\\" + each for each in special})


@function(lambda a: characters.map_characters(text(a), options=(Prepared(_escapes, ()),)))
def regexp_escape(a: Subject) -> Expr:
    """Return a pattern that matches exactly the text.

    >>> print(*evaluate(fn.regexp_escape("a"), a=["1.5*x"]))
    1\\.5\\*x
    """
