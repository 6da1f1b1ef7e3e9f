"""SQL's rules for blobs. As text, each byte that is not plain ASCII is an escape like `\\xFF`."""

import pyarrow as pa

from turbine.dtypes import BINARY, STR
from turbine.functions.text.joining import join_text
from turbine.functions.text.routine_functions import RoutineFunction
from turbine.functions.types.conversion import convert
from turbine.ir.ops import array_function
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native.encodings import escapes

to_text = RoutineFunction(escapes.blob_to_text, STR, cost=8)
_read_escapes = RoutineFunction(escapes.text_to_blob, BINARY, cost=6, can_fail=True)


def from_text(text: Value) -> Value:
    """Read the text form. A character outside ASCII, which DuckDB would refuse, is its UTF-8."""
    problem = "the text has a backslash that does not start \\xHH; encode() takes text as it is"
    return _read_escapes(text, null_means=problem)


def joined(*parts: Value) -> Value:
    return vector(_join_blobs, BINARY, *(convert(part, BINARY) for part in parts))


@array_function(cost=join_text.cost, reads_encoded=True, fuse=join_text.fuse)
def _join_blobs(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(part.cast(BINARY) for part in parts), b"")
