"""Generates JSON messages of several shapes, for the suite `json`."""

import json
import random
from collections.abc import Callable
from typing import Any

from benchmarks import traffic

Message = dict[str, Any]
WORDS = ["order", "paid", "shipped", "refund", "café", "naïve", "東京", "timeout", "retry", "user"]


def _sentence(draw: random.Random, words: int) -> str:
    return " ".join(draw.choices(WORDS, k=words))


def _hex(draw: random.Random, digits: int) -> str:
    return f"{draw.getrandbits(4 * digits):0{digits}x}"


def _irregular(draw: random.Random, message: Message) -> Message:
    """Leave out a fifth of the keys, and shuffle the rest."""
    items = [item for item in message.items() if draw.random() > 0.2]
    return dict(draw.sample(items, len(items)))


def order(draw: random.Random) -> Message:
    """Return a nested message with optional keys, shuffled keys and escapes."""
    items = [
        {"sku": _hex(draw, 8), "count": draw.randint(1, 9), "price": draw.randint(1, 9999) / 100}
        for _ in range(draw.randint(1, 4))
    ]
    address = {"city": draw.choice(WORDS), "zip": str(draw.randrange(10**5))}
    customer = {"id": draw.randrange(10**6), "name": _sentence(draw, 2), "address": address}
    message = {
        "id": draw.randrange(10**12),
        "paid": draw.random() < 0.5,
        "note": f'said "{_sentence(draw, 4)}"\n\tC:\\orders',
        "customer": _irregular(draw, customer),
        "items": [_irregular(draw, item) for item in items],
        "tags": draw.choices(WORDS, k=draw.randrange(4)),
    }
    return _irregular(draw, message)


def debezium(draw: random.Random) -> Message:
    """Return a change to a row, in Debezium's envelope with its schema."""

    def row() -> Message:
        name = _hex(draw, 6)
        return {"id": draw.randrange(10**6), "name": name, "email": f"{name}@example.com"}

    columns = [("int32", "id"), ("string", "name"), ("string", "email")]
    fields = [{"type": kind, "optional": False, "field": name} for kind, name in columns]
    sides = [
        {"type": "struct", "fields": fields, "optional": True, "field": side}
        for side in ("before", "after")
    ]
    operation, time = draw.choice("cuud"), traffic.START_MS + draw.randrange(10**9)
    source = {"version": "2.7.0.Final", "connector": "postgresql", "ts_ms": time, "db": "shop"}
    return {
        "schema": {"type": "struct", "fields": sides, "name": "shop.public.users.Envelope"},
        "payload": {
            "before": None if operation == "c" else row(),
            "after": None if operation == "d" else row(),
            "source": source | {"txId": draw.randrange(10**7), "lsn": draw.randrange(10**10)},
            "op": operation,
            "ts_ms": time + 40,
        },
    }


def spans(draw: random.Random) -> Message:
    """Return a few spans, as OTLP writes them in JSON."""

    def attribute(key: str) -> Message:
        text, number = {"stringValue": draw.choice(WORDS)}, {"intValue": str(draw.randrange(600))}
        return {"key": key, "value": draw.choice([text, text, number, {"boolValue": True}])}

    def span() -> Message:
        start = traffic.START_MS * 10**6 + draw.randrange(10**15)
        return {
            "traceId": _hex(draw, 32),
            "spanId": _hex(draw, 16),
            "name": f"GET /{draw.choice(WORDS)}",
            "kind": draw.randint(1, 5),
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + draw.randrange(10**9)),
            "attributes": [attribute(f"http.{word}") for word in WORDS[: draw.randint(2, 6)]],
            "status": {"code": draw.randrange(3)},
        }

    scope = {"scope": {"name": "http"}, "spans": [span() for _ in range(draw.randint(1, 4))]}
    resource = {"attributes": [attribute("service.name"), attribute("host.name")]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


def wide(draw: random.Random) -> Message:
    """Return 100 fields of four types."""
    values: list[Callable[[], Any]] = [
        lambda: draw.randrange(10 ** draw.randint(1, 9)),
        draw.random,
        lambda: _hex(draw, draw.randint(4, 20)),
        lambda: draw.choice([True, False, None]),
    ]
    return {f"field_{number}": values[number % 4]() for number in range(100)}


def article(draw: random.Random) -> Message:
    """Return about 20 KB, of prose and of an embedding."""
    return {
        "id": draw.randrange(10**9),
        "body": "\n".join(_sentence(draw, 40) for _ in range(50)),
        "embedding": [round(draw.gauss(0, 1), 6) for _ in range(768)],
    }


def requests(count: int) -> list[bytes]:
    """Return flat messages of about 210 bytes, which all have the same keys."""
    table = traffic.requests(count, 1000).drop_columns(["_kafka_ts_ms", "host_id"])
    return [json.dumps(row, separators=(",", ":")).encode() for row in table.to_pylist()]


def generate(shape: Callable[[random.Random], Message], count: int) -> list[bytes]:
    draw = random.Random(0)
    options: Message = {"separators": (",", ":"), "ensure_ascii": shape is order}
    return [json.dumps(shape(draw), **options).encode() for _ in range(count)]
