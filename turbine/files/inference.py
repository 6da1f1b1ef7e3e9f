"""Giving types to columns of text. A type is chosen only if every value has it, unambiguously."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine import functions as fn
from turbine.dtypes import STR, DType
from turbine.expr import Expr
from turbine.files.formats import FileError, ReadOptions, Source
from turbine.runtime.program import Program

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_LONG_INTEGER = r"^[+-]?(9\d{15}|\d{17,})$"  # which a float may round
_SAMPLE = 100
_CELL = fn.col("cell")

_GROUP_GAPS = " '\xa0\u202f\u2019"
_MONTH_NAMES = [
    layout.replace("%b", month)
    for layout in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_DAY_FIRST, _MONTH_FIRST = (
    [f"{a}{s}{b}{s}%Y" for s in "/.-"] for a, b in (("%d", "%m"), ("%m", "%d"))
)
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")


class _Reading(NamedTuple):
    """One way to read a column: what its cells must look like, and their value or else null."""

    shape: str
    value: Expr


def typed_source(
    columns: dict[str, pa.ChunkedArray], options: ReadOptions, separator: str | None
) -> Source:
    """With no `separator` the columns are JSON's, in whose text only times are looked for."""
    typed, notes = {}, {}
    for name, values in columns.items():
        dtype = options.type_of(name)
        if dtype is not None:
            typed[name] = _as_declared(name, values, dtype, options)
        elif values.type != STR:
            typed[name] = values
        else:
            column = _Column(name, values, () if separator is None else _MISSING)
            found = column.as_time() if separator is None else column.infer(separator, options)
            typed[name] = values if found is None else found
            if name.lower() in options.times:
                _refuse_day_numbers(name, typed[name])
            if found is None and column.odd_one:
                notes[name] = f"column {name!r} was read as text because it has {column.odd_one!r}"
    table = pa.table(typed)
    return Source(table.schema, table.to_batches, notes)


def _refuse_day_numbers(name: str, values: pa.ChunkedArray) -> None:
    """Integers are epoch milliseconds, but these would all lie in the first 80 seconds of 1970."""
    if dtypes.is_integer(values.type):
        least, most = pc.min_max(values).as_py().values()
        if least >= 20_000 and most < 80_000:
            raise FileError(
                f"column {name!r} seems to hold a spreadsheet's day numbers, such as {least}; "
                "save them as dates, or give the column's type if they are milliseconds"
            )


def _evaluate(expr: Expr, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return Program(expr)({"cell": cells})


def _first_lost(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> int:
    """The first cell that became null when it was read, or -1."""
    return int(pc.index(pc.and_(values.is_null(), cells.is_valid()), True).as_py())


def _as_declared(
    name: str, values: pa.ChunkedArray, dtype: DType, options: ReadOptions
) -> pa.ChunkedArray:
    given = values
    if values.type == STR and dtype != STR:
        column = _Column(name, values, _MISSING)
        found = (
            column.as_number(options.decimal or ".")
            if options.decimal or dtypes.is_time(dtype)
            else None
        )
        if found is None and options.decimal == "," and dtypes.is_number(dtype):
            raise FileError(f"column {name!r} has {column.odd_one or 'text'!r}, which is no number")
        values = column.cells if found is None else found
    cell = fn.cast_or_null(_CELL, dtype)
    if dtypes.is_float(values.type) and dtypes.is_integer(dtype):
        cell = fn.when(cell == _CELL).then(cell)  # a fraction is not cut off
    result = _evaluate(cell, values)
    misfit = _first_lost(values, result)
    if misfit >= 0:
        raise FileError(f"{given[misfit].as_py()!r} in column {name!r} is no {dtypes.name(dtype)}")
    return result


def _without_grouping(decimal: str) -> Expr:
    other = "," if decimal == "." else "."
    return fn.replace(fn.regex_replace(_CELL, f"[{other}{_GROUP_GAPS}]", ""), decimal, ".")


def _number_readings(decimal: str) -> Iterator[_Reading]:
    # No leading zeros: those mark a code, which a number would spoil.
    other = "," if decimal == "." else "."
    plain, grouped = r"(0|[1-9]\d*)", rf"[1-9]\d{{0,2}}([{other}{_GROUP_GAPS}]\d{{3}})+"
    for whole, digits in (
        (plain, _CELL if decimal == "." else fn.replace(_CELL, ",", ".")),
        (f"({plain}|{grouped})", _without_grouping(decimal)),
    ):
        for dtype in ("i64", "u64"):
            yield _Reading(f"[+-]?{whole}", fn.cast_or_null(digits, dtype))
        real = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity|nan"
        yield _Reading(f"[+-]?({real})", fn.cast_or_null(digits, "f64"))


def _iso_readings() -> Iterator[_Reading]:
    date, clock = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,%d})?)?"
    yield _Reading(date, fn.cast_or_null(_CELL, "date"))
    for unit, digits in (("us", 6), ("ns", 9)):
        yield _Reading(f"{date}({clock % digits})?", fn.cast_or_null(_CELL, pa.timestamp(unit)))
        zoned = date + clock % digits + r" ?(Z|[+-]\d\d(:?\d\d)?)"
        yield _Reading(zoned, fn.cast_or_null(_CELL, pa.timestamp(unit, "UTC")))


def _spelt_readings(layouts: list[str]) -> Iterator[_Reading]:
    def parsed(layout: str, clock: str) -> Expr:
        return fn.parse_ts_or_null(_CELL, layout + clock, "us")

    for layout in layouts:
        shape = re.sub("%[dmY]", r"\\d+", re.sub("%[bB]", "[a-z]+", re.escape(layout)))
        yield _Reading(shape, fn.cast(parsed(layout, ""), "date"))
        yield _Reading(f"{shape}( .+)?", fn.coalesce(*(parsed(layout, clock) for clock in _CLOCKS)))


class _Column:
    def __init__(self, name: str, values: pa.ChunkedArray, missing: tuple[str, ...]) -> None:
        self.name = name
        trimmed = pc.utf8_trim_whitespace(values)
        self.cells = pc.if_else(pc.is_in(trimmed, pa.array(missing, STR)), None, trimmed)
        self._present = self.cells.drop_null()
        self._has_text = bool(pc.any(pc.not_equal(trimmed, "")).as_py())
        self.odd_one: str | None = None  # a cell that spoilt a reading which suited most

    def infer(self, separator: str, options: ReadOptions) -> pa.ChunkedArray | None:
        if not len(self._present):
            return None if self._has_text else pa.chunked_array([pa.nulls(len(self.cells))])
        found = self._first([_Reading("true|false", fn.cast_or_null(_CELL, "bool"))])
        found = self._as_any_number(separator, options) if found is None else found
        if found is not None and dtypes.is_float(found.type) and self._has(_LONG_INTEGER):
            is_long = pc.match_substring_regex(self._present, _LONG_INTEGER)
            self.odd_one = self._present.filter(is_long)[0].as_py()
            return None
        return self.as_time() if found is None else found

    def as_number(self, decimal: str) -> pa.ChunkedArray | None:
        return self._first(_number_readings(decimal))

    def _as_any_number(self, separator: str, options: ReadOptions) -> pa.ChunkedArray | None:
        point = None if options.decimal == "," else self.as_number(".")
        # Semicolons come from places where 1.234 may be a thousand and more.
        is_doubtful = (
            point is None or self._has(",") or (separator == ";" and self._has(r"\.\d{3}"))
        )
        if options.decimal == "." or not is_doubtful:
            return point
        comma = self.as_number(",")
        return self._agreed(point, comma, "set the decimal mark to . or ,")

    def as_time(self) -> pa.ChunkedArray | None:
        found = self._first(
            [*_iso_readings(), *_spelt_readings(["%Y/%m/%d", "%Y-%m-%d", *_MONTH_NAMES])]
        )
        if found is not None:
            return found
        day_first, month_first = (
            self._first(_spelt_readings(x)) for x in (_DAY_FIRST, _MONTH_FIRST)
        )
        return self._agreed(day_first, month_first, "give it the type str, and parse it")

    def _agreed(
        self, a: pa.ChunkedArray | None, b: pa.ChunkedArray | None, advice: str
    ) -> pa.ChunkedArray | None:
        if a is None or b is None:
            return b if a is None else a
        x, y = fn.col("a"), fn.col("b")
        row = pc.index(Program((x != y) & (x == x))({"a": a, "b": b}), True).as_py()
        if row < 0:
            return a
        cell, either = self.cells[row].as_py(), f"{a[row].as_py()} or {b[row].as_py()}"
        raise FileError(f"{cell!r} in column {self.name!r} could be {either}; {advice}")

    def _has(self, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(self._present, pattern)).as_py())

    def _first(self, readings: Iterable[_Reading]) -> pa.ChunkedArray | None:
        for shape, value in readings if len(self._present) else ():
            matches = functools.partial(pc.match_substring_regex, pattern=f"(?i)^({shape})$")
            if pc.mean(matches(self._present[:_SAMPLE])).as_py() < 0.5:
                continue
            misfit = pc.index(matches(self._present), False).as_py()
            if misfit >= 0:
                self.odd_one = self._present[misfit].as_py()
                continue
            values = _evaluate(value, self.cells)
            if values.null_count == self.cells.null_count:
                return values
            self.odd_one = self.cells[_first_lost(self.cells, values)].as_py()
        return None
