"""The fields of Arrow's C++ objects that say where a record batch's buffers are.

Exporting a batch through the C data interface takes longer than computing a thousand rows, so
native code reads these fields instead. It never writes them. Arrow does not promise their layout,
so `batch_class` first checks it on a batch whose every field is known. If anything differs,
batches are exported.
"""

import functools

import pyarrow as pa

from turbine.native.structs import Address, Struct, embedded

IS_CPU = 1 << 8  # the bit in `CppBuffer.flags` for memory that is not on another device


class SharedPointer(Struct):
    """A `std::shared_ptr`."""

    target: Address = 0
    counts: Address = 0


class Vector(Struct):
    """The start of a `std::vector` of shared pointers."""

    begin: Address = 0
    end: Address = 0


class BatchFields(Struct):
    """The fields at the end of a `pyarrow.RecordBatch`."""

    owner: SharedPointer = embedded()
    batch: Address = 0  # a `CppBatch`
    python_schema: Address = 0


class CppBatch(Struct):
    """The start of an `arrow::RecordBatch` of the usual class, which its vtable tells."""

    vtable: Address = 0
    schema: SharedPointer = embedded()
    rows: int = 0
    columns: Vector = embedded()  # of `CppArray`s


class CppArray(Struct):
    """The start of an `arrow::ArrayData`."""

    type: SharedPointer = embedded()
    length: int = 0
    null_count: int = 0  # or -1 if they have not been counted
    offset: int = 0
    buffers: Vector = embedded()  # of `CppBuffer`s, or of null pointers for absent ones


class CppBuffer(Struct):
    """The start of an `arrow::Buffer`."""

    vtable: Address = 0
    flags: int = 0
    data: Address = 0
    size: int = 0


class BatchClass(Struct):
    """How to recognise a batch that can be read in place. It is all zeros if none can."""

    python_type: Address = 0
    type_offset: int = 0  # where a Python object has its type
    fields_offset: int = 0  # where it has its `BatchFields`
    vtable: Address = 0


@functools.cache
def batch_class() -> BatchClass:
    """Check the layouts above against a known batch, and return the class of that batch.

    Each pointer is followed only after the fields round it have shown their expected values.
    """
    buffers = [pa.py_buffer(bytes([0b1101_0111, 0xFF, 0xFF])), pa.py_buffer(bytes(19))]
    column = pa.Array.from_buffers(pa.int8(), 11, buffers, null_count=2, offset=3)
    batch = pa.RecordBatch.from_arrays([column] * 3, ["a", "b", "c"])
    fields_offset = pa.RecordBatch.__basicsize__ - BatchFields.BYTES
    schema, fields = batch.schema, BatchFields.at(id(batch) + fields_offset)
    if fields.python_schema != id(schema) or fields.batch != fields.owner.target:
        return BatchClass()
    found = CppBatch.at(fields.batch)
    columns = _targets(found.columns, batch.num_columns) if found.rows == len(batch) else []
    if not (columns and all(_describes(CppArray.at(each), column) for each in columns)):
        return BatchClass()
    return BatchClass(id(pa.RecordBatch), object.__basicsize__ - 8, fields_offset, found.vtable)


def _targets(vector: Vector, count: int) -> list[Address]:
    """Return what a vector's items point to, or nothing if it does not have `count` of them."""
    if vector.end - vector.begin != count * SharedPointer.BYTES:
        return []
    return [SharedPointer.at(vector.begin, index).target for index in range(count)]


def _describes(found: CppArray, array: pa.Array) -> bool:
    if (found.length, found.null_count, found.offset) != (
        len(array),
        array.null_count,
        array.offset,
    ):
        return False
    buffers = map(CppBuffer.at, _targets(found.buffers, len(array.buffers())))
    expected = [(IS_CPU, each.address, each.size) for each in array.buffers()]
    return [(each.flags & IS_CPU, each.data, each.size) for each in buffers] == expected
