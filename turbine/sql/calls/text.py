"""DuckDB's functions of text."""

import functools
import re

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.functions.text.regex import compile_pattern, name_groups
from turbine.sql import typed
from turbine.sql.calls.nested import list_extract
from turbine.sql.calls.registry import (
    constant_integer,
    constant_text,
    translation,
)
from turbine.sql.constants import Term, expression

# The characters that DuckDB's `trim` removes by default.
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _concat_operand(term: Term) -> Expr:
    """Prepare a value for concatenation, which will convert it to text."""
    return expression(term) if isinstance(term, str) else typed.sql_zoned_as_text(expression(term))


def concat_operator(a: Term, b: Term) -> Term:
    """Translate `a || b`."""
    return fn.concat(_concat_operand(a), _concat_operand(b))


@translation
def concat(first: Term, *rest: Term) -> Term:
    return fn.concat(
        *(fn.if_null(_concat_operand(t).cast("str"), fn.lit("")) for t in (first, *rest))
    )


@translation
def concat_ws(separator: Term, first: Term, *rest: Term) -> Term:
    separator_text = constant_text(separator, "the separator")
    prefixed = (concat_operator(separator_text, part) for part in (first, *rest))
    return fn.substring(expression(concat(*prefixed)), len(separator_text))


@translation
def substring(a: Term, start: Term, length: Term = 2**32) -> Term:
    text, first, count = (
        expression(a),
        constant_integer(start, "the start"),
        constant_integer(length, "the length"),
    )
    # As in DuckDB, the range is computed first, and only then clipped to the text.
    begin, end = sorted((first, first + count))
    if first >= 0:
        begin = max(begin, 1)
        return fn.substring(text, begin - 1, max(end - begin, 0))
    tail = fn.substring(text, begin)
    return tail if end >= 0 else typed.sql_drop_last(tail, -end)


@translation
def left(a: Term, count: Term) -> Term:
    size = constant_integer(count, "the count")
    return substring(a, 1, size) if size >= 0 else substring(a, size, -(2**32))


@translation
def right(a: Term, count: Term) -> Term:
    size = constant_integer(count, "the count")
    return fn.substring(expression(a), -size, None if size else 0)


def _any_of(characters: Term) -> str:
    """Return a pattern for a run of any of some characters."""
    codes = "".join(
        f"\\x{{{ord(c):x}}}" for c in constant_text(characters, "the characters to trim")
    )
    return f"[{codes}]+" if codes else ""


@translation
def trim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.trim(expression(a), constant_text(characters, "the characters to trim"))


@translation
def ltrim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.regex_replace(expression(a), f"^{_any_of(characters)}", "")


@translation
def rtrim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.regex_replace(expression(a), f"{_any_of(characters)}$", "")


@translation
def replace(a: Term, old: Term, new: Term) -> Term:
    before, after = constant_text(old, "the text to replace"), constant_text(new, "the replacement")
    return fn.replace(expression(a), before, after) if before else fn.substring(expression(a), 0)


def _or_empty(result: Term, *subjects: Term) -> Expr:
    """Replace a null result with empty text, unless one of the subjects is null."""
    found = fn.if_null(expression(result), fn.lit(""))
    present = functools.reduce(fn.and_, (fn.is_not_null(expression(each)) for each in subjects))
    return fn.when(present).then(found)


@translation
def split_part(a: Term, separator: Term, index: Term) -> Term:
    return _or_empty(
        list_extract(fn.split(expression(a), constant_text(separator, "the separator")), index),
        a,
        index,
    )


@translation
def regexp_full_match(a: Term, pattern: Term) -> Term:
    # Check the pattern alone first, so that a stray bracket cannot close our group.
    compile_pattern(constant_text(pattern, "the pattern"))
    return fn.regex_match(expression(a), rf"\A(?:{pattern})\z")


@translation
def regexp_extract(a: Term, pattern: Term, group: Term = 0) -> Term:
    source, number = constant_text(pattern, "the pattern"), constant_integer(group, "the group")
    if not 0 <= number <= compile_pattern(source).groups:
        raise ExpressionError(f"the pattern {source!r} has no group {number}")
    source = name_groups(f"({source})", "group_")
    names = {index: name for name, index in compile_pattern(source).groupindex.items()}
    return _or_empty(fn.regex_extract(expression(a), source, names[number + 1]), a)


@translation
def regexp_replace(a: Term, pattern: Term, replacement: Term, options: Term = "") -> Term:
    source, new = (
        constant_text(pattern, "the pattern"),
        constant_text(replacement, "the replacement"),
    )
    flags = set(constant_text(options, "the options"))
    if not flags <= set("gis"):
        raise ExpressionError("regexp_replace takes the options g, i and s")
    groups = compile_pattern(source).groups
    source = f"(?{''.join(sorted(flags - {'g'}))}:{source})"
    if "g" in flags:
        return fn.regex_replace(expression(a), source, new)
    if any(digit and int(digit) > groups for digit in re.findall(r"\\(?:(\d)|.)", new)):
        raise ExpressionError(f"the replacement {new!r} names a group that the pattern lacks")
    if groups > 7:
        raise ExpressionError("regexp_replace without 'g' takes at most 7 groups")
    # To replace only the first match, match all that follows it too, and put that back.
    new = re.sub(r"\\(.)", lambda m: f"\\{int(m[1]) + 1}" if m[1] in "012345678" else m[0], new)
    return fn.regex_replace(expression(a), f"({source})((?s:.*))", f"{new}\\{groups + 2}")


def like(a: Term, pattern: Term, escape: Term = "", *, any_case: bool = False) -> Expr:
    """Translate LIKE, to a plain comparison or search if possible, and otherwise to a pattern."""
    source, escape_char = (
        constant_text(pattern, "a LIKE pattern"),
        constant_text(escape, "the escape"),
    )
    text = fn.lower(expression(a)) if any_case else expression(a)
    parts = re.findall(f"{re.escape(escape_char)}.?|." if escape_char else ".", source, re.DOTALL)
    if escape_char and parts[-1:] == [escape_char]:
        raise ExpressionError(f"the LIKE pattern {source!r} ends with its escape")
    wildcards = {
        symbol: regex for symbol, regex in {"%": ".*", "_": "."}.items() if symbol != escape_char
    }
    letters = [part[-1].lower()[0] if any_case else part[-1] for part in parts]
    shape = "".join(part if part in wildcards else "x" for part in parts)
    if match := re.fullmatch("(%*)(x*)(%*)", shape):
        word = "".join(letters[match.start(2) : match.end(2)])
        if match[1]:
            return fn.contains(text, word) if match[3] else fn.ends_with(text, word)
        return fn.starts_with(text, word) if match[3] else text == word
    pieces = (
        wildcards.get(part, f"\\x{{{ord(c):x}}}") for part, c in zip(parts, letters, strict=True)
    )
    return fn.regex_match(text, rf"(?s)\A{''.join(pieces)}\z")
