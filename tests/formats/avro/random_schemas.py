"""Random Avro schemas, and random records that are written here a byte at a time."""

import copy
import itertools
import struct

import pyarrow as pa
from pyarrow import types as pat

from tests.formats.avro.helpers import logical
from tests.formats.random_columns import random_float, random_integer, random_text

_PLAIN = ["boolean", "int", "long", "float", "double", "string", "string", "bytes", "null"]
_TIMES = {  # with the greatest count that Python can hold
    "date": ("int", 2_000_000),
    "time-millis": ("int", 86_400_000 - 1),
    "time-micros": ("long", 86_400_000_000 - 1),
    "timestamp-millis": ("long", 10**14),
    "timestamp-micros": ("long", 10**17),
    "local-timestamp-millis": ("long", 10**14),
}
_OTHER_TYPES = [
    *(pa.int8(), pa.int32(), pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.bool_()),
    *(pa.string(), pa.large_string(), pa.binary(), pa.timestamp("us"), pa.timestamp("s", "UTC")),
    *(pa.date32(), pa.decimal128(25, 3), pa.list_(pa.int64()), pa.struct({"f0": pa.int64()})),
]
_DEFAULTS = [
    ("long", 7),
    ("string", "é"),
    (["null", "int"], None),
    (["double", "null"], 0.5),
    ({"type": "array", "items": "int"}, [1, 2]),
]


class SchemaMaker:
    """Makes schemas. If `is_simple`, each field has a column type, and fastavro reads it alike."""

    def __init__(self, draw, is_simple):
        self._draw, self._is_simple = draw, is_simple
        self._names = (f"T{n}" for n in itertools.count())

    def record(self, depth, least=0):
        count = self._draw.randint(least, least + 4)
        fields = [{"name": f"f{n}", "type": self._any(depth)} for n in range(count)]
        return {"type": "record", "name": next(self._names), "fields": fields}

    def _any(self, depth):
        draw, first = self._draw, self._single(depth)
        if draw.random() < 0.5:
            return first
        wanted = [first, *draw.choice([["null"], ["null"], ["null"], []])]
        if not self._is_simple and draw.random() < 0.4:
            wanted += [self._single(0), draw.choice(["int", "long", "double"])]
        branches = list({kind_of(branch): branch for branch in wanted}.values())
        return draw.sample(branches, len(branches))

    def _single(self, depth):
        draw, name = self._draw, next(self._names)
        match draw.randrange(12 if depth else 9):
            case 0:
                return {"type": "enum", "name": name, "symbols": ["A", "B", "C" * 20]}
            case 1:
                time = draw.choice(list(_TIMES))
                return logical(_TIMES[time][0], time)
            case 2:
                return draw.choice(self._stored_as_bytes(name))
            case 9:
                return self.record(depth - 1)
            case 10:
                # fastavro would read a damaged count of items that take no bytes for ever.
                items = self._any(depth - 1)
                may_be_empty = kind_of(items) in ("null", "record")
                return {"type": "array", "items": [items] if may_be_empty else items}
            case 11:
                return {"type": "map", "values": self._any(depth - 1)}
        return draw.choice(_PLAIN)

    def _stored_as_bytes(self, name):
        choices = [
            {"type": "fixed", "name": name, "size": 5},
            logical("bytes", "decimal", precision=self._draw.choice([3, 20, 38, 50]), scale=2),
            logical(
                "fixed", "decimal", name=name, size=self._draw.choice([4, 16, 20]), precision=9
            ),
        ]
        if not self._is_simple:
            choices += [logical("fixed", "uuid", name=name, size=16)]
            choices += [logical("fixed", "duration", name=name, size=12)]
        return choices


def kind_of(definition):
    return definition["type"] if isinstance(definition, dict) else definition


def evolved(draw, definition):
    """Return a newer version of a schema, in which fields are added, removed, renamed and moved."""
    if isinstance(definition, list):
        return [evolved(draw, branch) for branch in definition]
    newer = copy.copy(definition)
    if inner := {"array": "items", "map": "values"}.get(kind_of(newer)):
        newer[inner] = evolved(draw, newer[inner])
    elif kind_of(newer) == "record":
        fields = [each | {"type": evolved(draw, each["type"])} for each in newer["fields"]]
        for each in fields:
            if draw.random() < 0.2:
                each |= {"name": f"new_{each['name']}", "aliases": [each["name"]]}
            if each["type"] == "int" and draw.random() < 0.5:
                each["type"] = "long"
        kind, default = draw.choice(_DEFAULTS)
        fields.append({"name": "added", "type": kind, "default": default})
        newer["fields"] = draw.sample(fields, len(fields) - draw.randrange(2))
    return newer


def varied_type(draw, dtype):
    """Return a type like this one, with some parts changed or left out."""
    if draw.random() < 0.12 or (dtype == pa.null() and draw.random() < 0.5):
        return draw.choice(_OTHER_TYPES)
    if pat.is_struct(dtype):
        return varied_struct(draw, dtype)
    if pat.is_map(dtype):
        keys = draw.choice([pa.string(), pa.string(), pa.large_string(), pa.binary()])
        return pa.map_(keys, varied_type(draw, dtype.item_type))
    if pat.is_list(dtype):
        return draw.choice([pa.list_, pa.large_list])(varied_type(draw, dtype.value_type))
    return dtype


def varied_struct(draw, dtype):
    fields = [each.with_type(varied_type(draw, each.type)) for each in dtype]
    return pa.struct(draw.sample(fields, max(len(fields) - draw.randrange(2), 0)))


def varint(number):
    zigzag, data = (number << 1) ^ (number >> 63), bytearray()
    while zigzag >= 0x80:
        data.append(0x80 | (zigzag & 0x7F))
        zigzag >>= 7
    return bytes([*data, zigzag])


def sized(data):
    return varint(len(data)) + data


def _blocks(draw, items):
    """Join items in blocks, some of which have a negative count and a size."""
    data = b""
    while items:
        count = draw.randint(1, len(items))
        block, items = b"".join(items[:count]), items[count:]
        data += varint(-count) + sized(block) if draw.random() < 0.2 else varint(count) + block
    return data + b"\0"


def _random_bytes(draw, definition):
    size, name = definition.get("size"), definition.get("logicalType")
    if name == "decimal":
        most = 10 ** definition["precision"] - 1
        number = random_integer(draw, -most, most)
        data = number.to_bytes(size or number.bit_length() // 8 + 1, signed=True)
    elif name == "duration":
        data = struct.pack("<III", *draw.choices(range(2**31), k=3))
    else:
        data = draw.randbytes(size or draw.choice([0, 1, 70]))
    return data if size else sized(data)


def random_body(draw, definition):
    """Return the bytes of a random value."""
    if isinstance(definition, list):
        branch = draw.randrange(len(definition))
        return varint(branch) + random_body(draw, definition[branch])
    details = definition if isinstance(definition, dict) else {}
    match kind_of(definition):
        case "record":
            return b"".join(random_body(draw, each["type"]) for each in details["fields"])
        case "array":
            return _blocks(draw, [random_body(draw, details["items"]) for _ in _some(draw)])
        case "map":
            keys = [sized(f"{n}{random_text(draw)[:3]}".encode()) for n in _some(draw)]
            return _blocks(draw, [key + random_body(draw, details["values"]) for key in keys])
        case "int" | "long" if details:
            return varint(random_integer(draw, 0, _TIMES[details["logicalType"]][1]))
        case "int" | "long" as kind:
            limit = 2**31 if kind == "int" else 2**63
            return varint(random_integer(draw, -limit, limit - 1))
        case "float":
            return struct.pack("<f", draw.choice([0.1, -0.0, 3.0, 1e30, float("inf")]))
        case "double":
            return struct.pack("<d", random_float(draw))
        case "boolean":
            return bytes([draw.randrange(2)])
        case "enum":
            return varint(draw.randrange(len(details["symbols"])))
        case "string":
            return sized(random_text(draw).encode())
        case "bytes" | "fixed":
            return _random_bytes(draw, details)
    return b""


def _some(draw):
    return range(draw.randrange(4))


def mutated(draw, message):
    """Return a message that is cut short or extended, or that has a few bytes changed."""
    place = draw.randrange(draw.choice([0, 5, 5, 5, 5]), len(message) + 1)
    odd = [b"\0", b"\1", b"\2", b"\4", b"\x80", b"\xff", b"\xff" * 9, b"\x80" * 10, b"\xed\xa0"]
    inserted = draw.choice([*odd, b"", b"0", draw.randbytes(1)])
    return message[:place] + inserted + message[place + draw.choice([0, 1, 1, 1, 1000]) :]
