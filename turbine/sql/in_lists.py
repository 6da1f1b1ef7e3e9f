"""Takes long lists of plain constants out of sqlglot's way, as it is slow on each token.

They are the lists after IN, and the lists of texts in square brackets, such as `ip_in` takes.
Such a list passes through the parser as a single number, whose text is the whole list. So it still
prints as it was written, and `constants_of` reads it in bulk.
"""

import re
from collections.abc import Callable

from sqlglot import Token, TokenType, exp

from turbine.expr.wrapper import Plain
from turbine.sql import constants

# These constants are printed by sqlglot just as they are spelled.
_TEXT = r"'(?:[^'\\\x00-\x1f]++|'')*+'"
_CONSTANT = re.compile(rf"{_TEXT}|-?[0-9]{{1,14}}\.[0-9]{{1,14}}+|-?[0-9]{{1,20}}+|NULL")
_LIST = re.compile(
    rf"\b(?i:IN)\s*+\(\s*+((?:{_CONSTANT.pattern})(?:\s*+,\s*+(?:{_CONSTANT.pattern}))*+)(\s*+\))?"
    rf"|\[\s*+({_TEXT}(?:\s*+,\s*+{_TEXT})*+)(\s*+\])?",
    re.ASCII,
)
_MIN_COMMAS = 32  # a shorter list is left to sqlglot


def tokenize(text: str, split: Callable[[str], list[Token]]) -> tuple[list[Token], str]:
    """Tokenize with `split`, and return the tokens and the text that their positions are in."""
    pieces, lists, end, length = [], {}, 0, 0
    for match in _LIST.finditer(text):
        members = 1 if match[1] else 3  # the next group is the closing bracket
        # One text in brackets is left alone, however many commas it has, as it may be a map's key.
        is_key = members == 3 and _CONSTANT.fullmatch(match[3])
        if match[members + 1] and match[members].count(",") >= _MIN_COMMAS and not is_key:
            pieces.append(text[end : match.start(members)] + "0")
            end, length = match.end(members), length + len(pieces[-1])
            lists[length - 1] = match[members]
    if lists:
        shortened = "".join([*pieces, text[end:]])
        tokens = split(shortened)
        stand_ins = [t for t in tokens if t.start in lists and t.token_type == TokenType.NUMBER]
        if len(stand_ins) == len(lists):  # otherwise a match was inside a string or a comment
            for token in stand_ins:
                token.text = ", ".join(_CONSTANT.findall(lists[token.start]))
            return tokens, shortened
    return split(text), text


def constants_of(members: list[exp.Expression]) -> list[Plain] | None:
    """Return the constants if some members are a list that `tokenize` took, else None."""
    if len(members) != 1 or not isinstance(only := members[0], exp.Literal) or only.is_string:
        return None
    return list(map(_read, _CONSTANT.findall(only.this))) if "," in only.this else None


def texts_of(items: list[exp.Expression]) -> list[str]:
    """Return the texts if some items in brackets are a list that `tokenize` took, else none."""
    return list(map(str, constants_of(items) or ()))


def _read(text: str) -> Plain:
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    if text == "NULL":
        return None
    number = constants.number(text.removeprefix("-"))
    return constants.literal_of(-number if text[0] == "-" else number)
