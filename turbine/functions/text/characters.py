"""Functions of single characters. Those that need Unicode's tables use Python's `unicodedata`."""

import builtins
import functools
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import I32, STR
from turbine.expr import Expr, Subject, Text, function
from turbine.functions.text.routine_functions import RoutineFunction, text_argument
from turbine.functions.types.promotion import integer, text
from turbine.ir.text import Prepared
from turbine.ir.values import Value
from turbine.native.text import mapping
from turbine.native.text.mapping import DECLINED, MAX_FORM_BYTES, CharacterMap

__all__ = ["ascii", "chr", "nfc_normalize", "strip_accents", "translate", "unicode"]

_ASCII = bytes(range(0x80)).decode()
# These have all marks, and all characters with a decomposition but for Hangul's syllables.
_NORMALIZED_RANGES = (
    (0x80, 0x3400),
    (0xA000, 0xAC00),
    (0xF900, 0x2_0000),
    (0x2_F800, 0x2_FA20),
    (0xE_0100, 0xE_01F0),
)
# These letters join the one before them: the vowels and finals of Hangul, and Kirat Rai's vowels.
_JOINING_LETTERS = (*range(0x1161, 0x1176), *range(0x11A8, 0x11C3), *range(0x1_6D67, 0x1_6D6B))


def entry_for(form: str | None) -> int:
    """Return the word for a new form in a `CharacterMap`."""
    if form is None or len(data := form.encode()) > MAX_FORM_BYTES:
        return DECLINED
    return int.from_bytes(data, "little") | ((len(data) + 1) << 32)


def character_map(forms: Mapping[str, str | None]) -> CharacterMap:
    """Return the native table that replaces some characters, and declines those given as None."""
    entries = {each: each for each in _ASCII} | dict(forms)
    table = np.zeros(max(map(ord, entries)) + 1, np.int64)
    for character, form in entries.items():
        table[ord(character)] = entry_for(form)
    keeps_ascii = all(entries[each] == each for each in _ASCII)
    keeps_sizes = bool(np.all(table[: len(_ASCII)] >> 32 == 2))
    return CharacterMap(table.ctypes.data, len(table), keeps_ascii, keeps_sizes, _owners=table)


map_characters = RoutineFunction(mapping.map_characters, STR, cost=10)
_translate_each = RoutineFunction(mapping.translate_each, STR, cost=40)


def _translation(old: str, new: str) -> CharacterMap:
    return character_map({each: new[place : place + 1] for place, each in [*enumerate(old)][::-1]})


def _translate(a: Value, old: Value | str, new: Value | str) -> Value:
    if isinstance(old, str) and isinstance(new, str):
        return map_characters(text(a), options=(Prepared(_translation, (old, new)),))
    return _translate_each(text(a), text_argument(old), text_argument(new))


@function(_translate)
def translate(a: Subject, old: Text, new: Text) -> Expr:
    """Replace each code point of `old` with the one at its position in `new`.

    One that is past the end of `new` is removed.

    >>> evaluate(fn.translate("a", ",. ", ".,"), a=["1 234,50"])
    ['1234.50']
    """


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


@functools.cache
def _normalized_characters() -> dict[str, bool]:
    """Return the characters that are marks or have a decomposition, and whether each is a mark."""
    points = (point for bounds in _NORMALIZED_RANGES for point in range(*bounds))
    found = {each: _is_mark(each) for each in map(builtins.chr, points)}
    return {
        each: is_mark
        for each, is_mark in found.items()
        if is_mark or unicodedata.decomposition(each)
    }


@functools.cache
def _without_marks() -> dict[int, None]:
    return {ord(each): None for each, is_mark in _normalized_characters().items() if is_mark}


def _nfc(value: str) -> str:
    return unicodedata.normalize("NFC", value)


def _stripped(value: str) -> str:
    return _nfc(unicodedata.normalize("NFD", value).translate(_without_marks()))


@functools.cache
def _normalizing_map(normalize: Callable[[str], str]) -> CharacterMap:
    """Tabulate a normalization, but decline the characters that may join their neighbours."""
    forms = {each: normalize(each) for each in _normalized_characters()}
    joining = dict.fromkeys(map(builtins.chr, _JOINING_LETTERS))
    safe = {old: None if any(map(_is_mark, new)) else new for old, new in forms.items()}
    return character_map(safe | joining)


def _normalizing_rule(normalize: Callable[[str], str]) -> Callable[[Value], Value]:
    def in_python(values: pa.Array, _: Prepared) -> pa.Array:
        return arrays.per_value(normalize, values, STR)

    call = RoutineFunction(mapping.map_characters, STR, cost=10, general=in_python)
    return lambda a: call(text(a), options=(Prepared(_normalizing_map, (normalize,)),))


@function(_normalizing_rule(_stripped))
def strip_accents(a: Subject) -> Expr:
    """Remove accents and all other combining marks. Letters such as ø and ß stay as they are.

    >>> evaluate(fn.strip_accents("a"), a=["Crème brûlée", "Ørsted"])
    ['Creme brulee', 'Ørsted']
    """


@function(_normalizing_rule(_nfc))
def nfc_normalize(a: Subject) -> Expr:
    """Convert text to Unicode's normal form C, in which a letter and its accent are one code point.

    >>> evaluate(fn.length(fn.nfc_normalize("a")), a=["e\\u0301"])
    [1]
    """


_first_code_point = RoutineFunction(mapping.first_code_point, I32, cost=2)
_encode = RoutineFunction(mapping.encode_code_point, STR, cost=2, can_fail=True)


@function(lambda a: _first_code_point(text(a), options=(0,)))
def ascii(a: Subject) -> Expr:
    """Return the first code point as i32, even if it is outside ASCII, or 0 for empty text.

    >>> evaluate(fn.ascii("a"), a=["Abc", "é", ""])
    [65, 233, 0]
    """


@function(lambda a: _first_code_point(text(a), options=(-1,)), sql_names=("ord",))
def unicode(a: Subject) -> Expr:
    """Return the first code point as i32, or -1 for empty text.

    >>> evaluate(fn.unicode("a"), a=["Ω", ""])
    [937, -1]
    """


_NO_CHARACTER = "a code point is from 0 to 0x10FFFF, and is not a surrogate (0xD800 to 0xDFFF)"


@function(lambda a: _encode(integer(a), null_means=_NO_CHARACTER))
def chr(a: Subject) -> Expr:
    """Return the character that has a code point. A number that no character has fails the row.

    >>> evaluate(fn.chr("a"), a=[65, 937])
    ['A', 'Ω']
    """
