"""The generated Avro codecs, against the general route and against fastavro."""

import contextlib
import ctypes
import datetime as dt
import io
import json
import mmap
import random
from unittest import mock

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema

from tests.conftest import IS_LONG_RUN
from tests.formats.avro.helpers import prefix, record
from tests.formats.avro.random_schemas import (
    SchemaMaker,
    evolved,
    mutated,
    random_body,
    sized,
    varied_struct,
    varint,
)
from tests.formats.random_columns import random_batch, random_fields, route
from turbine.errors import ExpressionError
from turbine.formats import avro
from turbine.formats.avro import decoding, evolution, reading, schema
from turbine.formats.avro.generated_decoder import Bodies, generate_decoder
from turbine.formats.avro.generated_encoder import generate_encoder
from turbine.formats.avro.registry import RegisteredSchema

SEEDS = range(30 if IS_LONG_RUN else 1)
ROWS = 300 if IS_LONG_RUN else 30


@pytest.fixture(autouse=True)
def no_waiting_for_unknown_ids(monkeypatch):
    monkeypatch.setattr(decoding, "_SECONDS_FOR_A_NEW_ID", 0)


class Versions:
    """A registry in memory, with one subject. The ids of its versions start at 1."""

    def __init__(self, *definitions):
        self.schemas = {
            number: RegisteredSchema(number, Schema(json.dumps(each)), schema.parse(each, {}), {})
            for number, each in enumerate(definitions, 1)
        }
        self.by_id = self.schemas.get

    def latest(self, subject, is_optional=False):
        return self.schemas[len(self.schemas)]


def decode(versions, messages, dtype, is_native):
    """Return the decoded rows, or else the error that stopped the decoder."""
    decoder = avro.Decoder(versions, "s", dtype or pa.struct([]), infers=dtype is None)
    try:
        with route(is_native):
            return decoder.decode(pa.array([b"x", *messages], pa.large_binary())[1:])
    except ExpressionError as error:
        return str(error)


def printed(column):
    """Print a column, so that NaN equals itself and times need not be ones that Python can hold."""
    if pa.types.is_struct(column.type):
        return printed(column.is_valid()), list(map(printed, column.flatten()))
    if column.type.num_fields:
        lists = pa.ListArray.from_arrays(column.offsets.cast(pa.int32()), column.values)
        lists = lists.filter(column.is_valid())  # a null may hide items
        return printed(column.is_valid()), printed(lists.value_lengths()), printed(lists.flatten())
    return column.to_string(window=10**9, element_size_limit=10**9)


def comparable(decoded):
    if isinstance(decoded, str):
        return decoded
    for column in decoded.columns.values():
        column.validate(full=True)
    columns = [(name, each.type, printed(each)) for name, each in decoded.columns.items()]
    return columns, decoded.kept.tolist(), decoded.rejected


def like_arrow(value):
    """Spell a value that fastavro or Arrow gave, so that the two can be compared."""
    match value:
        case dict():
            return [(key, like_arrow(each)) for key, each in value.items()]
        case list():
            return list(map(like_arrow, value))
        case dt.datetime():
            return value.isoformat()
    return repr(value)


def read_by_fastavro(definition, bodies):
    parsed = fastavro.parse_schema(definition)
    return like_arrow([fastavro.schemaless_reader(io.BytesIO(each), parsed) for each in bodies])


def guessed_struct(draw, versions):
    """Return a type with a field for each name in any version, of a type that it may well fit."""
    fields = {}
    for each in versions.schemas.values():
        for name in each.type.fields:
            fields[name] = draw.choice([pa.int64(), pa.float64(), pa.string()])
            with contextlib.suppress(TypeError):
                fields[name] = reading.field_type(name, each.type, each.type, pa.null())
    return pa.struct(fields)


class GuardedPages:
    """Memory in which each message touches a page that crashes any read of it."""

    def __init__(self, count, room=4 * mmap.PAGESIZE):
        self._room, self._stride = room, room + mmap.PAGESIZE
        self._memory = mmap.mmap(-1, self._stride * count + mmap.PAGESIZE)
        self._buffer = pa.py_buffer(self._memory)
        for number in range(count + 1):
            guard = ctypes.c_void_p(self._buffer.address + number * self._stride)
            assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def place(self, draw, bodies):
        sizes = np.array(list(map(len, bodies)), np.int64)
        assert sizes.max() <= self._room
        at_end = np.array([draw.random() < 0.8 for _ in bodies])
        starts = np.arange(len(bodies)) * self._stride + mmap.PAGESIZE
        starts += at_end * (self._room - sizes)
        for start, body in zip(starts, bodies, strict=True):
            self._memory[start : start + len(body)] = body
        return Bodies(self._buffer, starts, starts + sizes, np.arange(len(bodies)))


@contextlib.contextmanager
def on_guarded_pages(draw, pages):
    """Make every generated decoder read its records from guarded pages."""
    decode_in_place = decoding.GeneratedAvroDecoder.decode

    def moved(decoder, bodies):
        own = [bodies.data[a:b].to_pybytes() for a, b in zip(*bodies[1:3], strict=True)]
        return decode_in_place(decoder, pages.place(draw, own))

    with mock.patch.object(decoding.GeneratedAvroDecoder, "decode", moved):
        yield


@pytest.mark.parametrize("seed", SEEDS)
def test_random_messages_are_decoded_as_by_the_general_reader(seed):
    draw, pages = random.Random(seed), GuardedPages(ROWS)
    for _ in range(100):
        older = SchemaMaker(draw, is_simple=draw.random() < 0.4).record(2, least=1)
        definitions = [older, evolved(draw, older)][: draw.randint(1, 2)]
        versions, messages, damage = Versions(*definitions), [], draw.choice([0, 0.05, 0.7])
        for _ in range(ROWS):
            number = draw.randrange(len(definitions))
            message = prefix(number + 1) + random_body(draw, definitions[number])
            if draw.random() < damage:
                message = mutated(draw, message) if draw.random() < 0.9 else None
            messages.append(message)
        declared = guessed_struct(draw, versions)
        dtype = draw.choice([None, declared, varied_struct(draw, declared)])
        with on_guarded_pages(draw, pages):
            found = comparable(decode(versions, messages, dtype, is_native=True))
        assert found == comparable(decode(versions, messages, dtype, False)), (definitions, dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_valid_messages_are_accepted_and_agree_with_fastavro_both_ways(seed):
    draw = random.Random(seed)
    for _ in range(60):
        definition = SchemaMaker(draw, is_simple=True).record(3)
        definition["fields"].append({"name": "last", "type": "string"})
        versions = Versions(definition)
        written, dtype = versions.by_id(1).type, guessed_struct(draw, versions)
        bodies = [random_body(draw, definition) for _ in range(ROWS)]
        ends = np.cumsum([0, *map(len, bodies)])
        given = Bodies(pa.py_buffer(b"".join(bodies)), ends[:-1], ends[1:], np.arange(ROWS))
        rows, is_accepted = generate_decoder(written, written, dtype).decode(given)
        expected = read_by_fastavro(definition, bodies)
        assert is_accepted.all(), definition
        assert like_arrow(rows.to_pylist(maps_as_pydicts="strict")) == expected, definition
        batch = pa.RecordBatch.from_struct_array(rows)
        messages = generate_encoder(batch.schema, written, b"")(batch).to_pylist()
        assert read_by_fastavro(definition, messages) == expected, definition


def check_encoder(batch, definition):
    """Check that the generated encoder declines or agrees, and return whether it accepted."""
    writer = Versions(definition).by_id(1)
    messages = generate_encoder(batch.schema, writer.type, prefix(1))(batch)
    if messages is not None:
        expected = avro.Encoder(None, "s")._encode_generally(batch, writer)
        assert messages.to_pylist() == expected.to_pylist(), (batch.schema, definition)
    return messages is not None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_batches_are_encoded_as_by_the_general_route(seed):
    draw, accepted = random.Random(seed), 0
    for _ in range(100):
        batch = random_batch(draw, random_fields(draw, draw.randint(1, 3), 3), ROWS)
        with contextlib.suppress(ExpressionError):  # Avro has no type for some
            definition = evolution.extended_for(batch.schema, evolution.FIRST, {})
            accepted += check_encoder(batch, definition)
    assert accepted > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_that_may_not_fit_a_schema_are_declined_or_encoded_alike(seed):
    draw, outcomes = random.Random(seed), []
    for _ in range(100):
        definition = SchemaMaker(draw, is_simple=False).record(draw.randrange(3), least=1)
        versions = Versions(definition)
        declared = guessed_struct(draw, versions)
        dtype = draw.choice([declared, varied_struct(draw, declared)])
        messages = [prefix(1) + random_body(draw, definition) for _ in range(ROWS // 3)]
        decoded = decode(versions, messages, dtype, is_native=True)
        if not isinstance(decoded, str) and decoded.columns and len(decoded.kept):
            batch = pa.record_batch(decoded.columns)
            target = draw.choice([definition, definition, evolved(draw, definition)])
            outcomes += [check_encoder(part, target) for part in (batch, batch[:1], batch[1:3])]
    assert 20 < sum(outcomes) < len(outcomes)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("string", pa.array([b"a\xff", b"z" * 50]).view(pa.string())),
        ("string", pa.array([b"\xc3"]).view(pa.string())),
        ("long", pa.array([2**63], pa.uint64())),
        ("int", pa.array([2**31])),
        ("int", pa.array([-(2**31) - 1])),
        ("int", pa.array([None, 1])),
        ({"type": "fixed", "name": "F", "size": 2}, pa.array([b"abc"])),
        (
            {"type": "map", "values": "int"},
            pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())),
        ),
    ],
)
def test_a_value_that_does_not_fit_is_declined(kind, value):
    assert not check_encoder(pa.record_batch({"x": value}), record(x=kind))


@pytest.mark.parametrize("is_native", [False, True])
def test_arrays_and_maps_of_nulls_keep_their_items(is_native):
    nulls = {"type": "array", "items": "null"}
    versions = Versions(record(a=nulls, m={"type": "map", "values": "null"}))
    message = prefix(1) + b"\x06\0" + b"\x04\x02a\x02b\0"
    batch = pa.record_batch(decode(versions, [message], None, is_native).columns)
    assert batch.to_pylist() == [{"a": [None] * 3, "m": [("a", None), ("b", None)]}]
    with route(is_native):
        assert avro.Encoder(versions, "s")(batch).to_pylist() == [message]


@pytest.mark.parametrize(
    "odd", [b"", b"\0\0\0\0", b"\1\0\0\0\1\2", b"\0\1\0\0\1\2", b"\0\0\0\0\2\2", b"\0\xff" * 3]
)
def test_one_message_with_another_prefix_is_noticed(odd):
    versions, usual = Versions(record(x="int")), prefix(1) + b"\2"
    for messages in ([odd], [odd, usual], [usual, usual, odd]):
        decoded = decode(versions, messages, None, is_native=True)
        assert decoded.kept.tolist() == [n for n, each in enumerate(messages) if each == usual]
        assert list(decoded.rejected) == ([messages.index(odd)] if odd else [])


def test_a_repeated_key_has_its_last_value():
    body = varint(3) + b"".join(sized(k) + varint(n) for n, k in enumerate([b"a", b"b", b"a"]))
    versions = Versions(record(x={"type": "map", "values": "int"}))
    decoded = decode(versions, [prefix(1) + body + b"\0"], None, is_native=True)
    assert decoded.columns["x"].to_pylist() == [[("a", 2), ("b", 1)]]


def test_a_huge_count_of_empty_items_is_declined_at_once():
    written = schema.parse(record(x={"type": "array", "items": "null"}), {})
    body = varint(2**50) + b"\0"
    bodies = Bodies(pa.py_buffer(body), *np.array([[0], [len(body)], [0]]))
    _, is_accepted = generate_decoder(written, written, pa.struct([])).decode(bodies)
    assert not is_accepted.any()


def test_a_schema_that_expands_without_end_is_left_to_the_general_reader():
    kind = record("T0", a="int")
    for depth in range(1, 40):
        kind = record(f"T{depth}", a=["null", kind], b=["null", f"T{depth - 1}"])
    versions = Versions(record(n="long", rest=kind))
    decoded = decode(versions, [prefix(1) + b"\x0e\0\0"], pa.struct({"n": pa.int64()}), True)
    assert decoded.columns["n"].to_pylist() == [7]


def test_a_skipped_record_may_contain_itself():
    versions = Versions(record(n="long", next=["null", "R"]))
    messages = [prefix(1) + b"\x02" + b"\x02\x04" * depth + b"\0" for depth in range(4)]
    decoded = decode(versions, messages, pa.struct({"n": pa.int64()}), is_native=True)
    assert decoded.columns["n"].to_pylist() == [1] * 4
