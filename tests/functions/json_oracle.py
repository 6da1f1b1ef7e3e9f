"""The JSON functions in plain Python, over the standard library's parser."""

import json
import math
import re
from decimal import Decimal

MISSING = object()


class Number(str):
    """A number, as it was written."""


class Object(list):
    """The members of an object, in order and with any repeats."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=Object, parse_int=Number, parse_float=Number, parse_constant=Number
)


def parse(document):
    """Return a document's value, or `MISSING` if it is not JSON."""
    try:
        value = _DECODER.decode(document if isinstance(document, str) else document.decode())
        json.dumps(value, ensure_ascii=False).encode()  # this raises for half a surrogate pair
    except ValueError:
        return MISSING
    return value


def minified(value):
    if isinstance(value, Number):
        return _respelled(value)
    if isinstance(value, Object):
        return "{" + ",".join(f"{minified(key)}:{minified(each)}" for key, each in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(minified, value)) + "]"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"\\u(....)|\\.", lambda m: "\\u" + m[1].upper() if m[1] else m[0], text)


def _is_integer(number):
    return number.lstrip("-").isdigit()


def _respelled(number):
    if _is_integer(number) or not math.isfinite(float(number)):
        return "0" if number == "-0" else str(number)
    shortest = Decimal(repr(float(number))).normalize()
    if -7 < shortest.adjusted() < 21:
        return f"{shortest:f}" + ".0" * (shortest == shortest.to_integral())
    return f"{shortest:e}".replace("+", "")


def type_name(value):
    if not isinstance(value, Number):
        names = {Object: "OBJECT", list: "ARRAY", str: "VARCHAR", bool: "BOOLEAN"}
        return names.get(type(value), "NULL")
    if not _is_integer(value) or not -(2**63) <= int(value) < 2**64:
        return "DOUBLE"
    return "BIGINT" if value[0] == "-" else "UBIGINT"


ANSWERS = {  # for a value that is there
    "json_extract": minified,
    "json_extract_string": lambda v: v if v is None or type(v) is str else minified(v),
    "json_value": lambda v: None if v is None or isinstance(v, list) else minified(v),
    "json_type": type_name,
    "json_exists": lambda v: True,
    "json_array_length": lambda v: len(v) if type(v) is list else 0,
    "json_keys": lambda v: [key for key, _ in v] if type(v) is Object else [],
}

# A step is a key, an index, or one of these wildcards.
MEMBERS, ITEMS, DESCENDANTS = (".*",), ("[*]",), (".**",)


def _children(value):
    if type(value) is Object:
        return [each for _, each in value]
    return value if type(value) is list else []


def _stepped(value, step, is_last):
    if step == DESCENDANTS:
        reached = [value]
        for each in reached:
            reached += _children(each)
        return reached[is_last:]
    if type(value) is (Object if step == MEMBERS or type(step) is str else list):
        if type(step) is str:
            return [each for key, each in value if key == step][:1]
        if type(step) is tuple:
            return _children(value)
        return [value[step]] if -len(value) <= step < len(value) else []
    return []


def answer(name, value, steps):
    """Return what a function gives for a parsed document."""
    values = [value]
    for place, step in enumerate(steps, 1):
        values = [each for v in values for each in _stepped(v, step, place == len(steps))]
    if any(type(step) is tuple for step in steps):
        return list(map(ANSWERS[name], values))
    return ANSWERS[name](values[0]) if values else False if name == "json_exists" else None


def spelled(steps):
    """Return steps as a path from `$`."""

    def spell(step):
        if type(step) is str:
            return "." + step if step.isalnum() else '."' + re.sub(r'(["\\])', r"\\\1", step) + '"'
        return step[0] if type(step) is tuple else f"[{'#' * (step < 0)}{step}]"

    return "$" + "".join(map(spell, steps))
