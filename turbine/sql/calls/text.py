"""DuckDB's functions of text. Those that take a pattern are in `patterns`."""

import functools
from collections.abc import Callable

from turbine import functions as fn
from turbine.expr import Expr
from turbine.sql import typed
from turbine.sql.calls.nested import list_extract
from turbine.sql.calls.registry import (
    SYNONYMS,
    constant_integer,
    constant_text,
    translation,
)
from turbine.sql.constants import Term, expression

# The characters that DuckDB's `trim` removes by default.
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_LONGEST = 2**32  # the greatest position and length that DuckDB takes


def _concat_operand(term: Term) -> Expr:
    """Prepare a value for concatenation, which will convert it to text."""
    return expression(term) if isinstance(term, str) else typed.sql_zoned_as_text(expression(term))


def concat_operator(a: Term, b: Term) -> Term:
    """Translate `a || b`."""
    return typed.sql_concat(expression(a), expression(b))


@translation
def concat(first: Term, *rest: Term) -> Term:
    if any(isinstance(term, list) for term in (first, *rest)):
        return fn.list_concat(*map(expression, (first, *rest)))
    return fn.concat(
        *(fn.if_null(_concat_operand(t).cast("str"), fn.lit("")) for t in (first, *rest))
    )


def _text(term: Term) -> Expr | str:
    """Return an argument that is constant text as it is, and any other as an expression."""
    if term is None:  # a bare null would mean that the argument was left out
        return typed.sql_cast(fn.lit(None), "str")
    return term if isinstance(term, str) else expression(term)


def _wide(term: Term) -> Expr:
    """Return an integer as 64 bits, so that arithmetic on positions does not overflow."""
    return expression(term) + fn.lit(0, "i64")


@translation
def concat_ws(separator: Term, first: Term, *rest: Term) -> Term:
    prefixed = (concat_operator(separator, part) for part in (first, *rest))
    size = len(separator) if isinstance(separator, str) else fn.length(expression(separator))
    return fn.substring(expression(concat(*prefixed)), size)


def _slice(
    substring: Callable[..., Expr], left: Callable[..., Expr], a: Term, start: Term, length: Term
) -> Expr:
    """Select a range of positions from 1. As in DuckDB, it is clipped only once it is computed."""
    first = _wide(start)
    last = first + expression(length)
    begin, end = fn.min2(first, last), fn.max2(first, last)
    clipped = fn.max2(begin, 1)
    skipped = fn.when(first >= 0).then(clipped - 1).otherwise(begin)
    from_end = fn.when(end < 0).then(end).otherwise(_LONGEST)
    count = fn.when(first >= 0).then(fn.max2(end - clipped, 0)).otherwise(from_end)
    return left(substring(expression(a), skipped), count)


@translation
def substring(a: Term, start: Term, length: Term = _LONGEST) -> Term:
    if type(start) is not int or type(length) is not int:
        return _slice(fn.substring, fn.left, a, start, length)
    begin, end = sorted((start, start + length))
    if start >= 0:
        begin = max(begin, 1)
        return fn.substring(expression(a), begin - 1, max(end - begin, 0))
    tail = fn.substring(expression(a), begin)
    return tail if end >= 0 else typed.sql_drop_last(tail, -end)


@translation
def substring_grapheme(a: Term, start: Term, length: Term = _LONGEST) -> Term:
    return _slice(fn.substring_grapheme, fn.left_grapheme, a, start, length)


@translation
def left(a: Term, count: Term) -> Term:
    if type(count) is not int:
        return fn.left(expression(a), expression(count))
    return substring(a, 1, count) if count >= 0 else substring(a, count, -_LONGEST)


@translation
def right(a: Term, count: Term) -> Term:
    if type(count) is not int:
        return fn.right(expression(a), expression(count))
    return fn.substring(expression(a), -count, None if count else 0)


@translation
def trim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.trim(expression(a), _text(characters))


@translation
def ltrim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.ltrim(expression(a), _text(characters))


@translation
def rtrim(a: Term, characters: Term = _SPACES) -> Term:
    return fn.rtrim(expression(a), _text(characters))


@translation
def replace(a: Term, old: Term, new: Term) -> Term:
    if isinstance(old, str) and old:
        return fn.replace(expression(a), old, _text(new))
    if isinstance(old, str) and isinstance(new, str):
        return fn.substring(expression(a), 0)
    # In DuckDB, empty text occurs nowhere.
    inserted = fn.when(expression(old) == "").then(fn.left(expression(new), 0))
    return fn.replace(expression(a), _text(old), inserted.otherwise(expression(new)))


@translation
def overlay(a: Term, new: Term, start: Term, length: Term = None) -> Term:
    first = _wide(start)
    replaced = size = fn.length(expression(new))
    if length is not None:
        replaced = fn.when(expression(length) < 0).then(size).otherwise(expression(length))
    after = substring(a, fn.max2(first + replaced, 1))
    return fn.concat(expression(substring(a, 1, first - 1)), expression(new), expression(after))


@translation
def strpos(a: Term, part: Term) -> Term:
    return fn.strpos(expression(a), _text(part)) + 1


@translation
def bit_length(a: Term) -> Term:
    return fn.strlen(expression(a)) * 8


@translation
def printf(template: Term, *args: Term) -> Term:
    return fn.printf(constant_text(template, "the format"), *map(expression, args or [""]))


@translation
def format_(template: Term, *args: Term) -> Term:
    return fn.format(constant_text(template, "the format"), *map(expression, args or [""]))


def _readable_size(size: Term, step: int, units: str) -> Term:
    """Write a number of bytes in the greatest unit that it reaches, cut to one decimal."""
    count, names = abs(_wide(size)), units.split()
    sign = fn.when(expression(size) < 0).then(fn.lit("-")).otherwise(fn.lit(""))
    unit = fn.when(count == 1).then(fn.lit("byte")).otherwise(fn.lit("bytes"))
    divisor = fn.lit(1)  # the unit below the one that is written
    for power, name in enumerate(names, 1):
        is_reached = fn.when(count >= step**power)
        unit = is_reached.then(fn.lit(name)).otherwise(unit)
        divisor = is_reached.then(step ** (power - 1)).otherwise(divisor)
    tenths = count // divisor * 10 // step
    scaled = fn.printf("%s%d.%d %s", sign, tenths // 10, tenths % 10, unit)
    return fn.when(count < step).then(fn.printf("%s%d %s", sign, count, unit)).otherwise(scaled)


SYNONYMS["formatreadablesize"] = "format_bytes"


@translation
def format_bytes(size: Term) -> Term:
    return _readable_size(size, 1024, "KiB MiB GiB TiB PiB")


@translation
def formatreadabledecimalsize(size: Term) -> Term:
    return _readable_size(size, 1000, "kB MB GB TB PB")


def _at_least(similarity: Expr, cutoff: Term) -> Expr:
    """Replace a similarity that is below a cutoff with 0."""
    if type(cutoff) is int and cutoff == 0:
        return similarity
    return similarity * (similarity >= expression(cutoff)).cast("f64")


@translation
def jaro_similarity(a: Term, b: Term, score_cutoff: Term = 0) -> Term:
    return _at_least(fn.jaro_similarity(expression(a), expression(b)), score_cutoff)


@translation
def jaro_winkler_similarity(a: Term, b: Term, score_cutoff: Term = 0) -> Term:
    return _at_least(fn.jaro_winkler_similarity(expression(a), expression(b)), score_cutoff)


def or_empty(result: Term, *subjects: Term) -> Expr:
    """Replace a null result with empty text, unless one of the subjects is null."""
    found = fn.if_null(expression(result), fn.lit(""))
    present = functools.reduce(fn.and_, (fn.is_not_null(expression(each)) for each in subjects))
    return fn.when(present).then(found)


def _split(a: Term, separator: Term) -> Expr:
    if isinstance(separator, str) and separator:
        return fn.split(expression(a), separator)
    return typed.sql_split(expression(a), expression(separator))


@translation
def split(a: Term, pattern: Term, max_splits: Term = None) -> Term:
    if max_splits is not None:
        return fn.split(expression(a), _text(pattern), constant_integer(max_splits, "max_splits"))
    if isinstance(pattern, str):
        return _split(a, pattern)
    # A null separator leaves the text whole, as does one that is longer than the text.
    return _split(a, fn.if_null(expression(pattern), fn.concat(expression(a), fn.lit("."))))


@translation
def split_part(a: Term, separator: Term, index: Term) -> Term:
    subjects = (a, index) if isinstance(separator, str) else (a, index, separator)
    return or_empty(list_extract(_split(a, separator), index), *subjects)
