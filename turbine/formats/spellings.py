"""The ways in which people write numbers, times and missing values, as regular expressions."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from turbine import functions as fn
from turbine.expr import Expr

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
CELL = fn.col("cell")  # the text that the expression of a `CellFormat` converts

_THOUSANDS_SEPARATORS = " '\xa0\u202f\u2019"  # besides the point and the comma
_MINUS = "\u2212"  # the minus sign of typeset text, and of Swedish and other locales
_MONTH_NAME_LAYOUTS = [
    layout.replace("%b", month)
    for layout in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_DAY_FIRST, _MONTH_FIRST = (
    [f"{a}{s}{b}{s}%Y" for s in "/.-"] for a, b in (("%d", "%m"), ("%m", "%d"))
)
_TIMES_OF_DAY = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")


class CellFormat(NamedTuple):
    """One way to read a column: a regex that its cells must match, and their value or else null."""

    regex: str
    value: Expr


class IdentifierPattern(NamedTuple):
    """Cells that look like numbers but stay text, provided that no cell matches `unless`."""

    regex: str
    unless: str


_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
# Phone numbers and codes that would otherwise be read as numbers.
IDENTIFIERS = (
    IdentifierPattern(
        r"^\+(\d{7,}|\d{1,3}( \d{3}){2,})$", unless=r"^-|^\+\d{1,4}$|[.,]"
    ),  # +4722334455
    IdentifierPattern(
        r"^(\d+E\d+|\d\d+e\d+|\de(0\d|\d{3,}))$", unless=r"[-+.,]"
    ),  # 41E0207, but not 1e6
)
# IP addresses and phone numbers that look like numbers with thousands separators. They are read as
# numbers only if the user has named the decimal mark.
GROUPED_IDENTIFIERS = (
    IdentifierPattern(rf"^{_OCTET}(\.{_OCTET}){{3}}$", unless=","),  # 192.168.100.200
    IdentifierPattern(
        r"^\d+((\.\d{3}){2,}|( \d{3})+)$", unless=rf",|\.\d\d?$|^[{_MINUS}-]|^(\D?\d){{1,5}}$"
    ),  # 555 123 456
)
# This matches more digits before the point than a float keeps. The shortest spelling of a float
# never has so many.
TOO_LONG_FOR_A_FLOAT = (
    rf"^[{_MINUS}+-]?"
    r"(9\d{15}$|\d{16}[.,]\d+[1-9]|\d{17}|9(\D\d{3}){5}|\d(\d+|\D\d{3})(\D\d{3}){5})"
)
# A quick prefilter, which matches every cell that any pattern above matches.
UNUSUAL_NUMBER = r"[^-0-9.,]|[.,].*[.,]|^-?\d{16}"


def _without_grouping(decimal: str) -> Expr:
    """Return an expression for the cell with no thousands separators, and its signs in ASCII."""
    other = "," if decimal == "." else "."
    digits = fn.regex_replace(CELL, f"[{other}{_THOUSANDS_SEPARATORS}]", "")
    return fn.replace(fn.replace(digits, decimal, "."), _MINUS, "-")


def significant_digits(number: Expr) -> Expr:
    """Return an expression for the digits of a number's text, from first to last nonzero one."""
    return fn.trim(fn.replace(fn.regex_extract(number, r"[\d.]+"), ".", ""), "0")


def matches_a_format(cell: str) -> bool:
    """Return whether a cell matches the regex of any format, and so might not be text."""
    return _any_format().fullmatch(cell.encode()) is not None


@functools.cache
def _any_format() -> Any:
    import re2

    formats = [[boolean_format()], number_formats("."), number_formats(","), *time_formats()]
    regexes = dict.fromkeys(each.regex for some in formats for each in some)
    options = re2.Options()
    options.never_capture, options.case_sensitive = True, False
    return re2.compile("|".join(f"({regex})" for regex in regexes).encode(), options)


def boolean_format() -> CellFormat:
    return CellFormat("true|false", fn.cast_or_null(CELL, "bool"))


@functools.cache
def number_formats(decimal: str) -> list[CellFormat]:
    """Return the formats of numbers with this decimal mark, in the order to try them."""
    return list(_number_formats(decimal))


@functools.cache
def time_formats() -> tuple[list[CellFormat], list[CellFormat], list[CellFormat]]:
    """Return the unambiguous formats, the day-first formats and the month-first formats."""
    unambiguous = [
        *_iso_formats(),
        *_strptime_formats(["%Y/%m/%d", "%Y-%m-%d", *_MONTH_NAME_LAYOUTS]),
    ]
    return unambiguous, list(_strptime_formats(_DAY_FIRST)), list(_strptime_formats(_MONTH_FIRST))


def digit_formats(decimal: str) -> list[CellFormat]:
    """Return formats that give a number's text as `cast` reads it, and so lose no digit."""
    return [CellFormat(real, digits) for _, real, digits in _number_spellings(decimal)]


def _number_formats(decimal: str) -> Iterator[CellFormat]:
    for whole, real, digits in _number_spellings(decimal):
        yield from (CellFormat(whole, fn.cast_or_null(digits, dtype)) for dtype in ("i64", "u64"))
        yield CellFormat(real, fn.cast_or_null(digits, "f64"))


def _number_spellings(decimal: str) -> Iterator[tuple[str, str, Expr]]:
    """Yield the regexes of whole numbers and of any number, with the cell in its plain spelling."""
    # Leading zeros are not allowed, since they mark an identifier such as a postcode.
    other = "," if decimal == "." else "."
    plain = r"(0|[1-9]\d*)"
    grouped = rf"[1-9]\d{{0,2}}([{other}{_THOUSANDS_SEPARATORS}]\d{{3}})+"
    for sign, whole, digits in (
        ("[+-]?", plain, CELL if decimal == "." else fn.replace(CELL, ",", ".")),
        (f"[{_MINUS}+-]?", f"({plain}|{grouped})", _without_grouping(decimal)),
    ):
        real = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity|nan"
        yield sign + whole, f"{sign}({real})", digits


def _iso_formats() -> Iterator[CellFormat]:
    date, clock = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.%s)?)?"
    yield CellFormat(date, fn.cast_or_null(CELL, "date"))
    # The last entry is for years that nanoseconds cannot reach, if the extra digits are zeros.
    for unit, digits in (("us", r"\d{1,6}"), ("ns", r"\d{1,9}"), ("us", r"\d{1,6}0*")):
        yield CellFormat(f"{date}({clock % digits})?", fn.cast_or_null(CELL, pa.timestamp(unit)))
        zoned = date + clock % digits + r" ?(Z|[+-]\d\d(:?\d\d)?)"
        yield CellFormat(zoned, fn.cast_or_null(CELL, pa.timestamp(unit, "UTC")))


def _strptime_formats(layouts: list[str]) -> Iterator[CellFormat]:
    def parsed(layout: str, clock: str) -> Expr:
        return fn.parse_ts_or_null(CELL, layout + clock, "us")

    for layout in layouts:
        regex = re.sub("%[dmY]", r"\\d+", re.sub("%[bB]", "[a-z]+", re.escape(layout)))
        clock = r"( [^.]+(\.\d{1,6}0*)?)?"  # with no more digits than microseconds keep
        yield CellFormat(regex, fn.cast(parsed(layout, ""), "date"))
        yield CellFormat(
            regex + clock, fn.coalesce(*(parsed(layout, each) for each in _TIMES_OF_DAY))
        )
