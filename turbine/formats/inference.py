"""Giving types to columns of text. A type is chosen only if every value has it, unambiguously."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turbine import dtypes
from turbine import functions as fn
from turbine.dtypes import STR, DType
from turbine.expr import Expr
from turbine.formats.files import FileError
from turbine.formats.source import ReadOptions, Source
from turbine.formats.spool import SpooledTable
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


class Column(NamedTuple):
    """Values that are worked out anew on each pass, so that only a chunk is ever in memory."""

    dtype: DType
    chunks: Callable[[], Iterator[pa.Array]]
    odd_one: str | None = None  # the cell that kept it as text

    def map(self, function: Callable[[pa.Array], pa.Array]) -> "Column":
        dtype = function(pa.nulls(0, self.dtype)).type
        return Column(dtype, lambda: map(function, self.chunks()))

    def evaluate(self, expr: Expr) -> "Column":
        program = Program(expr)
        return self.map(lambda cells: program(pa.record_batch({"cell": cells})))


def typed_source(table: SpooledTable, options: ReadOptions, separator: str | None) -> Source:
    """With no `separator` the columns are JSON's, in whose text only times are looked for."""
    names = table.schema.names
    columns = [typed_column(table, position, options, separator) for position in range(len(names))]
    schema = pa.schema(zip(names, (column.dtype for column in columns), strict=True))
    notes = {
        name: f"column {name!r} was read as text because it has {column.odd_one!r}"
        for name, column in zip(names, columns, strict=True)
        if column.odd_one
    }

    def batches() -> Iterator[pa.RecordBatch]:
        for arrays in _in_step(*columns):
            yield pa.record_batch(list(arrays), schema=schema)

    return Source(schema, batches, notes)


def typed_column(
    table: SpooledTable, position: int, options: ReadOptions, separator: str | None
) -> Column:
    field = table.schema.field(position)
    values = Column(field.type, functools.partial(table.chunks, position))
    dtype = options.type_of(field.name)
    if dtype is not None:
        return _as_declared(field.name, values, dtype, options)
    if values.dtype != STR:
        return values
    text = _Text(field.name, values, () if separator is None else _MISSING)
    found = text.as_time() if separator is None else text.infer(separator, options)
    if found is None:
        return values._replace(odd_one=text.odd_one)
    if field.name.lower() in options.times:
        _refuse_day_numbers(field.name, found)
    return found


def _refuse_day_numbers(name: str, values: Column) -> None:
    """Integers are epoch milliseconds, but these would all lie in the first 80 seconds of 1970."""
    if dtypes.is_integer(values.dtype):
        ends = [end for chunk in values.chunks() for end in pc.min_max(chunk).as_py().values()]
        ends = [end for end in ends if end is not None]
        if min(ends) >= 20_000 and max(ends) < 80_000:
            raise FileError(
                f"column {name!r} seems to hold a spreadsheet's day numbers, such as {min(ends)}; "
                "save them as dates, or give the column's type if they are milliseconds"
            )


def _in_step(*columns: Column) -> Iterator[tuple[pa.Array, ...]]:
    return zip(*(column.chunks() for column in columns), strict=True)


def _first_row(test: Callable[..., pa.Array], *columns: Column) -> list[pa.Scalar] | None:
    """The values of some columns in the first row where a test of their chunks is true."""
    for chunks in _in_step(*columns):
        row = pc.index(test(*chunks), True).as_py()
        if row >= 0:
            return [chunk[row] for chunk in chunks]
    return None


def _is_lost(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Whether each cell became null when it was read."""
    return pc.and_(values.is_null(), cells.is_valid())


def _as_declared(name: str, values: Column, dtype: DType, options: ReadOptions) -> Column:
    given = values
    if values.dtype == STR and dtype != STR:
        text = _Text(name, values, _MISSING)
        found = (
            text.as_number(options.decimal or ".")
            if options.decimal or dtypes.is_time(dtype)
            else None
        )
        if found is None and options.decimal == "," and dtypes.is_number(dtype):
            raise FileError(f"column {name!r} has {text.odd_one or 'text'!r}, which is no number")
        values = text.cells if found is None else found
    cell = fn.cast_or_null(_CELL, dtype)
    if dtypes.is_float(values.dtype) and dtypes.is_integer(dtype):
        cell = fn.when(cell == _CELL).then(cell)  # a fraction is not cut off
    result = values.evaluate(cell)
    if misfit := _first_row(
        lambda _, before, after: _is_lost(before, after), given, values, result
    ):
        raise FileError(f"{misfit[0].as_py()!r} in column {name!r} is no {dtypes.name(dtype)}")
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


class _Text:
    """A column of text, and the passes over it that find how it can be read."""

    def __init__(self, name: str, values: Column, missing: tuple[str, ...]) -> None:
        self.name = name
        self._trimmed = values.map(pc.utf8_trim_whitespace)
        nulls = pa.array(missing, STR)
        self.cells = self._trimmed.map(
            lambda cells: pc.if_else(pc.is_in(cells, nulls), None, cells)
        )
        present = (
            cell
            for chunk in self.cells.chunks()
            for cell in chunk.drop_null()[:_SAMPLE].to_pylist()
        )
        self._sample = pa.array(list(itertools.islice(present, _SAMPLE)), STR)
        self.odd_one: str | None = None  # a cell that spoilt a reading which suited most

    def infer(self, separator: str, options: ReadOptions) -> Column | None:
        if not len(self._sample):
            has_text = _first_row(lambda cells: pc.not_equal(cells, ""), self._trimmed)
            return None if has_text else self.cells.map(lambda cells: pa.nulls(len(cells)))
        found = self._first([_Reading("true|false", fn.cast_or_null(_CELL, "bool"))])
        found = found or self._as_any_number(separator, options)
        if found and dtypes.is_float(found.dtype) and (long := self._find(_LONG_INTEGER)):
            self.odd_one = long
            return None
        return found or self.as_time()

    def as_number(self, decimal: str) -> Column | None:
        return self._first(_number_readings(decimal))

    def _as_any_number(self, separator: str, options: ReadOptions) -> Column | None:
        point = None if options.decimal == "," else self.as_number(".")
        # Semicolons come from places where 1.234 may be a thousand and more.
        doubtful = r",|\.\d{3}" if separator == ";" else ","
        if options.decimal == "." or (point and not self._find(doubtful)):
            return point
        comma = self.as_number(",")
        return self._agreed(point, comma, "set the decimal mark to . or ,")

    def as_time(self) -> Column | None:
        found = self._first(
            [*_iso_readings(), *_spelt_readings(["%Y/%m/%d", "%Y-%m-%d", *_MONTH_NAMES])]
        )
        if found is not None:
            return found
        day_first, month_first = (
            self._first(_spelt_readings(x)) for x in (_DAY_FIRST, _MONTH_FIRST)
        )
        return self._agreed(day_first, month_first, "give it the type str, and parse it")

    def _agreed(self, a: Column | None, b: Column | None, advice: str) -> Column | None:
        if a is None or b is None:
            return a or b
        x, y = fn.col("a"), fn.col("b")
        differ = Program((x != y) & (x == x))
        row = _first_row(lambda _, a, b: differ({"a": a, "b": b}), self.cells, a, b)
        if row is None:
            return a
        cell, one, other = (value.as_py() for value in row)
        raise FileError(f"{cell!r} in column {self.name!r} could be {one} or {other}; {advice}")

    def _find(self, pattern: str, matching: bool = True) -> str | None:
        """The first cell that matches, or the first that does not."""
        row = _first_row(
            lambda cells: pc.equal(pc.match_substring_regex(cells, pattern), matching), self.cells
        )
        return None if row is None else str(row[0].as_py())

    def _first(self, readings: Iterable[_Reading]) -> Column | None:
        for shape, value in readings if len(self._sample) else ():
            pattern = f"(?i)^({shape})$"
            if pc.mean(pc.match_substring_regex(self._sample, pattern)).as_py() < 0.5:
                continue
            if (misfit := self._find(pattern, matching=False)) is not None:
                self.odd_one = misfit
                continue
            values = self.cells.evaluate(value)
            lost = _first_row(_is_lost, self.cells, values)
            if lost is None:
                return values
            self.odd_one = lost[0].as_py()
        return None
