"""The array functions that turn bytes into text, by checking or repairing their UTF-8."""

import re

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, STR
from turbine.ir.ops import array_function
from turbine.ir.text import EMPTY, Fused, choose_text, routine_call
from turbine.native.encodings import utf8

_VALID_UTF8 = routine_call(utf8.valid_utf8, BOOL, cost=2)
# The bytes that DuckDB takes as one character, which end at the first that is out of place.
_CHARACTER = (
    rb"(?s)[\xc0-\xdf].|[\xe0-\xef](?=..)[\x80-\xbf]?.|[\xf0-\xf7](?=...)[\x80-\xbf]{0,2}."
    rb"|[\x80-\xff]"
)


def _text_or_none(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _with_question_marks(data: bytes) -> str:
    def checked(character: re.Match[bytes]) -> bytes:
        return character[0] if _text_or_none(character[0]) else b"?" * len(character[0])

    return re.sub(_CHARACTER, checked, data).decode()


_DECODERS = {
    "strict": _text_or_none,
    "ignore": lambda data: data.decode(errors="ignore"),
    "replace": _with_question_marks,
}


def _decode(data: pa.Array, errors: str = "strict") -> pa.Array:
    try:
        return data.cast(pa.large_string())
    except pa.ArrowInvalid:
        return arrays.per_value(_DECODERS[errors], data, STR)


def _fuse_decode(data: Fused) -> Fused:
    """Make the rows that are not UTF-8 empty, so that no routine of text reads their bytes."""
    is_utf8 = _VALID_UTF8(data.data)
    return Fused(choose_text(is_utf8, data.data, EMPTY), data.valid & is_utf8)


decode_utf8 = array_function(cost=3, fuse=_fuse_decode)(_decode)  # null where it is not UTF-8
repair_utf8 = array_function(cost=10, keeps_nulls=True)(_decode)  # takes "ignore" or "replace"
