"""The array functions that write bytes and integers as text, and read such text back.

Each is defined by a Python function of one value, which computes constants, and by a routine.
"""

import binascii
import functools
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, STR, DType
from turbine.ir.ops import ArrayFunction, Op, array_function
from turbine.ir.text import EMPTY, Fused, choose_text, found, integer, routine_call
from turbine.native.encodings import base64, digits, escapes, utf8
from turbine.native.encodings.alphabets import DIGITS, UPPER_CASE
from turbine.native.routines import Routine


def _transcoder(
    routine: Routine[..., None],
    dtype: DType,
    cost: int,
    *,
    may_fail: bool = False,
    constants: Callable[..., list[Op]] = list,
) -> Callable[[Callable[..., Any]], ArrayFunction]:
    """Return a decorator that makes an array function of a function of one value and some options.

    If that `may_fail`, it returns None where the routine leaves the row out of `found`.
    `constants` turns the options into the routine's last arguments.
    """
    in_kernel = routine_call(routine, STR, cost)

    def fuse(a: Fused, *options: Any) -> Fused:
        result = in_kernel(a.data, *constants(*options), rows=a.valid)
        return Fused(result, a.valid & found(result) if may_fail else a.valid)

    def declare(convert: Callable[..., Any]) -> ArrayFunction:
        @functools.wraps(convert)
        def call(values: pa.Array, *options: Any) -> pa.Array:
            return arrays.per_value(lambda value: convert(value, *options), values, dtype)

        return ArrayFunction(call, cost, keeps_nulls=not may_fail, reads_encoded=True, fuse=fuse)

    return declare


@_transcoder(digits.bytes_to_hex, STR, cost=3)
def bytes_to_hex(data: bytes) -> str:
    return data.hex().upper()


@_transcoder(digits.bytes_to_binary, STR, cost=6)
def bytes_to_binary(data: bytes) -> str:
    return "".join(map("{:08b}".format, data))


@_transcoder(digits.integers_to_hex, STR, cost=2)
def integer_to_hex(number: int) -> str:
    return f"{number % 2**64:X}"


@_transcoder(digits.integers_to_binary, STR, cost=2)
def integer_to_binary(number: int) -> str:
    return f"{number % 2**64:b}"


@_transcoder(
    digits.integers_to_base,
    STR,
    cost=8,
    constants=lambda radix, pad: list(map(integer, (radix, digits.reciprocal_of(radix), pad))),
)
def integer_to_base(number: int, radix: int, pad: int) -> str:
    written = bytearray()
    while number > 0:
        number, digit = divmod(number, radix)
        written.insert(0, (DIGITS + UPPER_CASE)[digit])
    return written.decode().zfill(pad)


@_transcoder(digits.hex_to_bytes, BINARY, cost=4, may_fail=True)
def hex_to_bytes(text: str) -> bytes | None:
    is_valid = re.fullmatch("[0-9a-fA-F]*", text)
    return bytes.fromhex("0" * (len(text) % 2) + text) if is_valid else None


@_transcoder(digits.binary_to_bytes, BINARY, cost=4, may_fail=True)
def binary_to_bytes(text: str) -> bytes | None:
    return None if text.strip("01") else int(text or "0", 2).to_bytes(-(-len(text) // 8))


@_transcoder(base64.bytes_to_base64, STR, cost=4)
def bytes_to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


@_transcoder(base64.base64_to_bytes, BINARY, cost=5, may_fail=True)
def base64_to_bytes(text: str) -> bytes | None:
    is_valid = len(text) % 4 == 0 and re.fullmatch("[A-Za-z0-9+/]*={0,2}", text)
    return binascii.a2b_base64(text) if is_valid else None


def _escaped(data: bytes, plain: bytes, prefix: str) -> str:
    return "".join(chr(byte) if byte in plain else f"{prefix}{byte:02X}" for byte in data)


def _unescaped(text: str, prefix: bytes) -> bytes:
    escape = re.escape(prefix) + b"([0-9a-fA-F]{2})"
    return re.sub(escape, lambda match: binascii.a2b_hex(match[1]), text.encode())


@_transcoder(escapes.url_encode, STR, cost=8)
def url_encode(data: bytes) -> str:
    return _escaped(data, escapes.PLAIN_IN_URLS, "%")


@_transcoder(escapes.url_decode, STR, cost=8, may_fail=True)
def url_decode(text: str) -> str | None:
    try:
        return _unescaped(text, b"%").decode()
    except UnicodeDecodeError:
        return None


def decode_form_text(text: str) -> str:
    """Decode a name or a value of a query, as `escapes.form_decode` does."""
    return _unescaped(text.replace("+", " "), b"%").decode(errors="replace")


@_transcoder(escapes.blob_to_text, STR, cost=8)
def blob_to_text(data: bytes) -> str:
    return _escaped(data, escapes.PLAIN_IN_BLOBS, "\\x")


@_transcoder(escapes.text_to_blob, BINARY, cost=6, may_fail=True)
def text_to_blob(text: str) -> bytes | None:
    return None if re.search(r"\\(?!x[0-9a-fA-F]{2})", text) else _unescaped(text, b"\\x")


_VALID_UTF8 = routine_call(utf8.valid_utf8, BOOL, cost=2)


def _fuse_decode(data: Fused) -> Fused:
    """Make the rows that are not UTF-8 empty, so that no routine of text reads their bytes."""
    is_valid = data.valid & _VALID_UTF8(data.data)
    return Fused(choose_text(is_valid, data.data, EMPTY), is_valid)


@array_function(cost=3, fuse=_fuse_decode)
def decode_utf8(data: pa.Array) -> pa.Array:
    def decode(value: bytes) -> str | None:
        try:
            return value.decode()
        except UnicodeDecodeError:
            return None

    try:
        return data.cast(pa.large_string())
    except pa.ArrowInvalid:
        return arrays.per_value(decode, data, STR)
