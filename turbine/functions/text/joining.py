"""Concatenation of text, for `concat` and for formats of times."""

import pyarrow as pa

from turbine.dtypes import STR
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, routine_call
from turbine.ir.values import all_of
from turbine.lazy import pc
from turbine.native.text import joining

_CONCAT = routine_call(joining.concat, STR, cost=6, is_variadic=True)
_MAX_PARTS = 32  # the most parts in one call, so that a long list can span several kernels


def _fuse_join(*parts: Fused) -> Fused:
    """Join the parts of any nested concatenation too, so that their bytes are copied once."""
    valid = all_of(part.valid for part in parts)
    flat = [
        each for data, _ in parts for each in (data.args[1:] if data.detail is _CONCAT else [data])
    ]
    texts = flat if len(flat) <= _MAX_PARTS else [part.data for part in parts]
    while len(texts) > _MAX_PARTS:
        groups = (texts[start : start + _MAX_PARTS] for start in range(0, len(texts), _MAX_PARTS))
        texts = [group[0] if len(group) == 1 else _CONCAT(*group) for group in groups]
    return Fused(texts[0] if len(texts) == 1 else _CONCAT(*texts, rows=valid), valid)


@array_function(cost=8, reads_encoded=True, fuse=_fuse_join)
def join_text(*parts: pa.Array) -> pa.Array:
    """Concatenate the parts of each row, giving null if any part is null."""
    return pc.binary_join_element_wise(*parts, "")
