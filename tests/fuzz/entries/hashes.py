"""The fuzzer's entries for hashes."""

import hashlib
import zlib

from tests.functions import oracle
from tests.functions.oracle import strict
from tests.fuzz.entries.registry import ANY, entry

_HASHES = {  # the type of each, its value, and whether DuckDB has it
    "md5": ("str", lambda data: hashlib.md5(data).hexdigest(), True),
    "sha1": ("str", lambda data: hashlib.sha1(data).hexdigest(), True),
    "sha256": ("str", lambda data: hashlib.sha256(data).hexdigest(), True),
    "md5_number_upper": ("u64", lambda data: _md5_number(data) % 2**64, True),
    "md5_number_lower": ("u64", lambda data: _md5_number(data) >> 64, True),
    "crc32": ("i64", zlib.crc32, False),
    "hash64": (
        "i64",
        lambda data: int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True),
        False,
    ),
}


def _md5_number(data):
    return int.from_bytes(hashlib.md5(data).digest(), "little")


def _hashed(g, name, kind):
    a, (dtype, digest, is_in_duckdb) = g.arg("str", "str", "str", "binary", *ANY), _HASHES[name]

    def compute(x):
        return digest(x if a.dtype == "binary" else oracle.cast(x, "str", a.dtype).encode())

    sql = name + "({0})" if is_in_duckdb and a.dtype == "str" else None
    return g.apply(name, dtype, strict(compute), [a], sql=sql)


entry("md5 sha1 sha256", "str", weight=2)(_hashed)
entry("hash64 crc32", "number", weight=2)(_hashed)
entry("md5_number_upper md5_number_lower", "number", weight=0.3)(_hashed)
