"""Reading the arguments of an array function, which are arrays or constants, and their nulls."""

import weakref

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL
from turbine.native.nested.columns import ListColumn

_constants: dict[int, pa.Array] = {}  # by the identity of each scalar that is alive


def as_array(values: pa.Array | pa.Scalar) -> pa.Array:
    """Return an array function's argument as an array, which has one row if it is a constant."""
    if not isinstance(values, pa.Scalar):
        return values
    if (known := _constants.get(id(values))) is None:  # a plan passes the same scalars each time
        known = _constants[id(values)] = pa.repeat(values, 1)
        weakref.finalize(values, _constants.pop, id(values), None)
    return known


def as_column(values: pa.Array | pa.Scalar, rows: int) -> pa.Array:
    """Return an array function's argument as an array, in which a constant fills every row."""
    return arrays.repeat(values, rows) if isinstance(values, pa.Scalar) else values


def row_count(*args: pa.Array | pa.Scalar) -> int:
    """Return the number of rows in a call of an array function."""
    for arg in args:
        if not isinstance(arg, pa.Scalar):
            return len(arg)
    return 1


def all_valid(*args: pa.Array | pa.Scalar) -> pa.Buffer | None:
    """Return the bitmap of the rows in which no argument is null, or None if that is all."""
    bitmaps = []
    for arg in args:
        if isinstance(arg, pa.Scalar):
            if not arg.is_valid:
                return pa.py_buffer(bytes(row_count(*args) // 8 + 1))
        elif arg.null_count:
            bitmaps.append(arrays.validity(arg))
    return intersection(row_count(*args), *bitmaps) if bitmaps else None


def intersection(rows: int, first: pa.Buffer | None, *others: pa.Buffer | None) -> pa.Buffer | None:
    """Return the bits that are set in each of some bitmaps. None stands for all bits."""
    for other in others:
        if first is None or other is None:
            first = other if first is None else first
        else:
            a, b = (np.frombuffer(each, np.uint8, -(-rows // 8)) for each in (first, other))
            first = pa.py_buffer(a & b)
    return first


def mask(rows: int, bits: pa.Buffer, validity: pa.Buffer | None = None) -> pa.Array:
    """Wrap a bitmap as an array of booleans."""
    return pa.Array.from_buffers(BOOL, rows, [validity, bits])


def describe_integers(values: pa.Array | pa.Scalar, rows: int) -> ListColumn:
    """Describe one i64 for each row, to a routine that knows this and reads no offsets."""
    validity, data = (values := as_array(values)).buffers()
    bitmap, offset = validity.address if values.null_count else 0, values.offset
    first = data.address + 8 * offset if rows else 0
    column = ListColumn(0, rows, len(values) == rows, first, bitmap, offset)
    column._owners = values
    return column
