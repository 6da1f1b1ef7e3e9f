"""Conversions of UUIDs. Their bytes have their order, so comparisons use those."""

import re
import uuid
from dataclasses import replace

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, STR, UUID, DType
from turbine.errors import ExpressionError
from turbine.expr.node import CATALOG
from turbine.expr.printer import show
from turbine.functions.text.joining import join_text
from turbine.ir.ops import array_function
from turbine.ir.values import Value, constant, vector
from turbine.lazy import pc

_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))  # the start and size of each run of digits
_DIGITS = "-?".join(f"[0-9a-fA-F]{{{size}}}" for _, size in _GROUPS)
_SPELLING = f"^({_DIGITS}|[{{]{_DIGITS}[}}])$"
_NIBBLES = np.array([(code & 15) + 9 * (code > ord("9")) for code in range(256)], np.uint8)


@array_function(cost=1, keeps_nulls=True)
def _to_bytes(values: pa.Array) -> pa.Array:
    return values.storage.cast(BINARY)


@array_function(cost=3)
def _from_bytes(values: pa.Array) -> pa.Array:
    sized = pc.if_else(pc.equal(pc.binary_length(values), 16), values, None)
    return pa.ExtensionArray.from_storage(UUID, sized.cast(UUID.storage_type))


@array_function(cost=30)
def _parse(text: pa.Array) -> pa.Array:
    is_uuid = pc.match_substring_regex(text, _SPELLING).fill_null(False)
    digits = pc.replace_substring(pc.ascii_trim(text.filter(is_uuid), "{}"), "-", "")
    rows, data = arrays.flags(is_uuid), np.zeros((len(text), 16), np.uint8)
    if len(digits):
        nibbles = _NIBBLES[arrays.numbers(digits.cast(pa.binary(32)), "V32").view(np.uint8)]
        data[rows] = (nibbles[::2] << 4 | nibbles[1::2]).reshape(-1, 16)
    buffers = [arrays.bitmap(rows), pa.py_buffer(data)]
    storage = pa.Array.from_buffers(UUID.storage_type, len(text), buffers)
    return pa.ExtensionArray.from_storage(UUID, storage)


def to_bytes(a: Value) -> Value:
    return vector(_to_bytes, BINARY, a)


def _to_text(a: Value) -> Value:
    digits = CATALOG["lower"].rule(CATALOG["hex"].rule(to_bytes(a)))
    parts = []
    for start, size in _GROUPS:
        parts += [constant("-", STR), CATALOG["substring"].rule(digits, start, size)]
    return vector(join_text, STR, *parts[1:])


def convert(a: Value, target: DType, advice: str) -> Value | None:
    """Convert between a UUID and text or bytes, or else return None. `advice` ends an error."""
    if a.type == UUID:
        return _to_text(a) if target == STR else to_bytes(a) if target == BINARY else None
    if a.type == STR:
        return vector(_parse, UUID, a, null_means=f"the text is not a valid uuid{advice}")
    if a.type == BINARY:
        return vector(_from_bytes, UUID, a, null_means=f"a uuid has 16 bytes{advice}")
    return None


def bytes_of(given: object) -> bytes | None:
    """Return the bytes of a constant that meets a UUID, which may be written as text."""
    given = given.as_py() if isinstance(given, pa.Scalar) else given
    if isinstance(given, str) and re.fullmatch(_SPELLING, given):
        given = uuid.UUID(given)
    if not (given is None or isinstance(given, uuid.UUID)):
        raise ExpressionError(f"{show(given)} is not a uuid, which has 32 hexadecimal digits")
    return None if given is None else given.bytes


def text_literal(literal: Value) -> Value:
    """Read a text constant that meets a UUID."""
    parsed = uuid.UUID(bytes=bytes_of(literal.data.detail))
    return replace(constant(parsed, UUID), node=literal.node)
