"""The fuzzer's entries for conversions between bytes and text."""

import base64
import operator
import string
from urllib.parse import quote, unquote

import numpy as np

from tests.functions.oracle import FAILED, INTEGERS, strict
from tests.fuzz import values, web_values
from tests.fuzz.entries.registry import entry


def _or_failed(read):
    def attempt(value):
        try:
            return read(value)
        except ValueError:
            return FAILED

    return strict(attempt)


def _as_bytes(value):
    return value.encode() if isinstance(value, str) else value


def _random_bytes(draw):
    return draw.randbytes(draw.choice([0, 6, 14, 30, 46, 62, 94, 130]) + draw.randrange(4))


def _text_or_bytes(g):
    if g.draw.random() < 0.3:
        return g.given("any_bytes", "binary", lambda: _random_bytes(g.draw))
    return g.arg("str", "binary")


@entry("hex bin", "str")
def _(g, name, kind):
    letter, width = ("X", 2) if name == "hex" else ("b", 8)
    if g.draw.random() < 0.4:
        a = g.column(g.draw.choice(INTEGERS))
        write = strict(lambda x: format(x % 2**64, letter))
    else:
        a = _text_or_bytes(g)
        write = strict(lambda x: "".join(f"{byte:0{width}{letter}}" for byte in _as_bytes(x)))
    sql = None if (name, a.dtype) == ("bin", "binary") else name + "({0})"
    return g.apply(name, kind, write, [a], sql=sql)


@entry("to_base", "str", weight=0.5)
def _(g, name, kind):
    radix, length = g.draw.randint(2, 36), g.draw.choice([0, 0, 5, 64])
    write = strict(lambda x: FAILED if x < 0 else np.base_repr(x, radix).zfill(length))
    a = g.given("natural", "i64", lambda: g.draw.getrandbits(g.draw.choice([2, 9, 33, 63])) - 1)
    return g.apply(name, kind, write, [a], radix, length, sql=f"to_base({{0}}, {radix}, {length})")


@entry("to_base64", "str")
def _(g, name, kind):
    a, write = _text_or_bytes(g), strict(lambda x: base64.b64encode(_as_bytes(x)).decode())
    return g.apply(name, kind, write, [a], sql="base64({0})" if a.dtype == "binary" else None)


@entry("url_encode", "str")
def _(g, name, kind):
    a, write = _text_or_bytes(g), strict(lambda x: quote(x, safe=""))
    return g.apply(name, kind, write, [a], sql="url_encode({0})" if a.dtype == "str" else None)


@entry("url_decode", "str")
def _(g, name, kind):
    escaped = g.given("escaped", "str", lambda: web_values.escaped_text(g.draw))
    a = escaped if g.draw.random() < 0.7 else g.arg(kind)
    read = _or_failed(lambda x: unquote(x, errors="strict"))
    return g.apply(name, kind, read, [a], sql="url_decode({0})")


def _from_digits(text, digits, bits):
    if not set(text) <= set(digits):
        raise ValueError(text)
    return int(text or "0", 2**bits).to_bytes((bits * len(text) + 7) // 8)


def _from_base64(text):
    if len(text) % 4 or text.endswith("==="):  # Python lets spare padding pass
        raise ValueError(text)
    return base64.b64decode(text, validate=True)


_READERS = {  # how to write the text, and how to read it
    "unhex": (bytes.hex, lambda text: _from_digits(text, string.hexdigits, 4)),
    "unbin": (lambda data: f"{int.from_bytes(data[:20]):b}", lambda x: _from_digits(x, "01", 1)),
    "from_base64": (lambda data: base64.b64encode(data).decode(), _from_base64),
}


@entry(_READERS, "binary")
def _(g, name, kind):
    write, read = _READERS[name]

    def make():
        text = write(_random_bytes(g.draw))
        return values.damaged(g.draw, text, "012AFG`@/:=- é") if g.draw.random() < 0.2 else text

    a = g.given(f"for_{name}", "str", make)
    return g.apply(name, kind, _or_failed(read), [a], sql=name + "({0})")


@entry("encode", "binary")
def _(g, name, kind):
    return g.apply(name, kind, strict(str.encode), [g.arg("str")], sql="encode({0})")


@entry("decode", "str")
def _(g, name, kind):
    errors = g.draw.choice(["strict", "strict", "ignore"])
    read, sql = _or_failed(lambda x: x.decode(errors=errors)), f"decode({{0}}, '{errors}')"
    return g.apply(name, kind, read, [g.arg("binary")], errors, sql=sql)


@entry("sql_concat", "str", "binary", weight=0.5)
def _(g, name, kind):
    return g.apply(name, kind, strict(operator.add), [g.arg(kind), g.arg(kind)], sql="{0} || {1}")
