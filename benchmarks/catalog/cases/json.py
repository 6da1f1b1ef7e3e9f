"""Functions of JSON, on short events and on long orders."""

import json
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case
from turbine import functions as fn

_WORDS = ["blue", "kettle", "with", "a", "steel", "handle", "gift", "box", "of", "twelve", "lamp"]
_TEMPLATES = 2000  # the documents differ in their ids, and otherwise repeat after this many


def _words(pick: random.Random, most: int) -> str:
    return " ".join(pick.choices(_WORDS, k=pick.randint(1, most)))


def _event(pick: random.Random) -> dict[str, Any]:
    """Return the fields of a document of about 200 bytes."""
    return {
        "time": f"2026-03-{pick.randint(10, 28)}T10:{pick.randint(10, 59)}:00Z",
        "kind": pick.choice(["view", "click", "purchase"]),
        "user": {"name": _words(pick, 2), "country": pick.choice(["NO", "FR", "JP"])},
        "path": "/" + _words(pick, 5).replace(" ", "/"),
        "tags": pick.choices(_WORDS, k=pick.randrange(4)),
        "is_new": pick.random() < 0.3,
        "price": round(pick.uniform(1, 500), 2),
        "status": pick.choice([200, 200, 304, 404]),
    }


def _order(pick: random.Random) -> dict[str, Any]:
    """Return the fields of a document of about 2,000 bytes. An event's come after the others."""
    lines = [
        {
            "sku": f"A-{pick.randrange(10**6)}",
            "title": _words(pick, 12),
            "quantity": pick.randint(1, 9),
            "price": round(pick.uniform(1, 500), 2),
            "note": pick.choice([None, _words(pick, 6)]),
        }
        for _ in range(pick.randint(8, 20))
    ]
    return {"comment": _words(pick, 60), "lines": lines, **_event(pick)}


def _documents(fields: Callable[[random.Random], Any]) -> Callable[..., pa.Array]:
    def generate(draw: np.random.Generator, rows: int) -> pa.Array:
        pick, count = random.Random(0), min(rows, _TEMPLATES)
        rests = [json.dumps(fields(pick), separators=(",", ":"))[1:] for _ in range(count)]
        return pa.array(f'{{"id":{n},{rests[n % count]}' for n in draw.permutation(rows).tolist())

    return generate


def _products(draw: np.random.Generator, rows: int) -> pa.Array:
    names = pa.array(_WORDS).take(draw.integers(0, len(_WORDS), rows))
    fields = draw.permutation(rows), names, draw.uniform(1, 500, rows).round(2)
    return pa.StructArray.from_arrays(fields, ["id", "name", "price"])


samples.GENERATORS |= {
    "event": _documents(_event),
    "purchase": _documents(_order),
    "product": _products,
}

_PATHS = ["$.id", "$.kind", "$.user.country", "$.price", "$.status"]
_FIELDS = {"id": "i64", "kind": "str", "price": "f64", "status": "i64"}
_POLARS_FIELDS = {"id": pl.Int64, "kind": pl.String, "price": pl.Float64, "status": pl.Int64}


def _extraction(column: str, size: str) -> list[Case]:
    def decoded(c: Any, fields: Any) -> Any:
        return getattr(c, column).str.json_decode(pl.Struct(fields))

    def matched(path: str) -> Callable[[Any], Any]:
        return lambda c: getattr(c, column).str.json_path_match(path)

    structure = '{"id":"BIGINT","kind":"VARCHAR","price":"DOUBLE","status":"BIGINT"}'
    return [
        Case(
            "json_extract_string",
            fn.json_extract_string(column, "$.user.country"),
            f"{column}->>'$.user.country'",
            matched("$.user.country"),
            detail=size,
        ),
        Case(
            "json_extract_string",
            fn.json_extract_string(column, "$.status").cast("i64"),
            f"({column}->>'$.status')::BIGINT",
            lambda c: decoded(c, {"status": pl.Int64}).struct.field("status"),
            detail=f"{size}, as i64",
        ),
        Case(
            "json_extract_string",
            fn.json_extract_string(column, _PATHS),
            f"json_extract_string({column}, {_PATHS})",
            None,
            detail=f"{size}, 5 paths",
        ),
        Case(
            "json_parse",
            fn.json_parse(column, _FIELDS),
            f"from_json({column}, '{structure}')",
            lambda c: decoded(c, _POLARS_FIELDS),
            detail=size,
        ),
        Case("json_valid", fn.json_valid(column), f"json_valid({column})", None, detail=size),
    ]


def _at_path(name: str, path: str, detail: str = "") -> Case:
    return Case(
        name, getattr(fn, name)("event", path), f"{name}(event, '{path}')", None, None, detail
    )


CASES = [
    *_extraction("event", "200 bytes"),
    *_extraction("purchase", "2 KB"),
    _at_path("json_extract", "$.user"),
    _at_path("json_extract_string", "$.tags[*]", "a wildcard"),
    _at_path("json_value", "$.price"),
    _at_path("json_exists", "$.tags[1]"),
    _at_path("json_type", "$.price"),
    _at_path("json_array_length", "$.tags"),
    _at_path("json_keys", "$"),
    Case("to_json", fn.to_json("s"), "to_json(s)", None, detail="text"),
    Case("to_json", fn.to_json("items"), "to_json(items)", None, detail="a list"),
    Case(
        "to_json",
        fn.to_json("product").cast("str").if_null("null"),  # as Polars gives it
        "coalesce(to_json(product)::VARCHAR, 'null')",
        lambda c: c.product.struct.json_encode(),
        detail="a struct",
    ),
]
