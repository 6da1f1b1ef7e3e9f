"""Finds each message's schema id, in its first five bytes or in a header, and its record."""

import uuid

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.arrow import arrays
from turbine.formats.avro.generated_decoder import Bodies
from turbine.formats.avro.registry import PREFIX, SchemaId
from turbine.native.codecs.avro_decoder import share_a_prefix

ID_HEADER = "__value_schema_id"  # the Kafka header that may hold the id, in place of a prefix

_GUID_MARK, _GUID_SIZE = b"\1", 16  # in that header, this byte comes before a GUID of 16 bytes
_BAD_PREFIX = "not an Avro record: it does not start with a zero and a schema's id"
_BAD_HEADER = f"not an Avro record: its header {ID_HEADER} holds no schema's id"
# A message's *code* is its numeric id, one of these, or a lower number that stands for a GUID.
_TOMBSTONE, _HAS_BAD_PREFIX, _HAS_BAD_HEADER, _FIRST_GUID = -1, -2, -3, -4


def bodies_by_id(
    messages: pa.Array, headers: pa.Array | None, rejected: dict[int, str], *, is_native: bool
) -> dict[SchemaId, Bodies]:
    """Group records by schema id, in the order that the ids first occur, and reject the others.

    `headers` has each message's `ID_HEADER`, or null. `is_native` allows a routine to be used.
    """
    if not len(messages):
        return {}
    data = messages.buffers()[2] or pa.allocate_buffer(0)
    offsets = arrays.offsets(messages).astype(np.int64, copy=False)
    starts, ends = offsets[:-1] + PREFIX.size, offsets[1:]
    everything, groups = Bodies(data, starts, ends, np.arange(len(messages))), {}
    has_headers = headers is not None and headers.null_count < len(headers)
    is_regular = not (has_headers or messages.null_count)
    if is_native and is_regular and (shared := _shared_id(data, offsets)) >= 0:
        return {shared: everything}
    codes = _codes_in_prefixes(data, offsets)
    guids: list[uuid.UUID] = []
    if headers is not None and has_headers:
        has_header = arrays.is_valid(headers)
        codes[has_header] = _codes_in_headers(headers.drop_null(), guids)
        starts[has_header] -= PREFIX.size
    if messages.null_count:
        codes[~arrays.is_valid(messages)] = _TOMBSTONE
    for code, chosen in _group(codes):
        bodies = everything.select(chosen)
        if code in (_HAS_BAD_PREFIX, _HAS_BAD_HEADER):
            reason = _BAD_PREFIX if code == _HAS_BAD_PREFIX else _BAD_HEADER
            rejected |= dict.fromkeys(bodies.positions.tolist(), reason)
        elif code != _TOMBSTONE:
            groups[code if code >= 0 else guids[_FIRST_GUID - code]] = bodies
    return groups


def _shared_id(data: pa.Buffer, offsets: NDArray[np.int64]) -> int:
    """Return the id that every message starts with, as they usually do, or a negative number."""
    if share_a_prefix(data.address, offsets.ctypes.data, len(offsets) - 1):
        mark, number = PREFIX.unpack_from(data, offsets[0])
        return int(number) if mark == 0 else -1
    return -1


def _group(codes: NDArray[np.int64]) -> list[tuple[int, slice | NDArray[np.int64]]]:
    """Return each code with a NumPy index of its positions, in the order of their first."""
    if (codes == codes[0]).all():
        return [(int(codes[0]), slice(None))]
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return [(int(codes[each[0]]), each) for each in sorted(groups, key=lambda each: each[0])]


def _codes_in_prefixes(data: pa.Buffer, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    starts, sizes = offsets[:-1], offsets[1:] - offsets[:-1]
    codes = np.where(sizes == 0, _TOMBSTONE, _HAS_BAD_PREFIX)
    is_whole = sizes >= PREFIX.size
    if is_whole.any():
        starts = np.where(is_whole, starts, starts[is_whole.argmax()])
        # This has the big-endian number that follows each byte.
        following = np.ndarray(data.size - 4, ">i4", data, offset=1, strides=1)
        marks, ids = np.frombuffer(data, np.uint8)[starts], following[starts]
        codes = np.where(is_whole & (marks == 0) & (ids >= 0), ids, codes)
    return codes


def _codes_in_headers(headers: pa.Array, guids: list[uuid.UUID]) -> NDArray[np.int64]:
    """Return the code of each header, and append the GUIDs that the codes stand for."""
    encoded, codes = headers.dictionary_encode(), []
    for header in encoded.dictionary.to_pylist():
        if header[:1] == _GUID_MARK and len(header) == 1 + _GUID_SIZE:
            codes.append(_FIRST_GUID - len(guids))
            guids.append(uuid.UUID(bytes=header[1:]))
        else:
            mark, number = PREFIX.unpack(header) if len(header) == PREFIX.size else (None, 0)
            codes.append(number if mark == 0 and number >= 0 else _HAS_BAD_HEADER)
    return np.array(codes, np.int64).take(arrays.numbers(encoded.indices, np.int32))
