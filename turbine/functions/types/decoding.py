"""The ops with which a plan decodes its input columns and materialises its outputs."""

from dataclasses import replace

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays
from turbine.arrow.encodings import plain
from turbine.functions.decimals.operands import standardised
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Kind, Op, array_function
from turbine.ir.values import Value, from_array, to_array
from turbine.native import interop

# Each of these runs `plain`. They differ in what the planner may assume about the result.
_decode = array_function(cost=0)(plain)
_decode_text = array_function(cost=3, makes_plain=True, fuse=lambda text: text)(plain)
_recode = array_function(cost=0, keeps_nulls=True)(plain)
_copy_views = array_function(cost=3, keeps_nulls=True, makes_plain=True, fuse=lambda text: text)(
    plain
)


def load(array: Op) -> Value:
    """Return the value of an input array, which is decoded first if it has a special encoding."""
    return from_stored(_decoded(array), array.type)


def from_stored(value: Value, stored: pa.DataType) -> Value:
    """Finish a value that was decoded from an array of some type. `json` stays `json`."""
    return replace(value, encoding=dtypes.JSON) if dtypes.is_json(stored) else standardised(value)


def _decoded(array: Op) -> Value:
    dtype = dtypes.logical(array.type)
    if array.type in (dtype, arrays.wide_type(dtype)):
        return replace(from_array(array), type=dtype)
    if pat.is_dictionary(array.type) or pat.is_run_end_encoded(array.type):
        of_text = pat.is_dictionary(array.type) and interop.is_flat_text(array.type.value_type)
        # The dictionary or the runs may hold nulls that the array's own bitmap does not show.
        return from_array((_decode_text if of_text else _decode)(dtype, array))
    return from_array((_copy_views if arrays.is_view(array.type) else _recode)(dtype, array))


def before_decoding(array: Op) -> Op:
    """Return an array in the encoding that it came in, for code that reads every encoding."""
    return array.args[0] if array.detail in (_decode, _decode_text, _recode, _copy_views) else array


def materialise(value: Value) -> Op:
    """Return the value as an array with an entry for every row, even if it is constant."""
    array = to_array(value)
    if array.kind is not Kind.LITERAL:
        return array
    if dtypes.is_native(value.type):
        return ops.pack(value.type, value.data, value.valid)
    return _repeat(value.type, ops.pack(dtypes.BOOL, FALSE, TRUE), array)


@array_function(cost=0)
def _repeat(rows: pa.Array, value: pa.Scalar) -> pa.Array:
    """Repeat a constant to the length of `rows`, whose values are not read."""
    return arrays.repeat(arrays.wide(value), len(rows))
