"""Conversions between bytes and text, and hashes."""

import base64
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case, s
from turbine import functions as fn


def _tokens(write: Callable[[bytes], Any]) -> Callable[[np.random.Generator, int], pa.Array]:
    """Return a generator of 8 to 32 random letters, spaces and signs, as `write` gives them."""
    alphabet = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEF0123456789  /&", np.uint8)

    def generate(draw: np.random.Generator, rows: int) -> pa.Array:
        data, sizes = draw.choice(alphabet, 32 * rows).tobytes(), draw.integers(8, 33, rows)
        return pa.array([write(data[32 * row : 32 * row + size]) for row, size in enumerate(sizes)])

    return generate


samples.GENERATORS |= {
    "token": _tokens(bytes),
    "in_hex": _tokens(bytes.hex),
    "in_binary": _tokens(lambda data: f"{int.from_bytes(data[:8]):b}"),
    "in_base64": _tokens(lambda data: base64.b64encode(data).decode()),
    "in_escapes": _tokens(lambda data: quote(data, safe="")),
}


def _only_in_duckdb(name: str, column: str, *options: int, detail: str = "") -> Case:
    sql = f"{name}({', '.join(map(str, [column, *options]))})"
    return Case(name, getattr(fn, name)(column, *options), sql, None, detail=detail)


CASES = [
    Case(
        "encode",
        fn.encode(s),
        "encode(s)",
        lambda c: c.s.cast(pl.Binary),
        lambda c: c.s.cast(pa.binary()),
    ),
    Case(
        "decode",
        fn.decode("token"),
        "decode(token)",
        lambda c: c.token.cast(pl.String),
        lambda c: c.token.cast(pa.string()),
    ),
    Case(
        "hex", fn.hex(s), "hex(s)", lambda c: c.s.str.encode("hex").str.to_uppercase(), None, "text"
    ),
    Case("unhex", fn.unhex("in_hex"), "unhex(in_hex)", lambda c: c.in_hex.str.decode("hex")),
    Case("to_base64", fn.to_base64(s), "to_base64(encode(s))", lambda c: c.s.str.encode("base64")),
    Case(
        "from_base64",
        fn.from_base64("in_base64"),
        "from_base64(in_base64)",
        lambda c: c.in_base64.str.decode("base64"),
    ),
    _only_in_duckdb("hex", "hashed", detail="integers"),
    _only_in_duckdb("bin", "i"),
    _only_in_duckdb("unbin", "in_binary"),
    _only_in_duckdb("to_base", "hashed", 36),
    _only_in_duckdb("url_encode", "s"),
    _only_in_duckdb("url_decode", "in_escapes"),
    *(_only_in_duckdb(name, "s") for name in ("sha1", "md5_number_lower", "md5_number_upper")),
    Case("crc32", fn.crc32(s), None, None, python=lambda text: text and zlib.crc32(text.encode())),
]
