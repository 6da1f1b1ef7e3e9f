"""The generated JSON encoder, against the general route and against Python's `json`."""

import base64
import datetime as dt
import decimal
import json
import math
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from tests.conftest import IS_LONG_RUN
from tests.formats.random_columns import (
    SCALARS,
    random_batch,
    random_fields,
    random_float,
    random_text,
    route,
)
from turbine.formats.json.encoder import encoder_for, json_lines, json_messages
from turbine.formats.json.writing import NoJsonError, json_rows


def encode(batch):
    """Return the generated encoder's messages, or None if it declines."""
    messages = encoder_for(batch.schema)(batch)
    if messages is None:
        return None
    messages.validate(full=True)
    return messages.to_pylist()


def encode_values(values):
    return [message[5:-1] for message in encode(pa.record_batch({"x": values}))]


def agrees(parsed, value):
    """Return whether what `json` parsed stands for a Python value."""
    match value:
        case dict():
            return list(parsed) == list(value) and all(agrees(parsed[k], value[k]) for k in value)
        case list():
            return len(parsed) == len(value) and all(map(agrees, parsed, value))
        case float():
            return repr(parsed) == repr(value if math.isfinite(value) else None)
        case bytes():
            return parsed == base64.b64encode(value).decode()
        case decimal.Decimal() | uuid.UUID():
            return parsed == str(value)
        case dt.datetime():
            whole = value.to_pydatetime(warn=False) if hasattr(value, "nanosecond") else value
            return dt.datetime.fromisoformat(parsed) == whole
        case dt.date() | dt.time():
            return type(value).fromisoformat(parsed) == value
    return type(parsed) is type(value) and parsed == value


@pytest.mark.parametrize("seed", range(30 if IS_LONG_RUN else 1))
def test_random_batches_are_written_as_by_the_general_route(seed):
    draw = random.Random(seed)
    for _ in range(150):
        is_exotic = draw.random() < 0.2  # Python has no single form for these
        scalars = [*SCALARS, [pa.json_(), pa.duration("ms")]] if is_exotic else SCALARS
        fields = random_fields(draw, draw.randint(1, 5), 3, scalars)
        fields = [(random_text(draw).replace("\0", "") + name, dtype) for name, dtype in fields]
        batch = random_batch(draw, fields, draw.choice([1, 20, 400 if IS_LONG_RUN else 40]))
        messages = encode(batch)
        assert messages == json_rows(batch), batch.schema
        if not is_exotic:
            rows = batch.to_pylist(maps_as_pydicts="strict")
            assert agrees(list(map(json.loads, messages)), rows), batch.schema


def test_a_float_has_the_digits_that_python_gives_it():
    draw = random.Random(0)
    values = [random_float(draw) for _ in range(3_000_000 if IS_LONG_RUN else 20_000)]
    values = list(filter(math.isfinite, [*values, *(10.0**n for n in range(-20, 25))]))
    texts = encode_values(values)
    digits = [decimal.Decimal(text.decode()) for text in texts]
    assert digits == [decimal.Decimal(repr(value)) for value in values]
    assert texts == [row[5:-1] for row in json_rows(pa.record_batch({"x": values}))]


def test_text_is_escaped_as_python_escapes_it():
    points = [*range(0x900), *range(0xD700, 0xD800), *range(0xFF00, 0x10100), 0x10FFFF]
    values = ["a" * (point % 70) + chr(point) + "z" * (point % 3) for point in points]
    assert encode_values(values) == [json.dumps(v, ensure_ascii=False).encode() for v in values]


def test_dates_are_those_of_python():
    ordinals = [*range(1, dt.date.max.toordinal(), 1 if IS_LONG_RUN else 199)]
    dates = [*map(dt.date.fromordinal, ordinals), dt.date(2000, 2, 29), dt.date.max]
    assert encode_values(dates) == [f'"{date}"'.encode() for date in dates]


def as_text(data):
    return pa.array([b"ok", data, b"after" * 20]).view(pa.string())


@pytest.mark.parametrize(
    "column",
    [
        *map(as_text, [b"\x80", b"\xc3", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80"]),
        *map(as_text, [b"\xf4\x90\x80\x80", b"\xf8\x90\x80\x80", b"a" * 40 + b"\xe2\x82"]),
        pa.array([-719_163], pa.date32()),
        pa.array([2_932_897], pa.date32()),
        pa.array([253_402_300_800], pa.timestamp("s")),
        pa.array([-(2**63)], pa.timestamp("ms")),
        pa.array(["{"], pa.json_()),
        pa.array([[("a", 1), ("b", 2), ("a", 3)]], pa.map_(pa.string(), pa.int8())),
        pa.array([[(str(n % 999), n) for n in range(1000)]], pa.map_(pa.string(), pa.int64())),
        pa.StructArray.from_arrays([pa.array([1])] * 2, ["a", "a"]),
    ],
    ids=lambda column: str(column.type),
)
def test_what_json_cannot_hold_is_declined_and_then_refused(column):
    batch = pa.record_batch({"x": column})
    assert encode(batch) is None
    with route(is_native=True), pytest.raises(NoJsonError):
        json_messages(batch)


def test_types_with_no_step_are_written_by_the_general_route():
    union = pa.UnionArray.from_sparse(pa.array([0, 1], "i1"), [pa.array([1, 2]), pa.array("ab")])
    runs = pa.RunEndEncodedArray.from_arrays([2], ["r"])
    inside = pa.StructArray.from_arrays([union, runs], "ur", mask=pa.array([True, False]))
    numbered = pa.array([[(1, "a")], None], pa.map_(pa.int8(), pa.string()))
    viewed = pa.array([[1], []], pa.list_view(pa.int8()))
    assert encode(pa.record_batch({"u": union, "s": inside, "m": numbered, "v": viewed})) == [
        b'{"u":1,"s":null,"m":{"1":"a"},"v":[1]}',
        b'{"u":"b","s":{"u":"b","r":"r"},"m":null,"v":[]}',
    ]


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize("size", [0, 3])
def test_lines_end_in_line_feeds(is_native, size):
    with route(is_native):
        lines = json_lines(pa.record_batch({"n": [0, 1, 2]}).slice(0, size))
    assert lines.to_pybytes() == b"".join(b'{"n":%d}\n' % n for n in range(size))


def test_threads_share_an_encoder_whose_rows_vary_widely_in_size():
    def check(size):
        rows = [{"text": "\0" * size, "list": [[n] for n in range(size)]} for _ in range(3)]
        schema = pa.schema({"text": pa.string(), "list": pa.list_(pa.list_(pa.int64()))})
        return list(map(json.loads, encode(pa.RecordBatch.from_pylist(rows, schema)))) == rows

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(check, [0, 20_000, 1, 300, 0, 5000] * 2))


def test_a_thousand_fields_are_written():
    batch = pa.record_batch({f"c{n}": np.arange(n, n + 2) for n in range(1000)})
    assert list(map(json.loads, encode(batch))) == batch.to_pylist()


def test_a_few_rows_do_not_wait_for_the_compiler(python, tmp_path):
    script = """
import sys, pyarrow as pa
from turbine.formats.json.encoder import json_lines
print(json_lines(pa.record_batch({"a": [1.5], "b": ["x"]})).to_pybytes(), "numba" in sys.modules)
"""
    assert python(script, TURBINE_CACHE_DIR=tmp_path) == r"""b'{"a":1.5,"b":"x"}\n' False"""
