"""Generates the columns that functions are timed on, in each size, encoding and kind of text."""

import functools
import random
import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import DISTINCT_ROWS, in_batches

_SIZE_NAMES = {1_000: "1k", 65_536: "64k", 4_000_000: "4M"}
_NEVER_NULL = ("key", "order", "part")  # the engines differ over what a null separator means
_REPEATED_VALUES = 600  # the number of distinct values in repeated text


class Variant(NamedTuple):
    """A kind of input: its rows, and traits such as "nulls", "long" or "views"."""

    rows: int
    traits: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([_SIZE_NAMES[self.rows], *self.traits])


def variants(rows: int, *traits: str) -> list[Variant]:
    """Return the plain variant of a size, and one for each string of space-separated traits."""
    return [Variant(rows, tuple(each.split())) for each in ("", *traits)]


_WORDS = """Mozilla Safari mobile Linux Gecko like compatible Windows Chrome Version Android the of
    KHTML Firefox search Intel Mac news Build robot index Presto feed Trident reader Opera x86"""
_ACCENTED = "Café naïve Ñandú São Ångström Привет данные Ελλάδα 東京 日本語 crème Müller"


def _text(draw: np.random.Generator, rows: int, traits: tuple[str, ...]) -> pa.Array:
    """Return texts of a word and a number (13 bytes), or if long, 8 to 20 words (100 bytes)."""
    pick = random.Random(0)
    words = (f"{_WORDS} {_ACCENTED}" if "accents" in traits else _WORDS).split()
    counts = range(8, 21) if "long" in traits else [1]
    phrases = [" ".join(pick.choices(words, k=pick.choice(counts))) for _ in range(5000)]
    repeats = "repeated" in traits or "dictionary" in traits
    ids = draw.integers(0, _REPEATED_VALUES, rows) if repeats else draw.permutation(rows)
    padding = pa.array(["", "", "", " "]).take(ids % 4)
    parts = (
        padding,
        pa.array(phrases).take(ids % len(phrases)),
        " ",
        pa.array(ids).cast("str"),
        padding,
    )
    return pc.binary_join_element_wise(*parts, "")


def _times(draw: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(draw.integers(1_500_000_000_000, 1_800_000_000_000, rows), pa.timestamp("ms"))


def _times_as_text(draw: np.random.Generator, rows: int) -> pa.Array:
    return _times(draw, rows).cast(pa.timestamp("s"), safe=False).cast("str")


def _lists(draw: np.random.Generator, rows: int) -> pa.Array:
    ends = np.concatenate([[0], np.cumsum(draw.integers(2, 6, rows))]).astype(np.int32)
    return pa.ListArray.from_arrays(ends, draw.integers(0, 1000, ends[-1]))


GENERATORS = {
    **dict.fromkeys("xy", lambda draw, rows: pa.array(draw.uniform(0.1, 100, rows))),
    "z": lambda draw, rows: pa.array(draw.normal(0, 50, rows)),
    **dict.fromkeys("ij", lambda draw, rows: pa.array(draw.integers(1, 1000, rows))),
    "hashed": lambda draw, rows: pa.array(draw.integers(0, 2**63, rows)),
    "n": lambda draw, rows: pa.array(draw.integers(-(10**7), 10**7, rows)),
    **dict.fromkeys("pq", lambda draw, rows: pa.array(draw.random(rows) < 0.5)),
    **dict.fromkeys(("ts", "since"), _times),
    "zoned": lambda draw, rows: _times(draw, rows).cast(pa.timestamp("ms", "Europe/Paris")),
    "stamp": _times_as_text,
    "took": lambda draw, rows: pa.array(draw.integers(0, 10**8, rows), pa.duration("ms")),
    "clock": lambda draw, rows: pc.utf8_slice_codeunits(_times_as_text(draw, rows), 11),
    "digits": lambda draw, rows: GENERATORS["n"](draw, rows).cast("str"),
    "decimals": lambda draw, rows: pa.array(draw.uniform(0, 1e5, rows).round(2)).cast("str"),
    "items": _lists,
    "point": lambda draw, rows: pa.StructArray.from_arrays([draw.random(rows)] * 2, ["x", "y"]),
    "key": lambda draw, rows: pa.array(draw.integers(0, 100, rows)),
    "order": lambda draw, rows: pa.array(draw.permutation(rows)),
}


@functools.cache
def _column(name: str, rows: int, traits: tuple[str, ...]) -> pa.Array:
    draw = np.random.default_rng(zlib.crc32(name.encode()))
    values = _text(draw, rows, traits) if name in ("s", "t") else GENERATORS[name](draw, rows)
    if "nulls" not in traits or name in _NEVER_NULL:
        return values
    return values.take(pa.array(np.arange(rows), mask=draw.random(rows) < 0.1))


clear_cache = _column.cache_clear


def is_text(name: str) -> bool:
    return pa.types.is_string(_column(name, 1, ()).type)


def has_variant(names: list[str], variant: Variant) -> bool:
    """Return whether the columns can have these traits. Digits, for example, have no accents."""
    return bool({"s", "t"} & set(names)) or set(variant.traits) <= {"nulls", "large", "views"}


def batches(names: list[str], variant: Variant) -> list[pa.RecordBatch]:
    """Return one batch, or if there is text, so many that Turbine cannot memoize its results."""
    count = -(-DISTINCT_ROWS // variant.rows) if any(map(is_text, names)) else 1
    whole = pa.record_batch({n: _column(n, count * variant.rows, variant.traits) for n in names})
    return in_batches(whole, variant.rows) if count > 1 else [whole]


def encoded(batch: pa.RecordBatch, variant: Variant) -> pa.RecordBatch:
    """Return the batch in the variant's encoding, for Turbine. A peer keeps its own encoding."""
    encodings = {
        "large": pa.large_string(),
        "views": pa.string_view(),
        "dictionary": pa.dictionary(pa.int32(), pa.string()),
    }
    dtype = next((encodings[trait] for trait in variant.traits if trait in encodings), pa.string())
    columns = [c.cast(dtype) if pa.types.is_string(c.type) else c for c in batch.columns]
    return pa.record_batch(columns, batch.schema.names)
