"""Functions that rewrite a batch in each of the ways that Arrow may lay out the same values."""

import ctypes
import math
import mmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

_LIBC = ctypes.CDLL(None)


def each_column(change):
    """Make a layout from a function that takes one column and its position."""

    def layout(batch):
        columns = [change(column, number) for number, column in enumerate(batch.columns)]
        kind = pa.table if any(isinstance(c, pa.ChunkedArray) for c in columns) else pa.record_batch
        return kind(columns, batch.schema.names)

    return layout


def sliced(column, number):
    """Slice each column at an offset of its own, out of a buffer that has other values too."""
    offset = 3 + 5 * number
    filler = pa.concat_arrays([column[::-1], pa.nulls(1, column.type)] * offset)[:offset]
    return pa.concat_arrays([filler, column, filler]).slice(offset, len(column))


def chunked(column, number):
    cut = min(len(column), 1 + number)
    return pa.chunked_array([column[:cut], column[:0], column[cut:]], column.type)


def hostile_values(dtype):
    """Return values that make functions fail, to put where no row should be read."""
    if pat.is_string(dtype):
        return pa.array(["\u212a not a number", ""])
    if pat.is_floating(dtype):
        return pa.array([math.nan, math.inf, 0.0], dtype)
    if pat.is_decimal128(dtype):  # zero, and the greatest and the least of 128 bits
        halves = np.array([0, 0, -1, 2**63 - 1, 0, -(2**63)])
        return pa.Array.from_buffers(dtype, 3, [None, pa.py_buffer(halves)])
    if pat.is_boolean(dtype):
        return pa.array([True, False, True])
    if pat.is_integer(dtype) or pat.is_timestamp(dtype) or pat.is_date32(dtype):
        limits = np.iinfo(f"{'u' if pat.is_unsigned_integer(dtype) else 'i'}{dtype.byte_width}")
        return pa.array(np.array([0, limits.max, limits.min], limits.dtype)).view(dtype)
    return None


def with_garbage(column, number):
    """Put hostile values under a column's nulls."""
    garbage = hostile_values(column.type)
    if garbage is None or not column.null_count:
        return column
    under = garbage.take((np.arange(len(column)) + number) % len(garbage))
    buffers = pc.if_else(column.is_valid(), column, under).buffers()[1:]
    return pa.Array.from_buffers(
        column.type, len(column), [column.is_valid().buffers()[1], *buffers]
    )


def dictionary(column, number):
    """Encode with unused entries that would fail. In odd columns, null is an entry too."""
    unused = hostile_values(column.type)
    if unused is None:
        return column
    keys = column.view(f"int{column.type.bit_width}") if pat.is_floating(column.type) else column
    encoded = pc.dictionary_encode(keys, null_encoding="encode" if number % 2 else "mask")
    entries = pa.concat_arrays([encoded.dictionary.view(column.type), unused])
    return pa.DictionaryArray.from_arrays(encoded.indices, entries)


def text_as(dtype):
    return lambda column, number: column.cast(dtype) if pat.is_string(column.type) else column


def among_unused_columns(batch):
    unused = {f"unused{n}": pa.nulls(len(batch), pa.list_(pa.duration("s"))) for n in range(9)}
    return pa.record_batch(unused | dict(zip(batch.schema.names, batch.columns, strict=True)))


def guarded_buffer(data, side):
    """Copy bytes so that their "start" or "end" touches a page that crashes any read of it."""
    page = mmap.PAGESIZE
    room = -(-len(data) // page) * page
    memory = mmap.mmap(-1, room + 2 * page)
    start = page if side == "start" else page + room - len(data)
    memory[start : start + len(data)] = data
    base = pa.py_buffer(memory).address
    for guard in (base, base + page + room):
        assert _LIBC.mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), 0) == 0
    return pa.foreign_buffer(base + start, len(data), memory)


def _guarded_array(column, side):
    """Copy an array to guarded buffers, each cut to the last byte that the array uses."""
    dtype, end = column.type, column.offset + len(column)
    if isinstance(column, pa.DictionaryArray):
        parts = (_guarded_array(part, side) for part in (column.indices, column.dictionary))
        return pa.DictionaryArray.from_arrays(*parts)
    buffers, sizes, children = column.buffers()[: dtype.num_buffers], [-(-end // 8)], None
    if pat.is_string_view(dtype):
        buffers = column.buffers()
        sizes += [16 * end, *map(len, buffers[2:])]
    elif pat.is_list(dtype) or dtype in ("string", "binary", "large_string"):
        offsets = np.frombuffer(buffers[1], "i8" if dtype == "large_string" else "i4", end + 1)
        sizes += [offsets.nbytes, int(offsets[-1])]
        children = [_guarded_array(column.values, side)] if pat.is_list(dtype) else None
    elif pat.is_struct(dtype) and not column.offset:
        children = [_guarded_array(column.field(n), side) for n in range(dtype.num_fields)]
    elif (pat.is_primitive(dtype) or pat.is_decimal(dtype)) and not pat.is_null(dtype):
        sizes.append(-(-end * dtype.bit_width // 8))
    else:
        return column
    copies = [
        None if buffer is None else guarded_buffer(buffer.to_pybytes()[:size], side)
        for buffer, size in zip(buffers, sizes, strict=False)
    ]
    return pa.Array.from_buffers(dtype, len(column), copies, -1, column.offset, children)


def guarded(data, side):
    """Put a batch beside guard pages, since other libraries' buffers have no padding to read."""

    def change(column, _):
        if isinstance(column, pa.ChunkedArray):
            return pa.chunked_array([_guarded_array(c, side) for c in column.chunks], column.type)
        return _guarded_array(column, side)

    return each_column(change)(data)


LAYOUTS = {
    "plain": lambda batch: batch,
    "sliced": each_column(sliced),
    "chunked": each_column(chunked),
    "garbage under nulls": each_column(with_garbage),
    "sliced garbage": each_column(lambda c, n: with_garbage(pa.concat_arrays([c, c]), n)[len(c) :]),
    "dictionary": each_column(dictionary),
    "null entries": each_column(lambda column, number: dictionary(column, number + 1)),
    "large_string": each_column(text_as(pa.large_string())),
    "string_view": each_column(lambda c, n: text_as(pa.string_view())(with_garbage(c, n), n)),
    "among unused columns": among_unused_columns,
    "before a guard page": lambda batch: guarded(batch, "end"),
    "after a guard page": lambda batch: guarded(batch, "start"),
}


def exactly(values):
    """Return values in a form where NaN equals NaN, and 1, 1.0 and True all differ."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values.validate(full=True)
        values = values.to_pylist()
    return [repr(value) for value in values]
