"""Hashes of UTF-8 text or raw bytes. Other types are cast to text first."""

import hashlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from turbine.dtypes import BINARY, I64, STR, DType
from turbine.expr import Expr, Subject, function
from turbine.functions.support import arrays
from turbine.functions.support.conversion import convert
from turbine.ir.ops import ArrayFunction
from turbine.ir.values import Value, vector


def _digest(of_bytes: Callable[[bytes], Any], dtype: DType) -> Callable[[Value], Value]:
    def digest(values: pa.Array) -> pa.Array:
        return arrays.per_value(of_bytes, values, dtype)

    call = ArrayFunction(digest, cost=700, keeps_nulls=True)
    return lambda a: vector(
        call, dtype, convert(a if a.type == BINARY else convert(a, STR), BINARY)
    )


def _blake2b_64(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "big", signed=True)


@function(_digest(_blake2b_64, I64))
def hash64(a: Subject) -> Expr:
    """An 8-byte BLAKE2b digest as a big-endian i64, the same in every process.

    >>> evaluate(fn.hash64("a"), a=["hello"])
    [-6361636117772159875]
    """


@function(_digest(lambda data: hashlib.md5(data, usedforsecurity=False).hexdigest(), STR))
def md5(a: Subject) -> Expr:
    """The MD5 digest, as 32 hex digits.

    >>> evaluate(fn.md5("a"), a=["abc"])
    ['900150983cd24fb0d6963f7d28e17f72']
    """


@function(_digest(lambda data: hashlib.sha256(data).hexdigest(), STR))
def sha256(a: Subject) -> Expr:
    """The SHA-256 digest, as 64 hex digits.

    >>> evaluate(fn.substring(fn.sha256("a"), 0, 16), a=["abc"])
    ['ba7816bf8f01cfea']
    """
