"""Decoding of dictionary, run-end and view encodings into plain Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import DATE
from turbine.lazy import pc
from turbine.native import interop


def to_objects(values: pa.Array) -> list[Any]:
    """Convert an array to a list of Python values, with maps as dicts."""
    # Asking Arrow for dicts makes every type far slower, so ask only where there are maps.
    options = {"maps_as_pydicts": "strict"} if "map<" in str(values.type) else {}
    objects: list[Any] = plain(values).to_pylist(**options)
    return objects


def plain(values: pa.Array) -> pa.Array:
    """Decode an array to its logical type. Text and bytes may come back with 64-bit offsets."""
    encoding, dtype = values.type, dtypes.logical(values.type)
    if pat.is_dictionary(encoding):
        return take(values.dictionary, values.indices)
    if pat.is_run_end_encoded(encoding):
        runs = arrays.from_numbers(np.arange(len(values.values)))
        numbered = pa.RunEndEncodedArray.from_arrays(values.run_ends, runs)
        return take(values.values, pc.run_end_decode(numbered.slice(values.offset, len(values))))
    if encoding in (dtype, arrays.wide_type(dtype)):
        return values
    if arrays.is_view(encoding):
        return interop.copy_text(interop.describe(values))
    if isinstance(encoding, pa.JsonType):
        return plain(values.storage)
    if dtype == DATE:  # Arrow would truncate toward 1970
        days = arrays.numbers(values, np.int64) // 86_400_000
        return arrays.from_numbers(days.astype(np.int32), arrays.is_valid(values)).view(DATE)
    return values.cast(arrays.wide_type(dtype))


def take(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Return the values at some indices, decoded as by `plain`.

    Repeated indices may make text far longer than it was, so it gets 64-bit offsets if it needs
    them.
    """
    if interop.is_flat_text(values.type) and len(values) < 2**31:
        return interop.copy_text(interop.describe(values, indices))
    values = arrays.wide(plain(values))
    if interop.can_gather(values.type) and len(values) < 2**31:
        return interop.gather(values, indices)
    try:
        return values.take(indices)
    except pa.ArrowNotImplementedError:  # views inside a list or struct, as Polars makes them
        return values.cast(arrays.without_views(values.type)).take(indices).cast(values.type)
