"""The suite of decoding JSON messages, which are in memory, to Arrow columns."""

import functools
import io
import json
from collections.abc import Callable, Iterator

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.json

from benchmarks import THREADS, json_messages
from benchmarks.harness import CaseFilter, Contest, Peers, as_table
from benchmarks.peers import USUAL_PEERS, duckdb_runs
from benchmarks.report import Headline, race, ratios_to_fastest
from turbine.formats.json.reader import JsonReader

NOTE = """
Each engine is given the schema, and decodes every field. Turbine starts from a column of messages,
as a consumer does, and runs the decoder that it generates. A peer starts from that column or from
JSON Lines, whichever is faster.
"""
FLAT, NESTED = "Flat and regular", "Nested, with optional and shuffled keys"
# The messages of each case, and how many of them make a batch of a few megabytes.
CASES: dict[str, tuple[Callable[[int], list[bytes]], int]] = {
    FLAT: (json_messages.requests, 20_000),
    NESTED: (functools.partial(json_messages.generate, json_messages.order), 20_000),
    "Debezium": (functools.partial(json_messages.generate, json_messages.debezium), 5000),
    "OpenTelemetry": (functools.partial(json_messages.generate, json_messages.spans), 4000),
    "100 fields": (functools.partial(json_messages.generate, json_messages.wide), 2000),
    "20 KB": (functools.partial(json_messages.generate, json_messages.article), 200),
}


def contest(name: str, messages: list[bytes]) -> Contest:
    lines = b"\n".join(messages) + b"\n"
    schema = pyarrow.json.read_json(io.BytesIO(lines)).schema
    reader = JsonReader(pa.struct(schema), others="skip")
    documents = pa.array(messages)
    reader.native.decode(documents)
    reader.native.generate()

    def peers() -> Peers:
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
        threads = pyarrow.json.ReadOptions(use_threads=THREADS > 1)
        types = pl.from_arrow(schema.empty_table()).schema
        texts = pa.table({"message": documents.cast(pa.string())})
        column = pl.from_arrow(texts)["message"]
        connection = duckdb.connect(config={"threads": THREADS})
        connection.from_arrow(texts).create("t")
        empty = connection.from_arrow(pa.table({"row": pa.array([], pa.struct(schema))}))
        structure = json.dumps(str(empty.types[0]))
        return {
            "pyarrow": [lambda: pyarrow.json.read_json(pa.BufferReader(lines), threads, options)],
            "Polars": [
                lambda: pl.read_ndjson(lines, schema=types),
                lambda: column.str.json_decode(pl.Struct(types)).struct.unnest(),
            ],
            "DuckDB": duckdb_runs(
                connection, f"select unnest(from_json(message, '{structure}')) from t"
            ),
        }

    return Contest(
        name,
        len(messages),
        lambda: pa.table(reader.read(documents).columns),
        peers,
        normalise=lambda result: as_table(result).cast(schema),
    )


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    for name, (generate, rows) in CASES.items():
        if wanted(name, rows):
            yield contest(name, generate(rows))


def run(wanted: CaseFilter) -> list[Headline]:
    measured = race("Decoding messages", USUAL_PEERS, contests(wanted), NOTE)
    groups = {
        "Decoding flat JSON": [each for each in measured if each.name == FLAT],
        "Decoding nested, wide or long JSON": [each for each in measured if each.name != FLAT],
    }
    return [Headline(work, ratios_to_fastest(some, USUAL_PEERS)) for work, some in groups.items()]
