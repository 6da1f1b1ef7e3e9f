"""Infers the types of text columns. A type is chosen only if every value has it, unambiguously."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import epochs
from turbine.dtypes import STR, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.forking import cached_property
from turbine.formats import plain, spellings
from turbine.formats.combining import FileChunk, FileChunks, with_keys
from turbine.formats.files import FileError
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns
from turbine.formats.spellings import CELL, MISSING, CellFormat
from turbine.formats.spool import Spool
from turbine.lazy import pc
from turbine.runtime.program import Program

_SAMPLE_CELLS = 100  # a format is tried on this many cells before the whole column is scanned
_SLICE_CELLS = 1024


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


def spooled_source(
    spool: Spool, columns: dict[str, LazyColumn], wanted: WantedColumns
) -> OpenedFiles:
    """Return columns that have the spool's chunks as a source."""

    def chunks(_: object) -> Iterator[FileChunk]:
        return zip(spool.files, map(list, _zip_chunks(*columns.values())), strict=True)

    return replace(streamed_source(chunks, columns, wanted), num_rows=sum(spool.sizes))


def streamed_source(
    chunks: FileChunks, columns: dict[str, LazyColumn], wanted: WantedColumns
) -> OpenedFiles:
    """Return chunks as a source, which takes its types and notes from the `columns`."""
    schema = pa.schema((name, column.dtype) for name, column in columns.items())
    notes = {
        name: f"column {name!r} was read as text because it has {column.outlier!r}; "
        "types= (--types) gives it another type"
        for name, column in columns.items()
        if column.outlier
    }
    return replace(with_keys(schema, chunks, wanted), notes=notes)


def spooled_column(spool: Spool, name: str, dtype: DType) -> LazyColumn:
    return LazyColumn(dtype, functools.partial(spool.chunks, name, dtype))


def column_of(values: pa.Array) -> LazyColumn:
    """Return an array as a column of one chunk."""
    return LazyColumn(values.type, lambda: iter([values]))


def stays_text(start: pa.Array, missing: tuple[str, ...]) -> bool:
    """Return whether a column that starts with these cells is text, whatever cells follow."""
    return not all(_UntypedColumn("", column_of(start), missing).may_have_formats())


def typed_cells(
    name: str, cells: LazyColumn, *, options: ReadOptions, has_decimal_commas: bool
) -> LazyColumn:
    """Convert a CSV column to its declared type, or else to a type that all its cells have."""
    if (dtype := options.type_of(name)) is not None:
        return _as_declared(name, cells, dtype, options)
    text = _UntypedColumn(name, cells, MISSING)
    found = text.infer(options, has_decimal_commas)
    if found:
        refuse_day_numbers(name, found, options)
    return found or cells._replace(outlier=text.outlier)


def typed_times(name: str, values: LazyColumn, *, options: ReadOptions) -> LazyColumn:
    """Convert a JSON text column to dates or timestamps, if all its values are such."""
    if values.dtype != STR or not options.infer_dates or options.type_of(name) is not None:
        return values
    if found := _plain_times(values):
        return found
    text = _UntypedColumn(name, values, missing=())
    return text.as_time() or values._replace(outlier=text.outlier)


def _plain_times(texts: LazyColumn) -> LazyColumn | None:
    """Return the column as dates or timestamps if it is all in ISO 8601's usual forms."""
    shapes, has_values = plain.TIMES, False
    for chunk in texts.chunks():
        _, shapes, values = plain.convert(chunk, shapes, missing=())
        has_values |= values is not None
        if not shapes:
            break
    dtype = plain.type_for(shapes)
    return texts.map(lambda chunk: chunk.cast(dtype)) if dtype and has_values else None


def refuse_day_numbers(name: str, values: LazyColumn, options: ReadOptions) -> None:
    """Raise if a time column seems to hold a spreadsheet's day numbers.

    As epoch milliseconds, they would all lie in the first 80 seconds of 1970.
    """
    if name.lower() in options.times and dtypes.is_integer(values.dtype):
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
    return next(_as_declared(name, column_of(texts), dtype, options).chunks())


def cast_cells(name: str, cells: pa.Array, dtype: DType) -> pa.Array:
    """Cast cells to a declared type, each on its own, and raise if any does not fit."""
    given = column_of(cells)
    return next(_cast(name, given, _UntypedColumn(name, given, MISSING).cells, dtype).chunks())


def _as_declared(name: str, values: LazyColumn, dtype: DType, options: ReadOptions) -> LazyColumn:
    """Convert a column to its declared type, and raise if any cell does not fit."""
    given, is_number = values, dtypes.is_number(dtype) or dtypes.is_decimal(dtype)
    if dtype != STR:
        text = _UntypedColumn(name, values, MISSING)
        found = (
            text.as_number(options.decimal or ".", is_exact=dtypes.is_decimal(dtype))
            if options.decimal or dtypes.is_time(dtype)
            else None
        )
        if found is None and options.decimal == "," and is_number:
            raise FileError(
                f"column {name!r} has {text.outlier or 'text'!r}, which is not a number"
            )
        values = text.cells if found is None else found
    if dtypes.is_integer(values.dtype) and dtypes.is_timestamp(dtype):
        return _integers_as_timestamps(name, values, dtype)
    return _cast(name, given, values, dtype)


def _cast(name: str, given: LazyColumn, values: LazyColumn, dtype: DType) -> LazyColumn:
    """Cast the `values` that were read from the `given` cells, and raise if any does not fit."""
    cell = fn.cast_or_null(CELL, dtype)
    if dtypes.is_float(values.dtype) and dtypes.is_integer(dtype):
        cell = fn.when(cell == CELL).then(cell)  # a fraction becomes null, and is not truncated
    if values.dtype == STR and dtypes.is_decimal(dtype):  # nor is a decimal rounded
        written, held = map(spellings.significant_digits, (CELL, cell.cast(STR)))
        cell = fn.when(written == held).then(cell)
    try:
        result = values.evaluate(cell)
    except ExpressionError:
        kind = "text" if values.dtype == STR else "numbers"
        raise FileError(
            f"the {kind} of column {name!r} cannot be read as {dtypes.name(dtype)}; "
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
        self.name, self._values, self._missing = name, values, pa.array(missing, STR)
        self.cells = LazyColumn(STR, lambda: map(self._clean, values.chunks()))
        self.outlier: str | None = None  # a cell that ruled out a format which most cells had

    @cached_property
    def _sample(self) -> pa.Array:
        """The first cells that are not missing. It is read in slices, as it rarely needs many."""
        slices = (
            chunk.slice(start, _SLICE_CELLS)
            for chunk in self._values.chunks()
            for start in range(0, len(chunk) if chunk.null_count < len(chunk) else 0, _SLICE_CELLS)
        )
        present = (
            cell
            for cells in slices
            for cell in self._clean(cells).drop_null()[:_SAMPLE_CELLS].to_pylist()
        )
        return pa.array(list(itertools.islice(present, _SAMPLE_CELLS)), STR)

    def _clean(self, cells: pa.Array) -> pa.Array:
        """Trim cells, and make those null that mark a missing value."""
        trimmed = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(trimmed, self._missing), pa.scalar(None, STR), trimmed)

    def may_have_formats(self) -> Iterator[bool]:
        """Yield for each cell of the sample whether it matches the pattern of any format."""
        return map(spellings.matches_a_format, self._sample.to_pylist())

    @cached_property
    def _is_mostly_text(self) -> bool:
        """Whether most of the sample has no format, which spares trying each format in turn."""
        texts = (None for has_format in self.may_have_formats() if not has_format)
        return any(True for _ in itertools.islice(texts, len(self._sample) // 2, None))

    def infer(self, options: ReadOptions, has_decimal_commas: bool) -> LazyColumn | None:
        """Return the column as booleans, numbers or times, or None if it has to stay text."""
        if not len(self._sample):
            has_text = _first_row(
                lambda cells: pc.not_equal(pc.utf8_trim_whitespace(cells), ""), self._values
            )
            return None if has_text else self.cells.map(lambda cells: pa.nulls(len(cells)))
        found = self._first_matching([spellings.boolean_format()])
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

    def as_number(self, decimal: str, *, is_exact: bool = False) -> LazyColumn | None:
        """Return the column as numbers with this decimal mark, or None if a cell is not one.

        If it `is_exact`, they are still text, in the spelling that a cast reads.
        """
        formats = spellings.digit_formats if is_exact else spellings.number_formats
        return self._first_matching(formats(decimal))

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
        if not len(self._sample) or self._is_mostly_text:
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
