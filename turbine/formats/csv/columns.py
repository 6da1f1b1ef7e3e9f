"""Follows a CSV column from chunk to chunk, and gives it its type."""

import contextlib

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import STR
from turbine.formats import inference, plain
from turbine.formats.inference import LazyColumn
from turbine.formats.plain import PlainChunk
from turbine.formats.source import ReadOptions
from turbine.formats.spellings import MISSING
from turbine.formats.spool import Spool
from turbine.native.files.shapes import FLOAT, GROUPED


class CsvColumn:
    """What is known about the type of one column, from its declaration and its chunks so far.

    While an undeclared column is plain, its chunks are kept converted. Once one is not, the column
    is kept as text, and the general route finds its type at the end.
    """

    def __init__(self, name: str, options: ReadOptions, has_decimal_commas: bool) -> None:
        self.name, self._options, self._has_decimal_commas = name, options, has_decimal_commas
        self._declared = options.type_of(name)
        # The shapes that every value so far has.
        self.shapes = plain.shape_for(self._declared) if self._declared else plain.ALL_SHAPES
        if options.decimal == ",":
            self.shapes &= ~FLOAT
        self._start = pa.nulls(0, STR)
        self._guessed: dtypes.DType | None = None
        self._is_cast = False  # whether each cell is cast to the declared type on its own
        self._chunks = self._converted_chunks = 0  # the second counts up to the last converted one

    def look_at(self, first: PlainChunk) -> None:
        """Decide from the first chunk how the column is converted."""
        self._start = first.text
        if self._declared is None:
            return
        # Whether times are counts, and how numbers with a given decimal mark are grouped, depends
        # on the whole column.
        is_time = dtypes.is_time(self._declared)
        self._is_cast = first.values is not None if is_time else not self._options.decimal
        if not self._is_cast:
            self.shapes = 0

    @property
    def is_settled(self) -> bool:
        """Whether no later cell can change the type, so that `convert` may be called."""
        if self._declared is None:
            return inference.stays_text(self._start, MISSING)
        return self._is_cast or self._declared == STR

    def guess(self, first: PlainChunk) -> bool:
        """Guess the type from the first chunk, for `convert`. Return whether there is a guess."""
        if self._declared is None and first.values is not None:
            is_checked = self.name.lower() in self._options.times  # which takes the whole column
            self._guessed = None if is_checked else self._type_for(first.shapes)
        return self._guessed is not None

    def typed_start(self) -> LazyColumn:
        """Return a column of the type that `convert` gives, with any note on why that is text."""
        if dtype := self._declared or self._guessed:
            return inference.column_of(pa.nulls(0, dtype))
        return self._inferred(inference.column_of(self._start))

    def convert(self, chunk: PlainChunk) -> pa.Array:
        """Return a chunk in the settled or guessed type, or raise if a cell does not fit."""
        if self._guessed:
            return plain.values_as(chunk, self._guessed)
        if self._declared is None or self._declared == STR:
            return chunk.text
        if chunk.values is not None:
            with contextlib.suppress(pa.ArrowInvalid):
                return chunk.values.cast(self._declared)
        return inference.cast_cells(self.name, chunk.text, self._declared)

    def add(self, chunk: PlainChunk) -> pa.Array:
        """Take note of the next chunk, and return what to spool for it."""
        if self._is_cast:
            return self.convert(chunk)
        self.shapes, self._chunks = self.shapes & chunk.shapes, self._chunks + 1
        if chunk.values is None or plain.type_for(self.shapes) is None:
            return chunk.text
        self._converted_chunks = self._chunks
        return chunk.values

    def _type_for(self, shapes: int) -> dtypes.DType | None:
        """Return the type that some shapes give, or None if the general route has to decide."""
        dtype = plain.type_for(shapes)
        may_group = self._has_decimal_commas and not self._options.decimal
        return None if dtype == dtypes.F64 and may_group and shapes & GROUPED else dtype

    @property
    def _plain_type(self) -> dtypes.DType | None:
        return self._type_for(self.shapes) if self._converted_chunks else None

    @property
    def stale_chunks(self) -> int:
        """How many of the first chunks must be spooled again, as text, before `typed` is called."""
        return 0 if self._plain_type else self._converted_chunks

    def typed(self, spool: Spool) -> LazyColumn:
        """Return the whole column in its type, after all its chunks were added and spooled."""
        if self._is_cast and self._declared:
            return inference.spooled_column(spool, self.name, self._declared)
        stored = inference.spooled_column(spool, self.name, STR)
        if (dtype := self._plain_type) is None:
            return self._inferred(stored)
        column = stored.map(lambda chunk: plain.widen(chunk, dtype))
        inference.refuse_day_numbers(self.name, column, self._options)
        return column

    def _inferred(self, cells: LazyColumn) -> LazyColumn:
        return inference.typed_cells(
            self.name, cells, options=self._options, has_decimal_commas=self._has_decimal_commas
        )
