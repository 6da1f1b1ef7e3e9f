"""Parses the templates of `printf` and `format` into plain text and fields."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from turbine.errors import ExpressionError

MAX_WIDTH = 1000  # and the greatest precision

_PRINTF = re.compile(
    r"(?P<plain>[^%]+)|(?P<escape>%%)"
    r"|%(?:(?P<number>[1-9]\d{0,8})\$)?(?P<flags>[-+ #0,]*)(?P<width>\d{1,9})?"
    r"(?:\.(?P<precision>\d{1,9}))?l{0,2}(?P<kind>[sdiuxXobcfFeEgG])"
    r"|%[^a-zA-Z]*.?",
    re.ASCII,
)
_BRACES = re.compile(
    r"(?P<plain>[^{}]+)|(?P<escape>\{\{|\}\})"
    r"|\{(?P<number>\d{1,9})?(?::(?:(?P<fill>[^{}])?(?P<align>[<>^]))?"
    r"(?P<flags>[-+ ]?#?0?)(?P<width>\d{1,9})?(?P<comma>,)?(?:\.(?P<precision>\d{1,9}))?"
    r"(?P<kind>[sdxXobcfFeEgG])?)?\}"
    r"|\{[^{}]*\}?|\}",
    re.ASCII,
)


class Field(NamedTuple):
    """A place in a template that an argument fills."""

    written: str
    argument: int
    kind: str  # its letter, or "" for the usual form of the argument's type
    flags: str  # any of "+ #0,"
    width: int
    precision: int | None
    align: str  # one of "<>^", or "" for numbers to the right and the rest to the left
    fill: str = " "
    is_unsigned: bool = False  # whether a negative integer is written as its 64 bits


def parse_printf(template: str) -> list[str | Field]:
    def field(token: re.Match[str], place: int) -> Field:
        flags, kind = token["flags"], token["kind"]
        return _field(token, place, 1)._replace(
            kind="d" if kind in "iu" else kind,
            align="<" if "-" in flags else "" if "0" in flags and kind not in "sc" else ">",
            is_unsigned=kind in "uxXob",
        )

    return list(_parse(_PRINTF, template, field, "%s, %5d or %.2f, and %% for a percent sign"))


def parse_braces(template: str) -> list[str | Field]:
    def field(token: re.Match[str], place: int) -> Field:
        found = _field(token, place, 0)
        flags = found.flags + (token["comma"] or "")
        return found._replace(flags=flags, align=token["align"] or "", fill=token["fill"] or " ")

    return list(_parse(_BRACES, template, field, "{}, {0:>8} or {:.2f}, and {{ or }} for a brace"))


def _field(token: re.Match[str], place: int, first_number: int) -> Field:
    """Read the parts of a field that both kinds of template write alike."""
    argument = int(token["number"]) - first_number if token["number"] else place
    width, precision = int(token["width"] or 0), token["precision"] and int(token["precision"])
    if max(width, precision or 0) > MAX_WIDTH:
        raise ExpressionError(f"{token[0]!r} is over the limit of {MAX_WIDTH:,} for a field")
    flags = (token["flags"] or "").replace("-", "")
    return Field(token[0], argument, token["kind"] or "", flags, width, precision, "")  # type: ignore[arg-type]


def _parse(
    tokens: re.Pattern[str], template: str, read: Callable[[re.Match[str], int], Field], usual: str
) -> Iterator[str | Field]:
    places, numbered = itertools.count(), set()
    for token in tokens.finditer(template):
        if token["plain"] or token["escape"]:
            yield token["plain"] or token["escape"][0]
            continue
        if token.lastgroup is None and token[0] != "{}":
            raise ExpressionError(f"cannot read the field {token[0]!r}; write one such as {usual}")
        numbered.add(bool(token["number"]))
        if len(numbered) > 1:
            raise ExpressionError("give a number to every field of the template, or to none")
        yield read(token, next(places))
