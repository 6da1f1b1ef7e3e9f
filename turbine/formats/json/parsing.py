"""Parses JSON text into its parts.

msgspec does the work. The standard library takes over for what real programs write but msgspec
refuses: `NaN`, `Infinity`, and a lone surrogate, which is left when a string is cut short.
"""

import codecs
import functools
import json
import math
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

Document: TypeAlias = bytes | str  # the text of one row

_TOO_LARGE = 10**400  # stands for a number that no type holds
_WHITESPACE = re.compile(r"[ \t\n\r]*")
_STRING_SPACE_OR_NAN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")|\s+|(?P<nan>NaN|-?Infinity)')
# The zero byte and four-byte schema id that a schema registry's serializer puts before JSON.
_REGISTRY_HEADER = re.compile(rb"\0.{4}(?=\s*\{)", re.DOTALL)


def _parse_integer(digits: str) -> int:
    return int(digits) if len(digits) < 400 else _TOO_LARGE


def _parse_float(digits: str) -> float:
    return _TOO_LARGE if math.isinf(number := float(digits)) else number


_decode_value = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_LENIENT = json.JSONDecoder(parse_int=_parse_integer, parse_float=_parse_float)
# This decoder only finds where values end, so `len` stands in for parsing numbers.
_SKIPPING = json.JSONDecoder(parse_int=len, parse_float=len)


class MalformedError(ValueError):
    """Some text is not one whole JSON object."""

    def __str__(self) -> str:
        return f"not a JSON object: {self.args[0]}"


def members(document: Document) -> dict[str, bytes]:
    """Return the text of each of an object's values, exactly as it is written."""
    try:
        try:
            return {name: bytes(raw) for name, raw in _decode_object(document).items()}
        except ValueError:
            return _members_leniently(_as_str(document))
    except RecursionError:
        raise MalformedError("it is nested too deeply") from None


def member_names(documents: list[str]) -> dict[str, None]:
    """Return the field names of the documents that are objects, in order of first appearance."""
    try:
        return dict.fromkeys(functools.reduce(operator.ior, map(_decode_object, documents), {}))
    except (ValueError, RecursionError):
        return {name: None for each in objects_among(documents) for name in each}


def objects_among(documents: Iterable[Document | None]) -> Iterator[dict[str, Any]]:
    """Yield the Python values of the documents that are objects."""
    for document in filter(None, documents):
        try:
            value = _parse(without_prefix(document))
        except (ValueError, RecursionError):
            continue
        if type(value) is dict:
            yield value


def _parse(text: bytes) -> Any:
    try:
        return _decode_value(text)
    except ValueError:
        return _LENIENT.decode(_as_str(text))


def items(array: bytes) -> list[bytes]:
    """Return the text of each item of a well-formed array, exactly as it is written."""
    try:
        return list(map(bytes, _decode_array(array)))
    except ValueError:
        return [as_bytes(part) for part in _parts(_as_str(array))]


def is_object(document: Document) -> bool:
    try:
        members(without_prefix(document))
    except MalformedError:
        return False
    return True


def end_of_value(text: str, start: int) -> int:
    """Return the end of the value that begins at `start`, or raise `json.JSONDecodeError`."""
    return _SKIPPING.raw_decode(text, start)[1]


def on_one_line(text: str) -> str:
    """Return the same JSON with no white space, and with null for `NaN` and `Infinity`.

    It raises `ValueError` if the text is not JSON.
    """
    try:
        return msgspec.json.format(text, indent=-1)
    except ValueError:
        _SKIPPING.decode(text)
        return _STRING_SPACE_OR_NAN.sub(lambda m: m["string"] or ("null" if m["nan"] else ""), text)


def without_prefix(document: Document) -> bytes:
    """Strip a byte order mark, or the five bytes that give a schema's id in a registry."""
    text = as_bytes(document)
    return text[5:] if _REGISTRY_HEADER.match(text) else text.removeprefix(codecs.BOM_UTF8)


def _members_leniently(text: str) -> dict[str, bytes]:
    try:
        value = _SKIPPING.decode(text)
    except json.JSONDecodeError as error:
        if text.startswith("\0"):
            raise MalformedError("it starts with a zero byte, as Avro does") from None
        raise MalformedError(f"{problem_of(error)} at character {error.pos + 1}") from None
    if not isinstance(value, dict):
        raise MalformedError("it is an array" if isinstance(value, list) else "it is a lone value")
    parts = _parts(text)
    return {_SKIPPING.decode(name): as_bytes(next(parts)) for name in parts}


def problem_of(error: json.JSONDecodeError) -> str:
    """Return the standard library's message in a form that fits in the middle of a sentence."""
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def _parts(text: str) -> Iterator[str]:
    """Yield the items of a well-formed array, or the names and values of an object in turn."""
    delimiter = _skip_whitespace(text, 0)
    while text[delimiter] not in "]}":
        start = _skip_whitespace(text, delimiter + 1)
        if text[start] in "]}":
            return
        end = end_of_value(text, start)
        yield text[start:end]
        delimiter = _skip_whitespace(text, end)


def _skip_whitespace(text: str, start: int) -> int:
    match = _WHITESPACE.match(text, start)
    return match.end() if match else start


# Bytes that are not UTF-8 survive both conversions, so that only the field that holds them fails.
def _as_str(text: Document) -> str:
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def as_bytes(text: Document) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text
