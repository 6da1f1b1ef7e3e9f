"""Infers the types of text columns. A type is chosen only if every value has it, unambiguously."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import epochs
from turbine.dtypes import STR, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.forking import cached_property
from turbine.formats import spellings
from turbine.formats.files import FileError
from turbine.formats.source import OpenedFiles, ReadOptions
from turbine.formats.spellings import CELL, MISSING, CellFormat
from turbine.formats.spool import SpooledTable
from turbine.lazy import pc
from turbine.runtime.program import Program

_SAMPLE_CELLS = 100  # a format is tried on this many cells before the whole column is scanned


class LazyColumn(NamedTuple):
    """A column that is recomputed on each pass, so that only one chunk is ever in memory."""

    dtype: DType
    chunks: Callable[[], Iterator[pa.Array]]
    outlier: str | None = None  # the cell that kept the column from getting a type other than text

    def map(self, function: Callable[[pa.Array], pa.Array]) -> "LazyColumn":
        dtype = function(pa.nulls(0, self.dtype)).type
        return LazyColumn(dtype, lambda: map(function, self.chunks()))

    def evaluate(self, expr: Expr) -> "LazyColumn":
        """Return the column that an expression of `CELL` gives."""
        program = Program(expr)
        return self.map(lambda cells: program(pa.record_batch({"cell": cells})))


def typed_source(
    table: SpooledTable, typed: Callable[[str, LazyColumn], LazyColumn]
) -> OpenedFiles:
    """Return the table as a source, with each column and its name passed through `typed`."""
    names = table.schema.names
    columns = [typed(name, spooled_column(table, n)) for n, name in enumerate(names)]
    schema = pa.schema(zip(names, (column.dtype for column in columns), strict=True))
    notes = {
        name: f"column {name!r} was read as text because it has {column.outlier!r}; "
        "types= (--types) gives it another type"
        for name, column in zip(names, columns, strict=True)
        if column.outlier
    }

    def batches() -> Iterator[pa.RecordBatch]:
        for arrays in _zip_chunks(*columns):
            yield pa.record_batch(list(arrays), schema=schema)

    return OpenedFiles(schema, batches, notes)


def spooled_column(table: SpooledTable, position: int) -> LazyColumn:
    return LazyColumn(table.schema.field(position).type, functools.partial(table.chunks, position))


def typed_cells(
    name: str, cells: LazyColumn, *, options: ReadOptions, has_decimal_commas: bool
) -> LazyColumn:
    """Convert a CSV column to its declared type, or else to a type that all its cells have."""
    if (dtype := options.type_of(name)) is not None:
        return _as_declared(name, cells, dtype, options)
    text = _UntypedColumn(name, cells, MISSING)
    found = text.infer(options, has_decimal_commas)
    if found and name.lower() in options.times:
        _refuse_day_numbers(name, found)
    return found or cells._replace(outlier=text.outlier)


def typed_times(name: str, values: LazyColumn, *, options: ReadOptions) -> LazyColumn:
    """Convert a JSON text column to dates or timestamps, if all its values are such."""
    if values.dtype != STR or not options.infer_dates or options.type_of(name) is not None:
        return values
    text = _UntypedColumn(name, values, missing=())
    return text.as_time() or values._replace(outlier=text.outlier)


def _refuse_day_numbers(name: str, values: LazyColumn) -> None:
    """Raise if a time column seems to hold a spreadsheet's day numbers.

    As epoch milliseconds, they would all lie in the first 80 seconds of 1970.
    """
    if dtypes.is_integer(values.dtype):
        ends = [end for chunk in values.chunks() for end in pc.min_max(chunk).as_py().values()]
        ends = [end for end in ends if end is not None]
        if min(ends) >= 20_000 and max(ends) < 80_000:
            raise FileError(
                f"column {name!r} seems to hold a spreadsheet's day numbers, such as {min(ends)}; "
                "save them as dates, or give types= (--types) if they are milliseconds"
            )


def _zip_chunks(*columns: LazyColumn) -> Iterator[tuple[pa.Array, ...]]:
    return zip(*(column.chunks() for column in columns), strict=True)


def _first_row(test: Callable[..., pa.Array], *columns: LazyColumn) -> list[pa.Scalar] | None:
    """Return the columns' values in the first row for which `test` of their chunks is true."""
    for chunks in _zip_chunks(*columns):
        row = pc.index(test(*chunks), True).as_py()
        if row >= 0:
            return [chunk[row] for chunk in chunks]
    return None


def _became_zero(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Return for each cell whether it is not zero, but underflowed to zero as a float."""
    return pc.and_(pc.equal(values, 0), pc.match_substring_regex(cells, "^[^eE]*[1-9]"))


def _is_lost(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Return for each cell whether converting it gave null."""
    return pc.and_(values.is_null(), cells.is_valid())


def as_declared(name: str, texts: pa.Array, dtype: DType, options: ReadOptions) -> pa.Array:
    """Convert a few texts to a declared type, as the cells of a CSV file would be."""
    return next(_as_declared(name, LazyColumn(STR, lambda: iter([texts])), dtype, options).chunks())


def _as_declared(name: str, values: LazyColumn, dtype: DType, options: ReadOptions) -> LazyColumn:
    """Convert a column to its declared type, and raise if any cell does not fit."""
    given = values
    if dtype != STR:
        text = _UntypedColumn(name, values, MISSING)
        found = (
            text.as_number(options.decimal or ".")
            if options.decimal or dtypes.is_time(dtype)
            else None
        )
        if found is None and options.decimal == "," and dtypes.is_number(dtype):
            raise FileError(
                f"column {name!r} has {text.outlier or 'text'!r}, which is not a number"
            )
        values = text.cells if found is None else found
    if dtypes.is_integer(values.dtype) and dtypes.is_timestamp(dtype):
        return _integers_as_timestamps(name, values, dtype)
    cell = fn.cast_or_null(CELL, dtype)
    if dtypes.is_float(values.dtype) and dtypes.is_integer(dtype):
        cell = fn.when(cell == CELL).then(cell)  # a fraction becomes null, and is not truncated
    try:
        result = values.evaluate(cell)
    except ExpressionError:
        held = "text" if values.dtype == STR else "numbers"
        raise FileError(
            f"the {held} of column {name!r} cannot be read as {dtypes.name(dtype)}; "
            "read it as str, and convert it"
        ) from None
    if mismatch := _first_row(
        lambda _, before, after: _is_lost(before, after), given, values, result
    ):
        raise FileError(f"{mismatch[0].as_py()!r} in column {name!r} is no {dtypes.name(dtype)}")
    return result


def _integers_as_timestamps(name: str, counts: LazyColumn, dtype: DType) -> LazyColumn:
    """Convert integers to timestamps. As in JSON, they count the timestamp's own unit."""
    times = counts.map(functools.partial(epochs.as_times, dtype=dtype))
    try:
        for _ in times.chunks():
            pass
    except ValueError as error:
        raise FileError(f"in column {name!r}, {error}") from None
    return times


class _UntypedColumn:
    """A column of text, with the passes over it that find which type it has."""

    def __init__(self, name: str, values: LazyColumn, missing: tuple[str, ...]) -> None:
        self.name = name
        self._trimmed = values.map(pc.utf8_trim_whitespace)
        nulls = pa.array(missing, STR)
        self.cells = self._trimmed.map(
            lambda cells: pc.if_else(pc.is_in(cells, nulls), None, cells)
        )
        present = (
            cell
            for chunk in self.cells.chunks()
            for cell in chunk.drop_null()[:_SAMPLE_CELLS].to_pylist()
        )
        self._sample = pa.array(list(itertools.islice(present, _SAMPLE_CELLS)), STR)
        self.outlier: str | None = None  # a cell that ruled out a format which most cells had

    def infer(self, options: ReadOptions, has_decimal_commas: bool) -> LazyColumn | None:
        """Return the column as booleans, numbers or times, or None if it has to stay text."""
        if not len(self._sample):
            has_text = _first_row(lambda cells: pc.not_equal(cells, ""), self._trimmed)
            return None if has_text else self.cells.map(lambda cells: pa.nulls(len(cells)))
        found = self._first_matching([CellFormat("true|false", fn.cast_or_null(CELL, "bool"))])
        found = found or self._as_any_number(options, has_decimal_commas)
        if found and dtypes.is_number(found.dtype) and (lossy := self._lossy_cell(found, options)):
            self.outlier = lossy
            return None
        return found or self.as_time()

    @cached_property
    def _has_plain_numbers(self) -> bool:
        """Whether no cell has a comma or matches `UNUSUAL_NUMBER`, which is the common case."""
        return not self._find(f",|{spellings.UNUSUAL_NUMBER}")

    def _lossy_cell(self, numbers: LazyColumn, options: ReadOptions) -> str | None:
        """Return a cell that would lose information as a number, such as a phone number, if any."""
        if self._has_plain_numbers or not self._find(spellings.UNUSUAL_NUMBER):
            return None
        for identifier in spellings.IDENTIFIERS + (
            () if options.decimal else spellings.GROUPED_IDENTIFIERS
        ):
            if (cell := self._find(identifier.regex)) and not self._find(identifier.unless):
                return cell
        if not dtypes.is_float(numbers.dtype):
            return None
        underflow = _first_row(_became_zero, self.cells, numbers)
        return underflow[0].as_py() if underflow else self._find(spellings.TOO_LONG_FOR_A_FLOAT)

    def as_number(self, decimal: str) -> LazyColumn | None:
        """Return the column as numbers with this decimal mark, or None if a cell is not one."""
        return self._first_matching(spellings.number_formats(decimal))

    def _as_any_number(self, options: ReadOptions, has_decimal_commas: bool) -> LazyColumn | None:
        """Return the column as numbers with whichever decimal mark fits, or None."""
        point = None if options.decimal == "," else self.as_number(".")
        if options.decimal == ".":
            return point
        if point:
            has_comma = not self._has_plain_numbers and self._find(",")
            # In a file with decimal commas, 1.234 may mean 1234.
            if not (has_comma or (has_decimal_commas and self._find(r"\.\d{3}$"))):
                return point
        comma = self.as_number(",")
        return self._unambiguous(point, comma, "give decimal= (--decimal) or types= (--types)")

    def as_time(self) -> LazyColumn | None:
        """Return the column as dates or timestamps, or None if no one format fits every cell."""
        unambiguous, day_first, month_first = spellings.time_formats()
        advice = "read it as str with types= (--types), and parse it"
        return self._first_matching(unambiguous) or self._unambiguous(
            self._first_matching(day_first), self._first_matching(month_first), advice
        )

    def _unambiguous(
        self, a: LazyColumn | None, b: LazyColumn | None, advice: str
    ) -> LazyColumn | None:
        """Return whichever of two conversions succeeded. Raise if both did and they differ."""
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
        """Return the first cell that matches or, with `matching=False`, the first that does not."""
        row = _first_row(
            lambda cells: pc.equal(pc.match_substring_regex(cells, pattern), matching), self.cells
        )
        return None if row is None else str(row[0].as_py())

    def _first_matching(self, formats: Iterable[CellFormat]) -> LazyColumn | None:
        """Return the column converted by the first format that every cell has, if any."""
        if not len(self._sample):
            return None
        for regex, value in formats:
            pattern = f"(?i)^({regex})$"
            if pc.mean(pc.match_substring_regex(self._sample, pattern)).as_py() < 0.5:
                continue
            if (mismatch := self._find(pattern, matching=False)) is not None:
                self.outlier = mismatch
                continue
            values = self.cells.evaluate(value)
            lost = _first_row(_is_lost, self.cells, values)
            if lost is None:
                return values
            self.outlier = lost[0].as_py()
        return None
