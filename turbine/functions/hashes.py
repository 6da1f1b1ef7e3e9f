"""Hash functions of UTF-8 text or raw bytes. Other types are cast to text first."""

import hashlib
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, I64, STR, U64, DType
from turbine.expr import Expr, Subject, function
from turbine.functions.text import digests
from turbine.functions.types.conversion import convert
from turbine.ir.ops import ArrayFunction
from turbine.ir.text import STRUCT, Fused, integer, numbers, routine_call
from turbine.ir.values import Value, vector
from turbine.native.encodings import crc
from turbine.native.routines import Routine

__all__ = ["crc32", "hash64", "md5", "md5_number_lower", "md5_number_upper", "sha1", "sha256"]


def _digest_rule(
    routine: Routine[..., None],
    dtype: DType,
    of_bytes: Callable[[bytes], Any],
    *constants: int,
    cost: int = 35,
) -> Callable[[Value], Value]:
    """Return the rule of a hash function that gives an integer or text.

    `routine` computes the hash in a kernel, given the `constants` too, at a `cost` in nanoseconds a
    row. `of_bytes` computes it for one value in Python.
    """
    in_kernel = routine_call(routine, STR if dtype == STR else STRUCT, cost)

    def fuse(text: Fused) -> Fused:
        result = in_kernel(text.data, *map(integer, constants), rows=text.valid)
        return Fused(result if dtype == STR else numbers(dtype)(result), text.valid)

    def digest(values: pa.Array) -> pa.Array:
        return arrays.per_value(of_bytes, values.cast(BINARY), dtype)

    call = ArrayFunction(
        digest, cost, keeps_nulls=True, reads_encoded=True, fuse=fuse, prefers_memo=True
    )
    return lambda a: vector(call, dtype, convert(a, BINARY if a.type == BINARY else STR))


def _blake2b(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


@function(_digest_rule(digests.hash64, I64, _blake2b))
def hash64(a: Subject) -> Expr:
    """Return the 8-byte BLAKE2b digest as a big-endian i64, which is the same in every process.

    >>> evaluate(fn.hash64("a"), a=["hello"])
    [-6361636117772159875]
    """


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


@function(_digest_rule(digests.md5, STR, lambda data: _md5(data).hex()))
def md5(a: Subject) -> Expr:
    """Return the MD5 digest as 32 hex digits.

    >>> evaluate(fn.md5("a"), a=["abc"])
    ['900150983cd24fb0d6963f7d28e17f72']
    """


def _md5_half_rule(half: int) -> Callable[[Value], Value]:
    def of_bytes(data: bytes) -> int:
        return int.from_bytes(_md5(data)[8 * half :][:8], "little")

    return _digest_rule(digests.md5_half, U64, of_bytes, half)


@function(_md5_half_rule(0))
def md5_number_upper(a: Subject) -> Expr:
    """Return the first eight bytes of the MD5 digest as a little-endian u64, as DuckDB does.

    >>> evaluate(fn.hex(fn.md5_number_upper("a")), a=["abc"])
    ['B04FD23C98500190']
    """


@function(_md5_half_rule(1))
def md5_number_lower(a: Subject) -> Expr:
    """Return the last eight bytes of the MD5 digest as a little-endian u64, as DuckDB does.

    >>> evaluate(fn.hex(fn.md5_number_lower("a")), a=["abc"])
    ['727FE1287D3F96D6']
    """


def _sha1(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


@function(_digest_rule(digests.sha1, STR, _sha1))
def sha1(a: Subject) -> Expr:
    """Return the SHA-1 digest as 40 hex digits.

    >>> evaluate(fn.sha1("a"), a=["abc"])
    ['a9993e364706816aba3e25717850c26c9cd0d89d']
    """


@function(_digest_rule(digests.sha256, STR, lambda data: hashlib.sha256(data).hexdigest()))
def sha256(a: Subject) -> Expr:
    """Return the SHA-256 digest as 64 hex digits.

    >>> evaluate(fn.substring(fn.sha256("a"), 0, 16), a=["abc"])
    ['ba7816bf8f01cfea']
    """


@function(_digest_rule(crc.crc32, I64, zlib.crc32, cost=6))
def crc32(a: Subject) -> Expr:
    """Return the CRC-32 checksum of zlib and gzip, as an i64 from 0 to 2**32 - 1.

    >>> evaluate(fn.crc32("a"), a=["abc"])
    [891568578]
    """
