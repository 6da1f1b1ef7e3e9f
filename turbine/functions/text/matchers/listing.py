"""Runs a pattern's matcher to list all its matches in each row.

A matcher cannot test for a class such as `\\pL`. So in that case each character outside ASCII is
first replaced by a *stand-in*: an ASCII character that is in just the same classes of the pattern.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.functions.text.characters import entry_for
from turbine.functions.text.matchers import library, rows
from turbine.functions.text.matchers.repeated import Search, list_matches
from turbine.functions.text.matchers.source import search_source
from turbine.functions.text.matchers.syntax import FOLDED_WITH_ASCII
from turbine.lazy import pc
from turbine.native.routines import GeneratedRoutine
from turbine.native.text.buffers import TextBuffer, release
from turbine.native.text.columns import TextColumn
from turbine.native.text.lists import TextLists
from turbine.native.text.mapping import UNCHANGED, CharacterMap

_ASCII, _TABULATED = 0x80, 0x2_0000  # code points; the later ones are rare, and get no stand-in


@functools.cache
def _characters() -> pa.Array:
    texts = [chr(point).encode(errors="replace") for point in range(_TABULATED)]
    return arrays.from_bytes(texts).view(pa.large_string())


def _stand_ins(classes: Sequence[str]) -> CharacterMap:
    kinds = np.zeros(_TABULATED, np.int64)  # equal for the characters that no class tells apart
    for each in classes:
        is_member = arrays.flags(pc.match_substring_regex(_characters(), each))
        kinds = 2 * kinds + is_member
        kinds = (np.cumsum(np.bincount(kinds) > 0) - 1)[kinds]
    forms = np.full(kinds.max() + 1, UNCHANGED)
    forms[kinds[:_ASCII]] = ascii_forms = np.array([entry_for(chr(n)) for n in range(_ASCII)])
    table = np.concatenate([ascii_forms, forms[kinds[_ASCII:]]])
    table[list(map(ord, FOLDED_WITH_ASCII))] = UNCHANGED
    return CharacterMap(table.ctypes.data, len(table), True, True, _owners=table)


def can_list(pattern: str, groups: tuple[str, ...]) -> bool:
    return search_source(pattern, groups) is not None


@functools.lru_cache(maxsize=32)
def _search(pattern: str, groups: tuple[str, ...]) -> Search:
    source = search_source(pattern, groups)
    assert source is not None
    code = GeneratedRoutine(source.text, "search", library.__name__).code
    forms = _stand_ins(source.classes) if source.classes else CharacterMap(0, 0, True, True)
    needs = getattr(rows, source.needs)
    return Search(code.address, needs, len(groups) - 1, forms, _owners=(code, forms))


def write_lists(
    out: TextLists, column: TextColumn, pattern: str, groups: tuple[str, ...], splits: bool
) -> bool:
    """List the last of one or two groups in every match, or else the text between the matches.

    The first group must be the whole pattern. Return false to leave the column to RE2.
    """
    buffer = TextBuffer()
    try:
        return bool(list_matches(out, buffer, column, _search(pattern, groups), splits))
    finally:
        release(buffer)
