"""Running routines on Arrow arrays: describing the arrays to them, and wrapping what they write.

A routine's result takes one of three shapes, and each has its helper here:

- A value of a fixed size for each row. The routine takes the addresses of the values and of their
  validity bitmap first, and `compute` runs it.
- A part of each row's text. The routine takes a column of spans to fill first, and `select_text`
  runs it and copies the spans.
- New text. The routine takes a `TextOutput`, which a `TextBuilder` provides.
"""

import array
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa

from turbine.dtypes import (
    BINARY,
    DATE,
    I32,
    MACHINE_TYPES,
    NARROW_LIMIT,
    STR,
    TS_MS,
    U32,
    WIDE,
    DType,
)
from turbine.lazy import pc
from turbine.native import Address, lists
from turbine.native.lists import FixedColumn
from turbine.native.nested.columns import ListColumn
from turbine.native.routines import Routine
from turbine.native.text import columns, joining
from turbine.native.text.columns import CHUNK, FIXED, SLACK, SPANS, VIEWS, TextColumn, TextOutput

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", TextColumn, FixedColumn, ListColumn)

_BINARY_TYPES = {dtype.id for dtype in (BINARY, WIDE[BINARY], pa.binary_view(), pa.binary(1))}
_GATHERED_TYPES = {
    dtype.id for dtype in (*MACHINE_TYPES, DATE, TS_MS) if dtype.bit_width in (1, 32, 64)
}
_FORMS = {  # by the type's id: the form, and the bytes in one offset or view
    **dict.fromkeys((STR.id, BINARY.id, pa.list_(STR).id), (columns.NARROW, 4)),
    **dict.fromkeys((WIDE[STR].id, WIDE[BINARY].id, pa.large_list(STR).id), (columns.WIDE, 8)),
    **dict.fromkeys((pa.string_view().id, pa.binary_view().id), (VIEWS, 16)),
}


def is_flat_text(dtype: DType) -> bool:
    """Return whether a type is text or bytes with offsets or views, and so not a dictionary."""
    return dtype.id in _FORMS and not dtype.num_fields


def has_offsets(dtype: DType) -> bool:
    """Return whether a type is text or bytes with offsets, which a kernel can write."""
    return is_flat_text(dtype) and form_of(dtype) != VIEWS


def form_of(dtype: DType) -> int:
    """Return the `TextColumn.form` for a type of text, bytes or lists."""
    return _FORMS[dtype.id][0]


def describe(values: pa.Array, indices: pa.Array | None = None) -> TextColumn:
    """Describe an array of text, bytes or lists, or else its values at some indices."""
    if isinstance(values, pa.DictionaryArray):
        return describe(values.dictionary, values.indices)
    validity, entries, *buffers = values.buffers()
    dtype, addresses = values.type, None
    form, width = _FORMS.get(kind := dtype.id) or (FIXED, dtype.byte_width)
    if form == FIXED:
        data = extra = width
    elif form == VIEWS:
        addresses = array.array("q", [buffer.address if buffer else 0 for buffer in buffers] or [0])
        data, extra = addresses.buffer_info()[0], len(addresses) - 1
    else:  # a list's items are taken to start at address 0, so that its spans are their positions
        data = buffers[0].address if buffers[0] and not dtype.num_fields else 0
        extra = data and data + buffers[0].size
    rows, first_index = values, 0
    if indices is not None:
        rows = _as_int32(indices)
        if values.null_count:  # routines read only the validity of the rows, not of the entries
            rows = pc.if_else(gather(values.is_valid(), rows), rows, pa.nulls(1, rows.type)[0])
        validity, index_buffer = rows.buffers()
        first_index = index_buffer.address + 4 * rows.offset if index_buffer else 0
    # Positional arguments, because ctypes takes far longer over keywords.
    column = TextColumn(
        form,
        (entries.address if entries else 0) + width * values.offset,
        data,
        extra,
        len(rows),
        validity.address if validity and rows.null_count else 0,
        rows.offset,
        first_index,
        kind in _BINARY_TYPES,
    )
    column._owners = values, rows, addresses
    return column


def describe_fixed(values: pa.Array) -> FixedColumn:
    """Describe an array of booleans, or of values of a fixed size."""
    validity, data = values.buffers()
    bitmap = validity.address if validity and values.null_count else 0
    column = FixedColumn(data.address if data else 0, bitmap, values.offset, len(values))
    column._owners = values
    return column


def _as_int32(indices: pa.Array) -> pa.Array:
    return indices if indices.type in (I32, U32) else indices.cast(I32, safe=False)


def byte_count(text: TextColumn) -> int:
    """Return an upper bound on the bytes in a column's rows. It is measured once and cached."""
    if not text.byte_count:
        text.byte_count = joining.count_bytes(text)
    return text.byte_count


def allocate(rows: int, bits: int) -> pa.Buffer:
    """Allocate a routine's output buffer, rounded up to whole chunks, with a spare word."""
    return pa.allocate_buffer((rows // CHUNK + 1) * (CHUNK // 8) * bits + 8)


def compute(
    routine: Routine[Concatenate[Address, Address, C, P], R],
    dtype: DType,
    column: C,
    *args: P.args,
    **named: P.kwargs,
) -> tuple[pa.Array, R]:
    """Run a routine that writes a value for each row. Return those values and what it returned."""
    rows = column.rows
    validity, values = allocate(rows, 1), allocate(rows, dtype.bit_width)
    result = routine(values.address, validity.address, column, *args, **named)
    return pa.Array.from_buffers(dtype, rows, [validity, values]), result


def select_text(
    routine: Routine[Concatenate[TextColumn, TextColumn, P], int],
    text: TextColumn,
    *args: P.args,
    **named: P.kwargs,
) -> pa.Array:
    """Run a routine that selects a span for each row, and copy the spans to a new array."""
    rows = text.rows
    starts, sizes, validity = allocate(rows, 64), allocate(rows, 64), allocate(rows, 1)
    selected = TextColumn(SPANS, starts.address, sizes.address, 0, rows, validity.address)
    selected.is_binary = text.is_binary
    selected.byte_count = routine(selected, text, *args, **named)
    return copy_text(selected)


class TextBuilder:
    """The buffers for a routine to write up to `count` values, of `size` bytes in all."""

    def __init__(self, dtype: DType, count: int, size: int) -> None:
        is_wide = size > NARROW_LIMIT
        self._type = WIDE[dtype] if is_wide else dtype
        self.validity, self._offsets = allocate(count, 1), allocate(count, 64 if is_wide else 32)
        self._data = pa.allocate_buffer(size + SLACK, resizable=True)
        self.output = TextOutput(
            self._offsets.address, self._data.address, self.validity.address, is_wide
        )

    def finish(self, count: int, size: int, validity: pa.Buffer | None) -> pa.Array:
        """Return what was written as an array, and free the unused space if there is much."""
        self._data.resize(size, shrink_to_fit=2 * (size + 4096) < self._data.size)
        return pa.Array.from_buffers(self._type, count, [validity, self._offsets, self._data])


def copy_text(text: TextColumn) -> pa.Array:
    """Return a column as a plain array."""
    builder = TextBuilder(BINARY if text.is_binary else STR, text.rows, byte_count(text))
    return builder.finish(text.rows, joining.copy_column(builder.output, text), builder.validity)


def can_gather(dtype: DType) -> bool:
    """Return whether a type is a number, a time or a boolean of a size that routines can gather."""
    return dtype.id in _GATHERED_TYPES


def gather(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Return the values at some indices. Their type must pass `can_gather`."""
    dtype, positions = values.type, describe_fixed(_as_int32(indices))
    return compute(lists.gather, dtype, positions, describe_fixed(values), dtype.bit_width)[0]


def ranges(sizes: Any, firsts: Any, steps: Any = 0) -> Any:
    """Concatenate ranges of 4- or 8-byte integers. With a step of 0 this is `numpy.repeat`."""
    sizes, steps = (np.ascontiguousarray(each, np.int64) for each in (sizes, steps))
    firsts, total = np.ascontiguousarray(firsts), int(sizes.sum())
    out = pa.allocate_buffer(total * firsts.itemsize + SLACK)
    lists.write_ranges(
        out.address,
        len(sizes),
        sizes.ctypes.data,
        firsts.ctypes.data,
        firsts.itemsize,
        steps.ctypes.data,
        len(steps) > 1,
    )
    return np.frombuffer(out, firsts.dtype, total)
