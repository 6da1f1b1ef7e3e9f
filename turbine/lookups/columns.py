"""The columns of a table that kernels read by row number, and that can be appended to."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates import words
from turbine.arrow import arrays, encodings
from turbine.dtypes import F64, I64, U64, DType
from turbine.functions.decimals import unscaled
from turbine.functions.decimals.types import as_decimal, is_wide
from turbine.functions.types import decoding
from turbine.ir import ops, text
from turbine.ir.ops import Op, array_function
from turbine.ir.text import STRUCT, Fused, Prepared, is_text
from turbine.ir.values import Value, from_array
from turbine.lookups.keys import reading_a_table
from turbine.native import lookup
from turbine.native.text.columns import SLACK
from turbine.runtime.group_state import Numbers

_CACHED_ROWS = 1 << 14  # the words of a longer column are narrowed, to miss the cache less often


def with_room(items: NDArray[Any], capacity: int) -> NDArray[Any]:
    """Return an array that starts with these items, and holds `capacity` and at least one."""
    if len(items) >= max(capacity, 1):
        return np.ascontiguousarray(items)
    larger = np.zeros((max(capacity, 1), *items.shape[1:]), items.dtype)
    larger[: len(items)] = items
    return larger


class Column:
    """Values of one type, with room for a fixed number of rows. Kernels read them as `parts`."""

    def __init__(self, values: pa.Array, capacity: int) -> None:
        self._capacity = capacity
        self._is_valid: NDArray[np.bool_] | None = None
        self.parts = [lookup.StoredColumn() for _ in range(2)]

    def append(self, values: pa.Array, start: int) -> None:
        """Write rows from `start` on, where the earlier ones end."""
        raise NotImplementedError

    def take(self, rows: Numbers) -> pa.Array:
        raise NotImplementedError

    @staticmethod
    def bind(dtype: DType, rows: Op, handle: Prepared, number: int) -> Value:
        """Return the values at an array of rows, for a table's column with this number."""
        raise NotImplementedError

    def _note_rows(self, values: pa.Array, start: int) -> None:
        """Record which of some new rows are null, and where they end."""
        if values.null_count and self._is_valid is None:
            self._is_valid = np.ones(self._capacity, np.bool_)
        if self._is_valid is not None:
            self._is_valid[start : start + len(values)] = arrays.is_valid(values)
        for part in self.parts:
            part.last_row = max(start + len(values) - 1, 0)
            part.is_valid = 0 if self._is_valid is None else self._is_valid.ctypes.data

    def _present(self, rows: Numbers) -> NDArray[np.bool_]:
        return np.ones(len(rows), np.bool_) if self._is_valid is None else self._is_valid[rows]


_TAKE_WORDS = text.routine_call(lookup.take_words, STRUCT, cost=2)
_TAKE_TEXT = text.routine_call(lookup.take_text, dtypes.STR, cost=2)


def _taken(call: text.RoutineCall, rows: Fused, handle: Prepared, part: int) -> Op:
    return call(rows.data, ops.literal(handle, STRUCT), text.integer(part), rows=rows.valid)


@reading_a_table
def _take_words(rows: Fused, handle: Prepared, part: int, lanes: DType) -> Fused:
    call = _taken(_TAKE_WORDS, rows, handle, part)
    return Fused(text.numbers(lanes)(call), rows.valid & text.found(call))


@reading_a_table
def _take_text(rows: Fused, handle: Prepared, part: int) -> Fused:
    call = _taken(_TAKE_TEXT, rows, handle, part)
    return Fused(call, rows.valid & text.found(call))


def _narrowed(numbers: Numbers) -> NDArray[Any]:
    """Return integers in the fewest bytes that hold them, with a word that can be read after."""
    bits = max(int(numbers.max()), ~int(numbers.min())).bit_length()
    if bits >= 32:
        return numbers
    narrow = np.empty(len(numbers) + 8, "i1" if bits < 8 else "i2" if bits < 16 else "i4")
    narrow[: len(numbers)] = numbers
    return narrow


class WordColumn(Column):
    """Numbers, bools or times, each as a word. A wide decimal is a word in each of two parts."""

    def __init__(self, values: pa.Array, capacity: int) -> None:
        super().__init__(values, capacity)
        self._type = values.type
        self._words = [with_room(part, capacity) for part in self._words_of(values)]
        if len(values) == capacity > _CACHED_ROWS:  # it is full, so no wider value can follow
            self._words = list(map(_narrowed, self._words))
        for part, held in zip(self.parts, self._words, strict=False):
            part.values, part.spare_bytes = held.ctypes.data, 8 - held.itemsize
        self._note_rows(values, 0)

    @staticmethod
    def _words_of(values: pa.Array) -> list[Numbers]:
        return list(words.halves(values)) if is_wide(values.type) else [words.to_words(values)]

    def append(self, values: pa.Array, start: int) -> None:
        for held, new in zip(self._words, self._words_of(values), strict=True):
            held[start : start + len(values)] = new
        self._note_rows(values, start)

    def take(self, rows: Numbers) -> pa.Array:
        low, *high = (held[rows].astype(np.int64, copy=False) for held in self._words)
        if high:
            return arrays.from_halves(low, high[0], self._present(rows), self._type)
        return words.from_words(low, self._present(rows), self._type)

    @staticmethod
    def bind(dtype: DType, rows: Op, handle: Prepared, number: int) -> Value:
        lanes = F64 if dtypes.is_float(dtype) else U64 if dtype == U64 else I64
        low = _take_words(lanes, rows, options=(handle, 2 * number, lanes))
        if is_wide(dtype):
            high = _take_words(I64, rows, options=(handle, 2 * number + 1, I64))
            return Value(dtype, unscaled.joined(low, high), ops.validity(low))
        return Value(dtype, ops.to(low, dtypes.storage(dtype)), ops.validity(low))


class TextColumn(Column):
    """Text or bytes, with offsets of 64 bits."""

    def __init__(self, values: pa.Array, capacity: int) -> None:
        super().__init__(values, capacity)
        self._type = arrays.wide_type(dtypes.logical(values.type))
        self._offsets, self._data = np.zeros(capacity + 2, np.int64), np.zeros(SLACK, np.uint8)
        self.parts[0].values, self.parts[0].data = self._offsets.ctypes.data, self._data.ctypes.data
        self.append(values, 0)

    def append(self, values: pa.Array, start: int) -> None:
        if not len(values):
            return
        bounds, used, stop = arrays.offsets(values), int(self._offsets[start]), start + len(values)
        first, size = int(bounds[0]), arrays.byte_count(values)
        if used + size + SLACK > len(self._data):
            in_proportion = (used + size) * self._capacity // stop
            self._data = with_room(self._data[:used], max(in_proportion, 2 * used) + SLACK)
            self.parts[0].data = self._data.ctypes.data
        if size:
            self._data[used : used + size] = np.frombuffer(values.buffers()[2], "u1", size, first)
        np.add(bounds, np.int64(used - first), out=self._offsets[start : stop + 1])
        self._note_rows(values, start)

    def take(self, rows: Numbers) -> pa.Array:
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._data)]
        held = pa.Array.from_buffers(self._type, self.parts[0].last_row + 1, buffers)
        return encodings.take(held, arrays.from_numbers(rows, self._present(rows)))

    @staticmethod
    def bind(dtype: DType, rows: Op, handle: Prepared, number: int) -> Value:
        taken = _take_text(dtypes.logical(dtype), rows, options=(handle, 2 * number))
        return decoding.from_stored(from_array(taken), dtype)


@array_function(cost=20, reads_dictionary=True)  # which keeps it from a memo
def _take_values(rows: pa.Array, handle: Prepared, number: int) -> pa.Array:
    (table,) = handle.args
    column: ArrowColumn = table.contents.columns[number]  # type: ignore[attr-defined]
    return column.take_or_null(arrays.numbers(rows, np.int64), arrays.is_valid(rows))


class ArrowColumn(Column):
    """Values of any other type, as a few Arrow arrays, each over twice as long as the next."""

    def __init__(self, values: pa.Array, capacity: int) -> None:
        super().__init__(values, capacity)
        self._chunks = [values]

    def append(self, values: pa.Array, start: int) -> None:
        chunks = [*pa.chunked_array(self._chunks)[:start].chunks, values]
        while len(chunks) > 1 and len(chunks[-2]) <= 2 * len(chunks[-1]):
            chunks[-2:] = [pa.concat_arrays(chunks[-2:])]
        self._chunks = chunks

    def take(self, rows: Numbers) -> pa.Array:
        return self.take_or_null(rows, np.ones(len(rows), np.bool_))

    def take_or_null(self, rows: Numbers, present: NDArray[np.bool_]) -> pa.Array:
        values = self._chunks[0]
        if len(self._chunks) > 1:
            parts, places, start, count = [], np.zeros(len(rows), np.int64), 0, 0
            for chunk in self._chunks:
                own = np.flatnonzero(present & (rows >= start) & (rows < start + len(chunk)))
                parts.append(encodings.take(chunk, arrays.from_numbers(rows[own] - start)))
                places[own] = np.arange(count, count + len(own))
                start, count = start + len(chunk), count + len(own)
            values, rows = pa.concat_arrays(parts), places
        return encodings.take(values, arrays.from_numbers(rows, present))

    @staticmethod
    def bind(dtype: DType, rows: Op, handle: Prepared, number: int) -> Value:
        return decoding.load(_take_values(dtypes.logical(dtype), rows, options=(handle, number)))


def column_class(dtype: DType) -> type[Column]:
    """Return the class that holds values of a type, once they have been decoded."""
    dtype = dtypes.logical(dtype)
    if dtypes.is_decimal(dtype):
        return WordColumn if as_decimal(dtype) == dtype else ArrowColumn
    return WordColumn if dtypes.is_native(dtype) else TextColumn if is_text(dtype) else ArrowColumn
