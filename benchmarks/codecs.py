"""The suite of codecs alone: writing JSON, and writing and reading Avro, all in memory."""

import functools
import io
import itertools
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fastavro
import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import CaseFilter, Contest, Peers
from benchmarks.peers import duckdb_with
from benchmarks.report import Headline, race, ratios_to_fastest
from tests.streaming.kafka.registry import Registry
from turbine.formats import avro
from turbine.formats.avro import evolution
from turbine.formats.json.encoder import json_lines
from turbine.native.codecs.avro_decoder import decode_messages
from turbine.native.codecs.encoder import encode_rows

SIZES = (1000, 20_000)
JSON_NOTE = """
Each engine starts from its own format, which for msgspec is a list of its structs. DuckDB copies to
the null device, and the others write to memory.
"""
AVRO_NOTE = """
Turbine and fastavro take or give one message for each row, and fastavro's rows are dicts. Polars
has no codec for messages, so it takes or gives one uncompressed Avro file in memory.
"""

_WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "while", "wizards"]
_ODD_WORDS = [*_WORDS, '"quoted"', "C:\\temp", "line\n", "café", "東京", "🙂"]
_PREFIX_BYTES = 5  # a zero, and the schema's id in the registry


def _sentences(
    draw: np.random.Generator, rows: int, most: int, words: list[str] = _WORDS
) -> pa.Array:
    pool = [" ".join(draw.choice(words, draw.integers(most // 2, most + 1))) for _ in range(500)]
    return pa.array(pool).take(draw.integers(0, len(pool), rows))


def _with_nulls(draw: np.random.Generator, values: Any) -> pa.Array:
    return pa.array(values, mask=draw.random(len(values)) < 0.1)


def _events(draw: np.random.Generator, rows: int) -> dict[str, Any]:
    return {
        "host": [f"host-{n}.example.com" for n in draw.integers(0, 1000, rows)],
        "time": 1_700_000_000_000 + 7 * np.arange(rows),
        "status": draw.choice([200, 200, 200, 404, 500], rows),
        "bytes": draw.integers(0, 100_000, rows),
        "price": np.round(100 * draw.random(rows), 2),
        "cached": draw.random(rows) < 0.5,
        "path": [f"/blog/{n}" for n in draw.integers(0, 100_000, rows)],
        "agent": _sentences(draw, rows, 18),
    }


def _orders(draw: np.random.Generator, rows: int) -> dict[str, Any]:
    ends = pa.array(np.cumsum([0, *draw.integers(0, 6, rows)]), pa.int32())
    count = ends[-1].as_py()
    item = {
        "name": _sentences(draw, count, 3),
        "quantity": draw.integers(1, 20, count),
        "price": _with_nulls(draw, np.round(50 * draw.random(count), 2)),
    }
    customer = {
        "id": _with_nulls(draw, draw.integers(0, 10**7, rows)),
        "note": _sentences(draw, rows, 8, _ODD_WORDS),
    }
    return {
        "id": np.arange(rows),
        "customer": pa.record_batch(customer).to_struct_array(),
        "items": pa.ListArray.from_arrays(ends, pa.record_batch(item).to_struct_array()),
    }


def _wide(draw: np.random.Generator, rows: int) -> dict[str, Any]:
    makers = itertools.cycle(
        [
            lambda: _with_nulls(draw, draw.integers(0, 10**6, rows)),
            lambda: _sentences(draw, rows, 3),
            lambda: np.round(draw.normal(size=rows), 3),
            lambda: draw.random(rows) < 0.5,
        ]
    )
    return {f"field_{n}": next(makers)() for n in range(100)}


SHAPES: dict[str, Callable[[np.random.Generator, int], dict[str, Any]]] = {
    "flat, 200 bytes": _events,
    "nested, with nulls and escapes": _orders,
    "100 fields": _wide,
    "floats of 17 digits": lambda draw, rows: {f"x{n}": draw.normal(size=rows) for n in range(8)},
    "2 KB of text": lambda draw, rows: {"id": np.arange(rows), "text": _sentences(draw, rows, 500)},
}


def _batches(wanted: CaseFilter, job: str) -> Iterator[tuple[str, pa.RecordBatch]]:
    # An installed package has these already. In a checkout, a long job would compile them.
    _ = encode_rows.code, decode_messages.code
    for rows, name in itertools.product(SIZES, SHAPES):
        if wanted(f"{job}, {name}", rows):
            yield f"{job}, {name}", pa.record_batch(SHAPES[name](np.random.default_rng(0), rows))


def _written(write: Callable[[io.BytesIO], Any]) -> memoryview:
    write(stream := io.BytesIO())
    return stream.getbuffer()


def _struct_type(dtype: pa.DataType) -> Any:
    """Return the type that msgspec holds a value in."""
    if pa.types.is_struct(dtype):
        return msgspec.defstruct("Row", [(f.name, _struct_type(f.type)) for f in dtype], gc=False)
    return list[_struct_type(dtype.value_type)] if pa.types.is_list(dtype) else Any


def json_contest(name: str, batch: pa.RecordBatch) -> Contest:
    connection = functools.cache(lambda: duckdb_with(batch))

    def copy_to(path: str) -> None:
        connection().execute(f"COPY t TO '{path}' (FORMAT json, USE_TMP_FILE false)")

    def peers() -> Peers:
        frame, encoder = pl.from_arrow(batch), msgspec.json.Encoder()
        structs = msgspec.convert(batch.to_pylist(), list[_struct_type(pa.struct(batch.schema))])
        return {
            "Polars": [lambda: _written(frame.write_ndjson)],
            "DuckDB": [lambda: copy_to(os.devnull)],
            "msgspec": [lambda: encoder.encode_lines(structs)],
        }

    def parse(lines: Any) -> pa.Table:
        if lines is None:  # DuckDB's went to the null device, so it writes them again
            with tempfile.TemporaryDirectory() as folder:
                copy_to(str(path := Path(folder, "rows.jsonl")))
                lines = path.read_bytes()
        return pa.Table.from_pylist(list(map(json.loads, io.BytesIO(lines))), batch.schema)

    return Contest(name, len(batch), lambda: json_lines(batch), peers, parse, tolerance=0)


class AvroCase:
    """A batch, with its Avro schema and what each engine needs to write or read it."""

    def __init__(self, server: Registry, name: str, batch: pa.RecordBatch) -> None:
        self.name, self.batch = name, batch
        definition = evolution.extended_for(batch.schema, evolution.FIRST, {})
        subject = f"subject-{len(server.subjects)}"
        self.prefix = server.add(subject, definition).to_bytes(_PREFIX_BYTES)
        self.parsed, client = fastavro.parse_schema(definition), avro.Registry({"url": server.url})
        self.encode = avro.Encoder(client, subject)
        self.decode = avro.Decoder(client, subject, pa.struct([]), infers=True).decode

    def write_with_fastavro(self, rows: list[dict[str, Any]]) -> list[bytes]:
        messages = []
        for row in rows:
            fastavro.schemaless_writer(stream := io.BytesIO(), self.parsed, row)
            messages.append(self.prefix + stream.getvalue())
        return messages

    def read_with_fastavro(self, messages: list[bytes]) -> list[Any]:
        read, parsed = fastavro.schemaless_reader, self.parsed
        return [read(io.BytesIO(message[_PREFIX_BYTES:]), parsed) for message in messages]

    def as_table(self, result: Any) -> pa.Table:
        """Convert any engine's messages, file or rows to a table."""
        if isinstance(result, pa.Array):
            result = result.to_pylist()
        if isinstance(result, memoryview):
            result = pl.read_avro(io.BytesIO(result))
        if not isinstance(result, list):
            return pa.table(result)
        rows = self.read_with_fastavro(result) if isinstance(result[0], bytes) else result
        return pa.Table.from_pylist(rows, self.batch.schema)

    def contest(self, run: Callable[[], Any], peers: Callable[[], Peers]) -> Contest:
        return Contest(self.name, len(self.batch), run, peers, self.as_table, tolerance=0)

    def writing(self) -> Contest:
        def peers() -> Peers:
            frame, rows = pl.from_arrow(self.batch), self.batch.to_pylist()
            return {
                "Polars": [lambda: _written(frame.write_avro)],
                "fastavro": [lambda: self.write_with_fastavro(rows)],
            }

        return self.contest(lambda: self.encode(self.batch), peers)

    def reading(self) -> Contest:
        messages = self.encode(self.batch)

        def peers() -> Peers:
            file = bytes(_written(pl.from_arrow(self.batch).write_avro))
            values = messages.to_pylist()
            return {
                "Polars": [lambda: pl.read_avro(io.BytesIO(file))],
                "fastavro": [lambda: self.read_with_fastavro(values)],
            }

        return self.contest(lambda: self.decode(messages).columns, peers)


def json_contests(wanted: CaseFilter) -> Iterator[Contest]:
    return itertools.starmap(json_contest, _batches(wanted, "write JSON"))


def avro_contests(wanted: CaseFilter) -> Iterator[Contest]:
    with Registry() as server:
        for job, contest in (("write Avro", AvroCase.writing), ("read Avro", AvroCase.reading)):
            for name, batch in _batches(wanted, job):
                yield contest(AvroCase(server, name, batch))


def contests(wanted: CaseFilter) -> Iterator[Contest]:
    return itertools.chain(json_contests(wanted), avro_contests(wanted))


def run(wanted: CaseFilter) -> list[Headline]:
    headlines = []
    for title, peers, cases, note in [
        ("Writing JSON", ["Polars", "DuckDB", "msgspec"], json_contests, JSON_NOTE),
        ("Writing and reading Avro", ["Polars", "fastavro"], avro_contests, AVRO_NOTE),
    ]:
        measured = race(title, peers, cases(wanted), note)
        headlines.append(Headline(title, ratios_to_fastest(measured, peers)))
    return headlines
