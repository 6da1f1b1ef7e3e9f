"""Conversions between bytes and text, with the meanings that they have in DuckDB.

A function that takes bytes also takes text, as its UTF-8. Text that cannot be read fails the row,
and `try_` gives null for it instead.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import BINARY, I64, NULL, STR, U64, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.functions.text import utf8
from turbine.functions.text.routine_functions import RoutineFunction
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import integer, text
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.values import Failure, Value, strict, vector
from turbine.native.encodings import base64, digits, escapes
from turbine.native.routines import Routine

__all__ = [
    "bin",
    "decode",
    "encode",
    "from_base64",
    "hex",
    "to_base",
    "to_base64",
    "unbin",
    "unhex",
    "url_decode",
    "url_encode",
]

TRY_ADVICE = "try_(), or TRY() in SQL, gives null for such rows"


def _bytes(a: Value, wanted: str = "text or bytes") -> Value:
    if a.type not in (STR, BINARY, NULL):
        raise ExpressionError(f"expected {wanted}, but got {a}")
    if a.data.detail is _view_as_bytes:  # a routine can read the text itself
        a = replace(a, type=STR, data=a.data.args[0])
    return convert(a, BINARY)


def _writing(routine: Routine[..., None], cost: int) -> Callable[[Value], Value]:
    """Return the rule of a function that writes bytes as text."""
    write = RoutineFunction(routine, STR, cost)
    return lambda a: write(_bytes(a))


def _reading(
    routine: Routine[..., None], dtype: DType, cost: int, problem: str
) -> Callable[[Value], Value]:
    """Return the rule of a function that reads text, and fails the rows that have a `problem`."""
    read = RoutineFunction(routine, dtype, cost, can_fail=True)
    return lambda a: read(text(a), null_means=f"{problem}; {TRY_ADVICE}")


def _in_digits(
    of_integers: Routine[..., None], of_bytes: Routine[..., None]
) -> Callable[[Value], Value]:
    """Return the rule of a function that writes the digits of an integer or of bytes."""
    write_integer = RoutineFunction(of_integers, STR, cost=2)
    write_bytes = RoutineFunction(of_bytes, STR, cost=4)

    def rule(a: Value) -> Value:
        if dtypes.is_integer(a.type):
            return write_integer(convert(a, U64 if a.type == U64 else I64))
        return write_bytes(_bytes(a, "an integer, text or bytes"))

    return rule


@array_function(cost=0, keeps_nulls=True)
def _view_as_bytes(values: pa.Array) -> pa.Array:
    return values.view(BINARY if values.type == STR else dtypes.WIDE[BINARY])


def _encode(a: Value) -> Value:
    """Share all the buffers of a plain column, where a kernel would write new offsets."""
    if a.type == STR and a.data.kind is ops.Kind.COLUMN:
        return vector(_view_as_bytes, BINARY, a)
    return convert(text(a), BINARY)


@function(_encode)
def encode(a: Subject) -> Expr:
    """Return the UTF-8 bytes of a text.

    >>> evaluate(fn.encode("a"), a=["é"])
    [b'\\xc3\\xa9']
    """


def _decode(a: Value, errors: str) -> Value:
    if errors == "strict":
        problem = f'the bytes are not UTF-8; pass "replace" to decode(), or {TRY_ADVICE}'
        return vector(utf8.decode_utf8, STR, _bytes(a), null_means=problem)
    return vector(utf8.repair_utf8, STR, _bytes(a), options=(errors,))


@function(_decode)
def decode(a: Subject, errors: Literal["strict", "ignore", "replace"] = "strict") -> Expr:
    """Read bytes as UTF-8. A row that is not UTF-8 fails, unless `errors` says otherwise.

    "ignore" drops the stray bytes. "replace" writes `?` for each byte of a damaged character, up to
    and including the first that is out of place. Both are slow on a batch that needs them.

    >>> evaluate(fn.decode("a", "replace"), a=[b"\\xc3\\xa9", b"a\\xff"])
    ['é', 'a?']
    """


@function(_in_digits(digits.integers_to_hex, digits.bytes_to_hex), sql_names=("to_hex",))
def hex(a: Subject) -> Expr:
    """Write an integer in hexadecimal, or bytes as two such digits each.

    A negative integer is written as its 64-bit two's complement.

    >>> evaluate(fn.hex("a"), a=[255, -2]), evaluate(fn.hex("a"), a=["Hi"])
    (['FF', 'FFFFFFFFFFFFFFFE'], ['4869'])
    """


@function(
    _reading(digits.hex_to_bytes, BINARY, 4, "the text is not hexadecimal digits"),
    sql_names=("from_hex",),
)
def unhex(a: Subject) -> Expr:
    """Read hexadecimal digits, in either case, as bytes. An odd number of them gets a leading zero.

    >>> evaluate(fn.unhex("a"), a=["4869", "fff"])
    [b'Hi', b'\\x0f\\xff']
    """


@function(_in_digits(digits.integers_to_binary, digits.bytes_to_binary), sql_names=("to_binary",))
def bin(a: Subject) -> Expr:
    """Write an integer in binary, or bytes as eight such digits each, as `hex` does in its base.

    >>> evaluate(fn.bin("a"), a=[5]), evaluate(fn.bin("a"), a=["A"])
    (['101'], ['01000001'])
    """


@function(
    _reading(digits.binary_to_bytes, BINARY, 8, "the text is not binary digits"),
    sql_names=("from_binary",),
)
def unbin(a: Subject) -> Expr:
    """Read binary digits as bytes. Leading zeros make them up to a multiple of eight.

    >>> evaluate(fn.unbin("a"), a=["1000001"])
    [b'A']
    """


_write_in_base = RoutineFunction(digits.integers_to_base, STR, cost=12)


def _to_base(a: Value, radix: int, min_length: int) -> Value:
    if not 2 <= radix <= 36:
        raise ExpressionError(f"the radix is {radix}, and must be from 2 to 36")
    if not 0 <= min_length <= 64:
        raise ExpressionError(f"min_length is {min_length}, and must be from 0 to 64")
    a = integer(a)
    written = _write_in_base(a, options=(radix, digits.reciprocal_of(radix), max(min_length, 1)))
    is_negative = Failure(ops.LESS(a.data, ops.like(a.data, 0)), "the number is negative")
    return strict(STR, written.data, written, fails=is_negative)


@function(_to_base)
def to_base(a: Subject, radix: int, min_length: int = 0) -> Expr:
    """Write an integer in a base from 2 to 36, padded with zeros. A negative integer fails.

    >>> evaluate(fn.to_base("a", 36, 3), a=[35, 46656])
    ['00Z', '1000']
    """


@function(_writing(base64.bytes_to_base64, cost=4), sql_names=("base64",))
def to_base64(a: Subject) -> Expr:
    """Write bytes in Base64, with the standard alphabet and padding.

    >>> evaluate(fn.to_base64("a"), a=[b"Hi", b"\\xff\\xff\\xff"])
    ['SGk=', '////']
    """


@function(
    _reading(
        base64.base64_to_bytes,
        BINARY,
        5,
        "the text is not Base64: A-Z, a-z, 0-9, + and /, padded with = to a multiple of 4",
    )
)
def from_base64(a: Subject) -> Expr:
    """Read Base64 as bytes. It must have the standard alphabet, its padding, and no white space.

    >>> evaluate(fn.decode(fn.from_base64("a")), a=["SGk="])
    ['Hi']
    """


@function(_writing(escapes.url_encode, cost=8))
def url_encode(a: Subject) -> Expr:
    """Write each byte as `%XX`, except ASCII letters, digits and `-._~`.

    >>> evaluate(fn.url_encode("a"), a=["a b/é"])
    ['a%20b%2F%C3%A9']
    """


@function(_reading(escapes.url_decode, STR, 10, "the escapes in the text are not UTF-8"))
def url_decode(a: Subject) -> Expr:
    """Replace each `%XX` with its byte. A row fails if those bytes are not UTF-8.

    A `+` is left as it is, and so is a `%` that two hexadecimal digits do not follow.

    >>> evaluate(fn.url_decode("a"), a=["a%20b%2F%C3%A9", "1+1=100%"])
    ['a b/é', '1+1=100%']
    """
